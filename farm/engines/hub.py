"""Model files, from a folder or from the Hugging Face hub. Never code, and never pickles."""

from pathlib import Path
from typing import Any

from blake3 import blake3
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from evidence_store.hashing import digest
from farm.errors import RunError

_SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.txt"]
_WEIGHTS = "model*.safetensors"


class _Progress(tqdm):
    """Stays hidden for the moment that it takes to find the files in the cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 2, "leave": False})  # type: ignore[no-untyped-call]


def fetch(model: str, revision: str | None, *, weights: bool) -> Path:
    """The folder that holds the model's config and tokenizer, and its weights if they are asked for."""
    folder = Path(model)
    if not folder.is_absolute():
        patterns = [*_SMALL_FILES, _WEIGHTS] if weights else _SMALL_FILES
        try:
            folder = Path(
                snapshot_download(
                    model,
                    revision=revision,
                    allow_patterns=patterns,
                    ignore_patterns=["*/*"],
                    tqdm_class=_Progress,
                )
            )
        # The hub client's errors share no base class.
        except Exception as error:
            raise RunError(
                f"cannot download {model} at revision {revision or 'main'}: {' '.join(str(error).split())} "
                "Check the name, the revision and the network, set HF_TOKEN for a gated model, "
                "or give a folder as `model`."
            ) from error
    if weights and not any(folder.glob(_WEIGHTS)):
        raise RunError(f"{model} has no safetensors weights, and no other kind is loaded")
    return folder


def bytes_to_download(model: str, revision: str, parameters: int) -> int:
    """Nothing for a folder. Where the hub does not list sizes, a guess from the parameters, in 32 bits."""
    if Path(model).is_absolute():
        return 0
    try:
        files = snapshot_download(
            model,
            revision=revision,
            allow_patterns=[_WEIGHTS],
            ignore_patterns=["*/*"],
            dry_run=True,
            tqdm_class=_Progress,
        )
        return sum(file.file_size or 0 for file in files if file.will_download)
    except Exception:
        return 0 if any(fetch(model, revision, weights=False).glob(_WEIGHTS)) else 4 * parameters


def model_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in (*_SMALL_FILES, _WEIGHTS) for path in folder.glob(pattern))


def pinned_revision(model: str, folder: Path) -> str:
    """A name for exactly these files, even where the committee file gave a branch or nothing."""
    if not Path(model).is_absolute():
        return folder.name
    hashes = ((path.name, blake3(max_threads=blake3.AUTO).update_mmap(path)) for path in model_files(folder))
    contents = [(name, hashed.digest()) for name, hashed in hashes]
    return digest("astral/model-folder", contents).hex()
