"""Known values: what they settle, and the laws of their join. tests/emulator executes them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
from iga_deps.deps import ops
from iga_deps.deps.depset import ADDRESS
from iga_deps.deps.ops import build_ops
from iga_deps.deps.register_names import describe
from iga_deps.deps.values import bounds
from iga_deps.deps.values.bounds import Bound
from iga_deps.deps.values.contents import Contents
from iga_deps.deps.values.propagation import MOST_FACTS, MOST_VISITS
from iga_deps.kernel.flow.graph import FlowGraph

ANY = "r0-r127"


def ops_of(text, platform="xe2", strict=True, most_visits=MOST_VISITS):
    kernel = iga_deps.parse(text.replace(" | ", "\n"), platform)
    graph = FlowGraph(kernel.instructions, kernel.jumps)
    return build_ops(graph, kernel.target, strict, most_visits)


def grfs_read(text, platform="xe2", strict=True, **options):
    """By the last instruction with an indirect source."""
    built = ops_of(text, platform, strict, **options)
    op = [each for each in built if each.instruction.has_indirect_source()][-1]
    return describe(op.reads.within(0, ADDRESS), 64)


SET, READ = "(W) mov (1) a0.0:uw 0x500:uw", "(W) mov (16) r1:ud r[a0.0]<1;1,0>:ud"
SCALE = "(W) mul (1) r3.0:uw r3.0:uw 0x40:uw | (W) add (1) a0.0:uw r3.0:uw 0x780:uw"
ROWS = "(W) mov (16) r1:ud r[a0.0]<1,0>:ud"
RETURN = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}"


# The GRFs at the error level, and at the strict one.
@pytest.mark.parametrize(
    ("text", "exact", "strict"),
    [
        (f"{SET} | {READ}", "r20", "r20"),
        (f"{SET} | (W) mov (2) r1:ud r[a0.0,-56]<2;1,0>:ud", "r19[8-11,16-19]", None),
        (f"(W) mov (1) r3:uq 0x50000000000:uq | (W) mov (1) a0:uw r3.2:uw | {READ}", "r20", None),
        (f"(W) mov (1) r3.0:f 0x500:f | (W) mov (1) a0.0:uw r3.0:uw | {READ}", "r20", None),
        (f"(W) mov (2) r3:uw 0x54:uv | (W) shl (1) a0.0:uw r3.1:uw 8:w | {READ}", "r20", None),
        (f"(W) mov (2) r3:ud 0x504:uv | (W) shl (1) a0.0:uw r3.2:uw 8:w | {READ}", "", ANY),
        (f"(W) mov (1) r3.0:b -64:w | (W) add (1) a0.0:uw r3.0:b 0x540:uw | {READ}", "r20", None),
        ("(W) mov (1) a0.0:ud 0xA000500:ud | mov (32) r1:d r[a0.0]<16,1>:d", "r20, r40", None),
        (f"{SET} | L: | (W) add (1) r9:d r9:d 1:w | {READ} | (f0.0) jmpi L", "r20", None),
        (f"call (1) r9.0 F | {READ} | {RETURN} | F: | {SET} | ret (1) r9.0", "r20", None),
        # Bounds
        (f"(W) and (1) r3.0:d r2.0:d 15:w | {SCALE} | {READ}", "", "r30-r45"),
        (f"(W) shr (1) r3.0:ud r2.0:ud 30:w | {SCALE} | {READ}", "", "r30-r33"),
        (f"(W) sel (1) (lt)f0.0 r3.0:ud r2.0:ud 2:w | {SCALE} | {READ}", "", "r30-r32"),
        (f"(W) fbl (1) r3.0:ud r2.0:ud | {SCALE} | {READ}", "", "r29-r61"),
        (f"{SET} | (f0.0) jmpi L | (W) mov (1) a0.0:uw 0x580:uw | L: | {READ}", "", "r20, r22"),
        (f"{SET} | (W&f0.0) mov (1) a0.0:uw 0x540:uw | {READ}", "", "r20-r21"),
        ("and (16) r3:uw r2:uw 0x3C:uw | add (16) a0:uw r3:uw 0x500:uw"
         " | mov (16) r1:d r[a0.0]<1,0>:d", "", "r20"),
        ("(W&f0.0) mov (1) a0.0:uw 0x500:uw | (W) mov (1) f0.1:uw 0:w"
         " | (W&f0.0) mov (1) r1:d r[a0.0]:d", "", "r20[0-3]"),
        (f"(W) fbl (1) r3.0:ud r2.0:uw | {SCALE} | {READ}", "", "r29-r45"),
        # What is not known
        (f"mov (1) a0.0:uw 0x500:uw | {READ}", "", ANY),
        (f"(W) mov (1) (sat)a0.0:uw 0x500:uw | {READ}", "", ANY),
        (f"{SET} // R_SYM_ADDR_32: table | {READ}", "", ANY),
        (f"(W) mov (1) a0.0:uw 0x1FF0:uw | {READ}", "", ANY),
        (f"{SET} | L: | {READ} | (W) add (1) a0.0:uw a0.0:uw 64:w | (f0.0) jmpi L", "", ANY),
        (f"{SET} | call (1) r9.0 r8.0 | {READ}", "", ANY),
        (f"{SET} | call (1) r9.0 F | {RETURN} | F: | {READ} | ret (1) r9.0", "", ANY),
        (f"{SET} | (f0.0) jmpi L | L: | {READ} | (W) jmpi r8.0", "", ANY),
        (f"(W) mov (1) r8.0:d L | (W) jmpi r8.0 | {SET} | L: | {READ}", "", ANY),
        (f"{SET} | .inline_inst 1 2 3 4 | {READ}", "", ANY),
        ("(W&f0.0) mov (1) a0.0:uw 0x500:uw | (W) mov (1) f0.0:uw 1:w"
         " | (W&f0.0) mov (1) r1:d r[a0.0]:d", "", ANY),
        ("mov (16|M16) a0:uw 0x500:uw | mov (16|M0) r1:d r[a0.0]<1,0>:d", "", ANY),
        ("mov (16) a0:uw 0x500:uw | endif (16) L | L: | mov (16) r1:d r[a0.0]<1,0>:d", "", ANY),
        ("(W) mov (1) r3.0:uw 0x500:uw | mov (1) r[a0.4]<1>:d 0:w"
         f" | (W) mov (1) a0.0:uw r3.0:uw | {READ}", "", ANY),
        ("(W) mov (1) r3.0:uw 0x500:uw | send.ugm (1) r1 r8 null:0 0x0 a0.0"
         f" | (W) mov (1) a0.0:uw r3.0:uw | {READ}", "", ANY),
    ],
)  # fmt: skip
def test_addresses(text, exact, strict):
    assert grfs_read(text, strict=False) == exact
    assert grfs_read(text) == (strict or exact)


LANES = "(W) mov (8) r3:uw 0x01234567:uv | (W) shl (8) r3:uw r3:uw 2:uw"
MOVI = "movi (8) r8:ud r[a0.0]<8;8,1>:ud null:ud"


@pytest.mark.parametrize(
    ("text", "exact", "strict"),
    [
        (f"{LANES} | (W) add (8) a0:uw r3:uw 0x520:uw | {MOVI}", "r20[32-63]", "r20"),
        # The first address names the register, and each of the others only a place in it.
        (f"(W) mov (8) a0:uw 0xA04:uw | {SET} | {MOVI}", "r20[0-7]", "r20, r40"),
        (f"{SET} | {MOVI}", "r20", ANY),
        # Channel 0 may be off, and then its old address counts.
        (f"(W) mov (8) a0:uw 0x540:uw | (f0.0) mov (8) a0:uw 0x500:uw | (f0.0) {MOVI}",
         "", "r20-r21"),
        (f"(f0.0) mov (8) a0:uw 0x500:uw | (f0.0) {MOVI}", "", ANY),
    ],
)  # fmt: skip
def test_movi_has_an_address_for_each_channel(text, exact, strict):
    assert [grfs_read(text, strict=level) for level in (False, True)] == [exact, strict]


@pytest.mark.parametrize("strict", [False, True])
def test_an_indirect_destination(strict):
    op = ops_of(f"{SET} | mov (2) r[a0.0,1]<4>:ub 1:w", strict=strict)[-1]
    assert describe(op.writes, 64) == ("r20[0-1,4-5]" if strict else "r20[1,5]")
    assert describe(op.rewrites, 64) == "r20[0-1,4-5]"
    assert not op.kind & ops.UNKNOWN_ADDRESS


def test_each_byte_of_a_gather_list_is_known_by_itself():
    gather = "(W) send.ugm (16) null r[s0.0] 0x0 0x06000584"
    assert grfs_read(f"(W) mov (1) s0.0:uq 0x140B0A:uq | {gather}", "xe3") == "r10-r11, r20"
    partial = f"(W) mov (1) s0.0:uw 0x0B0A:uw | {gather}"
    assert [grfs_read(partial, "xe3", strict) for strict in (False, True)] == ["r10-r11", ANY]
    assert ops_of(partial, "xe3")[-1].kind & ops.UNKNOWN_ADDRESS


@pytest.mark.parametrize(
    ("descriptor", "shape", "result"),
    [
        (0x8803, 0x1070F, "r40-r47"),
        (0x8803, 0x00004, "r40"),
        (0x9403, 0x00F06, "r40-r46"),  # transposed
        (0x8203, 0x0041F, "r40-r43"),  # VNNI: five rows of bytes count as eight
        (0x9003, 0x31F0F, "r40-r71"),
    ],
)
def test_a_block_load_leaves_its_own_shape_alone_in_a_loop(descriptor, shape, result):
    load = f"(W) sendg.ugm (1) r40 r72:1 null:0 {descriptor:#x}"
    text = f"(W) mov (1) r72.7:f {shape:#x}:f | L: | {load} | (f0.0) jmpi L"
    for strict in (False, True):
        op = ops_of(text, "xe3p", strict)[1]
        assert (describe(op.writes, 64), op.kind & ops.UNKNOWN_LENGTH) == (result, 0)


@pytest.mark.parametrize(
    ("platform", "message", "written", "longer"),
    [
        ("xe2", "load_block2d.ugm.d16.a64 (1) r40:4 [r9:1]", "r40-r43", "r40-r47"),
        ("xe2", "load_block2d.ugm.d16.a64 (1) r40:10 [r9:1]", "r40-r49", "r40-r49"),
        ("xe2", "store_block2d.ugm.d32.a64 (1) [r9:1] r40:8", "r40-r47", "r40-r55"),
        ("xehpc", "send.ugm (1) r40 r9 null:0 0x0 0x02400203", "r40-r43", "r40-r47"),
        ("xehpc", "send.ugm (1) null r9 r40:4 0x0 0x02000207", "r40-r43", "r40-r47"),
        ("xe3p", "sendg.ugm (1) null r9:1 r40:4 0x8807", "r40-r43", "r40-r47"),
    ],
)
def test_the_strict_level_believes_a_shape_that_needs_more(platform, message, written, longer):
    for strict, expected in ((False, written), (True, longer)):
        op = ops_of(f"(W) mov (1) r9.7:ud 0x1070F:ud | {message}", platform, strict)[-1]
        assert describe((op.reads | op.writes).within(10 * 64, ADDRESS), 64) == expected


def test_descriptors_give_lengths_the_queue_and_the_kind():
    text = "(W) mov (1) a0.0:ud 0x0421C0FE:ud | (W) mov (1) a0.2:ud 0xC0:ud"
    op = ops_of(f"{text} | send.dc0 (8) r20 r8 r30 a0.2 a0.0", "xehp")[-1]
    constant = ops_of("send.dc0 (8) r20 r8 r30 0xC0 0x0421C0FE", "xehp")[0]
    assert describe(op.reads.within(0, ADDRESS), 32) == "r8-r9, r30-r32"
    assert (op.writes, op.queue(), op.kind) == (constant.writes, constant.queue(), constant.kind)
    assert op.kind & ops.FENCE


@pytest.mark.parametrize(("control", "is_check"), [("3:w", True), ("1:w", False), ("r2:d", True)])
def test_a_ray_query_check_is_told_by_its_payload(control, is_check):
    text = f"(W) mov (1) r10.4:ud {control} | send.rta (16) null r10 r12:1 0x0 0x02000100"
    assert bool(ops_of(text)[-1].kind & ops.RAY_QUERY_CHECK) == is_check


SAVE, RESTORE = "(W) mov (1) r2.0:ud cr0.0:ud", "(W) mov (1) cr0.0:ud r2.0:ud"


@pytest.mark.parametrize(
    ("text", "is_mode_access"),
    [
        ("(W) mov (1) r2.0:ud sr0.1:ud", True),
        ("(W) mov (1) r2.0:ud cr0.1:ud", False),
        ("(W) mov (1) r2.0:ud tm0.0:ud", False),
        ("(W) or (1) cr0.0:ud cr0.0:ud 0x4C0:uw", True),
        ("(W) or (1) cr0.0:ud cr0.0:ud -1:w", False),
        ("(W) and (1) cr0.0:ud cr0.0:ud -49:w", True),
        ("(W) and (1) cr0.0:ud cr0.0:ud 0xFFCF:uw", False),
        ("(W) mov (1) cr0.0:uw r2.0:uw", True),
        ("(W) mov (1) sr0.0:uw r2.0:uw", False),
        ("(W) mov (1) r3.0:ud 0x30:uw | (W) xor (1) cr0.0:ud cr0.0:ud r3.0:ud", True),
        (RESTORE, False),
        (f"{SAVE} | (W) or (1) cr0.0:ud cr0.0:ud 0x30:uw | (f0.0) jmpi L | L: | {RESTORE}", True),
        (f"{SAVE} | (W) and (1) r2.0:ud r2.0:ud -49:w | {RESTORE}", True),
        (f"{SAVE} | (W) and (1) r2.0:ud r2.0:ud 0xFF:uw | {RESTORE}", False),
        (f"{SAVE} | (W) mov (1) r2.3:ub 0:w | {RESTORE}", False),
        (f"{SAVE} | (W) mov (1) cr0.0:ud 0:w | {RESTORE}", False),
        (f"(f0.0) jmpi L | {SAVE} | L: | {RESTORE}", False),
    ],
)
def test_mode_accesses(text, is_mode_access):
    kind = ops_of(text)[-1].kind & (ops.SPECIAL | ops.MODE_ACCESS)
    assert kind == ops.SPECIAL | ops.MODE_ACCESS * is_mode_access


CONSTANT, DISCARD = "(W) mov (1) null:ud 7:ud", "(W) mov (1) null:ud r5.0:ud"


# One character for each instruction: whether it has the bit.
@pytest.mark.parametrize(
    ("bit", "platform", "text", "expected"),
    [
        ("DISCARDS_READ", "xehpc", f"{DISCARD} | {CONSTANT} | mov (1) null:ud r5.0:ud", "x.."),
        ("DISCARDS_READ", "xe2", DISCARD, "."),
        ("DISCARDS_RESULT", "xehpc",
         f"{CONSTANT} | sync.nop null | {DISCARD} | {DISCARD} | nop | {DISCARD}", "..xx.."),
        ("DISCARDS_RESULT", "xehpc", f"{CONSTANT} | L: | {DISCARD} | (f0.0) jmpi L", "..."),
        ("SKIPPABLE", "xe2", "mov (16|M16) r2:d 0:w | (W) mov (1) r2:d 0:w | mov (32) r2:d 0:w"
         " | (f0.0) sel (32) r2:d r4:d 0:w | (W&f0.0) mov (1) r2:d 0:w | (f0.0) jmpi 16", "x...x."),
        ("INDIRECT_SOURCE", "xehpg", f"{SET} | {READ} | mov (8) r[a0.0]<1>:d 0:w", ".x."),
        ("MAY_WRITE_MEMORY", "xe2", "load.ugm.d32.a32 (16) r2 [r4] | store.ugm.d32.a32 (16) [r4] r2"
         " | send.ugm (1) r2 r4 null:0 0x0 0x0210001F | send.ugm (1) r2 r4 null:0 0x0 a0.0"
         " | send.smpl (1) r2 r4 null:0 0x0 a0.0", ".xxx."),
    ],
)  # fmt: skip
def test_kinds(bit, platform, text, expected):
    kinds = [op.kind & getattr(ops, bit) for op in ops_of(text, platform)]
    assert "".join("x" if kind else "." for kind in kinds) == expected


def test_with_too_few_visits_less_is_known():
    # The address moves one register on in each trip, so each visit demands one more.
    shifts = " | ".join(f"(W) mov (1) r{n}.0:uw r{n + 1}.0:uw" for n in range(3, 9))
    fill = " | ".join(f"(W) mov (1) r{n}.0:uw 0x500:uw" for n in range(3, 10))
    text = f"{fill} | L: | (W) mov (1) a0.0:uw r3.0:uw | {READ} | {shifts} | (f0.0) jmpi L"
    assert [grfs_read(text, most_visits=limit) for limit in (3, MOST_VISITS)] == [ANY, "r20"]


@pytest.mark.parametrize(("count", "expected"), [(2, "r20"), (MOST_FACTS // 32 + 1, ANY)])
def test_only_so_many_facts_leave_a_block(count, expected):
    fill = " | ".join(f"(W) mov (16) r{n + 30}:uw 0x500:uw" for n in range(count))
    uses = " | ".join(f"(W) mov (16) a0:uw r{n + 30}:uw | {ROWS}" for n in range(count))
    assert grfs_read(f"{fill} | (f0.0) jmpi L | L: | {uses}").startswith(expected)


def values_of(bound):
    return {(bound.low + n * bound.step) & 0xFFFF for n in range(bound.count)}


def holds(bound, values):
    return bound is None or {value & 0xFFFF for value in values} <= values_of(bound)


WORDS = st.sampled_from([0, 1, 15, 0x40, 0x500, 0x8000, 0xFFF0, 0xFFFF]) | st.integers(0, 0xFFFF)
BOUNDS = st.builds(Bound, WORDS) | st.builds(
    Bound, WORDS, st.sampled_from([1, 2, 3, 4, 64, 4096]), st.integers(2, 12)
)


@given(BOUNDS, BOUNDS)
def test_the_join_of_bounds_is_an_idempotent_and_commutative_upper_bound(one, other):
    joined = bounds.join(one, other)
    assert holds(joined, values_of(one) | values_of(other))
    assert bounds.join(one, one) is one
    assert repr(joined) == repr(bounds.join(other, one))


@given(BOUNDS, BOUNDS, st.integers(0, 15))
def test_arithmetic_on_bounds_holds_every_result(one, other, bits):
    pairs = [(a, b) for a in values_of(one) for b in values_of(other)]
    assert holds(bounds.add(one, other), [a + b for a, b in pairs])
    assert holds(bounds.multiply(one, other), [a * b for a, b in pairs])
    assert holds(bounds.shift_right(one, bits), [a >> bits for a, _ in pairs])
    assert holds(bounds.within_bits(bounds.possible_bits(one)), values_of(one))


def contents(constants, modes):
    state = Contents()
    state.constants, state.saved_modes = dict(constants), set(modes)
    return state


def joined(one, other):
    return one.join(other, False)


def facts(state):
    return set(state.constants.items()) | state.saved_modes


STATES = st.builds(
    contents,
    st.dictionaries(st.integers(0, 3), st.integers(0, 1)),
    st.sets(st.sampled_from([4, 8])),
)


@given(STATES, STATES, STATES)
def test_the_join_of_constants_is_their_intersection(one, other, third):
    both = joined(one, other)
    assert facts(both) == facts(one) & facts(other) == facts(joined(other, one))
    assert (both is not one) == (facts(both) != facts(one))
    assert facts(joined(both, third)) == facts(joined(one, joined(other, third)))


def test_widening_drops_only_a_bound_that_grows():
    old, new = Contents(), Contents()
    old.bounds, new.bounds = {0: Bound(0, 4, 3), 2: Bound(8)}, {0: Bound(4), 2: Bound(9)}
    assert list(old.join(new, True).bounds) == [0]


@pytest.mark.corpus
def test_no_gather_and_no_block_message_of_the_compiler_is_unseen(corpus):
    seen = 0
    for path in corpus.glob("xe3*/*.asm", names=["current"]):
        text = path.read_text()
        if "r[s0" in text or "block2d" in text:
            kernel = iga_deps.load(path)[0]
            graph = FlowGraph(kernel.instructions, kernel.jumps)
            sends = [op for op in build_ops(graph, kernel.target, False) if op.message]
            unknown = ops.UNKNOWN_ADDRESS | ops.UNKNOWN_LENGTH
            assert [op.instruction for op in sends if op.kind & unknown] == [], path
            seen += 1
    assert seen > 80
