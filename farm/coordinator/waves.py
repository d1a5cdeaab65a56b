"""Cuts a run's rows into blocks, and the blocks into waves. A wave is all that is in memory at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from committee.events import Batch
from evidence_store.decision import Case
from farm.claims.rows import Row

BLOCK_SIZE = 256
# Keeps a block within what a served member takes in one request.
BLOCK_CHARACTERS = 4_000_000
WAVE_BLOCKS = 4
# Every member keeps every other's word on every counter, so a claim's memory goes with the square of the seats.
WAVE_SEAT_PAIRS = 2**18
_MOST_UNUSABLE_ROWS = 16_384

CasesOf = Callable[[Row], tuple[Case, ...]]


@dataclass
class Wave:
    rows: list[Row] = field(default_factory=list)
    """The unusable ones too, in their places."""
    blocks: list[list[Case]] = field(default_factory=list)

    @property
    def cases(self) -> list[Case]:
        return [case for block in self.blocks for case in block]

    @property
    def batches(self) -> list[Batch]:
        return [Batch(tuple(block)) for block in self.blocks]


def claims_a_block(seats: int) -> int:
    return min(BLOCK_SIZE, WAVE_SEAT_PAIRS // seats**2)


def waves_of(rows: Iterable[Row], cases_of: CasesOf, seats: int) -> Iterator[Wave]:
    """The same rows give the same blocks wherever a wave begins, so a resumed run orders nothing twice.

    A row's sentences stay in one block, even if they outgrow it.
    """
    most_claims = claims_a_block(seats)
    most_blocks = min(WAVE_BLOCKS, WAVE_SEAT_PAIRS // (most_claims * seats**2))
    wave, room, unusable = Wave(), 0, 0
    for row in rows:
        cases = cases_of(row)
        size = _characters(cases[0]) if cases else 0
        opens_block = cases and (not wave.blocks or len(wave.blocks[-1]) + len(cases) > most_claims or size > room)
        if (opens_block and len(wave.blocks) == most_blocks) or (not cases and unusable == _MOST_UNUSABLE_ROWS):
            yield wave
            wave, unusable = Wave(), 0
        if opens_block:
            wave.blocks.append([])
            room = BLOCK_CHARACTERS
        wave.rows.append(row)
        if not cases:
            unusable += 1
        else:
            wave.blocks[-1] += cases
            room -= size
    if wave.rows:
        yield wave


def _characters(case: Case) -> int:
    snapshot = case.snapshot
    pages = sum(len(page.raw) + len(page.text) for page in snapshot.pages)
    return sum(snapshot.lengths) + pages + sum(map(len, snapshot.modules))
