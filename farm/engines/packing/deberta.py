"""DeBERTa-v3 on packed prompts."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from farm.engines.base import Prompt
from farm.engines.packing.encoder import by_head, lengths_of, packs, starts_of

# A few tokens need little more than half of the distances that a whole prompt does.
_BLOCK = 128


class PackedDeberta:
    @staticmethod
    def suits(config: Any) -> bool:
        return bool(
            config.model_type == "deberta-v2"
            and config.relative_attention
            and getattr(config, "share_att_key", False)
            and getattr(config, "position_buckets", 0) > 0
            and set(config.pos_att_type or ()) == {"c2p", "p2c"}
            and not getattr(config, "conv_kernel_size", 0)
        )

    @torch.inference_mode()
    def __init__(self, model: Any, attention: torch.dtype | None = None) -> None:
        self._model, self._encoder = model, model.base_model.encoder
        self._dtype = attention or model.base_model.dtype
        attentions = [layer.attention.self for layer in self._encoder.layer]
        self._heads: int = attentions[0].num_attention_heads
        self._scale: float = (3 * attentions[0].attention_head_size) ** -0.5
        # No prompt changes these, though transformers projects them again for each.
        positions = self._encoder.get_rel_embedding()
        self._positions = [
            [self._by_head(project(positions) * self._scale) for project in (each.key_proj, each.query_proj)]
            for each in attentions
        ]

    def logits(self, prompts: Sequence[Prompt]) -> torch.Tensor:
        firsts = []
        for pack in packs(prompts):
            *_, first = self.states(pack, ends_on_first_tokens=True)
            firsts.append(first)
        logits: torch.Tensor = self._model.classifier(self._model.pooler(torch.cat(firsts)[:, None]))
        return logits

    def states(self, pack: Sequence[Prompt], *, ends_on_first_tokens: bool = False) -> Iterator[torch.Tensor]:
        """Each layer's output, computed when it is asked for."""
        lengths = lengths_of(pack)
        hidden = torch.cat([self._embedded(prompt) for prompt in pack])
        buckets = self._buckets(max(lengths))
        for layer, (keys, queries) in zip(self._encoder.layer, self._positions, strict=True):
            attention, asking = layer.attention.self, hidden
            if ends_on_first_tokens and layer is self._encoder.layer[-1]:
                asking = hidden[starts_of(lengths)]
            query = self._by_head(attention.query_proj(asking))
            key, value = self._by_head(attention.key_proj(hidden)), self._by_head(attention.value_proj(hidden))
            tables = keys.index_select(1, buckets.flip(0)), queries.index_select(1, buckets)
            split = query.split(lengths if asking is hidden else 1, 1), key.split(lengths, 1), value.split(lengths, 1)
            mixed = torch.cat([self._attend(*tables, *prompt) for prompt in zip(*split, strict=True)])
            hidden = layer.attention.output(mixed.flatten(1).to(hidden.dtype), asking)
            hidden = layer.output(layer.intermediate(hidden), hidden)
            yield hidden

    def last_states(self, pack: Sequence[Prompt]) -> Sequence[torch.Tensor]:
        """For each prompt."""
        states: Sequence[torch.Tensor] = deque(self.states(pack), maxlen=1)[0].split(lengths_of(pack))
        return states

    def _by_head(self, rows: torch.Tensor) -> torch.Tensor:
        return by_head(rows.to(self._dtype), self._heads)

    def _attend(
        self, keys: torch.Tensor, queries: torch.Tensor, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        """`keys` and `queries` are those of the relative positions."""
        scores = torch.bmm(key, (query * self._scale).mT)
        _add_by_distance(scores, key, queries)
        _add_by_distance(scores := scores.mT.contiguous(), query, keys)
        return torch.bmm(scores.softmax(-1), value).transpose(0, 1)

    def _embedded(self, prompt: Prompt) -> torch.Tensor:
        segments = torch.tensor([prompt.segment_ids]) if prompt.segment_ids else None
        embedded: torch.Tensor = self._model.base_model.embeddings(torch.tensor([prompt.token_ids]), segments)
        return embedded[0]

    def _buckets(self, longest: int) -> torch.Tensor:
        """For each distance from a key to its query, in rising order."""
        span, distances = self._encoder.position_buckets, torch.arange(1 - longest, longest)
        buckets: torch.Tensor = make_log_bucket_position(distances, span, self._encoder.max_relative_positions)
        return buckets.long().add(span).clamp(0, 2 * span - 1)


def _add_by_distance(scores: torch.Tensor, tokens: torch.Tensor, table: torch.Tensor) -> None:
    """To score i, j, token i times the table's row j - i from its middle. Shifting a product's rows saves a gather."""
    columns = scores.shape[2]
    for start in range(0, tokens.shape[1], _BLOCK):
        block, middle = tokens[:, start : start + _BLOCK], table.shape[1] // 2 - start
        heads, rows = block.shape[:2]
        product = torch.bmm(block, table[:, middle - rows + 1 : middle + columns].mT)
        width = product.shape[2]
        shifted = product.as_strided((heads, rows, columns), (rows * width, width - 1, 1), rows - 1)
        scores[:, start : start + rows] += shifted
