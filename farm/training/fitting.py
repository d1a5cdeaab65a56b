"""Fits a head's linear layer on kept states."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from farm.training.examples import Example, weights_of

# How far the weights may move from where they start, whatever the number of rows. It was chosen by cross-validation.
PENALTY = 1000.0
# The mean of a sentence's states tells more than its last state, so its weights are freer.
_MEAN_SCALE = 1.5
# A fault weighs as this power of its answer's length. With more, a long sound answer is seldom accepted.
_FAULT_POWER = 0.3
_BIAS_SCALE, _STEPS, _TINY = 10, 60, 1e-3


class Layer(NamedTuple):
    weight: torch.Tensor
    bias: torch.Tensor

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        return linear(states.float(), self.weight, self.bias).log_softmax(-1)


def row_log_odds(logprobs: torch.Tensor, sentences: torch.Tensor) -> torch.Tensor:
    """That each row is sound, which is as its worst sentence is."""
    against = logprobs[:, 1:3].logsumexp(1) - logprobs[:, [0, 3]].logsumexp(1)
    return -torch.segment_reduce(against, "max", lengths=sentences)


def fit(examples: Sequence[Example], states: Sequence[torch.Tensor], start: Layer) -> Layer:
    """Each sentence is fitted to its own labels, and each row, by its worst sentence, to the row's."""
    given = torch.cat(list(states)).float()
    before, (spread, centre) = linear(given, *start), torch.std_mean(given, 0, correction=0)
    spread = spread + _TINY
    spread[: len(spread) // 2] /= _MEAN_SCALE
    given = given.sub_(centre).div_(spread)
    sentences, weights = torch.tensor([len(each) for each in states]), torch.tensor(weights_of(examples))
    allowed = torch.tensor([each for it in examples for each in it.sentences]).log()
    supported = torch.tensor([float(it.supported) for it in examples])
    # A long answer teaches more than a claim does, but not in proportion.
    shares = (weights / sentences.sqrt()).repeat_interleave(sentences)
    # Its one fault must not be drowned by its sound sentences, and few sentences are marked as asserting nothing.
    is_fault, is_empty = allowed[:, [0, 3]].isinf().all(1), allowed[:, :3].isinf().all(1)
    shares *= torch.where(is_fault, sentences.repeat_interleave(sentences) ** _FAULT_POWER, 1 + 2 * is_empty)
    weight, bias = (torch.zeros_like(each, requires_grad=True) for each in start)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=_STEPS, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logprobs = (before + linear(given, weight, _BIAS_SCALE * bias)).log_softmax(-1)
        of_sentences = -((logprobs + allowed).logsumexp(1) * shares).sum()
        of_rows = binary_cross_entropy_with_logits(
            row_log_odds(logprobs, sentences), supported, weights, reduction="sum"
        )
        total: torch.Tensor = of_sentences + of_rows + PENALTY / 2 * (weight.square().sum() + bias.square().sum())
        total.backward()
        return total

    optimiser.step(loss)
    moved = weight.detach() / spread
    return Layer(start.weight + moved, start.bias + _BIAS_SCALE * bias.detach() - moved @ centre)
