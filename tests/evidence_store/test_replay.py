import pytest
import wasmtime
from hypothesis import given
from hypothesis import strategies as st

from evidence_store import replay as replaying
from evidence_store.hashing import hash_bytes
from evidence_store.replay import Replay, ToolFailure, replay, run_tool
from evidence_store.snapshot import Passage, Snapshot, ToolCall
from farm.config.files import SHIPPED

QUOTE = (SHIPPED / "tools/quote.wat").read_bytes()


def tool(body, preamble='(memory (export "memory") 1)'):
    alloc = '(func (export "alloc") (param i32) (result i32) (i32.const 0))'
    return (
        f'(module {preamble} {alloc} (func $run (export "run") (param i32 i32 i32 i32) (result i64) {body}))'.encode()
    )


@given(st.text(max_size=30), st.integers(0, 130) | st.just(10**30), st.integers(0, 130) | st.just(2**32 + 1))
def test_the_quote_tool_cuts_as_a_slice_does(page, start, end):
    assert run_tool(QUOTE, f"{start} {end}", page)[0] == page.encode()[start:end]


def test_it_reads_a_page_of_megabytes_and_may_be_given_in_binary():
    assert run_tool(bytes(wasmtime.wat2wasm(QUOTE)), "5000000 5000003", "x" * 5_000_000 + "end")[0] == b"end"


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (tool("(loop (br 0)) (i64.const 0)"), "out of fuel"),
        (tool("(memory.fill (i32.const 0) (i32.const 0) (i32.const 60000)) (i64.const 0)"), "out of fuel"),
        (tool("(unreachable)"), "trapped"),
        (tool("(i64.const -1)"), "outside its memory"),
        (tool("(i64.const 0)", '(memory (export "memory") 2000)'), "limits"),
        (tool("(i64.const 0)", '(import "wasi_snapshot_preview1" "random_get" (func)) (memory 1)'), "interface"),
        (tool("(i64.const 0)", '(memory (export "memory") 1 1 shared)'), "interface"),
        (tool("(i64.const 0)", '(global (export "memory") i32 (i32.const 0))'), "interface"),
        (b"(module)", "interface"),
        (tool("(i64.const 0)").replace(b"(param i32) ", b"(param v128) "), "interface"),
        (tool("(v128.const i64x2 0 0)").replace(b"result i64", b"result v128"), "interface"),
        (b"\0asm and so on", "interface"),
        (b"\xff\xfe", "interface"),
        (b"", "interface"),
        (QUOTE + b" " * 2**20, "over 1,048,576 bytes"),
    ],
    ids=range(15),
)
def test_a_tool_has_limits_and_no_host(module, cause):
    with pytest.raises(ToolFailure, match=cause):
        run_tool(module, "input", "", fuel=50_000)


def test_endless_recursion_is_a_failure_and_memory_cannot_grow_past_the_limit():
    with pytest.raises(ToolFailure, match="trapped"):
        run_tool(tool("(call $run (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0))"), "", "")
    grow = "(i32.store (i32.const 0) (memory.grow (i32.const 1024))) (i64.const 4)"
    assert run_tool(tool(grow), "", "")[0] == b"\xff" * 4


def test_a_nan_has_the_same_bits_on_every_machine():
    body = "(f32.store (i32.const 0) (f32.div (f32.load (i32.const 8)) (f32.load (i32.const 8)))) (i64.const 4)"
    assert run_tool(tool(body), "", "")[0] == bytes.fromhex("0000c07f")


@pytest.mark.parametrize("order", [list, reversed])
def test_a_call_that_cannot_be_replayed_hides_no_forgery(order):
    calls = ToolCall(hash_bytes(QUOTE), "0 0", 0, hash_bytes(b"A")), ToolCall(b"missing", "", 0, hash_bytes(b"A"))
    assert replay(Snapshot((Passage("A"),), tuple(order(calls)), (), (QUOTE,))) == Replay(forged=(0,))


def test_a_claims_calls_share_one_tank_of_fuel(monkeypatch):
    monkeypatch.setattr(replaying, "FUEL", 100_000)
    module = tool("(memory.fill (i32.const 0) (i32.const 65) (i32.const 60000)) (i64.const 1)")
    call = ToolCall(hash_bytes(module), "", 0, hash_bytes(b"A"))
    found = [replay(Snapshot((Passage("A"),), (call,) * calls, (), (module,))).failure for calls in (1, 2)]
    assert found == [None, "the tool call of passage 1 cannot be replayed: it ran out of fuel"]
