"""Files and pages that were given as evidence and could not be read, and the mark that they leave in a snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from evidence_store.hashing import digest


@dataclass(frozen=True, slots=True)
class Unread:
    source: str
    """The file, with its pages if only those were left out."""
    reason: str


@dataclass(frozen=True, slots=True)
class Gap:
    """Marks a snapshot as incomplete. It holds only the hash of the list, which every row of a run may share."""

    count: int
    listing: bytes

    @classmethod
    def of(cls, unread: Sequence[Unread]) -> Self:
        return cls(len(unread), digest("astral/unread", [(each.source, each.reason) for each in unread]))

    @property
    def address(self) -> bytes:
        return digest("astral/gap", (self.count, self.listing))
