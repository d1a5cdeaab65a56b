"""Signs that evidence was kept from a committee. They prove nothing, and tell a person where to look."""

from collections import defaultdict
from collections.abc import Iterator

from committee.record import CountedClaim
from committee.statements import Kind
from committee.tally import Outcome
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
