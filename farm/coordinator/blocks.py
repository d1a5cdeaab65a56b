"""Cuts a run's rows into blocks. A few blocks are all that is in memory at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from evidence_store.decision import Case
from farm.inputs.rows import Row

BLOCK_SIZE = 256
# Keeps a block within what a served member takes in one request.
BLOCK_CHARACTERS = 4_000_000
# A served member that is away costs one challenge window for all the blocks that are open together.
MOST_OPEN_BLOCKS = 4
# Every member keeps every other's word on every counter, so a claim's memory goes with the square of the seats.
OPEN_SEAT_PAIRS = 2**18
_MOST_UNUSABLE_ROWS = 16_384


@dataclass
class Block:
    rows: list[Row] = field(default_factory=list)
    """The unusable ones too, in their places."""
    cases: list[Case] = field(default_factory=list)


def claims_a_block(seats: int) -> int:
    return min(BLOCK_SIZE, OPEN_SEAT_PAIRS // seats**2)


def most_open_blocks(seats: int) -> int:
    return min(MOST_OPEN_BLOCKS, OPEN_SEAT_PAIRS // (claims_a_block(seats) * seats**2))


def blocks_of(rows: Iterable[Row], cases_of: Callable[[Row], tuple[Case, ...]], seats: int) -> Iterator[Block]:
    """The same rows give the same blocks from whichever block a run resumes, so it orders nothing twice.

    A row's sentences stay in one block, even if they outgrow it.
    """
    most_claims, block, room, unusable = claims_a_block(seats), Block(), BLOCK_CHARACTERS, 0
    for row in rows:
        cases = cases_of(row)
        size = _characters(cases[0]) if cases else 0
        is_full = cases and block.cases and (len(block.cases) + len(cases) > most_claims or size > room)
        if is_full or (not cases and unusable == _MOST_UNUSABLE_ROWS):
            yield block
            block, room, unusable = Block(), BLOCK_CHARACTERS, 0
        unusable = 0 if cases and not block.cases else unusable + (not cases)
        block.rows.append(row)
        block.cases += cases
        room -= size
    if block.rows:
        yield block


def _characters(case: Case) -> int:
    snapshot = case.snapshot
    pages = sum(len(page.raw) + len(page.text) for page in snapshot.pages)
    return sum(snapshot.lengths) + pages + sum(map(len, snapshot.modules))
