"""The shapes of the shipped causal models, for benchmarks that need their sizes and not their weights."""

from typing import Any

import transformers as hf

# Layers, hidden size, heads, key-value heads, intermediate size and vocabulary.
SEVEN: dict[str, tuple[Any, tuple[int, ...], dict[str, Any]]] = {
    "qwen2.5-1.5b": (hf.Qwen2Config, (28, 1536, 12, 2, 8960, 151936), {"tie_word_embeddings": True}),
    "qwen2.5-3b": (hf.Qwen2Config, (36, 2048, 16, 2, 11008, 151936), {"tie_word_embeddings": True}),
    "smollm2-1.7b": (hf.LlamaConfig, (24, 2048, 32, 32, 8192, 49152), {"tie_word_embeddings": True}),
    "olmo-2-1b": (hf.Olmo2Config, (16, 2048, 16, 16, 8192, 100352), {}),
    "tinyllama-1.1b": (hf.LlamaConfig, (22, 2048, 32, 4, 5632, 32000), {}),
    "stablelm-2-1.6b": (hf.StableLmConfig, (24, 2048, 32, 32, 5632, 100352), {"use_qkv_bias": True}),
    "phi-3.5-mini": (hf.Phi3Config, (32, 3072, 32, 32, 8192, 32064), {}),
}
# The causal members of `small`, up to their heads, and SmolLM2 in the seat of its encoder.
SMALL: dict[str, tuple[Any, tuple[int, ...], dict[str, Any]]] = {
    "granite": (hf.GraniteConfig, (19, 2048, 32, 8, 8192, 49159), {"attention_multiplier": 1 / 64}),
    "smollm3": (hf.SmolLM3Config, (18, 2048, 16, 4, 11008, 128256), {}),
    "olmo": (hf.Olmo2Config, (9, 2048, 16, 16, 8192, 100352), {}),
    "smollm2": (hf.LlamaConfig, (15, 2048, 32, 32, 8192, 49152), {}),
}
_SIZES = "num_hidden_layers hidden_size num_attention_heads num_key_value_heads intermediate_size vocab_size".split()  # noqa: SIM905


def twin_config(name: str, context: int, **changed: int) -> Any:
    config, sizes, extras = (SEVEN | SMALL)[name]
    tokens = {"max_position_embeddings": context, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    return config(**dict(zip(_SIZES, sizes, strict=True)) | changed, **tokens, **extras)
