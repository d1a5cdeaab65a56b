"""An encoder's prompts laid end to end, for a CPU.

A pack goes through each linear layer as one matrix, so the weights are read once and nothing is padded.
Attention takes one prompt at a time, so a prompt's sums are the same in any pack.
"""

from collections.abc import Iterator, Sequence

import torch

from farm.engines.base import Prompt

# More than this, and a layer's activations fall out of the cache.
PACK_TOKENS = 1024
# The rows of one bfloat16 product. Fewer are slower on a full pack, and more on a lone prompt.
PACK_TILE = 256


def packs(prompts: Sequence[Prompt]) -> Iterator[list[Prompt]]:
    """In order. A prompt that is longer than a pack has one to itself."""
    pack: list[Prompt] = []
    tokens = 0
    for prompt in prompts:
        if pack and tokens + len(prompt.token_ids) > PACK_TOKENS:
            yield pack
            pack, tokens = [], 0
        pack.append(prompt)
        tokens += len(prompt.token_ids)
    if pack:
        yield pack


def lengths_of(prompts: Sequence[Prompt]) -> list[int]:
    return [len(prompt.token_ids) for prompt in prompts]


def starts_of(lengths: list[int]) -> torch.Tensor:
    return torch.tensor([0, *lengths[:-1]]).cumsum(0)


def by_head(rows: torch.Tensor, heads: int) -> torch.Tensor:
    return rows.view(len(rows), heads, -1).transpose(0, 1)
