"""Markdown, read as the page that it renders to."""

import re
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from farm.extraction.blocks import Blocks, decoded
from farm.extraction.web.html import page_blocks
from farm.text.sentences import unwrapped

_DEEPEST = 100
_MDX_COMMENT = re.compile(r"\{/\*.*?(?:\*/\}|\Z)", re.DOTALL)


def markdown_blocks(data: bytes, charset: str | None = None) -> Blocks:
    return page_blocks(_renderer().render(decoded(data, charset)))


def mdx_blocks(data: bytes) -> Blocks:
    return page_blocks(_renderer().render(_MDX_COMMENT.sub("", decoded(data))))


@cache
def _renderer() -> MarkdownIt:
    renderer = MarkdownIt("commonmark", {"breaks": True, "maxNesting": _DEEPEST}).enable(["table", "strikethrough"])
    renderer.use(front_matter_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    renderer.core.ruler.before("inline", "as_typed", _as_typed)
    for name, spelt in {
        "front_matter": lambda token: f"<pre>{escape(token.content)}</pre>",
        "footnote_ref": lambda token: f" [{escape(token.meta['label'])}]",
        "footnote_reference_open": lambda _: "",
        "footnote_reference_close": lambda _: "",
    }.items():
        renderer.add_render_rule(name, lambda _, tokens, at, *__, spelt=spelt: spelt(tokens[at]))
    return renderer


def _as_typed(state: Any) -> None:
    """A line break stays unless it only wraps a sentence, and the stars in 2*3*4 are no emphasis."""
    label = ""
    for token in state.tokens:
        if token.level >= _DEEPEST - 1:
            # The parser has passed over whatever lies deeper.
            raise RecursionError
        if token.type == "footnote_reference_open":
            label = f"\\[{token.meta['label']}\\] "
        elif token.type == "inline":
            text = re.sub(r"(?<=\w-)\n(?=\w)", "", token.content)
            text = text if "`" in text else re.sub(r"(?<=\d)\*(?=\d)", r"\\*", text)
            token.content, label = label + unwrapped(text), ""
