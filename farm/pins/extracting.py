"""The title and text of an HTML, JSON or plain-text document."""

import json
from collections.abc import Iterator
from typing import Any


def extract(body: bytes, media_type: str, charset: str | None) -> tuple[str, str]:
    """Raises `ValueError`, with the cause, where there is no text to be had."""
    title = ""
    if media_type in ("text/html", "application/xhtml+xml"):
        import trafilatura

        # Where the server names no charset, the page itself may.
        page = body.decode(charset, errors="replace") if charset else body
        document: Any = trafilatura.bare_extraction(page, with_metadata=True, include_comments=False)
        title, text = (document.title or "", document.text or "") if document else ("", "")
    elif media_type == "application/json" or media_type.endswith("+json"):
        try:
            # Numbers stay as they were written.
            text = "\n".join(_lines(json.loads(body, parse_float=str, parse_int=str), ""))
        except RecursionError as error:
            raise ValueError("its JSON is nested too deeply") from error
    elif media_type.startswith("text/"):
        text = body.decode(charset or "utf-8").removeprefix("\N{BYTE ORDER MARK}")
    else:
        raise ValueError(f"it is {media_type or 'of no stated type'}, and not HTML, JSON or plain text")
    if not text.strip():
        raise ValueError("it holds no text")
    # JSON can spell half of a surrogate pair, which no hash or store takes.
    return title, text.encode(errors="replace").decode()


def _lines(value: Any, indent: str, key: str = "") -> Iterator[str]:
    """An outline, which takes a model far fewer tokens than brackets and quotes do."""
    if isinstance(value, list) and value:
        for number, item in enumerate(value, 1):
            # Without a line of its own, one record would run into the next.
            if isinstance(item, list) and item:
                yield f"{indent}{key or number}:"
                yield from _lines(item, f"{indent} ")
            else:
                yield from _lines(item, indent, key or (str(number) if isinstance(item, dict) else ""))
    elif isinstance(value, dict) and value:
        yield from [f"{indent}{key}:"] if key else []
        for name, item in value.items():
            yield from _lines(item, indent + " " * bool(key), name)
    else:
        yield f"{indent}{key}{': ' * bool(key)}{value if isinstance(value, str) else json.dumps(value)}"
