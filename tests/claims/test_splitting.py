"""How an answer is cut into sentences, and how each is worded to stand alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence_store.response import Response
from farm.claims.splitting import spans_of
from farm.judging.standalone import standalone

TABLE = "| Plan | Price |\n|---|---|\n| Team | $10. Billed monthly |"


@pytest.mark.parametrize(
    ("joint", "sentences"),
    [
        (" ", ["Dr. Smith joined the U.S. Senate in 1999.", "He earned $3.5 million, e.g. from books.", "Why?"]),
        (" ", ["See v2.1.3 at https://example.org/a.html for more.", "Call `a. B()` now."]),
        ("\n", ["Steps:", "1. Open it.", "2. Close it.", "- Done", "a) Really"]),
        ("\r\n", ["Steps:", "1. Open it.", "2. Close it."]),
        ("\n", [TABLE, "| Pro | $20 |"]),
        ("\n\n", ["Run this:", "```sh\nmake all. Then\n\nexit\n```", "Done."]),
        ("\n", ["It gave:", '{\n "a": "One. Two.",\n "b": [1.5, 2]\n}', "That is all."]),
        (" ", ["It is free. [1]", "It is fast (Passage 2)."]),
        (" ", ["A refund takes up to seven working days to arrive at the\nbank of the customer.", "Really."]),
        ("", ["图书馆星期一闭馆。", "星期二开放。"]),
        (" ", ["👍 It works.", "So does this 𝒳."]),
    ],
)
def test_abbreviations_lists_tables_code_and_json_survive(joint, sentences):
    text = f" {joint.join(sentences)}\n"
    assert [text[start:end] for start, end in spans_of(text)] == sentences


PIECES = [
    "Word",
    "it",
    ". ",
    "? ",
    "\n",
    "\r\n",
    "\r",
    " ",
    "\t",
    "- ",
    "1. ",
    "|",
    "|---|",
    "```",
    "`",
    "{",
    "}",
    "[1]",
]


@given(
    st.lists(st.sampled_from([*PIECES, '"a"', "\x00", "\x85", "\u2028", "\xa0", "。", "# ", "> ", "Yes"]), max_size=40)
)
def test_the_sentences_of_any_text_cover_it_and_each_has_a_wording(pieces):
    if (text := "".join(pieces)).strip():
        assert Response(text, spans_of(text)).is_covered
        assert [bool(each.text) for each in standalone(text, "Is it?")] == [True] * len(spans_of(text))


@pytest.mark.parametrize(
    ("question", "answer", "worded"),
    [
        ("Can I export to PDF?", "Yes.", [("You can export to PDF.", None)]),
        ("Can I bring my dog?", "No.", [("You cannot bring your dog.", None)]),
        ("Is SSO free?", "No, it isn't.", [("It is not true that SSO free.", None)]),
        ("Is SSO free?", "Yes, for a year.", [("SSO free.", "SSO free. For a year.")]),
        ("Where is it?", "In Leeds.", [("Where is it? In Leeds.", None)]),
        (
            "",
            "Acme is a firm. It is old. It sells tea.",
            [None, ("It is old.", "Acme is a firm. It is old."), ("It sells tea.", "Acme is a firm. It sells tea.")],
        ),
        ("", "The Team plan includes:\n- **SSO** [2]", [None, ("The Team plan includes: SSO", None)]),
        ("", TABLE, [("Plan: Team, Price: $10. Billed monthly.", None)]),
        ("", "Based on the given passages, tea is hot.", [("Tea is hot.", None)]),
        ("", "According to the minister, tea is hot.", [("According to the minister, tea is hot.", None)]),
    ],
)
def test_a_sentence_is_worded_with_what_it_leans_on(question, answer, worded):
    for found, wanted in zip(standalone(answer, question), worded, strict=True):
        assert wanted in (None, found[:2])
