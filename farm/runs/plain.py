"""Verdicts in plain words, for the terminal and the report. Passages count from 1 here."""

from collections.abc import Iterator, Sequence

from committee.basis import INCOMPLETE, PARTLY_READ
from committee.counting import CountedClaim, CountedRow
from committee.statements import Finding, Kind
from committee.tally import Outcome, Tally
from farm.runs.decision import Decision

TITLES: dict[str, str] = {each: each.value for each in Decision} | {Decision.REVIEW: "for review"}
"""Each follows a number."""
MEANINGS = {
    Decision.ACCEPTED: "Enough models found them supported by the evidence, and no objection stood.",
    Decision.REJECTED: "Enough models found that the evidence does not support them. That need not make them false.",
    Decision.REVIEW: "The models disagreed, were unsure or did not answer, so a person should look.",
    Decision.UNCHECKED: "They assert nothing, as a greeting does.",
    Decision.INVALID: "They could not be put to the models, for instance because they have no evidence.",
}
_MOST_NAMED = 8
_WHY_UNSUPPORTED = {Finding.CONTRADICTED: "the evidence contradicts it", Finding.SILENT: "the evidence does not say it"}


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def unread_in_words(count: int) -> str:
    what = "1 file or page" if count == 1 else f"{count:,} files or pages"
    return f"{what} could not be read, so a claim that the evidence is silent on is left for review."


def row_in_words(row: CountedRow, names: Sequence[str]) -> str:
    partly_read = [f"{PARTLY_READ.capitalize()}."] * (PARTLY_READ in row.verdict.reason)
    return " ".join([_outcome_in_words(row, names), *partly_read, *_passed_over(row.deciding, names)])


def _passed_over(claim: CountedClaim, names: Sequence[str]) -> Iterator[str]:
    """Passages of which a member's vote signs nothing as read: they were in another language, or did not fit."""
    members: dict[tuple[int, ...], list[str]] = {}
    for seat, vote in sorted(claim.attestations.items()):
        seen = {span.passage for span in (*vote.grounds.read, *vote.set_aside)} if vote.grounds else set()
        unseen = (at + 1 for at, it in enumerate(claim.case.snapshot.passages) if at not in seen and it.text.strip())
        members.setdefault(tuple(unseen) if seen else (), []).append(names[seat])
    for passages, its in members.items():
        more = f" and {len(passages) - _MOST_NAMED:,} more" * (len(passages) > _MOST_NAMED)
        if listed := ", ".join(map(str, passages[:_MOST_NAMED])):
            yield f"Passed over by {', '.join(its)}: passage{'s' * (len(passages) > 1)} {listed}{more}."


def _outcome_in_words(row: CountedRow, names: Sequence[str]) -> str:
    verdict, count = row.verdict, len(row.claims)
    if count == 1 or verdict.outcome in (Outcome.INVALID, Outcome.FRAUD):
        return claim_in_words(row.deciding, names)
    if verdict.outcome is Outcome.STABLE:
        return "Accepted: the evidence supports every sentence that asserts something."
    if verdict.outcome is Outcome.UNCHECKED:
        return "Unchecked: none of its sentences asserts anything."
    return claim_in_words(row.deciding, names, f"sentence {row.deciding.case.position + 1} of {count}")


def claim_in_words(claim: CountedClaim, names: Sequence[str], subject: str = "it") -> str:
    tally, verdict, of_all = claim.tally, claim.verdict, f"of {counted(len(names), 'model')}"
    found = f"{tally.count(Kind.PASS)} {of_all} found {subject} supported"
    match verdict.outcome:
        case Outcome.INVALID:
            return f"Invalid: {verdict.reason}."
        case Outcome.FRAUD:
            return f"Rejected as fraud: passage {claim.case.forged[0] + 1} is not what its source gives."
        case Outcome.UNCHECKED:
            return "Unchecked: it asserts nothing."
        case Outcome.STABLE:
            return f"Accepted: {found}{', and every objection was dismissed' if tally.crqcs else ''}."
        case Outcome.REJECTED if verdict.certified:
            why = f", since {_WHY_UNSUPPORTED[verdict.finding]}" if verdict.finding in _WHY_UNSUPPORTED else ""
            return f"Rejected: {tally.count(Kind.FAIL)} {of_all} found {subject} unsupported{why}."
        case Outcome.REJECTED if INCOMPLETE in verdict.reason:
            return f"Needs review: {tally.count(Kind.FAIL)} {of_all} found {subject} unsupported, but {INCOMPLETE}."
        case Outcome.DISPUTED if tally.standing and not tally.is_contradictory:
            (filer, passage), *others = tally.standing
            more = f", and {counted(len(others), 'more objection')} stood" if others else ""
            return (
                f"Needs review: {found}, but {names[filer]} points to a contradiction in passage {passage + 1}{more}."
            )
        case Outcome.DISPUTED if not tally.is_contradictory:
            return f"Needs review: {found}, but an objection to it was upheld before, and that is never forgotten."
        case Outcome.REJECTED:
            notes = "".join(f" Also, {note}." for note in verdict.reason.split("; ")[2:] if note != PARTLY_READ)
            if "families" in verdict.reason:
                return f"Needs review: {found}, but they are from too few families.{notes}"
            return f"Needs review: {found}{_dissent_in_words(tally)}.{notes}"
    return f"Needs review: the committee could not decide on {subject} ({verdict.reason})."


def _dissent_in_words(tally: Tally) -> str:
    failed, unsure = tally.count(Kind.FAIL), tally.count(Kind.UNSURE)
    others = [f"{failed} found it unsupported"] * bool(failed)
    others += [f"{unsure} {'was' if unsure == 1 else 'were'} unsure"] * bool(unsure)
    return f", while {' and '.join(others)}" if others else ", which is too few"
