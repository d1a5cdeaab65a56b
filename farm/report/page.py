"""report.html: one file that needs no network. It is written a piece at a time, whatever the run's size."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow.compute as pc
from markupsafe import Markup

from evidence_store.scratch import Spool
from farm.report.headline import Headline
from farm.report.listing import Passages, details_of, letters_of, ruling_of
from farm.report.scored import PAPER_PAGE, ScoreNotes, read_score_notes
from farm.report.templates import ASSETS, rendered, write_page
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.rulings import Ruled, rulings_of
from farm.runs.verdicts import VerdictRow

PAGE = "report.html"
# A browser could not hold much more. Other rows are counted, and not listed.
MOST_LISTED, _MOST_CHARACTERS = 25_000, 150_000_000
_ROWS_A_PIECE, _CHARACTERS_A_PIECE = 250, 2_000_000
_SCRIPTS = ("elements.js", "claims.js", "evidence.js", "answer.js", "list.js")


class _Room:
    """Chooses the rows to list, as they come. It keeps room for those still to decide, and then for the ruled ones."""

    def __init__(self, run: Run, ruled: Mapping[str, Ruled]) -> None:
        self._ruled, self.listed, self.written, self.undecided_left_out = ruled, 0, 0, 0
        uncertified = Counter(map(self._rank, run.verdicts(~pc.field("certified"))))
        self._to_come = [uncertified[0], sum(self._rank(each.row) == 1 for each in ruled.values()), 0]

    def _rank(self, row: VerdictRow) -> int:
        ruled = self._ruled.get(row.id) if row.block is not None else None
        return 0 if row.decision == Decision.REVIEW and not (ruled and ruled.decision) else 1 if ruled else 2

    def takes(self, row: VerdictRow) -> bool:
        rank = self._rank(row)
        self._to_come[rank] -= 1
        kept = sum(self._to_come[:rank])
        # The first rows bring the passages that later ones share, so their size foretells little.
        foreseen = kept * self.written // self.listed if self.written > _MOST_CHARACTERS // 3 else 0
        # That is an estimate, so the rows to decide may go a little over.
        most = _MOST_CHARACTERS if rank else _MOST_CHARACTERS * 4 // 3
        fits = self.listed + kept < MOST_LISTED and self.written + foreseen < most
        self.listed += fits
        self.undecided_left_out += not (fits or rank)
        return fits


def write_run_page(run: Run, notes: ScoreNotes | None = None) -> Headline:
    headline, page = _page(run, notes or read_score_notes(run.folder), is_review=False)
    write_page(run.folder / PAGE, page)
    return headline


def review_page(run: Run, notes: ScoreNotes) -> Callable[[], list[bytes]]:
    """The report with a reviewer's controls. It is made once, and each call adds the rulings that are on disk."""
    before, _, after = b"".join(_page(run, notes, is_review=True)[1]).rpartition(_NO_RULINGS.encode())
    return lambda: [before, _rulings(rulings_of(run)).encode(errors="replace"), after]


def _rulings(ruled: Mapping[str, Ruled]) -> Markup:
    return _data("rulings", [ruling_of(each) for each in ruled.values()])


def _page(run: Run, notes: ScoreNotes, *, is_review: bool) -> tuple[Headline, Iterator[bytes]]:
    pieces, ruled, headline = Spool[Markup](), rulings_of(run), Headline(run, notes.supported_labels or ())
    room = _Room(run, ruled)
    for piece in _pieces(run, headline, notes, room):
        pieces.append(piece)
    pieces.append(_rulings({} if is_review else ruled) + _data("attacks", list(notes.attacks.items())))
    scripts = (ASSETS / name for name in (*_SCRIPTS, *["review.js"] * is_review))
    return headline, rendered(
        ASSETS / "run.html",
        "\n".join(path.read_text(encoding="utf-8") for path in scripts),
        run=run,
        headline=headline,
        notes=notes,
        pieces=pieces,
        room=room,
        is_review=is_review,
        has_rulings=bool(ruled),
        has_paper=(run.folder / PAPER_PAGE).exists(),
    )


def _pieces(run: Run, headline: Headline, notes: ScoreNotes, room: _Room) -> Iterator[Markup]:
    """Each has some rows. The headline is given every row, listed or not."""
    entries: list[Any] = []
    details: list[dict[str, Any]] = []
    passages, waiting = Passages(), 0

    def piece() -> Markup:
        return _data("entries", entries) + _data("details", details) + _data("passages", passages.new)

    for row in run.verdicts():
        has_room = room.takes(row)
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
        waiting += sum(len(text) for text, *_ in passages.new[known:])
        if len(entries) == _ROWS_A_PIECE or waiting > _CHARACTERS_A_PIECE:
            yield (text := piece())
            entries, details, passages.new, room.written, waiting = [], [], [], room.written + len(text), 0
    yield piece()


def _data(kind: str, value: list[Any]) -> Markup:
    # In ASCII, which a browser takes in about twice as fast.
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return Markup(f'<script type="application/json" class="{kind}" data-count="{len(value)}">{text}</script>\n')


_NO_RULINGS = _data("rulings", [])
