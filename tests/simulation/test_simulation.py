import gc
import sys
from collections import Counter
from types import FunctionType, ModuleType

import pytest

from committee import ordering, policy, roster
from committee.chain import GENESIS, Block, Signature
from committee.messages import Proposal, Relay, Status, Timeout, Vote
from committee.misbehaviour import Offence
from committee.statements import Kind, Statement
from tests.simulation.checkers import Violation
from tests.simulation.world import World
from tests.support.network import Network


def test_no_seed_breaks_a_property_and_every_situation_comes_up():
    """`python -m tests.simulation members SEED` replays one."""
    seen = Counter()
    for seed in range(240):
        try:
            seen += World(seed).run().checkers.seen
        except Violation as violation:
            pytest.fail(f"seed {seed}: {violation}")
    outcomes = {"stable", "rejected", "disputed", "fraud"}
    checks = {"Theorem 3.6", "equation 3", "the cut-off", "view changes", "changes after the seal"}
    assert outcomes | checks | set(Offence) <= seen.keys()


def test_a_seed_replays():
    first, second = (World(5).run() for _ in range(2))
    assert first.logs == second.logs
    assert first.now == second.now


def smaller_quorum(patch):
    for module in (roster, policy):
        patch.setattr(module, "quorum_size", lambda n: (n + (n - 1) // 3) // 2)


def smaller_fail_quorum(patch):
    patch.setattr(policy, "fail_quorum_size", lambda n, k: n + (n - 1) // 3 - k)


def no_lock(patch):
    patch.setattr(ordering.Orderer, "_respects_lock", lambda *_: True)


def no_cut_off(patch):
    patch.setattr(policy.Rules, "cut_off_ms", policy.Rules.window_ms)


def no_forwarding(patch):
    patch.setattr("committee.block_state.Relay", lambda _: Relay(()))


def no_view_change(patch):
    patch.setattr(ordering.Orderer, "expire", lambda *_: [])


def slow_triage_timeout(patch):
    patch.setattr("committee.block_state.max", lambda *_: 10_000, raising=False)


def seal_of_signers_alone(patch):
    for module in ("record", "audit"):
        patch.setattr(f"committee.{module}.statements_hash", lambda _: b"")


@pytest.mark.parametrize(
    ("weaken", "tactics", "check"),
    [
        (smaller_quorum, ["equivocate"], "Theorem 3.3"),
        (no_lock, ["fork", "hide"], "Theorem 3.3"),
        (no_cut_off, ["straddle"], "the cut-off"),
        (smaller_fail_quorum, ["spam"], "SemQC and FailQC"),
        (no_forwarding, ["withhold"], "Theorem 3.6"),
        (no_view_change, ["die"], "Theorem 3.5"),
        (slow_triage_timeout, ["spam"], "equation 3"),
        (seal_of_signers_alone, ["spam"], "seal"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_checkers_catch_a_weakened_protocol(monkeypatch, weaken, tactics, check):
    def fails(seed):
        world = World(seed, tactics)
        # Breaking a lock takes one leader to hide a QC, and the next to fork.
        if weaken is no_lock and not any(seat + 1 in world.byzantine for seat in world.byzantine):
            return False
        try:
            world.run()
        except Violation as violation:
            return violation.check == check
        return False

    with monkeypatch.context() as patch:
        weaken(patch)
        seed = next(filter(fails, range(3000)))
    assert World(seed, tactics).run()


def bytes_held_by(root):
    seen, waiting, total = set(), [root], 0
    while waiting:
        if id(item := waiting.pop()) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += gc.get_referents(item)
    return total


def flood(network, numbers):
    """All well signed by D: new ballots, promises, proposals, votes and timeouts, for near and far views."""
    signer, subject = network.signer(3), network.case.decision.hash
    for number in numbers:
        junk, far = number.to_bytes(32), 4 * number + 4
        yield signer.sign(1, 1, [Statement(Kind.PASS, subject, None, number % 2, 700_000 + number)])
        yield signer.sign(1, 1, [Statement(Kind.CWIT, subject, number % 4, number % 3), Statement(Kind.DA_ACK, junk)])
        yield Relay((signer.sign(2 + number, 1, [Statement(Kind.DA_ACK, junk)]),))
        yield Timeout(far, Signature(3, signer.sign(0, far, [Statement(Kind.TIMEOUT, b"")]).signature), GENESIS)
        yield Status(3, number, number, {number: (junk,)})
        for view in (4, far):
            yield signer.sign(0, view, [Statement(Kind.WILL_INCLUDE, junk, 0, 0)])
            for leader, kind in ((0, Kind.PROPOSE), (1, Kind.VOTE)):
                block = Block(1, view + leader, GENESIS.block.hash, 0, junk, 1)
                signed = Signature(3, signer.sign(1, block.view, [Statement(kind, block.hash)]).signature)
                yield Vote(block, signed) if leader else Proposal(block, GENESIS, signed)


def test_a_faulty_member_cannot_make_an_honest_one_or_the_recorder_grow(monkeypatch):
    monkeypatch.setattr("committee.inclusion.MAX_COUNTERS", 50)
    network, sizes = Network("pass pass pass dead").run(), []
    for numbers in (range(100), range(100, 600)):
        for message in flood(network, numbers):
            network.members[0].handle(message)
            network.recorder.receive(message)
        sizes.append(bytes_held_by([network.members[0], network.recorder]))
    assert sizes[1] < sizes[0] + 500


def test_padding_is_not_kept_with_the_one_new_statement_of_a_ballot():
    network = Network("pass pass pass dead").run()
    said = Statement(Kind.NO_CHALLENGE, network.case.decision.hash)
    held = network.members[0].blocks[1].block_tally
    [kept] = held.receive(network.signer(3).sign(1, 1, [said._replace(subject=b"junk"), said, said]), network.scope)
    assert kept.statements == (said,)
    assert network.scope.accepts(kept)
