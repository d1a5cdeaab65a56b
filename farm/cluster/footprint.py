"""The memory that a model takes on a device. The figures for vLLM are from the source of its release 0.32."""

from dataclasses import dataclass
from operator import mul
from typing import TYPE_CHECKING

from farm.cluster.hardware import GIB, Device
from farm.engines.base import MOST_SCORES, ModelSpec, Step
from farm.engines.registry import ENGINES

if TYPE_CHECKING:
    from farm.engines.checkpoints.profile import Profile

# A process with its libraries, or on a GPU its context and the workspaces of its kernels.
_PROCESS = {"cpu": GIB, "mps": GIB, "cuda": 5 * GIB // 8}
# An estimate of the main memory that a process takes beside its GPU, with CUDA's libraries and a compiler's.
_TORCH_ON_HOST, _VLLM_ON_HOST = 3 * GIB // 2, 5 * GIB // 2
# A helper's model is narrow, and its texts are short.
_TORCH_BATCH, _HELPER_BATCH, _COMMUNICATION = 11 * GIB // 8, 3 * GIB // 4, GIB // 2
_CACHE_SLACK_TOKENS = 512
# What oneDNN's compiled kernels and the freed memory that is kept come to, in a long run.
_KERNELS = GIB // 2
# vLLM's sampler holds a step's logits, their log-probabilities and a working copy, in float32.
_COPIES_OF_LOGITS = 3
# DeBERTa holds its attention scores, two terms for their positions, and their softmax.
_COPIES_OF_SCORES = 4


@dataclass(frozen=True)
class Footprint:
    spec: ModelSpec
    weight_bytes: int
    kv_bytes_per_token: int
    work: int
    """The parameters that each token is multiplied by."""
    gpu_batch_bytes: int = _TORCH_BATCH
    step_bytes: tuple[int, int] | None = None
    """For an engine that works in steps: what each token of one takes, and each prompt."""
    host_bytes: int = 0
    """What it holds beside its weights on a CPU, and not on a GPU."""
    divisions: tuple[int, ...] = (1,)
    """The numbers of GPUs between which it can be divided."""
    kv_heads: int = 1
    is_helper: bool = False
    """The screen or the retriever, which every member needs first, and which have little work."""

    @property
    def least_cached_tokens(self) -> int:
        return self.spec.context + _CACHE_SLACK_TOKENS

    def cache_bytes(self, tokens: int, cards: int = 1) -> int:
        """Cards that outnumber the key-value heads each hold a copy of one."""
        return tokens * self.kv_bytes_per_token // min(cards, self.kv_heads)

    def overhead(self, device: Device, cards: int = 1, step: Step | None = None) -> int:
        if device.kind != "cuda":
            return _PROCESS[device.kind] + self.host_bytes
        in_steps = sum(map(mul, self.step_bytes or (), step or Step()))
        return _PROCESS["cuda"] + self.gpu_batch_bytes + in_steps + _COMMUNICATION * (cards > 1)

    def beside_gpus(self, cards: int = 1) -> int:
        """Of main memory. A model that is divided has a process for each card, and one that leads them."""
        return _TORCH_ON_HOST if self.step_bytes is None else _VLLM_ON_HOST * (cards + (cards > 1))

    def needs(self, device: Device, cards: int = 1) -> int:
        """On each card."""
        return (
            self.weight_bytes // cards
            + self.cache_bytes(self.least_cached_tokens, cards)
            + self.overhead(device, cards)
        )


def footprint(spec: ModelSpec, profile: "Profile", *, is_helper: bool = False) -> Footprint:
    width = 4 if spec.precision in ("float32", "int8") else 2
    weights, cache = width * profile.parameters, width * profile.kv_values_per_token
    # Beside 16-bit weights, the torch engine keeps the output layer in float32. vLLM does so only on a CPU.
    head = 4 * profile.head_parameters if spec.precision != "float32" else 0
    if spec.precision == "int8" and spec.kind == "chat":
        # Nearly all of it is rounded, a layer at a time, from the 16 bits in which chat models are stored.
        weights = 2 * profile.parameters
    if spec.adapter is not None and not ENGINES[spec.engine].is_for_large_models:
        # One pass keeps no keys or values, and in int8 only the embeddings stay in 32 bits.
        cache, rounded = 0, profile.active_parameters * (spec.precision == "int8")
        weights = rounded + width * (profile.parameters - rounded) + _KERNELS * bool(rounded)
    if not ENGINES[spec.engine].is_for_large_models:
        scores = _COPIES_OF_SCORES * profile.heads * max(MOST_SCORES, spec.context**2) * width
        batch = _HELPER_BATCH if is_helper else _TORCH_BATCH + scores * (spec.kind != "chat")
        return Footprint(spec, weights + head, cache, profile.active_parameters, batch, is_helper=is_helper)
    if spec.precision == "fp8":
        weights -= profile.active_parameters
    logits = _COPIES_OF_LOGITS * profile.vocabulary * 4 * (spec.adapter is None)
    return Footprint(
        spec,
        profile.stored_bytes if profile.quantisation else weights,
        cache,
        profile.active_parameters,
        gpu_batch_bytes=0,
        step_bytes=(profile.activations_per_token * width, logits),
        # The checkpoint stays mapped beside the weights that were converted from it.
        host_bytes=head + profile.stored_bytes,
        divisions=tuple(
            n for n in (1, 2, 4, 8) if not profile.heads % n and not max(profile.kv_heads, n) % min(profile.kv_heads, n)
        ),
        kv_heads=profile.kv_heads,
        is_helper=is_helper,
    )
