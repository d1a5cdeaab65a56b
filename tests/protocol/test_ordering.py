"""Algorithm 1, lines 2 to 4."""

from dataclasses import replace

import pytest

from committee.chain import GENESIS, Block, BlockQC, Chain, Signature
from committee.events import Batch, Persist, Proposal, Send, Vote
from committee.member import Member
from committee.statements import Kind, Statement
from evidence_store.decision import Case
from tests.support.network import EVIDENCE, Network

NETWORK = Network("pass pass pass pass")


def signature(seat, kind, block):
    return Signature(seat, NETWORK.signer(seat).sign(block.height, block.view, [Statement(kind, block.hash)]).signature)


def child(qc, view, payload=b"work"):
    return Block(qc.block.height + 1, view, qc.block.hash, qc.block.view, payload, 1)


def certified(block, voters=(0, 1, 2)):
    return BlockQC(block, tuple(signature(seat, Kind.VOTE, block) for seat in voters))


def proposal(qc, view, payload=b"work", leader=0):
    block = child(qc, view, payload)
    return Proposal(block, qc, signature(leader, Kind.PROPOSE, block))


def chain_of(*views):
    qcs = [GENESIS]
    for view in views:
        qcs.append(certified(child(qcs[-1], view)))
    return qcs[1:]


def member(seat=1, log=()):
    return Member(NETWORK.signer(seat), NETWORK.policy, log)


def votes(voter, offered):
    return any(isinstance(effect, Send) and isinstance(effect.message, Vote) for effect in voter.handle(offered))


def test_line_2_the_leader_proposes_empty_blocks_until_its_work_commits_and_then_stops():
    sent = Network("pass pass pass pass").run().sent
    assert [message.block.size for _, message in sent if isinstance(message, Proposal)] == [1, 0, 0]


def test_line_2_waiting_batches_share_one_chain_and_none_is_ordered_twice():
    network = Network("pass pass pass pass")
    second = Batch((Case.of("18", "Another.", EVIDENCE, network.policy.hash),))
    network._queue += [(seat, batch) for batch in (second, second, network.batch) for seat in range(4)]
    assert [message.block.size for _, message in network.run().sent if isinstance(message, Proposal)] == [1, 1, 0, 0]
    assert network.clerk.take(second).commit.block.height == 2


def test_line_3_a_vote_is_logged_before_it_goes_to_the_leader():
    offered = proposal(GENESIS, 1)
    vote = Vote(offered.block, signature(1, Kind.VOTE, offered.block))
    assert member().handle(offered) == [Persist(offered), Send(vote, 0)]


def test_line_3_one_vote_for_each_strictly_rising_view():
    voter = member()
    offers = [(2, b"a"), (2, b"b"), (1, b"c"), (3, b"d")]
    assert [votes(voter, proposal(GENESIS, *offer)) for offer in offers] == [True, False, False, True]


@pytest.mark.parametrize(
    "offered",
    [
        proposal(GENESIS, 1, leader=2),
        replace(proposal(GENESIS, 1), leader=proposal(GENESIS, 1, b"other").leader),
        replace(proposal(GENESIS, 1), leader=signature(0, Kind.VOTE, child(GENESIS, 1))),
        proposal(certified(child(GENESIS, 1), voters=(0, 2)), 2),
        proposal(certified(child(GENESIS, 1), voters=(0, 2, 2)), 2),
        proposal(replace(chain_of(1)[0], votes=chain_of(2)[0].votes), 3),
        replace(proposal(chain_of(1)[0], 2), justify=GENESIS),
        proposal(chain_of(2)[0], 2),
    ],
    ids=[
        "not the leader",
        "another block",
        "a vote",
        "short QC",
        "voter twice",
        "foreign votes",
        "no parent",
        "old view",
    ],
)
def test_line_3_no_vote_for_an_invalid_proposal(offered):
    assert member().handle(offered) == []


@pytest.mark.parametrize("restart", [False, True])
def test_line_3_no_vote_against_the_lock_and_the_log_keeps_the_lock(restart):
    first, second = chain_of(1, 2)
    voter = member()
    log = [effect.entry for effect in voter.handle(proposal(second, 3)) if isinstance(effect, Persist)]
    voter = member(log=log) if restart else voter
    assert not votes(voter, proposal(second, 3, b"same view"))
    assert not votes(voter, proposal(GENESIS, 4, b"fork below the lock"))
    assert votes(voter, proposal(first, 5, b"fork at the lock"))


def test_line_4_the_leader_forms_a_qc_from_a_quorum_of_distinct_valid_votes():
    leader = member(0)
    block = leader.handle(NETWORK.batch)[0].entry.block
    one = Vote(block, signature(1, Kind.VOTE, block))
    assert [leader.handle(vote) for vote in (one, one, Vote(block, replace(one.voter, signer=2)))] == [[], [], []]
    assert leader.handle(Vote(block, signature(3, Kind.VOTE, block)))[0] == Send(certified(block, (0, 1, 3)))


@pytest.mark.parametrize(
    ("views", "committed"), [((1, 2), []), ((1, 2, 3), [1]), ((1, 2, 4), []), ((1, 3, 4), []), ((1, 3, 4, 5), [1, 2])]
)
@pytest.mark.parametrize("order", [list, reversed])
def test_line_4_a_three_chain_of_consecutive_views_commits_its_head_and_all_before(views, committed, order):
    chain = Chain()
    commits = [commit for qc in order(chain_of(*views)) for commit in chain.add(qc)]
    assert [commit.block.height for commit in commits] == committed
    assert all(commit.defect(NETWORK.scope) is None for commit in commits)


def test_theorem_3_3_a_leader_that_equivocates_cannot_certify_both_blocks():
    offers = proposal(GENESIS, 1, b"a"), proposal(GENESIS, 1, b"b")
    for split in range(4):
        backing = [1, 1]
        for seat in (1, 2, 3):
            voter = member(seat)
            for which in (0, 1) if seat <= split else (1, 0):
                backing[which] += votes(voter, offers[which])
        assert min(backing) < NETWORK.roster.q <= max(backing)


def test_ordering_goes_on_with_f_followers_dead_and_stops_with_more():
    assert Network("pass dead pass pass").run().record is not None
    assert Network("pass dead dead pass").run().record is None
