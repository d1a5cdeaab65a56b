"""A run folder: all that `show`, `export` and `audit` need, and no private key."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from blake3 import blake3
from pydantic import JsonValue, TypeAdapter

from committee.bundle import Bundle
from committee.chain import CommitQC
from committee.codec import Cbor, Document, FormatError
from committee.events import Batch
from committee.misbehaviour import Accusation, MisbehaviourProof
from committee.policy import Policy, Thresholds
from committee.record import BlockRecord, CountedClaim, counted_claims, unusable_row_bundle
from committee.roster import Roster
from committee.signing import Scope
from committee.statements import Signed
from evidence_store.decision import Case, Decision
from evidence_store.files import write_atomically
from evidence_store.store import EvidenceStore
from farm.errors import InputError
from farm.judging import table as judgments
from farm.parquet import read_parquet
from farm.runs import verdicts

MANIFEST, ROSTER, MERGE = "manifest.json", "roster.json", "merge.json"
VERDICTS, JUDGMENTS = "verdicts.parquet", "judgments.parquet"
EVIDENCE, BLOCKS, PROOFS = "evidence", "blocks", "proofs"


class Manifest(Document):
    format: str = "astral-run"
    version: int = 1
    fingerprint: bytes
    """The hash of all that went in. Only a command with the same one may resume the run."""
    instance: bytes
    started: str
    source: str
    committee: str
    policy: dict[str, JsonValue]
    calibrations: dict[str, dict[str, JsonValue]]
    """By member: what the roster's calibration hashes stand for."""
    software: dict[str, str]
    files: dict[str, bytes] | None
    """The hash of each file, once the run is finished."""


@dataclass(frozen=True)
class _StoredBlock:
    version: Literal[1]
    decisions: tuple[tuple[str, Decision], ...]
    commit: CommitQC
    ballots: tuple[Signed, ...]


_BLOCK_CODEC = Cbor(TypeAdapter(_StoredBlock))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from error


class Run:
    """Reading a damaged run raises `FormatError` or `StoreError`."""

    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a run: it has no {MANIFEST}")
        self.folder = folder
        self.manifest = Manifest.from_json(_read(folder / MANIFEST))

    @classmethod
    def intact(cls, folder: Path) -> "Run":
        """A finished run whose files are as they were written."""
        run = cls.finished(folder)
        if (name := run.changed_file()) is not None:
            raise FormatError(f"{folder / name} has changed since the run finished")
        return run

    @classmethod
    def finished(cls, folder: Path) -> "Run":
        run = cls(folder)
        if run.manifest.files is None:
            raise InputError(f"{folder} is not finished; give the same command again to resume it")
        return run

    @cached_property
    def roster(self) -> Roster:
        return Roster.from_json(_read(self.folder / ROSTER))

    @cached_property
    def policy(self) -> Policy:
        roster = self.roster
        try:
            policy = Policy(self.manifest.policy)
            Thresholds(roster.families, policy.rules)
        except ValueError as error:
            raise FormatError(f"the policy in {self.folder / MANIFEST} has no usable rules") from error
        return policy

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.roster, self.manifest.instance)

    @cached_property
    def store(self) -> EvidenceStore:
        return EvidenceStore(self.folder / EVIDENCE)

    @cached_property
    def verdicts(self) -> list[dict[str, Any]]:
        return read_parquet(self.folder / VERDICTS, verdicts.SCHEMA).to_pylist()

    def judgments(self, *columns: str) -> pa.Table:
        return read_parquet(self.folder / JUDGMENTS, judgments.SCHEMA, columns)

    def write_proofs(self, accusations: Iterable[Accusation]) -> None:
        for accusation in accusations:
            name = f"{accusation.culprit}-{accusation.offence.name.lower().replace('_', '-')}.json"
            write_atomically(
                self.folder / PROOFS / name, MisbehaviourProof.of(accusation, self.scope).to_json().encode()
            )

    def proofs(self) -> dict[Path, MisbehaviourProof]:
        return {path: MisbehaviourProof.from_json(_read(path)) for path in sorted(self.folder.glob(f"{PROOFS}/*.json"))}

    def file_hashes(self) -> dict[str, bytes]:
        files = [self.folder / name for name in (ROSTER, VERDICTS, JUDGMENTS)]
        for pattern in (f"{EVIDENCE}/*.arrow", f"{BLOCKS}/*.cbor", f"{PROOFS}/*.json"):
            files += sorted(self.folder.glob(pattern))
        return {path.relative_to(self.folder).as_posix(): blake3(_read(path)).digest() for path in files}

    def changed_file(self) -> str | None:
        listed, found = self.manifest.files or {}, self.file_hashes()
        return next((name for name in listed | found if listed.get(name) != found.get(name)), None)

    def block_numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"{BLOCKS}/{'[0-9]' * 6}.cbor"))

    def _block_path(self, number: int) -> Path:
        return self.folder / BLOCKS / f"{number:06}.cbor"

    def write_block(self, number: int, record: BlockRecord) -> None:
        decisions = tuple((case.id, case.decision) for case in record.batch.cases)
        stored = _StoredBlock(1, decisions, record.commit, record.ballots)
        write_atomically(self._block_path(number), _BLOCK_CODEC.dumps(stored))

    def counted_claims(self, number: int) -> Iterator[CountedClaim]:
        path = self._block_path(number)
        data = _read(path)
        try:
            stored = _BLOCK_CODEC.loads(data)
        except FormatError as error:
            raise FormatError(f"{path} is damaged: {error}") from error
        if not stored.commit.chain or not all(0 <= b.signer < self.roster.n for b in stored.ballots):
            raise FormatError(f"{path} is damaged: it lacks its commit, or names a seat that does not exist")
        cases = tuple(Case(name, made, self.store.snapshot(made.afs_root)) for name, made in stored.decisions)
        return counted_claims(BlockRecord(Batch(cases), stored.commit, stored.ballots), self.scope, self.policy)

    def row(self, claim_id: str) -> dict[str, Any]:
        rows = [row for row in self.verdicts if row["id"] == claim_id]
        if not rows:
            raise InputError(f"{self.folder} has no claim with the id {claim_id}")
        # A row that repeats an id is unusable, and the id stays with the row that was heard.
        return min(rows, key=lambda row: row["block"] is None)

    def counted(self, row: dict[str, Any]) -> CountedClaim:
        for counted in self.counted_claims(row["block"]):
            if counted.case.id == row["id"]:
                return counted
        raise FormatError(f"claim {row['id']} is missing from {self._block_path(row['block'])}")

    def bundle(self, claim_id: str) -> Bundle:
        return self.bundle_of(self.row(claim_id))

    def bundle_of(self, row: dict[str, Any]) -> Bundle:
        if row["block"] is None:
            return unusable_row_bundle(self.scope, self.policy, row["id"], row["reason"])
        return self.counted(row).bundle(self.scope, self.policy)
