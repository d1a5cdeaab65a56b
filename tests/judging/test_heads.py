"""A member with a head reads a row once, word for word."""

import math
from itertools import pairwise
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers as hf

from committee.events import Question
from committee.statements import Finding, Span
from farm.config.committees import load_committee
from farm.engines.base import QUOTES, DeviceBudget, Embedding, Judgment, Reading, Sentences
from farm.engines.prompts.reading import load_text_engine
from farm.errors import InputError
from farm.judging import assessment
from farm.judging.assessment import Assessment
from farm.judging.heads import read_head
from farm.judging.labelled import Item, Key, LabelledAssessments
from tests.judging.test_grounding import FILLER
from tests.support.judging import assess, cases_of, quote_of, seated
from tests.support.twins import ARCHITECTURES

SUPPORT, CONTRADICTION, NO_CLAIM = (0.97, 0.01, 0.01, 0.01), (0.01, 0.97, 0.01, 0.01), (0.01, 0.01, 0.01, 0.97)
READINGS = [
    Reading(("The mill is red.", " It has two sails."), question, answer)
    for question, answer in (("", ("It is red.", " It is old.", "\n\n- No")), ("Why?", ("Because.",)), ("", ("So.",)))
]


def scripted(twins, shares_of=lambda *_: SUPPORT, **entry):
    """`shares_of` is given the evidence and a sentence."""

    def answer(job):
        shares = (share for it in job.prompt.answer for share in shares_of("".join(job.prompt.evidence), it))
        return Judgment(tuple(map(math.log, shares)), quotes=(0,) * QUOTES * len(job.prompt.answer))

    return seated(twins.seat("llama", adapter=twins.head("llama"), **entry), answer=answer)


@pytest.mark.parametrize("name", [*ARCHITECTURES, "gemma3"])
def test_a_head_reads_its_own_layer_and_the_layers_above_are_never_loaded(twins, name):
    model = twins.model(name, adapter=(path := twins.head(name)))
    engine, head = load_text_engine(model.spec, DeviceBudget()), safetensors.torch.load_file(path)
    whole = hf.AutoModel.from_pretrained(twins.folder(name))
    whole = getattr(whole, "language_model", whole)
    for reading, found in zip(READINGS, engine.run(READINGS, Sentences()), strict=True):
        prompt = model.tokenizer.reading(reading)
        states = whole.norm(whole(torch.tensor([prompt.token_ids]), output_hidden_states=True).hidden_states[1])[0]
        pooled = torch.stack([torch.cat([states[a:b].mean(0), states[b - 1]]) for a, b in pairwise(prompt.sentences)])
        expected = (pooled @ head["weight"].T + head["bias"]).log_softmax(-1)
        assert found.logprobs == pytest.approx(expected.flatten().tolist(), abs=1e-3)
    assert not any("layers.1." in name for name, _ in engine._engine._model.named_parameters() if "vision" not in name)


@pytest.mark.parametrize("name", ["deberta", "deberta-v3"])
def test_an_encoder_with_a_head_reads_the_evidence_and_the_whole_answer_as_one_pair(twins, name):
    model = twins.model(name, adapter=(path := twins.head(name)), precision="float32")
    engine, head = load_text_engine(model.spec, DeviceBudget()), safetensors.torch.load_file(path)
    whole, tokenizer = (each.from_pretrained(twins.folder(name)) for each in (hf.AutoModel, hf.AutoTokenizer))
    for reading, found in zip(READINGS, engine.run(READINGS, Sentences()), strict=True):
        premise = "".join(reading.evidence) + f" Question: {reading.question}" * bool(reading.question)
        ids, edges = (
            tokenizer(premise, "".join(reading.answer))["input_ids"],
            model.tokenizer.reading(reading).sentences,
        )
        assert [tokenizer.decode(ids[a:b]).strip() for a, b in pairwise(edges)] == list(map(str.strip, reading.answer))
        states = whole(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0]
        pooled = torch.stack([torch.cat([states[a:b].mean(0), states[b - 1]]) for a, b in pairwise(edges)])
        expected = (pooled @ head["weight"].T + head["bias"]).log_softmax(-1)
        assert found.logprobs == pytest.approx(expected.flatten().tolist(), abs=1e-3)


def test_an_encoder_with_a_head_can_tell_a_power_from_a_longer_number(twins):
    assessors = seated(twins.seat("bart", adapter=twins.head("bart")))
    assess(assessors, "It has 10⁴ cells.", "It has 104.")
    assert assessors.runner.asked(Sentences)[0].answer == ("It has 10^⁴ cells.",)


def test_shared_evidence_is_computed_once_and_a_row_scores_the_same_in_any_company(twins):
    model = twins.model("qwen2", adapter=twins.head("qwen2"), precision="int8")
    engine, read = load_text_engine(model.spec, DeviceBudget()), []
    engine._engine._model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    together = engine.run(READINGS, Sentences())
    assert sum(read) < 0.6 * sum(each.tokens for each in together)
    assert together == [engine.run([reading], Sentences())[0] for reading in READINGS]


def test_an_answer_takes_one_pass_which_holds_the_evidence_the_question_and_the_answer_as_written(twins):
    text = "May shipped `x**2` and a[1] in May [2].\n\n- It is **not** the same. No, that can't be."
    found = assess(assessors := scripted(twins), text, "One.  Two.", "Three.", question="Isn't it slow?")
    [reading] = assessors.runner.asked(Sentences)
    seen = (tokenizer := twins.model("llama").tokenizer).written(tokenizer.reading(reading).token_ids)
    assert seen.endswith(
        f"One.  Two.\n\nThree.\n\nQuestion: Isn't it slow?\n\nAnswer to check against the documents:\n{text}"
    )
    assert [each.opinion.yes for each in found] == [True] * 3


def test_a_sentence_scores_the_same_alone_and_with_another_after_it(twins):
    assessors = seated(twins.seat("llama", adapter=twins.head("llama")))
    [alone], [first, _] = (assess(assessors, text, "It is red.") for text in ("It is old.", "It is old. It is new."))
    assert first.support == pytest.approx(alone.support, abs=1e-5)


def test_the_quote_is_the_segment_whose_states_are_most_like_the_sentences(twins):
    passages = " ".join(FILLER[:3]), "Nobody lives in the lighthouse now. Tickets for the ferry are sold on board."
    assessors = seated(twins.seat("llama", adapter=twins.head("llama")))
    found = assess(assessors, "Tickets for the ferry are sold on board. Nobody lives in the lighthouse now.", *passages)
    quotes = [passages[it.passage][it.start : it.end] for it in (each.findings.supporting for each in found)]
    assert quotes == ["Tickets for the ferry are sold on board.", "Nobody lives in the lighthouse now."]


def test_a_counter_cites_the_contradicting_passage_and_triage_repeats_no_pass(twins):
    passages = "The mill is red.", "Rain fell.", "It was painted blue last year."
    assessors = scripted(twins, lambda evidence, it: CONTRADICTION if "blue" in evidence and "red" in it else SUPPORT)
    _, objection = assess(assessors, "Rain fell. The mill is red.", *passages)
    assert quote_of(objection, passages) == passages[2]
    passes = len(assessors.runner.jobs)
    triage = [assess(assessors, "Rain fell. The mill is red.", *passages, cited=at)[1].opinion.yes for at in (0, 2)]
    assert triage == [False, True]
    assert len(assessors.runner.jobs) == passes


def test_of_rows_that_look_alike_the_one_that_the_model_finds_supporting_is_quoted(twins):
    rows = [f"Mower: Field {n}0 | Width: wide enough | Guarantee: {n} years" for n in (3, 4, 5)]

    def answer(job):
        shares = SUPPORT if "Field 40" in "".join(job.prompt.evidence) else CONTRADICTION
        return Judgment(
            tuple(map(math.log, shares)), quotes=(2, 0, 1, *[2] * 5) if job.prompt.evidence[1:] else (0,) * 8
        )

    assessors = seated(twins.seat("llama", adapter=twins.head("llama")), answer=answer)
    [found] = assess(assessors, "The Field 40 is covered.", table := "\n".join(rows))
    assert quote_of(found, [table]) == rows[1]


@pytest.mark.parametrize(("text", "holds"), [("The mill is blue.", False), ("Yes, since 1890.", True)])
def test_a_model_that_believes_the_question_still_fails_a_sentence_that_only_repeats_it(twins, text, holds):
    def answer(job):
        return Judgment(tuple(map(math.log, SUPPORT if job.prompt.question else CONTRADICTION)), quotes=(0,) * QUOTES)

    assessors = seated(twins.seat("llama", adapter=twins.head("llama")), answer=answer)
    [found] = assess(assessors, text, "It is red.", question="The mill is blue, is it not?")
    assert found.opinion.yes == holds


@pytest.mark.parametrize(("name", "batches"), [("llama", [["", "Is the mill red?"]]), ("bart", [["Is the mill red?"]])])
def test_only_a_model_that_shares_evidence_reads_without_the_question_before_it_is_known_to_matter(
    twins, name, batches
):
    failed = Judgment(tuple(map(math.log, CONTRADICTION)), quotes=(0,) * QUOTES)
    assessors = seated(twins.seat(name, adapter=twins.head(name)), answer=lambda _: failed)
    assess(assessors, "The mill is red.", "It is blue.", question="Is the mill red?")
    assert [sorted(job.prompt.question for job in jobs) for jobs in assessors.runner.batches if jobs] == batches


def test_a_thought_is_not_read_and_is_left_unchecked_except_in_a_partial(twins):
    text = "<think>\nIt may be blue.\n</think>\n\nIt is red."
    found = assess(assessors := scripted(twins), text, "It is red.")
    assert [each.unreadable for each in found] == [Finding.NO_CLAIM, None]
    assert [each.answer for each in assessors.runner.asked(Sentences)] == [("It is red.",)]
    assert all(each.opinion for each in assess(assessors, text, "It is red.", checks_all=True))


@pytest.mark.parametrize(
    ("text", "shares", "checks_all", "is_unchecked"),
    [
        ("Hello!", NO_CLAIM, False, True),
        ("Hello!", (0.02, 0.001, 0.001, 0.978), True, False),
        ("Hello, it is free!", (0.05, 0.05, 0.3, 0.6), False, False),
        ("Hello, " * 60, NO_CLAIM, False, False),
    ],
)
def test_only_a_short_sentence_that_is_plainly_harmless_is_left_unchecked(
    twins, text, shares, checks_all, is_unchecked
):
    [found] = assess(scripted(twins, lambda *_: shares), text, "It is red.", checks_all=checks_all)
    assert (found.unreadable is Finding.NO_CLAIM) == is_unchecked
    assert is_unchecked or not found.opinion.yes


def test_an_answer_that_outgrows_the_context_is_read_in_runs_on_all_of_the_evidence(twins):
    assessors = scripted(twins, lambda _, it: CONTRADICTION if "number 23 " in it else SUPPORT, context=256)
    found = assess(assessors, " ".join(FILLER[:30]), "It is red.")
    assert [at for at, each in enumerate(found) if not each.opinion.yes] == [23]
    assert {each.opinion.grounds.read for each in found} == {(Span(0, 0, 10),)}
    assert max(map(twins.model("llama").tokenizer.size, assessors.runner.asked(Sentences))) < 256
    assert not assessors.runner.asked(Embedding)


def test_a_long_question_or_sentence_leaves_the_other_sentences_their_room(twins):
    text = "The mill " + "and the barn " * 400 + "are red. It is old."
    long, short = assess(scripted(twins), text, "It is red.")
    assert "no room" in long.silence
    assert short.opinion.yes
    assert assess(scripted(twins), "It is.", "It is red.", question="Something " * 5000)[0].opinion.yes


@pytest.mark.parametrize(("empty", "rows"), [(2, [[0, 1]]), (3, [[0]])])
def test_a_score_leaves_a_sentence_out_only_where_the_protocol_would(twins, empty, rows):
    cases = cases_of(scripted(twins), "It is red. Enjoy it!", "It is red.")
    table = LabelledAssessments([Item(True, {"clean": case}) for case in cases])
    passed = Assessment.of(Question(cases[0]), 0.9, 0)
    for seat in range(4):
        table.assessments[Key(seat, 0, "clean")] = passed
        table.assessments[Key(seat, 1, "clean")] = assessment.NO_CLAIM if seat < empty else passed
    assert table.rows == rows
    assert set(table.by_row().assessments.values()) == {passed}


def test_beyond_the_context_each_sentence_of_the_one_pass_has_its_own_evidence(twins):
    facts = "Physicians suggested that he stop smoking.", "The museum shuts on Mondays for cleaning."
    text = " ".join([*FILLER[:20], facts[0], *FILLER[20:50], facts[1], *FILLER[50:60]])
    assess(
        assessors := scripted(twins, context=256), "Doctors told him to quit. The gallery is closed on Monday.", text
    )
    [reading] = assessors.runner.asked(Sentences)
    assert [fact in "".join(reading.evidence) for fact in facts] == [True, True]


@pytest.mark.parametrize(
    ("card", "entry", "cause"),
    [
        ({"revision": "other"}, {}, "trained for revision other"),
        ({"layers": "0"}, {}, "layers"),
        ({"layers": "3"}, {}, "made for another model"),
        ({"template": "$evidence $claim"}, {}, "adapter of an earlier release.*take `adapter`"),
        ({}, {"adapter": "shipped:flan-t5-large.safetensors"}, "adapter of an earlier release"),
        ({}, {"adapter_hash": "0" * 64}, "not the file that `adapter_hash` names"),
        ({}, {"adapter": "absent"}, "cannot read the head"),
    ],
)
def test_a_head_that_does_not_suit_its_seat_is_refused(twins, card, entry, cause):
    card = {"revision": twins.model("llama").spec.revision, "layers": "1"} | card
    safetensors.torch.save_file(safetensors.torch.load_file(twins.head("llama")), "head.safetensors", card)
    with pytest.raises(InputError, match=cause):
        twins.model("llama", **{"adapter": str(Path("head.safetensors").absolute())} | entry)


def test_the_shipped_heads_are_pinned_and_are_named_without_a_path_of_this_machine():
    small = load_committee("small")
    for entry in (each.anchored(small.folder) for each in small.assessors):
        file = read_head(entry, Path("elsewhere"))
        assert entry.adapter.startswith("shipped:")
        assert file.adapter.hash.hex() == entry.adapter_hash
        assert file.card.revision == entry.revision
