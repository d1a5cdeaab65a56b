"""Tiny random-weight models with the real architectures and real tokenizers."""

import safetensors.torch
import torch
import transformers as hf

from farm.cluster.hardware import GIB, Device
from farm.config.committees import AssessorConfig
from farm.engines.checkpoints.hub import fetch
from farm.judging.models import resolve_model

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FLAN = "google/flan-t5-base", "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"
DEBERTA = "cross-encoder/nli-deberta-v3-small", "fa2804872c3b4bd748f38c0185cc85775361e735"
BART = "facebook/bart-large-mnli", "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce"
CPU = [Device("CPU", "cpu", 16 * GIB, 16 * GIB, 2, engines=("vllm", "torch"), int8=True)]

# The default weights are so small that every prompt would get the same answer.
_CHAT = {
    "vocab_size": 49152,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
_LONGROPE = {
    "max_position_embeddings": 2048,
    "original_max_position_embeddings": 512,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 10000.0,
        "short_factor": [1.0 + at / 100 for at in range(32)],
        "long_factor": [2.0 + at for at in range(32)],
    },
}
_GRANITE = {"embedding_multiplier": 12, "residual_multiplier": 0.22, "attention_multiplier": 0.1, "logits_scaling": 8}
_SEEING = {
    "text_config": _CHAT | {"head_dim": 64},
    "vision_config": {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
}
_NLI = {"id2label": {0: "contradiction", 1: "neutral", 2: "entailment"}}
_SMALL_BART = {f"{side}_{size}": n for side in ("encoder", "decoder") for size, n in (("layers", 1), ("ffn_dim", 32))}
_SMALL_DEBERTA = {"hidden_size": 48, "pooler_hidden_size": 48, "intermediate_size": 32, "num_hidden_layers": 1}
_RELATIVE = {
    "relative_attention": True,
    "share_att_key": True,
    "position_buckets": 16,
    "pos_att_type": ["c2p", "p2c"],
    "position_biased_input": False,
}
_RECIPES = {
    "llama": (SMOLLM, lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**_CHAT, tie_word_embeddings=True))),
    "qwen2": (SMOLLM, lambda: hf.Qwen2ForCausalLM(hf.Qwen2Config(**_CHAT | {"num_key_value_heads": 1}))),
    "olmo2": (SMOLLM, lambda: hf.Olmo2ForCausalLM(hf.Olmo2Config(**_CHAT))),
    "stablelm": (SMOLLM, lambda: hf.StableLmForCausalLM(hf.StableLmConfig(**_CHAT, use_qkv_bias=True))),
    "phi3": (SMOLLM, lambda: hf.Phi3ForCausalLM(hf.Phi3Config(**_CHAT | _LONGROPE))),
    "granite": (SMOLLM, lambda: hf.GraniteForCausalLM(hf.GraniteConfig(**_CHAT, **_GRANITE))),
    "mixtral": (SMOLLM, lambda: hf.MixtralForCausalLM(hf.MixtralConfig(**_CHAT, num_local_experts=4))),
    "gemma3": (SMOLLM, lambda: hf.Gemma3ForConditionalGeneration(hf.Gemma3Config(**_SEEING))),
    "t5": (
        FLAN,
        lambda: hf.T5ForConditionalGeneration(
            hf.T5Config(d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
        ),
    ),
    "bart": (
        BART,
        lambda: hf.BartForSequenceClassification(hf.BartConfig(d_model=32, init_std=0.3, **_SMALL_BART, **_NLI)),
    ),
    "deberta-v3": (
        DEBERTA,
        lambda: hf.DebertaV2ForSequenceClassification(
            hf.DebertaV2Config(num_attention_heads=2, initializer_range=0.3, **_SMALL_DEBERTA, **_RELATIVE, **_NLI)
        ),
    ),
    "deberta": (
        DEBERTA,
        lambda: hf.DebertaV2ForSequenceClassification(
            hf.DebertaV2Config(num_attention_heads=2, initializer_range=0.3, **_SMALL_DEBERTA, **_NLI)
        ),
    ),
}
ARCHITECTURES = ["llama", "qwen2", "olmo2", "stablelm", "phi3"]


class Twins:
    def __init__(self, root):
        self._root = root

    def folder(self, name):
        folder = self._root / name
        if not folder.exists():
            source, build = _RECIPES[name]
            torch.manual_seed(0)
            model = build()
            if name == "qwen2":
                # As the real one ships; greedy decoding must not apply it.
                model.generation_config.repetition_penalty = 5.0
            model.save_pretrained(folder)
            hf.AutoTokenizer.from_pretrained(fetch(*source, weights=False)).save_pretrained(folder)
        return folder

    def seat(self, name, **settings):
        """A committee's entry. Random weights give the labels next to nothing of their probability."""
        return {"name": name, "family": name, "model": str(self.folder(name)), "least_label_mass": 0} | settings

    def head(self, name):
        """A random one on its first layer."""
        if not (path := self._root / f"{name}.safetensors").exists():
            torch.manual_seed(1)
            card = {"revision": (model := self.model(name)).spec.revision, "layers": "1"}
            safetensors.torch.save_file(torch.nn.Linear(2 * model.profile.width, 4).state_dict(), path, card)
        return str(path)

    def model(self, name, **settings):
        return model_of(str(self.folder(name)), **settings)


def model_of(name, revision=None, devices=CPU, **settings):
    assessor = AssessorConfig(name="test", family="test", model=name, revision=revision, **settings)
    return resolve_model(assessor, fetch(*SMOLLM, weights=False), devices)
