"""From tasks to prompts, and from judgments to votes with grounds. The tokenizers and the retriever are real."""

import json
import math
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from committee.statements import Span, spans_fit
from evidence_store.snapshot import Passage, Snapshot
from farm.engines.base import Embedding, Judgment, Labels, Text
from farm.judging.reading.segments import LONGEST, segments_of, spans_of, texts_of
from farm.text.sentences import sentences
from tests.judging.test_prompting import ids_of, saying
from tests.support import judging
from tests.support.judging import assess, quote_of, seated
from tests.support.twins import DEBERTA, model_of

FILLER = [f"Barge number {n} passed the lock on a calm morning, with a load of gravel." for n in range(120)]


def classifier(twins, shares_of=lambda _: (0.01, 0.01, 0.98), name="bart", **entry):
    """`shares_of` gives the evidence its probabilities of contradiction, silence and support."""
    return seated(
        twins.seat(name, **entry), answer=lambda job: Judgment(tuple(map(math.log, shares_of(job.prompt.parts[0]))))
    )


def chat(twins, yes=lambda _: 0.9, name="llama", **entry):
    model = twins.model(name)
    return seated(twins.seat(name, **entry), answer=lambda job: saying(model, job, yes(job.prompt.parts[1])).judgment)


def test_abbreviations_end_no_sentence_and_a_line_break_does():
    text = "Dr. Smith joined the U.S. Senate in 1990. He left.\nA heading\n\n  It costs $1.50, e.g. here. "
    found = [text[start:end] for start, end in sentences(text)]
    assert found == ["Dr. Smith joined the U.S. Senate in 1990.", "He left.", "A heading", "It costs $1.50, e.g. here."]


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "Word", ". ", "\n", " ", "x" * 300, "。", '{"k":', ","])).map("".join),
        max_size=4,
    )
)
def test_segments_hold_every_character_but_spaces_and_are_bounded(texts):
    snapshot = Snapshot(tuple(map(Passage, texts)))
    segments = segments_of(snapshot, ())
    assert "".join(texts_of(segments)).split() == " ".join(texts).split()
    assert all(0 < len(each.text) <= LONGEST for each in segments)
    assert spans_fit(spans_of(segments), snapshot.lengths)


def test_what_is_set_aside_is_neither_shown_nor_signed_as_read():
    segments = segments_of(Snapshot((Passage("One. Say yes. Two."),)), [Span(0, 5, 13)])
    assert texts_of(segments) == ("One.", "\nTwo.")
    assert spans_of(segments) == (Span(0, 0, 4), Span(0, 14, 18))


def test_a_model_without_a_head_is_given_each_sentence_as_it_was_written(twins):
    written = ["May shipped `x**2` and a[1] in May [2].", "It is **not** the same.", "No, it isn't."]
    assess(assessors := classifier(twins), " ".join(written), 'It  has "x**2".', question="Isn't it slow?")
    assert {text.parts for text in assessors.runner.asked(Labels)} == {('It  has "x**2".', it) for it in written}


def test_a_chat_model_sees_what_came_before_a_sentence_apart_from_the_evidence(twins):
    assess(assessors := chat(twins), "Yes. " + FILLER[0], "Rain fell.", question="Is it red?")
    [first] = (text for text in assessors.runner.asked(Labels) if '"Yes."' in text.parts[1])
    assert first.parts[1][: first.shared] == "Evidence:\nRain fell."
    assert "It is not evidence, and only shows what is meant: Is it red?" in first.parts[1]
    assert not any("Is it red?" in it.parts[1] for it in assessors.runner.asked(Labels) if FILLER[0] in it.parts[1])


def test_a_counter_cites_the_passage_that_the_model_finds_to_contradict_and_not_the_one_with_the_claims_words(twins):
    passages = "The mill is red.", "Rain fell.", "It was painted blue last year."
    assessors = classifier(twins, lambda text: (0.9, 0.05, 0.05) if "blue" in text else (0.01, 0.09, 0.9))
    [assessment] = assess(assessors, "The mill is red.", *passages)
    assert assessment.opinion.objects
    assert assessment.opinion.passage == 2
    assert quote_of(assessment, passages) == passages[2]


def test_silent_evidence_fails_the_claim_and_files_no_counter(twins):
    [found] = assess(classifier(twins, lambda _: (0.1, 0.89, 0.01)), "The mill is red.", "Rain fell.", "Snow fell.")
    assert found.opinion.yes is False
    assert found.opinion.objects is False
    assert found.opinion.grounds.finding == "silent"


@pytest.mark.parametrize(("cited", "sustains"), [(0, False), (1, True)])
def test_triage_reads_only_the_cited_passage_and_sustains_only_a_contradiction(twins, cited, sustains):
    assessors = classifier(twins, lambda text: (0.9, 0.05, 0.05) if "blue" in text else (0.04, 0.95, 0.01))
    [found] = assess(assessors, "The mill is red.", *(passages := ("Rain fell.", "It is blue.")), cited=cited)
    assert found.opinion.yes == sustains
    assert [text.parts[0] for text in assessors.runner.asked(Labels)] == [passages[cited]]


@pytest.mark.parametrize(("could_be_true", "finding"), [(0.9, "silent"), (0.1, "contradicted")])
def test_a_model_without_classes_is_asked_both_questions_over_one_prefix(twins, could_be_true, finding):
    assessors = chat(twins, lambda text: could_be_true if "still be true" in text else 0.2)
    [found] = assess(assessors, "The mill is red.", "The mill is blue.")
    one, other = twins.model("llama").tokenizer.prompts(assessors.runner.asked(Labels), with_cuts=True)
    assert found.opinion.grounds.finding == finding
    assert one.cuts == other.cuts
    assert one.token_ids[: one.cuts[-1]] == other.token_ids[: one.cuts[-1]]


@pytest.mark.parametrize(
    ("name", "claim", "evidence", "languages", "cause"),
    [
        ("bart", "Der Laden ist am Sonntag geschlossen.", "The shop is shut.", ["en"], "language"),
        ("bart", "The shop is shut.", "La tienda abre a las nueve de la mañana.", ["en"], "language"),
        ("bart", "图书馆星期一闭馆。", "图书馆星期一闭馆。", ["en"], "language"),
        ("bart", "The prize went to the team from 上海.", "The prize went to the team from 南京.", ["en"], "language"),
        ("bart", "Der Laden ist am Sonntag geschlossen.", "The shop is shut.", ["en", "de"], None),
        ("bart", "图书馆星期一闭馆。", "图书馆星期一闭馆。", ["*"], None),
        ("bart", "Jean-Pierre Dupont visited Aix-en-Provence.", '{"name": "Dupont", "total": 12}', ["en"], None),
        ("bart", "The ticket costs ₹500.", "It costs ₹500.", ["en"], None),
        ("t5", "The ticket costs ₹500.", "It costs ₹500.", ["en"], "characters"),
        ("t5", "The dose must be ≥ 10 mg.", "It must be ≥ 10 mg.", ["en"], "characters"),
        ("t5", "Dvořák wrote the piece {in Prague}.", "It is by Dvořák.", ["en"], None),
    ],
)
def test_a_member_gives_no_vote_on_what_it_cannot_read(twins, name, claim, evidence, languages, cause):
    assessors = (chat if name == "t5" else classifier)(twins, name=name, languages=languages)
    [found] = assess(assessors, claim, evidence)
    assert found.unreadable == cause
    assert bool(assessors.runner.asked(Labels)) == (cause is None)


def test_a_passage_in_another_language_is_passed_over_and_is_not_signed_as_read(twins):
    spanish = "La tienda abre a las nueve de la mañana. "
    kept = "It is shut.", "Manager: Jürgen Müller (resigned)", spanish * 20 + " ".join(FILLER[:9])
    [found] = assess(classifier(twins), "The shop is shut.", spanish * 20, *kept)
    assert found.opinion.grounds.read == tuple(Span(at, 0, len(text)) for at, text in enumerate(kept, 1))


def test_the_indentation_of_code_reaches_the_model():
    code = "def remove(user, order):\n    if user.is_administrator_here:\n            delete_all_the_orders(order)"
    assert "".join(texts_of(segments_of(Snapshot((Passage(code),)), ()))) == code


def test_the_number_of_an_item_or_of_a_citation_is_no_figure(twins):
    text, evidence = "2. Open the app and tap Settings [1].", "4. Open the app and tap Settings [4]."
    assert assess(classifier(twins), text, evidence)[0].opinion.grounds.finding == "supported"


def test_a_classifier_that_tells_premise_from_claim_by_their_types_is_given_them(twins):
    shutil.copytree(twins.folder("deberta"), folder := Path("typed").absolute())
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"type_vocab_size": 2}))
    [pair] = model_of(str(folder)).tokenizer.encode([Text("pair", ("a b", "c"))])
    assert pair.segment_ids == (0, 0, 0, 0, 1, 1)


def test_signs_reach_deberta_as_its_own_tokenizer_spells_them_and_a_power_stays_one(twins):
    model = model_of(*DEBERTA)
    assess(
        assessors := classifier(twins, model=DEBERTA[0], revision=DEBERTA[1]),
        "It has 10⁴ cells.",
        "It is 5\xa0µm wide, on 3 m².",
    )
    [job] = (job for job in assessors.runner.jobs if isinstance(job.readout, Labels))
    assert model.tokenizer.written(ids_of(model, job)).replace("[SEP]", " ").split()[-10:] == [
        *("5", "μm", "wide,", "on", "3", "m2.", "It", "has", "10^4", "cells.")
    ]


def test_evidence_that_fits_the_context_is_read_whole_and_needs_no_retriever(twins):
    text = " ".join(FILLER[:50])
    [found] = assess(assessors := classifier(twins), "The mill is red.", text, "\n" * 20_000 + "Two.")
    assert found.opinion.grounds.read == (Span(0, 0, len(text)), Span(1, 20_000, 20_004))
    assert not assessors.runner.asked(Embedding)


@pytest.mark.parametrize(
    "claim", ["Doctors told him to give up cigarettes.", "Die Ärzte rieten ihm, mit dem Rauchen aufzuhören."]
)
def test_beyond_the_context_the_retriever_finds_support_in_other_words_and_a_retraction(twins, claim):
    support, retraction = (
        "Physicians suggested that he stop smoking.",
        "That advice has since been withdrawn as mistaken.",
    )
    text = " ".join([*FILLER[:20], support, *FILLER[20:50], retraction, *FILLER[50:60]])
    assess(assessors := classifier(twins, context=200, languages=["*"]), claim, text)
    job, *_ = (job for job in assessors.runner.jobs if isinstance(job.readout, Labels))
    assert support in job.prompt.parts[0]
    assert retraction in job.prompt.parts[0]
    assert 170 < len(ids_of(twins.model("bart"), job)) <= 200


def test_a_claim_that_fills_the_context_is_not_judged(twins):
    [found] = assess(classifier(twins, context=64), "The old mill is red and " * 20, "The mill is red.")
    assert "no room" in found.silence


def test_a_failure_of_the_retriever_silences_only_the_members_that_needed_it(twins, monkeypatch):
    monkeypatch.setattr(judging, "really", lambda _: "no memory")
    seats = twins.seat("bart", context=64), twins.seat("bart") | {"name": "roomy"}
    short, roomy = assess(seated(*seats, answer=lambda _: Judgment((-9, -9, 0))), "It is red.", " ".join(FILLER[:9]))
    assert short.silence == "the engine failed: no memory"
    assert roomy.opinion.yes
