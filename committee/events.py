"""All that reaches a member (events), and all that it can ask of its driver (effects)."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from committee.chain import BlockQC, CommitQC
from committee.messages import Message, Proposal
from committee.sealing import Closing, Sealing
from committee.statements import Ballot, Finding, Grounds, Span
from evidence_store.decision import Case
from evidence_store.merkle import MerkleTree

MAX_BATCH = 1024


@dataclass(frozen=True)
class Batch:
    """Cases to order as one block. Whoever sends it, members check every case."""

    cases: tuple[Case, ...]

    @cached_property
    def tree(self) -> MerkleTree:
        return MerkleTree(case.decision.hash for case in self.cases)


@dataclass(frozen=True)
class Forwarded:
    """A committed block with its cases, for a member that the coordinator may have left out."""

    commit: CommitQC
    batch: Batch


@dataclass(frozen=True)
class Order:
    """Asks for a batch to be ordered, ahead of its evidence. A `Batch` asks the same by itself."""

    payload: bytes
    size: int


@dataclass(frozen=True, slots=True)
class Question:
    """Attestation: is the claim supported? With `passage`, triage: does a counter citing it hold?"""

    case: Case
    passage: int | None = None

    @property
    def claim(self) -> str:
        return self.case.decision.claim


@dataclass(frozen=True, slots=True)
class Opinion:
    """V_infer's answer: yes is SUPPORT in attestation and SUSTAIN in triage. Confidence is in millionths."""

    yes: bool
    confidence: int
    passage: int
    set_aside: tuple[Span, ...] = ()
    grounds: Grounds | None = None

    @property
    def objects(self) -> bool:
        """Whether an attestation files a counter. A FAIL that gives no grounds is taken as a contradiction."""
        return not self.yes and (self.grounds is None or self.grounds.finding is Finding.CONTRADICTED)


Answer = Opinion | Finding | None
"""A finding says why the member does not weigh the claim. None stands for a model that gave no usable answer."""


@dataclass(frozen=True)
class Judged:
    """Answers to a `Judge`."""

    height: int
    answers: tuple[tuple[Question, Answer], ...]


class Moment(IntEnum):
    """Of a claim's challenge window."""

    OPEN = 0
    CUT_OFF = 1
    """W − Δ"""
    WINDOW_END = 2
    GRACE_END = 3
    """W + Δ"""
    ARBITRATION_END = 4
    """W + T_arb"""


@dataclass(frozen=True)
class Deadline:
    moment: Moment
    height: int
    subjects: tuple[bytes, ...]


@dataclass(frozen=True)
class ViewDeadline:
    view: int


@dataclass(frozen=True)
class Tick:
    """Messages may have been lost. A driver gives one at the start, and on a real network every so often."""


@dataclass(frozen=True)
class Retire:
    """Blocks up to this height are finished with: forget their claims, and sign no more for them."""

    up_to: int


Timer = Deadline | ViewDeadline
Event = Tick | Order | Batch | Forwarded | Message | Judged | Timer | Sealing | Closing | Retire
LogEntry = Proposal | BlockQC | Ballot | Retire


@dataclass(frozen=True)
class Persist:
    """The entry must be on disk before any later `Send` leaves."""

    entry: LogEntry


@dataclass(frozen=True)
class Send:
    """To one seat, or with none given, to every other member and to whoever keeps the record."""

    message: Message
    to: int | None = None


@dataclass(frozen=True)
class Forward:
    """Only for a member that has its own way to these seats."""

    block: Forwarded
    to: tuple[int, ...]


@dataclass(frozen=True)
class Remember:
    """From now on, in any run, this member's `Recall` must know these matters."""

    matters: tuple[bytes, ...]


Recall = Callable[[Sequence[bytes]], Container[bytes]]
"""Of these matters, those on which the member has seen a counter sustained."""


@dataclass(frozen=True)
class Judge:
    height: int
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class SetTimer:
    after_ms: int
    deadline: Timer


Effect = Persist | Remember | Send | Forward | Judge | SetTimer
