"""The bytes that instructions read and write."""

import re
from itertools import product

import pytest
from bitarray import frozenbitarray
from hypothesis import given

import iga_deps
from iga_deps import DepSetBuilder
from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, SCALAR
from iga_deps.hardware.messages import decode_message
from naive.footprints import Footprint
from strategies import PLATFORMS, kernels, seeded_kernel


def positions(text, grf_bytes):
    """`r4-r7 r9[0-3,8] acc0 a0[0-1] f0[0-7]`: whole registers or bytes; bits for flags."""
    banks = {"r": (0, grf_bytes), "acc": (ACCUMULATORS, grf_bytes), "f": (FLAGS, 32)}
    banks |= {"a": (ADDRESS, 32), "s": (SCALAR, 32)}
    found = set()
    for word in text.split():
        bank, first, last, runs = re.fullmatch(
            r"(\D+)(\d+)(?:-\D+(\d+))?(?:\[(.*)\])?", word
        ).groups()
        base, size = banks[bank]
        start = base + int(first) * size
        whole = f"0-{(int(last or first) - int(first) + 1) * size - 1}"
        for run in (runs or whole).split(","):
            ends = [start + int(number) for number in run.split("-")]
            found.update(range(ends[0], ends[-1] + 1))
    return found


def members(depset):
    return {position for run in depset.ranges() for position in run}


def assert_footprint(platform, text, reads, writes, widened, **options):
    kernel = iga_deps.parse(text, platform, **options)
    (instruction,), size = kernel.instructions, kernel.target.grf_bytes
    builder = DepSetBuilder(kernel.target, widened=widened)
    assert members(builder.reads(instruction)) == positions(reads, size)
    assert members(builder.writes(instruction)) == positions(writes, size)
    assert_agrees_with_enumeration(kernel)


def assert_agrees_with_enumeration(kernel):
    for widened in (False, True):
        builder = DepSetBuilder(kernel.target, widened=widened)
        for each in kernel.instructions:
            naive = Footprint(each, kernel.target, widened)
            assert members(builder.reads(each)) == naive.read, (each, widened)
            assert members(builder.writes(each)) == naive.written, (each, widened)


def table(text):
    """Rows of `platform | instruction | reads | writes`, and perhaps the widened ones."""
    return [[cell.strip() for cell in line.split(" |")] for line in text.strip().split("\n")]


# Regions, sends and branches that no workaround touches.
SAME_AT_BOTH_LEVELS = """
xehp | mov (4) r10.1<2>:w 0:w | | r10[2-3,6-7,10-11,14-15]
xehp | mov (8) r9:d r4.2<4;2,1>:d | r4[8-15,24-31] r5[8-15,24-31] | r9
xehp | mad (8) r9:f r10.0<4;0>:f r2.0<0;0>:f r3.1<0>:f | r10[0-3,16-19] r2[0-3] r3[4-7] | r9
xehp | mad (8) r9:d 1:w r2.0<8;2>:w 1:w | r2[0-1,4-5,8-9,12-13,16-17,20-21,24-25,28-29] | r9
xehp | mad (2) r9:f r2:f r3:f r4.1<2>:f | r2[0-7] r3[0-7] r4[4-7,12-15] | r9[0-7]
xehp | add (8) r9:f r2:f r3.0:f | r2 r3[0-3] | r9
xehp | add (1) r9.2:f r2:f 1.0:f | r2[0-3] | r9[8-11]
xehp | add (16) r9:f r2:hf r3:bf | r2 r3 | r9-r10
xehp | mov (8) null:uw 0x76543210:uv | |
xehp | madm (4) r9.nomme:df r2.nomme:df r3.nomme:df r4.nomme:df | r2-r4 | r9
xehpc | mov (16) r9:f r2:f | r2 | r9
xehpc | mov (4) r9:ud r2.1<1;1,0>:u4 | r2[0-2] | r9[0-15]
xehpc | mov (1) a0.2<1>:ud r2.0:ud | r2[0-3] | a0[8-11]
xehpc | mov (1) f1.1<1>:uw f0.0:ud | f0 | f1[16-31]
xehpc | (f1.0) add (16|M16) r9:f r2:f 1.0:f | r2 f1[16-31] | r9
xehpc | cmp (8|M8) (lt)f2.1 null:f r2.0:f 1.0:f | r2[0-3] | f2[24-31]
xehpc | sel (16) (lt)f0.0 r9:f r2:f 1.0:f | r2 | r9
xehpc | mov (1) r9.0:ud sr0.1:ud | | r9[0-3]
xehpc | sync.bar f0.0:ub | |
xehpg | (f0.0.any16h) mov (8) r9:f 1.0:f | f0[0-15] | r9
xehpg | math.idiv (1) r9.0:d r2.0:d r3.0:d | r2[0-3] r3[0-3] | r9-r10
xe3 | mov (1) s0.4<1>:uw 1:uw | | s0[8-9]
xe3p | mullh (4) r9:ud r2.0:ud r3.0:ud | r2[0-3] r3[0-3] | r9[0-15] r10[0-15]
xe3p | mullh (32) r9:ud r2.0:ud r3.0:ud | r2[0-3] r3[0-3] | r9-r12
xehpc | call (16) r9.2 r4.1 | r4[4-7] | r9[8-15]
xehpc | ret (16) r9.2 | r9[8-15] |
xehpc | jmpi r4.0 | r4[0-3] |
xehpc | brc (16) r4.0:d | r4[0-7] |
xe3p | ret (16) r9.0 | r9[0-11] |
xelp | send.dc1 (8) null r4 r6 0x80 0x02026E00 | r4 r6-r7 |
xehpc | send.ugm (1) r20 r4 r6:3 0x0 0x04200580 | r4-r8 | r20-r21
xehpc | send.ugm (1) r40 r4 null:0 0x0 0x03F00403 | r4 | r40-r71
xehpc | send.ugm (1) null r4 null:0 0x0 0x02400580 | r4 |
xehpc | load_block2d.ugm.d16v.a64 (1) r40:31 [r4:1] | r4 | r40-r71
xehpc | load.ugm.d32.a64 (16) r10:3 [r4:2] | r4-r5 | r10-r12
xehpc | store.slm.d32.a32 (32) [r4:2] r10:2 | r4-r5 r10-r11 |
xehpc | atomic_icas.ugm.d32.a64 (16) null:0 [r4:2] r10:2 | r4-r5 r10-r11 |
xe3p | sendg.ugm (16) r10 r4:1 r6:2 s0.8 0x1000 | r4 r6-r7 s0[8-15] | r10
xe3p | sendg.ugm (32) r10 r4:4 null:0 0x1880 | r4-r7 | r10-r17
xe3p | sendg.smpl (16) r40 r4:1 null:0 0x798 | r4 | r40-r43
xe3p | sendg.smpl (32) r40 r4:1 null:0 0x108088 | r4 | r40-r45
xe3p | sendg.gtwy (1) r40 r4:1 null:0 0x0 | r4 | r40
xehp | dpasw.8x8 (8) r40:f null:f r20:hf r30.0:hf | r20-r27 r30-r33 | r40-r47
xehpc | ret (1) r10.2:uq | r10[8-15] |
xehpc | calla (1) r10.2:w r4.2:w | r4[8-11] | r10[8-15]
xehpc | (f1.1) math.rsqtm (16) r9.nomme:f r2.nomme:f | r2 f1[16-31] | r9 f1[16-31]
xe3p | sendg.ugm (16) r10 r4:1 null:0 0x1582 | r4 | r10-r12
xe3p | sendg.ugm (32) r10 r4:2 r6:2 0x100C | r4-r7 | r10-r11
xe3p | sendg.slm (1) r10 r4:1 null:0 0x1F | r4 | r10
xehpg | dpas.8x8 (8) r40:f null:f r20:hf r30.0:hf | r20-r27 r30-r37 | r40-r47
xehpg | dpas.8x1 (8) r40:f r50:f r20:hf r30.0:hf | r20-r27 r30 r50 | r40
xehpg | dpas.8x8 (8) r40:bf null:bf r20:bf r30.0:bf | r20-r27 r30-r37 | r40-r43
xehpg | dpas.8x8 (8) r40:d null:d r20:b r30.0:s4 | r20-r27 r30-r33 | r40-r47
xehpc | dpas.8x8 (16) r40:f r40:f r20:hf r30.0:hf | r20-r27 r30-r33 r40-r47 | r40-r47
xehpc | dpas.8x8 (16) r40:d null:d r20:b r30.0:s4 | r20-r27 r30-r31 | r40-r47
xe2 | dpas.8x4 (8) r40:df null:df r20:df r30.0:df | r20-r27 r30-r33 | r40-r43
xe3p | bdpas.8x8 (16) r40:f null:f r2:e2m1 r10:e2m1 r14:ub r16:ub | r2-r14 r16 | r40-r47
"""

# The last two columns are what the strict level adds.
WIDENED = """
xehpc | mov (1) r9.0:d r2.0<4;4,1>:d | r2[0-3] | r9[0-3] | r2[0-15] |
xehpc | (f0.0) cmp (1) (lt)f0.0 null:f r2.0:f 1.0:f | f0[0] r2[0-3] | f0[0] | f0[0-7] | f0[0-7]
xehpc | (f1.1.any) mov (16) r9:f 1.0:f | f1[16-31] | r9 | f1 |
xehpg | (f0.0.anyv) mov (8) r9:f 1.0:f | f0[0-7] | r9 | f0-f1 |
xehpc | (f0.0) send.ugm (16) null r4 null:0 0x0 0x02000580 | r4 | | f0[0-15] |
xehp | mov (4) acc2.0:f acc1.4<1;1,0>:f | acc1[16-31] | acc2[0-15] | acc0-acc1 | acc2-acc3
xehp | mov (8) r9:d acc1:d | acc1 | r9 | acc0-acc2 |
xehp | mac (4) r9:f r2.0:f 1.0:f | r2[0-3] acc0[0-15] | r9[0-15] | acc0-acc1 |
xehp | mach (8) r9:d r2:d 1:w | r2 acc0 | r9 acc0 | acc1 | acc1
xehp | addc (8|M16) r9:ud r2:ud 1:uw | r2 | r9 acc0 | | acc1-acc3
xehp | mov (8) r9:f 1.0:f {AccWrEn} | | r9 acc0 | | acc1
xehpc | math.rsqtm (16) r9.mme2:f r2.nomme:f | r2 | r9 f0[0-15] | | acc10
xehpc | mov (16) r9:f r[a0.2,64]<1;1,0>:f | a0[4-5] | r9 | r0-r127 |
xehpc | mov (16) r9:f r[a0.4]<4,1>:f | a0[8-15] | r9 | r0-r127 |
xehpc | mov (16) r[a0.1]<1>:f 1.0:f | a0[2-3] | | | r0-r127
xe3 | send.ugm (16) r9 r[s0.8] 0x0 0x04100580 | s0[8-9] | r9 | r0-r127 |
xehpc | send.ugm (1) r40 r110 null:0 0x0 a0.0 | r110 | r40 | r110-r127 a0 | r40-r71
xehp | send.dc1 (8) null r4 r6 a0.2 0x02026E00 | r4 r6 | | r6-r37 a0 |
xehp | send.dc1 (8) null r4 r6:2 a0.2 0x02026E00 {ExBSO} | r4 r6-r7 | | a0 |
xe2 | store.ugm.d32.a32 (16) ss[a0.2][r4:1] r6:1 | r4 r6 | | a0 |
xe3p | sendg.ugm (1) r40 r4:1 null:0 0x8803 | r4 | r40 | | r40-r71
xe3p | sendg.ugm (1) r10 r4:1 null:0 0x1700 | r4[0-3] | r10-r11 | r4 |
xehpc | load.ugm.d32x8t.a64 (1) r10:1 [r4:1] | r4[0-7] | r10 | r4 |
xehpg | send.ugm (1) null r4 r6:1 0x0 0x0200C504 | r4[0-3] r6 | | r4 |
xehpg | send.dc0 (16) null r4 r20:8 0x0 0x020A05FE | r4[8-11] r20-r27 | | r4 |
xehpc | load.ugm.d32x4.a64 (16) r10:1 [r2:1] | r2 | r10 | r3 | r11-r13
xehpc | store.ugm.d32x4.a32 (16) [r4:1] r20:1 | r4 r20 | | r21-r23 |
xehpc | movi (8) r9:ud r[a0.0]<8;8,1>:ud | a0[0-15] | r9[0-31] | r0-r127 |
xe2 | dpas.8x2 (16) r4:f null:f r20:hf r30.16:hf | r20-r27 r30[32-63] r31[0-31] | r4-r5 | r30-r31 |
xe2 | dpas.4x8 (16) r40:f null:f r20:hf r30.0:hf | r20-r23 r30-r32 r33[0-47] | r40-r47 | r33 |
xe3 | dpas.8x1 (16) r40:bf null:bf r20:bf r30.0:bf | r20-r27 r30[0-31] | r40[0-31] | r30 | r40
xe2 | mach (1) r9.1:d r2.0:d 1:w | r2[0-3] acc0[4-7] | r9[4-7] acc0[4-7] | acc0-acc1 | acc0-acc1
"""

# The same, after the name of the workaround.
WORKAROUNDS = """
byte-write-word | xehpc | mov (2) r9.1<4>:ub 1:uw | | r9[1,5] | | r9[0-1,4-5]
math-whole-grf | xehp | math.inv (1) r9.1:f r2.0:f | r2[0-3] | r9[4-7] | | r9
df-whole-grf | mtl | mov (1) r9.1:f r2.0:df | r2[0-7] | r9[4-7] | | r9
shared-source-grf | xelp | add (1) r4.0:f r10.0:f r10.1:f | r10[0-7] | r4[0-3] | r10 |
src1-two-grfs | xehpc | add (2) null:d r2:d r2.8<8;1,0>:d | r2[0-7,32-35] r3[0-3] | | r2-r3 |
slm-load-two-grfs | xehpg | load.slm.d32.a32 (8) r9:1 [r2:1] | r2 | r9 | | r10
dpas-src1-full | xehp | dpas.8x8 (8) r40:d null:d r2:s4 r10:b | r2-r5 r10-r17 | r40-r47 | r2-r9 |
dpas-src2-full | xehpc | dpas.8x2 (16) r40:f null:f r2:hf r30.0:hf | r2-r9 r30 | r40-r41 | r30-r33 |
"""


@pytest.mark.parametrize("row", table(SAME_AT_BOTH_LEVELS), ids=lambda row: row[1])
def test_exact_footprints(row):
    assert_footprint(*row, widened=False)
    assert_footprint(*row, widened=True)


@pytest.mark.parametrize("row", table(WIDENED), ids=lambda row: row[1])
def test_safe_guesses(row):
    platform, text, reads, writes, more_reads, more_writes = row
    assert_footprint(platform, text, reads, writes, widened=False)
    assert_footprint(platform, text, f"{reads} {more_reads}", f"{writes} {more_writes}", True)


@pytest.mark.parametrize("row", table(WORKAROUNDS), ids=lambda row: row[0])
def test_workarounds(row):
    name, platform, text, reads, writes, more_reads, more_writes = row
    widened = f"{reads} {more_reads}", f"{writes} {more_writes}"
    assert_footprint(platform, text, reads, writes, widened=False, with_=name)
    assert_footprint(platform, text, reads, writes, widened=True, without=name)
    assert_footprint(platform, text, *widened, widened=True, with_=name)


@pytest.mark.parametrize("widened", [False, True])
def test_a_comment_gives_the_extent_of_an_indirect_operand(widened):
    text = "mov (16) r[a0.0]<1>:f r[a0.1]<1;1,0>:f // iga-deps: reads r10-r17, writes r20"
    assert_footprint("xehpc", text, "a0[0-3] r10-r17", "r20", widened)


def test_bits_are_the_positions():
    kernel = iga_deps.parse("cmp (8) (lt)f0.1 r1.1<2>:d r2:d 0:w", "xehp")
    bits = DepSetBuilder(kernel.target).writes(kernel.instructions[0]).bits
    assert isinstance(bits, frozenbitarray)
    written = "r1[4-7,12-15,20-23,28-31] r2[4-7,12-15,20-23,28-31] f0[16-23]"
    assert set(bits.search(1)) == positions(written, 32)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_agreement_with_enumeration(platform):
    @given(kernels(platform))
    def agrees(text):
        assert_agrees_with_enumeration(iga_deps.parse(text))

    agrees()


def regions():
    """Every source region at every size, with elements of each width."""
    shapes = product((0, 1, 2, 4, 8, 16), (1, 2, 4, 8, 16), (0, 1, 2, 4), (1, 4, 16))
    for number, (vertical, width, horizontal, size) in enumerate(shapes):
        type = ("ub", "w", "d", "q")[number // 3 % 4 - number % 3]
        source = f"r20.{number % 4}<{vertical};{width},{horizontal}>:{type}"
        yield f"mov ({size}) r4.{number % 3}<{1 << number % 3}>:{type} {source}"


@pytest.mark.parametrize("platform", ["xelp", "xehpc"])
def test_every_region_agrees_with_enumeration(platform):
    assert_agrees_with_enumeration(iga_deps.parse("\n".join(regions()), platform))


def printed_grfs(listing, grf_bytes):
    """The GRF bytes that `-Xprint-deps` gives for each instruction: read, then written."""
    found = {"s": set(), "d": set()}
    for line in listing.split("\n"):
        if line.startswith("//"):
            for side, items in re.findall(r"([sd])[\w-]*:\{(.*?)\}", line):
                for first, count, runs in re.findall(r"\br(\d+)(?::(\d+))?(\[.*?\])?", items):
                    last = int(first) + int(count or 1) - 1
                    found[side] |= positions(f"r{first}{runs or f'-r{last}'}", grf_bytes)
        elif line and not line.endswith(":"):
            yield found["s"], found["d"]
            found = {"s": set(), "d": set()}


@pytest.mark.parametrize("platform", ["xelp", "xehp", "xehpg", "xehpc"])
def test_agreement_with_iga64(iga64, platform):
    # Of a send it prints the bytes that the message uses, and it guesses at indirect operands.
    texts = [seeded_kernel(seed, platform) for seed in range(15)]
    lines = {
        str(each)
        for text in texts
        for each in iga_deps.parse(text).instructions
        if each.operation.form.name in ("ALU", "MATH") and "r[" not in str(each)
    }
    kernel = iga_deps.parse("\n".join(sorted(lines)), platform)
    code = iga64.assemble(platform, "\n".join(sorted(lines)))
    listing = iga64.disassemble(platform, code, "-Xprint-deps")
    builder = DepSetBuilder(kernel.target, widened=False)
    printed = printed_grfs(listing, kernel.target.grf_bytes)
    assert len(kernel) > 100
    for each, theirs in zip(kernel.instructions, printed, strict=True):
        ours = [members(side) for side in (builder.reads(each), builder.writes(each))]
        assert tuple({p for p in side if p < ADDRESS} for side in ours) == theirs, each


@pytest.mark.parametrize("platform", ["xehp", "xehpg", "xehpc"])
def test_dpas_agrees_with_iga64_in_whole_grfs(iga64, platform):
    types = ["f hf hf", "bf bf bf", "d b ub", "d s4 b", "d b s4", "d u4 s2"]
    size = 16 if platform == "xehpc" else 8
    text = "\n".join(
        f"dpas.8x{repeat} ({size}) r40:{wide} r50:{wide} r20:{one} r30.0:{two}"
        for repeat in (1, 3, 8)
        for wide, one, two in map(str.split, types)
    )
    kernel = iga_deps.parse(text, platform)
    builder, grf = DepSetBuilder(kernel.target, widened=False), kernel.target.grf_bytes
    listing = iga64.disassemble(platform, iga64.assemble(platform, text), "-Xprint-deps")
    for each, theirs in zip(kernel.instructions, printed_grfs(listing, grf), strict=True):
        ours = [members(side) for side in (builder.reads(each), builder.writes(each))]
        in_grfs = [{position // grf for position in side} for side in (*ours, *theirs)]
        assert in_grfs[:2] == in_grfs[2:], each


@pytest.mark.parametrize("platform", ["xelp", "xehp", "xehpg", "xehpc"])
def test_payloads_have_the_lengths_that_iga64_prints(iga64, platform):
    compared = 0
    for seed in range(10):
        text = seeded_kernel(seed, platform)
        listing = iga64.disassemble(platform, iga64.assemble(platform, text)).split("\n")
        kernel = iga_deps.parse(text)
        sends = [each for each in kernel.instructions if each.operation.form.name == "SEND"]
        for each, line in zip(sends, [line for line in listing if "send" in line], strict=True):
            if theirs := re.search(r"wr:(\d+)h?\+(\d+), rd:(\d+)", line):
                message = decode_message(each, kernel.target)
                ours = (message.src0.length, message.src1.length, message.dst.length)
                assert ours == tuple(map(int, theirs.groups())), each
                compared += 1
    assert compared > 20


def transfers(sizes):
    """Loads, stores and atomics with their lengths left out."""
    for size, address in product(sizes, ("a32", "a64")):
        for data in ("d8u32", "d16u32", "d16", "d32", "d32x2", "d32x3", "d32x4", "d64", "d64x2"):
            yield f"load.ugm.{data}.{address} ({size}) r40 [r20]"
            yield f"store.ugm.{data}.{address} ({size}) [r20] r40"
        for components in ("x", "xz", "xyzw"):
            yield f"load_quad.ugm.d32.{components}.{address} ({size}) r40 [r20]"
            yield f"store_quad.ugm.d32.{components}.{address} ({size}) [r20] r40"
        yield f"load_strided.ugm.d32x2.{address} ({size}) r40 [r20]"
        for name, data in product(("iadd", "icas"), ("d32", "d64")):
            yield f"atomic_{name}.ugm.{data}.{address} ({size}) r40 [r20] r60"
        yield f"atomic_iinc.ugm.d32.{address} ({size}) r40 [r20] null"
    for data in ("d32x1t", "d32x4t", "d32x16t", "d32x64t", "d64x8t", "d64x32t"):
        yield f"load.ugm.{data}.a64 (1) r40 [r20]"
        yield f"store.slm.{data}.a32 (1) [r20] r40"


@pytest.mark.parametrize(("platform", "sizes"), [("xehpg", (1, 8, 16)), ("xehpc", (1, 8, 16, 32))])
def test_derived_lengths_are_those_of_iga64(iga64, platform, sizes):
    text = "\n".join(transfers(sizes))
    kernel = iga_deps.parse(text, platform)
    sends = iga_deps.parse(iga64.disassemble(platform, iga64.assemble(platform, text)), platform)
    builder = DepSetBuilder(kernel.target)
    for ours, theirs in zip(kernel.instructions, sends.instructions, strict=True):
        assert theirs.operation.opcode.name == "send"
        assert builder.reads(ours) == builder.reads(theirs), (ours, theirs)
        assert builder.writes(ours) == builder.writes(theirs), (ours, theirs)
    assert_agrees_with_enumeration(kernel)
