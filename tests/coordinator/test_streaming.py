"""A run holds a few blocks at a time, and gives what a run in one piece would."""

from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from committee.roster import MAX_SEATS
from evidence_store.hashing import digest
from evidence_store.snapshot import Passage, Snapshot
from farm.config.policies import load_policy
from farm.coordinator import blocks
from farm.coordinator.fingerprint import run_fingerprint
from farm.coordinator.verifier import open_verifier
from farm.inputs.reading import read_claims
from farm.inputs.rows import Content, Row, case_of
from farm.runs.folder import Run
from tests.support.cli import Notes, astral, claims_file, recorded_committee, write_committee


def rows_of(sizes):
    """A size of 0 stands for an unusable row."""
    contents = (Content("C.", Snapshot((Passage("e" * size),))) if size else None for size in sizes)
    return [Row(str(at), "", content, None if content else "bad") for at, content in enumerate(contents)]


def blocks_of(rows, seats):
    return list(blocks.blocks_of(rows, lambda row: (case_of(row, b""),) if row.content else (), seats))


@given(st.lists(st.sampled_from([0, 1, 900_000]), max_size=40), st.sampled_from([4, 64, MAX_SEATS]))
def test_blocks_keep_every_row_in_order_and_are_bounded_by_seats_and_characters(sizes, seats):
    found = blocks_of(rows := rows_of(sizes), seats)
    assert [row for block in found for row in block.rows] == rows
    for block in found:
        assert len(block.cases) * blocks.most_open_blocks(seats) * seats**2 <= blocks.OPEN_SEAT_PAIRS
        assert sum(sum(case.snapshot.lengths) for case in block.cases) <= blocks.BLOCK_CHARACTERS


@given(st.lists(st.sampled_from([0, 0, 1]), max_size=40))
def test_a_run_that_resumes_after_the_last_claim_of_a_block_cuts_the_same_blocks(sizes):
    rows = rows_of(sizes)
    with mock.patch.multiple(blocks, BLOCK_SIZE=3, _MOST_UNUSABLE_ROWS=2):
        whole = [block.cases for block in blocks_of(rows, 4) if block.cases]
        for at, cases in enumerate(whole, 1):
            assert [it.cases for it in blocks_of(rows[int(cases[-1].id) + 1 :], 4) if it.cases] == whole[at:]


@pytest.mark.parametrize("count", [0, 1, 30, 400])
def test_the_streamed_fingerprint_is_the_digest_of_the_whole(count):
    rows = rows_of(at % 3 for at in range(count))
    listed = [(row.id, row.problem, None) for row in rows]
    decisions = [case_of(row, b"policy").decision.hash for row in rows if row.content]
    whole = digest("astral/run", (b"roster", {1: b"recording"}, listed, decisions, "study"))
    assert run_fingerprint(rows, b"roster", b"policy", {1: b"recording"}, "study") == whole


def test_verdicts_come_out_as_their_block_ends(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 2)
    committee, seen = recorded_committee(dict.fromkeys("abcde", [0.9] * 4)), []

    def deliver(verdicts):
        seen.append(("".join(row.id for row in verdicts), Run(Path("run")).block_numbers()))

    with open_verifier(str(committee), load_policy("default"), None, Notes()) as verifier:
        verifier.verify(read_claims(claims_file("abcde")), Path("run"), deliver)
    assert seen == [("ab", [1]), ("cd", [1, 2]), ("e", [1, 2, 3])]


def test_a_file_that_is_broken_near_its_end_is_refused_before_any_model_is_looked_for():
    committee = write_committee([{"name": "absent", "family": "f", "model": "./absent"}])
    Path("claims.csv").write_bytes(b"claim,evidence\n" + b"C.,E.\n" * 5000 + b'C.,"E.\xff')
    result = astral("verify", "claims.csv", "--committee", committee, "--out", "run")
    assert result.status == 2
    assert "claims.csv" in result.err
    assert not Path("run").exists()
