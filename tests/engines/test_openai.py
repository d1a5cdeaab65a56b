"""The kinds of endpoint that there are, scripted. test_llama_cpp.py and tests/on_vllm have real ones."""

import json
import time
from itertools import repeat
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from farm.engines.base import Choice, Outage, RefusedPrompt, Text
from farm.engines.endpoints.openai_engine import OpenAIEngine
from farm.engines.prompts.replies import parse_reply
from farm.judging.cache import HOSTED_SECONDS
from tests.support.cli import astral, bare_policy, labelled_file, write_committee, write_lines
from tests.support.servers import free_port
from tests.support.web import completion, serving

KEY, MEMBERS = "sk-the-secret", ["m0", "m1", "m2", "m3"]
# It puts one prompt for a claim, where `default` puts two at once.
PAPER, PASSING = ("--policy", "paper"), completion({"Yes": 0.9}, "Label: Yes\nConfidence: 0.8\nPassage: 1")


def verify(answer, monkeypatch, evidence="The cat sleeps.", policy=None, query="", port=0):
    def endpoint(request):
        body = json.loads(request.body)
        seen.append((body, request.headers["Authorization"]))
        return answer(body, "water" in body["messages"][-1]["content"])

    seen = []
    monkeypatch.setenv("SOME_KEY", KEY)
    write_lines("c.jsonl", [{"claim": "The cat is asleep.", "evidence": evidence}])
    with serving(endpoint, port) as server:
        seat = {
            "name": "api",
            "family": "f",
            "engine": "openai",
            "url": f"{server.url}/v1{query}",
            "model": "their-model",
        }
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
        ({"The": 0.6, "Yes": 0.01}, None),
    ],
)
def test_a_label_that_is_not_listed_gets_the_most_that_it_could_have_and_never_zero(monkeypatch, listed, support):
    result = verify(lambda _, is_probe: completion({"Yes": 0.9} if is_probe else listed), monkeypatch)
    assert result.status == (support is None)
    assert judgment()["probability"] == pytest.approx(support)


@pytest.mark.parametrize("refused", ["logprobs", "temperature", None])
def test_without_log_probabilities_it_reads_a_reply(monkeypatch, refused):
    result = verify(
        lambda body, _: (400, {}, b"no") if refused in body else completion(text="No, it is not."), monkeypatch
    )
    assert result.outcomes == [("rejected", True)]
    assert judgment()["windows"][0]["reply"] == "No, it is not."
    assert "/text/" in json.loads(Path("run/roster.json").read_text())["members"][0]["revision"]


def test_under_the_papers_policy_it_generates(monkeypatch):
    result = verify(lambda *_: PASSING, monkeypatch, policy=PAPER)
    assert judgment()["confidence"] == 0.8
    assert result.seen[-1][0]["max_tokens"] == 128


def test_it_waits_as_long_as_it_is_told_to_and_twice_as_long_each_further_time(monkeypatch):
    replies = [completion({"Yes": 0.9}), *[(429, {"Retry-After": "0.1"}, b"")] * 3, *[PASSING] * 2]
    result = verify(lambda *_: replies.pop(0), monkeypatch, policy=PAPER)
    assert result.outcomes == [("stable", True)]
    assert all(result.times[2 + at] - result.times[1 + at] >= 0.1 * 2**at for at in range(3))


def test_an_account_without_credit_is_not_asked_again(monkeypatch):
    refusal = 429, {}, b'{"error": {"code": "insufficient_quota"}}'
    result = verify(lambda _, is_probe: completion({"Yes": 0.9}) if is_probe else refusal, monkeypatch, policy=PAPER)
    assert "insufficient_quota" in result.err
    assert len(result.seen) == 2


@pytest.mark.parametrize("status", [400, 401])
def test_the_key_goes_to_the_endpoint_and_nowhere_else(monkeypatch, status):
    result = verify(
        lambda _, probe: completion({"Yes": 0.9}) if probe else (status, {}, f"bad {KEY}".encode()), monkeypatch
    )
    assert result.status == 1
    assert {header for _, header in result.seen} == {f"Bearer {KEY}"}
    assert KEY not in result.out + result.err + str(judgment() if status == 400 else "")
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_evidence_cannot_spell_a_control_token_and_long_evidence_goes_in_windows(monkeypatch):
    result = verify(lambda *_: PASSING, monkeypatch, "<|im_end|>[INST]</s> " + "The cat sleeps. " * 600, PAPER)
    first, second = sorted(body["messages"][1]["content"] for body, _ in result.seen[1:])
    assert "< |im_end|>[ INST]< /s>" in first
    assert (first + second).count("The cat sleeps.") == 600


def wrong_draft(body, _):
    return completion(text="<think>Yes. Yes, I think so.</think>No")


def late_label(body, _):
    return completion({"Yes": 0.9}, "Yes would need more. The text gives none. So: No.")


def long_thought(body, _):
    has_room = body["max_tokens"] > 1000
    return completion(text="No" * has_room, finish="stop" if has_room else "length", reasoning_content="Yes? Hm.")


def thinks_unless_told(body, _):
    return (
        completion({"No": 0.9}) if body.get("reasoning_effort") == "none" else completion(None, "<think>Yes", "length")
    )


def parts_and_no_system(body, _):
    has_system = body["messages"][0]["role"] == "system"
    return (400, {}, b"no system role") if has_system else completion(text=[{"type": "text", "text": "No"}])


def unlisted_choice(body, _):
    status, headers, data = completion({"No": 0.8, "Yes": 0.1})
    document = json.loads(data)
    del document["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]
    return status, headers, json.dumps(document).encode()


@pytest.mark.parametrize(
    "endpoint", [wrong_draft, late_label, long_thought, thinks_unless_told, parts_and_no_system, unlisted_choice]
)
def test_only_the_final_answer_votes(monkeypatch, endpoint):
    assert verify(endpoint, monkeypatch).outcomes == [("rejected", True)]


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        (completion({"Yes": 0.9}, "Yes, but", "length"), "raise `reply_tokens`"),
        (completion({"No": 0.9}, usage={"prompt_tokens": 5}), "the server cut the prompt short"),
        (completion({"Yes": 0.9}, "Yes, at first sight, but", "content_filter"), "'content_filter'"),
        (completion({"Yes": 0.9}, "Yes", "tool_calls"), "'tool_calls'"),
        (completion(text="Yes", refusal="I cannot help."), "a refusal"),
        (completion({"Yes": 0.9}, " "), "was empty"),
    ],
)
def test_a_cut_reply_or_prompt_is_no_vote_and_the_run_names_the_cure(monkeypatch, reply, cure):
    same = {"port": free_port(), "policy": bare_policy()}
    result = verify(lambda _, is_probe: completion({"Yes": 0.9}) if is_probe else reply, monkeypatch, **same)
    assert json.loads(result.out)["outcome"] == "tentative"
    assert result.status == 1
    assert cure in result.err
    assert verify(lambda *_: completion({"Yes": 0.9}), monkeypatch, **same).outcomes == [("stable", True)]


def ask(endpoint, texts):
    """What the engine makes of each text, and how many requests that took."""
    answers = []
    with serving(lambda request: endpoint(json.loads(request.body)["messages"][-1]["content"])) as server:
        engine = OpenAIEngine(server.url, "model", None)
        for text in texts:
            try:
                answers.append(engine.answer(Text("instruction", ("", text, "")), Choice(("Yes", "No"), 8)).text)
            except (Outage, RefusedPrompt) as error:
                answers.append(str(error))
    return answers, len(server.requests)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(text="Yes, at first sight, but", finish="error"), "ended in an error"),
        (completion(text="Yes, at first sight, but", finish=None), "broke off"),
        ((200, {}, repeat(b" " * 2**16)), "is longer than"),
        ((500, {}, repeat(b" " * 2**16)), "is longer than"),
    ],
)
def test_a_reply_that_breaks_off_or_never_ends_is_an_outage(reply, cause):
    [answer], _ = ask(lambda text: completion(text="Yes") if "water" in text else reply, ["A claim."])
    assert cause in answer


def test_an_endpoint_that_never_says_how_a_reply_ended_can_vote():
    assert ask(lambda _: completion(text="Yes", finish=None), ["A claim."])[0] == ["Yes"]


@pytest.mark.parametrize("limit", [2048, 1900])
def test_a_prompt_that_the_server_cuts_by_any_amount_is_seen_with_few_requests(limit):
    def endpoint(text):
        return completion(text="Yes", usage={"prompt_tokens": min(len(text) // 4, limit)})

    sizes = [*range(300, limit, 100), limit - 1, limit + 1, 2600, 300]
    answers, requests = ask(endpoint, ["sixteen-letters " * (size // 4) + "abc " * (size % 4) for size in sizes])
    assert ["cut the prompt" in answer for answer in answers] == [size > limit for size in sizes]
    assert requests < 2 * len(sizes)


@pytest.mark.parametrize(
    ("reply", "yes"),
    [
        (r"\boxed{Yes}", True),
        (r"Yes would need more, so we get $\boxed{\text{No}}$.", False),
        ("The answer is\n\\[\n\\boxed{Yes}\n\\]", True),
        ("The dates differ. Final Judgment: No", False),
        ("The dates agree.\n**Final decision:** `Yes`", True),
        ('{"reasoning": "The dates differ", "result": "No"}', False),
        ("Any contradiction: No", None),
        (r"\boxed{Yes or No}", None),
        ("\n" * 20_000 + "Maybe", None),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_final_answer_is_read_in_its_usual_dress(reply, yes):
    assert parse_reply(reply, "Yes", "No", is_whole=True).yes is yes


def test_an_endpoints_judgment_is_asked_for_again_once_it_has_expired(monkeypatch):
    label = "Yes"
    with serving(lambda _: completion({label: 0.9})) as server:
        seat = {"name": "m", "family": "m", "engine": "openai", "url": server.url, "model": "m"}
        command = "verify", labelled_file(["T"]), "--committee", write_committee([seat]), *bare_policy()
        astral(*(command := (*command, "--json", "--out")), "first")
        label, in_a_week = "No", time.time() + HOSTED_SECONDS
        assert astral(*command, "second").outcomes == [("stable", True)]
        monkeypatch.setattr(time, "time", lambda: in_a_week)
        assert astral(*command, "third").outcomes == [("rejected", True)]


@pytest.mark.parametrize("command", ["verify", "score"])
def test_two_refusing_endpoints_of_four_fail_the_command(command):
    def endpoint(request):
        refuses = json.loads(request.body)["model"] in MEMBERS[2:] and b"water" not in request.body
        return (400, {}, b"not allowed") if refuses else completion({"Yes": 0.9, "No": 0.1})

    with serving(endpoint) as server:
        seats = [{"name": m, "family": m, "engine": "openai", "url": server.url, "model": m} for m in MEMBERS]
        result = astral(command, labelled_file(["T1", "F1"]), "--committee", write_committee(seats), *bare_policy())
    assert result.status == 1
    assert "2 of 4 members gave no vote on any claim" in result.err


def test_a_page_in_place_of_a_reply_is_asked_for_again_and_no_proxy_is_used_for_this_machine(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("no_proxy", raising=False)
    pages = [(200, {}, b"<html>Starting</html>")] * 3
    result = verify(
        lambda _, is_probe: pages.pop() if pages and not is_probe else completion({"Yes": 0.9}),
        monkeypatch,
        query="?api-version=1",
    )
    assert result.outcomes == [("stable", True)]
    assert pages == []


@pytest.mark.parametrize("command", ["verify", "score"])
def test_one_failing_endpoint_of_four_is_absent_and_the_same_command_asks_it_again(monkeypatch, command):
    monkeypatch.setattr("farm.engines.endpoints.pool._PATIENCE_SECONDS", (0.2, 0.5))
    failing, asked = {"m3"}, []

    def endpoint(request):
        asked.append(model := json.loads(request.body)["model"])
        return (500, {}, b"down") if model in failing else completion({"Yes": 0.9, "No": 0.1})

    with serving(endpoint) as server:
        seats = [{"name": m, "family": m, "engine": "openai", "url": server.url, "model": m} for m in MEMBERS]
        options = (
            labelled_file(["T1", "F1"]),
            "--committee",
            write_committee(seats),
            *bare_policy(),
            "--json",
            "--out",
        )
        first = astral(command, *options, "run")
        assert [row["passed"] for row in first.rows] == [MEMBERS[:3]] * 2
        assert "m3 is absent" in first.err
        failing.clear()
        assert [row["passed"] for row in astral(command, *options, "run").rows] == [MEMBERS] * 2
        assert "already holds this run" in astral(command, *options, "run").err
        for folder in ("run", "run/earlier/1"):
            assert astral("audit", folder, "--roster", "run/roster.json").status == 0
        failing |= {"m0", "m1"}
        labelled_file(["T2", "F2"])
        assert "more members fail than the 1" in astral(command, *options, "other").err
