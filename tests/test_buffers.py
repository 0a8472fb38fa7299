"""RegBuffer and its allocator."""

import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
from iga_deps import DepSetBuilder, IgaDepsError, KernelBuilder, RegBuffer
from iga_deps.frontend.allocator import RegAllocator
from iga_deps.frontend.operands import grf, null

SPLIT = RegBuffer("c", [10, 20], 4, 32, "f")  # r10-r13 and r20-r23
SWAPPED = RegBuffer("c", [10], 4, 32, "f", [2, 3, 0, 1])


def test_operands_by_byte_offset():
    assert str(SPLIT.reg(32)) == "r11:f"
    assert str(SPLIT.reg(128, 4, "bf16")) == "r20:bf"
    assert str(SPLIT.payload(160, 3)) == "r21:3"
    assert str(SPLIT.sub(140)) == "r20.3:f"
    assert str(SPLIT.reinterpret("uw").sub(140)) == "r20.6:uw"
    assert str(SPLIT.sub(1, "u4")) == "r10.2:u4"
    assert str(SPLIT.region(36, 8, 2)) == "r11.1<2>:f"
    assert str(SPLIT.region(0, 8, (8, 4, 1))) == "r10.0<8;4,1>:f"


def test_a_permutation_and_its_undoing():
    assert SWAPPED.grfs == (12, 13, 10, 11)
    assert SWAPPED.byte_address(65) == 10 * 32 + 1
    assert SWAPPED.unpermuted().grfs == (10, 11, 12, 13)
    assert SPLIT.permuted(range(7, -1, -1)).reinterpret("d").grfs[:2] == (23, 22)


def test_density_and_bounds():
    assert SPLIT.is_dense(0, 128) and SPLIT.is_dense(128) and not SPLIT.is_dense(127, 2)
    assert not SWAPPED.is_dense() and SWAPPED.unpermuted().is_dense()
    assert RegBuffer("c", [10, 14], 4, 32).is_dense()
    assert SPLIT.contains(252, 4) and not SPLIT.contains(253, 4) and not SPLIT.contains(-1)
    assert SPLIT.span(120, 12).runs == [range(440, 448), range(640, 644)]


@pytest.mark.parametrize(
    ("message", "make"),
    [
        ("gap at byte 128, between r13 and r20", lambda: SPLIT.region(96, 16)),
        ("gap at byte 128", lambda: SPLIT.reg(0, 8)),
        ("gap at byte 64, between r13 and r10", lambda: SWAPPED.payload(32, 2)),
        ("bytes 224 to 287 lie outside its 256", lambda: SPLIT.region(224, 16)),
        ("outside", lambda: SPLIT.sub(-4)),
        ("outside", lambda: SPLIT.is_dense(250, 8)),
        ("not aligned for :f", lambda: SPLIT.sub(2)),
        ("does not start a register", lambda: SPLIT.reg(4)),
        ("more than two GRFs", lambda: SPLIT.region(4, 16)),
        ("crosses into the next GRF", lambda: SPLIT.region(4, 8, (8, 8, 1))),
        ("powers of 2", lambda: SPLIT.region(0, 2, 3)),
        ("32 channels", lambda: SPLIT.region(0, 3)),
        ("blocks overlap", lambda: RegBuffer("c", [10, 12], 4, 32)),
        ("each of 0 to 3 once", lambda: SWAPPED.permuted([0, 0, 1, 2])),
        ("cannot name a buffer", lambda: RegBuffer("two words", [0], 1, 32)),
    ],
)
def test_refusals(message, make):
    with pytest.raises(IgaDepsError, match=message):
        make()


@given(
    st.permutations(range(8)),
    st.sampled_from([("ub", 1), ("uw", 2), ("ud", 4)]),
    st.integers(0, 63),
    st.sampled_from([0, 1, 2, 4, 16]),
)
def test_the_widest_region_reads_exactly_its_elements(order, kind, element, stride):
    type, size = kind
    buffer = SPLIT.permuted(order).reinterpret(type)
    channels = buffer.most_channels(element * size, stride)
    builder = KernelBuilder("xehpg")
    builder.emit("mov", channels, null(type), buffer.region(element * size, channels, stride))
    (move,) = builder.build().instructions
    read = DepSetBuilder(builder.target, False).reads(move).ranges()
    offsets = [
        (element + i * stride) * size + byte for i in range(channels) for byte in range(size)
    ]
    assert {byte for run in read for byte in run} == set(map(buffer.byte_address, offsets))
    with pytest.raises(IgaDepsError):
        buffer.region(element * size, 2 * channels, stride)


def test_claims_of_unused_registers_take_the_first_room_that_fits():
    registers = RegAllocator(16, 32)
    assert registers.claim("a", 1, at=2).grfs == (2,)
    assert registers.claim("b", 6, block=2).starts == (0, 3, 5)
    assert registers.claim("c", 2, align=4).grfs == (8, 9)
    assert registers.claim("d", 4, at=[14, 10]).grfs == (14, 15, 10, 11)
    assert registers.claim("e", 1).grfs == (7,)
    assert registers.free == 2


def test_a_claim_gets_the_registers_that_were_released_longest_ago():
    registers = RegAllocator(6, 32)
    a, b, c, d = (registers.claim(label, 1) for label in "abcd")
    for buffer in (c, a, d, b):
        registers.release(buffer)
    assert [registers.claim("x", 1).grfs[0] for _ in range(6)] == [4, 5, 2, 0, 3, 1]


@given(st.permutations(range(12)), st.integers(0, 12), st.integers(1, 4), st.sampled_from([1, 2]))
def test_a_room_counts_by_its_latest_release(order, released, size, align):
    registers = RegAllocator(12, 32)
    buffers = [registers.claim("x", 1) for _ in order]
    for number in order[:released]:
        registers.release(buffers[number])
    rooms = [range(start, start + size) for start in range(0, 13 - size, align)]
    latest, start = min((max(map(order.index, room)), room.start) for room in rooms)
    if latest < released:
        assert registers.claim("y", size, align=align).starts == (start,)
    else:
        with pytest.raises(IgaDepsError, match="no room"):
            registers.claim("y", size, align=align)


def test_the_lowest_room_can_be_asked_for():
    registers = RegAllocator(8, 32)
    registers.release(registers.claim("a", 3))
    assert registers.claim("b", 1, lowest=True).grfs == (0,)
    assert registers.claim("c", 1).grfs == (3,)
    with pytest.raises(IgaDepsError, match="6 of 8 GRFs are free, but scattered"):
        registers.claim("d", 5)


def test_r0_and_registers_that_were_named_are_only_claimed_on_request():
    builder = KernelBuilder("xe2")
    builder.emit("mov", 32, grf(2, "f"), grf(5, "f", 3))
    builder.release(builder.claim("thread", 1, at=0))
    assert [builder.claim("x", 1, lowest=True).grfs[0] for _ in range(3)] == [1, 4, 6]
    assert builder.claim("thread", 1, at=0).grfs == (0,)


def test_overlaps_are_refused_until_a_release():
    registers = RegAllocator(8, 32)
    first = registers.claim("a", 6)
    with pytest.raises(IgaDepsError, match="`b` overlaps `a` in r5"):
        registers.claim("b", 2, at=5)
    with pytest.raises(IgaDepsError, match="no room for 3 adjacent registers; 2 of 8"):
        registers.claim("b", 3)
    with pytest.raises(IgaDepsError, match="past the last register"):
        registers.claim("b", 2, at=7)
    registers.release(first.reinterpret("f"))
    assert registers.adopt(RegBuffer("b", [0], 8, 32)).size == 256
    with pytest.raises(IgaDepsError, match="has been released"):
        first.reg()
    with pytest.raises(IgaDepsError, match="not claimed here"):
        registers.release(first)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_buffers_and_operands_can_be_copied_and_pickled(clone):
    builder = iga_deps.KernelBuilder("xehpc")
    tile = builder.claim("tile", 4, "f", at=[10, 20], permutation=[2, 3, 0, 1])
    handle = builder.emit("mov", 16, clone(tile).reg(), clone(tile.sub(4)))
    for value in (tile, tile.span(), tile.region(0, 16), tile.payload(0, 2), handle):
        assert repr(clone(value)) == repr(value)
    builder.release(tile)
    with pytest.raises(IgaDepsError, match="released"):
        clone(tile).reg()
    assert iga_deps.usage(clone(builder.build()))["tile"].registers == [20]
