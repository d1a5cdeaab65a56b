"""Causal attention within a pack, in which each part sees itself and the parts that its prompt has before it."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface

PACKED = "packed"
_BLOCK, _TILE = 64, 16


class Part(NamedTuple):
    """Rows of the pack: its own, and those of all that it sees, in order, itself last."""

    own: range
    seen: tuple[range, ...]


def rows_of(states: torch.Tensor, ranges: Sequence[range]) -> torch.Tensor:
    return torch.cat([states[each.start : each.stop] for each in ranges])


def sent(values: Sequence[Any], device: torch.device, dtype: torch.dtype = torch.long) -> torch.Tensor:
    """Without waiting for the work that a GPU has before it."""
    is_gpu = device.type == "cuda"
    return torch.tensor(values, dtype=dtype, pin_memory=is_gpu).to(device, non_blocking=is_gpu)


class PartByPart:
    """In plain matrix products, which oneDNN does twice as fast as torch's fused attention for a CPU."""

    def __init__(self, parts: Sequence[Part], dtype: torch.dtype) -> None:
        self._parts, self._dtype = parts, dtype

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
        """Each is by token, head and channel."""
        mixed = torch.empty_like(query, memory_format=torch.contiguous_format)
        future = query.new_full((_BLOCK, 2 * _BLOCK), -torch.inf, dtype=self._dtype).triu_(1)[:, None]
        for own, seen in self._parts:
            keys, values = rows_of(key, seen), rows_of(value, seen)
            # A shift of all keys changes no weight, and leaves smaller scores to round to 16 bits.
            keys, values = self._by_head(keys - keys.mean(0), 2 * _BLOCK), self._by_head(values, 2 * _BLOCK)
            grouped = query[own.start : own.stop].unflatten(1, (len(keys), -1))
            queries, before = self._by_head(grouped * scale, -len(own) % _TILE), sum(map(len, seen[:-1]))
            for start in range(0, len(own), _BLOCK):
                block, first = queries[:, start : start + _BLOCK], before + start
                end = math.ceil((first + block.shape[1]) / _BLOCK) * _BLOCK
                scores = block.flatten(1, 2) @ keys[:, :end].contiguous().mT
                scores.unflatten(1, block.shape[1:3])[..., first:] += future[: block.shape[1], :, : end - first]
                found = (scores.softmax(-1) @ values[:, :end].contiguous()).view_as(block).transpose(0, 1)
                rows = own[start : start + _BLOCK]
                mixed[rows.start : rows.stop] = found[: len(rows)].flatten(1, 2)
        return mixed

    def _by_head(self, rows: torch.Tensor, padding: int) -> torch.Tensor:
        """Padded, since oneDNN compiles a kernel for each new shape."""
        padded = rows.new_zeros(rows.shape[1], len(rows) + padding, *rows.shape[2:], dtype=self._dtype)
        padded[:, : len(rows)] = rows.transpose(0, 1)
        return padded


class AllAtOnce:
    """In one call of FlashAttention. Each part has its own copy of the keys and values that it sees."""

    def __init__(self, parts: Sequence[Part], device: torch.device) -> None:
        own, seen = [len(part.own) for part in parts], [sum(map(len, part.seen)) for part in parts]
        self.own_edges, self.seen_edges = (sent([0, *accumulate(its)], device, torch.int32) for its in (own, seen))
        self.rows = sent(list(chain.from_iterable(each for part in parts for each in part.seen)), device)
        # As the shape of a tensor, they can change without the layers being compiled again.
        self.longest = torch.empty(max(own), max(seen), 0)

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
        given = query, key[self.rows], value[self.rows], self.own_edges, self.seen_edges, *self.longest.shape[:2]
        mixed: torch.Tensor = torch.ops.aten._flash_attention_forward(*given, 0.0, True, False, scale=scale)[0]
        return mixed


def _attend(
    _: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: None, scaling: float, **given: Any
) -> tuple[torch.Tensor, None]:
    return given["attention"](*(each[0].transpose(0, 1) for each in (query, key, value)), scaling)[None], None


AttentionInterface.register(PACKED, _attend)
