"""KernelBuilder: what it prints, what it refuses, and what comes back."""

import gc
import weakref

import numpy as np
import pytest

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder
from iga_deps.frontend.operands import (
    a0,
    absolute,
    address,
    arf,
    bits,
    condition,
    flag,
    gather,
    grf,
    imm,
    indirect,
    invert,
    macro,
    neg,
    null,
    payload,
    s0,
    sat,
    token_set,
    unless,
    when,
)

X, Y, Z = (grf(number, "f") for number in (10, 20, 30))
LOAD, STORE = "load.ugm.d32.a32", "store.ugm.d32.a32"
AT = address(payload(4, 1))


def call(mnemonic, size=1, *operands, **keywords):
    return lambda builder: builder.emit(mnemonic, size, *operands, **keywords)


def lines(builder, **options):
    """The assigned instructions and labels."""
    text = iga_deps.assign(builder.build(), **options).text
    return [line.split(" //")[0] for line in text.splitlines() if not line.startswith("//")]


# fmt: off
FORMS = {
    "add (16|M0) r10:f r20:f 1.0:f": call("add", 16, X, Y, imm(1, "f32")),
    "mov (16|M0) r10:f 0x3f800000:f": call("mov", 16, X, bits(0x3F800000, "f")),
    "mov (16|M0) r10:f qnan(0x0):f": call("mov", 16, X, imm(float("nan"), "f")),
    "mov (8|M0) r7:d -3:w": call("mov", np.int64(8), grf(np.int8(7), "d"), imm(np.int16(-3), "w")),
    "(W&~f1.0) add (16|M16) (ne)f1.0 (sat)r10:f -(abs)r20:f r30.2:f": call(
        "add", 16, sat(X), neg(absolute(Y)), grf(30, "f", 2),
        offset=16, no_mask=True, pred=unless(flag(1)), cond=condition("ne", flag(1))),
    "(f0.1.any) and (8|M0) acc0:ud ~r2:ud f0.0:uw": call(
        "and", 8, arf("acc", 0, "ud"), invert(grf(2, "ud")), arf("f", 0, "uw", 0),
        pred=when(flag(0, 1), "any")),
    "mov (8|M0) r1.0<2>:w r2.0<2;1,0>:w": call("mov", 8, grf(1, "w", 0, 2), grf(2, "w", 0, 2)),
    "mov (1|M0) r1.3<1>:w r2.0<0;1,0>:w": call("mov", 1, grf(1, "w", 3, 0), grf(2, "w", 0, 0)),
    "mad (8|M0) r10:f r2.0<4;2>:f r3.0<0;0>:f r4.0<1>:f": call(
        "mad", 8, X, grf(2, "f", 0, 2), grf(3, "f", 0, 0), grf(4, "f", 0, (8, 8, 1))),
    "mad (16|M0) r10:f r2.0<8;1>:f r3.0<1;0>:f r30:f": call(
        "mad", 16, X, grf(2, "f", 0, (8, 8, 1)), grf(3, "f", 0, (16, 16, 1)), Z),
    "mov (8|M0) r[a0.2,32]<1>:f r[a0.4]<1,0>:f": call(
        "mov", 8, indirect(2, "f", 32, 1), indirect(4, "f", 0, (None, 1, 0))),
    "bfn.(s0&~s2|s1&s2) (8|M0) r1:ud r1:ud r1:ud r1:ud": call(
        "bfn.(s0&~s2|s1&s2)", 8, *[grf(1, "ud")] * 4),
    "math.invm (8|M0) r20.mme0:df r10.nomme:df r11.nomme:df": call(
        "math.invm", 8, macro(20, "df", 0), macro(10, "df"), macro(11, "df")),
    "madm (8|M0) acc0.mme1:df r10.nomme:df -r11.nomme:df r20.mme0:df": call(
        "madm", 8, macro(0, "df", 1, "acc"), macro(10, "df"), neg(macro(11, "df")),
        macro(20, "df", 0)),
    "dpas.8x8 (16|M0) r10:f null:f r20:hf r30.0:hf": call(
        "dpas.8x8", 16, X, null("f"), grf(20, "hf"), grf(30, "hf", 0)),
    "send.ugm (16|M0) null r4 r6:1 a0.2 0x4000584 {ExBSO}": call(
        "send.ugm", 16, null(), grf(4), payload(6, 1), a0(2), 0x4000584, options="ExBSO"),
    "load.ugm.d32.a32 (16|M0) r10:1 bti[3][r4:1]": call(
        LOAD, 16, payload(10, 1), address(payload(4, 1), "bti", 3)),
    "store.ugm.d32.a32 (16|M0) [r4:1] r10:1": call(STORE, 16, AT, payload(10, 1)),
    "atomic_iinc.slm.d32.a32 (16|M0) null:0 [r4:1] null:0": call(
        "atomic_iinc.slm.d32.a32", 16, payload(None, 0), AT, payload(None, 0)),
    "sync.allrd ($1,$2) {I@3}": call("sync.allrd", 1, token_set(1, 2), swsb="I@3"),
    "(W) sync.bar 0": call("sync.bar", 1, 0, no_mask=True),
    "(f0.0) goto (16|M0) end end": call("goto", 16, "end", "end", pred=flag(0)),
    "call (1|M0) r2.0 end": call("call", 1, grf(2), "end"),
    "ret (1|M0) r2.0": call("ret", 1, grf(2)),
    "jmpi r3.0:d": call("jmpi", 1, grf(3, "d", 0)),
    "nop": call("nop"),
}
# No assembler here takes these.
XE2_FORMS = {
    "load.ugm.d32.a32 (16|M0) r10:1 [r4:1-0x40]": call(
        LOAD, 16, payload(10, 1), address(payload(4, 1), offset=-64)),
    "load_block2d.ugm.d16.a64 (1|M0) r10:8 flat[r2:1+(8,16)]": call(
        "load_block2d.ugm.d16.a64", 1, payload(10, 8),
        address(payload(2, 1), "flat", None, (8, 16))),
}
NEWEST_FORMS = {
    "send.ugm (16|M0) r2 r[s0.0] 0 0x4100580": call(
        "send.ugm", 16, grf(2), gather(0), 0, 0x4100580),
    "send.ugm (16|M0) r2 r4 null:0 0x100:a0.2 0x42100500": call(
        "send.ugm", 16, grf(2), grf(4), null(), a0(2, 0x100), 0x42100500),
    "sendg.ugm (16|M0) r2 r4:1 null:0 s0.8 0x1000": call(
        "sendg.ugm", 16, grf(2), payload(4, 1), payload(None, 0), s0(8), 0x1000),
    "bdpas.8x8 (16|M0) r10:f r10:f r20:e2m1 r30:e2m1 r50:ub r52:ub": call(
        "bdpas.8x8", 16, X, X, grf(20, "e2m1"), grf(30, "e2m1"), grf(50, "ub"), grf(52, "ub")),
    ".inline_inst 0x10 0x20 0x30 0x40": call(".inline_inst", 1, 16, 32, 48, 64),
}
REFUSED = [
    ("unknown instruction `addd`", call("addd", 8, X, Y, Z)),
    ("no mnemonic", call("nop\nillegal")),
    ("no mnemonic", call("nop; illegal")),
    ("has no `dpasw`", call("dpasw.8x8", 8, X, X, Y, Z)),
    ("takes 3 operands here, not 2", call("add", 8, X, Y)),
    ("takes 0 operands", call("nop", 1, X)),
    ("takes 2 operands", call("if", 8, "end")),
    ("takes 5 operands", call("send.ugm", 8, X, Y, 0, 0)),
    ("execution size is an integer", call("mov", X, Y)),
    ("execution size is 1, 2, 4", call("mov", 3, X, Y)),
    ("execution size is 1 to 32", call("mov", 1 << 70, X, Y)),
    ("not a group of channels", call("mov", 16, X, Y, offset=24)),
    ("no execution size", call("nop", 8)),
    ("expected a register, or a constant", call("mov", 8, X, 1.5)),
    ("expected a register, or a constant", call("mov", 8, X, "r2:f")),
    ("expected a register, not", call("mov", 8, imm(1, "d"), Y)),
    ("needs a type", call("mov", 8, X, grf(2))),
    ("past the last register", call("mov", 32, grf(127, "f"), Y)),
    ("modifier of a destination", call("mov", 8, neg(X), Y)),
    ("modifiers of a source", call("mov", 8, X, sat(Y))),
    ("a stride is 1, 2 or 4", call("mov", 8, grf(1, "f", 0, 0), Y)),
    ("a stride is 0, 1, 2 or 4", call("mad", 8, X, grf(1, "f", 0, (8, 2, 1)), Y, Z)),
    ("without a region", call("dpas.8x8", 16, X, X, grf(20, "hf", 0, 1), grf(30, "hf"))),
    ("`macro` makes", call("madm", 8, X, X, Y, Z)),
    ("expected an address", call(LOAD, 16, X, Y)),
    ("whole registers", call(STORE, 16, AT, grf(10, "f", 2))),
    ("give `r10:1` a length of 2", call("send.ugm", 8, payload(10, 1), Y, null(), 0, 0x2200500)),
    ("a descriptor", call("send.ugm", 8, X, Y, null(), 0, imm(1.5, "f"))),
    ("does not fit the 64 bits", call("send.ugm", 8, X, Y, null(), 0, 1 << 64)),
    ("only arithmetic", call("jmpi", 1, "end", cond=condition("lt", flag(0)))),
    ("no label", call("jmpi", 1, "end\nnop")),
    ("expected a flag", call("mov", 8, X, Y, pred=Y)),
    ("last flag register", call("mov", 8, X, Y, pred=flag(4))),
    ("unknown option `'Eot'`", call("mov", 8, X, Y, options=["Eot"])),
    ("names no pipe", call("mov", 8, X, Y, swsb="Q@1")),
    ("sets no token", call("mov", 8, X, Y, token=1)),
    ("is 0 to 15, not `16`", call(LOAD, 16, X, AT, token=16)),
    ("holds one token", call(LOAD, 16, X, AT, token=1, swsb="$2")),
    ("source 1 has no footprint", call("mov", 8, X, Y, reads={1: []})),
    ("`reads` maps", call("mov", 8, X, Y, reads=range(4))),
    ("within r0-r127", call("mov", 8, X, Y, writes=range(120, 130))),
    ("no destination", call(STORE, 16, AT, X, writes=[])),
]
# fmt: on


def built_from(forms, platform):
    builder = KernelBuilder(platform)
    for emit in forms.values():
        emit(builder)
    builder.label("end")
    return builder.build()


@pytest.mark.parametrize(
    ("forms", "platform"), [(FORMS, "xehpc"), (XE2_FORMS, "xe2"), (NEWEST_FORMS, "xe3p")]
)
def test_every_form_prints_as_text_that_parses_back(forms, platform):
    assert [str(each) for each in built_from(forms, platform).instructions] == list(forms)
    parsed = iga_deps.parse("\n".join([*forms, "end:"]), platform)
    assert [str(each) for each in parsed.instructions] == list(forms)


def test_every_form_assembles(iga64):
    # Its jump through a register leaves no room for waits, so it is not assigned.
    text = iga_deps.strip(built_from(FORMS, "xehpc")).text
    assert len(iga64.assemble("xehpc", text)) >= 16 * len(FORMS)


@pytest.mark.parametrize(("message", "emit"), REFUSED)
def test_a_wrong_instruction_is_refused_and_leaves_no_trace(message, emit):
    builder = KernelBuilder("xehpc")
    with pytest.raises(IgaDepsError, match=message):
        emit(builder)
    assert len(builder.build()) == 0


@pytest.mark.parametrize(
    ("message", "make"),
    [
        ("register number is 0 to", lambda: grf(-1, "f")),
        ("did you mean `f32`", lambda: grf(1, "fp32")),
        ("power of 2", lambda: grf(1, "f", 0, (3, 3, 1))),
        ("unknown register", lambda: arf("x")),
        ("does not fit the 16 bits", lambda: imm(70000, "w")),
        ("is an integer", lambda: imm(1.5, "d")),
        ("is a number", lambda: imm("1.0:f\nnop", "f")),
        ("does not apply", lambda: neg(imm(1, "d"))),
        ("take a surface", lambda: address(grf(4), "bti")),
        ("unknown condition", lambda: condition("less", flag(0))),
        ("unknown predicate group", lambda: when(flag(0), "some")),
        ("cannot name a kernel", lambda: KernelBuilder("xe2", "k\nillegal")),
        ("no mode with 100 GRFs", lambda: KernelBuilder("xe2", grf=100)),
        ("no label", lambda: KernelBuilder("xe2").label("a:\nillegal\nb")),
        ("read as a register", lambda: KernelBuilder("xe2").label("r5")),
    ],
)
def test_a_wrong_word_is_refused(message, make):
    with pytest.raises(IgaDepsError, match=message):
        make()


@pytest.mark.parametrize(("platform", "src1"), [("xehp", "r6"), ("xehpg", "r6:2")])
def test_a_send_prints_only_the_lengths_that_its_text_may_have(platform, src1):
    operands = payload(2, 1), payload(4, 1), payload(6, 2), 0x80, 0x2126E00
    builder = KernelBuilder(platform)
    builder.emit("send.dc1", 8, *operands)
    (send,) = builder.build().instructions
    assert str(send) == f"send.dc1 (8|M0) r2 r4 {src1} 0x80 0x2126e00"


def test_an_error_names_the_instruction_and_its_tag():
    with pytest.raises(IgaDepsError, match=r"^k, instruction 0 \(`mov`, tag `'a.s:7'`\)"):
        KernelBuilder("xehpc", "k").emit("mov", 8, X, tag="a.s:7")


def test_labels_are_defined_once_and_a_built_kernel_is_finished():
    builder = KernelBuilder("xehpc")
    builder.emit("jmpi", 1, "mov")
    with pytest.raises(IgaDepsError, match="`mov` is not defined"):
        builder.build()
    builder.label("mov")
    with pytest.raises(IgaDepsError, match="defined twice"):
        builder.label("mov")
    assert iga_deps.assign(builder.build()).kernel.labels == {"mov": 1}
    with pytest.raises(IgaDepsError, match="already built"):
        builder.emit("nop")


def test_steps_give_tags_fields_and_the_offsets_of_labels():
    builder = KernelBuilder("xehpc")
    builder.emit(LOAD, 16, X, AT, token=1)
    builder.emit(LOAD, 16, Y, AT, token=2)
    handle = builder.emit("add", 16, Z, X, Y, tag="sum")
    builder.label("end")
    result = iga_deps.assign(builder.build())
    step = result.steps[handle.index]
    assert step.tag == "sum"
    assert sorted([*step.before_fields, step.field]) == [0x81, 0x82]  # $1.dst and $2.dst
    assert result.labels == {"end": 64}


def test_diagnostics_carry_tags():
    builder = KernelBuilder("xehpc")
    builder.emit("mov", 16, X, Y, tag="first")
    builder.emit("mov", 16, Z, X, tag="second")
    found = iga_deps.lint(builder.build())[0]
    assert (found.rule, found.tag, found.producer.tag) == ("read-after-write", "second", "first")


def test_a_numeric_target_becomes_a_label_and_survives_insertion():
    builder = KernelBuilder("xehpc")
    builder.emit("jmpi", 1, 64, pred=flag(0))
    builder.emit(LOAD, 16, X, AT)
    builder.emit(LOAD, 16, Y, AT)
    builder.emit("add", 16, Z, X, Y)
    assert lines(builder)[0] == "(f0.0) jmpi L64"
    assert iga_deps.assign(builder.build()).labels == {"L64": 80}


def test_a_pinned_token_stays_and_waits_are_added():
    builder = KernelBuilder("xehpc")
    builder.emit("mov", 16, grf(4, "ud"), imm(0, "ud"))
    builder.emit(LOAD, 16, X, AT, token=9)
    builder.emit("mov", 16, Y, X)
    assert [line.split()[-1] for line in lines(builder)[1:3]] in (
        ["{I@1,$9}", "{$9.dst}"],
        ["{A@1,$9}", "{$9.dst}"],
    )


@pytest.mark.parametrize(("keep", "expected"), [(False, ""), (True, "I@3")])
def test_a_written_annotation_stays_only_if_kept(keep, expected):
    builder = KernelBuilder("xehpc")
    builder.emit("mov", 16, X, Y, swsb="I@3", keep=keep)
    assert str(iga_deps.assign(builder.build()).steps[0].swsb) == expected


@pytest.mark.parametrize(
    ("destination", "source", "overrides", "waits"),
    [
        (Z, X, {}, True),
        (Z, X, {"reads": {0: []}}, False),
        (Z, Y, {"reads": {0: [grf(2), range(9, 11)]}}, True),
        (Z, indirect(0, "f"), {}, True),
        (Z, indirect(0, "f"), {"reads": {0: payload(20, 4)}}, False),
        (X, Y, {"writes": []}, False),
        (Z, Y, {"writes": X}, True),
    ],
)
def test_reads_and_writes_replace_a_footprint(destination, source, overrides, waits):
    builder = KernelBuilder("xe2")
    builder.emit(LOAD, 16, X, AT, token=3)
    builder.emit("mov", 16, destination, source, **overrides)
    result = iga_deps.assign(builder.build())
    assert str(result.steps[1].swsb) == ("$3.dst" if waits else "")
    assert iga_deps.lint(result.kernel, strict=True) == []


def storing():
    builder = KernelBuilder("xe2")
    return builder, builder.emit(STORE, 16, AT, X, token=5)


def waits_of(step):
    return " ".join(str(each.swsb) for each in (*step.before, step))


@pytest.mark.parametrize(
    "following",
    [call("mov", 16, Y, Z), call(LOAD, 16, Y, AT), call("sync.bar", 1, 0), call("nop")],
)
def test_a_wait_for_a_handle_holds_back_the_next_instruction(following):
    builder, store = storing()
    builder.wait(store)
    builder.emit("sync.nop", 1, null())  # is dropped, so it cannot be the one that waits
    following(builder)
    assert "$5.dst" in waits_of(iga_deps.assign(builder.build()).steps[1])


def test_a_wait_for_registers_covers_their_readers_and_writers():
    builder, _ = storing()
    builder.emit("mov", 16, Y, imm(0, "f"))
    builder.wait(X, range(20, 21))
    builder.emit("mov", 16, Z, imm(0, "f"))
    waits = waits_of(iga_deps.assign(builder.build()).steps[2])
    assert "$5." in waits and "@1" in waits


def test_a_wait_before_a_label_goes_to_the_instruction_after_it():
    builder, store = storing()
    builder.wait(store)
    builder.label("next")
    builder.emit("mov", 16, Y, Z)
    assert lines(builder)[1:3] == ["next:", "mov (16|M0) r20:f r30:f {$5.dst}"]


def test_a_wait_at_the_end_goes_after_the_last_instruction():
    builder, store = storing()
    builder.wait(store)
    assert lines(builder)[1:] == ["(W) sync.nop null {$5.dst}"]


def test_a_wait_splits_a_dpas_macro():
    builder = KernelBuilder("xehpc")
    factors = grf(60, "hf"), grf(70, "hf")
    first = builder.emit("dpas.8x8", 16, X, X, *factors)
    builder.wait(first)
    builder.emit("dpas.8x8", 16, Y, Y, *factors)
    steps = iga_deps.assign(builder.build()).steps
    token = steps[0].swsb.token
    assert not steps[0].atomic
    assert f"${token}.dst" in waits_of(steps[1]) or steps[1].swsb.token == token


def test_waits_that_could_not_hold_are_refused():
    builder, store = storing()
    with pytest.raises(IgaDepsError, match="another builder"):
        builder.wait(storing()[1])
    with pytest.raises(IgaDepsError, match="nothing to wait for"):
        builder.wait(builder.emit("nop"))
    with pytest.raises(IgaDepsError, match="names no registers"):
        builder.wait(grf(10, "f", 0, 1))
    builder.emit("mov", 16, grf(40, "ub"), Y, options="Atomic")
    with pytest.raises(IgaDepsError, match="no wait can stand inside"):
        builder.wait(store)
    builder.emit("send.gtwy", 1, null(), grf(127), null(), 0, 0x2000010, options="EOT")
    builder.wait(store)
    with pytest.raises(IgaDepsError, match="after the end of the thread"):
        builder.build()


def test_a_tag_that_keeps_its_handle_is_freed():
    class Record:
        pass

    record = Record()
    record.handle = iga_deps.KernelBuilder("xehpc").emit("nop", tag=record)
    alive = weakref.ref(record)
    del record
    gc.collect()
    assert alive() is None


def test_help_shows_docstrings_in_a_compiled_build_too():
    assert "`no_mask` is `(W)`" in KernelBuilder.emit.__doc__
    assert "Collects one kernel" in KernelBuilder.__doc__ and "r10.2<2>:w" in grf.__doc__
