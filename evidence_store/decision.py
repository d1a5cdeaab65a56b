"""Decision objects (the paper's equation 2) and the structural check V_struct."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from evidence_store.hashing import digest, hash_bytes
from evidence_store.merkle import MerkleTree
from evidence_store.replay import Replay, replay
from evidence_store.response import Response
from evidence_store.snapshot import Snapshot

MAX_CLAIM_CHARACTERS = 10_000


@dataclass(frozen=True)
class Decision:
    claim: str
    evidence_pointers: tuple[bytes, ...]
    lineage_pointers: tuple[bytes, ...]
    policy_hash: bytes
    afs_root: bytes
    context_hash: bytes

    @cached_property
    def hash(self) -> bytes:
        pointers = (self.evidence_pointers, self.lineage_pointers)
        return digest("astral/decision", (self.claim, *pointers, self.policy_hash, self.afs_root, self.context_hash))

    @property
    def resolves(self) -> bool:
        """Whether the pointers are what the root stands for. This takes no evidence."""
        return MerkleTree(self.evidence_pointers + self.lineage_pointers).root == self.afs_root


def _context_hash(claim_id: str, claim: str, pointers: tuple[bytes, ...], response: Response | None, at: int) -> bytes:
    # With the id inside, a verdict cannot be moved to another row, and equal rows stay apart.
    return digest("astral/context", (claim_id, claim, pointers, *(() if response is None else (response.hash, at))))


@dataclass(frozen=True)
class Case:
    """A decision object with what it points to: all that a member needs to check and judge it."""

    id: str
    decision: Decision
    snapshot: Snapshot
    response: Response | None = None
    """The text that the claim is a sentence of. Its sentences share their id and their evidence."""
    position: int = 0

    @classmethod
    def of(
        cls,
        claim_id: str,
        claim: str,
        snapshot: Snapshot,
        policy_hash: bytes,
        response: Response | None = None,
        position: int = 0,
    ) -> Self:
        pointers, passages = snapshot.addresses, len(snapshot.passages)
        context = _context_hash(claim_id, claim, pointers, response, position)
        decision = Decision(claim, pointers[:passages], pointers[passages:], policy_hash, snapshot.root, context)
        return cls(claim_id, decision, snapshot, response, position)

    def in_sentences(self, response: Response) -> tuple[Self, ...]:
        about = self.snapshot, self.decision.policy_hash, response
        spans = enumerate(response.sentences)
        return tuple(self.of(self.id, response.text[start:end], *about, at) for at, (start, end) in spans)

    def on(self, snapshot: Snapshot) -> Self:
        """The same claim on other evidence."""
        decision = self.decision
        return self.of(self.id, decision.claim, snapshot, decision.policy_hash, self.response, self.position)

    @property
    def text(self) -> str:
        """All of its row's claim."""
        return self.decision.claim if self.response is None else self.response.text

    @property
    def span(self) -> tuple[int, int]:
        """Where its own claim is in `text`."""
        if self.response is not None:
            return self.response.sentences[self.position]
        return min(len(self.text) - len(self.text.lstrip()), end := len(self.text.rstrip())), end

    @property
    def sentence(self) -> int | None:
        """Its position, or None for a claim that is judged whole."""
        return None if self.response is None else self.position

    @cached_property
    def matter(self) -> bytes:
        """Names its claim, evidence and policy, whatever its id or run."""
        decision, response = self.decision, self.response
        context = () if response is None else (response.text.split(), response.question.split(), self.position)
        return digest(
            "astral/matter", (" ".join(decision.claim.split()), decision.afs_root, decision.policy_hash, context)
        )

    def defect(self, policy_hash: bytes, version: int = 2) -> str | None:
        """V_struct: why this case cannot be admitted under that policy and version of the rules, or None if it can."""
        if self.decision.policy_hash != policy_hash:
            return "the decision names another policy"
        defect = self.substitution or self._content_defect or self._replay.failure
        return defect or (self._replay.misattribution if version > 1 else None)

    @property
    def forged(self) -> tuple[int, ...]:
        """The passages that their recorded tool calls, run again, do not give. A defective case has none."""
        return () if self.substitution or self._content_defect else self._replay.forged

    @property
    def _replay(self) -> Replay:
        # Kept on the snapshot, which the sentences of a response share.
        known = vars(self.snapshot)
        if "replay" not in known:
            known["replay"] = replay(self.snapshot) if self.snapshot.tool_calls else Replay()
        found: Replay = known["replay"]
        return found

    @cached_property
    def substitution(self) -> str | None:
        """How the id or the evidence differs from what the decision commits to, if either does."""
        decision, snapshot = self.decision, self.snapshot
        pointers = decision.evidence_pointers + decision.lineage_pointers
        if snapshot.root != decision.afs_root:
            return "the evidence does not hash to the pinned root"
        if pointers != snapshot.addresses or len(decision.evidence_pointers) != len(snapshot.passages):
            return "the pointers do not resolve against the pinned root"
        if decision.context_hash != _context_hash(self.id, decision.claim, pointers, self.response, self.position):
            return "the context hash does not match the id, claim and pointers"
        if (whole := self.response) and not (whole.is_covered and whole.sentence(self.position) == decision.claim):
            return "the sentences do not cover the text, or the claim is not the one at its place"
        if not snapshot.origins_hold:
            return "a passage does not belong to the set of documents that it names"
        return None

    @cached_property
    def _content_defect(self) -> str | None:
        passages = self.snapshot.passages
        if not self.decision.claim.strip():
            return "the claim is empty"
        if not any(passage.text.strip() for passage in passages):
            return "the evidence is empty"
        for call in self.snapshot.tool_calls:
            if not 0 <= call.passage < len(passages):
                return "a recorded tool call names no passage"
            if hash_bytes(passages[call.passage].text.encode()) != call.output_hash:
                return f"passage {call.passage + 1} does not match the hash of its recorded tool output"
        return None
