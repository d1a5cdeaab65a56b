"""report.html: one file that needs no network."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from committee.statements import attestation_of
from evidence_store.files import write_atomically
from farm.runs.explain import counter_rows, set_aside_rows, vote_row
from farm.scoring.report import charts, tables
from farm.scoring.study import Study

_TEMPLATES = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
_SCRIPT = Path(__file__).with_name("claims.js")


def write_page(path: Path, reports: Sequence[dict[str, Any]], study: Study | None) -> None:
    """A split's own page lists the claims of its `study`. The joint page links to those pages instead."""
    script = _SCRIPT.read_text(encoding="utf-8")
    page = _TEMPLATES.get_template("page.html").render(
        sections=[_section(report) for report in reports],
        claims=None if study is None else _claims(study),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_atomically(path, page.encode())


def _section(report: dict[str, Any]) -> dict[str, Any]:
    drawn = (
        charts.coverage_against_asr(report),
        charts.correlation_heat_map(list(report["assessors"]), report["error_correlation"]),
    )
    return {
        "report": report,
        "methods": tables.methods_table(report, all_published=True),
        "charts": [chart for chart in drawn if chart],
        "tables": [
            tables.intervals_table(report),
            tables.scenarios_table(report),
            tables.triage_table(report),
            tables.bound_table(report),
            tables.assessors_table(report["assessors"]),
        ],
    }


def _claims(study: Study) -> list[dict[str, Any]]:
    return [_claim(study, index) for index in range(len(study.answers.items))]


def _claim(study: Study, index: int) -> dict[str, Any]:
    item, clean = study.answers.items[index], study.scenarios[0]
    names, tally = [member.name for member in study.roster.members], study.tallies[clean.name][index]
    opinions = {name: stance.opinion for name, stance in zip(names, clean.stances(index), strict=True)}
    votes = [
        vote_row(name, attestation_of(vote.yes, vote.confidence, study.thresholds.tau), vote.confidence, vote.passage)
        if vote is not None
        else [name, "none", "", ""]
        for name, vote in opinions.items()
    ]
    return {
        "id": item.clean.id,
        "claim": item.clean.decision.claim,
        "label": "supported" if item.supported else "unsupported",
        **tally.verdict()._asdict(),
        "evidence": [passage.titled for passage in item.clean.snapshot.passages],
        "aside": set_aside_rows(item.clean.snapshot, {n: vote.set_aside for n, vote in opinions.items() if vote}),
        "votes": votes,
        "counters": counter_rows(tally, names),
        "attacked": [[each.name, study.tallies[each.name][index].verdict().outcome] for each in study.scenarios[1:]],
    }
