"""Leaves out the rows that a committee's heads have learnt from, on which every figure would flatter them."""

from collections.abc import Sequence
from dataclasses import replace

from farm.config.calibration import claim_mark
from farm.config.committees import CommitteeConfig
from farm.engines.registry import Source
from farm.errors import InputError
from farm.inputs.labelled import LabelledClaims
from farm.judging.heads import read_head
from farm.progress import Reporter

_REMEDY = "To use them, give the committee from before that training."


def learnt_marks(committee: CommitteeConfig) -> frozenset[str]:
    heads = (read_head(entry, committee.folder) for entry in committee.assessors if entry.source is Source.LOCAL)
    return frozenset[str]().union(*(head.marks for head in heads if head))


def without_learnt(
    sources: Sequence[LabelledClaims], committee: CommitteeConfig, reporter: Reporter
) -> list[LabelledClaims]:
    marks, kept = learnt_marks(committee), []
    for each in sources:
        usable = [row for row, _ in each]
        if rows := tuple(row for row in usable if row.content and claim_mark(row.content.claim) not in marks):
            kept.append(replace(each, claims=replace(each.claims, rows=rows)))
        if learnt := len(usable) - len(rows):
            reporter.note(f"{each.claims.name}: {learnt:,} rows that a head has learnt from are left out. {_REMEDY}")
    if not kept:
        raise InputError(f"a head of this committee has learnt from every row. {_REMEDY}")
    return kept
