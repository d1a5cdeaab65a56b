"""The members of one run with their driver and recorder, as the steps of deciding a block."""

from collections.abc import Mapping, Sequence

from nacl.signing import SigningKey

from committee.events import Answer, Batch, Retire, Tick
from committee.member import Member
from committee.misbehaviour import Accusation
from committee.policy import Policy
from committee.record import BlockRecord, Recorder
from committee.sealing import Certificate, Closing
from committee.signing import Scope, Signer
from farm.config.committees import AssessorConfig
from farm.coordinator.dissent import DissentLog
from farm.coordinator.driver import LocalDriver
from farm.coordinator.vote_log import VoteLog
from farm.errors import RunError
from farm.judging.base import SeatQuestion
from farm.progress import Reporter


class Consensus:
    """For each block, or a few at once: `order` the batches, `answer` the `questions` until none are left, `seal` and
    `take` them, and `retire`. After the last block, `close_run`.
    """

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

    def seal(self, batches: Sequence[Batch]) -> None:
        if not self._driver.obtain(lambda: list(filter(None, map(self._recorder.sealing, batches)))):
            raise RunError("too few members sealed the votes. Give the same command again, or else another --out.")

    def close_run(self, closing: Closing) -> Certificate:
        self._driver.obtain(lambda: [] if self._recorder.closed(closing) else [closing])
        if (certificate := self._recorder.closed(closing)) is None:
            raise RunError("too few members signed the end of the run. Give the same command again to resume it.")
        return certificate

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
    log: VoteLog | None,
    dissent: DissentLog,
    reporter: Reporter,
) -> Consensus:
    """A member for each key, which goes on from what it has in the log. Without a log, the run cannot be resumed."""

    def remember(entries: Sequence[tuple[int, bytes]]) -> None:
        dissent.remember((public_keys[seat], matter) for seat, matter in entries)

    recorder, logged = Recorder(scope, policy), log.entries() if log else {}
    public_keys, persist = [seat.public_key for seat in scope.roster.members], log.append if log else lambda _: None
    members = {
        seat: Member(Signer(key, scope), policy, logged.get(seat, ()), recall=dissent.recall_of(public_keys[seat]))
        for seat, key in keys.items()
    }
    retired = max((member.retired_height for member in members.values()), default=0)
    if not served:
        return Consensus(LocalDriver(members, recorder, persist, remember), recorder, retired)
    from farm.coordinator.remote.driver import NetworkDriver

    driver = NetworkDriver(members, served, recorder, persist, remember, scope, policy, reporter)
    return Consensus(driver, recorder, retired)
