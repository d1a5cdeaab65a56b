from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import DebertaV2Config, LlamaConfig

from farm.cluster.footprint import Footprint, footprint
from farm.cluster.hardware import GIB, Device
from farm.cluster.placement import plan
from farm.engines.base import Adapter, ModelSpec, Step
from farm.engines.checkpoints.profile import read_profile
from farm.errors import RunError
from scripts.benchmarks import twins
from scripts.benchmarks.twins import twin_config


def model(name, config, engine="vllm", context=4096, *, precision="bfloat16", has_head=False, **settings):
    adapter = Adapter(b"", config.num_hidden_layers, b"") if has_head else None
    with TemporaryDirectory() as folder:
        config.update(settings)
        config.save_pretrained(folder)
        profile = read_profile(Path(folder), adapter and adapter.layers)
    return footprint(ModelSpec(name, "r", profile.kind, engine, precision, context, adapter), profile)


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
HELPERS = [plain(*each, is_helper=True, gpu_batch_bytes=3 * GIB // 4) for each in (("screen", 71), ("retriever", 11))]
DEBERTA_LARGE = DebertaV2Config(
    hidden_size=1024,
    intermediate_size=4096,
    num_attention_heads=16,
    architectures=["DebertaV2ForSequenceClassification"],
)
MIXED = [
    *(model(name, twin_config(name, 4096), has_head=True) for name in ("granite", "smollm3", "olmo")),
    model("deberta", DEBERTA_LARGE, "torch", 2048, has_head=True),
]
SMALL = [plain("t5-large", 783), plain("t5-base", 248), plain("bart", 407), plain("deberta", 142)]


def gpus(*gibs, cores=16, host_gib=256):
    return [Device("GPU", "cuda", size * GIB, size * GIB, cores, host_free=host_gib * GIB) for size in gibs]


def cpu(free_gib, cores):
    return [Device("CPU", "cpu", 16 * GIB, free_gib * GIB, cores)]


def test_the_seven_share_one_large_gpu_and_all_work_at_once():
    [turn] = plan(SEVEN, gpus(78))
    assert len(turn.slots) == 7
    assert turn.lanes == {0: 7}
    assert {slot.budget.threads for slot in turn.slots} == {2}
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


@pytest.mark.parametrize(("gib", "step"), [(79, Step(16384, 256)), (44, Step(8192, 256)), (18, Step(4096, 64))])
def test_heads_on_vllm_and_an_encoder_on_torch_share_a_card_with_the_largest_step_that_fits(gib, step):
    [turn] = plan([*MIXED, *HELPERS], gpus(gib, host_gib=14))
    on_vllm = [slot.budget for slot in turn.slots if slot.spec.engine == "vllm"]
    assert {budget.step for budget in on_vllm} == {step}
    assert all(step.tokens < budget.kv_cache_tokens <= 2 * step.tokens for budget in on_vllm)
    assert sum(slot.memory for slot in turn.slots) <= gib * GIB


def test_each_process_beside_a_gpu_takes_main_memory_of_its_own_machine():
    models = [*MIXED, *HELPERS]
    assert [len(plan(models, gpus(79, host_gib=gib))) for gib in (13, 12)] == [1, 2]
    few, many = (plan(models, gpus(*[79] * 8, host_gib=gib))[0].slots for gib in (16, 256))
    assert len(few) == len(models) + 1 < len(many)
    apart = [replace(card, node=node) for card, node in zip(gpus(79, 79, host_gib=8), "ab", strict=True)]
    assert len(plan(models, apart)) == 1
    with pytest.raises(RunError, match=r"needs 2\.5 GiB of main memory beside its GPU, and the machine has 1\.0"):
        plan(MIXED[:1], gpus(79, host_gib=2))


def test_fp8_halves_the_layers_and_not_the_embeddings():
    wide, narrow = (model("8b", llama(32, 4096, 32, 14336), precision=each) for each in ("bfloat16", "fp8"))
    assert 0.55 < narrow.weight_bytes / wide.weight_bytes < 0.6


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
    assert turn.lanes == {0: lanes}
    assert {slot.budget.threads for slot in turn.slots} == {threads}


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
