"""Reads a file of any format into rows. A bad row is kept, with what is wrong, and the rest go on."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evidence_store.decision import MAX_CLAIM_CHARACTERS
from farm.claims.formats import Format
from farm.claims.readers import averitec, native, pubhealth, scifact, wikipedia
from farm.claims.rows import MAX_PASSAGES, Content, Fields, Row, Unusable, scalar_of
from farm.claims.sources import Sources
from farm.claims.tables import RawRow, object_row, read_table, read_text
from farm.errors import InputError

MAX_ID_CHARACTERS = 200
MAX_EVIDENCE_CHARACTERS = 1_000_000
MAX_PAGE_CHARACTERS = 20_000_000

# Beside `claim`, the column that each format cannot do without. Those that others share come last.
_TELLING_COLUMN = {
    Format.AVERITEC: "questions",
    Format.CLIMATE_FEVER: "evidences",
    Format.PUBHEALTH: "main_text",
    Format.SCIFACT: "cited_doc_ids",
    Format.CLAIMS: "evidence",
    Format.FEVER: "evidence",
}


@dataclass(frozen=True)
class Claims:
    name: str
    format: Format
    rows: tuple[Row, ...]


def read_claims(
    path: Path, given: Format | None = None, sources: Sources | None = None, limit: int | None = None, seed: int = 0
) -> Claims:
    """With `limit` it takes the same rows as `sample`, and fetches nothing for the others."""
    if path.suffix.lower() == ".tsv" and pubhealth.is_pubhealth(text := read_text(path)):
        raw = list(pubhealth.split_rows(text))
    else:
        raw = read_table(path)
    if not raw:
        raise InputError(f"{path} holds no claims")
    columns = {name for row in raw for name in row.fields}
    chosen = given or _detect(columns, raw)
    if missing := [name for name in ("claim", _TELLING_COLUMN[chosen]) if name not in columns]:
        found = ", ".join(sorted(columns)[:20]) or f"none ({raw[0].where}: {raw[0].problem})"
        raise InputError(f"{path} has no `{missing[0]}` field, which the {chosen} format needs. Found: {found}")
    read_row = _row_reader(chosen, path, sources or Sources())
    id_column = "claim_id" if chosen in (Format.CLIMATE_FEVER, Format.PUBHEALTH) else "id"
    return Claims(path.name, chosen, _read_rows(raw, _sampled(len(raw), limit, seed), id_column, read_row))


def given_claims(items: Sequence[Any], sources: Sources | None = None) -> Claims:
    """Rows in the `claims` format that come from a program, and not from a file."""
    raw = [object_row(f"item {number}", item) for number, item in enumerate(items, 1)]
    read_row = partial(native.read_row, cells=False, sources=sources or Sources())
    return Claims("a program", Format.CLAIMS, _read_rows(raw, range(len(raw)), "id", read_row))


def _read_rows(
    raw: Sequence[RawRow], positions: Iterable[int], id_column: str, read_row: Callable[[Fields], Content]
) -> tuple[Row, ...]:
    first_use: dict[str, str] = {}
    rows = []
    for position in positions:
        row = _read(raw[position], str(position), id_column, read_row)
        if row.content is not None and first_use.setdefault(row.id, row.where) != row.where:
            row = replace(row, content=None, problem=f"the id {row.id} is already used by {first_use[row.id]}")
        rows.append(row)
    return tuple(rows)


def sample(claims: Claims, limit: int | None, seed: int) -> Claims:
    """A random sample in file order. With one seed, a smaller sample lies within a larger one."""
    return replace(claims, rows=tuple(claims.rows[at] for at in _sampled(len(claims.rows), limit, seed)))


def _sampled(count: int, limit: int | None, seed: int) -> list[int]:
    positions = list(range(count))
    random.Random(seed).shuffle(positions)
    return sorted(positions[:limit])


def _detect(columns: set[str], raw: Sequence[RawRow]) -> Format:
    if raw[0].fields.get("verifiable") in ("VERIFIABLE", "NOT VERIFIABLE") or (
        columns == {"claim", "evidence", "label"} and _is_feverlite(raw)
    ):
        return Format.FEVER
    # A user's own extra column must not turn a claims file into a benchmark.
    if "evidence" in columns and "cited_doc_ids" not in columns:
        return Format.CLAIMS
    return next((name for name, column in _TELLING_COLUMN.items() if column in columns), Format.CLAIMS)


def _is_feverlite(raw: Sequence[RawRow]) -> bool:
    """It has the columns of a claims file, but FEVER's labels and FEVER's spelling of brackets."""
    labelled = all(row.fields.get("label") in ("SUPPORTS", "REFUTES", None) for row in raw)
    lists = [evidence for row in raw if isinstance(evidence := row.fields.get("evidence"), list)]
    return labelled and any("-LRB-" in str(evidence) for evidence in lists)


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
