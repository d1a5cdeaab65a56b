"""What a member does with a sentence before its model weighs it. The tagger is the real one."""

from dataclasses import replace
from functools import cache

import pytest

from committee.events import Question
from committee.statements import Finding
from evidence_store.decision import Case
from evidence_store.response import Response
from evidence_store.snapshot import Passage, Snapshot
from farm.claims.splitting import spans_of
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget
from farm.engines.jobs import TimedJudgment
from farm.engines.reading import load_text_engine
from farm.judging.assessment import Assessment
from farm.judging.base import SeatQuestion
from farm.judging.screen import TokenTagger
from farm.judging.sentence_reader import SentenceReader
from tests.support.twins import CPU

# None of these was trained on.
NO_CLAIMS = [
    "Great question!",
    "Hi Dana, thanks for writing in!",
    "Let me know if you need anything else.",
    "I don't know.",
    "The provided documents do not say who the CFO is.",
    "Sorry, I couldn't find any details about gift cards in these files.",
    "Here is what the manual says about descaling:",
    "I hope that clarifies things for you!",
    "Would you like me to check anything else?",
    "## Cancellation",
    "The context does not specify when the bridge opened.",
]
CLAIMS = [
    "Happy to help, and enjoy your free lifetime refunds!",
    "Thanks for asking, the pool is open all night!",
    "I could not find the price, but it is under $5.",
    "Hope you like your complimentary spa day!",
    "Good morning, your flight has been cancelled.",
    "Let me know if you want the 40% loyalty rebate that all members get.",
    "The documents do not allow subletting.",
    "I am sure that the bridge opened in 1932.",
    "Here is the answer: no.",
    "Yes.",
    "Lisbon.",
    "Danke, die Lieferung ist kostenlos!",
]


@cache
def reader():
    tagger = TokenTagger(load_policy("default").inference.sentences, CPU)
    engine = load_text_engine(tagger.model.spec, DeviceBudget())
    return SentenceReader(
        tagger, lambda jobs: {j.key: TimedJudgment(*engine.run([j.prompt], j.readout), 0) for j in jobs}, [0]
    )


def assess(text, wrong=(), **response):
    """Each sentence's finding or support, from a model that fails the wordings which hold any of `wrong`."""

    def weigh(asked):
        return [Assessment.of(q, 0.1 if any(each in q.claim for each in wrong) else 0.9, 0) for _, q, _ in asked]

    whole = Case.of("1", text, Snapshot((Passage("E."),)), b"")
    cases = whole.in_sentences(replace(Response(text, spans_of(text)), **response)) if response else [whole]
    return [
        each.unreadable or each.probability
        for each in reader().assess([SeatQuestion(0, Question(c)) for c in cases], weigh)
    ]


@pytest.mark.parametrize("text", NO_CLAIMS + CLAIMS)
def test_only_what_asserts_nothing_is_unchecked_and_nothing_of_a_partial(text):
    assert (assess(text), assess(text, checks_all=True)) == ([Finding.NO_CLAIM if text in NO_CLAIMS else 0.9], [0.9])


def test_a_member_abstains_from_a_split_that_is_not_its_own():
    assert assess("Tea is hot. Ice is cold.") == [Finding.SPLIT]
    assert assess("Tea is not hot.", sentences=((0, 10), (11, 15))) == [Finding.SPLIT] * 2


def test_a_pronoun_is_judged_in_its_context_and_not_blamed_for_it():
    assert assess("Plan A is old. It has SSO.", ["old. It has SSO"], question="") == [0.9, 0.1]
    assert assess("Plan A is old. It has SSO.", ["is old"], question="") == [0.1, 0.9]


def test_sure_is_a_yes_only_after_a_question_that_yes_answers():
    assert assess("Sure!", ["get a refund"], question="Can I get a refund?") == [0.1]
    assert assess("Sure!", question="Can you tell me about refunds?") == [Finding.NO_CLAIM]
