"""The four conditions, as a pure function of the task, the partials and how each was judged."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import islice
from operator import and_
from typing import Annotated, Any, NamedTuple

from committee.codec import UNLESS_EMPTY, VERSION
from committee.merging.conflicts import ABSENT, Conflict, differences, versions_of
from committee.merging.invariants import Invariant, broken_invariants
from committee.merging.meaning import Comparison, Path, Rule, canonical
from committee.merging.partials import Partial, Task

MAX_CONFLICTS = 100
CONFLICT, UNDECIDED = (
    "attested partials conflict",
    "partials with no certificate either way would change it, so a retry could commit other bytes",
)
_NO_STEP = ""


@dataclass(frozen=True)
class Refusal:
    condition: int
    cause: str
    field: str | None
    """The first place at fault, as `fields/NAME` or `trace/POSITION`."""
    partials: tuple[bytes, ...]
    conflicts: Annotated[tuple[Conflict, ...], UNLESS_EMPTY] = ()


@dataclass(frozen=True)
class Merged:
    artifact: str
    """Canonical JSON."""
    provenance: dict[str, tuple[bytes, ...]]


class _Place(NamedTuple):
    """A position in a trace counts only the steps that do more than read."""

    part: str
    key: str | int
    item: str = ""
    """The meaning of one item of a united list."""

    def __str__(self) -> str:
        return f"{self.part}/{self.key}"


class _Said(NamedTuple):
    partial: Partial
    value: Any
    """A field's value, an item or a step's arguments."""
    path: Path


_Claims = dict[_Place, dict[str, list[_Said]]]
"""Who says what at each place, by its meaning."""


def close(
    task: Task,
    attested: Iterable[Partial],
    undecided: Sequence[Partial],
    given: Iterable[Partial],
    invariants: Mapping[str, Invariant],
    version: int = VERSION,
) -> Merged | Refusal:
    """`undecided` partials have no certificate either way, so another try could attest them. `given` has all."""
    closure = _Closure(task, given, version)
    consumed = {partial.hash: partial for partial in sorted(attested, key=lambda partial: partial.hash)}
    branches, needed = {partial.branch for partial in consumed.values()}, len(task.branches) - task.f
    if len(branches) < needed:
        return Refusal(1, f"{len(branches)} branches have attested work, and it takes {needed}", None, tuple(consumed))
    for partial in consumed.values():
        if partial.base is not None and partial.base not in consumed:
            return closure.unanchored(partial.base, consumed.values())
    if isinstance(merged := closure.merge(list(consumed.values())), Refusal):
        return merged
    if (refusal := next(closure.second_draws(list(consumed.values()), undecided, merged), None)) is not None:
        return refusal
    for cause, place in broken_invariants(task, merged.artifact, invariants):
        return Refusal(2, cause, place, merged.provenance.get(place or "", tuple(consumed)))
    return merged


def _hashes(said: Iterable[_Said]) -> tuple[bytes, ...]:
    return tuple(sorted({each.partial.hash for each in said}))


def _step(said: _Said) -> dict[str, Any]:
    return {"tool": said.path[1], "arguments": said.value}


class _Closure:
    def __init__(self, task: Task, given: Iterable[Partial], version: int) -> None:
        self._task, self._version, self._comparison = task, version, Comparison(task.compare)
        self._known = {partial.hash: partial for partial in given}
        self._evidence = "\n".join(passage.titled for passage in task.evidence.passages)
        self._said_by = cache(self._read)

    def unanchored(self, base: bytes, consumed: Iterable[Partial]) -> Refusal:
        first = next(iter(self._statements([self._known[base]])), None) if base in self._known else None
        behind = base, *sorted(partial.hash for partial in consumed if partial.base == base)
        return Refusal(4, "a base is missing, or is not attested in its own right", first and str(first), behind)

    def merge(self, consumed: Sequence[Partial]) -> Merged | Refusal:
        """Condition 2, but for the invariants."""
        stated = self._with_endings(self._statements(consumed), consumed)
        if (refusal := next(self._unsupported(stated), None)) is not None:
            return replace(
                refusal, conflicts=tuple(islice(self._conflicts(stated), MAX_CONFLICTS if self._version > 1 else 0))
            )
        fields: dict[str, Any] = {}
        provenance, steps = dict[str, tuple[bytes, ...]](), list(self._common_reads(consumed))
        for place, versions in stated.items():
            [said] = versions.values()
            if place.part == "trace":
                steps.append((int(place.key), self._spelling(said), _hashes(said)))
            elif place.item:
                fields[str(place.key)] = [*fields[str(place.key)], self._spelling(said).value]
            else:
                fields[str(place.key)], provenance[str(place)] = self._spelling(said).value, _hashes(said)
        steps.sort(key=lambda step: step[0])
        provenance |= {f"trace/{at}": behind for at, (_, _, behind) in enumerate(steps)}
        return Merged(canonical({"fields": fields, "trace": [_step(said) for _, said, _ in steps]}), provenance)

    def second_draws(
        self, consumed: Sequence[Partial], undecided: Sequence[Partial], merged: Merged
    ) -> Iterator[Refusal]:
        """Whatever another try could commit, this one must have too."""
        stated = self._statements(consumed)
        for place, versions in self._statements(undecided).items():
            for meaning, said in sorted(versions.items()):
                if meaning not in stated.get(place, ()) and self._is_backed(place, said):
                    yield Refusal(3, UNDECIDED, str(place), _hashes(said))
        # Under the task's rules, one more partial can change a spelling, or the reads that all have in common.
        for partial in undecided if self._task.compare or self._task.read_only_tools else ():
            if isinstance(other := self.merge([*consumed, partial]), Merged) and other.artifact != merged.artifact:
                yield Refusal(3, UNDECIDED, None, (partial.hash,))

    def _read(self, partial_hash: bytes) -> list[tuple[_Place, str, _Said]]:
        """Extending a base says nothing for it: that is how a prefix poisons."""
        partial, comparison, found = self._known[partial_hash], self._comparison, []
        for name, value in partial.fields.items():
            if comparison.is_absent(value, path := ("fields", name)):
                continue
            if isinstance(value, list) and Rule.UNITE in comparison.rules_at(path):
                items = ((comparison.meaning(item, (*path, "*")), item) for item in value)
                found += [(_Place("fields", name, its), its, _Said(partial, item, (*path, "*"))) for its, item in items]
                value = []
            found.append((_Place("fields", name), comparison.meaning(value, path), _Said(partial, value, path)))
        position = self._actions(self._known.get(partial.base or b""))
        for step in partial.trace:
            said, only_reads = (
                _Said(partial, step.arguments, ("tools", step.tool)),
                step.tool in self._task.read_only_tools,
            )
            meaning = f"{comparison.meaning(step.arguments, said.path)} {step.tool}"
            found.append((_Place("reads" if only_reads else "trace", position), meaning, said))
            position += not only_reads
        return found

    def _actions(self, partial: Partial | None) -> int:
        """How many steps it has that do more than read, with its bases'."""
        count = 0
        while partial is not None:
            count += sum(step.tool not in self._task.read_only_tools for step in partial.trace)
            partial = self._known.get(partial.base or b"")
        return count

    def _statements(self, partials: Iterable[Partial]) -> _Claims:
        stated: _Claims = defaultdict(lambda: defaultdict(list))
        for place, meaning, said in (each for partial in partials for each in self._said_by(partial.hash)):
            if place.part != "reads":
                stated[place][meaning].append(said)
        return dict(sorted(stated.items()))

    def _with_endings(self, stated: _Claims, consumed: Sequence[Partial]) -> _Claims:
        """A finished trace states that no step follows it, unless the task assigns that step to another branch."""
        lengths = [(self._actions(each), each) for each in consumed if not each.prefix and self._version > 1]
        for place, versions in stated.items():
            if place.part == "trace" and not all(self._is_assigned(place, said) for said in versions.values()):
                ended = [_Said(partial, ABSENT, ()) for length, partial in lengths if length <= int(place.key)]
                versions.update({_NO_STEP: ended} if ended else {})
        return stated

    def _is_assigned(self, place: _Place, said: Sequence[_Said]) -> bool:
        owners = self._task.assigned_fields if place.part == "fields" else self._task.assigned_tools
        return owners.get(said[0].path[1]) in {each.partial.branch for each in said}

    def _is_backed(self, place: _Place, said: Sequence[_Said]) -> bool:
        is_united = place.item or (said[0].value == [] and Rule.UNITE in self._comparison.rules_at(said[0].path))
        return (
            bool(is_united) or len({it.partial.branch for it in said}) > self._task.f or self._is_assigned(place, said)
        )

    def _unsupported(self, stated: _Claims) -> Iterator[Refusal]:
        for place, versions in stated.items():
            first, *others = versions.values()
            behind = _hashes(each for said in versions.values() for each in said)
            if others:
                yield Refusal(2, CONFLICT, str(place), behind)
            elif not self._is_backed(place, first):
                too_few = f"fewer than {self._task.f + 1} branches state it themselves"
                yield Refusal(2, f"{too_few}, and it is not assigned to one that does", str(place), behind)
        for place in (_Place("fields", name) for name in sorted(self._task.assigned_fields)):
            if place not in stated:
                yield Refusal(2, "it is assigned to a branch, and no attested partial gives it", str(place), ())

    def _conflicts(self, stated: _Claims) -> Iterator[Conflict]:
        for place, versions in stated.items():
            said = [each for its in versions.values() for each in its]
            if len(versions) > 1 and len({each.path for each in said}) == 1:
                values, path = [(each.partial.branch, each.value) for each in said], said[0].path
                within = f"{place}/arguments" if place.part == "trace" else str(place)
                yield from differences(self._task, values, within, path, path)
            elif len(versions) > 1 or not self._is_backed(place, said):
                shown = [(it.partial.branch, _step(it) if it.path[:1] == ("tools",) else it.value) for it in said]
                yield Conflict(
                    str(place),
                    versions_of(shown, self._comparison, said[0].path if place.part == "fields" else ("trace",)),
                )

    def _spelling(self, said: Sequence[_Said]) -> _Said:
        """Chosen by content alone, so that neither order nor numbers decide it."""
        distinct = list({canonical(each.value): each for each in said}.values())
        if len(distinct) == 1:
            return distinct[0]
        return min(distinct, key=lambda each: self._comparison.preference(each.value, each.path, self._evidence))

    def _common_reads(self, consumed: Sequence[Partial]) -> Iterator[tuple[int, _Said, tuple[bytes, ...]]]:
        """The reads that every finished branch made before the same step, each with that step's position."""
        finished = [partial for partial in consumed if not partial.prefix]
        if len({partial.branch for partial in finished}) <= self._task.f:
            return
        reads = [[each for each in self._said_by(partial.hash) if each[0].part == "reads"] for partial in finished]
        common = reduce(and_, (Counter(each[:2] for each in its) for its in reads))
        for place, meaning in min([each[:2] for each in its if each[:2] in common] for its in reads):
            if common[place, meaning]:
                common[place, meaning] -= 1
                said = [each[2] for its in reads for each in its if each[:2] == (place, meaning)]
                yield int(place.key), self._spelling(said), _hashes(said)
