"""A split: the labelled claims of one source, each in the variants that the attacks need."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from committee.policy import Policy
from evidence_store.decision import Case
from farm.errors import InputError
from farm.inputs.formats import Format
from farm.inputs.labelled import LabelledClaims, take_labelled
from farm.inputs.reading import Claims, sample
from farm.inputs.rows import Row
from farm.judging.assessment import Variant
from farm.judging.assessors import Assessors
from farm.judging.labelled import Item, Key, LabelledAssessments, items_of
from farm.runs.folder import Run
from farm.scoring.attacks import Settings, inject, truncate


@dataclass(frozen=True)
class Split:
    name: str
    labelled: LabelledClaims
    trained_on: int = 0
    """How many rows of the source were left out, since a member learnt from them."""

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
        cases[variant] = case.on(snapshot)
    return Item(supported, cases)


def empty_table(split: Split, assessors: Assessors, policy: Policy, settings: Settings) -> LabelledAssessments:
    clean = items_of(split.labelled, assessors, policy.hash)
    return LabelledAssessments([make_item(item.clean, item.supported, settings) for item in clean])


def make_splits(sources: Sequence[Claims], policy: Policy, supported: Sequence[str] = ()) -> list[Split]:
    """Each has all of its source's rows, until it is `drawn`."""
    names = _names(sources)
    if len(sources) > 1 and sum(not all(row.has_own_id for row in claims.rows) for claims in sources) > 1:
        # A position would otherwise be the id of a claim in each split.
        sources = [replace(its, rows=tuple(_within(name, its))) for name, its in zip(names, sources, strict=True)]
    return list(map(Split, names, take_labelled(sources, policy.hash, None, 0, supported)))


def drawn(split: Split, assessors: Assessors, limit: int | None, seed: int) -> Split:
    """Without the rows that a member was trained on, and with `limit`, a sample of the rest."""
    labelled, claims = split.labelled, split.claims
    usable = replace(claims, rows=tuple(row for row, _ in labelled))
    texts = {row.id: row.content.claim for row in usable.rows if row.content}
    trained = {its for its, text in texts.items() if any(seat.was_trained_on(text) for seat in assessors.seats)}
    if not (left := len(texts) - len(trained)):
        raise InputError(
            f"{split.name} has no claim to score, since a member was trained on each of its {len(texts):,}"
        )

    def unseen(rows: Iterable[Row]) -> tuple[Row, ...]:
        return tuple(row for row in rows if not (row.content and row.id in trained))

    if limit is not None:
        # The sample grows until enough of it is left, so that two committees share as much of it as they can.
        sizes = range(limit, limit + len(trained))
        size = limit + bisect_left(sizes, limit, key=lambda each: len(unseen(sample(usable, each, seed).rows)))
        claims = replace(
            sample(usable, size, seed), sampled_from=claims.sampled_from or (left if limit < left else None)
        )
    return Split(
        split.name, replace(labelled, claims=replace(claims, rows=unseen(claims.rows)), usable=left), len(trained)
    )


def _within(name: str, claims: Claims) -> Iterator[Row]:
    return (row if row.has_own_id else replace(row, id=f"{name}/{row.id}") for row in claims.rows)


def check_ids(splits: Sequence[Split]) -> None:
    """For a committee with recorded votes, which would give one vote to both claims."""
    first: dict[str, tuple[str, Split]] = {}
    for split in splits if len(splits) > 1 else ():
        for row, content in ((row, row.content) for row in split.claims.rows if row.content):
            claim, other = first.setdefault(row.id, (content.claim, split))
            if claim != content.claim:
                raise InputError(
                    f"{other.name} and {split.name} give the id {row.id} to different claims, and a recording cannot "
                    "tell them apart. Give them ids of their own, or score them one at a time."
                )


def load_assessments(table: LabelledAssessments, run: Run) -> None:
    """Take in what a finished run stored."""
    seats = {member.name: seat for seat, member in enumerate(run.roster.members)}
    for row in run.judgments():
        table.assessments[
            Key(seats[row.assessor], table.places[row.id, row.sentence], row.variant, row.triaged_passage)
        ] = row.assessment


def _names(sources: Sequence[Claims]) -> list[str]:
    """Each is a folder's. Several publishers call their file `dev`, so the format comes first, and then the folders."""
    plain = [_name(claims) for claims in sources]
    for at, claims in enumerate(sources):
        alike = [each.folders for each in sources if _name(each).casefold() == _name(claims).casefold()]
        shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*alike, strict=False)))
        plain[at] = "-".join([*claims.folders[shared:], plain[at]])[-100:]
    names = list(plain)
    for at, name in enumerate(plain):
        candidates = [name, *(f"{name}-{number}" for number in range(2, at + 2))]
        names[at] = next(free for free in candidates if free.casefold() not in map(str.casefold, names[:at]))
    return names


def _name(claims: Claims) -> str:
    name = claims.stem.strip(".") or "claims"
    return name if claims.format is Format.CLAIMS or name.startswith(claims.format) else f"{claims.format}-{name}"
