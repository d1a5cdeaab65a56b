"""Puts a run's cases to its members, a wave of blocks at a time."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from nacl.signing import SigningKey

from committee.events import Batch, Question, Retire, Tick
from committee.member import Member
from committee.record import CountedClaim, Recorder, counted_claims
from committee.signing import Signer
from evidence_store.decision import Case
from farm.config.committees import AssessorConfig
from farm.coordinator.driver import LocalDriver
from farm.coordinator.vote_log import VoteLog
from farm.errors import RunError
from farm.judging.assessment import Assessment
from farm.judging.assessors import SeatQuestion
from farm.judging.table import judgment_row, signed_opinion
from farm.progress import Reporter
from farm.runs.folder import Run
from farm.runs.writing import append_judgments

BLOCK_SIZE = 256
# Keeps a block within what a served member takes in one request.
BLOCK_CHARACTERS = 4_000_000
# So many blocks are heard at once. It bounds memory, and how often models that take turns are loaded.
WAVE_BLOCKS = 16
_TASK = "verdicts"
Judging = Callable[[Sequence[SeatQuestion]], list[Assessment]]


def batches_of(cases: Sequence[Case]) -> list[Batch]:
    batches: list[list[Case]] = []
    room = 0
    for case in cases:
        pages = (len(page.raw) + len(page.text) for page in case.snapshot.pages)
        size = sum(case.snapshot.lengths) + sum(pages) + sum(map(len, case.snapshot.modules))
        if not batches or len(batches[-1]) == BLOCK_SIZE or size > room:
            batches.append([])
            room = BLOCK_CHARACTERS
        batches[-1].append(case)
        room -= size
    return [Batch(tuple(batch)) for batch in batches]


@dataclass(frozen=True)
class Waves:
    run: Run
    keys: Mapping[int, SigningKey]
    served: Mapping[int, AssessorConfig]
    log: VoteLog
    judge: Judging
    reporter: Reporter

    def hear(self, cases: Sequence[Case]) -> Generator[tuple[int, CountedClaim], None, None]:
        """Each case's counted with its block's number. Blocks that the run already holds are not heard again."""
        run = self.run
        self.reporter.expect(_TASK, len(cases))
        batches = dict(enumerate(batches_of(cases), 1))
        for number in takewhile(set(run.block_numbers()).__contains__, list(batches)):
            yield from ((number, counted) for counted in run.counted_claims(number))
            self.reporter.advance(_TASK, len(batches.pop(number).cases))

        recorder, waiting = Recorder(run.scope, run.policy), list(batches.items())
        logged = self.log.entries()
        members = {
            seat: Member(Signer(key, run.scope), run.policy, logged.get(seat, ())) for seat, key in self.keys.items()
        }
        retired = max((member.retired_height for member in members.values()), default=0)
        with closing(self._driver(members, recorder)) as driver:
            driver.tell_all(Tick())
            for start in range(0, len(waiting), WAVE_BLOCKS):
                yield from self._hear_wave(waiting[start : start + WAVE_BLOCKS], driver, recorder, retired)

    def _driver(self, members: Mapping[int, Member], recorder: Recorder) -> LocalDriver:
        if not self.served:
            return LocalDriver(members, recorder, self.log.append)
        from farm.coordinator.remote.driver import NetworkDriver

        scope, policy = self.run.scope, self.run.policy
        return NetworkDriver(members, self.served, recorder, self.log.append, scope, policy, self.reporter)

    def _hear_wave(
        self, wave: Sequence[tuple[int, Batch]], driver: LocalDriver, recorder: Recorder, retired: int
    ) -> Iterator[tuple[int, CountedClaim]]:
        run, height = self.run, 0
        run.store.pin(case.snapshot for _, batch in wave for case in batch.cases)
        for _, batch in wave:
            recorder.expect(batch)
            driver.tell_all(batch)
        self._judge_until_quiet(driver)
        run.write_proofs(recorder.misbehaviour.take_new())
        for number, batch in wave:
            record = recorder.take(batch)
            if record is None or record.commit.block.height <= retired:
                raise RunError(f"the members are past block {number} of {run.folder}; use another --out")
            ruled = list(counted_claims(record, run.scope, run.policy))
            if self.served:
                append_judgments(run, (row for counted in ruled for row in self._served_judgments(counted)))
            run.write_block(number, record)
            yield from ((number, counted) for counted in ruled)
            self.reporter.advance(_TASK, len(batch.cases))
            height = max(height, record.commit.block.height)
        driver.tell_all(Retire(height))
        driver.run()

    def _judge_until_quiet(self, driver: LocalDriver) -> None:
        names = [member.name for member in self.run.roster.members]
        while asked := driver.run():
            assessments = self.judge(asked)
            answered = zip(asked, assessments, strict=True)
            # Before any member signs on them, so that every vote has its judgment in the run.
            append_judgments(self.run, (judgment_row(names[a.seat], a.question, a.variant, f) for a, f in answered))
            driver.answer([assessment.opinion for assessment in assessments])

    def _served_judgments(self, counted: CountedClaim) -> Iterator[dict[str, Any]]:
        """All that is known of a served member's judgment is the vote that it signed."""
        votes, was_asked = counted.attestations, counted.tally.daqc and not counted.case.forged
        for seat, assessor in self.served.items():
            if seat in votes or was_asked:
                assessment = (
                    Assessment(signed_opinion(votes[seat])) if seat in votes else Assessment.silent("no vote arrived")
                )
                yield judgment_row(assessor.name, Question(counted.case), "clean", assessment)
