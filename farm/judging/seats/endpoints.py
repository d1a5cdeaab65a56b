"""Seats a model that someone else hosts, behind an endpoint."""

import threading
from contextlib import suppress
from pathlib import Path

from evidence_store.files import write_atomically
from evidence_store.hashing import digest
from farm.config.committees import AssessorConfig
from farm.config.policies import Inference
from farm.engines.base import Choice, EndpointEngine, Generation, ModelSpec, Outage, Reading, Readout, Text
from farm.engines.registry import engine_loader
from farm.judging.runner import ModelRunner
from farm.judging.seats.model_assessor import ModelAssessor

_DEFAULT_CONTEXT = 4096
# Few enough that text in any script, or full of numbers, seldom outgrows the context.
_BYTES_A_TOKEN = 2
_OPENING_SECONDS = 10


class ByteTokenizer:
    """An endpoint's tokenizer is unknown, so its prompts are measured in bytes."""

    def count(self, text: str) -> int:
        return len(text.encode())

    def size(self, text: Text | Reading) -> int:
        return sum(map(self.count, text.parts))

    def surely_fits(self, text: Text | Reading, most_tokens: int) -> bool:
        return self.size(text) <= most_tokens

    def loses(self, character: str) -> bool:
        return False


class HostedModel:
    """A chat model of which only the name is known."""

    tokenizer = ByteTokenizer()
    classes = ()
    own_prompt = None
    least_label_mass = 0.0

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def label_readout(self, words: tuple[str, str], max_new_tokens: int) -> tuple[Readout, tuple[int, ...]]:
        return Choice(words, max_new_tokens), (0,)

    def generation_readout(self, max_new_tokens: int) -> Readout:
        return Generation(max_new_tokens, ())


class EndpointAssessor(ModelAssessor):
    def __init__(self, config: AssessorConfig, inference: Inference, runner: ModelRunner) -> None:
        url, model = config.url or "", config.model or ""
        engine: EndpointEngine = engine_loader(config.engine)(url, model, config.api_key_env, config.reply_tokens)
        address = digest("astral/endpoint", (url, model, *filter(None, [config.reply_tokens]))).hex()[:16]
        # Nothing proves which weights answer, so judgments and calibrations are kept apart by all that is known.
        revision = f"{config.revision or 'unpinned'}/{_reading(engine, runner.home / 'endpoints' / address)}/{address}"
        context = (config.context or _DEFAULT_CONTEXT) * _BYTES_A_TOKEN
        spec = ModelSpec(model, revision, "chat", config.engine, None, context)
        runner.connect(spec, engine, config.name)
        super().__init__(config, HostedModel(spec), inference)


def _reading(engine: EndpointEngine, remembered: Path) -> str:
    """Whether it answers in `logprobs` or in `text`. One that is down is taken to be as it last was."""

    def ask() -> None:
        with suppress(Outage):
            found.append("logprobs" if engine.probe() else "text")

    found: list[str] = []
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_OPENING_SECONDS)
    if found:
        write_atomically(remembered, found[0].encode())
    return remembered.read_text() if remembered.exists() else "logprobs"
