"""Recorded members that answer sentence by sentence, by the words of each."""

from committee.statements import Finding, Span
from farm.judging.assessment import Assessment, Findings
from farm.judging.seats import recorded
from tests.support.cli import recorded_committee


def sentence_committee(monkeypatch):
    """A sentence with "wrong" is refuted, one with "moot" splits the members, and one with "Hello" asserts nothing.

    The quote is the passage that starts with the sentence's first word, or else the first passage.
    """

    def recall(assessor, question, _):
        case = question.case
        claim, passages = case.decision.claim, enumerate(case.snapshot.passages)
        at = next((at for at, it in passages if it.text.split()[0] == claim.split()[0]), 0)
        span = Span(at, 0, case.snapshot.lengths[at])
        if "Hello" in claim and not (case.response and case.response.checks_all):
            return Assessment(None, unreadable=Finding.NO_CLAIM)
        is_against = "wrong" in claim or "Hello" in claim or ("moot" in claim and assessor.config.name < "m2")
        if question.passage is not None:
            return Assessment.of(question, 0.9 if is_against else 0.1, question.passage)
        findings = Findings((span,), span, 0.75 * is_against, span, is_against)
        return Assessment.grounded(0.1 if is_against else 0.8 if "just" in claim else 0.9, findings, ())

    monkeypatch.setattr(recorded._Votes, "reads_sentences", lambda *_: True)
    monkeypatch.setattr(recorded._Votes, "recall", recall)
    return recorded_committee({"none": [0.5] * 4})
