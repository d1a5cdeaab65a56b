"""All that reaches a member (events), and all that it can ask of its driver (effects)."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from committee.chain import Block, BlockQC, Signature
from committee.statements import Ballot, Span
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
class Proposal:
    block: Block
    justify: BlockQC
    leader: Signature


@dataclass(frozen=True)
class Vote:
    block: Block
    voter: Signature


Message = Proposal | Vote | BlockQC | Ballot


@dataclass(frozen=True, slots=True)
class Question:
    """Attestation: is the claim supported? With `passage`, triage: does a counter citing it hold?"""

    case: Case
    passage: int | None = None


@dataclass(frozen=True, slots=True)
class Opinion:
    """V_infer's answer: yes is SUPPORT in attestation and SUSTAIN in triage. Confidence is in millionths."""

    yes: bool
    confidence: int
    passage: int
    set_aside: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Judged:
    """Answers to a `Judge`. None stands for a model that gave no usable answer."""

    height: int
    answers: tuple[tuple[Question, Opinion | None], ...]


class Moment(Enum):
    CUT_OFF = "cut-off"
    WINDOW_END = "window end"


@dataclass(frozen=True)
class Deadline:
    moment: Moment
    height: int
    subjects: tuple[bytes, ...]


@dataclass(frozen=True)
class Start:
    """The member is connected, for the first time or after a restart."""


@dataclass(frozen=True)
class Retire:
    """Blocks up to this height are finished with: forget their claims, and sign no more for them."""

    up_to: int


Event = Start | Batch | Message | Judged | Deadline | Retire
LogEntry = Proposal | Ballot | Retire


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
class Judge:
    height: int
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class SetTimer:
    after_ms: int
    deadline: Deadline


Effect = Persist | Send | Judge | SetTimer
