"""The published vectors hold for the product, and for an auditor that follows docs/formats.md alone."""

import json

import jsonpatch
import pytest
from blake3 import blake3
from hypothesis import given
from nacl.signing import SigningKey

from committee.audit import AuditFailure, audit, parse_bundle
from committee.roster import Roster
from tests.committee.second_auditor import Auditor, Failed, climb, raw, root
from tests.committee.vectors import PUBLISHED, vectors
from tests.support.cli import REPOSITORY
from tests.support.network import Network, scripts

VECTORS = json.loads(PUBLISHED.read_text())
VALID = {each["name"]: (each["bundle"], each["roster"]) for each in VECTORS["valid"]}


def own_audit(bundle, roster):
    return audit(parse_bundle(json.dumps(bundle)), Roster.from_json(json.dumps(roster)))


def test_the_published_vectors_are_those_that_the_product_gives():
    assert vectors() == VECTORS


def test_the_hashes_trees_and_ballots_follow_from_their_inputs():
    for vector in VECTORS["hashes"]:
        assert blake3(raw(vector["cbor"])).hexdigest() == vector["hash"], vector["domain"]
    [tree], [ballot] = VECTORS["trees"], VECTORS["ballots"]
    leaves = [*map(raw, tree["leaves"])]
    assert root(leaves) == climb(leaves[2], len(leaves), 2, tree["path_of_leaf_2"]) == raw(tree["root"])
    assert SigningKey(raw(ballot["seed"])).sign(raw(ballot["signed_bytes"])).signature.hex() == ballot["signature"]


@pytest.mark.parametrize("name", VALID)
def test_both_pass_a_valid_bundle(name):
    Auditor(*VALID[name]).audit()
    assert own_audit(*VALID[name]).outcome == VALID[name][0]["outcome"]


@pytest.mark.parametrize("vector", VECTORS["broken"], ids=lambda each: each["check"] + each["patch"][0]["path"])
def test_both_fail_a_broken_bundle_at_the_same_check(vector):
    bundle, roster = VALID[vector["of"]]
    broken = jsonpatch.apply_patch(bundle, vector["patch"])
    with pytest.raises(Failed, match=f"^{vector['check']}$"):
        Auditor(broken, roster).audit()
    with pytest.raises(AuditFailure, match=f"check '{vector['check']}'"):
        own_audit(broken, roster)


@given(scripts())
def test_it_derives_all_that_a_bundle_states_for_any_votes(script):
    network = Network(*script).run()
    bundle, roster = json.loads(network.bundle().to_json()), json.loads(network.roster.to_json())
    Auditor(bundle, roster).audit()
    with pytest.raises(Failed, match="outcome"):
        Auditor(bundle | {"certified": not bundle["certified"]}, roster).audit()


@pytest.mark.parametrize("folder", sorted(REPOSITORY.glob("tests/runs/formats/*")), ids=lambda path: path.name)
def test_it_follows_the_stored_bundles_of_each_version(folder):
    roster = json.loads((folder / "run/roster.json").read_text())
    for bundle in (json.loads((folder / name).read_text()) for name in ("bundle.json", "fraud.json")):
        Auditor(bundle, roster).audit()
        with pytest.raises(Failed, match="commit"):
            Auditor(bundle | {"version": bundle["version"] % 3 + 1}, roster).audit()
