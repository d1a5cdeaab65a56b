"""Where a row's pages and tool modules come from."""

from functools import cache

from evidence_store.hashing import hash_bytes
from evidence_store.snapshot import Page
from farm.config.files import SHIPPED
from farm.inputs.rows import Unusable


@cache
def shipped_tools() -> dict[str, bytes]:
    return {path.stem: path.read_bytes() for path in SHIPPED.glob("tools/*.wat")}


class Sources:
    """By itself it has the shipped tools and nothing else: it reads no pin and fetches no URL."""

    def module(self, module_hash: bytes) -> bytes | None:
        return next((module for module in shipped_tools().values() if hash_bytes(module) == module_hash), None)

    def page(self, pin: bytes) -> Page:
        raise Unusable("a `pin` cannot be looked up here; give the `text`")

    def fetch(self, url: str) -> Page:
        raise Unusable("a `url` is not fetched here; give the `text`")
