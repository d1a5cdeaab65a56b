"""The steps that commands share before and after a run."""

from collections.abc import Sequence
from pathlib import Path

from typer import Exit

from farm.cli.terminal import log, say
from farm.config.policies import PolicyFile
from farm.home import astral_home
from farm.inputs.reading import Claims
from farm.progress import Reporter
from farm.scoring.comparing.gates import Failure

GATE_FAILED = 3
_CLAIM_WIDTH = 100


def with_documents(
    sources: list[Claims],
    paths: Sequence[Path] | None,
    policy: PolicyFile,
    reporter: Reporter,
    ray_address: str | None,
) -> list[Claims]:
    if not paths:
        return sources
    from farm.evidence.collection import pinned_documents

    documents = pinned_documents(paths, astral_home(), policy, reporter, ray_address)
    return [documents.supply(claims, reporter) for claims in sources]


def exit_if_failed(failures: Sequence[Failure]) -> None:
    for cause, rows, total in failures:
        say(log, f"Failed: {cause}", "red")
        for row in rows:
            say(log, f"- {row.id} ({row.what_happened}) {(row.claim or '')[:_CLAIM_WIDTH]}")
        if total > len(rows):
            say(log, f"--json lists these and {total - len(rows):,} more.")
    if failures:
        raise Exit(GATE_FAILED)
