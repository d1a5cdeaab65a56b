"""Words a sentence of an answer so that it can be judged alone.

What it leans on goes into the claim that a model weighs, and never into the evidence. So neither the question nor
another sentence can support it.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from farm.claims.splitting import CITATION, LIST_MARKER, Form, Sentence, split_answer

_SOURCE = (
    r"(?:(?:the|these|this|your) )?(?:(?:given|provided|above|retrieved|supplied|available|structured) ){0,2}"
    r"(?:passages?|context|documents?|documentation|texts?|sources?|data|information|article)"
    r"(?: \d{1,2}(?:(?:, and |, | and )\d{1,2})*)?(?: (?:provided|given|above))?"
    r"(?: in (?:the )?(?:given |provided )?(?:passages?|context|documents?)(?: \d{1,2})?)?"
)
# Words that only say where the answer got it from, or how it follows from what came before.
_ATTRIBUTION = re.compile(
    rf"^(?:(?:however|additionally|overall|therefore|furthermore|moreover|also|finally|meanwhile|so|note|answer"
    rf"|summary|in (?:addition|summary|conclusion|short))[,:] )*"
    rf"(?:(?:based on|according to|as (?:stated|mentioned|described|noted) in|as per|from|in) {_SOURCE}[,:] "
    rf"|{_SOURCE} (?:also )?(?:states?|says?|mentions?|notes?|suggests?|explains?|indicates?|adds?) that )?"
    rf"|,? (?:according to|as (?:stated|mentioned|described|noted) in) {_SOURCE}(?=[.!]?$)",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"^(?:#{1,6}|>+) |\*\*|(?<!\w)__(?=\w+ )|(?<=\w)__(?!\w)|`")
_LINK = re.compile(r"\[([^\[\]]+)\]\(([^()\s]+)\)")
_YES = r"yes|yeah|yep|correct|that(?:'s| is) (?:right|correct|true)|sure|of course|absolutely|certainly|definitely"
_NO = r"no|nope|not at all|not yet|unfortunately,? no|unfortunately not|i'm afraid not|certainly not|of course not"
_REPLY = re.compile(rf"(?:(?P<no>{_NO})|(?P<yes>{_YES}))(?:[,.!;:]+ ?| ?[-\u2013\u2014] |$)", re.IGNORECASE)
_AUXILIARY = r"is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|must|may"
_POLAR = re.compile(rf"({_AUXILIARY})(?:n't)? (.+?)\??", re.IGNORECASE)
_REQUEST = re.compile(
    r"(?:can|could|would|will) you (?:please |kindly )?(?:tell|explain|help|list|give|show|summar|descr)", re.IGNORECASE
)
_PERSON = re.compile(r"(?:i|you|we|it|he|she|they|there)\b", re.IGNORECASE)
_PRONOUN = re.compile(
    r"(?:[^,]{1,30}, |and |but )?(?:it(?!(?:'s| is) (?:\w+ ){1,3}(?:to|that)\b)|its|they|their|he|his|she|her|both"
    rf"|(?:this|that|these|those)(?= (?:{_AUXILIARY}|also|means|includes?|costs?|takes?|makes?|applies)\b))\b",
    re.IGNORECASE,
)
_ECHO = re.compile(rf"(?:\w+ (?:{_AUXILIARY})(?:'t|n't| ?not)?)?\W*", re.IGNORECASE)
_ABOUT_THE_ANSWER = re.compile(r"\b(?:here|passages?|documents?|following)\b", re.IGNORECASE)
# Up to so many words are a fragment, which means little without what leads to it.
_FRAGMENT_WORDS, _SHORT_ITEM_WORDS = 5, 8
_LONGEST_CONTEXT = 400


class Standalone(NamedTuple):
    text: str
    """What a model weighs."""
    joined: str | None = None
    """The same after what its pronoun refers to, which has to hold too. A model overlooks more in a long claim."""
    antecedent: int | None = None
    """The position of the sentence that it is joined to."""
    asserts: bool = False
    """Its form shows that it asserts something, whatever its words look like."""


@lru_cache(maxsize=1024)
def standalone(text: str, question: str) -> tuple[Standalone, ...]:
    """One for each sentence of the answer."""
    found: list[Standalone] = []
    sentences, question = split_answer(text), " ".join(question.split())[-_LONGEST_CONTEXT:]
    written = [text[each.start : each.end] for each in sentences]
    for at, sentence in enumerate(sentences):
        if sentence.form is Form.VERBATIM:
            found.append(Standalone(written[at], asserts=True))
        elif sentence.form is Form.TABLE_ROW:
            found.append(Standalone(_table_row(sentence.header, written[at]), asserts=True))
        else:
            found.append(_in_context(plain(written[at]), sentences[: at + 1], written, found, question))
    return tuple(found)


def plain(written: str) -> str:
    """Without its markup, its citations and the words that attribute it to the evidence."""
    text = " ".join(written.split())
    text = text[marker.end() :] if (marker := LIST_MARKER.match(text)) else text
    text = re.sub(rf" ?(?:{CITATION.pattern})", "", _LINK.sub(r"\1 (\2)", text), flags=re.IGNORECASE)
    bare = _ATTRIBUTION.sub("", text := _MARKUP.sub("", text).strip())
    return (text if bare == text else bare[:1].upper() + bare[1:]) or written


def _in_context(
    own: str, sentences: Sequence[Sentence], written: Sequence[str], before: Sequence[Standalone], question: str
) -> Standalone:
    at, words = len(before), len(own.split())
    # Only pleasantries, which are short and end in a flourish, may come between a question and its answer.
    is_first = all(len(each.split()) <= _FRAGMENT_WORDS and each.endswith(("!", ":")) for each in written[:at])
    is_first = is_first and not any(each.asserts for each in before)
    if (reply := _REPLY.match(own)) and is_first and (asked := _as_statement(question, is_denied=bool(reply["no"]))):
        # "It is" only says the same again.
        rest = "" if _ECHO.fullmatch(own, reply.end()) else own[reply.end() :]
        return Standalone(asked, f"{asked} {rest[:1].upper()}{rest[1:]}" if rest else None, asserts=True)
    lead = _lead_in(sentences, written) if sentences[-1].form is Form.ITEM else None
    if lead and words <= (_FRAGMENT_WORDS if _ABOUT_THE_ANSWER.search(lead) else _SHORT_ITEM_WORDS):
        return Standalone(f"{lead}: {own}", asserts=not own.endswith(":"))
    leans = _PRONOUN.match(own) is not None
    if question and is_first and sentences[-1].form is not Form.HEADING and (leans or words <= _FRAGMENT_WORDS):
        answered = f"{question} {own}" if question.endswith("?") else f"{question.rstrip('.:')}: {own}"
        return Standalone(own, answered) if leans else Standalone(answered)
    if leans and at and not written[at - 1].endswith(("!", ":")):
        antecedent = at - 1 if (earlier := before[-1].antecedent) is None else earlier
        if len(before[antecedent].text) <= _LONGEST_CONTEXT:
            return Standalone(own, f"{before[antecedent].text} {own}", antecedent)
    return Standalone(own)


def _as_statement(question: str, *, is_denied: bool) -> str | None:
    """Of a question that Yes or No answers. A classifier minds the order of the words less than it would a question."""
    last = re.split(r"(?<=[.!?]) ", question)[-1]
    if _REQUEST.match(last) or not (found := _POLAR.fullmatch(last)):
        return None
    auxiliary, rest = found[1].lower(), found[2]
    if subject := _PERSON.match(rest):
        denial = "not" if auxiliary == "can" else " not"
        rest = f"{subject[0]} {auxiliary}{denial * is_denied}{rest[subject.end() :]}"
    rest = re.sub(r"\b(?:my|our)\b", "your", re.sub(r"^(?:i|we) ", "you ", rest, flags=re.IGNORECASE))
    return f"It is not true that {rest}." if is_denied and not subject else f"{rest[:1].upper()}{rest[1:]}."


def _lead_in(sentences: Sequence[Sentence], written: Sequence[str]) -> str | None:
    """What opens the list that the last of these sentences is in."""
    for at in reversed(range(len(sentences) - 1)):
        lead = plain(written[at])
        if lead.endswith(":") or sentences[at].form is Form.HEADING:
            return lead.rstrip(":") if len(lead) <= _LONGEST_CONTEXT else None
        if sentences[at].form is not Form.ITEM:
            return None
    return None


def _table_row(header: str, written: str) -> str:
    line = [each for each in written.splitlines() if "|" in each or not header][-1:] or [written]
    names, cells = (
        [plain(cell) for cell in re.split(r"(?<!\\)\|", each.strip().strip("|"))] for each in (header, *line)
    )
    names += [""] * (len(cells) - len(names))
    pairs = ((name.strip(), cell.strip()) for name, cell in zip(names, cells, strict=False))
    return ", ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell) + "."
