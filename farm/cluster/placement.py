"""Plans which model runs where and when, from the memory at hand and each model's share of the work."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from farm.cluster.footprint import Footprint
from farm.cluster.hardware import GIB, Device
from farm.engines.base import DeviceBudget, ModelSpec, Step
from farm.errors import RunError

_USABLE_SHARE = {"cpu": 0.95, "mps": 0.95, "cuda": 0.97}
# An engine needs a key-value cache for one whole context; spare memory widens it up to this many tokens.
_MOST_CACHED_TOKENS = {"cpu": 4096, "mps": 8192, "cuda": 65536}
# With spare memory vLLM takes a larger step, on a card that has at least so much in all. The first that fits is taken.
_LARGE_STEPS = {Step(16384, 256): 70 * GIB, Step(8192, 256): 0}
# Ray's own processes, and the coordinator with the model that indexes documents.
_KEPT_ON_HOST = GIB
# A model gains little from more threads than this, so further cores go to another model.
_CORES_PER_LANE = 8
# A copy with less of a device's time than this is not worth its start.
_LEAST_SLICE = 0.04
_MOST_ORDERS, _MOST_PACKINGS = 300, 20_000


@dataclass(frozen=True)
class Slot:
    """One actor. `devices` index those that were planned for; it has several if its model is divided."""

    spec: ModelSpec
    devices: tuple[int, ...]
    memory: int
    """On each device."""
    budget: DeviceBudget
    share: float = 1.0
    """Of its model's work."""

    @property
    def device(self) -> int:
        return self.devices[0]


@dataclass(frozen=True)
class LoadGroup:
    """Actors that are loaded together. On each device, at most `lanes` of them work at once."""

    slots: tuple[Slot, ...]
    lanes: dict[int, int]


class _Copy(NamedTuple):
    model: Footprint
    devices: tuple[int, ...]
    share: float = 1.0


def plan(models: Sequence[Footprint], devices: Sequence[Device]) -> list[LoadGroup]:
    """Where there are turns, the helpers stay loaded through all of them if there is room."""
    ordered = sorted(models, key=lambda model: -model.needs(devices[0]))
    helpers = [_Copy(model, (len(devices) - 1,)) for model in ordered if model.is_helper]
    members = [model for model in ordered if not model.is_helper]
    if not members or not all(_pack([model], helpers, devices) for model in members):
        helpers, members = [], ordered
    turns: list[list[Footprint]] = []
    for model in members:
        if (turn := next((turn for turn in turns if _pack([*turn, model], helpers, devices)), None)) is not None:
            turn.append(model)
        elif _pack([model], helpers, devices):
            turns.append([model])
        else:
            raise RunError(_why_it_fits_nowhere(model, devices))
    return [_allot([*helpers, *_spread(turn, helpers, devices)], devices) for turn in turns]


def _why_it_fits_nowhere(model: Footprint, devices: Sequence[Device]) -> str:
    remedy = "Free some memory, or seat a smaller model."
    if found := _places(model, [], [replace(each, host_free=None) for each in devices]):
        needed, spare = model.beside_gpus(len(found[0])), max(0, *_spare_on_hosts([], devices))
        return (
            f"{model.spec.model} needs {needed / GIB:.1f} GiB of main memory beside its GPU, and the machine has "
            f"{spare / GIB:.1f} GiB to spare. Free some of it, or raise the container's limit."
        )
    if len(devices) > len(model.divisions) == 1:
        remedy += " Its engine cannot divide it between GPUs; vLLM can."
    roomiest = max(devices, key=_usable)
    return (
        f"{model.spec.model} needs {model.needs(roomiest) / GIB:.1f} GiB, and {roomiest.name} has "
        f"{_usable(roomiest) / GIB:.1f} GiB to spare. {remedy}"
    )


def _usable(device: Device) -> int:
    return int(device.free * _USABLE_SHARE[device.kind])


def _spare(copies: Sequence[_Copy], devices: Sequence[Device]) -> list[int]:
    spare = list(map(_usable, devices))
    for model, where, _ in copies:
        for at in where:
            spare[at] -= model.needs(devices[at], len(where))
    return spare


def _spare_on_hosts(copies: Sequence[_Copy], devices: Sequence[Device]) -> list[float]:
    """For each GPU, the main memory that is left on its machine."""
    taken = Counter[str]()
    for model, where, _ in copies:
        taken[devices[where[0]].node] += model.beside_gpus(len(where))
    return [math.inf if it.host_free is None else it.host_free - _KEPT_ON_HOST - taken[it.node] for it in devices]


def _fit(copies: Sequence[_Copy], devices: Sequence[Device]) -> bool:
    return min(*_spare(copies, devices), *_spare_on_hosts(copies, devices)) >= 0


def _loads(copies: Sequence[_Copy], count: int) -> list[float]:
    loads = [0.0] * count
    for model, where, share in copies:
        for at in where:
            loads[at] += model.work * share / len(where)
    return loads


def _places(model: Footprint, copies: Sequence[_Copy], devices: Sequence[Device]) -> list[tuple[int, ...]]:
    """Where it has room, the least busy first. It is divided only if no card could hold it, and within one machine."""
    spare, loads, empty = _spare(copies, devices), _loads(copies, len(devices)), _spare([], devices)
    on_hosts = _spare_on_hosts(copies, devices)
    for cards in model.divisions:
        found: list[tuple[int, ...]] = []
        for node in dict.fromkeys(device.node for device in devices):
            usable = [
                at for at, each in enumerate(devices) if each.node == node and (cards == 1 or each.kind == "cuda")
            ]
            roomy = sorted((at for at in usable if spare[at] >= model.needs(devices[at], cards)), key=loads.__getitem__)
            found += (tuple(sorted(roomy[start : start + cards])) for start in range(0, len(roomy) - cards + 1, cards))
        # A model that nearly fills its cards is divided further, so that the helpers have room beside it.
        if (
            found
            or sum(room - 2 * GIB >= model.needs(each, cards) for room, each in zip(empty, devices, strict=True))
            >= cards
        ):
            found = [where for where in found if on_hosts[where[0]] >= model.beside_gpus(cards)]
            return sorted(found, key=lambda where: sum(loads[at] for at in where))
    return []


def _pack(models: Sequence[Footprint], fixed: Sequence[_Copy], devices: Sequence[Device]) -> list[_Copy] | None:
    """One copy of each, if they fit together in any way."""
    tries = iter(range(_MOST_PACKINGS))

    def packings(placed: list[_Copy]) -> Iterator[list[_Copy]]:
        if len(placed) == len(models):
            yield placed
            return
        for where in _places(models[len(placed)], [*fixed, *placed], devices):
            if next(tries, None) is not None:
                yield from packings([*placed, _Copy(models[len(placed)], where)])

    room = sum(_spare(fixed, devices))
    is_hopeless = not _fit(fixed, devices) or sum(each.weight_bytes for each in models) > room
    return None if is_hopeless else next(packings([]), None)


def _spread(models: Sequence[Footprint], fixed: Sequence[_Copy], devices: Sequence[Device]) -> list[_Copy]:
    """The copies with which the busiest device has least to do."""
    packed = _pack(models, fixed, devices) or []
    options = [_with_idle_devices_used(packed, fixed, devices)]
    if len(devices) > 1 and all(len(copy.devices) == 1 for copy in packed):
        draw = Random(0)
        orders = [models, *(draw.sample(models, len(models)) for _ in range(_MOST_ORDERS))]
        sliced = (_sliced(order, len(devices)) for order in orders)
        options += (copies for copies in sliced if _fit([*fixed, *copies], devices))
    least = min(max(_loads(copies, len(devices))) for copies in options)
    return min((copies for copies in options if max(_loads(copies, len(devices))) <= 1.02 * least), key=len)


def _sliced(models: Sequence[Footprint], count: int) -> list[_Copy]:
    """The models' work is laid end to end, and cut into one equal part for each device."""
    part, start, copies = max(1, sum(model.work for model in models)) / count, 0.0, []
    for model in models:
        end = start + model.work / part
        slices = {
            at: min(end, at + 1) - max(start, at) for at in range(min(int(start), count - 1), min(int(end) + 1, count))
        }
        kept = {at: size for at, size in slices.items() if size >= _LEAST_SLICE} or {
            max(slices, key=slices.__getitem__): 1
        }
        copies += [_Copy(model, (at,), size / sum(kept.values())) for at, size in kept.items()]
        start = end
    return copies


def _with_idle_devices_used(packed: list[_Copy], fixed: Sequence[_Copy], devices: Sequence[Device]) -> list[_Copy]:
    """While devices are idle, they take a copy of the model that has the most work for each of its devices."""
    copies = list(packed)
    while True:
        busy = {at for copy in copies for at in copy.devices}
        heaviest = sorted(copies, key=lambda copy: -copy.model.work * copy.share / len(copy.devices))
        free = (
            (c.model, where)
            for c in heaviest
            for where in _places(c.model, [*fixed, *copies], devices)
            if busy.isdisjoint(where)
        )
        if (found := next(free, None)) is None:
            return copies
        copies.append(_Copy(*found))
        share = 1 / sum(copy.model == found[0] for copy in copies)
        copies = [copy._replace(share=share) if copy.model == found[0] else copy for copy in copies]


def _allot(copies: Sequence[_Copy], devices: Sequence[Device]) -> LoadGroup:
    spare, lanes, slots = _spare(copies, devices), {}, []
    counts = [sum(at in copy.devices for copy in copies) for at in range(len(devices))]
    for at, device in enumerate(devices):
        members = sum(at in copy.devices and not copy.model.is_helper for copy in copies)
        most_lanes = {"cuda": device.cores, "mps": 1, "cpu": device.cores // _CORES_PER_LANE}[device.kind]
        lanes[at] = max(1, min(members, most_lanes))
    for model, where, share in copies:
        device, cards = devices[where[0]], len(where)
        # A helper works alone, and has the same budget in every turn, so that it need not start again.
        threads = device.cores // (1 if model.is_helper else lanes[where[0]])
        room = 0 if model.is_helper else min(spare[at] // counts[at] for at in where)
        step, tokens = _widened(model, device, cards, room)
        cache = model.cache_bytes(tokens, cards)
        # Without the overhead, some of which is already spent when vLLM checks that its share is free.
        held = model.weight_bytes // cards + cache
        budget = DeviceBudget(
            device.kind, threads, held / device.total, cache, tokens, cards, not device.compiler_trouble, step
        )
        slots.append(Slot(model.spec, where, held + model.overhead(device, cards, step), budget, share))
    return LoadGroup(tuple(slots), lanes)


def _widened(model: Footprint, device: Device, cards: int, room: int) -> tuple[Step, int]:
    """The step and the cached tokens of a copy that may take `room` more. A large step needs a cache for two."""

    def affordable(step: Step) -> int:
        left = room + model.overhead(device, cards) - model.overhead(device, cards, step)
        return model.least_cached_tokens + left // (model.cache_bytes(1, cards) + 1)

    takes_steps = model.step_bytes is not None and device.kind == "cuda"
    large = (step for step, least in _LARGE_STEPS.items() if takes_steps and device.total >= least)
    step = next((it for it in large if affordable(it) >= max(2 * it.tokens, model.least_cached_tokens)), Step())
    # Under a head, nothing is read from the cache after its prompt has ended.
    most = 2 * step.tokens if takes_steps and model.spec.adapter else _MOST_CACHED_TOKENS[device.kind]
    return step, max(model.least_cached_tokens, min(affordable(step), most))
