"""A server that several clients use, and that is left running."""

import json
import os
import signal
import socket
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path

import httpx
import pytest

from farm.serving.limits import MAX_QUEUED_REQUESTS
from tests.support.cli import astral, recorded_committee, write_committee
from tests.support.servers import TOKEN, Server, quick_policy, running, wait_for
from tests.support.web import completion, serving

HEAD = f"POST /v1/verify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n"


def claims(name, count=1):
    return {"claims": [{"claim": f"{name} {at}.", "evidence": "E."} for at in range(count)]}


@pytest.fixture(scope="module")
def waiting_server(tmp_path_factory):
    def model(request):
        server.asked.append(json.loads(request.body)["messages"][-1]["content"])
        server.let.acquire()
        return completion({"Yes": 0.9, "No": 0.1})

    with serving(model) as endpoint:
        with chdir(tmp_path_factory.mktemp("held")):
            seat = {"name": "m", "family": "f", "engine": "openai", "url": endpoint.url, "model": "m"}
            server = Server("operator", write_committee([seat]), quick_policy("policy.toml"))
        server.other = server.client(server.astral("token", "add", "other").out.strip())
        server.let, server.asked = threading.Semaphore(), []
        with running(server.start().ready()):
            yield server


@pytest.fixture
def held(waiting_server):
    """A server whose model answers one prompt each time that it is let."""
    with ThreadPoolExecutor(MAX_QUEUED_REQUESTS + 1) as threads:
        waiting_server.let, waiting_server.asked, waiting_server.threads = threading.Semaphore(), [], threads
        try:
            yield waiting_server
        finally:
            waiting_server.let.release(10**4)


def queued(server):
    lines = server.other.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("astral_queued_claims"))


def test_a_flood_neither_shuts_another_client_out_nor_goes_before_it_and_stops_when_its_client_leaves(held):
    with socket.create_connection(("127.0.0.1", held.port)) as flooder:
        body = json.dumps(claims("Flood", 200))
        flooder.sendall(f"{HEAD}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        wait_for(lambda: any("Flood" in each for each in held.asked))
        single = held.threads.submit(held.other.post, "/v1/verify", json=claims("Single"))
        wait_for(lambda: queued(held) == 201)
        [listed] = held.client().get("/v1/runs").json()["runs"]
        assert not listed["finished"]
        assert held.client().get(f"/v1/runs/{listed['run']}/bundles/0").status_code == 409
        wait_for(lambda: held.let.release() or single.done())
        assert single.result().json()["verdicts"][0]["decision"] == "accepted"
        assert len(held.asked) < 100
    wait_for(lambda: queued(held) == 0)
    assert held.client().get("/v1/runs").json() == {"runs": []}


def test_a_run_can_be_deleted_while_it_goes_on_and_after_the_server_was_killed(held):
    for is_killed in (False, True):
        waiting = held.threads.submit(held.client().post, "/v1/verify", json=claims("Kept"))
        [listed] = wait_for(lambda: held.client().get("/v1/runs").json()["runs"])
        if is_killed:
            held.kill()
            held.let.release(100)
            held.start().ready()
        assert held.other.delete(f"/v1/runs/{listed['run']}").status_code == 404
        assert held.client().delete(f"/v1/runs/{listed['run']}").status_code == 204
        assert is_killed or waiting.result().status_code == 409
        assert list(held.home.glob("served/owner/*")) == []


def test_stalled_connections_are_ended_and_hold_up_no_sigterm_and_only_what_may_expire_does():
    def stalled():
        lines = [socket.create_connection(("127.0.0.1", server.port), timeout=60) for _ in range(3)]
        lines[1].sendall(b"POST /v1/verify HTTP/1.1\r\nHo")
        lines[2].sendall(f"{HEAD}Content-Length: 9\r\n\r\n{{".encode())
        return lines

    server = Server("operator", recorded_committee({"0": [0.9]}), quick_policy("policy.toml"))
    files = [server.home / name for name in ("hearings/a/votes.sqlite", "hearings/a/evidence/x", "served/owner/a/x")]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        for old in (path, path.parent):
            os.utime(old, (0, 0))
    with running(server.start().ready()):
        for line in stalled():
            with line, suppress(ConnectionResetError):
                assert line.recv(1) == b""
        assert [path.exists() for path in files] == [True, False, True]
        lines = stalled()
        httpx.get(f"{server.url}/healthz")
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(8) == 0
        for line in lines:
            line.close()
        server.start("--keep-runs", "1").ready()
        wait_for(lambda: not files[2].exists())


def test_an_opinion_is_not_signed_for_a_seat_with_another_calibration_and_a_hired_seat_names_it():
    points = "slope = 1\nintercept = 0\ntriage_slope = 1\ntriage_intercept = 0\nfail_below = 0.4\ndismiss_from = 0.5"
    server, labels = Server("operator", "committee.toml", "policy.toml"), []
    Path("policy.toml").write_text(
        quick_policy("policy.toml").read_text().replace("calibrated = false", "calibrated = true")
    )
    for support, pass_from in ((0.9, 0.6), (0.1, 0.7)):
        written = recorded_committee({"0": [support]}).read_text()
        curve = f'[assessor.calibration]\nfitted_on = "none"\n{points}\npass_from = {pass_from}\n'
        Path("committee.toml").write_text(written + curve)
        with running(server.start().ready()):
            [verdict] = server.client().post("/v1/verify", json=claims("Twice")).json()["verdicts"]
            labels.append(verdict["outcome"])
    entries = server.astral("roster", *server.options, "--url", server.url).out
    Path("hired.toml").write_text(entries)
    Path("roster.json").write_text(astral("roster", "--committee", "hired.toml").out)
    shown, [entry] = server.astral("roster", "--approve", "roster.json").out, tomllib.loads(entries)["assessor"]
    assert labels == ["stable", "rejected"]
    assert all(each in shown for each in (entry["calibration_hash"], "family-0", ": default"))
