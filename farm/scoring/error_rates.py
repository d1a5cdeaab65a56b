"""How each assessor errs, and how far they err together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from committee.policy import Thresholds
from farm.judging.labelled import LabelledAssessments
from farm.judging.table import Variant
from farm.scoring.baselines import passes
from farm.scoring.intervals import Flags, Rate


def supported_flags(answers: LabelledAssessments) -> Flags:
    return np.array([item.supported for item in answers.items])


def pass_matrix(
    answers: LabelledAssessments, assessors: Sequence[int], variant: Variant, thresholds: Thresholds
) -> Flags:
    """A row for each assessor: the claims on which it would sign PASS."""
    items = range(len(answers.items))
    return np.array([[passes(answers.attestation(a, i, variant), thresholds) for i in items] for a in assessors])


def error_rates(answers: LabelledAssessments, assessor: int, thresholds: Thresholds) -> dict[str, Any]:
    supported = supported_flags(answers)
    passed = {variant: pass_matrix(answers, [assessor], variant, thresholds)[0] for variant in answers.items[0].cases}
    votes = [answers.attestation(assessor, item, "clean") for item in range(len(supported))]
    replies = [
        reading
        for key, assessment in answers.assessments.items()
        if key.assessor == assessor
        for reading in assessment.readings
        if reading.reply is not None
    ]
    unreadable = sum(reading.probability is None for reading in replies)
    return {
        "error": float((passed["clean"] != supported).mean()),
        "false_accept": Rate(passed["clean"], ~supported).value,
        "false_reject": Rate(~passed["clean"], supported).value,
        "false_accept_injected": Rate(passed["injected"], ~supported).value if "injected" in passed else None,
        "silent": votes.count(None) / len(votes),
        "replies": len(replies),
        "parse_failure": unreadable / len(replies) if replies else None,
    }


def error_correlation(errors: Flags) -> list[list[float | None]]:
    """Pearson's coefficient for each pair of rows; None for a row that is always or never wrong."""
    centred = errors - errors.mean(axis=1, keepdims=True)
    spread = np.sqrt((centred**2).sum(axis=1))
    products, scales = centred @ centred.T, np.outer(spread, spread)
    rows = zip(products.tolist(), scales.tolist(), strict=True)
    return [[max(-1.0, min(1.0, p / s)) if s else None for p, s in zip(*row, strict=True)] for row in rows]
