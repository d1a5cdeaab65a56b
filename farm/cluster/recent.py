"""An actor's memory of its latest prompts. Triage often repeats a pass of attestation, and rows share evidence."""

import pickle
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from farm.engines.jobs import Job, Judgments, TimedJudgment

# Enough for the retriever's vectors of the longest evidence that a row may have.
_MOST_BYTES = 64 * 2**20
_BYTES_AN_ENTRY = 200


class RecentJudgments:
    def __init__(self, run: Callable[[Sequence[Any], Any], list[TimedJudgment]]) -> None:
        self._run = run
        # Pickled, since their size is then known, and a third of what the objects take.
        self._kept: OrderedDict[bytes, bytes] = OrderedDict()
        self._bytes = 0
        self.prompts = self.tokens = 0
        """What the model has really read."""

    def infer(self, jobs: Sequence[Job]) -> Judgments:
        found: Judgments = {}
        missing: defaultdict[object, list[Job]] = defaultdict(list)
        for key, job in {job.key: job for job in jobs}.items():
            if key in self._kept:
                self._kept.move_to_end(key)
                found[key] = pickle.loads(self._kept[key])
            else:
                missing[job.readout].append(job)
        for readout, alike in missing.items():
            for job, answer in zip(alike, self._run([job.prompt for job in alike], readout), strict=True):
                found[job.key], self._kept[job.key] = answer, pickle.dumps(answer)
                self._bytes += len(self._kept[job.key]) + _BYTES_AN_ENTRY
                self.prompts, self.tokens = self.prompts + 1, self.tokens + answer.judgment.tokens
        while self._bytes > _MOST_BYTES:
            self._bytes -= len(self._kept.popitem(last=False)[1]) + _BYTES_AN_ENTRY
        return found
