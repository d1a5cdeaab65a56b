import os

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence_store import store
from evidence_store.hashing import hash_bytes
from evidence_store.snapshot import Passage, Snapshot, ToolCall
from evidence_store.store import EvidenceStore, StoreError

FIRST = Snapshot((Passage("one"), Passage("shared")), (ToolCall(b"m" * 32, "in", 0, hash_bytes(b"one")),))
SECOND = Snapshot((Passage("shared"), Passage("two")))


def rewrite(segment, change):
    """Alter a segment and rename it to match, as a forger would."""
    table = change(pa.ipc.open_file(segment.read_bytes()).read_all())
    with pa.ipc.new_file(str(segment), table.schema) as writer:
        writer.write_table(table)
    segment.rename(segment.with_stem(hash_bytes(segment.read_bytes()).hex()))


@given(st.lists(st.lists(st.builds(Passage, st.text(), st.text(), st.text()), max_size=3), max_size=4))
def test_what_is_pinned_comes_back(tmp_path_factory, evidence):
    folder, snapshots = tmp_path_factory.mktemp("store"), [FIRST, *(Snapshot(tuple(p)) for p in evidence)]
    EvidenceStore(folder).pin(snapshots)
    reopened = EvidenceStore(folder)
    assert [reopened.snapshot(snapshot.root) for snapshot in snapshots] == snapshots


def test_pinning_does_not_read_back_what_it_wrote(tmp_path, monkeypatch):
    opened, open_file = [], pa.ipc.open_file
    monkeypatch.setattr(pa.ipc, "open_file", lambda *given: opened.append(given) or open_file(*given))
    evidence = EvidenceStore(tmp_path)
    for snapshot in (FIRST, SECOND, FIRST):
        evidence.pin([snapshot])
    assert not opened
    assert evidence.snapshot(SECOND.root) == SECOND
    assert opened


def test_pinning_only_appends_and_stores_nothing_twice(tmp_path):
    EvidenceStore(tmp_path).pin([FIRST])
    [first] = tmp_path.glob("*.arrow")
    before = first.read_bytes()
    EvidenceStore(tmp_path).pin([FIRST, SECOND])
    EvidenceStore(tmp_path).pin([SECOND])
    [second] = set(tmp_path.glob("*.arrow")) - {first}
    assert first.read_bytes() == before
    assert pa.ipc.open_file(second).read_all()["text"].drop_null().to_pylist() == ["two"]


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        EvidenceStore(tmp_path / "store").pin([FIRST])
    assert list((tmp_path / "store").iterdir()) == []


def test_a_flipped_byte_is_found(tmp_path):
    EvidenceStore(tmp_path).pin([FIRST])
    [segment] = tmp_path.glob("*.arrow")
    segment.write_bytes(segment.read_bytes().replace(b"shared", b"shored"))
    with pytest.raises(StoreError, match="damaged"):
        EvidenceStore(tmp_path)


def test_forged_text_does_not_pass_for_a_snapshot(tmp_path):
    EvidenceStore(tmp_path).pin([SECOND])
    forged = pa.array(["forged", "two", None], pa.large_string())
    rewrite(next(tmp_path.glob("*.arrow")), lambda table: table.set_column(1, "text", forged))
    with pytest.raises(StoreError, match="does not hash to that root"):
        EvidenceStore(tmp_path).snapshot(SECOND.root)


def test_a_newer_store_is_refused(tmp_path):
    EvidenceStore(tmp_path).pin([SECOND])
    newer = {"astral-evidence-version": str(store.VERSION + 1)}
    rewrite(next(tmp_path.glob("*.arrow")), lambda table: table.replace_schema_metadata(newer))
    with pytest.raises(StoreError, match="has store version 4"):
        EvidenceStore(tmp_path)


def test_an_unknown_root_is_named(tmp_path):
    with pytest.raises(StoreError, match=FIRST.root.hex()):
        EvidenceStore(tmp_path).snapshot(FIRST.root)
