"""A BART classifier on packed prompts."""

from collections.abc import Sequence
from typing import Any

import torch

from farm.engines.base import Prompt
from farm.engines.packed import attend, lengths_of, packs, starts_of


class PackedBart:
    @staticmethod
    def suits(config: Any) -> bool:
        return bool(config.model_type == "bart")

    def __init__(self, model: Any) -> None:
        self._model = model

    def logits(self, prompts: Sequence[Prompt]) -> torch.Tensor:
        logits: torch.Tensor = self._model.classification_head(torch.cat([self._ends(pack) for pack in packs(prompts)]))
        return logits

    def _ends(self, pack: Sequence[Prompt]) -> torch.Tensor:
        """The decoder's output at each prompt's last token, which the tokenizer makes the end of the text."""
        bart, lengths = self._model.model, lengths_of(pack)
        hidden = _embedded(bart.encoder, [prompt.token_ids for prompt in pack])
        for layer in bart.encoder.layers:
            hidden = layer.self_attn_layer_norm(hidden + _attention(layer.self_attn, hidden, hidden, lengths))
            hidden = _feed_forward(layer, hidden)
        encoded, start = hidden, bart.config.decoder_start_token_id
        hidden = _embedded(bart.decoder, [(start, *prompt.token_ids[:-1]) for prompt in pack])
        for layer in bart.decoder.layers:
            last = layer is bart.decoder.layers[-1]
            asking = hidden[starts_of(lengths) + torch.tensor(lengths) - 1] if last else hidden
            own = _attention(layer.self_attn, asking, hidden, lengths, causal=not last)
            hidden = layer.self_attn_layer_norm(asking + own)
            hidden = layer.encoder_attn_layer_norm(hidden + _attention(layer.encoder_attn, hidden, encoded, lengths))
            hidden = _feed_forward(layer, hidden)
        return hidden


def _embedded(stack: Any, rows: list[tuple[int, ...]]) -> torch.Tensor:
    tokens = stack.embed_tokens(torch.tensor([token for row in rows for token in row]))
    places = torch.cat([torch.arange(len(row)) for row in rows]) + stack.embed_positions.offset
    embedded: torch.Tensor = stack.layernorm_embedding(tokens + stack.embed_positions.weight[places])
    return embedded


def _attention(
    layer: Any, asking: torch.Tensor, hidden: torch.Tensor, lengths: list[int], *, causal: bool = False
) -> torch.Tensor:
    projected = layer.q_proj(asking), layer.k_proj(hidden), layer.v_proj(hidden)
    output: torch.Tensor = layer.out_proj(attend(projected, lengths, layer.num_heads, layer.scaling, causal=causal))
    return output


def _feed_forward(layer: Any, hidden: torch.Tensor) -> torch.Tensor:
    output: torch.Tensor = layer.final_layer_norm(hidden + layer.fc2(layer.activation_fn(layer.fc1(hidden))))
    return output
