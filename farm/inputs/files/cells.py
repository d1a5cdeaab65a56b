"""Passages or records that a table holds as text: as JSON, or as Python, NumPy or LangChain print them."""

import ast
import json
import re
import warnings
from typing import Any

from farm.inputs.rows import Unusable

TEXT_KEYS = ("text", "content", "page_content", "snippet", "passage", "chunk", "body")
# "[1] Water boils at…" is a passage; `["…` is a list.
_OPENS_A_LIST = re.compile(r"""\s*(?:array\()?[\[(]\s*(?:[\[({]\s*)?(?:["']|Document\()|\s*\[\s*\]\s*$""")
_OPENS_AN_OBJECT = re.compile(r"""\s*(?:\{\s*["']|Document\()""")
_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_STRING_OR_GAP = re.compile(rf"""({_STRING}|[\]}})])(\s+(?=["'\[{{]))?""")
_LONGEST = 4_000_000


def from_cell(cell: str) -> Any:
    """Text that only looks like a list stays text."""
    if len(cell) > _LONGEST or not (_OPENS_A_LIST.match(cell) or _OPENS_AN_OBJECT.match(cell)):
        return cell
    try:
        value = _parsed(cell.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        if cell.lstrip().startswith("[") and not re.match(rf"\s*\[\s*{_STRING}\s*\]\s*\w", cell):
            raise Unusable(f"`evidence` starts as a list, but is not one, or was cut short: {error}") from error
        return cell
    return value if isinstance(value, dict | list) and _is_evidence(value) else cell


def _is_evidence(item: Any) -> bool:
    return item is None or isinstance(item, str | dict) or (isinstance(item, list) and all(map(_is_evidence, item)))


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        # NumPy writes no commas, and Python would run its strings into one.
        source = _STRING_OR_GAP.sub(lambda found: found[1] + ("," if found[2] else ""), cell)
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(source, mode="eval").body)


def _value(node: ast.expr) -> Any:
    """Nothing is run: a call is only read for its arguments."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value, items))
        case ast.Dict(keys, values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True) if key is not None}
        case ast.Call(ast.Name("Document"), [], keywords):
            return {each.arg: _value(each.value) for each in keywords}
        case ast.Call(_, [first, *_]):
            return _value(first)
        case ast.Name("nan"):
            return None
        case ast.Constant(value) if value is Ellipsis:
            raise ValueError("it has ... in place of some items")
    return ast.literal_eval(node)
