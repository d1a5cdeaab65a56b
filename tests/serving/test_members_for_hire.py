import json
import subprocess
import time
import tomllib
from contextlib import chdir
from itertools import repeat
from pathlib import Path

import pytest

from committee.block_tally import BlockTally
from committee.events import Batch
from committee.messages import CatchUp, Relay
from committee.misbehaviour import MisbehaviourLog
from committee.policy import Thresholds
from committee.roster import Roster
from committee.signing import Scope, Signer
from committee.statements import Ballot, Kind
from farm.coordinator import blocks
from farm.coordinator.keys import seat_key
from farm.coordinator.remote.wire import CBOR, ORDERS, OUTBOX, PARCEL, Outbox, SentBatch, hearing_path, readable
from farm.runs.folder import Run
from tests.support.cli import ASTRAL, astral, recorded_committee, score, write_committee, write_lines
from tests.support.servers import TOKEN, Server, quick_policy, running, signed_ballots, wait_for
from tests.support.web import serving

VOTES = {
    "stable": [0.9, 0.9, 0.9, 0.9],
    "failed": [0.1, 0.1, 0.1, 0.1],
    "countered": [0.9, 0.1, 0.9, 0.9],
    "unsure": [0.6, 0.6, 0.9, 0.9],
}
WHOLE = [("stable", True), ("rejected", True), ("stable", True), ("rejected", False)]
# Without one of the others, the counter cannot be dismissed.
SHORT = [*WHOLE[:2], ("disputed", False), WHOLE[3]]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("operators")):
        seats = tomllib.loads(recorded_committee(VOTES).read_text())["assessor"]
        made = [
            Server(
                f"home-{at}", write_committee([seat | {"operator": f"op{at}"}], f"{at}.toml"), quick_policy("p.toml")
            )
            for at, seat in enumerate(seats)
        ]
    with running(*(server.start() for server in made)):
        yield [server.ready() for server in made]


@pytest.fixture(autouse=True)
def coordinator(home, monkeypatch):
    monkeypatch.setenv("ASTRAL_TOKEN", TOKEN)
    # Members remember counters from one test to the next, so each test has evidence of its own.
    write_lines("claims.jsonl", ({"id": i, "claim": f"Claim {i}.", "evidence": [str(home), "More."]} for i in VOTES))
    quick_policy("policy.toml")


OPTIONS = "--committee", "hired.toml", "--policy", "policy.toml"


def entry(server):
    return tomllib.loads(server.astral("roster", *server.options, "--url", server.url).out)["assessor"][0]


def hire(entries, approvers):
    write_committee(entries, "hired.toml")
    Path("roster.json").write_text(astral("roster", *OPTIONS).out)
    assert all(server.astral("roster", "--approve", "roster.json").status == 0 for server in approvers)


def verify(out="run"):
    return astral("verify", "claims.jsonl", *OPTIONS, "--json", "--out", out)


def audit():
    return astral("audit", "run", "--roster", "roster.json")


def local_seats():
    return tomllib.loads(recorded_committee(VOTES).read_text())["assessor"]


def test_served_members_sit_beside_local_ones_block_after_block(servers, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 1)
    monkeypatch.setattr(blocks, "MOST_OPEN_BLOCKS", 2)
    bare = {key: value for key, value in entry(servers[3]).items() if key in ("url", "name", "public_key")}
    hire([*local_seats()[:2], entry(servers[2]), bare], servers)
    result = verify()
    assert result.outcomes == WHOLE
    assert result.rows[0]["passed"] == ["m0", "m1", "m2", "m3"]
    for said in (result.err, audit().out):
        assert "f = 1, quorum 3. The most seats of one operator: 2 (local), so the verdicts rest on its word" in said
    assert all(any(server.home.glob("hearings/*/evidence/*.arrow")) for server in servers[2:])
    assert "give `--attacks none`" in astral("score", "multi-source", *OPTIONS).err
    rows = [json.loads(line) for line in Path("claims.jsonl").read_text().splitlines()]
    write_lines("claims.jsonl", (row | {"label": row["id"] == "stable"} for row in rows))
    report = score("--attacks", "none", "--policy", "policy.toml", committee="hired.toml", out="scored")
    assert report["methods"]["astral"]["scsr"] == 0.75
    assert report["assessors"]["m3"]["false_accept"] == pytest.approx(2 / 3)


def test_a_coordinator_that_passes_nothing_on_cannot_hide_a_counter(servers, monkeypatch):
    monkeypatch.setattr("farm.coordinator.remote.driver._MOST_FORWARDED", 0)
    hire(map(entry, servers), servers)
    assert verify().outcomes == WHOLE
    bundle = json.loads(astral("export", "run", "countered").out)
    assert "CRQC" in bundle["certificates"]
    assert "one operator: 1 (op0)." in audit().out


def test_a_member_that_the_coordinator_leaves_out_gets_the_block_from_its_peers(servers):
    hire([entry(server) | ({"token_env": "UNSET"} if server is servers[1] else {}) for server in servers], servers)
    result = verify()
    assert result.outcomes == WHOLE
    assert result.rows[2]["failed"] == ["m1"]
    assert audit().status == 0


def test_a_lying_remote_counts_against_f_and_stalls_nothing(servers):
    def lie(request):
        if request.command == "GET" and "hearings" in request.path:
            return 200, {}, OUTBOX.dumps(Outbox(True, [(None, b"garbage"), (0, ORDERS.dumps(SentBatch(())))]))
        return 200, {}, b"nonsense"

    with serving(lie) as liar:
        hire([*map(entry, servers[:3]), entry(servers[3]) | {"url": liar.url}], servers)
        write_lines("claims.jsonl", map(json.loads, Path("claims.jsonl").read_text().splitlines()[:2]))
        assert verify().outcomes == WHOLE[:2]
        assert audit().status == 0


def test_a_remote_that_drips_its_replies_holds_nothing_up(servers, monkeypatch):
    monkeypatch.setattr("farm.coordinator.remote.member._PATIENCE_SECONDS", 0.2)
    with serving(lambda _: (200, {}, (time.sleep(0.05) or b" " for _ in range(1200)))) as slow:
        hire([*local_seats()[:3], entry(servers[3]) | {"url": slow.url}], [])
        write_lines("claims.jsonl", map(json.loads, Path("claims.jsonl").read_text().splitlines()[:2]))
        assert verify().outcomes == WHOLE[:2]


def test_an_endless_reply_is_cut_off(servers):
    with serving(lambda _: (200, {}, repeat(b"x" * 2**20))) as liar:
        hire([*local_seats()[:3], entry(servers[3]) | {"url": liar.url}], [])
        result = verify()
    assert result.outcomes == SHORT
    assert "m3 counts against f while it is out: its reply is too large" in result.err


def test_a_wrong_key_is_a_clear_error(servers):
    hire([*local_seats()[:3], entry(servers[3]) | {"public_key": "ab" * 32}], [])
    result = verify()
    assert result.status == 2
    assert f"m3: the server at {servers[3].url} has no such public_key" in result.err
    assert not Path("run").exists()
    Path("hired.toml").write_text(Path("hired.toml").read_text() + "check_key = false\n")
    assert verify().outcomes == SHORT


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("unapproved", "has not run `astral roster --approve`"),
        ("policy", "signs only under the policy"),
        ("family", "another family, model or revision"),
        ("calibration", "another calibration than it has"),
        ("token", "a valid bearer token is needed"),
    ],
)
def test_a_member_sits_only_as_its_operator_allows(servers, monkeypatch, change, cause):
    if change == "policy":
        Path("policy.toml").write_text(Path("policy.toml").read_text().replace("tau = 0.7", "tau = 0.51"))
    if change == "token":
        monkeypatch.setenv("ASTRAL_TOKEN", "another")
    extra = {"family": {"family": "rare"}, "calibration": {"calibration_hash": "ab" * 32}}.get(
        change, {"operator": change}
    )
    hire([entry(server) | extra for server in servers[:3]], [] if change == "unapproved" else servers)
    result = verify()
    assert result.status == 1
    assert cause in result.err
    assert list(Path("run").glob("blocks/*")) == []


def test_a_peers_token_opens_one_hearing_of_one_member_and_only_for_messages(servers):
    hire(map(entry, servers), servers)
    assert verify().outcomes == WHOLE
    run = Run(Path("run"))
    scope, batch = Scope(run.roster, bytes(16)), next(run.counted_rows(1)).deciding.record.batch
    own_seat = Roster.from_json(servers[1].astral("roster", *servers[1].options).out).members[0]
    peer = Signer(seat_key(servers[1].home, own_seat, print), scope)
    path = hearing_path(scope, 0)
    assert servers[0].client().put(path, params={"policy": run.policy.hash.hex()}).status_code == 204

    def status(token, event, method="POST"):
        content, headers = PARCEL.dumps([sent(event)]), {"Content-Type": CBOR}
        return servers[0].client(token).request(method, path, content=content, headers=headers).status_code

    own, for_another = (f"peer.1.{peer.greet(recipient).hex()}" for recipient in (0, 2))
    stranger = servers[0].astral("token", "add", "stranger").out.strip()
    tries = [(own, Relay(())), (own, batch), (own, Relay(()), "GET"), (for_another, Relay(())), (stranger, Relay(()))]
    assert [status(*each) for each in tries] == [204, 400, 401, 401, 404]


def test_a_server_is_killed_mid_run_the_verdicts_arrive_and_it_comes_back_without_equivocating(servers):
    late, victim = servers[0], servers[3]
    hire(map(entry, servers), servers)
    # With one away the window has to run out, so the run is surely under way when the other is killed.
    late.kill()
    before = signed_ballots(victim)
    command = [ASTRAL, "verify", "claims.jsonl", *OPTIONS, "--json", "--out", "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as fifth:
        wait_for(lambda: signed_ballots(victim) >= before + 2)
        victim.kill()
        assert fifth.poll() is None
        late.start()
        rows = [json.loads(line) for line in fifth.stdout]
    assert [(row["outcome"], row["certified"]) for row in rows][:2] == WHOLE[:2]
    assert "m0" in rows[0]["passed"]
    assert audit().status == 0

    # Its model now says the opposite, and only its vote log remembers.
    write_lines(victim.home.with_name("committee-3.jsonl"), ({"id": i, "support": 1 - v[3]} for i, v in VOTES.items()))
    for path in victim.home.glob("opinions.sqlite*"):
        path.unlink()
    run, client = Run(Path("run")), victim.start().ready().client()
    record, path = next(run.counted_rows(1)).deciding.record, hearing_path(run.scope, 3)
    events = record.batch, CatchUp(record.commit.chain), Relay(record.ballots)
    client.put(path, params={"policy": run.policy.hash.hex()}).raise_for_status()
    client.post(path, content=PARCEL.dumps([*map(sent, events)]), headers={"Content-Type": CBOR})
    misbehaviour, said = MisbehaviourLog(run.scope), []
    block_tally = BlockTally(
        record.commit.block, record.batch, Thresholds(run.roster.families, run.policy.rules), misbehaviour
    )

    def has_closed():
        sent = (readable(data) for _, data in OUTBOX.loads(client.get(path).content).sent)
        said.extend(message for message in sent if isinstance(message, Ballot))
        return any(each.kind is Kind.NO_CHALLENGE for ballot in said for each in ballot.statements)

    wait_for(has_closed)
    for ballot in (*record.ballots, *said):
        block_tally.receive(ballot, run.scope)
    assert misbehaviour.proven == []
    assert block_tally.tallies[record.batch.cases[0].decision.hash].seats(Kind.FAIL) == []


def sent(event):
    return ORDERS.dumps(SentBatch.of(event) if isinstance(event, Batch) else event)
