"""A run folder: all that `show`, `export` and `audit` need, and no private key."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import pyarrow.compute as pc
from pydantic import JsonValue, TypeAdapter

from committee.bundle import Bundle
from committee.chain import CommitQC
from committee.codec import UNLESS_EMPTY, UNLESS_NONE, VERSION, Cbor, Document, FormatError
from committee.counting import CountedRow, counted_rows, unusable_row_bundle
from committee.events import Batch
from committee.misbehaviour import Accusation, MisbehaviourProof
from committee.policy import Policy, Thresholds
from committee.record import BlockRecord
from committee.roster import Roster
from committee.sealing import Certificate
from committee.signing import Scope
from committee.statements import Signed
from evidence_store.decision import Case, Decision
from evidence_store.files import hash_file, listed, write_atomically
from evidence_store.hashing import digest, hash_bytes
from evidence_store.response import Response
from evidence_store.store import EvidenceStore
from evidence_store.unread import Unread
from farm.errors import InputError
from farm.judging.table import JudgmentRow, read_judgments
from farm.runs.verdicts import VerdictRow, read_verdicts

MANIFEST, ROSTER, MERGE, COMMITTEE = "manifest.json", "roster.json", "merge.json", "committee.toml"
VERDICTS, JUDGMENTS = "verdicts.parquet", "judgments.parquet"
EVIDENCE, BLOCKS, PROOFS = "evidence", "blocks", "proofs"


class Manifest(Document):
    format: str = "astral-run"
    version: int = VERSION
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
    sampled_from: Annotated[int | None, UNLESS_NONE] = None
    closing: Annotated[Certificate | None, UNLESS_NONE] = None
    ask_again: Annotated[bytes | None, UNLESS_NONE] = None
    """Where an engine failed: the fingerprint without the calibrations, which may come out otherwise next time."""
    unread: Annotated[tuple[Unread, ...], UNLESS_EMPTY] = ()

    @property
    def hash(self) -> bytes:
        """Of what is known when the run starts. From version 3 on, the closing statement fixes it."""
        return digest("astral/manifest", self.model_dump(mode="json", exclude={"files", "closing", "ask_again"}))


@dataclass(frozen=True)
class _StoredBlock:
    version: Literal[1, 2, 3]
    decisions: tuple[tuple[str, Decision], ...]
    commit: CommitQC
    ballots: tuple[Signed, ...]
    responses: tuple[tuple[int, Response], ...] = ()
    """Each with the place of its first sentence among the decisions."""
    seal: Certificate | None = None


_BLOCK_CODEC = Cbor(TypeAdapter(_StoredBlock))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from error


def _read(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


def _hash(path: Path) -> bytes:
    with _reading(path):
        # A copy may have changed its line ends, which mean nothing in JSON.
        return hash_bytes(path.read_bytes().replace(b"\r\n", b"\n")) if path.suffix == ".json" else hash_file(path)


class Run:
    """It reads a piece at a time, whatever the run's size. A damaged run raises `FormatError` or `StoreError`."""

    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a run: it has no {MANIFEST}")
        self.folder = folder
        self.manifest = Manifest.from_json(_read(folder / MANIFEST))
        self._last_block: tuple[int, dict[str, CountedRow]] = 0, {}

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
        return Scope(self.roster, self.manifest.instance, self.manifest.version)

    @cached_property
    def store(self) -> EvidenceStore:
        return EvidenceStore(self.folder / EVIDENCE)

    def verdicts(self, where: pc.Expression | None = None) -> Iterator[VerdictRow]:
        return read_verdicts(self.folder / VERDICTS, where)

    def judgments(self, where: pc.Expression | None = None) -> Iterator[JudgmentRow]:
        return read_judgments(self.folder / JUDGMENTS, where)

    def write_proofs(self, accusations: Iterable[Accusation]) -> None:
        for accusation in accusations:
            name = f"{accusation.culprit}-{accusation.offence.name.lower().replace('_', '-')}.json"
            write_atomically(
                self.folder / PROOFS / name, MisbehaviourProof.of(accusation, self.scope).to_json().encode()
            )

    def proofs(self) -> dict[Path, MisbehaviourProof]:
        return {path: MisbehaviourProof.from_json(_read(path)) for path in listed(self.folder, f"{PROOFS}/*.json")}

    def file_hashes(self) -> dict[str, bytes]:
        files = [self.folder / name for name in (ROSTER, VERDICTS, JUDGMENTS)]
        for pattern in (f"{EVIDENCE}/*.arrow", f"{BLOCKS}/*.cbor", f"{PROOFS}/*.json"):
            files += listed(self.folder, pattern)
        return {path.relative_to(self.folder).as_posix(): _hash(path) for path in files}

    def changed_file(self) -> str | None:
        stated, found = self.manifest.files or {}, self.file_hashes()
        return next((name for name in stated | found if stated.get(name) != found.get(name)), None)

    def block_numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"{BLOCKS}/{'[0-9]' * 6}.cbor"))

    def block_path(self, number: int) -> Path:
        return self.folder / BLOCKS / f"{number:06}.cbor"

    def write_block(self, number: int, record: BlockRecord) -> None:
        decisions = tuple((case.id, case.decision) for case in record.batch.cases)
        firsts = enumerate(record.batch.cases)
        responses = tuple((at, case.response) for at, case in firsts if case.response and not case.position)
        stored = _StoredBlock(3, decisions, record.commit, record.ballots, responses, record.seal)
        write_atomically(self.block_path(number), _BLOCK_CODEC.dumps(stored))

    def counted_rows(self, number: int) -> Iterator[CountedRow]:
        path = self.block_path(number)
        data = _read(path)
        try:
            stored = _BLOCK_CODEC.loads(data)
        except FormatError as error:
            raise FormatError(f"{path} is damaged: {error}") from error
        if not (stored.commit.chain and stored.decisions) or not all(
            0 <= b.signer < self.roster.n for b in stored.ballots
        ):
            raise FormatError(f"{path} is damaged: it lacks its commit, or names a seat that does not exist")
        snapshots = self.store.snapshots([decision.afs_root for _, decision in stored.decisions])
        parts = {first + at: (its, at) for first, its in stored.responses for at in range(len(its.sentences))}
        cases = tuple(Case(*each, snapshots[at], *parts.get(at, ())) for at, each in enumerate(stored.decisions))
        if any(case.response and not case.response.is_covered for case in cases):
            raise FormatError(f"{path} is damaged: the sentences of a claim do not cover its text")
        record = BlockRecord(Batch(cases), stored.commit, stored.ballots, stored.seal)
        return counted_rows(record, self.scope, self.policy)

    def row(self, claim_id: str) -> VerdictRow:
        # No id holds half of a surrogate pair, and Arrow refuses to look for one.
        is_text = claim_id.encode(errors="replace").decode() == claim_id
        rows = self.verdicts(pc.field("id") == claim_id) if is_text else ()
        # A row that repeats an id is unusable, and the id stays with the row that the committee was given.
        if (row := min(rows, key=lambda row: row.block is None, default=None)) is None:
            raise InputError(f"{self.folder} has no claim with the id {claim_id}")
        return row

    def counted(self, row: VerdictRow) -> CountedRow | None:
        """None for an unusable row. It reads the claim's block alone, and keeps it for the claims beside it."""
        if row.block is None:
            return None
        number, by_id = self._last_block
        if number != row.block:
            by_id = {counted.id: counted for counted in self.counted_rows(row.block)}
            self._last_block = row.block, by_id
        if row.id not in by_id:
            raise FormatError(f"claim {row.id} is missing from {self.block_path(row.block)}")
        return by_id[row.id]

    def bundle(self, row: VerdictRow) -> Bundle:
        if (counted := self.counted(row)) is None:
            return unusable_row_bundle(self.scope, self.policy, row.id, row.reason)
        return counted.bundle(self.scope, self.policy)
