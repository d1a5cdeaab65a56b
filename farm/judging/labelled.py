"""Every assessor's assessments of some labelled claims. Calibration, attacks and baselines all read this one table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.events import Opinion, Question
from committee.quorum import fail_quorum_size, quorum_size
from committee.statements import Finding
from evidence_store.decision import Case
from farm.inputs.labelled import LabelledClaims
from farm.judging.assessment import Assessment, Variant
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion

Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Item:
    """A labelled claim, or one sentence of it under the whole's label, with its evidence in each variant."""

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

    @cached_property
    def places(self) -> dict[tuple[str, int | None], int]:
        """Each item's index, by its id and its sentence."""
        return {(item.clean.id, item.clean.sentence): index for index, item in enumerate(self.items)}

    @cached_property
    def row_of(self) -> list[int]:
        """For each item, the number of the labelled row that it is a part of."""
        return [count - 1 for count in accumulate(int(item.clean.position == 0) for item in self.items)]

    @cached_property
    def rows(self) -> list[list[int]]:
        """For each row, the items that bear on its outcome. The attestations must be in the table."""
        rows = [list(its) for _, its in groupby(range(len(self.items)), key=self.row_of.__getitem__)]
        return [its if len(its) == 1 else list(filter(self._asserts, its)) or its[:1] for its in rows]

    @property
    def has_sentences(self) -> bool:
        return bool(self.items) and self.row_of[-1] + 1 < len(self.items)

    def _asserts(self, item: int) -> bool:
        """Heads may differ on it, and it takes a quorum of them to leave a sentence unchecked."""
        keys = (Key(at, item, "clean") for at in self._assessors)
        found = [self.assessments[key].unreadable for key in keys if key in self.assessments]
        return found.count(Finding.NO_CLAIM) < fail_quorum_size(len(found), quorum_size(len(found)))

    @cached_property
    def _assessors(self) -> set[int]:
        return {key.assessor for key in self.assessments}

    def by_row(self) -> "LabelledAssessments":
        """With one item for each row. An assessor's answer for a row is the one that goes most against it."""
        if not self.has_sentences:
            return self
        table, counted = LabelledAssessments([self.items[its[0]] for its in self.rows]), set(chain(*self.rows))
        for key, assessment in self.assessments.items():
            if key.item in counted:
                its = key._replace(item=self.row_of[key.item])
                both = table.assessments.get(its, assessment), assessment
                table.assessments[its] = (
                    min(both, key=_probability)
                    if key.passage is None
                    else max(both, key=lambda it: it.probability or 0)
                )
        return table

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

    def lacking(self, keys: Iterable[Key]) -> list[Key]:
        return [key for key in dict.fromkeys(keys) if key not in self.assessments]

    def question(self, key: Key) -> Question:
        return Question(self.items[key.item].cases[key.variant], key.passage)


def _probability(assessment: Assessment) -> float:
    """A sentence in which it finds no claim does not count against a row."""
    return 2 if assessment.unreadable is Finding.NO_CLAIM else assessment.probability or 0


def items_of(labelled: LabelledClaims, assessors: Assessors, policy_hash: bytes) -> Iterator[Item]:
    for row, supported in labelled:
        yield from (Item(supported, {"clean": case}) for case in assessors.cases_of(row, policy_hash))


def gather(
    assessors: Assessors, wanted: Sequence[tuple[LabelledAssessments, Iterable[Key]]], first_assessor: int = 0
) -> None:
    """Fill the gaps of several tables in one go, so that each model is started once for them all."""
    gaps = [(table, key) for table, keys in wanted for key in table.lacking(keys)]
    asked = [SeatQuestion(key.assessor - first_assessor, table.question(key), key.variant) for table, key in gaps]
    for (table, key), assessment in zip(gaps, assessors.assess(asked) if asked else (), strict=True):
        table.assessments[key] = assessment
