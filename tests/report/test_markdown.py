"""An answer's Markdown, as the tree that the page draws."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.report.markdown import markdown_tree

TAGS = {"p", "h5", "ul", "ol", "li", "small", "blockquote", "pre", "div", "code", "strong", "em", "s", "br", "hr"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
PIECES = ["*", "**", "`", "```", "\n", "\r\n", "\t", "  ", "- ", "1. ", "> ", "# ", "|", "|-|", "_", "~~", "\\", "---"]
PIECES += ["a", "7", "𝒳", "[a](b)", "<b>", "&amp;", "\0"]


def shown(text, nodes):
    for first, *rest in nodes:
        if isinstance(first, int):
            yield text[first : rest[0]]
        else:
            assert first in TAGS
            yield from shown(text, rest)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_every_letter_and_digit_is_shown_once_and_in_order(text):
    if (tree := markdown_tree(text)) is not None:
        assert list(filter(str.isalnum, "".join(shown(text, tree)))) == list(filter(str.isalnum, text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is 2*3*4.", "It is 2*3*4."),
        (">90% agree.\n- > 5 mg", ">90% agree.> 5 mg"),
        ("> Quoted", "Quoted"),
        ("| a | b |\r\n|---|---|\r\n| `c` | **d** |", "abcd"),
        ("- one\n  ```sh\n  ls -l\n  ```", "oneshls -l"),
    ],
)
def test_only_the_markup_is_left_out(text, expected):
    assert "".join(shown(text, markdown_tree(text))) == expected


def test_a_table_with_a_spare_cell_is_shown_as_it_was_typed():
    assert markdown_tree("| a |\n|---|\n| b | hidden |") is None
