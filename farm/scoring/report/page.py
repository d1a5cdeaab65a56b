"""report.html: one file that needs no network. It is written a piece at a time, whatever the run's size."""

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evidence_store.files import atomic_file
from evidence_store.scratch import Spool
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.plain import MEANINGS, TITLES, unread_in_words
from farm.runs.rulings import rulings_of
from farm.scoring.report import tables
from farm.scoring.report.headline import Headline
from farm.scoring.report.listing import details_of, letters_of
from farm.scoring.report.model import REPORT, Report, read_report

PAGE = "report.html"
# A browser could not hold much more. Later rows are counted, and not listed.
MOST_LISTED, _MOST_CHARACTERS = 25_000, 150_000_000
_ROWS_A_PIECE = 250


def _exact_interval(hits: float, trials: int) -> tuple[float, float]:
    # This brings in scipy, which the page of `verify` does without.
    from farm.scoring.intervals import clopper_pearson

    return clopper_pearson(hits, trials)


_TEMPLATES = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["number"] = "{:,}".format
_TEMPLATES.globals |= {
    "Decision": Decision,
    "TITLES": TITLES,
    "MEANINGS": MEANINGS,
    "tables": tables,
    "unread_in_words": unread_in_words,
    "exact": _exact_interval,
}


def write_run_page(run: Run, attacked: Mapping[str, Mapping[str, str]] | None = None) -> Headline:
    """`attacked` has each row's outcome under each attack. For a scored run it is worked out if it is not given."""
    report = read_report(run.folder) if (run.folder / REPORT).exists() else None
    if report is not None and attacked is None:
        from farm.scoring.attacked import attacked_outcomes

        attacked = attacked_outcomes(run.folder)
    headline, pieces = Headline(run, (report and report.supported_labels) or ()), Spool[Markup]()
    listed = _listed(run, headline, attacked or {}, pieces)
    caveats = list(headline.caveats())
    lesser = [each for each in (report.caveats if report else ()) if each not in caveats]
    about = {"run": run, "headline": headline, "report": report, "caveats": caveats, "rulings": len(rulings_of(run))}
    _write(run.folder / PAGE, "run.html", pieces=pieces, listed=listed, lesser_caveats=lesser, **about)
    return headline


def write_joint_page(folder: Path, splits: Sequence[tuple[Report, Headline]]) -> None:
    _write(folder / PAGE, "splits.html", splits=splits)


def _listed(run: Run, headline: Headline, attacked: Mapping[str, Mapping[str, str]], pieces: Spool[Markup]) -> int:
    """Gives every row to the headline, and returns how many went into the pieces."""
    names, rulings, rows, count, size = headline.names, rulings_of(run), run.verdicts(), 0, 0
    while some := list(islice(rows, _ROWS_A_PIECE)):
        entries, details, has_room = [], [], count < MOST_LISTED and size < _MOST_CHARACTERS
        for row in some:
            counted = run.counted(row) if has_room or (row.label and len(row.sentences or ()) > 1) else None
            letters = letters_of(row, counted, names)
            headline.add(row, [letter == "P" for letter in letters])
            if has_room:
                group, ruled = row.decision, [it.description for it in rulings.get(row.id, ())]
                entries.append(
                    [row.id, row.claim or "", group, row.outcome, headline.gold(row.label), letters, bool(ruled)]
                )
                more = {"label": row.label, "rulings": ruled, "attacked": attacked.get(row.id)}
                details.append({key: its for key, its in (details_of(row, counted, names) | more).items() if its})
        if has_room:
            pieces.append(piece := _data("entries", entries) + _data("details", details))
            count, size = count + len(some), size + len(piece)
    return count


def _data(kind: str, value: Any) -> Markup:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return Markup(f'<script type="application/json" class="{kind}">{text}</script>\n')


def _write(path: Path, template: str, **values: Any) -> None:
    script = Path(__file__).with_name("claims.js").read_text(encoding="utf-8")
    allowed = b64encode(sha256(script.encode()).digest()).decode()
    parts: Iterator[str] = _TEMPLATES.get_template(template).generate(script=script, script_hash=allowed, **values)
    with atomic_file(path) as file:
        file.writelines(part.encode(errors="replace") for part in parts)
