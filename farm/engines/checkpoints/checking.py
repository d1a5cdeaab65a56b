"""What a checkpoint's files hold. An engine would fill in missing weights at random, and the model would vote on."""

import json
import math
import re
from pathlib import Path

import safetensors

from farm.engines.base import ModelSpec, missing_weights
from farm.engines.checkpoints.profile import read_config, skeleton_of
from farm.engines.checkpoints.weights import INDEX, weight_files
from farm.errors import InputError


def check_weights(spec: ModelSpec, folder: Path) -> None:
    """It reads only the files' headers, and holds however an engine renames or a quantiser packs the tensors."""
    if spec.is_pickled:
        return
    stored = _stored_sizes(spec, folder)
    config = read_config(folder)
    wanted = {name: each.numel() for name, each in skeleton_of(config, spec.kind).named_parameters()}
    unread = "lm_head" if spec.adapter else "pooler" if spec.kind == "embedding" else None
    wanted = {name: size for name, size in wanted.items() if unread not in name.split(".")}
    is_quantised = bool(getattr(config, "quantization_config", None))
    # A quantiser stores a layer's weight under other names, so there only its module is looked for.
    found = {name.rpartition(".")[0] if is_quantised else name for name in stored}
    needed = {name.rpartition(".")[0] if is_quantised else name for name in wanted}
    kinds = set(map(_unnumbered, found))
    missing = {name for name in needed - found if _unnumbered(name) in kinds}
    # Where most names are the model's own, the rest were not renamed either, but for a mixture's experts.
    if not missing and len(needed & found) > len(needed) / 2:
        missing = {name for name in needed - found if not re.search(r"expert|moe|router|mlp\.gate\b", name)}
        missing = missing if is_quantised or sum(stored.values()) < sum(wanted.values()) else set()
    if missing or (not is_quantised and sum(stored.values()) < sum(wanted.values())):
        raise missing_weights(spec, missing or needed - found or ["parts of some tensors"])


def _unnumbered(name: str) -> str:
    return re.sub(r"\.\d+(?=\.|$)", ".#", name)


def _stored_sizes(spec: ModelSpec, folder: Path) -> dict[str, int]:
    sizes, files = dict[str, int](), weight_files(folder)
    try:
        for path in files:
            with safetensors.safe_open(path, "numpy") as file:
                sizes |= {name: math.prod(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        index = folder / INDEX
        listed = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else set()
    except (safetensors.SafetensorError, OSError, ValueError, KeyError) as error:
        raise InputError(f"the checkpoint {spec.model} is refused, since a file of it is damaged: {error}") from error
    if lost := listed - {path.name for path in files}:
        raise missing_weights(spec, lost)
    return sizes
