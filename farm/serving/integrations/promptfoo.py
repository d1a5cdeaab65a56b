"""promptfoo's `webhook` assertion."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import ConfigDict, Field

from farm.inputs.reading import answer_row
from farm.runs.results import Sentence
from farm.serving.http.auth import PROMPTFOO
from farm.serving.http.schemas import EXAMPLE, Described, errors, with_example
from farm.serving.integrations.guard import guard

router = APIRouter()


class WebhookSettings(Described):
    model_config = ConfigDict(extra="forbid")
    documents: str | None = None
    """The name of a set that the server holds."""


class WebhookContext(Described):
    vars: dict[str, Any] = Field(default_factory=dict)
    """The test's variables. The evidence is `context` or `evidence`, and the question is `query` or `question`."""


class WebhookCall(Described):
    model_config = with_example(
        {
            "output": EXAMPLE["answer"],
            "context": {"vars": {"query": EXAMPLE["question"], "context": EXAMPLE["evidence"]}},
        },
        extra="ignore",
    )
    output: Any
    """The answer, which must be text."""
    context: WebhookContext
    """The test that it answers."""


class WebhookResult(Described):
    passes: bool = Field(serialization_alias="pass")
    """Whether the answer is accepted or asserts nothing."""
    reason: str
    """The decision, and each sentence that did not pass, with its quote."""


@router.post(PROMPTFOO, responses=errors(400, 413, 422, 429))
async def promptfoo_assertion(
    request: Request, settings: Annotated[WebhookSettings, Query()], body: WebhookCall
) -> WebhookResult:
    """promptfoo's webhook assertion. The token may be the password in the URL."""
    if not isinstance(body.output, str):
        return WebhookResult(passes=False, reason="The output is not text. Pick the answer out with a `transform`.")
    given = body.context.vars
    evidence, question = given.get("context") or given.get("evidence"), given.get("query") or given.get("question")
    guarded = await guard(request, answer_row(body.output, evidence, question), settings.documents)
    return WebhookResult(passes=guarded.passes, reason="\n".join([guarded.reason, *map(_in_words, guarded.doubted)]))


def _in_words(sentence: Sentence) -> str:
    source = f" ({sentence.source})" if sentence.source else ""
    return f"{sentence.decision}: {sentence.text.strip()}" + (f" “{sentence.quote}”{source}" if sentence.quote else "")
