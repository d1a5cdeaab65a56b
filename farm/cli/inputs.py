"""The steps that `verify` and `score` share before and after a run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

from typer import Exit

from committee.tally import Outcome
from farm.claims.reading import Claims
from farm.cli.terminal import log, say
from farm.config.policies import PolicyFile
from farm.errors import InputError
from farm.home import astral_home
from farm.progress import Reporter
from farm.runs.verdicts import VerdictRow

GATE_FAILED = 3


def with_documents(
    sources: list[Claims],
    paths: Sequence[Path] | None,
    policy: PolicyFile,
    reporter: Reporter,
    ray_address: str | None = None,
) -> list[Claims]:
    if not paths:
        return sources
    from farm.documents.collection import pinned_documents

    documents = pinned_documents(paths, astral_home(), policy, reporter, ray_address)
    return [documents.supply(claims, reporter) for claims in sources]


class Gate:
    """Decides the exit status from a run's verdicts."""

    def __init__(self, least_share: float | None) -> None:
        if least_share is not None and not 0 <= least_share <= 1:
            raise InputError(f"--fail-under takes a share from 0 to 1, such as 0.9, and not {least_share:g}")
        self._least_share = least_share
        self._outcomes: Counter[str] = Counter()
        self._first_reason = ""

    def count(self, rows: Iterable[VerdictRow]) -> None:
        for row in rows:
            self._outcomes[row.outcome] += 1
            self._first_reason = self._first_reason or row.reason

    def close(self) -> None:
        outcomes = self._outcomes
        if outcomes[Outcome.INVALID] == outcomes.total():
            raise InputError(f"no row was usable; the first: {self._first_reason}")
        if self._least_share is None:
            return
        stable, counted = outcomes[Outcome.STABLE], outcomes.total() - outcomes[Outcome.UNCHECKED]
        if not counted:
            say(log, "Failed: no row asserts anything, so none counts towards --fail-under.", "red")
            raise Exit(GATE_FAILED)
        if Fraction(stable, counted) < Fraction(str(self._least_share)):
            say(
                log,
                f"Failed: {stable:,} of {counted:,} rows are accepted, which is under {self._least_share:g}.",
                "red",
            )
            raise Exit(GATE_FAILED)
