"""Section 3.4's provable misbehaviour, and Mandatory Inclusion."""

import json
from dataclasses import replace
from itertools import product

import pytest

from committee.audit import AuditFailure, audit_misbehaviour
from committee.chain import GENESIS, CounterRef
from committee.codec import FormatError
from committee.events import Batch, Send
from committee.messages import Proposal, Vote
from committee.misbehaviour import Accusation, MisbehaviourProof, Offence
from committee.statements import Ballot, Kind, Statement
from evidence_store.decision import Case
from farm.runs.explain import hidden_refutations
from tests.committee.test_audit import changed, others, places
from tests.committee.test_ordering import child, proposal, signature
from tests.support.network import EVIDENCE, Network


def misbehaviour(network):
    return [(accusation.culprit, accusation.offence) for accusation in network.recorder.misbehaviour.proven]


def two_proposals():
    network = Network("dead pass pass pass")
    for payload in (b"a", b"b"):
        network._send(0, Send(proposal(GENESIS, 1, payload)))
    return network.run()


def two_votes():
    network, block = Network("pass pass pass dead"), child(GENESIS, 1, b"a")
    for each in (block, replace(block, payload=b"b")):
        network._send(3, Send(Vote(each, signature(3, Kind.VOTE, each)), 0))
    return network.run()


def two_verdicts():
    network = Network("pass pass pass dead").forge(3, (Kind.PASS, None, 0, 900_000), to=0)
    return network.forge(3, (Kind.FAIL, None, 0, 900_000), to=1).run()


def cites_nothing():
    return Network("pass pass pass dead").forge(3, (Kind.COUNTER, 3, 2), to=1).run()


def acknowledges_nothing():
    network = Network("pass pass pass dead")
    network.case = replace(network.case, decision=replace(network.case.decision, evidence_pointers=(b"x" * 32,)))
    network.batch = Batch((network.case,))
    network.restart()
    return network.forge(3, (Kind.DA_ACK,)).run()


def with_open_counter(triage="silent silent silent sustain"):
    """D's counter is certified and awaits triage when a second batch comes. D leads the next view."""
    network = Network("pass pass pass fail", triage).run(until_ms=0)
    network.second = Batch((Case.of("18", "Another.", EVIDENCE, network.policy.hash),))
    network.counter = CounterRef(network.case.decision.hash, 3, 0)
    return network


def censoring():
    network = with_open_counter()
    network.members[3].orderer._counters_for = lambda _: ()
    return network.submit(network.second).run(until_ms=0)


def acknowledgers(network):
    subject = network.second.cases[0].decision.hash
    return sorted(seat for seat, said in network.statements() if said[:2] == (Kind.DA_ACK, subject))


CASES = [
    (two_proposals, 0, Offence.VOTE_EQUIVOCATION),
    (two_votes, 3, Offence.VOTE_EQUIVOCATION),
    (two_verdicts, 3, Offence.SEMANTIC_EQUIVOCATION),
    (cites_nothing, 3, Offence.INVALID_POINTER),
    (acknowledges_nothing, 3, Offence.INVALID_POINTER),
    (censoring, 3, Offence.CENSORSHIP),
]


@pytest.mark.parametrize(("scene", "culprit", "offence"), CASES, ids=[scene.__name__ for scene, *_ in CASES])
def test_each_offence_leaves_a_proof_that_stands_alone_and_cannot_be_altered(scene, culprit, offence):
    network = scene()
    assert misbehaviour(network) == [(culprit, offence)]
    proof = MisbehaviourProof.of(network.recorder.misbehaviour.proven[0], network.scope).to_json()
    audit_misbehaviour(MisbehaviourProof.from_json(proof), network.roster)
    document = json.loads(proof)
    for altered in (changed(document, path, other) for path, value in places(document) for other in others(value)):
        with pytest.raises((AuditFailure, FormatError)):
            audit_misbehaviour(MisbehaviourProof.from_json(json.dumps(altered)), network.roster)


def test_nothing_that_an_honest_member_signed_can_be_made_into_a_proof():
    network = with_open_counter()
    network.submit(network.second).run(until_ms=0).restart()
    messages = [message for seat, message in network.submit(network.second).run().sent if seat == 3]
    proposals = [message for message in messages if isinstance(message, Proposal)]
    excerpts = {m.excerpt(at) for m in messages if isinstance(m, Ballot) for at in range(len(m.statements))}
    excerpts |= {m.voter.excerpt(Kind.VOTE, m.block) for m in messages if isinstance(m, Vote)}
    excerpts |= {m.leader.excerpt(Kind.PROPOSE, m.block) for m in proposals}
    assert {Kind.WILL_INCLUDE, Kind.PROPOSE, Kind.VOTE, Kind.COUNTER} <= {each.statement.kind for each in excerpts}
    attempts = [Accusation(Offence.INVALID_POINTER, (each,), network.case.decision) for each in excerpts]
    for pair in product(excerpts, repeat=2):
        attempts += [Accusation(offence, pair) for offence in Offence]
        lists = product(proposals, [(), (network.counter,)])
        attempts += [Accusation(Offence.CENSORSHIP, pair, None, made.block, named) for made, named in lists]
    assert all(attempt.defect(network.scope) for attempt in attempts)


def test_a_batch_with_two_snapshots_for_one_decision_is_not_heard():
    def cases(network):
        return [network.case, replace(network.case, snapshot=replace(EVIDENCE, passages=EVIDENCE.passages * 2))]

    network = Network("pass pass pass dead", cases=cases).forge(3, (Kind.COUNTER, 3, 2)).run()
    assert network.who_said(Kind.CWIT) == ""
    assert misbehaviour(network) == []


def test_two_runs_or_two_members_make_no_equivocation():
    first, second = Network("pass pass pass pass"), Network("pass pass pass pass", instance=b"two")
    passing, failing = (Statement(kind, b"claim", None, 0, 900_000) for kind in (Kind.PASS, Kind.FAIL))
    signers = first.signer(0), second.signer(0), first.signer(1)
    pairs = [(first.signer(0).sign(1, 1, [passing]), signer.sign(1, 1, [failing])) for signer in signers]
    accusations = [Accusation(Offence.SEMANTIC_EQUIVOCATION, tuple(b.excerpt(0) for b in pair)) for pair in pairs]
    assert [accusation.defect(first.scope) is None for accusation in accusations] == [True, False, False]


def test_passing_a_claim_without_the_text_that_an_objector_cites_is_flagged():
    scripts = "pass! pass pass fail@0", "pass! pass pass fail@1", "pass! pass! pass! fail@0!"
    found = [list(hidden_refutations(Network(votes).run().counted_claims[0], "ABCD")) for votes in scripts]
    assert found == [["A set aside text of passage 1, which D read and cited"], [], []]


def test_an_honest_leader_names_the_open_counter_and_its_block_is_acknowledged():
    network = with_open_counter()
    network.submit(network.second).run(until_ms=0)
    [named] = [m.counters for _, m in network.sent if isinstance(m, Proposal) and m.block.view == 4]
    assert named == (network.counter,)
    assert acknowledgers(network) == [0, 1, 2, 3]
    assert misbehaviour(network) == []


@pytest.mark.parametrize("triage", ["dismiss dismiss dismiss sustain", "sustain silent silent sustain"])
def test_a_dismissed_or_sustained_counter_need_not_be_named(triage):
    network = with_open_counter(triage)
    network.submit(network.second).run(until_ms=0)
    assert not any(m.counters for _, m in network.sent if isinstance(m, Proposal))


def test_a_block_that_omits_a_promised_counter_is_not_acknowledged_until_the_counter_times_out():
    network = censoring()
    assert acknowledgers(network) == [3]
    assert len(acknowledgers(network.run())) >= network.roster.q


def test_the_denied_acknowledgement_follows_once_a_later_block_names_the_counter():
    network = censoring()
    network.submit(Batch((Case.of("19", "A third.", EVIDENCE, network.policy.hash),))).run(until_ms=0)
    assert acknowledgers(network) == [0, 1, 2, 3]


def test_the_denied_acknowledgement_follows_once_the_counter_is_resolved():
    network = censoring().forge(0, (Kind.COUNTER_SUSTAIN, 3, 0), after_ms=1).run(until_ms=1)
    assert acknowledgers(network) == [0, 1, 2, 3]


def test_invariant_2_a_censoring_block_still_gets_every_vote():
    network = censoring()
    assert sorted(seat for seat, m in network.sent if isinstance(m, Vote) and m.block.view == 4) == [0, 1, 2]
