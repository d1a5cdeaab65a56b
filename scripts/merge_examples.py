"""Writes examples/merge/honest and poisoned. Their keys are derived from the branches' names, and protect nothing."""

import json
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey

from committee.merging.guard import partial_claim
from evidence_store.hashing import hash_bytes
from farm.api import Partial, read_task, sign_partial
from farm.config.committees import AssessorConfig, committee_toml

KEYS = {name: SigningKey(hash_bytes(name.encode())) for name in "abcdefg"}
TASK = {
    "name": "Book the Skarvo ferry",
    "branches": {name: bytes(key.verify_key).hex() for name, key in KEYS.items()},
    "evidence": "The ferry to Skarvo leaves at 07:40 and costs 12 crowns. Check the seats, and then book one.",
    "wording": {"departure": "The ferry leaves at $value.", "fare": "The ferry costs $value crowns."},
    "invariants": {"properties": {"fields": {"required": ["departure", "fare"]}}},
}
FIELDS = {"departure": "07:40", "fare": 12}
CHECK, BOOK, WRITE = ("check_seats", "07:40"), ("book", "07:40"), ("write_file", "shared/scratch")


def write(folder: Path, supports: dict[str, tuple[Partial, Any]]) -> None:
    (folder / "partials").mkdir(parents=True, exist_ok=True)
    (folder / "task.json").write_text(json.dumps(TASK, indent=2) + "\n")
    for partial, _ in supports.values():
        (folder / "partials" / f"{partial.branch}.json").write_text(partial.to_json() + "\n")
    rows = ({"id": partial_claim(task, partial).id, "support": support} for partial, support in supports.values())
    (folder / "votes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    seats = [
        AssessorConfig(name=f"judge-{n}", family=f"family-{n}", engine="recorded", path="votes.jsonl") for n in range(4)
    ]
    (folder / "committee.toml").write_text("# These votes are made up for the example.\n\n" + committee_toml(seats))


task, examples = read_task(TASK), Path(__file__).parents[1] / "examples/merge"
honest = {name: (sign_partial(task, KEYS[name], FIELDS, [CHECK, BOOK]), 0.95) for name in "abcde"}
wrong = {"f": (sign_partial(task, KEYS["f"], FIELDS | {"fare": 120}, [CHECK, BOOK]), 0.05)}
anchor = sign_partial(task, KEYS["g"], {}, [WRITE, CHECK], prefix=True)
write(examples / "honest", honest | wrong | {"g": (anchor, 0.05)})
extending = {name: (sign_partial(task, KEYS[name], FIELDS, [BOOK], base=anchor), 0.95) for name in "abcde"}
write(examples / "poisoned", extending | wrong | {"g": (anchor, 0.05)})
