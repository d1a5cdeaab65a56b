"""From a task to scores for its sentences: by a head in one pass, or by a prompt for each sentence."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, Protocol

from farm.config.policies import Inference
from farm.engines.base import CLASSES, QUOTES, Reading, Sentences, Text
from farm.engines.jobs import Job, TimedJudgment
from farm.judging.assessment import WindowScore
from farm.judging.reading.asking import UNREADABLE, LanguageModel, askings, finds_contradictions
from farm.judging.reading.segments import Evidence, Segment, texts_of
from farm.judging.reading.task import Task
from farm.text.relevance import by_shared_words

# A head has to be this sure that a sentence states nothing false or unfounded before it is left unchecked.
_HARMLESS = 0.85
# A sentence up to this long, such as "Yes, you can", cannot be read without its question.
_SHORT_REPLY = 60
_LONGEST_LEAD = 600
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_RAISED, _FRACTION = re.compile(r"(?<=[0-9])(?=[⁰¹²³⁴-⁻])"), re.compile(r"(?<=[0-9])(?=[¼-¾⅐-⅞])")


class Scores(NamedTuple):
    """A model's raw probabilities for one sentence, on some evidence."""

    support: float
    contradiction: float
    is_contradiction: bool | None
    """Whether it finds a contradiction likelier than silence, if it weighs the two together."""
    bearing: Sequence[Segment]
    """What bears most on the sentence, with the best first."""
    readings: tuple[WindowScore, ...] = ()
    no_claim: float | None = None

    @property
    def emptiness(self) -> float | None:
        """By how much a head is sure enough that the sentence asserts nothing. Below 0, it is not."""
        if (no_claim := self.no_claim) is None:
            return None
        return min(no_claim - 0.5, no_claim + (1 - no_claim) * self.support - _HARMLESS)


class Why(Enum):
    """What a look is for."""

    VOTE = auto()
    PASSAGE = auto()
    """To find the passage that contradicts the sentence."""
    RIVAL = auto()
    """To find which of several segments that look alike supports it."""
    NO_QUESTION = auto()
    """To see that it was not the question that supported it."""


class Look(NamedTuple):
    """Some sentences of a task, with the evidence that they are read on, and the jobs that do it."""

    positions: range
    evidence: Evidence
    jobs: tuple[Job, ...]
    why: Why = Why.VOTE


class Scorer(Protocol):
    finds_contradictions: bool

    def runs(self, task: Task) -> Iterator[range]:
        """The sentences that are read together."""

    def fits(self, task: Task, positions: range, evidence: Evidence) -> bool: ...

    def look(self, task: Task, positions: range, evidence: Evidence, *, is_triage: bool) -> Look: ...

    def scores(self, task: Task, position: int, look: Look, judged: Sequence[TimedJudgment]) -> Scores | str:
        """A string says why the judgments give none."""


class HeadScorer:
    finds_contradictions = True

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    def runs(self, task: Task) -> Iterator[range]:
        """The whole answer, if it leaves room for the evidence or takes at most a quarter of the context."""
        tokenizer, context, start = self._model.tokenizer, self._model.spec.context, task.first
        whole = range(start, len(task.sentences))
        if len(whole) == 1 or (task.may_fit(context) and self.fits(task, whole, task.evidence)):
            yield whole
            return
        left = context - tokenizer.size(self._reading(task, range(0), task.evidence)) if task.may_fit(context) else 0
        room, used = max(context // 4, left - len(whole)), 0
        for at in whole:
            if (used := used + (size := tokenizer.count(task.sentences[at]))) > room and at > start:
                yield range(start, at)
                start, used = at, size + tokenizer.count("".join(_lead(task, at)))
        yield range(start, whole.stop)

    def fits(self, task: Task, positions: range, evidence: Evidence) -> bool:
        reading, tokenizer = self._reading(task, positions, evidence), self._model.tokenizer
        return tokenizer.surely_fits(reading, room := self._model.spec.context - 1) or tokenizer.size(reading) <= room

    def look(self, task: Task, positions: range, evidence: Evidence, *, is_triage: bool) -> Look:
        return Look(
            positions, evidence, (Job(self._model.spec, self._reading(task, positions, evidence), Sentences()),)
        )

    def scores(self, task: Task, position: int, look: Look, judged: Sequence[TimedJudgment]) -> Scores | str:
        [(judgment, seconds)], count = judged, len(look.positions)
        at = len(judgment.logprobs) // len(CLASSES) - (look.positions.stop - position)
        found = head_scores(judgment.logprobs[at * len(CLASSES) : (at + 1) * len(CLASSES)])
        bearing = [look.evidence[place] for place in judgment.quotes[at * QUOTES : (at + 1) * QUOTES]]
        # The sentences share the cost of their pass.
        reading = WindowScore(found.support, None, judgment.tokens // count, seconds / count)
        return UNREADABLE if math.isnan(found.support) else found._replace(bearing=bearing, readings=(reading,))

    def _reading(self, task: Task, positions: range, evidence: Evidence) -> Reading:
        """A later run of a long answer begins a sentence early, so that its first "it" has something to refer to."""
        sentences = _lead(task, positions.start) + task.sentences[positions.start : positions.stop]
        answer, given = (*(it.lstrip() for it in sentences[:1]), *sentences[1:]), partial(spelt, self._model)
        return Reading(tuple(map(given, texts_of(evidence))), given(task.question), tuple(map(given, answer)))


def _lead(task: Task, position: int) -> tuple[str, ...]:
    """The sentence before, unless it is so long that it would take the room of the rest."""
    return tuple(each for each in task.sentences[task.first : position][-1:] if len(each) <= _LONGEST_LEAD)


def head_scores(logprobs: Sequence[float]) -> Scores:
    """Support and contradiction are on the view that the sentence does assert something."""
    support, contradiction, silence, no_claim = (math.exp(max(each, -60.0)) for each in logprobs)
    asserting = support + contradiction + silence
    return Scores(support / asserting, contradiction / asserting, contradiction > silence, (), (), no_claim)


class PromptScorer:
    """By a classifier's classes, the label tokens of a language model, or an endpoint's reply."""

    def __init__(self, model: LanguageModel, inference: Inference) -> None:
        self._model = model
        self._attest, self._triage = askings(model, inference)
        self.finds_contradictions = finds_contradictions(model)
        self._asks_once = bool(model.classes) or not self.finds_contradictions
        is_general = model.spec.kind == "chat" and model.own_prompt is None
        self._context = inference.grounding.context if inference.grounding and is_general else ""

    def runs(self, task: Task) -> Iterator[range]:
        return (range(at, at + 1) for at in range(task.first, len(task.sentences)))

    def fits(self, task: Task, positions: range, evidence: Evidence) -> bool:
        return all(map(self._attest.fits, self._texts(task, positions.start, evidence)))

    def look(self, task: Task, positions: range, evidence: Evidence, *, is_triage: bool) -> Look:
        texts = zip(self._texts(task, positions.start, evidence), (self._triage, self._attest), strict=False)
        jobs = [Job(self._model.spec, text, asking.readout) for text, asking in texts]
        return Look(positions, evidence, tuple(jobs[:1] if is_triage else reversed(jobs)))

    def scores(self, task: Task, position: int, look: Look, judged: Sequence[TimedJudgment]) -> Scores | str:
        """The last judgment is on a contradiction. In triage it is the only one, and the support means nothing."""
        support, against = self._attest.read(judged[0])[0], self._triage.read(judged[-1])[0]
        if support.probability is None or against.probability is None:
            return self._attest.why_no_vote(judged)
        ranked = by_shared_words(task.sentences[position], [segment.text for segment in look.evidence])
        is_contradiction = against.probability > 0.5 if self._model.classes else None
        readings = (support, against) if len(judged) > 1 else (support,) if self._asks_once else (against,)
        bearing = [look.evidence[at] for at in ranked[:QUOTES]]
        return Scores(support.probability, against.probability, is_contradiction, bearing, readings)

    def _texts(self, task: Task, position: int, evidence: Evidence) -> list[Text]:
        """For a contradiction, and then for support. A classifier answers both at once."""
        sentence, given = task.sentences[position].strip(), spelt(self._model, "".join(texts_of(evidence)))
        before = [task.question] * (len(sentence) <= _SHORT_REPLY) + [*_lead(task, position)]
        lead = " ".join(each.strip() for each in before if each)
        context = self._context.replace("$before", lead) if lead else ""
        asked = (self._triage,) if self._asks_once else (self._triage, self._attest)
        return [each.text(given, spelt(self._model, sentence), context=context) for each in asked]


def spelt(model: LanguageModel, text: str) -> str:
    """As its tokenizer is given it. A letter that the tokenizer would lose is written without its accent."""
    if text.isascii():
        return text
    if model.spec.kind != "chat":
        # Their tokenizers lower a raised digit, which would make 104 of 10⁴.
        text = _FRACTION.sub(" ", _RAISED.sub("^", text))
    lost = filter(model.tokenizer.loses, set(_NOT_ASCII.findall(text)))
    bare = {each: unicodedata.normalize("NFD", each)[0] for each in lost if each.isalpha()}
    return text.translate({ord(each): letter for each, letter in bare.items() if letter.isascii()})
