"""What every model engine takes and gives. Prompts are token ids, so all engines read the same input."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

ModelKind = Literal["chat", "seq2seq", "nli", "embedding"]
Precision = Literal["float32", "bfloat16", "float16", "int8"]
DeviceKind = Literal["cpu", "cuda", "mps"]


@dataclass(frozen=True, slots=True)
class Adapter:
    """A linear layer that reads a model after its first `layers`, in place of the rest. `weights` is its file."""

    hash: bytes
    layers: int
    weights: bytes = field(compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class ModelSpec:
    """One model as it is hosted. `revision` is a commit, or for a folder, the hash of its files."""

    model: str
    revision: str
    kind: ModelKind
    engine: str
    precision: Precision | None
    context: int
    adapter: Adapter | None = None


@dataclass(frozen=True, slots=True)
class DeviceBudget:
    """The share of a device that an engine may use."""

    device: DeviceKind = "cpu"
    threads: int = 1
    memory_share: float = 1.0
    kv_cache_bytes: int = 0
    kv_cache_tokens: int = 4096


@dataclass(frozen=True, slots=True)
class Labels:
    """One forward pass: the log-probabilities of these next tokens, or of these classes for NLI."""

    ids: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Generation:
    """Greedy decoding, with no penalties."""

    max_new_tokens: int
    stop_ids: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Tagging:
    """A score for every token, from a small network over the model's hidden states. `head` is its safetensors file."""

    head_hash: bytes
    head: bytes = field(compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Choice:
    """From an endpoint: the log-probabilities of these first words, or if it gives none, a short reply."""

    words: tuple[str, ...]
    max_new_tokens: int


@dataclass(frozen=True, slots=True)
class Embedding:
    """The mean of an encoder's last hidden states, at unit length."""


Readout = Labels | Generation | Tagging | Choice | Embedding


@dataclass(frozen=True, slots=True)
class Prompt:
    token_ids: tuple[int, ...]
    segment_ids: tuple[int, ...] = ()
    """Which half of an NLI pair each token is in, for the models that ask."""


@dataclass(frozen=True, slots=True)
class Judgment:
    """One model's raw answer on one prompt.

    Under `Tagging`, `logprobs` holds each token's log-odds, and under `Embedding` the vector.
    A generated reply leaves out its stop token. From a seq2seq model, it comes with its first token's log-probability.
    """

    logprobs: tuple[float, ...] = ()
    reply_ids: tuple[int, ...] = ()


class Engine(Protocol):
    """One model on one of our devices. Its loader takes a `ModelSpec`, the model's folder and a `DeviceBudget`."""

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]: ...


# An endpoint's tokenizer is unknown, so its prompts are UTF-8 bytes: the system message, this, and the user's message.
# It is not UTF-8, so no text can hold it.
AFTER_SYSTEM = b"\xff"
CONCURRENT_REQUESTS = 8


class RefusedPrompt(Exception):
    """The endpoint works, and would not answer this one request."""


class EndpointEngine(Protocol):
    """A model that someone else hosts. Its loader takes the URL, the model's name and the variable with the key."""

    @property
    def gives_logprobs(self) -> bool: ...

    def answer(self, prompt: Prompt, readout: Readout) -> Judgment:
        """Called from up to `CONCURRENT_REQUESTS` threads at once. It may raise `RefusedPrompt`."""

    def close(self) -> None: ...


def reply_until_stop(token_ids: Sequence[int], readout: Generation) -> Judgment:
    end = next((at for at, token in enumerate(token_ids) if token in readout.stop_ids), len(token_ids))
    return Judgment(reply_ids=tuple(token_ids[:end]))
