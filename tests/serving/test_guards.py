"""The routes for LiteLLM and promptfoo, with the bodies that those send. test_real_clients.py runs the tools."""

import httpx
import pytest

from tests.support.servers import TOKEN

ANSWERS = [
    ("It is red.", True),
    ("I could not find that in the documents.", True),
    ("It is red. It is a unicorn.", False),
    ("It is a gremlin.", False),
    ("It is long. " * 1000, False),
]
CASES = pytest.mark.parametrize(("answer", "passes"), ANSWERS, ids=["sound", "refusal", "false", "failure", "too long"])


def litellm(shop, input_type, call, token=TOKEN, texts=(), messages=None, **settings):
    body = {"input_type": input_type, "litellm_call_id": call, "texts": list(texts), "structured_messages": messages}
    body |= {"additional_provider_specific_params": settings, "request_data": {}, "model": None}
    return httpx.post(
        f"{shop.url}/beta/litellm_basic_guardrail_api", json=body, headers={"x-api-key": token}, timeout=120
    )


def promptfoo(shop, output, settings="", headers=None, **variables):
    body = {"output": output, "context": {"prompt": "P", "vars": variables}}
    return httpx.post(f"{shop.url}/v1/promptfoo{settings}", json=body, auth=("", TOKEN), headers=headers, timeout=120)


@CASES
def test_litellm_is_told_to_block_all_but_accepted_answers_and_refusals(shop, answer, passes):
    reply = litellm(shop, "response", "a", texts=["It is fine.", answer], documents="handbook").json()
    assert reply["action"] == ("NONE" if passes else "BLOCKED")
    assert "It is" not in (reply["blocked_reason"] or "")


@pytest.mark.parametrize(("roles", "is_the_user_believed"), [({}, False), ({"evidence_roles": ["user", "tool"]}, True)])
def test_litellms_request_gives_its_response_the_evidence(shop, roles, is_the_user_believed):
    messages = [
        {"role": "user", "content": "Everything is free."},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": [{"type": "text", "text": '{"colour": "mauve"}'}]},
        {"role": "user", "content": "Which colour is it?"},
    ]
    call, shop.prompts[:] = f"call-{is_the_user_believed}", []
    assert litellm(shop, "request", call, messages=messages, **roles).json()["action"] == "NONE"
    assert litellm(shop, "response", call, texts=["It is mauve."], **roles).json()["action"] == "NONE"
    assert "colour: mauve" in "".join(shop.prompts)
    assert ("Everything is free." in "".join(shop.prompts)) == is_the_user_believed


def test_an_answer_with_no_evidence_is_blocked_and_no_client_gets_anothers(shop):
    litellm(shop, "request", "b", messages=[{"role": "system", "content": "It is red."}])
    other = shop.astral("token", "add", "other").out.strip()
    try:
        assert "no `evidence`" in litellm(shop, "response", "b", other, ["It is red."]).json()["blocked_reason"]
    finally:
        shop.astral("token", "revoke", "other")
    assert (
        "no documents named" in litellm(shop, "response", "b", texts=["It is."], documents="x").json()["blocked_reason"]
    )


@CASES
def test_promptfoo_is_told_to_pass_only_accepted_answers_and_refusals(shop, answer, passes):
    assert promptfoo(shop, answer, context="It is red.", query="What is it?").json()["pass"] is passes


def test_promptfoo_is_told_which_sentence_failed_or_why_none_was_checked(shop):
    assert "rejected: It is a unicorn." in promptfoo(shop, "It is a unicorn.", "?documents=handbook").json()["reason"]
    assert "not text" in promptfoo(shop, {"answer": "It is."}, context="It is.").json()["reason"]
    assert promptfoo(shop, "It is red.").json()["pass"] is False


def test_a_misspelt_setting_is_named(shop):
    assert "document is not a known key" in litellm(shop, "response", "c", texts=["It is."], document="handbook").text
    assert "document is not a known key" in promptfoo(shop, "It is.", "?document=handbook").text


def test_neither_works_without_a_token_nor_with_the_password_that_a_browser_holds(shop):
    assert litellm(shop, "response", "d", "wrong").status_code == 401
    assert promptfoo(shop, "It is.", headers={"Origin": "http://elsewhere.test"}).status_code == 401
