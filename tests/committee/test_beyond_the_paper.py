"""Where we go past the paper: FailQC, silent members, early closing, and members that remember."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from committee.audit import audit
from committee.events import Retire
from committee.member import Member
from committee.messages import Proposal, Vote
from committee.policy import Policy
from committee.statements import Ballot, Kind
from evidence_store.decision import Case
from tests.support.network import DEFAULT, EVIDENCE, PAPER, Network, scripts


def test_a_fail_qc_certifies_a_rejection_without_triage():
    network = Network("fail fail fail pass").run()
    assert network.outcome == "rejected, certified"
    assert all(passage is None for _, passage in network.asked)


def test_a_lower_k_raises_the_fail_quorum():
    assert Network("fail fail fail pass", rules=DEFAULT | {"k": 2}).run().outcome == "disputed"
    assert Network("fail fail fail fail", rules=DEFAULT | {"k": 2}).run().outcome == "rejected, certified"


def test_a_silent_member_orders_and_acknowledges_but_neither_votes_nor_closes():
    network = Network("silent pass pass fail").run()
    assert [s.kind for _, s in network.statements(0)] == [Kind.DA_ACK, Kind.NO_COUNTER, Kind.CWIT]


def test_silence_never_shrinks_the_quorum():
    assert Network("pass pass silent silent").run().outcome == "tentative"
    assert Network("pass pass silent silent", rules=DEFAULT | {"k": 2}).run().outcome == "tentative"


def test_the_window_closes_early_only_when_all_are_done():
    assert Network("pass pass pass silent").run(until_ms=0).who_said(Kind.NO_CHALLENGE) == "ABC"
    assert Network("pass pass pass dead").run(until_ms=0).who_said(Kind.NO_CHALLENGE) == ""


def test_equal_citations_cost_one_triage():
    network = Network("pass pass pass pass fail@1 fail@1 fail@0").run()
    assert sorted(passage for name, passage in network.asked if name == "A" and passage is not None) == [0, 1]


def test_a_member_signs_one_ballot_for_all_the_claims_of_a_step():
    def cases(network):
        return [Case.of(str(at), "A claim.", EVIDENCE, network.policy.hash) for at in range(50)]

    ballots = [entry for entry in Network("pass " * 4, cases=cases).run().logs[1] if isinstance(entry, Ballot)]
    assert [len(ballot.statements) for ballot in ballots] == [50, 100, 50]


def test_a_member_refuses_a_policy_that_its_roster_does_not_allow():
    with pytest.raises(ValueError, match="does not allow"):
        Member(Network("pass").signer(0), Policy({"rules": PAPER}))


@given(scripts(), st.integers(0, 1000))
def test_any_order_of_delivery_gives_all_members_and_the_auditor_one_verdict(script, seed):
    expected, shuffled = Network(*script).run().counted_claims[0].verdict, Network(*script, seed=seed).run()
    assert {member.verdict(1, shuffled.case.decision.hash)[:2] for member in shuffled.members} == {expected[:2]}
    assert audit(shuffled.bundle(), shuffled.roster) == expected


def test_whatever_is_sent_was_logged_first():
    network = Network("pass pass fail silent")
    for _ in range(400):
        network.run(events=1)
        for seat, message in network.sent:
            logged = network.logs[seat]
            if isinstance(message, Ballot | Proposal | Vote):
                assert message in logged or message.block in [getattr(entry, "block", None) for entry in logged]


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_a_restart_at_any_point_ends_in_the_same_verdict(seed):
    for events in range(0, 330, 7):
        network = Network("pass pass pass fail", seed=seed).run(events)
        network.restart()
        assert network.run().outcome == "stable, certified", events


def test_a_restarted_member_does_not_equivocate_when_its_model_changes_its_mind():
    for events in range(0, 330, 3):
        network = Network("pass pass pass fail").run(events)
        network.votes, network.triage = ["fail@1", "silent", "fail", "pass"], ["sustain"] * 4
        network.restart()
        said = defaultdict(set)
        for seat, statement in network.run().statements():
            said[seat, statement.slot].add(statement)
        assert {len(statements) for statements in said.values()} == {1}, events


def test_a_member_that_has_closed_admits_no_counter_after_a_restart():
    network = Network("pass pass pass dead").run()
    network.restart()
    assert network.forge(3, (Kind.COUNTER, 3, 0), after_ms=1).run().who_said(Kind.CWIT) == ""


def test_nothing_more_is_signed_for_a_retired_block_even_after_a_restart():
    network = Network("pass pass pass pass").run()
    for seat in range(4):
        network._deliver(seat, Retire(1))
        network.logs[seat] = [entry for entry in network.logs[seat] if not isinstance(entry, Ballot)]
    before = network.statements()
    network.restart()
    assert network.run().statements() == before
