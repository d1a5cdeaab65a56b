"""Chat, seq2seq and NLI models in transformers, on CUDA, MPS or CPU."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from transformers import GenerationConfig

from farm.engines.base import (
    Allowance,
    Generation,
    Judgment,
    Labels,
    ModelSpec,
    Prompt,
    Readout,
    Tagging,
    reply_until_stop,
)
from farm.engines.cpu_tuning import fuse_activations, keep_freed_memory, multiply_with_onednn
from farm.engines.int8 import quantise
from farm.engines.profile import AUTO_CLASSES
from farm.engines.tagger import load_tagger

BATCH_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
# A padded token costs as much as a real one.
_MOST_PADDING = 0.1


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Group indices, longest first, so that a padded batch stays within `budget` tokens and pads little."""
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        padded = lengths[batch[0]] * (len(batch) + 1) if batch else 0
        if padded > budget or padded * (1 - _MOST_PADDING) > tokens + lengths[index]:
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += lengths[index]
    if batch:
        yield batch


class _Float32Head(torch.nn.Module):
    """In 16 bits the logits fall on a coarse grid, on which the two labels can tie."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = head.weight.detach().float()
        self.bias = None if head.bias is None else head.bias.detach().float()

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(hidden.float(), self.weight, self.bias)


class TorchEngine:
    def __init__(self, spec: ModelSpec, folder: Path, allowance: Allowance) -> None:
        torch.set_num_threads(allowance.threads)
        self._kind = spec.kind
        self._device = allowance.device
        self._cache_tokens = allowance.kv_cache_tokens
        dtype = torch.float32 if spec.precision == "int8" else getattr(torch, spec.precision)
        model = AUTO_CLASSES[spec.kind].from_pretrained(
            folder, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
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
        room = readout.max_new_tokens if isinstance(readout, Generation) else 0
        lengths = [len(prompt.token_ids) + room for prompt in prompts]
        # Decoding is bound by reading the weights, so it takes as many replies as the cache holds.
        budget = self._cache_tokens if room else BATCH_TOKENS[self._device]
        judgments: dict[int, Judgment] = {}
        for batch in batches_by_length(lengths, budget):
            inputs = self._inputs([prompts[index] for index in batch])
            match readout:
                case Labels():
                    answers = self._read_labels(inputs, readout)
                case Generation():
                    answers = self._generate(inputs, readout)
                case Tagging():
                    answers = self._tag(inputs, readout)
            judgments.update(zip(batch, answers, strict=True))
        return [judgments[index] for index in range(len(prompts))]

    def _inputs(self, prompts: list[Prompt]) -> dict[str, torch.Tensor]:
        def padded(rows: list[tuple[int, ...]], value: int) -> torch.Tensor:
            # Chat prompts pad on the left, so that every answer is at the last position.
            return torch.nn.utils.rnn.pad_sequence(
                [torch.tensor(row) for row in rows],
                batch_first=True,
                padding_value=value,
                padding_side="left" if self._kind == "chat" else "right",
            ).to(self._device)

        inputs = {
            "input_ids": padded([prompt.token_ids for prompt in prompts], self._pad_id),
            "attention_mask": padded([(1,) * len(prompt.token_ids) for prompt in prompts], 0),
        }
        if prompts[0].segment_ids:
            inputs["token_type_ids"] = padded([prompt.segment_ids for prompt in prompts], 0)
        return inputs

    def _read_labels(self, inputs: dict[str, torch.Tensor], readout: Labels) -> list[Judgment]:
        mask = inputs["attention_mask"]
        if self._kind == "chat":
            positions = (mask.cumsum(-1) - 1).clamp(min=0)
            logits = self._model(**inputs, position_ids=positions, logits_to_keep=1, use_cache=False).logits
        elif self._kind == "seq2seq":
            start = torch.full_like(mask[:, :1], self._decoder_start_id or 0)
            logits = self._model(**inputs, decoder_input_ids=start, use_cache=False).logits
        else:
            logits = self._model(**inputs).logits[:, None]
        logprobs = logits[:, -1].float().log_softmax(-1)[:, list(readout.ids)]
        return [Judgment(logprobs=tuple(row)) for row in logprobs.tolist()]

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
