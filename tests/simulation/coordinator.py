"""Honest production members under a coordinator that omits, reorders and replays. All chance comes from the seed."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

from committee.events import Batch
from committee.record import sealing_of
from committee.sealing import Closing
from committee.signing import Signer
from committee.statements import FILINGS, Ballot, Kind, Statement
from evidence_store.decision import Case
from tests.simulation.checkers import Violation
from tests.support.network import EVIDENCE, Network, key_of

_VOTES, _TRIAGE = ["pass"] * 5 + ["fail", "fail@1", "pass:0.6", "silent"], ["dismiss"] * 3 + ["sustain"]


class Plot:
    """The coordinator verifies one claim twice, and the second time leaves out a member that objected."""

    def __init__(self, seed):
        self._draw, self._seed, self.seen = random.Random(seed), seed, Counter()
        self._n = 7 if seed % 16 == 0 else 4
        self._votes, self._triage = (self._draw.choices(words, k=self._n) for words in (_VOTES, _TRIAGE))

    def run(self):
        first = self._verify(b"first", self._votes, [set() for _ in self._votes], ())
        saw = [seat for seat, claim in self._claims(first) if claim.tally.has_sustained_counter]
        if saw:
            objector = next(seat for seat, vote in enumerate(self._votes) if "fail" in vote)
            votes = ["dead" if seat == objector else "pass" for seat in range(self._n)]
            second = self._verify(b"second", votes, first.dissent, [message for _, message in first.sent])
            self.seen["dissent in a later run"] += bool(second.who_said(Kind.DISSENT))
            if any(seat in saw and said.kind is Kind.NO_CHALLENGE for seat, said in second.statements()):
                raise Violation("dissent", "a member that saw a counter sustained signed NO_CHALLENGE")
        return self

    def _verify(self, instance, votes, dissent, replayed):
        draw = self._draw
        network = Network(
            " ".join(votes),
            " ".join(self._triage),
            seed=self._seed,
            instance=instance,
            cases=lambda it: [Case.of(instance.decode(), "It opens.", EVIDENCE, it.policy.hash)],
        )
        network.dissent = dissent
        omitted = draw.randrange(self._n) if "dead" not in votes and draw.random() < 0.5 else None
        network.withhold(omitted, Batch)
        for message in draw.sample(replayed, min(6, len(replayed))):
            network.tell_all(message)
        seals_early = draw.random() < 0.3
        requests = self._ask_for_seals(network) if seals_early else []
        network.run()
        if omitted is not None and not seals_early:
            self._check_forwarded(network, omitted)
        self._check_version(network)
        self._check_seals(network, [*requests, *self._ask_for_seals(network)])
        self._check_closing(network)
        return network

    def _claims(self, network):
        blocks = ((member.seat, block) for member in network.members for block in member.blocks.values())
        return [(seat, claim) for seat, block in blocks for claim in block.claims.values()]

    def _check_forwarded(self, network, omitted):
        claims = [claim for seat, claim in self._claims(network) if seat != omitted]
        if not any(claim.tally.needs_no_window for claim in claims):
            self.seen["members reached by their peers"] += 1
            if not all(any(omitted in claim.tally.seats(kind) for kind in FILINGS) for claim in claims):
                raise Violation("forwarding", f"seat {omitted} is alive, and was not heard")

    def _check_version(self, network):
        """A ballot that was signed under the first version's rules counts for nothing."""
        for block in network.members[0].blocks.values():
            old, place = Signer(key_of(1), replace(network.scope, version=1)), block.block_tally.block
            said = Statement(Kind.FRAUD, network.batch.cases[0].decision.hash, None, 0)
            if block.block_tally.receive(old.sign(place.height, place.view, [said]), network.scope):
                raise Violation("version", "a ballot of version 1 was counted")

    def _ask_for_seals(self, network):
        """At any moments: for all that it holds, for that without one member's votes, and for an earlier request."""
        draw, requests = self._draw, []
        for _ in range(3):
            network.run(events=draw.randrange(20 * self._n))
            if (held := network.recorder.block_tally(network.batch)) is not None:
                signers = tuple(tally.signers for tally in held.tallies.values())
                hidden = draw.randrange(self._n) if draw.random() < 0.6 else self._n
                less = tuple(tuple((*it[:3], bytes([it[3][0] & ~(1 << hidden)])) for it in its) for its in signers)
                requests.append(replace(sealing_of(held, network.scope.version), signers=less))
                network.tell_all(draw.choice(requests))
        network.run()
        return requests

    def _check_seals(self, network, requests):
        by_root = {request.tree.root: request for request in requests}
        for seat, sealed in ((seat, said) for seat, said in network.statements() if said.kind is Kind.SEAL):
            self.seen["seals"] += 1
            listed = {entry[:3] for entry in by_root[sealed.subject].signers[0] if entry[3][0] >> seat & 1}
            for _, said in network.statements(seat):
                on_the_claim = (
                    said.subject == network.batch.cases[0].decision.hash and said.kind is not Kind.WILL_INCLUDE
                )
                if on_the_claim and (said.kind, *(said.counter or (None, None))) not in listed:
                    raise Violation("seal", f"seat {seat} sealed a record without its own {said.kind}")

    def _check_closing(self, network):
        draw, held = self._draw, network.recorder.block_tally(network.batch)
        blocks = (held.block.hash,) if held else ()
        requests = [Closing(b"input", 1, blocks), Closing(b"other", 2, blocks)]
        requests += [Closing(b"input", 1, ()), Closing(b"input", 1, (*blocks, b"added"))]
        for request in draw.sample(requests, len(requests)):
            if draw.random() < 0.2:
                seat = draw.randrange(self._n)
                network.members[seat] = network.boot(seat)
            network.tell_all(request).run()
        signed = defaultdict(set)
        for _, ballot in network.sent:
            if isinstance(ballot, Ballot) and ballot.statements[0].kind is Kind.CLOSE:
                signed[ballot.signer].add(ballot.statements[0].subject)
        for seat, subjects in signed.items():
            self.seen["closings"] += 1
            if len(subjects) > 1:
                raise Violation("one closing", f"seat {seat} signed two closing statements")
            knows_the_block = any(qc.block.size for qc in network.members[seat].orderer.chain.history)
            if knows_the_block and not subjects <= {each.hash for each in requests[:2]}:
                raise Violation("whole closing", f"seat {seat} closed a run with other blocks than were committed")
