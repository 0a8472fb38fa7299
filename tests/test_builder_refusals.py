"""`emit` refuses what the encoder would refuse, and what would not do what it says."""

import random
from contextlib import suppress
from typing import get_args

import pytest

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder
from iga_deps.binary.library import assemble, disassemble
from iga_deps.frontend import literals
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import (
    a0,
    absolute,
    address,
    arf,
    bits,
    condition,
    flag,
    grf,
    imm,
    indirect,
    invert,
    mnemonic,
    neg,
    null,
    payload,
    sat,
    when,
)
from iga_deps.isa.instruction import PREDICATE_GROUPS
from iga_deps.isa.opcodes import OPCODES, SHARED_FUNCTIONS, Form
from iga_deps.isa.operands import BANKS
from iga_deps.isa.types import TYPES
from iga_deps.text.mnemonics import operation_named
from strategies import PLATFORMS
from test_builder import call

F, D, Q, DF, HF = (grf(10, type) for type in ("f", "d", "q", "df", "hf"))
BLOCK = "load_block2d.ugm.d16.a64"
HEADER = address(payload(4, 1))
NONE = payload(None, 0)

# fmt: off
REFUSED = [
    ("xe2", "would be read as -25536", call("add", 16, D, D, imm(40000, "w"))),
    ("xe2", "would be read as 4294967295", call("mov", 16, D, imm(-1, "ud"))),
    ("xe2", "rounded to infinity", call("mov", 16, HF, imm(1e6, "hf"))),
    ("xe2", "rounded to infinity", call("mov", 16, F, imm(-1e39, "f"))),
    ("xe2", "rounded to zero", call("mov", 16, HF, imm(1e-9, "hf"))),
    ("xe2", "no constants of type :ub", call("mov", 16, D, imm(1, "ub"))),
    ("xe2", "only the second source", call("add", 16, F, imm(1, "f"), F)),
    ("xe2", "is :w, :uw or :hf", call("mad", 16, F, F, F, imm(1.5, "f"))),
    ("xe2", "room for 32", call("add", 8, Q, Q, imm(1, "q"))),
    ("xehpg", "covers 4 GRFs", call("add", 32, F, F, F)),
    ("xehpg", "no arithmetic on :q", call("add", 8, Q, Q, Q)),
    ("mtl", "no arithmetic on :q", call("mov", 8, Q, Q)),
    ("xehpg", "no arithmetic on :df", call("add", 8, DF, DF, DF)),
    ("xe2", "only by 16-bit integers", call("mul", 16, D, D, D)),
    ("xe2", "do not mix", call("mul", 16, F, F, imm(2, "w"))),
    ("xe2", "works on integers", call("and", 16, F, F, F)),
    ("xe2", "no `math.pow`", call("math.pow", 16, F, F, F)),
    ("xe2", "it has any, all", call("mov", 16, F, F, pred=when(flag(0), "any16h"))),
    ("xehpg", "size on xehpg is 8", call("dpas.8x8", 16, F, F, grf(20, "bf"), grf(30, "bf"))),
    ("xehpg", "no dpas on :tf32", call("dpas.8x8", 8, F, F, grf(20, "tf32"), grf(30, "tf32"))),
    ("xe2", "summed as :d", call("dpas.8x8", 16, F, F, grf(20, "b"), grf(30, "b"))),
    ("xehpg", "no 2D block", call(BLOCK, 1, payload(20, 8), HEADER)),
    ("xehpg", "no 2D block", call("send.ugm", 1, grf(20), grf(4), NONE, 0, 0x2800203)),
    ("xelp", "no `send.ugm`", call("send.ugm", 8, grf(20), grf(4), NONE, 0, 0x2100500)),
    ("xehpg", "16 channels at most", call("load.ugm.d32.a32", 32, grf(20), address(grf(4)))),
    ("xehpc", "no offset", call("load.ugm.d32.a32", 16, grf(20), address(grf(4), offset=64))),
    # The encoder would take these, and write another instruction.
    ("xe2", "no predicate", call("dpas.8x8", 16, F, F, grf(20, "bf"), grf(30, "bf"), pred=flag(0))),
    ("xe2", "no condition", call("math.inv", 16, F, F, cond=condition("lt", flag(0)))),
    ("xe2", "cannot saturate", call("frc", 16, sat(F), F)),
    ("xe2", "can invert a source", call("add", 16, D, D, invert(D))),
    ("xe2", "is `invert`", call("and", 16, D, D, neg(D))),
    # A length that contradicts its message, in each spelling.
    ("xe2", "2 GRFs for its result, not 1",
        call("load.ugm.d32.a64", 32, payload(20, 1), address(payload(4, 4)))),
    ("xe2", "4 GRFs for its addresses, not 2",
        call("load.ugm.d32.a64", 32, payload(20, 2), address(payload(4, 2)))),
    ("xe3", "2 GRFs for its result, not 1",
        call("send.ugm", 32, grf(20), grf(4), NONE, 0, 0x8100580)),
    ("xe3p", "2 GRFs for its data, not 1",
        call("sendg.ugm", 32, null(), payload(4, 4), payload(8, 1), 0x9004)),
]
# fmt: on


@pytest.mark.parametrize(("platform", "message", "emit"), REFUSED)
def test_a_refusal_says_why(platform, message, emit):
    builder = KernelBuilder(platform)
    with pytest.raises(IgaDepsError, match=message):
        emit(builder)
    assert len(builder) == 0


@pytest.mark.parametrize(
    "constant",
    [imm(32767, "w"), imm(-32768, "w"), bits(0xFFFF, "w"), imm(65519, "hf"), imm(6e-8, "hf")],
)
def test_the_last_constants_that_fit(constant):
    builder = KernelBuilder("xe2")
    builder.emit("mov", 16, F, constant)
    assert builder.build().instructions[0].sources == (constant,)


@pytest.mark.parametrize(
    "emit",
    [
        lambda b, x: b.emit("mov", 16, x.reg(), imm(0, "f")),
        lambda b, x: b.emit("mov", 16, F, neg(x)),
        lambda b, x: b.emit("mov", 8, x.sub(4), F),
        lambda b, x: b.emit("mad", 16, F, F, x.region(0, 8), F),
        lambda b, x: b.emit("load.ugm.d32.a32", 16, x.reg(), address(grf(4))),
        lambda b, x: b.emit("load.ugm.d32.a32", 16, F, address(x.reg())),
        lambda b, x: b.emit("send.ugm", 16, x.reg(), grf(4), NONE, 0, 0x4200500),
        lambda b, x: b.emit("dpas.8x8", 8, x, null("f"), grf(20, "hf"), grf(30, "hf")),
    ],
)
def test_an_operand_that_overruns_its_buffer_is_refused(emit):
    builder = KernelBuilder("xehpg")
    with pytest.raises(IgaDepsError, match="the buffer `x` ends or has a gap after r1"):
        emit(builder, builder.claim("x", 1, "f"))
    emit(builder, builder.claim("roomy", 8, "f", at=40))
    assert len(builder) == 1


def test_an_operand_stops_at_a_gap_and_a_named_register_at_none():
    builder = KernelBuilder("xehpg")
    swapped = builder.claim("x", 2, "f", permutation=[1, 0])
    builder.claim("y", 1)
    builder.emit("mov", 16, swapped.unpermuted(), grf(2, "f"))
    with pytest.raises(IgaDepsError, match="has a gap after r1"):
        builder.emit("mov", 16, swapped.reg(32), F)


def test_the_addresses_of_a_load_may_go_on_in_src1():
    builder = KernelBuilder("xe3")
    builder.emit("send.ugm", 32, grf(11), grf(27), payload(43, 2), 0, 0x4200580)
    with pytest.raises(IgaDepsError, match="0 GRFs for its data, not 1"):
        builder.emit("send.ugm", 32, grf(11), grf(27), payload(43, 1), 0, 0x4200580)


def shaped(shape):
    builder = KernelBuilder("xe2")
    builder.emit("mov", 1, grf(4, "ud", 7), imm(shape, "ud"), no_mask=True)
    builder.emit("mov", 1, grf(4, "ud", 6), imm(0, "ud"), no_mask=True)
    return builder


def test_a_2d_block_needs_room_for_its_shape():
    with pytest.raises(IgaDepsError, match="the shape in r4 takes 16 GRFs, not 8"):
        shaped(0x1F0F).emit(BLOCK, 1, payload(20, 8), HEADER, no_mask=True)
    builder = shaped(0x1F0F)
    builder.emit("mov", 8, grf(4, "ud"), grf(5, "ud"), no_mask=True)  # Now any shape is possible.
    builder.emit(BLOCK, 1, payload(20, 8), HEADER, no_mask=True)


def test_a_2d_block_of_32_registers_assembles_and_is_waited_for(iga64):
    builder = shaped(0x11F0F)
    builder.emit(BLOCK, 1, payload(20, 32), HEADER, no_mask=True, token=3)
    builder.emit("mov", 16, grf(60, "f"), grf(51, "f"))
    result = iga_deps.assign(builder.build())
    assert str(result.steps[3].swsb) == "$3.dst" and result.binary


def test_one_channel_reads_a_scalar_region(iga64):
    builder = KernelBuilder("xe2")
    x = builder.claim("x", 1, "f")
    builder.emit("mov", 1, x.region(0, 1), x.region(4, 1))
    text = iga_deps.assign(builder.build()).text
    assert "r1.1<0;1,0>:f" in text and iga64.run("xe2", text, "-a", "-Wall")[1] == ""


def test_the_assemblers_warnings_reach_the_caller(iga64):
    builder = KernelBuilder("xe2")
    builder.emit("mov", 4, F, grf(20, "f", 0, (8, 8, 1)), tag="mine")
    end_thread(builder)
    result = iga_deps.assign(builder.build())
    with pytest.warns(UserWarning, match=r"partial row.*tag: 'mine'") as caught:
        assert result.binary
    assert result.warnings == [str(each.message) for each in caught]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("count", range(1, 6))
def test_an_entry_is_aligned_after_the_waits_are_inserted(count):
    builder = KernelBuilder("xehpc")
    for number in range(count):
        builder.emit("load.ugm.d32.a32", 16, grf(20 + number), HEADER)
    builder.emit("add", 16, F, grf(20, "f"), grf(21, "f"))
    builder.entry()
    end_thread(builder)
    result = iga_deps.assign(builder.build())
    offset = result.labels["cross_thread_prolog"]
    assert offset % 64 == 0 and 0 < offset - 16 * count <= 96
    assert iga_deps.lint(iga_deps.parse(result.text), strict=True) == []


def test_the_literals_name_what_exists():
    assert set(get_args(literals.TypeName)) == {"", *TYPES}
    assert set(get_args(literals.BankName)) == set(BANKS)
    assert set(get_args(literals.PredicateGroup)) == set(PREDICATE_GROUPS)
    listed = {mnemonic(each).split(".")[0] for each in get_args(literals.Mnemonic)}
    free = "bfn lfsr shfl dnscl load store atomic sendc sendgc sendgxc .inline_inst".split()
    assert set(OPCODES) - listed == set(free)


# Instructions that are drawn at random, most of them with one unusual part.

ARITHMETIC = [
    name
    for name in [*get_args(literals.Mnemonic), "bfn.0xE8"]
    if name != ".inline_inst" and operation_named(name).form in (Form.ALU, Form.MATH)
    if not operation_named(name).is_math_macro
]
ALL_TYPES = sorted({type.name for type in TYPES.values()})


class Draw(random.Random):
    def rarely(self, usual, *others):
        return self.choice(others) if self.random() < 0.08 else usual

    def operand(self, type, modifiers):
        type = self.rarely(type, *ALL_TYPES)
        region = self.rarely(None, 1, 2, 4, (8, 8, 1), (16, 8, 2), (32, 32, 1), (2, 2, 0))
        register = grf(self.choice([10, 20]), type, self.choice([None, 0, 1, 2]), region)
        others = arf("acc", 0, type), indirect(0, type, self.choice([0, 1, 512, 1024]))
        operand = self.rarely(register, *others)
        return self.rarely(operand, *[modifier(operand) for modifier in modifiers])

    def source(self, type):
        if self.random() < 0.15:
            return bits(1, self.rarely(type, *ALL_TYPES))
        return self.operand(type, [neg, absolute, invert])

    def arithmetic(self):
        name, type = self.choice(ARITHMETIC), self.choice("f f d ud w hf q df ub".split())
        sources = [self.source(type) for _ in range(operation_named(name).sources)]
        return name, self.choice([1, 8, 16, 32]), self.operand(type, [sat]), *sources

    def dpas(self):
        sums, factors = self.choice("f d hf df".split()), self.choice(ALL_TYPES)
        operands = [grf(10, sums)] * 2 + [grf(30, factors), grf(50, factors, self.rarely(0, 1, 16))]
        return self.rarely("dpas.8x8", "dpas.1x1", "dpasw.8x8"), self.choice([8, 16]), *operands

    def send(self):
        name = f"{self.choice(['send', 'sendg'])}.{self.choice(SHARED_FUNCTIONS)}"
        extended = [] if "g." in name[:6] else [self.rarely(0, 1, 0x40, 1 << 33, a0(2, 0x1000))]
        payloads = (
            self.choice([null(), F]),
            payload(4, 1),
            self.rarely(NONE, grf(6), payload(6, 32)),
        )
        return name, 1, *payloads, *extended, self.rarely(0x2000010, a0(1), 1 << 50)

    def transfer(self):
        kind = self.choice(["load", "store", "atomic_iadd", "load_block2d"])
        data = self.rarely("d32", "d8u32", "d64", "d32x4", "d32x8t", "d16v")
        caching = self.rarely("", ".ca", ".ca.ca", ".wb.wb", ".uc.wb", ".ca.cc")
        name = f"{kind}.{self.choice(['ugm', 'slm'])}.{data}.{self.choice(['a32', 'a64'])}{caching}"
        surface = self.rarely(("", None), ("bti", 3), ("bti", 300), ("ss", 64))
        place = address(grf(4), *surface, self.rarely(0, 1, 64, 1 << 20, (8, 8)))
        data = [payload(20, 8) if "2d" in kind else grf(20), place, grf(60)]
        return name, self.choice([1, 16]), *data[kind == "store" : 2 if "load" in kind else 3]

    def keywords(self):
        return {
            "offset": self.rarely(0, 4, 8),
            "pred": self.rarely(None, *[when(flag(0), group) for group in PREDICATE_GROUPS]),
            "cond": self.rarely(None, *[condition(test, flag(0)) for test in ("ne", "lt", "eo")]),
            "options": self.rarely(None, "Atomic", "AccWrEn", "EOT", "ExBSO", "CPS", "Fwd"),
        }


def modifiers(instruction):
    operands = [getattr(each, "modifier", "") for each in (instruction.dst, *instruction.sources)]
    of_arithmetic = [] if instruction.operation.form is Form.SEND else list(filter(None, operands))
    return str(instruction.guard), str(instruction.condition), of_arithmetic


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_assembler_encodes_all_that_emit_takes(platform, iga64):
    draw, builder = Draw(platform), KernelBuilder(platform)
    for make in [draw.arithmetic] * 1500 + [draw.dpas, draw.send, draw.transfer] * 300:
        with suppress(IgaDepsError):
            builder.emit(*make(), **draw.keywords())
    assert len(builder) > 250
    emitted = builder.build().instructions
    code = assemble("\n".join(map(str, emitted)).encode(), builder.target)
    decoded = iga_deps.parse(disassemble(code, builder.target.platform), platform).instructions
    for mine, theirs in zip(emitted, decoded, strict=True):
        assert modifiers(mine) == modifiers(theirs), str(mine)
