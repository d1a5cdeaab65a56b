"""Chat models on vLLM: batched, greedy, with prefix caching and exact label log-probabilities."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch

from farm.engines.base import (
    STEP_PROMPTS,
    STEP_TOKENS,
    DeviceBudget,
    Generation,
    Judgment,
    Labels,
    ModelSpec,
    Prompt,
    Readout,
    reply_until_stop,
)
from farm.engines.profile import read_config, read_profile

# vLLM reads these as it is imported.
os.environ.update(
    {
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        # The actor is already a process of its own; a child would outlive it.
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        # Otherwise each CPU engine pins its threads to the same cores.
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    }
)

from vllm import LLM, SamplingParams


class VllmEngine:
    def __init__(self, spec: ModelSpec, folder: Path, budget: DeviceBudget) -> None:
        profile = read_profile(folder)
        # vLLM builds a multimodal model's processor from its tokenizer, even if it is given only text.
        reading = {"language_model_only": True} if profile.is_multimodal else {"skip_tokenizer_init": True}
        divided = (
            {"tensor_parallel_size": budget.cards, "distributed_executor_backend": "mp"} if budget.cards > 1 else {}
        )
        has_plain_head = not (getattr(read_config(folder), "quantization_config", None) or {}).get("lm_head")
        self._llm = LLM(
            **reading,
            **divided,
            model=str(folder),
            dtype=spec.precision,
            max_model_len=spec.context,
            load_format="safetensors",
            trust_remote_code=False,
            enable_prefix_caching=True,
            # Keeps the model's own repetition penalty out of greedy decoding.
            generation_config="vllm",
            # In 16 bits the logits fall on a coarse grid, on which the two labels can tie.
            hf_overrides={"head_dtype": "float32"} if has_plain_head else {},
            # Start-up checks the share even when the cache size is given, so both are needed.
            gpu_memory_utilization=budget.memory_share,
            kv_cache_memory_bytes=budget.kv_cache_bytes,
            # Captured graphs, and the default batch on a large card, take more than the placement allows.
            enforce_eager=True,
            max_num_seqs=STEP_PROMPTS,
            max_num_batched_tokens=STEP_TOKENS,
        )
        # Beside a GPU, vLLM keeps torch to one thread on purpose: more would only contend for the cores.
        if budget.device == "cpu":
            torch.set_num_threads(budget.threads)

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]:
        if not isinstance(readout, Labels | Generation):
            raise TypeError("vLLM gives only labels and replies")
        if isinstance(readout, Labels):
            settings = {"max_tokens": 1, "logprob_token_ids": list(readout.ids)}
        else:
            settings = {"max_tokens": readout.max_new_tokens, "stop_token_ids": list(readout.stop_ids)}
        results = self._llm.generate(
            [{"prompt_token_ids": list(prompt.token_ids)} for prompt in prompts],
            SamplingParams(temperature=0, detokenize=False, **settings),
            use_tqdm=False,
        )
        replies = [result.outputs[0] for result in results]
        if isinstance(readout, Labels):
            return [Judgment(tuple(reply.logprobs[0][at].logprob for at in readout.ids)) for reply in replies]
        return [reply_until_stop(reply.token_ids, readout) for reply in replies]
