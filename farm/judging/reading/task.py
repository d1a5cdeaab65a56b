"""A task is all that a member is given for one row: the evidence, the question, and the answer as it was written."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from evidence_store.decision import Case
from farm.judging.reading.segments import Evidence, Segment
from farm.text.splitting import end_of_thought

# No tokenizer gets more of real text than this into a token, so longer evidence need not be counted.
_MOST_CHARACTERS_A_TOKEN = 16
# Of a whole conversation, it is the end that an answer refers to.
_LONGEST_QUESTION = 2000


@dataclass(eq=False)
class Task:
    evidence: Evidence
    """In triage, the cited passage alone."""
    question: str
    sentences: tuple[str, ...]
    """Each begins with the space before it."""
    first: int = 0
    """The first sentence of the answer proper, after any thought."""
    relevance: NDArray[np.float64] | None = None
    """If the evidence outgrows a member: the retriever's score by query and segment.

    There is a query for each sentence, and a last one for a retraction.
    """

    @classmethod
    def of(cls, case: Case, evidence: Evidence) -> "Task":
        if (response := case.response) is None:
            return cls(evidence, "", (case.text.strip(),))
        edges = [response.sentences[0][0], *(end for _, end in response.sentences)]
        sentences = tuple(response.text[start:end] for start, end in pairwise(edges))
        return cls(evidence, response.question[-_LONGEST_QUESTION:], sentences, int(has_thought(case)))

    @cached_property
    def characters(self) -> int:
        return sum(len(segment.text) for segment in self.evidence)

    def may_fit(self, context: int) -> bool:
        return self.characters <= context * _MOST_CHARACTERS_A_TOKEN

    def chosen(self, positions: range, readable: Evidence, context: int, fits: Callable[[Evidence], bool]) -> Evidence:
        """As much as fits, in its own order. These sentences take turns to choose, so that each has its best."""
        assert isinstance(self.relevance, np.ndarray)
        allowed = {segment.position for segment in readable}
        ranks = np.argsort(-self.relevance[[*positions, -1]], kind="stable")
        # A retraction is rare, so it has one turn in four.
        turns = (column[: None if turn % 4 == 1 else -1] for turn, column in enumerate(ranks.T[:context].tolist()))
        wanted = (self.evidence[at] for at in dict.fromkeys(chain.from_iterable(turns)))
        ranked = [segment for segment in wanted if segment.position in allowed]
        sizes = np.cumsum([len(segment.text) for segment in ranked])
        most = int(sizes.searchsorted(context * _MOST_CHARACTERS_A_TOKEN))
        return _in_order(ranked[: bisect_left(range(most), True, key=lambda n: not fits(_in_order(ranked[: n + 1])))])


def has_thought(case: Case) -> bool:
    """Nothing of a merge's partial is left out, whatever it looks like."""
    response = case.response
    return response is not None and not response.checks_all and end_of_thought(response.text) > 0


def _in_order(segments: Sequence[Segment]) -> Evidence:
    return tuple(sorted(segments, key=lambda segment: segment.position))
