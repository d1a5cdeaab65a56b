"""A copy of a checkpoint without the layers above a head.

It is cut as it is downloaded, so that those layers never are. vLLM loads whatever a checkpoint holds, and so it is
given a cut copy even of one that is here whole.
"""

import json
import math
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from farm.engines.base import ModelSpec
from farm.engines.checkpoints import hub
from farm.engines.checkpoints.profile import read_config
from farm.engines.checkpoints.weights import INDEX, ONE_FILE, listed_files, weight_files
from farm.errors import RunError

Read = Callable[[str, int, int], bytes]
"""Gives the bytes of a checkpoint's file, from a start up to an end."""

_LAYER = re.compile(r"(?:^|\.)(?:layers?|h)\.(\d+)\.")
_OTHER_SENSE = re.compile("vis(ion|ual)|audio")
_UNFINISHED = ".unfinished"
_PIECE_BYTES, _PIECES_AT_ONCE = 2**25, 8
# The format's own limit.
_MOST_HEADER_BYTES = 10**8


class _Span(NamedTuple):
    file: str
    start: int
    end: int


def weights_folder(spec: ModelSpec) -> Path:
    """With the config, the tokenizer and all the weights that this model runs on."""
    if (found := _cut_on_the_way(spec)) is None:
        return hub.fetch(spec.model, spec.revision, weights=True, pickled=spec.is_pickled)
    small, cut = found
    return _make(cut, spec, small, listed_files(small), partial(hub.read_range, spec.model, spec.revision))


def bytes_to_download(spec: ModelSpec, guess: int) -> int:
    """`guess` serves where the hub does not list sizes."""
    if (found := _cut_on_the_way(spec)) is None:
        return hub.bytes_to_download(spec.model, spec.revision, guess, pickled=spec.is_pickled)
    small, cut = found
    if cut.exists():
        return 0
    header, spans = _layout(spec, listed_files(small), partial(hub.read_range, spec.model, spec.revision))
    return len(header) + sum(end - start for _, start, end in spans) - _size(cut.with_suffix(_UNFINISHED) / ONE_FILE)


def cut_checkpoint(spec: ModelSpec, folder: Path) -> Path:
    """Of the weights in this folder, unless they came cut."""

    def read(name: str, start: int, end: int) -> bytes:
        with (folder / name).open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    if folder.name == _name(spec):
        return folder
    return _make(hub.own_folder() / _name(spec), spec, folder, [path.name for path in weight_files(folder)], read)


def _cut_on_the_way(spec: ModelSpec) -> tuple[Path, Path] | None:
    """The folder of its small files, and that of its cut. None for a model that is here whole, or has to come whole."""
    if spec.adapter is None or spec.is_pickled or Path(spec.model).is_absolute():
        return None
    small = hub.fetch(spec.model, spec.revision, weights=False)
    # In the model's own folder of the hub's cache, so that it is on the disk meant for it, and is deleted with it.
    cut, names = small.parents[1] / "cuts" / _name(spec), listed_files(small)
    # A model with two stacks of layers is cut short in only one of them.
    is_whole = all((small / name).exists() for name in names) or read_config(small).is_encoder_decoder
    is_cut = cut.exists() or (not is_whole and hub.serves_ranges(spec.model, spec.revision, names[0]))
    return (small, cut) if is_cut else None


def _layers(spec: ModelSpec) -> int:
    assert spec.adapter is not None
    return spec.adapter.layers


def _name(spec: ModelSpec) -> str:
    return f"{spec.revision}-{_layers(spec)}-layers"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _make(cut: Path, spec: ModelSpec, small: Path, names: Sequence[str], read: Read) -> Path:
    """It is made once on each machine, and appears whole or not at all. If it is interrupted, it goes on from there."""
    if cut.exists():
        return cut
    cut.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cut.with_suffix(".lock")):
        if not cut.exists():
            (made := cut.with_suffix(_UNFINISHED)).mkdir(exist_ok=True)
            for path in (path for path in hub.small_files(small) if path.name != INDEX):
                shutil.copyfile(path, made / path.name)
            read_config(small, _layers(spec)).save_pretrained(made)
            _write(made / ONE_FILE, *_layout(spec, names, read), read, spec.model)
            made.rename(cut)
    return cut


def _is_read(name: str, layers: int) -> bool:
    if (found := _LAYER.search(name)) is None or _OTHER_SENSE.search(name):
        return "lm_head" not in name.split(".")
    return int(found[1]) < layers


def _layout(spec: ModelSpec, names: Sequence[str], read: Read) -> tuple[bytes, list[_Span]]:
    """The header of one safetensors file with the tensors that are read, and where the rest of it comes from."""
    try:
        kept = [each for name in names for each in _tensors(name, read) if _is_read(each[0], _layers(spec))]
        # The widest types come first, so that every tensor is aligned.
        kept.sort(key=lambda each: (each[2].start - each[2].end) // max(1, math.prod(each[1]["shape"])))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RunError(f"the checkpoint {spec.model} is refused, since a file of it is damaged: {error}") from error
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    spans, size = list[_Span](), 0
    for name, entry, span in kept:
        header[name] = entry | {"data_offsets": [size, size := size + span.end - span.start]}
        is_next = bool(spans) and (spans[-1].file, spans[-1].end) == (span.file, span.start)
        spans.append(spans.pop()._replace(end=span.end) if is_next else span)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text, spans


def _tensors(file: str, read: Read) -> list[tuple[str, dict[str, Any], _Span]]:
    """In the order in which they are stored."""
    if (first := 8 + int.from_bytes(read(file, 0, 8), "little")) > _MOST_HEADER_BYTES:
        raise ValueError(f"{file} has no header")
    entries = {name: entry for name, entry in json.loads(read(file, 8, first)).items() if name != "__metadata__"}
    spans = {name: _Span(file, *(first + at for at in entry["data_offsets"])) for name, entry in entries.items()}
    return [(name, entries[name], spans[name]) for name in sorted(spans, key=spans.__getitem__)]


def _pieces(spans: Sequence[_Span], skipped: int) -> Iterator[_Span]:
    for file, start, end in spans:
        yield from (_Span(file, at, min(at + _PIECE_BYTES, end)) for at in range(start + skipped, end, _PIECE_BYTES))
        skipped = max(0, skipped - (end - start))


def _write(path: Path, header: bytes, spans: Sequence[_Span], read: Read, model: str) -> None:
    with path.open("a+b") as file, ThreadPoolExecutor(_PIECES_AT_ONCE) as threads:
        file.seek(0)
        if file.read(len(header)) != header:
            file.truncate(0)
            file.write(header)
            file.flush()
        pieces = list(_pieces(spans, _size(path) - len(header)))
        with hub.byte_counter(model, sum(end - start for _, start, end in pieces)) as counter:
            for at in range(0, len(pieces), _PIECES_AT_ONCE):
                for data in threads.map(lambda piece: read(*piece), pieces[at : at + _PIECES_AT_ONCE]):
                    counter.update(file.write(data))
