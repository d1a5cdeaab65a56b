import platform

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import DebertaV2Config, DebertaV2Model

from farm.engines.base import DeviceBudget, Generation, Labels, Prompt
from farm.engines.batching import batches_by_length, families
from farm.engines.int8 import quantise
from farm.engines.registry import load_engine
from farm.engines.tagger import Tagger
from tests.support.reference import Reference, random_prompts
from tests.support.twins import ARCHITECTURES

# Close enough to share a padded batch, and out of order.
LENGTHS = [38, 7, 40, 36, 39]


@pytest.mark.parametrize("name", [*ARCHITECTURES, "t5", "bart", "deberta"])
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


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_prompts_that_begin_alike_share_their_prefix_and_keep_their_answers(twins, name):
    system, document, *tails = (prompt.token_ids for prompt in random_prompts([30, 90, 9, 10, 1, 50, 52, 70]))
    on_document = [document + tail for tail in (*tails[:3], ())]
    prompts = [Prompt(system + text) for text in (tails[3], *on_document, *tails[4:])]
    engine, reference = load_engine(twins.model(name).spec, DeviceBudget()), Reference(twins.folder(name), "chat")
    read = []
    engine._model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    found = [judgment.logprobs for judgment in engine.run(prompts, Labels((2, 0)))]
    assert found == [pytest.approx(reference.logprobs(prompt, (2, 0)), abs=1e-4) for prompt in prompts]
    assert sum(read) < 0.52 * sum(len(prompt.token_ids) for prompt in prompts)


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=8).map(tuple), max_size=12), st.integers(1, 6))
def test_families_cover_each_prompt_once_and_leave_each_a_token_of_its_own(prompts, least_saving):
    found = families(prompts, least_saving)
    assert sorted(index for family in found for index in family.members) == list(range(len(prompts)))
    for shared, members in found:
        assert len({prompts[index][:shared] for index in members}) == 1
        assert all(len(prompts[index]) > shared for index in members)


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
    assert shapes == [(4, 1, 49152), (1, 1, 49152)]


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
    batches = list(batches_by_length(lengths, 512))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in ([lengths[index] for index in batch] for batch in batches):
        assert len(batch) == 1 or max(batch) * len(batch) <= min(512, sum(batch) / 0.9)
