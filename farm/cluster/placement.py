"""Plans which model runs where and when, from the memory at hand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from farm.cluster.hardware import GIB, Device
from farm.engines.base import DeviceBudget, ModelSpec
from farm.errors import RunError

_USABLE_SHARE = 0.95
# A process, its libraries and one batch's activations.
_OVERHEAD = {"cpu": GIB, "mps": GIB, "cuda": 2 * GIB}
# An engine needs a key-value cache for one whole context; spare memory widens it up to this many tokens.
_MOST_CACHED_TOKENS = {"cpu": 4096, "mps": 8192, "cuda": 65536}
_CACHE_SLACK_TOKENS = 512
# A model gains little from more threads than this, so further cores go to another model.
_CORES_PER_LANE = 8


@dataclass(frozen=True)
class Footprint:
    spec: ModelSpec
    weight_bytes: int
    kv_bytes_per_token: int

    @property
    def least_cached_tokens(self) -> int:
        return self.spec.context + _CACHE_SLACK_TOKENS

    def needs(self, device: Device) -> int:
        return self.weight_bytes + self.least_cached_tokens * self.kv_bytes_per_token + _OVERHEAD[device.kind]


def footprint(spec: ModelSpec, parameters: int, head_parameters: int, kv_values_per_token: int) -> Footprint:
    if spec.precision == "int8" and spec.kind == "chat":
        # Nearly all of it is rounded, a layer at a time, from the 16 bits in which chat models are stored.
        return Footprint(spec, 2 * parameters + 4 * head_parameters, 4 * kv_values_per_token)
    # Other int8 models may be stored in float32, and keep much of it.
    if spec.precision in ("float32", "int8"):
        return Footprint(spec, 4 * parameters, 4 * kv_values_per_token)
    # Beside 16-bit weights, the output layer is kept in float32.
    return Footprint(spec, 2 * parameters + 4 * head_parameters, 2 * kv_values_per_token)


@dataclass(frozen=True)
class Slot:
    """One actor. `device` indexes the devices that were planned for."""

    spec: ModelSpec
    device: int
    memory: int
    budget: DeviceBudget


@dataclass(frozen=True)
class LoadGroup:
    """Actors that are loaded together. On each device, at most `lanes` of them work at once."""

    slots: tuple[Slot, ...]
    lanes: dict[int, int]


def plan(models: Sequence[Footprint], devices: Sequence[Device]) -> list[LoadGroup]:
    turns: list[list[list[Footprint]]] = []
    for model in sorted(models, key=lambda model: -model.needs(devices[0])):
        if not any(_place(model, turn, devices) for turn in turns):
            turns.append([[] for _ in devices])
            if not _place(model, turns[-1], devices):
                roomiest = max(devices, key=_usable)
                raise RunError(
                    f"{model.spec.model} needs {model.needs(roomiest) / GIB:.1f} GiB, and {roomiest.name} has "
                    f"{_usable(roomiest) / GIB:.1f} GiB to spare. Free some memory, or seat a smaller model."
                )
    for turn in turns:
        _replicate(turn, devices)
    return [_allot(turn, devices) for turn in turns]


def _usable(device: Device) -> int:
    return int(device.free * _USABLE_SHARE)


def _spare(device: Device, hosted: Sequence[Footprint]) -> int:
    return _usable(device) - sum(model.needs(device) for model in hosted)


def _place(model: Footprint, turn: list[list[Footprint]], devices: Sequence[Device]) -> bool:
    """Put the model on the least busy device with room. A model's work goes with its weights."""
    fitting = [hosted for hosted, device in zip(turn, devices, strict=True) if _spare(device, [*hosted, model]) >= 0]
    if fitting:
        min(fitting, key=lambda hosted: sum(other.weight_bytes for other in hosted)).append(model)
    return bool(fitting)


def _replicate(turn: list[list[Footprint]], devices: Sequence[Device]) -> None:
    """Each idle device takes a copy of the model that has the most work for each of its copies."""
    # The retriever has too little work to keep a device busy.
    copies = Counter(model for hosted in turn for model in hosted if model.spec.kind != "embedding")
    for hosted, device in zip(turn, devices, strict=True):
        is_idle = not any(model in copies for model in hosted)
        if is_idle and (fitting := [model for model in copies if _spare(device, [*hosted, model]) >= 0]):
            hosted.append(max(fitting, key=lambda model: model.weight_bytes / copies[model]))
            copies[hosted[-1]] += 1


def _allot(turn: list[list[Footprint]], devices: Sequence[Device]) -> LoadGroup:
    slots, lanes = [], {}
    for index, (hosted, device) in enumerate(zip(turn, devices, strict=True)):
        most_lanes = {"cuda": device.cores, "mps": 1, "cpu": device.cores // _CORES_PER_LANE}[device.kind]
        lanes[index] = max(1, min(len(hosted), most_lanes))
        for model in hosted:
            affordable = _spare(device, hosted) // len(hosted) // max(1, model.kv_bytes_per_token)
            tokens = model.least_cached_tokens
            tokens += max(0, min(affordable, _MOST_CACHED_TOKENS[device.kind] - tokens))
            cache = tokens * model.kv_bytes_per_token
            # Without the overhead, some of which is already spent when vLLM checks that its share is free.
            share = (model.weight_bytes + cache) / device.total
            budget = DeviceBudget(device.kind, device.cores // lanes[index], share, cache, tokens)
            slots.append(Slot(model.spec, index, model.weight_bytes + cache + _OVERHEAD[device.kind], budget))
    return LoadGroup(tuple(slots), lanes)
