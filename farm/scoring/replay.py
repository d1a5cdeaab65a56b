"""Takes some of a scenario's claims through the real protocol, with throw-away keys and Byzantine members."""

import math
from collections.abc import Iterator, Sequence

from nacl.signing import SigningKey

from committee.counting import counted_claims
from committee.events import Batch, Effect, Event, Send
from committee.member import Member
from committee.messages import Relay
from committee.policy import Policy
from committee.record import Recorder
from committee.roster import Roster
from committee.signing import Scope, Signer
from committee.statements import Ballot, Kind, Statement
from committee.tally import Tally
from farm.coordinator.blocks import claims_a_block
from farm.coordinator.consensus import Consensus
from farm.coordinator.driver import LocalDriver
from farm.errors import RunError
from farm.scoring.attacks import Attack
from farm.scoring.forecasts import Tallies
from farm.scoring.scenarios import Scenario

CHECKED_ITEMS = 32


class _Withholder(Member):
    """It orders blocks, and then keeps back all that it should say about their claims."""

    def handle(self, event: Event) -> list[Effect]:
        effects = super().handle(event)
        return [
            effect
            for effect in effects
            if not (isinstance(effect, Send) and isinstance(effect.message, Ballot | Relay))
        ]


class _Spammer(Member):
    """Where it should say that it has no counter, it files an empty one."""

    def handle(self, event: Event) -> list[Effect]:
        # It keeps back its own copy of what it would have said, which would prove it an equivocator.
        effects = super().handle(event)
        return [self._with_counters(e) for e in effects if not (isinstance(e, Send) and isinstance(e.message, Relay))]

    def _with_counters(self, effect: Effect) -> Effect:
        if (ballot := _sent_ballot(effect)) is None:
            return effect
        statements = (
            Statement(Kind.COUNTER, said.subject, self.seat, 0) if said.kind is Kind.NO_COUNTER else said
            for said in ballot.statements
        )
        return Send(self._signer.sign(ballot.height, ballot.view, statements))


def _sent_ballot(effect: Effect) -> Ballot | None:
    return effect.message if isinstance(effect, Send) and isinstance(effect.message, Ballot) else None


# In the other attacks, a Byzantine member keeps to the protocol and lies about what its model said.
_DEVIANTS: dict[Attack | None, type[Member]] = {Attack.WITHHOLDING: _Withholder, Attack.SPAM: _Spammer}


def checked(forecasts: Tallies, scenario: Scenario, roster: Roster, policy: Policy) -> Tallies:
    """Real members decide a sample of the items, and must agree with the forecast.

    They also decide each item that is defective or forged, since a forecast takes no account of that.
    """
    cases = [item.cases[scenario.variant] for item in scenario.table.items]
    irregular = {item for item, case in enumerate(cases) if case.defect(policy.hash) or case.forged}
    unlike = list({place: item for item, place in enumerate(forecasts.places)}.values())
    items = sorted(irregular.union(unlike[:: math.ceil(len(unlike) / CHECKED_ITEMS)]))
    found = Tallies(list(forecasts.distinct), list(forecasts.places))
    for item, tally in zip(items, replay(scenario, items, roster, policy), strict=True):
        if item in irregular:
            found.places[item] = len(found.distinct)
            found.distinct.append(tally)
        elif essentials(tally) != essentials(forecasts[item]):
            raise RunError(f"under {scenario.name}, the members did not decide {cases[item].id} as was forecast")
    return found


def essentials(tally: Tally) -> tuple[object, ...]:
    return tally.verdict()[:2], tally.certificates(), tally.enough_answered, sorted(tally.filed), tally.standing


def replay(scenario: Scenario, items: Sequence[int], roster: Roster, policy: Policy) -> Iterator[Tally]:
    """These items' tallies, in order. No real key signs here, so a forged vote frames nobody."""
    keys = [SigningKey.generate() for _ in roster.members]
    seats = zip(roster.members, keys, strict=True)
    stand_ins = tuple(seat.model_copy(update={"public_key": bytes(key.verify_key)}) for seat, key in seats)
    scope = Scope(Roster(members=stand_ins, policies=roster.policies), b"study")
    deviant = _DEVIANTS.get(scenario.attack, Member)
    members = [
        (deviant if seat in scenario.byzantine else Member)(Signer(key, scope), policy) for seat, key in enumerate(keys)
    ]
    recorder = Recorder(scope, policy)
    consensus = Consensus(LocalDriver(dict(enumerate(members)), recorder, persist=lambda _: None), recorder)
    size = claims_a_block(roster.n)
    for start in range(0, len(items), size):
        cases = {item: scenario.table.items[item].cases[scenario.variant] for item in items[start : start + size]}
        stances_on = {case.decision.hash: scenario.stances(item) for item, case in cases.items()}
        consensus.order([batch := Batch(tuple(cases.values()))])
        while asked := consensus.questions():
            stances = ((stances_on[q.case.decision.hash][seat], q.passage) for seat, q, _ in asked)
            consensus.answer([its.opinion if passage is None else its.triage(passage) for its, passage in stances])
        if (record := consensus.take(batch)) is None:
            raise RunError(f"a block did not commit under {scenario.name}")
        yield from (counted.tally for counted in counted_claims(record, scope, policy))
        consensus.retire()
