"""The tally that members would reach on a sound network, without keys or messages. For wide sweeps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from committee.events import Opinion
from committee.policy import Thresholds
from committee.statements import Counter, Kind, attestation_of
from committee.tally import Tally


class Stance(NamedTuple):
    """One member on one claim. `triage` gives its opinion of a counter that cites a passage."""

    opinion: Opinion | None
    triage: Callable[[int], Opinion | None]
    spams: bool = False
    """It files a counter even when it supports the claim."""


def forecast(thresholds: Thresholds, stances: Sequence[Stance]) -> Tally:
    """`triage` is called for exactly the questions that the members would ask, once each."""
    tally, everyone = Tally(thresholds, ()), (1 << thresholds.n) - 1
    tally.assume(Kind.DA_ACK, everyone)
    answered: list[int] = []
    filers: dict[int, list[int]] = {}
    for seat, (opinion, _, spams) in enumerate(stances):
        if opinion is not None:
            answered.append(seat)
            tally.assume(attestation_of(opinion.yes, opinion.confidence, thresholds.tau), 1 << seat)
            if spams or opinion.objects:
                filers.setdefault(opinion.passage, []).append(seat)
                tally.assume(Kind.COUNTER, 1 << seat, Counter(seat, opinion.passage))
    if tally.fail_qc:
        return tally
    for passage, seats in filers.items():
        opinions = [(seat, stances[seat].triage(passage)) for seat in answered if seats != [seat]]
        sustaining = sum(1 << seat for seat, opinion in opinions if opinion is not None and opinion.yes)
        dismissing = sum(1 << seat for seat, opinion in opinions if opinion is not None and not opinion.yes)
        for filer in seats:
            tally.assume(Kind.CWIT, everyone, Counter(filer, passage))
            tally.assume(Kind.COUNTER_SUSTAIN, sustaining | 1 << filer, Counter(filer, passage))
            tally.assume(Kind.COUNTER_REJECT, dismissing & ~(1 << filer), Counter(filer, passage))
    if not tally.standing:
        tally.assume(Kind.NO_CHALLENGE, sum(1 << seat for seat in answered))
    return tally
