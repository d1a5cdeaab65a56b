"""Which sentences assert nothing. A head says so by itself, and for any other member a small tagger does."""

import re
from collections.abc import Iterable

from evidence_store.decision import Case
from farm.text.languages import is_foreign

# The longest that is ever left unchecked, since neither the heads nor the tagger learnt from anything longer.
_LONGEST_UNCHECKED = 300
# A heading, a lead-in, a question, an exclamation, or a word about the conversation or its sources.
_CONVERSATIONAL = re.compile(
    r"^#|[:?!,*]$|\b(?:i|me|my|let|here|below|follow\w*|hi|hello|hey|dear|good|greetings|welcome|thanks?|sure|certainly"
    r"|course|absolutely|ok|okay|alright|understood|noted|got it|problem|worries|happy|glad|sorry|apolog\w+|appreciate"
    r"|hope\w*|feel free|hesitate|question|answer|help\w*|moment|have a|take care|cheers|bye|goodbye|regards|that.s all"
    r"|information|mention\w*|document\w*|context|passages?|sources?|text|article|material|provided|unable|unclear)\b",
    re.IGNORECASE,
)
_REPLY = re.compile(
    r"\W*(?:yes|no|nope|correct|sure|of course|absolutely|certainly|definitely)\b(?! problem| worries)", re.I
)
_POLAR = re.compile(
    r"(?:^|[.!?] )(?:is|are|was|were|do|does|did|has|have|can|could|will|would|should|must|may)\b", re.I
)
_REQUEST = re.compile(r"you (?:please |kindly )?(?:tell|explain|help|list|give|show|summar|descr)", re.I)


def may_go_unchecked(case: Case) -> bool:
    return len(case.decision.claim.strip()) <= _LONGEST_UNCHECKED and not (case.response and case.response.checks_all)


def to_tag(cases: Iterable[Case]) -> Iterable[Case]:
    """The tagger does not see the question, so a reply to one is checked."""
    for case in filter(may_go_unchecked, cases):
        text, question = case.decision.claim.strip(), case.response.question if case.response else ""
        answers = _REPLY.match(text) and _POLAR.search(question) and not _REQUEST.search(question)
        if may_assert_nothing(text) and not answers:
            yield case


def may_assert_nothing(text: str) -> bool:
    """The tagger knows English prose alone. All other text is checked."""
    return bool(_CONVERSATIONAL.search(text)) and text[0] not in "`|{[" and not is_foreign(text, ["en"])
