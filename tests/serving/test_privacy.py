"""Who can reach a client's text, and how long it stays."""

import sqlite3
import stat
import threading
from http import HTTPStatus
from pathlib import Path
from unittest import mock

import cbor2
import pytest

from committee.events import Opinion
from committee.sealing import Sealing
from farm.config.policies import load_policy
from farm.coordinator.remote.wire import ORDERS, PARCEL
from farm.coordinator.verifier import open_verifier
from farm.database import BoundedTable, seal
from farm.home import astral_home
from farm.inputs.reading import given_claims
from farm.judging.cache import JudgmentCache
from farm.serving.documents import DocumentSets
from farm.serving.hearings import parcels
from farm.serving.limits import HttpError
from farm.serving.opinions import Opinions
from farm.serving.server import listen
from farm.serving.service import Service
from farm.serving.tokens import Tokens
from tests.support.cli import Notes, astral, bare_policy, write_committee
from tests.support.network import Network
from tests.support.web import completion, serving

SECRET = "Zanzibar"
ROW = {"claim": f"It is in {SECRET}.", "evidence": f"It lies in {SECRET}."}


def files_with_the_secret(home):
    return [path.name for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.fixture
def verifier():
    """Its model repeats the claim's words."""
    with serving(lambda _: completion(text=f"It names {SECRET}. Answer: Yes")) as endpoint:
        seat = {"name": "m", "family": "f", "engine": "openai", "url": endpoint.url, "model": "m"}
        policy = load_policy(bare_policy()[1])
        with open_verifier(str(write_committee([seat])), policy, None, Notes()) as opened:
            yield opened


@pytest.mark.parametrize("expires", [False, True])
def test_nothing_of_a_clients_text_outlives_its_run(verifier, home, expires):
    service = Service(verifier, DocumentSets({}), lambda: False)
    (models := threading.Thread(target=service.batcher.work)).start()
    try:
        [verdict] = service.verify(work := service.work_for("ada"), [ROW])
        assert verdict.outcome == "stable"
        assert files_with_the_secret(home)
        service.runs.expire(-1, set()) if expires else service.delete_run("ada", work.name)
        assert files_with_the_secret(home) == []
    finally:
        service.batcher.stop()
        models.join()


def test_an_unkept_run_leaves_no_text_and_a_kept_one_after_it_is_cached(verifier, home):
    [(verdict, bundle)] = verifier.verify_unkept(given_claims([ROW]))
    assert verdict.outcome == "stable"
    assert bundle.outcome == "stable"
    assert files_with_the_secret(home) == []
    verifier.verify(given_claims([ROW | {"claim": "It is there."}]), Path("run"))
    assert files_with_the_secret(home) == ["judgments.sqlite"]


def test_replies_that_an_earlier_release_kept_are_removed_and_its_opinions_stay(home):
    assessment = {"opinion": {"yes": True, "confidence": 9, "passage": 0}, "readings": [[1.0, SECRET, 0, 0.0]]}
    for name in ("judgments", "opinions"):
        with sqlite3.connect(astral_home() / f"{name}.sqlite") as old:
            old.executescript(f"CREATE TABLE {name} (key PRIMARY KEY, entry) WITHOUT ROWID; PRAGMA user_version = 1")
            old.execute(f"INSERT INTO {name} VALUES (?, ?)", (b"key", seal(cbor2.dumps((b"key", assessment)))))
    JudgmentCache(home)
    roster = Network("pass").roster
    roster = roster.model_copy(update={"members": (roster.members[0].model_copy(update={"engine": "recorded"}),)})
    assert Opinions(home, roster).recall([b"key"])[b"key"].opinion == Opinion(True, 9, 0)
    assert files_with_the_secret(home) == []


def test_a_full_cache_drops_its_oldest_entries():
    (database := sqlite3.connect("cache")).executescript("; ".join(BoundedTable.schema("entries")))
    table, keys = BoundedTable(database, "entries", 2**17), [b"%d" % at for at in range(1000)]
    for start in range(0, 1000, 20):
        table.put(((key, bytes(500), None) for key in keys[start : start + 20]), replaces=True)
    kept = {key for key, _ in table.get(keys)}
    assert kept == set(keys[-len(kept) :])
    assert 100 < len(kept) < 300
    assert Path("cache").stat().st_size < 1.2 * 2**17


def test_the_variable_replaces_the_owners_token_for_good(home, monkeypatch):
    Tokens(home).ensure_owner()
    old = (home / "token").read_text()
    monkeypatch.setenv("ASTRAL_TOKEN", "new")
    assert [Tokens(home).client_of(token) for token in (old, "new")] == [None, "owner"]
    Tokens(home).ensure_owner()
    monkeypatch.delenv("ASTRAL_TOKEN")
    assert Tokens(home).client_of(old) is None


@pytest.mark.parametrize(("before", "after"), [(0o755, 0o700), (0o770, 0o700), (0o1777, 0o1777)])
def test_a_home_that_was_made_beforehand_is_closed_to_others_unless_it_is_shared_like_tmp(home, before, after):
    home.mkdir()
    home.chmod(before)
    assert stat.S_IMODE(astral_home().stat().st_mode) == after


def test_plain_http_beyond_loopback_needs_the_operators_word():
    with mock.patch("socket.create_server") as bind:
        assert "--behind-tls-proxy" in astral("serve", "--host", "0.0.0.0").err
        assert not bind.called
        listen("0.0.0.0", 0, None, None, has_proxy=True)
        assert bind.called


def relay_of(items):
    return [cbor2.dumps(["Relay", {"items": items}])]


def test_a_message_stops_at_its_first_fault():
    with pytest.raises(HttpError, match=r"^1\.items\.0\."):
        list(parcels.events_of(PARCEL.dumps(relay_of([{}] * 2**16)), is_from_a_peer=True))


@pytest.mark.parametrize(
    "messages", [[b""] * 2000, relay_of([0] * 10**5), relay_of([[0] * 1000] * 1001)], ids=["many", "long", "large"]
)
def test_a_hearings_messages_are_bounded_before_they_are_parsed(messages):
    with pytest.raises(HttpError) as refusal:
        list(parcels.events_of(PARCEL.dumps(messages), is_from_a_peer=True))
    assert refusal.value.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE


def test_a_hearing_is_charged_for_a_messages_values_and_not_for_what_its_strings_hold():
    dense, sparse = Sealing(1, ((),) * 50_000, (b"",) * 50_000), Sealing(1, (), (b"\x80" * 2**21,))
    sent = PARCEL.dumps([ORDERS.dumps(dense), ORDERS.dumps(sparse)])
    assert [size // 2**20 for _, size in parcels.events_of(sent, is_from_a_peer=False)] == [3, 2]
