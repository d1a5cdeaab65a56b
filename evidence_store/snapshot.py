"""The evidence for one claim, fixed under one Merkle root."""

from dataclasses import dataclass
from functools import cached_property

from evidence_store.hashing import digest
from evidence_store.merkle import MerkleTree
from evidence_store.origin import Origin
from evidence_store.unread import Gap


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    title: str = ""
    url: str = ""

    @property
    def titled(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text

    @property
    def address(self) -> bytes:
        return digest("astral/passage", (self.text, self.title, self.url))


@dataclass(frozen=True, slots=True)
class Page:
    """A document as it was fetched, and the text that was extracted from it."""

    text: str
    title: str = ""
    url: str = ""
    fetched: str = ""
    media_type: str = ""
    etag: str = ""
    last_modified: str = ""
    raw: bytes = b""

    @property
    def address(self) -> bytes:
        version = (self.fetched, self.media_type, self.etag, self.last_modified)
        return digest("astral/page", (self.text, self.title, self.url, *version, self.raw))


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The record that a tool produced the text of the snapshot's passage at index `passage`."""

    module: bytes
    input: str
    passage: int
    output_hash: bytes
    page: int | None = None
    """The snapshot's page whose text the tool was given, beside its input."""

    @property
    def address(self) -> bytes:
        return digest("astral/tool-call", (self.module, self.input, self.passage, self.output_hash, self.page))


def module_address(module: bytes) -> bytes:
    return digest("astral/module", module)


@dataclass(frozen=True)
class Snapshot:
    passages: tuple[Passage, ...]
    tool_calls: tuple[ToolCall, ...] = ()
    pages: tuple[Page, ...] = ()
    modules: tuple[bytes, ...] = ()
    """The tools themselves, so that a bundle can be replayed with nothing else at hand."""
    origins: tuple[Origin, ...] = ()
    """For passages that were retrieved from a set of documents."""
    gaps: tuple[Gap, ...] = ()
    """With any, the evidence is incomplete, so its silence certifies no rejection."""

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(len(passage.titled) for passage in self.passages)

    @cached_property
    def addresses(self) -> tuple[bytes, ...]:
        records: tuple[Passage | ToolCall | Page, ...] = self.passages + self.tool_calls + self.pages
        later = (record.address for record in self.origins + self.gaps)
        return (*(record.address for record in records), *map(module_address, self.modules), *later)

    @cached_property
    def root(self) -> bytes:
        return MerkleTree(self.addresses).root

    def source_of(self, passage: int) -> str | None:
        """Names where a passage is from. A document's passage has the file and page in place of a URL."""
        its = self.passages[passage]
        return its.url or its.title or None

    @cached_property
    def origins_hold(self) -> bool:
        count = len(self.passages)
        return all(0 <= each.passage < count and each.proves(self.addresses[each.passage]) for each in self.origins)
