"""The part of a policy that the protocol reads, and the hash that commits to all of it."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from committee.quorum import attestation_range, fail_quorum_size, fault_bound, quorum_size
from evidence_store.hashing import digest

CERTAIN = 1_000_000
_Milliseconds = Annotated[int, Field(gt=0, le=86_400_000)]


def millionths(probability: float) -> int:
    """A confidence as it is signed. It rounds down in decimal: 0.7 reaches τ = 0.7, 0.6999999 does not."""
    return int(Decimal(repr(probability)) * CERTAIN)


def family_key(family: str) -> str:
    return family.strip().casefold()


class Rules(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    tau: Annotated[float, Field(gt=0, le=1)]
    k: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None = None
    fail_qc: bool
    diversity: bool
    delta_ms: _Milliseconds
    processing_ms: _Milliseconds
    window_step_ms: _Milliseconds
    window_cap_ms: _Milliseconds
    arbitration_ms: _Milliseconds

    @model_validator(mode="after")
    def _cap_leaves_a_round_trip(self) -> Self:
        if self.window_cap_ms < 2 * self.delta_ms + self.processing_ms:
            raise ValueError("window_cap_ms must be at least twice delta_ms, plus processing_ms")
        return self

    def window_ms(self, view: int) -> int:
        """W(v) = max(2Δ + ε, W0 · v), capped at Wmax."""
        return min(max(2 * self.delta_ms + self.processing_ms, self.window_step_ms * view), self.window_cap_ms)

    def cut_off_ms(self, view: int) -> int:
        return self.window_ms(view) - self.delta_ms


class Policy:
    """π. Beside `rules`, the document says how models are asked; the protocol only commits to that."""

    def __init__(self, document: Mapping[str, JsonValue]) -> None:
        self.document = dict(document)
        self.rules = Rules.model_validate(document.get("rules"))
        self.hash = digest("astral/policy", self.document)


class Thresholds:
    """What each certificate takes, for members of these families under these rules."""

    def __init__(self, families: Sequence[str], rules: Rules) -> None:
        self.n, self.q, allowed = len(families), quorum_size(len(families)), attestation_range(len(families))
        self.f = fault_bound(self.n)
        self.k = self.q if rules.k is None else rules.k
        if self.k not in allowed:
            raise ValueError(f"k is {self.k}, but {self.n} members need k from {allowed[0]} to {allowed[-1]}")
        self.tau = millionths(rules.tau)
        self.unchecked_quorum = fail_quorum_size(self.n, self.k)
        self.fail_quorum = self.unchecked_quorum if rules.fail_qc else None
        self.family_of = tuple(map(family_key, families))
        self.families = min(self.f + 1, len(set(self.family_of))) if rules.diversity else 1
