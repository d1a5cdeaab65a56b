"""Causal models on vLLM: read through a head, by exact label log-probabilities, or by a greedy reply."""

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
    Sentences,
    reply_until_stop,
)
from farm.engines.checkpoint import check_weights
from farm.engines.cut_checkpoint import cut_checkpoint
from farm.engines.head import SentenceReader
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
from vllm.config import PoolerConfig


class VllmEngine:
    def __init__(self, spec: ModelSpec, folder: Path, budget: DeviceBudget) -> None:
        check_weights(spec, folder)
        profile, self._device = read_profile(folder), budget.device
        # vLLM builds a multimodal model's processor from its tokenizer, even if it is given only text.
        reading: dict[str, object] = (
            {"language_model_only": True} if profile.is_multimodal else {"skip_tokenizer_init": True}
        )
        divided = (
            {"tensor_parallel_size": budget.cards, "distributed_executor_backend": "mp"} if budget.cards > 1 else {}
        )
        has_plain_head = not (getattr(read_config(folder), "quantization_config", None) or {}).get("lm_head")
        self._adapter = spec.adapter
        task: dict[str, object] = {"enable_prefix_caching": True}
        if spec.adapter is not None:
            # vLLM does not pool without a tokenizer.
            reading = reading if profile.is_multimodal else {}
            reading["tokenizer"] = str(folder)
            folder = cut_checkpoint(folder, spec.revision, spec.adapter.layers)
            # A head needs the state of every token, which the prefix cache does not hold.
            pooling = PoolerConfig(task="token_embed", tok_pooling_type="ALL", use_activation=False)
            task = {"runner": "pooling", "convert": "embed", "pooler_config": pooling, "enable_prefix_caching": False}
        self._llm = LLM(
            **task,
            **reading,
            **divided,
            model=str(folder),
            dtype=spec.precision,
            max_model_len=spec.context,
            load_format="safetensors",
            trust_remote_code=False,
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
        if isinstance(readout, Sentences):
            return self._weigh(prompts, readout)
        if not isinstance(readout, Labels | Generation):
            raise TypeError("vLLM runs only causal models")
        if isinstance(readout, Labels):
            settings = {"max_tokens": 1, "logprob_token_ids": list(readout.ids)}
        else:
            settings = {"max_tokens": readout.max_new_tokens, "stop_token_ids": list(readout.stop_ids)}
        results = self._llm.generate(
            _requests(prompts),
            SamplingParams(temperature=0, detokenize=False, **settings),
            use_tqdm=False,
        )
        replies = [result.outputs[0] for result in results]
        if isinstance(readout, Labels):
            return [Judgment(tuple(reply.logprobs[0][at].logprob for at in readout.ids)) for reply in replies]
        return [reply_until_stop(reply.token_ids, readout) for reply in replies]

    @torch.inference_mode()
    def _weigh(self, prompts: Sequence[Prompt], readout: Sentences) -> list[Judgment]:
        reader = SentenceReader(self._adapter, readout, self._device)
        results = self._llm.encode(_requests(prompts), pooling_task="token_embed", use_tqdm=False)
        for index, (prompt, result) in enumerate(zip(prompts, results, strict=True)):
            reader.add(index, prompt, result.outputs.data.to(self._device))
        return reader.judgments()


def _requests(prompts: Sequence[Prompt]) -> list[dict[str, list[int]]]:
    return [{"prompt_token_ids": list(prompt.token_ids)} for prompt in prompts]
