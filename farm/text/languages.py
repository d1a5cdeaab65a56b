"""Whether a text is in a language that a model was trained on."""

import re
import unicodedata
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any

ANY = "*"
# A short text fits many languages a little. In 3,672 English texts, English never fell under 0.05 of the likeliest.
_LEAST_SHARE = 0.02
SAMPLE_CHARACTERS = 600
# Text of which an eighth is these words needs no model to be known for English.
_ONLY_ENGLISH = frozenset(
    "the and that with this from have has were are been which their they what did does not would about there who how "  # noqa: SIM905
    "when its his she said".split()
)
_LETTERS = re.compile(r"[^\W\d_]+")
# Greek letters stand in English text as symbols, and a raised digit or a fraction counts as a letter.
_FAMILIAR_SCRIPTS = ("LATIN", "GREEK", "MICRO", "MODIFIER", "DIGIT")


def is_foreign(text: str, languages: Collection[str]) -> bool:
    """Only where that is beyond doubt, since names and figures belong to no language."""
    if ANY in languages:
        return False
    words = text[:SAMPLE_CHARACTERS].lower().split()
    if "en" in languages and 8 * sum(map(_ONLY_ENGLISH.__contains__, words)) >= len(words) > 0:
        return False
    likely = _likely_languages(text[:SAMPLE_CHARACTERS])
    return bool(likely) and likely.isdisjoint(languages)


def has_foreign_name(claim: str, evidence: str, languages: Collection[str]) -> bool:
    """A model of English alone can match a word in another script with itself, but not weigh it against another."""
    if claim.isascii() or set(languages) != {"en"}:
        return False
    words = ("".join(filter(_is_unfamiliar, word)) for word in _LETTERS.findall(claim))
    return any(word and word not in evidence for word in words)


def _is_unfamiliar(letter: str) -> bool:
    return not unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").startswith(_FAMILIAR_SCRIPTS)


# Every member asks about the same texts.
@lru_cache(maxsize=2**14)
def _likely_languages(text: str) -> frozenset[str]:
    ranked = _identifier().rank(text)
    return frozenset(language for language, share in ranked if share >= _LEAST_SHARE * ranked[0][1])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
