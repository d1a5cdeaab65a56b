"""Takes a scenario through the real protocol, with throw-away keys and Byzantine members swapped in."""

from collections.abc import Iterator

from nacl.signing import SigningKey

from committee.events import Effect, Event, Retire, Send
from committee.member import Member
from committee.messages import Relay
from committee.policy import Policy
from committee.record import Recorder, counted_claims
from committee.roster import Roster
from committee.signing import Scope, Signer
from committee.statements import Ballot, Kind, Statement
from committee.tally import Tally
from farm.coordinator.driver import LocalDriver
from farm.coordinator.pipeline import batches_of
from farm.errors import RunError
from farm.scoring.attacks import Attack
from farm.scoring.scenarios import Scenario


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


def try_scenario(scenario: Scenario, roster: Roster, policy: Policy) -> Iterator[Tally]:
    """Each item's tally, in order. No real key signs here, so a forged vote frames nobody."""
    keys = [SigningKey.generate() for _ in roster.members]
    seats = zip(roster.members, keys, strict=True)
    stand_ins = tuple(seat.model_copy(update={"public_key": bytes(key.verify_key)}) for seat, key in seats)
    scope = Scope(Roster(members=stand_ins, policies=roster.policies), b"study")
    deviant = _DEVIANTS.get(scenario.attack, Member)
    members = [
        (deviant if seat in scenario.byzantine else Member)(Signer(key, scope), policy) for seat, key in enumerate(keys)
    ]
    recorder = Recorder(scope, policy)
    driver = LocalDriver(dict(enumerate(members)), recorder, persist=lambda _: None)
    cases = [item.cases[scenario.variant] for item in scenario.answers.items]
    item_of = {case.id: index for index, case in enumerate(cases)}
    for batch in batches_of(cases):
        recorder.expect(batch)
        driver.tell_all(batch)
        while asked := driver.run():
            stances = ((scenario.stance(seat, item_of[q.case.id]), q.passage) for seat, q, _ in asked)
            driver.answer([its.opinion if passage is None else its.triage(passage) for its, passage in stances])
        if (record := recorder.take(batch)) is None:
            raise RunError(f"a block did not commit under {scenario.name}")
        yield from (counted.tally for counted in counted_claims(record, scope, policy))
        driver.tell_all(Retire(record.commit.block.height))
