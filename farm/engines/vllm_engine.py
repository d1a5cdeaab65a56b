"""Causal models on vLLM: read through a head, by exact label log-probabilities, or by a greedy reply."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from farm.engines.base import (
    Adapter,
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
from farm.engines.checkpoints.checking import check_weights
from farm.engines.checkpoints.cutting import cut_checkpoint
from farm.engines.checkpoints.profile import read_config, read_profile
from farm.engines.head import SentenceReader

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
        # Nothing is sampled, so this sampler's kernels need not be built as the engine starts.
        "VLLM_USE_FLASHINFER_SAMPLER": "0",
    }
)

from vllm import LLM, PoolingParams, SamplingParams
from vllm.config import PoolerConfig
from vllm.model_executor.layers.pooler.tokwise import TokenPoolerHead

_EVERY_TOKEN = "token_embed"


class _HeadInPooler(TokenPoolerHead):  # type: ignore[misc]
    """Reads each prompt's states where they are. vLLM would copy them all to the host, at megabytes a prompt."""

    def __init__(self, adapter: Adapter | None, readout: Sentences, device: str, prompts: Sequence[Prompt]) -> None:
        super().__init__()
        self.reader, self._prompts = SentenceReader(adapter, readout, device), prompts

    def get_supported_tasks(self) -> set[str]:
        return {_EVERY_TOKEN}

    def forward_chunk(self, states: torch.Tensor | None, settings: Any) -> torch.Tensor | None:
        """There are no states until a prompt's last step. Any tensor tells vLLM that the prompt is done."""
        if states is None:
            return None
        index = settings.extra_kwargs["index"]
        self.reader.add(index, self._prompts[index], states)
        return torch.zeros(1, device="cpu")


def _put_head(given: tuple[Any, ...], model: Any) -> None:
    model.pooler.poolers_by_task[_EVERY_TOKEN].head = _HeadInPooler(*given)


def _judgments_of(model: Any) -> list[Judgment]:
    head: _HeadInPooler = model.pooler.poolers_by_task[_EVERY_TOKEN].head
    return head.reader.judgments()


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
            folder = cut_checkpoint(spec, folder)
            # A head needs the state of every token, which the prefix cache does not hold.
            pooling = PoolerConfig(task=_EVERY_TOKEN, tok_pooling_type="ALL", use_activation=False)
            task = {"runner": "pooling", "convert": "embed", "pooler_config": pooling, "enable_prefix_caching": False}
        self._llm = LLM(
            **task,
            **reading,
            **divided,
            model=str(folder),
            dtype="bfloat16" if spec.precision == "fp8" else spec.precision,
            quantization="fp8_per_channel" if spec.precision == "fp8" else None,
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
            # On a CPU, compiling takes minutes.
            enforce_eager=budget.device != "cuda",
            # A large prefill gains from fused kernels, and not from captured graphs, which would only take memory.
            compilation_config={"cudagraph_mode": "NONE"},
            max_num_seqs=budget.step.prompts,
            max_num_batched_tokens=budget.step.tokens,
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
        self._llm.apply_model(partial(_put_head, (self._adapter, readout, self._device, prompts)))
        settings = [PoolingParams(extra_kwargs={"index": index}) for index in range(len(prompts))]
        self._llm.encode(_requests(prompts), settings, pooling_task=_EVERY_TOKEN, use_tqdm=False)
        judgments: list[Judgment] = self._llm.apply_model(_judgments_of)[0]
        return judgments


def _requests(prompts: Sequence[Prompt]) -> list[dict[str, list[int]]]:
    return [{"prompt_token_ids": list(prompt.token_ids)} for prompt in prompts]
