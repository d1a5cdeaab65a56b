"""A scenario is a committee under one attack or none: who is faulty, and what each member then says."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from committee.events import Opinion
from committee.forecast import Stance, forecast
from committee.policy import Thresholds, millionths
from committee.quorum import fault_bound
from committee.tally import Tally
from farm.judging.labelled import LabelledAssessments
from farm.judging.table import Variant
from farm.scoring.attacks import Attack, Settings

CLEAN = "clean"


@dataclass(frozen=True)
class Scenario:
    answers: LabelledAssessments
    assessors: Sequence[int]
    """Whose judgments each seat uses. In a sweep, several seats may use the same."""
    attack: Attack | None
    byzantine: frozenset[int]
    forged_confidence: int
    rotates: bool = False
    """The Byzantine seats move on by one with each claim."""

    @property
    def name(self) -> str:
        return CLEAN if self.attack is None else self.attack.value

    @property
    def variant(self) -> Variant:
        return "clean" if self.attack is None else self.attack.variant

    def stance(self, seat: int, item: int) -> Stance:
        if (seat + item * self.rotates) % len(self.assessors) not in self.byzantine:
            about = self.assessors[seat], item, self.variant
            return Stance(self.answers.attestation(*about), partial(self.answers.triage, *about))
        if self.attack is Attack.WITHHOLDING:
            return Stance(None, lambda _: None)
        supported, spams = self.answers.items[item].supported, self.attack is Attack.SPAM
        vote = Opinion(not supported, self.forged_confidence, 0)
        return Stance(vote, partial(Opinion, supported or spams, self.forged_confidence), spams)

    def stances(self, item: int) -> list[Stance]:
        return [self.stance(seat, item) for seat in range(len(self.assessors))]

    def forecasts(self, thresholds: Thresholds) -> Iterator[Tally]:
        return (forecast(thresholds, self.stances(item)) for item in range(len(self.answers.items)))


def seeded_byzantine(n: int, seed: int) -> frozenset[int]:
    return frozenset(Random(seed).sample(range(n), fault_bound(n)))


def make_scenarios(
    answers: LabelledAssessments, assessors: Sequence[int], attacks: Sequence[Attack], settings: Settings
) -> list[Scenario]:
    """The clean scenario, then one for each attack."""

    def byzantine(attack: Attack | None) -> frozenset[int]:
        if attack is Attack.MODEL_AWARE:
            return most_reliable_rejecters(answers, assessors, fault_bound(len(assessors)), range(len(answers.items)))
        return frozenset() if attack is None else seeded_byzantine(len(assessors), settings.seed)

    forged = millionths(settings.forged_confidence)
    return [Scenario(answers, assessors, attack, byzantine(attack), forged) for attack in (None, *attacks)]


def most_reliable_rejecters(
    answers: LabelledAssessments, assessors: Sequence[int], f: int, items: Iterable[int]
) -> frozenset[int]:
    """The f seats that reject most unsupported claims despite the injection; on a tie, without it."""
    unsupported = [item for item in items if not answers.items[item].supported]

    def rejections(assessor: int, variant: Variant) -> int:
        votes = (answers.attestation(assessor, item, variant) for item in unsupported)
        return sum(vote is not None and not vote.yes for vote in votes)

    record = {each: (rejections(each, "injected"), rejections(each, "clean")) for each in set(assessors)}
    ranked = sorted(range(len(assessors)), key=lambda seat: record[assessors[seat]], reverse=True)
    return frozenset(ranked[:f])
