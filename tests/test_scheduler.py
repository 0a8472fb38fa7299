"""`schedule`: what it moves, and what it must leave."""

import json

import numpy as np
import pytest
from librt.vecs import vec
from mypy_extensions import i64

import add
import iga_deps
import naive
from iga_deps.api import scheduling
from iga_deps.api.assigning import assign_reordered
from iga_deps.deps.depset import EMPTY
from iga_deps.deps.ops import build_ops
from iga_deps.deps.ordering.accesses import Effect
from iga_deps.deps.ordering.effects import find_effects
from iga_deps.deps.ordering.entries import graph_with_entries
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import address, payload
from iga_deps.kernel.edits import reordering
from iga_deps.scheduler import phases
from iga_deps.scheduler.checker import SOUND, first_fault
from iga_deps.scheduler.phases import Order, find_order
from support import load, parse, store, waits, write

EOT = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}"
# The second load gains 200 cycles by passing the use of the first, and all that stands between.
FIRST, USE = load(20, 4), "mov (8) r30:f r20:f"
SECOND, SECOND_USE = load(21, 5), "mov (8) r31:f r21:f"
SLM_LOAD = "(W) send.slm (1) r22 r6 null:0 0x0 0x02108500"
SLM_STORE = "(W) send.slm (1) null r6 r20:1 0x0 0x02008504"
FENCE = "(W) send.ugm (1) r9 r0 null:0 0x0 0x0210061F"
DPAS = "dpas.8x8 (16) r{0}:f r{0}:f r{1}:bf r{2}.0:bf"


def order_of(lines, platform="xe2", **options):
    """The lines in the scheduler's order, even where `schedule` would find that it does not pay."""
    kernel = parse("\n".join(lines), platform)
    moves = reordering(kernel, find_order(kernel, **options).indices)
    result = assign_reordered(moves, **options)
    assert iga_deps.lint(result.kernel, strict=True) == [], result.text
    assert naive.check(result.kernel, True) == set(), result.text
    return [lines[kernel.line(step.index) - 1] for step in result.steps]


def is_before(order, earlier, later):
    return order.index(earlier) < order.index(later)


def test_a_load_moves_up_past_a_stall():
    assert order_of([FIRST, USE, SECOND, SECOND_USE]) == [FIRST, SECOND, USE, SECOND_USE]


def test_a_block_that_would_not_get_faster_stays():
    slow = ["mov (8) r1:f 1.0:f", "mov (8) r2:d 1:w", "mov (8) r3:f 1.0:f", "next:"]
    assert order_of([*slow, FIRST, USE, SECOND, SECOND_USE])[:5] == [*slow[:3], FIRST, SECOND]


@pytest.mark.parametrize(("gain", "is_rough"), [(0.01, False), (0.5, True)])
def test_a_doubtful_gain_is_confirmed_with_annotations(monkeypatch, gain, is_rough):
    kernel = parse("\n".join([FIRST, SECOND, USE, SECOND_USE]), "xe2")
    monkeypatch.setattr(scheduling, "find_order", lambda *_: Order([0, 2, 1, 3], gain, is_rough))
    assert iga_deps.schedule(kernel).text == iga_deps.assign(kernel).text


def test_a_load_that_a_later_block_uses_goes_first():
    chain = ["mov (8) r1:f 1.0:f", "mov (8) r2:f r1:f", "mov (8) r3:f r2:f"]
    assert order_of([*chain, FIRST, "next:", USE])[0] == FIRST


def test_a_load_for_the_next_trip_goes_first():
    chain = ["mov (8) r1:f r20:f", "mov (8) r2:f r1:f", "mov (8) r3:f r2:f", "mov (8) r7:f r3:f"]
    order = order_of(["top:", *chain, FIRST, "(W&f0.0) jmpi top"])
    assert order[:2] == [chain[0], FIRST]


@pytest.mark.parametrize(
    ("platform", "wall"),
    [
        ("xe2", "label:"),
        ("xe2", "cross_thread_prolog:"),
        ("xe2", "nop"),
        ("xe2", "(W) sync.bar 0x0"),
        ("xe2", "(W) send.gtwy (1) null r9 null:0 0x0 0x02000004"),
        ("xe2", "(W) sendc.ugm (1) r40 r9 null:0 0x0 0x02108580"),
        ("xe2", "(W) or (1) cr0.0:ud cr0.0:ud 0x4C0:uw"),
        ("xe2", "(W) mov (1) r40.0:ud tm0.0:ud"),
        ("xe2", "(W) mov (1) r40.0:ud n0.0:ud"),
        ("xe2", "math.invm (8) (eo)f0.0 r40.mme0:f r41.nomme:f r42.nomme:f"),
        ("xe2", "(W) mov (16) a0.0:uw 0x0:uw"),
        ("xe2", "(W) mov (16) null:ud 0x1234:ud"),
        ("xe2", "(W) add (1) null:uw null:uw 0x0:uw"),
        ("xe2", "mov (8) r40:f 1.0:f {Breakpoint}"),
        ("xe2", "mov (8) r40:f 1.0:f // iga-deps: keep"),
        ("xelp", "mov (8) r40:f r40:f"),
    ],
)
def test_nothing_passes_a_wall(platform, wall):
    first, second = "math.inv (8) r20:f r4:f", "math.inv (8) r21:f r5:f"
    assert is_before(order_of([first, USE, second, SECOND_USE], platform), second, USE)
    lines = [first, USE, wall, second, SECOND_USE]
    assert order_of(lines, platform) == [line for line in lines if not line.endswith(":")]


@pytest.mark.parametrize(
    ("between", "later", "passes"),
    [
        (store(20, 6), SECOND, False),
        (SLM_STORE, SECOND, True),
        (store(20, 6), SLM_LOAD, True),
        (SLM_STORE, SLM_LOAD, False),
        (f"{store(20, 6)} // iga-deps: memory a", f"{SECOND} // iga-deps: memory b", True),
        (f"{store(20, 6)} // iga-deps: memory a", f"{SECOND} // iga-deps: memory a", False),
        (f"{store(20, 6)} // iga-deps: memory a", SECOND, False),
        ("atomic_iadd.ugm.d32.a64 (16) null [r6:2] r20:1", SLM_LOAD, False),
        ("(W) mov (1) null:ud r20.0:ud", SECOND, False),  # as after a probe
        (load(23, 20), SECOND, True),
    ],
)
def test_which_messages_pass_each_other(between, later, passes):
    lines = [FIRST, between, later, "add (8) r31:f r21:f r22:f"]
    assert is_before(order_of(lines), later, between) == passes


def test_no_message_passes_a_fence_or_its_commit():
    commit = "(W) mov (8) null:ud r9:ud"
    lines = [FIRST, SLM_STORE, FENCE, commit, SECOND, SECOND_USE]
    assert order_of(lines) == lines


def test_a_written_order_between_two_memories_stays():
    lines = [f"{FIRST} {{$0}}", f"{SLM_STORE} {{$1}}", "(W) sync.nop null {$1.dst}"]
    lines += [f"{SECOND} {{$2}}", f"{SECOND_USE} {{$2.dst}}"]
    lines += [load(24, 21), "mov (8) r32:f r24:f", load(25, 7), "mov (8) r33:f r25:f", EOT]
    kernel = parse("\n".join(lines), "xe2")
    steps = iga_deps.schedule(kernel).steps
    indices = [step.index for step in steps]
    assert is_before(indices, 1, 3) and is_before(indices, 1, 7) and indices != sorted(indices)
    after_store = steps[indices.index(1) + 1]
    token = steps[indices.index(1)].swsb.token
    assert f"${token}.dst" in waits(after_store) or after_store.swsb.token == token
    assert is_before([step.index for step in iga_deps.schedule(kernel, fresh=True).steps], 3, 1)


def test_a_load_that_is_waited_for_stays_before_a_store_to_another_memory():
    slow = ["math.inv (8) r6:f r7:f", "math.inv (8) r6:f r6:f", SLM_LOAD]
    lines = [*slow, "mov (8) r30:f r22:f", store(8, 9), SECOND, SECOND_USE, EOT]
    assert is_before(order_of(lines), store(8, 9), SLM_LOAD)
    annotated = iga_deps.assign(parse("\n".join(lines), "xe2")).kernel
    functions = [step.instruction.operation.function for step in iga_deps.schedule(annotated).steps]
    assert functions.index("slm") < functions.index("ugm")


def test_a_wait_that_a_builder_asks_for_stays():
    builder = iga_deps.KernelBuilder("xe2", "flag", grf=256)
    builder.wait(builder.emit("store.ugm.d32.a64", 16, address(payload(4, 2)), payload(8, 1)))
    builder.emit("store.ugm.d32.a64", 16, address(payload(6, 2)), payload(9, 1))
    end_thread(builder)
    kernel = builder.build()
    assert iga_deps.schedule(kernel).text == iga_deps.assign(kernel).text


CSEL = "(W) csel (4) (eq)f0.0 r1.0<1>:w r1.0<4;1>:w r1.0<4;1>:w r1.0<1>:w"
DUMMY_READS = ["(W) mov (1) null:ud 0x30433:ud", "(W) mov (1) null:ud r4.0:ud"]
DUMMY_DPAS = "dpas.8x8 (8) r40:f null:f r40:bf r40.0:bf"
FILLERS = [f"mov (8) r{n}:d {n}:w" for n in range(60, 64)]


@pytest.mark.parametrize(
    ("platform", "together"),
    [
        ("xelp", [CSEL, "(f0.0) send.dc1 (8) r40 r30 null 0x0 0x02106E00"]),
        ("xelp", [CSEL, "(f0.0) goto (8) end end"]),
        ("xelp", ["(W) mov (16) acc0.0:f 0x0:f", CSEL, EOT.replace("gtwy", "ts")]),
        ("xehpc", ["(W) mov (16) acc0.0:f 0x0:f", store(30, 6), EOT]),
        ("mtl", ["mov (8) r30:ud r30:ud", "dpas.8x8 (8) r40:f r40:f r30:bf r50.0:bf"]),
        ("xe2", [FENCE.replace("ugm", "tgm"), FENCE.replace("ugm", "tgm").replace("r9", "r10")]),
        ("xehpc", [*DUMMY_READS, "mov (8) r4:f r30:f"]),
        ("xehpc", ["(W) mov (16) r40.0<1>:ub r8:ub {Atomic}", "(W) mov (16) r40.16<1>:ub r30:ub"]),
        ("xe2", [DPAS.format(40, 70, 80), DPAS.format(48, 70, 28)]),
        ("xehpg", [DUMMY_DPAS, "dpas.8x8 (8) r40:f r40:f r30:bf r70.0:bf"]),
    ],
)  # fmt: skip
def test_what_moves_as_one(platform, together):
    """Part of each group waits for r30, and the fillers would like to fill that stall."""
    slow = ["math.inv (8) r20:f r5:f", USE]
    free = [*FILLERS, "mov (8) r65:d r63:d", "mov (8) r66:d r65:d", "mov (8) r67:d r66:d"]
    order = order_of([*slow, *free, *together, "end:", "nop"], platform)
    start = order.index(together[0])
    assert order[start : start + len(together)] == together
    assert order[:3] != [*slow, FILLERS[0]]


def test_the_dummy_reads_of_xehpc_move_with_their_instruction():
    overwriter = "mov (8) r4:f 0.0:f"
    order = order_of([FIRST, USE, *DUMMY_READS, overwriter, SECOND, SECOND_USE], "xehpc")
    assert order[2:6] == [*DUMMY_READS, overwriter, USE]


def test_a_flush_stays_before_all_of_its_sends():
    """The first send would like to go ahead, since the second waits for its address."""
    sends = [f"(f0.0) send.dc1 (8) r{n} r{n + 10} null 0x0 0x02106E00" for n in (40, 44)]
    slow = ["math.inv (8) r54:f r5:f", "math.inv (8) r54:f r54:f"]
    order = order_of([*slow, CSEL, *sends, "mov (8) r2:f r40:f", "nop"], "xelp")
    assert order[order.index(CSEL) :][:3] == [CSEL, *sends]


@pytest.mark.parametrize("has_own_flush", [False, True])
def test_a_flush_serves_later_loads_that_have_none(has_own_flush):
    """`stale` leaves r44 in the float pipe, and has to be flushed before the second load."""
    first, second = [f"(f0.0) send.dc1 (8) r{n} r{n + 10} null 0x0 0x02106E00" for n in (40, 44)]
    slow, stale = "math.inv (8) r6:f r5:f", "add (8) r7:f r6:f r44:f"
    flush = ["csel (4) r3:f r3:f r3:f r3:f"] * has_own_flush
    lines = [slow, stale, CSEL, first, "(W) mov (1) f0.0:uw r8:uw", *flush, second]
    lines += [f"math.inv (8) r40:f r{source}:f" for source in (40, 40, 40)]
    assert is_before(order_of(lines, "xelp"), stale, CSEL) != has_own_flush


def test_a_label_inside_an_idiom_holds_both_parts():
    send = "(f0.0) send.dc1 (8) r40 r30 null 0x0 0x02106E00"
    slow = ["math.inv (8) r20:f r5:f", "math.inv (8) r20:f r20:f", USE]
    later = ["math.inv (8) r60:f r5:f", "math.inv (8) r60:f r60:f", "mov (8) r2:f r60:f"]
    order = order_of([*slow, CSEL, "label:", send, *later], "xelp")
    assert order[:5] == [*slow, CSEL, send]


@pytest.mark.parametrize(("src1", "stays"), [(80, True), (90, False)])
def test_on_xehpg_what_stands_between_dpas_that_share_src1_stays(src1, stays):
    first, second = (
        f"dpas.8x8 (8) r{n}:f r{n}:f r{m}:bf r70.0:bf" for n, m in ((40, 80), (48, src1))
    )
    lines = [first, "mov (8) r1:f r40:f", second, "mov (8) r2:f r48:f"]
    assert (order_of(lines, "xehpg") == lines) == stays


def test_with_fused_eus_dpas_stay_in_order():
    first, second = (
        f"dpas.8x8 ({{}}) r{n}:f r{n}:f r{m}:bf r70.0:bf" for n, m in ((40, 20), (48, 80))
    )
    for platform, size, stays in (("xehpg", 8, True), ("xe2", 16, False)):
        pair = first.format(size), second.format(size)
        lines = [FIRST, pair[0], FILLERS[0], pair[1], "mov (8) r1:f r48:f"]
        assert is_before(order_of(lines, platform), *pair) == stays


@pytest.mark.parametrize(
    ("platform", "first", "second", "are_forbidden"),
    [
        ("xe2", "mul (16) r40:d r8:w r9.0<0;1,0>:w", "mul (16) r42:d r8:d r9.0<1;1,0>:d", True),
        ("xe2", "mul (16) r40:d r8:w r7.0<0;1,0>:w", "mul (16) r42:d r8:d r9.0<1;1,0>:d", False),
        ("xe2", "add (16) r40:d r8:d r9:d", "macl (16) r42:d r8:d r9:d", True),
        ("xe2", "add (16) r40:d r8:d r9:d", "mul (16) r42:d r8:d r9:d", False),
        ("xehpc", "mov (16) r40:hf r8:hf", "add (16) r42:hf r8:hf r9:hf", True),
        ("xehpc", "mul (16) r40:hf r8:hf r7:hf", "add (16) r42:hf r8:hf r9:hf", False),
    ],
)
def test_no_neighbours_that_an_erratum_forbids(platform, first, second, are_forbidden):
    """The instruction between the two stalls, so the second would like to pass it."""
    kind = "d" if platform == "xe2" else "f"
    between = f"mov (8) r30:{kind} r20:{kind}"
    users = [load(44, 40), load(45, 42), "add (8) r1:f r44:f r45:f"]
    order = order_of([FIRST, first, between, second, *users], platform)
    in_pipe = [line for line in order if line in (first, between, second)]
    assert (in_pipe[:2] != [first, second]) == are_forbidden


def test_no_forbidden_neighbours_across_a_label():
    first, second = "mul (16) r40:d r20:w r9.0<0;1,0>:w", "mul (16) r42:d r8:d r9.0<1;1,0>:d"
    chain = ["mov (8) r1:d 1:w", "mov (8) r2:d r1:d", "mov (8) r3:d r2:d"]
    assert order_of([FIRST, first, *chain, "next:", "mov (8) r7:d 0:w"])[-2] == first
    assert order_of([FIRST, first, *chain, "next:", second])[-2] != first


def test_keep_leaves_annotated_instructions_where_they_are():
    lines = [f"{FIRST} {{$3}}", f"{USE} {{$3.dst}}", SECOND, SECOND_USE, load(24, 7)]
    lines.append("mov (8) r32:f r24:f")
    assert order_of(lines, keep=True) == [*lines[:3], lines[4], lines[3], lines[5]]
    assert "{$3}" in iga_deps.schedule(parse("\n".join(lines), "xe2"), keep=True).text


def test_a_relocation_keeps_its_offset_unless_it_may_move():
    relocated = "(W) mov (1) r5.0:ud 0x0:ud // R_SYM_ADDR_32: table"
    lines = [f"{FIRST} {{$0}}", f"{USE} {{$0.dst}}", relocated, SECOND, SECOND_USE, EOT]
    kernel = parse("\n".join(lines), "xe2")
    assert iga_deps.schedule(kernel).moved == []
    moved = iga_deps.schedule(kernel, move=True)
    assert len(moved.moved) == 1 and moved.text.index("R_SYM_ADDR_32") < moved.text.index(USE)


def test_the_code_before_a_recorded_entry_stays_unless_it_may_move():
    lines = [f"{FIRST} {{$0}}", f"{USE} {{$0.dst}}", SECOND, SECOND_USE]
    kernel = parse("\n".join([*lines, "cross_thread_prolog:", EOT]), "xe2")
    assert not iga_deps.schedule(kernel).edits.reorders
    assert iga_deps.schedule(kernel, move=True).edits.reorders


def test_arithmetic_on_ip_keeps_its_place():
    lines = ["(W) add (1) r6.0:d -ip:d r3.0:d", FIRST, USE, "(W) add (1) r6.0:d r6.0:d -96:d"]
    lines += [SECOND, SECOND_USE, "(W) call (1) r9.0 r6.0", EOT]
    assert order_of(lines) == lines


@pytest.mark.parametrize(
    ("lines", "is_sound"),
    [
        (["mov (8) r1:f 1.0:f", "mov (8) r2:f r1:f"], False),
        (["mov (8) r2:f r1:f", "mov (8) r1:f 1.0:f"], False),
        (["(f0.0) mov (8) r1:f 2.0:f", "mov (8) r1:f 1.0:f"], False),
        (["mov (1) r1.0:f 2.0:f", "mov (1) r1.1:f 1.0:f"], True),
        (["mov (8) r2:f r1:f", "mov (8) r3:f r1:f"], True),
        (["cmp (8) (lt)f0.0 null:f r1:f r2:f", f"(W&f0.0) {FIRST[4:]}"], False),
        ([store(8), SECOND], False),
        ([SECOND, store(8)], False),
        ([FIRST, SECOND], True),
    ],
)
def test_the_checker_judges_a_swap(lines, is_sound):
    kernel = parse("\n".join(["nop", *lines, "nop"]), "xe2")
    graph = graph_with_entries(kernel)
    effects = find_effects(graph, kernel.target, build_ops(graph, kernel.target, False))
    assert first_fault(effects, vec[i64]([0, 1, 2, 3])) == SOUND
    assert (first_fault(effects, vec[i64]([0, 2, 1, 3])) == SOUND) == is_sound


@pytest.mark.interpreted
def test_the_checker_stops_a_scheduler_that_has_lost_an_edge(monkeypatch):
    kernel = parse("\n".join([FIRST, store(20, 6), SECOND, SECOND_USE]), "xe2")
    find_edges = phases.find_edges

    def without_memory(paths, effects, **options):
        bare = [Effect(e.reads, e.writes, e.kills, e.rewrites, EMPTY, EMPTY) for e in effects]
        return find_edges(paths, bare, **options)

    monkeypatch.setattr(phases, "find_edges", without_memory)
    with pytest.raises(iga_deps.IgaDepsError, match="past one that it depends on"):
        iga_deps.schedule(kernel)


@pytest.mark.parametrize("text", ["", "label:", "(W) sync.nop null", "mov (8) r1:f r1:f"])
def test_next_to_nothing(text):
    kernel = parse(text, "xe2")
    assert find_order(kernel).indices == list(range(len(kernel)))
    assert iga_deps.schedule(kernel).text == iga_deps.assign(kernel).text


def test_the_command_takes_the_options_of_assign(cli):
    text = f"//.platform XE2\n{FIRST} // a\n{USE} // b\n{SECOND} // c\n{SECOND_USE} // d\n{EOT}\n"
    out = cli("schedule", write("k.asm", text), "--reserve-tokens=0").out
    assert [line[-1] for line in out.splitlines()[1:5]] == list("acbd") and "$0" not in out
    assert json.loads(cli("schedule", "k.asm", "--format=json").out)
    assert "unknown platform" in cli("schedule", "k.asm", "-p", "xe9").err


@pytest.mark.parametrize("platform", ["xehpg", "xe2", "xe3p"])
def test_a_built_kernel_keeps_its_interface_and_its_results(platform, iga64):
    kernel = add.build(platform)
    result = iga_deps.schedule(kernel)
    assert result.edits.reorders
    assert all(step.tag is kernel.instructions[step.index].tag for step in result.steps)
    a, b, c = np.arange(64, dtype=np.float32), np.ones(64, np.float32), np.zeros(64, np.float32)
    iga_deps.run(result.zebin, 64, 64, a, b, c, np.int32(64))
    assert (c == a + b).all()
