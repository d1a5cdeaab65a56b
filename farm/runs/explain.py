"""Explains verdicts, for the terminal and the report: votes, counters, screened text and signs of hidden evidence.

Passages count from 1 here. The signs prove nothing, and only tell a person where to look.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import pyarrow.compute as pc

from committee.counting import CountedClaim
from committee.policy import CERTAIN
from committee.statements import Kind, Span
from committee.tally import Outcome, Tally
from evidence_store.hashing import HASH_SIZE, hash_bytes
from evidence_store.scratch import DiskMap
from evidence_store.snapshot import Snapshot
from farm.inputs.sources import shipped_tools
from farm.runs.folder import Run

# The most rows that did not accept a claim, against which each row that accepted it is held.
_MOST_COMPARED = 100
_CONTEXT = 80


def thinner_evidence(run: Run) -> Iterator[tuple[str, str]]:
    """Accepted claims, by id, that the run also has on the same evidence and more, and did not accept there."""
    # Sorted on disk, so that a claim's rows come together, with those that were not accepted first.
    rows: DiskMap[tuple[str, str, bool]] = DiskMap()
    for position, row in enumerate(run.verdicts(~pc.field("snapshot").is_null())):
        is_accepted = row.outcome == Outcome.STABLE
        key = hash_bytes((row.claim or "").encode()) + bytes([is_accepted]) + position.to_bytes(8)
        rows.add(key, (row.id, row.snapshot or "", is_accepted))
    for _, alike in groupby(rows.sorted_items(), key=lambda item: item[0][:HASH_SIZE]):
        refused: dict[str, str] = {}
        texts: dict[str, list[str]] = {}
        for _, (claim_id, snapshot, is_accepted) in alike:
            if not is_accepted and len(refused) < _MOST_COMPARED:
                refused[snapshot] = claim_id
            elif is_accepted and refused:
                texts = texts or {other: _texts(run, other) for other in refused}
                own = _texts(run, snapshot)
                if fuller := next((other for other, its in texts.items() if _holds_more(its, own)), None):
                    yield claim_id, f"the same claim, as {refused[fuller]}, has more evidence and was not accepted"


def _holds_more(others: Sequence[str], own: Sequence[str]) -> bool:
    return all(any(text in other for other in others) for text in own) and sum(map(len, others)) > sum(map(len, own))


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


def provenance(snapshot: Snapshot, at: int) -> str:
    """What ties a passage to its source, and around a quote, the words that it was cut from."""
    passage, names = snapshot.passages[at], {hash_bytes(module): name for name, module in shipped_tools().items()}
    for call in (call for call in snapshot.tool_calls if call.passage == at):
        module = f"the module {names.get(call.module) or f'{call.module.hex()}, which does not ship with Astral Farm'}"
        if call.page is None or not 0 <= call.page < len(snapshot.pages):
            return f"made from no page by {module}"
        page = snapshot.pages[call.page]
        source = f"the page {page.url or page.title or call.page + 1}"
        if (start := page.text.find(passage.text)) < 0:
            return f"not on {source}; it is said to be made from it by {module}"
        before, after = page.text[max(0, start - _CONTEXT) : start], page.text[start + len(passage.text) :][:_CONTEXT]
        return f"cut from {source} by {module}: {before}[…]{after}"
    if any(origin.passage == at for origin in snapshot.origins):
        return "a part of a pinned document"
    for page in (it for it in snapshot.pages if (it.text, it.url) == (passage.text, passage.url)):
        return "a whole pinned page" + (
            "" if passage.title in ("", page.title) else ", under a title that is not its own"
        )
    return "as given; nothing ties it to its title or URL" if passage.title or passage.url else ""
