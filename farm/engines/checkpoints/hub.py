"""Model files, from a folder or from the Hugging Face hub. Never code."""

import json
import logging
import re
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from blake3 import blake3
from huggingface_hub import constants, get_hf_file_metadata, get_session, hf_hub_url, snapshot_download
from huggingface_hub.errors import GatedRepoError
from huggingface_hub.utils import build_hf_headers, http_stream_backoff  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from evidence_store.files import write_atomically
from evidence_store.hashing import digest
from farm.engines.checkpoints.weights import PICKLED_WEIGHTS, WEIGHTS
from farm.errors import RunError

_SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.txt"]
_HUB_SECONDS = 8


class _Progress(tqdm):
    """Stays hidden for the moment that it takes to find the files in the cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 2, "leave": False})  # type: ignore[no-untyped-call]


def fetch(model: str, revision: str | None, *, weights: bool, pickled: bool = False) -> Path:
    """The folder that holds the model's config and tokenizer, and its weights if they are asked for."""
    folder, pattern = Path(model), PICKLED_WEIGHTS if pickled else WEIGHTS
    if not folder.is_absolute():
        folder = _from_hub(model, revision, [*_SMALL_FILES, pattern] if weights else _SMALL_FILES)
    if weights and not any(folder.glob(pattern)):
        if pickled:
            raise RunError(f"{model} has no pytorch_model.bin; take `pickled` out of its entry")
        raise RunError(f"{model} has no safetensors weights. If it has a pytorch_model.bin, set `pickled = true`.")
    return folder


def _from_hub(model: str, revision: str | None, patterns: list[str]) -> Path:
    """A commit that was fetched whole once is never asked for again."""
    if (known := _fetched_before(model, revision, patterns)) is not None:
        return known
    options: dict[str, Any] = {"revision": revision, "allow_patterns": patterns, "ignore_patterns": ["*/*"]}
    try:
        folder = Path(snapshot_download(model, **options, local_files_only=not _hub_answers(), tqdm_class=_Progress))
    except GatedRepoError as error:
        raise RunError(gated_message(model)) from error
    # The hub client's errors share no base class.
    except Exception as error:
        cause = (
            " ".join(str(error).split()) if _hub_answers() else "it is not in the cache, and the hub is out of reach."
        )
        raise RunError(
            f"cannot download {model} at revision {revision or 'main'}: {cause} "
            "Check the name, the revision and the network, set HF_TOKEN for a gated model, "
            "or give a folder as `model`."
        ) from error
    if _hub_answers():
        names = [path.name for pattern in patterns for path in folder.glob(pattern)]
        # A cache that many users share may be read-only.
        with suppress(OSError):
            write_atomically(_receipt(model, folder.name, patterns), json.dumps([str(folder), names]).encode())
    return folder


def own_folder() -> Path:
    return Path(constants.HF_ASSETS_CACHE, "astral-farm")


def _receipt(model: str, revision: str | None, patterns: list[str]) -> Path:
    name = digest("astral/fetched", (str(constants.HF_HUB_CACHE), model, revision, patterns)).hex()[:32]
    return own_folder() / name


def _fetched_before(model: str, revision: str | None, patterns: list[str]) -> Path | None:
    with suppress(OSError, ValueError):
        folder, names = json.loads(_receipt(model, revision, patterns).read_bytes())
        if re.fullmatch("[0-9a-f]{40}", revision or "") and all(Path(folder, name).exists() for name in names):
            return Path(folder)
    return None


@cache
def _hub_answers() -> bool:
    """The hub's client would wait minutes for each file."""
    if constants.HF_HUB_OFFLINE:
        return False
    try:
        # The client that downloads, so that the same certificates and proxies apply.
        get_session().head(constants.ENDPOINT, timeout=_HUB_SECONDS, follow_redirects=False)
    # Which HTTP library that client is built on depends on its release.
    except Exception:
        logging.getLogger("astral").warning(
            "Warning: %s does not answer, so only cached models are used.", constants.ENDPOINT
        )
        return False
    return True


def serves_ranges(model: str, revision: str, name: str) -> bool:
    """Whether a part of this file can be had. If not, fetching the whole of it will work, or say why."""
    with suppress(RunError):
        return _hub_answers() and bool(read_range(model, revision, name, 0, 8))
    return False


def read_range(model: str, revision: str, name: str, start: int, end: int) -> bytes:
    url, headers = hf_hub_url(model, name, revision=revision), build_hf_headers()
    headers |= {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    failure = f"cannot download {name} of {model}"
    try:
        with http_stream_backoff("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as reply:
            # A mirror that knows no ranges sends the whole file, which is not read.
            status = reply.status_code
            data: bytes = reply.read() if status == HTTPStatus.PARTIAL_CONTENT else b""
    except Exception as error:
        raise RunError(f"{failure}: {error}. Give the same command again to go on.") from error
    if len(data) != end - start:
        raise RunError(f"{failure}: the hub answered {status}, with {len(data):,} of {end - start:,} bytes")
    return data


def byte_counter(model: str, total: int) -> Any:
    return _Progress(desc=model, total=total, unit="B", unit_scale=True)


def gated_message(model: str) -> str:
    return (
        f"{model} is gated: accept its terms at {constants.ENDPOINT}/{model}, and set HF_TOKEN or run `hf auth login`"
    )


def is_gated(model: str, revision: str | None) -> bool:
    """Whether this user may not download it. Any other fault shows when it is fetched."""
    if _fetched_before(model, revision, _SMALL_FILES) or not _hub_answers():
        return False
    try:
        get_hf_file_metadata(hf_hub_url(model, "config.json", revision=revision), timeout=_HUB_SECONDS)
    except Exception as error:
        return isinstance(error, GatedRepoError)
    return False


def bytes_to_download(model: str, revision: str, guess: int, *, pickled: bool = False) -> int:
    """Nothing for a folder. `guess` serves where the hub does not list sizes."""
    pattern = PICKLED_WEIGHTS if pickled else WEIGHTS
    if Path(model).is_absolute() or _fetched_before(model, revision, [*_SMALL_FILES, pattern]):
        return 0
    options: dict[str, Any] = {"revision": revision, "allow_patterns": [pattern], "ignore_patterns": ["*/*"]}
    with suppress(Exception):
        if _hub_answers():
            files = snapshot_download(model, **options, dry_run=True, tqdm_class=_Progress)
            return sum(file.file_size or 0 for file in files if file.will_download)
    return 0 if any(fetch(model, revision, weights=False).glob(pattern)) else guess


def _weights_pattern(folder: Path) -> str:
    return WEIGHTS if any(folder.glob(WEIGHTS)) else PICKLED_WEIGHTS


def small_files(folder: Path) -> list[Path]:
    return [path for pattern in _SMALL_FILES for path in folder.glob(pattern)]


def model_files(folder: Path) -> list[Path]:
    return sorted([*small_files(folder), *folder.glob(_weights_pattern(folder))])


def pinned_revision(model: str, folder: Path) -> str:
    """A name for exactly these files, even where the committee file gave a branch or nothing."""
    if not Path(model).is_absolute():
        return folder.name
    hashes = ((path.name, blake3(max_threads=blake3.AUTO).update_mmap(path)) for path in model_files(folder))
    contents = [(name, hashed.digest()) for name, hashed in hashes]
    return digest("astral/model-folder", contents).hex()
