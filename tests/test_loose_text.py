"""Text that people write, and what the assembler makes of it, have to mean the same to us."""

import re

import pytest

import iga_deps
from iga_deps import DepSetBuilder, IgaDepsError
from iga_deps.binary.library import assemble, disassemble
from iga_deps.hardware.messages import UNKNOWN, decode_message
from iga_deps.hardware.target import make_target
from iga_deps.isa.opcodes import Form
from loose_text import statements
from strategies import PLATFORMS


def round_trip(text, target):
    listing = disassemble(assemble(text.encode(), target), target.platform)
    return iga_deps.parse(listing, target.platform)


def accepted(platform, count):
    """Drawn statements that both we and the assembler take, each with its disassembly."""
    target = make_target(iga_deps.Platform.load(platform))
    for text in statements(platform, count):
        try:
            (ours,) = iga_deps.parse(text, platform).instructions
            listing = disassemble(assemble(text.encode(), target), target.platform)
        except IgaDepsError:
            continue
        if not re.search(rb"INVALID|[ \x01]:u?b", listing):  # it cannot print some that it encodes
            yield text, ours, iga_deps.parse(listing, platform).instructions[0]


@pytest.mark.usefixtures("iga64")
@pytest.mark.parametrize("platform", PLATFORMS)
def test_footprints_cover_those_of_the_disassembly(platform):
    target = make_target(iga_deps.Platform.load(platform))
    builder, compared = DepSetBuilder(target), 0
    for text, ours, theirs in accepted(platform, 500):
        assert not builder.reads(theirs) - builder.reads(ours), (text, theirs)
        assert not builder.writes(theirs) - builder.writes(ours), (text, theirs)
        assert target.strategy.classify(ours) == target.strategy.classify(theirs), (text, theirs)
        if ours.operation.form is Form.SEND:
            # Rule E4 counts on the GRFs that are surely sent, and on which are the last.
            mine, real = decode_message(ours, target), decode_message(theirs, target)
            assert mine.src0.least <= real.src0.least, (text, theirs)
            assert mine.src1.least <= real.src1.least or real.src1.length == UNKNOWN, (text, theirs)
        compared += 1
    assert compared > 50


@pytest.mark.usefixtures("iga64")
@pytest.mark.parametrize("platform", PLATFORMS)
def test_assigned_text_lints_clean_after_assembly(platform):
    lines = [t for t, ours, _ in accepted(platform, 300) if ours.operation.form is not Form.BRANCH]
    assert len(lines) > 30
    for start in range(0, len(lines), 20):
        result = iga_deps.assign(iga_deps.parse("\n".join(lines[start : start + 20]), platform))
        kernel = round_trip(result.text, result.kernel.target)
        assert iga_deps.lint(kernel, strict=True) == [], result.text


@pytest.mark.parametrize(
    ("platform", "text", "cause"),
    [
        ("xehpc", "dpas.8x8 (16) r40:f r40:f r20:bf r30.0:b", "no dpas multiplies :bf by :b"),
        ("xehpc", "dpas.8x8 (16) r40:d r40:d r20:w r30.0:w", "no dpas multiplies :w by :w"),
        ("xe3p", "dpas.8x8 (16) r40:f r40:f r20:hf r30.0:bf8", "no dpas multiplies"),
        ("xe3p", "add (16) r10.0<2>:d r4.0<2;1,0>:d r20.0<1;1,0>:d", "8 bytes apart"),
        ("xe3p", "add (16) r10:d r4:d r[a0.0]<1,0>:d", "cannot be encoded"),
        ("xe3p", "mad (16) r10:f r4:f r6.0<2;0>:f r8:f", "cannot be encoded"),
        ("xe3p", "avg (8) r10:d r4:d acc0.0<4;4,2>:d", "cannot be encoded"),
        ("xehpc", "load.ugm.d8u32t.a32 (1) r10 bti[0][r20]", "would drop the `t`"),
        ("xehpc", "load.ugm.d32x4t.a32 (16) r10 bti[0][r20]", "execution size of 1"),
        ("xehpc", "mad (8) r[a0.2]<1>:f r2:f r3:f r4:f", "would write to r0"),
        ("xehpc", "mov (8) r2.0<0>:f r3:f", "is not 0"),
        ("xehpc", "(f1.1) cmp (8) (lt)f0.0 null:f r2:f r3:f", "not both f1.1 and f0.0"),
        ("xehpc", "call (8) r[a0.2] r4.0", "names its register directly"),
        ("xehpc", "ret (1) r10.20:ub", "outside its register"),
    ],
)
def test_what_the_assembler_would_refuse_or_change_is_refused(platform, text, cause):
    with pytest.raises(IgaDepsError, match=cause):
        iga_deps.parse(text, platform)


@pytest.mark.parametrize(
    "src1", ["r6.0<2;1,0>:w", "r6.0<8;8,1>:d", "r6.3<0;1,0>:w", "r6.0<16;8,2>:w", "r6:d", "7:w"]
)
def test_flat_and_scalar_regions(src1):
    assert len(iga_deps.parse(f"add (16) r2:d r4:d {src1}", "xe3p")) == 1
