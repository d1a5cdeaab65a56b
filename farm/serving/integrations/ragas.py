"""A ragas metric. It runs in the caller's process, and needs no server."""

import asyncio
import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from ragas.dataset_schema import SingleTurnSample
from ragas.metrics.base import MetricType, SingleTurnMetric
from ragas.metrics.collections.base import BaseMetric
from ragas.metrics.result import MetricResult

from farm.arguments import PathName, paths_of
from farm.runs.decision import Decision
from farm.runs.results import Result

_LOG = logging.getLogger("astral")
# ragas leaves NaN out of a mean. That is right for an honest refusal, and would hide a failure.
_SCORES = {Decision.ACCEPTED: 1.0, Decision.UNCHECKED: math.nan}


class _Committee(Protocol):
    def check(self, answer: str, evidence: Any, question: str | None = None) -> Result: ...


class Grounded(BaseMetric, SingleTurnMetric):  # type: ignore[misc]
    """1 for an accepted answer, NaN for one that asserts nothing, and 0 for any other, or if the check failed.

    The first base serves `score` and `ascore`, and the second serves `ragas.evaluate`.
    """

    def __init__(
        self, committee: _Committee, documents: PathName | Iterable[PathName] = (), name: str = "grounded"
    ) -> None:
        """`committee` comes from `open_committee`. `documents` are searched beside each sample's own contexts."""
        super().__init__(name)
        self._committee, self._documents = committee, paths_of("documents", documents)
        contexts = "retrieved_contexts:optional" if self._documents else "retrieved_contexts"
        self.required_columns = {MetricType.SINGLE_TURN: {"response", "user_input:optional", contexts}}

    async def ascore(
        self, response: str, retrieved_contexts: Sequence[str] | None = None, user_input: str | None = None
    ) -> MetricResult:
        # Wrapped, a context that looks like a path is still taken as text.
        texts = [retrieved_contexts] if isinstance(retrieved_contexts, str) else retrieved_contexts or ()
        evidence = [*({"text": text} for text in texts), *self._documents]
        try:
            result = await asyncio.to_thread(self._committee.check, response, evidence, user_input)
        except Exception as error:
            return _failed(str(error))
        return MetricResult(value=_SCORES.get(result.decision, 0.0), reason=f"{result.decision}: {result.reason}")

    def init(self, run_config: object) -> None:
        """The committee is open already."""

    async def single_turn_ascore(
        self, sample: SingleTurnSample, callbacks: Any = None, timeout: float | None = None
    ) -> float:
        try:
            return float(await super().single_turn_ascore(sample, callbacks, timeout))
        except TimeoutError:
            return float(_failed(f"it took more than {timeout} seconds").value)

    async def _single_turn_ascore(self, sample: SingleTurnSample, callbacks: Any) -> float:
        return float((await self.ascore(sample.response, sample.retrieved_contexts, sample.user_input)).value)


def _failed(cause: str) -> MetricResult:
    _LOG.warning("An answer could not be checked, and scores 0: %s", cause)
    return MetricResult(value=0.0, reason=f"The answer could not be checked: {cause}")
