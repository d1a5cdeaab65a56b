import json
import time
from contextlib import chdir
from pathlib import Path

import pytest

from tests.support.cli import write_committee
from tests.support.servers import Server, quick_policy, running
from tests.support.web import completion, serving


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A server with documents. Its model passes all but a unicorn, fails on a gremlin, and stalls on a sloth."""
    prompts = []

    def model(request):
        prompts.append(prompt := json.loads(request.body)["messages"][-1]["content"])
        if "gremlin" in prompt:
            return 400, {}, b"It broke."
        if "sloth" in prompt:
            time.sleep(3)
        return completion({"Yes": 0.1, "No": 0.9} if "unicorn" in prompt else {"Yes": 0.9, "No": 0.1})

    with serving(model) as endpoint:
        with chdir(folder := tmp_path_factory.mktemp("shop")):
            Path("handbook").mkdir()
            Path("handbook/returns.txt").write_text("A bicycle can be returned within 30 days.")
            Path("fees.csv").write_text("Item,Fee\nLamp,40\n")
            seat = {"name": "m", "family": "f", "engine": "openai", "url": endpoint.url, "model": "m"}
            server = Server("home", write_committee([seat]), quick_policy("policy.toml"))
            server.start(
                "--evidence", "handbook=handbook", "--evidence", "fees=fees.csv", "--evidence", "fees=handbook"
            )
        server.folder, server.prompts = folder, prompts
        with running(server):
            yield server.ready()
