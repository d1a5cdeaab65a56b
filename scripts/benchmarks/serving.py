"""A real server under load, on loopback: the cost of a request, how clients share a model, and its memory."""

import json
import math
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx
import psutil
import tomli_w

from farm.bench.ratios import Ratio, cold_home, timed
from farm.config.committees import AssessorConfig, committee_toml
from farm.config.policies import load_policy
from farm.engines.registry import RECORDED
from farm.errors import RunError
from farm.serving.limits import MAX_QUEUED_REQUESTS
from farm.serving.tokens import Tokens
from scripts.benchmarks.protocol import verification_seconds

_PROMPT_SECONDS, _FLOODED_CLAIMS = 0.02, 200
LARGE_BYTES, _LARGE_BODIES, _CLAIMS_A_BODY = 33_000_000, 6, 40
_TRUE, _FALSE = "truthful", "invented"
_Row = dict[str, str]


class _Server(NamedTuple):
    process: psutil.Process
    clients: list[httpx.Client]


def _rows(name: str, count: int, evidence: str = "It is so.", first: int = 0) -> list[_Row]:
    """Every second claim is true, and says so. No two are alike, so that no cache answers."""
    numbers = range(first, first + count)
    return [
        {
            "id": f"{at}",
            "claim": f"Claim {name} {at} is {(_TRUE, _FALSE)[at % 2]}",
            "evidence": f"{evidence} {name} {at}",
        }
        for at in numbers
    ]


def check_verdicts(rows: Sequence[Mapping[str, str]], reply: httpx.Response) -> None:
    """A server that answers quickly and wrongly has no figure."""
    if reply.status_code != httpx.codes.OK:
        raise RunError(f"the server answered {reply.status_code}: {reply.text[:200]}")
    found = [(each["id"], each["outcome"]) for each in reply.json()["verdicts"]]
    if found != [(row["id"], "stable" if _TRUE in row["claim"] else "rejected") for row in rows]:
        raise RunError(f"the server's verdicts are lost or wrong: {found[:5]}")


def _verify(client: httpx.Client, rows: list[_Row]) -> float:
    reply, seconds = timed(partial(client.post, "/v1/verify", json={"claims": rows}))
    check_verdicts(rows, reply)
    return seconds


@contextmanager
def running_server(home: Path, seats: Sequence[AssessorConfig], clients: int) -> Iterator[_Server]:
    policy = load_policy("default").model_dump(exclude_none=True)
    policy["inference"]["calibrated"] = False
    del policy["inference"]["screen"]
    (home / "policy.toml").write_text(tomli_w.dumps(policy))
    (home / "committee.toml").write_text(committee_toml(seats))
    tokens, log = [Tokens(home).add(f"client-{number}") for number in range(clients)], home / "log"
    command = [sys.executable, "-m", "farm", "serve", "--port=0", "--committee=committee.toml", "--policy=policy.toml"]
    with log.open("w") as errors, subprocess.Popen(command, cwd=home, stderr=errors) as process:
        try:
            while not (url := log.read_text().partition("Serving on ")[2].strip()):
                if process.poll() is not None:
                    raise RunError(f"the server did not start: {log.read_text()[-500:]}")
                time.sleep(0.05)
            client = partial(httpx.Client, base_url=url, timeout=600, trust_env=False, limits=httpx.Limits())
            yield _Server(
                psutil.Process(process.pid), [client(headers={"Authorization": f"Bearer {it}"}) for it in tokens]
            )
        finally:
            process.kill()


def _recorded(home: Path, claims: int) -> list[AssessorConfig]:
    lines = (json.dumps({"id": at, "support": (0.9, 0.1)[at % 2]}) + "\n" for at in range(claims))
    (home / "votes.jsonl").write_text("".join(lines))
    return [AssessorConfig(name=f"m{s}", family=f"f{s}", engine=RECORDED, path="votes.jsonl") for s in range(4)]


def cost_of_a_request(requests: int) -> Iterator[Ratio]:
    """In the server's processor time. The first request is part of its start."""
    with cold_home() as home, running_server(home, _recorded(home, requests), 1) as server:
        _verify(server.clients[0], _rows("first", 1))
        before = sum(server.process.cpu_times()[:2])
        wait = median(_verify(server.clients[0], _rows("one", 1, first=at)) for at in range(requests))
        seconds = (sum(server.process.cpu_times()[:2]) - before) / requests
    what, note = "serving one claim, n = 4, beside the models", f"the median wait is {wait * 1000:.0f} ms"
    yield Ratio(what, "one Ed25519 verification", seconds * 1000, verification_seconds() * 1000, "ms", note)


def peak_memory(body_bytes: int) -> Iterator[Ratio]:
    words = "word " * (body_bytes // _CLAIMS_A_BODY // 5 - 30)
    with (
        cold_home() as home,
        running_server(home, _recorded(home, _CLAIMS_A_BODY), _LARGE_BODIES) as server,
        ThreadPoolExecutor(_LARGE_BODIES) as threads,
    ):
        _verify(server.clients[0], _rows("first", 1))
        idle = peak = server.process.memory_info().rss
        sent = [
            threads.submit(_verify, client, _rows(f"large{at}", _CLAIMS_A_BODY, words))
            for at, client in enumerate(server.clients)
        ]
        while not all(each.done() for each in sent):
            peak = max(peak, server.process.memory_info().rss)
            time.sleep(0.005)
        for each in sent:
            each.result()
    yield Ratio(
        f"the server, with {_LARGE_BODIES} bodies of {body_bytes / 1e6:g} MB", "idle", peak / 1e6, idle / 1e6, "MB"
    )


class _SlowModel(BaseHTTPRequestHandler):
    """An endpoint that works on one prompt at a time, so that a batch gains nothing."""

    _busy = threading.Lock()

    def do_POST(self) -> None:
        is_true = _TRUE.encode() in self.rfile.read(int(self.headers["Content-Length"]))
        with self._busy:
            time.sleep(_PROMPT_SECONDS)
        chances = zip(("Yes", "No") if is_true else ("No", "Yes"), (0.99, 0.01), strict=True)
        listed = [{"token": token, "logprob": math.log(chance)} for token, chance in chances]
        logprobs = {"content": [listed[0] | {"top_logprobs": listed}]}
        choice = {"message": {"content": listed[0]["token"]}, "finish_reason": "stop", "logprobs": logprobs}
        self.send_response(httpx.codes.OK)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: Any) -> None:
        """A line for each prompt would bury the results."""


def fairness(requests: int) -> Iterator[Ratio]:
    with cold_home() as home, ThreadingHTTPServer(("127.0.0.1", 0), _SlowModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}"
        try:
            with running_server(
                home, [AssessorConfig(name="m", family="f", engine="openai", url=url, model="m")], 2
            ) as server:
                yield from _beside_floods(server.clients[0], server.clients[1], requests)
        finally:
            model.shutdown()


def _beside_floods(flooder: httpx.Client, other: httpx.Client, requests: int) -> Iterator[Ratio]:
    def single(name: str, at: int) -> float:
        return _verify(other, _rows(name, 1, first=2 * at))

    idle = median(single("idle", at) for at in range(requests))
    many, large = min(MAX_QUEUED_REQUESTS, 4 * requests), min(_FLOODED_CLAIMS, 8 * requests)
    floods = {
        f"{many} requests": [_rows("many", 1, first=at) for at in range(many)],
        f"a request of {large} claims": [_rows("large", large)],
    }
    for name, bodies in floods.items():
        with ThreadPoolExecutor(len(bodies)) as threads:
            sent, times = [threads.submit(_verify, flooder, rows) for rows in bodies], list[float]()
            while not times or not all(each.done() for each in sent):
                times.append(single(name, len(times)))
            for each in sent:
                each.result()
        note = f"the median of {len(times)}; the slowest took {max(times) / idle:.1f} times"
        yield Ratio(f"one claim, beside another client's {name}", "idle", median(times) * 1000, idle * 1000, "ms", note)
