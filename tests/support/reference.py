"""Answers from plain transformers, one prompt at a time, to hold the engines against."""

import random

import torch

from farm.engines.base import Prompt
from farm.engines.checkpoints.profile import AUTO_CLASSES


def random_prompts(lengths, last=()):
    draw = random.Random(0)
    return [Prompt((*(draw.randrange(20, 30_000) for _ in range(length)), *last)) for length in lengths]


class Reference:
    def __init__(self, folder, kind):
        self._model, self._kind = AUTO_CLASSES[kind].from_pretrained(folder, dtype=torch.float32), kind

    @torch.no_grad()
    def _next(self, prompt, reply=()):
        if self._kind == "seq2seq":
            inputs = {"input_ids": prompt.token_ids, "decoder_input_ids": (0, *reply)}
        else:
            inputs = {"input_ids": (*prompt.token_ids, *reply)}
        logits = self._model(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).logits[0]
        return (logits if self._kind == "nli" else logits[-1]).log_softmax(-1)

    def logprobs(self, prompt, ids):
        return self._next(prompt)[list(ids)].tolist()

    def greedy(self, prompt, tokens):
        reply = []
        for _ in range(tokens):
            reply.append(int(self._next(prompt, reply).argmax()))
        return tuple(reply)
