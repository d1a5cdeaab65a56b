"""The files that hold a model's weights."""

import json
from contextlib import suppress
from pathlib import Path

WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"


def weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(WEIGHTS))


def stored_bytes(folder: Path) -> int | None:
    """Of the weights. Before they are downloaded, a sharded checkpoint's index still says."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads((folder / "model.safetensors.index.json").read_bytes())["metadata"]["total_size"])
    return sum(path.stat().st_size for path in weight_files(folder)) or None
