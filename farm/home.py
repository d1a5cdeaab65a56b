"""Where keys, vote logs and the judgment cache live."""

import os
from pathlib import Path

from platformdirs import user_data_path


def astral_home() -> Path:
    home = Path(os.environ.get("ASTRAL_HOME") or user_data_path("astral-farm")).expanduser().absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home
