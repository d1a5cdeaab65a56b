"""Chat, seq2seq and NLI models in transformers, on CUDA, MPS or CPU."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from transformers import GenerationConfig

from farm.engines.base import (
    MOST_SCORES,
    DeviceBudget,
    Embedding,
    Generation,
    Judgment,
    Labels,
    ModelKind,
    ModelSpec,
    Prompt,
    Readout,
    Sentences,
    Tagging,
    missing_weights,
    reply_until_stop,
)
from farm.engines.batching import batches_by_length
from farm.engines.checkpoints.checking import check_weights
from farm.engines.checkpoints.profile import auto_class, read_config
from farm.engines.cpu.bfloat16 import prepack
from farm.engines.cpu.features import cpu_features
from farm.engines.cpu.int8 import quantise
from farm.engines.cpu.tuning import fuse_activations, keep_freed_memory, multiply_with_onednn, release_freed_memory
from farm.engines.head import SentenceReader
from farm.engines.packing.attention import rows_of, sent
from farm.engines.packing.causal import PackedCausal
from farm.engines.packing.deberta import PackedDeberta
from farm.engines.packing.encoder import PACK_TILE, lengths_of, packs
from farm.engines.tagger import load_tagger

BATCH_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
# DeBERTa copies its tables of positions, up to 2 MiB, for each prompt of a batch, however short.
_MOST_DEBERTA_PROMPTS = 128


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


def _keep_head_in_float32(kind: ModelKind, model: Any) -> None:
    if kind in ("chat", "seq2seq"):
        model.set_output_embeddings(_Float32Head(model.get_output_embeddings()))
        return
    for part in model.children() if kind == "nli" else ():
        if part is not model.base_model:
            part.float().register_forward_pre_hook(lambda _, inputs: (inputs[0].float(), *inputs[1:]))


def _tune_for_cpu(spec: ModelSpec, model: Any) -> PackedDeberta | None:
    """Gives a DeBERTa's packed form."""
    is_packed = spec.kind == "nli" and PackedDeberta.suits(model.config)
    if spec.precision == "int8":
        # A decoder takes one step, so in int8 it would lose labels and save little.
        quantise(model.get_encoder() if spec.kind == "seq2seq" else model)
        model.float()
    if spec.precision == "bfloat16" and cpu_features().bfloat16:
        # Without packing, attention's sums depend on the batch anyway, so tiles would only cost time.
        prepack(model, PACK_TILE if is_packed else None)
    if dtype_of(spec) == torch.float32:
        multiply_with_onednn(model)
    fuse_activations(model)
    keep_freed_memory()
    # Its attention has three products for each pair of tokens, and in float32 would take most of int8's time.
    attention = torch.bfloat16 if spec.precision == "int8" and cpu_features().bfloat16 else None
    return PackedDeberta(model, attention) if is_packed else None


class TorchEngine:
    @classmethod
    def load(cls, spec: ModelSpec, folder: Path, device_budget: DeviceBudget) -> Self:
        check_weights(spec, folder)
        # Weights that are rounded layer by layer need never all be in 32 bits.
        dtype = "auto" if spec.precision == "int8" else dtype_of(spec)
        options = {
            "dtype": dtype,
            "use_safetensors": not spec.is_pickled,
            "weights_only": True,
            "trust_remote_code": False,
        }
        config = read_config(folder, spec.adapter.layers if spec.adapter else None)
        # Under a head there is no output layer, as in a model that embeds.
        loader = auto_class(config, kind := "embedding" if spec.adapter else spec.kind)
        model, loaded = loader.from_pretrained(folder, config=config, output_loading_info=True, **options)
        if missing := [name for name in loaded["missing_keys"] if kind != "embedding" or "pooler" not in name]:
            raise missing_weights(spec, missing)
        return cls(spec, model, device_budget)

    def __init__(self, spec: ModelSpec, model: Any, device_budget: DeviceBudget) -> None:
        torch.set_num_threads(device_budget.threads)
        self._kind = spec.kind
        self._device = device_budget.device
        self._cache_tokens = device_budget.kv_cache_tokens
        # Padding reorders attention's sums, of which int8 makes hundredths, and it moves a chat model's positions.
        self._pads = spec.precision != "int8" and spec.kind != "chat"
        dtype = dtype_of(spec)
        self._model = model.to(self._device).eval()
        self._pad_id: int = getattr(model.config.get_text_config(), "pad_token_id", None) or 0
        self._decoder_start_id = getattr(model.config, "decoder_start_token_id", None)
        # A model's own settings can hold a repetition penalty, which greedy decoding would apply.
        model.generation_config = GenerationConfig(decoder_start_token_id=self._decoder_start_id)
        self._adapter = spec.adapter
        if dtype != torch.float32 and spec.adapter is None:
            _keep_head_in_float32(spec.kind, model)
        self._packed = _tune_for_cpu(spec, model) if self._device == "cpu" else None
        self._causal = PackedCausal(spec, model, device_budget) if PackedCausal.suits(spec, model.config) else None

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]:
        judgments = self._judge(prompts, readout) if prompts else []
        # A few short prompts leave little behind, and the next would be slowed by taking it again.
        if self._device == "cpu" and sum(len(prompt.token_ids) for prompt in prompts) > BATCH_TOKENS["cpu"]:
            release_freed_memory()
        return judgments

    @torch.inference_mode()
    def _judge(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]:
        if isinstance(readout, Sentences):
            return self._weigh(prompts, readout)
        if self._causal is not None and isinstance(readout, Labels):
            return self._next_tokens(self._causal, prompts, readout)
        if self._packed is not None and isinstance(readout, Labels):
            return _label_judgments(self._packed.logits(prompts)[:, None], readout)
        if self._packed is not None and isinstance(readout, Tagging):
            return list(_packed_tags(self._packed, prompts, readout))
        room = readout.max_new_tokens if isinstance(readout, Generation) else 0
        judgments: dict[int, Judgment] = {}
        for batch in self._batches(prompts, room):
            inputs = self._inputs([prompts[index] for index in batch])
            match readout:
                case Labels():
                    answers = self._read_labels(inputs, readout)
                case Generation():
                    answers = self._generate(inputs, readout)
                case Tagging():
                    answers = self._tag(inputs, readout)
                case Embedding():
                    answers = self._embed(inputs)
                case _:
                    raise TypeError("that read-out is for an endpoint")
            judgments.update(zip(batch, answers, strict=True))
        return [judgments[index] for index in range(len(prompts))]

    def _weigh(self, prompts: Sequence[Prompt], readout: Sentences) -> list[Judgment]:
        reader = SentenceReader(self._adapter, readout, self._device)
        for index, states in self._states(prompts):
            reader.add(index, prompts[index], states)
        return reader.judgments()

    def _states(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, torch.Tensor]]:
        """Each prompt's index, and its tokens' states after the last layer that is loaded."""
        body = self._model.base_model
        if self._causal is not None:
            for pack in self._causal.packs(prompts):
                states = self._causal.run(body, pack).last_hidden_state[0]
                yield from ((index, rows_of(states, rows)) for index, rows in pack.prompts.items())
        elif (packed := self._packed) is not None:
            yield from enumerate(each for pack in packs(prompts) for each in packed.last_states(pack))
        else:
            for batch in self._batches(prompts):
                inputs = self._inputs([prompts[index] for index in batch])
                yield from zip(batch, body(**inputs, use_cache=False).last_hidden_state, strict=True)

    def _next_tokens(self, causal: PackedCausal, prompts: Sequence[Prompt], readout: Labels) -> list[Judgment]:
        order, found = list[int](), []
        for pack in causal.packs(prompts):
            ends = [rows[-1][-1] for rows in pack.prompts.values()]
            found.append(causal.run(self._model, pack, ends).logits[0].float().log_softmax(-1)[:, list(readout.ids)])
            order += pack.prompts
        # Read at the end, so that a GPU is never left waiting for its next pack.
        by_index = dict(zip(order, torch.cat(found).tolist(), strict=True))
        return [Judgment(tuple(by_index[index])) for index in range(len(prompts))]

    def _batches(self, prompts: Sequence[Prompt], room: int = 0) -> Iterator[list[int]]:
        """`room` is for each reply."""
        # Decoding is bound by reading the weights, so it takes as many replies as the cache holds.
        budget = self._cache_tokens if room else BATCH_TOKENS[self._device]
        lengths = [len(prompt.token_ids) + room for prompt in prompts]
        scores = math.inf if self._kind == "chat" else MOST_SCORES
        most = _MOST_DEBERTA_PROMPTS if self._model.config.model_type == "deberta-v2" else math.inf
        return batches_by_length(lengths, budget, pads=self._pads or room > 0, most_scores=scores, most_prompts=most)

    def _inputs(self, prompts: list[Prompt]) -> dict[str, torch.Tensor]:
        def padded(rows: list[tuple[int, ...]], value: int) -> torch.Tensor:
            longest = max(map(len, rows))
            pairs = ((row, (value,) * (longest - len(row))) for row in rows)
            # A chat model's reply has to follow its prompt.
            whole = [padding + row if self._kind == "chat" else row + padding for row, padding in pairs]
            return sent(whole, torch.device(self._device))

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
        elif self._kind == "chat":
            logits = self._model(**inputs, logits_to_keep=1, use_cache=False).logits
        else:
            logits = self._model(**inputs).logits[:, None]
        return _label_judgments(logits, readout)

    def _tag(self, inputs: dict[str, torch.Tensor], readout: Tagging) -> list[Judgment]:
        tagger = load_tagger(readout, self._device)
        scores = tagger(tagger.features(self._model, inputs)).tolist()
        lengths = inputs["attention_mask"].sum(-1).tolist()
        return [Judgment(logprobs=tuple(row[:length])) for row, length in zip(scores, lengths, strict=True)]

    def _embed(self, inputs: dict[str, torch.Tensor]) -> list[Judgment]:
        sums = (self._model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]).sum(1)
        return [Judgment(logprobs=tuple(row)) for row in torch.nn.functional.normalize(sums).tolist()]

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


def _packed_tags(model: PackedDeberta, prompts: Sequence[Prompt], readout: Tagging) -> Iterator[Judgment]:
    tagger = load_tagger(readout, "cpu")
    for pack in packs(prompts):
        scores = tagger(tagger.chosen(model.states(pack)))
        yield from (Judgment(tuple(row.tolist())) for row in scores.split(lengths_of(pack)))


def _label_judgments(logits: torch.Tensor, readout: Labels) -> list[Judgment]:
    return [Judgment(tuple(row)) for row in logits[:, -1].float().log_softmax(-1)[:, list(readout.ids)].tolist()]
