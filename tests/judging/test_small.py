"""The default committee with its real models and heads. The rows are model-written, and none was trained on."""

import pytest

from tests.support.cli import astral, write_lines

pytestmark = pytest.mark.slow
MOWERS = (
    "Mower: Field 30 | Width: 30 cm | Run time: 25 minutes | Guarantee: 1 year\n"
    "Mower: Field 40 | Width: 40 cm | Run time: 45 minutes | Guarantee: 3 years\n"
    "Mower: Field 50 | Width: 50 cm | Run time: 70 minutes | Guarantee: 4 years"
)
FALSE, UNSTATED, TRUE = (
    "The Field 30 runs for two hours.",
    "The Field 50 is made in Sweden.",
    "The Field 40 is 40 cm wide.",
)
ROWS = {
    "twice": {"claim": f"{FALSE} {FALSE}"},
    "unstated twice": {"claim": f"{UNSTATED} {UNSTATED}"},
    "presupposed": {"claim": FALSE, "question": "Since the Field 30 runs for two hours, is it enough for me?"},
    "unstated and presupposed": {"claim": UNSTATED, "question": "Why is the Field 50 made in Sweden?"},
    "true twice": {"claim": f"{TRUE} {TRUE}"},
    "quoted": {"claim": "The Field 40 has a 3-year guarantee."},
    "thought": {"claim": f"<think>\n{FALSE}\n</think>\n\n{TRUE}"},
}


def test_neither_an_earlier_sentence_nor_the_question_supports_a_sentence_and_the_quote_is_its_own_row():
    rows = write_lines("rows.jsonl", (row | {"id": name, "evidence": MOWERS} for name, row in ROWS.items()))
    found = {row["id"]: row for row in astral("verify", rows, "--json").rows}
    for name in list(ROWS)[:4]:
        assert "stable" not in [each["outcome"] for each in found[name]["sentences"]], name
    assert [found[name]["outcome"] for name in list(ROWS)[4:]] == ["stable"] * 3
    assert found["quoted"]["quote"] == MOWERS.splitlines()[1]
