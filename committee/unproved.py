"""What a bundle that passed its audit does not prove. An audit prints all of it."""

from collections.abc import Iterator

from committee.audit import equivocators
from committee.bundle import Bundle
from committee.roster import Roster
from committee.statements import ANSWERS, Kind
from evidence_store.origin import sets_of

OF_VERSION_1 = (
    "It is of version 1, which does not prove that no vote, row or block was removed, that no member had seen a "
    "counter to it sustained, or that a quote's title and URL are its page's."
)
OF_VERSION_2 = (
    "It is of version 2, whose seal fixes who signed each kind of statement, but not their scores, quotes or grounds."
)
OF_THE_MODELS = "Signatures do not prove that a vote is what the member's model gave. `--rerun` checks that."


def unproved(bundle: Bundle, roster: Roster) -> Iterator[str]:
    if bundle.version < 3:
        yield OF_VERSION_1 if bundle.version == 1 else OF_VERSION_2
    if (proof := bundle.proof) is None:
        return
    heard = {each.signer for each in proof.statements if each.kind in (*ANSWERS, Kind.FRAUD)}
    silent = [seat.name for seat in roster.members if seat.public_key not in heard and "DAQC" in bundle.certificates]
    for name in bundle.unheard if bundle.version > 1 else silent:
        yield f"{name} was not heard. Nothing shows whether it failed or was left out, or how it would have voted."
    if culprits := equivocators(proof, roster):
        excess = " That is more than f, so its certificates prove nothing." if len(culprits) > roster.f else ""
        yield f"It holds proof of equivocation by {', '.join(culprits)}.{excess}"
    evidence = proof.evidence
    for its, size in sets_of(evidence.origins).items():
        yield f"Passages are from the set {its.hex()} of {size:,} documents. Nothing proves that they are the best."
    if unread := sum(gap.count for gap in evidence.gaps):
        yield f"The evidence is incomplete: {unread:,} of its files or pages could not be read."
    for call in evidence.tool_calls if "DAQC" in bundle.certificates else ():
        has_page = call.page is not None and 0 <= call.page < len(evidence.pages)
        if not (has_page and evidence.passages[call.passage].text in evidence.pages[call.page or 0].text):
            yield f"The module {call.module.hex()} gave text that is on no page. Nothing proves that it is sound."
    if evidence.pages:
        yield "Nothing proves that a page is what its address served."
