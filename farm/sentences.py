"""Where sentences begin and end."""

import re
from collections.abc import Iterator

# A lower-case letter after a full stop more often follows an abbreviation than a sentence.
SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s++(?![a-z])|(?<=[.!?][\"”)])\s+|(?<=。)\s*|\n\s*")


def sentences(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for found in SENTENCE_BREAK.finditer(text):
        if text[start : found.start()].strip():
            yield start, found.start()
        start = found.end()
    if text[start:].strip():
        yield start, len(text)
