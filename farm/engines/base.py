"""What every model engine takes and gives. Local engines take token ids, so they all read the same input."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from farm.errors import InputError

ModelKind = Literal["chat", "seq2seq", "nli", "embedding"]
Precision = Literal["float32", "bfloat16", "float16", "int8", "fp8"]
DeviceKind = Literal["cpu", "cuda", "mps"]
MOST_SCORES = 2**22
"""For each of an encoder's attention heads, in one batch. They grow with the square of a prompt's length."""
CLASSES = ("support", "contradiction", "silence", "no claim")
"""What a head tells apart."""
QUOTES = 8
"""A head names so many segments for each sentence."""


@dataclass(frozen=True, slots=True)
class Adapter:
    """A head on a model's first `layers`. `weights` is its file."""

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
    thinking_tokens: int = 0
    """The room for a thought, after which its answer is read."""
    is_pickled: bool = False
    """Its weights are in PyTorch's older format, of which only the tensors are read."""


class Step(NamedTuple):
    """The most that vLLM takes at once. Placement plans its activations and logits by this."""

    tokens: int = 4096
    prompts: int = 64


@dataclass(frozen=True, slots=True)
class DeviceBudget:
    """The share of a device that an engine may use."""

    device: DeviceKind = "cpu"
    threads: int = 1
    memory_share: float = 1.0
    kv_cache_bytes: int = 0
    kv_cache_tokens: int = 4096
    cards: int = 1
    """It is divided between so many GPUs, and has this share of each."""
    compiles: bool = False
    """Its machine has what it takes to compile GPU kernels."""
    step: Step = field(default_factory=Step)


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


@dataclass(frozen=True, slots=True)
class Sentences:
    """One pass over a `Reading`: what the head says of each sentence, or for training, the states under it."""

    as_states: bool = False


Readout = Labels | Generation | Tagging | Choice | Embedding | Sentences


class Prompt(NamedTuple):
    token_ids: tuple[int, ...]
    segment_ids: tuple[int, ...] = ()
    """Which half of an NLI pair each token is in, for the models that ask."""
    cuts: tuple[int, ...] = ()
    """Where other prompts may branch off from it, so that what stands before is computed once."""
    segments: tuple[int, ...] = ()
    """For a `Reading`: where each segment of the evidence begins, and where the last one ends."""
    sentences: tuple[int, ...] = ()
    """The same for the sentences of its answer."""


class Reading(NamedTuple):
    """What a model with a head reads in one pass. Each segment and sentence begins with the space before it."""

    evidence: tuple[str, ...]
    question: str
    answer: tuple[str, ...]

    @property
    def parts(self) -> tuple[str, ...]:
        return *self.evidence, self.question, *self.answer


class Text(NamedTuple):
    """A prompt as text. It is tokenised where its model runs, so that this work grows with the cluster."""

    form: Literal["instruction", "pair", "template", "whole"]
    parts: tuple[str, ...]
    """For each form: the system message, the user's and the start of the reply; a premise and a hypothesis;
    a template, the evidence and the claim; or one text."""
    shared: int = 0
    """So many characters of an instruction's text are the same for every claim on its evidence."""


class Judgment(NamedTuple):
    """One model's raw answer on one prompt.

    Under `Tagging`, `logprobs` holds each token's log-odds, and under `Embedding` the vector.
    Under `Sentences`, it holds the `CLASSES` of one sentence after another.
    A generated reply leaves out its stop token. From a seq2seq model, it comes with its first token's log-probability.
    """

    logprobs: tuple[float, ...] = ()
    reply_ids: tuple[int, ...] = ()
    text: str | None = None
    """For a prompt that came as text, in place of `reply_ids`: what the reply says after any thought."""
    tokens: int = 0
    """How many were read and written."""
    stretches: tuple[int, ...] = ()
    """For a text that was tagged: the edges of its tagged stretches. Then `logprobs` has only the highest score."""
    quotes: tuple[int, ...] = ()
    """Under `Sentences`: for one sentence after another, the `QUOTES` segments that bear most on it."""
    states: bytes = b""
    """For training: a safetensors file with the states that a head reads, a row for each sentence."""


class Engine(Protocol):
    """One model on one of our devices. Its loader takes a `ModelSpec`, the model's folder and a `DeviceBudget`."""

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]: ...


CONCURRENT_REQUESTS = 8


class RefusedPrompt(Exception):
    """The endpoint works, and gives no vote on this one request."""


class Outage(Exception):
    """The endpoint failed. Unless `is_lasting`, the same request may work later."""

    def __init__(self, cause: str, retry_after: float | None = None, *, is_lasting: bool = False) -> None:
        super().__init__(cause)
        self.retry_after, self.is_lasting = retry_after, is_lasting


class EndpointEngine(Protocol):
    """A model that someone else hosts. Its loader takes the URL, its name, the key's variable and `reply_tokens`.

    Any thread may call it. Both calls may raise `Outage`.
    """

    def probe(self) -> bool:
        """Asks a simple question, and says whether it gives log-probabilities."""

    def answer(self, prompt: Text, readout: Readout) -> Judgment:
        """It may raise `RefusedPrompt`."""

    def close(self) -> None: ...


def reply_until_stop(token_ids: Sequence[int], readout: Generation) -> Judgment:
    end = next((at for at, token in enumerate(token_ids) if token in readout.stop_ids), len(token_ids))
    return Judgment(reply_ids=tuple(token_ids[:end]))


def missing_weights(spec: ModelSpec, names: Collection[str]) -> InputError:
    listed = ", ".join(sorted(names)[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
    return InputError(f"the checkpoint {spec.model} is refused, since weights are missing from it: {listed}")
