"""Production members on a seeded, faulty network. All chance comes from the seed, so a seed replays a run."""

import heapq
import random
from dataclasses import dataclass
from functools import partial
from itertools import count

from committee.events import Batch, Judge, Judged, Opinion, Persist, Send, SetTimer, Tick
from committee.member import Member
from committee.messages import RECORDER, Relay
from committee.policy import Policy, Thresholds
from committee.record import Recorder
from committee.signing import Scope, Signer
from committee.statements import Ballot
from evidence_store.decision import Case
from tests.simulation.adversary import Adversary
from tests.simulation.checkers import Checkers
from tests.support.network import EVIDENCE, key_of, quoted, roster_of

SIZES = (4, 6, 7)
DELTA, INFERENCE, TICK = 100, 300, 3000
TIMES = {"delta_ms": DELTA, "processing_ms": 400, "window_step_ms": 100, "window_cap_ms": 1200, "arbitration_ms": 1500}
# Nothing here needs this long after GST, so a run that does has stalled.
PATIENCE = 120_000
FORGED = quoted("The shop opens at ten.")


@dataclass(frozen=True)
class Weather:
    """The network before GST."""

    gst: int
    loss: float
    longest_delay: int
    partitions: tuple

    def cuts(self, now, one, other):
        return any(start <= now < end and (one in side) != (other in side) for start, end, side in self.partitions)


class World:
    def __init__(self, seed, tactics=None):
        draw = self.draw = random.Random(seed)
        self.n = SIZES[seed % len(SIZES)]
        f = (self.n - 1) // 3
        rules = {"tau": 0.7, "fail_qc": draw.random() < 0.7, "diversity": True, **TIMES}
        self.policy = Policy({"name": "simulated", "rules": rules | {"k": draw.choice([None, None, f + 1])}})
        self.scope = Scope(roster_of(self.n, self.policy), seed.to_bytes(8))
        self.thresholds = Thresholds(self.scope.roster.families, self.policy.rules)
        self.byzantine = sorted(draw.sample(range(self.n), draw.choice([f, f, f, draw.randint(0, f)])))
        self.honest = [seat for seat in range(self.n) if seat not in self.byzantine]
        gst = draw.choice([0, 2000, 6000])
        self.weather = Weather(
            gst,
            draw.choice([0, 0.05, 0.3]),
            draw.choice([DELTA, 4 * DELTA, 20 * DELTA]),
            tuple(self._partition(gst) for _ in range(draw.randrange(3) if gst else 0)),
        )
        # By then a Tick has made good all that was lost before GST.
        self.calm = gst and gst + TICK + 6 * DELTA
        self.now, self._queue, self._order = 0, [], count()
        self.logs = {seat: [] for seat in range(self.n)}
        self.members = {seat: self._boot(seat) for seat in range(self.n)}
        self.recorder = Recorder(self.scope, self.policy)
        self.support, self.batches = {}, []
        self.checkers = Checkers(self, DELTA, INFERENCE)
        self.adversary = Adversary(self, tactics)
        self._submitted = []
        first = draw.randint(0, gst)
        for number, moment in enumerate((first, draw.choice([first, self.calm]) + draw.randint(0, 2000))):
            self.batches.append(Batch(tuple(self._case(f"{number}.{at}") for at in range(draw.randint(1, 2)))))
            self.at(moment, partial(self._submit, self.batches[-1]))
        for _ in range(draw.randrange(3) if gst else 0):
            seat, (down, up) = draw.choice(self.honest), sorted(draw.sample(range(gst), 2))
            self.at(down, partial(self.members.__setitem__, seat, None))
            self.at(up, partial(self._restart, seat))
        self.at(TICK, self._tick)

    def signer(self, seat):
        return Signer(key_of(seat), self.scope)

    def at(self, moment, action):
        heapq.heappush(self._queue, (moment, next(self._order), action))

    def run(self):
        while not self.checkers.are_satisfied:
            self.now, _, action = heapq.heappop(self._queue)
            action()
            if self.now > self.weather.gst + PATIENCE:
                self.checkers.fail("Theorem 3.5", f"still waiting for {self.checkers.outstanding()}")
        return self

    def send(self, sender, message, to=None):
        weather, draw = self.weather, self.draw
        for seat in [s for s in (*range(self.n), RECORDER) if s != sender] if to is None else [to]:
            # The slowest allowed delivery is the likeliest to break a deadline.
            arrival = self.now + (DELTA if draw.random() < 0.3 else 1 + int(draw.random() * DELTA))
            if self.now < weather.gst:
                if draw.random() < weather.loss or weather.cuts(self.now, sender, seat):
                    continue
                arrival = min(self.now + draw.randint(1, weather.longest_delay), weather.gst + DELTA)
            self.at(arrival, partial(self.deliver, seat, message))

    def deliver(self, seat, event, life=None):
        """`life` is the member that asked for this event, which is lost if that one has crashed since."""
        if seat == RECORDER:
            self.recorder.receive(event)
            return
        member = self.members[seat]
        if member is None or life not in (None, member):
            return
        is_honest = seat not in self.byzantine
        if not is_honest and not self.adversary.receive(seat, event):
            return
        effects = member.handle(event)
        # A crash can come between any two effects.
        crashes = is_honest and self.now < self.weather.gst and self.draw.random() < 0.002
        for effect in effects[: self.draw.randint(0, len(effects))] if crashes else effects:
            self._carry_out(member, effect)
        if is_honest and (effects or not isinstance(event, Ballot | Relay)):
            self.checkers.after(member, event)
        if crashes:
            self.members[seat] = None
            self.at(self.draw.randint(self.now, self.weather.gst), partial(self._restart, seat))

    def _carry_out(self, member, effect):
        seat = member.seat
        match effect:
            case Send(message, to) if seat in self.byzantine:
                self.adversary.send(seat, message, to)
            case Send(message, to):
                self.checkers.sent(seat, message)
                self.send(seat, message, to)
            case Persist(entry):
                self.logs[seat].append(entry)
            case SetTimer(after_ms, deadline):
                self.checkers.timer(seat, deadline, self.now + after_ms)
                self.at(self.now + after_ms, partial(self.deliver, seat, deadline, member))
            case Judge(height, questions):
                judged = Judged(height, tuple((question, self._opinion(question)) for question in questions))
                self.at(self.now + self.draw.randint(1, INFERENCE), partial(self.deliver, seat, judged, member))

    def _opinion(self, question):
        """Drawn anew each time, so a model may change its mind after a restart."""
        draw, support = self.draw, self.support[question.case.decision.hash]
        if question.passage is not None:
            return None if draw.random() < 0.25 else Opinion(draw.random() > support, 900_000, question.passage)
        return Opinion(
            draw.random() < support, 900_000 if support == 1 else draw.randint(650_000, 10**6), draw.randrange(2)
        )

    def _case(self, claim_id):
        case = Case.of(claim_id, "It opens.", FORGED if self.draw.random() < 0.08 else EVIDENCE, self.policy.hash)
        self.support[case.decision.hash] = self.draw.choice([1, 1, 0.85, 0.5, 0])
        return case

    def _partition(self, gst):
        return *sorted(self.draw.sample(range(gst), 2)), self.draw.sample(range(self.n), self.draw.randint(1, 3))

    def _boot(self, seat):
        return Member(self.signer(seat), self.policy, self.logs[seat])

    def _restart(self, seat):
        self.members[seat] = self._boot(seat)
        self.deliver(seat, Tick())

    def _submit(self, batch):
        self._submitted.append(batch)
        self.recorder.expect(batch)
        self.checkers.submitted(batch)
        self.send(RECORDER, batch)

    def _tick(self):
        """The coordinator, too, says again what may have been lost."""
        for batch in self._submitted:
            self.send(RECORDER, batch)
        self.send(RECORDER, self.recorder.status)
        for seat in range(self.n):
            self.deliver(seat, Tick())
        self.at(self.now + TICK, self._tick)
        self.at(self.now + 2 * DELTA + 1, self.checkers.look_for_the_end)
