"""The merge guard, with real members signing. Seven branches tolerate two faulty ones, `f` and `g`."""

import functools
import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from committee.audit import AuditFailure
from committee.codec import FormatError
from committee.counting import CountedRow
from committee.events import Opinion
from committee.merging import guard
from committee.merging.guard import MergeRecord, audit_merge, partial_claim
from committee.merging.partials import Task, sign_partial
from evidence_store.decision import Case
from evidence_store.hashing import digest
from evidence_store.snapshot import Passage, Snapshot
from tests.committee.test_audit import changed, others, places
from tests.support.network import EVIDENCE, Network, key_of

KEYS = {name: key_of(20 + at) for at, name in enumerate("abcdefg")}
HONEST, ROSTER = "abcde", Network("pass").roster
READ, BOOK, WRITE = ("read", "seats"), ("book", 1), ("write", "shared/scratch")
FIELDS = {"fare": 12}


def task_of(**settings):
    branches = {name: bytes(key.verify_key) for name, key in KEYS.items()}
    return Task(name="test", branches=branches, evidence=EVIDENCE, **settings)


TASK = task_of()


# These tests judge partials whole, so that they can say which are attested. tests/api/test_merging.py judges values.
merge = functools.partial(guard.merge, by_value=False)


def by(branch, fields=FIELDS, trace=(READ, BOOK), base=None, task=TASK, prefix=False):
    return sign_partial(task, KEYS[branch], fields, trace, base, prefix=prefix)


def honest(task=TASK, **options):
    return [by(branch, task=task, **options) for branch in HONEST]


def attesting(task, rejected=(), unanswered=(), evidence=EVIDENCE):
    """A committee of one, which passes every other partial."""
    opinions = {partial_claim(task, each).id: Opinion(False, 900_000, 0) for each in rejected}
    opinions |= {partial_claim(task, each).id: None for each in unanswered}

    def attest(claims):
        network = Network("pass", cases=lambda n: [Case.of(*each, evidence, n.policy.hash) for each in claims])
        network.opinion = lambda _, question: opinions.get(question.case.id, Opinion(True, 900_000, 0))
        return [
            CountedRow((counted,)).bundle(network.scope, network.policy) for counted in network.run().counted_claims
        ]

    return attest


def guarded(partials, task=TASK, rejected=(), unanswered=(), **options):
    record = merge(task, partials, attesting(task, rejected, unanswered), ROSTER, **options)
    audit_merge(MergeRecord.from_json(record.to_json()), ROSTER)
    return record


def refusal(*arguments, **options):
    record = guarded(*arguments, **options)
    assert record.merged is None
    return record.refusal.condition, record.refusal.field


def naive(partials):
    """A majority of branches, then the first base that it meets as the prefix, and the union of the fields."""
    assert len({partial.branch for partial in partials}) >= 5
    known = {partial.hash: partial for partial in partials}
    bases = [partial for partial in partials if partial.hash in {other.base for other in partials}]
    tail = Counter(tuple(step.tool for step in p.trace) for p in known.values()).most_common(1)[0][0]
    fields = {name: value for partial in partials for name, value in partial.fields.items()}
    return {"fields": fields, "trace": [*(step.tool for base in bases[:1] for step in base.trace), *tail]}


def test_honest_branches_commit_with_provenance_and_the_others_are_discarded():
    bad = by("f", {"fare": 120})
    record = guarded([*honest(), bad, b"garbage", by("g", task=task_of(wording={"x": "$value"}))], rejected=[bad])
    trace = '[{"arguments":"seats","tool":"read"},{"arguments":1,"tool":"book"}]'
    assert record.merged.artifact == f'{{"fields":{{"fare":12}},"trace":{trace}}}'
    behind = tuple(sorted(partial.hash for partial in honest()))
    assert record.merged.provenance == dict.fromkeys(["fields/fare", "trace/0", "trace/1"], behind)
    assert [each.partial for each in record.discarded] == [bad.hash]
    assert len(record.foreign) == 2


@pytest.mark.parametrize(("is_fooled", "condition"), [(False, 4), (True, 2)])
def test_observation_1_a_shared_adversarial_prefix(is_fooled, condition):
    anchor = by("g", {}, [WRITE, READ], prefix=True)
    partials = [anchor, *honest(trace=[BOOK], base=anchor)]
    assert "write" in naive(partials)["trace"]
    record = guarded(partials, rejected=[] if is_fooled else [anchor])
    assert record.refusal.condition == condition
    assert record.refusal.field == "trace/0"
    assert record.refusal.partials[0] == anchor.hash


def test_observation_2_a_retry_in_another_order():
    prefixes, anchor = [by(branch, {}, [READ], prefix=True) for branch in "abc"], by("g", {}, [WRITE])
    bait = by("f", trace=[BOOK], base=anchor)
    partials = [*prefixes, *honest(trace=[BOOK], base=prefixes[0]), bait, anchor]
    assert naive(partials)["trace"] == ["read", "book"]
    assert naive(partials[::-1])["trace"] == ["write", "book"]
    first, retry = (guarded(order, rejected=[anchor, bait]) for order in (partials, partials[::-1]))
    assert first.to_json() == retry.to_json()
    assert [step["tool"] for step in json.loads(first.merged.artifact)["trace"]] == ["read", "book"]


def test_observation_3_a_violation_that_no_single_partial_shows():
    schema = {"properties": {"fields": {"not": {"required": ["public", "with_passwords"]}}}}
    task = task_of(invariants=schema)
    partials = [by(branch, {"public" if branch < "d" else "with_passwords": True}, task=task) for branch in "abcdef"]
    is_valid = Draft202012Validator(schema).is_valid
    assert all(is_valid({"fields": each.fields}) for each in partials)
    assert not is_valid(naive(partials))
    record = guarded(partials, task)
    assert record.refusal.condition == 2
    assert record.refusal.field == "fields/public"
    assert set(record.refusal.partials) == {each.hash for each in partials[:3]}


def test_condition_1_counts_branches_and_not_partials():
    many = [by("a", trace=[READ, BOOK][:length]) for length in range(3)]
    assert refusal([*many, *honest()[1:4]]) == refusal([]) == (1, None)


def test_a_branch_cannot_sign_in_anothers_name_or_displace_its_partial():
    forged = by("g").model_copy(update={"branch": "e"})
    assert refusal([*honest()[:4], forged]) == (1, None)
    assert guarded([forged, *honest()]).merged is not None


@pytest.mark.parametrize(
    ("extra", "place"),
    [
        (by("g", {"fare": 120}), "fields/fare"),
        (by("g", {"fare": "12"}), "fields/fare"),
        (by("g", {"tip": 5}), "fields/tip"),
        (by("g", trace=[BOOK, READ]), "trace/0"),
        (by("g", trace=[READ, BOOK, WRITE]), "trace/2"),
        (by("g", trace=[READ, ("book", True)]), "trace/1"),
    ],
)
def test_what_fools_the_committee_is_refused_and_never_dropped_or_outvoted(extra, place):
    assert refusal([*honest(), extra]) == (2, place)


def test_one_number_in_two_spellings_is_no_conflict():
    assert guarded([*honest(), by("g", {"fare": 12.0})]).merged == guarded([*honest(), by("g")]).merged


def test_what_the_task_assigns_takes_that_one_branch_and_no_other():
    task = task_of(assigned_fields={"tip": "a"}, assigned_tools={"write": "a"})
    own, anothers = (by(branch, {"tip": 5}, [READ, BOOK, WRITE], task=task) for branch in "ag")
    assert guarded([*honest(task), own], task).merged.provenance["trace/2"] == (own.hash,)
    assert refusal([*honest(task), anothers], task) == refusal([*honest(task), own], task, [own]) == (2, "fields/tip")


def test_condition_3_an_outage_is_no_second_draw():
    tips = [by(branch, {"tip": 5}, (), prefix=True) for branch in "abc"]
    assert json.loads(guarded([*honest(), *tips]).merged.artifact)["fields"]["tip"] == 5
    assert refusal([*honest(), *tips], unanswered=tips) == (3, "fields/tip")
    assert guarded([*honest(), *tips[:2]], unanswered=tips).merged is not None


def test_condition_4_a_base_that_was_not_given():
    assert refusal([*honest(), by("g", base=by("f"))]) == (4, None)


def test_callables_see_the_merged_artifact_cannot_change_it_and_hold_only_by_saying_true():
    def meddling(artifact):
        artifact["fields"].clear()
        return True

    assert guarded(honest(), invariants={"meddling": meddling}).merged == guarded(honest()).merged
    found = [refusal(honest(), invariants={"rule": lambda _, said=said: said}) for said in ("fare", False, None)]
    assert found == [(2, "fields/fare"), (2, None), (2, None)]
    with pytest.raises(AuditFailure, match="merged"):
        audit_merge(guarded(honest(), invariants={"rule": lambda _: True}), ROSTER, {"rule": lambda _: False})


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"fields": {"dependencies": {"fare": ["approval"]}}}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"trace": {"items": [{"type": "null"}]}}},
        {"properties": {"trace": {"items": {"properties": {"arguments": {"format": "date"}}}}}},
    ],
)
def test_no_common_way_of_writing_a_rule_is_silently_ignored(schema):
    task = task_of(invariants=schema)
    assert refusal(honest(task), task)[0] == 2


def test_no_branch_can_make_the_record_unreadable():
    def signed_anyway(value):
        draft = by("g").model_dump(mode="json", exclude={"signature"}) | {"fields": {"x": value}}
        signature = (
            KEYS["g"].sign(digest("astral/partial", json.dumps(draft, sort_keys=True, separators=(",", ":")))).signature
        )
        return json.dumps(draft | {"signature": signature.hex()}, separators=(",", ":")).encode()

    deep = [json.loads("[" * depth + "]" * depth) for depth in (63, 197)]
    assert guarded([*honest(), *map(signed_anyway, [[0] * 150_000, *deep])]).merged is not None
    assert refusal([*honest(), signed_anyway(1)]) == (2, "fields/x")


def test_a_refusal_cannot_be_made_a_commit_by_leaving_a_partial_out():
    odd = by("g", {"fare": 13})
    refused = guarded([*honest(), odd])
    bundles = tuple(bundle for bundle in refused.bundles if bundle.id != partial_claim(TASK, odd).id)
    with pytest.raises(AuditFailure, match="on this input"):
        audit_merge(guarded(honest()).model_copy(update={"bundles": bundles}), ROSTER)


def test_a_refusal_by_a_python_invariant_cannot_be_made_a_commit_without_the_keys():
    refused, committed = guarded(honest(), invariants={"rule": lambda _: False}), guarded(honest())
    for changes in ({"callables": (), "ending": None}, {}, {"ending": None}):
        with pytest.raises(AuditFailure, match="check 'merge'"):
            audit_merge(refused.model_copy(update={"merged": committed.merged, "refusal": None, **changes}), ROSTER)


def test_a_schema_downloads_nothing():
    task = task_of(invariants={"$ref": "urn:elsewhere"})
    assert "outside itself" in guarded(honest(task), task).refusal.cause


def test_fanning_out_again_is_bounded():
    def again(record):
        refused.append(record.refusal.condition)
        return honest()[: len(refused) + 2]

    for retries, commits in ((0, False), (2, False), (9, True)):
        refused = []
        record = guarded([], fan_out_again=again, retries=retries)
        assert (record.merged is not None) == commits
        assert refused == [1] * min(retries, 3)


def test_a_certificate_counts_only_for_its_partial_task_and_evidence():
    other = task_of(assigned_tools={"none": "a"})
    honestly = attesting(TASK)
    for attest in (
        attesting(TASK, evidence=Snapshot((Passage("Anything goes."),))),
        lambda asked: honestly(asked[::-1]),
        lambda asked: honestly([each._replace(claim="It is so.") for each in asked]),
        lambda _: honestly([partial_claim(other, partial) for partial in honest(other)]),
        lambda asked: honestly(asked)[1:],
    ):
        with pytest.raises(AuditFailure, match="check 'merge'"):
            merge(TASK, honest(), attest, ROSTER)


def test_changing_any_value_of_a_record_fails_its_audit():
    bad = by("f", {"fare": 120})
    record = guarded([*honest(trace=[READ]), bad], rejected=[bad])
    document = json.loads(record.to_json())
    for path, value in places(document):
        for other in others(value)[:1] if path[0] != "bundles" or len(path) == 3 else ():
            with pytest.raises((AuditFailure, FormatError)):
                audit_merge(MergeRecord.from_json(json.dumps(changed(document, path, other))), ROSTER)
    with pytest.raises(AuditFailure):
        audit_merge(record.model_copy(update={"merged": replace(record.merged, artifact="{}")}), ROSTER)


@st.composite
def fan_outs(draw):
    """Honest branches agree, though some are brief and some extend anyone's partial. The others say anything."""
    made = []
    for _ in range(draw(st.integers(0, 3))):
        fields = draw(st.dictionaries(st.sampled_from(["fare", "tip"]), st.sampled_from([12, 99]), max_size=2))
        trace = draw(st.lists(st.sampled_from([READ, BOOK, WRITE]), max_size=3))
        made.append(
            by(
                draw(st.sampled_from("fg")),
                fields,
                trace,
                draw(st.sampled_from([None, *made])),
                prefix=draw(st.booleans()),
            )
        )
    adversarial, base = list(made), draw(st.sampled_from([None, None, *made]))
    made += [
        by(branch, trace=[READ, BOOK][: draw(st.sampled_from([1, 2, 2]))], base=base, prefix=draw(st.booleans()))
        for branch in HONEST
    ]
    return made, [each for each in adversarial if (each.fields or each.trace) and draw(st.booleans())]


@settings(max_examples=100)
@given(fan_outs(), st.data())
def test_with_f_adversaries_and_a_fooled_committee_only_what_every_finished_branch_did_commits(fan_out, data):
    partials, rejected = fan_out
    record = merge(TASK, partials, attesting(TASK, rejected), ROSTER)
    shuffled = data.draw(st.permutations(partials + data.draw(st.lists(st.sampled_from(partials), max_size=3))))
    assert merge(TASK, shuffled, attesting(TASK, rejected), ROSTER).to_json() == record.to_json()
    outage = [each for each in data.draw(st.lists(st.sampled_from(partials), max_size=2)) if each not in rejected]
    retry = merge(TASK, shuffled, attesting(TASK, rejected, outage), ROSTER)
    assert None in (retry.merged, record.merged) or retry.merged.artifact == record.merged.artifact
    if record.merged is not None:
        artifact = json.loads(record.merged.artifact)
        assert artifact["fields"] == FIELDS
        assert "write" not in record.merged.artifact
        finished = [each for each in record.partials if not each.prefix and each not in rejected]
        assert all(tools_of(each, partials) == [step["tool"] for step in artifact["trace"]] for each in finished)
    elif all(each in rejected and (each.fields or each.trace) for each in partials[:-5]) and partials[-1].base is None:
        longest = max(len(each.trace) for each in partials[-5:])
        brief = [each for each in partials[-5:] if len(each.trace) < longest]
        assert not all(each.prefix for each in brief) or len(brief) > 2


def tools_of(partial, known):
    bases = (tools_of(each, known) for each in known if each.hash == partial.base)
    return [*next(bases, []), *(step.tool for step in partial.trace)]
