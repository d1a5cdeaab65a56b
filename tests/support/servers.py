"""Real `astral serve` processes on loopback, each with a home of its own."""

import os
import socket
import sqlite3
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import httpx
import tomli_w

from farm.config.policies import load_policy
from tests.support.cli import ASTRAL, astral

TOKEN = "a token for tests"
QUICK = {"delta_ms": 250, "processing_ms": 2500, "window_step_ms": 1, "window_cap_ms": 3000, "arbitration_ms": 30_000}


def quick_policy(path):
    policy = load_policy("default").model_dump(exclude_none=True)
    policy["rules"] |= QUICK
    policy["inference"]["calibrated"] = False
    del policy["inference"]["screen"]
    Path(path).write_text(tomli_w.dumps(policy))
    return Path(path)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    def __init__(self, home, committee, policy):
        self.home, self.process = Path(home).absolute(), None
        self.log = self.home.with_suffix(".log")
        self.options = "--committee", Path(committee).absolute(), "--policy", Path(policy).absolute()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def astral(self, *arguments):
        """As its operator."""
        with mock.patch.dict(os.environ, ASTRAL_HOME=str(self.home)):
            return astral(*arguments)

    def start(self, *options, token=TOKEN):
        command = [ASTRAL, "serve", *self.options, "--port", str(self.port), *options]
        with self.log.open("w") as log:
            environment = os.environ | {"ASTRAL_HOME": str(self.home), "ASTRAL_TOKEN": token}
            self.process = subprocess.Popen(command, env=environment, stderr=log)
        return self

    def ready(self, seconds=120):
        wait_for(lambda: "Serving on" in self.log.read_text() or self.process.poll() is not None, seconds)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def client(self, token=TOKEN, **options):
        return httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=120, **options)


def signed_ballots(server):
    with suppress(sqlite3.OperationalError):
        logs = map(sqlite3.connect, server.home.glob("hearings/*/votes.sqlite"))
        return sum(log.execute("SELECT count(*) FROM entries WHERE ballot_height > 0").fetchone()[0] for log in logs)
    return 0


@contextmanager
def running(*servers):
    try:
        yield servers
    finally:
        for server in servers:
            server.kill()
