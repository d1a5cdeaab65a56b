"""Votes with grounds: which of them object, and the score, quote and finding that a verdict takes from them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from committee.audit import audit
from committee.messages import Relay
from committee.rows import row_verdict
from committee.statements import Ballot, Finding, Grounds, Kind, Span
from committee.tally import Outcome, Verdict
from evidence_store.response import Response
from farm.coordinator.remote.wire import MESSAGES
from tests.committee.test_audit import failed_check
from tests.support.network import Network


def verdict_of(script, triage=None):
    network = Network(script, triage).run()
    return audit(network.bundle(), network.roster)


def test_only_a_contradiction_or_a_fail_without_grounds_files_a_counter():
    network = Network("supported supported supported supported unsaid contradicted@1 fail").run()
    assert network.who_said(Kind.FAIL) == "EFG"
    assert sorted(network.tally.filed) == [(5, 1), (6, 0)]


def test_a_member_that_finds_the_evidence_silent_does_not_stop_three_that_find_support():
    assert verdict_of("supported supported supported unsaid", "sustain " * 4).outcome == "stable"
    assert verdict_of("supported supported supported contradicted", "sustain " * 4).outcome == "disputed"


@pytest.mark.parametrize(
    ("script", "finding", "ending"),
    [
        ("contradicted contradicted unsaid supported", "contradicted", "the evidence contradicts it"),
        ("contradicted unsaid unsaid unsaid", "silent", "the evidence is silent on it"),
        ("contradicted fail fail fail", None, "4 of 4 failed it"),
    ],
)
def test_a_certified_rejection_says_what_more_than_f_members_found(script, finding, ending):
    verdict = verdict_of(script)
    assert verdict.outcome == "rejected"
    assert verdict.certified is True
    assert verdict.finding == finding
    assert verdict.reason.removesuffix("; no member read all of the evidence").endswith(ending)


def test_the_score_and_the_quote_are_those_of_the_kth_highest_vote():
    verdict = verdict_of("supported:0.99 supported:0.8@1 supported:0.9 unsaid:0.6")
    assert verdict.score == 0.8
    assert verdict.quote == "shuts at"
    assert verdict_of("unsaid:0.9 unsaid:0.75 supported contradicted:0.6").score == 0.25
    assert verdict_of("supported supported silent silent").score is None


@given(st.lists(st.integers(51, 99), min_size=3, max_size=3), st.sampled_from(["supported:1", "contradicted:1"]))
def test_one_liar_cannot_take_the_score_outside_the_honest_votes(honest, lie):
    score = verdict_of(" ".join([lie, *(f"supported:{each / 100}" for each in honest)])).score
    assert min(honest) / 100 <= score <= max(honest) / 100


@pytest.mark.parametrize(
    ("script", "outcome", "cause"),
    [
        ("language language language language", "tentative", "0 of 4 answered; it takes 3; 4 cannot read its language"),
        ("unsaid unsaid characters characters", "tentative", "2 cannot read some of its signs or letters"),
        ("mismatch:0.5 " * 4, "rejected", "4 found another number, sign, unit, comparison or name"),
    ],
)
def test_a_verdict_without_a_certificate_says_why(script, outcome, cause):
    verdict = verdict_of(script)
    assert verdict.outcome == outcome
    assert verdict.certified is False
    assert cause in verdict.reason


def test_a_member_that_abstains_neither_triages_nor_closes_even_after_a_restart():
    network = Network("supported supported supported characters").run()
    network.restart()
    assert network.run().outcome == "stable, certified"
    assert network.who_said(Kind.ABSTAIN) == "D"
    assert network.who_said(Kind.NO_CHALLENGE) == "ABC"


@pytest.mark.parametrize(
    "grounds",
    [
        Grounds(Finding.CONTRADICTED),
        Grounds(Finding.SUPPORTED, Span(0, 0, 5), ()),
        Grounds(Finding.SUPPORTED, Span(1, 0, 5), (Span(1, 0, 9),)),
        Grounds(Finding.SUPPORTED, None, (Span(0, 0, 999),)),
    ],
)
def test_a_pass_whose_grounds_do_not_fit_is_not_counted(grounds):
    network = Network("supported supported unsaid dead").forge(
        3, (Kind.PASS, None, 0, 900_000, (), grounds), after_ms=1
    )
    assert network.run().tally.seats(Kind.PASS) == [0, 1]
    sound = Grounds(Finding.SUPPORTED)
    network = Network("supported supported unsaid dead").forge(3, (Kind.PASS, None, 0, 900_000, (), sound), after_ms=1)
    assert network.run().tally.seats(Kind.PASS) == [0, 1, 3]


@pytest.mark.parametrize(("key", "value"), [("score", 0.99), ("quote", "The shop"), ("finding", "silent")])
def test_the_audit_derives_them_again(key, value):
    network = Network("supported supported supported supported").run()
    assert failed_check(json.loads(network.bundle().to_json()) | {key: value}, network.roster) == "outcome"


def test_a_bundle_with_grounds_cannot_pass_as_version_1():
    network = Network("unsaid unsaid unsaid unsaid").run()
    bundle = {k: v for k, v in json.loads(network.bundle().to_json()).items() if k not in ("score", "quote", "finding")}
    assert failed_check(bundle | {"version": 1}, network.roster) == "format"


@pytest.mark.parametrize(
    ("version", "other", "outcome"),
    [(3, "contradicted", "rejected"), (3, "supported", "tentative"), (2, "contradicted", "tentative")],
)
def test_a_sentence_that_had_to_be_checked_hides_no_rejection_of_another(version, other, outcome):
    response = Response("Hello. It opens.", ((0, 6), (7, 16)), checks_all=True)
    cases = Network("pass").case.in_sentences(response)
    verdicts = [Verdict(Outcome.UNCHECKED, True, ""), verdict_of(f"{other} " * 4)]
    assert row_verdict(cases, verdicts, version).outcome == outcome


def test_grounds_cross_the_wire_in_ballots_and_in_excerpts():
    network = Network("supported unsaid contradicted@1 language").run()
    ballots = [message for _, message in network.sent if isinstance(message, Ballot)]
    relay = Relay((*ballots, *(ballot.excerpt(0) for ballot in ballots)))
    received = MESSAGES.loads(MESSAGES.dumps(relay))
    assert received == relay
    assert all(map(network.scope.accepts, received.items))
