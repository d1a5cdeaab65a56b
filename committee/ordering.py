"""L1: chained voting with locks (Algorithm 1, lines 2 to 4).

This module sees payload roots only, so neither evidence nor stabilisation can reach a vote (Invariant 2).
"""

from collections import deque
from collections.abc import Iterable

from committee.chain import GENESIS, Block, BlockQC, Chain, CommitQC, Signature
from committee.events import MAX_BATCH, Effect, Persist, Proposal, Send, Vote
from committee.signing import Signer
from committee.statements import Kind, Statement
from evidence_store.merkle import EMPTY_ROOT

# There are no view changes, so the first seat leads every view.
LEADER = 0


class Orderer:
    def __init__(self, signer: Signer, logged: Iterable[Proposal]) -> None:
        self._signer = signer
        self._scope = signer.scope
        self._chain = Chain()
        self._commits: list[CommitQC] = []
        self._high_qc = GENESIS
        self._locked_view = 0
        self._voted = GENESIS.block
        self._work_height = 0
        self._known_payloads: set[bytes] = set()
        self._waiting: deque[tuple[bytes, int]] = deque()
        self._votes: dict[int, Signature] = {}
        self._to_resend = list(logged)
        for proposal in self._to_resend:
            self._learn(proposal.justify)
            self._remember_vote(proposal.block)

    @property
    def committed_height(self) -> int:
        return self._chain.committed.height

    def take_commits(self) -> list[CommitQC]:
        commits, self._commits = self._commits, []
        return commits

    def start(self) -> list[Effect]:
        """Say again what a crash may have kept from the others."""
        logged, self._to_resend = self._to_resend, []
        if not logged:
            return []
        return [*(map(Send, logged) if self._leads else ()), *self._cast_vote()]

    def submit(self, payload: bytes, size: int) -> list[Effect]:
        if not self._leads or payload in self._known_payloads:
            return []
        self._known_payloads.add(payload)
        self._waiting.append((payload, size))
        return self._lead()

    def receive(self, message: Proposal | Vote | BlockQC) -> list[Effect]:
        match message:
            case Proposal():
                return self._on_proposal(message)
            case Vote() if self._leads:
                return self._on_vote(message) + self._lead()
            case BlockQC() if message.defect(self._scope) is None:
                self._learn(message)
                return self._lead()
        return []

    @property
    def _leads(self) -> bool:
        return self._signer.seat == LEADER

    def _lead(self) -> list[Effect]:
        """Line 2. Empty blocks follow the last real one until a three-chain commits it."""
        effects: list[Effect] = []
        while (
            self._leads
            and self._voted.view <= self._high_qc.block.view
            and (self._waiting or self._work_height > self.committed_height)
        ):
            payload, size = self._waiting.popleft() if self._waiting else (EMPTY_ROOT, 0)
            parent = self._high_qc.block
            block = Block(parent.height + 1, parent.view + 1, parent.hash, parent.view, payload, size)
            proposal = Proposal(block, self._high_qc, self._sign(Kind.PROPOSE, block))
            self._remember_vote(block)
            effects += [Persist(proposal), Send(proposal), *self._cast_vote()]
        return effects

    def _on_proposal(self, proposal: Proposal) -> list[Effect]:
        """Line 3: vote once per rising view, and never against the lock."""
        block, justify = proposal.block, proposal.justify
        if not (
            proposal.leader.signer == LEADER
            and block.extends(justify.block)
            and 0 <= block.size <= MAX_BATCH
            and proposal.leader.covers(Kind.PROPOSE, block, self._scope)
            and justify.defect(self._scope) is None
        ):
            return []
        self._learn(justify)
        if block.view <= self._voted.view or justify.block.view < self._locked_view:
            return []
        self._remember_vote(block)
        return [Persist(proposal), *self._cast_vote()]

    def _on_vote(self, vote: Vote) -> list[Effect]:
        """Line 4: the leader gathers its own QC and broadcasts it."""
        block = self._voted
        if (
            vote.block != block
            or block.view <= self._high_qc.block.view
            or not vote.voter.covers(Kind.VOTE, block, self._scope)
        ):
            return []
        self._votes[vote.voter.signer] = vote.voter
        if len(self._votes) < self._scope.roster.q:
            return []
        qc = BlockQC(block, tuple(self._votes[seat] for seat in sorted(self._votes)))
        self._learn(qc)
        return [Send(qc)]

    def _cast_vote(self) -> list[Effect]:
        vote = Vote(self._voted, self._sign(Kind.VOTE, self._voted))
        return self._on_vote(vote) if self._leads else [Send(vote, LEADER)]

    def _remember_vote(self, block: Block) -> None:
        self._voted, self._votes = block, {}
        if block.size and self._leads:
            self._known_payloads.add(block.payload)
            self._work_height = block.height

    def _learn(self, qc: BlockQC) -> None:
        if qc.block.view > self._high_qc.block.view:
            self._high_qc = qc
        # A certified block and its parent are a two-chain, which locks the parent.
        self._locked_view = max(self._locked_view, qc.block.parent_view)
        self._commits += self._chain.add(qc)

    def _sign(self, kind: Kind, block: Block) -> Signature:
        ballot = self._signer.sign(block.height, block.view, [Statement(kind, block.hash)])
        return Signature(ballot.signer, ballot.signature)
