"""Seats a model that someone else hosts, behind an endpoint."""

import re
from collections.abc import Sequence

from evidence_store.hashing import digest
from farm.config.committees import AssessorConfig
from farm.config.policies import Inference
from farm.engines.base import AFTER_SYSTEM, Choice, EndpointEngine, Generation, ModelSpec, Prompt, Readout
from farm.engines.registry import engine_loader
from farm.judging.model_assessor import ModelAssessor
from farm.judging.runner import ModelRunner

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

    def loses(self, character: str) -> bool:
        return False

    def pair(self, premise: str, hypothesis: str) -> Prompt:
        raise TypeError("an endpoint is a chat model, and takes no pair")


class HostedModel:
    """A chat model of which only the name is known."""

    tokenizer = ByteTokenizer()
    classes = ()
    card = None

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def label_readout(self, words: tuple[str, str], max_new_tokens: int) -> tuple[Readout, tuple[int, ...]]:
        return Choice(words, max_new_tokens), (0,)

    def generation_readout(self, max_new_tokens: int) -> Readout:
        return Generation(max_new_tokens, ())


class EndpointAssessor(ModelAssessor):
    def __init__(self, config: AssessorConfig, inference: Inference, runner: ModelRunner) -> None:
        url, model = config.url or "", config.model or ""
        engine: EndpointEngine = engine_loader(config.engine)(url, model, config.api_key_env)
        # Nothing proves which weights answer, so judgments and calibrations are kept apart by all that is known.
        reading = "logprobs" if engine.gives_logprobs else "text"
        revision = f"{config.revision or 'unpinned'}/{reading}/{digest('astral/endpoint', (url, model)).hex()[:16]}"
        context = (config.context or _DEFAULT_CONTEXT) * _BYTES_A_TOKEN
        spec = ModelSpec(model, revision, "chat", config.engine, None, context)
        runner.connect(spec, engine)
        super().__init__(config, HostedModel(spec), inference)
