"""The append-only store: a folder of Arrow segments, each named by the hash of its bytes."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import cbor2
import pyarrow as pa

from evidence_store.errors import FarmError
from evidence_store.files import hash_file, listed, write_atomically
from evidence_store.hashing import HASH_SIZE, encode, hash_bytes
from evidence_store.merkle import Inclusion
from evidence_store.origin import Origin, PinnedDocument
from evidence_store.scratch import DiskMap
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall
from evidence_store.unread import Gap

VERSION = 3
_VERSION_KEY = b"astral-evidence-version"
_HASH = pa.binary(HASH_SIZE)
# A row is a passage, a tool call, a page, a module, an origin, a gap, or a snapshot that lists such rows' addresses.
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
# Version 2 added the column `origins`, and version 3 `gaps`.
_SCHEMAS = {"1": pa.schema(list(_SCHEMA)[:-2]), "2": pa.schema(list(_SCHEMA)[:-1]), "3": _SCHEMA}
_PARTS = tuple(field.name for field in fields(Snapshot))
_Row = dict[str, Any]
_Record = TypeVar("_Record", Passage, ToolCall, Page)


class StoreError(FarmError):
    """The store is damaged, too new, or lacks what was asked for."""


def _columns(record: Passage | ToolCall | Page | Origin | Gap | bytes) -> dict[str, Any]:
    if isinstance(record, Gap):
        return {"page": record.count, "raw": record.listing}
    if isinstance(record, Origin):
        return {"raw": encode(record.values)}
    return {"raw": record} if isinstance(record, bytes) else {name: getattr(record, name) for name in record.__slots__}


def _mapped(segment: Path) -> pa.Table:
    with pa.memory_map(str(segment)) as file:
        return pa.ipc.open_file(file.read_buffer()).read_all()


def _record(kind: type[_Record], row: _Row) -> _Record:
    return kind(*(row[name] for name in kind.__slots__))


def _origin(row: _Row) -> Origin:
    try:
        passage, document, in_document, root, size, in_set = cbor2.loads(row["raw"])
        first, second = (Inclusion(index, tuple(path)) for index, path in (in_document, in_set))
        return Origin(passage, PinnedDocument(*document), first, root, size, second)
    except (ValueError, TypeError, cbor2.CBORDecodeError) as error:
        raise StoreError(f"the origin stored under {row['address'].hex()} is damaged") from error


def _check_segment(segment: Path) -> None:
    if hash_file(segment).hex() != segment.stem:
        raise StoreError(f"{segment} is damaged: its bytes do not hash to its name")
    try:
        table = _mapped(segment)
        table.validate(full=True)
    except pa.ArrowException as error:
        raise StoreError(f"{segment} is not an evidence segment: {error}") from error
    version = (table.schema.metadata or {}).get(_VERSION_KEY, b"none").decode(errors="replace")
    if table.schema != _SCHEMAS.get(version):
        raise StoreError(f"{segment} has store version {version}; this release reads versions up to {VERSION}")


class EvidenceStore:
    """Its memory does not grow with its size: the index is on disk, and a segment is mapped only while it is read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Oldest first, which is the order in which a run's blocks ask for them.
        self._segments = sorted(listed(folder, "*.arrow"), key=lambda path: path.stat().st_mtime_ns)
        for segment in self._segments:
            _check_segment(segment)
        self._unindexed = list(range(len(self._segments)))
        self._places: DiskMap[tuple[int, int]] = DiskMap()
        self._indexing = threading.Lock()

    def index_all(self) -> None:
        """Without this, a segment is indexed when a search through the others first finds something in it."""
        with self._indexing:
            while self._unindexed:
                self._index(self._unindexed[-1])

    def pin(self, snapshots: Iterable[Snapshot]) -> None:
        """Append, as one segment, whatever the store does not hold yet."""
        self.index_all()
        rows: dict[bytes, _Row] = {}
        for snapshot in snapshots:
            addresses, lists = iter(snapshot.addresses), {}
            for part in _PARTS:
                if records := list(zip(getattr(snapshot, part), addresses, strict=False)):
                    rows.update((address, _columns(record)) for record, address in records)
                    lists[part] = [address for _, address in records]
            rows[snapshot.root] = lists
        new = [{"address": address, **row} for address, row in rows.items() if self._places.get(address) is None]
        if not new:
            return
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, _SCHEMA) as writer:
            writer.write_table(pa.Table.from_pylist(new, schema=_SCHEMA))
        data = sink.getvalue().to_pybytes()
        segment = self._folder / f"{hash_bytes(data).hex()}.arrow"
        write_atomically(segment, data)
        self._segments.append(segment)
        self._places.update((row["address"], (len(self._segments) - 1, at)) for at, row in enumerate(new))

    def snapshot(self, root: bytes) -> Snapshot:
        return self.snapshots([root])[0]

    def snapshots(self, roots: Sequence[bytes]) -> list[Snapshot]:
        listings = self._rows(roots)
        rows = self._rows(address for row in listings.values() for part in _PARTS for address in row.get(part) or ())
        found = {}
        for root, listing in listings.items():
            parts = ([rows[at] for at in listing.get(part) or ()] for part in _PARTS)
            passages, calls, pages, modules, origins, gaps = parts
            found[root] = Snapshot(
                tuple(_record(Passage, row) for row in passages),
                tuple(_record(ToolCall, row) for row in calls),
                tuple(_record(Page, row) for row in pages),
                tuple(row["raw"] for row in modules),
                tuple(map(_origin, origins)),
                tuple(Gap(row["page"], row["raw"]) for row in gaps),
            )
            if found[root].root != root:
                raise StoreError(f"the evidence stored under {root.hex()} does not hash to that root")
        return [found[root] for root in roots]

    def _rows(self, addresses: Iterable[bytes]) -> dict[bytes, _Row]:
        wanted: defaultdict[int, list[int]] = defaultdict(list)
        for address in dict.fromkeys(addresses):
            number, at = self._places.get(address) or self._search(address)
            wanted[number].append(at)
        tables = (_mapped(self._segments[number]).take(places) for number, places in wanted.items())
        return {row["address"]: row for table in tables for row in table.to_pylist()}

    def _search(self, address: bytes) -> tuple[int, int]:
        with self._indexing:
            holding = (number for number in self._unindexed if address in self._addresses(number))
            if (number := next(holding, None)) is not None:
                self._index(number)
        if (place := self._places.get(address)) is None:
            raise StoreError(f"{self._folder} holds no evidence with address {address.hex()}")
        return place

    def _addresses(self, number: int) -> list[Any]:
        return _mapped(self._segments[number])["address"].to_pylist()

    def _index(self, number: int) -> None:
        self._places.update((address, (number, at)) for at, address in enumerate(self._addresses(number)) if address)
        self._unindexed.remove(number)
