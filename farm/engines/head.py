"""What is read from a model's hidden states: a head's classes for each sentence, and the evidence behind it."""

from functools import lru_cache
from itertools import pairwise

import safetensors.torch
import torch
from torch.nn.functional import linear, normalize

from farm.engines.base import QUOTES, Adapter, Judgment, Prompt, Sentences
from farm.engines.packing.attention import rows_of, sent

# How sharply a token of the answer prefers the segment that is most like it.
_SHARPNESS = 20
_TINY = 1e-4


class SentenceReader:
    """Takes each prompt's states as they come, and leaves the results on their device until all are there.

    A head is a linear layer over the mean of a sentence's states and its last one.
    """

    def __init__(self, adapter: Adapter | None, readout: Sentences, device: str) -> None:
        assert adapter is not None
        self._head = None if readout.as_states else _weights(adapter, device)
        self._found: dict[int, tuple[torch.Tensor, ...]] = {}

    def add(self, index: int, prompt: Prompt, states: torch.Tensor) -> None:
        # A sentence that shares its only token with the one before still has that token.
        rows = [range(min(start, end - 1), end) for start, end in pairwise(prompt.sentences)]
        own, lengths = rows_of(states, rows).float(), sent(list(map(len, rows)), states.device)
        means = torch.segment_reduce(own, "mean", lengths=lengths, unsafe=True)
        pooled = torch.cat([means, own[lengths.cumsum(0) - 1]], -1)
        if self._head is None:
            self._found[index] = (pooled.half(),)
        else:
            self._found[index] = linear(pooled, *self._head).log_softmax(-1), _likest(prompt, states, own, lengths)

    def judgments(self) -> list[Judgment]:
        found = [self._found[index] for index in range(len(self._found))]
        sizes = [len(each[0]) for each in found]
        columns = [torch.cat(each).cpu().split(sizes) for each in zip(*found, strict=True)]
        if self._head is None:
            return [Judgment(states=safetensors.torch.save({"states": each.clone()})) for each in columns[0]]
        return [
            Judgment(tuple(scores.flatten().tolist()), quotes=tuple(places.flatten().tolist()))
            for scores, places in zip(*columns, strict=True)
        ]


@lru_cache(maxsize=2)
def _weights(adapter: Adapter, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    weights = safetensors.torch.load(adapter.weights)
    return weights["weight"].to(device), weights["bias"].to(device)


def _likest(prompt: Prompt, states: torch.Tensor, own: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """For each sentence, the segments whose states are most like its own. Each of its tokens has a vote."""
    evidence = states[prompt.segments[0] : prompt.segments[-1]].float()
    spread, centre = torch.std_mean(evidence, 0, correction=0)
    evidence, own = (normalize((each - centre) / (spread + _TINY)) for each in (evidence, own))
    sizes = sent([end - start for start, end in pairwise(prompt.segments)], states.device)
    nearest = torch.segment_reduce(evidence @ own.T, "max", lengths=sizes, unsafe=True, initial=-1).T
    votes = (nearest * _SHARPNESS).softmax(1) * nearest.amax(1, keepdim=True).clamp(min=_TINY)
    ranked = torch.segment_reduce(votes, "sum", lengths=lengths, unsafe=True).argsort(descending=True, stable=True)
    return ranked[:, torch.arange(QUOTES, device=states.device).clamp(max=len(sizes) - 1)]
