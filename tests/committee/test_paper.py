"""A test for each statement of the paper, named by where it stands. Ordering is in test_ordering.py."""

from dataclasses import replace

import pytest

from committee.events import Order, Send
from committee.messages import Ordering
from committee.signing import Scope, Signer
from committee.statements import Ballot, Counter, Kind, Statement
from evidence_store.decision import Case
from evidence_store.snapshot import Passage, Snapshot
from tests.support.network import DEFAULT, EVIDENCE, PAPER, Network, key_of, roster_of

SURE = 950_000


def paper(votes, triage=None, **options):
    return Network(votes, triage, **{"rules": PAPER} | options)


def test_3_1_a_member_acknowledges_only_after_the_commit():
    messages = [message for _, message in paper("pass pass pass pass").run().sent]
    first_ballot = next(at for at, message in enumerate(messages) if isinstance(message, Ballot))
    assert {m.block.height for m in messages[:first_ballot] if hasattr(m, "votes")} == {1, 2, 3}


def test_3_1_a_case_that_fails_v_struct_is_ordered_and_goes_no_further():
    def cases(network):
        return [Case.of("bad", "A claim.", EVIDENCE, b"another policy"), network.case]

    network = paper("pass pass pass pass", cases=cases).run()
    assert {statement.subject for _, statement in network.statements()} == {network.case.decision.hash}
    assert [counted.verdict.outcome for counted in network.counted_claims] == ["invalid", "stable"]


def test_3_1_swapped_evidence_is_never_acknowledged_or_judged():
    network = paper("pass pass pass pass", cases=lambda n: [replace(n.case, snapshot=Snapshot((Passage("x"),)))])
    assert network.run().statements() == []
    assert network.asked == []


def test_3_1_unavailable_evidence_stalls_the_daqc_and_nothing_is_judged():
    network = paper("pass pass pass pass")
    network._queue = type(network._queue)((s, e if s < 2 else Order(e.tree.root, 1)) for s, e in network._queue)
    assert network.run().who_said(Kind.DA_ACK) == "AB"
    assert network.asked == []
    assert network.outcome == "tentative"


def test_3_2_support_passes_at_tau_and_not_below():
    network = paper("pass:0.7 pass:0.699999 pass:1 fail").run()
    assert [network.who_said(kind) for kind in (Kind.PASS, Kind.UNSURE, Kind.FAIL)] == ["AC", "B", "D"]


@pytest.mark.parametrize(("passes", "formed"), [(4, False), (5, True)])
def test_3_2_a_sem_qc_takes_k_attestations(passes, formed):
    assert paper("pass " * passes + "pass:0.6 " * (7 - passes)).run().tally.sem_qc is formed


def test_3_2_confidence_buys_no_extra_weight():
    assert paper("pass:1 pass:1 pass:1 pass:1 pass:0.69 pass:0.69 pass:0.69").run().outcome == "rejected"


def test_lemma_3_2_f_members_cannot_form_a_sem_qc_however_often_they_sign():
    network = paper("pass:0.6 pass:0.6 pass:0.6 dead", rules=PAPER | {"k": 2})
    network.forge(3, (Kind.PASS, None, 0, SURE), (Kind.PASS, None, 1, SURE)).forge(3, (Kind.PASS, None, 0, 10**6))
    assert network.run().tally.count(Kind.PASS) == 1
    assert network.outcome == "rejected"


def test_3_2_a_pass_below_tau_does_not_count():
    network = paper("pass pass pass:0.6 dead").forge(3, (Kind.PASS, None, 0, 699_999)).run()
    assert network.tally.seats(Kind.PASS) == [0, 1]


def test_e_1_k_goes_down_to_f_plus_one_and_no_further():
    assert paper("pass pass pass:0.6 pass:0.6", rules=PAPER | {"k": 2}).run().outcome == "stable, certified"
    with pytest.raises(ValueError, match="need k from 2 to 4"):
        paper("pass pass pass pass", rules=PAPER | {"k": 1})


def test_4_1_a_member_that_rejects_files_one_counter_citing_its_passage_and_sustains_it():
    network = paper("pass pass pass fail@1", "dismiss dismiss dismiss dismiss").run()
    assert network.tally.filed == [Counter(3, 1)]
    assert network.who_said(Kind.COUNTER_SUSTAIN) == "D"


@pytest.mark.parametrize(
    "counter", [(Kind.COUNTER, 3, 2), (Kind.COUNTER, 3, -1), (Kind.COUNTER, 1, 0), (Kind.COUNTER, 3, None)]
)
def test_3_2_a_malformed_counter_is_not_witnessed_and_blocks_nothing(counter):
    network = paper("pass pass pass dead").forge(3, counter).run()
    assert network.who_said(Kind.CWIT) == ""
    assert network.outcome == "stable, certified"


def test_3_2_a_member_gets_one_counter_a_window():
    network = paper("pass pass pass dead").forge(3, (Kind.COUNTER, 3, 0), (Kind.COUNTER, 3, 1)).run()
    assert network.tally.counter_qcs == [Counter(3, 0)]
    assert network.outcome == "stable, certified"


@pytest.mark.parametrize(("view", "window"), [(1, 10_000), (10, 10_000), (11, 11_000), (20, 20_000), (21, 20_000)])
def test_algorithm_1_line_1_the_window_grows_with_the_view_between_its_floor_and_its_cap(view, window):
    rules = paper("pass").policy.rules
    assert rules.window_ms(view) == window
    assert rules.cut_off_ms(view) == window - 1000


@pytest.mark.parametrize(("filed_ms", "outcome"), [(8_999, "disputed"), (9_001, "stable, certified")])
def test_3_2_counters_are_admitted_until_delta_before_the_window_ends(filed_ms, outcome):
    network = paper("pass pass pass dead", "sustain " * 4).forge(3, (Kind.COUNTER, 3, 0), after_ms=filed_ms)
    assert network.run().outcome == outcome


def test_theorem_3_6_a_counter_that_is_sent_to_one_member_reaches_all():
    assert paper("pass pass pass dead").forge(3, (Kind.COUNTER, 3, 0), to=1).run().who_said(Kind.CWIT) == "ABC"


def witnessed_by_one(triage):
    """B gets D's counter just before the cut-off, and the others get it from B just after."""
    network = (
        paper("pass pass pass dead", triage).forge(3, (Kind.COUNTER, 3, 0), to=1, after_ms=8_999).run(until_ms=8_998)
    )
    network.run(events=2)
    in_flight = list(network._queue)
    network._queue.clear()
    network.run(until_ms=9_000)._queue += in_flight
    return network.run()


def test_algorithm_2_line_3_a_counter_filed_after_the_cut_off_is_not_triaged():
    network = paper("pass pass pass dead").forge(3, (Kind.COUNTER, 3, 0), (Kind.CWIT, 3, 0), after_ms=9_001).run()
    assert network.outcome == "stable, certified"
    assert {passage for _, passage in network.asked} == {None}


def test_past_line_3_a_filer_cannot_stop_a_claim_by_timing_its_counter_or_by_telling_members_different_ones():
    timed = witnessed_by_one("dismiss " * 4)
    assert timed.who_said(Kind.CWIT) == "B"
    assert timed.outcome == "stable, certified"
    split = paper("pass pass pass dead").run(until_ms=0)
    for seat in (0, 1):
        said = Statement(Kind.COUNTER, split.case.decision.hash, 3, seat)
        split._send(3, Send(split.signer(3).sign(1, 1, [said]), seat))
    assert split.run().tally.counter_qcs == []
    assert len(split.tally.crqcs) == 2
    assert split.outcome == "stable, certified"


def test_definition_3_1_an_admitted_counter_blocks_no_challenge_even_without_a_counter_qc():
    network = witnessed_by_one("sustain " * 4)
    assert network.who_said(Kind.NO_CHALLENGE) == "AC"
    assert network.outcome == "disputed"


def test_definition_3_1_a_filer_cannot_withdraw_its_counter():
    network = paper("pass pass pass dead", "sustain dismiss sustain sustain").forge(3, (Kind.COUNTER, 3, 0))
    network.forge(3, (Kind.NO_COUNTER,), (Kind.COUNTER_REJECT, 3, 0), (Kind.NO_CHALLENGE,), after_ms=1)
    assert network.run().who_said(Kind.NO_CHALLENGE) == "D"
    assert network.outcome == "disputed"


@pytest.mark.parametrize(("dismissals", "outcome"), [(4, "disputed"), (5, "stable, certified")])
def test_algorithm_2_line_6_a_crqc_takes_a_quorum_and_unblocks_the_ncc(dismissals, outcome):
    network = paper("pass " * 6 + "fail", "dismiss " * dismissals + "sustain " * (7 - dismissals)).run()
    assert network.tally.sem_qc is True
    assert network.outcome == outcome


def test_algorithm_2_line_7_every_counter_must_be_dismissed():
    network = paper("pass " * 5 + "fail@0 dead", "dismiss " * 4 + "sustain sustain sustain")
    network.forge(6, (Kind.COUNTER, 6, 1), (Kind.COUNTER_REJECT, 5, 0)).run()
    assert network.tally.crqcs == [Counter(5, 0)]
    assert network.tally.standing == [Counter(6, 1)]
    assert network.who_said(Kind.NO_CHALLENGE) == ""


def test_algorithm_2_line_7_no_challenge_waits_for_the_window():
    network = paper("pass pass pass dead").run(until_ms=9_999)
    assert network.who_said(Kind.NO_CHALLENGE) == ""
    assert network.run().who_said(Kind.NO_CHALLENGE) == "ABC"


def test_algorithm_2_line_8_a_counter_is_disputed_at_t_arb_until_a_later_certificate_replaces_that():
    network = paper("pass pass pass dead", "dismiss dismiss silent sustain").forge(3, (Kind.COUNTER, 3, 0))
    network.forge(3, (Kind.COUNTER_REJECT, 3, 0), after_ms=30_000)
    member, subject = network.members[1], network.case.decision.hash
    found = [network.run(until_ms=ms) and member.verdict(1, subject).outcome for ms in (14_999, 15_000, 30_000)]
    assert found == ["tentative", "disputed", "stable"]


def test_algorithm_2_line_9_a_stable_qc_is_commit_daqc_sem_qc_and_ncc():
    assert paper("pass pass pass pass").run().tally.certificates() == ("CommitQC", "DAQC", "SemQC", "NCC", "StableQC")


def test_algorithm_2_line_10_no_sem_qc_and_no_counter_is_a_provisional_rejection():
    network = paper("pass pass pass:0.6 pass:0.6").run()
    assert network.tally.ncc is True
    assert network.outcome == "rejected"


def test_algorithm_2_line_10_a_late_attestation_replaces_the_rejection():
    network = paper("pass pass pass:0.6 dead").forge(3, (Kind.PASS, None, 0, SURE), after_ms=20_000)
    member, subject = network.members[1], network.case.decision.hash
    network.run(until_ms=10_999)
    assert member.verdict(1, subject).outcome == "tentative"
    network.run(until_ms=11_000)
    assert member.verdict(1, subject).outcome == "rejected"
    network.run()
    assert member.verdict(1, subject).outcome == "stable"


def test_4_2_under_the_papers_rules_even_a_unanimous_rejection_is_disputed():
    assert paper("fail fail fail fail").run().outcome == "disputed"


def test_remark_1_when_f_members_withhold_every_honest_one_must_pass():
    assert paper("pass pass pass pass pass dead dead").run().outcome == "stable, certified"
    assert paper("pass pass pass pass pass:0.6 dead dead").run().outcome == "rejected"


def test_3_3_the_diversity_predicate_needs_f_plus_one_families_or_all_there_are():
    def outcome(families, rules=DEFAULT):
        return Network("pass pass pass pass:0.6", rules=rules, families=families).run().outcome

    assert outcome("xxxy") == outcome("xXxy") == "rejected"
    assert outcome("xxyx") == outcome("xxxx") == outcome("xxxy", PAPER) == "stable, certified"


@pytest.mark.parametrize("change", ["instance", "roster", "height", "view", "key"])
def test_assumption_2_a_signature_counts_only_where_it_was_made(change):
    def passes(change):
        network = paper("pass pass pass:0.6 dead")
        roster = roster_of(5, network.policy) if change == "roster" else network.roster
        scope = Scope(roster, b"two" if change == "instance" else b"one")
        said = [Statement(Kind.PASS, network.case.decision.hash, None, 0, SURE)]
        signer = Signer(key_of(2 if change == "key" else 3), scope)
        ballot = signer.sign(1 + (change == "height"), 1 + (change == "view"), said)
        network.run()._send(3, Send(replace(ballot, signer=3, height=1, view=1)))
        network.run()
        return network.tally.count(Kind.PASS), network.members[0].verdict(1, network.case.decision.hash).outcome

    assert passes(None) == (3, "stable")
    assert passes(change) == (2, "rejected")


def test_invariant_2_what_models_say_changes_no_ordering_message():
    def ordering(votes):
        return [message for _, message in paper(votes).run().sent if isinstance(message, Ordering)]

    assert ordering("pass pass pass pass") == ordering("fail fail silent fail")


def test_invariant_3_a_member_attests_only_after_the_daqc():
    for seed in range(20):
        kinds = [statement.kind for _, statement in paper("pass " * 7, seed=seed).run().statements()]
        assert kinds[: kinds.index(Kind.PASS)].count(Kind.DA_ACK) >= 5
