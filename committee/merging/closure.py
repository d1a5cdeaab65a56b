"""The four conditions, as a pure function of the task, the partials and how each was judged."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from committee.merging.partials import Partial, Task, canonical

# The older name for a rule across fields would otherwise be ignored, and the rule with it.
_DEFAULT_DIALECT: Any = extend(Draft202012Validator, {"dependencies": Draft7Validator.VALIDATORS["dependencies"]})  # type: ignore[no-untyped-call]
# Only those that need no further library, so that a record replays alike everywhere.
_FORMATS = FormatChecker(("date", "email", "ipv4", "ipv6", "uuid"))
Artifact = dict[str, Any]
Invariant = Callable[[Artifact], bool | str]
"""True if it holds. Otherwise false, or the name of the field at fault."""


@dataclass(frozen=True)
class Refusal:
    condition: int
    cause: str
    field: str | None
    """The first place at fault, as `fields/NAME` or `trace/POSITION`."""
    partials: tuple[bytes, ...]


@dataclass(frozen=True)
class Merged:
    artifact: str
    """Canonical JSON."""
    provenance: dict[str, tuple[bytes, ...]]


class _Place(NamedTuple):
    part: str
    key: str | int

    def __str__(self) -> str:
        return f"{self.part}/{self.key}"


_Claims = dict[_Place, dict[str, list[Partial]]]


def close(
    task: Task,
    attested: Iterable[Partial],
    undecided: Sequence[Partial],
    given: Iterable[Partial],
    invariants: Mapping[str, Invariant],
) -> Merged | Refusal:
    """`undecided` partials have no certificate either way, so another try could attest them. `given` has all."""
    known = {partial.hash: partial for partial in given}
    consumed = {partial.hash: partial for partial in sorted(attested, key=lambda partial: partial.hash)}
    branches, needed = {partial.branch for partial in consumed.values()}, len(task.branches) - task.f
    if len(branches) < needed:
        return Refusal(1, f"{len(branches)} branches have attested work, and it takes {needed}", None, tuple(consumed))
    for partial in consumed.values():
        if partial.base is not None and partial.base not in consumed:
            return _unanchored(partial.base, consumed.values(), known)
    stated = _statements(consumed.values(), consumed)
    if (refusal := next(_unsupported(task, stated), None)) is not None:
        return refusal
    values = {place: next(iter(versions)) for place, versions in stated.items()}
    provenance = {str(place): _hashes(stated[place][value]) for place, value in values.items()}
    if (refusal := _second_draw(task, values, known, undecided)) is not None:
        return refusal
    for cause, place in _broken_invariants(task, values, invariants):
        return Refusal(2, cause, place, provenance.get(place or "", tuple(consumed)))
    return Merged(canonical(_artifact(values)), provenance)


def _hashes(partials: Iterable[Partial]) -> tuple[bytes, ...]:
    return tuple(sorted({partial.hash for partial in partials}))


def _unanchored(base: bytes, consumed: Iterable[Partial], known: Mapping[bytes, Partial]) -> Refusal:
    first = next(iter(_statements([known[base]], known)), None) if base in known else None
    behind = base, *_hashes(partial for partial in consumed if partial.base == base)
    return Refusal(4, "a base is missing, or is not attested in its own right", first and str(first), behind)


def _statements(partials: Iterable[Partial], known: Mapping[bytes, Partial]) -> _Claims:
    """Who says what at each place, in order. Extending a base says nothing for it: that is how a prefix poisons."""
    stated: _Claims = defaultdict(lambda: defaultdict(list))
    for partial in partials:
        start, ancestor = 0, known.get(partial.base or b"")
        while ancestor is not None:
            start, ancestor = start + len(ancestor.trace), known.get(ancestor.base or b"")
        for name, value in partial.fields.items():
            stated[_Place("fields", name)][canonical(value)].append(partial)
        for position, step in enumerate(partial.trace, start):
            stated[_Place("trace", position)][canonical(step.model_dump())].append(partial)
    return dict(sorted(stated.items()))


def _is_backed(task: Task, place: _Place, value: str, partials: Sequence[Partial]) -> bool:
    owners, name = (
        (task.assigned_fields, place.key)
        if place.part == "fields"
        else (task.assigned_tools, json.loads(value)["tool"])
    )
    branches = {partial.branch for partial in partials}
    return len(branches) > task.f or owners.get(str(name)) in branches


def _unsupported(task: Task, stated: _Claims) -> Iterator[Refusal]:
    for place, versions in stated.items():
        (value, backers), *others = versions.items()
        behind = _hashes(partial for partials in versions.values() for partial in partials)
        if others:
            yield Refusal(2, "attested partials conflict", str(place), behind)
        elif not _is_backed(task, place, value, backers):
            cause = f"fewer than {task.f + 1} branches state it themselves, and it is not assigned to one that does"
            yield Refusal(2, cause, str(place), behind)
    for place in (_Place("fields", name) for name in sorted(task.assigned_fields)):
        if place not in stated:
            yield Refusal(2, "it is assigned to a branch, and no attested partial gives it", str(place), ())


def _second_draw(
    task: Task, values: Mapping[_Place, str], known: Mapping[bytes, Partial], undecided: Sequence[Partial]
) -> Refusal | None:
    """Whatever another try could commit, this one must have too."""
    for place, versions in _statements(undecided, known).items():
        for value, backers in sorted(versions.items()):
            if values.get(place) != value and _is_backed(task, place, value, backers):
                cause = "partials with no certificate either way would change it, so a retry could commit other bytes"
                return Refusal(3, cause, str(place), _hashes(backers))
    return None


def _artifact(values: Mapping[_Place, str], without: _Place | None = None) -> Artifact:
    kept = [(place, json.loads(value)) for place, value in values.items() if place != without]
    fields = {place.key: value for place, value in kept if place.part == "fields"}
    return {"fields": fields, "trace": [value for place, value in kept if place.part == "trace"]}


def _broken_invariants(
    task: Task, values: Mapping[_Place, str], invariants: Mapping[str, Invariant]
) -> Iterator[tuple[str, str | None]]:
    # With an empty registry, a `$ref` to a URL is an error and no download.
    dialect = validator_for(task.invariants, _DEFAULT_DIALECT)
    schema = dialect(json.loads(canonical(task.invariants)), registry=Registry(), format_checker=_FORMATS)
    try:
        error = next(schema.iter_errors(_artifact(values)), None)
        if error is not None:
            # A rule across fields names none, so the first is taken without which the rest would pass.
            path, enough = list(error.absolute_path), (p for p in values if schema.is_valid(_artifact(values, p)))
            place = f"{path[0]}/{path[1]}" if len(path) > 1 else next(map(str, enough), None)
            yield f"the artifact breaks the schema at /{'/'.join(map(str, error.absolute_schema_path))}", place
    except (Unresolvable, RecursionError):
        yield "the schema refers to something outside itself, or to itself without end", None
    for name, invariant in sorted(invariants.items()):
        if (result := invariant(_artifact(values))) is not True:
            yield f"the artifact breaks the invariant {name}", f"fields/{result}" if isinstance(result, str) else None
