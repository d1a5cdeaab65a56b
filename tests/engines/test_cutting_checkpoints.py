"""A model with a head downloads only the tensors that it reads. The hub is a server on loopback."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers as hf

from farm.engines.base import DeviceBudget, Prompt, Sentences
from farm.engines.checkpoints import cutting, hub
from farm.engines.checkpoints.cutting import bytes_to_download, weights_folder
from farm.engines.registry import load_engine
from farm.errors import RunError
from tests.support.web import serving

SNAPSHOT = "cache/snapshots/commit"
PROMPT = Prompt(tuple(range(5, 25)), segments=(0, 6, 12), sentences=(12, 16, 20))


@pytest.fixture
def site(request, twins, monkeypatch):
    model = twins.model("olmo2", adapter=twins.head("olmo2"), precision="float32")
    shutil.copytree(twins.folder("olmo2"), SNAPSHOT, ignore=shutil.ignore_patterns("*.safetensors"))
    hf.AutoModelForCausalLM.from_pretrained(twins.folder("olmo2")).save_pretrained(
        "hub", max_shard_size=getattr(request, "param", "400KB")
    )
    for index in Path("hub").glob("*.index.json"):
        shutil.copy(index, SNAPSHOT)

    def answer(request):
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        data = Path("hub", request.path[1:]).read_bytes()
        if not server.knows_ranges:
            return 200, {}, data
        if server.sent > server.fails_after:
            return 403, {}, b""
        server.sent += last + 1 - first
        return 206, {}, data[first : last + 1]

    with serving(answer) as server:
        server.sent, server.fails_after, server.knows_ranges = 0, float("inf"), True
        server.local, server.spec = model.spec, replace(model.spec, model="some/model")
        monkeypatch.setattr(cutting, "_PIECE_BYTES", 3_000_001)
        monkeypatch.setattr(hub, "_hub_answers", lambda: True)
        monkeypatch.setattr(hub, "hf_hub_url", lambda _, name, revision: f"{server.url}/{name}")
        monkeypatch.setattr(hub, "_from_hub", lambda *it: Path("hub" if "model*.safetensors" in it[2] else SNAPSHOT))
        yield server


def judged(spec):
    return load_engine(spec, DeviceBudget()).run([PROMPT], Sentences())


@pytest.mark.parametrize("site", ["1GB", "400KB"], ids=["one file", "shards"], indirect=True)
def test_only_the_tensors_in_use_are_downloaded_and_only_once_and_they_give_the_same_answer(site, monkeypatch):
    announced = bytes_to_download(site.spec, guess=0)
    assert judged(site.spec) == judged(site.local)
    assert announced == (weights_folder(site.spec) / "model.safetensors").stat().st_size
    assert site.sent < 1.001 * announced
    assert announced < 0.51 * sum(path.stat().st_size for path in Path("hub").glob("*.safetensors"))
    monkeypatch.setattr(hub, "_hub_answers", lambda: False)
    site.requests.clear()
    assert bytes_to_download(site.spec, guess=1) == 0
    assert judged(site.spec) == judged(site.local)
    assert not site.requests


def test_a_download_that_breaks_off_goes_on_from_there(site, monkeypatch):
    monkeypatch.setattr(cutting, "_PIECES_AT_ONCE", 1)
    whole, site.fails_after = bytes_to_download(site.spec, guess=0), 10_000_000
    with pytest.raises(RunError, match=r"cannot download model.*of some/model.*403"):
        weights_folder(site.spec)
    site.sent, site.fails_after = 0, float("inf")
    assert bytes_to_download(site.spec, guess=0) < whole - 9_000_000
    assert judged(site.spec) == judged(site.local)
    assert site.sent < whole - 9_000_000


def test_a_mirror_that_knows_no_ranges_gives_the_whole_checkpoint(site):
    site.knows_ranges = False
    assert weights_folder(site.spec) == Path("hub")


def test_a_file_that_is_no_checkpoint_is_refused(site):
    min(Path("hub").glob("*.safetensors")).write_text("<html>Sign in to this network</html>")
    with pytest.raises(RunError, match="some/model is refused, since a file of it is damaged"):
        weights_folder(site.spec)
