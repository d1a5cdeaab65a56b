"""Deterministic bytes and hashes, the base of every address and signature."""

import cbor2
from blake3 import blake3

HASH_SIZE = 32


def encode(value: object) -> bytes:
    return cbor2.dumps(value, canonical=True)


def hash_bytes(data: bytes) -> bytes:
    return blake3(data).digest()


def digest(domain: str, value: object) -> bytes:
    """Hash `value` under a domain, so that one kind of object can never pass for another."""
    return blake3(encode((domain, value))).digest()
