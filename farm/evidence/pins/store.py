"""The pages and tool modules that this home has pinned."""

import mimetypes
from collections.abc import Collection
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from evidence_store.files import write_atomically
from evidence_store.hashing import hash_bytes
from evidence_store.replay import MAX_MODULE_BYTES
from evidence_store.snapshot import Page, Snapshot
from evidence_store.store import EvidenceStore
from farm.errors import InputError, read_file
from farm.evidence.pins.extracting import extract
from farm.extraction.blocks import Unreadable
from farm.inputs.rows import Unusable
from farm.inputs.sources import Sources
from farm.progress import Reporter

_PAGES_AT_HAND = 16


def pin_of(page: Page) -> bytes:
    return Snapshot((), pages=(page,)).root


def quotation(page: Page, start: int, excerpt: str) -> dict[str, Any]:
    """Evidence for a claims file: an excerpt that begins at this character, with the call that cuts it."""
    first = len(page.text[:start].encode())
    call = {"module": "quote", "input": f"{first} {first + len(excerpt.encode())}", "page": {"pin": pin_of(page).hex()}}
    return {"text": excerpt, "tool": call}


class Pins(Sources):
    def __init__(self, home: Path, allowed_hosts: Collection[str], reporter: Reporter, *, keeps: bool = True) -> None:
        """Unless it `keeps`, a page that it fetches is not written to the home."""
        self._folder, self._keeps = home / "pins", keeps
        self._allowed_hosts = {host.strip("[]").lower() for host in allowed_hosts}
        self._reporter = reporter
        self._recent_page = lru_cache(_PAGES_AT_HAND)(self._stored_page)
        self._failures: dict[str, str] = {}

    def allowing(self, host: str) -> "Pins":
        return Pins(self._folder.parent, {*self._allowed_hosts, host}, self._reporter)

    def page(self, pin: bytes) -> Page:
        return self._recent_page(pin)

    def _stored_page(self, pin: bytes) -> Page:
        if not (self._folder / pin.hex()).is_dir():
            raise Unusable(f"the page {pin.hex()} is not pinned here; run `astral pin` on it")
        [page] = EvidenceStore(self._folder / pin.hex()).snapshot(pin).pages
        return page

    def module(self, module_hash: bytes) -> bytes | None:
        path = self._module_path(module_hash)
        return path.read_bytes() if path.is_file() else super().module(module_hash)

    def fetch(self, url: str) -> Page:
        if url not in self._failures:
            try:
                return self.pinned_from(url) or self.pin_url(url)
            except InputError as error:
                self._failures[url] = str(error)
        raise Unusable(self._failures[url])

    def pinned_from(self, url: str) -> Page | None:
        latest = self._latest_path(url)
        return self.page(latest.read_bytes()) if latest.is_file() else None

    def pin_url(self, url: str) -> Page:
        """From now on the URL stands for this version. Earlier pins of it stay."""
        from farm.evidence.pins.fetching import fetch

        fetched = fetch(url, self._allowed_hosts)
        self._reporter.note(f"Fetched {fetched.url}")
        headers = fetched.headers
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        title, text = _extracted(url, fetched.body, media_type, fetched.charset)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        version = headers.get("etag", ""), headers.get("last-modified", "")
        page = Page(text, title, fetched.url, now, media_type, *version, fetched.body)
        if self._keeps:
            write_atomically(self._latest_path(url), pin_of(self._keep(page)))
        return page

    def pin_file(self, path: Path) -> Page:
        """Neither its folder nor the time is recorded, so a file gets the same pin on any machine."""
        from farm.evidence.pins.fetching import MAX_BYTES

        (types := mimetypes.MimeTypes()).add_type("text/markdown", ".md")
        body, media_type = _read(path, MAX_BYTES), types.guess_type(path.name)[0] or "text/plain"
        title, text = _extracted(str(path), body, media_type, None)
        return self._keep(Page(text, title, media_type=media_type, raw=body))

    def pin_module(self, path: Path) -> bytes:
        module = _read(path, MAX_MODULE_BYTES)
        write_atomically(self._module_path(hash_bytes(module)), module)
        return hash_bytes(module)

    def _keep(self, page: Page) -> Page:
        EvidenceStore(self._folder / pin_of(page).hex()).pin([Snapshot((), pages=(page,))])
        return page

    def _latest_path(self, url: str) -> Path:
        return self._folder / "latest" / hash_bytes(url.encode(errors="replace")).hex()

    def _module_path(self, module_hash: bytes) -> Path:
        return self._folder / "modules" / module_hash.hex()


def _extracted(name: str, body: bytes, media_type: str, charset: str | None) -> tuple[str, str]:
    try:
        return extract(body, media_type, charset)
    except Unreadable as error:
        raise InputError(f"cannot take text from {name}: {error}") from error


def _read(path: Path, most: int) -> bytes:
    if len(data := read_file(path, most + 1)) > most:
        raise InputError(f"{path} is larger than {most:,} bytes")
    return data
