"""Starts a private Ray on this machine: loopback only, no telemetry, no look-up of cloud metadata."""

import logging
import os
import secrets
import site
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from evidence_store.files import write_atomically
from farm.errors import RunError

# Prompts and judgments are small, and Ray's default would claim a third of the memory.
_OBJECT_STORE_BYTES = 256 * 2**20
# A socket's path has at most 107 bytes, and Ray adds about 70 to this folder's.
_LONGEST_TEMPORARY_PATH = 30
# Keeps the machine's other users out. Ray reads its token once in a process, so there is one for each.
_TOKEN = secrets.token_hex(32)


@contextmanager
def private_ray_environment(home: Path) -> Iterator[None]:
    """Ray processes that start in here inherit the settings. Ray itself must not be imported before."""
    from huggingface_hub.constants import HF_HOME

    # Ray asks the metadata services of three clouds where it runs, unless this file is in the home folder.
    ray_home = home / "ray"
    write_atomically(ray_home / "ray_bootstrap_config.yaml", b"{}\n")
    settings = {
        "HOME": str(ray_home),
        # These two would otherwise move with HOME.
        "HF_HOME": HF_HOME,
        "PYTHONUSERBASE": site.getuserbase(),
        # Despite its name, this is what keeps Ray on loopback on Linux.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # By default Ray runs its actors at nice 15, where any other busy program starves them.
        "RAY_worker_niceness": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    if len(os.fsencode(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR", ""))) > _LONGEST_TEMPORARY_PATH:
        settings["RAY_TMPDIR"] = f"/tmp/astral-{os.getuid()}"
        Path(settings["RAY_TMPDIR"]).mkdir(mode=0o700, exist_ok=True)
        if Path(settings["RAY_TMPDIR"]).lstat().st_uid != os.getuid():
            raise RunError(f"another user owns {settings['RAY_TMPDIR']}; set RAY_TMPDIR to a short path of your own")
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def start_embedded_ray(home: Path, *, gpus: int | None) -> "subprocess.Popen[bytes]":
    """Returns its reaper, whose input is to be closed after Ray is shut down."""
    before = set(psutil.Process().children())
    with private_ray_environment(home):
        import ray
        from ray._private.ray_constants import ENABLE_RAY_CLUSTER

        if ENABLE_RAY_CLUSTER:
            raise RunError(
                "Ray is already imported, and would listen beyond loopback. "
                "Set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it, or give a Ray address."
            )
        ray.init(
            address="local",
            num_cpus=1,
            num_gpus=gpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    raylets = (child for child in set(psutil.Process().children()) - before if child.name() == "raylet")
    agents = [str(agent.pid) for raylet in raylets for agent in raylet.children()]
    command = [sys.executable, "-m", "farm.cluster.reaper", *agents]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
