"""What a person should do with a verdict, in one word."""

from enum import StrEnum

from committee.tally import Outcome


class Decision(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    REVIEW = "review"
    UNCHECKED = "unchecked"
    INVALID = "invalid"


def decision_of(outcome: str, certified: bool) -> Decision:
    if outcome in (Outcome.UNCHECKED, Outcome.INVALID):
        return Decision(outcome)
    if not certified:
        return Decision.REVIEW
    return Decision.ACCEPTED if outcome == Outcome.STABLE else Decision.REJECTED
