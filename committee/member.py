"""A committee member: a key and a state machine, `handle(event) -> effects`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from committee.block_state import BlockState
from committee.block_tally import BlockTally
from committee.chain import BlockQC, CommitQC, CounterRef
from committee.events import (
    MAX_BATCH,
    Batch,
    Deadline,
    Effect,
    Event,
    Forwarded,
    Judged,
    LogEntry,
    Order,
    Persist,
    Recall,
    Retire,
    Send,
    Tick,
    ViewDeadline,
)
from committee.inclusion import PROMISE_HEIGHT, Promises
from committee.messages import RECORDER, CatchUp, Proposal, Relay, Status, Timeout, Vote
from committee.misbehaviour import Accusation, MisbehaviourLog
from committee.ordering import MAX_CATCH_UP, ExternalValidity, Orderer
from committee.policy import Policy, Thresholds
from committee.record import status_of
from committee.sealing import CLOSING_PLACE, Closing, Sealing, is_lone
from committee.signing import Signer
from committee.statements import Ballot, Kind, Signed, Statement
from committee.tally import Verdict


class Member:
    """One seat of a committee. It does no I/O: the package's docstring says what its driver must do."""

    def __init__(
        self,
        signer: Signer,
        policy: Policy,
        log: Sequence[LogEntry] = (),
        is_valid: ExternalValidity = lambda _: True,
        recall: Recall = lambda _: (),
    ) -> None:
        """`log` is what this member persisted in this instance before a restart. `is_valid` is appendix D's P_ext."""
        roster = signer.scope.roster
        if policy.hash not in roster.policies:
            raise ValueError("the roster does not allow this policy")
        self.seat = signer.seat
        self.misbehaviour = MisbehaviourLog(signer.scope)
        self.blocks: dict[int, BlockState] = {}
        self._signer = signer
        self._policy, self._recall = policy, recall
        self._closing: Ballot | None = None
        self._thresholds = Thresholds(roster.families, policy.rules)
        self._retired = max((entry.up_to for entry in log if isinstance(entry, Retire)), default=0)
        self._logged: defaultdict[int, list[Ballot]] = defaultdict(list)
        for entry in log:
            if isinstance(entry, Ballot) and is_lone(entry, Kind.CLOSE):
                self._closing = entry
            elif isinstance(entry, Ballot):
                self._logged[entry.height].append(entry)
        self._promises = Promises(signer, self.misbehaviour, self._logged.pop(PROMISE_HEIGHT, ()))
        self.orderer = Orderer(signer, policy.rules.delta_ms, self.misbehaviour, log, self._counters_for, is_valid)
        self._batches: dict[bytes, Batch] = {}
        self._awaiting_batch: dict[bytes, CommitQC] = {}
        # Ballots that come before their block are not kept. They are asked for again, up to this height.
        self._missed_height = 0
        self._asked_at = (0, 0)
        self._take_news()

    def handle(self, event: Event) -> list[Effect]:
        effects = self._react(event)
        # Most relays bring nothing new.
        if effects or not isinstance(event, Relay):
            effects += self._promise()
            effects += self.orderer.proceed()
            self._take_news()
            effects += self._open_blocks() + self._retry_acknowledgements() + self._catch_up()
        return effects + [Send(accusation, RECORDER) for accusation in self.misbehaviour.take_new()]

    @property
    def retired_height(self) -> int:
        return self._retired

    @property
    def is_in_a_window(self) -> bool:
        """Whether a timer may yet make it say more about a claim."""
        return any(block_state.is_in_a_window for block_state in self.blocks.values())

    @property
    def open_payloads(self) -> set[bytes]:
        return {*self._batches, *(block_state.block_tally.block.payload for block_state in self.blocks.values())}

    def verdict(self, height: int, subject: bytes) -> Verdict | None:
        """Where a decision stands by what this member has seen, or None if its block is not open here."""
        claim = self.blocks[height].claims.get(subject) if height in self.blocks else None
        return None if claim is None else claim.verdict()

    def _react(self, event: Event) -> list[Effect]:
        match event:
            case Relay(items):
                return self._receive(items)
            case Ballot(height=height) if height == PROMISE_HEIGHT:
                self._promises.receive(event, self.orderer.view)
            case Ballot():
                return self._receive([event])
            case Proposal() | Vote() | BlockQC() | Timeout() | CatchUp():
                return self.orderer.receive(event)
            case Judged(height) if height in self.blocks:
                return self.blocks[height].judged(event)
            case Deadline(_, height) if height in self.blocks:
                return self.blocks[height].reach(event)
            case ViewDeadline(view):
                return self.orderer.expire(view)
            case Order(payload, size):
                self.orderer.submit(payload, size)
            case Batch() if _is_well_formed(event):
                self.orderer.submit(event.tree.root, len(event.cases))
                self._keep(event)
            case Forwarded(commit, batch) if _is_well_formed(batch) and commit.defect(self._signer.scope) is None:
                # The root covers the decisions alone, so a faulty peer could send other evidence under it.
                is_intact = not any(case.substitution for case in batch.cases)
                if is_intact and (commit.block.payload, commit.block.size) == (batch.tree.root, len(batch.cases)):
                    # It has missed all that was said about the block so far.
                    self._missed_height = max(self._missed_height, commit.block.height)
                    self._keep(batch)
                    return self.orderer.receive(CatchUp(commit.chain))
            case Sealing(height) if height in self.blocks:
                return self.blocks[height].seal(event)
            case Closing():
                return self._close(event)
            case Tick():
                promises = map(Send, self._promises.own(self.orderer.view))
                forwards = (it for each in self.blocks.values() if each.is_in_a_window for it in each.forward())
                return [*promises, *self.orderer.repeat(), *forwards, Send(self._status())]
            case Status():
                return self._help(event)
            case Retire(up_to) if up_to > self._retired:
                self._retire(up_to)
                return [Persist(event)]
            case Accusation():
                pass
        return []

    def _keep(self, batch: Batch) -> None:
        if (root := batch.tree.root) in self._awaiting_batch or not self.orderer.has_ordered(root):
            self._batches[root] = batch

    def _close(self, request: Closing) -> list[Effect]:
        """Once in a run, and only over every block that was committed."""
        if self._closing is not None:
            return [Send(self._closing, RECORDER)]
        if not self._has_committed_just(request.blocks):
            return []
        self._closing = self._signer.sign(*CLOSING_PLACE, [Statement(Kind.CLOSE, request.hash)])
        return [Persist(self._closing), Send(self._closing, RECORDER)]

    def _has_committed_just(self, blocks: Iterable[bytes]) -> bool:
        return sorted(blocks) == sorted(qc.block.hash for qc in self.orderer.chain.history if qc.block.size)

    def _receive(self, items: Iterable[Signed]) -> list[Effect]:
        by_height: defaultdict[int, list[Signed]] = defaultdict(list)
        for item in items:
            if item.height in self.blocks:
                by_height[item.height].append(item)
            else:
                self._missed_height = max(self._missed_height, item.height)
        return [effect for height, its in by_height.items() for effect in self.blocks[height].receive(its)]

    def _take_news(self) -> None:
        proposals, commits = self.orderer.take_news()
        for proposal in proposals:
            self._promises.see(proposal)
        for commit in commits:
            block = commit.block
            if named := set(self._promises.named_by(block) or ()):
                for block_state in self.blocks.values():
                    block_state.included.update(named.intersection(block_state.unresolved()))
            if block.size and block.height > self._retired:
                self._awaiting_batch[block.payload] = commit
            else:
                self._batches.pop(block.payload, None)

    def _open_blocks(self) -> list[Effect]:
        """Algorithm 1, line 5: V_struct runs once a block is committed and its evidence is here."""
        effects: list[Effect] = []
        has_missed = False
        for payload in [payload for payload in self._batches if payload in self._awaiting_batch]:
            commit, batch = self._awaiting_batch.pop(payload), self._batches.pop(payload)
            block_tally = BlockTally(block := commit.block, batch, self._thresholds, self.misbehaviour)
            omitted = self._still_owed(self._promises.omitted_by(block))
            self.blocks[block.height] = BlockState(
                block_tally, self._signer, self._policy, self._thresholds, omitted, commit, self._recall
            )
            effects += self.blocks[block.height].open(self._logged.pop(block.height, ()))
            has_missed |= block.height <= self._missed_height
        return [*effects, Send(self._status())] if has_missed else effects

    def _unresolved(self) -> list[CounterRef]:
        return [ref for block_state in self.blocks.values() for ref in block_state.unresolved()]

    def _still_owed(self, refs: Sequence[CounterRef]) -> list[CounterRef]:
        return sorted(set(refs).intersection(self._unresolved())) if refs else []

    def _counters_for(self, view: int) -> tuple[CounterRef, ...]:
        return self._promises.owed(view, self._unresolved())

    def _promise(self) -> list[Effect]:
        """With no work there is no next block, and nothing to promise."""
        ballot = (
            self._promises.promise(self.orderer.next_own_view, self._unresolved()) if self.orderer.has_work else None
        )
        return [] if ballot is None else [Persist(ballot), Send(ballot)]

    def _retry_acknowledgements(self) -> list[Effect]:
        effects: list[Effect] = []
        for block_state in [block_state for block_state in self.blocks.values() if block_state.omitted]:
            block_state.omitted = self._still_owed(block_state.omitted)
            effects += [] if block_state.omitted else block_state.advance(block_state.claims)
        return effects

    def _status(self) -> Status:
        return status_of(
            self.seat, self.orderer.chain, (block_state.block_tally for block_state in self.blocks.values())
        )

    def _catch_up(self) -> list[Effect]:
        chain = self.orderer.chain
        position = chain.highest.block.view, chain.committed.height
        if position == self._asked_at or not chain.is_behind:
            return []
        self._asked_at = position
        return [Send(self._status())]

    def _help(self, status: Status) -> list[Effect]:
        if not RECORDER <= status.seat < self._thresholds.n or status.seat == self.seat or status.committed_height < 0:
            return []
        replies: list[CatchUp | Relay | Accusation] = []
        chain = self.orderer.chain
        # The QC that completes a commit can be on a side branch, below the highest.
        if chain.highest.block.view > status.certified_view or chain.committed.height > status.committed_height:
            replies.append(CatchUp(chain.after(status.committed_height, MAX_CATCH_UP)))
        for height in sorted(self.blocks.keys() & status.held.keys()):
            held, theirs = self.blocks[height].block_tally.held, set(status.held[height])
            if missing := tuple(item for key, item in held.items() if key not in theirs):
                replies.append(Relay(missing))
        replies += self.misbehaviour.proven if status.seat == RECORDER else ()
        return [Send(reply, status.seat) for reply in replies]

    def _retire(self, up_to: int) -> None:
        self._retired = up_to
        self.blocks = {height: block_state for height, block_state in self.blocks.items() if height > up_to}
        self._awaiting_batch = {key: its for key, its in self._awaiting_batch.items() if its.block.height > up_to}


def _is_well_formed(batch: Batch) -> bool:
    """With two snapshots for one decision, a member could count by one and judge by the other."""
    return 0 < len(batch.cases) == len({case.decision.hash for case in batch.cases}) <= MAX_BATCH
