"""Who sits on a committee. An audit trusts this and nothing else."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from committee.codec import UNLESS_NONE, Document
from committee.quorum import fault_bound, quorum_size
from evidence_store.hashing import digest

MAX_SEATS = 128


class Seat(BaseModel):
    model_config = Document.model_config

    name: str
    public_key: Annotated[bytes, Field(min_length=32, max_length=32)]
    operator: str
    family: str
    engine: str
    model: str | None = None
    revision: str | None = None
    precision: str | None = None
    context: int | None = None
    calibration: bytes | None = None
    """The hash of the curve that turns this member's raw probabilities into confidences."""
    adapter: Annotated[bytes | None, UNLESS_NONE] = None
    """The hash of the file that reads its model's answer."""
    settings: Annotated[str | None, UNLESS_NONE] = None
    """As JSON: the other keys of its entry that shape its answers."""
    url: str | None = None
    """Where it is served, and where the other served members send to it."""


class Roster(Document):
    format: str = "astral-roster"
    version: int = 1
    """It is 2 only where a seat has an adapter or settings, so that other rosters keep their hashes."""
    members: Annotated[tuple[Seat, ...], Field(min_length=1, max_length=MAX_SEATS)]
    policies: tuple[bytes, ...]
    """Hashes of the policies that these members may decide under."""

    @model_validator(mode="after")
    def _members_are_distinct(self) -> Self:
        if len(self.seat_of) < self.n:
            raise ValueError("two members share a public key")
        if len({member.name for member in self.members}) < self.n:
            raise ValueError("two members share a name")
        return self

    @cached_property
    def hash(self) -> bytes:
        return digest("astral/roster", self.model_dump())

    @cached_property
    def seat_of(self) -> dict[bytes, int]:
        return {member.public_key: seat for seat, member in enumerate(self.members)}

    @property
    def families(self) -> list[str]:
        return [member.family for member in self.members]

    @property
    def largest_holding(self) -> tuple[str, int]:
        """The operator with the most seats, and how many. With more than f, it can break every guarantee."""
        return Counter(member.operator.strip().casefold() for member in self.members).most_common(1)[0]

    @property
    def n(self) -> int:
        return len(self.members)

    @property
    def f(self) -> int:
        return fault_bound(self.n)

    @property
    def q(self) -> int:
        return quorum_size(self.n)
