"""LiteLLM, promptfoo and ragas themselves, set up as docs/integrations.md shows. See scripts/install-clients."""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import yaml
from huggingface_hub.constants import HF_HOME

from tests.support.cli import REPOSITORY
from tests.support.servers import TOKEN, free_port, wait_for
from tests.support.web import serving

CLIENTS = REPOSITORY / ".venv-clients"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CLIENTS.is_dir(), reason="run scripts/install-clients first")]
SOUND, REFUSAL = "It is red.", "I could not find that in the documents."
FALSE, FAILING, LATE = "It is a unicorn.", "It is a gremlin.", "It is a sloth."
_LOCAL_LISTS = "MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"
QUIET = {
    **{f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL_LISTS},
    **{f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")},
    "RAGAS_DO_NOT_TRACK": "true",
    "HF_HUB_OFFLINE": "1",
}


def shown(language, word):
    blocks = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs/integrations.md").read_text(), re.DOTALL)
    return next(block for block in blocks if word in block)


@pytest.fixture
def environment(tmp_path):
    """promptfoo reports even that its telemetry is off, so traffic beyond loopback goes to a proxy that refuses it."""
    with serving(lambda _: (403, {}, b"")) as dead_end:
        proxies = {"http_proxy": dead_end.url, "https_proxy": dead_end.url, "no_proxy": "127.0.0.1"}
        kept = {name: os.environ[name] for name in ("PATH", "ASTRAL_HOME")}
        own = {"HOME": str(tmp_path), "ASTRAL_TOKEN": TOKEN, "HF_HOME": HF_HOME}
        yield QUIET | kept | own | proxies | {name.upper(): value for name, value in proxies.items()}


def test_litellms_proxy_gives_out_only_what_passes(shop, environment):
    config = yaml.safe_load(shown("yaml", "guardrails").replace("http://localhost:8000", shop.url))
    [guardrail], answers = config["guardrails"], (SOUND, REFUSAL, FALSE, FAILING, LATE)
    changes = {"hasty": {"timeout": 1}, "down": {"api_base": f"http://127.0.0.1:{free_port()}"}}
    for name, change in changes.items():
        settings = guardrail["litellm_params"] | change | {"default_on": False, "mode": "post_call"}
        # They go first, since the server answers at once what it was asked before.
        config["guardrails"].insert(0, {"guardrail_name": name, "litellm_params": settings})
    model = {"model": "openai/mock", "api_key": "none", "api_base": environment["http_proxy"]}
    config["model_list"] = [
        {"model_name": str(at), "litellm_params": model | {"mock_response": each}} for at, each in enumerate(answers)
    ]
    config["general_settings"] = {"master_key": "sk-for-this-test-only"}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    command = [CLIENTS / "litellm/bin/litellm", "--config", "config.yaml", "--host", "127.0.0.1"]
    proxy = httpx.Client(
        base_url=f"http://127.0.0.1:{(port := free_port())}",
        headers={"Authorization": "Bearer sk-for-this-test-only"},
        timeout=120,
    )

    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return proxy.get("/health/liveliness").is_success

    def ask(answer, **options):
        messages = [{"role": "system", "content": "Its frame is crimson."}, {"role": "user", "content": "Which hue?"}]
        return proxy.post(
            "/chat/completions", json={"model": str(answers.index(answer)), "messages": messages} | options
        )

    def streamed(answer):
        chunks = re.findall(r"(?m)^data: (\{.*)", ask(answer, stream=True).text)
        return "".join(
            it["delta"].get("content") or "" for each in chunks for it in json.loads(each).get("choices", ())
        )

    with subprocess.Popen([*command, "--port", str(port)], env=environment) as process:
        try:
            wait_for(is_up, 600)
            assert "Generic Guardrail API failed" in ask(LATE, guardrails=["hasty"]).text
            assert "Generic Guardrail API failed" in ask(SOUND, guardrails=["down"]).text
            assert [each for each in answers[:-1] if each in ask(each).text] == [SOUND, REFUSAL]
            assert "rejected: " in ask(FALSE).text
            assert "Its frame is crimson." in "".join(shop.prompts)
            assert [streamed(each) for each in (SOUND, FALSE, FAILING)] == [SOUND, "", ""]
        finally:
            process.terminate()


def test_promptfoo_passes_only_what_passes(shop, environment):
    config = yaml.safe_load(shown("yaml", "webhook").replace("localhost:8000", f"127.0.0.1:{shop.port}"))
    tests = [{"vars": {"answer": each, "query": "Which hue?"}} for each in (SOUND, REFUSAL, FALSE, FAILING)]
    tests.append(
        {"vars": {"answer": SOUND}, "assert": [{"type": "webhook", "value": f"http://127.0.0.1:{free_port()}"}]}
    )

    def results(tests, **settings):
        Path("config.yaml").write_text(
            yaml.safe_dump(config | {"prompts": ["{{answer}}"], "providers": ["echo"], "tests": tests})
        )
        command = [CLIENTS / "promptfoo/node_modules/.bin/promptfoo", "eval", "-c", "config.yaml", "-o", "out.json"]
        done = subprocess.run(command, env=environment | settings | {"PROMPTFOO_REQUEST_BACKOFF_MS": "0"}, timeout=600)
        assert done.returncode == 100
        return sorted(json.loads(Path("out.json").read_text())["results"]["results"], key=lambda each: each["testIdx"])

    found = results(tests, WEBHOOK_TIMEOUT="60000")
    assert [each["success"] for each in found] == [True, True, False, False, False]
    assert "rejected: It is a unicorn." in found[2]["gradingResult"]["reason"]
    [late] = results([{"vars": {"answer": "It is a late sloth."}}], WEBHOOK_TIMEOUT="10")
    assert "timed out" in late["gradingResult"]["reason"]


_IN_RAGAS = """
import json, sys
from ragas import EvaluationDataset, RunConfig, evaluate
from farm.api import open_committee
from farm.serving.integrations.ragas import Grounded

def scores(metric, answers, **settings):
    rows = [{"user_input": "Which hue?", "response": each, "retrieved_contexts": ["notes.txt"]} for each in answers]
    return evaluate(EvaluationDataset.from_list(rows), [metric], run_config=RunConfig(**settings))["grounded"]

committee, policy, late, *answers = sys.argv[1:]
with open_committee(committee, policy) as opened:
    found = scores(Grounded(opened), answers) + scores(Grounded(opened), [late], timeout=1)
    held = Grounded(opened, documents="handbook.txt").score(response=answers[0])
closed = Grounded(opened).score(response=answers[0], retrieved_contexts=["So."])
print(json.dumps([str(each) for each in (*found, held.value, closed.value)]))
"""


def test_ragas_scores_a_failure_and_a_timeout_as_zero(shop, environment):
    Path("handbook.txt").write_text("Its frame is crimson.")
    committee, policy = shop.options[1::2]
    example = shown("python", "ragas").replace('"small"', f"{str(committee)!r}, {str(policy)!r}")
    command = [CLIENTS / "ragas/bin/python", "-c", example + _IN_RAGAS, committee, policy]
    printed = subprocess.check_output([*command, LATE, SOUND, REFUSAL, FALSE, FAILING], env=environment, text=True)
    assert printed.splitlines()[0] == "{'grounded': 1.0000}"
    assert json.loads(printed.splitlines()[-1]) == ["1.0", "nan", "0.0", "0.0", "0.0", "1.0", "0.0"]
