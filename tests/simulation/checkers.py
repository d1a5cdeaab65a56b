"""A checker for each property. They see all that honest members sign, and assume that the others sign anything.

So a certificate counts as formed once enough honest members have signed for it, whether or not anyone holds it.
"""

from collections import Counter, defaultdict
from functools import partial

from committee.audit import AuditFailure, audit
from committee.chain import GENESIS
from committee.counting import counted_rows
from committee.events import Deadline, Moment
from committee.messages import Proposal, Relay, Vote
from committee.statements import Ballot, Kind
from tests.support.network import seal


class Violation(AssertionError):
    def __init__(self, check, cause):
        super().__init__(f"{check}: {cause}")
        self.check = check


class Checkers:
    def __init__(self, world, delta, inference):
        self._world, self._delta, self._inference = world, delta, inference
        self.are_satisfied = False
        self.seen = Counter()
        """How often each situation came up, to show that the checks had something to check."""
        self._blocks = {GENESIS.block.hash: GENESIS.block}
        self._voters = defaultdict(set)
        self._committed = {}
        self._said = {}
        self._signers = defaultdict(set)
        self._opened = defaultdict(dict)
        self._window_ends = {}
        self._certified_counters = set()
        self._final = {}
        self._deadlines = 0

    def fail(self, check, cause):
        raise Violation(check, f"{cause}, at {self._world.now} ms")

    def submitted(self, batch):
        """Theorem 3.5: a commit within O(f) view changes."""
        world = self._world
        views = 2 * world.n + 3
        longest_view = self._delta * (8 + views + max(m.orderer.view for m in world.members.values() if m))
        self._by(
            max(world.now, world.calm) + views * longest_view, partial(self._check_committed, batch), awaited=False
        )

    def sent(self, seat, message):
        if isinstance(message, Vote) or (isinstance(message, Proposal) and message.leader.signer == seat):
            self._once(seat, ("view", message.block.view), message.block)
            self._blocks[message.block.hash] = message.block
            self._voters[message.block.hash].add(seat)
        elif isinstance(message, Ballot) and message.height:
            for said in message.statements:
                if self._once(seat, (said.subject, said.slot), (message.height, said)):
                    self._signers[said.subject, said.kind, said.counter].add(seat)
                    if said.kind is Kind.CWIT:
                        self._admitted(seat, message.height, said)

    def timer(self, seat, deadline, due):
        if isinstance(deadline, Deadline) and deadline.moment is Moment.WINDOW_END:
            self._window_ends |= {(seat, subject): due for subject in deadline.subjects}

    def after(self, member, event):
        history = member.orderer.chain.history
        for height in range(len(history) - 1, 0, -1):
            if self._committed.setdefault(height, history[height].block) != history[height].block:
                self.fail("Theorem 3.3", f"two blocks are committed at height {height}")
            if height - 1 in self._committed:
                break
        for height, block_state in member.blocks.items():
            if member.seat not in self._opened[height]:
                self._open(member.seat, height, block_state)
            if isinstance(event, Ballot | Relay):
                self._check_block(member, height, block_state)

    def _once(self, seat, slot, value):
        is_new = (seat, slot) not in self._said
        if self._said.setdefault((seat, slot), value) != value:
            self.fail("no equivocation", f"seat {seat} signed two things for {slot}")
        return is_new

    def _by(self, moment, check, awaited=True):
        def due():
            self._deadlines -= awaited
            check()

        self._deadlines += awaited
        self._world.at(moment + 1, due)

    def _is_calm(self, height):
        return min(self._opened[height].values(), default=self._world.now) >= self._world.calm

    def _open(self, seat, height, block_state):
        world = self._world
        self._opened[height][seat] = world.now
        self.seen["denied DA_ACKs"] += bool(block_state.omitted)
        if len(self._opened[height]) == len(world.honest) and self._is_calm(height):
            # Acknowledging, asking for what came early, and relaying take a delay each. A denial waits for triage.
            rules, f = world.policy.rules, world.thresholds.n - world.thresholds.q
            window = self._inference + rules.window_ms(block_state.block_tally.block.view) + f * rules.arbitration_ms
            denied = window if any(world.members[s].blocks[height].omitted for s in world.honest) else 0
            self._by(world.now + 5 * self._delta + denied + window, partial(self._check_decided, height))

    def _check_block(self, member, height, block_state):
        for subject, claim in block_state.claims.items():
            for counter in claim.tally.counter_qcs:
                if (subject, counter) not in self._certified_counters and self._is_calm(height):
                    self._certified_counters.add((subject, counter))
                    check = partial(self._check_known, "Theorem 3.6", "counter_qcs", height, subject, counter)
                    self._by(self._world.now + self._delta, check)
            tally = claim.tally
            if tally.stable_qc or tally.fail_qc:
                final = block_state.block_tally.block.hash, tally.stable_qc
                if self._final.setdefault(subject, final) != final:
                    self.fail("Theorem 3.4", f"seat {member.seat} certified another value at height {height}")

    def _admitted(self, seat, height, said):
        """What the cut-off is for: an admitted counter reaches everyone before its witness's window ends."""
        if self._is_calm(height) and (end := self._window_ends.get((seat, said.subject))) is not None:
            self.seen["admissions in a running window"] += 1
            check = partial(self._check_known, "the cut-off", "filed", height, said.subject, said.counter)
            self._by(max(end, self._world.now), check)

    def _check_known(self, name, listing, height, subject, counter):
        for seat, opened in self._opened[height].items():
            # A member that has only just committed the block has to ask for what it missed.
            if opened + 3 * self._delta < self._world.now:
                self.seen[name] += 1
                if counter not in getattr(
                    self._world.members[seat].blocks[height].block_tally.tallies[subject], listing
                ):
                    self.fail(name, f"seat {seat} has not heard of {counter}")

    def _check_committed(self, batch):
        for seat in self._world.honest:
            if not self._world.members[seat].orderer.has_ordered(batch.tree.root):
                self.fail("Theorem 3.5", f"seat {seat} has not committed a batch")

    def _check_decided(self, height):
        for seat in self._world.honest:
            for claim in self._world.members[seat].blocks[height].claims.values():
                self.seen["equation 3"] += 1
                if (verdict := claim.verdict()).outcome == "tentative":
                    self.fail("equation 3", f"seat {seat} has no outcome at height {height}: {verdict.reason}")

    def outstanding(self):
        world = self._world
        if world.now < world.calm or self._deadlines:
            return "a deadline"
        for batch in world.batches:
            if (block_tally := world.recorder.block_tally(batch)) is None:
                return "the recorder to see a commit"
            for seat in world.honest:
                for case in batch.cases:
                    verdict = world.members[seat].verdict(block_tally.block.height, case.decision.hash)
                    if verdict is None or verdict.outcome == "tentative":
                        return f"seat {seat} to decide {case.id}"
                    if verdict[:2] != block_tally.tallies[case.decision.hash].verdict(None, case.forged)[:2]:
                        return f"seat {seat} and the recorder to agree on {case.id}"
        return None

    def look_for_the_end(self):
        self._check_possible_commits()
        if self.outstanding() is None:
            self._check_possible_certificates()
            self._check_the_record()
            self.are_satisfied = True

    def _could_sign(self, honest):
        return len(honest) + len(self._world.byzantine)

    def _check_possible_commits(self):
        q, blocks = self._world.scope.roster.q, self._blocks
        certified = {key: blocks[key] for key, voters in self._voters.items() if self._could_sign(voters) >= q}
        if max(Counter(block.view for block in certified.values()).values(), default=1) > 1:
            self.fail("Theorem 3.3", "two blocks of one view can be certified")
        committed = {}
        for tip in certified.values():
            middle = certified.get(tip.parent)
            block = middle and certified.get(middle.parent)
            if block and tip.view == block.view + 2:
                while block.height:
                    if committed.setdefault(block.height, block) != block:
                        self.fail("Theorem 3.3", f"two blocks can be committed at height {block.height}")
                    block = blocks[block.parent]
        payloads = [block.payload for block in committed.values() if block.size]
        if len(set(payloads)) < len(payloads) or set(payloads) - {batch.tree.root for batch in self._world.batches}:
            self.fail("Theorem 3.4", "a batch is ordered twice, or one that nobody submitted")

    def _check_possible_certificates(self):
        limits, signers = self._world.thresholds, dict(self._signers)

        def could_form(needed, *key):
            return needed is not None and self._could_sign(signers.get(key, ())) >= needed

        for case in (case for batch in self._world.batches for case in batch.cases):
            subject = case.decision.hash
            sem_qc = could_form(limits.k, subject, Kind.PASS, None)
            ncc = could_form(limits.q, subject, Kind.NO_CHALLENGE, None)
            if sem_qc and could_form(limits.fail_quorum, subject, Kind.FAIL, None):
                self.fail("SemQC and FailQC", f"both can form for {case.id}")
            if case.forged and (sem_qc or ncc):
                self.fail("fraud", f"{case.id} is forged, and can be certified")
            for counter in (key[2] for key in signers if key[:2] == (subject, Kind.CWIT)):
                stands = not could_form(limits.q, subject, Kind.COUNTER_REJECT, counter)
                if ncc and stands and could_form(limits.q, subject, Kind.CWIT, counter):
                    self.fail("Definition 3.1", f"an NCC can form for {case.id} beside a standing CounterQC")

    def _check_the_seal(self, bundle):
        if (changed := self._world.adversary.after_the_seal(bundle)) is None:
            return
        self.seen["changes after the seal"] += 1
        try:
            audit(changed, self._world.scope.roster)
        except AuditFailure as failure:
            if failure.check == "seal":
                return
        self.fail("seal", f"a member changed what it said on {bundle.id}, and the seal still holds")

    def _check_the_record(self):
        world = self._world
        for misbehaviour in (world.recorder.misbehaviour, *(world.members[seat].misbehaviour for seat in world.honest)):
            if framed := {accusation.culprit for accusation in misbehaviour.proven}.intersection(world.honest):
                self.fail("no framing", f"honest seats {framed} stand accused")
        self.seen.update(accusation.offence.value for accusation in world.recorder.misbehaviour.proven)
        self.seen["view changes"] += any(b.view > b.parent_view + 1 for b in self._committed.values())
        for batch in world.batches:
            # Whatever is still on its way reaches the recorder, and the members then seal that.
            honest, height = (
                [world.members[seat] for seat in world.honest],
                world.recorder.block_tally(batch).block.height,
            )
            for member in honest:
                world.recorder.receive(Relay(tuple(member.blocks[height].block_tally.held.values())))
            seal(world.recorder, batch, honest)
            for row in counted_rows(world.recorder.take(batch), world.scope, world.policy):
                counted = row.deciding
                bundle = row.bundle(world.scope, world.policy)
                self.seen[audit(bundle, world.scope.roster).outcome.value] += 1
                self._check_the_seal(bundle)
                unopposed = world.support[counted.case.decision.hash] == 1 and not counted.tally.filed
                if unopposed and not counted.case.forged and counted.verdict.outcome != "stable":
                    self.fail("Theorem 3.5", f"every honest member passed {counted.case.id}, and it is not stable")
