"""What branches really return, as fields and steps. Any other shape is an error, and is never guessed at."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel, JsonValue
from pydantic_core import to_jsonable_python

from committee.codec import parse_json
from committee.merging.meaning import MAX_DEPTH

_AS_TEXT = ("Decimal", "date", "datetime", "time", "UUID")
# The keys of a call's name and arguments: ours, OpenAI's, Anthropic's and LangChain's.
_CALLS = (("tool", "arguments"), ("name", "arguments"), ("name", "input"), ("name", "args"))
_BOOKKEEPING = {"id", "type", "call_id", "index", "status", "caller", "cache_control"}
_CALL_TYPES = (None, "function", "function_call", "tool_use", "tool_call")
_PROSE_TYPES = ("text", "thinking", "redacted_thinking", "reasoning")

Call = tuple[str, JsonValue]


def plain(value: Any, depth: int = 0) -> Any:
    """As JSON values."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Enum) or type(value).__name__ in _AS_TEXT:
        return to_jsonable_python(value)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"a {type(value).__name__} is no JSON value" + ", unless its keys are text" * isinstance(value, Mapping)
    )


def fields_of(given: Any) -> dict[str, JsonValue]:
    if not isinstance(fields := plain(given), dict):
        raise ValueError(f"the fields must be a dict or a Pydantic model, and are a {type(given).__name__}")
    return fields


def calls_of(trace: Any) -> list[Call]:
    if isinstance(trace, str | bytes | Mapping | BaseModel) or not isinstance(trace, Iterable):
        raise ValueError(f"the trace must be a list of steps, and is a {type(trace).__name__}")
    return [_call(plain(step), number) for number, step in enumerate(trace, 1)]


def _call(step: Any, number: int) -> Call:
    if isinstance(step, list) and len(step) == 2 and isinstance(step[0], str) and step[0]:
        return step[0], step[1]
    if isinstance(step, dict) and step.get("type") in _CALL_TYPES:
        keys = {key for key, value in step.items() if value is not None or key == "arguments"} - _BOOKKEEPING
        if keys == {"function"} and isinstance(step["function"], dict):
            return _call(step["function"], number)
        for name, arguments in _CALLS:
            if keys == {name, arguments} and isinstance(step[name], str) and step[name]:
                is_encoded = (name, arguments) == _CALLS[1] and isinstance(step[arguments], str)
                return step[name], _decoded(step[arguments], number) if is_encoded else step[arguments]
    raise ValueError(
        f"step {number} is no tool call. Give OpenAI's, Anthropic's or LangChain's, a pair of a tool and its "
        'arguments, or {"tool": …, "arguments": …}'
    )


def _decoded(arguments: str, number: int) -> Any:
    try:
        return parse_json(arguments or "{}")
    except ValueError as error:
        raise ValueError(f"the arguments of step {number} are {error}") from error


def result_of(given: Any) -> tuple[dict[str, JsonValue], list[Call]]:
    """A branch's whole result: its fields, its tool calls, a model's message with calls, or `fields` and `trace`."""
    if isinstance(result := plain(given), list):
        return {}, calls_of(result)
    if not isinstance(result, dict):
        raise ValueError(
            f"a result is a dict, a Pydantic model or a list of tool calls, and this is a {type(given).__name__}"
        )
    if result and result.keys() <= {"fields", "trace"}:
        return fields_of(result.get("fields") or {}), calls_of(result.get("trace") or [])
    if (result.get("role") == "assistant" or result.get("type") == "ai") and result.keys() & {"content", "tool_calls"}:
        if result.get("invalid_tool_calls") or result.get("function_call"):
            raise ValueError("the message has a call outside `tool_calls`; give its calls as a list")
        blocks = result["content"] if isinstance(result.get("content"), list) else []
        calls = (each for each in blocks if not (isinstance(each, dict) and each.get("type") in _PROSE_TYPES))
        return {}, calls_of(result.get("tool_calls") or calls)
    if result.keys() & {"trace", "tool_calls", "choices"} or result.get("type") in _CALL_TYPES[1:]:
        raise ValueError('it is not clear which of its keys are fields; give {"fields": {…}, "trace": […]}')
    return result, []
