"""/v1/check, the documents that a server holds, and the rows that /v1/verify takes."""

import json
import shlex
import shutil

import pytest

from farm.api import audit
from tests.support.cli import REPOSITORY, astral

ANSWER = "You can return a bicycle within 30 days."


def check(shop, **body):
    return shop.client().post("/v1/check", json={"answer": ANSWER} | body)


def bundle_of(shop, **body):
    run = check(shop, keep=True, **body).json()["run"]
    return shop.client().get(f"/v1/runs/{run}/bundles/0").text


def test_one_answer_gets_one_verdict_and_leaves_no_text(shop):
    verdict = check(shop, answer="A zither is red. A unicorn plays it.", question="Why?", evidence="It is red.").json()
    assert verdict["decision"] == "rejected"
    assert [each["decision"] for each in verdict["sentences"]] == ["accepted", "rejected"]
    assert verdict["question"] == "Why?"
    assert verdict["run"] is None
    assert [path for path in shop.home.rglob("*") if path.is_file() and b"zither" in path.read_bytes()] == []


def test_a_kept_answer_has_a_bundle_with_its_own_evidence_and_that_of_all_the_sets_paths(shop):
    bundle = bundle_of(shop, answer="A lamp costs 40.", evidence={"stock": 7}, documents="fees")
    assert audit(bundle, shop.client().get("/v1/roster").text).outcome == "stable"
    assert [text for text in ("stock: 7", "Fee: 40", "within 30 days") if text not in bundle] == []


def test_files_that_come_change_and_go_are_taken_up_at_once(shop):
    hours = shop.folder / "handbook/hours.txt"
    hours.write_text("The shop opens at 08:15.")
    assert "08:15" in bundle_of(shop, documents="handbook")
    hours.write_text("The shop opens at 09:45.")
    assert "09:45" in bundle_of(shop, documents="handbook")
    hours.unlink()
    assert "The shop opens" not in bundle_of(shop, documents="handbook")
    pinned = shop.log.read_text().count("Pinned")
    check(shop, documents="handbook")
    assert shop.log.read_text().count("Pinned") == pinned


def test_a_set_that_is_gone_gives_no_verdict_until_it_is_back(shop):
    shutil.move(shop.folder / "handbook", "away")
    try:
        reply = check(shop, documents="handbook")
    finally:
        shutil.move("away", shop.folder / "handbook")
    assert reply.status_code == 503
    assert "handbook" not in reply.text
    assert "handbook does not exist" in shop.log.read_text()
    assert check(shop, documents="handbook").json()["decision"] == "accepted"


@pytest.mark.parametrize(
    ("given", "cause"), [("docs", "NAME=PATH"), ("a=", "NAME=PATH"), ("a/b=c", "NAME=PATH"), ("a=absent", "not exist")]
)
def test_a_set_that_cannot_be_held_stops_the_server_before_a_model_loads(given, cause):
    result = astral("serve", "--port", 0, "--evidence", given, "--committee", "absent.toml")
    assert result.status == 2
    assert cause in result.err


ROW = {"claim": "C.", "evidence": "E."}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("check", {"answer": "A.", "evidense": "E."}, 422, "evidense is not a known key"),
        ("check", ROW, 422, "claim is not a known key"),
        ("check", {"answer": "A."}, 422, "no `evidence`"),
        ("check", {"answer": " ", "evidence": "E."}, 422, "empty"),
        ("check", {"answer": "A" * 10_001, "evidence": "E."}, 422, "longer than 10,000"),
        ("check", {"answer": "A.", "evidence": 5}, 422, "`evidence` must be"),
        ("check", {"answer": "A.", "documents": "../handbook"}, 404, "It has: handbook, fees"),
        ("verify", {"claims": [ROW], "document": "handbook"}, 422, "document is not a known key"),
        ("verify", {"claims": [ROW | {"documents": "handbook"}]}, 422, "a row has the key `documents`"),
        ("verify", {"claims": [ROW], "columns": {"question": "asked"}}, 422, "no `asked` field"),
        ("assess", ROW | {"assessor": "m", "documents": "handbook"}, 422, "documents is not a known key"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(shop, path, body, status, cause):
    reply = shop.client().post(f"/v1/{path}", json=body)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_rows_need_no_evidence_beside_documents_and_no_row_opens_a_file(shop):
    def verdict(row, **body):
        return shop.client().post("/v1/verify", json={"claims": [row], **body}).json()["verdicts"][0]

    assert verdict({"answer": ANSWER}, documents="handbook")["source"] == "returns.txt"
    assert "in another file" in verdict({"claim": "C.", "cited_doc_ids": [7]})["reason"]


def test_the_requests_that_the_serving_page_shows_are_accepted(shop):
    page = (REPOSITORY / "docs/serving.md").read_text().replace("\\\n", "")
    commands = [shlex.split(line) for line in page.splitlines() if line.startswith("curl ")]
    replies = [
        shop.client().post(it[1].removeprefix("localhost:8000"), json=json.loads(it[-1])).json() for it in commands
    ]
    assert [reply.get("verdicts", [reply])[0]["decision"] for reply in replies] == ["accepted"] * 2
