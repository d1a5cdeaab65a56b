"""The evidence for one claim, fixed under one Merkle root."""

from dataclasses import dataclass
from functools import cached_property

from evidence_store.hashing import digest
from evidence_store.merkle import Inclusion, MerkleTree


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
class ToolCall:
    """The record that a tool produced the text of the snapshot's passage at index `passage`."""

    module: bytes
    input: str
    passage: int
    output_hash: bytes

    @property
    def address(self) -> bytes:
        return digest("astral/tool-call", (self.module, self.input, self.passage, self.output_hash))


@dataclass(frozen=True)
class Snapshot:
    passages: tuple[Passage, ...]
    tool_calls: tuple[ToolCall, ...] = ()

    @property
    def records(self) -> tuple[Passage | ToolCall, ...]:
        return self.passages + self.tool_calls

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(len(passage.titled) for passage in self.passages)

    @cached_property
    def addresses(self) -> tuple[bytes, ...]:
        return tuple(record.address for record in self.records)

    @cached_property
    def root(self) -> bytes:
        return MerkleTree(self.addresses).root

    def prove(self, index: int) -> Inclusion:
        """Show that one record is under the root, without showing the others."""
        return MerkleTree(self.addresses).prove(index)
