"""The candidates for a committee: a scored run's assessors, and any that are added."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from committee.codec import FormatError
from farm.claims.rows import is_supported
from farm.config.committees import AssessorConfig, CommitteeConfig, load_committee
from farm.config.policies import PolicyFile
from farm.coordinator.verifier import open_panel
from farm.errors import InputError
from farm.judging.labelled import LabelledAssessments, gather
from farm.progress import Reporter
from farm.runs.folder import Run
from farm.scoring.attacks import Settings
from farm.scoring.score import COMMITTEE, REPORT, REPORT_VERSION
from farm.scoring.splits import make_item


@dataclass
class Candidates:
    assessors: list[AssessorConfig]
    seated: int
    """The first so many assessors are the run's committee."""
    answers: LabelledAssessments
    policy: PolicyFile
    settings: Settings


def read_candidates(folder: Path) -> Candidates:
    report = _read_report(folder)
    run, settings = Run.intact(folder), Settings.model_validate(report["settings"])
    labels = {row["id"]: row["label"] for row in run.verdicts if row["block"] is not None}
    cases = [counted.case for number in run.block_numbers() for counted in run.counted_claims(number)]
    answers = LabelledAssessments([make_item(case, is_supported(labels[case.id]), settings) for case in cases])
    answers.load(run)
    assessors = list(load_committee(str(folder / COMMITTEE)).assessors)
    if [assessor.name for assessor in assessors] != [member.name for member in run.roster.members]:
        raise InputError(f"{folder / COMMITTEE} no longer lists the members of the run")
    return Candidates(assessors, len(assessors), answers, PolicyFile.model_validate(run.manifest.policy), settings)


def _read_report(folder: Path) -> Any:
    if not (folder / REPORT).is_file():
        raise InputError(f"{folder} has no {REPORT}: give a run made by `astral score`")
    try:
        report = json.loads((folder / REPORT).read_bytes())
    except ValueError as error:
        raise FormatError(f"{folder / REPORT} is damaged: {error}") from error
    if (version := report.get("version")) != REPORT_VERSION:
        raise FormatError(f"{folder / REPORT} has version {version}; this release reads version {REPORT_VERSION}")
    if "splits" in report:
        raise InputError(f"{folder} holds several splits; give one, such as {folder / next(iter(report['splits']))}")
    return report


def newcomers(pool: Candidates, additions: Sequence[str]) -> list[CommitteeConfig]:
    committees = [_committee_of(addition, pool.assessors) for addition in additions]
    names = [each.name for each in pool.assessors] + [each.name for added in committees for each in added.assessors]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the pool would hold two assessors named {repeated[0]}")
    return committees


def add_candidates(
    pool: Candidates, committees: Sequence[CommitteeConfig], ray_address: str | None, reporter: Reporter
) -> None:
    """Put to each newcomer the questions that the run put to any member. The members are not asked again."""
    # Without its k, which suits the run's committee and not these newcomers.
    policy = pool.policy.model_copy(update={"rules": pool.policy.rules.model_copy(update={"k": None})})
    questions = list(dict.fromkeys(key._replace(assessor=0) for key in pool.answers.assessments))
    for committee in committees:
        first = len(pool.assessors)
        with open_panel(committee, policy, ray_address, reporter) as panel:
            seats = range(first, first + len(committee.assessors))
            gather(panel, [(pool.answers, [key._replace(assessor=seat) for seat in seats for key in questions])], first)
            pool.assessors += panel.pinned_assessors()
        for assessor in pool.assessors[first:]:
            pinned = f", revision {assessor.revision}" if assessor.revision else ""
            reporter.note(f"Added {assessor.name}: family {assessor.family}{pinned}.")


def _committee_of(addition: str, members: Sequence[AssessorConfig]) -> CommitteeConfig:
    """A committee file, or a model as NAME or NAME@REVISION."""
    if addition.endswith(".toml"):
        return load_committee(addition)
    model, _, revision = addition.partition("@")
    name = Path(model).name.casefold()[:100]
    if not name:
        raise InputError(f"--add takes a model or a committee file, not '{addition}'")
    assessor = AssessorConfig(name=name, family=guess_family(name, members), model=model, revision=revision or None)
    return CommitteeConfig(name, (assessor,), Path.cwd())


def guess_family(name: str, members: Sequence[AssessorConfig]) -> str:
    """A seated family that starts a word of the model's name, else the name's leading letters."""
    seated = (each.family for each in members if re.search(rf"(?<![a-z]){re.escape(each.family.casefold())}", name))
    return max(seated, key=len, default=re.split(r"[^a-z]", name)[0] or name)
