"""Reads a file of any format into rows. A bad row is kept, with what is wrong, and the rest go on."""

import random
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from evidence_store.decision import MAX_CLAIM_CHARACTERS
from evidence_store.scratch import DiskMap
from farm.claims.detection import choose_format
from farm.claims.formats import Format
from farm.claims.readers import averitec, native, pubhealth, scifact, wikipedia
from farm.claims.rows import MAX_PASSAGES, Content, Fields, Row, Rows, Unusable, scalar_of
from farm.claims.sources import Sources
from farm.claims.spool import SpooledRows
from farm.claims.tables import RawRow, Table, object_row, open_table

MAX_ID_CHARACTERS = 200
MAX_EVIDENCE_CHARACTERS = 1_000_000
MAX_PAGE_CHARACTERS = 20_000_000

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Claims:
    name: str
    format: Format
    rows: Rows


def read_claims(
    path: Path, given: Format | None = None, sources: Sources | None = None, limit: int | None = None, seed: int = 0
) -> Claims:
    """Reads to the end of the file, so that a fault anywhere in it is found before any work is done.

    With `limit` it takes the same rows as `sample`, and fetches nothing for the others.
    """
    table: Table = partial(pubhealth.split_rows, path) if pubhealth.is_pubhealth(path) else open_table(path)
    chosen, count = choose_format(path, table(), given)
    read_row = _row_reader(chosen, path, sources or Sources())
    id_column = "claim_id" if chosen in (Format.CLIMATE_FEVER, Format.PUBHEALTH) else "id"
    rows = _read_rows(_sampled(table(), count, limit, seed), id_column, read_row)
    return Claims(path.name, chosen, SpooledRows(rows))


def given_claims(items: Iterable[Any], sources: Sources | None = None) -> Claims:
    """Rows in the `claims` format that come from a program, and not from a file."""
    raw = (object_row(f"item {number}", item) for number, item in enumerate(items, 1))
    read_row = partial(native.read_row, cells=False, sources=sources or Sources())
    return Claims("a program", Format.CLAIMS, SpooledRows(_read_rows(enumerate(raw), "id", read_row)))


def _read_rows(
    raw: Iterable[tuple[int, RawRow]], id_column: str, read_row: Callable[[Fields], Content]
) -> Iterator[Row]:
    first_use: DiskMap[str] = DiskMap()
    for position, entry in raw:
        row = _read(entry, str(position), id_column, read_row)
        if row.content is not None and not first_use.add(row.id, row.where):
            row = replace(row, content=None, problem=f"the id {row.id} is already used by {first_use.get(row.id)}")
        yield row


def sample(claims: Claims, limit: int | None, seed: int) -> Claims:
    """A random sample in file order, in memory. With one seed, a smaller sample lies within a larger one."""
    return replace(claims, rows=tuple(row for _, row in _sampled(claims.rows, len(claims.rows), limit, seed)))


def _sampled(rows: Iterable[_Item], count: int, limit: int | None, seed: int) -> Iterator[tuple[int, _Item]]:
    """Each with its position among all the rows."""
    if limit is None:
        return enumerate(rows)
    positions = array("I", range(count))
    random.Random(seed).shuffle(positions)
    taken = set(positions[:limit])
    return ((position, row) for position, row in enumerate(rows) if position in taken)


def _row_reader(chosen: Format, path: Path, sources: Sources) -> Callable[[Fields], Content]:
    if chosen is Format.SCIFACT:
        return partial(scifact.read_row, corpus=scifact.read_corpus(path))
    readers: dict[Format, Callable[[Fields], Content]] = {
        Format.CLAIMS: partial(native.read_row, cells=path.suffix.lower() in (".csv", ".tsv"), sources=sources),
        Format.AVERITEC: averitec.read_row,
        Format.CLIMATE_FEVER: wikipedia.read_climate_fever_row,
        Format.FEVER: wikipedia.read_fever_row,
        Format.PUBHEALTH: pubhealth.read_row,
    }
    return readers[chosen]


def _read(entry: RawRow, claim_id: str, id_column: str, read_row: Callable[[Fields], Content]) -> Row:
    try:
        if (given := scalar_of(entry.fields, id_column)) is not None:
            _check_text("the id", [given], MAX_ID_CHARACTERS)
            claim_id = given
        if entry.problem is not None:
            raise Unusable(entry.problem)
        content = read_row(entry.fields)
        _check_limits(content)
    except Unusable as problem:
        return Row(claim_id, entry.where, None, str(problem))
    return Row(claim_id, entry.where, content)


def _check_limits(content: Content) -> None:
    snapshot = content.snapshot
    if len(snapshot.passages) > MAX_PASSAGES:
        raise Unusable(f"the evidence has more than {MAX_PASSAGES:,} passages")
    evidence = [text for passage in snapshot.passages for text in (passage.text, passage.title, passage.url)]
    _check_text("the claim", [content.claim], MAX_CLAIM_CHARACTERS)
    _check_text("the label", [content.label or ""], MAX_ID_CHARACTERS)
    _check_text("the evidence", evidence + [call.input for call in snapshot.tool_calls], MAX_EVIDENCE_CHARACTERS)
    pages = [text for page in snapshot.pages for text in (page.text, page.title, page.url)]
    _check_text("the text of the pages", pages, MAX_PAGE_CHARACTERS)


def _check_text(what: str, texts: Sequence[str], limit: int) -> None:
    if sum(map(len, texts)) > limit:
        raise Unusable(f"{what} is longer than {limit:,} characters")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        raise Unusable(f"{what} holds half of a surrogate pair, which is not Unicode text") from error
