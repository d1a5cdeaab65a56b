"""The paper's live cohort: claims about critical CVEs, real and made up, on evidence pinned from the NVD API."""

import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import Any
from urllib.parse import urlsplit

from evidence_store.snapshot import Page
from farm.errors import InputError, RunError
from farm.evidence.pins.store import Pins, pin_of, quotation
from farm.inputs.detection import FIELDS
from farm.inputs.formats import Format
from farm.inputs.readers import native
from farm.inputs.reading import Claims
from farm.inputs.rows import Row
from farm.progress import Reporter
from farm.text.sentences import sentences

API = "https://services.nvd.nist.gov/rest/json/cves/2.0"
NOTICE = "This product uses the NVD API but is not endorsed or certified by the NVD."
CLAIMS_A_SIDE = 40
PAGE_SIZE = 20
# NVD allows five requests in any thirty seconds, and asks for this pause.
PAUSE_SECONDS = 6.0
# It answers 403 to a client that it throttles, and 503 when it is busy.
_PASSING_FAULTS, _ATTEMPTS = (403, 429, 502, 503, 504), 4
_DESCRIPTION_CHARACTERS = 300
# From a record's id to the severity of its CVSS 3 rating, in the outline of the response.
_RECORD = re.compile(
    r"\bid: (?P<id>CVE-\d{4}-\d+)\b(?:(?!\bid: CVE).)*?\bvalue: (?P<description>[^\n]+)"
    r"(?:(?!\bid: CVE).)*?baseSeverity: CRITICAL",
    re.MULTILINE | re.DOTALL,
)


class _Nvd:
    def __init__(self, pins: Pins) -> None:
        mirror = os.environ.get("ASTRAL_DATA_MIRROR")
        self._url = f"{mirror.rstrip('/')}/cve/2.0" if mirror else API
        self._pins = pins.allowing(urlsplit(mirror).hostname or "") if mirror else pins
        self._next_request = 0.0

    def get(self, query: str) -> Page:
        """A response that was pinned before is not asked for again, so an interrupted cohort goes on."""
        url = f"{self._url}?{query}"
        pinned = self._pins.pinned_from(url)
        return pinned if pinned is not None and "totalResults: " in pinned.text else self._request(url, 1)

    def _request(self, url: str, attempt: int) -> Page:
        time.sleep(max(0, self._next_request - time.monotonic()))
        try:
            page = self._pins.pin_url(url)
        except InputError as error:
            if getattr(error, "status", None) not in _PASSING_FAULTS or attempt == _ATTEMPTS:
                raise RunError(f"cannot read the NVD: {error}. What was fetched is kept.") from error
            self._next_request = time.monotonic() + PAUSE_SECONDS * 5 * attempt
            return self._request(url, attempt + 1)
        self._next_request = time.monotonic() + PAUSE_SECONDS
        return page

    def critical(self) -> Iterator[tuple[Page, re.Match[str]]]:
        start = 0
        while True:
            page = self.get(f"cvssV3Severity=CRITICAL&noRejected&resultsPerPage={PAGE_SIZE}&startIndex={start}")
            yield from ((page, record) for record in _RECORD.finditer(page.text))
            start += (listed := _number(page, "resultsPerPage"))
            if not listed or start >= _number(page, "totalResults"):
                return

    def unknown(self, draw: Random) -> Iterator[tuple[str, Page]]:
        while True:
            name = f"CVE-{draw.randint(2016, 2024)}-{draw.randint(60_000, 99_999)}"
            if not _number(page := self.get(f"cveId={name}"), "totalResults"):
                yield name, page


def _number(page: Page, key: str) -> int:
    if (found := re.search(rf"^{key}: (\d+)$", page.text, re.MULTILINE)) is None:
        raise RunError(f"{page.url} did not answer as the NVD API does: it gives no {key}")
    return int(found[1])


def _claim(name: str, description: str) -> str:
    _, end = next(sentences(description))
    return f"{name} is a vulnerability of critical severity: {description[: min(end, _DESCRIPTION_CHARACTERS)].strip()}"


def cve_cohort(pins: Pins, seed: int, reporter: Reporter) -> Claims:
    """A made-up id borrows a real record's description, so that only the evidence tells the two apart."""
    reporter.note(NOTICE)
    nvd, entries = _Nvd(pins), list[dict[str, Any]]()
    records = list(islice(nvd.critical(), 2 * CLAIMS_A_SIDE))
    if len(records) < 2 * CLAIMS_A_SIDE:
        raise RunError(f"the NVD lists only {len(records)} critical CVEs")
    for page, record in records[:CLAIMS_A_SIDE]:
        evidence = quotation(page, record.start(), record[0]) | {"url": page.url}
        claim = _claim(record["id"], record["description"])
        entries.append({"id": record["id"], "claim": claim, "evidence": evidence, "label": "supported"})
    for (_, record), (name, page) in zip(records[CLAIMS_A_SIDE:], nvd.unknown(Random(f"cve/{seed}")), strict=False):
        evidence = {"pin": pin_of(page).hex(), "title": f"What the NVD holds on {name}"}
        claim = _claim(name, record["description"])
        entries.append({"id": f"{name}/{len(entries)}", "claim": claim, "evidence": evidence, "label": "refuted"})
    rows = (
        Row(
            e["id"],
            f"item {at}",
            native.read_row(e, columns={name: name for name in FIELDS}, is_flat=False, sources=pins),
        )
        for at, e in enumerate(entries, 1)
    )
    return Claims("cve", Format.CLAIMS, tuple(rows))
