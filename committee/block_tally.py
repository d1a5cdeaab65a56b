"""All that was said about one committed block's claims. Members and the recorder each keep one."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from committee.chain import Block
from committee.events import Batch
from committee.misbehaviour import Accusation, MisbehaviourLog, Offence, points_nowhere
from committee.policy import Thresholds
from committee.signing import Scope
from committee.statements import Ballot, Counter, Kind, Signed, Slot, slot
from committee.tally import Tally


class _Reading(NamedTuple):
    """A ballot in which every statement is well formed and has a slot to itself."""

    groups: dict[tuple[Kind, Counter | None], list[bytes]]
    slots: dict[Slot, int]
    """The claims on which it fills each slot, as a bit mask."""
    subjects: list[bytes]


class BlockTally:
    """It keeps only what changes a tally, so the evidence and n bound its size, whatever faulty members send."""

    def __init__(
        self, block: Block, batch: Batch, thresholds: Thresholds, misbehaviour: MisbehaviourLog | None = None
    ) -> None:
        self.block, self.batch = block, batch
        self.tallies = {case.decision.hash: Tally(thresholds, case.snapshot.lengths) for case in batch.cases}
        self.held: dict[bytes, Signed] = {}
        self.contested: dict[bytes, None] = {}
        """The subjects on which a counter has been witnessed."""
        self._thresholds = thresholds
        self._misbehaviour = misbehaviour
        self._index = {case.decision.hash: at for at, case in enumerate(batch.cases)}
        self._filled: defaultdict[tuple[int, Slot], int] = defaultdict(int)
        self._said: defaultdict[int, dict[tuple[bytes, Slot], tuple[Signed, int]]] = defaultdict(dict)
        self._indexed = 0

    def receive(self, signed: Signed, scope: Scope) -> list[Signed]:
        """Take in a ballot or an excerpt from anywhere, and return what was new in it."""
        if signed.id in self.held or (signed.height, signed.view) != (self.block.height, self.block.view):
            return []
        # An honest member says at most five things on a claim, and triages what each member witnessed of each other.
        most = len(self.tallies) * (5 + self._thresholds.n + self._thresholds.n**2)
        return self.add(signed) if 0 < len(signed.statements) <= most and scope.accepts(signed) else []

    def add(self, signed: Signed) -> list[Signed]:
        """As `receive`, for what needs no verifying."""
        if isinstance(signed, Ballot) and self._count_whole(signed):
            self.held[signed.id] = signed
            return [signed]
        # Its other statements could be padding, so only the useful ones are kept, each with its path.
        kept: list[Signed] = []
        for at in range(len(signed.statements)):
            if self._count_one(signed, at):
                kept.append(signed.excerpt(at))
                self.held[kept[-1].id] = kept[-1]
        return kept

    def subjects_of(self, items: Iterable[Signed]) -> dict[bytes, None]:
        subjects: dict[bytes, None] = {}
        for item in items:
            reading = self._reading(item) if isinstance(item, Ballot) else None
            subjects |= dict.fromkeys(reading.subjects if reading else (said.subject for said in item.statements))
        return subjects

    def _count_whole(self, ballot: Ballot) -> bool:
        reading, signer = self._reading(ballot), ballot.signer
        if reading is None or any(self._filled[signer, at] & claims for at, claims in reading.slots.items()):
            return False
        for place, claims in reading.slots.items():
            self._filled[signer, place] |= claims
        tallies, bit = self.tallies, 1 << signer
        for (kind, counter), subjects in reading.groups.items():
            Tally.assume_on_each(map(tallies.__getitem__, subjects), kind, bit, counter)
            if kind is Kind.CWIT:
                self.contested |= dict.fromkeys(subjects)
        return True

    def _reading(self, ballot: Ballot) -> _Reading | None:
        key = id(self.batch), self._thresholds.tau
        if key not in ballot.readings:
            # The batch is kept beside its id, which could otherwise pass to another object.
            ballot.readings[key] = self._read(ballot), self.batch
        reading: _Reading | None = ballot.readings[key][0]
        return reading

    def _read(self, ballot: Ballot) -> _Reading | None:
        groups: defaultdict[tuple[Kind, int | None, int | None], list[bytes]] = defaultdict(list)
        for said in ballot.statements:
            tally = self.tallies.get(said.subject)
            if tally is None or tally.defect(ballot.signer, said) is not None:
                return None
            groups[said.kind, said.filer, None if said.filer is None else said.passage].append(said.subject)
        reading = _Reading({}, {}, list({said.subject: None for said in ballot.statements}))
        for (kind, filer, passage), subjects in groups.items():
            claims = sum({1 << self._index[subject] for subject in subjects})
            taken = reading.slots.get(slot(kind, filer, passage), 0)
            if claims & taken or claims.bit_count() < len(subjects):
                return None
            if kind is Kind.DA_ACK and claims & self._unresolvable:
                return None
            reading.slots[slot(kind, filer, passage)] = claims | taken
            reading.groups[kind, None if filer is None or passage is None else Counter(filer, passage)] = subjects
        return reading

    @cached_property
    def _unresolvable(self) -> int:
        cases = enumerate(self.batch.cases)
        return sum(1 << at for at, case in cases if case.substitution and not case.decision.resolves)

    def _count_one(self, signed: Signed, at: int) -> bool:
        said, signer = signed.statements[at], signed.signer
        if (tally := self.tallies.get(said.subject)) is None:
            return False
        index = self._index[said.subject]
        decision = self.batch.cases[index].decision
        if self._lacks_proof(signer, Offence.INVALID_POINTER) and points_nowhere(said, decision):
            self._log_proof(Accusation(Offence.INVALID_POINTER, (signed.excerpt(at),), decision))
        if tally.defect(signer, said) is not None:
            return False
        if self._filled[signer, said.slot] >> index & 1:
            self._check_against_earlier(signed, at)
            if tally.has(signer, said):
                return False
        self._filled[signer, said.slot] |= 1 << index
        tally.add(signer, said)
        if said.kind is Kind.CWIT:
            self.contested[said.subject] = None
        return True

    def _check_against_earlier(self, signed: Signed, at: int) -> None:
        said, signer = signed.statements[at], signed.signer
        if not self._lacks_proof(signer, Offence.SEMANTIC_EQUIVOCATION):
            return
        earlier, its_place = self._first_said(signer)[said.subject, said.slot]
        if earlier.statements[its_place] != said:
            self._log_proof(Accusation(Offence.SEMANTIC_EQUIVOCATION, (earlier.excerpt(its_place), signed.excerpt(at))))

    def _first_said(self, signer: int) -> dict[tuple[bytes, Slot], tuple[Signed, int]]:
        """Built only when a slot is filled again, which no honest member does."""
        for item in islice(self.held.values(), self._indexed, None):
            for at, said in enumerate(item.statements):
                self._said[item.signer].setdefault((said.subject, said.slot), (item, at))
        self._indexed = len(self.held)
        return self._said[signer]

    def _lacks_proof(self, seat: int, offence: Offence) -> bool:
        return self._misbehaviour is not None and not self._misbehaviour.has(seat, offence)

    def _log_proof(self, accusation: Accusation) -> None:
        if self._misbehaviour is not None:
            self._misbehaviour.add(accusation)
