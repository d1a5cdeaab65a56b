"""A committee member: a key and a state machine, `handle(event) -> effects`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from committee.chain import Block, BlockQC
from committee.events import (
    MAX_BATCH,
    Batch,
    Deadline,
    Effect,
    Event,
    Judge,
    Judged,
    LogEntry,
    Moment,
    Persist,
    Proposal,
    Retire,
    Send,
    SetTimer,
    Start,
    Vote,
)
from committee.hearing import Hearing, Step
from committee.ordering import Orderer
from committee.policy import Policy, Thresholds
from committee.signing import Signer
from committee.statements import Ballot
from committee.tally import Verdict

# Ballots may overtake their block by this many heights before they are dropped.
HORIZON = 64


@dataclass
class _Docket:
    """A committed block, with a hearing for each of its cases that passed V_struct."""

    block: Block
    hearings: dict[bytes, Hearing]


class Member:
    def __init__(self, signer: Signer, policy: Policy, log: Sequence[LogEntry] = ()) -> None:
        """`log` is what this member persisted in this instance before a restart."""
        roster = signer.scope.roster
        if policy.hash not in roster.policies:
            raise ValueError("the roster does not allow this policy")
        self.seat = signer.seat
        self._signer = signer
        self._policy = policy
        self._thresholds = Thresholds(roster.families, policy.rules)
        self._orderer = Orderer(signer, (entry for entry in log if isinstance(entry, Proposal)))
        self._retired = max((entry.up_to for entry in log if isinstance(entry, Retire)), default=0)
        self._batches: dict[bytes, Batch] = {}
        self._awaiting_batch: dict[int, Block] = {}
        self._dockets: dict[int, _Docket] = {}
        # Ballots for blocks that have no docket yet, by height and signer.
        self._early: defaultdict[int, defaultdict[int, list[Ballot]]] = defaultdict(lambda: defaultdict(list))
        self._to_resend = [entry for entry in log if isinstance(entry, Ballot) and entry.height > self._retired]
        for ballot in self._to_resend:
            self._early[ballot.height][self.seat].append(ballot)

    def handle(self, event: Event) -> list[Effect]:
        match event:
            case Start():
                ballots, self._to_resend = self._to_resend, []
                return [*self._orderer.start(), *map(Send, ballots), *self._open_dockets()]
            case Batch():
                return self._on_batch(event) + self._open_dockets()
            case Proposal() | Vote() | BlockQC():
                return self._orderer.receive(event) + self._open_dockets()
            case Ballot():
                return self._on_ballot(event)
            case Judged():
                return self._on_judged(event)
            case Deadline():
                return self._on_deadline(event)
            case Retire():
                return self._on_retire(event)

    def verdict(self, height: int, subject: bytes) -> Verdict | None:
        """Where a decision stands by what this member has seen, if it is hearing it."""
        hearing = self._hearing(height, subject)
        return None if hearing is None else hearing.tally.verdict()

    def _hearing(self, height: int, subject: bytes) -> Hearing | None:
        docket = self._dockets.get(height)
        return None if docket is None else docket.hearings.get(subject)

    def _on_batch(self, batch: Batch) -> list[Effect]:
        if not 0 < len(batch.cases) <= MAX_BATCH:
            return []
        self._batches[batch.tree.root] = batch
        return self._orderer.submit(batch.tree.root, batch.tree.size)

    def _open_dockets(self) -> list[Effect]:
        """Algorithm 1, line 5: V_struct runs once a block is committed and its evidence is here."""
        for commit in self._orderer.take_commits():
            if commit.block.size and commit.block.height > self._retired:
                self._awaiting_batch[commit.block.height] = commit.block
        effects: list[Effect] = []
        for block in list(self._awaiting_batch.values()):
            batch = self._batches.pop(block.payload, None)
            if batch is not None and batch.tree.size == block.size:
                del self._awaiting_batch[block.height]
                effects += self._open_docket(block, batch)
        return effects

    def _open_docket(self, block: Block, batch: Batch) -> list[Effect]:
        hearings = {
            case.decision.hash: Hearing(case, self.seat, self._thresholds)
            for case in batch.cases
            if case.defect(self._policy.hash) is None
        }
        docket = self._dockets[block.height] = _Docket(block, hearings)
        for ballots in self._early.pop(block.height, defaultdict()).values():
            for ballot in ballots:
                self._count(docket, ballot)
        return self._advance(block.height, hearings)

    def _on_ballot(self, ballot: Ballot) -> list[Effect]:
        # An honest member says at most four things on a claim, and two on each member's counter.
        most_statements = MAX_BATCH * (4 + 2 * self._thresholds.n)
        if not (
            self._retired < ballot.height <= self._orderer.committed_height + HORIZON
            and 0 < len(ballot.statements) <= most_statements
            and self._signer.scope.accepts(ballot)
        ):
            return []
        if ballot.height in self._dockets:
            return self._advance(ballot.height, self._count(self._dockets[ballot.height], ballot))
        early = self._early[ballot.height][ballot.signer]
        if ballot not in early and sum(len(held.statements) for held in early) < most_statements:
            early.append(ballot)
        return []

    def _count(self, docket: _Docket, ballot: Ballot) -> list[bytes]:
        """Tally a verified ballot, and return the subjects that it touched."""
        if ballot.view != docket.block.view:
            return []
        for statement in ballot.statements:
            if (hearing := docket.hearings.get(statement.subject)) is None:
                continue
            if ballot.signer == self.seat:
                hearing.remember(statement)
            else:
                hearing.tally.add(ballot.signer, statement)
        return [statement.subject for statement in ballot.statements]

    def _on_judged(self, judged: Judged) -> list[Effect]:
        for question, opinion in judged.answers:
            if hearing := self._hearing(judged.height, question.case.decision.hash):
                hearing.answer(question.passage, opinion)
        return self._advance(judged.height, (question.case.decision.hash for question, _ in judged.answers))

    def _on_deadline(self, deadline: Deadline) -> list[Effect]:
        for subject in deadline.subjects:
            if hearing := self._hearing(deadline.height, subject):
                hearing.reach(deadline.moment)
        return self._advance(deadline.height, deadline.subjects)

    def _on_retire(self, retire: Retire) -> list[Effect]:
        if retire.up_to <= self._retired:
            return []
        self._retired = retire.up_to
        for by_height in (self._dockets, self._early, self._awaiting_batch):
            for height in [height for height in by_height if height <= retire.up_to]:
                del by_height[height]
        return [Persist(retire)]

    def _advance(self, height: int, subjects: Iterable[bytes]) -> list[Effect]:
        step = Step()
        for subject in dict.fromkeys(subjects):
            if hearing := self._hearing(height, subject):
                hearing.advance(step)
        effects: list[Effect] = []
        if step.statements:
            ballot = self._signer.sign(height, self._dockets[height].block.view, step.statements)
            effects += [Persist(ballot), Send(ballot)]
        if step.questions:
            effects.append(Judge(height, tuple(step.questions)))
        if opened := tuple(step.opened):
            rules = self._policy.rules
            effects += [
                SetTimer(rules.window_ms - rules.delta_ms, Deadline(Moment.CUT_OFF, height, opened)),
                SetTimer(rules.window_ms, Deadline(Moment.WINDOW_END, height, opened)),
            ]
        return effects
