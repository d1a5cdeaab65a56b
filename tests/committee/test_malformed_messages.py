"""Whatever a member or an auditor is given, it gives a result or a clear refusal, and never a crash."""

import json
from contextlib import suppress

import cbor2
import pytest
from hypothesis import given, settings

from committee.audit import AuditFailure, audit, parse_bundle
from committee.codec import FormatError
from committee.merging.partials import Partial
from committee.statements import Ballot, Kind, Statement
from evidence_store.hashing import hash_bytes
from evidence_store.merkle import Inclusion
from farm.coordinator.merging import read_task
from farm.coordinator.remote.wire import MESSAGES, ORDERS, SentBatch
from farm.errors import InputError
from farm.inputs.sources import Sources
from tests.committee.test_audit import STABLE
from tests.support.cli import REPOSITORY
from tests.support.fuzzing import altered, damaged, fuzzing
from tests.support.network import Network


@fuzzing
@given(altered([json.loads(STABLE.bundle().to_json())]))
def test_bundles(bundle):
    with suppress(AuditFailure):
        assert audit(parse_bundle(json.dumps(bundle)), STABLE.roster) == STABLE.counted_claims[0].verdict


@fuzzing
@given(
    altered(
        [json.loads((REPOSITORY / f"examples/merge/honest/{name}.json").read_text()) for name in ("task", "partials/a")]
    )
)
def test_tasks_and_partials(document):
    with pytest.raises((InputError, FormatError)):
        assert read_task(document, Sources(), print).hash
        Partial.from_json(json.dumps(document))
    with suppress(FormatError):
        assert Partial.from_json(json.dumps(document)).hash


@settings(fuzzing, max_examples=300)
@given(
    damaged(
        [
            *(MESSAGES.dumps(message) for _, message in Network("pass pass pass fail").run().sent),
            ORDERS.dumps(SentBatch.of(STABLE.batch)),
        ]
    )
)
def test_what_a_served_member_is_sent(data):
    network = Network("pass pass pass fail").run(events=60)
    with suppress(FormatError):
        effects = network.members[1].handle(getattr(event := ORDERS.loads(data), "batch", event))
        assert not network.members[1].misbehaviour.proven, effects


def test_a_message_cannot_unpack_to_more_than_it_is():
    ballot = vars(Ballot(0, 1, 1, (Statement(Kind.DA_ACK, b""),) * 2, b""))
    plain = "Relay", {"items": [ballot] * 2}
    assert len(MESSAGES.loads(cbor2.dumps(plain)).items) == 2
    shared = cbor2.dumps(plain[1], value_sharing=True)
    for data in (b"\x82\x65Relay" + shared, cbor2.dumps(("Ballot", ballot | {"view": 2**64}))):
        with pytest.raises(FormatError, match="not CBOR"):
            MESSAGES.loads(data)


def test_a_path_holds_only_hashes_and_a_tree_is_of_a_sane_size():
    leaf, sibling = hash_bytes(b"\0leaf"), bytes(32)
    tries = [(sibling, 0, 2), (sibling * 9, 0, 2), (sibling, 2**40, 2**40 + 1)]
    roots = [hash_bytes(b"\1" + (other + leaf if index else leaf + other)) for other, index, _ in tries]
    found = [
        Inclusion(i, (other,)).proves(b"leaf", root, size) for (other, i, size), root in zip(tries, roots, strict=True)
    ]
    assert found == [True, False, False]
