"""A user's own rows: a claim, its evidence in any usual shape, and optionally a question and a label."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from evidence_store.hashing import HASH_SIZE, hash_bytes
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall
from farm.claims.cells import TEXT_KEYS, from_cell
from farm.claims.raw import column_name
from farm.claims.rows import MAX_PASSAGES, Content, Fields, Unusable, is_blank, scalar_of, text_of
from farm.claims.sources import Sources, shipped_tools

_NO_TEXT = {"url", "title", "pin", "tool", "id", "source", "type", "name", "fetched", "date", "author", "extracted"}
_SHORTEST_TEXT = 40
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
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif hasattr(value, "page_content"):
        value = {"text": value.page_content, "metadata": getattr(value, "metadata", None)}
    match value:
        case str():
            yield {"text": value}
        case [str() as title, str() as text] if depth:
            yield {"title": title, "text": text}
        case [*items] if depth < _DEEPEST:
            yield from (fields for item in items for fields in _items(item, depth + 1))
        case Mapping():
            yield from _of_object(_keyed(value))
        case _ if not is_blank(value):
            raise Unusable("`evidence` must be text, or a list of texts or of {text, title, url} objects")


def _keyed(value: Any) -> Any:
    return {column_name(str(key)): item for key, item in value.items()} if isinstance(value, Mapping) else value


def _of_object(fields: Fields) -> Iterator[Fields]:
    if "lc" in fields and isinstance(fields.get("kwargs"), Mapping):
        fields = _keyed(fields["kwargs"])
    text = next((fields[key] for key in TEXT_KEYS if not is_blank(fields.get(key)) and fields[key] != ""), None)
    if isinstance(text, list) and all(isinstance(its, list) and len(its) == len(text) for its in fields.values()):
        # Hugging Face stores a list of objects as an object of lists.
        rows = (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
        yield from (each for row in rows for each in _of_object(row))
        return
    if text is None and (other := next((key for key, its in fields.items() if _is_prose(key, its)), None)):
        raise Unusable(f"a passage has no `text`; if `{other}` holds it, give it that name")
    about = _keyed(fields["metadata"]) if isinstance(fields.get("metadata"), Mapping) else {}
    named = {"title": about.get("title"), "url": about.get("url") or about.get("source")} if text else {}
    known = {key: its for key, its in named.items() if isinstance(its, str)}
    known |= {key: _keyed(its) for key, its in fields.items() if not is_blank(its)}
    yield known | ({} if text is None else {"text": text})


def _is_prose(key: str, value: Any) -> bool:
    return key not in _NO_TEXT and isinstance(value, str) and (" " in value.strip() or len(value) > _SHORTEST_TEXT)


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
