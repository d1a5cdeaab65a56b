"""The title and text of a page, by the same readers as a file's."""

from collections.abc import Callable
from contextlib import closing

from farm.extraction.blocks import Unreadable, decoded
from farm.extraction.reading import read_blocks
from farm.extraction.workers import Workers

_SUFFIXES = {
    **dict.fromkeys(("text/html", "application/xhtml+xml"), ".html"),
    **dict.fromkeys(("text/markdown", "text/x-markdown"), ".md"),
    **dict.fromkeys(("text/csv", "text/tab-separated-values"), ".csv"),
    "application/json": ".json",
}


def extract(body: bytes, media_type: str, charset: str | None) -> tuple[str, str]:
    """It raises `Unreadable` where there is no text to be had, or only some of it."""
    if (suffix := ".json" if media_type.endswith("+json") else _SUFFIXES.get(media_type)) == ".json":
        # It takes no more time or memory than its size says.
        title, text = _read(body, suffix, charset, lambda: None)
    elif suffix is not None:
        with closing(Workers()) as workers:
            title, text = workers.run(_read, body, suffix, charset)
    elif media_type.startswith("text/"):
        title, text = "", decoded(body, charset)
    else:
        raise Unreadable(f"it is {media_type or 'of no stated type'}, and not HTML, JSON or plain text")
    if not text.strip():
        raise Unreadable("it holds no text")
    return title, text


def _read(body: bytes, suffix: str, charset: str | None, progress: Callable[[], None]) -> tuple[str, str]:
    blocks, omissions = read_blocks(body, suffix, charset, progress)
    if omissions:
        raise Unreadable(": ".join(filter(None, omissions[0])))
    title = blocks.pop(0).text if blocks and blocks[0].level == 0 else ""
    return title, "\n".join(block.text for block in blocks if block.text)
