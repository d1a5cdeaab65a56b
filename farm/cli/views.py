"""How runs and verdicts look in a terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow.compute as pc
from rich.console import Console

from committee.bundle import Bundle, Proof, SignedStatement
from committee.policy import CERTAIN
from committee.statements import ATTESTATIONS, Kind
from committee.tally import Outcome
from farm.cli.terminal import outcome_text, plain, say, table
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
    for (name, why), count in Counter((row["assessor"], row["silence"]) for row in _silences(run)).most_common(20):
        say(console, f"{name} was silent on {count:,} of them: {why}", "yellow")


def _silences(run: Run) -> list[dict[str, Any]]:
    unanswered = pc.field("triaged_passage").is_null() & ~pc.field("silence").is_null()
    return run.judgments().filter(unanswered).select(["assessor", "id", "silence"]).to_pylist()


def print_claim(console: Console, run: Run, bundle: Bundle) -> None:
    """Why one claim ended as it did."""
    proof = bundle.proof
    if proof is not None:
        console.print(plain(f"Claim {bundle.id}: {proof.decision.claim}"))
    console.print(outcome_text(bundle.outcome, bundle.certified) + plain(f": {bundle.reason}"))
    if proof is None:
        return
    console.print(plain(f"Certificates: {', '.join(bundle.certificates)}"))
    say(console, f"Snapshot: {proof.decision.afs_root.hex()}")
    passages = [
        [f"[{number}]", " | ".join(filter(None, (passage.title, passage.text, passage.url)))]
        for number, passage in enumerate(proof.evidence.passages, 1)
    ]
    sections = (
        (["", "evidence"], passages),
        (["member", "vote", "confidence", "cites"], _votes(run, bundle.id, proof)),
        (["counter by", "cites", "sustained by", "dismissed by", "state"], _counters(run, bundle, proof)),
    )
    for headers, rows in sections:
        if rows:
            console.print()
            console.print(table(headers, rows))


def _cited(statement: SignedStatement) -> str:
    return f"[{(statement.passage or 0) + 1}]"


def _votes(run: Run, claim_id: str, proof: Proof) -> list[list[str]]:
    if not proof.statements:
        return []
    silences = {row["assessor"]: row["silence"] for row in _silences(run) if row["id"] == claim_id}
    votes = {said.signer: said for said in proof.statements if said.kind in ATTESTATIONS}
    return [
        [member.name, vote.kind, f"{(vote.confidence or 0) // 1000 * 1000 / CERTAIN:.3f}", _cited(vote)]
        if (vote := votes.get(member.public_key))
        else [member.name, f"none: {silences.get(member.name, 'no answer')}", "", ""]
        for member in run.roster.members
    ]


def _counters(run: Run, bundle: Bundle, proof: Proof) -> list[list[str]]:
    def names(statements: Iterable[SignedStatement]) -> list[str]:
        signers = {said.signer for said in statements}
        return [member.name for member in run.roster.members if member.public_key in signers]

    rows = []
    for counter in (said for said in proof.statements if said.kind is Kind.COUNTER):
        about = [s for s in proof.statements if (s.filer, s.passage) == (counter.filer, counter.passage)]
        sustained = names(said for said in about if said.kind is Kind.COUNTER_SUSTAIN)
        dismissed = names(said for said in about if said.kind is Kind.COUNTER_REJECT)
        untried = "FailQC" in bundle.certificates
        state = "dismissed" if len(dismissed) >= run.roster.q else "needs no triage" if untried else "stands"
        rows.append([*names([counter]), _cited(counter), ", ".join(sustained), ", ".join(dismissed), state])
    return rows
