"""Algorithm 2, line 4."""

from dataclasses import replace

import pytest

from committee.audit import AuditFailure, audit, parse_bundle
from committee.statements import Kind
from evidence_store.decision import Case
from evidence_store.replay import Replay
from tests.support.network import Network, quoted

TRUE, DOCTORED = quoted("The shop opens at nine."), quoted("The shop opens at ten.")


def network_on(evidence, votes="pass pass pass pass", **options):
    network = Network(votes, cases=lambda n: [Case.of("17", "It opens.", evidence, n.policy.hash)], **options)
    [network.case] = network.batch.cases
    return network


def test_members_replay_before_they_attest_so_no_model_sees_a_doctored_quote():
    network = network_on(DOCTORED).run()
    assert network.who_said(Kind.FRAUD) == "ABCD"
    assert network.asked == []
    assert network.who_said(Kind.NO_CHALLENGE) == ""
    assert network.outcome == "fraud, certified"
    assert network.bundle().certificates[-1] == "FraudProof"
    assert audit(network.bundle(), network.roster).outcome == "fraud"


def test_no_quorum_dismisses_a_fraud_or_makes_it_stable():
    network = network_on(DOCTORED, "pass dead dead dead")
    network.votes = ["pass"] * 4
    for seat in range(4):
        network.forge(seat, (Kind.PASS, None, 0, 10**6), (Kind.COUNTER_REJECT, 0, 0), (Kind.NO_CHALLENGE,))
    assert network.run().tally.stable_qc is True
    assert network.outcome == "fraud, certified"


def test_the_audit_replays_even_what_a_whole_committee_let_through():
    network = network_on(DOCTORED)
    vars(network.case.snapshot)["replay"] = Replay()
    assert network.run().outcome == "stable, certified"
    with pytest.raises(AuditFailure, match="the proof gives 'fraud'"):
        audit(parse_bundle(network.bundle().to_json()), network.roster)


def test_a_false_accusation_is_dismissed_and_leaves_its_filer_its_counter():
    accused = network_on(TRUE, "pass pass pass dead").forge(3, (Kind.FRAUD, None, 0)).run()
    assert accused.who_said(Kind.FRAUD) == "D"
    assert accused.outcome == "stable, certified"
    countered = network_on(TRUE, "pass pass pass dead", triage="sustain " * 4)
    assert countered.forge(3, (Kind.FRAUD, None, 0), (Kind.COUNTER, 3, 1)).run().outcome == "disputed"


def test_a_missing_module_makes_the_claim_invalid_and_not_fraud():
    network = network_on(replace(DOCTORED, modules=())).run()
    assert network.statements() == []
    assert audit(network.bundle(), network.roster).outcome == "invalid"
