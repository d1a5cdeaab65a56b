"""Chat, seq2seq and NLI models in transformers, on CUDA, MPS or CPU."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import torch
from transformers import DynamicCache, DynamicLayer, GenerationConfig

from farm.engines.base import (
    DeviceBudget,
    Generation,
    Judgment,
    Labels,
    ModelSpec,
    Prompt,
    Readout,
    Tagging,
    reply_until_stop,
)
from farm.engines.batching import Family, batches_by_length, families
from farm.engines.cpu_tuning import fuse_activations, keep_freed_memory, multiply_with_onednn
from farm.engines.int8 import quantise
from farm.engines.profile import AUTO_CLASSES
from farm.engines.tagger import load_tagger

BATCH_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
# Below this many tokens, the fixed cost of a forward pass is most of its time.
_LEAST_SAVING = {"cpu": 48, "mps": 512, "cuda": 4096}


class _Float32Head(torch.nn.Module):
    """In 16 bits the logits fall on a coarse grid, on which the two labels can tie."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = head.weight.detach().float()
        self.bias = None if head.bias is None else head.bias.detach().float()

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(hidden.float(), self.weight, self.bias)


def dtype_of(spec: ModelSpec) -> Any:
    return torch.float32 if spec.precision == "int8" else getattr(torch, str(spec.precision))


class TorchEngine:
    @classmethod
    def load(cls, spec: ModelSpec, folder: Path, device_budget: DeviceBudget) -> Self:
        options = {"dtype": dtype_of(spec), "use_safetensors": True, "trust_remote_code": False}
        return cls(spec, AUTO_CLASSES[spec.kind].from_pretrained(folder, **options), device_budget)

    def __init__(self, spec: ModelSpec, model: Any, device_budget: DeviceBudget) -> None:
        torch.set_num_threads(device_budget.threads)
        self._kind = spec.kind
        self._device = device_budget.device
        self._cache_tokens = device_budget.kv_cache_tokens
        # Padding reorders attention's sums, and int8 rounding would make hundredths of that last bit.
        self._pads = spec.precision != "int8"
        dtype = dtype_of(spec)
        self._model = model.to(self._device).eval()
        self._pad_id: int = getattr(model.config, "pad_token_id", None) or 0
        self._decoder_start_id = getattr(model.config, "decoder_start_token_id", None)
        # A model's own settings can hold a repetition penalty, which greedy decoding would apply.
        model.generation_config = GenerationConfig(decoder_start_token_id=self._decoder_start_id)
        if spec.kind == "chat" and dtype != torch.float32:
            model.set_output_embeddings(_Float32Head(model.get_output_embeddings()))
        if spec.precision == "int8":
            quantise(model)
        if (self._device, dtype) == ("cpu", torch.float32):
            multiply_with_onednn(model)
            fuse_activations(model)
            keep_freed_memory()

    @torch.inference_mode()
    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]:
        if self._kind == "chat" and isinstance(readout, Labels):
            found = dict(self._next_tokens([prompt.token_ids for prompt in prompts], readout))
            return [found[index] for index in range(len(prompts))]
        room = readout.max_new_tokens if isinstance(readout, Generation) else 0
        lengths = [len(prompt.token_ids) + room for prompt in prompts]
        # Decoding is bound by reading the weights, so it takes as many replies as the cache holds.
        budget = self._cache_tokens if room else BATCH_TOKENS[self._device]
        judgments: dict[int, Judgment] = {}
        for batch in batches_by_length(lengths, budget, pads=self._pads or room > 0):
            inputs = self._inputs([prompts[index] for index in batch])
            match readout:
                case Labels():
                    answers = self._read_labels(inputs, readout)
                case Generation():
                    answers = self._generate(inputs, readout)
                case Tagging():
                    answers = self._tag(inputs, readout)
                case _:
                    raise TypeError("that read-out is for an endpoint")
            judgments.update(zip(batch, answers, strict=True))
        return [judgments[index] for index in range(len(prompts))]

    def _next_tokens(self, prompts: list[tuple[int, ...]], readout: Labels) -> Iterator[tuple[int, Judgment]]:
        """Prompts that begin alike share the work on their prefix."""
        # Only a plain key-value cache can be copied and carried on from.
        shares = all(type(layer) is DynamicLayer for layer in DynamicCache(config=self._model.config).layers)
        everyone = [Family(0, list(range(len(prompts))))]
        pending = []
        for shared, members in families(prompts, _LEAST_SAVING[self._device]) if shares else everyone:
            prefix = None
            if shared:
                start = self._padded([prompts[members[0]][:shared]], self._pad_id, "right")
                prefix = self._model(input_ids=start, logits_to_keep=1, use_cache=True).past_key_values
            # Each row of a batch gets its own copy of the prefix, and then the cache holds all of its tokens.
            budget = min(BATCH_TOKENS[self._device], self._cache_tokens) if shared else BATCH_TOKENS[self._device]
            for batch in batches_by_length([len(prompts[index]) for index in members], budget):
                logits = self._last_logits([prompts[members[at]][shared:] for at in batch], prefix)
                pending.append(([members[at] for at in batch], _label_logprobs(logits, readout)))
        # Read at the end, so that a GPU is never left waiting for its next batch.
        for indices, logprobs in pending:
            yield from zip(indices, (Judgment(tuple(row)) for row in logprobs.tolist()), strict=True)

    def _last_logits(self, rows: list[tuple[int, ...]], prefix: Any) -> torch.Tensor:
        """Padding on the right needs no mask, since no token sees a later one, and that allows the fast kernels."""
        cache = deepcopy(prefix)
        if cache is not None:
            cache.batch_repeat_interleave(len(rows))
        ends = torch.tensor([len(row) - 1 for row in rows], device=self._device)

        def last_positions(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            return inputs[0].take_along_dim(ends[:, None, None], dim=1)

        with self._model.get_output_embeddings().register_forward_pre_hook(last_positions):
            tokens = self._padded(rows, self._pad_id, "right")
            logits: torch.Tensor = self._model(
                input_ids=tokens, past_key_values=cache, use_cache=cache is not None
            ).logits
        return logits

    def _padded(self, rows: list[tuple[int, ...]], value: int, side: str) -> torch.Tensor:
        tensors = [torch.tensor(row) for row in rows]
        padded = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value, padding_side=side)
        return padded.to(self._device)

    def _inputs(self, prompts: list[Prompt]) -> dict[str, torch.Tensor]:
        def padded(rows: list[tuple[int, ...]], value: int) -> torch.Tensor:
            # A chat model's reply has to follow its prompt.
            return self._padded(rows, value, "left" if self._kind == "chat" else "right")

        inputs = {
            "input_ids": padded([prompt.token_ids for prompt in prompts], self._pad_id),
            "attention_mask": padded([(1,) * len(prompt.token_ids) for prompt in prompts], 0),
        }
        if prompts[0].segment_ids:
            inputs["token_type_ids"] = padded([prompt.segment_ids for prompt in prompts], 0)
        return inputs

    def _read_labels(self, inputs: dict[str, torch.Tensor], readout: Labels) -> list[Judgment]:
        if self._kind == "seq2seq":
            start = torch.full_like(inputs["input_ids"][:, :1], self._decoder_start_id or 0)
            logits = self._model(**inputs, decoder_input_ids=start, use_cache=False).logits
        else:
            logits = self._model(**inputs).logits[:, None]
        return [Judgment(logprobs=tuple(row)) for row in _label_logprobs(logits, readout).tolist()]

    def _tag(self, inputs: dict[str, torch.Tensor], readout: Tagging) -> list[Judgment]:
        tagger = load_tagger(readout, self._device)
        scores = tagger(tagger.features(self._model, inputs)).tolist()
        lengths = inputs["attention_mask"].sum(-1).tolist()
        return [Judgment(logprobs=tuple(row[:length])) for row, length in zip(scores, lengths, strict=True)]

    def _generate(self, inputs: dict[str, torch.Tensor], readout: Generation) -> list[Judgment]:
        output = self._model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=readout.max_new_tokens,
            eos_token_id=list(readout.stop_ids) or None,
            pad_token_id=self._pad_id,
            return_dict_in_generate=True,
            output_logits=self._kind == "seq2seq",
        )
        start = inputs["input_ids"].shape[1] if self._kind == "chat" else 1
        replies = [reply_until_stop(row, readout) for row in output.sequences[:, start:].tolist()]
        if self._kind == "chat":
            return replies
        firsts = output.logits[0].float().log_softmax(-1).amax(-1).tolist()
        return [Judgment((first,), reply.reply_ids) for first, reply in zip(firsts, replies, strict=True)]


def _label_logprobs(logits: torch.Tensor, readout: Labels) -> torch.Tensor:
    return logits[:, -1].float().log_softmax(-1)[:, list(readout.ids)]
