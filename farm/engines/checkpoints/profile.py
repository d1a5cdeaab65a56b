"""What can be known of a model from its config, without its weights."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from farm.engines.base import ModelKind
from farm.engines.checkpoints.weights import stored_bytes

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
    active_parameters: int
    """Those that each token is multiplied by, which is what its work goes with."""
    layers: int = 0
    """Of the whole model, even where it is cut short."""
    width: int = 0
    activations_per_token: int = 0
    vocabulary: int = 0
    heads: int = 1
    kv_heads: int = 1
    quantisation: str | None = None
    stored_bytes: int = 0
    is_multimodal: bool = False


def auto_class(config: Any, kind: ModelKind) -> Any:
    """A checkpoint that also sees is loaded as what it is, and given only text."""
    return transformers.AutoModelForImageTextToText if kind == "chat" and _sees(config) else AUTO_CLASSES[kind]


def _sees(config: Any) -> bool:
    return getattr(config, "vision_config", None) is not None


def skeleton_of(config: Any, kind: ModelKind) -> Any:
    with torch.device("meta"):
        return auto_class(config, kind).from_config(config, trust_remote_code=False)


def read_config(folder: Path, layers: int | None = None) -> Any:
    """With `layers`, that of the model cut short."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if layers is not None:
        text = config.get_text_config()
        for name in ("layer_types", "no_rope_layers"):
            if isinstance(listed := vars(text).get(name), list):
                setattr(text, name, listed[:layers])
        text.num_hidden_layers = layers
    return config


def read_profile(folder: Path, layers: int | None = None, *, embeds: bool = False) -> Profile:
    config = read_config(folder, layers)
    kind: ModelKind = "seq2seq" if config.is_encoder_decoder else "chat"
    if embeds:
        kind = "embedding"
    elif any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
        kind = "nli"
    skeleton, chat, text = skeleton_of(config, kind), kind == "chat", config.get_text_config()
    parameters, quantised = skeleton.num_parameters(), getattr(config, "quantization_config", None) or {}
    heads = getattr(text, "num_attention_heads", None) or 1
    return Profile(
        kind=kind,
        positions=_positions(text if chat else config),
        parameters=parameters if layers is None else skeleton.base_model.num_parameters(),
        head_parameters=skeleton.get_output_embeddings().weight.numel() if chat and layers is None else 0,
        layers=getattr(read_config(folder).get_text_config(), "num_hidden_layers", 0),
        width=getattr(text, "hidden_size", 0),
        kv_values_per_token=_kv_values_per_token(text) if chat else 0,
        classes=tuple(config.id2label[at].lower() for at in range(config.num_labels)) if kind == "nli" else (),
        stop_ids=_stop_ids(folder, config),
        active_parameters=_active_parameters(skeleton, text),
        activations_per_token=_activations_per_token(text) if chat else 0,
        vocabulary=text.vocab_size if chat else 0,
        heads=heads,
        kv_heads=getattr(text, "num_key_value_heads", None) or heads,
        quantisation=str(quantised.get("quant_method", "quantised")) if quantised else None,
        stored_bytes=stored_bytes(folder) or _likely_bytes(skeleton, config, quantised),
        is_multimodal=chat and _sees(config),
    )


def _active_parameters(skeleton: Any, config: Any) -> int:
    experts = next(
        filter(None, (getattr(config, key, 0) for key in ("num_local_experts", "num_experts", "n_routed_experts"))), 1
    )
    share = (getattr(config, "num_experts_per_tok", None) or experts) / experts
    used = (
        (name, each) for name, each in skeleton.named_parameters() if not re.search("embed|lm_head|vis(ion|ual)", name)
    )
    return int(sum(each.numel() * (share if ".experts." in name else 1) for name, each in used))


def _activations_per_token(config: Any) -> int:
    """What a layer holds at its widest: the gate, the projection and their product, beside the residual stream."""
    wide = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    wide = max(wide) if isinstance(wide, list) else wide
    return int(3 * wide * (getattr(config, "num_experts_per_tok", None) or 1) + 4 * config.hidden_size)


def _likely_bytes(skeleton: Any, config: Any, quantised: Mapping[str, Any]) -> int:
    """For one file that is not downloaded yet. Quantisers leave the embeddings in 16 bits, and add scales."""
    parameters = int(skeleton.num_parameters())
    if not quantised:
        return parameters * (2 if "16" in str(getattr(config, "dtype", "")) else 4)
    groups = (each.get("weights", {}).get("num_bits") for each in (quantised.get("config_groups") or {}).values())
    is_4_bit = quantised.get("load_in_4bit") or "4" in str(quantised.get("quant_method"))
    bits = quantised.get("bits") or quantised.get("w_bit") or next(groups, None) or (4 if is_4_bit else 8)
    kept = sum(each.numel() for name, each in skeleton.named_parameters() if re.search("embed|lm_head", name))
    return int((parameters - kept) * (bits + 0.25) / 8 + 2 * kept)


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
