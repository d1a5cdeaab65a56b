import json
import re
import signal
import socket
import ssl
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from itertools import repeat
from pathlib import Path

import httpx
import pytest
import trustme
from nacl.signing import VerifyKey

from evidence_store.hashing import encode
from farm.api import audit
from farm.serving.limits import MAX_QUEUED_REQUESTS
from tests.support.cli import astral, recorded_committee, write_committee, write_lines
from tests.support.servers import TOKEN, Server, quick_policy, running, wait_for
from tests.support.web import completion, serving

VOTES = {"yes": [0.9] * 4, "no": [0.1] * 4, "a/b": [0.9, 0.9, 0.6, 0.6]}
CLAIMS = [{"id": name, "claim": f"Claim {name}.", "evidence": ["Some.", "More."]} for name in VOTES]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("server")):
        made = Server("home", recorded_committee(VOTES), quick_policy("policy.toml"))
    with running(made.start()):
        yield made.ready()


def test_verdicts_are_those_that_verify_prints_and_their_bundles_audit(server):
    claims, client = [*CLAIMS, {"claim": "No evidence."}], server.client()
    reply = client.post("/v1/verify", json={"claims": claims}).json()
    offline = server.astral("verify", write_lines("c.json", [claims]), *server.options, "--json", "--out", "run")
    assert reply["verdicts"] == offline.rows
    roster = server.astral("roster", *server.options).out
    assert json.loads(roster) == client.get("/v1/roster").json()
    for row in reply["verdicts"]:
        assert audit(client.get(f"/v1/runs/{reply['run']}/bundles/{row['id']}").text, roster).outcome == row["outcome"]
    assert re.search(r'astral_verdicts_total\{outcome="stable"\} [1-9]', client.get("/metrics").text)
    gone = client.delete(f"/v1/runs/{reply['run']}"), client.get(f"/v1/runs/{reply['run']}/bundles/yes")
    assert [each.status_code for each in gone] == [204, 404]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"user_input": "Q?", "response": "It is.", "retrieved_contexts": ["So it is."], "reference": "R."}, {}),
        ({"question": "Q?", "answer": "It is.", "contexts": ["So it is."]}, {}),
        ({"input": "Q?", "actual_output": "It is.", "retrieval_context": None, "context": ["So it is."]}, {}),
        ({"Claim": "It is.", "Doc": "So it is.", "label": 1}, {}),
        ({"claim": "It is.", "claim_id": "yes", "evidences": [{"evidence": "So it is.", "article": "A"}]}, {}),
        ({"Said": "It is.", "documents": ["So it is."]}, {"claim": "Said", "evidence": "documents"}),
    ],
    ids=["ragas", "earlier ragas", "deepeval", "aggrefact", "climate-fever", "named columns"],
)
def test_rows_of_any_format_get_the_verdicts_that_the_command_gives(server, row, columns):
    row = row | {"id": "yes"}
    [served] = server.client().post("/v1/verify", json={"claims": [row], "columns": columns}).json()["verdicts"]
    named = [f"--column={field}={key}" for field, key in columns.items()]
    assert served["decision"] == "accepted"
    assert [served] == server.astral("verify", write_lines("rows.jsonl", [row]), *server.options, *named, "--json").rows


def test_every_route_but_healthz_needs_a_token(server):
    paths = server.client().get("/openapi.json").json()["paths"] | {"/docs": ["get"], "/openapi.json": ["get"]}
    calls = [(method, path) for path, methods in paths.items() for method in methods]
    for token in ("wrong", "peer.0.00", "../token"):
        client = server.client(token)
        assert [call for call in calls if client.request(*call).status_code != 401] == [("get", "/healthz")]
    assert "POST /v1/verify" in httpx.get(f"{server.url}/docs", auth=("", TOKEN)).text
    assert httpx.get(f"{server.url}/v1/roster", auth=("", TOKEN)).status_code == 401


def test_a_client_sees_only_its_own_runs_until_its_token_is_revoked(server):
    token = server.astral("token", "add", "ada").out.strip()
    ada = server.client(token)
    path = f"/v1/runs/{ada.post('/v1/verify', json={'claims': CLAIMS}).json()['run']}/bundles/yes"
    assert ada.get(path).status_code == 200
    assert server.client().get(path).status_code == 404
    assert not any(token.encode() in file.read_bytes() for file in server.home.rglob("*") if file.is_file())
    assert server.astral("token", "list").out == "ada\n"
    server.astral("token", "revoke", "ada")
    assert ada.get(path).status_code == 401
    assert server.astral("token", "add", "../x").status == 2
    namesake = server.client(server.astral("token", "add", "ada").out.strip())
    assert namesake.get(path).status_code == 404
    assert namesake.get("/v1/runs").json() == {"runs": []}


def test_evidence_may_be_a_record(server):
    row = {"id": "yes", "claim": "It costs 5.", "evidence": {"price": 5}}
    assert server.client().post("/v1/verify", json={"claims": [row]}).json()["verdicts"][0]["outcome"] == "stable"
    assert server.client().post("/v1/assess", json=row | {"assessor": "m0"}).status_code == 200


def test_an_assessment_is_signed_and_a_key_never_gives_a_second_opinion(server):
    client, asking = server.client(), {"assessor": "m1", "claim": "SeatQuestion twice.", "evidence": "Once."}
    [listed] = [each for each in client.get("/v1/assessors").json()["assessors"] if each["name"] == "m1"]
    # The recording would answer these two ids differently.
    for reply in (client.post("/v1/assess", json=asking | {"id": name}).json() for name in ("yes", "no")):
        signed = encode(("astral/assessment", reply["judgment"]))
        VerifyKey(bytes.fromhex(listed["public_key"])).verify(signed, bytes.fromhex(reply["signature"]))
        assert reply["judgment"]["label"] == "SUPPORT"
        assert reply["judgment"]["confidence"] == 900_000
    [verdict] = client.post("/v1/verify", json={"claims": [asking | {"id": "no"}]}).json()["verdicts"]
    assert verdict["passed"] == ["m1"]
    changes = {"assessor": "nobody"}, {"passage": 1}, {"evidence": ""}
    assert [client.post("/v1/assess", json=asking | change).status_code for change in changes] == [404, 422, 422]


def test_it_fetches_nothing_and_reads_no_pin_for_a_client(server):
    Path("secret.txt").write_text("The operator's own.")
    [pinned] = server.astral("pin", "secret.txt").rows
    with serving(lambda _: (200, {"Content-Type": "text/plain"}, b"Text.")) as site:
        claims = [{"claim": "C.", "evidence": [each]} for each in ({"url": site.url}, pinned)]
        verdicts = server.client().post("/v1/verify", json={"claims": claims}).json()["verdicts"]
    assert [each["decision"] for each in verdicts] == ["invalid", "invalid"]
    assert site.requests == []


def test_too_much_is_refused_with_413_before_it_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port)) as line:
        line.sendall(f"POST /v1/verify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n".encode())
        line.sendall(b"Content-Length: 99999999999\r\n\r\n")
        assert line.recv(12) == b"HTTP/1.1 413"
    client = server.client()
    assert client.post("/v1/verify", content=repeat(b" " * 2**20, 33)).status_code == 413
    assert client.post("/v1/verify", json={"claims": [{}] * 1001}).status_code == 413
    assert "JSON keys and values" in client.post("/v1/verify", content=b'{"claims": [' + b"{}," * 10**7).text
    wordy = [{"claim": f"It is {at}. " + "Go on. " * 999, "evidence": "E."} for at in range(21)]
    assert "20,000 sentences" in client.post("/v1/verify", json={"claims": wordy}).text
    commas = {"id": "yes", "claim": "C.", "evidence": "1,[" * 300_000}
    assert client.post("/v1/verify", json={"claims": [commas]}).status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        "[" * 100_000,
        '{"claims": [{"id": "\\ud800", "claim": "\\ud800"}]}',
        '{"claims": NaN}',
        '{"answer": "\\ud800", "evidence": NaN, "documents": "\\ud800"}',
        '{"answer": "A.", "evidence": ' + "[" * 900 + "]" * 900 + "}",
    ],
    ids=["deep", "surrogate", "nan", "odd answer", "deep evidence"],
)
def test_odd_json_is_no_server_error(server, body):
    for path in ("/v1/verify", "/v1/assess", "/v1/check"):
        assert server.client().post(path, content=body, headers={"Content-Type": "application/json"}).status_code < 500


def test_schemathesis_finds_no_500(server):
    options = [
        "--checks",
        "not_a_server_error",
        "--max-examples",
        "8",
        "--seed",
        "1",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options]
    done = subprocess.run([*command, "--header", f"Authorization: Bearer {TOKEN}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
    assert "Traceback" not in server.log.read_text()


def test_it_makes_a_token_of_its_own_and_serves_tls():
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    made = Server("operator", recorded_committee(VOTES), quick_policy("policy.toml"))
    made.url, trusting = made.url.replace("http", "https"), ssl.create_default_context()
    authority.configure_trust(trusting)
    with running(made.start("--tls-cert", "server.pem", token="").ready()):
        token = (made.home / "token").read_text()
        assert [made.client(each, verify=trusting).get("/v1/assessors").status_code for each in (token, TOKEN)] == [
            200,
            401,
        ]
        assert stat.S_IMODE((made.home / "token").stat().st_mode) == 0o600
        assert token not in made.log.read_text()
        assert f"as the password the token in {made.home / 'token'}" in made.log.read_text()
        assert "cannot listen" in astral("serve", "--port", made.port).err


def test_waiting_requests_are_batched_a_full_queue_is_429_and_sigterm_drains():
    gate = threading.Event()
    gate.set()

    def model(_):
        gate.wait()
        return completion({"Yes": 0.9, "No": 0.1})

    with serving(model) as endpoint, ThreadPoolExecutor(MAX_QUEUED_REQUESTS) as clients:
        committee = write_committee(
            [{"name": "m", "family": "f", "engine": "openai", "url": endpoint.url, "model": "m"}]
        )
        with running(Server("operator", committee, quick_policy("policy.toml")).start().ready()) as [made]:
            client = made.client(limits=httpx.Limits(max_connections=None))

            def ask(number):
                return client.post("/v1/assess", json={"assessor": "m", "claim": f"Claim {number}.", "evidence": "E."})

            def metric(name):
                return float(re.search(rf"^astral_{name} (.*)", client.get("/metrics").text, re.MULTILINE)[1])

            gate.clear()
            try:
                replies = clients.map(ask, range(MAX_QUEUED_REQUESTS))
                wait_for(lambda: metric("queued_claims") == MAX_QUEUED_REQUESTS)
                refused = ask("one more")
                assert refused.status_code == 429
                assert refused.headers["Retry-After"] == "1"
                gate.set()
                assert {reply.status_code for reply in replies} == {200}
                assert metric("batch_questions_count") <= 8

                gate.clear()
                last = clients.submit(ask, "the last")
                wait_for(lambda: metric("queued_claims") == 1)
                made.process.send_signal(signal.SIGTERM)
                with suppress(httpx.TransportError):
                    wait_for(lambda: httpx.get(f"{made.url}/healthz").status_code != 200)
            finally:
                gate.set()
            assert last.result().json()["judgment"]["label"] == "SUPPORT"
            assert made.process.wait(60) == 0
