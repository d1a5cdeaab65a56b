"""LiteLLM's generic guardrail API.

LiteLLM calls once before the model with the messages, and once after it with the answer alone. A call's id joins them.
"""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from cachetools import TTLCache
from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from farm.inputs.reading import answer_row
from farm.serving.http.schemas import EXAMPLE, Described, errors, with_example
from farm.serving.integrations.guard import guard

_KEPT_SECONDS, _KEPT_CHARACTERS, _A_CONVERSATION = 900, 64 * 2**20, 1024

router = APIRouter()


class GuardrailSettings(Described):
    model_config = ConfigDict(extra="forbid")
    documents: str | None = None
    """The name of a set that the server holds."""
    evidence_roles: tuple[Literal["system", "developer", "tool", "user"], ...] = ("system", "developer", "tool")
    """Whose messages are evidence."""


class Message(Described):
    role: str
    """Who wrote it."""
    content: str | list[dict[str, Any]] | None = None
    """A text, or parts. Only their texts are read."""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part["text"] for part in self.content if isinstance(part.get("text"), str))
        return self.content or ""


class GuardrailCall(Described):
    """LiteLLM sends more keys, which are not read."""

    model_config = with_example(
        {
            "input_type": "request",
            "litellm_call_id": "17",
            "texts": [EXAMPLE["question"]],
            "structured_messages": [{"role": "user", "content": EXAMPLE["question"]}],
        },
        extra="ignore",
    )
    input_type: Literal["request", "response"]
    """A request is remembered, and a response is checked."""
    litellm_call_id: str | None = Field(None, max_length=256)
    """It is the same for a request and its response."""
    texts: list[str]
    """In a response, the answers."""
    structured_messages: list[Message] | None = None
    """In a request, the conversation so far."""
    additional_provider_specific_params: GuardrailSettings | None = None
    """From LiteLLM's configuration."""


class GuardrailAction(Described):
    action: Literal["NONE", "BLOCKED"]
    """`NONE` lets it through."""
    blocked_reason: str | None = None
    """LiteLLM passes it on to its caller."""


class Conversation(NamedTuple):
    evidence: tuple[str, ...] = ()
    question: str = ""

    @property
    def size(self) -> int:
        return _A_CONVERSATION + sum(map(len, self.evidence)) + len(self.question)


def recent_conversations() -> TTLCache[tuple[str, str | None], Conversation]:
    """By client and call. Only the server's event loop uses it, so it needs no lock."""
    return TTLCache(_KEPT_CHARACTERS, _KEPT_SECONDS, getsizeof=lambda conversation: conversation.size)


def _conversation_of(messages: list[Message], roles: Collection[str]) -> Conversation:
    asked = [each.text for each in messages if each.role == "user" and "user" not in roles]
    return Conversation(tuple(each.text for each in messages if each.role in roles), asked[-1] if asked else "")


@router.post("/beta/litellm_basic_guardrail_api", responses=errors(400, 413, 422, 429))
async def litellm_guardrail(request: Request, body: GuardrailCall) -> GuardrailAction:
    """LiteLLM's generic guardrail. It blocks an answer unless that is accepted or asserts nothing."""
    settings = body.additional_provider_specific_params or GuardrailSettings()
    conversations, call = request.app.state.conversations, (request.state.client, body.litellm_call_id)
    if body.input_type == "request":
        if body.litellm_call_id:
            conversations[call] = _conversation_of(body.structured_messages or [], settings.evidence_roles)
        return GuardrailAction(action="NONE")
    # It stays, since LiteLLM may ask several times about one stream.
    evidence, question = conversations.get(call, Conversation())
    for answer in filter(str.strip, body.texts):
        guarded = await guard(request, answer_row(answer, list(evidence), question), settings.documents)
        if not guarded.passes:
            return GuardrailAction(action="BLOCKED", blocked_reason=guarded.reason)
    return GuardrailAction(action="NONE")
