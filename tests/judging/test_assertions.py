"""What is left unchecked for a member without a head. The tagger is the real one."""

import pytest

from committee.events import Question
from committee.statements import Finding
from evidence_store.response import Response
from farm.judging.base import SeatQuestion
from tests.judging.test_grounding import classifier
from tests.judging.test_prompting import question
from tests.support.judging import assess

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


@pytest.fixture(scope="module")
def member(twins):
    return classifier(twins, languages=["*"])


def findings(member, text, **row):
    return [each.unreadable for each in assess(member, text, "E.", **row)]


@pytest.mark.parametrize("text", NO_CLAIMS + CLAIMS)
def test_only_what_asserts_nothing_is_unchecked_and_nothing_of_a_partial(member, text):
    assert findings(member, text) == [Finding.NO_CLAIM if text in NO_CLAIMS else None]
    assert findings(member, text, checks_all=True) == [None]


def test_a_member_abstains_from_a_split_that_is_not_its_own(member):
    uncut, whole = (question("E.", claim=text).case for text in ("Tea is hot. Ice is cold.", "Tea is not hot."))
    cases = uncut, *whole.in_sentences(Response(whole.text, ((0, 10), (11, 15))))
    found = member.assess([SeatQuestion(0, Question(case)) for case in cases])
    assert [each.unreadable for each in found] == [Finding.SPLIT] * 3


def test_sure_is_a_yes_only_after_a_question_that_yes_answers(member):
    assert findings(member, "Sure!", question="Can I get a refund?") == [None]
    assert findings(member, "Sure!", question="Can you tell me about refunds?") == [Finding.NO_CLAIM]
