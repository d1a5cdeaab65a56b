"""report.html: one file that needs no network."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from evidence_store.files import write_atomically
from farm.scoring.report import charts, tables
from farm.scoring.report.model import Report
from farm.scoring.report.tables import Table

_TEMPLATES = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
_SCRIPT = Path(__file__).with_name("claims.js")


class ListedClaim(NamedTuple):
    """One entry of the searchable list. The lists of lists are tables."""

    id: str
    claim: str
    label: str
    outcome: str
    certified: bool
    reason: str
    evidence: list[str]
    aside: list[list[str]]
    votes: list[list[str]]
    counters: list[list[str]]
    attacked: list[tuple[str, str]]
    """Each attack, with the outcome under it."""


class _Section(NamedTuple):
    report: Report
    methods: Table
    charts: list[str]
    tables: list[Table]


def write_page(path: Path, reports: Sequence[Report], claims: Sequence[ListedClaim] | None) -> None:
    """A split's own page lists its claims. The joint page has none, and links to those pages instead."""
    script = _SCRIPT.read_text(encoding="utf-8")
    page = _TEMPLATES.get_template("page.html").render(
        sections=[_section(report) for report in reports],
        claims=None if claims is None else [claim._asdict() for claim in claims],
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_atomically(path, page.encode())


def _section(report: Report) -> _Section:
    drawn = (
        charts.coverage_against_asr(report),
        charts.correlation_heat_map(list(report.assessors), report.error_correlation),
    )
    others = [
        tables.intervals_table(report),
        tables.scenarios_table(report),
        tables.triage_table(report),
        tables.bound_table(report),
        tables.assessors_table(report.assessors),
    ]
    return _Section(report, tables.methods_table(report, all_published=True), list(filter(None, drawn)), others)
