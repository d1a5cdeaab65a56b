"""The `claims` format: `claim`, `evidence`, and optionally `id` and `label`."""

import json
import re
from typing import Any

from evidence_store.hashing import HASH_SIZE
from evidence_store.snapshot import Passage, Snapshot, ToolCall
from farm.claims.rows import Content, Fields, Unusable, scalar_of, text_of

# "[1] Water boils at…" is a passage; `["…` is a list that a sheet holds as JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*(\{\s*)?"|\[\s*\]\s*$)')
_LOOKS_LIKE_PYTHON = re.compile(r"\s*\[(\{)?'.*'\}?\]\s*$", re.DOTALL)


def read_row(fields: Fields, *, cells: bool) -> Content:
    """`cells` says that the row comes from a sheet, where a list can only be stored as JSON."""
    evidence = fields.get("evidence")
    if evidence is None:
        raise Unusable("`evidence` is missing")
    if cells:
        evidence = _from_cell(evidence)
    passages: list[Passage] = []
    calls: list[ToolCall] = []
    for item in evidence if isinstance(evidence, list) else [evidence]:
        passage = _passage(item)
        if isinstance(item, dict) and item.get("tool") is not None:
            calls.append(_tool_call(item["tool"], len(passages)))
        elif not passage.text.strip():
            continue
        passages.append(passage)
    return Content(text_of(fields, "claim"), Snapshot(tuple(passages), tuple(calls)), scalar_of(fields, "label"))


def _from_cell(cell: str) -> Any:
    if _LOOKS_LIKE_PYTHON.match(cell):
        raise Unusable("`evidence` is a Python list; store it as JSON, with double quotes")
    try:
        return json.loads(cell) if _LOOKS_LIKE_JSON.match(cell) else cell
    except (ValueError, RecursionError) as error:
        raise Unusable(f"`evidence` starts as a JSON list, but is not one: {error}") from error


def _passage(item: Any) -> Passage:
    if isinstance(item, str):
        return Passage(item)
    if not isinstance(item, dict):
        raise Unusable("`evidence` must be text, or a list of texts or of {text, title, url} objects")
    if not item.get("text") and item.get("url"):
        raise Unusable("a passage has a `url` but no `text`, and pages are not fetched")
    return Passage(text_of(item, "text"), text_of(item, "title", ""), text_of(item, "url", ""))


def _tool_call(tool: Any, passage: int) -> ToolCall:
    if not isinstance(tool, dict):
        raise Unusable("`tool` must be an object with `module`, `input` and `output_hash`")
    return ToolCall(_hash(tool, "module"), text_of(tool, "input"), passage, _hash(tool, "output_hash"))


def _hash(tool: Fields, key: str) -> bytes:
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * HASH_SIZE}}}", text := text_of(tool, key)):
        raise Unusable(f"`{key}` is not a BLAKE3 hash in hex")
    return bytes.fromhex(text)
