"""Any endpoint that speaks OpenAI's chat completions. Its tokenizer is unknown, so a prompt's ids are UTF-8 bytes."""

import math
import os
from collections.abc import Sequence
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from farm.engines.base import Choice, Generation, Judgment, Prompt, Readout
from farm.errors import InputError, RunError

# Not UTF-8, so no text can hold it.
AFTER_SYSTEM = b"\xff"
CONCURRENT_REQUESTS = 8
_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS = 300, 600
_RETRY = Retry(
    total=6,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    allowed_methods=None,
    backoff_factor=0.5,
    retry_after_max=_LONGEST_WAIT_SECONDS,
    raise_on_status=False,
)
_REFUSED_PROMPT = (400, 413, 422)
_PROBE = Prompt((*b"You answer in one word.", *AFTER_SYSTEM, *b"Is water wet? Answer Yes or No."))
_PROBE_WORDS = Choice(("Yes", "No"), 16)


class RefusedPrompt(Exception):
    """The endpoint works, and would not answer this one request."""


class OpenAIEngine:
    def __init__(self, url: str, model: str, api_key_env: str | None) -> None:
        self._url, self._model = f"{url.rstrip('/')}/chat/completions", model
        self._key = os.environ.get(api_key_env, "").strip() if api_key_env else ""
        if api_key_env and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{model}: the variable that `api_key_env` names does not hold a key")
        self._session = requests.Session()
        self._session.mount(self._url, HTTPAdapter(max_retries=_RETRY, pool_maxsize=CONCURRENT_REQUESTS))
        self._is_plain, self.top_logprobs = self._probe()

    def _probe(self) -> tuple[bool, int]:
        """Endpoints differ in how many log-probabilities they give, and some take no temperature or `max_tokens`."""
        cause = ""
        for self._is_plain, self.top_logprobs in ((True, 20), (True, 5), (True, 0), (False, 0)):
            try:
                self.answer(_PROBE, _PROBE_WORDS)
                return self._is_plain, self.top_logprobs
            except RefusedPrompt as refusal:
                cause = str(refusal)
        raise RunError(f"{self._model} at {self._url} does not answer: {cause}")

    def answer(self, prompt: Prompt, readout: Readout) -> Judgment:
        assert isinstance(readout, Choice | Generation)
        weighs = isinstance(readout, Choice) and self.top_logprobs > 0
        system, _, text = bytes(prompt.token_ids).partition(AFTER_SYSTEM)
        messages = [{"role": "system", "content": system.decode()}, {"role": "user", "content": text.decode()}]
        tokens = 1 if weighs else readout.max_new_tokens
        # A model that reasons spends its allowance before it answers.
        limits = {"max_tokens": tokens, "temperature": 0} if self._is_plain else {"max_completion_tokens": 32 * tokens}
        extras = {"logprobs": True, "top_logprobs": self.top_logprobs} if weighs else {}
        reply = self._post({"model": self._model, "messages": messages, **limits, **extras})
        try:
            choice = reply.json()["choices"][0]
            if isinstance(readout, Choice) and weighs:
                return Judgment(_weigh(choice["logprobs"]["content"][0]["top_logprobs"], readout.words))
            return Judgment(reply_ids=tuple((choice["message"]["content"] or "").encode(errors="replace")))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise RefusedPrompt("its reply is not a chat completion with what was asked for") from error

    def _post(self, body: dict[str, Any]) -> requests.Response:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            reply = self._session.post(
                self._url, json=body, headers=headers, timeout=_TIMEOUT_SECONDS, allow_redirects=False
            )
        except requests.RequestException as error:
            raise RunError(f"cannot reach {self._model} at {self._url}: {type(error).__name__}") from error
        if reply.status_code == requests.codes.ok:
            return reply
        # A refusal can quote the key that it refuses, whole or in part.
        said = "" if reply.status_code in (401, 403) else reply.text.replace(self._key or "\0", "…")[:300]
        if reply.status_code in _REFUSED_PROMPT or (reply.status_code == 403 and "logprobs" in body):
            raise RefusedPrompt(f"status {reply.status_code} {said}")
        raise RunError(f"{self._model} at {self._url} answered with status {reply.status_code} {said}")


def _weigh(listed: Sequence[Any], words: Sequence[str]) -> tuple[float, ...]:
    """A word that is not listed gets the most that it could have, which is never zero."""
    chances = [(each["token"].strip().casefold(), math.exp(each["logprob"])) for each in listed]
    found = [math.fsum(chance for token, chance in chances if token == word.casefold()) for word in words]
    if not any(found):
        raise RefusedPrompt("neither label is among its likeliest first tokens")
    unlisted = min(min(chance for _, chance in chances), 1 - math.fsum(chance for _, chance in chances))
    return tuple(math.log(chance or max(unlisted, 1e-9)) for chance in found)
