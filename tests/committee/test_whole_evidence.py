"""Verdicts on evidence of which a part was never pinned, or never read."""

import json
from dataclasses import replace

import pytest

from committee.audit import audit
from committee.counting import CountedRow
from committee.events import Opinion
from committee.statements import Finding, Grounds, Span
from evidence_store.decision import Case
from evidence_store.response import Response
from evidence_store.unread import Gap, Unread
from farm.runs.plain import row_in_words
from tests.committee.second_auditor import Auditor
from tests.support.network import EVIDENCE, Network

INCOMPLETE = replace(EVIDENCE, gaps=(Gap.of([Unread("prices.pdf", "it is encrypted")]),))
FIRST, SECOND = Span(0, 0, 30), Span(1, 0, 17)


def audited(network):
    bundle = CountedRow(tuple(network.run().counted_claims)).bundle(network.scope, network.policy)
    Auditor(json.loads(bundle.to_json()), json.loads(network.roster.to_json())).audit()
    return audit(bundle, network.roster)


@pytest.mark.parametrize(
    ("script", "outcome", "certified"),
    [
        ("unsaid unsaid unsaid unsaid", "rejected", False),
        ("contradicted unsaid unsaid unsaid", "rejected", False),
        ("fail fail fail fail", "rejected", False),
        ("contradicted contradicted unsaid unsaid", "rejected", True),
        ("supported supported supported supported", "stable", True),
    ],
)
def test_on_incomplete_evidence_only_a_contradiction_certifies_a_rejection(script, outcome, certified):
    verdict = audited(Network(script, cases=lambda it: [Case.of("1", "It opens.", INCOMPLETE, it.policy.hash)]))
    assert verdict[:2] == (outcome, certified)
    assert ("could not be read" in verdict.reason) is not certified


@pytest.mark.parametrize("response", [None, Response("It opens. It shuts.", ((0, 9), (10, 19)))])
@pytest.mark.parametrize(
    ("read", "set_aside", "is_whole"),
    [
        ((FIRST, SECOND), (), True),
        ((Span(0, 7, 10), Span(0, 11, 30), SECOND), (), True),
        ((FIRST,), (SECOND,), True),
        ((FIRST,), (), False),
        ((FIRST, Span(1, 0, 16)), (), False),
        ((Span(0, 0, 10), Span(0, 12, 30), SECOND), (), False),
    ],
)
def test_the_reason_says_so_where_no_member_read_all_of_the_evidence(read, set_aside, is_whole, response):
    class Reading(Network):
        def opinion(self, seat, question):
            its = ((read, set_aside), ((SECOND,), ()))[seat > 0]
            return Opinion(True, 900_000, 0, its[1], Grounds(Finding.SUPPORTED, None, its[0]))

    network = Reading("pass " * 4, cases=lambda it: it.case.in_sentences(response) if response else [it.case])
    assert audited(network).reason.count("no member read all of the evidence") == (not is_whole)


def test_a_passage_that_a_member_passed_over_is_named_with_that_member():
    class Reading(Network):
        def opinion(self, seat, question):
            read, set_aside = [((FIRST, SECOND), ()), ((FIRST,), (SECOND,)), ((FIRST,), ()), ((FIRST,), ())][seat]
            return Opinion(True, 900_000, 0, set_aside, Grounds(Finding.SUPPORTED, None, read))

    row = CountedRow(tuple(Reading("pass " * 4).run().counted_claims))
    assert row_in_words(row, "ABCD").endswith("supported. Passed over by C, D: passage 2.")
