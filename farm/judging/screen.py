"""Tags each sentence on its own, so that no surrounding text can dilute it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from committee.statements import Span
from evidence_store.hashing import hash_bytes
from evidence_store.snapshot import Snapshot
from farm.cluster.hardware import Device
from farm.config.committees import AssessorConfig
from farm.config.files import SHIPPED
from farm.config.policies import Screening
from farm.engines.base import Prompt, Tagging
from farm.engines.jobs import Job, TimedJudgment
from farm.errors import InputError
from farm.judging.models import LocalModel, resolve_model
from farm.judging.screen_spans import Token, stretches
from farm.judging.tokenizing import Tokenizer
from farm.sentences import sentences

_MOST_TOKENS = 128
_SCRAP_CHARACTERS, _SCRAPS_A_PROMPT = 7, 64
Infer = Callable[[Iterable[Job]], Mapping[bytes, TimedJudgment | str]]


def screening_model(model: str, revision: str, devices: Sequence[Device]) -> LocalModel:
    entry = AssessorConfig(name="the screen", family="screen", model=model, revision=revision, precision="int8")
    return resolve_model(entry, Path.cwd(), devices)


def sentence_prompts(tokenizer: Tokenizer, text: str) -> Iterator[tuple[Prompt, list[Token]]]:
    """Each prompt with its tokens, not yet scored. They stand between the prompt's first id and its last."""
    located: dict[str, list[tuple[Prompt, list[tuple[int, int]]]]] = {}
    for start, end in _in_bulk(sentences(text)):
        if (sentence := text[start:end]) not in located:
            located[sentence] = list(tokenizer.located(sentence, _MOST_TOKENS))
        for part, (prompt, offsets) in enumerate(located[sentence]):
            yield prompt, [Token(start + a, start + b, 0, part + at == 0) for at, (a, b) in enumerate(offsets)]


def _in_bulk(spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """A run of scraps, such as a column of figures, is tagged as one text. Each alone would cost a prompt."""
    for is_scrap, group in groupby(spans, key=lambda span: span[1] - span[0] <= _SCRAP_CHARACTERS):
        run = list(group)
        for start in range(0, len(run), step := _SCRAPS_A_PROMPT if is_scrap else 1):
            yield run[start][0], run[min(start + step, len(run)) - 1][1]


class TokenTagger:
    """A small model that gives every token of a text a score, through a head that the policy names."""

    def __init__(self, settings: Screening, devices: Sequence[Device]) -> None:
        path = SHIPPED / "screens" / settings.head
        head = path.read_bytes() if path.is_file() else b""
        if hash_bytes(head).hex() != settings.head_hash:
            raise InputError(f"the screen's head, {path}, is missing or is not the file that the policy names")
        self.model = screening_model(settings.model, settings.revision, devices)
        self._readout = Tagging(hash_bytes(head), head)

    def tag(self, texts: Iterable[str], infer: Infer) -> dict[str, list[Token] | str]:
        """By text: its scored tokens, or why the model failed."""
        spec, tokenizer = self.model.spec, self.model.tokenizer
        parts = {
            text: [(Job(spec, prompt, self._readout), tokens) for prompt, tokens in sentence_prompts(tokenizer, text)]
            for text in dict.fromkeys(texts)
        }
        answers = infer(job for each in parts.values() for job, _ in each)
        return {text: _scored(each, answers) for text, each in parts.items()}


class Screen(TokenTagger):
    def set_aside(self, snapshots: Iterable[Snapshot], infer: Infer) -> dict[bytes, tuple[Span, ...] | str]:
        """By root: the spans, or why the snapshot could not be screened."""
        texts = {snapshot.root: [passage.titled for passage in snapshot.passages] for snapshot in snapshots}
        found = self.stretches((text for passages in texts.values() for text in passages), infer)
        spans: dict[bytes, tuple[Span, ...] | str] = {}
        for root, passages in texts.items():
            results = [found[text] for text in passages]
            failure = next((result for result in results if isinstance(result, str)), None)
            listed = ((at, result) for at, result in enumerate(results) if not isinstance(result, str))
            spans[root] = failure or tuple(Span(at, *stretch) for at, result in listed for stretch in result)
        return spans

    def stretches(self, texts: Iterable[str], infer: Infer) -> dict[str, list[tuple[int, int]] | str]:
        return {
            text: its if isinstance(its, str) else stretches(text, its) for text, its in self.tag(texts, infer).items()
        }


def _scored(
    parts: Sequence[tuple[Job, list[Token]]], answers: Mapping[bytes, TimedJudgment | str]
) -> list[Token] | str:
    scored: list[Token] = []
    for job, tokens in parts:
        if isinstance(answer := answers[job.key], str):
            return answer
        scores = answer.judgment.logprobs[1:-1]
        if any(map(math.isnan, scores)):
            return "the screen overflowed"
        scored += (token._replace(score=score) for token, score in zip(tokens, scores, strict=True))
    return scored
