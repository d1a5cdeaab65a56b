"""Where keys, vote logs and the judgment cache live."""

import os
import stat
from functools import cache
from pathlib import Path

from platformdirs import user_data_path


@cache
def _default_home() -> Path:
    """Looked up once, since HOME points elsewhere while another thread starts Ray."""
    return user_data_path("astral-farm")


def astral_home() -> Path:
    home = Path(os.environ.get("ASTRAL_HOME") or _default_home()).expanduser().absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _closed_to_others(home)


def private_folder(home: Path, name: str) -> Path:
    """For clients' text. The home itself may belong to another user, as a mounted volume does."""
    (home / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return _closed_to_others(home / name)


def _closed_to_others(folder: Path) -> Path:
    """One that was made beforehand may be open to every user. A sticky one, such as /tmp, is meant to be."""
    status = folder.stat()
    if status.st_mode & 0o077 and status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:
        folder.chmod(stat.S_IMODE(status.st_mode) & ~0o077)
    return folder
