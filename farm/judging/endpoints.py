"""Seats a model that someone else hosts, behind an OpenAI-compatible endpoint."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from evidence_store.hashing import digest
from farm.config.committees import AssessorConfig
from farm.engines.base import ModelSpec, Prompt
from farm.engines.jobs import Job, TimedJudgment
from farm.engines.openai_engine import AFTER_SYSTEM, CONCURRENT_REQUESTS, OpenAIEngine, RefusedPrompt

_DEFAULT_CONTEXT = 4096
# Few enough that text in any script, or full of numbers, seldom outgrows the context.
_BYTES_A_TOKEN = 2
# The endpoint tokenises, so what spells a well-known control token is broken up before it goes.
_CONTROL = re.compile(r"<(?=[|\uff5c]|/?s>|/?think>|\w+_of_turn>)|\[(?=/?(INST|SYSTEM_PROMPT)\])")


class ByteTokenizer:
    def count(self, text: str) -> int:
        return len(text.encode())

    def decode(self, token_ids: Sequence[int]) -> str:
        return bytes(token_ids).decode()

    def instruction(self, system: str, text: str, reply_start: str) -> Prompt:
        """An endpoint cannot be given the start of its reply."""
        return Prompt((*system.encode(), *AFTER_SYSTEM, *_CONTROL.sub(r"\g<0> ", text).encode()))


@dataclass(frozen=True)
class HostedModel:
    spec: ModelSpec
    engine: OpenAIEngine


def open_endpoint(assessor: AssessorConfig) -> HostedModel:
    url, model = assessor.url or "", assessor.model or ""
    engine = OpenAIEngine(url, model, assessor.api_key_env)
    # Nothing proves which weights answer, so judgments and calibrations are kept apart by all that is known.
    reading = "logprobs" if engine.top_logprobs else "text"
    revision = f"{assessor.revision or 'unpinned'}/{reading}/{digest('astral/endpoint', (url, model)).hex()[:16]}"
    context = (assessor.context or _DEFAULT_CONTEXT) * _BYTES_A_TOKEN
    return HostedModel(ModelSpec(model, revision, "chat", "openai", None, context), engine)


def ask_endpoints(
    engines: Mapping[ModelSpec, OpenAIEngine], jobs: Sequence[Job]
) -> Iterator[tuple[ModelSpec, dict[bytes, TimedJudgment | str]]]:
    def ask(job: Job) -> TimedJudgment | str:
        started = time.perf_counter()
        try:
            return TimedJudgment(engines[job.spec].answer(job.prompt, job.readout), time.perf_counter() - started)
        except RefusedPrompt as refusal:
            return str(refusal)

    threads = ThreadPoolExecutor(CONCURRENT_REQUESTS)
    try:
        asked = {threads.submit(ask, job): job for job in jobs}
        for future in as_completed(asked):
            yield asked[future].spec, {asked[future].key: future.result()}
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
