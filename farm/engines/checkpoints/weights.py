"""The files that hold a model's weights."""

import json
from contextlib import suppress
from pathlib import Path

WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"
ONE_FILE, INDEX = "model.safetensors", "model.safetensors.index.json"


def weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(WEIGHTS))


def listed_files(folder: Path) -> list[str]:
    """The names of all its weights' files, which a checkpoint's index gives before they are downloaded."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        return sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values())) or [ONE_FILE]
    return [ONE_FILE]


def stored_bytes(folder: Path) -> int | None:
    """Of the weights. Before they are downloaded, a sharded checkpoint's index still says."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads((folder / INDEX).read_bytes())["metadata"]["total_size"])
    return sum(path.stat().st_size for path in weight_files(folder)) or None
