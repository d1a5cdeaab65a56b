"""Scores splits: a signed run of the clean claims for each, with a study's report beside it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from committee.policy import Policy
from evidence_store.files import PARTIAL_SUFFIX, write_atomically
from evidence_store.hashing import digest
from farm.config.committees import committee_toml
from farm.coordinator.verify import Verification
from farm.errors import InputError
from farm.judging.assessors import Assessors
from farm.judging.labelled import LabelledAssessments, gather
from farm.progress import Reporter
from farm.runs.folder import Run
from farm.runs.writing import default_folder, existing_run
from farm.scoring.attacks import Settings
from farm.scoring.caveats import caveats
from farm.scoring.published import published_rows
from farm.scoring.report.page import write_page
from farm.scoring.splits import Split
from farm.scoring.study import Study

REPORT_VERSION = 1
REPORT, PAGE, COMMITTEE = "report.json", "report.html", "committee.toml"
_TASK = "scenarios"


@dataclass(frozen=True)
class Scored:
    run: Run
    report: dict[str, Any]


def score(
    splits: Sequence[Split], panel: Assessors, policy: Policy, settings: Settings, out: Path | None, reporter: Reporter
) -> tuple[Path, list[Scored]]:
    """The folder with the page, and each split's run and report."""
    verifications = [Verification(split.claims, panel, policy, settings.model_dump_json()) for split in splits]
    root, folders = _folders(splits, verifications, out)
    roster = verifications[0].roster

    tables = [LabelledAssessments(split.items) for split in splits]
    for answers, verification, folder in zip(tables, verifications, folders, strict=True):
        # Before any model runs: a taken folder is refused, and a finished run keeps to its own judgments.
        earlier = existing_run(folder, verification.fingerprint)
        if earlier is not None and earlier.manifest.files is not None:
            answers.load(earlier)
    gather(panel, [(answers, answers.attestation_keys(range(roster.n))) for answers in tables])
    studies = [Study(answers, roster, policy, settings) for answers in tables]
    gather(panel, [(study.answers, study.triage_questions()) for study in studies])

    reporter.expect(_TASK, sum(len(study.scenarios) for study in studies))
    scored = []
    for split, study, verification, folder in zip(splits, studies, verifications, folders, strict=True):
        for scenario in study.scenarios:
            study.run(scenario)
            reporter.advance(_TASK, 1)
        run = verification.run(folder, reporter, study.answers.judgment_rows([seat.name for seat in roster.members]))
        report = _heading(split, panel, policy, settings) | study.report()
        report["caveats"] = list(caveats(split, study, settings))
        _write_json(folder / REPORT, report)
        write_atomically(folder / COMMITTEE, committee_toml(panel.pinned_assessors()).encode())
        write_page(folder / PAGE, [report], study)
        scored.append(Scored(run, report))
    if len(splits) > 1:
        _write_json(root / REPORT, {"splits": {each.report["split"]: each.report for each in scored}})
        write_page(root / PAGE, [each.report for each in scored], None)
    return root, scored


def _folders(
    splits: Sequence[Split], verifications: Sequence[Verification], out: Path | None
) -> tuple[Path, list[Path]]:
    fingerprint = digest("astral/score", [each.fingerprint for each in verifications])
    root = out or default_folder(splits[0].name if len(splits) == 1 else "score", fingerprint)
    folders = [root] if len(splits) == 1 else [root / split.name for split in splits]
    if len(splits) > 1 and root.exists():
        held = {root} if root.is_file() else {path for path in root.iterdir() if path.suffix != PARTIAL_SUFFIX}
        ours = {*folders, root / REPORT, root / PAGE} if held.intersection(folders) else set()
        if held - ours:
            raise InputError(f"{root} holds something other than these splits; choose another --out")
    return root, folders


def _heading(split: Split, panel: Assessors, policy: Policy, settings: Settings) -> dict[str, Any]:
    return {
        "split": split.name,
        "claims": len(split.items),
        "supported": sum(item.supported for item in split.items),
        "unusable": [{"id": row.id, "where": row.where, "reason": row.problem} for row in split.unusable],
        "committee": panel.committee.name,
        "policy": {"name": policy.document["name"]} | policy.rules.model_dump(),
        "settings": settings.model_dump(mode="json"),
        "published": published_rows(split.claims.format),
    }


def _write_json(path: Path, report: dict[str, Any]) -> None:
    document = {"format": "astral-report", "version": REPORT_VERSION} | report
    write_atomically(path, json.dumps(document, indent=2, allow_nan=False).encode())
