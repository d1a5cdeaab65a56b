"""What can be known of a model from its config, without its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from farm.engines.base import ModelKind

AUTO_CLASSES: dict[ModelKind, Any] = {
    "chat": transformers.AutoModelForCausalLM,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
    "nli": transformers.AutoModelForSequenceClassification,
    "embedding": transformers.AutoModel,
}


@dataclass(frozen=True)
class Profile:
    kind: ModelKind
    positions: int | None
    """The longest input that the engines run alike, if the config states one."""
    parameters: int
    head_parameters: int
    kv_values_per_token: int
    classes: tuple[str, ...]
    stop_ids: tuple[int, ...]


def read_config(folder: Path, layers: int | None = None) -> Any:
    """With `layers`, that of the model cut short. Of an encoder and a decoder, it is the decoder that is cut."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if layers is not None:
        setattr(config, "num_decoder_layers" if config.is_encoder_decoder else "num_hidden_layers", layers)
    return config


def read_profile(folder: Path, layers: int | None = None, *, embeds: bool = False) -> Profile:
    config = read_config(folder, layers)
    kind: ModelKind = "seq2seq" if config.is_encoder_decoder else "chat"
    if embeds:
        kind = "embedding"
    elif any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
        kind = "nli"
    with torch.device("meta"):
        skeleton = AUTO_CLASSES[kind].from_config(config, trust_remote_code=False)
    chat = kind == "chat"
    return Profile(
        kind=kind,
        positions=_positions(config),
        parameters=skeleton.num_parameters(),
        head_parameters=skeleton.get_output_embeddings().weight.numel() if chat else 0,
        kv_values_per_token=_kv_values_per_token(config.get_text_config()) if chat else 0,
        classes=tuple(config.id2label[at].lower() for at in range(config.num_labels)) if kind == "nli" else (),
        stop_ids=_stop_ids(folder, config),
    )


def _positions(config: Any) -> int | None:
    rope = getattr(config, "rope_parameters", None) or {}
    # Past its original length, vLLM gives a longrope model the long factors for every prompt.
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    # DeBERTa-v3 knows only the distances between tokens, and gives all long ones the same few values.
    if not getattr(config, "position_biased_input", True):
        return None
    return getattr(config, "max_position_embeddings", None)


def _kv_values_per_token(config: Any) -> int:
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * heads * head_size)


def _stop_ids(folder: Path, config: Any) -> tuple[int, ...]:
    if (folder / "generation_config.json").exists():
        config = transformers.GenerationConfig.from_pretrained(folder)
    ids = getattr(config, "eos_token_id", None)
    return (ids,) if isinstance(ids, int) else tuple(ids or ())
