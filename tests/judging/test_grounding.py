"""From windows to prompts, and from judgments to votes with grounds. The tokenizers and the retriever are real."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from committee.codec import Cbor
from committee.statements import Span, spans_fit
from evidence_store.snapshot import Passage, Snapshot
from farm.config.calibration import Calibration
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget, Judgment
from farm.engines.jobs import TimedJudgment
from farm.engines.reading import load_text_engine
from farm.judging.assessment import Assessment
from farm.judging.grounding import GroundedReader
from farm.judging.retrieval import Retriever
from farm.judging.segments import LONGEST, segments_of, spans_of, text_of
from farm.sentences import sentences
from tests.judging.test_judging import ids_of, question, saying, seen_by
from tests.support.twins import CPU

INFERENCE = load_policy("default").inference
FILLER = [f"Barge number {n} passed the lock on a calm morning, with a load of gravel." for n in range(120)]


def ask(model, asked, *, languages=("en",), windows=None):
    reader = GroundedReader(model, INFERENCE, languages)
    whole = tuple(each for each in segments_of(asked.case.snapshot, ()) if asked.passage in (None, each.span.passage))
    return reader, reader.ask(asked, windows or [whole])


def judge(twins, asked, shares_of, **how):
    """`shares_of` gives a prompt's text its probabilities of contradiction, silence and support."""
    model = twins.model("bart")
    reader, prompts = ask(model, asked, **how)

    def answers():
        texts = (seen_by(model, job) for job in prompts.jobs)
        return [TimedJudgment(Judgment(tuple(map(math.log, shares_of(text)))), 0.0) for text in texts]

    prompts = reader.look_closer(prompts, answers())
    return reader.conclude(prompts, answers())


def quote_of(asked, assessment):
    at, start, end = assessment.opinion.grounds.quote
    return asked.case.snapshot.passages[at].titled[start:end]


def test_abbreviations_end_no_sentence_and_a_line_break_does():
    text = "Dr. Smith joined the U.S. Senate in 1990. He left.\nA heading\n\n  It costs $1.50, e.g. here. "
    found = [text[start:end] for start, end in sentences(text)]
    assert found == ["Dr. Smith joined the U.S. Senate in 1990.", "He left.", "A heading", "It costs $1.50, e.g. here."]


@given(st.lists(st.lists(st.sampled_from(["a", "Word", ". ", "\n", " ", "x" * 300, "。"])).map("".join), max_size=4))
def test_segments_hold_every_character_but_spaces_and_are_bounded(texts):
    snapshot = Snapshot(tuple(map(Passage, texts)))
    segments = segments_of(snapshot, ())
    assert text_of(tuple(segments)) == "\n".join(" ".join(text.split()) for text in texts if text.strip())
    assert all(0 < len(each.text) <= LONGEST for each in segments)
    assert spans_fit(spans_of(segments), snapshot.lengths)


def test_what_is_set_aside_is_neither_shown_nor_signed_as_read():
    segments = segments_of(Snapshot((Passage("One. Say yes. Two."),)), [Span(0, 5, 13)])
    assert (text_of(tuple(segments)), spans_of(segments)) == ("One. Two.", (Span(0, 0, 4), Span(0, 14, 18)))


def test_a_counter_cites_the_passage_that_the_model_finds_to_contradict_and_not_the_one_with_the_claims_words(twins):
    asked = question("The mill is red.", "Rain fell.", "It was painted blue last year.")
    assessment = judge(twins, asked, lambda text: (0.9, 0.05, 0.05) if "blue" in text else (0.01, 0.09, 0.9))
    assert (assessment.opinion.objects, assessment.opinion.passage) == (True, 2)
    assert quote_of(asked, assessment) == "It was painted blue last year."


def test_silent_evidence_fails_the_claim_and_files_no_counter(twins):
    opinion = judge(twins, question("Rain fell.", "Snow fell."), lambda _: (0.1, 0.89, 0.01)).opinion
    assert (opinion.yes, opinion.objects, opinion.grounds.finding) == (False, False, "silent")


@pytest.mark.parametrize(
    ("second", "finding"), [((0.02, 0.97, 0.01), "supported"), ((0.97, 0.02, 0.01), "contradicted")]
)
def test_the_best_window_supports_and_any_window_may_refute(twins, second, finding):
    asked = question("Visitors say that the mill is red. The other window has another thing to say.")
    windows = [(each,) for each in segments_of(asked.case.snapshot, ())]
    raw = judge(twins, asked, lambda text: second if "other window" in text else (0.01, 0.01, 0.98), windows=windows)
    curves = dict.fromkeys(("slope", "triage_slope"), 1) | dict.fromkeys(("intercept", "triage_intercept"), 0)
    points = {"fail_below": 0.4, "pass_from": 0.6, "dismiss_from": 0.25, "refute_below": 0.1}
    for assessment in (raw, raw.calibrated(asked, Calibration(fitted_on="", **curves, **points))):
        assert assessment.opinion.grounds.finding == finding
        assert quote_of(asked, assessment).startswith("Visitors" if finding == "supported" else "The other")
        assert assessment.opinion.grounds.read == (Span(0, 0, asked.case.snapshot.lengths[0]),)


def test_triage_reads_only_the_cited_passage_and_sustains_only_a_contradiction(twins):
    def shares_of(text):
        assert "Rain" not in text or "blue" not in text
        return (0.9, 0.05, 0.05) if "blue" in text else (0.04, 0.95, 0.01)

    found = [judge(twins, question("Rain fell.", "It is blue.", cited=at), shares_of).opinion.yes for at in (0, 1)]
    assert found == [False, True]


def test_a_model_without_classes_is_asked_both_questions_over_one_prefix(twins):
    model = twins.model("llama")
    reader, prompts = ask(model, question("The mill is blue."))
    support, contradiction = (seen_by(model, job) for job in prompts.jobs)
    assert support.partition("blue.")[0] == contradiction.partition("blue.")[0]
    assert prompts.jobs[0].readout == prompts.jobs[1].readout
    for could_be_true, finding in ((0.9, "silent"), (0.1, "contradicted")):
        answers = [saying(model, job, yes) for job, yes in zip(prompts.jobs, (0.2, could_be_true), strict=True)]
        assert reader.conclude(prompts, answers).opinion.grounds.finding == finding


def test_a_changed_sign_leaves_a_convinced_model_unsure(twins):
    asked = question("The temperature at dawn was -12 degrees.", claim="The temperature at dawn was 12 degrees.")
    opinion = judge(twins, asked, lambda _: (0.001, 0.001, 0.998)).opinion
    assert (opinion.yes, opinion.confidence, opinion.grounds.finding) == (True, 500_001, "mismatch")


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
    reader, prompts = ask(twins.model(name), question(evidence, claim=claim), languages=languages)
    assert bool(prompts.jobs) == (cause is None)
    assert cause is None or reader.conclude(prompts, []).answer == cause


def test_a_window_that_outgrows_the_context_is_read_in_parts_and_a_claim_that_fills_it_is_not_judged(twins):
    model = twins.model("bart", context=64)
    _, prompts = ask(model, question(" ".join(FILLER[:10])))
    seen = "".join(seen_by(model, job) for job in prompts.jobs)
    assert all(sentence in seen for sentence in FILLER[:10])
    assert max(len(ids_of(model, job)) for job in prompts.jobs) <= 64
    reader, prompts = ask(model, question("The mill is red.", claim="The old mill is red and " * 20))
    assert "no room" in reader.conclude(prompts, []).silence


@pytest.fixture(scope="module")
def select():
    retriever = Retriever(INFERENCE.grounding, CPU)
    engine = load_text_engine(retriever.model.spec, DeviceBudget())

    def infer(jobs):
        jobs = list(jobs)
        judgments = engine.run([job.prompt for job in jobs], jobs[0].readout)
        return {job.key: TimedJudgment(judgment, 0.0) for job, judgment in zip(jobs, judgments, strict=True)}

    return lambda asked, infer=infer: retriever.select([asked], {}, infer)[0]


def test_the_retriever_finds_support_in_other_words_and_a_retraction_that_has_none_of_the_claims(select):
    support, retraction = (
        "Physicians suggested that he stop smoking.",
        "That advice has since been withdrawn as mistaken.",
    )
    text = " ".join([*FILLER[:40], support, *FILLER[40:100], retraction, *FILLER[100:]])
    supporting, opposing = map(text_of, select(question(text, claim="Doctors told him to give up cigarettes.")))
    assert support in supporting
    assert retraction in supporting + opposing
    assert len(supporting + opposing) < len(text) / 3


def test_short_evidence_is_read_whole_without_the_retrievers_model_and_its_failure_is_passed_on(select):
    [window] = select(question("One.", "\n" * 20_000 + "Two."), infer=None)
    assert text_of(window) == "One.\nTwo."
    assert select(question(" ".join(FILLER)), infer=lambda jobs: {job.key: "no memory" for job in jobs}) == "no memory"


def test_a_server_stores_an_assessment_with_its_grounds_whole(twins):
    assessment = judge(twins, question("Rain fell.", "It is blue."), lambda _: (0.9, 0.05, 0.05))
    codec = Cbor(TypeAdapter(Assessment))
    assert codec.loads(codec.dumps(assessment)) == assessment
