"""Runs recorded tool calls again, in WebAssembly: deterministic, bounded, and with nothing of the host in reach."""

import atexit
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from evidence_store.hashing import hash_bytes
from evidence_store.snapshot import Snapshot, ToolCall

# The paper's G_max, for all the calls of one claim. A unit is about one instruction, or one byte copied.
FUEL = 1_000_000_000
MAX_MEMORY_BYTES = 64 * 2**20
MAX_MODULE_BYTES = 2**20
_MAX_TABLE_ENTRIES = 10_000
_WORD = 2**32
# Linking to this checks a tool's types. Looking at them from Python ends the whole process if one is a vector.
_INTERFACE = b"""(module
  (import "" "alloc" (func (param i32) (result i32)))
  (import "" "run" (func (param i32 i32 i32 i32) (result i64)))
  (import "" "memory" (memory 0)))"""


class ToolFailure(Exception):
    """A tool gave no output. That accuses nobody."""


class Replay(NamedTuple):
    forged: tuple[int, ...] = ()
    """The passages whose text is not what their tool gives."""
    failure: str | None = None
    misattribution: str | None = None
    """How a passage, though its tool gives it, is not from the page that it names."""


def replay(snapshot: Snapshot) -> Replay:
    """A forgery outweighs a failure, or adding a broken call would hide one."""
    modules, fuel, forged, failures = {hash_bytes(module): module for module in snapshot.modules}, FUEL, [], []
    for call in snapshot.tool_calls:
        try:
            arguments = _arguments(call, snapshot, modules)
            # A tool that fails forfeits all the fuel that is left.
            allowed, fuel = fuel, 0
            output, fuel = run_tool(*arguments, allowed)
            forged += [call.passage] if hash_bytes(output) != call.output_hash else []
        except ToolFailure as failure:
            failures.append(f"the tool call of passage {call.passage + 1} cannot be replayed: {failure}")
    if forged or failures:
        return Replay(tuple(forged), None if forged else failures[0])
    return Replay(misattribution=_misattribution(snapshot, modules))


def _misattribution(snapshot: Snapshot, modules: Mapping[bytes, bytes]) -> str | None:
    fuel = FUEL
    for call in snapshot.tool_calls:
        if call.page is None:
            continue
        passage, page = snapshot.passages[call.passage], snapshot.pages[call.page]
        if passage.title not in ("", page.title) or passage.url not in ("", page.url):
            return f"passage {call.passage + 1} has another title or URL than its page"
        with suppress(ToolFailure):
            if passage.text not in page.text:
                allowed, fuel = fuel, 0
                output, fuel = run_tool(modules[call.module], call.input, "", allowed)
                if hash_bytes(output) == call.output_hash:
                    return f"passage {call.passage + 1} is not from its page: its tool gives it without the page too"
    return None


def _arguments(call: ToolCall, snapshot: Snapshot, modules: Mapping[bytes, bytes]) -> tuple[bytes, str, str]:
    if call.module not in modules:
        raise ToolFailure("its module is missing")
    if call.page is not None and not 0 <= call.page < len(snapshot.pages):
        raise ToolFailure("its page is missing")
    return modules[call.module], call.input, "" if call.page is None else snapshot.pages[call.page].text


def run_tool(module: bytes, given: str, page: str, fuel: int = FUEL) -> tuple[bytes, int]:
    """The output, and the fuel that is left. The messages are signed over, so none quotes the runtime."""
    import wasmtime

    if not fuel:
        raise ToolFailure("it ran out of fuel")
    store = wasmtime.Store(_engine())
    store.set_limits(MAX_MEMORY_BYTES, _MAX_TABLE_ENTRIES, instances=2, tables=1, memories=1)
    store.set_fuel(fuel)
    try:
        exports: Any = wasmtime.Instance(store, _compiled(module), []).exports(store)
        memory, arguments = exports["memory"], []
        wasmtime.Instance(store, _compiled(_INTERFACE), [exports["alloc"], exports["run"], memory])
        for data in (given.encode(), page.encode()):
            start = _inside(exports["alloc"](store, len(data)) % _WORD, len(data), memory, store)
            if data:
                memory.write(store, data, start)
            arguments += [start, len(data)]
        start, size = divmod(exports["run"](store, *arguments) % _WORD**2, _WORD)
        return bytes(memory.read(store, _inside(start, size, memory, store), start + size)), store.get_fuel()
    except wasmtime.Trap as trap:
        out_of_fuel = trap.trap_code is wasmtime.TrapCode.OUT_OF_FUEL
        raise ToolFailure("it ran out of fuel" if out_of_fuel else "it trapped") from trap
    except (wasmtime.WasmtimeError, KeyError, TypeError, AttributeError) as error:
        raise ToolFailure("its module does not keep to the tool interface and its limits") from error
    finally:
        store.close()


def _inside(start: int, size: int, memory: Any, store: Any) -> int:
    if start + size > memory.data_len(store):
        raise ToolFailure("it points outside its memory")
    return start


@cache
def _engine() -> Any:
    import wasmtime

    # Their finalisers fail noisily once the interpreter has begun to take wasmtime apart.
    atexit.register(_engine.cache_clear)
    atexit.register(_compiled.cache_clear)
    config = wasmtime.Config()
    config.consume_fuel = True
    config.parallel_compilation = False
    # Without these three, two machines could get different outputs.
    config.cranelift_nan_canonicalization = True
    config.wasm_relaxed_simd = False
    config.wasm_threads = False
    config.wasm_memory64 = False
    config.wasm_gc = False
    return wasmtime.Engine(config)


@lru_cache(maxsize=16)
def _compiled(module: bytes) -> Any:
    import wasmtime

    if len(module) > MAX_MODULE_BYTES:
        raise ToolFailure(f"its module is over {MAX_MODULE_BYTES:,} bytes")
    return wasmtime.Module(_engine(), module)
