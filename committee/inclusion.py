"""Mandatory Inclusion: a leader signs for the CounterQCs that it knows, and its next block has to name them."""

from collections.abc import Iterable

from committee.chain import Block, CounterRef
from committee.messages import Proposal
from committee.misbehaviour import Accusation, MisbehaviourLog, Offence
from committee.ordering import MAX_COUNTERS
from committee.pacemaker import leader_of
from committee.signing import Signer
from committee.statements import Ballot, Excerpt, Kind, Statement

# A promise is about a view, and belongs to no block.
PROMISE_HEIGHT = 0
# Promises and proposals are kept for so many rounds of leaders, either side of the current view.
_ROUNDS = 2


class Promises:
    def __init__(self, signer: Signer, misbehaviour: MisbehaviourLog, logged: Iterable[Ballot]) -> None:
        self._signer, self._n = signer, signer.scope.roster.n
        self._misbehaviour = misbehaviour
        self._own = list(logged)
        self._promised: dict[int, dict[CounterRef, Excerpt]] = {}
        self._proposals: dict[int, Proposal] = {}

    def own(self, view: int) -> list[Ballot]:
        """This member's promises that are not yet past."""
        self._own = [ballot for ballot in self._own if ballot.view >= view]
        return self._own

    def owed(self, view: int, unresolved: Iterable[CounterRef] = ()) -> tuple[CounterRef, ...]:
        """What was promised for a view, resolved since or not, so that no proposal can be called censorship."""
        promised = (_ref(said) for ballot in self._own if ballot.view == view for said in ballot.statements)
        return tuple(dict.fromkeys([*promised, *unresolved]))[:MAX_COUNTERS]

    def promise(self, view: int, unresolved: Iterable[CounterRef]) -> Ballot | None:
        new = self.owed(view, unresolved)[len(self.owed(view)) :]
        if not new:
            return None
        self._own.append(self._signer.sign(PROMISE_HEIGHT, view, (Statement(Kind.WILL_INCLUDE, *ref) for ref in new)))
        return self._own[-1]

    def receive(self, ballot: Ballot, current_view: int) -> None:
        view = ballot.view
        if not (
            abs(view - current_view) <= _ROUNDS * self._n
            and ballot.signer == leader_of(view, self._n)
            and len(ballot.statements) <= MAX_COUNTERS
            and all(said.kind is Kind.WILL_INCLUDE and said.counter for said in ballot.statements)
            and self._signer.scope.accepts(ballot)
        ):
            return
        self._forget_old(current_view)
        promised = self._promised.setdefault(view, {})
        for at, said in enumerate(ballot.statements):
            if len(promised) < MAX_COUNTERS and _ref(said) not in promised:
                promised[_ref(said)] = ballot.excerpt(at)
        self._accuse(view)

    def see(self, proposal: Proposal) -> None:
        self._forget_old(proposal.block.view)
        self._proposals[proposal.block.view] = proposal
        self._accuse(proposal.block.view)

    def named_by(self, block: Block) -> tuple[CounterRef, ...] | None:
        """None if this member never saw the block's counter batch."""
        proposal = self._proposals.get(block.view)
        return proposal.counters if proposal is not None and proposal.block == block else None

    def omitted_by(self, block: Block) -> list[CounterRef]:
        named = self.named_by(block)
        return [] if named is None else sorted(self._promised.get(block.view, {}).keys() - set(named))

    def _accuse(self, view: int) -> None:
        if (proposal := self._proposals.get(view)) is not None and (omitted := self.omitted_by(proposal.block)):
            excerpts = self._promised[view][omitted[0]], proposal.leader.excerpt(Kind.PROPOSE, proposal.block)
            self._misbehaviour.add(Accusation(Offence.CENSORSHIP, excerpts, None, proposal.block, proposal.counters))

    def _forget_old(self, current_view: int) -> None:
        oldest = current_view - _ROUNDS * self._n - 3
        self._promised = {view: kept for view, kept in self._promised.items() if view >= oldest}
        self._proposals = {view: kept for view, kept in self._proposals.items() if view >= oldest}


def _ref(statement: Statement) -> CounterRef:
    return CounterRef(statement.subject, statement.filer or 0, statement.passage or 0)
