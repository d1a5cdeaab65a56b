"""Any endpoint that speaks OpenAI's chat completions."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from farm.engines.base import AFTER_SYSTEM, Choice, Generation, Judgment, Prompt, Readout, RefusedPrompt
from farm.errors import InputError, RunError

_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS = 300, 600
_PAUSES_BETWEEN_TRIES = (0, 1, 2, 4, 8, 16)
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_REFUSED_PROMPT = (400, 413, 422)
_PROBE = Prompt((*b"You answer in one word.", *AFTER_SYSTEM, *b"Is water wet? Answer Yes or No."))
_PROBE_WORDS = Choice(("Yes", "No"), 16)


class OpenAIEngine:
    def __init__(self, url: str, model: str, api_key_env: str | None) -> None:
        self._url, self._model = f"{url.rstrip('/')}/chat/completions", model
        self._key = os.environ.get(api_key_env, "").strip() if api_key_env else ""
        if api_key_env and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{model}: the variable that `api_key_env` names does not hold a key")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            self._client = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS)
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise InputError(f"{model}: the proxy that the environment names cannot be used: {error}") from error
        self._is_plain, self.top_logprobs = self._probe()

    @property
    def gives_logprobs(self) -> bool:
        return self.top_logprobs > 0

    def close(self) -> None:
        self._client.close()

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
        weighs = isinstance(readout, Choice) and self.gives_logprobs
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

    def _post_patiently(self, body: dict[str, Any]) -> httpx.Response:
        for pause in _PAUSES_BETWEEN_TRIES:
            asked_for = None
            with suppress(httpx.TransportError):
                if (reply := self._client.post(self._url, json=body)).status_code not in _PASSING_FAULTS:
                    return reply
                asked_for = _retry_after(reply)
            time.sleep(asked_for or pause)
        return self._client.post(self._url, json=body)

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        try:
            reply = self._post_patiently(body)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise RunError(f"cannot reach {self._model} at {self._url}: {type(error).__name__}") from error
        if reply.status_code == httpx.codes.OK:
            return reply
        # A refusal can quote the key that it refuses, whole or in part.
        said = "" if reply.status_code in (401, 403) else reply.text.replace(self._key or "\0", "…")[:300]
        if reply.status_code in _REFUSED_PROMPT or (reply.status_code == 403 and "logprobs" in body):
            raise RefusedPrompt(f"status {reply.status_code} {said}")
        raise RunError(f"{self._model} at {self._url} answered with status {reply.status_code} {said}")


def _retry_after(reply: httpx.Response) -> float | None:
    """The seconds to wait, which the header gives as a number or as a date."""
    said = reply.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        seconds = int(said) if said.isdecimal() else parsedate_to_datetime(said).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_WAIT_SECONDS)
    return None


def _weigh(listed: Sequence[Any], words: Sequence[str]) -> tuple[float, ...]:
    """A word that is not listed gets the most that it could have, which is never zero."""
    chances = [(each["token"].strip().casefold(), math.exp(each["logprob"])) for each in listed]
    found = [math.fsum(chance for token, chance in chances if token == word.casefold()) for word in words]
    if not any(found):
        raise RefusedPrompt("neither label is among its likeliest first tokens")
    unlisted = min(min(chance for _, chance in chances), 1 - math.fsum(chance for _, chance in chances))
    return tuple(math.log(chance or max(unlisted, 1e-9)) for chance in found)
