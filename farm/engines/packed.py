"""Prompts laid end to end, for a CPU.

A pack goes through each linear layer as one matrix, so the weights are read once and nothing is padded.
Attention takes one prompt at a time, so a prompt's sums are the same in any pack.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import torch

from farm.engines.base import Prompt

Bias = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""What to add to one prompt's attention scores, given its queries and keys by head."""

# More than this, and a layer's activations fall out of the cache.
PACK_TOKENS = 1024
# The rows of one bfloat16 product. Fewer are slower on a full pack, and more on a lone prompt.
PACK_TILE = 256


class PackedModel(Protocol):
    def logits(self, prompts: Sequence[Prompt]) -> torch.Tensor:
        """A row for each prompt: its classes, or its reply's first token."""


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


def attend(
    projected: tuple[torch.Tensor, torch.Tensor, torch.Tensor],
    lengths: list[int],
    heads: int,
    scale: float,
    *,
    bias: Bias | None = None,
    causal: bool = False,
) -> torch.Tensor:
    """`projected` is a pack's queries, keys and values. There is a query for each token, or one for each prompt."""
    queries, keys, values = (by_head(rows, heads) for rows in projected)
    asking = lengths if queries.shape == keys.shape else [1] * len(lengths)
    found = []
    for query, key, value in zip(
        queries.split(asking, 1), keys.split(lengths, 1), values.split(lengths, 1), strict=True
    ):
        added = None if bias is None else bias(query, key)[None]
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query[None], key[None], value[None], added, is_causal=causal, scale=scale
        )
        found.append(mixed[0].transpose(0, 1))
    return torch.cat(found).flatten(1)
