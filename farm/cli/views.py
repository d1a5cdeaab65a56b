"""How runs and verdicts look in a terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc
from rich.console import Console

from committee.record import Ruling
from committee.tally import Outcome
from farm.cli.terminal import outcome_text, plain, say, table
from farm.judging.findings import ENGINE_FAILED
from farm.runs.explaining import counter_rows, set_aside_rows, vote_row
from farm.runs.folder import Run
from farm.runs.judgments import CLEAN_ATTESTATION

_LISTED_CLAIMS = 100
_CLAIM_WIDTH = 100


def print_verdicts(console: Console, rows: Sequence[dict[str, Any]]) -> None:
    def line(row: dict[str, Any]) -> list[object]:
        text = plain(row["reason"] if row["outcome"] == Outcome.INVALID else row["claim"])
        if row["outcome"] != Outcome.INVALID:
            text.truncate(_CLAIM_WIDTH, overflow="ellipsis")
        return [row["id"], outcome_text(row["outcome"], row["certified"]), text]

    console.print(table(["id", "outcome", "claim"], [line(row) for row in rows[:_LISTED_CLAIMS]]))
    if len(rows) > _LISTED_CLAIMS:
        say(console, f"and {len(rows) - _LISTED_CLAIMS:,} more, in verdicts.parquet")
    console.print()


def print_summary(console: Console, run: Run) -> None:
    rows, manifest = run.verdicts, run.manifest
    policy = manifest.policy.get("name")
    say(console, f"{len(rows):,} claims from {manifest.source}, committee {manifest.committee}, policy {policy}")
    counts = Counter((row["outcome"], row["certified"]) for row in rows)
    ordered = sorted(counts.items(), key=lambda item: (not item[0][1], -item[1]))
    lines = [[outcome_text(*kind), f"{count:,}", f"{count / len(rows):.0%}"] for kind, count in ordered]
    console.print(table(["outcome", "claims", "share"], lines))
    if screened := sum(row["screened"] for row in rows):
        say(console, f"Members set text aside in {screened:,} of them. `astral show RUN ID` quotes it.", "yellow")
    for (name, why), count in Counter((row["assessor"], row["silence"]) for row in _silences(run)).most_common(20):
        say(console, f"{name} was silent on {count:,} of them: {why}", "yellow")
        if why.startswith(ENGINE_FAILED):
            say(console, "To put those prompts again, give another --out. The other judgments are cached.")


def _silences(run: Run) -> list[dict[str, Any]]:
    unanswered = CLEAN_ATTESTATION & ~pc.field("silence").is_null()
    return run.judgments().filter(unanswered).select(["assessor", "id", "silence"]).to_pylist()


def print_claim(console: Console, run: Run, claim_id: str) -> None:
    """Why one claim ended as it did."""
    row = run.row(claim_id)
    if row["claim"] is not None:
        console.print(plain(f"Claim {claim_id}: {row['claim']}"))
    console.print(outcome_text(row["outcome"], row["certified"]) + plain(f": {row['reason']}"))
    if row["block"] is None:
        return
    ruling, names = run.ruling(row), [member.name for member in run.roster.members]
    say(console, f"Certificates: {', '.join(ruling.tally.certificates())}")
    say(console, f"Snapshot: {row['snapshot']}")
    passages = [
        [f"[{number}]", f"{passage.titled} {passage.url}"]
        for number, passage in enumerate(ruling.case.snapshot.passages, 1)
    ]
    set_aside = {names[seat]: vote.set_aside for seat, vote in ruling.attestations.items()}
    sections = (
        (["", "evidence"], passages),
        (["set aside", "from", "by"], set_aside_rows(ruling.case.snapshot, set_aside)),
        (["member", "vote", "confidence", "cites"], _votes(run, ruling, names) if ruling.tally.daqc else []),
        (["counter by", "cites", "sustained by", "dismissed by", "state"], counter_rows(ruling.tally, names)),
    )
    for headers, rows in sections:
        if rows:
            console.print("", table(headers, rows))


def _votes(run: Run, ruling: Ruling, names: Sequence[str]) -> list[list[str]]:
    silences = {row["assessor"]: row["silence"] for row in _silences(run) if row["id"] == ruling.case.id}
    votes = ruling.attestations
    return [
        vote_row(name, vote.kind, vote.confidence or 0, vote.passage or 0)
        if (vote := votes.get(seat))
        else [name, f"none: {silences.get(name, 'no answer')}", "", ""]
        for seat, name in enumerate(names)
    ]
