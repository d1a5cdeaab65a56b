"""BLAKE3 Merkle trees in the shape of RFC 6962, with inclusion proofs."""

from collections.abc import Iterable
from dataclasses import dataclass

from blake3 import blake3

from evidence_store.hashing import HASH_SIZE, hash_bytes

EMPTY_ROOT = hash_bytes(b"")
_MOST_LEAVES = 2**32


def _leaf(data: bytes) -> bytes:
    return blake3(b"\x00" + data).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return blake3(b"\x01" + left + right).digest()


@dataclass(frozen=True, slots=True)
class Inclusion:
    """Where a leaf sits, and the sibling hashes from it up to the root."""

    index: int
    path: tuple[bytes, ...]

    def proves(self, leaf: bytes, root: bytes, size: int) -> bool:
        """A root does not fix its tree's size, so `size` must be as trusted as `root`."""
        if not 0 <= self.index < size <= _MOST_LEAVES or any(len(sibling) != HASH_SIZE for sibling in self.path):
            return False
        node, index, siblings = _leaf(leaf), self.index, list(reversed(self.path))
        while size > 1:
            if index ^ 1 < size:
                if not siblings:
                    return False
                sibling = siblings.pop()
                node = _node(sibling, node) if index & 1 else _node(node, sibling)
            index, size = index // 2, (size + 1) // 2
        return not siblings and node == root


class MerkleTree:
    def __init__(self, leaves: Iterable[bytes]) -> None:
        level = [_leaf(leaf) for leaf in leaves]
        self.size = len(level)
        self._levels = [level]
        while len(level) > 1:
            # An unpaired node moves up unchanged, which gives the RFC's split at a power of two.
            unpaired = level[-1:] if len(level) % 2 else []
            level = [*map(_node, level[0::2], level[1::2]), *unpaired]
            self._levels.append(level)
        self.root = level[0] if level else EMPTY_ROOT

    def prove(self, index: int) -> Inclusion:
        if not 0 <= index < self.size:
            raise IndexError(f"no leaf {index} in a tree of {self.size}")
        siblings = ((level, (index >> depth) ^ 1) for depth, level in enumerate(self._levels))
        return Inclusion(index, tuple(level[at] for level, at in siblings if at < len(level)))
