"""Algorithm 1, lines 2 to 4 and 6, and appendix D."""

from dataclasses import replace
from itertools import combinations

import pytest

from committee.chain import GENESIS, Block, BlockQC, Chain, CounterRef, Signature
from committee.events import Batch, Order, Persist, Send, SetTimer, Tick
from committee.member import Member
from committee.messages import CatchUp, Proposal, Status, Timeout, Vote
from committee.statements import Kind, Statement
from evidence_store.decision import Case
from evidence_store.merkle import EMPTY_ROOT
from tests.support.network import EVIDENCE, Network

NETWORK = Network("pass pass pass pass")


def signature(seat, kind, block):
    return Signature(seat, NETWORK.signer(seat).sign(block.height, block.view, [Statement(kind, block.hash)]).signature)


def child(qc, view, payload=None):
    return Block(qc.block.height + 1, view, qc.block.hash, qc.block.view, payload or EMPTY_ROOT, int(bool(payload)))


def certified(block, voters=(0, 1, 2)):
    return BlockQC(block, tuple(signature(seat, Kind.VOTE, block) for seat in voters))


def proposal(qc, view, payload=None, leader=None):
    block = child(qc, view, payload)
    return Proposal(block, qc, signature((view - 1) % 4 if leader is None else leader, Kind.PROPOSE, block))


def timeout(seat, view, highest=GENESIS):
    ballot = NETWORK.signer(seat).sign(0, view, [Statement(Kind.TIMEOUT, b"")])
    return Timeout(view, Signature(seat, ballot.signature), highest)


def chain_of(*views):
    qcs = [GENESIS]
    for view in views:
        qcs.append(certified(child(qcs[-1], view)))
    return qcs[1:]


def member(seat=1, log=(), work=(b"a", b"b"), **options):
    made = Member(NETWORK.signer(seat), NETWORK.policy, log, **options)
    for payload in work:
        made.handle(Order(payload, 1))
    return made


def sent(kind, receiver, *events):
    effects = [effect for event in events for effect in receiver.handle(event)]
    return [effect.message for effect in effects if isinstance(effect, Send) and isinstance(effect.message, kind)]


def votes(voter, offered):
    """The others have given up on the views before."""
    moving_on = [timeout(seat, offered.block.view - 1) for seat in range(4) if seat != voter.seat]
    return offered.block in [vote.block for vote in sent(Vote, voter, *moving_on, offered)]


def proposed(network):
    return [message for _, message in network.sent if isinstance(message, Proposal)]


def another_batch(network, name):
    return Batch((Case.of(name, "Another.", EVIDENCE, network.policy.hash),))


def test_line_2_leaders_take_turns_and_propose_empty_blocks_until_the_work_commits():
    found = [(each.leader.signer, each.block.size) for each in proposed(Network("pass pass pass pass").run())]
    assert found == [(0, 1), (1, 0), (2, 0)]


def test_line_2_waiting_batches_share_one_chain_and_none_is_ordered_twice():
    network = Network("pass pass pass pass")
    second = another_batch(network, "18")
    network.submit(second).tell_all(second).tell_all(network.batch).run().tell_all(second).run()
    assert [each.block.size for each in proposed(network)] == [1, 1, 0, 0]
    assert network.recorder.take(second).commit.block.height == 2


def test_line_3_a_vote_is_logged_before_it_goes_to_the_leader():
    offered = proposal(GENESIS, 1, b"a")
    vote = Vote(offered.block, signature(1, Kind.VOTE, offered.block))
    assert member().handle(offered) == [Persist(offered), Send(vote, 0)]


def test_line_3_one_vote_for_each_strictly_rising_view():
    voter, offers = member(3), [(2, b"a"), (2, b"b"), (1, b"b"), (3, b"b")]
    assert [votes(voter, proposal(GENESIS, *offer)) for offer in offers] == [True, False, False, True]


@pytest.mark.parametrize(
    "offered",
    [
        proposal(GENESIS, 1, leader=2),
        replace(proposal(GENESIS, 1), leader=proposal(GENESIS, 1, b"a").leader),
        replace(proposal(GENESIS, 1), leader=signature(0, Kind.VOTE, child(GENESIS, 1))),
        replace(proposal(GENESIS, 1), counters=(CounterRef(b"", 0, 0),)),
        proposal(certified(child(GENESIS, 1), voters=(0, 2)), 2),
        proposal(certified(child(GENESIS, 1), voters=(0, 2, 2)), 2),
        proposal(replace(chain_of(1)[0], votes=chain_of(2)[0].votes), 3),
        replace(proposal(chain_of(1)[0], 2), justify=GENESIS),
        proposal(chain_of(2)[0], 2),
        proposal(GENESIS, 1, b"the leader's own"),
        proposal(certified(child(GENESIS, 1, b"a")), 2, b"a"),
    ],
    ids=[
        "not the leader",
        "another block",
        "a vote",
        "other counters",
        "short QC",
        "voter twice",
        "foreign votes",
        "no parent",
        "old view",
        "unasked work",
        "work twice",
    ],
)
def test_line_3_no_vote_for_an_invalid_proposal(offered):
    assert not votes(member(3), offered)
    assert votes(member(3), proposal(GENESIS, offered.block.view, b"a"))


@pytest.mark.parametrize("restart", [False, True])
def test_line_3_no_vote_against_the_lock_and_the_log_keeps_the_lock(restart):
    first, second = chain_of(1, 2)
    voter = member(3)
    effects = voter.handle(first) + voter.handle(proposal(second, 3))
    log = [effect.entry for effect in effects if isinstance(effect, Persist)]
    voter = member(3, log) if restart else voter
    assert not votes(voter, proposal(second, 3, b"a"))
    assert not votes(voter, proposal(GENESIS, 5))
    assert votes(voter, proposal(first, 6))


def test_line_4_the_leader_forms_a_qc_from_a_quorum_of_distinct_valid_votes():
    leader = member(0, work=())
    [block] = [each.block for each in sent(Proposal, leader, NETWORK.batch)]
    one = Vote(block, signature(1, Kind.VOTE, block))
    assert sent(BlockQC, leader, one, one, Vote(block, replace(one.voter, signer=2))) == []
    assert sent(BlockQC, leader, Vote(block, signature(3, Kind.VOTE, block))) == [certified(block, (0, 1, 3))]


@pytest.mark.parametrize(
    ("views", "committed"), [((1, 2), []), ((1, 2, 3), [1]), ((1, 2, 4), []), ((1, 3, 4), []), ((1, 3, 4, 5), [1, 2])]
)
@pytest.mark.parametrize("order", [list, reversed])
def test_line_4_a_three_chain_of_consecutive_views_commits_its_head_and_all_before(views, committed, order):
    chain = Chain()
    commits = [commit for qc in order(chain_of(*views)) for commit in chain.add(qc)]
    assert [commit.block.height for commit in commits] == committed
    assert all(commit.defect(NETWORK.scope) is None for commit in commits)


def test_line_6_f_timeouts_move_nobody_and_one_more_is_followed():
    follower = member(3, work=())
    assert sent(Timeout, follower, timeout(0, 2**70), replace(timeout(1, 9), view=7)) == []
    assert follower.orderer.view == 1
    assert [each.view for each in sent(Timeout, follower, timeout(1, 5))] == [5]
    assert follower.orderer.view == 6


def test_line_6_a_proposal_for_a_later_view_waits_until_the_member_is_there():
    voter = member(3)
    assert sent(Vote, voter, proposal(GENESIS, 6, b"a")) == []
    assert len(sent(Vote, voter, timeout(0, 5), timeout(1, 5))) == 1


def test_line_6_a_new_leader_builds_on_the_highest_qc_among_the_timeouts():
    [first] = chain_of(1)
    [offered] = sent(Proposal, member(2), timeout(0, 2), timeout(1, 2, first))
    assert offered.block.view == 3
    assert offered.justify == first


def test_assumption_1_timeouts_grow_while_nothing_commits_and_no_timer_runs_without_work():
    def timers(waiting, view):
        effects = waiting.handle(timeout(0, view)) + waiting.handle(timeout(1, view))
        return [effect.after_ms for effect in effects if isinstance(effect, SetTimer)]

    waiting = member(3)
    assert timers(waiting, 1) == [10_000]
    assert timers(waiting, 4) == [13_000]
    assert timers(member(3, work=()), 1) == []


@pytest.mark.parametrize(("n", "dead"), [(n, dead) for n, f in ((4, 1), (7, 2)) for dead in combinations(range(n), f)])
def test_no_f_dead_members_stall_ordering_and_pending_work_outlasts_their_views(n, dead):
    network = Network(" ".join("dead" if seat in dead else "pass" for seat in range(n)))
    second = another_batch(network, "18")
    assert network.submit(second).run().outcome == "stable, certified"
    assert network.recorder.take(second) is not None


def test_more_than_f_dead_members_stop_it():
    assert Network("pass dead dead pass").run().record is None


def test_a_member_that_fell_far_behind_catches_up():
    network = Network("pass pass pass dead")
    for number in range(70):
        network.tell_all(Order(bytes([number]), 1))
    network.run().votes[3] = "pass"
    network._queue += [(3, network.batch), (3, Tick())]
    network.run()
    assert sum(isinstance(message, CatchUp) for _, message in network.sent) > 3
    assert network.members[3].orderer.chain.committed == network.members[0].orderer.chain.committed
    assert network.members[3].verdict(1, network.case.decision.hash).outcome == "stable"


def test_a_member_that_lacks_a_blocks_ancestors_asks_for_them_and_then_votes():
    first, second = chain_of(1, 2)
    voter = member(3)
    assert [type(each) for each in sent(Vote | Status, voter, proposal(second, 3))] == [Status]
    assert len(sent(Vote, voter, CatchUp((first,)))) == 1


def test_a_commit_that_rests_on_a_side_branch_reaches_those_who_hold_only_the_highest():
    first, second, third = chain_of(1, 2, 3)
    highest, ahead, behind = certified(child(second, 5)), member(1), member(3)
    ahead.handle(CatchUp((first, second, third, highest)))
    [status] = sent(Status, behind, CatchUp((first, second, highest)), Tick())
    behind.handle(*sent(CatchUp, ahead, status))
    assert behind.orderer.chain.committed == first.block


def test_appendix_d_external_validity_is_asked_before_a_vote_and_a_proposal():
    def only_b(block):
        return block.payload != b"a"

    assert [votes(member(3, is_valid=only_b), proposal(GENESIS, 1, work)) for work in (b"a", b"b")] == [False, True]
    leader = member(0, work=(), is_valid=only_b)
    assert [each.block.payload for each in sent(Proposal, leader, Order(b"a", 1), Order(b"b", 1))] == [b"b"]
