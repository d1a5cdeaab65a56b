"""Remembers recent proposals and votes, to catch a member that signs two for one view."""

from committee.chain import Block, Signature
from committee.misbehaviour import Accusation, Charges, Offence
from committee.statements import Kind


class Sightings:
    def __init__(self, reach: int, charges: Charges) -> None:
        """Only views within `reach` of the current one are kept."""
        self._reach = reach
        self._charges = charges
        self._by_view: dict[int, dict[tuple[Kind, int], tuple[Signature, Block]]] = {}

    def note(self, kind: Kind, signature: Signature, block: Block, current_view: int) -> None:
        """The signature has been verified."""
        if abs(block.view - current_view) > self._reach:
            return
        if block.view not in self._by_view:
            self._by_view = {view: seen for view, seen in self._by_view.items() if view >= current_view - self._reach}
        seen = self._by_view.setdefault(block.view, {})
        earlier, its_block = seen.setdefault((kind, signature.signer), (signature, block))
        if its_block != block:
            excerpts = earlier.excerpt(kind, its_block), signature.excerpt(kind, block)
            self._charges.add(Accusation(Offence.VOTE_EQUIVOCATION, excerpts))
