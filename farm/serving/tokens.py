"""Each client's bearer token. Only hashes are stored, and they are read at each request, so revoking is immediate."""

import os
import re
import secrets
from pathlib import Path

from evidence_store.files import write_atomically
from evidence_store.hashing import digest
from farm.errors import InputError

OWNER = "owner"


class Tokens:
    def __init__(self, home: Path) -> None:
        self._folder = home / "tokens"
        self._given = os.environ.get("ASTRAL_TOKEN", "").strip()
        self.owner_file = home / "token"

    def ensure_owner(self) -> bool:
        """Whether the owner's token is the one in `owner_file`, and not ASTRAL_TOKEN, which revokes that one."""
        if self._given and OWNER in self.clients():
            self.revoke(OWNER)
        if not self._given and OWNER not in self.clients():
            write_atomically(self.owner_file, self.add(OWNER).encode(), mode=0o600)
        return not self._given and self.owner_file.exists()

    def client_of(self, token: str) -> str | None:
        """What the token's runs and hearings are kept under. A later token of the same name has another."""
        if self._given and secrets.compare_digest(_hash(token), _hash(self._given)):
            return OWNER
        try:
            client = (self._folder / _hash(token)).read_text()
        except FileNotFoundError:
            return None
        return None if self._given and client == OWNER else client

    def are_several(self) -> bool:
        return len(list(self._folder.glob("[0-9a-f]*"))) + bool(self._given) > 1

    def clients(self) -> dict[str, Path]:
        return {path.read_text().partition(".")[0]: path for path in sorted(self._folder.glob("[0-9a-f]*"))}

    def add(self, client: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", client):
            raise InputError("a client's name takes up to 64 lower-case letters, digits, - and _")
        if client in self.clients():
            raise InputError(f"{client} has a token already; revoke it first")
        token = f"astral_{secrets.token_urlsafe(32)}"
        identity = client if client == OWNER else f"{client}.{secrets.token_hex(8)}"
        write_atomically(self._folder / _hash(token), identity.encode(), mode=0o600)
        return token

    def revoke(self, client: str) -> None:
        if client not in self.clients():
            raise InputError(f"{client} has no token")
        self.clients()[client].unlink()
        if client == OWNER:
            self.owner_file.unlink(missing_ok=True)


def _hash(token: str) -> str:
    return digest("astral/token", token.encode(errors="replace")).hex()
