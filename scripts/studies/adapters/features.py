"""What each layer of a model holds where its answer is read. The `torch` engine runs it, as it does in a committee."""

from collections.abc import Iterator, Sequence

import torch

from farm.engines.base import Labels, Prompt
from farm.engines.packed import lengths_of, packs, starts_of
from farm.engines.torch_engine import TorchEngine
from scripts.studies.in_process import layer_states


@torch.inference_mode()
def features(engine: TorchEngine, kind: str, prompts: Sequence[Prompt]) -> torch.Tensor:
    """By prompt, layer and channel: what an adapter after that layer would be given."""
    return torch.cat(list((_of_classifier if kind == "nli" else _of_decoder)(engine, kind, prompts)))


def _of_classifier(engine: TorchEngine, _: str, prompts: Sequence[Prompt]) -> Iterator[torch.Tensor]:
    for pack in packs(prompts):
        yield torch.stack([hidden[starts_of(lengths_of(pack))] for hidden in layer_states(engine, pack)], 1)


def _of_decoder(engine: TorchEngine, kind: str, prompts: Sequence[Prompt]) -> Iterator[torch.Tensor]:
    model, found = engine._model, []
    if kind == "chat":
        layers, norm, together = model.model.layers, model.model.norm, 1
    else:
        layers = [block.layer[-1] for block in model.decoder.block]
        norm, together = model.decoder.final_layer_norm, 64

    def keep(_: torch.nn.Module, __: object, output: torch.Tensor) -> None:
        found.append(norm(output[:, -1] if kind == "chat" else output))

    hooks = [layer.register_forward_hook(keep) for layer in layers]
    for start in range(0, len(prompts), together):
        engine.run(prompts[start : start + together], Labels((0,)))
        yield torch.stack(found, 1)
        found.clear()
    for hook in hooks:
        hook.remove()
