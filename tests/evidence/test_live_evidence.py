"""Every server here is the test's own, on loopback."""

import asyncio
import gzip
import json
import socket
import time
from itertools import pairwise, repeat
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from farm.evidence.pins import fetching
from farm.evidence.pins.addresses import is_public
from farm.evidence.pins.store import Pins
from farm.runs.folder import Run
from farm.scoring.paper.cohorts import cve
from tests.support.cli import REPOSITORY, Notes, astral, recorded_committee, write_lines
from tests.support.reading import gold
from tests.support.web import serving

ARTICLE = "The café opens at nine on weekdays. " + "It has served the harbour's fishing crews since the war. " * 5
HTML = f"""<html><head><meta charset="utf-8"><title>Hours</title><script>track()</script></head>
<body><nav><a href="/">Home</a></nav><article><p>{ARTICLE}</p></article></body></html>""".encode()
PLAIN = {"Content-Type": "text/plain"}
ALLOW = "--allow-host", "127.0.0.1"


def drip():
    while True:
        time.sleep(0.05)
        yield b"."


@pytest.fixture
def site():
    pages = {
        "/page": (200, {"Content-Type": "text/html", "ETag": '"v1"', "Last-Modified": "Tue, 29 Dec 2026"}, HTML),
        "/data": (200, {"Content-Type": "application/json"}, b'{"shop": {"opens": 9.50, "days": ["Mon", "Tue"]}}'),
        "/latin": (200, {"Content-Type": "text/plain; charset=iso-8859-1"}, "Café".encode("latin-1")),
        "/moved": (302, {"Location": "/page"}, b""),
        "/loop": (302, {"Location": "/loop"}, b""),
        "/to-file": (302, {"Location": "file:///notes.txt"}, b""),
        "/endless": (200, PLAIN, repeat(b"x" * 65536)),
        "/bomb": (200, PLAIN | {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 2**23)),
        "/brotli": (200, PLAIN | {"Content-Encoding": "br"}, b"x"),
        "/slow": (200, PLAIN, drip()),
        "/picture": (200, {"Content-Type": "image/png"}, b"x"),
        "/blank": (200, {"Content-Type": "text/html"}, b"<html></html>"),
        "/broken": (200, {"Content-Type": "application/json"}, b"{"),
    }
    with serving(lambda request: pages.get(request.path, (404, {}, b""))) as server:
        server.pages = pages
        yield server


def verify(evidence, *options, out="run"):
    recorded_committee({str(at): [0.9] * 4 for at in range(len(evidence))})
    write_lines("c.jsonl", ({"claim": "It opens.", "evidence": [each]} for each in evidence))
    return astral("verify", "c.jsonl", "--committee", "committee.toml", "--json", "--out", out, *options)


def snapshot_of(row, run="run"):
    return Run(Path(run)).store.snapshot(bytes.fromhex(row["snapshot"]))


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 192.0.0.192 198.18.0.1 224.0.0.1
    255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 fc00::1 fe80::1
    fe80::1%lo fec0::1 ff0e::1 2001:db8::1""".split(),  # noqa: SIM905
)
def test_the_guard_refuses_what_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
)
def test_the_guard_passes_what_is_public(address):
    assert is_public(address)


@pytest.fixture
def resolving(monkeypatch):
    """Names resolve as the test says, and a request is only written down: nothing is connected to."""
    answers, requests = [], []

    async def send(_, request, **options):
        requests.append(request)
        return httpx.Response(200, content=b"text")

    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (each, 0)) for each in answers.pop(0)])
    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    return answers, requests


def test_a_name_is_judged_by_all_that_it_resolves_to(resolving):
    answers, requests = resolving
    answers.append(["93.184.216.34", "10.0.0.1"])
    with pytest.raises(fetching.FetchError, match="not a public address"):
        fetching.fetch("https://news.example/")
    assert requests == []


def test_the_address_that_was_checked_is_the_one_connected_to(resolving):
    answers, requests = resolving
    answers += [["93.184.216.34"], ["10.0.0.1"]]
    fetching.fetch("https://news.example:8443/a")
    [sent] = requests
    found = str(sent.url), sent.headers["host"], sent.extensions["sni_hostname"]
    assert found == ("https://93.184.216.34:8443/a", "news.example:8443", "news.example")


def test_by_default_this_machine_is_refused_and_allowing_one_host_allows_no_other(site):
    port = site.server_port
    site.pages["/aside"] = 302, {"Location": f"http://localhost:{port}/page"}, b""
    for host in ("127.0.0.1", "localhost", "2130706433", "127.1"):
        assert "not a public address" in astral("pin", f"http://{host}:{port}/page").err
    assert "localhost is not a public address" in astral("pin", f"{site.url}/aside", *ALLOW).err
    assert [path for path, _ in site.requests] == ["/aside"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/absent", "status 404"),
        ("/loop", "more than 5 redirects"),
        ("/to-file", "not an http or https address"),
        ("/endless", "larger than 5,242,880 bytes"),
        ("/bomb", "larger than 5,242,880 bytes"),
        ("/brotli", "encoding that was not asked for"),
        ("/slow", "took more than 1 seconds"),
        ("/picture", "it is image/png"),
        ("/blank", "holds no text"),
        ("/broken", "cannot take text"),
    ],
)
def test_a_page_that_cannot_be_pinned_makes_its_row_invalid_and_the_rest_go_on(site, monkeypatch, path, cause):
    monkeypatch.setattr(fetching, "MAX_SECONDS", 1 if path == "/slow" else 60)
    bad, good = verify([{"url": site.url + path}, "Text."], *ALLOW).rows
    assert bad["outcome"] == "invalid", bad
    assert cause in bad["reason"], bad
    assert good["outcome"] == "stable", bad


def test_a_password_in_an_address_is_neither_sent_nor_repeated(site):
    result = astral("pin", site.url.replace("//", "//user:secret@") + "/page", *ALLOW)
    assert result.status == 2
    assert "secret" not in result.err
    assert site.requests == []


def test_a_bare_url_pins_bytes_address_time_version_and_text(site):
    rows = verify([{"url": site.url + path} for path in ("/moved", "/data", "/latin")], *ALLOW).rows
    [page], [passage] = snapshot_of(rows[0]).pages, snapshot_of(rows[0]).passages
    assert page.raw == HTML
    assert page.url == f"{site.url}/page"
    assert page.etag == '"v1"'
    assert page.last_modified == "Tue, 29 Dec 2026"
    assert passage.title == "Hours"
    assert passage.text == ARTICLE.strip()
    assert page.fetched[-6:] == "+00:00"
    texts = [snapshot_of(row).passages[0].text for row in rows[1:]]
    assert texts == ["shop > opens: 9.50\nshop > days: Mon; Tue", "Café"]
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0


def test_a_charset_in_the_header_is_honoured_and_json_records_stay_apart_even_inside_an_event_loop(site, home):
    page = f"<html><body><article><p>{'5 € pour un œuf. ' * 20}</p></article></body></html>".encode("iso-8859-15")
    site.pages["/egg"] = 200, {"Content-Type": "text/html; charset=iso-8859-15"}, page
    site.pages["/list"] = 200, {"Content-Type": "application/json"}, b'[{"a": 1}, {"b": [[1, 2], [3]]}]'

    async def texts():
        return [Pins(home, ["127.0.0.1"], Notes()).pin_url(site.url + path).text for path in ("/egg", "/list")]

    egg, listed = asyncio.run(texts())
    assert egg[:16] == "5 € pour un œuf."
    assert listed == "a: 1\nitem 2 > b 1: 1; 2\nitem 2 > b 2: 3"


def test_a_page_is_fetched_once_and_a_later_change_changes_no_verdict(site):
    evidence = [{"url": f"{site.url}/page"}] * 2
    first = verify(evidence, *ALLOW).rows
    [pinned] = astral("pin", f"{site.url}/page").rows
    site.pages["/page"] = 200, PLAIN, b"It has shut for good."
    assert verify(evidence, out="again").rows == first
    assert len(site.requests) == 1
    assert astral("pin", f"{site.url}/page", "--refresh", *ALLOW).rows[0]["pin"] != pinned["pin"]
    kept, renewed = verify([pinned, evidence[0]], out="later").rows
    assert kept["snapshot"] == first[0]["snapshot"]
    assert renewed["snapshot"] != first[0]["snapshot"]


def test_with_a_limit_only_the_sample_is_fetched(site):
    verify([{"url": f"{site.url}/absent?{at}"} for at in range(9)], "--limit", "2", *ALLOW)
    assert len(site.requests) == 2


def test_a_quote_from_a_pinned_file_holds_and_a_doctored_one_is_fraud(home):
    Path("hours.html").write_bytes(HTML)
    [quote] = astral("pin", "hours.html", "--quote", "opens at nine").rows
    result = verify([quote, quote | {"text": "opens at noon"}, {"pin": "ab" * 32}])
    assert result.outcomes == [("stable", True), ("fraud", True), ("invalid", False)]
    assert "does not say 'opens at noon'" in astral("pin", "hours.html", "--quote", "opens at noon").err


def test_the_module_that_the_docs_bring_is_missing_until_it_is_pinned():
    Path("length.wat").write_text((REPOSITORY / "docs/evidence.md").read_text().split("```wat\n")[1].split("```")[0])
    [pinned] = astral("pin", "length.wat").rows
    calls = [{"text": text, "tool": pinned | {"input": "abc"}} for text in ("3", "4")]
    unknown = {"text": "3", "tool": {"module": "ab" * 32, "input": "abc"}}
    result = verify([*calls, unknown])
    assert result.outcomes == [("stable", True), ("fraud", True), ("invalid", False)]
    assert "its module is missing" in result.rows[2]["reason"]


def nvd_record(number):
    descriptions = [
        {"lang": "en", "value": f"Überflow in product {number}. It is bad."},
        {"lang": "es", "value": "No."},
    ]
    metrics = {"cvssMetricV31": [{"cvssData": {"baseScore": 9.8, "baseSeverity": "CRITICAL"}}]}
    return {"cve": {"id": f"CVE-2020-{1000 + number}", "descriptions": descriptions, "metrics": metrics}}


def test_the_cve_cohort_pages_pauses_backs_off_and_is_pinned(monkeypatch, home):
    refusals = [403]

    def answer(request):
        query = {key: values[0] for key, values in parse_qs(urlsplit(request.path).query).items()}
        start = int(query.get("startIndex", 0))
        if start == 15 and refusals:
            return refusals.pop(), {}, b""
        # Fewer than were asked for, as the real service may give.
        records = [] if "cveId" in query else [nvd_record(number) for number in range(start, start + 15)]
        body = {"resultsPerPage": len(records), "startIndex": start, "totalResults": 500 * bool(records)}
        return 200, {"Content-Type": "application/json"}, json.dumps(body | {"vulnerabilities": records}).encode()

    monkeypatch.setattr(cve, "PAUSE_SECONDS", 0.02)
    with serving(answer) as server:
        monkeypatch.setenv("ASTRAL_DATA_MIRROR", server.url)
        rows = cve.cve_cohort(Pins(home, (), Notes()), 42, Notes()).rows
    starts = [path.rpartition("startIndex=")[2] for path, _ in server.requests[:7]]
    pauses = [later - earlier for (_, earlier), (_, later) in pairwise(server.requests)]
    assert starts == ["0", "15", "15", "30", "45", "60", "75"]
    assert len(server.requests) == 47
    assert min(pauses) >= 0.02
    assert pauses[1] >= 0.1
    assert rows[1].content.claim == "CVE-2020-1001 is a vulnerability of critical severity: Überflow in product 1."
    assert "totalResults: 0" in rows[40].content.snapshot.passages[0].text

    recorded_committee({row.id: [0.9 if gold(row) else 0.1] * 4 for row in rows})
    result = astral("score", "cve", "--committee", "committee.toml", "--attacks", "none", "--json")
    assert result.outcomes == [("stable", True)] * 40 + [("rejected", True)] * 40
    assert cve.NOTICE in result.err
