"""A user's own rows: a claim, its evidence in any usual shape, and optionally a question and a label."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from evidence_store.hashing import HASH_SIZE, hash_bytes
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall
from farm.extraction.records import plain, record_in, record_lines
from farm.inputs.files.cells import TEXT_KEYS, from_cell
from farm.inputs.files.raw import column_name
from farm.inputs.rows import (
    MAX_EVIDENCE_CHARACTERS,
    MAX_PASSAGES,
    Content,
    Fields,
    Unusable,
    is_blank,
    scalar_of,
    text_of,
)
from farm.inputs.sources import Sources, shipped_tools

# What `astral pin` prints, and what may stand beside a bare address.
_ABOUT_A_PAGE = {"name", "fetched", "date", "author", "extracted"}
# What retrievers and chat formats keep beside a text. It is no evidence, and a label would give the answer away.
_BOOKKEEPING = re.compile(
    r"url|title|pin|tool|type|role|metadata|annotations|source|page|start|end|(.*_)?(label|embeddings?|vector)"
    r"|((doc|document|chunk|passage|source|node|page|tool_call|tool_use|file|start|end)_?)?(id|index|idx|number)"
    r"|((relevance|similarity|rerank)?_?)(score|rank|distance)|similarity|relevance|file_?(name|path)"
)
_DEEPEST = 4


def read_row(
    fields: Fields, *, columns: Mapping[str, str], is_flat: bool, sources: Sources, needs_evidence: bool = True
) -> Content:
    """`columns` has each field's name. `is_flat` says that the row's file may hold a list or an object as text."""
    evidence, question = fields.get(columns["evidence"]), fields.get(columns["question"])
    if is_blank(evidence) and needs_evidence:
        raise Unusable(f"`{columns['evidence']}` is missing")
    gathered = _Gathered(sources)
    for item in _items(from_cell(evidence) if is_flat and isinstance(evidence, str) else evidence):
        gathered.add(item)
    asked = question.strip() if isinstance(question, str) else ""
    return Content(text_of(fields, columns["claim"]), gathered.snapshot, scalar_of(fields, columns["label"]), asked)


def _items(value: Any, depth: int = 0) -> Iterator[Fields]:
    """Each passage's fields."""
    if hasattr(value, "page_content"):
        value = {"text": value.page_content, "metadata": getattr(value, "metadata", None)}
    match value := plain(value):
        case str():
            yield {"text": _readable(value)}
        case [str() as title, str() as text] if depth:
            yield {"title": title, "text": _readable(text)}
        case [_, _, *_] if all(isinstance(item, Mapping) and _is_record(_keyed(item)) for item in value):
            yield {"text": record_text(value)}
        case [*items] if depth < _DEEPEST:
            yield from (fields for item in items for fields in _items(item, depth + 1))
        case Mapping():
            yield from _of_object(value)
        case _ if not is_blank(value):
            raise Unusable("`evidence` must be text, an object, or a list of those")


def record_text(record: Any) -> str:
    """A field to a line."""
    lines, size = [], 0
    try:
        for line in record_lines(record):
            lines.append(line)
            if (size := size + len(line)) > MAX_EVIDENCE_CHARACTERS:
                raise Unusable(f"the evidence is longer than {MAX_EVIDENCE_CHARACTERS:,} characters")
    except RecursionError as error:
        raise Unusable("the evidence is nested too deeply") from error
    return "\n".join(lines)


def _readable(text: str) -> str:
    return text if (record := record_in(text)) is text else record_text(record)


def _keyed(value: Any) -> Any:
    return {column_name(str(key)): item for key, item in value.items()} if isinstance(value, Mapping) else value


def _text_key(fields: Fields) -> str | None:
    return next((key for key in TEXT_KEYS if not is_blank(text := fields.get(key)) and str(text)), None)


def _is_record(fields: Fields) -> bool:
    """Whether an object is data, and neither a passage nor a page to fetch."""
    if (key := _text_key(fields)) is not None:
        return not isinstance(fields[key], str)
    others = {key for key, its in fields.items() if not (is_blank(its) or _BOOKKEEPING.fullmatch(key))}
    if fields.keys() & {"url", "pin", *TEXT_KEYS}:
        return bool(others - _ABOUT_A_PAGE - set(TEXT_KEYS))
    return bool(fields) and "lc" not in fields


def _of_object(given: Mapping[Any, Any]) -> Iterator[Fields]:
    if "lc" in given and isinstance(given.get("kwargs"), Mapping):
        given = given["kwargs"]
    fields = _keyed(given)
    text = fields.get(text_key := _text_key(fields))
    if isinstance(text, list) and all(isinstance(its, list) and len(its) == len(text) for its in fields.values()):
        # Hugging Face stores a list of objects as an object of lists.
        rows = (dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True))
        yield from (each for row in rows for each in _of_object(row))
        return
    if _is_record(fields):
        yield {"text": record_text(given)}
        return
    about = _keyed(fields["metadata"]) if isinstance(fields.get("metadata"), Mapping) else {}
    named = {"title": about.get("title"), "url": about.get("url") or about.get("source")} if text else {}
    known = {key: its for key, its in named.items() if isinstance(its, str)}
    known |= {key: _keyed(its) for key, its in fields.items() if not is_blank(its)}
    if isinstance(known.get("tool"), str):
        # It is only the name of the tool that replied.
        del known["tool"]
    # A tool call proves its passage letter for letter.
    if text is not None and "tool" not in known:
        others = {
            key: its
            for key, its in given.items()
            if (name := column_name(str(key))) != text_key and not (is_blank(its) or _BOOKKEEPING.fullmatch(name))
        }
        text = _readable(text) + (f"\n{record_text(others)}" if others else "")
    yield known | ({} if text is None else {"text": text})


class _Gathered:
    """One row's evidence, with the pages and modules that it refers to."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._passages: list[Passage] = []
        self._calls: list[ToolCall] = []
        self._pages: dict[Page, int] = {}
        self._modules: dict[bytes, None] = {}

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(tuple(self._passages), tuple(self._calls), tuple(self._pages), tuple(self._modules))

    def add(self, fields: Fields) -> None:
        if len(self._passages) == MAX_PASSAGES:
            raise Unusable(f"the evidence has more than {MAX_PASSAGES:,} passages")
        if fields.get("pin") or (fields.get("url") and not fields.get("text")):
            page = self._page(fields)
            self._pages.setdefault(page, len(self._pages))
            passage = Passage(page.text, text_of(fields, "title", "") or page.title, page.url)
        else:
            passage = Passage(text_of(fields, "text"), text_of(fields, "title", ""), text_of(fields, "url", ""))
        if fields.get("tool") is not None:
            self._calls.append(self._tool_call(fields["tool"], passage.text))
        elif not passage.text.strip():
            return
        self._passages.append(passage)

    def _page(self, fields: Any) -> Page:
        if not isinstance(fields, dict) or (fields.get("pin") and fields.get("text")):
            raise Unusable("a page is an object with one of `pin`, `url` and `text`")
        if fields.get("pin"):
            return self._sources.page(_hash(fields, "pin"))
        if fields.get("url") and not fields.get("text"):
            return self._sources.fetch(text_of(fields, "url"))
        return Page(text_of(fields, "text"), text_of(fields, "title", ""), text_of(fields, "url", ""))

    def _tool_call(self, tool: Any, output: str) -> ToolCall:
        if not isinstance(tool, dict):
            raise Unusable("`tool` must be an object with `module` and `input`")
        shipped = shipped_tools().get(text_of(tool, "module"))
        module_hash = _hash(tool, "module") if shipped is None else hash_bytes(shipped)
        if (module := self._sources.module(module_hash)) is not None:
            self._modules[module] = None
        page = (
            None
            if tool.get("page") is None
            else self._pages.setdefault(self._page(_keyed(tool["page"])), len(self._pages))
        )
        output_hash = (
            _hash(tool, "output_hash") if tool.get("output_hash") else hash_bytes(output.encode(errors="replace"))
        )
        return ToolCall(module_hash, text_of(tool, "input"), len(self._passages), output_hash, page)


def _hash(tool: Fields, key: str) -> bytes:
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * HASH_SIZE}}}", text := text_of(tool, key)):
        raise Unusable(f"`{key}` is not a BLAKE3 hash in hex")
    return bytes.fromhex(text)
