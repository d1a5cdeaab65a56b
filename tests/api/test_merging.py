"""Merges as an engineer with a real fan-out would make them. The judges are endpoints that fail marked values."""

import asyncio
import datetime
import json
import runpy
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path

import pytest
from nacl.signing import SigningKey
from pydantic import BaseModel, Field

from committee.merging.meaning import Comparison
from committee.merging.shapes import result_of
from farm import api
from farm.api import FarmError, MergeRecord, audit_merge, open_committee, read_task
from tests.support.cli import REPOSITORY, astral, bare_policy, write_committee
from tests.support.web import completion, serving

TASK = {"name": "invoice", "evidence": "Invoice 7 of Acme, dated 2025-03-14, is for 12.5 EUR."}
LOOK_UP, REFUND = ("look_up", {"order": 1}), ("issue_refund", {"order": 1})
READS = [("read_header", {}), ("read_lines", {})]
INVOICE = {"vendor": "Acme", "currency": "EUR", "total": 12.5, "date": "2025-03-14", "tags": ["a", "b"]}
DIFFERENCES = [
    {"currency": "eur"},
    {"vendor": "Acme "},
    {"total": "12.50"},
    {"date": "14 March 2025"},
    {"tags": ["b", "a"]},
    {"note": None},
]
RULES = {
    "compare": {
        "fields": ["spacing", "null-is-absent"],
        "fields/currency": ["case"],
        "fields/total": ["decimal"],
        "fields/date": ["date"],
        "fields/tags": ["unordered"],
    },
    "read_only_tools": ["read_header", "read_lines"],
}


@pytest.fixture
def judges():
    def answer(request):
        server.prompts.append(prompt := json.loads(request.body)["messages"][-1]["content"])
        if server.is_down and "water" not in prompt:
            return 400, {}, b"not now"
        return completion({"No": 0.95, "Yes": 0.05} if "WRONG" in prompt else {"Yes": 0.95, "No": 0.05})

    with serving(answer) as server:
        server.prompts, server.is_down = [], False
        write_committee([{"name": "judge", "family": "f", "engine": "openai", "url": server.url, "model": "m"}])
        yield server


@pytest.fixture
def committee(judges):
    policy = Path(bare_policy()[1])
    # The tagger and the retriever are models, and have tests of their own.
    policy.write_text(policy.read_text().partition("[inference.sentences]")[0])
    with open_committee("committee.toml", policy) as opened:
        yield opened


def merged(committee, results, **task):
    record = committee.merge_results(TASK | task, results)
    audit_merge(MergeRecord.from_json(record.to_json()), committee.roster)
    return record


def test_seven_branches_with_ordinary_differences_merge_under_rules_and_are_told_the_rules_without(committee, judges):
    results = [{"fields": INVOICE | each, "trace": READS} for each in DIFFERENCES]
    results.append({"fields": INVOICE, "trace": READS[::-1]})
    artifact = json.loads(merged(committee, results, **RULES).merged.artifact)
    assert artifact["fields"] == INVOICE
    assert len(artifact["trace"]) == 2
    assert sum("The vendor is Acme" in prompt for prompt in judges.prompts) == 2
    refused = merged(committee, results)
    assert {each.path: each.rules for each in refused.refusal.conflicts if each.rules} == {
        "fields/currency": ("case",),
        "fields/vendor": ("spacing",),
        "fields/total": ("decimal",),
        "fields/date": ("date",),
        "fields/tags": ("unordered",),
    }
    assert '"eur" from branch-1.\nIf these mean the same, add {"fields/currency": ["case"]}' in refused.explain()
    assert "read_only_tools" in refused.explain()


def test_a_step_that_finished_branches_left_out_never_commits_unless_it_is_assigned(committee, caplog):
    results = [[LOOK_UP]] * 3 + [[LOOK_UP, REFUND]] * 2
    said = merged(committee, results).explain()
    assert 'no further step from branch-1, branch-2, branch-3; {"arguments":{"order":1},"tool":"issue_refund"}' in said
    assert "issue_refund" in merged(committee, results, assigned_tools={"issue_refund": "branch-5"}).merged.artifact
    assert merged(committee, [[]] * 2 + [[REFUND]] * 5).merged is None
    assert merged(committee, results[1:4]).merged is None
    assert "tolerates no faulty branch" in caplog.text


def test_a_long_invoice_is_judged_line_by_line_and_the_line_at_fault_is_named(committee, judges):
    lines = [{"item": f"Part {at}", "amount": at} for at in range(300)]
    wrong, other = ([*lines[:70], lines[70] | change, *lines[71:]] for change in ({"item": "WRONG"}, {"amount": 0}))
    record = merged(committee, [{"lines": lines}] * 3 + [{"lines": wrong}])
    assert json.loads(record.merged.artifact)["fields"] == {"lines": lines}
    assert len(record.bundles) == 302
    assert record.discarded[0].cause.startswith(
        'fields/lines/70 ("One of the lines has amount 70, item WRONG.") is rej'
    )
    assert (
        "At fields/lines/70/amount: 70 from" in merged(committee, [{"lines": lines}] * 3 + [{"lines": other}]).explain()
    )


def test_lists_are_united_and_a_bound_holds_for_a_number_that_is_spelt_as_text(committee):
    results = [{"tags": ["a", tag], "total": "-1.0"} for tag in "bbbc"]
    rules = {"fields/tags": ["unite"], "fields/total": ["decimal"]}
    assert json.loads(merged(committee, results, compare=rules).merged.artifact)["fields"]["tags"] == ["a", "b", "c"]
    schema = {"properties": {"fields": {"properties": {"total": {"minimum": 0}}}}}
    assert merged(committee, results, compare=rules, invariants=schema).refusal.field == "fields/total"


def test_an_outage_of_the_judges_is_not_remembered(committee, judges):
    keys = {name: SigningKey.generate() for name in "abcd"}
    task = read_task(TASK | {"branches": {name: bytes(key.verify_key).hex() for name, key in keys.items()}})
    partials, judges.is_down = [None, *(api.sign_partial(task, key, {"total": 12.5}) for key in keys.values())], True
    assert "Merge the same partials again" in committee.merge(task, partials).explain()
    judges.is_down = False
    assert committee.merge(task, partials).merged is not None


class Line(BaseModel):
    amount: Decimal
    count: int = Field(ge=1)


class Invoice(BaseModel):
    day: datetime.date
    lines: list[Line]


@pytest.mark.parametrize("schema", [Invoice, {"properties": {"fields": Invoice.model_json_schema()}}])
def test_pydantic_models_serve_as_values_and_as_schemas_from_asyncio(committee, schema):
    good = Invoice(day=datetime.date(2025, 3, 14), lines=[Line(amount=Decimal("1.5"), count=1)])
    bad = {"day": good.day, "lines": [{"amount": "1.5", "count": 0}]}

    async def again(record):
        assert record.refusal.field == "fields/lines"
        return [good, good, good, None]

    record = asyncio.run(committee.amerge_results(TASK | {"invariants": schema}, [bad] * 4, fan_out_again=again))
    assert json.loads(record.merged.artifact)["fields"] == good.model_dump(mode="json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"invariants": {"properties": {"total": {"minimum": 0}}}}, "names `total`"),
        ({"invariants": {"allOf": [{"required": ["total"]}]}}, "names `total`"),
        ({"invariants": Invoice.model_json_schema()}, "names `day`"),
        ({"invariants": {"fields": {"required": ["total"]}}}, "`fields` is no keyword"),
        ({"invariants": {"type": "array"}}, "other than the object"),
        ({"invariants": {"properties": {"fields": {"$ref": "#/$defs/Lost"}}}}, "not in it"),
        ({"compare": {"total": ["decimal"]}}, "as `fields/total` does"),
        ({"compare": {"fields/total": ["round"]}}, "round is no rule"),
    ],
)
def test_a_schema_or_rule_that_can_never_apply_is_refused_when_the_task_is_read(change, cause):
    with pytest.raises(FarmError, match=cause):
        read_task(TASK | {"branches": {"a": "ab" * 32}} | change)


OPENAI = {"id": "c1", "type": "function", "function": {"name": "book", "arguments": '{"seats": 1}'}}
ANTHROPIC = {"type": "tool_use", "id": "t1", "name": "book", "input": {"seats": 1}}


@pytest.mark.parametrize(
    "result",
    [
        [OPENAI],
        [OPENAI["function"]],
        [ANTHROPIC],
        [{"name": "book", "args": {"seats": 1}, "id": "1", "type": "tool_call"}],
        {"fields": {}, "trace": [{"tool": "book", "arguments": {"seats": 1}}]},
        {"role": "assistant", "content": None, "tool_calls": [OPENAI]},
        {"role": "assistant", "content": [{"type": "text", "text": "Booking."}, ANTHROPIC]},
    ],
)
def test_each_providers_tool_call_is_the_same_step(result):
    assert result_of(result) == ({}, [("book", {"seats": 1})])


@pytest.mark.parametrize(
    "result",
    ["text", ["ab"], [{"name": "book"}], [{"name": "b", "arguments": "{"}], {"a": {1}}, OPENAI, {"a": 1, "trace": []}],
)
def test_any_other_shape_is_an_error(result):
    with pytest.raises(ValueError, match=r"step 1|JSON value|a result is|not clear"):
        result_of(result)


@pytest.mark.parametrize(
    ("rule", "one", "other", "is_same"),
    [
        ("decimal", "1,250.00", 1250, True),
        ("decimal", "1,25", 125, False),
        ("decimal", "#1", 1, False),
        ("decimal", True, 1, False),
        ("decimal", "100", "1", False),
        ("decimal-comma", "1.250,5", 1250.5, True),
        ("date", "March 4th, 2025", "2025/3/4", True),
        ("date", "14/03/2025", "2025-03-14", True),
        ("date", "04/03/2025", "2025-03-04", False),
        ("date-day-first", "04/03/2025", "2025-03-04", True),
        ("date-month-first", "04/03/2025", "2025-03-04", False),
        ("unordered", [1, 1, 2], [2, 1], False),
        ("unordered", [[1, 2]], [[2, 1]], False),
        ("null-is-absent", {"a": None}, {}, True),
    ],
)
def test_a_rule_makes_only_what_it_names_the_same(rule, one, other, is_same):
    meaning = Comparison({"fields/x": [rule]}).meaning
    assert (meaning(one, ("fields", "x")) == meaning(other, ("fields", "x"))) is is_same


def test_a_shell_makes_keys_signs_and_merges(committee):
    branches = {name: astral("keygen", f"{name}.key").out.strip() for name in "abcd"}
    Path("task.json").write_text(json.dumps(TASK | {"branches": branches}))
    for name in branches:
        Path("result.json").write_text(json.dumps([] if name == "d" else [OPENAI]))
        signing = "result.json", "--task", "task.json", "--key", f"{name}.key", *["--prefix"] * (name == "d")
        Path(f"{name}.json").write_text(astral("sign", *signing).out)
    options = "--task", "task.json", "--committee", "committee.toml", "--policy", "bare.toml", "--out", "run"
    result = astral("merge", *(f"{name}.json" for name in branches), *options)
    assert json.loads(result.out)["trace"] == [{"tool": "book", "arguments": {"seats": 1}}]
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0
    assert astral("keygen", "a.key").status == 2


def test_the_langgraph_example_merges_its_scripted_branches(committee, monkeypatch, capsys):
    monkeypatch.setattr(api, "open_committee", lambda *_: nullcontext(committee))
    runpy.run_path(str(REPOSITORY / "examples/merge/langgraph_fan_out.py"), run_name="__main__")
    assert json.loads(capsys.readouterr().out)["fields"] == {"currency": "EUR", "date": "2026-03-14", "total": 12.5}
