"""report.html: one file that needs no network. It is written a piece at a time, whatever the run's size."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

from markupsafe import Markup

from evidence_store.scratch import Spool
from farm.report.headline import Headline
from farm.report.listing import details_of, letters_of
from farm.report.scored import PAPER_PAGE, read_score_notes
from farm.report.templates import ASSETS, write_page
from farm.runs.folder import Run
from farm.runs.rulings import rulings_of

PAGE = "report.html"
# A browser could not hold much more. Later rows are counted, and not listed.
MOST_LISTED, _MOST_CHARACTERS = 25_000, 150_000_000
_ROWS_A_PIECE = 250


def write_run_page(run: Run) -> Headline:
    notes, pieces = read_score_notes(run.folder), Spool[Markup]()
    headline = Headline(run, notes.supported_labels or ())
    attacked = {key: dict(zip(notes.attacks, its, strict=False)) for key, its in notes.attacked.items()}
    listed = _listed(run, headline, attacked, pieces)
    about = {"run": run, "headline": headline, "notes": notes, "rulings": len(rulings_of(run))}
    about["has_paper"] = (run.folder / PAPER_PAGE).exists()
    script = (ASSETS / "claims.js").read_text(encoding="utf-8")
    write_page(run.folder / PAGE, ASSETS / "run.html", script, pieces=pieces, listed=listed, **about)
    return headline


def _listed(run: Run, headline: Headline, attacked: Mapping[str, Mapping[str, str]], pieces: Spool[Markup]) -> int:
    """Gives every row to the headline, and returns how many went into the pieces."""
    names, rulings, rows, count, size = headline.names, rulings_of(run), run.verdicts(), 0, 0
    while some := list(islice(rows, _ROWS_A_PIECE)):
        entries, details, has_room = [], [], count < MOST_LISTED and size < _MOST_CHARACTERS
        for row in some:
            counted = run.counted(row) if has_room or (row.label and len(row.sentences or ()) > 1) else None
            letters = letters_of(row, counted, names)
            gold = headline.add(row, [letter == "P" for letter in letters])
            if has_room:
                group, ruled = row.decision, [it.description for it in rulings.get(row.id, ())]
                entries.append([row.id, row.claim or "", group, row.outcome, gold, letters, bool(ruled)])
                more = {"label": row.label, "rulings": ruled, "attacked": attacked.get(row.id)}
                details.append({key: its for key, its in (details_of(row, counted, names) | more).items() if its})
        if has_room:
            pieces.append(piece := _data("entries", entries) + _data("details", details))
            count, size = count + len(some), size + len(piece)
    return count


def _data(kind: str, value: Any) -> Markup:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return Markup(f'<script type="application/json" class="{kind}">{text}</script>\n')
