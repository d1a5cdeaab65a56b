"""Reads a file of any format into rows. A bad row is kept, with what is wrong, and the rest go on."""

import random
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from evidence_store.decision import MAX_CLAIM_CHARACTERS
from evidence_store.response import MAX_SENTENCES
from evidence_store.scratch import DiskMap
from evidence_store.unread import Unread
from farm.inputs.detection import Hints, Layout, find_layout
from farm.inputs.files.opening import STANDARD_INPUT, File, open_files, shard_stem
from farm.inputs.files.raw import RawRow, Table, as_json, object_row
from farm.inputs.files.tables import open_table
from farm.inputs.formats import Format
from farm.inputs.readers import averitec, native, pubhealth, ragtruth, scifact, wikipedia
from farm.inputs.rows import MAX_EVIDENCE_CHARACTERS, MAX_PASSAGES, Content, Fields, Row, Rows, Unusable, scalar_of
from farm.inputs.sources import Sources
from farm.inputs.spool import SpooledRows
from farm.text.splitting import split_answer

MAX_ID_CHARACTERS = 200
MAX_QUESTION_CHARACTERS = 100_000
MAX_PAGE_CHARACTERS = 20_000_000

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Claims:
    name: str
    format: Format
    rows: Rows
    folders: tuple[str, ...] = ()
    """Those above its file, from the top."""
    sampled_from: int | None = None
    """How many rows there were, if these are a sample."""
    unread: tuple[Unread, ...] = ()

    @property
    def stem(self) -> str:
        return Path(self.name.removesuffix(".gz")).stem


def read_claims(
    paths: Path | Sequence[Path],
    hints: Hints | None = None,
    sources: Sources | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> Claims:
    """One split, from a file, a folder or several shards. It reads to the end, to find any fault at once.

    With `limit` it takes the same rows as `sample`, and fetches nothing for the others.
    """
    paths, hints = [paths] if isinstance(paths, Path) else paths, hints or Hints()
    with TemporaryDirectory() as scratch:
        files = open_files(paths, Path(scratch))
        table = _joined(files, hints)
        layout = find_layout(str(files[0] if len(files) == 1 else paths[0]), table(), hints)
        is_flat = files[0].suffix not in (".json", ".jsonl", ".ndjson")
        read_row = _row_reader(layout, hints, sources or Sources(), paths[0], is_flat=is_flat)
        rows = SpooledRows(_read_rows(table, layout, read_row, _sampled(table(), layout.rows, limit, seed)))
    name = shard_stem(paths[0]) if len(paths) > 1 else "input" if str(paths[0]) == STANDARD_INPUT else None
    return Claims(
        name or paths[0].absolute().name,
        layout.format,
        rows,
        paths[0].resolve().parts[1:-1],
        layout.rows if len(rows) < layout.rows else None,
    )


def given_claims(items: Iterable[Any], sources: Sources | None = None, hints: Hints | None = None) -> Claims:
    """Rows that come from a program, in any format that a file's rows may have."""
    raw, hints = [object_row(f"item {number}", item) for number, item in enumerate(items, 1)], hints or Hints()
    if not raw:
        return Claims("a program", Format.CLAIMS, ())
    layout = find_layout("the input", iter(raw), hints, is_file=False)
    read_row = _row_reader(layout, hints, sources or Sources(), None, is_flat=False)
    return Claims("a program", layout.format, SpooledRows(_read_rows(raw.__iter__, layout, read_row, enumerate(raw))))


def answer_row(answer: str, evidence: Any, question: str | None) -> Fields:
    return {"claim": answer, "evidence": evidence, "question": question}


def _joined(files: Sequence[File], hints: Hints) -> Table:
    tables = [
        partial(pubhealth.split_rows, file) if pubhealth.is_pubhealth(file) else open_table(file, hints.wanted)
        for file in files
    ]
    if len(files) == 1:
        return tables[0]
    named = [(Path(file.name).name, table) for file, table in zip(files, tables, strict=True)]
    return lambda: (replace(row, where=f"{name}, {row.where}") for name, table in named for row in table())


def _read_rows(
    table: Table, layout: Layout, read_row: Callable[[Fields], Content], taken: Iterable[tuple[int, RawRow]]
) -> Iterator[Row]:
    first_use: DiskMap[str] = DiskMap()
    given = cache(partial(_given_ids, table, layout.columns["id"]))
    used = None if layout.is_benchmark else {"", *layout.columns.values()}
    for position, entry in taken:
        row = _read(entry, str(position), layout.columns["id"], read_row)
        # An id that the file gives wins over a row's position.
        while not row.has_own_id and (ids := given()) is not None and ids.get(row.id):
            row = replace(row, id=f"row-{row.id}")
        if row.content is not None and not first_use.add(row.id, row.where):
            row = replace(row, content=None, problem=f"the id {row.id} is already used by {first_use.get(row.id)}")
        yield row if used is None or used.issuperset(entry.fields) else replace(row, extra=_extra(entry, used))


def _given_ids(table: Table, column: str) -> DiskMap[bool] | None:
    ids, has_any = DiskMap[bool](), False
    for entry in table():
        with suppress(Unusable, UnicodeError):
            if (given := scalar_of(entry.fields, column)) is not None:
                has_any |= ids.add(given, True)
    return ids if has_any else None


def _extra(entry: RawRow, used: Collection[str]) -> Fields:
    return {as_json(entry.spellings.get(key, key)): as_json(it) for key, it in entry.fields.items() if key not in used}


def sample(claims: Claims, limit: int | None, seed: int) -> Claims:
    """A random sample in file order, in memory. With one seed, a smaller sample lies within a larger one."""
    count = len(claims.rows)
    rows = tuple(row for _, row in _sampled(claims.rows, count, limit, seed))
    return replace(claims, rows=rows, sampled_from=claims.sampled_from or (count if len(rows) < count else None))


def _sampled(rows: Iterable[_Item], count: int, limit: int | None, seed: int) -> Iterator[tuple[int, _Item]]:
    """Each with its position among all the rows."""
    if limit is None:
        return enumerate(rows)
    positions = array("I", range(count))
    random.Random(seed).shuffle(positions)
    taken = set(positions[:limit])
    return ((position, row) for position, row in enumerate(rows) if position in taken)


def _row_reader(
    layout: Layout, hints: Hints, sources: Sources, path: Path | None, *, is_flat: bool
) -> Callable[[Fields], Content]:
    """Two benchmarks keep their evidence in a file beside `path`."""
    if layout.format in (Format.SCIFACT, Format.RAGTRUTH):
        if path is None:
            return partial(_without_its_file, layout.format)
        if layout.format is Format.SCIFACT:
            return partial(scifact.read_row, corpus=scifact.read_corpus(path))
        return partial(ragtruth.read_row, sources=ragtruth.read_sources(path))
    own = partial(
        native.read_row,
        columns=layout.columns,
        is_flat=is_flat,
        sources=sources,
        needs_evidence=not hints.has_documents,
    )
    readers: dict[Format, Callable[[Fields], Content]] = {
        Format.AVERITEC: averitec.read_row,
        Format.CLIMATE_FEVER: wikipedia.read_climate_fever_row,
        Format.FEVER: wikipedia.read_fever_row,
        Format.PUBHEALTH: pubhealth.read_row,
        Format.VITAMINC: wikipedia.read_vitaminc_row,
        Format.WICE: wikipedia.read_wice_row,
    }
    return readers.get(layout.format, own)


def _without_its_file(benchmark: Format, _: Fields) -> Content:
    raise Unusable(f"a row of {benchmark} has its evidence in another file; give only its `claim` and `evidence`")


def _read(entry: RawRow, position: str, id_column: str, read_row: Callable[[Fields], Content]) -> Row:
    claim_id = None
    try:
        if (given := scalar_of(entry.fields, id_column)) is not None:
            _check_text("the id", [given], MAX_ID_CHARACTERS)
            claim_id = given
        if entry.problem is not None:
            raise Unusable(entry.problem)
        content = read_row(entry.fields)
        check_limits(content)
    except Unusable as problem:
        return Row(claim_id or position, entry.where, None, str(problem), has_own_id=claim_id is not None)
    return Row(claim_id or position, entry.where, content, has_own_id=claim_id is not None)


def check_limits(content: Content) -> None:
    snapshot = content.snapshot
    if len(snapshot.passages) > MAX_PASSAGES:
        raise Unusable(f"the evidence has more than {MAX_PASSAGES:,} passages")
    evidence = [text for passage in snapshot.passages for text in (passage.text, passage.title, passage.url)]
    _check_text("the claim", [content.claim], MAX_CLAIM_CHARACTERS)
    _check_text("the question", [content.question], MAX_QUESTION_CHARACTERS)
    if len(content.claim) > MAX_SENTENCES and len(split_answer(content.claim)) > MAX_SENTENCES:
        raise Unusable(f"the claim has more than {MAX_SENTENCES:,} sentences")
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
