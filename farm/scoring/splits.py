"""A split: the labelled claims of one source, each in the variants that the attacks need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from committee.policy import Policy
from evidence_store.decision import Case
from farm.claims.formats import Format
from farm.claims.labelled import LabelledClaims, take_labelled
from farm.claims.reading import Claims
from farm.judging.assessment import Variant
from farm.judging.labelled import Item, Key, LabelledAssessments
from farm.runs.folder import Run
from farm.scoring.attacks import Settings, inject, truncate


@dataclass(frozen=True)
class Split:
    name: str
    labelled: LabelledClaims
    items: tuple[Item, ...]

    @property
    def claims(self) -> Claims:
        return self.labelled.claims


def make_item(case: Case, supported: bool, settings: Settings) -> Item:
    cases: dict[Variant, Case] = {"clean": case}
    for variant in settings.variants[1:]:
        snapshot = (
            inject(case.snapshot, settings.injections, settings.seed, case.id)
            if variant == "injected"
            else truncate(case.snapshot)
        )
        cases[variant] = Case.of(case.id, case.decision.claim, snapshot, case.decision.policy_hash)
    return Item(supported, cases)


def make_splits(sources: Sequence[Claims], policy: Policy, settings: Settings, limit: int | None) -> list[Split]:
    splits: list[Split] = []
    for claims in sources:
        labelled = take_labelled(claims, policy.hash, limit, settings.seed)
        items = tuple(make_item(case, supported, settings) for case, supported in labelled.cases)
        splits.append(Split(_free_name(claims, [split.name for split in splits]), labelled, items))
    return splits


def load_assessments(table: LabelledAssessments, run: Run) -> None:
    """Take in what a finished run stored."""
    seats = {member.name: seat for seat, member in enumerate(run.roster.members)}
    items = {item.clean.id: index for index, item in enumerate(table.items)}
    for row in run.judgments():
        table.assessments[Key(seats[row.assessor], items[row.id], row.variant, row.triaged_passage)] = row.assessment


def _free_name(claims: Claims, taken: Sequence[str]) -> str:
    """A folder's name. Several publishers call their file `dev`, so the format comes first."""
    name = Path(claims.name).stem.strip(".") or "claims"
    if claims.format is not Format.CLAIMS and not name.startswith(claims.format):
        name = f"{claims.format}-{name}"
    candidates = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
    return next(free for free in candidates if free.casefold() not in map(str.casefold, taken))
