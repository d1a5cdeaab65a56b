"""report.html: one file that needs no network. It is written a piece at a time, whatever the run's size."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from markupsafe import Markup

from evidence_store.scratch import Spool
from farm.report.headline import Headline
from farm.report.listing import Passages, details_of, letters_of, ruling_of
from farm.report.scored import PAPER_PAGE, ScoreNotes, read_score_notes
from farm.report.templates import ASSETS, rendered, write_page
from farm.runs.folder import Run
from farm.runs.rulings import rulings_of

PAGE = "report.html"
# A browser could not hold much more. Later rows are counted, and not listed.
MOST_LISTED, _MOST_CHARACTERS = 25_000, 150_000_000
_ROWS_A_PIECE, _CHARACTERS_A_PIECE = 250, 2_000_000
_SCRIPTS = ("elements.js", "claims.js", "evidence.js", "answer.js", "list.js")


def write_run_page(run: Run, notes: ScoreNotes | None = None) -> Headline:
    headline, page = _page(run, notes or read_score_notes(run.folder), _rulings(run), is_review=False)
    write_page(run.folder / PAGE, page)
    return headline


def review_page(run: Run, notes: ScoreNotes) -> Callable[[], list[bytes]]:
    """The report with a reviewer's controls. It is made once, and each call adds the rulings that are on disk."""
    before, _, after = b"".join(_page(run, notes, _NO_RULINGS, is_review=True)[1]).rpartition(_NO_RULINGS.encode())
    return lambda: [before, _rulings(run).encode(errors="replace"), after]


def _rulings(run: Run) -> Markup:
    return _data("rulings", [ruling_of(each) for each in rulings_of(run).values()])


def _page(run: Run, notes: ScoreNotes, rulings: Markup, *, is_review: bool) -> tuple[Headline, Iterator[bytes]]:
    pieces, listed = Spool[Markup](), 0
    headline = Headline(run, notes.supported_labels or ())
    for count, piece in _pieces(run, headline, notes):
        pieces.append(piece)
        listed += count
    pieces.append(rulings + _data("attacks", list(notes.attacks.items())))
    scripts = (ASSETS / name for name in (*_SCRIPTS, *["review.js"] * is_review))
    return headline, rendered(
        ASSETS / "run.html",
        "\n".join(path.read_text(encoding="utf-8") for path in scripts),
        run=run,
        headline=headline,
        notes=notes,
        pieces=pieces,
        listed=listed,
        is_review=is_review,
        has_rulings=rulings != _NO_RULINGS,
        has_paper=(run.folder / PAPER_PAGE).exists(),
    )


def _pieces(run: Run, headline: Headline, notes: ScoreNotes) -> Iterator[tuple[int, Markup]]:
    """Each has some rows, and comes with their number. The headline is given every row, listed or not."""
    entries: list[Any] = []
    details: list[dict[str, Any]] = []
    passages, listed, written, waiting = Passages(), 0, 0, 0

    def piece() -> Markup:
        return _data("entries", entries) + _data("details", details) + _data("passages", passages.new)

    for row in run.verdicts():
        has_room = listed < MOST_LISTED and written < _MOST_CHARACTERS
        counted = run.counted(row) if has_room or (row.label and len(row.parts) > 1) else None
        letters = letters_of(row, counted, headline.names)
        gold = headline.add(row, [letter == "P" for letter in letters])
        if not has_room:
            continue
        known = len(passages.new)
        found = details_of(row, counted, headline.names, passages)
        found["attacked"] = counted and notes.attacked.get(row.id)
        entries.append([row.id, row.decision, row.outcome, gold, letters])
        details.append({key: its for key, its in found.items() if its})
        listed, waiting = listed + 1, waiting + sum(len(text) for text, *_ in passages.new[known:])
        if len(entries) == _ROWS_A_PIECE or waiting > _CHARACTERS_A_PIECE:
            yield len(entries), (text := piece())
            entries, details, passages.new, written, waiting = [], [], [], written + len(text), 0
    yield len(entries), piece()


def _data(kind: str, value: list[Any]) -> Markup:
    # In ASCII, which a browser takes in about twice as fast.
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return Markup(f'<script type="application/json" class="{kind}" data-count="{len(value)}">{text}</script>\n')


_NO_RULINGS = _data("rulings", [])
