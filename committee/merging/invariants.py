"""What a merged artifact must keep: the task's JSON Schema, and any functions in Python."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from committee.merging.meaning import Comparison, canonical
from committee.merging.partials import Task

# The older name for a rule across fields would otherwise be ignored, and the rule with it.
_DEFAULT_DIALECT: Any = extend(Draft202012Validator, {"dependencies": Draft7Validator.VALIDATORS["dependencies"]})  # type: ignore[no-untyped-call]
# Only those that need no further library, so that a record replays alike everywhere.
_FORMATS = FormatChecker(("date", "email", "ipv4", "ipv6", "uuid"))
_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_PARTS = {"fields": "object", "trace": "array"}
_NAMING_KEYS = ("properties", "required", "dependencies", "dependentRequired", "dependentSchemas")
_ANNOTATIONS = {"$schema", "$id", "$comment", "$defs", "definitions", "title", "description"}

Artifact = dict[str, Any]
Invariant = Callable[[Artifact], bool | str]
"""True if it holds. Otherwise false, or the name of the field at fault."""


def broken_invariants(task: Task, text: str, invariants: Mapping[str, Invariant]) -> Iterator[tuple[str, str | None]]:
    """For the artifact with this JSON: each cause, and the place at fault if one can be named."""
    # With an empty registry, a `$ref` to a URL is an error and no download.
    dialect, artifact = validator_for(task.invariants, _DEFAULT_DIALECT), json.loads(text)
    schema = dialect(json.loads(canonical(task.invariants)), registry=Registry(), format_checker=_FORMATS)
    try:
        error = next(schema.iter_errors(artifact), None)
        if error is None and task.compare:
            # A bound passes over any text, and so over a number that is spelt as one.
            bounds = (each for each in schema.iter_errors(_with_numbers(task, artifact)) if _is_of_a_bound(each))
            error = next(bounds, None)
        if error is not None:
            # A rule across fields names none, so the first is taken without which the rest would pass.
            path, enough = (
                list(error.absolute_path),
                (at for at, rest in _each_left_out(artifact) if schema.is_valid(rest)),
            )
            place = f"{path[0]}/{path[1]}" if len(path) > 1 else next(enough, None)
            yield f"the artifact breaks the schema at /{'/'.join(map(str, error.absolute_schema_path))}", place
    except (Unresolvable, RecursionError):
        yield "the schema refers to something outside itself, or to itself without end", None
    for name, invariant in sorted(invariants.items()):
        if (result := invariant(json.loads(text))) is not True:
            yield f"the artifact breaks the invariant {name}", f"fields/{result}" if isinstance(result, str) else None


def _is_of_a_bound(error: Any) -> bool:
    return error.validator in _OF_NUMBERS or any(map(_is_of_a_bound, error.context))


def _with_numbers(task: Task, artifact: Artifact) -> Artifact:
    read = Comparison(task.compare).with_numbers
    trace = [step | {"arguments": read(step["arguments"], ("tools", step["tool"]))} for step in artifact["trace"]]
    return {"fields": read(artifact["fields"], ("fields",)), "trace": trace}


def _each_left_out(artifact: Artifact) -> Iterator[tuple[str, Artifact]]:
    fields, trace = artifact["fields"], artifact["trace"]
    for name in sorted(fields):
        yield f"fields/{name}", {"fields": {key: its for key, its in fields.items() if key != name}, "trace": trace}
    for at in range(len(trace)):
        yield f"trace/{at}", {"fields": fields, "trace": trace[:at] + trace[at + 1 :]}


def why_it_never_applies(schema: Mapping[str, Any]) -> str | None:
    resolver = Registry().resolver_with_root(root := DRAFT202012.create_resource(schema))

    def follow(resource: Any, within: Any) -> None:
        within = within.in_subresource(resource)
        if isinstance(resource.contents, dict) and isinstance(resource.contents.get("$ref"), str):
            within.lookup(resource.contents["$ref"])
        for inner in resource.subresources():
            if isinstance(inner.contents, dict):
                follow(inner, within)

    def at_the_top(part: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
        if isinstance(part, dict) and depth < 16:
            yield part
            inner = [each for key in ("allOf", "anyOf", "oneOf") for each in part.get(key, ())]
            inner += [part.get(key) for key in ("not", "if", "then", "else")]
            for each in [*inner, resolver.lookup(part["$ref"]).contents if "$ref" in part else None]:
                yield from at_the_top(each, depth + 1)

    try:
        follow(root, resolver)
        parts = list(at_the_top(schema))
    except Unresolvable as error:
        return f"it refers to {error.ref}, which is not in it"
    if schema.keys() - _ANNOTATIONS and not schema.keys() & {*_DEFAULT_DIALECT.VALIDATORS, "if"}:
        return f"`{min(schema.keys() - _ANNOTATIONS)}` is no keyword of JSON Schema"
    for part in parts:
        if stray := {name for key in _NAMING_KEYS for name in part.get(key, ())} - _PARTS.keys():
            return (
                f"it names `{min(stray)}`, but the artifact has only `fields` and `trace`. "
                'Write it as {"properties": {"fields": SCHEMA}}'
            )
        for name, its, wanted in [
            ("the artifact", part, "object"),
            *((n, s, _PARTS[n]) for n, s in part.get("properties", {}).items()),
        ]:
            if isinstance(its, dict) and (
                wanted not in its.get("type", wanted) or {"object": "items", "array": "properties"}[wanted] in its
            ):
                return f"it describes {name} as something other than the {wanted} that it is"
    return None
