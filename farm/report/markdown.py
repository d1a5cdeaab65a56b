"""An answer's Markdown as a tree of a few harmless tags, whose leaves are places in the answer's own text.

The page never parses HTML, and it can mark a sentence wherever it lies. Links, images and HTML stay as they were
typed, since the members judged all of those characters and a reviewer has to see them too.
"""

import re
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_MAY_BE_MARKDOWN = re.compile(r"[*`|]|~~|(?<!\w)_|^\s*(?:[-+>#=]|\d+[.)]\s)", re.MULTILINE)
# Without its stars, 2*3*4 would be another number.
_ARITHMETIC = re.compile(r"[0-9A-Za-z]\*+[0-9A-Za-z]")
# As a quotation, >90% would lose its sign.
_MORE_THAN = re.compile(r"(?:^|[-+*.)])[ \t]*>[ \t]*[-+=.$€£]?\d", re.MULTILINE)
_LONGEST = 50_000


class _Hidden(Exception):
    """Rendering would hide a letter or a digit, as it does with a table's spare cells."""


def markdown_tree(text: str) -> list[Any] | None:
    """None for a text that is best shown as it is. A node is a tag and its children, and a leaf a start and an end."""
    if len(text) > _LONGEST or not _MAY_BE_MARKDOWN.search(text):
        return None
    cursor = _Cursor(text)
    try:
        parser = _parser(not _ARITHMETIC.search(text), not _MORE_THAN.search(text))
        tree = _children(SyntaxTreeNode(parser.parse(text)), cursor)
        cursor.skip_to(len(text))
    except (_Hidden, RecursionError):
        return None
    return tree


@cache
def _parser(has_emphasis: bool, has_quotations: bool) -> MarkdownIt:
    blocks = ["heading", "list", "fence", "table", "hr", *["blockquote"] * has_quotations]
    return MarkdownIt("zero").enable([*blocks, "newline", "backticks", "strikethrough", *["emphasis"] * has_emphasis])


class _Cursor:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def leaf(self, content: str) -> list[int]:
        self.skip_to(start := self._text.find(content, self._at))
        self._at += len(content)
        return [start, self._at]

    def skip_to(self, place: int) -> None:
        if place < 0 or any(map(str.isalnum, self._text[self._at : place])):
            raise _Hidden
        self._at = place


def _children(parent: SyntaxTreeNode, cursor: _Cursor) -> list[Any]:
    found: list[Any] = []
    for node in parent.children:
        match node.type:
            case "inline":
                found += _children(node, cursor)
            case "text":
                found.append(cursor.leaf(node.content))
            case "softbreak" | "hardbreak":
                found.append(["br"])
            case "code_inline":
                found.append(["code", cursor.leaf(node.content)])
            case "fence":
                language = ["small", cursor.leaf(node.info)]
                found.append(["pre", language, *(["div", cursor.leaf(line)] for line in node.content.splitlines())])
            case "list_item" if node.info:
                # The number as it was typed, since a browser would count by itself.
                found.append(["li", ["small", cursor.leaf(node.info + node.markup)], *_children(node, cursor)])
            case _:
                found.append(["h5" if node.type == "heading" else node.tag, *_children(node, cursor)])
    return found
