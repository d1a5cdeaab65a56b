"""A local engine with its tokenizer, so that it takes prompts as text and answers in what the caller needs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from farm.engines.base import DeviceBudget, Engine, Generation, Judgment, ModelSpec, Prompt, Readout, Tagging, Text
from farm.engines.prompts.stretches import Token, stretches
from farm.engines.prompts.tokenizing import Tokenizer
from farm.engines.registry import REFERENCE, load_engine, model_folder
from farm.text.sentences import sentences

_MOST_TAGGED_TOKENS = 128
_SCRAP_CHARACTERS, _SCRAPS_A_PROMPT = 7, 64


class TextEngine:
    def __init__(self, spec: ModelSpec, engine: Engine, tokenizer: Tokenizer) -> None:
        self._spec, self._engine, self.tokenizer = spec, engine, tokenizer

    def run(self, texts: Sequence[Any], readout: Readout) -> list[Judgment]:
        """They are all `Text`, or under `Sentences` all `Reading`."""
        if isinstance(readout, Tagging):
            return self._tag([text.parts[0] for text in texts], readout)
        encoded = self.tokenizer.prompts(texts, self._spec.context, with_cuts=self._spec.engine == REFERENCE)
        prompts = self._after_thinking(encoded, texts) if self._spec.thinking_tokens else encoded
        answers = iter(self._engine.run([each for each in prompts if each], readout) if any(prompts) else ())
        # A thought that never ended leaves a judgment with neither probabilities nor text.
        return [self._read(each, next(answers), readout) if each else Judgment() for each in prompts]

    def _read(self, prompt: Prompt, judgment: Judgment, readout: Readout) -> Judgment:
        text = self.tokenizer.reply(judgment.reply_ids) if isinstance(readout, Generation) else None
        return judgment._replace(reply_ids=(), text=text, tokens=len(prompt.token_ids) + len(judgment.reply_ids))

    def _after_thinking(self, prompts: Sequence[Prompt], texts: Sequence[Text]) -> list[Prompt | None]:
        """Each prompt with its model's thought and the start of the reply, or None if the thought did not end."""
        tokenizer, thought = self.tokenizer, self.tokenizer.thought
        end = tokenizer.ids(thought.end)
        room = Generation(self._spec.thinking_tokens, tuple(end) if len(end) == 1 else tokenizer.end_ids)
        continued: list[Prompt | None] = []
        for prompt, text, judgment in zip(prompts, texts, self._engine.run(prompts, room), strict=True):
            written, mark, _ = tokenizer.written(judgment.reply_ids).partition(thought.end)
            has_ended = bool(mark) or (len(end) == 1 and len(judgment.reply_ids) < room.max_new_tokens)
            rest = written.rstrip() + thought.closing + (text.parts[2] if text.form == "instruction" else "")
            continued.append(Prompt((*prompt.token_ids, *tokenizer.ids(rest))) if has_ended else None)
        return continued

    def _tag(self, texts: Sequence[str], readout: Tagging) -> list[Judgment]:
        """Each sentence is tagged on its own, so that no surrounding text can dilute it."""
        spans = [list(_in_bulk(sentences(text))) for text in texts]
        distinct = list({text[start:end]: None for text, its in zip(texts, spans, strict=True) for start, end in its})
        located = dict(zip(distinct, self.tokenizer.located(distinct, _MOST_TAGGED_TOKENS), strict=True))
        prompts = [prompt for parts in located.values() for prompt, _ in parts]
        answers = iter(self._engine.run(prompts, readout) if prompts else ())
        scores = {sentence: [next(answers).logprobs[1:-1] for _ in parts] for sentence, parts in located.items()}
        judgments = []
        for text, its in zip(texts, spans, strict=True):
            every = [score for start, end in its for part in scores[text[start:end]] for score in part]
            top = math.nan if math.isnan(sum(every)) else max(every, default=math.inf)
            tokens = (
                Token(start + first, start + last, score, number + at == 0)
                for start, end in its
                for number, (_, offsets) in enumerate(located[text[start:end]])
                for at, ((first, last), score) in enumerate(zip(offsets, scores[text[start:end]][number], strict=True))
            )
            edges = tuple(edge for stretch in stretches(text, every, tokens) for edge in stretch)
            judgments.append(Judgment((top,), tokens=len(every), stretches=edges))
        return judgments


def text_engine(spec: ModelSpec, engine: Engine, folder: Path) -> TextEngine:
    return TextEngine(spec, engine, Tokenizer(folder, spec.kind, thinks=spec.thinking_tokens > 0))


def load_text_engine(spec: ModelSpec, budget: DeviceBudget) -> TextEngine:
    """In this process."""
    return text_engine(spec, load_engine(spec, budget), model_folder(spec))


def sentence_prompts(tokenizer: Tokenizer, text: str) -> Iterator[tuple[Prompt, list[Token]]]:
    """For training a tagger: each prompt with its tokens, which stand between its first id and its last."""
    spans = list(_in_bulk(sentences(text)))
    for (start, _), parts in zip(
        spans, tokenizer.located([text[a:b] for a, b in spans], _MOST_TAGGED_TOKENS), strict=True
    ):
        yield from ((prompt, [Token(start + a, start + b, 0, False) for a, b in offsets]) for prompt, offsets in parts)


def _in_bulk(spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """A run of scraps, such as a column of figures, is tagged as one text. Each alone would cost a prompt."""
    for is_scrap, group in groupby(spans, key=lambda span: span[1] - span[0] <= _SCRAP_CHARACTERS):
        run = list(group)
        for start in range(0, len(run), step := _SCRAPS_A_PROMPT if is_scrap else 1):
            yield run[start][0], run[min(start + step, len(run)) - 1][1]
