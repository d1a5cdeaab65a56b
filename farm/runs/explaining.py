"""Votes, counters and screened text as rows of text, for the terminal and the report. Passages count from 1 here."""

from collections.abc import Mapping, Sequence

from committee.policy import CERTAIN
from committee.statements import Kind, Span
from committee.tally import Tally
from evidence_store.snapshot import Snapshot


def vote_row(name: str, kind: Kind, confidence: int, passage: int) -> list[str]:
    # Rounded down, so that an UNSURE never shows a confidence of τ.
    return [name, kind, f"{confidence // 1000 * 1000 / CERTAIN:.3f}", f"[{passage + 1}]"]


def set_aside_rows(snapshot: Snapshot, by_member: Mapping[str, Sequence[Span]]) -> list[list[str]]:
    members: dict[Span, list[str]] = {}
    for name, spans in by_member.items():
        for span in spans:
            members.setdefault(span, []).append(name)
    return [
        [snapshot.passages[at].titled[start:end], f"[{at + 1}]", ", ".join(names)]
        for (at, start, end), names in sorted(members.items())
    ]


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
