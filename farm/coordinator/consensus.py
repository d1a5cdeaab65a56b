"""The members of one run with their driver and recorder, as the four steps that the pipeline takes."""

from collections.abc import Mapping, Sequence

from nacl.signing import SigningKey

from committee.events import Answer, Batch, Retire, Tick
from committee.member import Member
from committee.misbehaviour import Accusation
from committee.policy import Policy
from committee.record import BlockRecord, Recorder
from committee.signing import Scope, Signer
from farm.config.committees import AssessorConfig
from farm.coordinator.driver import LocalDriver
from farm.coordinator.vote_log import VoteLog
from farm.judging.base import SeatQuestion
from farm.progress import Reporter


class Consensus:
    """For each wave: `order` its batches, `answer` the `questions` until none are left, `take` them, and `retire`."""

    def __init__(self, driver: LocalDriver, recorder: Recorder, retired: int = 0) -> None:
        """Blocks up to the height `retired` were finished with before a restart."""
        self._driver, self._recorder = driver, recorder
        self._retired = self._taken = retired
        driver.tell_all(Tick())

    def order(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            self._recorder.expect(batch)
            self._driver.tell_all(batch)

    def questions(self) -> list[SeatQuestion]:
        """Runs the protocol until members wait for their models, or have said all that they will."""
        return self._driver.run()

    def answer(self, opinions: Sequence[Answer]) -> None:
        self._driver.answer(opinions)

    def new_proofs(self) -> list[Accusation]:
        return self._recorder.misbehaviour.take_new()

    def take(self, batch: Batch) -> BlockRecord | None:
        """None if the batch did not commit, or the members had retired it already."""
        if (record := self._recorder.take(batch)) is None or record.commit.block.height <= self._retired:
            return None
        self._taken = max(self._taken, record.commit.block.height)
        return record

    def retire(self) -> None:
        """Members forget what was taken, so it must be stored by now."""
        self._driver.tell_all(Retire(self._taken))
        self._driver.run()

    def close(self) -> None:
        self._driver.close()


def start_consensus(
    scope: Scope,
    policy: Policy,
    keys: Mapping[int, SigningKey],
    served: Mapping[int, AssessorConfig],
    log: VoteLog,
    reporter: Reporter,
) -> Consensus:
    """A member for each key, which goes on from what it has in the log."""
    recorder, logged = Recorder(scope, policy), log.entries()
    members = {seat: Member(Signer(key, scope), policy, logged.get(seat, ())) for seat, key in keys.items()}
    retired = max((member.retired_height for member in members.values()), default=0)
    if not served:
        return Consensus(LocalDriver(members, recorder, log.append), recorder, retired)
    from farm.coordinator.remote.driver import NetworkDriver

    return Consensus(NetworkDriver(members, served, recorder, log.append, scope, policy, reporter), recorder, retired)
