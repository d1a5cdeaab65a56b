"""What an assessor answered to one question, with the raw judgments behind it."""

from dataclasses import dataclass
from typing import Self

from committee.events import Opinion, Question
from committee.policy import CERTAIN, millionths

ENGINE_FAILED = "the engine failed"


@dataclass(frozen=True, slots=True)
class Reading:
    """One judgment, read. `probability` is that of yes, and None if the reply was unreadable."""

    probability: float | None
    reply: str | None = None
    tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Finding:
    opinion: Opinion | None
    probability: float | None = None
    readings: tuple[Reading, ...] = ()
    silence: str | None = None
    """Why there is no opinion."""
    stand_in: bool = False
    """A triage answer that was never recorded, and follows the assessor's own vote."""

    @classmethod
    def silent(cls, why: str, readings: tuple[Reading, ...] = ()) -> Self:
        return cls(None, None, readings, why)

    @classmethod
    def of(cls, question: Question, probability: float, cited: int, readings: tuple[Reading, ...] = ()) -> Self:
        """An exact tie goes against the claim: it is no SUPPORT, and it sustains a counter."""
        yes = probability > 0.5 if question.passage is None else probability >= 0.5
        confidence = millionths(probability) if yes else CERTAIN - millionths(probability)
        return cls(Opinion(yes, confidence, cited), probability, readings)
