"""Any endpoint that speaks OpenAI's chat completions. Each call makes one try, and its caller decides on another."""

import json
import math
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from farm.engines.base import Choice, Generation, Judgment, Outage, Readout, RefusedPrompt, Text
from farm.engines.endpoints.completions import Completion, label_logprobs, read_completion
from farm.errors import InputError
from farm.hosts import http_client

DEFAULT_REPLY_TOKENS = 4096
_TIMEOUT_SECONDS, _PROBE_SECONDS, _LONGEST_WAIT_SECONDS = 600, 120, 600
_REFUSED_PROMPT, _LASTING = (400, 413, 422), (401, 402, 403, 404, 405, 410)
# A token of a reply takes about 2 KiB with its rivals' log-probabilities.
_SPARE_BYTES, _BYTES_A_TOKEN, _MOST_BYTES = 2**20, 2**12, 2**25
_LEAST_CONTEXT = 256
_PROBE = Text("instruction", ("You answer in one word.", "Is water wet? Answer Yes or No.", ""))
_PROBE_WORDS = Choice(("Yes", "No"), 128)
# The endpoint tokenises, so what spells a well-known control token is broken up before it goes.
_CONTROL = re.compile(r"<(?=[|\uff5c]|/?s>|/?think>|\w+_of_turn>)|\[(?=/?(INST|SYSTEM_PROMPT|THINK)\])")
# OpenAI and Ollama take the first, and vLLM and llama.cpp the second.
_THINKING_SWITCHES: tuple[dict[str, Any], ...] = (
    {"reasoning_effort": "none"},
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    {"reasoning_effort": "minimal"},
    {"reasoning_effort": "low"},
)


@dataclass(frozen=True)
class _Dialect:
    """What one endpoint takes."""

    top_logprobs: int = 20
    is_plain: bool = True
    """It takes `temperature` and `max_tokens`."""
    has_system: bool = True
    switch: Mapping[str, Any] = field(default_factory=dict)
    thinks: bool = False
    probe_tokens: int | None = None
    says_how_replies_end: bool = True


def _dialects() -> Iterator[_Dialect]:
    for has_system in (True, False):
        yield from (_Dialect(top, is_plain, has_system) for is_plain in (True, False) for top in (20, 5, 0))


class OpenAIEngine:
    def __init__(self, url: str, model: str, api_key_env: str | None, reply_tokens: int | None = None) -> None:
        base = httpx.URL(url)
        self._url, self._model = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions"), model
        self._room = reply_tokens or DEFAULT_REPLY_TOKENS
        self._key = os.environ.get(api_key_env, "").strip() if api_key_env else ""
        if api_key_env and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{model}: the variable that `api_key_env` names does not hold a key")
        headers = {"Accept-Encoding": "gzip"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        # Azure, whose addresses name a version, takes its key under another name.
        headers |= {"api-key": self._key} if self._key and "api-version" in base.params else {}
        try:
            self._client = http_client(url, headers=headers, timeout=httpx.Timeout(_TIMEOUT_SECONDS, connect=10))
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise InputError(f"{model}: the proxy that the environment names cannot be used: {error}") from error
        self._dialect: _Dialect | None = None
        self._learning, self._measuring = threading.Lock(), threading.Lock()
        self._most_tokens: float = _LEAST_CONTEXT
        """The server is known to read so many tokens of a prompt."""
        self._cuts_there = False

    def close(self) -> None:
        self._client.close()

    def probe(self) -> bool:
        if (known := self._dialect) is not None:
            with suppress(RefusedPrompt):
                self._complete(_PROBE, _PROBE_WORDS, known, _PROBE_WORDS.max_new_tokens)
        return self._known().top_logprobs > 0

    def answer(self, prompt: Text, readout: Readout) -> Judgment:
        assert isinstance(readout, Choice | Generation)
        dialect, brief = self._known(), min(readout.max_new_tokens, self._room)
        completion = self._complete(prompt, readout, dialect, room := self._room if dialect.thinks else brief)
        if completion.is_cut_short and not dialect.thinks and self._room > brief:
            completion = self._with_room(prompt, readout, dialect, completion)
        if completion.is_cut_short:
            raise RefusedPrompt("its reply was cut short before it ended; raise `reply_tokens` in its entry")
        if dialect.says_how_replies_end and not completion.says_how_it_ended:
            raise Outage("its reply broke off")
        if not (completion.answer or "").strip():
            raise RefusedPrompt("its reply was empty")
        if self._was_truncated(prompt, completion.prompt_tokens, dialect, room):
            raise RefusedPrompt(
                "the server cut the prompt short; give it a longer context, or set `context` to its own"
            )
        tokens = (completion.prompt_tokens or len("".join(prompt.parts)) // 4) + completion.reply_tokens
        try:
            weighed = label_logprobs(completion, readout.words) if isinstance(readout, Choice) else None
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise Outage("its log-probabilities are malformed") from error
        return Judgment(weighed, tokens=tokens) if weighed else Judgment(text=completion.answer, tokens=tokens)

    def _was_truncated(self, prompt: Text, tokens: int | None, dialect: _Dialect, room: int) -> bool:
        """A count that is the highest so far may be the server's limit. If it is, a longer prompt counts no more."""
        if tokens is None or tokens == dialect.probe_tokens:
            return False
        # No usual tokenizer has fewer tokens than words.
        if tokens < 0.9 * len(" ".join(prompt.parts).split()):
            return True
        with self._measuring:
            if tokens >= self._most_tokens and not self._cuts_there:
                system, text, *rest = prompt.parts
                longer = Text(prompt.form, (system, "a " * (tokens // 4) + text, *rest))
                try:
                    counted = self._complete(longer, Generation(room, ()), dialect, room).prompt_tokens or math.inf
                except RefusedPrompt:
                    # It refuses what is too long for it.
                    counted = tokens * 1.25
                self._most_tokens, self._cuts_there = max(tokens, counted), counted <= tokens
            return tokens >= self._most_tokens

    def _with_room(self, prompt: Text, readout: Readout, dialect: _Dialect, cut: Completion) -> Completion:
        """A server refuses more room than its context has left, so less is tried too."""
        room = self._room
        while room > cut.reply_tokens and room > _PROBE_WORDS.max_new_tokens:
            with suppress(RefusedPrompt):
                return self._complete(prompt, readout, dialect, room)
            room //= 2
        return cut

    def _known(self) -> _Dialect:
        with self._learning:
            self._dialect = self._dialect or self._learn()
            return self._dialect

    def _learn(self) -> _Dialect:
        """Endpoints differ in the settings that they take, and in whether their models can stop thinking."""
        cause = ""
        for dialect in _dialects():
            try:
                first = self._complete(_PROBE, _PROBE_WORDS, dialect, _PROBE_WORDS.max_new_tokens)
            except RefusedPrompt as refusal:
                cause = str(refusal)
                continue
            dialect = replace(dialect, probe_tokens=first.prompt_tokens, says_how_replies_end=first.says_how_it_ended)
            if not first.has_thought and (first.answer or not first.is_cut_short):
                return dialect if first.tokens else replace(dialect, top_logprobs=0)
            for switch in _THINKING_SWITCHES:
                with suppress(RefusedPrompt):
                    again = self._complete(
                        _PROBE, _PROBE_WORDS, quiet := replace(dialect, switch=switch), _PROBE_WORDS.max_new_tokens
                    )
                    if not (again.has_thought or again.is_cut_short):
                        return quiet if again.tokens else replace(quiet, top_logprobs=0)
            return replace(dialect, thinks=True)
        raise Outage(f"it refuses a simple question: {cause}", is_lasting=True)

    def _complete(self, prompt: Text, readout: Readout, dialect: _Dialect, room: int) -> Completion:
        # An endpoint cannot be given the start of its reply.
        system, text = prompt.parts[0], _CONTROL.sub(r"\g<0> ", prompt.parts[1])
        turns = [("system", system), ("user", text)] if dialect.has_system else [("user", f"{system}\n\n{text}")]
        body = {"model": self._model, "messages": [{"role": role, "content": said} for role, said in turns]}
        limits = {"max_tokens": room, "temperature": 0} if dialect.is_plain else {"max_completion_tokens": room}
        weighs = isinstance(readout, Choice) and dialect.top_logprobs
        extras = {"logprobs": True, "top_logprobs": dialect.top_logprobs} if weighs else {}
        seconds = _PROBE_SECONDS if prompt is _PROBE else _TIMEOUT_SECONDS
        most_bytes = min(_SPARE_BYTES + room * _BYTES_A_TOKEN, _MOST_BYTES)
        reply = self._post({**body, **limits, **extras, **dialect.switch}, seconds, most_bytes)
        try:
            return read_completion(json.loads(reply))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise Outage("its reply is not a chat completion") from error

    def _post(self, body: dict[str, Any], seconds: int, most_bytes: int) -> bytearray:
        data, deadline = bytearray(), time.monotonic() + seconds
        try:
            with self._client.stream("POST", self._url, json=body, timeout=httpx.Timeout(seconds, connect=10)) as reply:
                for chunk in reply.iter_bytes():
                    if len(data) + len(chunk) > most_bytes:
                        raise Outage(f"its reply is longer than {most_bytes:,} bytes")
                    if time.monotonic() > deadline:
                        raise Outage(f"its reply did not end within {seconds} seconds")
                    data += chunk
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, RuntimeError) as error:
            raise Outage(f"cannot reach {self._url}: {type(error).__name__}") from error
        if (status := reply.status_code) == httpx.codes.OK:
            return data
        text = data.decode(errors="replace")
        # A refusal can quote the key that it refuses, whole or in part.
        said = "" if status in (401, 403) else " ".join(text.replace(self._key or "\0", "…").split())[:300]
        # llama.cpp answers with 500 where a template refuses a system message.
        is_about_roles = status == 500 and "system" in said.lower() and "role" in said.lower()
        is_out_of_credit = "insufficient_quota" in text
        is_refusal = status in _REFUSED_PROMPT or (status == 403 and "logprobs" in body) or is_about_roles
        if is_refusal and not is_out_of_credit:
            raise RefusedPrompt(f"status {status} {said}")
        wait = _retry_after(reply) if status != httpx.codes.TOO_MANY_REQUESTS else _retry_after(reply) or 1
        cause = f"{self._url} answered with status {status} {said}".strip()
        raise Outage(cause, wait, is_lasting=is_out_of_credit or status in _LASTING)


def _retry_after(reply: httpx.Response) -> float | None:
    """The seconds to wait, which the header gives as a number or as a date."""
    said = reply.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        seconds = float(said) if said[:1].isdecimal() else parsedate_to_datetime(said).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_WAIT_SECONDS)
    return None
