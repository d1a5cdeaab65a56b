"""Real vLLM in real Ray actors. scripts/test-vllm makes the environment."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import httpx
import pyarrow.parquet as pq
import pytest
import safetensors.torch

from farm.cluster.connection import Cluster
from farm.cluster.pool import ActorPool
from farm.engines.base import DeviceBudget, Generation, Labels
from farm.engines.checkpoints.hub import fetch
from farm.engines.jobs import Job
from farm.engines.registry import load_engine
from tests.support.cli import REPOSITORY, Notes, astral, bare_policy, write_committee, write_lines
from tests.support.reference import random_prompts
from tests.support.servers import free_port, wait_for
from tests.support.twins import ARCHITECTURES, SMOLLM


@pytest.mark.slow
@pytest.mark.parametrize("names", [["phi3"], {*ARCHITECTURES, "mixtral"} - {"phi3"}])
def test_the_papers_architectures_and_a_mixture_of_experts_answer_as_the_torch_engine_does(home, twins, names):
    models = {name: twins.model(name, engine="vllm") for name in sorted(names)}
    # The last two share more than a cache block, so the second one starts from the prefix cache.
    prompts = [*random_prompts([30, 200]), *random_prompts([300], last=[5]), *random_prompts([300], last=[6])]
    readouts = Labels((10539, 5230, 7)), Generation(5, (2,))
    cluster = Cluster(home)
    try:
        jobs = [Job(m.spec, prompt, readout) for m in models.values() for prompt in prompts for readout in readouts]
        pool = ActorPool(cluster, [model.footprint for model in models.values()], Notes())
        answers = {key: answer for _, arrived in pool.run(jobs) for key, answer in arrived.items()}
    finally:
        cluster.close()
    for name, model in models.items():
        reference = load_engine(twins.model(name, engine="torch").spec, DeviceBudget())
        for readout in readouts:
            for prompt, expected in zip(prompts, reference.run(prompts, readout), strict=True):
                found = answers[Job(model.spec, prompt, readout).key].judgment
                assert found.logprobs == pytest.approx(expected.logprobs, abs=1e-3), name
                assert found.reply_ids == expected.reply_ids, name


@pytest.fixture(scope="module", autouse=True)
def endpoint():
    """vLLM's own OpenAI server. It starts beside the first test, since it takes a minute."""
    url = f"http://127.0.0.1:{free_port()}"
    options = {"model": fetch(*SMOLLM, weights=True), "served-model-name": "smol", "dtype": "float32"}
    options |= {"host": "127.0.0.1", "port": url.rpartition(":")[2], "max-model-len": 1024}
    options |= {"kv-cache-memory-bytes": 2**28, "gpu-memory-utilization": 0.1, "generation-config": "vllm"}
    private = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--enforce-eager"]
    command += [f"--{name}={value}" for name, value in options.items()]
    environment = os.environ | private | {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"}
    environment.pop("VLLM_ENABLE_V1_MULTIPROCESSING", None)
    with subprocess.Popen(command, env=environment) as server:

        def is_up():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health").is_success

        try:
            yield lambda: wait_for(is_up, 400) and f"{url}/v1"
        finally:
            server.terminate()


def test_verify_gives_one_real_model_the_same_probabilities_on_every_engine(endpoint):
    model = {"family": "smollm", "model": SMOLLM[0], "revision": SMOLLM[1], "context": 1024, "precision": "float32"}
    seats = [model | {"name": engine, "engine": engine} for engine in ("vllm", "torch")]
    seats.append({"name": "openai", "engine": "openai", "family": "smollm", "model": "smol", "url": endpoint()})
    options = "--committee", write_committee(seats), *bare_policy(), "--out", "run"
    result = astral("verify", REPOSITORY / "examples/claims.jsonl", *options)
    assert result.status == 0, result.err
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0
    rows = [row for row in pq.read_table("run/judgments.parquet").to_pylist() if row["triaged_passage"] is None]
    on_vllm, on_torch, over_http = (
        {r["id"]: r["windows"][0]["probability"] for r in rows if r["assessor"] == s["name"]} for s in seats
    )
    assert len(set(on_vllm.values())) == 12
    assert on_vllm == pytest.approx(on_torch, abs=1e-3)
    # An endpoint lists only its twenty likeliest tokens, so it misses the rare spellings of a label.
    assert over_http == pytest.approx(on_torch, abs=0.02)


def test_score_reads_answers_through_a_head_on_vllm_as_on_the_torch_engine_and_passes_its_audit(twins, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(Path("cache").absolute()))
    member = twins.seat("granite", adapter=twins.head("granite"), precision="float32")
    committee = write_committee([member | {"name": engine, "engine": engine} for engine in ("vllm", "torch")])
    claims = [json.loads(line) for line in (REPOSITORY / "examples/claims.jsonl").read_text().splitlines()]
    rows = [one | {"claim": f"{one['claim']} {other['claim']}", "question": "Why?"} for one, other in pairwise(claims)]
    options = "--committee", committee, *bare_policy(), "--attacks", "none", "--out", "run"
    result = astral("score", write_lines("answers.jsonl", rows), *options)
    assert result.status == 0, result.err
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0
    judged = [row for row in pq.read_table("run/judgments.parquet").to_pylist() if row["triaged_passage"] is None]
    on_vllm, on_torch = ([row for row in judged if row["assessor"] == name] for name in ("vllm", "torch"))
    assert len({row["probability"] for row in on_vllm}) > len(rows)
    for one, other in zip(on_vllm, on_torch, strict=True):
        assert one["windows"][0]["probability"] == pytest.approx(other["windows"][0]["probability"], abs=1e-3)
        assert one["label"] == other["label"]
        assert one["finding"] == other["finding"]
        assert one["quote"] == other["quote"]
    [cut] = Path("cache").rglob("model.safetensors")
    assert not any("layers.1." in name for name in safetensors.torch.load_file(cut))


@pytest.mark.slow
def test_doctor_proves_a_vllm_placement(twins):
    committee = write_committee([{"name": "a", "family": "a", "engine": "vllm", "model": str(twins.folder("llama"))}])
    result = astral("doctor", "--run", "--committee", committee)
    assert result.status == 0, result.out + result.err
    assert "Every model agrees" in result.out, result.out + result.err


@pytest.mark.slow
def test_bench_sets_a_score_on_vllm_against_the_matrix_rate_the_cpus_votes_and_bare_vllm(twins):
    committee = write_committee([twins.seat("llama", adapter=twins.head("llama"), engine="vllm", precision="float32")])
    options = "--committee", committee, "--only", "score,votes,vllm", "--limit", "4", "--json"
    share, votes, bare = astral("bench", REPOSITORY / "examples/claims.jsonl", *options).rows
    assert 0 < share["ratio"] < 1
    assert votes["ours"] == votes["theirs"] == 4
    assert bare["against"].startswith("bare vLLM")
