"""How an answer is cut into sentences."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence_store.response import Response
from farm.text.splitting import end_of_thought, spans_of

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
        (" ", ["It holds approx. 3 l and lifts max. 40 kg (p. 4).", "See fig. 2, incl. VAT.", "It is No. 5."]),
        (" ", ["Pack these: 1. a map, 2. Two torches and 3. A rope.", "Then leave."]),
        (" ", ["1. Open it.", "2. Close it.", "3. Leave."]),
        (" ", ["The score was 1.", "Nobody minded.", "20 fans came.", "iPhones were banned."]),
        ("\n", ["Steps: 1. Open it.", "2. Close it."]),
        (" ", ["It closed in 2021.", "August was hot."]),
        ("\n\n", ["It may be red. Or not.</think>", "It is blue."]),
        (" ", ["it is red.", "it is old."]),
        (" ", ["The lid weighs 3 oz. and fits.", "Es ist am 24. Dezember zu, z. B. Montags."]),
        ("\n\n", ["<think>\nIt may be red. Or not.\n</think>", "It is blue.", "It is new."]),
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
    st.lists(
        st.sampled_from([*PIECES, '"a"', "\x00", "\x85", "\u2028", "\xa0", "。", "# ", "> ", "<think>", "</think>"]),
        max_size=40,
    )
)
def test_the_sentences_of_any_text_cover_it(pieces):
    if (text := "".join(pieces)).strip():
        assert Response(text, spans_of(text)).is_covered


@pytest.mark.parametrize(
    "text", ["<think>Unfinished. It is red.", "It is red. <think>Or blue.</think> Done.", "<think>Only this.</think>"]
)
def test_only_a_finished_thought_before_an_answer_is_one(text):
    assert end_of_thought(text) == 0
