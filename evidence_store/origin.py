"""Where a passage of a pinned set of documents comes from, with the proof that it belongs to that set."""

from collections.abc import Iterable
from dataclasses import dataclass

from evidence_store.hashing import digest
from evidence_store.merkle import Inclusion


@dataclass(frozen=True, slots=True)
class PinnedDocument:
    name: str
    bytes_hash: bytes
    text_hash: bytes
    passages_root: bytes
    """The Merkle root over its passages' addresses."""
    passages: int

    @property
    def address(self) -> bytes:
        return digest("astral/document", self.values)

    @property
    def values(self) -> tuple[object, ...]:
        return self.name, self.bytes_hash, self.text_hash, self.passages_root, self.passages


def set_hash(root: bytes, size: int) -> bytes:
    """Names a set of documents. A Merkle root alone does not fix the number of its leaves."""
    return digest("astral/document-set", (root, size))


@dataclass(frozen=True, slots=True)
class Origin:
    """The record that the snapshot's passage at index `passage` is a part of a document of a set."""

    passage: int
    document: PinnedDocument
    in_document: Inclusion
    set_root: bytes
    set_size: int
    in_set: Inclusion

    @property
    def values(self) -> tuple[object, ...]:
        in_document, in_set = ((each.index, each.path) for each in (self.in_document, self.in_set))
        return self.passage, self.document.values, in_document, self.set_root, self.set_size, in_set

    @property
    def address(self) -> bytes:
        return digest("astral/origin", self.values)

    def proves(self, passage_address: bytes) -> bool:
        document = self.document
        is_in_document = self.in_document.proves(passage_address, document.passages_root, document.passages)
        return is_in_document and self.in_set.proves(document.address, self.set_root, self.set_size)


def sets_of(origins: Iterable[Origin]) -> dict[bytes, int]:
    """The hash of each set that they name, with its number of documents."""
    return {set_hash(each.set_root, each.set_size): each.set_size for each in origins}
