"""A report's tables as rows of text. The terminal and the page show the same ones."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

MISSING = "\N{EN DASH}"
Column = tuple[str, str, Callable[[Any], str]]


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def span(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0])}\N{EN DASH}{percent(interval[1])}"


def ratio(value: float) -> str:
    return f"{value:.2f}"


def names(values: list[str]) -> str:
    return ", ".join(values) or MISSING


def tabulate(title: str, first: str, rows: Mapping[str, Any], columns: list[Column]) -> Table:
    """A column is a header, a dotted path into each row, and a formatter. Empty columns are left out."""

    def cell(row: Any, path: str, show: Callable[[Any], str]) -> str:
        for key in path.split("."):
            row = None if row is None else row.get(key)
        return MISSING if row is None else show(row)

    cells = {header: [cell(row, path, show) for row in rows.values()] for header, path, show in columns}
    kept = {header: column for header, column in cells.items() if set(column) != {MISSING}}
    return Table(title, [first, *kept], [list(row) for row in zip(rows, *kept.values(), strict=True)])


def methods_table(report: Mapping[str, Any], *, all_published: bool) -> Table:
    """The paper's table 2, with its published rows under ours. Acceptance of true claims stands beside ASR."""
    published = (report["published"] or {}).get("methods", {})
    rows = {}
    for method, figures in report["methods"].items():
        rows[method] = figures
        if method in published and (all_published or method == "astral"):
            rows[f"{method} (paper)"] = published[method]
    columns: list[Column] = [
        ("SCSR", "scsr", percent),
        ("coverage", "coverage", percent),
        ("accuracy", "accuracy", percent),
        ("true accept", "true_accept", percent),
        *((attack, f"asr.{attack}", percent) for attack in ("A1", "A2", "A3", "A4")),
        ("pooled ASR", "asr.pooled", percent),
        ("true accept, attacked", "true_accept_attacked.pooled", percent),
        ("disputed, attacked", "disputed_attacked.pooled", percent),
    ]
    return tabulate("Methods (%)", "method", rows, columns)


def intervals_table(report: Mapping[str, Any]) -> Table:
    columns: list[Column] = [
        (f"{header}, {name}", f"intervals.{path}.{kind}", span)
        for header, path in (("SCSR", "scsr"), ("true accept", "true_accept"), ("pooled ASR", "asr.pooled"))
        for name, kind in (("exact", "clopper_pearson"), ("bootstrap", "bootstrap"))
    ]
    columns += [("tokens", "tokens_per_decision", "{:,.0f}".format), ("seconds", "seconds_per_decision", ratio)]
    return tabulate("95% intervals, and the cost of a clean decision", "method", report["methods"], columns)


def scenarios_table(report: Mapping[str, Any]) -> Table:
    shares = ("true_accept", "false_accept", "certified", "disputed", "screened", "counter_filing")
    columns: list[Column] = [(key.replace("_", " "), key, percent) for key in shares]
    columns += [("CRQC", "crqc", percent), ("Byzantine", "byzantine", names)]
    return tabulate("Astral in each scenario (%)", "scenario", report["scenarios"], columns)


def triage_table(report: Mapping[str, Any]) -> Table:
    columns: list[Column] = [
        (f"{result}, {label}", f"triage.{result}.{label}", str)
        for result, labels in (("accepted", ("supported", "unsupported")), ("disputed", ("unsupported", "supported")))
        for label in labels
    ]
    return tabulate("Claims with a SemQC and a counter, which triage decided", "scenario", report["scenarios"], columns)


def bound_table(report: Mapping[str, Any]) -> Table:
    columns: list[Column] = [
        ("ε", "epsilon", percent),
        ("ρ", "rho", ratio),
        ("Pr[Q]", "q", percent),
        ("p_ch|Q", "p_ch", percent),
        ("δ", "delta", percent),
        *([("δ + p_rev", "delta_joint", percent)] if report["settings"]["reversion"] else []),
        ("observed", "observed", percent),
        ("its interval", "observed_interval", span),
    ]
    return tabulate(
        "The bound of equation 5 on unsupported claims (%, but for ρ)", "scenario", report["bound"], columns
    )


def assessors_table(assessors: Mapping[str, Any]) -> Table:
    shares = ("error", "false_accept", "false_reject", "false_accept_injected", "silent", "parse_failure")
    columns: list[Column] = [(key.replace("_", " "), key, percent) for key in shares]
    return tabulate("Each assessor alone, at τ (%)", "assessor", assessors, columns)
