import os
import platform
import subprocess
import sys
from copy import deepcopy

import pytest
import safetensors.torch
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from transformers import DebertaV2Config, DebertaV2Model

from farm.engines.base import DeviceBudget, Generation, Labels, ModelSpec, Prompt, Tagging
from farm.engines.batching import batches_by_length
from farm.engines.cpu.features import cpu_features
from farm.engines.cpu.int8 import quantise
from farm.engines.packing import causal
from farm.engines.packing.encoder import PACK_TOKENS, packs
from farm.engines.registry import load_engine
from farm.engines.tagger import Tagger
from farm.engines.torch_engine import TorchEngine, dtype_of
from tests.support.reference import Reference, random_prompts
from tests.support.twins import ARCHITECTURES

# Close enough to share a padded batch, and out of order.
LENGTHS = [38, 7, 40, 36, 39]


def shipped_form(name, width=64):
    """With what the twins leave out: several layers, relative positions, and a gated activation."""
    torch.manual_seed(0)
    if name == "flan-t5":
        sizes = {"d_model": width, "d_kv": width // 4, "d_ff": 2 * width, "num_layers": 2, "num_heads": 4}
        form = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0}
        model = hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=300, **sizes, **form))
        model.lm_head.weight = torch.nn.Parameter(torch.randn(300, width) / width**0.5)
        return model.eval()
    common = {"vocab_size": 300, "num_labels": 3}
    if name == "bart":
        each = {"layers": 2, "ffn_dim": 2 * width, "attention_heads": 4}
        sizes = {f"{side}_{size}": n for side in ("encoder", "decoder") for size, n in each.items()}
        config = hf.BartConfig(d_model=width, init_std=width**-0.5, **sizes, **common)
        return hf.BartForSequenceClassification(config).eval()
    sizes = {"hidden_size": width, "pooler_hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": 3}
    positions = {"position_buckets": 16, "max_position_embeddings": 32, "pos_att_type": ["p2c", "c2p"]}
    form = {"relative_attention": True, "share_att_key": True, "position_biased_input": False}
    config = DebertaV2Config(
        num_attention_heads=4,
        norm_rel_ebd="layer_norm",
        initializer_range=width**-0.5,
        **sizes,
        **positions,
        **form,
        **common,
    )
    return hf.DebertaV2ForSequenceClassification(config).eval()


def engine_on(model, precision):
    if precision != "float32" and not getattr(cpu_features(), precision):
        pytest.skip(f"this processor has no kernels for {precision}")
    spec = ModelSpec("twin", "", "seq2seq" if model.can_generate() else "nli", "torch", precision, 512)
    return TorchEngine(spec, deepcopy(model).to(dtype_of(spec)), DeviceBudget())


def small_prompts(lengths):
    return [Prompt((*(3 + token % 297 for token in each.token_ids), 2)) for each in random_prompts(lengths)]


@pytest.mark.parametrize("name", [*ARCHITECTURES, "gemma3", "granite", "t5", "bart", "deberta"])
def test_batched_probabilities_are_those_of_plain_transformers(twins, name):
    spec, prompts = twins.model(name).spec, random_prompts(LENGTHS, last=[2])
    labels, reference = Labels((2, 0)), Reference(twins.folder(name), spec.kind)
    found = [judgment.logprobs for judgment in load_engine(spec, DeviceBudget()).run(prompts, labels)]
    assert found == [pytest.approx(reference.logprobs(prompt, labels.ids), abs=1e-4) for prompt in prompts]
    assert found[0] != pytest.approx(found[2], abs=1e-3)


@pytest.mark.parametrize("name", [*ARCHITECTURES, "t5"])
def test_batched_generation_is_greedy_and_ends_at_a_stop_token(twins, name):
    spec, prompts = twins.model(name).spec, random_prompts(LENGTHS)
    engine, reference = load_engine(spec, DeviceBudget()), Reference(twins.folder(name), spec.kind)
    expected = [reference.greedy(prompt, 6) for prompt in prompts]
    assert [judgment.reply_ids for judgment in engine.run(prompts, Generation(6, ()))] == expected
    if spec.kind == "seq2seq":
        [judgment] = engine.run(prompts[:1], Generation(2, ()))
        assert judgment.logprobs == pytest.approx(reference.logprobs(prompts[0], expected[0][:1]), abs=1e-4)
    stop = expected[0][3]
    assert engine.run(prompts, Generation(6, (stop,)))[0].reply_ids == expected[0][: expected[0].index(stop)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the int8 kernels are for x86")
@pytest.mark.parametrize("name", [*ARCHITECTURES, "t5", "bart"])
def test_int8_stays_near_float32_without_being_it(twins, name):
    spec, prompts = twins.model(name, precision="int8").spec, random_prompts(LENGTHS, last=[2])
    labels, reference = Labels((2, 0)), Reference(twins.folder(name), spec.kind)
    found = [judgment.logprobs for judgment in load_engine(spec, DeviceBudget()).run(prompts, labels)]
    assert found == [pytest.approx(reference.logprobs(prompt, labels.ids), abs=0.25) for prompt in prompts]
    assert found != [pytest.approx(reference.logprobs(prompt, labels.ids), abs=1e-4) for prompt in prompts]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the int8 kernels are for x86")
@pytest.mark.parametrize("name", ["t5", "bart"])
def test_in_int8_a_prompt_gets_the_same_answer_in_any_company(twins, name):
    engine, labels = load_engine(twins.model(name, precision="int8").spec, DeviceBudget()), Labels((2, 0))
    prompts = random_prompts([*range(200, 260), 200, 200], last=[2])
    together = [judgment.logprobs for judgment in engine.run(prompts, labels)]
    assert together == [pytest.approx(engine.run([prompt], labels)[0].logprobs, abs=1e-5) for prompt in prompts]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the int8 kernels are for x86")
def test_in_int8_one_tokens_outlier_does_not_touch_another_token():
    torch.manual_seed(0)
    model, tokens = torch.nn.ModuleList([torch.nn.Linear(256, 64)]), torch.randn(3, 256)
    tokens[1, 7], tokens[2] = 1e6, 0
    expected = model[0](tokens).detach()
    quantise(model)
    assert torch.equal(model[0](tokens)[0], model[0](tokens[:1])[0])
    assert torch.allclose(model[0](tokens)[::2], expected[::2], atol=0.05)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the int8 kernels are for x86")
def test_without_vnni_the_int8_products_do_not_overflow():
    check = """
import torch
from farm.engines.cpu.features import CpuFeatures, cpu_features
from farm.engines.cpu.int8 import quantise
assert cpu_features() == CpuFeatures(int8=True)
torch.manual_seed(0)
model, tokens = torch.nn.ModuleList([torch.nn.Linear(256, 64)]), torch.randn(50, 256)
expected = model[0](tokens).detach()
quantise(model)
assert torch.allclose(model[0](tokens), expected, atol=0.05)
"""
    subprocess.run([sys.executable, "-c", check], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05), ("int8", 0.1)])
@pytest.mark.parametrize("name", ["deberta-v3", "flan-t5", "bart"])
def test_models_that_are_tuned_for_a_cpu_give_the_answers_of_plain_transformers(name, precision, tolerance):
    model, prompts = shipped_form(name), small_prompts([*LENGTHS, 0, 500, 490, 3])
    engine, expected = engine_on(model, precision), []
    start = {"decoder_input_ids": torch.tensor([[0]])} if name == "flan-t5" else {}
    for prompt in prompts:
        logits = model(input_ids=torch.tensor([prompt.token_ids]), **start).logits.flatten()
        expected.append(pytest.approx(logits.log_softmax(-1)[[2, 0]].tolist(), abs=tolerance))
    assert (engine._packed is not None) == (name == "deberta-v3")
    assert [judgment.logprobs for judgment in engine.run(prompts, Labels((2, 0)))] == expected
    assert engine.run([], Labels((2, 0))) == []


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_packed_prompt_gets_the_same_answer_in_any_company(precision):
    # In narrower layers, the kernels order their sums alike for any number of rows.
    engine, labels = engine_on(shipped_form("deberta-v3", width=768), precision), Labels((2, 0))
    prompts = small_prompts([130, 64, *[9] * 66, 200])
    together = engine.run(prompts, labels)
    for at in (0, 1, 40, 68):
        assert together[at].logprobs == pytest.approx(engine.run([prompts[at]], labels)[0].logprobs, abs=1e-5)


def test_t5_still_generates_on_prepacked_weights():
    model, prompts = shipped_form("flan-t5"), small_prompts(LENGTHS)
    found, expected = (engine_on(model, each).run(prompts, Generation(2, ())) for each in ("bfloat16", "float32"))
    assert [each.logprobs for each in found] == [pytest.approx(each.logprobs, abs=0.05) for each in expected]


def test_packed_tags_are_those_of_plain_transformers_and_stop_at_their_last_layer():
    model, prompts, tagger = shipped_form("deberta-v3"), small_prompts(LENGTHS), Tagger(torch.tensor([1, 2]), 128, 4)
    engine, reached = engine_on(model, "float32"), []
    engine._model.deberta.encoder.layer[2].output.register_forward_pre_hook(lambda *_: reached.append(1))
    found = engine.run(prompts, Tagging(b"packed", safetensors.torch.save(tagger.state_dict())))
    for prompt, judgment in zip(prompts, found, strict=True):
        expected = tagger(tagger.features(model, {"input_ids": torch.tensor([prompt.token_ids])}))[0]
        assert judgment.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
    assert not reached


@pytest.mark.parametrize("name", ["t5", "bart", "deberta"])
def test_in_16_bits_every_kind_of_head_stays_in_float32(twins, name):
    engine, types = load_engine(twins.model(name, precision="bfloat16").spec, DeviceBudget()), []
    *_, head = (part for called, part in engine._model.named_children() if "head" in called or called == "classifier")
    head.register_forward_hook(lambda _, __, logits: types.append(logits.dtype))
    engine.run(random_prompts([20], last=[2]), Labels((2, 0)))
    assert types == [torch.float32]


@given(st.lists(st.integers(1, 1500), max_size=12))
def test_packs_keep_the_order_and_the_budget(lengths):
    prompts = [Prompt((at,) * length) for at, length in enumerate(lengths)]
    found = list(packs(prompts))
    assert [prompt for pack in found for prompt in pack] == prompts
    assert all(len(pack) == 1 or 0 < sum(len(each.token_ids) for each in pack) <= PACK_TOKENS for pack in found)


@pytest.mark.parametrize("name", ["llama", "qwen2", "olmo2", "phi3", "granite"])
def test_prompts_that_begin_alike_share_their_prefix_and_keep_their_answers(twins, name):
    system, document, *tails = (prompt.token_ids for prompt in random_prompts([30, 90, 9, 10, 1, 50, 52, 70]))
    on_document = [document + tail for tail in (*tails[:3], ())]
    prompts = [Prompt(system + text, cuts=(30, 120)) for text in (tails[3], *on_document, *tails[4:])]
    engine, reference = load_engine(twins.model(name).spec, DeviceBudget()), Reference(twins.folder(name), "chat")
    read = []
    engine._model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    found = [judgment.logprobs for judgment in engine.run(prompts, Labels((2, 0)))]
    assert found == [pytest.approx(reference.logprobs(prompt, (2, 0)), abs=1e-4) for prompt in prompts]
    assert sum(read) < 0.52 * sum(len(prompt.token_ids) for prompt in prompts)


@given(
    st.lists(st.tuples(st.lists(st.integers(0, 1), min_size=1, max_size=8), st.lists(st.integers(0, 9))), max_size=12)
)
def test_a_causal_pack_holds_each_prompt_whole_at_its_own_positions(drawn):
    prompts, seen = [Prompt(tuple(tokens), cuts=tuple(cuts)) for tokens, cuts in drawn], []
    for pack in causal.packs(prompts, 10):
        assert len(pack.prompts) == 1 or len(pack.token_ids) <= 10
        for index, parts in pack.prompts.items():
            rows = [row for part in parts for row in part]
            assert [(pack.positions[row], pack.token_ids[row]) for row in rows] == list(
                enumerate(prompts[index].token_ids)
            )
            seen.append(index)
    assert sorted(seen) == list(range(len(prompts)))


def test_the_screen_stops_its_model_after_the_layers_that_it_reads():
    config = DebertaV2Config(vocab_size=50, hidden_size=16, num_attention_heads=2, num_hidden_layers=4)
    model, inputs, reached = DebertaV2Model(config).eval(), {"input_ids": torch.arange(9)[None]}, []
    expected = torch.cat(model(**inputs, output_hidden_states=True).hidden_states[2:4], -1)
    model.encoder.layer[3].register_forward_pre_hook(lambda *_: reached.append(1))
    assert torch.equal(Tagger(torch.tensor([2, 3]), 32, 4).features(model, inputs), expected)
    assert not reached


def test_only_the_last_position_reaches_the_output_layer(twins):
    engine, shapes = load_engine(twins.model("olmo2").spec, DeviceBudget()), []
    engine._model.lm_head.register_forward_hook(lambda _, __, logits: shapes.append(tuple(logits.shape)))
    engine.run(random_prompts(LENGTHS), Labels((1,)))
    assert shapes == [(1, 5, 49152)]


@pytest.mark.parametrize("name", ["llama", "olmo2"])
def test_in_16_bits_the_logits_are_not_on_a_grid(twins, name):
    engine = load_engine(twins.model(name, precision="bfloat16").spec, DeviceBudget())
    [prompt], labels = random_prompts([20]), Labels(tuple(range(2000)))
    logprobs = engine.run([prompt], labels)[0].logprobs
    assert engine._model.get_input_embeddings().weight.dtype == torch.bfloat16
    assert len(set(logprobs)) > 1950
    assert logprobs == pytest.approx(Reference(twins.folder(name), "chat").logprobs(prompt, labels.ids), abs=0.2)


@given(st.lists(st.integers(1, 600), max_size=40))
def test_batches_cover_each_prompt_once_within_the_budget_and_pad_little(lengths):
    batches = list(batches_by_length(lengths, 512, most_scores=50_000))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in ([lengths[index] for index in batch] for batch in batches):
        assert len(batch) == 1 or max(batch) * len(batch) <= min(512, sum(batch) / 0.9, 50_000 / max(batch))


def test_many_short_prompts_are_divided_where_each_has_a_cost_of_its_own():
    assert list(map(len, batches_by_length([3] * 10, 512, most_prompts=4))) == [4, 4, 2]
