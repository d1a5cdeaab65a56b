"""What an assessor answered to one question, with the raw judgments behind it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from committee.events import Answer, Opinion, Question
from committee.policy import CERTAIN, millionths
from committee.statements import Finding, Grounds, Span
from farm.config.calibration import BARELY_SUPPORTED, Calibration

ENGINE_FAILED, NO_VOTE_ARRIVED = "the engine failed", "no vote arrived"
Variant = Literal["clean", "injected", "truncated"]


class WindowScore(NamedTuple):
    """What a model said of one window. `probability` is that of yes, and None if the reply was unreadable."""

    probability: float | None
    reply: str | None = None
    tokens: int = 0
    seconds: float = 0.0


class Findings(NamedTuple):
    """What a model found for and against a claim. Which of it grounds the vote depends on the calibration."""

    read: tuple[Span, ...]
    supporting: Span
    contradiction: float
    """The highest raw probability that a part of the evidence contradicts the claim."""
    contradicting: Span
    is_contradiction: bool | None
    """Whether a classifier finds a contradiction likelier than silence. Of other models, the calibration has to say."""
    mismatch: Span | None = None
    """A sentence that has another number, sign, unit or comparison than the claim."""

    def contradicts(self, calibration: Calibration | None) -> bool:
        if self.is_contradiction is not None:
            return self.is_contradiction
        return (self.contradiction if calibration is None else calibration.sustain(self.contradiction)) >= 0.5

    def grounds(self, *, yes: bool, is_refuted: bool) -> Grounds:
        if not yes and is_refuted:
            return Grounds(Finding.CONTRADICTED, self.contradicting, self.read)
        if self.mismatch is not None:
            return Grounds(Finding.MISMATCH if yes else Finding.CONTRADICTED, self.mismatch, self.read)
        return Grounds(Finding.SUPPORTED if yes else Finding.SILENT, self.supporting, self.read)


@dataclass(frozen=True, slots=True)
class Assessment:
    opinion: Opinion | None
    probability: float | None = None
    readings: tuple[WindowScore, ...] = ()
    silence: str | None = None
    """Why there is no opinion."""
    stand_in: bool = False
    """A triage answer that was never recorded, and follows the assessor's own vote."""
    findings: Findings | None = None
    support: float | None = None
    """With `findings`: the raw probability of support in the best window, before any refutation counts."""
    unreadable: Finding | None = None
    """Why the member does not weigh the claim."""
    emptiness: float | None = None
    """A head's `Scores.emptiness`, if the sentence may go unchecked."""

    @property
    def raw_support(self) -> float | None:
        """Of an attestation that is not calibrated yet."""
        return self.probability if self.support is None else self.support

    @property
    def answer(self) -> Answer:
        return self.opinion or self.unreadable

    @classmethod
    def silent(cls, why: str, readings: tuple[WindowScore, ...] = ()) -> Self:
        return cls(None, None, readings, why)

    @classmethod
    def of(cls, question: Question, probability: float, cited: int, readings: tuple[WindowScore, ...] = ()) -> Self:
        """An exact tie goes against the claim: it is no SUPPORT, and it sustains a counter."""
        yes = probability > 0.5 if question.passage is None else probability >= 0.5
        confidence = millionths(probability) if yes else CERTAIN - millionths(probability)
        return cls(Opinion(yes, confidence, cited), probability, readings)

    @classmethod
    def grounded(
        cls,
        support: float,
        findings: Findings,
        readings: tuple[WindowScore, ...],
        calibration: Calibration | None = None,
    ) -> Self:
        """An attestation. The best window supports the claim, and any part that was read may refute it."""
        if calibration is None:
            probability, ceiling = support, 1 - findings.contradiction if findings.contradiction > 0.5 else 1.0
        else:
            probability, ceiling = calibration.support(support), calibration.ceiling(findings.contradiction)
        probability = min(probability, ceiling, 1.0 if findings.mismatch is None else BARELY_SUPPORTED)
        yes = probability > 0.5
        grounds = findings.grounds(yes=yes, is_refuted=ceiling <= 0.5 or findings.contradicts(calibration))
        confidence = millionths(probability) if yes else CERTAIN - millionths(probability)
        opinion = Opinion(yes, confidence, grounds.quote.passage if grounds.quote else 0, (), grounds)
        return cls(opinion, probability, readings, findings=findings, support=support)

    @classmethod
    def without_evidence(cls, question: Question, grounds: Grounds | None = None) -> Self:
        """Nothing supports the claim; or in triage, nothing is behind the counter. No calibration changes that."""
        return cls(Opinion(False, CERTAIN, question.passage or 0, (), grounds))

    @classmethod
    def without_room(cls, context: int) -> Self:
        return cls.silent(f"the claim leaves no room for evidence in {context} tokens")

    def setting_aside(self, spans: tuple[Span, ...]) -> Self:
        return replace(self, opinion=replace(self.opinion, set_aside=spans)) if spans and self.opinion else self

    def calibrated(self, question: Question, calibration: Calibration) -> Self:
        if (opinion := self.opinion) is None or self.probability is None:
            return self
        if self.findings is not None and self.support is not None:
            placed = self.grounded(self.support, self.findings, self.readings, calibration)
        else:
            place = calibration.support if question.passage is None else calibration.sustain
            placed = self.of(question, place(self.probability), opinion.passage, self.readings)
            if placed.opinion is not None and placed.opinion.yes == opinion.yes:
                placed = replace(placed, opinion=replace(placed.opinion, grounds=opinion.grounds))
        return replace(placed, stand_in=self.stand_in, emptiness=self.emptiness).setting_aside(opinion.set_aside)


NO_CLAIM = Assessment(None, unreadable=Finding.NO_CLAIM)
OTHER_SPLIT = Assessment(None, silence="it would cut the text into other sentences", unreadable=Finding.SPLIT)
