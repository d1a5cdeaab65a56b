"""Members that gave no vote on any claim. With too many of them, a run is a failure and not a result."""

from collections.abc import Iterable, Mapping

from committee.roster import Roster
from farm.errors import RunError
from farm.judging.assessment import ENGINE_FAILED, NO_VOTE_ARRIVED
from farm.judging.table import CLEAN_ATTESTATION, JudgmentRow
from farm.runs.folder import Run


def never_heard(answers: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """Each answer is a member's name, and why it gave no vote if it gave none. Returns a cause for each such member."""
    causes: dict[str, str | None] = {}
    for name, silence in answers:
        if causes.setdefault(name, silence) is not None and silence is None:
            causes[name] = None
    return {name: cause for name, cause in causes.items() if cause is not None}


def require_quorum(roster: Roster, silent: Mapping[str, str]) -> None:
    if roster.n - len(silent) < roster.q:
        causes = "; ".join(f"{name}: {cause.rstrip('.')}" for name, cause in silent.items())
        counts = f"{len(silent)} of {roster.n} members gave no vote on any claim, and a verdict takes {roster.q}"
        raise RunError(f"{counts}. {causes}.")


def require_working_members(run: Run) -> None:
    """Our own model has answered even if its reply is unreadable. From an endpoint, that may be a refusal."""
    if any(row.certified and row.outcome != "fraud" for row in run.verdicts()):
        return
    engines = {seat.name: seat.engine for seat in run.roster.members}

    def failure(row: JudgmentRow) -> str | None:
        has_failed = (row.silence or "").startswith((ENGINE_FAILED, NO_VOTE_ARRIVED)) or engines[
            row.assessor
        ] == "openai"
        return row.silence if has_failed and not row.finding and engines[row.assessor] != "recorded" else None

    require_quorum(run.roster, never_heard((row.assessor, failure(row)) for row in run.judgments(CLEAN_ATTESTATION)))
