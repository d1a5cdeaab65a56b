"""What the committee is asked about a partial. Its base has to stand by itself."""

import json
from collections.abc import Iterator
from string import Template

from pydantic import JsonValue

from committee.merging.meaning import Comparison, Path, whole_numbers
from committee.merging.partials import Partial, Task

# A longer object is asked about key by key.
_LONGEST_OBJECT = 400


def whole_claim(task: Task, partial: Partial) -> str:
    """All of it as one claim, for members that answer by a partial's id, and in version 1."""
    fields = (
        _sentence(task, name, value, f"The {_spaced(name)} is ") for name, value in sorted(partial.fields.items())
    )
    return " ".join([*fields, *(sentence for _, sentence in _steps(task, partial))])


def assertions(task: Task, partial: Partial) -> Iterator[tuple[str, str]]:
    """The place and the sentence of each field, item of a list and step. No sentence says where it stands."""
    comparison = Comparison(task.compare)

    def about(value: JsonValue, path: Path, name: str, is_item: bool = False) -> Iterator[tuple[Path, str]]:
        if comparison.is_absent(value, path):
            return
        words, is_long = (
            _spaced(name.removesuffix("/*").replace("/*", "").replace("/", " ")),
            len(_text(value)) > _LONGEST_OBJECT,
        )
        if name in task.wording and not (is_long and isinstance(value, list)):
            yield path, _sentence(task, name, value, "")
        elif isinstance(value, list) and value:
            for at, item in enumerate(value):
                its = name if name in task.wording and f"{name}/*" not in task.wording else f"{name}/*"
                yield from about(item, (*path, str(at)), its, is_item=True)
        elif (parts := comparison.parts(value, path)) and (is_long or not is_item):
            for key, item in sorted(parts.items()):
                yield from about(item, (*path, key), f"{name}/{key}")
        else:
            said = (
                ", ".join(f"{_spaced(key)} {_text(it)}" for key, it in sorted(parts.items())) if parts else _text(value)
            )
            yield path, f"{'One of the' if is_item else 'The'} {words} {'has' if parts else 'is'} {said.strip()}."

    for name, value in sorted(partial.fields.items()):
        yield from (("/".join(path), sentence) for path, sentence in about(value, ("fields", name), name))
    yield from _steps(task, partial)


def _steps(task: Task, partial: Partial) -> Iterator[tuple[str, str]]:
    for at, step in enumerate(partial.trace):
        yield f"trace/{at}", _sentence(task, step.tool, step.arguments, f"One step is to call {step.tool} with ")


def _sentence(task: Task, name: str, value: JsonValue, opening: str) -> str:
    text = _text(value)
    return Template(task.wording[name]).substitute(value=text) if name in task.wording else f"{opening}{text}."


def _text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(whole_numbers(value), sort_keys=True, ensure_ascii=False)


def _spaced(name: str) -> str:
    return name.replace("_", " ")
