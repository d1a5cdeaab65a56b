from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import LlamaConfig

from farm.cluster.footprint import Footprint, footprint
from farm.cluster.hardware import GIB, Device
from farm.cluster.placement import plan
from farm.engines.base import ModelSpec
from farm.engines.profile import read_profile
from farm.errors import RunError
from scripts.benchmarks import twins
from scripts.benchmarks.twins import twin_config


def model(name, config, engine="vllm", context=4096, **settings):
    with TemporaryDirectory() as folder:
        config.update(settings)
        config.save_pretrained(folder)
        return footprint(ModelSpec(name, "r", "chat", engine, "bfloat16", context), read_profile(Path(folder)))


def plain(name, millions, **settings):
    return Footprint(
        ModelSpec(name, "r", "nli", "torch", "float32", 512), 4 * millions * 10**6, 0, millions, **settings
    )


def llama(layers, hidden, heads, wide):
    sizes = {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "intermediate_size": wide,
    }
    return LlamaConfig(**sizes, num_key_value_heads=8, vocab_size=128_256, dtype="bfloat16")


SEVEN = [model(name, twin_config(name, 4096)) for name in twins.SEVEN]
HELPERS = [plain("screen", 71, is_helper=True), plain("retriever", 11, is_helper=True)]
SMALL = [plain("t5-large", 783), plain("t5-base", 248), plain("bart", 407), plain("deberta", 142)]


def gpus(*gibs, cores=16):
    return [Device("GPU", "cuda", size * GIB, size * GIB, cores) for size in gibs]


def cpu(free_gib, cores):
    return [Device("CPU", "cpu", 16 * GIB, free_gib * GIB, cores)]


def test_the_seven_share_one_large_gpu_and_all_work_at_once():
    [turn] = plan(SEVEN, gpus(78))
    assert (len(turn.slots), turn.lanes, {slot.budget.threads for slot in turn.slots}) == (7, {0: 7}, {2})
    assert sum(slot.budget.memory_share for slot in turn.slots) <= 0.95


@pytest.mark.parametrize("engine", ["vllm", "torch"])
def test_the_seven_take_turns_on_a_card_of_16_gb(engine):
    seven = [replace(each, spec=replace(each.spec, engine=engine)) for each in SEVEN]
    assert len(plan(seven, gpus(14))) > 1


@pytest.mark.parametrize("cards", [(44,), (22, 22)], ids=["one of 48 GB", "two of 24 GB"])
def test_all_seven_and_the_helpers_are_loaded_at_once(cards):
    [turn] = plan([*SEVEN, *HELPERS], gpus(*cards))
    assert {slot.spec for slot in turn.slots} == {each.spec for each in [*SEVEN, *HELPERS]}


@pytest.mark.parametrize(("cards", "least_gain"), [(2, 1.9), (8, 7.5)])
def test_copies_follow_the_work_and_no_helper_has_a_card_to_itself(cards, least_gain):
    [turn], work = plan([*SEVEN, *HELPERS], gpus(*[79] * cards)), {each.spec: each.work for each in SEVEN}
    loads = Counter()
    for slot in turn.slots:
        loads[slot.device] += work.get(slot.spec, 0) * slot.share
    assert sum(work.values()) / max(loads.values()) > least_gain


def test_a_quantised_model_is_sized_by_its_bits_and_a_large_one_is_divided_between_cards():
    awq = model("32b", llama(64, 5120, 40, 27648), quantization_config={"quant_method": "awq", "bits": 4})
    assert 16 * GIB < awq.weight_bytes < 20 * GIB
    assert [slot.devices for slot in plan([awq], gpus(24))[0].slots] == [(0,)]
    large = model("70b", llama(80, 8192, 64, 28672))
    assert {(len(slot.devices), slot.budget.cards) for slot in plan([large], gpus(*[79] * 8))[0].slots} == {(2, 2)}
    with pytest.raises(RunError, match="cannot divide it between GPUs; vLLM can"):
        plan([model("70b", llama(80, 8192, 64, 28672), "torch")], gpus(79, 79))


def test_a_laptop_holds_the_small_committee_together_or_in_turns():
    assert [len(plan(SMALL, cpu(free, 8))) for free in (12, 6)] == [1, 2]


@pytest.mark.parametrize(("cores", "lanes", "threads"), [(2, 1, 2), (8, 1, 8), (16, 2, 8), (64, 4, 16)])
def test_cores_are_divided_between_the_actors_that_work_at_once(cores, lanes, threads):
    [turn] = plan(SMALL, cpu(16, cores))
    assert (turn.lanes, {slot.budget.threads for slot in turn.slots}) == ({0: lanes}, {threads})


def test_a_model_that_fits_nowhere_is_named():
    with pytest.raises(RunError, match=r"phi-3.5-mini needs 9\.\d GiB, and GPU has 7\.8 GiB"):
        plan(SEVEN, gpus(8))


@settings(max_examples=25)
@given(st.sets(st.sampled_from(SEVEN), min_size=1), st.lists(st.integers(7, 90), max_size=8), st.integers(1, 64))
def test_each_model_runs_in_one_turn_and_no_device_is_overdrawn(models, sizes, cores):
    devices = gpus(16, *sizes, cores=cores)
    turns = plan(list(models), devices)
    assert Counter(spec for turn in turns for spec in {s.spec for s in turn.slots}) == Counter(m.spec for m in models)
    per_token = {each.spec: each.kv_bytes_per_token for each in models}
    for turn in turns:
        for index, device in enumerate(devices):
            slots = [slot for slot in turn.slots if index in slot.devices]
            assert sum(slot.memory for slot in slots) <= device.free
            assert all(1 <= slot.budget.threads * turn.lanes[slot.device] <= cores for slot in slots)
            assert all(
                slot.budget.kv_cache_bytes * slot.budget.cards > slot.spec.context * per_token[slot.spec]
                for slot in slots
            )
