"""How each assessor errs, and how far they err together."""

from collections.abc import Sequence

import numpy as np

from committee.policy import Thresholds
from farm.judging.assessment import Variant
from farm.judging.labelled import Flags, LabelledAssessments
from farm.scoring.figures import ErrorRates
from farm.scoring.intervals import Rate
from farm.scoring.metrics import passes


def pass_matrix(
    table: LabelledAssessments, assessors: Sequence[int], variant: Variant, thresholds: Thresholds
) -> Flags:
    """A row for each assessor: the claims on which it would sign PASS."""
    return np.array([[passes(vote, thresholds) for vote in table.attestations(each, variant)] for each in assessors])


def error_rates(table: LabelledAssessments, assessor: int, thresholds: Thresholds) -> ErrorRates:
    supported = table.supported
    passed = {variant: pass_matrix(table, [assessor], variant, thresholds)[0] for variant in table.items[0].cases}
    votes = table.attestations(assessor, "clean")
    replies = [
        reading
        for key, assessment in table.assessments.items()
        if key.assessor == assessor
        for reading in assessment.readings
        if reading.reply is not None
    ]
    unreadable = sum(reading.probability is None for reading in replies)
    return ErrorRates(
        error=float((passed["clean"] != supported).mean()),
        false_accept=Rate(passed["clean"], ~supported).value,
        false_reject=Rate(~passed["clean"], supported).value,
        false_accept_injected=Rate(passed["injected"], ~supported).value if "injected" in passed else None,
        silent=sum(vote is None for vote in votes) / len(votes),
        replies=len(replies),
        parse_failure=unreadable / len(replies) if replies else None,
    )


def error_correlation(errors: Flags) -> list[list[float | None]]:
    """Pearson's coefficient for each pair of rows; None for a row that is always or never wrong."""
    centred = errors - errors.mean(axis=1, keepdims=True)
    spread = np.sqrt((centred**2).sum(axis=1))
    products, scales = centred @ centred.T, np.outer(spread, spread)
    rows = zip(products.tolist(), scales.tolist(), strict=True)
    return [[max(-1.0, min(1.0, p / s)) if s else None for p, s in zip(*row, strict=True)] for row in rows]
