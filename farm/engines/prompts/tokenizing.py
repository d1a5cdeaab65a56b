"""Text to token ids, such that users' text can never become a control token."""

import json
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, cached_property, lru_cache
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from jinja2 import TemplateError
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from farm.engines.base import ModelKind, Prompt, Reading, Text
from farm.engines.prompts.replies import after_thought
from farm.errors import InputError

_USER_TEXT = "ASTRAL_USER_TEXT"
# Some templates write the day into the prompt, which would change its answer overnight.
_DAY = date(2025, 1, 1)
_TEMPLATE_SETTINGS = {
    "strftime_now": _DAY.strftime,
    "date_string": _DAY.strftime("%d %b %Y"),
    "reasoning_effort": "low",
}
# Every head was trained on these words.
_CHECKER = (
    "You are a strict fact checker. You compare an answer with documents, "
    "and notice every detail that they contradict or do not state."
)
_BEFORE_EVIDENCE, _BEFORE_ANSWER = "Documents:\n", "Answer to check against the documents:\n"
_TOKENIZER_FILES = ("tokenizer.json", "*.model", "vocab.*")
_OVERLAP_CHARACTERS, _EDGE_TOKENS = 64, 3
_FIELD = re.compile(r"\$(evidence|claim)(_json)?")


class Thought(NamedTuple):
    """How a chat model's thought begins, the mark that ends it, and what then leads to the answer."""

    opening: str
    end: str
    closing: str


_TAGGED = Thought("<think>\n", "</think>", "\n</think>\n\n")
_HARMONY = Thought("<|channel|>analysis<|message|>", "<|end|>", "<|end|><|start|>assistant<|channel|>final<|message|>")


class _Frame(NamedTuple):
    """What a chat template puts before and after a user's text, and the number of control tokens in each."""

    before: str
    after: str
    leading: int
    trailing: int


class _SavedTokenizer(PreTrainedTokenizerFast):
    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> dict[str, Any]:
        """So it reads its file once. Otherwise it also copies what it read, which takes longer than reading it."""
        return kwargs


def longest_input(folder: Path) -> int:
    """In tokens. This does not load the vocabulary, which takes seconds."""
    if not any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES):
        # transformers would make up an empty vocabulary.
        raise ValueError("it has no tokenizer")
    config = get_tokenizer_config(folder)
    return int(config.get("model_max_length", config.get("max_len")) or sys.maxsize)


class Tokenizer:
    def __init__(self, folder: Path, kind: ModelKind, *, thinks: bool = False) -> None:
        """With `thinks`, an instruction ends where the model's thought begins. Without, where its answer does."""
        # A model's own class in transformers may rebuild the tokenizer, and lose its normaliser.
        loader = _SavedTokenizer if (folder / "tokenizer.json").exists() else AutoTokenizer
        self._inner: Any = loader.from_pretrained(folder, trust_remote_code=False)
        if not self._inner.chat_template and (beside := folder / "chat_template.json").exists():
            self._inner.chat_template = json.loads(beside.read_bytes())["chat_template"]
        self._kind, self.thinks = kind, thinks
        self._has_segments = (
            kind == "nli" and json.loads((folder / "config.json").read_bytes()).get("type_vocab_size", 0) > 1
        )
        self._frame, self.loses, self._overhead = cache(self._make_frame), cache(self._loses), cache(self.size)
        # The answers to one question, and the sentences of one answer, come with the same evidence.
        self._divided, self._shared_ids = lru_cache(maxsize=512)(self._divide), lru_cache(maxsize=512)(self.ids)
        self._is_chat = kind == "chat" and bool(self._inner.chat_template)
        self._control = {
            token_id: token.content
            for token_id, token in self._inner.added_tokens_decoder.items()
            if len(token.content.strip()) > 1
        }
        # Some vocabularies need the unknown token for characters that they lack; others use it for control.
        if self._loses("\N{LINEAR B IDEOGRAM B240 WHEELED CHARIOT}"):
            self._control.pop(self._inner.unk_token_id, None)
        self._openings = frozenset(content.strip()[0] for content in self._control.values())
        self._controls = re.compile(
            "|".join(re.escape(each.strip()) for each in self._control.values()) or "(?!)", re.I
        )
        rendered = ""
        # A checker's template may take no plain turn of a user's.
        with suppress(TemplateError, TypeError):
            rendered = (
                self._render([{"role": "user", "content": _USER_TEXT}]).partition(_USER_TEXT)[2]
                if self._is_chat
                else ""
            )
        self.thought = _HARMONY if "<|channel|>" in self._control.values() else _TAGGED
        self.must_think = self._is_chat and (self.thought is _HARMONY or rendered.rstrip().endswith("<think>"))
        """Its template has no switch that turns thinking off."""

    @property
    def vocabulary(self) -> int:
        return len(self._inner)

    @property
    def end_ids(self) -> tuple[int, ...]:
        return () if self._inner.eos_token_id is None else (self._inner.eos_token_id,)

    def count(self, text: str) -> int:
        return len(self._spelt_out(self.ids(text)))

    def size(self, text: Text | Reading) -> int:
        return len((self.reading(text) if isinstance(text, Reading) else self.encode([text])[0]).token_ids)

    def surely_fits(self, text: Text | Reading, most_tokens: int) -> bool:
        """By its length alone, since no token is shorter than a byte."""
        empty: Text | Reading
        match text:
            case Reading():
                empty, own = Reading((), "?", ()), "".join(text.parts) + "    "
            case Text("instruction", (system, own, reply_start)):
                empty = Text("instruction", (system, "", reply_start))
            case Text("template", (template, *given)):
                empty, own = Text("template", (template, "", "")), "".join(given) * 2
            case _:
                empty, own = Text(text.form, (" ",) * len(text.parts)), "  ".join(text.parts)
        size = len(own) if own.isascii() else max(len(normalize("NFKC", own).encode()), len(own.encode()))
        # A control token that is spelt out can take two for each letter.
        return self._overhead(empty) + 2 + size * (1 + self._spells_control(own)) <= most_tokens

    def decode(self, token_ids: Sequence[int]) -> str:
        return str(self._inner.decode(list(token_ids), skip_special_tokens=True))

    def written(self, token_ids: Sequence[int]) -> str:
        return str(self._inner.decode(list(token_ids), skip_special_tokens=False))

    def reply(self, token_ids: Sequence[int]) -> str | None:
        """What follows any thought. None if the thought never ends."""
        if "think>" not in (written := self.written(token_ids)):
            return self.decode(token_ids)
        return None if (answer := after_thought(written)) is None else self._controls.sub("", answer)

    def spellings(self, word: str) -> tuple[int, ...]:
        """Every single token that spells the word, in any case, with or without a space before it."""
        word = word.casefold()
        candidates = (at for token, at in self._inner.get_vocab().items() if token.casefold().endswith(word))
        return tuple(sorted(at for at in candidates if self.decode([at]).lstrip(" ").casefold() == word))

    def encode(self, texts: Sequence[Text], most_tokens: int | None = None) -> list[Prompt]:
        """A whole text is cut to `most_tokens`. No other form is ever cut."""
        prompts: list[Prompt] = []
        for form, alike in groupby(texts, key=lambda text: text.form):
            if form == "instruction":
                prompts += self._instructions(list(alike))
            elif form == "template":
                prompts += self._templates([text.parts for text in alike])
            else:
                plain = self._plain([text.parts for text in alike])
                prompts += (_cut(each, most_tokens) for each in plain) if form == "whole" and most_tokens else plain
        return prompts

    def prompts(self, asked: Sequence[Any], most_tokens: int | None = None, *, with_cuts: bool) -> list[Prompt]:
        """They are all `Text`, or all `Reading`. Only the `torch` engine has a use for a text's cuts."""
        if isinstance(asked[0], Reading):
            return list(map(self.reading, asked))
        pairs = zip(self.encode(asked, most_tokens), asked, strict=True)
        return [prompt._replace(cuts=self._cuts(text)) if with_cuts else prompt for prompt, text in pairs]

    def _cuts(self, text: Text) -> tuple[int, ...]:
        """After the system message, and after the evidence. A part's last token may join with what follows it."""
        if not (self._is_chat and text.form == "instruction"):
            return ()
        before = self._frame(text.parts[0]).before
        starts = before, before + text.parts[1][: text.shared]
        return tuple(max(0, len(self._shared_ids(each)) - 1) for each in starts)

    def reading(self, reading: Reading) -> Prompt:
        """Its parts are tokenised apart, so that each has the same tokens whatever stands beside it."""
        (opening, between, closing), question = self._reading_frame, reading.question
        if self._kind == "nli":
            lead = f" Question: {question}" if question else ""
        else:
            lead = "\n\n" + (f"Question: {question}\n\n" if question else "") + _BEFORE_ANSWER
        (evidence, segments), (answer, sentences) = self._divided(reading.evidence), self._divided(reading.answer)
        parts = opening, evidence, self._divided((lead,))[0] + between, answer + closing
        cuts = tuple(accumulate(map(len, parts[:3])))
        return Prompt(
            sum(parts, ()),
            (0,) * cuts[2] + (1,) * len(parts[3]) if self._has_segments else (),
            cuts,
            segments=tuple(cuts[0] + at for at in segments),
            sentences=tuple(cuts[2] + at for at in sentences),
        )

    @cached_property
    def _reading_frame(self) -> tuple[tuple[int, ...], ...]:
        """The tokens before the evidence, before the answer, and after it. An encoder reads the two as a pair."""
        if self._kind == "nli":
            pair = self._inner("a", "b", return_special_tokens_mask=True)
            runs = groupby(zip(pair["input_ids"], pair["special_tokens_mask"], strict=True), key=lambda it: it[1])
            added = [tuple(token for token, _ in run) for is_added, run in runs if is_added]
            if len(added) != 3:
                raise InputError("a head needs an encoder whose tokenizer marks the start, middle and end of a pair")
            return tuple(added)
        # Without this mark, SmolLM3's template would put a page of its own before the message.
        system = _CHECKER + " /system_override" * ("/system_override" in str(self._inner.chat_template))
        before = self._frame(system).before if self._is_chat else f"{self._inner.bos_token or ''}{_CHECKER}\n\n"
        return tuple(self.ids(before + _BEFORE_EVIDENCE)), (), ()

    def _divide(self, parts: tuple[str, ...]) -> tuple[tuple[int, ...], list[int]]:
        """The tokens of a user's text, and the edges of its parts. A token belongs to the part in which it begins."""
        encoded = self._backend().encode("".join(parts), add_special_tokens=False)
        ids, starts = encoded.ids, [start for start, _ in encoded.offsets]
        if not self._control.keys().isdisjoint(ids):
            spelt = [self._spelt_out([each]) for each in ids]
            ids = [each for pieces in spelt for each in pieces]
            starts = [start for start, pieces in zip(starts, spelt, strict=True) for _ in pieces]
        return tuple(ids), [0, *(bisect_left(starts, end) for end in accumulate(map(len, parts)))]

    def chat_as_template(self, messages: Sequence[Mapping[str, str]], arguments: Mapping[str, Any]) -> str:
        """The chat template's own text around $evidence and $claim. Where it writes one as JSON, that is marked."""

        def marked(value: Any) -> Any:
            return json.loads(_FIELD.sub(r'ASTRAL_\1\\"', json.dumps(value)))

        rendered = self._render(marked(messages), **marked(arguments))
        return re.sub(
            r'ASTRAL_(evidence|claim)(\\)?"', lambda found: f"${found[1]}{'_json' if found[2] else ''}", rendered
        )

    def located(self, texts: Sequence[str], most_tokens: int) -> Iterator[list[tuple[Prompt, list[tuple[int, int]]]]]:
        """Each text as prompts for tagging, with the characters that their tokens stand for."""
        first, last, unknown = self._inner.cls_token_id, self._inner.sep_token_id, self._inner.unk_token_id
        for encoded in self._backend().encode_batch(list(texts), add_special_tokens=False):
            ids, offsets = encoded.ids, encoded.offsets
            if not self._control.keys().isdisjoint(ids):
                # One token for one, so that the offsets hold.
                ids = [unknown if token_id in self._control else token_id for token_id in ids]
            parts = (slice(start, start + most_tokens) for start in range(0, len(ids), most_tokens))
            yield [(Prompt((first, *ids[part], last)), offsets[part]) for part in parts]

    def ids(self, text: str) -> list[int]:
        """Control tokens in it stay what they are, so it is not for users' text."""
        if not self._inner.is_fast:
            return list(self._inner(text, add_special_tokens=False, verbose=False)["input_ids"])
        return list(self._backend().encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def _instructions(self, asked: Sequence[Text]) -> list[Prompt]:
        if not self._is_chat:
            default = "Answer:" if self._kind == "chat" else ""
            return self._plain([(f"{it.parts[1]}\n{it.parts[2] or default}".rstrip(),) for it in asked])
        prompts = []
        for each in asked:
            system, text, reply_start = each.parts
            frame = self._frame(system)
            rest = text[each.shared :] + frame.after + ("" if self.thinks else reply_start)
            ids = self._joined(frame.before + text[: each.shared], rest)
            if self._may_hold_control(text):
                controls = [at for at, token_id in enumerate(ids) if token_id in self._control]
                start = controls[frame.leading - 1] + 1 if frame.leading else 0
                end = controls[-frame.trailing] if frame.trailing else len(ids)
                ids = [*ids[:start], *self._spelt_out(ids[start:end]), *ids[end:]]
            prompts.append(Prompt(tuple(ids)))
        return prompts

    def _joined(self, shared: str, rest: str) -> list[int]:
        """The ids of the whole text, with its shared start tokenised only once.

        Pieces can differ from the whole at their edges, so they overlap, and are joined only where they agree.
        """
        overlap = shared[-_OVERLAP_CHARACTERS:]
        start, seam, end = self._shared_ids(shared), self._shared_ids(overlap), self.ids(overlap + rest)
        kept = len(seam) - _EDGE_TOKENS
        if (
            kept > _EDGE_TOKENS
            and start[-2 * _EDGE_TOKENS :] == seam[-2 * _EDGE_TOKENS :]
            and end[:kept] == seam[:kept]
        ):
            return start[:-_EDGE_TOKENS] + end[kept:]
        return self.ids(shared + rest)

    def _templates(self, asked: Sequence[Sequence[str]]) -> Iterator[Prompt]:
        """A template's own control tokens stay. A chat's has them all, and to any other the tokenizer adds its own."""
        for template, evidence, claim in asked:
            values = {"evidence": evidence, "claim": claim}

            def filled(field: re.Match[str], values: dict[str, str] = values) -> str:
                text = json.dumps(values[field[1]], ensure_ascii=False)[1:-1] if field[2] else values[field[1]]
                # Broken up, a control token is only text.
                text = normal if self._spells_control(normal := normalize("NFKC", text)) else text
                return self._controls.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

            text = _FIELD.sub(filled, template.replace("$eos", self._inner.eos_token or ""))
            yield Prompt(tuple(self._inner.encode(text, add_special_tokens=not self._is_chat, verbose=False)))

    def _plain(self, asked: Sequence[Sequence[str]]) -> list[Prompt]:
        columns = (list(column) for column in zip(*asked, strict=True))
        encoded = self._inner(
            *columns, return_special_tokens_mask=True, return_token_type_ids=self._has_segments, verbose=False
        )
        prompts = []
        all_segments = encoded.get("token_type_ids")
        for at, (ids, is_added) in enumerate(zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True)):
            segments = all_segments[at] if all_segments else ()
            if any(map(self._may_hold_control, asked[at])):
                spelt = [
                    [each] if added else self._spelt_out([each]) for each, added in zip(ids, is_added, strict=True)
                ]
                ids = [each for pieces in spelt for each in pieces]
                segments = [segment for segment, pieces in zip(segments, spelt, strict=False) for _ in pieces]
            prompts.append(Prompt(tuple(ids), tuple(segments)))
        return prompts

    def _may_hold_control(self, text: str) -> bool:
        """A tokenizer's normaliser can turn other characters into those of a control token."""
        return not text.isascii() or any(opening in text for opening in self._openings)

    def _spells_control(self, text: str) -> bool:
        return any(opening in text for opening in self._openings) and self._controls.search(text) is not None

    def _make_frame(self, system: str) -> _Frame:
        try:
            rendered = self._render([{"role": "system", "content": system}, {"role": "user", "content": _USER_TEXT}])
        except TemplateError:
            # Some templates refuse a system role.
            rendered = self._render([{"role": "user", "content": f"{system}\n\n{_USER_TEXT}"}])
        before, _, after = rendered.partition(_USER_TEXT)
        if (self.thinks or self.must_think) and not after.rstrip().endswith("<think>"):
            after += self.thought.opening
        if self.must_think and not self.thinks:
            after += self.thought.closing
        return _Frame(before, after, *(sum(i in self._control for i in self.ids(part)) for part in (before, after)))

    def _render(self, messages: Sequence[Mapping[str, str]], **arguments: Any) -> str:
        switches = dict.fromkeys(("enable_thinking", "thinking", "think"), self.thinks)
        settings = {"tokenize": False, "add_generation_prompt": True, **_TEMPLATE_SETTINGS, **switches, **arguments}
        return str(self._inner.apply_chat_template(messages, **settings))

    def _loses(self, character: str) -> bool:
        """Whether the vocabulary has no spelling for it, so that the model cannot tell it from others."""
        return self._inner.unk_token_id in self.ids(character)

    def _backend(self) -> Any:
        backend = self._inner.backend_tokenizer
        if backend.truncation or backend.padding:
            backend.no_truncation()
            backend.no_padding()
        return backend

    def _spelt_out(self, ids: Sequence[int]) -> list[int]:
        if self._control.keys().isdisjoint(ids):
            return list(ids)
        # `split_special_tokens` is not enough: a unigram vocabulary finds its control tokens regardless.
        spelt: list[int] = []
        for token_id in ids:
            if token_id in self._control:
                spelt += (piece for letter in self._control[token_id] for piece in self.ids(letter))
            else:
                spelt.append(token_id)
        return spelt


def _cut(prompt: Prompt, most_tokens: int) -> Prompt:
    *ids, last = prompt.token_ids
    return Prompt((*ids[: most_tokens - 1], last))
