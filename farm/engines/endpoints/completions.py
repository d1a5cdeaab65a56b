"""Reads a chat completion. Only the final answer counts, and only if the reply ran to its end."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from farm.engines.base import Outage, RefusedPrompt
from farm.engines.prompts.replies import after_thought, final_label

_LEAST_LABEL_MASS = 0.1
_NORMAL_ENDS = ("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed")
_OUT_OF_ROOM = ("length", "max_tokens")


class Completion(NamedTuple):
    answer: str | None
    """What follows any thought. None if that never ended."""
    has_thought: bool
    is_cut_short: bool
    says_how_it_ended: bool
    tokens: Sequence[Any]
    """Each with its log-probability and its likeliest rivals, if the endpoint gives those."""
    prompt_tokens: int | None
    reply_tokens: int


def read_completion(document: Any) -> Completion:
    """It raises `Outage` or `RefusedPrompt` if the reply broke off, and a usual error if this is no chat completion."""
    choice, usage = document["choices"][0], document.get("usage") or {}
    ending = (choice.get("finish_reason") or "").casefold()
    if ending in ("error", "abort") or choice.get("error") or document.get("error"):
        raise Outage("its reply ended in an error")
    message, logprobs = choice["message"], choice.get("logprobs") or {}
    if ending not in ("", *_NORMAL_ENDS, *_OUT_OF_ROOM) or message.get("refusal"):
        cause = "a refusal" if message.get("refusal") else ascii(ending[:40])
        raise RefusedPrompt(f"its reply did not end normally, but with {cause}")
    content, has_thought = (
        message.get("content") or "",
        bool(message.get("reasoning_content") or message.get("reasoning")),
    )
    if isinstance(content, list):
        parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
        said = [
            part for part in parts if part.get("type", "text") in ("text", "output_text") and not part.get("thought")
        ]
        content, has_thought = "".join(part["text"] for part in said), has_thought or len(said) < len(parts)
    answer = after_thought(content.encode(errors="replace").decode())
    has_thought |= answer != content or bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    is_cut_short = answer is None or ending in _OUT_OF_ROOM
    prompt_tokens = usage.get("prompt_tokens") or None
    counts = prompt_tokens and int(prompt_tokens), int(usage.get("completion_tokens") or 0)
    return Completion(answer, has_thought, is_cut_short, bool(ending), logprobs.get("content") or (), *counts)


def label_logprobs(completion: Completion, words: Sequence[str]) -> tuple[float, ...] | None:
    """At the token that gives the final answer. None if the endpoint does not show that token."""
    answer, tokens = completion.answer or "", completion.tokens
    if (final := final_label(answer, *words)) is None:
        return None
    # The tokens may begin with those of a thought, so the place is counted from the end.
    word, later = words[final[1] is None].casefold(), answer[final.end() :].casefold()
    spelling = [each for each in tokens if _word(each) == word]
    others = [each.strip(".,!;:*\"'{}$") for each in later.split()].count(word)
    return _weigh(spelling[-1 - others], words) if len(spelling) > others else None


def _word(token: Any) -> str:
    return str(token.get("token", "")).strip(" \n\t*\"'.{}▁Ġ").casefold()


def _weigh(token: Any, words: Sequence[str]) -> tuple[float, ...]:
    """An endpoint lists only its likeliest tokens. A word that is missing gets the most that it could have."""
    listed = list(token.get("top_logprobs") or ())
    if token.get("logprob") is not None and all(each["token"] != token.get("token") for each in listed):
        listed.append(token)
    chances = [(_word(each), math.exp(each["logprob"])) for each in listed]
    found = [math.fsum(chance for said, chance in chances if said == word.casefold()) for word in words]
    if sum(found) < _LEAST_LABEL_MASS:
        raise RefusedPrompt("its labels hold too little of the probability; seat a model that answers with one")
    unlisted = min(min(chance for _, chance in chances), 1 - math.fsum(chance for _, chance in chances))
    return tuple(math.log(chance or max(unlisted, 1e-9)) for chance in found)
