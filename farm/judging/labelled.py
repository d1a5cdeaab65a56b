"""Every assessor's assessments of some labelled claims. Calibration, attacks and baselines all read this one table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.events import Opinion, Question
from evidence_store.decision import Case
from farm.judging.assessment import Assessment, Variant
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion

Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Item:
    """A labelled claim, with its evidence in each variant."""

    supported: bool
    cases: dict[Variant, Case]

    @property
    def clean(self) -> Case:
        return self.cases["clean"]


class Key(NamedTuple):
    assessor: int
    item: int
    variant: Variant
    passage: int | None = None


class LabelledAssessments:
    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.assessments: dict[Key, Assessment] = {}
        self._attestations: dict[tuple[int, Variant], list[Opinion | None]] = {}

    @cached_property
    def supported(self) -> Flags:
        return np.array([item.supported for item in self.items])

    def attestations(self, assessor: int, variant: Variant) -> Sequence[Opinion | None]:
        """Its vote on each item. They must all be in the table."""
        if (assessor, variant) not in self._attestations:
            keys = (Key(assessor, item, variant) for item in range(len(self.items)))
            self._attestations[assessor, variant] = [self.assessments[key].opinion for key in keys]
        return self._attestations[assessor, variant]

    def triage(self, assessor: int, item: int, variant: Variant, passage: int) -> Opinion | None:
        """Where the assessor was never asked, its own vote stands in: it sustains if it objected."""
        if (assessment := self.assessments.get(Key(assessor, item, variant, passage))) is not None:
            return assessment.opinion
        vote = self.attestations(assessor, variant)[item]
        return None if vote is None else Opinion(vote.objects, vote.confidence, passage)

    def attestation_keys(self, assessors: Iterable[int]) -> list[Key]:
        claims = [(index, variant) for index, item in enumerate(self.items) for variant in item.cases]
        return [Key(assessor, index, variant) for assessor in assessors for index, variant in claims]

    def question(self, key: Key) -> Question:
        return Question(self.items[key.item].cases[key.variant], key.passage)


def gather(
    assessors: Assessors, wanted: Sequence[tuple[LabelledAssessments, Iterable[Key]]], first_assessor: int = 0
) -> None:
    """Fill the gaps of several tables in one go, so that each model is started once for them all."""
    gaps = [(table, key) for table, keys in wanted for key in dict.fromkeys(keys) if key not in table.assessments]
    asked = [SeatQuestion(key.assessor - first_assessor, table.question(key), key.variant) for table, key in gaps]
    for (table, key), assessment in zip(gaps, assessors.assess(asked) if asked else (), strict=True):
        table.assessments[key] = assessment
