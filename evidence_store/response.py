"""A text that is judged sentence by sentence, such as a model's answer to a question."""

from dataclasses import dataclass
from functools import cached_property

from evidence_store.hashing import digest

MAX_SENTENCES = 1024


@dataclass(frozen=True)
class Response:
    text: str
    sentences: tuple[tuple[int, int], ...]
    """The start and end of each, in code points."""
    question: str = ""
    """It helps to read the text, and is never evidence."""
    checks_all: bool = False
    """No sentence may be left unchecked, as in a merge's partial."""

    @cached_property
    def hash(self) -> bytes:
        return digest("astral/response", (self.text, self.sentences, self.question, self.checks_all))

    @cached_property
    def is_covered(self) -> bool:
        """Whether the sentences are in order and leave nothing out but spaces."""
        end = 0
        for start, stop in self.sentences:
            if not end <= start < stop <= len(self.text) or self.text[end:start].strip():
                return False
            end = stop
        return 0 < len(self.sentences) <= MAX_SENTENCES and not self.text[end:].strip()

    def sentence(self, position: int) -> str | None:
        return self.text[slice(*self.sentences[position])] if 0 <= position < len(self.sentences) else None
