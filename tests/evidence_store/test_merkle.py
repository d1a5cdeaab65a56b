import pytest
from blake3 import blake3

from evidence_store.merkle import Inclusion, MerkleTree


def rfc_root(leaves):
    """The recursive definition in RFC 6962, section 2.1."""
    if len(leaves) <= 1:
        return blake3(b"\x00" + leaves[0] if leaves else b"").digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return blake3(b"\x01" + rfc_root(leaves[:split]) + rfc_root(leaves[split:])).digest()


def leaves_of(size):
    return [f"leaf {at}".encode() for at in range(size)]


def test_roots_have_the_rfc_shape():
    for size in range(70):
        assert MerkleTree(leaves_of(size)).root == rfc_root(leaves_of(size))


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 13])
def test_a_proof_holds_for_its_own_leaf_and_place_only(size):
    leaves = leaves_of(size)
    tree = MerkleTree(leaves)
    for index in range(size):
        path = tree.prove(index).path
        holds = [
            (at, leaf)
            for at in range(-1, size + 1)
            for leaf in leaves
            if Inclusion(at, path).proves(leaf, tree.root, size)
        ]
        assert holds == [(index, leaves[index])]
        assert not Inclusion(index, (*path, tree.root)).proves(leaves[index], tree.root, size)
        assert size == 1 or not Inclusion(index, path[:-1]).proves(leaves[index], tree.root, size)


def test_an_inner_node_is_not_a_leaf():
    first, second = (MerkleTree([leaf]).root for leaf in leaves_of(2))
    assert MerkleTree([first + second]).root != MerkleTree(leaves_of(2)).root


def test_there_is_no_proof_past_the_end():
    with pytest.raises(IndexError):
        MerkleTree(leaves_of(2)).prove(2)
