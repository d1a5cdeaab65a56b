"""What a gold label means. None is ever guessed."""

import re
from collections.abc import Collection
from unicodedata import normalize

_SUPPORTED = (
    "supported, supports, support, true, yes, 1, entailment, entailed, entails, faithful, factual, consistent, "
    "grounded, attributable, correct, verified"
)
_UNSUPPORTED = (
    "unsupported, not supported, partially supported, refuted, refutes, refute, false, no, 0, contradiction, "
    "contradict, contradicts, contradicted, contradictory, neutral, not entailment, non entailment, nei, "
    "not enough, not enough info, not enough information, not enough evidence, noinfo, disputed, mixture, unproven, "
    "conflicting evidence/cherrypicking, contradict/support, hallucinated, hallucination, unfaithful, not faithful, "
    "inconsistent, ungrounded, not grounded, not attributable, incorrect"
)
_KNOWN = dict.fromkeys(_SUPPORTED.split(", "), True) | dict.fromkeys(_UNSUPPORTED.split(", "), False)
# Hugging Face's test splits have -1.
_NO_LABEL = {"", "1-", "nan", "null", "none", "na", "n/a", "<na>", "#n/a"}


def label_key(label: str) -> str:
    """One spelling, whatever the case, the separators or the type of a number."""
    key = re.sub(r"(?<=\d)[.,]0+$", "", normalize("NFKC", label).casefold().strip().rstrip("."))
    return f"{key[1:]}-" if re.fullmatch(r"[-−]\d+", key) else " ".join(re.split(r"[\s_-]+", key))


def is_label(label: str | None) -> bool:
    return label is not None and label_key(label) not in _NO_LABEL


def meaning_of(label: str, supported: Collection[str] = ()) -> bool | None:
    """Whether it means supported, or None if it is unknown. Labels that the user names are the only supported ones."""
    return label_key(label) in map(label_key, supported) if supported else _KNOWN.get(label_key(label))


def gold_label(label: str | None, supported: Collection[str]) -> bool | None:
    return meaning_of(label or "", supported) if is_label(label) else None
