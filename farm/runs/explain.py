"""Votes, counters and screened text as rows of text, for the terminal and the report. Passages count from 1 here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from committee.policy import CERTAIN
from committee.record import CountedClaim
from committee.statements import Kind, Span
from committee.tally import Outcome, Tally
from evidence_store.snapshot import Snapshot
from farm.runs.folder import Run


def thinner_evidence(run: Run) -> Iterator[tuple[str, str]]:
    """Accepted claims, by id, that the run also has on the same evidence and more, and did not accept there."""
    by_claim = defaultdict(list)
    for row in run.verdicts:
        if row["snapshot"] is not None:
            by_claim[row["claim"]].append(row)
    for rows in by_claim.values():
        accepted = [row for row in rows if row["outcome"] == Outcome.STABLE]
        refused = {row["snapshot"]: row["id"] for row in rows if row["outcome"] != Outcome.STABLE}
        texts = {snapshot: _texts(run, snapshot) for snapshot in refused} if accepted else {}
        for row in accepted if refused else ():
            own = _texts(run, row["snapshot"])
            for snapshot, others in texts.items():
                if sum(map(len, others)) > sum(map(len, own)) and all(any(t in o for o in others) for t in own):
                    yield row["id"], f"the same claim, as {refused[snapshot]}, has more evidence and was not accepted"
                    break


def hidden_refutations(counted: CountedClaim, names: list[str]) -> Iterator[str]:
    """A member passed the claim after setting aside text that an objector read, and cited."""
    votes = counted.attestations
    for seat, vote in votes.items():
        for filer, passage in counted.tally.filed if vote.kind is Kind.PASS else ():
            spans = {span for span in vote.set_aside if span.passage == passage}
            if filer in votes and spans - set(votes[filer].set_aside):
                yield f"{names[seat]} set aside text of passage {passage + 1}, which {names[filer]} read and cited"


def _texts(run: Run, snapshot: str) -> list[str]:
    return [passage.text for passage in run.store.snapshot(bytes.fromhex(snapshot)).passages]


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
