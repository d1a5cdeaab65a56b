"""The `claims` format: `claim`, `evidence`, and optionally `id` and `label`."""

import json
import re
from typing import Any

from evidence_store.hashing import HASH_SIZE, hash_bytes
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall
from farm.claims.rows import MAX_PASSAGES, Content, Fields, Unusable, scalar_of, text_of
from farm.claims.sources import Sources, shipped_tools

# "[1] Water boils at…" is a passage; `["…` is a list that a sheet holds as JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*(\{\s*)?"|\[\s*\]\s*$)')
_LOOKS_LIKE_PYTHON = re.compile(r"\s*\[(\{)?'.*'\}?\]\s*$", re.DOTALL)


def read_row(fields: Fields, *, cells: bool, sources: Sources) -> Content:
    """`cells` says that the row comes from a sheet, where a list can only be stored as JSON."""
    evidence = fields.get("evidence")
    if evidence is None:
        raise Unusable("`evidence` is missing")
    if cells:
        evidence = _from_cell(evidence)
    gathered = _Gathered(sources)
    for item in evidence if isinstance(evidence, list) else [evidence]:
        gathered.add(item)
    return Content(text_of(fields, "claim"), gathered.snapshot, scalar_of(fields, "label"))


def _from_cell(cell: str) -> Any:
    if _LOOKS_LIKE_PYTHON.match(cell):
        raise Unusable("`evidence` is a Python list; store it as JSON, with double quotes")
    try:
        return json.loads(cell) if _LOOKS_LIKE_JSON.match(cell) else cell
    except (ValueError, RecursionError) as error:
        raise Unusable(f"`evidence` starts as a JSON list, but is not one: {error}") from error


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

    def add(self, item: Any) -> None:
        if not isinstance(item, str | dict):
            raise Unusable("`evidence` must be text, or a list of texts or of {text, title, url} objects")
        if len(self._passages) == MAX_PASSAGES:
            raise Unusable(f"the evidence has more than {MAX_PASSAGES:,} passages")
        fields = {"text": item} if isinstance(item, str) else item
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
        page = None if tool.get("page") is None else self._pages.setdefault(self._page(tool["page"]), len(self._pages))
        output_hash = (
            _hash(tool, "output_hash") if tool.get("output_hash") else hash_bytes(output.encode(errors="replace"))
        )
        return ToolCall(module_hash, text_of(tool, "input"), len(self._passages), output_hash, page)


def _hash(tool: Fields, key: str) -> bytes:
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * HASH_SIZE}}}", text := text_of(tool, key)):
        raise Unusable(f"`{key}` is not a BLAKE3 hash in hex")
    return bytes.fromhex(text)
