"""Scores splits: a signed run of the clean claims for each, with a study's report beside it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from committee.roster import Roster
from evidence_store.files import is_litter
from evidence_store.hashing import digest
from farm.coordinator.verifier import Verifier
from farm.engines.steps import Steps
from farm.errors import InputError
from farm.inputs.rows import Row
from farm.judging.assessment import Assessment
from farm.judging.base import Judge, SeatQuestion
from farm.judging.labelled import Key, LabelledAssessments, gather
from farm.judging.table import JudgmentRow
from farm.report.headline import Headline
from farm.report.page import PAGE
from farm.report.scored import REPORT
from farm.runs.folder import Run
from farm.runs.silence import never_heard, require_quorum
from farm.runs.writing import default_folder, existing_run
from farm.scoring.attacks import Settings
from farm.scoring.caveats import caveats
from farm.scoring.figures import JointReport, NamedRules, Report, UnusableRow, write_report
from farm.scoring.pages import write_joint_page, write_split_pages
from farm.scoring.paper.exports import SCORES_CSV, SCORES_LATEX, write_scores
from farm.scoring.paper.published import published_rows
from farm.scoring.splits import Split, check_ids, empty_table, load_assessments
from farm.scoring.study import Study

_TASK = "scenarios"


@dataclass(frozen=True)
class Scored:
    run: Run
    report: Report
    headline: Headline


class _Studying(Judge):
    """Answers a split's run, and keeps the answers for its study. A block is judged under each attack as it passes."""

    def __init__(self, table: LabelledAssessments, verifier: Verifier, settings: Settings) -> None:
        self.table, self._verifier, self._settings = table, verifier, settings
        self._asked: set[Key] = set()

    @cached_property
    def study(self) -> Study:
        """The table must have every attestation by now."""
        return Study(self.table, self._verifier.roster, self._verifier.policy, self._settings)

    def asking(self, asked: Sequence[SeatQuestion]) -> Steps[list[Assessment]]:
        table = self.table
        keys = [Key(seat, table.places[it.case.id, it.case.sentence], "clean", it.passage) for seat, it, _ in asked]
        self._asked.update(keys)
        attacked = (key._replace(variant=it) for key in keys if key.passage is None for it in self._settings.variants)
        gaps = table.lacking([*keys, *attacked])
        questions = [SeatQuestion(key.assessor, table.question(key), key.variant) for key in gaps]
        table.assessments.update(zip(gaps, (yield from self._verifier.assessors.asking(questions)), strict=True))
        return [table.assessments[key] for key in keys]

    def work_in(self, rows: Iterable[Row]) -> float:
        ids = {row.id for row in rows}
        firsts = (item for item in self.table.items if item.clean.id in ids and not item.clean.position)
        return sum(
            self._verifier.assessors.work_on(it.snapshot, it.text) for item in firsts for it in item.cases.values()
        )

    def other_judgments(self) -> Iterator[JudgmentRow]:
        _complete([self], self._verifier)
        for key, assessment in self.table.assessments.items():
            if key not in self._asked:
                yield JudgmentRow.of(self.study.names[key.assessor], self.table.question(key), key.variant, assessment)


def _complete(judges: Sequence[_Studying], verifier: Verifier) -> None:
    """Asks what the runs did not. Most of it is the triage under attacks, whose faulty members depend on every vote."""
    gather(verifier.assessors, [(it.table, it.table.attestation_keys(range(verifier.roster.n))) for it in judges])
    # A served member shows only the votes that it signed, so elsewhere its own vote stands in.
    own = ([key for key in it.study.triage_questions() if key.assessor not in verifier.served] for it in judges)
    gather(verifier.assessors, [(it.table, keys) for it, keys in zip(judges, own, strict=True)])


def score(
    splits: Sequence[Split], verifier: Verifier, settings: Settings, out: Path | None
) -> tuple[Path, list[Scored]]:
    """The folder with the page, and each split's run and report."""
    if any(seat.goes_by_id for seat in verifier.assessors.seats):
        check_ids(splits)
    if verifier.served and settings.attacks:
        names = ", ".join(each.name for each in verifier.served.values())
        raise InputError(f"attacks need every member's own judgments, and {names} is served; give `--attacks none`")
    fingerprints = [verifier.fingerprint(split.claims, settings.model_dump_json()) for split in splits]
    root, folders = _folders(splits, fingerprints, out)
    tables = [empty_table(split, verifier.assessors, verifier.policy, settings) for split in splits]
    for split, table, fingerprint, folder in zip(splits, tables, fingerprints, folders, strict=True):
        # Before any model runs: a taken folder is refused, and a finished run keeps to its own judgments.
        earlier = existing_run(
            folder, fingerprint, partial(verifier.loose_fingerprint, split.claims, settings.model_dump_json())
        )
        if earlier is not None and earlier.manifest.files is not None:
            load_assessments(table, earlier)
        elif verifier.served:
            load_assessments(table, verifier.verify(split.claims, folder, study=settings.model_dump_json()))
        if verifier.served:
            _fill_in_unheard(table, verifier.roster.n)
    judges = [_Studying(table, verifier, settings) for table in tables]
    if len(verifier.assessors.load_groups()) > 1:
        # Models that take turns would otherwise start again for each split.
        _complete(judges, verifier)
    scored = [_finish(*each, root, verifier, settings) for each in zip(splits, judges, folders, strict=True)]
    if len(splits) > 1:
        write_report(root, JointReport(splits={each.report.split: each.report for each in scored}))
        write_scores(root, [each.report for each in scored])
        write_joint_page(root, [(each.report, each.headline) for each in scored])
    return root, scored


def _require_votes(table: LabelledAssessments, roster: Roster) -> None:
    """Without a quorum of voters, every figure would describe the silence and not the committee."""
    answers = (
        (roster.members[key.assessor].name, None if each.opinion else each.silence or "it weighed none of them")
        for key, each in table.assessments.items()
        if key.passage is None and key.variant == "clean"
    )
    require_quorum(roster, never_heard(answers))


def _fill_in_unheard(table: LabelledAssessments, seats: int) -> None:
    for key in table.attestation_keys(range(seats)):
        table.assessments.setdefault(key, Assessment.silent("it gave no vote"))


def _finish(split: Split, judge: _Studying, folder: Path, root: Path, verifier: Verifier, settings: Settings) -> Scored:
    run = (
        Run(folder)
        if verifier.served
        else verifier.verify(split.claims, folder, study=settings.model_dump_json(), judge=judge)
    )
    _complete([judge], verifier)
    _require_votes(judge.table, verifier.roster)
    verifier.reporter.expect(_TASK, len((study := judge.study).scenarios))
    for scenario in study.scenarios:
        study.run(scenario)
        verifier.reporter.advance(_TASK, 1)
    report = Report(
        split=split.name,
        supported_labels=[label for label, is_supported in split.labelled.meanings.items() if is_supported],
        claims=len(study.table.items),
        supported=int(study.table.supported.sum()),
        unusable=[UnusableRow(id=row.id, where=row.where, reason=row.problem) for row in split.labelled.unusable],
        trained_on=split.trained_on,
        committee=verifier.assessors.committee.name,
        policy=NamedRules(name=str(verifier.policy.document["name"]), **verifier.policy.rules.model_dump()),
        settings=settings,
        published=published_rows(split.claims.format),
        methods=study.method_figures(),
        scenarios=study.scenario_figures(),
        bound=study.bounds(),
        assessors=study.assessor_errors(),
        error_correlation=study.error_correlation(),
        caveats=list(caveats(split, study, settings, run)),
    )
    write_report(folder, report)
    verifier.write_committee(run)
    write_scores(folder, [report])
    return Scored(run, report, write_split_pages(run, report, study.attacked_decisions(), has_siblings=folder != root))


def _folders(splits: Sequence[Split], fingerprints: Sequence[bytes], out: Path | None) -> tuple[Path, list[Path]]:
    fingerprint = digest("astral/score", fingerprints)
    root = out or default_folder(splits[0].name if len(splits) == 1 else "score", fingerprint)
    folders = [root] if len(splits) == 1 else [root / split.name for split in splits]
    if len(splits) > 1 and root.exists():
        held = {root} if root.is_file() else {path for path in root.iterdir() if not is_litter(path)}
        ours = (
            {*folders, *(root / name for name in (REPORT, PAGE, SCORES_CSV, SCORES_LATEX))}
            if held.intersection(folders)
            else set()
        )
        if held - ours:
            raise InputError(f"{root} holds something other than these splits; choose another --out")
    return root, folders
