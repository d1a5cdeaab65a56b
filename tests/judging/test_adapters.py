from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers as hf

from committee.events import Question
from evidence_store.response import Response
from farm.config.committees import load_committee
from farm.engines.base import DeviceBudget, Labels
from farm.engines.registry import load_engine
from farm.errors import InputError
from farm.judging.adapters import read_adapter
from farm.judging.models import resolve_model
from tests.judging.test_grounding import ask
from tests.judging.test_judging import question
from tests.support.reference import random_prompts
from tests.support.twins import CPU


def write_adapter(twins, name, width, **card):
    torch.manual_seed(1)
    weights = {"weight": torch.randn(3, width) / width, "bias": torch.randn(3)}
    card = {
        "revision": twins.model(name).spec.revision,
        "layers": "1",
        "template": "$evidence $claim",
        "system": "",
    } | card
    safetensors.torch.save_file(weights, path := Path("adapter.safetensors").absolute(), card)
    return str(path), weights


def test_an_adapter_reads_its_own_layer_and_the_layers_above_are_never_loaded(twins):
    path, weights = write_adapter(twins, "llama", 128)
    adapted, [prompt] = twins.model("llama", adapter=path), random_prompts([20])
    [found] = load_engine(adapted.spec, DeviceBudget()).run([prompt], Labels((0, 1, 2)))
    whole = hf.AutoModel.from_pretrained(twins.folder("llama"))
    state = whole.norm(whole(torch.tensor([prompt.token_ids]), output_hidden_states=True).hidden_states[1])[0, -1]
    expected = (weights["weight"] @ state + weights["bias"]).log_softmax(-1)
    assert found.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
    assert adapted.profile.parameters < twins.model("llama").profile.parameters


@pytest.mark.parametrize(
    ("card", "entry", "cause"),
    [
        ({"revision": "other"}, {}, "trained for revision other"),
        ({"layers": "0"}, {}, "layers"),
        ({}, {"adapter_hash": "0" * 64}, "not the file that `adapter_hash` names"),
        ({}, {"engine": "vllm"}, "takes no adapter"),
        ({}, {"adapter": "absent"}, "cannot read the adapter"),
    ],
)
def test_an_adapter_that_does_not_suit_its_seat_is_refused(twins, card, entry, cause):
    path, _ = write_adapter(twins, "llama", 128, **card)
    with pytest.raises(InputError, match=cause):
        twins.model("llama", **{"adapter": path} | entry)


def test_only_the_sentences_of_an_answer_are_read_through_the_second_head(twins):
    path, _ = write_adapter(twins, "llama", 128, reads_sentences="True")
    model, whole = twins.model("llama", adapter=path), question("It is red.", claim="It is red. It is old.").case
    responses = (Response(whole.text, ((0, 10), (11, 21)), checks_all=is_partial) for is_partial in (False, True))
    cases = whole, *(whole.in_sentences(each)[0] for each in responses)
    assert [ask(model, Question(case))[1].jobs[0].readout.ids for case in cases] == [(0, 1, 2), (3, 4, 5), (0, 1, 2)]


def test_the_shipped_adapters_are_pinned_and_a_policy_without_grounding_leaves_them_off():
    small = load_committee("small")
    for entry in small.assessors:
        file = read_adapter(entry, small.folder)
        assert (file.adapter.hash.hex(), file.card.revision) == (entry.adapter_hash, entry.revision)
    assert resolve_model(small.assessors[-1], small.folder, CPU, adapted=False).spec.adapter is None


def test_a_shipped_adapter_is_named_without_a_path_of_this_machine():
    small = load_committee("small")
    entry = small.assessors[0].anchored(small.folder)
    assert entry.adapter == "shipped:granite.safetensors"
    assert read_adapter(entry, Path("elsewhere")).adapter.hash.hex() == entry.adapter_hash
