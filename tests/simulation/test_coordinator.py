from collections import Counter

import pytest

from committee.block_state import BlockState
from committee.claim_state import ClaimState
from committee.member import Member
from committee.sealing import Sealing
from committee.signing import Scope
from evidence_store.hashing import encode
from tests.simulation.checkers import Violation
from tests.simulation.coordinator import Plot


def test_no_coordinator_breaks_a_promise_and_every_situation_comes_up():
    seen = sum((Plot(seed).run().seen for seed in range(150)), Counter())
    assert seen.keys() == {"dissent in a later run", "members reached by their peers", "seals", "closings"}


def closes_again(member, request, close=Member._close):
    member._closing = None
    return close(member, request)


@pytest.mark.parametrize(
    ("owner", "name", "weakened", "check"),
    [
        (ClaimState, "note_dissent", lambda *_: None, "dissent"),
        (BlockState, "forward", lambda _: [], "forwarding"),
        (Sealing, "covers", lambda *_: True, "seal"),
        (BlockState, "_is_frozen", False, "seal"),
        (Member, "_close", closes_again, "one closing"),
        (Member, "_has_committed_just", lambda *_: True, "whole closing"),
        (Scope, "signed_bytes", lambda scope, *place: encode((scope.instance, *place)), "version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_checker_fails_when_its_rule_is_taken_out(monkeypatch, owner, name, weakened, check):
    def fails(seed):
        try:
            Plot(seed).run()
        except Violation as violation:
            return violation.check == check
        return False

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, weakened)
        seed = next(filter(fails, range(500)))
    assert Plot(seed).run()
