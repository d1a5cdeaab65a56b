"""The candidates for a committee: a scored run's assessors, and any that are added."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.config.committees import AssessorConfig, CommitteeConfig, anchored_entries, load_committee
from farm.config.policies import PolicyFile
from farm.config.swapping import newcomer
from farm.errors import InputError
from farm.inputs.labels import meaning_of
from farm.judging.labelled import LabelledAssessments, gather
from farm.judging.seating import open_assessors
from farm.progress import Reporter
from farm.runs.folder import COMMITTEE, Run
from farm.scoring.attacks import Settings
from farm.scoring.figures import read_report
from farm.scoring.splits import load_assessments, make_item
from farm.training.calibration.defaults import choose_calibrations


@dataclass
class Candidates:
    assessors: list[AssessorConfig]
    seated: int
    """The first so many assessors are the run's committee."""
    table: LabelledAssessments
    policy: PolicyFile
    settings: Settings


def read_candidates(folder: Path) -> Candidates:
    report, run = read_report(folder), Run.intact(folder)
    settings, supported = report.settings, report.supported_labels or ()
    labels = {row.id: row.label or "" for row in run.verdicts() if row.block is not None}
    cases = [claim.case for number in run.block_numbers() for row in run.counted_rows(number) for claim in row.claims]
    table = LabelledAssessments(
        [make_item(case, bool(meaning_of(labels[case.id], supported)), settings) for case in cases]
    )
    load_assessments(table, run)
    assessors = anchored_entries([str(folder / COMMITTEE)])
    if [assessor.name for assessor in assessors] != [member.name for member in run.roster.members]:
        raise InputError(f"{folder / COMMITTEE} no longer lists the members of the run")
    return Candidates(assessors, len(assessors), table, PolicyFile.stored(run.manifest.policy), settings)


def newcomers(candidates: Candidates, additions: Sequence[str]) -> list[CommitteeConfig]:
    committees = [_committee_of(addition, candidates.assessors) for addition in additions]
    names = [each.name for each in candidates.assessors] + [
        each.name for added in committees for each in added.assessors
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the pool would hold two assessors named {repeated[0]}")
    return committees


def add_candidates(
    candidates: Candidates, committees: Sequence[CommitteeConfig], ray_address: str | None, reporter: Reporter
) -> None:
    """Put to each newcomer the questions that the run put to any member. The members are not asked again."""
    # Without its k, which suits the run's committee and not these newcomers.
    policy = candidates.policy.model_copy(update={"rules": candidates.policy.rules.model_copy(update={"k": None})})
    questions = list(dict.fromkeys(key._replace(assessor=0) for key in candidates.table.assessments))
    for committee in committees:
        first = len(candidates.assessors)
        with open_assessors(committee, policy, ray_address, reporter) as raw:
            assessors = raw.calibrated(choose_calibrations(raw, policy, reporter))
            keys = [key._replace(assessor=first + seat) for seat in range(len(raw.seats)) for key in questions]
            gather(assessors, [(candidates.table, keys)], first)
            candidates.assessors += assessors.pinned()
            texts = {item.clean.id: item.clean.text for item in candidates.table.items}.values()
            for seat in assessors.seats:
                if seen := sum(map(seat.was_trained_on, texts)):
                    reporter.note(
                        f"Warning: {seat.config.name} was trained on {seen:,} of these claims, which flatters it."
                    )
        for assessor in candidates.assessors[first:]:
            pinned = f", revision {assessor.revision}" if assessor.revision else ""
            reporter.note(f"Added {assessor.name}: family {assessor.family}{pinned}.")


def _committee_of(addition: str, members: Sequence[AssessorConfig]) -> CommitteeConfig:
    """A committee file, or a model as NAME or NAME@REVISION."""
    if addition.endswith(".toml"):
        return load_committee(addition)
    assessor = newcomer(addition, (), members)
    return CommitteeConfig(assessor.name, (assessor,), Path.cwd())
