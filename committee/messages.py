"""What members send each other."""

from dataclasses import dataclass

from committee.chain import Block, BlockQC, CounterRef, Signature
from committee.misbehaviour import Accusation
from committee.statements import Ballot, Signed

# Whoever keeps the record is addressed as this seat.
RECORDER = -1


@dataclass(frozen=True)
class Proposal:
    block: Block
    justify: BlockQC
    leader: Signature
    counters: tuple[CounterRef, ...] = ()


@dataclass(frozen=True)
class Vote:
    block: Block
    voter: Signature


@dataclass(frozen=True)
class Timeout:
    """The sender votes in no view up to this one."""

    view: int
    sender: Signature
    highest: BlockQC


@dataclass(frozen=True)
class Relay:
    """Ballots passed on, whole or in part. Their signatures speak for them, whoever sends them."""

    items: tuple[Signed, ...]


@dataclass(frozen=True)
class Status:
    """What the sender holds, so that others can send it the rest."""

    seat: int
    committed_height: int
    certified_view: int
    """Of its highest QC, or 0 while blocks before that one are missing."""
    held: dict[int, tuple[bytes, ...]]
    """By the height of each block that it has open: the ids of its ballots and excerpts."""


@dataclass(frozen=True)
class CatchUp:
    certified: tuple[BlockQC, ...]


Ordering = Proposal | Vote | BlockQC | Timeout | CatchUp
Message = Ordering | Ballot | Relay | Status | Accusation
