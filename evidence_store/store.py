"""The append-only store: a folder of Arrow segments, each named by the hash of its bytes."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from evidence_store.files import write_atomically
from evidence_store.hashing import HASH_SIZE, hash_bytes
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall

VERSION = 1
_VERSION_KEY = b"astral-evidence-version"
_HASH = pa.binary(HASH_SIZE)
# A row is a passage, a tool call, a page, a module, or a snapshot that lists the addresses of such rows.
_COLUMNS: dict[str, pa.DataType] = {
    "address": _HASH,
    "text": pa.large_string(),
    "title": pa.string(),
    "url": pa.string(),
    "module": pa.binary(),
    "input": pa.large_string(),
    "passage": pa.int64(),
    "output_hash": pa.binary(),
    "page": pa.int64(),
    **dict.fromkeys(("fetched", "media_type", "etag", "last_modified"), pa.string()),
    "raw": pa.large_binary(),
    **{field.name: pa.list_(_HASH) for field in fields(Snapshot)},
}
_SCHEMA = pa.schema(_COLUMNS, metadata={_VERSION_KEY: str(VERSION)})
_Record = TypeVar("_Record", Passage, ToolCall, Page)


class StoreError(Exception):
    """The store is damaged, too new, or lacks what was asked for."""


def _columns(record: Passage | ToolCall | Page | bytes) -> dict[str, Any]:
    return {"raw": record} if isinstance(record, bytes) else {name: getattr(record, name) for name in record.__slots__}


def _mapped(segment: Path) -> pa.Table:
    with pa.memory_map(str(segment)) as file:
        return pa.ipc.open_file(file.read_buffer()).read_all()


class EvidenceStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rows: dict[bytes, tuple[pa.Table, int]] = {}
        for segment in sorted(folder.glob("*.arrow")):
            self._open_segment(segment)

    def pin(self, snapshots: Iterable[Snapshot]) -> None:
        """Append, as one segment, whatever the store does not hold yet."""
        rows: dict[bytes, dict[str, Any]] = {}
        for snapshot in snapshots:
            addresses, lists = iter(snapshot.addresses), {}
            for part in ("passages", "tool_calls", "pages", "modules"):
                if records := list(zip(getattr(snapshot, part), addresses, strict=False)):
                    rows.update((address, _columns(record)) for record, address in records)
                    lists[part] = [address for _, address in records]
            rows[snapshot.root] = lists
        new = [{"address": address, **row} for address, row in rows.items() if address not in self._rows]
        if not new:
            return
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, _SCHEMA) as writer:
            writer.write_table(pa.Table.from_pylist(new, schema=_SCHEMA))
        data = sink.getvalue().to_pybytes()
        segment = self._folder / f"{hash_bytes(data).hex()}.arrow"
        write_atomically(segment, data)
        self._open_segment(segment)

    def snapshot(self, root: bytes) -> Snapshot:
        row = self._row(root)
        snapshot = Snapshot(
            tuple(self._record(Passage, address) for address in row["passages"] or ()),
            tuple(self._record(ToolCall, address) for address in row["tool_calls"] or ()),
            tuple(self._record(Page, address) for address in row["pages"] or ()),
            tuple(self._row(address)["raw"] for address in row["modules"] or ()),
        )
        if snapshot.root != root:
            raise StoreError(f"the evidence stored under {root.hex()} does not hash to that root")
        return snapshot

    def _record(self, kind: type[_Record], address: bytes) -> _Record:
        row = self._row(address)
        return kind(**{field.name: row[field.name] for field in fields(kind)})

    def _row(self, address: bytes) -> dict[str, Any]:
        if address not in self._rows:
            raise StoreError(f"{self._folder} holds no evidence with address {address.hex()}")
        table, index = self._rows[address]
        return table.slice(index, 1).to_pylist()[0]

    def _open_segment(self, segment: Path) -> None:
        if hash_bytes(segment.read_bytes()).hex() != segment.stem:
            raise StoreError(f"{segment} is damaged: its bytes do not hash to its name")
        try:
            _mapped(segment).validate(full=True)
            # Mapped anew, so that only the pages that are read later count as this process's memory.
            table = _mapped(segment)
        except pa.ArrowException as error:
            raise StoreError(f"{segment} is not an evidence segment: {error}") from error
        version = (table.schema.metadata or {}).get(_VERSION_KEY, b"none").decode(errors="replace")
        if version != str(VERSION) or table.schema != _SCHEMA:
            raise StoreError(f"{segment} has store version {version}; this release reads version {VERSION}")
        addresses: list[Any] = table["address"].to_pylist()
        self._rows.update((address, (table, index)) for index, address in enumerate(addresses))
