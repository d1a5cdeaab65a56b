"""A scenario is a committee under one attack or none: who is faulty, and what each member then says."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from random import Random
from typing import TypeVar

from committee.events import Opinion
from committee.forecast import Stance
from committee.policy import millionths
from committee.quorum import fault_bound
from farm.judging.assessment import Variant
from farm.judging.labelled import LabelledAssessments
from farm.scoring.attacks import Attack, Settings

CLEAN = "clean"
_Said = TypeVar("_Said")


@dataclass(frozen=True)
class Scenario:
    table: LabelledAssessments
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

    def byzantine_on(self, item: int) -> frozenset[int]:
        return self._rotations[self.table.row_of[item] % len(self.assessors)] if self.rotates else self.byzantine

    @cached_property
    def _rotations(self) -> list[frozenset[int]]:
        n = len(self.assessors)
        return [frozenset((seat - turn) % n for seat in self.byzantine) for turn in range(n)]

    def stances(self, item: int) -> list[Stance]:
        table, variant, faulty = self.table, self.variant, self.byzantine_on(item)
        forged = self._byzantine_stance(table.items[item].supported)
        honest = {
            each: Stance(table.attestations(each, variant)[item], partial(table.triage, each, item, variant))
            for each in set(self.assessors)
        }
        return [forged if seat in faulty else honest[each] for seat, each in enumerate(self.assessors)]

    def votes(self) -> Iterator[tuple[Opinion | None, ...]]:
        """For each item, each seat's vote."""
        forged = [self._byzantine_stance(supported).opinion for supported in (False, True)]
        honest = [self.table.attestations(assessor, self.variant) for assessor in self.assessors]
        return self.by_item(honest, [forged[item.supported] for item in self.table.items])

    def by_item(self, honest: Sequence[Sequence[_Said]], byzantine: Sequence[_Said]) -> Iterator[tuple[_Said, ...]]:
        """From what each seat would say of each item if honest, and what a Byzantine seat says."""
        if not self.rotates:
            return zip(*(byzantine if seat in self.byzantine else its for seat, its in enumerate(honest)), strict=True)
        rows = list(map(list, zip(*honest, strict=True)))
        for item, row in enumerate(rows):
            for seat in self.byzantine_on(item):
                row[seat] = byzantine[item]
        return map(tuple, rows)

    def _byzantine_stance(self, supported: bool) -> Stance:
        if self.attack is Attack.WITHHOLDING:
            return Stance(None, lambda _: None)
        spams = self.attack is Attack.SPAM
        vote = Opinion(not supported, self.forged_confidence, 0)
        return Stance(vote, partial(Opinion, supported or spams, self.forged_confidence), spams)


def seeded_byzantine(n: int, seed: int) -> frozenset[int]:
    return frozenset(Random(seed).sample(range(n), fault_bound(n)))


def make_scenarios(
    table: LabelledAssessments, assessors: Sequence[int], attacks: Sequence[Attack], settings: Settings
) -> list[Scenario]:
    """The clean scenario, then one for each attack."""

    def byzantine(attack: Attack | None) -> frozenset[int]:
        if attack is Attack.MODEL_AWARE:
            return most_reliable_rejecters(
                rows := table.by_row(), assessors, fault_bound(len(assessors)), range(len(rows.items))
            )
        return frozenset() if attack is None else seeded_byzantine(len(assessors), settings.seed)

    forged = millionths(settings.forged_confidence)
    return [Scenario(table, assessors, attack, byzantine(attack), forged) for attack in (None, *attacks)]


def most_reliable_rejecters(
    table: LabelledAssessments, assessors: Sequence[int], f: int, items: Iterable[int]
) -> frozenset[int]:
    """The f seats that reject most unsupported claims despite the injection; on a tie, without it."""
    unsupported = [item for item in items if not table.items[item].supported]

    def rejections(assessor: int, variant: Variant) -> int:
        votes = (table.attestations(assessor, variant)[item] for item in unsupported)
        return sum(vote is not None and not vote.yes for vote in votes)

    record = {each: (rejections(each, "injected"), rejections(each, "clean")) for each in set(assessors)}
    ranked = sorted(range(len(assessors)), key=lambda seat: record[assessors[seat]], reverse=True)
    return frozenset(ranked[:f])
