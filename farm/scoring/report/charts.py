"""The report's charts, as SVG to put in the page."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from farm.scoring.attacks import POOLED_NAME
from farm.scoring.report.model import Report

# Text stays text, and a `$` in a name starts no formula.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}
_MARKERS = "osD^v<>PX*"


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


@rc_context(_STYLE)
def coverage_against_asr(report: Report) -> str | None:
    points = {name: each for name, each in report.methods.items() if each.asr.get(POOLED_NAME) is not None}
    if not points:
        return None
    published = report.published.methods if report.published else {}
    figure = Figure(figsize=(6.4, 3.9), layout="constrained")
    axes = figure.subplots()
    for index, (name, figures) in enumerate(points.items()):
        style: dict[str, Any] = {"marker": _MARKERS[index], "s": 60, "edgecolors": f"C{index}"}
        accepted = "" if figures.true_accept is None else f" ({figures.true_accept:.0%})"
        for row, fill, label in ((figures, f"C{index}", name + accepted), (published.get(name), "none", None)):
            if row is not None:
                coverage, asr = row.coverage or 0, row.asr[POOLED_NAME] or 0
                axes.scatter(100 * coverage, 100 * asr, c=fill, label=label, **style)
    axes.set(xlim=(-4, 104), ylim=(-4, 104), xlabel="Coverage without attack (%)", ylabel="Pooled ASR (%)")
    axes.set_title("Coverage against ASR" + (" (hollow: the paper)" if published else ""))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False, title="Method (true accept)")
    return _svg(figure)


@rc_context(_STYLE)
def correlation_heat_map(names: Sequence[str], correlation: Sequence[Sequence[float | None]]) -> str:
    values, centres = np.array(correlation, dtype=float), np.arange(len(names)) + 0.5
    figure = Figure(figsize=(4.8, 3.9), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.pcolormesh(values, cmap="RdBu_r", vmin=-1, vmax=1))
    labels = [name if len(name) <= 20 else f"{name[:19]}…" for name in names]
    axes.set_xticks(centres, labels, rotation=35, ha="right")
    axes.set_yticks(centres, labels)
    axes.invert_yaxis()
    axes.set_title("Correlation of errors")
    if len(names) <= 10:
        for (row, column), value in np.ndenumerate(values):
            text, colour = "n/a" if np.isnan(value) else f"{value:.2f}", "white" if abs(value) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=8)
    return _svg(figure)
