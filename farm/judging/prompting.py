"""Puts a question to one model as prompts, and reads its judgments back as a finding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from string import Template

from committee.events import Opinion, Question
from committee.policy import millionths
from farm.config import policies
from farm.engines.base import Generation, Labels, ModelSpec, Prompt, Readout
from farm.engines.profile import Profile
from farm.errors import InputError
from farm.judging.findings import ENGINE_FAILED, Finding, Reading
from farm.judging.jobs import Answer, Job
from farm.judging.replies import Reply, parse_reply
from farm.judging.tokenizing import Tokenizer
from farm.judging.windows import Piece, Window, closest_passage, combine, split_into_windows

# With less room than this, a window would hold too little to judge.
_LEAST_ROOM = 32


@dataclass(frozen=True)
class Inquiry:
    """A question as one job a window. It has no windows if the claim alone fills the context."""

    question: Question
    windows: tuple[Window, ...]
    jobs: tuple[Job, ...]


@dataclass(frozen=True)
class _Asking:
    """How one of the two questions is worded and read. `yes_at` indexes a `Labels` read-out."""

    wording: policies.Prompt
    yes_and_no: tuple[str, str]
    readout: Readout
    yes_at: tuple[int, ...] = ()


class Prompter:
    def __init__(self, spec: ModelSpec, profile: Profile, tokenizer: Tokenizer, inference: policies.Inference) -> None:
        self.spec = spec
        self._profile = profile
        self._tokenizer = tokenizer
        self._inference = inference
        attest, triage = inference.attest, inference.triage
        self._attest = self._asking(attest, (attest.for_claim, attest.against_claim), ("entailment",))
        self._triage = self._asking(
            triage, (triage.against_claim, triage.for_claim), ("contradiction", "not_entailment")
        )
        readout = self._attest.readout
        reply = readout.max_new_tokens if isinstance(readout, Generation) else 1
        self._most_tokens = spec.context - (reply if spec.kind == "chat" else 0)

    def _asking(self, wording: policies.Prompt, words: tuple[str, str], yes_classes: tuple[str, ...]) -> _Asking:
        if self.spec.kind == "nli":
            # A classifier cannot write, so it gives probabilities under every policy.
            classes = self._profile.classes
            yes_at = tuple(at for at, name in enumerate(classes) if name in yes_classes)
            if not yes_at:
                raise InputError(f"{self.spec.model} is no NLI model: it has no {yes_classes[0]} class")
            return _Asking(wording, words, Labels(tuple(range(len(classes)))), yes_at)
        if self._inference.readout == "generation":
            stop_ids = tuple(sorted({*self._profile.stop_ids, *self._tokenizer.end_ids}))
            return _Asking(wording, words, Generation(self._inference.max_new_tokens, stop_ids))
        yes, no = map(self._tokenizer.spellings, words)
        if not (yes and no):
            raise InputError(f"{self.spec.model} has no single token for '{words[bool(yes)]}'")
        return _Asking(wording, words, Labels(yes + no), tuple(range(len(yes))))

    def ask(self, question: Question) -> Inquiry:
        case, cited = question.case, question.passage
        texts = [passage.titled for passage in case.snapshot.passages]
        render = partial(self._render, case.decision.claim)
        # Both questions get the same windows, so that triage can reuse the evidence prefix.
        room = self._most_tokens - max(len(render((), passage).token_ids) for passage in (None, len(texts)))
        while room >= _LEAST_ROOM:
            windows = split_into_windows(texts, room, self._count)
            if cited is not None:
                windows = [window for window in windows if any(piece.passage == cited for piece in window)]
            prompts = [render(window, cited) for window in windows]
            excess = max(len(prompt.token_ids) for prompt in prompts) - self._most_tokens
            if excess <= 0:
                readout = (self._attest if cited is None else self._triage).readout
                return Inquiry(question, tuple(windows), tuple(Job(self.spec, p, readout) for p in prompts))
            # Joined pieces can take a few more tokens than their sum.
            room -= excess
        return Inquiry(question, (), ())

    def _line(self, passage: int, text: str) -> str:
        return text.strip() if self.spec.kind == "nli" else f"[{passage + 1}] {text.strip()}"

    def _count(self, passage: int, text: str) -> int:
        return self._tokenizer.count(self._line(passage, text)) + 1

    def _render(self, claim: str, window: Sequence[Piece], cited: int | None) -> Prompt:
        if self.spec.kind == "nli":
            # A classifier cannot be pointed at a passage, so in triage it reads only that one.
            premise = " ".join(self._line(at, text) for at, text, _ in window if cited in (None, at))
            return self._tokenizer.pair(premise, claim)
        wording = (self._attest if cited is None else self._triage).wording
        evidence = "\n".join(self._line(at, text) for at, text, _ in window)
        text = Template(wording.template).substitute(evidence=evidence, claim=claim, passage=(cited or 0) + 1)
        return self._tokenizer.instruction(self._inference.system, text, wording.reply_start)

    def conclude(self, inquiry: Inquiry, answers: Sequence[Answer | str]) -> Finding:
        """An answer is a string where the engine failed. One lost window loses the whole finding."""
        question, windows = inquiry.question, inquiry.windows
        if not windows:
            return Finding.silent(f"the claim leaves no room for evidence in {self.spec.context} tokens")
        read = []
        for job, answer in zip(inquiry.jobs, answers, strict=True):
            if isinstance(answer, str):
                return Finding.silent(f"{ENGINE_FAILED}: {answer}")
            read.append(self._read(question, job, answer))
        readings = tuple(reading for reading, _ in read)
        probabilities = [reading.probability for reading in readings if reading.probability is not None]
        if len(probabilities) < len(readings):
            return Finding.silent("the reply was unreadable", readings)
        if question.passage is not None:
            # Any part of the cited passage that refutes the claim upholds the counter.
            return Finding.of(question, max(probabilities), question.passage, readings)

        probability = combine(self._inference.windows, probabilities, windows)
        decisive = probabilities.index(max(probabilities) if probability > 0.5 else min(probabilities))
        _, reply = read[decisive]
        cited = reply.passage
        if cited is None or all(piece.passage != cited for piece in windows[decisive]):
            cited = closest_passage(question.case.decision.claim, windows[decisive])
        finding = Finding.of(question, probability, cited, readings)
        if len(windows) == 1 and reply.yes is not None and reply.confidence is not None:
            return replace(finding, opinion=Opinion(reply.yes, millionths(reply.confidence), cited))
        return finding

    def _read(self, question: Question, job: Job, answer: Answer) -> tuple[Reading, Reply]:
        asking = self._attest if question.passage is None else self._triage
        judgment, text, reply = answer.judgment, None, Reply(None, None, None)
        if isinstance(asking.readout, Labels):
            probability = _share(judgment.logprobs, asking.yes_at)
        else:
            text = self._tokenizer.decode(judgment.reply_ids)
            reply = parse_reply(text, *asking.yes_and_no)
            if reply.confidence is None and judgment.logprobs and not math.isnan(judgment.logprobs[0]):
                # A seq2seq model writes the label and stops, so the label's own probability has to serve.
                reply = reply._replace(confidence=math.exp(judgment.logprobs[0]))
            probability = _stated_probability(reply, needs_confidence=question.passage is None)
        tokens = len(job.prompt.token_ids) + len(judgment.reply_ids)
        return Reading(probability, text, tokens, answer.seconds), reply


def _share(logprobs: Sequence[float], yes_at: Sequence[int]) -> float | None:
    """The part of the labels' probability that falls on yes. None after an overflow in the model."""
    top = max(logprobs)
    weights = [math.exp(logprob - top) for logprob in logprobs]
    share = math.fsum(weights[at] for at in yes_at) / math.fsum(weights)
    return None if math.isnan(share) else share


def _stated_probability(reply: Reply, *, needs_confidence: bool) -> float | None:
    """A stated label keeps its side of one half, however little confidence comes with it."""
    confidence = reply.confidence if needs_confidence else 1.0
    if reply.yes is None or confidence is None:
        return None
    return max(confidence, 0.500001) if reply.yes else min(1 - confidence, 0.5)
