"""A causal model over prompts laid end to end, on a CPU or a GPU. Nothing is padded, and a shared start is read once.

A prompt is cut where it says, whatever else is in its batch, and attention takes one part at a time.
So on a CPU in int8, a prompt's states are the same in any batch, to the last bit.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import torch

from farm.engines.base import DeviceBudget, ModelSpec, Prompt
from farm.engines.cpu.features import cpu_features
from farm.engines.packing.attention import PACKED, AllAtOnce, Part, PartByPart, sent

# On a CPU, a larger pack's activations would fall out of the cache. A GPU needs a large one to be full.
PACK_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 16384}
# A pack may grow to this many times its size, to keep a shared start from being read again.
_STRETCH = 4
# The architectures whose attention is nothing but a softmax over all earlier tokens.
_PLAIN_ATTENTION = ("granite", "llama", "mistral", "mixtral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3")
_Path = tuple[tuple[int, ...], ...]


class Pack:
    def __init__(self) -> None:
        self.token_ids: list[int] = []
        self.positions: list[int] = []
        self.parts: dict[_Path, Part] = {}
        self.prompts: dict[int, tuple[range, ...]] = {}
        """The rows of each prompt, by its index."""

    def lacks(self, path: _Path) -> int:
        return sum(len(path[at]) for at in range(len(path)) if path[: at + 1] not in self.parts)

    def add(self, index: int, path: _Path) -> None:
        seen: tuple[range, ...] = ()
        for at, tokens in enumerate(path):
            if path[: at + 1] not in self.parts:
                own, before = range(len(self.token_ids), len(self.token_ids) + len(tokens)), sum(map(len, seen))
                self.parts[path[: at + 1]] = Part(own, (*seen, own))
                self.token_ids += tokens
                self.positions += range(before, before + len(tokens))
            seen = self.parts[path[: at + 1]].seen
        self.prompts[index] = seen


def packs(prompts: Sequence[Prompt], size: int, stretch: int = 1) -> Iterator[Pack]:
    """Prompts that begin alike go together. One that is longer than a pack has a pack to itself."""
    edges = (sorted({0, *(min(cut, len(p.token_ids)) for cut in p.cuts), len(p.token_ids)}) for p in prompts)
    paths = [tuple(p.token_ids[a:b] for a, b in pairwise(its)) for p, its in zip(prompts, edges, strict=True)]
    pack = Pack()
    for index in sorted(range(len(paths)), key=paths.__getitem__):
        lacking = pack.lacks(paths[index])
        is_mostly_read = 2 * lacking < len(prompts[index].token_ids)
        if pack.prompts and len(pack.token_ids) + lacking > size * (stretch if is_mostly_read else 1):
            yield pack
            pack = Pack()
        pack.add(index, paths[index])
    if pack.prompts:
        yield pack


class PackedCausal:
    @staticmethod
    def suits(spec: ModelSpec, config: Any) -> bool:
        window = getattr(config, "sliding_window", None) or spec.context
        return spec.kind == "chat" and config.model_type in _PLAIN_ATTENTION and window >= spec.context

    def __init__(self, spec: ModelSpec, model: Any, budget: DeviceBudget) -> None:
        self._config, self._device = model.config, torch.device(budget.device)
        self._dtype = torch.bfloat16 if spec.precision == "int8" and cpu_features().bfloat16 else model.dtype
        self._has_flash = (
            budget.device == "cuda" and model.dtype != torch.float32 and torch.cuda.get_device_capability() >= (8, 0)
        )
        for layer in model.base_model.layers if self._has_flash and budget.compiles else ():
            layer.compile(dynamic=True)

    def packs(self, prompts: Sequence[Prompt]) -> Iterator[Pack]:
        return packs(prompts, PACK_TOKENS[self._device.type], _STRETCH if self._device.type == "cpu" else 1)

    def run(self, module: Any, pack: Pack, ends: Sequence[int] = ()) -> Any:
        """`module` is the model or its body. `ends` are the rows whose next tokens are wanted."""
        parts = list(pack.parts.values())
        attention = AllAtOnce(parts, self._device) if self._has_flash else PartByPart(parts, self._dtype)
        tokens, positions = sent([[pack.token_ids], [pack.positions]], self._device)
        kept = {"logits_to_keep": sent(ends, self._device)} if ends else {}
        # Compiling takes many seconds, which a few prompts would not repay.
        is_full = 2 * len(pack.token_ids) > PACK_TOKENS["cuda"]
        usual, self._config._attn_implementation = self._config._attn_implementation, PACKED
        try:
            with torch.compiler.set_stance("force_eager") if self._has_flash and not is_full else nullcontext():
                return module(input_ids=tokens, position_ids=positions, use_cache=False, attention=attention, **kept)
        finally:
            self._config._attn_implementation = usual
