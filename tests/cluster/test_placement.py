from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.cluster.hardware import GIB, Device
from farm.cluster.placement import footprint, plan
from farm.engines.base import ModelSpec
from farm.errors import RunError
from farm.judging.seating import PAPER_GPU_MEMORY


def model(name, millions, head_millions=0, kv_kib=0, context=512, engine="torch", precision="float32"):
    spec = ModelSpec(name, "r", "chat", engine, precision, context)
    return footprint(spec, millions * 10**6, head_millions * 10**6, kv_kib * 512)


SEVEN = [
    model(*dimensions, engine="vllm", precision="bfloat16")
    for dimensions in [
        ("qwen-1.5b", 1544, 233, 28, 32768),
        ("qwen-3b", 3086, 311, 36, 32768),
        ("smollm", 1711, 101, 192, 8192),
        ("olmo", 1485, 206, 128, 4096),
        ("tinyllama", 1100, 66, 22, 2048),
        ("stablelm", 1645, 206, 192, 4096),
        ("phi", 3821, 99, 384, 4096),
    ]
]
SMALL = [model("t5-large", 783), model("t5-base", 248), model("bart", 407), model("deberta", 142)]


def gpus(*gibs, cores=16):
    return [Device("GPU", "cuda", size * GIB, size * GIB, cores) for size in gibs]


def cpu(free_gib, cores):
    return [Device("CPU", "cpu", 16 * GIB, free_gib * GIB, cores)]


def test_the_seven_share_one_large_gpu_and_all_work_at_once():
    [turn] = plan(SEVEN, gpus(78))
    assert (len(turn.slots), turn.lanes, {slot.budget.threads for slot in turn.slots}) == (7, {0: 7}, {2})
    assert sum(slot.budget.memory_share for slot in turn.slots) <= 0.95


@pytest.mark.parametrize("engine", ["vllm", "torch"])
def test_the_seven_take_turns_on_the_smallest_gpu_that_is_given_them(engine):
    seven = [replace(each, spec=replace(each.spec, engine=engine)) for each in SEVEN]
    assert len(plan(seven, gpus(PAPER_GPU_MEMORY // GIB))) > 1


def test_models_spread_over_gpus_and_idle_ones_get_copies_of_the_heaviest():
    [two] = plan(SEVEN, gpus(80, 80))
    assert sorted(Counter(slot.device for slot in two.slots).values()) == [3, 4]
    [nine] = plan(SEVEN, gpus(*[24] * 9))
    assert sorted(slot.device for slot in nine.slots) == list(range(9))
    assert {name for name, n in Counter(s.spec.model for s in nine.slots).items() if n == 2} == {"phi", "qwen-3b"}


def test_a_laptop_holds_the_small_committee_together_or_in_turns():
    assert [len(plan(SMALL, cpu(free, 8))) for free in (12, 6)] == [1, 2]


@pytest.mark.parametrize(("cores", "lanes", "threads"), [(2, 1, 2), (8, 1, 8), (16, 2, 8), (64, 4, 16)])
def test_cores_are_divided_between_the_actors_that_work_at_once(cores, lanes, threads):
    [turn] = plan(SMALL, cpu(16, cores))
    assert (turn.lanes, {slot.budget.threads for slot in turn.slots}) == ({0: lanes}, {threads})


def test_a_model_that_fits_nowhere_is_named():
    with pytest.raises(RunError, match=r"phi needs 11\.\d GiB, and GPU has 7\.6 GiB"):
        plan(SEVEN, gpus(8, 8))


@given(st.sets(st.sampled_from(SEVEN), min_size=1), st.lists(st.integers(7, 90), max_size=8), st.integers(1, 64))
def test_each_model_runs_in_one_turn_and_no_device_is_overdrawn(models, sizes, cores):
    devices = gpus(16, *sizes, cores=cores)
    turns = plan(list(models), devices)
    assert Counter(spec for turn in turns for spec in {s.spec for s in turn.slots}) == Counter(m.spec for m in models)
    per_token = {each.spec: each.kv_bytes_per_token for each in models}
    for turn in turns:
        for index, device in enumerate(devices):
            slots = [slot for slot in turn.slots if slot.device == index]
            assert sum(slot.memory for slot in slots) <= device.free
            assert all(1 <= slot.budget.threads * turn.lanes[index] <= cores for slot in slots)
            assert all(slot.budget.kv_cache_bytes > slot.spec.context * per_token[slot.spec] for slot in slots)
