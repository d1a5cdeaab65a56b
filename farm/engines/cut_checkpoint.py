"""A copy of a checkpoint without the layers above a head, since vLLM loads whatever a checkpoint holds."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
from filelock import FileLock
from platformdirs import user_cache_path

from farm.engines.profile import read_config
from farm.engines.weights import weight_files

_LAYER = re.compile(r"(?:^|\.)(?:layers|h)\.(\d+)\.")


def cut_checkpoint(folder: Path, revision: str, layers: int) -> Path:
    """It is made once on each machine, and appears whole or not at all."""
    cut = user_cache_path("astral-farm") / "models" / f"{revision}-{layers}-layers"
    cut.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{cut}.lock"), TemporaryDirectory(dir=cut.parent) as scratch:
        if not cut.exists():
            read_config(folder, layers).save_pretrained(made := Path(scratch, "cut"))
            for path in weight_files(folder):
                with safetensors.safe_open(path, "pt") as file:
                    names = (name for name in file.keys() if _is_below(name, layers))  # noqa: SIM118
                    safetensors.torch.save_file({name: file.get_tensor(name) for name in names}, made / path.name)
            made.rename(cut)
    return cut


def _is_below(name: str, layers: int) -> bool:
    found = _LAYER.search(name)
    return not name.startswith("lm_head.") if found is None else int(found[1]) < layers
