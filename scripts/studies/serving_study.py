"""Times servers with real models, on loopback. Usage, from the repository's root:

python -m scripts.studies.serving_study four CLAIMS.jsonl               each of `light` on a server, and one is killed
python -m scripts.studies.serving_study load CLAIMS N COMMITTEE         64 clients send N claims, one a request
python -m scripts.studies.serving_study warm ANSWERS N COMMITTEE [DOCS] the seconds that /v1/check takes for each of N
"""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from farm.api import open_committee
from farm.cli.options import DEFAULT_SEED
from farm.config.committees import committee_toml, load_committee
from farm.config.files import SHIPPED
from farm.inputs.detection import Hints
from farm.inputs.reading import read_claims
from farm.serving.http.schemas import EXAMPLE
from tests.support.cli import ASTRAL, astral
from tests.support.servers import TOKEN, Server, running, signed_ballots, wait_for

POLICY, CLIENTS = SHIPPED / "policies/default.toml", 64
WARM_UP = [{"claim": "The kettle is hot.", "evidence": "The kettle has just boiled."}]


def four(claims: Path) -> None:
    servers = []
    for number, assessor in enumerate(load_committee("light").assessors):
        Path(f"{number}.toml").write_text(committee_toml([assessor.model_copy(update={"operator": f"op{number}"})]))
        servers.append(Server(f"home-{number}", f"{number}.toml", POLICY))
    with running(*servers):
        entries = [each.start().ready(600).astral("roster", *each.options, "--url", each.url).out for each in servers]
        Path("hired.toml").write_text("\n".join(entries))
        Path("roster.json").write_text(astral("roster", "--committee", "hired.toml").out)
        for server in servers:
            server.astral("roster", "--approve", "roster.json")
        command, started = [ASTRAL, "verify", claims, "--committee", "hired.toml", "--out", "run"], time.monotonic()
        with subprocess.Popen(command):
            wait_for(lambda: signed_ballots(servers[1]))
            servers[1].kill()
        print(f"{time.monotonic() - started:.0f} seconds.", astral("audit", "run", "--roster", "roster.json").out)


def load(file: Path, count: int, committee: Path) -> None:
    contents = (row.content for row in read_claims(file, limit=count, seed=DEFAULT_SEED).rows if row.content)
    claims = [{"claim": each.claim, "evidence": list(map(asdict, each.snapshot.passages))} for each in contents]
    with open_committee(committee) as opened:
        opened.verify(WARM_UP)
        started = time.monotonic()
        offline = [result.outcome for result in opened.verify(claims)]
        seconds = time.monotonic() - started
    if set(offline) == {"invalid"}:
        sys.exit("Every claim was invalid, so there is nothing to time.")
    with (
        running(Server("server", committee, POLICY).start().ready(600)) as [server],
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        client = server.client(limits=httpx.Limits(max_connections=None))
        client.timeout = None
        client.post("/v1/verify", json={"claims": WARM_UP})
        started = time.monotonic()
        replies = list(pool.map(lambda claim: client.post("/v1/verify", json={"claims": [claim]}), claims))
        served = time.monotonic() - started
    same = sum(r.json()["verdicts"][0]["outcome"] == outcome for r, outcome in zip(replies, offline, strict=True))
    print(f"statuses {dict(Counter(reply.status_code for reply in replies))}; {same} outcomes as offline")
    print(dict(Counter(offline)))
    print(f"offline {seconds:.1f} s, served {served:.1f} s: {seconds / served:.0%} of offline throughput")


def warm(file: Path, count: int, committee: Path, documents: Path | None = None) -> None:
    """The example of /docs warms the server. Each answer is sent once, since a second time no model would read it."""
    rows = read_claims(file, Hints(has_documents=bool(documents)), limit=count, seed=DEFAULT_SEED).rows
    options, seconds = ["--evidence", f"held={documents}"] if documents else [], []
    with running(Server("server", committee, POLICY).start(*options).ready(3600)) as [server]:
        client = server.client()
        client.timeout = None
        print("The example of /docs:", client.post("/v1/check", json=EXAMPLE).raise_for_status().json()["decision"])
        for content in dict.fromkeys(row.content for row in rows if row.content):
            evidence = list(map(asdict, content.snapshot.passages))
            body = {"answer": content.claim, "question": content.question, "evidence": evidence}
            started = time.monotonic()
            reply = client.post("/v1/check", json=body | {"documents": documents and "held"}).raise_for_status()
            seconds.append(time.monotonic() - started)
            print(f"{seconds[-1]:.2f} s: {reply.json()['decision']}, {len(content.claim):,} characters")
    print(f"median {median(seconds):.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}, of {len(seconds)} answers")


if __name__ == "__main__":
    if (sys.argv[1:2], len(sys.argv)) not in ((["four"], 3), (["load"], 5), (["warm"], 5), (["warm"], 6)):
        sys.exit(__doc__)
    studies: dict[str, Callable[..., None]] = {"four": four, "load": load, "warm": warm}
    study = studies[sys.argv[1]]
    given = [int(each) if each.isdigit() else Path(each).absolute() for each in sys.argv[2:]]
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(ASTRAL_HOME=f"{folder}/home", ASTRAL_TOKEN=TOKEN)
        study(*given)
