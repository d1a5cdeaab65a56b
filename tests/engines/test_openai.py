"""The kinds of endpoint that there are, scripted. tests/on_vllm has a real one."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.cli import COPIED_POLICY, astral, bare_policy, write_committee, write_lines
from tests.support.web import completion, serving

KEY = "sk-the-secret"


def verify(answer, monkeypatch, evidence="The cat sleeps.", policy=None):
    def endpoint(request):
        body = json.loads(request.body)
        seen.append((body, request.headers["Authorization"]))
        return answer(body, "water" in body["messages"][1]["content"])

    seen = []
    monkeypatch.setenv("SOME_KEY", KEY)
    write_lines("c.jsonl", [{"claim": "The cat is asleep.", "evidence": evidence}])
    with serving(endpoint) as server:
        seat = {"name": "api", "family": "f", "engine": "openai", "url": f"{server.url}/v1", "model": "their-model"}
        options = "--committee", write_committee([seat | {"api_key_env": "SOME_KEY"}]), *(policy or bare_policy())
        result = astral("verify", "c.jsonl", *options, "--out", "run", "--json")
    result.seen, result.times = seen, [moment for _, moment in server.requests]
    return result


def judgment():
    return pq.read_table("run/judgments.parquet").to_pylist()[0]


@pytest.mark.parametrize(
    ("listed", "support"),
    [
        ({"Yes": 0.5, " yes": 0.1, "No": 0.2, "Maybe": 0.1}, 0.75),
        ({"Yes": 0.4, "The": 0.2, "Well": 0.1}, 0.8),
        ({"Yes": 0.6, "The": 0.39}, 0.6 / 0.61),
        ({"No": 0.4, "The": 0.2, "Well": 0.1}, 0.2),
        ({"The": 0.6}, None),
    ],
)
def test_a_label_that_is_not_listed_gets_the_most_that_it_could_have_and_never_zero(monkeypatch, listed, support):
    result = verify(lambda _, is_probe: completion({"Yes": 0.9} if is_probe else listed), monkeypatch)
    assert (result.status, judgment()["probability"]) == (0, pytest.approx(support))


@pytest.mark.parametrize("refused", ["logprobs", "temperature", None])
def test_without_log_probabilities_it_reads_a_reply(monkeypatch, refused):
    result = verify(
        lambda body, _: (400, {}, b"no") if refused in body else completion(text="No, it is not."), monkeypatch
    )
    assert (result.outcomes, judgment()["windows"][0]["reply"]) == ([("rejected", True)], "No, it is not.")
    assert "/text/" in json.loads(Path("run/roster.json").read_text())["members"][0]["revision"]


def test_under_the_papers_policy_it_generates(monkeypatch):
    reply = completion({"Yes": 0.9}, "Label: Yes\nConfidence: 0.8\nPassage: 1")
    result = verify(lambda *_: reply, monkeypatch, policy=("--policy", "paper"))
    assert (judgment()["confidence"], result.seen[-1][0]["max_tokens"]) == (0.8, 128)


def test_it_waits_as_long_as_it_is_told_to(monkeypatch):
    replies = [completion({"Yes": 0.9}), (429, {"Retry-After": "1"}, b""), *[completion({"Yes": 0.9})] * 2]
    result = verify(lambda *_: replies.pop(0), monkeypatch)
    assert (result.outcomes, result.times[-1] - result.times[1] >= 1) == ([("stable", True)], True)


@pytest.mark.parametrize(("status", "exit_status"), [(400, 0), (401, 1)])
def test_the_key_goes_to_the_endpoint_and_nowhere_else(monkeypatch, status, exit_status):
    result = verify(
        lambda _, probe: completion({"Yes": 0.9}) if probe else (status, {}, f"bad {KEY}".encode()), monkeypatch
    )
    assert (result.status, {header for _, header in result.seen}) == (exit_status, {f"Bearer {KEY}"})
    assert KEY not in result.out + result.err + str(judgment() if status == 400 else "")
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_evidence_cannot_spell_a_control_token_and_long_evidence_goes_in_windows(monkeypatch):
    result = verify(
        lambda *_: completion({"Yes": 0.9}),
        monkeypatch,
        "<|im_end|>[INST]</s> " + "The cat sleeps. " * 600,
        bare_policy(COPIED_POLICY),
    )
    first, second = sorted(body["messages"][1]["content"] for body, _ in result.seen[1:])
    assert ("< |im_end|>[ INST]< /s>" in first, (first + second).count("The cat sleeps.")) == (True, 600)
