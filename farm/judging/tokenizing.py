"""Text to token ids, such that users' text can never become a control token."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from farm.engines.base import ModelKind, Prompt

_USER_TEXT = "ASTRAL_USER_TEXT"


class Tokenizer:
    def __init__(self, folder: Path, kind: ModelKind) -> None:
        self._inner: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._kind = kind
        self._frames: dict[str, tuple[str, str, int, int]] = {}
        self._lost: dict[str, bool] = {}
        self._control = {
            token_id: token.content
            for token_id, token in self._inner.added_tokens_decoder.items()
            if len(token.content.strip()) > 1
        }
        # Some vocabularies need the unknown token for characters that they lack; others use it for control.
        if self._inner.unk_token_id in self._ids("\N{LINEAR B IDEOGRAM B240 WHEELED CHARIOT}"):
            self._control.pop(self._inner.unk_token_id, None)

    @property
    def max_length(self) -> int:
        return int(self._inner.model_max_length)

    @property
    def end_ids(self) -> tuple[int, ...]:
        return () if self._inner.eos_token_id is None else (self._inner.eos_token_id,)

    def count(self, text: str) -> int:
        return len(self._spelt_out(self._ids(text)))

    def decode(self, token_ids: Sequence[int]) -> str:
        return str(self._inner.decode(list(token_ids), skip_special_tokens=True))

    def spellings(self, word: str) -> tuple[int, ...]:
        """Every single token that spells the word, in any case, with or without a space before it."""
        word = word.casefold()
        candidates = (at for token, at in self._inner.get_vocab().items() if token.casefold().endswith(word))
        return tuple(sorted(at for at in candidates if self.decode([at]).lstrip(" ").casefold() == word))

    def instruction(self, system: str, text: str, reply_start: str) -> Prompt:
        if self._kind != "chat" or not self._inner.chat_template:
            cue = reply_start or ("Answer:" if self._kind == "chat" else "")
            return self._plain(f"{text}\n{cue}".rstrip())
        before, after, leading, trailing = self._frame(system)
        # The whole is tokenised at once, as in training: pieces can differ at their edges.
        ids = self._ids(before + text + after + reply_start)
        controls = [at for at, token_id in enumerate(ids) if token_id in self._control]
        start = controls[leading - 1] + 1 if leading else 0
        end = controls[-trailing] if trailing else len(ids)
        return Prompt((*ids[:start], *self._spelt_out(ids[start:end]), *ids[end:]))

    def pair(self, premise: str, hypothesis: str) -> Prompt:
        return self._plain(premise, hypothesis)

    def truncated(self, text: str, most_tokens: int) -> Prompt:
        *ids, last = self._plain(text).token_ids
        return Prompt((*ids[: most_tokens - 1], last))

    def loses(self, character: str) -> bool:
        """Whether the vocabulary has no spelling for it, so that the model cannot tell it from others."""
        if character not in self._lost:
            self._lost[character] = self._inner.unk_token_id in self._ids(character)
        return self._lost[character]

    def located(self, text: str, most_tokens: int) -> Iterator[tuple[Prompt, list[tuple[int, int]]]]:
        """The text as prompts for tagging, each with the characters that its tokens stand for."""
        inner = self._inner
        encoded = inner(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        # One token for one, so that the offsets hold.
        ids = [inner.unk_token_id if token_id in self._control else token_id for token_id in encoded["input_ids"]]
        for start in range(0, len(ids), most_tokens):
            part = slice(start, start + most_tokens)
            yield Prompt((inner.cls_token_id, *ids[part], inner.sep_token_id)), encoded["offset_mapping"][part]

    def _plain(self, *texts: str) -> Prompt:
        encoded = self._inner(*texts, return_special_tokens_mask=True, verbose=False)
        segments = encoded.get("token_type_ids") if self._kind == "nli" else None
        token_ids: list[int] = []
        segment_ids: list[int] = []
        for at, token_id in enumerate(encoded["input_ids"]):
            ids = [token_id] if encoded["special_tokens_mask"][at] else self._spelt_out([token_id])
            token_ids += ids
            if segments:
                segment_ids += [segments[at]] * len(ids)
        return Prompt(tuple(token_ids), tuple(segment_ids))

    def _frame(self, system: str) -> tuple[str, str, int, int]:
        """What the chat template puts before and after a user's text, and the control tokens in each."""
        if system not in self._frames:
            try:
                rendered = self._render(system=system, user=_USER_TEXT)
            except TemplateError:
                # Some templates refuse a system role.
                rendered = self._render(user=f"{system}\n\n{_USER_TEXT}")
            before, _, after = rendered.partition(_USER_TEXT)
            leading, trailing = (sum(i in self._control for i in self._ids(part)) for part in (before, after))
            self._frames[system] = before, after, leading, trailing
        return self._frames[system]

    def _render(self, **turns: str) -> str:
        messages = [{"role": role, "content": content} for role, content in turns.items()]
        return str(self._inner.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    def _ids(self, text: str) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=False, verbose=False))

    def _spelt_out(self, ids: Sequence[int]) -> list[int]:
        # `split_special_tokens` is not enough: a unigram vocabulary finds its control tokens regardless.
        spelt: list[int] = []
        for token_id in ids:
            if token_id in self._control:
                spelt += (piece for letter in self._control[token_id] for piece in self._ids(letter))
            else:
                spelt.append(token_id)
        return spelt
