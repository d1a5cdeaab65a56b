"""Each way of running a model that is compared. Loading and one first prompt are left out of every time."""

from collections.abc import Sequence
from typing import Any

from farm.bench.ratios import Times, measured
from farm.engines.base import DeviceBudget, Judgment, Labels, ModelSpec, Prompt, Readout, Sentences
from farm.engines.registry import load_engine, model_folder

Timed = tuple[list[Judgment], Times]


def on_engine(spec: ModelSpec, budget: DeviceBudget, prompts: Sequence[Prompt], readout: Readout) -> Timed:
    """All prompts in one call. On vLLM, that is a bare `LLM.generate`."""
    engine = load_engine(spec, budget)
    # A chat model gets it backwards, so that it leaves nothing in a prefix cache.
    engine.run(
        [prompts[0]._replace(token_ids=prompts[0].token_ids[::-1]) if spec.kind == "chat" else prompts[0]], readout
    )
    return measured(lambda: engine.run(prompts, readout))


def on_transformers(spec: ModelSpec, budget: DeviceBudget, prompts: Sequence[Prompt], readout: Readout) -> Timed:
    """Plain transformers, one prompt at a time."""
    import torch

    from farm.engines.checkpoints.profile import auto_class, read_config
    from farm.engines.head import SentenceReader
    from farm.engines.torch_engine import dtype_of

    torch.set_num_threads(budget.threads)
    dtype = torch.float32 if budget.device == "cpu" else dtype_of(spec)
    folder = model_folder(spec)
    options = {"dtype": dtype, "use_safetensors": not spec.is_pickled, "trust_remote_code": False}
    # A head is part of the member, so its layers are cut here too, and are not counted as the engine's gain.
    config = read_config(folder, spec.adapter.layers if spec.adapter else None)
    loader = auto_class(config, "embedding" if spec.adapter else spec.kind)
    model = loader.from_pretrained(folder, config=config, **options).to(budget.device)

    @torch.inference_mode()
    def answer(prompt: Prompt) -> Judgment:
        given = {"input_ids": prompt.token_ids, "token_type_ids": prompt.segment_ids}
        inputs: dict[str, Any] = {k: torch.tensor([ids], device=budget.device) for k, ids in given.items() if ids}
        if isinstance(readout, Sentences):
            reader = SentenceReader(spec.adapter, readout, budget.device)
            reader.add(0, prompt, model(**inputs).last_hidden_state[0])
            return reader.judgments()[0]
        assert isinstance(readout, Labels)
        if spec.kind == "seq2seq":
            inputs["decoder_input_ids"] = torch.full_like(
                inputs["input_ids"][:, :1], model.config.decoder_start_token_id
            )
        logits = model(**inputs).logits[0]
        return Judgment(
            tuple((logits if spec.kind == "nli" else logits[-1]).log_softmax(-1)[list(readout.ids)].tolist())
        )

    answer(min(prompts, key=lambda prompt: len(prompt.token_ids)))
    return measured(lambda: list(map(answer, prompts)))
