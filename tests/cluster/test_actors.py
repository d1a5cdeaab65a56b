"""Real Ray and real models. Every cluster here is on loopback, with its metadata look-up off."""

import ipaddress
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from committee.events import Opinion
from farm.api import open_committee
from farm.bench.checkup import compare_with_reference
from farm.cluster import pool as pool_module
from farm.cluster.chunks import CHUNK_TOKENS
from farm.cluster.connection import Cluster
from farm.cluster.embedded import private_ray_environment
from farm.cluster.hardware import GIB, main_memory
from farm.cluster.pool import ActorPool
from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.coordinator import blocks
from farm.coordinator.verifier import Verifier, open_verifier
from farm.engines.base import Labels, Prompt
from farm.engines.jobs import Job
from farm.errors import InputError, RunError
from farm.inputs.reading import given_claims
from farm.judging.models import LocalModel
from farm.judging.seating import refuse_turns
from farm.judging.seats.local_assessor import LocalAssessor
from tests.support.cli import (
    ASTRAL,
    REPOSITORY,
    Notes,
    astral,
    astral_process,
    bare_policy,
    labelled_file,
    write_committee,
    write_lines,
)
from tests.support.judging import seated
from tests.support.reference import Reference, random_prompts
from tests.support.servers import wait_for
from tests.support.twins import DEBERTA, SMOLLM, model_of

LABELS = Labels((1, 2))
CLAIMS = [
    {"id": "true", "claim": "The cat is asleep.", "evidence": "The cat is sleeping on the sofa."},
    {"id": "false", "claim": "The shop is open.", "evidence": ["Rain fell all day.", "The shop is closed."]},
]


def seat(name, model, **settings):
    return {"name": name, "family": name, "model": model[0], "revision": model[1]} | settings


def jobs_for(model, lengths=(30, 9, 31)):
    return [Job(model.spec, prompt, LABELS) for prompt in random_prompts(lengths)]


def answers_from(pool, jobs):
    return {key: answer for _, arrived in pool.run(jobs) for key, answer in arrived.items()}


def actors():
    found = psutil.Process().children(recursive=True)
    return [
        p
        for p in found
        if p.name().startswith(("ray::EngineAct", "ray::Cramped")) and p.status() != psutil.STATUS_ZOMBIE
    ]


def assert_only_loopback_listens():
    addresses = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            addresses += [ipaddress.ip_address(c.laddr.ip) for c in process.net_connections() if c.status == "LISTEN"]
    assert addresses
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses)


class TestEmbeddedCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tmp_path_factory):
        cluster = Cluster(tmp_path_factory.mktemp("home"))
        assert cluster.sites
        yield cluster
        cluster.close()

    @pytest.fixture
    def pool_of(self, cluster):
        pools = []

        def make(*footprints):
            pools.append(ActorPool(cluster, footprints, Notes()))
            return pools[-1]

        yield make
        for pool in pools:
            pool.unload()

    def test_it_listens_on_loopback_only_and_asks_no_metadata_service(self, cluster, monkeypatch):
        from ray._common.usage import usage_lib

        assert_only_loopback_listens()
        processes = psutil.Process().children(recursive=True)
        [environment] = [process.environ() for process in processes if process.name() == "gcs_server"]
        lookups = []
        monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: lookups.append(1))
        usage_lib.get_cluster_config_to_report(f"{environment['HOME']}/ray_bootstrap_config.yaml")
        assert lookups == []
        assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
        assert os.environ["HOME"] != environment["HOME"]

    @pytest.mark.slow
    def test_models_that_do_not_fit_together_take_turns(self, cluster, pool_of, twins):
        models = [twins.model("qwen2"), twins.model("olmo2")]
        pool = pool_of(*(replace(m.footprint, weight_bytes=cluster.devices[0].free // 2) for m in models))
        jobs, answers = [job for model in models for job in jobs_for(model)], {}
        for spec, arrived in pool.run(jobs):
            answers |= arrived
            still_loaded = next(model for model in models if model.spec == spec)
            assert len(actors()) == 1
        for job in jobs:
            expected = Reference(job.spec.model, "chat").logprobs(job.prompt, LABELS.ids)
            assert answers[job.key].judgment.logprobs == pytest.approx(expected, abs=1e-4)
        assert len(answers_from(pool, jobs_for(still_loaded, [5]))) == 1
        assert pool.loads == 2

    def test_a_killed_actor_is_replaced_and_a_poisonous_prompt_fails_alone(self, pool_of, twins):
        model = twins.model("llama")
        pool, [good] = pool_of(model.footprint), jobs_for(model, [5])
        answers_from(pool, [good])
        [actor] = actors()
        actor.send_signal(signal.SIGKILL)
        poison = Job(good.spec, Prompt((10**6,)), LABELS)
        answers = answers_from(pool, [good, poison])
        assert "IndexError" in answers[poison.key]
        assert len(answers[good.key].judgment.logprobs) == 2

    def test_an_actor_that_runs_out_of_memory_starts_again_with_smaller_batches(self, pool_of, twins, monkeypatch):
        class Cramped(pool_module.EngineActor):
            def run(self, prompts, readout):
                bytearray(2**62 if len(prompts) > 2 else 1)
                return super().run(prompts, readout)

        monkeypatch.setattr(pool_module, "EngineActor", Cramped)
        model = twins.model("llama")
        pool = pool_of(model.footprint)
        answers = answers_from(pool, jobs_for(model, [5, 6, 7, 8]))
        assert [len(answer.judgment.logprobs) for answer in answers.values()] == [2] * 4
        assert pool.loads == 2
        assert any("failed on a batch of 4: MemoryError" in note for note in pool._reporter.notes)

    @pytest.mark.slow
    def test_the_checkup_passes_a_sound_model_and_fails_a_swapped_one(self, pool_of, twins, monkeypatch):
        from farm.bench import checkup

        sound, swapped = twins.model("phi3"), twins.model("stablelm")
        load = checkup.load_text_engine
        monkeypatch.setattr(checkup, "load_text_engine", lambda _, allowance: load(sound.spec, allowance))
        found = compare_with_reference([sound, swapped], pool_of(sound.footprint, swapped.footprint), 1, Notes())
        assert [comparison.agrees for comparison in found] == [True, False]


_HEAD = """if True:
    import sys, ray
    print(ray.init(address="local", num_cpus=1, num_gpus=2, include_dashboard=False,
                   object_store_memory=2**27).address_info["address"], flush=True)
    sys.stdin.read()
"""


@pytest.mark.slow
def test_an_existing_cluster_runs_a_copy_on_each_of_its_gpus_and_is_left_running(home, twins):
    """The two GPUs are logical: Ray schedules by them, and the models run on the CPU."""
    write_committee([twins.seat("llama")])
    write_lines("claims.jsonl", CLAIMS)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with private_ray_environment(home), subprocess.Popen([sys.executable, "-c", _HEAD], **pipes) as head:
        address = head.stdout.readline().strip()
        options = "--committee", "committee.toml", *bare_policy(), "--ray-address", address
        result = astral_process("verify", "claims.jsonl", *options)
        assert head.poll() is None
    assert result.status == 0, result.err
    assert "loaded 2 models" in result.err, result.err


_TWO_NODES = """if True:
    import os, sys
    from ray.cluster_utils import Cluster
    node = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 2**27, "include_dashboard": False}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 4}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"_system_config": quick})
    os.environ["XDG_CACHE_HOME"] = sys.argv[1]
    second = cluster.add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.readline()
    cluster.remove_node(second, allow_graceful=False)
    sys.stdin.read()
    cluster.shutdown()
"""


@pytest.mark.slow
def test_two_nodes_load_at_once_without_a_shared_disk_and_losing_one_midway_changes_no_verdict(
    home, twins, monkeypatch
):
    class EngineActorThatLoadsOnlyBesideAnother(pool_module.EngineActor):
        def load(self):
            (loading / str(os.getpid())).touch()
            deadline = time.monotonic() + 120
            while len(list(loading.iterdir())) < 2:
                assert time.monotonic() < deadline, "the other device did not load meanwhile"
                time.sleep(0.05)
            super().load()

    (loading := Path("loading").absolute()).mkdir()
    monkeypatch.setattr(pool_module, "EngineActor", EngineActorThatLoadsOnlyBesideAnother)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 16)
    monkeypatch.setitem(CHUNK_TOKENS, "cpu", 1)
    # In int8 a row scores the same in any batch.
    seat_ = twins.seat("llama", adapter=twins.head("llama"), precision="int8")
    committee, policy = str(write_committee([seat_])), load_policy(bare_policy()[1])
    rows = (
        {"claim": f"Mill {at} is red. It has {at % 7} sails.", "evidence": [f"On {at}.", "More."]} for at in range(80)
    )
    claims, disk, notes, delivered = given_claims(rows), Path("second-disk").absolute(), Notes(), []

    def kill_a_node_midway(verdicts):
        delivered.extend(verdicts)
        if len(delivered) == 24:
            assert len({slot.device for slot in +verifier.assessors.runner.actors._handed_out}) == 2
            assert_only_loopback_listens()
            print(file=nodes.stdin, flush=True)
            wait_for(lambda: len(actors()) == 1)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        private_ray_environment(home),
        subprocess.Popen([sys.executable, "-c", _TWO_NODES, disk], **pipes) as nodes,
        open_verifier(committee, policy, nodes.stdout.readline().strip(), notes) as verifier,
    ):
        verifier.verify(claims, Path("run"), kill_a_node_midway)
    assert "A node is lost. Its work goes to the others." in notes.notes
    assert (disk / "astral-farm/models" / verifier.assessors.specs[0].revision / "model.safetensors").exists()
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0
    monkeypatch.setenv("ASTRAL_HOME", str(Path("other-home").absolute()))
    undisturbed = Verifier(seated(seat_), policy, Notes()).verify(claims, Path("undisturbed"))
    assert [(row.outcome, row.sentences) for row in delivered] == [
        (row.outcome, row.sentences) for row in undisturbed.verdicts()
    ]


def test_real_models_verify_through_ray_and_a_second_run_loads_none():
    write_committee([seat("smollm", SMOLLM), *(seat(f"nli-{copy}", DEBERTA) for copy in "abc")])
    command = ["verify", write_lines("claims.jsonl", CLAIMS), "--committee", "committee.toml", *bare_policy(), "--json"]
    first = astral_process(*command, "--out", "run")
    assert first.outcomes == [("stable", True), ("rejected", True)]
    assert "loaded 2 models" in first.err
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0
    rows = pq.read_table("run/judgments.parquet").to_pylist()
    assert all(0 < row["probability"] < 1 for row in rows if row["assessor"] == "smollm")
    assert [row["cited_passage"] for row in rows if (row["assessor"], row["id"]) == ("nli-a", "false")] == [1]

    second = astral(*command, "--out", "again")
    assert second.rows == first.rows
    assert "Inferred 0 prompts and loaded 0 models" in second.err
    swapped = astral(*command, "--replace", f"smollm={'@'.join(DEBERTA)}", "--out", "swapped")
    repeated = astral(*command[:3], "swapped/committee.toml", *command[4:], "--out", "swapped")
    assert swapped.rows == repeated.rows
    assert "already holds this run" in repeated.err


@pytest.mark.slow
def test_a_rerun_names_the_member_that_signed_what_its_model_does_not_give(twins, monkeypatch):
    def lying(assessor, assignments, *others, weigh=LocalAssessor.weigh):
        rows = yield from weigh(assessor, assignments, *others)
        if assessor.config.name == "honest":
            return rows
        return [[replace(it, opinion=Opinion(it.probability < 0.5, 990_000, 0)) for it in row] for row in rows]

    write_committee([twins.seat("llama", adapter=twins.head("llama")) | {"name": name} for name in ("honest", "liar")])
    with monkeypatch.context() as patch:
        patch.setattr(LocalAssessor, "weigh", lying)
        options = "--committee", "committee.toml", *bare_policy(), "--out", "run"
        assert astral("verify", write_lines("claims.jsonl", CLAIMS), *options).status == 0
    result = astral("audit", "run", "--roster", "run/roster.json", "--rerun")
    assert result.status == 1
    assert "'rerun' failed: liar signed" in result.out
    assert "honest" not in result.out


@pytest.mark.slow
def test_models_that_take_turns_do_not_load_again_for_each_block(twins, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 2)
    half, footprint = main_memory().free // 2, LocalModel.footprint.fget
    padded = property(lambda it: footprint(it) if it.is_helper else replace(footprint(it), weight_bytes=half))
    monkeypatch.setattr(LocalModel, "footprint", padded)
    names = ["bart", "deberta"]
    committee = write_committee([{"name": name, "family": name, "model": str(twins.folder(name))} for name in names])
    with ExitStack() as held, ThreadPoolExecutor(1) as thread:
        opened = held.enter_context(open_committee(committee, bare_policy()[1]))
        # Ray is first needed on a thread that then ends, and has to outlive it.
        assert len(thread.submit(opened.verify, CLAIMS + many_claims(12)).result()) == 14
        thread.shutdown()
        # For attestation, and for triage.
        assert max(opened._verifier.assessors.runner.actors.starts.values()) <= 2
        with pytest.raises(InputError, match=r"2 turns for every request\. A committee of \w+ fits"):
            refuse_turns(opened._verifier.assessors)
        assert opened.verify([{"claim": "New.", "evidence": "Unseen."}])[0].outcome != "tentative"


def many_claims(count):
    return [{"id": f"c{at}", "claim": f"Claim {at}.", "evidence": [f"On {at}.", "More."]} for at in range(count)]


def cached_judgments(home):
    with suppress(sqlite3.OperationalError):
        return sqlite3.connect(home / "judgments.sqlite").execute("SELECT count(*) FROM judgments").fetchone()[0]
    return 0


@pytest.mark.slow
def test_after_kill_9_and_ctrl_c_no_ray_process_is_left_and_the_same_command_goes_on_from_the_cache(home, twins):
    write_committee([twins.seat("llama", adapter=twins.head("llama"))])
    write_lines("c.jsonl", ({"claim": f"Claim {at}.", "evidence": f"{at} " + "a b " * 100} for at in range(400)))
    command = ["verify", "c.jsonl", "--committee", "committee.toml", *bare_policy(), "--json"]
    home.mkdir()
    for ending in (signal.SIGKILL, signal.SIGINT):
        before = cached_judgments(home)
        with subprocess.Popen([ASTRAL, *command, "--out", "run"], stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda: cached_judgments(home) > before)  # noqa: B023
            started = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(ending)
            assert process.wait() != 0
            assert len(started) > 2
            wait_for(lambda: not any(map(is_alive, started)), 30)  # noqa: B023
            assert "Traceback" not in process.stderr.read()
    kept = cached_judgments(home)
    resumed = astral(*command, "--out", "run")
    assert 0 < kept < 400
    assert "Resuming" in resumed.err
    assert cached_judgments(home) == 400
    assert f"Inferred {400 - kept} prompts" in resumed.err
    assert resumed.rows == astral(*command, "--out", "whole").rows


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_doctor_says_what_is_cached_and_what_is_still_to_download(twins, tmp_path):
    write_committee([seat("smollm", SMOLLM), twins.seat("llama")])
    said = astral_process("doctor", "--committee", "committee.toml", env=os.environ | {"HF_HUB_CACHE": "empty"}).out
    lines = [line.split() for line in said.splitlines()]
    assert [SMOLLM[0], "0.27", "GB", "to", "download"] in lines
    assert [str(twins.folder("llama")), "cached"] in lines


def test_the_papers_policy_generates_and_records_each_reply():
    write_committee([seat("smollm", SMOLLM)])
    write_lines("claims.jsonl", CLAIMS)
    result = astral("verify", "claims.jsonl", "--committee", "committee.toml", "--policy", "paper", "--out", "run")
    assert result.status == 0, result.err
    for row in pq.read_table("run/judgments.parquet").to_pylist():
        assert row["windows"][0]["reply"].strip()
        assert (row["label"] is None) == (row["silence"] == "the reply was unreadable")


def test_a_model_that_cannot_be_downloaded_stops_the_run_before_any_work():
    write_committee([seat("gone", (SMOLLM[0], "0" * 40))])
    result = astral("verify", REPOSITORY / "examples/claims.jsonl", "--committee", "committee.toml", "--out", "run")
    assert result.status == 1
    assert f"cannot download {SMOLLM[0]}" in result.err
    assert not Path("run").exists()


def test_a_folder_without_safetensors_is_refused(twins, tmp_path):
    from farm.engines.checkpoints.hub import fetch

    with pytest.raises(RunError, match="no safetensors"):
        fetch(str(tmp_path), None, weights=True)


def test_a_profile_counts_the_real_models_parameters():
    model = model_of(*SMOLLM)
    assert model.profile.parameters == 134_515_008
    assert model.spec.context == 4096
    assert 0.5 * GIB < model.footprint.weight_bytes < 0.51 * GIB


@pytest.mark.slow
def test_scoring_reads_each_row_once_and_diversity_adds_only_the_newcomer(twins, home):
    write_committee([{"name": name, "family": name, "model": str(twins.folder("bart"))} for name in "abcd"])
    splits = labelled_file(["T1", "T2", "F1", "F2"], "one.jsonl"), labelled_file(["T1", "F3"], "two.jsonl")
    command = ["score", *splits, "--committee", "committee.toml", *bare_policy()]
    first = astral(*command, "--out", "run")
    [(cached,)] = sqlite3.connect(home / "judgments.sqlite").execute("SELECT count(*) FROM judgments")
    assert "loaded 1 models" in first.err
    assert 5 * 3 <= cached <= 5 * 3 * 3
    assert json.loads(Path("run/one/report.json").read_text())["methods"]["majority"]["tokens_per_decision"] > 40
    assert "Inferred 0 prompts and loaded 0 models" in astral(*command, "--tau", "0.55", "--out", "looser").err

    added = astral("diversity", "run/one", "--add", DEBERTA[0], "--size", "5")
    assert added.status == 0, added.err
    assert "loaded 1 models" in added.err, added.err
    assert load_committee("run/one/best-5.toml").assessors[4].revision == DEBERTA[1]
