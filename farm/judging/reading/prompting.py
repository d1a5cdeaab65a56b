"""Judges as the paper does: a model reads all of the evidence in windows, and answers one question about each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from committee.events import Opinion, Question
from committee.policy import millionths
from committee.statements import Span
from farm.config import policies
from farm.engines.base import Text
from farm.engines.jobs import Job, TimedJudgment
from farm.engines.prompts.stretches import without
from farm.errors import InputError
from farm.judging.assessment import ENGINE_FAILED, Assessment
from farm.judging.base import PromptSet
from farm.judging.reading.asking import LanguageModel, askings
from farm.text.relevance import by_shared_words
from farm.text.windows import Piece, mean_by_tokens, split_into_windows

# With less room than this, a window would hold too little to judge.
_LEAST_ROOM = 32
_RETIRED = (
    'a policy without `grounding` no longer takes `excerpt`, `nli`, or other `windows` than "mean". '
    "Copy the policy `default` or `paper` again, and move your rules and prompts into the copy"
)
_BLANKS = re.compile(r"\s{64,}")


class Prompter:
    def __init__(self, model: LanguageModel, inference: policies.Inference) -> None:
        if inference.is_retired:
            raise InputError(_RETIRED)
        self.spec = model.spec
        self._tokenizer = model.tokenizer
        self._attest, self._triage = askings(model, inference)
        self._most_tokens = self._attest.most_tokens

    def ask(self, question: Question, set_aside: tuple[Span, ...] = ()) -> PromptSet:
        """It has no jobs if the claim fills the context, or if no evidence is left."""
        claim, cited = question.claim, question.passage
        texts = [passage.titled for passage in question.case.snapshot.passages]
        for at, spans in groupby(set_aside, key=lambda span: span.passage):
            texts[at] = without(texts[at], (span[1:] for span in spans))
        # A long run of blank lines could fill a window, and says nothing.
        texts = [_BLANKS.sub("\n", text) for text in texts]
        if not (any(map(str.strip, texts)) if cited is None else texts[cited].strip()):
            return PromptSet(question, has_evidence=False)
        readout = (self._attest if cited is None else self._triage).readout
        whole = tuple(Piece(at, text, 1) for at, text in enumerate(texts) if text.strip())
        both = [self._render(claim, whole, at) for at in (None, len(texts) if cited is None else cited)]
        if all(self._tokenizer.surely_fits(each, self._most_tokens - _LEAST_ROOM - len(whole)) for each in both):
            return PromptSet(question, (whole,), (Job(self.spec, both[cited is not None], readout),))
        # Both questions get the same windows, so that triage can reuse the evidence prefix.
        room = self._most_tokens - max(self._tokenizer.size(self._render(claim, (), at)) for at in (None, len(texts)))
        while room >= _LEAST_ROOM:
            windows = split_into_windows(texts, room, self._count)
            if cited is not None:
                windows = [window for window in windows if any(piece.passage == cited for piece in window)]
            prompts = [self._render(claim, window, cited) for window in windows]
            if (excess := max(map(self._tokenizer.size, prompts)) - self._most_tokens) <= 0:
                return PromptSet(question, tuple(windows), tuple(Job(self.spec, each, readout) for each in prompts))
            # Joined pieces can take a few more tokens than their sum.
            room -= excess
        return PromptSet(question)

    def _count(self, passage: int, text: str) -> int:
        return self._tokenizer.count(_line(self._attest.wording, passage, text)) + 1

    def _render(self, claim: str, window: Sequence[Piece], cited: int | None) -> Text:
        asking = self._attest if cited is None else self._triage
        wording = asking.wording
        if self.spec.kind == "nli" and cited is not None:
            # A classifier cannot be pointed at a passage, so in triage it reads only that one.
            window = [piece for piece in window if piece.passage == cited]
        evidence = ("\n" if wording.numbered else " ").join(_line(wording, at, text) for at, text, _ in window)
        return asking.text(evidence, claim, cited)

    def conclude(self, prompt_set: PromptSet, answers: Sequence[TimedJudgment | str]) -> Assessment:
        """An answer is a string where the engine failed. One lost window loses the whole assessment."""
        if not prompt_set.has_evidence:
            return Assessment.without_evidence(prompt_set.question)
        return self._weigh(prompt_set, answers) if prompt_set.windows else Assessment.without_room(self.spec.context)

    def _weigh(self, prompt_set: PromptSet, answers: Sequence[TimedJudgment | str]) -> Assessment:
        question, windows = prompt_set.question, prompt_set.windows
        if failure := next((each for each in answers if isinstance(each, str)), None):
            return Assessment.silent(f"{ENGINE_FAILED}: {failure}")
        asking = self._attest if question.passage is None else self._triage
        judged = [each for each in answers if not isinstance(each, str)]
        read = list(map(asking.read, judged))
        readings = tuple(reading for reading, _ in read)
        probabilities = [reading.probability for reading in readings if reading.probability is not None]
        if len(probabilities) < len(readings):
            return Assessment.silent(asking.why_no_vote(judged), readings)
        if question.passage is not None:
            sustain = 1 - mean_by_tokens([1 - probability for probability in probabilities], windows)
            return Assessment.of(question, sustain, question.passage, readings)

        probability = mean_by_tokens(probabilities, windows)
        decisive = min(range(len(windows)), key=lambda at: abs(probabilities[at] - probability))
        _, reply = read[decisive]
        cited = reply.passage
        if cited is None or all(piece.passage != cited for piece in windows[decisive]):
            cited = windows[decisive][by_shared_words(question.claim, [it.text for it in windows[decisive]])[0]].passage
        assessment = Assessment.of(question, probability, cited, readings)
        if len(windows) == 1 and reply.yes is not None and reply.confidence is not None:
            return replace(assessment, opinion=Opinion(reply.yes, millionths(reply.confidence), cited))
        return assessment


def _line(wording: policies.PromptTemplate, passage: int, text: str) -> str:
    return f"[{passage + 1}] {text.strip()}" if wording.numbered else text.strip()
