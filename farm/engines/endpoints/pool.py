"""The backend of endpoints. One that fails is a faulty member: the committee goes on without it while it can."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from farm.engines.base import CONCURRENT_REQUESTS, EndpointEngine, ModelSpec, Outage, RefusedPrompt, Text
from farm.engines.jobs import Job, Judgments, Routine, TimedJudgment
from farm.errors import RunError
from farm.progress import Reporter

# How long an endpoint may fail, if the committee can spare it and if it cannot. The second pair is for one that says
# when to come back, or says nothing at all.
_PATIENCE_SECONDS, _LONG_PATIENCE_SECONDS = (3, 45), (20, 600)
_FIRST_PAUSE, _LONGEST_PAUSE, _PROBE_AGAIN_SECONDS = 0.05, 4, 3
_LONGEST_BACK_OFF = 60
_TRIES_A_PROMPT = 3
_POLL_SECONDS = 0.05


@dataclass
class _Work:
    """One call's jobs for one endpoint. Its threads stop once it is given up."""

    jobs: deque[Job]
    done: SimpleQueue[tuple[Job, TimedJudgment | str]]
    given_up: threading.Event = field(default_factory=threading.Event)


class Endpoint:
    """An engine with what is known of its health."""

    def __init__(self, engine: EndpointEngine, name: str) -> None:
        self.engine, self.names = engine, [name]
        self.outage: Outage | None = None
        self.is_absent = False
        self._failing_since = self._not_before = self._last_answer = self._slowest = self._back_off = 0.0
        self._pause, self._is_probing = _FIRST_PAUSE, False

    @property
    def cause(self) -> str:
        return "it does not answer" if self.outage is None else str(self.outage)

    def start(self, work: _Work) -> None:
        self._last_answer = self._failing_since = time.monotonic()
        for _ in range(min(CONCURRENT_REQUESTS, len(work.jobs))):
            # A request that hangs must not keep the process alive.
            threading.Thread(target=self._work, args=[work], daemon=True).start()

    def is_past_patience(self, *, is_needed: bool) -> bool:
        now, outage = time.monotonic(), self.outage
        if outage is None:
            return now - self._last_answer > max(_LONG_PATIENCE_SECONDS[is_needed], 10 * self._slowest)
        patience = _PATIENCE_SECONDS if outage.retry_after is None else _LONG_PATIENCE_SECONDS
        return (
            outage.is_lasting
            or max(now, 0 if is_needed else self._not_before) - self._failing_since > patience[is_needed]
        )

    def try_again(self) -> None:
        """Finds out in the background whether an absent endpoint is back."""

        def probe() -> None:
            try:
                self.engine.probe()
                self.outage, self.is_absent = None, False
            except Outage as outage:
                self._not_before = time.monotonic() + (outage.retry_after or _PROBE_AGAIN_SECONDS)
            self._is_probing = False

        if not self._is_probing and time.monotonic() >= self._not_before:
            self._is_probing = True
            threading.Thread(target=probe, daemon=True).start()

    def _work(self, work: _Work) -> None:
        with suppress(IndexError):
            while (answer := self._ask(job := work.jobs.popleft(), work.given_up)) is not None:
                work.done.put((job, answer))

    def _ask(self, job: Job, given_up: threading.Event) -> TimedJudgment | str | None:
        assert isinstance(job.prompt, Text)
        assert not isinstance(job.readout, Routine)
        tries, first_try = 0, time.monotonic()
        while not given_up.wait(max(0, self._not_before - time.monotonic())):
            started = time.monotonic()
            try:
                answer: TimedJudgment | str = TimedJudgment(
                    self.engine.answer(job.prompt, job.readout), time.monotonic() - started
                )
            except RefusedPrompt as refusal:
                answer = str(refusal)
            except Outage as outage:
                tries += outage.retry_after is None
                if tries >= _TRIES_A_PROMPT and self._fails_on_this_alone(first_try, started):
                    return str(outage)
                self._note(outage)
                continue
            self.outage, self._pause, self._last_answer = None, _FIRST_PAUSE, time.monotonic()
            self._back_off = 0.0
            self._slowest = max(self._slowest, self._last_answer - started)
            return answer
        return None

    def _fails_on_this_alone(self, first_try: float, last_try: float) -> bool:
        """If it answered other prompts in between, or answers a simple one after failing on this for a while."""
        if self.outage is None and self._last_answer > first_try:
            return True
        with suppress(Outage):
            if last_try - first_try > _PATIENCE_SECONDS[False] * 0.8:
                self.engine.probe()
                self.outage, self._pause = None, _FIRST_PAUSE
                return True
        return False

    def _note(self, outage: Outage) -> None:
        now = time.monotonic()
        if self.outage is None:
            self._failing_since = now
        if now >= self._not_before and outage.retry_after:
            # Requests that were refused together double the wait once.
            self._back_off = min(max(2 * self._back_off, outage.retry_after), _LONGEST_BACK_OFF)
        if now >= self._not_before or outage.retry_after:
            wait = max(outage.retry_after, self._back_off) if outage.retry_after else self._pause
            self._not_before = max(self._not_before, now + wait)
            self._pause = min(self._pause * 1.5, _LONGEST_PAUSE if now - self._failing_since > 3 else 0.3)
        self.outage = outage


class EndpointPool:
    def __init__(self, reporter: Reporter) -> None:
        self.endpoints: dict[ModelSpec, Endpoint] = {}
        self.spare_seats = 0
        """How many seats may be absent."""
        self._reporter = reporter

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]:
        done: SimpleQueue[tuple[Job, TimedJudgment | str]] = SimpleQueue()
        left: dict[ModelSpec, dict[bytes, Job]] = {}
        for job in jobs:
            left.setdefault(job.spec, {})[job.key] = job
        works = {spec: _Work(deque(its.values()), done) for spec, its in left.items()}
        started = {spec for spec in works if not self.endpoints[spec].is_absent}
        for spec, work in works.items():
            if spec in started:
                self.endpoints[spec].start(work)
            else:
                self.endpoints[spec].try_again()
        try:
            while left:
                for spec in [spec for spec in left if spec not in started or self._gives_up_on(spec, left)]:
                    works[spec].given_up.set()
                    yield spec, dict.fromkeys(left.pop(spec), f"it was absent: {self.endpoints[spec].cause}")
                for spec, arrived in _arrivals(done).items() if left else ():
                    if its := {key: answer for key, answer in arrived.items() if left.get(spec, {}).pop(key, None)}:
                        yield spec, its
                left = {spec: its for spec, its in left.items() if its}
        finally:
            for work in works.values():
                work.given_up.set()

    def _gives_up_on(self, spec: ModelSpec, waited_for: dict[ModelSpec, dict[bytes, Job]]) -> bool:
        endpoint = self.endpoints[spec]
        if not endpoint.is_past_patience(is_needed=False):
            return False
        failing = [
            each
            for its, each in self.endpoints.items()
            if each.is_absent or (its in waited_for and (each.outage or each.is_past_patience(is_needed=False)))
        ]
        if sum(len(each.names) for each in failing) <= self.spare_seats:
            endpoint.is_absent = True
            self._reporter.note(
                f"Warning: {', '.join(endpoint.names)} is absent, and counts as faulty: {endpoint.cause}"
            )
            return True
        if endpoint.is_past_patience(is_needed=True):
            causes = "; ".join(f"{', '.join(each.names)}: {each.cause}" for each in failing)
            for each in failing:
                each.is_absent = False
            raise RunError(f"more members fail than the {self.spare_seats} that the committee can spare. {causes}")
        return False


def _arrivals(done: SimpleQueue[tuple[Job, TimedJudgment | str]]) -> dict[ModelSpec, Judgments]:
    """All that are there, together, so that the cache is written once for them."""
    found: dict[ModelSpec, Judgments] = {}
    with suppress(Empty):
        while True:
            job, answer = done.get(block=not found, timeout=_POLL_SECONDS)
            found.setdefault(job.spec, {})[job.key] = answer
    return found
