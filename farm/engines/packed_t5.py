"""T5 on packed prompts, as far as the first token of its reply."""

from collections.abc import Sequence
from typing import Any

import torch

from farm.engines.base import Prompt
from farm.engines.bfloat16 import in_tiles
from farm.engines.packed import attend, lengths_of, packs

# The rows of one bfloat16 product in the decoder, where a prompt is one row.
STEP_TILE = 32


class PackedT5:
    @staticmethod
    def suits(config: Any) -> bool:
        return bool(config.model_type == "t5" and hasattr(config, "scale_decoder_outputs"))

    @staticmethod
    def folded_layers(model: Any) -> list[torch.nn.Module]:
        """Their weights are read here as plain matrices."""
        attentions = [block.layer[1].EncDecAttention for block in model.decoder.block]
        return [layer for attention in attentions for layer in (attention.k, attention.v)]

    def __init__(self, model: Any) -> None:
        self._model = model
        self._heads: int = model.config.num_heads

    def logits(self, prompts: Sequence[Prompt]) -> torch.Tensor:
        encoded = [rows for pack in packs(prompts) for rows in self._encoded(pack)]
        decoder, config = self._model.decoder, self._model.config
        # One step's time goes on reading the weights, so all the packs take it together.
        hidden = decoder.embed_tokens(torch.full((len(prompts),), config.decoder_start_token_id or 0)).float()
        for block in decoder.block:
            own, cross, feed_forward = block.layer
            # The only token attends wholly to itself.
            hidden += own.SelfAttention.o(own.SelfAttention.v(own.layer_norm(hidden)))
            hidden += self._read(cross.EncDecAttention, cross.layer_norm(hidden), encoded)
            hidden = feed_forward(hidden)
        scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1
        logits: torch.Tensor = self._model.lm_head(decoder.final_layer_norm(hidden) * scale)
        return logits

    def _encoded(self, pack: Sequence[Prompt]) -> Sequence[torch.Tensor]:
        encoder, lengths = self._model.encoder, lengths_of(pack)
        # The residual stream grows to tens of thousands, and in 16 bits it would swallow what a layer adds.
        hidden = encoder.embed_tokens(torch.tensor([token for prompt in pack for token in prompt.token_ids])).float()
        positions = encoder.block[0].layer[0].SelfAttention.compute_bias(max(lengths), max(lengths))[0]
        # Attention would copy a slice in every layer.
        biases = {length: positions[:, :length, :length].contiguous() for length in lengths}
        for block in encoder.block:
            own, feed_forward = block.layer
            attention, normed = own.SelfAttention, own.layer_norm(hidden)
            projected = attention.q(normed), attention.k(normed), attention.v(normed)
            hidden += attention.o(attend(projected, lengths, self._heads, 1, bias=lambda _, key: biases[key.shape[1]]))
            hidden += feed_forward.DenseReluDense(feed_forward.layer_norm(hidden))
        encoded: Sequence[torch.Tensor] = encoder.final_layer_norm(hidden).split(lengths)
        return encoded

    def _read(self, attention: Any, hidden: torch.Tensor, encoded: Sequence[torch.Tensor]) -> torch.Tensor:
        """Projects the one query and its result, in place of a key and a value for every token of the prompt."""
        keys, values = (layer.weight.unflatten(0, (self._heads, -1)) for layer in (attention.k, attention.v))
        queries = _times_by_head(attention.q(hidden).unflatten(1, (self._heads, -1)), keys)
        read = [_attend_to_rows(query, rows) for query, rows in zip(queries, encoded, strict=True)]
        output: torch.Tensor = attention.o(_times_by_head(torch.stack(read), values.transpose(1, 2)).flatten(1))
        return output


def _times_by_head(rows: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    def multiply(tile: torch.Tensor) -> torch.Tensor:
        return torch.bmm(tile.transpose(0, 1), weights).transpose(0, 1).contiguous()

    return in_tiles(multiply, rows, STEP_TILE) if rows.dtype == torch.bfloat16 else multiply(rows)


def _attend_to_rows(queries: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    queries, rows = queries[None, None], rows[None, None]
    return torch.nn.functional.scaled_dot_product_attention(queries, rows, rows, scale=1)[0, 0]
