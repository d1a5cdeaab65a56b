"""Astral Farm from Python: open a committee, verify claims, merge branches, audit the results."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from committee import audit as auditor
from committee.audit import AuditFailure
from committee.bundle import Bundle
from committee.merging.closure import Invariant
from committee.merging.guard import MergeRecord, audit_merge, merge
from committee.merging.partials import Partial, Task, sign_partial
from committee.roster import Roster
from committee.tally import Outcome, Verdict
from farm.errors import FarmError
from farm.progress import Quiet

if TYPE_CHECKING:
    from committee.policy import Policy
    from farm.judging.assessors import Assessors
    from farm.runs.folder import Run

__all__ = [
    "AuditFailure",
    "Bundle",
    "Committee",
    "FarmError",
    "MergeRecord",
    "Outcome",
    "Partial",
    "Result",
    "Roster",
    "Task",
    "audit",
    "audit_merge",
    "open_committee",
    "read_task",
    "sign_partial",
]
_REPORTER = Quiet(logging.getLogger("astral").info)


@dataclass(frozen=True)
class Result:
    id: str
    outcome: Outcome
    certified: bool
    reason: str
    snapshot: str | None
    _run: "Run" = field(repr=False, compare=False)
    _position: int = field(repr=False, compare=False)

    def bundle(self) -> Bundle:
        return self._run.bundle_of(self._run.verdicts[self._position])


class Committee:
    """Its models stay loaded from call to call. Use it from the thread that opened it."""

    def __init__(self, panel: "Assessors", policy: "Policy") -> None:
        from farm.coordinator.keys import local_keys, make_roster
        from farm.home import astral_home

        self._panel, self._policy, self._home = panel, policy, astral_home()
        self.roster = make_roster(panel, local_keys(self._home, panel), policy.hash)

    def verify(
        self,
        claims: Iterable[Mapping[str, Any]],
        out: str | PathLike[str] | None = None,
        allow_hosts: Collection[str] = (),
    ) -> list[Result]:
        """One result for each claim, in order. The run goes to `out`, or else under the home's `runs`."""
        from farm.claims.reading import given_claims
        from farm.coordinator.verify import Verification
        from farm.pins.store import Pins
        from farm.runs.writing import default_folder

        self._panel.forget_failures()
        read = given_claims([dict(claim) for claim in claims], Pins(self._home, allow_hosts, _REPORTER))
        verification = Verification(read, self._panel, self._policy)
        folder = self._home / default_folder("python", verification.fingerprint) if out is None else Path(out)
        run = verification.run(folder, _REPORTER)
        return [
            Result(row["id"], Outcome(row["outcome"]), row["certified"], row["reason"], row["snapshot"], run, at)
            for at, row in enumerate(run.verdicts)
        ]

    def merge(
        self,
        task: Task,
        partials: Iterable[Partial | bytes],
        *,
        invariants: Mapping[str, Invariant] | None = None,
        fan_out_again: Callable[[MergeRecord], Iterable[Partial | bytes]] | None = None,
        retries: int = 1,
    ) -> MergeRecord:
        """The record has either `merged` or `refusal`. After a refusal, `fan_out_again` gives a whole new input."""
        from farm.coordinator.merging import Attester
        from farm.runs.writing import default_folder

        attest = Attester(
            task, self._panel, self._policy, lambda made: self._home / default_folder("merge", made), _REPORTER
        )
        return merge(
            task, partials, attest, self.roster, invariants=invariants, fan_out_again=fan_out_again, retries=retries
        )


def read_task(source: str | PathLike[str] | Mapping[str, Any]) -> Task:
    """From a task file, or from what one would hold."""
    from farm.coordinator import merging
    from farm.home import astral_home
    from farm.pins.store import Pins

    return merging.read_task(
        source if isinstance(source, Mapping) else Path(source), Pins(astral_home(), (), _REPORTER)
    )


@contextmanager
def open_committee(
    committee: str | PathLike[str] | None = None,
    policy: str | PathLike[str] = "default",
    ray_address: str | None = None,
) -> Iterator[Committee]:
    """Each is a shipped name or a file, as on the command line. Progress goes to the `astral` logger."""
    from farm.config.policies import load_policy
    from farm.coordinator.verifier import open_panel

    policy_file, name = load_policy(fspath(policy)), None if committee is None else fspath(committee)
    with open_panel(name, policy_file, ray_address, _REPORTER, served=True) as panel:
        yield Committee(panel, policy_file.committed())


def audit(bundle: Bundle | str | bytes, roster: Roster | str | bytes) -> Verdict:
    """Each may be given as its JSON. Returns what the signatures show, or raises `AuditFailure`."""
    parsed = bundle if isinstance(bundle, Bundle) else auditor.parse_bundle(bundle)
    return auditor.audit(parsed, roster if isinstance(roster, Roster) else Roster.from_json(roster))
