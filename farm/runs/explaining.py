"""Votes and counters as rows of text, for the terminal and the report. Passages count from 1 here."""

from collections.abc import Sequence

from committee.policy import CERTAIN
from committee.statements import Kind
from committee.tally import Tally


def vote_row(name: str, kind: Kind, confidence: int, passage: int) -> list[str]:
    # Rounded down, so that an UNSURE never shows a confidence of τ.
    return [name, kind, f"{confidence // 1000 * 1000 / CERTAIN:.3f}", f"[{passage + 1}]"]


def counter_rows(tally: Tally, names: Sequence[str]) -> list[list[str]]:
    return [
        [
            names[counter.filer],
            f"[{counter.passage + 1}]",
            ", ".join(names[seat] for seat in tally.seats(Kind.COUNTER_SUSTAIN, counter)),
            ", ".join(names[seat] for seat in tally.seats(Kind.COUNTER_REJECT, counter)),
            tally.state_of(counter),
        ]
        for counter in sorted(tally.filed)
    ]
