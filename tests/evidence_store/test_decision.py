from dataclasses import replace

import pytest

from evidence_store.decision import Case
from evidence_store.hashing import hash_bytes
from evidence_store.merkle import MerkleTree
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall
from farm.config.files import SHIPPED

POLICY = hash_bytes(b"policy")
MODULE = (SHIPPED / "tools/quote.wat").read_bytes()
CALL = ToolCall(hash_bytes(MODULE), "8 9", 1, hash_bytes(b"4"), page=0)
SNAPSHOT = Snapshot(
    (Passage("Sums.", "Title", "https://example.org"), Passage("4")), (CALL,), (Page("2 + 2 = 4"),), (MODULE,)
)
CASE = Case.of("1", "Two and two make four.", SNAPSHOT, POLICY)
POINTERS = CASE.decision.evidence_pointers


def with_decision(**changes):
    return replace(CASE, decision=replace(CASE.decision, **changes))


def with_evidence(passages, calls=()):
    return Case.of("1", "A claim.", Snapshot(passages, calls), POLICY)


def test_a_well_made_case_passes():
    assert CASE.defect(POLICY) is None


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (with_decision(policy_hash=hash_bytes(b"other")), "another policy"),
        (with_decision(afs_root=hash_bytes(b"other")), "pinned root"),
        (replace(CASE, snapshot=Snapshot(SNAPSHOT.passages[::-1], (CALL,))), "pinned root"),
        (with_decision(evidence_pointers=POINTERS[:1]), "pointers do not resolve"),
        (with_decision(evidence_pointers=POINTERS[::-1]), "pointers do not resolve"),
        (with_decision(lineage_pointers=()), "pointers do not resolve"),
        (with_decision(evidence_pointers=SNAPSHOT.addresses, lineage_pointers=()), "pointers do not resolve"),
        (with_decision(context_hash=hash_bytes(b"other")), "context hash"),
        (with_decision(claim="Two and two make five."), "context hash"),
        (replace(CASE, id="2"), "context hash"),
        (with_evidence((Passage("Sums."), Passage("5")), (CALL,)), "passage 2 does not match"),
        (with_evidence((Passage("4"),), (CALL,)), "names no passage"),
        (with_evidence(SNAPSHOT.passages, (CALL,)), "its module is missing"),
        (Case.of("1", "A claim.", replace(SNAPSHOT, pages=()), POLICY), "its page is missing"),
        (with_evidence((Passage(" \n"),)), "evidence is empty"),
        (with_evidence(()), "evidence is empty"),
        (Case.of("1", " ", SNAPSHOT, POLICY), "claim is empty"),
    ],
)
def test_v_struct_names_the_defect(case, cause):
    assert cause in case.defect(POLICY)


def test_the_root_depends_on_the_evidence_alone():
    other = Case.of("2", "Another claim.", SNAPSHOT, hash_bytes(b"other"))
    assert other.decision.afs_root == CASE.decision.afs_root
    assert other.decision.hash != CASE.decision.hash


def test_text_cannot_move_between_fields():
    assert Passage("ab", "c").address != Passage("a", "bc").address


def test_the_root_is_that_of_the_tree_over_all_the_pointers():
    decision = CASE.decision
    assert MerkleTree(decision.evidence_pointers + decision.lineage_pointers).root == decision.afs_root
