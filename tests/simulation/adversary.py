"""Holds every Byzantine key. Each of its seats runs a production member, whose messages it rewrites."""

from dataclasses import replace
from functools import partial

from committee.chain import GENESIS, NO_COUNTERS, Block, BlockQC, Signature
from committee.codec import FormatError, Tagged
from committee.messages import CatchUp, Message, Proposal, Relay, Status, Timeout, Vote
from committee.statements import ATTESTATIONS, FINDINGS, Ballot, Grounds, Kind, Span, Statement
from evidence_store.merkle import EMPTY_ROOT

TACTICS = ("equivocate", "fork", "hide", "withhold", "spam", "straddle", "censor", "garbage", "die")
WIRE = Tagged(Message)
_OPPOSITES = {
    Kind.PASS: Kind.FAIL,
    Kind.FAIL: Kind.PASS,
    Kind.UNSURE: Kind.PASS,
    Kind.COUNTER_SUSTAIN: Kind.COUNTER_REJECT,
    Kind.COUNTER_REJECT: Kind.COUNTER_SUSTAIN,
}


class Adversary:
    def __init__(self, world, tactics=None):
        self._world, self._draw = world, world.draw
        self.tactics = set(tactics or self._draw.sample(TACTICS, self._draw.randint(1, 4)))
        self._dies_at = self._draw.choice([0, self._draw.randint(0, 8000)]) if "die" in self.tactics else None
        self._votes, self._forks = {}, set()
        self._certified = [GENESIS]

    def receive(self, seat, event):
        """Whether the seat's own member should get the event too."""
        if self._dies_at is not None and self._world.now >= self._dies_at:
            return False
        if isinstance(event, Proposal) and event.justify not in self._certified:
            self._certified.append(event.justify)
        if isinstance(event, Vote) and event.block in self._votes:
            self._count(seat, event)
            return False
        return True

    def send(self, seat, message, to):
        draw = self._draw
        if "garbage" in self.tactics and draw.random() < 0.1:
            self._garble(seat, message)
        if "withhold" in self.tactics and draw.random() < 0.5:
            self._to_some(seat, message, to, draw.random())
        elif isinstance(message, Proposal) and message.leader.signer == seat:
            self._lead(seat, message)
        elif isinstance(message, Ballot) and message.height:
            self._testify(seat, message)
        elif isinstance(message, Vote) and "equivocate" in self.tactics:
            other = replace(message.block, payload=b"other")
            self._world.send(seat, message, to)
            self._world.send(seat, Vote(other, self._sign(seat, Kind.VOTE, other)), to)
        elif "hide" in self.tactics and isinstance(message, BlockQC | Timeout | CatchUp) and draw.random() < 0.9:
            return
        # Passing ballots on would undo its own work of telling members different things.
        elif not (isinstance(message, Relay) and self.tactics & {"equivocate", "straddle"}):
            self._world.send(seat, message, to)

    def after_the_seal(self, bundle):
        """The bundle with another version of one of its members' votes, in place of the sealed one or beside it."""
        world, proof = self._world, bundle.proof
        seats = {world.scope.roster.members[seat].public_key: seat for seat in world.byzantine}
        if not (votes := [it for it in proof.statements if it.signer in seats and it.kind in ATTESTATIONS]):
            return None
        sealed, block = self._draw.choice(votes), proof.commit.block
        finding, span = FINDINGS[sealed.kind][0], Span(sealed.passage, 0, 5)
        changes = [
            {"passage": 1 - sealed.passage},
            {"grounds": Grounds(finding, span, (span,))},
            {"set_aside": (span,)},
        ]
        other = replace(
            sealed, **self._draw.choice([*changes, {"confidence": 0 if sealed.kind is Kind.UNSURE else 10**6}])
        )
        if other == sealed:
            return None
        ballot = world.signer(seats[sealed.signer]).sign(block.height, block.view, [other.about(proof.decision.hash)])
        path = {"inclusion": ballot.tree.prove(0), "ballot_root": ballot.tree.root, "ballot_size": 1}
        kept = [it for it in proof.statements if it is not sealed or self._draw.random() < 0.5]
        statements = (*kept, replace(other, signature=ballot.signature, **path))
        return bundle.model_copy(update={"proof": replace(proof, statements=statements)})

    def _to_some(self, seat, message, to=None, share=0.5):
        chosen = [other for other in (self._world.honest if to is None else [to]) if self._draw.random() < share]
        for other in chosen:
            self._world.send(seat, message, other)
        return chosen

    def _sign(self, seat, kind, block):
        ballot = self._world.signer(seat).sign(block.height, block.view, [Statement(kind, block.hash)])
        return Signature(seat, ballot.signature)

    def _propose(self, seat, block, justify, counters=()):
        self._votes.setdefault(block, {other: self._sign(other, Kind.VOTE, block) for other in self._world.byzantine})
        return Proposal(block, justify, self._sign(seat, Kind.PROPOSE, block), counters)

    def _lead(self, seat, proposal):
        world, draw, block = self._world, self._draw, proposal.block
        follows_ally = (seat - 1) % world.n in world.byzantine
        if "censor" in self.tactics and proposal.counters:
            world.send(seat, self._propose(seat, replace(block, counters=NO_COUNTERS), proposal.justify))
        elif "fork" in self.tactics and (follows_ally or draw.random() < 0.3):
            # As deep as it can go: from the last block that any honest member knows to be committed.
            chains = (member.orderer.chain for other in world.honest if (member := world.members[other]))
            deepest = max((chain.history[-1] for chain in chains), key=lambda qc: qc.block.height, default=GENESIS)
            justify = deepest if follows_ally else draw.choice(self._certified[-4:])
            batch = draw.choice([None, None, *world.batches])
            content = (EMPTY_ROOT, 0) if batch is None else (batch.tree.root, batch.tree.size)
            parent = justify.block
            fork = Block(parent.height + 1, block.view, parent.hash, parent.view, *content)
            self._forks.add(fork)
            world.send(seat, self._propose(seat, fork, justify))
        elif "equivocate" in self.tactics:
            first = self._to_some(seat, self._propose(seat, block, proposal.justify, proposal.counters))
            twin = replace(block, payload=EMPTY_ROOT, size=0, counters=NO_COUNTERS)
            if twin == block:
                twin = replace(block, payload=world.batches[-1].tree.root, size=world.batches[-1].tree.size)
            for other in (other for other in world.honest if other not in first or draw.random() < 0.3):
                world.send(seat, self._propose(seat, twin, proposal.justify), other)
        else:
            world.send(seat, self._propose(seat, block, proposal.justify, proposal.counters))

    def _count(self, seat, vote):
        votes, q = self._votes[vote.block], self._world.scope.roster.q
        if len(votes) < q and vote.voter.covers(Kind.VOTE, vote.block, self._world.scope):
            votes[vote.voter.signer] = vote.voter
            if len(votes) == q:
                qc = BlockQC(vote.block, tuple(votes.values()))
                self._certified.append(qc)
                for other in self._world.byzantine:
                    self._world.send(seat, qc, other)
                hides = "hide" in self.tactics and vote.block not in self._forks
                self._to_some(seat, qc, share=self._draw.choice([0, 0.3]) if hides else 1)

    def _testify(self, seat, ballot):
        world, draw = self._world, self._draw
        sign = partial(world.signer(seat).sign, ballot.height, ballot.view)
        filings = [said.subject for said in ballot.statements if said.kind in (Kind.NO_COUNTER, Kind.COUNTER)]
        counters = [
            Statement(kind, each, seat, draw.randrange(2)) for each in filings for kind in (Kind.COUNTER, Kind.CWIT)
        ]
        if "straddle" in self.tactics and filings:
            # It files late, and to one member, so that its counter arrives on both sides of the cut-off.
            window = world.policy.rules.window_ms(ballot.view)
            late = partial(world.send, seat, sign(counters), draw.choice(world.honest))
            world.at(world.now + window + draw.randint(-300, 200), late)
            ballot = sign(said for said in ballot.statements if said.kind not in (Kind.NO_COUNTER, Kind.COUNTER))
        elif "spam" in self.tactics and filings:
            noise = [Statement(kind, each, *rest) for each in filings for kind, *rest in _NOISE]
            for said in (counters, noise, [said._replace(passage=1 - said.passage) for said in counters]):
                self._to_some(seat, sign(said), share=0.7)
        if "equivocate" in self.tactics:
            first = self._to_some(seat, ballot)
            twin = sign(_opposite(said, seat) for said in ballot.statements)
            for other in (other for other in world.honest if other not in first):
                world.send(seat, twin, other)
        else:
            world.send(seat, ballot)

    def _garble(self, seat, message):
        world, draw = self._world, self._draw
        data = bytearray(WIRE.dumps(message))
        data[draw.randrange(len(data))] = draw.randrange(256)
        try:
            garbled = [WIRE.loads(bytes(data))]
        except FormatError:
            garbled = []
        number = draw.choice([-1, 0, 1, 2, 5, 2**70])
        subject, signer = draw.choice(list(world.support)), world.signer(seat)
        said = Statement(draw.choice(list(Kind)), subject, *(draw.choice([None, 0, 1, 9, -1]) for _ in range(3)))
        giving_up = signer.sign(0, number, [Statement(Kind.TIMEOUT, b"")])
        junk = Block(1, seat + 1 + world.n * abs(number), GENESIS.block.hash, 0, b"junk", 1)
        garbled += [
            signer.sign(draw.randrange(4), draw.randrange(5), [said]),
            Timeout(number, Signature(seat, giving_up.signature), GENESIS),
            Status(draw.choice([seat, number]), number, number, {number: ()}),
            Proposal(junk, GENESIS, self._sign(seat, Kind.PROPOSE, junk)),
        ]
        self._to_some(seat, garbled[0])
        self._to_some(seat, draw.choice(garbled))


_NOISE = [(Kind.FRAUD, None, 0), (Kind.NO_CHALLENGE,), (Kind.FAIL, None, 7, 1), (Kind.COUNTER_REJECT, 0, 0)]


def _opposite(said, seat):
    if said.kind is Kind.NO_COUNTER:
        return Statement(Kind.COUNTER, said.subject, seat, 0)
    if said.kind is Kind.COUNTER:
        return Statement(Kind.NO_COUNTER, said.subject)
    if said.kind is Kind.CWIT:
        return said._replace(passage=1 - said.passage)
    return said._replace(kind=_OPPOSITES.get(said.kind, said.kind), confidence=said.confidence and 950_000)
