"""An auditor written from docs/formats.md, with no code of the product, to keep that page true."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest
from blake3 import blake3
from cbor2 import dumps
from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from committee.chain import GENESIS
from committee.statements import Kind, Statement
from evidence_store.merkle import MerkleTree
from tests.support.cli import REPOSITORY
from tests.support.network import Network

raw = bytes.fromhex
STORED = REPOSITORY / "tests/runs/formats/1"


def h(domain, value):
    return blake3(dumps([domain, value], canonical=True)).digest()


def node(*parts):
    return blake3(bytes([len(parts) - 1]) + b"".join(parts)).digest()


def split(size):
    return 1 << (size - 1).bit_length() - 1


def root(leaves):
    return (
        node(*leaves)
        if len(leaves) == 1
        else node(root(leaves[: split(len(leaves))]), root(leaves[split(len(leaves)) :]))
    )


def climb(leaf, index, size, path):
    if size == 1:
        return node(leaf)
    left, sibling = split(size), raw(path[-1])
    if index < left:
        return node(climb(leaf, index, left, path[:-1]), sibling)
    return node(sibling, climb(leaf, index - left, size - left, path[:-1]))


def values(document, names, binary=""):
    return [raw(document[name]) if name in binary.split() else document[name] for name in names.split()]


def block_hash(block):
    return h(
        "astral/block", values(block, "height view parent parent_view payload size counters", "parent payload counters")
    )


def outcome_of(bundle, roster):
    """For bundles whose tools, if any, replay as recorded."""
    members, proof, rules = roster["members"], bundle["proof"], bundle["policy"]["rules"]
    seats = [seat | {key: seat[key] and raw(seat[key]) for key in ("public_key", "calibration")} for seat in members]
    roster_hash = h("astral/roster", roster | {"members": seats, "policies": [*map(raw, roster["policies"])]})
    n, evidence, policy = len(members), proof["evidence"], h("astral/policy", bundle["policy"])
    f = (n - 1) // 3
    q = (n + f) // 2 + 1
    assert (roster_hash.hex(), policy.hex() in roster["policies"]) == (bundle["roster"], True)

    def verify(key, signature, block, size, top):
        scope = "astral/ballot", "astral/1", roster_hash, raw(bundle["instance"])
        VerifyKey(raw(key)).verify(dumps([*scope, block["height"], block["view"], size, top]), raw(signature))

    passages = [h("astral/passage", values(each, "text title url")) for each in evidence["passages"]]
    call, page = "module input passage output_hash page", "text title url fetched media_type etag last_modified raw"
    lineage = [h("astral/tool-call", values(each, call, "module output_hash")) for each in evidence["tool_calls"]]
    lineage += [h("astral/page", values(each, page, "raw")) for each in evidence["pages"]]
    lineage += [h("astral/module", raw(each)) for each in evidence["modules"]]
    claim, pointers = proof["decision"]["claim"], passages + lineage
    context = h("astral/context", [bundle["id"], claim, pointers])
    subject = h("astral/decision", [claim, passages, lineage, policy, root(pointers), context])

    blocks = [qc["block"] for qc in proof["commit"]["chain"]]
    assert all(raw(child["parent"]) == block_hash(parent) for parent, child in pairwise(blocks))
    assert blocks[-1]["view"] == blocks[-3]["view"] + 2
    for qc in proof["commit"]["chain"]:
        assert len({vote["signer"] for vote in qc["votes"]}) >= q
        leaf = dumps(["VOTE", block_hash(qc["block"]), None, None, None, []])
        for vote in qc["votes"]:
            verify(members[vote["signer"]]["public_key"], vote["signature"], qc["block"], 1, node(leaf))
    assert (
        climb(subject, proof["inclusion"]["index"], blocks[0]["size"], proof["inclusion"]["path"]).hex()
        == blocks[0]["payload"]
    )

    by, family = defaultdict(set), {seat["public_key"]: seat["family"].strip().casefold() for seat in members}
    for said in proof["statements"]:
        fields = "filer passage confidence set_aside" + " grounds" * ("grounds" in said)
        leaf = dumps([said["kind"], subject, *values(said, fields)])
        top = climb(leaf, said["inclusion"]["index"], said["ballot_size"], said["inclusion"]["path"])
        verify(said["signer"], said["signature"], blocks[0], said["ballot_size"], top)
        by[said["kind"] if said["filer"] is None else (said["kind"], said["filer"], said["passage"])].add(
            said["signer"]
        )
    k, families = rules.get("k") or q, min(f + 1, len(set(family.values()))) if rules["diversity"] else 1
    sem_qc = len(by["PASS"]) >= k and len({family[key] for key in by["PASS"]}) >= families
    ncc = len(by["NO_CHALLENGE"]) >= q
    counters = {key[1:] for key in by if isinstance(key, tuple)}
    is_open = (
        len(by["CWIT", *c]) >= q or (by["COUNTER", *c] and not ncc)
        for c in counters
        if len(by["COUNTER_REJECT", *c]) < q
    )
    rows = [
        (len(by["DA_ACK"]) < q, "tentative", False),
        (sem_qc and ncc, "stable", True),
        (rules["fail_qc"] and len(by["FAIL"]) >= max(q, n + f + 1 - k), "rejected", True),
        (any(is_open), "disputed", False),
        (len(by["PASS"] | by["FAIL"] | by["UNSURE"]) < q or sem_qc, "tentative", False),
        (True, "rejected", False),
    ]
    return next(row[1:] for row in rows if row[0])


@pytest.mark.parametrize(
    "script",
    [
        "pass! pass pass fail@1",
        "fail fail fail pass",
        "pass pass fail fail",
        "pass pass pass:0.6 pass:0.6",
        "pass pass silent silent",
        "supported supported supported contradicted@1",
        "unsaid unsaid language characters",
    ],
)
def test_it_reaches_the_products_outcomes(script):
    network = Network(script).run()
    bundle = json.loads(network.bundle().to_json())
    assert outcome_of(bundle, json.loads(network.roster.to_json())) == (bundle["outcome"], bundle["certified"])


def test_it_follows_the_stored_bundles_and_refuses_a_changed_one():
    roster, stable, fraud = (
        json.loads((STORED / name).read_text()) for name in ("run/roster.json", "bundle.json", "fraud.json")
    )
    # It replays no tool, so all that it sees of the fraud is that nobody attested.
    assert (outcome_of(stable, roster), outcome_of(fraud, roster)) == (("stable", True), ("tentative", False))
    stable["proof"]["statements"][0]["kind"] = "NO_CHALLENGE"
    with pytest.raises(BadSignatureError):
        outcome_of(stable, roster)


def test_the_vectors_are_what_both_compute():
    vectors = json.loads((REPOSITORY / "docs/vectors.json").read_text())
    for vector in vectors["hashes"]:
        assert blake3(raw(vector["cbor"])).hexdigest() == vector["hash"]
    network = Network("pass pass pass pass").run()
    own = {
        "passage": network.case.snapshot.addresses[0],
        "context": network.case.decision.context_hash,
        "decision": network.case.decision.hash,
        "policy": network.policy.hash,
        "roster": network.roster.hash,
        "counters": GENESIS.block.counters,
        "block": network.record.commit.block.hash,
    }
    assert (
        own.items()
        <= {vector["domain"].removeprefix("astral/"): raw(vector["hash"]) for vector in vectors["hashes"]}.items()
    )
    leaves = [*map(raw, vectors["tree"]["leaves"])]
    assert root(leaves) == MerkleTree(leaves).root == raw(vectors["tree"]["root"])
    assert climb(leaves[2], 2, len(leaves), vectors["tree"]["path_of_leaf_2"]) == root(leaves)
    ballot = vectors["ballot"]
    signed = network.signer(0).sign(1, 1, [Statement(Kind.PASS, network.case.decision.hash, None, 0, 900_000)])
    assert (signed.leaves[0].hex(), signed.signature.hex()) == (ballot["leaf"], ballot["signature"])
    assert SigningKey(raw(ballot["seed"])).sign(raw(ballot["signed_bytes"])).signature == signed.signature
