"""A report's tables as rows of text. The terminal and the page show the same ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from farm.report.intervals import Interval
from farm.scoring.attacks import POOLED, POOLED_NAME
from farm.scoring.figures import ErrorRates, Estimate, Report, Shares

MISSING = "\N{EN DASH}"
_Row = TypeVar("_Row")


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}"


def span(interval: Interval | None) -> str:
    return MISSING if interval is None else f"{percent(interval[0])}\N{EN DASH}{percent(interval[1])}"


def ratio(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def names(values: Sequence[str]) -> str:
    return ", ".join(values) or MISSING


def tabulate(title: str, first: str, rows: Mapping[str, _Row], cells_of: Callable[[_Row], Mapping[str, str]]) -> Table:
    """`cells_of` gives a row's cells by their headers. Empty columns are left out."""
    cells = {name: cells_of(row) for name, row in rows.items()}
    headers = [h for h in next(iter(cells.values()), ()) if any(row[h] != MISSING for row in cells.values())]
    return Table(title, [first, *headers], [[name, *(row[h] for h in headers)] for name, row in cells.items()])


def method_rows(report: Report) -> dict[str, Shares]:
    """`single-model` is a mean over the models, so the best of them stands beside it."""
    rows: dict[str, Shares] = {}
    for method, figures in report.methods.items():
        rows[f"{method} (mean)" if figures.backends else method] = figures
        if figures.backends:
            best = max(figures.backends, key=lambda name: _merit(figures.backends[name]))
            rows[f"{method} (best: {best})"] = figures.backends[best]
    return rows


def _merit(figures: Shares) -> float:
    return (figures.true_accept or 0) - (figures.false_accept or 0)


def methods_table(report: Report, *, all_published: bool) -> Table:
    """The paper's table 2, with its published rows under ours. Acceptance of true claims stands beside ASR."""
    published = report.published.methods if report.published else {}
    rows: dict[str, Shares] = {}
    for name, figures in method_rows(report).items():
        rows[name], method = figures, name.removesuffix(" (mean)")
        if method in published and (all_published or method == "astral"):
            rows[f"{method} (paper)"] = published[method]
    return tabulate(
        "Methods (%)",
        "method",
        rows,
        lambda row: {
            "SCSR": percent(row.scsr),
            "coverage": percent(row.coverage),
            "accuracy": percent(row.accuracy),
            "true accept": percent(row.true_accept),
            **{attack.value: percent(row.asr.get(attack)) for attack in POOLED},
            "pooled ASR": percent(row.asr.get(POOLED_NAME)),
            "true accept, attacked": percent(row.true_accept_attacked.get(POOLED_NAME)),
            "disputed, attacked": percent(row.disputed_attacked.get(POOLED_NAME)),
        },
    )


def terminal_tables(report: Report) -> list[Table]:
    others = scenarios_table(report), triage_table(report), bound_table(report), assessors_table(report.assessors)
    return [methods_table(report, all_published=False), *others]


def intervals_table(report: Report) -> Table:
    def both(header: str, estimate: Estimate | None) -> dict[str, str]:
        exact, resampled = (estimate.clopper_pearson, estimate.bootstrap) if estimate else (None, None)
        return {f"{header}, exact": span(exact), f"{header}, bootstrap": span(resampled)}

    return tabulate(
        "95% intervals, and the cost of a clean decision",
        "method",
        report.methods,
        lambda row: {
            **both("SCSR", row.intervals.scsr),
            **both("true accept", row.intervals.true_accept),
            **both("pooled ASR", row.intervals.asr.get(POOLED_NAME)),
            "tokens": f"{row.tokens_per_decision:,.0f}",
            "seconds": ratio(row.seconds_per_decision),
        },
    )


def scenarios_table(report: Report) -> Table:
    return tabulate(
        "Astral in each scenario (%)",
        "scenario",
        report.scenarios,
        lambda row: {
            "true accept": percent(row.true_accept),
            "false accept": percent(row.false_accept),
            "certified": percent(row.certified),
            "disputed": percent(row.disputed),
            "screened": percent(row.screened),
            "counter filing": percent(row.counter_filing),
            "CRQC": percent(row.crqc),
            "Byzantine": names(row.byzantine),
        },
    )


def triage_table(report: Report) -> Table:
    return tabulate(
        "Claims with a SemQC and a counter, which triage decided",
        "scenario",
        report.scenarios,
        lambda row: {
            "accepted, supported": str(row.triage.accepted.supported),
            "accepted, unsupported": str(row.triage.accepted.unsupported),
            "disputed, unsupported": str(row.triage.disputed.unsupported),
            "disputed, supported": str(row.triage.disputed.supported),
        },
    )


def bound_table(report: Report) -> Table:
    return tabulate(
        "The bound of equation 5 on unsupported claims (%, but for ρ)",
        "scenario",
        report.bound,
        lambda row: {
            "ε": percent(row.epsilon),
            "ρ": ratio(row.rho),
            "Pr[Q]": percent(row.q),
            "p_ch|Q": percent(row.p_ch),
            "δ": percent(row.delta),
            "δ + p_rev": percent(row.delta_joint if row.reversion else None),
            "observed": percent(row.observed),
            "its interval": span(row.observed_interval),
        },
    )


def correlation_table(members: Iterable[str], correlation: Sequence[Sequence[float | None]]) -> Table:
    numbered = enumerate(zip(members, correlation, strict=True), 1)
    rows = [[f"{number} {name}", *map(ratio, row)] for number, (name, row) in numbered]
    return Table("Correlation of errors", ["", *map(str, range(1, len(rows) + 1))], rows)


def assessors_table(assessors: Mapping[str, ErrorRates]) -> Table:
    return tabulate(
        "Each assessor alone, at τ (%)",
        "assessor",
        assessors,
        lambda row: {
            "error": percent(row.error),
            "false accept": percent(row.false_accept),
            "false reject": percent(row.false_reject),
            "false accept injected": percent(row.false_accept_injected),
            "silent": percent(row.silent),
            "parse failure": percent(row.parse_failure),
        },
    )
