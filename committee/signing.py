"""Ed25519 signatures, bound to one protocol, roster and instance (the paper's Assumption 2)."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from committee.codec import VERSION
from committee.roster import Roster
from committee.statements import Ballot, Signed, Statement
from evidence_store.hashing import encode
from evidence_store.merkle import MerkleTree

DOMAIN = "astral/ballot"


# One signature covers a whole block's statements, so an audit meets it again for every claim.
@lru_cache(maxsize=4096)
def is_signature(public_key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        VerifyKey(public_key).verify(message, signature)
    except (CryptoError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class Scope:
    """One run of one committee. A signature means nothing outside its scope."""

    roster: Roster
    instance: bytes
    version: int = VERSION
    """Of the rules that the run follows. It is signed, so that no run can pass for one with weaker rules."""

    def signed_bytes(self, height: int, view: int, size: int, root: bytes) -> bytes:
        return encode((DOMAIN, f"astral/{self.version}", self.roster.hash, self.instance, height, view, size, root))

    def greeting(self, recipient: int) -> bytes:
        """What a member signs to be let in by one peer. It is of no use with any other."""
        return encode(("astral/greeting", f"astral/{self.version}", self.roster.hash, self.instance, recipient))

    def verifies(self, signer: int, message: bytes, signature: bytes) -> bool:
        members = self.roster.members
        return 0 <= signer < len(members) and is_signature(members[signer].public_key, message, signature)

    def accepts(self, signed: Signed) -> bool:
        if isinstance(signed, Ballot):
            size, root = signed.tree.size, signed.tree.root
        elif signed.inclusion.proves(signed.statement.leaf, signed.root, signed.size):
            size, root = signed.size, signed.root
        else:
            return False
        return self.verifies(signed.signer, self.signed_bytes(signed.height, signed.view, size, root), signed.signature)


class Signer:
    def __init__(self, key: SigningKey, scope: Scope) -> None:
        if bytes(key.verify_key) not in scope.roster.seat_of:
            raise ValueError("this key has no seat in the roster")
        self._key = key
        self.scope = scope
        self.seat = scope.roster.seat_of[bytes(key.verify_key)]

    def greet(self, recipient: int) -> bytes:
        return self._key.sign(self.scope.greeting(recipient)).signature

    def sign(self, height: int, view: int, statements: Iterable[Statement]) -> Ballot:
        leaves, tree = _hashed(said := tuple(statements))
        message = self.scope.signed_bytes(height, view, tree.size, tree.root)
        ballot = Ballot(self.seat, height, view, said, self._key.sign(message).signature)
        vars(ballot).update(leaves=leaves, tree=tree)
        return ballot


# Hashing is most of the cost of a ballot, and in most rounds all the members of a process say the same.
@lru_cache(maxsize=2)
def _hashed(statements: tuple[Statement, ...]) -> tuple[list[bytes], MerkleTree]:
    leaves = [statement.leaf for statement in statements]
    return leaves, MerkleTree(leaves)
