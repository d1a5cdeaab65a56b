"""The files under the paths that a user gives, each with a name that shows nothing of the machine."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from farm.errors import InputError


def list_files(paths: Sequence[Path]) -> dict[str, Path]:
    """By name, in order. A file in a folder is named by its path from there."""
    found: dict[Path, tuple[Path, int]] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"the evidence {path} does not exist")
        for file in _walk(path) if path.is_dir() else [path]:
            absolute, depth = Path(os.path.abspath(file)), max(1, len(file.relative_to(path).parts))  # noqa: PTH100
            found.setdefault(Path(os.path.realpath(file)), (absolute, depth))
    # A linked folder that the user also names was read.
    named = {path.resolve() for path in paths if path.is_dir()}
    files = dict(its for place, its in found.items() if place not in named)
    while True:
        names = {file: "/".join(file.parts[-depth:]).encode(errors="replace").decode() for file, depth in files.items()}
        counts = Counter(names.values())
        clashing = [file for file, name in names.items() if counts[name] > 1 and files[file] < len(file.parts)]
        if not clashing:
            return dict(sorted((name, file) for file, name in names.items()))
        # Two files of one name are told apart by the folders above them.
        files |= {file: files[file] + 1 for file in clashing}


def _walk(folder: Path) -> Iterator[Path]:
    """Hidden files and Word's lock files are left out, and a link to a folder is listed but not followed."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read the folder {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        links = (Path(parent, name) for name in folders if Path(parent, name).is_symlink())
        yield from (link for link in links if not Path(os.path.realpath(link)).is_relative_to(folder.resolve()))
        yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))
