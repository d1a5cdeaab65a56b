"""How runs and verdicts look in a terminal."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import pyarrow.compute as pc
from rich.console import Console

from committee.record import CountedClaim
from committee.statements import Kind
from committee.tally import Outcome
from farm.cli.inspect import describe_roster
from farm.cli.terminal import outcome_text, plain, say, table
from farm.judging.assessment import ENGINE_FAILED
from farm.judging.table import CLEAN_ATTESTATION
from farm.runs.explain import counter_rows, hidden_refutations, set_aside_rows, thinner_evidence, vote_row
from farm.runs.folder import Run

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
    say(console, describe_roster(run.roster))
    if screened := sum(row["screened"] for row in rows):
        say(console, f"Members set text aside in {screened:,} of them. `astral show RUN ID` quotes it.", "yellow")
    for path, proof in run.proofs().items():
        say(console, f"{proof.culprit} is proven to have committed {proof.accusation.offence}: {path}", "red")
    for (name, why), count in Counter((row["assessor"], row["silence"]) for row in _silences(run)).most_common(20):
        say(console, f"{name} was silent on {count:,} of them: {why}", "yellow")
        if why.startswith(ENGINE_FAILED):
            say(console, "To put those prompts again, give another --out. The other judgments are cached.")


def _silences(run: Run) -> list[dict[str, Any]]:
    unanswered = CLEAN_ATTESTATION & ~pc.field("silence").is_null()
    columns = "assessor", "id", "silence"
    return run.judgments(*columns, "variant", "triaged_passage").filter(unanswered).select(columns).to_pylist()


def print_suspicions(console: Console, run: Run) -> None:
    flags = list(thinner_evidence(run))
    names, blocks = [member.name for member in run.roster.members], {r["block"] for r in run.verdicts if r["screened"]}
    for counted in (counted for block in sorted(blocks) for counted in run.counted_claims(block)):
        flags += ((counted.case.id, flag) for flag in hidden_refutations(counted, names))
    for claim_id, flag in flags:
        say(console, f"Evidence may have been suppressed in {claim_id}: {flag}", "yellow")


def print_queue(console: Console, run: Run, outcome: str) -> None:
    """Every claim with this outcome, with who objected and the passage that they cited."""
    rows, names = [row for row in run.verdicts if row["outcome"] == outcome], [m.name for m in run.roster.members]
    for block, alike in groupby(rows, key=lambda row: row["block"]):
        counted_claims = {} if block is None else {counted.case.id: counted for counted in run.counted_claims(block)}
        for row in alike:
            console.print(plain(f"{row['id']}: {row['claim'] or ''}", "bold"))
            console.print(plain(row["reason"]))
            if (counted := counted_claims.get(row["id"])) is not None:
                objectors: dict[int, list[str]] = {passage: ["The replay"] for passage in counted.case.forged}
                for filer, passage in counted.tally.standing:
                    objectors.setdefault(passage, []).append(names[filer])
                for passage, who in objectors.items():
                    cited = counted.case.snapshot.passages[passage]
                    console.print(
                        plain(f"{', '.join(who)} objected, citing [{passage + 1}] {cited.titled} {cited.url}")
                    )
            console.print()
    say(console, f"{len(rows):,} of {len(run.verdicts):,} claims are {outcome}.")


def print_claim(console: Console, run: Run, claim_id: str) -> None:
    """Why one claim ended as it did."""
    row = run.row(claim_id)
    if row["claim"] is not None:
        console.print(plain(f"Claim {claim_id}: {row['claim']}"))
    console.print(outcome_text(row["outcome"], row["certified"]) + plain(f": {row['reason']}"))
    if row["block"] is None:
        return
    counted, names = run.counted(row), [member.name for member in run.roster.members]
    say(console, f"Certificates: {', '.join(counted.certificates)}")
    say(console, f"Snapshot: {row['snapshot']}")
    passages = [
        [f"[{number}]", f"{passage.titled} {passage.url}"]
        for number, passage in enumerate(counted.case.snapshot.passages, 1)
    ]
    set_aside = {names[seat]: vote.set_aside for seat, vote in counted.attestations.items()}
    is_judged = counted.tally.daqc and not counted.case.forged
    accusations = [
        [names[seat], f"[{(said.passage or 0) + 1}]", "upheld" if said.passage in counted.case.forged else "dismissed"]
        for seat, said in counted.statements
        if said.kind is Kind.FRAUD
    ]
    pages = [
        [page.url or page.title, page.fetched, page.etag, page.last_modified] for page in counted.case.snapshot.pages
    ]
    sections = (
        (["", "evidence"], passages),
        (["pinned page", "fetched", "etag", "last modified"], pages),
        (["fraud alleged by", "in", "replay"], accusations),
        (["set aside", "from", "by"], set_aside_rows(counted.case.snapshot, set_aside)),
        (["member", "vote", "confidence", "cites"], _votes(run, counted, names) if is_judged else []),
        (["counter by", "cites", "sustained by", "dismissed by", "state"], counter_rows(counted.tally, names)),
    )
    for headers, rows in sections:
        if rows:
            console.print("", table(headers, rows))


def _votes(run: Run, counted: CountedClaim, names: Sequence[str]) -> list[list[str]]:
    silences = {row["assessor"]: row["silence"] for row in _silences(run) if row["id"] == counted.case.id}
    votes = counted.attestations
    return [
        vote_row(name, vote.kind, vote.confidence or 0, vote.passage or 0)
        if (vote := votes.get(seat))
        else [name, f"none: {silences.get(name, 'no answer')}", "", ""]
        for seat, name in enumerate(names)
    ]
