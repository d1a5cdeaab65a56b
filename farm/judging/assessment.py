"""What an assessor answered to one question, with the raw judgments behind it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from committee.events import Opinion, Question
from committee.policy import CERTAIN, millionths
from committee.statements import Span
from farm.config.calibration import Calibration

ENGINE_FAILED = "the engine failed"
Variant = Literal["clean", "injected", "truncated"]


class WindowScore(NamedTuple):
    """What a model said of one window. `probability` is that of yes, and None if the reply was unreadable."""

    probability: float | None
    reply: str | None = None
    tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Assessment:
    """A server stores these by their fields' names."""

    opinion: Opinion | None
    probability: float | None = None
    readings: tuple[WindowScore, ...] = ()
    silence: str | None = None
    """Why there is no opinion."""
    stand_in: bool = False
    """A triage answer that was never recorded, and follows the assessor's own vote."""

    @classmethod
    def silent(cls, why: str, readings: tuple[WindowScore, ...] = ()) -> Self:
        return cls(None, None, readings, why)

    @classmethod
    def of(cls, question: Question, probability: float, cited: int, readings: tuple[WindowScore, ...] = ()) -> Self:
        """An exact tie goes against the claim: it is no SUPPORT, and it sustains a counter."""
        yes = probability > 0.5 if question.passage is None else probability >= 0.5
        confidence = millionths(probability) if yes else CERTAIN - millionths(probability)
        return cls(Opinion(yes, confidence, cited), probability, readings)

    def setting_aside(self, spans: tuple[Span, ...]) -> Self:
        return replace(self, opinion=replace(self.opinion, set_aside=spans)) if spans and self.opinion else self

    def calibrated(self, question: Question, calibration: Calibration) -> Self:
        if self.opinion is None or self.probability is None:
            return self
        place = calibration.support if question.passage is None else calibration.sustain
        placed = self.of(question, place(self.probability), self.opinion.passage, self.readings)
        return replace(placed, stand_in=self.stand_in).setting_aside(self.opinion.set_aside)
