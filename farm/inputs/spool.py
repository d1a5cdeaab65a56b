"""Rows that wait on disk between the reading of a file and their turn with the committee."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from evidence_store.scratch import DiskMap, Spool
from evidence_store.snapshot import Page
from farm.inputs.rows import Row

_PAGES_AT_HAND = 8


class SpooledRows:
    """A page is kept once, however many rows quote it."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows: Spool[tuple[Row, list[bytes]]] = Spool()
        self._pages: DiskMap[Page] = DiskMap()
        for row in rows:
            pages = {page.address: page for page in row.content.snapshot.pages} if row.content else {}
            for address, page in pages.items():
                self._pages.add(address, page)
            self._rows.append((_with_pages(row, ()) if pages else row, list(pages)))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Row]:
        page_at = lru_cache(_PAGES_AT_HAND)(self._pages.get)
        for row, addresses in self._rows:
            yield _with_pages(row, filter(None, map(page_at, addresses))) if addresses else row


def _with_pages(row: Row, pages: Iterable[Page]) -> Row:
    assert row.content is not None
    return replace(row, content=replace(row.content, snapshot=replace(row.content.snapshot, pages=tuple(pages))))
