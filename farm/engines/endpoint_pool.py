"""The backend of endpoints: a few requests at once, on threads."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from farm.engines.base import CONCURRENT_REQUESTS, EndpointEngine, ModelSpec, RefusedPrompt
from farm.engines.jobs import Job, Judgments, TimedJudgment


class EndpointPool:
    def __init__(self) -> None:
        self.engines: dict[ModelSpec, EndpointEngine] = {}

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]:
        threads = ThreadPoolExecutor(CONCURRENT_REQUESTS)
        try:
            asked = {threads.submit(self._ask, job): job for job in jobs}
            for future in as_completed(asked):
                yield asked[future].spec, {asked[future].key: future.result()}
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _ask(self, job: Job) -> TimedJudgment | str:
        started = time.perf_counter()
        try:
            judgment = self.engines[job.spec].answer(job.prompt, job.readout)
        except RefusedPrompt as refusal:
            return str(refusal)
        return TimedJudgment(judgment, time.perf_counter() - started)
