"""Where keys, vote logs and the judgment cache live."""

import os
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
    return home
