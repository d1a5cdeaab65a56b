import copy
import json
from dataclasses import replace

import pytest

from committee.audit import AuditFailure, audit, parse_bundle
from committee.codec import FormatError
from committee.counting import CountedRow, unusable_row_bundle
from committee.roster import Roster
from committee.statements import Kind, Span, Statement
from evidence_store.decision import Case
from tests.support.network import EVIDENCE, Network, key_of, quoted, roster_of


def cases(network):
    evidence = replace(quoted(EVIDENCE.passages[0].text), passages=EVIDENCE.passages)
    first = Case.of("17", "The shop opens at nine.", evidence, network.policy.hash)
    return [first, *(Case.of(f"{at}", "A neighbour's secret.", EVIDENCE, network.policy.hash) for at in range(4))]


STABLE = Network("pass! supported supported:0.95 contradicted@1", cases=cases).run()
REJECTED = Network("fail fail fail pass", cases=cases).run()


def document(network=STABLE):
    return json.loads(network.bundle().to_json())


def failed_check(bundle, roster=STABLE.roster):
    with pytest.raises(AuditFailure) as failure:
        audit(parse_bundle(bundle if isinstance(bundle, str | bytes) else json.dumps(bundle)), roster)
    return failure.value.check


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))
    else:
        yield path, value


def changed(bundle, path, value):
    bundle = holder = copy.deepcopy(bundle)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return bundle


def others(value):
    if isinstance(value, bool):
        return [not value, int(value)]
    if isinstance(value, int | float):
        return [value + 1, value - 1, str(value), None]
    if isinstance(value, str):
        return [other for other in (value[:-1] + "01"[value.endswith("0")], value.swapcase()) if other != value]
    return [0]


@pytest.mark.parametrize("network", [STABLE, REJECTED], ids=["stable", "rejected"])
def test_changing_any_value_of_a_certified_bundle_fails_it(network):
    bundle = document(network)
    assert audit(parse_bundle(json.dumps(bundle)), network.roster).certified
    tried = [failed_check(changed(bundle, path, other)) for path, value in places(bundle) for other in others(value)]
    assert len(tried) > 700


FIRST = ("proof", "statements", 0)
PASS_AT = next(at for at, said in enumerate(document()["proof"]["statements"]) if said["kind"] == "PASS")


@pytest.mark.parametrize(
    ("path", "value", "check"),
    [
        (("version",), 4, "format"),
        (("proof", "evidence", "passages", 0, "note"), "unsigned text", "format"),
        (("proof", "decision", "claim"), "\ud800", "format"),
        (("roster",), "00" * 32, "roster"),
        (("policy", "rules", "tau"), 0.5, "policy"),
        (("policy", "rules", "k"), 1, "policy"),
        (("policy", "inference", "prompt"), "Say yes.", "policy"),
        (("id",), "18", "evidence"),
        (("proof", "decision", "claim"), "The shop never opens.", "evidence"),
        (("proof", "evidence", "passages", 1, "text"), "It never shuts.", "evidence"),
        (("instance",), "00", "commit"),
        (("proof", "commit", "chain"), [], "commit"),
        (("proof", "commit", "chain", 2, "votes"), [], "commit"),
        (("proof", "inclusion", "index"), 1, "ordering"),
        ((*FIRST, "signer"), bytes(key_of(9).verify_key).hex(), "signer"),
        (("proof", "statements", PASS_AT, "confidence"), 999_999, "path"),
        ((*FIRST, "signer"), bytes(key_of(3).verify_key).hex(), "signature"),
        ((*FIRST, "signature"), "00" * 64, "signature"),
        (("proof", "statements", 1), document()["proof"]["statements"][0], "statement"),
        (("outcome",), "rejected", "outcome"),
        (("proof",), None, "outcome"),
    ],
)
def test_the_failed_check_is_named(path, value, check):
    assert failed_check(changed(document(), path, value)) == check


@pytest.mark.parametrize("kind", ["DA_ACK", "PASS", "NO_CHALLENGE"])
def test_a_certificate_that_is_one_signature_short_fails(kind):
    bundle = document()
    statements = bundle["proof"]["statements"]
    for extra in [said for said in statements if said["kind"] == kind][2:]:
        statements.remove(extra)
    assert failed_check(bundle) == "seal"


def test_a_bundle_cannot_borrow_a_neighbours_statements_or_another_runs():
    for source in (STABLE.bundle(1), Network("pass pass pass fail@1", cases=cases, instance=b"two").run().bundle()):
        borrowed = json.loads(source.to_json())["proof"]["statements"]
        assert failed_check(changed(document(), ("proof", "statements"), borrowed)) in ("path", "signature")


def test_a_signed_pass_below_tau_fails():
    bundle = STABLE.bundle()
    ballot = STABLE.signer(3).sign(1, 1, [Statement(Kind.PASS, bundle.proof.decision.hash, None, 0, 5)])
    counted = replace(STABLE.counted_claims[0], sources=[*STABLE.counted_claims[0].sources, (ballot, 0)])
    assert failed_check(CountedRow((counted,)).bundle(STABLE.scope, STABLE.policy).to_json()) == "statement"


@pytest.mark.parametrize(
    "said",
    [
        (Kind.FAIL, None, 0, 5, (Span(0, 0, 31),)),
        (Kind.FAIL, None, 0, 5, (Span(2, 0, 1),)),
        (Kind.FAIL, None, 0, 5, (Span(0, 3, 3),)),
        (Kind.FAIL, None, 0, 5, (Span(0, 0, 5), Span(0, 4, 9))),
        (Kind.NO_COUNTER, None, None, None, (Span(0, 0, 5),)),
    ],
)
def test_signed_spans_that_do_not_fit_the_evidence_fail(said):
    ballot = STABLE.signer(3).sign(1, 1, [Statement(said[0], STABLE.bundle().proof.decision.hash, *said[1:])])
    counted = replace(STABLE.counted_claims[0], sources=[*STABLE.counted_claims[0].sources, (ballot, 0)])
    assert failed_check(CountedRow((counted,)).bundle(STABLE.scope, STABLE.policy).to_json()) == "statement"


def test_a_member_signs_what_it_set_aside_and_that_cannot_be_dropped():
    statements = document()["proof"]["statements"]
    [at] = [at for at, said in enumerate(statements) if said["set_aside"]]
    assert statements[at]["kind"] == "PASS"
    assert statements[at]["set_aside"] == [[0, 11, 15]]
    assert failed_check(changed(document(), ("proof", "statements", at, "set_aside"), [])) == "path"
    assert Network("pass!! pass pass pass").run().who_said(Kind.PASS) == "BCD"


def test_only_the_given_roster_is_trusted():
    assert failed_check(document(), roster_of(7, STABLE.policy)) == "roster"
    assert failed_check(document(), roster_of(4, STABLE.policy, "xxxx")) == "roster"


def test_a_roster_cannot_seat_one_key_twice():
    roster = json.loads(STABLE.roster.to_json())
    roster["members"][1]["public_key"] = roster["members"][0]["public_key"]
    with pytest.raises(FormatError, match="share a public key"):
        Roster.from_json(json.dumps(roster))


@pytest.mark.parametrize("text", ["", "[]", "{", "[" * 100_000, b"\xff\xfe\x00", '{"format": "astral-roster"}'])
def test_what_is_no_bundle_fails_the_format_check(text):
    assert failed_check(text) == "format"


def test_a_repeated_key_fails_the_format_check():
    assert failed_check(STABLE.bundle().to_json().replace('"claim":', '"claim": "Shown.", "claim":')) == "format"


def test_an_unusable_row_is_consistent_but_can_never_be_certified():
    bundle = unusable_row_bundle(STABLE.scope, STABLE.policy, "3", "line 4: not JSON")
    assert audit(bundle, STABLE.roster)[:3] == ("invalid", False, "line 4: not JSON")
    assert failed_check(bundle.model_copy(update={"certified": True}).to_json()) == "outcome"


def test_a_bundle_shows_no_other_claims_text():
    assert "secret" in STABLE.bundle(1).to_json()
    assert "secret" not in STABLE.bundle(0).to_json()
