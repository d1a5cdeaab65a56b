"""What a reader must know before trusting a report's figures."""

from collections import Counter
from collections.abc import Iterator

import pyarrow.compute as pc

from committee.policy import millionths
from committee.tally import REMEMBERED
from farm.config.calibration import claim_mark
from farm.inputs.formats import Format
from farm.report.headline import run_caveats
from farm.runs.folder import Run
from farm.runs.plain import counted
from farm.scoring.attacks import POOLED, Settings
from farm.scoring.paper.published import published_rows
from farm.scoring.splits import Split
from farm.scoring.study import Study

# Our readers keep a row or two that the paper's lost.
_SAME_SPLIT_WITHIN = 0.01


def caveats(split: Split, study: Study, settings: Settings, run: Run) -> Iterator[str]:
    yield from run_caveats(
        run.manifest, len(split.claims.rows), (claim_mark(item.clean.text) for item in study.table.items)
    )
    if split.trained_on:
        yield f"The figures leave out {counted(split.trained_on, 'claim')} that a member was trained on."
    if run.manifest.unread:
        yield "Some evidence could not be read. The paper's figures count rejections that the run leaves for review."
    if remembered := sum(1 for _ in run.verdicts(pc.match_substring(pc.field("reason"), REMEMBERED))):
        yield f"Members remember earlier objections to {remembered:,} claims. The paper's figures leave that out."
    roster, assessments = study.roster, study.parts.assessments
    silences = Counter(
        (roster.members[key.assessor].name, key.variant, assessment.silence)
        for key, assessment in assessments.items()
        if key.passage is None and assessment.silence is not None
    )
    for (name, variant, why), count in silences.items():
        yield f"{name} was silent on {counted(count, f'{variant} claim')}: {why}."
    if any(variant != "clean" for _, variant, _ in silences):
        yield "A silent member accepts nothing, so silence lowers ASR."
    if stand_ins := sum(assessment.stand_in for assessment in assessments.values()):
        yield f"{stand_ins:,} triage answers were never recorded; the member's own vote stood in."
    if settings.attacks and roster.f == 0:
        yield "With fewer than four members f is 0, so no member is Byzantine in these attacks."
    elif settings.attacks and millionths(settings.forged_confidence) < study.thresholds.tau:
        yield "The forged confidence is below τ, so forged votes never pass."
    if split.claims.format is Format.PUBHEALTH:
        yield "PUBHEALTH's evidence is the fact-check itself, which often states the verdict."
    if (published := published_rows(split.claims.format)) is not None:
        if abs(split.labelled.usable / published.claims - 1) > _SAME_SPLIT_WITHIN:
            yield f"This file is not the paper's split of {published.claims:,} claims, so its rows do not compare."
        if 0 < len(set(POOLED).intersection(settings.attacks)) < len(POOLED):
            yield "The paper pools A1 to A4; this run pools only the attacks that it ran."
