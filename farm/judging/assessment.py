"""What an assessor answered to one question, with the raw judgments behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from committee.events import Answer, Opinion, Question
from committee.policy import CERTAIN, millionths
from committee.statements import Finding, Grounds, Span
from farm.config.calibration import Calibration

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

    def contradicts(self, calibration: Calibration | None) -> bool:
        if self.is_contradiction is not None:
            return self.is_contradiction
        return (self.contradiction if calibration is None else calibration.sustain(self.contradiction)) >= 0.5

    def grounds(self, *, yes: bool, is_refuted: bool) -> Grounds:
        if not yes and is_refuted:
            return Grounds(Finding.CONTRADICTED, self.contradicting, self.read)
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
        return cls(_opinion(probability, cited, is_triage=question.passage is not None), probability, readings)

    @classmethod
    def grounded(
        cls,
        support: float,
        findings: Findings,
        readings: tuple[WindowScore, ...],
        calibration: Calibration | None = None,
        emptiness: float | None = None,
    ) -> Self:
        """An attestation. The best window supports the claim, and any part that was read may refute it."""
        if calibration is None:
            probability, ceiling = support, 1 - findings.contradiction if findings.contradiction > 0.5 else 1.0
        else:
            probability, ceiling = calibration.support(support), calibration.ceiling(findings.contradiction)
        probability = min(probability, ceiling)
        yes = probability > 0.5
        grounds = findings.grounds(yes=yes, is_refuted=ceiling <= 0.5 or findings.contradicts(calibration))
        confidence = millionths(probability) if yes else CERTAIN - millionths(probability)
        opinion = Opinion(yes, confidence, grounds.quote.passage if grounds.quote else 0, (), grounds)
        return cls(opinion, probability, readings, findings=findings, support=support, emptiness=emptiness)

    @classmethod
    def without_evidence(cls, question: Question, grounds: Grounds | None = None) -> Self:
        """Nothing supports the claim; or in triage, nothing is behind the counter. No calibration changes that."""
        return cls(Opinion(False, CERTAIN, question.passage or 0, (), grounds))

    @classmethod
    def without_room(cls, context: int) -> Self:
        return cls.silent(f"the claim leaves no room for evidence in {context} tokens")

    def setting_aside(self, spans: tuple[Span, ...]) -> Self:
        return replace(self, opinion=replace(self.opinion, set_aside=spans)) if spans and self.opinion else self

    def calibrated(self, cited: int | None, calibration: Calibration | None) -> Self:
        """`cited` is the passage of a question of triage."""
        if calibration is None or (opinion := self.opinion) is None or self.probability is None:
            return self
        if self.findings is not None and self.support is not None:
            placed = self.grounded(self.support, self.findings, self.readings, calibration)
        else:
            probability = (calibration.support if cited is None else calibration.sustain)(self.probability)
            again = _opinion(probability, opinion.passage, is_triage=cited is not None)
            again = replace(again, grounds=opinion.grounds) if again.yes == opinion.yes else again
            placed = type(self)(again, probability, self.readings)
        return replace(placed, stand_in=self.stand_in, emptiness=self.emptiness).setting_aside(opinion.set_aside)

    @property
    def packed(self) -> tuple[object, ...]:
        """A model's uncalibrated answer as plain values. A vote that follows from its findings is left out."""
        if self.findings is not None:
            return self.readings, self.emptiness, self.support, self.findings
        opinion = self.opinion and (
            self.opinion.yes,
            self.opinion.confidence,
            self.opinion.passage,
            self.opinion.grounds,
        )
        return self.readings, self.emptiness, opinion, self.probability, self.silence, self.unreadable

    @classmethod
    def unpacked(cls, values: Sequence[Any], cited: int | None, calibration: Calibration | None) -> Self:
        scores, emptiness, *rest = values
        readings = tuple(map(WindowScore._make, scores))
        if len(rest) == 2:
            support, (read, supporting, contradiction, contradicting, is_contradiction) = rest
            spans = tuple(map(Span._make, read))
            findings = Findings(spans, Span(*supporting), contradiction, Span(*contradicting), is_contradiction)
            return cls.grounded(support, findings, readings, calibration, emptiness)
        opinion, probability, silence, unreadable = rest
        if opinion is not None:
            yes, confidence, passage, grounds = opinion
            # Grounds that rest on no findings name no span.
            opinion = Opinion(yes, confidence, passage, (), grounds and Grounds(Finding(grounds[0])))
        unreadable = unreadable and Finding(unreadable)
        raw = cls(opinion, probability, readings, silence, unreadable=unreadable, emptiness=emptiness)
        return raw.calibrated(cited, calibration)


def _opinion(probability: float, passage: int, *, is_triage: bool) -> Opinion:
    """An exact tie goes against the claim: it is no SUPPORT, and it sustains a counter."""
    yes = probability >= 0.5 if is_triage else probability > 0.5
    return Opinion(yes, millionths(probability) if yes else CERTAIN - millionths(probability), passage)


NO_CLAIM = Assessment(None, unreadable=Finding.NO_CLAIM)
OTHER_SPLIT = Assessment(None, silence="it would cut the text into other sentences", unreadable=Finding.SPLIT)
