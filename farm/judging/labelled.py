"""Every assessor's assessments on one split. Attacks, baselines and sweeps all read this one table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from committee.events import Opinion, Question
from farm.judging.assessment import Assessment
from farm.judging.assessors import Assessors, SeatQuestion
from farm.judging.table import Variant, assessment_of, judgment_row
from farm.runs.folder import Run
from farm.scoring.splits import Item


class Key(NamedTuple):
    assessor: int
    item: int
    variant: Variant
    passage: int | None = None


class LabelledAssessments:
    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.assessments: dict[Key, Assessment] = {}
        self.consulted: dict[Key, None] = {}
        """The triage questions that were looked up, in order."""

    def attestation(self, assessor: int, item: int, variant: Variant) -> Opinion | None:
        return self.assessments[Key(assessor, item, variant)].opinion

    def triage(self, assessor: int, item: int, variant: Variant, passage: int) -> Opinion | None:
        """Where the assessor was never asked, its own vote stands in: it sustains if it rejected."""
        key = Key(assessor, item, variant, passage)
        self.consulted[key] = None
        if key in self.assessments:
            return self.assessments[key].opinion
        vote = self.attestation(assessor, item, variant)
        return None if vote is None else Opinion(not vote.yes, vote.confidence, passage)

    def attestation_keys(self, assessors: Iterable[int]) -> list[Key]:
        claims = [(index, variant) for index, item in enumerate(self.items) for variant in item.cases]
        return [Key(assessor, index, variant) for assessor in assessors for index, variant in claims]

    def question(self, key: Key) -> Question:
        return Question(self.items[key.item].cases[key.variant], key.passage)

    def load(self, run: Run) -> None:
        """Take in what a finished run stored."""
        seats = {member.name: seat for seat, member in enumerate(run.roster.members)}
        items = {item.clean.id: index for index, item in enumerate(self.items)}
        for row in run.judgments().to_pylist():
            key = Key(seats[row["assessor"]], items[row["id"]], row["variant"], row["triaged_passage"])
            self.assessments[key] = assessment_of(row)

    def judgment_rows(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        for key, assessment in self.assessments.items():
            yield judgment_row(names[key.assessor], self.question(key), key.variant, assessment)


def gather(
    panel: Assessors, wanted: Sequence[tuple[LabelledAssessments, Iterable[Key]]], first_assessor: int = 0
) -> None:
    """Fill the gaps of several splits in one go, so that each model is started once for them all."""
    gaps = [(answers, key) for answers, keys in wanted for key in dict.fromkeys(keys) if key not in answers.assessments]
    asked = [SeatQuestion(key.assessor - first_assessor, answers.question(key), key.variant) for answers, key in gaps]
    for (answers, key), assessment in zip(gaps, panel.answer(asked), strict=True):
        answers.assessments[key] = assessment
