"""A run's closing statement, gathered row by row. The writer and the auditor work it out alike."""

from collections.abc import Iterable

from blake3 import blake3

from committee.record import BlockRecord
from committee.sealing import Closing
from evidence_store.hashing import encode
from farm.runs.folder import Manifest
from farm.runs.verdicts import VerdictRow


class WholeRun:
    def __init__(self, manifest: Manifest) -> None:
        self._input, self._rows = blake3(encode("astral/input")), 0
        if manifest.version > 2:
            self._input.update(encode(manifest.hash))
        self.blocks: list[bytes] = []

    def add_rows(self, rows: Iterable[VerdictRow]) -> None:
        for row in rows:
            problem = row.reason if row.block is None else None
            self._input.update(encode((row.id, row.claim, row.question, row.snapshot, row.label, problem)))
            self._rows += 1

    def add_block(self, record: BlockRecord) -> None:
        self.blocks.append(record.commit.block.hash)

    @property
    def closing(self) -> Closing:
        return Closing(self._input.digest(), self._rows, tuple(self.blocks))
