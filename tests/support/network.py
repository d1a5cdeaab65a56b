"""Production members on a scripted network, which writes down what each of them does."""

import heapq
import random
from collections import deque
from functools import cache
from itertools import count

from hypothesis import strategies as st
from nacl.signing import SigningKey

from committee.chain import BlockQC
from committee.counting import CountedRow, counted_claims
from committee.events import Batch, Forward, Judge, Judged, Opinion, Persist, Remember, Send, SetTimer, Tick
from committee.member import Member
from committee.messages import RECORDER, Proposal, Timeout, Vote
from committee.policy import Policy, millionths
from committee.record import Recorder
from committee.roster import Roster, Seat
from committee.signing import Scope, Signer
from committee.statements import Ballot, Finding, Grounds, Span, Statement
from evidence_store.decision import Case
from evidence_store.hashing import hash_bytes
from evidence_store.snapshot import Page, Passage, Snapshot, ToolCall
from farm.config.files import SHIPPED

NAMES = "ABCDEFGHIJKLM"
EVIDENCE = Snapshot((Passage("The shop opens at nine.", "Hours", "https://example.org"), Passage("It shuts at five.")))
TIMES = {"delta_ms": 1000, "processing_ms": 8000, "window_step_ms": 1000, "window_cap_ms": 20_000}
DEFAULT = {"tau": 0.7, "fail_qc": True, "diversity": True, **TIMES, "arbitration_ms": 5000}
PAPER = DEFAULT | {"fail_qc": False, "diversity": False}


def quoted(text, span="10 33"):
    """Evidence whose first passage is said to be cut from a page. The true excerpt is EVIDENCE's."""
    module = (SHIPPED / "tools/quote.wat").read_bytes()
    call = ToolCall(hash_bytes(module), span, 0, hash_bytes(text.encode()), page=0)
    page = Page("Our hours The shop opens at nine. It shuts at five.", "Hours", "https://example.org", raw=b"<p>")
    return Snapshot((Passage(text), EVIDENCE.passages[1]), (call,), (page,), (module,))


@cache
def key_of(seat):
    return SigningKey(bytes([seat + 1]) * 32)


def roster_of(n, policy, families=None):
    seats = (
        Seat(name=NAMES[at], public_key=bytes(key_of(at).verify_key), operator="test", family=family, engine="test")
        for at, family in enumerate(families or NAMES[:n])
    )
    return Roster(members=tuple(seats), policies=(policy.hash,))


def opinion_of(word):
    """A word is `silent`, or a label with an optional confidence and passage: `pass`, `pass:0.7`, `fail@1`.

    A closing `!` sets aside the first passage's "shop", and `!!` something past its end.
    `supported`, `contradicted`, `unsaid` and `mismatch` are votes with grounds; `language` and `characters` abstain.
    """
    if word in ("silent", "language", "characters"):
        return None if word == "silent" else Finding(word)
    spans = {0: (), 1: (Span(0, 11, 15),), 2: (Span(0, 11, 99),)}[word.count("!")]
    word = word.rstrip("!")
    word, _, passage = word.partition("@")
    label, _, confidence = word.partition(":")
    cited, grounds = int(passage or 0), None
    if label in ("supported", "contradicted", "unsaid", "mismatch"):
        grounds = Grounds(Finding(label.replace("unsaid", "silent")), Span(cited, 3, 11), (Span(cited, 0, 15),))
    yes = label in ("pass", "sustain", "supported", "mismatch")
    return Opinion(yes, millionths(float(confidence or 0.9)), cited, spans, grounds)


@st.composite
def scripts(draw):
    n = draw(st.integers(1, 8))
    votes = st.sampled_from(
        ["pass", "pass", "pass", "pass:0.6", "fail", "fail@1", "silent", "unsaid", "contradicted@1"]
    )
    triage = st.sampled_from(["dismiss", "dismiss", "dismiss", "sustain", "silent"])
    words = [" ".join(draw(st.lists(each, min_size=n, max_size=n))) for each in (votes, triage)]
    return *words, draw(st.sampled_from([DEFAULT, PAPER]))


def seal(recorder, batch, members):
    request = recorder.sealing(batch)
    for effect in (effect for member in members if request for effect in member.handle(request)):
        if isinstance(effect, Send):
            recorder.receive(effect.message)


class Network:
    """`votes` and `triage` give a word for each member. A `dead` member gets and sends nothing.

    Without `triage`, a member sustains counters if it failed the claim. With `seed`, events arrive shuffled.
    """

    def __init__(self, votes, triage=None, rules=DEFAULT, families=None, seed=None, instance=b"one", cases=None):
        self.votes = votes.split()
        self.triage = (triage or " ".join("sustain" if "fail" in v else "dismiss" for v in self.votes)).split()
        self.policy = Policy({"name": "test", "rules": rules, "inference": {"prompt": "Is it so?"}})
        self.roster = roster_of(len(self.votes), self.policy, families)
        self.scope = Scope(self.roster, instance)
        self.case = Case.of("17", "The shop opens at nine.", EVIDENCE, self.policy.hash)
        self.batch = Batch(tuple(cases(self) if cases else [self.case]))
        self.logs = [[] for _ in self.votes]
        self.dissent = [set() for _ in self.votes]
        self.sent, self.asked, self.transcript, self.now = [], [], [], 0
        self._random = None if seed is None else random.Random(seed)
        self._order = count()
        self.restart()

    def restart(self):
        """Every member loses all but its log, and what was in flight is lost."""
        self.members = [self.boot(seat) for seat in range(len(self.votes))]
        self.recorder = Recorder(self.scope, self.policy)
        self._queue, self._timers, self._record = deque(), [], None
        self.submit(self.batch)
        if any(self.logs):
            self.tell_all(Tick())

    def boot(self, seat):
        return Member(self.signer(seat), self.policy, self.logs[seat], recall=lambda _: self.dissent[seat])

    def submit(self, batch):
        self.recorder.expect(batch)
        return self.tell_all(batch)

    def tell_all(self, event):
        self._queue += ((seat, event) for seat in range(len(self.members)))
        return self

    def withhold(self, seat, kind):
        self._queue = deque(each for each in self._queue if not (each[0] == seat and isinstance(each[1], kind)))
        return self

    def opinion(self, seat, question):
        return opinion_of((self.votes if question.passage is None else self.triage)[seat])

    def signer(self, seat):
        return Signer(key_of(seat), self.scope)

    def forge(self, seat, *statements, to=None, after_ms=0):
        """Send a ballot in a member's name, each statement being a kind and its further fields."""
        said = [Statement(kind, self.case.decision.hash, *fields) for kind, *fields in statements]
        send = Send(self.signer(seat).sign(1, 1, said), to)
        heapq.heappush(self._timers, (after_ms, next(self._order), seat, send))
        return self

    def run(self, events=None, until_ms=None):
        for _ in count() if events is None else range(events):
            if self._queue:
                if self._random:
                    self._queue.rotate(self._random.randrange(len(self._queue)))
                self._deliver(*self._queue.popleft())
            elif self._timers and (until_ms is None or self._timers[0][0] <= until_ms):
                self.now, _, seat, due = heapq.heappop(self._timers)
                self._send(seat, due) if isinstance(due, Send) else self._deliver(seat, due)
            else:
                break
        return self

    def _deliver(self, seat, event):
        for effect in [] if self.votes[seat] == "dead" else self.members[seat].handle(event):
            match effect:
                case Persist(entry):
                    self.logs[seat].append(entry)
                case Send():
                    self._send(seat, effect)
                case Remember(matters):
                    self.dissent[seat].update(matters)
                case Forward(block, to):
                    self._queue += ((other, block) for other in to)
                case SetTimer(after_ms, deadline):
                    heapq.heappush(self._timers, (self.now + after_ms, next(self._order), seat, deadline))
                case Judge(height, questions):
                    self.asked += [(NAMES[seat], question.passage) for question in questions]
                    answers = tuple((question, self.opinion(seat, question)) for question in questions)
                    self._queue.append((seat, Judged(height, answers)))

    def _send(self, sender, send):
        self.sent.append((sender, send.message))
        # What is only passed on, or asked for again, is left out.
        is_passed_on = isinstance(send.message, BlockQC) and send.to is not None
        if isinstance(send.message, Proposal | Vote | BlockQC | Timeout | Ballot) and not is_passed_on:
            self.transcript.append(f"{self.now / 1000:4.0f}s  {NAMES[sender]}  {_describe(send.message)}")
        self.recorder.receive(send.message)
        seats = set(range(len(self.members))) - {sender} if send.to is None else {send.to} - {RECORDER}
        self._queue += ((seat, send.message) for seat in sorted(seats))

    def statements(self, seat=None):
        ballots = (m for _, m in self.sent if isinstance(m, Ballot) and seat in (None, m.signer))
        return [(ballot.signer, statement) for ballot in ballots for statement in ballot.statements]

    def who_said(self, kind):
        return "".join(sorted({NAMES[seat] for seat, statement in self.statements() if statement.kind is kind}))

    @property
    def record(self):
        for _ in range(0 if self._record else 2):
            for member in (m for m in self.members if self.votes[m.seat] != "dead"):
                for effect in member.handle(self.recorder.status):
                    self.recorder.receive(effect.message)
        if not self._record:
            seal(self.recorder, self.batch, [m for m in self.members if self.votes[m.seat] != "dead"])
        self._record = self._record or self.recorder.take(self.batch)
        return self._record

    @property
    def counted_claims(self):
        return list(counted_claims(self.record, self.scope, self.policy))

    @property
    def tally(self):
        return self.counted_claims[0].tally

    @property
    def outcome(self):
        verdict = self.counted_claims[0].verdict
        return verdict.outcome.value + (", certified" if verdict.certified else "")

    def bundle(self, index=0):
        return CountedRow((self.counted_claims[index],)).bundle(self.scope, self.policy)


def _describe(message):
    match message:
        case Proposal(block):
            return f"proposes block {block.height} in view {block.view}" + ("" if block.size else " (empty)")
        case Timeout(view):
            return f"gives up on view {view}"
        case Vote(block):
            return f"votes for block {block.height}"
        case BlockQC(block, votes):
            return f"announces the QC of block {block.height}: {' '.join(NAMES[vote.signer] for vote in votes)}"
    return ", ".join(map(_describe_statement, message.statements))


def _describe_statement(statement):
    if None not in (statement.filer, statement.passage):
        return f"{statement.kind}({NAMES[statement.filer]} cites {statement.passage + 1})"
    return statement.kind + ("" if statement.confidence is None else f"({statement.confidence / 1e6})")
