"""Every form of assembly text, and what becomes of bad input."""

import math
import re
from random import Random

import pytest

import iga_deps
from iga_deps import IgaDepsError
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS
from iga_deps.text import parser
from strategies import seeded_kernel

MOV = "mov (8|M0) r1:d r2:d"


def parse(text, platform="xehpc", **options):
    return iga_deps.parse(text, platform, **options)


def printed(text, platform="xehpc", **options):
    return [str(each) for each in parse(text, platform, **options).instructions]


def refusal(text, platform="xehpc", **options):
    with pytest.raises(IgaDepsError) as caught:
        parse(text, platform, **options)
    return caught.value


# Each statement prints as it is written.
FORMS = {
    "xelp": """
        send.dc1 (8|M0) null r4 r6 0x80 0x02026E00
        (f0.0.any2h) mov (8|M0) r1:ud sp.0<0;1,0>:ud {@1,$2.dst}
        (W&f1.0.all32h) math.idiv (8|M0) r2:d r4:d r5:d {@2,$3}
        (~f0.1.allv) mach (8|M0) r2:d r4:d r5:d {AccWrEn}
    """,
    "xehp": """
        send.dc1 (8|M0) null r4 r6:2 a0.2 0x02026E00 {ExBSO}
        dpasw.8x4 (8|M0) r40:d r40:d r20:u4 r30.0:s2
    """,
    "xehpc": """
        (W&~f1.0) add (16|M16) (ne)f1.0 (sat)r10.0<1>:f -r2.0<1;1,0>:f 0.5:f {F@2}
        (f3.1.any) not (8|M8) r10.2<2>:w ~r3:ud
        (f0) mov (8|M0) r1:f -(abs)r10.2<8;8,1>:f
        mad (8|M0) r1:f r2.0<1;0>:f r3.0<0;0>:f r4.0<1>:f {Compacted,@1,$3.dst}
        mov (8|M0) r[a0.2,32]<1>:f r[a0.0]<1,0>:d
        mov (8|M0) r1:ud r[a0.0,64]<1;1,0>:ud
        mov (8|M0) r1:w 0x76543210:uv
        mov (4|M0) r1:f 0x30201000:vf
        movi (8|M0) r1:ud r[a0.0]<1,0>:ud null:ud
        mov (16|M0) null<1>:ud 0x5EED:ud
        add (8|M0) acc2.0<1>:f acc0:f mme1:f
        bfn.(s0&~s2|s1&s2) (16|M0) r1:ud r2:ud r3:ud r4:ud
        bfn.0xCA (16|M0) r1:ud r2:ud r3:ud r4:ud
        bfn.(zeros) (16|M0) r1:ud r2:ud r3:ud r4:ud
        math.invm (8|M0) (eo)f0.0 r20.mme0:df r10.nomme:df r11.nomme:df {M@1}
        dpas.8x8 (16|M0) r40:f null:f r20:hf r30.0:hf {Atomic}
        mov (8|M0) r1:tf32 r2:hf8 {NoCompact,Breakpoint,Serialize,Switch,NoAccSBSet}
        sync.nop null {A@1}
        sync.allwr null
        sync.allrd ($1,$2) {I@3}
        sync.allwr ($16,$18)
        (W) sync.bar 0x0
        sync.bar f0.0:ub
        sync.host null
        sync.fence null
        sync.flush null
        nop
        illegal
        (W) jmpi r3.0
        call (1|M0) r2.0 r4.0
        ret (16|M0) r2.0
        send.ugm (16|M0) null r4 r6:1 0x0 0x04000584 {CPS,$31}
        sendc.rc (16|M0) null r4 null:0 a0.2 a0.0 {EOT,F@1}
        send.ugm (16|M0) r2 r4 null:0 0x0 (0x02000000|1<<20)
        load.ugm.d32x4t.a32.ca.ca (1|M0) r10:1 bti[3][r20:1]
        load.ugm.d8u32.a64 (16|M0) r10 [r20]
        load.ugm.d32.a64.ca.ca (32|M0) null:0 [r20:4]
        store.ugm.d32.a32 (16|M0) ss[a0.2][r20:1] r10:1 {ExBSO}
        load.ugml.d32.a32 (16|M0) r10:1 bss[a0.2][r20:1]
        atomic_iadd.slm.d32.a32 (16|M0) r10:1 [r20:1] r30:1
        atomic_iinc.slm.d32.a32 (16|M0) null:0 [r20:1] null:0
        load_quad.ugm.d32.xz.a64 (16|M0) r10:2 [r20:2]
        store_quad.tgm.d32.xyzw.a32 (16|M0) bti[1][r20:1] r10:4
        load_strided.ugm.d32.a64 (16|M0) r10:1 [r20:1]
        store_strided.ugm.d32.a64 (16|M0) [r20:1] r10:1
        load_block2d.ugm.d16v.a64 (1|M0) r10:8 [r2:1]
        store_block2d.ugm.d32.a64 (1|M0) [r2:1] r10:8
    """,
    "xe2": """
        send.ugm (16|M0) r2 r4 null:0 0x100:a0.2 0x42100500
        load.ugm.d32.a64 (32|M0) r10:2 [r20:4+0x40]
        load.ugm.d32.a32 (16|M0) r10:1 ss[a0.2][r4:1-0x40]
        load_block2d.ugm.d16.a64 (1|M0) r10:8 flat[r2:1+(8,16)]
    """,
    "xe3": """
        send.ugm (16|M0) r2 r[s0.0] 0x0 0x04100580
        mov (1|M0) s0.0<1>:uw 0x140A:uw {S@1}
    """,
    "xe3p": """
        sendg.ugm (16|M0) null r4:2 r8:1 0x9004 {$1.inc}
        sendg.ugm (16|M0) r2 r4:1 null:0 s0.8 0x1000
        sendgc.ugm (16|M0) r2 r4:1 null:0 s0.8 s0.16 0x100000001000
        sendg.ugm (16|M0) r2 r[s0.8]:2 0x9000
        sendgx.ugm (16|M0) r300 r400:2 null:0 0x9000
        bdpas.8x8 (16|M0) r40:f r40:f r20:e2m1 r30.0:e2m1 r50.0:ub r52.0:ub {Atomic,Fwd}
        dnscl.hftoe2m1.mode0.rne (16|M0) r2:ud r4:ud r6:ud r8:ud
        shfl.idx4 (16|M0) r2:ud r4:ud r6.0<2;1,0>:uw
        lfsr.b32 (16|M0) r2:ud r4:ud r6:ud
        math.tanh (16|M0) r2:hf r4:hf
    """,
}


@pytest.mark.parametrize(
    ("platform", "text"),
    [(name, line.strip()) for name, lines in FORMS.items() for line in lines.strip().split("\n")],
)
def test_forms(platform, text):
    assert printed(text, platform, grf=512 if platform == "xe3p" else None) == [text]


@pytest.mark.parametrize(
    ("platform", "names", "count"),
    [
        ("xelp", "frc rndu rndd rnde rndz lzd fbh fbl cbit mov not bfrev", 1),
        ("xelp", "math.inv math.log math.exp math.sqt math.rsqt math.sin math.cos", 1),
        ("xelp", "add mul avg mac mach addc subb sel movi and or xor shr shl asr ror rol", 2),
        ("xelp", "cmp cmpn bfi1 math.fdiv math.pow math.idiv math.iqot math.irem", 2),
        ("xelp", "dp4a mad csel bfe bfi2", 3),
        ("xehp", "add3 madm", 3),
        ("xehpc", "macl srnd", 2),
        ("xe3p", "math.sigm", 1),
        ("xe3p", "mullh", 2),
    ],
)
def test_opcodes(platform, names, count):
    lines = [f"{name} (8|M0) r1:d" + " r2:d" * count for name in names.split()]
    assert printed("\n".join(lines), platform) == lines


def test_shared_functions_and_special_registers():
    names = "ugm ugml slm tgm gtwy smpl dc0 dc1 dc2 dcro rc urb ts vme cre pixi btd rta".split()
    lines = [f"send.{name} (8|M0) null r4 null 0x0 0x02000000" for name in names]
    names = "sr0.1 cr0.0 n0.0 tm0.0 ce ip tdr0.0 fc0.0 dbg0.0 msg0.0 a0.1 f3.0".split()
    lines += [f"mov (1|M0) r1:ud {name}:ud" for name in names]
    assert printed("\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("text", "usual"),
    [
        ("mov (8) r1:d r2:d", MOV),
        ("mov(8 | M0)r1:s32 r2 : s32{}", MOV),
        ("/* [0010] */ mov /* a\nb */ (8) r1:d/**/r2:d /* #3 */ // {$7} {BC=1}", MOV),
        ("mov (8) r1:d r2:d {F@0}", MOV),
        ("mov (8) r1:d r2:d { $1.dst , Compacted , @2 }", MOV + " {Compacted,@2,$1.dst}"),
        ("add (8) r1:f16 r2:bf16 r3:f32", "add (8|M0) r1:hf r2:bf r3:f"),
        ("add (4) r1:u64 r2:u8 r3:f64", "add (4|M0) r1:uq r2:ub r3:df"),
        ("cmp (8) [(lt)f0.0] null:d r2:d 0:w", "cmp (8|M0) (lt)f0.0 null:d r2:d 0:w"),
        ("cmp (8) (l)f0 null:d r2:d 0:w", "cmp (8|M0) (l)f0 null:d r2:d 0:w"),
        ("mov (8) r1:f r[a0.4 - 16]<1;1,0>:f", "mov (8|M0) r1:f r[a0.4,-16]<1;1,0>:f"),
        ("(W) sync.nop (1|M0) null {A@1}", "(W) sync.nop null {A@1}"),
        ("sync.allwr (8|M8) ($1)", "sync.allwr ($1)"),
        ("(W) nop (16)", "(W) nop"),
        ("brc (1) r20.0 null", "brc (1|M0) r20.0"),
        ("L:\n(W) mov (1) r10.0:d L {I@1}", "(W) mov (1|M0) r10.0:d L {I@1}"),
        ("L: (W) mov (8) r1:d r2:d", "(W) " + MOV),
        (".default_execution_size(8)\n.default_register_type :d\nmov r1 r2", MOV),
    ],
)
def test_other_spellings(text, usual):
    assert printed(text) == [usual]


def test_statements_end_at_a_semicolon():
    text = "mov (8) r1:d r2.0<1;1,0>:d; ;nop;(W) sync.nop null // ; illegal"
    assert printed(text) == ["mov (8|M0) r1:d r2.0<1;1,0>:d", "nop", "(W) sync.nop null"]


def test_a_raw_instruction_counts_as_illegal():
    kernel = parse(".inline_inst 0x60 0x0 0x0 0x0\nnop")
    assert [each.operation.form.name for each in kernel.instructions] == ["ILLEGAL", "NOP"]
    assert kernel.offsets() == [0, 16, 32]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3:w", -3),
        ("(1<<4)+3*2:d", 22),
        ("~0b101&0xFF:d", 250),
        ("1|2^7&12:d", 7),
        ("0x5eed0000 + 2:ud", 0x5EED0002),
        ("256>>1+1:d", 64),
        ("8-4-2:d", 2),
        ("-7/2:d", -3),
        ("-7%2:d", -1),
        ("0xFFFFFFFFFFFFFFFF:uq", -1),
        ("(0x8000000000000000>>52)+0x1200:uw", 0xA00),
        ("0x100000000*0x100000000:q", 0),
        ("1.5:f", 1.5),
        ("1e+10:f", 1e10),
        ("0x1.8p1:f", 3.0),
        ("0x3F800000:f", 0x3F800000),
        ("-inf:f", -math.inf),
        ("qnan(0x1):f", math.nan),
    ],
)
def test_constants(text, value):
    assert repr(parse(f"mov (1) r1:q {text}").instructions[0].sources[0].value) == repr(value)


@pytest.mark.parametrize(
    ("operand", "tokens"),
    [("($1,$2)", 6), ("2+4", 6), ("()", 0), ("null", 0xFFFFFFFF), ("-1", 0xFFFFFFFF)],
)
def test_token_lists(operand, tokens):
    assert parse(f"sync.allrd {operand}").instructions[0].listed_tokens() == tokens


@pytest.mark.parametrize(
    ("branch", "targets"),
    [
        *[(f"{name} (16) END", (3, 3)) for name in ("brd", "endif", "while", "join")],
        *[(f"{name} (16) _0_1 END", (2, 3)) for name in "if else goto break cont halt brc".split()],
        ("(~f0.0) goto.b (16) END L0", (3, 0)),
        ("jmpi also", (2, 2)),
        ("call (1) r2.0 L0", (0, 0)),
        ("jmpi 16", (2, 2)),
        ("jmpi -8", (0, 0)),
        ("jmpi 16+16", (3, 3)),
        ("jmpi 2*8:d", (2, 2)),
        ("jmpi also:d", (2, 2)),
        ("goto (16) 16 -8", (2, 0)),
        ("goto (16) 32 -16 (-8)", (2, 0)),
        ("brc (16) END null", (3, 1)),
        ("if (16) 16 32", (2, 3)),
        ("calla (1) r2.0 24", (2, 2)),
        ("brc (16) r3.0:d", (-1, -1)),
    ],
)
def test_branch_targets(branch, targets):
    (jump,) = parse(f"L0:\n{MOV} {{Compacted}}\n{branch}\n_0_1:\nalso:\nnop\nEND:").jumps
    assert (jump.index, jump.jip, jump.uip) == (1, *targets)


def test_the_name_of_a_kernel_is_utf8():
    assert parse("//.kernel größe_à\nnop").name == "größe_à"


def test_a_dump():
    kernel = iga_deps.parse(
        """//.kernel scale
        //.platform PVCXT
        //.thread_config numGRF=256, numAcc=8, numSWSB=32
        //.declare V0041 (49)  rf=r size=64 type=w align=32 words (r3.0)
        // B004: [inDivergent], Preds:{B003, B007}
        per_thread_prolog:
        load.ugm.d32x16t.a32.ca.ca (1|M0)  r200:1 bti[255][r127:1] {I@1,$2} // desc:0x62 // $10
        // _main:
        (W) send.gtwy (8|M0) null r127 null:0 0x0 0x02000010 {EOT} // $7 R{} IR{}{O:2,},  {BC=1}
        L440:
        //.BankConflicts: 0"""
    )
    assert (kernel.name, kernel.target.grfs, kernel.target.tokens) == ("scale", 256, 32)
    assert kernel.labels == {"per_thread_prolog": 0, "L440": 2}
    assert [str(each.swsb) for each in kernel.instructions] == ["I@1,$2", ""]
    assert [kernel.line(index) for index in range(2)] == [7, 9]


@pytest.mark.parametrize(
    "flags",
    ["-n", "-Xprint-pc", "-Xprint-bits", "-Xprint-deps", "-Xprint-defs", "-Xprint-ldst"],
)
def test_listings_of_iga64(iga64, flags):
    def outline(kernel):
        jumps = [(jump.index, jump.jip, jump.uip) for jump in kernel.jumps]
        return jumps, [(each.operation.form, each.size) for each in kernel.instructions]

    for seed in range(4):
        text = seeded_kernel(seed, "xehpc")
        listing = iga64.disassemble("xehpc", iga64.assemble("xehpc", text), flags)
        assert outline(parse(listing)) == outline(parse(text))


CLEAN = b"//.platform DG2\nL:\n(W) mov (8) r1:d 1 + 2:d {F@1} // one\n(f0.0) jmpi L\nnop\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b" (", b"\t(").replace(b" {", b"\t{").replace(b" D", b"\tD"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"one", b"\xe9\xff /* \x85"),
        b'# 1 "k.asm"\n' + CLEAN.replace(b"nop", b'#line 7 "x.h"\n# 9 "k.asm" 2\nnop'),
        CLEAN.rstrip(),
        CLEAN.decode(),
    ],
    ids=["crlf", "tabs", "bom", "latin-1", "cpp", "no last line end", "str"],
)
def test_untidy_text_reads_like_clean_text(text):
    assert printed(text, None) == printed(CLEAN, None)
    assert parse(text, None).labels == {"L": 0}


@pytest.mark.parametrize("text", ["", "\n", "// nothing", "/* at\nall */", "L:", "\ufeff"])
def test_a_text_without_instructions_needs_no_platform(text):
    assert len(parse(text, None)) == 0


# `^` stands just before the column that the message points at.
@pytest.mark.parametrize(
    ("platform", "marked", "cause"),
    [
        ("xehpc", "mov (32) ^r127:d 0:d", "past the last register, r127.*--grf"),
        ("xehpc", "mov (16) r1:d ^r127.1<1;1,0>:d", "past the last register"),
        ("xehpc", "add (1) r1:d r2:d ^r128:d", "past the last register"),
        ("xehpc", "mov (1) ^r1.16:d 0:d", "outside its register"),
        ("xehpc", "mov (1) ^a0.8:d 0:d", "past the last register, a0"),
        ("xehpc", "mov (16) r1:d ^r[a0.1]<1,0>:d", "past the last register, a0"),
        ("xehpg", "mov (1) ^f2.0:uw 0:uw", "past the last register, f1"),
        ("xehpg", "^(f1.1) mov (16|M16) r1:w 0:w", "last flag register"),
        ("xehpc", "send.ugm (1) ^r127 r4 null:0 0x0 0x02200580", "past the last register"),
        ("xehpc", "send.ugm (1) null ^r127 null:0 0x0 0x04000580", "past the last register"),
        ("xehpc", "send.ugm (1) null r4 ^r126:3 0x0 0x02000584", "past the last register"),
        ("xehpc", "load.ugm.d32.a64 (16) r1:1 ^[r127:2]", "past the last register"),
        ("xehpc", "store.ugm.d32.a64 (16) [r4:2] ^r8:33", "at most 32 GRFs"),
        ("xehpc", "dpas.8x8 (16) r40:f r40:f ^r124:hf r30:hf", "past the last register"),
        ("xehpc", "send.ugm (1) r2 r4 null:0 0x0 ^r6", "a constant or in a0"),
        ("xehpc", "send.ugm (1) r2 r4 null:0 ^a0.8 0x0", "past the last register, a0"),
        ("xehpc", "load.ugm.d32.a32 (16) r2:1 ^bti[r5][r4:1]", "a constant or in a0"),
        ("xe3p", "sendg.ugm (1) r2 r4:1 null:0 ^a0.0 0x0", "a constant or in s0"),
        ("xe3p", "sendg.ugm (1) r2 r4:1 null:0 s0.0 s0.8 ^s0.16", "is a constant"),
        ("xehpc", "ret (1) ^16", "in a register"),
        ("xehpc", "call (1) ^16 FIRST", "in a register"),
        ("xehpc", "if (16) ^-r3 FIRST", "a label or an offset"),
        ("xehpc", "brc (1) r2.0 ^r3.0", "one register that holds both"),
        ("xehpc", "jmpi ^f1", "does not read `f1` as a label"),
        ("xehpc", "add (1) r1:d r2:d ^FIRST", "a register or a constant"),
        ("xe3p", "sendg.ugm (1) r2 r4:1 null:0 ^0x0 0x0", "only the last"),
        ("xehpc", "ret (1) ^r127.15", "past the last register"),
        ("xehpg", "sync.allwr ^($1,$16)", r"\$0 to \$15"),
        ("xehpc", "sync.allwr ($1,^$32)", r"token \$32"),
        ("xehpc", "nop {^NoMask}", "unknown option `NoMask`"),
        ("xehpc", "nop {F@1^", "expected `,` or `}`"),
        ("xehpc", "nop ^/* and then", "never closed"),
        ("xehpc", "nop // ^\0", "NUL"),
        ("xehpc", "nop^\rnop", "bare CR"),
        ("xehpc", "mov (1) r1:d ^\N{MINUS SIGN}1:d", "only in a comment"),
        ("xehpc", "mov (1) r1:d 1^%0:d", "divides by zero"),
        ("xehpc", "mov (1) r1:d 1^/(2-2):d", "divides by zero"),
        ("xehpc", "mov (1) r1:d 1^<<99999999999:d", "shift"),
        ("xehpc", "mov (1) r1:d 1^>>-1:d", "shift"),
        ("xehpc", "mov (1) r1:q ^0x10000000000000000:q", "64 bits"),
        ("xehpc", "mov (1) r1:d (1^:d", r"expected `\)`"),
        ("xehpc", "mov (1) r1:d ^0xZ:d", "not a number"),
        ("xehpc", "mov (1) r1:f ^1:f", "ambiguous"),
        ("xehpc", "mov (1) r1:d ^1.5:d", "not an integer"),
        ("xehpc", "mov (1) r1:d ^1", "needs a type"),
        ("xehpc", "mov (1) ^r1 r2:d", "needs a type"),
        ("xehpc", "mov (1) r1:^dd r2:d", "unknown type"),
        ("xehpc", "mov (1) ^1:d r2:d", "expected a register"),
        ("xehpc", "mov (8) r1:d r2^<8;3,1>:d", "power of 2"),
        ("xehpc", "mov (8) ^r1<1;1,0>:d r2:d", "only a stride"),
        ("xehpc", "mad (8) r1:f r2^<0;1>:f r3:f r4:f", "not a region"),
        ("xehpc", "^mov (3) r1:d r2:d", "execution size"),
        ("xehpc", "^mov (16|M24) r1:d r2:d", "group of channels"),
        ("xehpc", "mov ^r1:d r2:d", "execution size"),
        ("xehpc", "add (8) r1:d r2:d^", "the statement ends here"),
        ("xehpc", "mov (8) r1:d r2:d ^r3:d", "the end of the `mov` statement"),
        ("xehpc", "sync.nop^", "the statement ends here"),
        ("xehpc", "^moov (8) r1:d r2:d", "did you mean `mov`"),
        ("xehpc", "^MOV (8) r1:d r2:d", "unknown instruction"),
        ("xehpc", "math.^sqrt (8) r1:f r2:f", "unknown math function"),
        ("xehpc", "^(f0.0.any3h) nop", "unknown predicate group"),
        ("xehpc", "^math.idiv (8) r1:d r2:d r3:d", "xehpc has no `math.idiv`"),
        ("xelp", "^dpas.8x8 (8) r40:f r40:f r20:hf r30:hf", "xelp has no `dpas`"),
        ("xe2", "mov (1) ^s0.0:uw 0:uw", "xe2 has no s0"),
        ("xehpc", "^jmpi NOWHERE", "`NOWHERE` is not defined"),
        ("xehpc", "^jmpi 8", "no instruction starts"),
        ("xehpc", "jmpi FIRST^+16", "the end of the `jmpi` statement"),
        ("xehpc", "^FIRST:", "defined twice"),
        ("xehpc", "^#define N 4", "cpp"),
        ("xehpc", "^.decl V1 v_type=G", "vISA"),
        ("xehpc", "^//.thread_config numGRF=256", "before the first instruction"),
        ("xehpc", "nop // ^iga-deps: kepe", "not understood"),
        ("xehpc", "nop // ^iga-deps: reads r9-r200", "no range within"),
    ],
)
def test_bad_input(platform, marked, cause):
    error = refusal(f"FIRST:\nnop\n{marked.replace('^', '')}\nnop\n", platform, path="k.asm")
    assert (error.path, error.line, error.column) == ("k.asm", 3, marked.index("^") + 1)
    assert re.search(cause, error.message)


def test_one_run_shows_every_error():
    marked = """
        mov (8) r1:d r2<1;1,0>:^dd; nop; ^moov /* ; */ (8) r1<1;1,0>:d // ; x
        L: ^jmpi NOWHERE; jmpi L
        nop // ^iga-deps: kepe
        add (8) r1:d r2:d^
        mov (1) ^r200:d 0:d; ^L:
        nop ^/* open
        x y z
    """
    error = refusal(marked.replace("^", ""))
    places = [
        (number, at.start() - count + 1)
        for number, line in enumerate(marked.split("\n"), 1)
        for count, at in enumerate(re.finditer(r"\^", line))
    ]
    assert [(each.line, each.column) for each in (error, *error.others)] == places


def test_errors_are_limited_and_have_no_echoes():
    assert len(refusal("x\n" * 1000).others) == 99
    assert refusal("nop\n" * 3, None).others == refusal(".version 4.1\n.kernel x").others == []


def test_places_on_a_long_line():
    text = "\n" * 700 + "/*é*/nop;" * 200 + "nop 1"
    error = refusal(text)
    assert (error.line, error.column, error.text[error.caret :]) == (701, 1805, "1")
    source = parse(text[:-2]).source
    assert [source.column(700 + 10 * n) for n in (150, 3, 199)] == [1351, 28, 1792]
    assert [source.start_of_line(n) for n in (0, 1, 513, 701, 702)] == [-1, 0, 512, 700, -1]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("nop; nop // iga-deps: ignore[a] iga-deps: keep", [True, True]),
        ("nop; nop /*iga-deps: keep*/; nop", [False, True, False]),
        ("nop; nop // see /* iga-deps: keep */", [True, True]),
        ("nop\n/* iga-deps: keep */ nop", [False, False]),
        ('nop\n# 1 "iga-deps: keep"\nnop // x', [False, False]),
    ],
)
def test_what_a_note_is_about(text, kept):
    assert [each.is_kept() for each in parse(text).instructions] == kept


def test_a_relocation_comment_of_todays_dumps():
    comment = "//  R_SYM_ADDR_16: __INTEL_PER_THREAD_OFF; ALU pipe: int; "
    kernel = parse(f"nop\n(W) mad (1|M0) acc0.0<1>:ud 0x0:uw acc0.0<0;0>:ud 0x40:uw {comment}")
    (anchor,) = kernel.anchors
    assert (anchor.name, anchor.index) == ("R_SYM_ADDR_16: __INTEL_PER_THREAD_OFF", 1)
    assert kernel.instructions[1].is_relocated and not kernel.movable
    assert parse("//.movable\nnop").movable


def test_a_message_shows_its_line():
    assert refusal("nop\r\n\tmov (1) r1:d 1%0:d\r\n", path="k.asm").render().split("\n") == [
        "k.asm:2:16: error: this divides by zero",
        "   mov (1) r1:d 1%0:d",
        "                 ^",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nop".encode("utf-16"), "UTF-16"),
        ("//.platform GEN9\nnop", "unknown platform `GEN9`"),
        ("//.platform DG2\n//.platform MTL\nnop", "a file holds one kernel"),
        ("//.platform DG2\n//.thread_config numGRF=many\nnop", "needs a number"),
        ("//.platform DG2\n//.thread_config numGRF=100\nnop", "no mode with 100 GRFs"),
    ],
)
def test_bad_files(text, cause):
    error = refusal(text, None)
    assert cause in error.message
    assert error.line is not None


def assert_has_footprints(kernel):
    exact, widened = (iga_deps.DepSetBuilder(kernel.target, widened=each) for each in (False, True))
    for each in kernel.instructions:
        assert widened.reads(each).covers(exact.reads(each)), each
        assert widened.writes(each).covers(exact.writes(each)), each


def test_damaged_statements_parse_or_are_refused():
    random, outcomes = Random(1), set()
    pieces = [*"()[]{}<>;:,.$@~-+/*|&# \t\n0", "r", "9" * 30, "null", "a0", "s0", ":df", "1e999"]
    for platform, lines in FORMS.items():
        for line in lines.strip().split("\n") * 25:
            line = line.strip()
            start = random.randrange(len(line))
            text = line[:start] + random.choice(pieces) + line[start + random.choice((0, 1, 4)) :]
            try:
                kernel = parse(text, platform)
            except IgaDepsError as error:
                assert error.line and error.column, text
                outcomes.add("refused")
            else:
                assert_has_footprints(kernel)
                outcomes.add("read")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("-", ""), ("~", "")])
def test_the_limit_on_nesting(opening, closing):
    def nested(depth):
        return f"mov (1) r1:d {opening * depth}1{closing * depth}:d"

    assert parse(nested(100)).instructions[0].sources[0].value == 1
    for depth in (101, 100_000):
        assert "at most 100 deep" in refusal(nested(depth)).message


def test_a_long_expression_is_not_a_deep_one():
    assert parse("mov (1) r1:d " + "1+" * 3000 + "1:d").instructions[0].sources[0].value == 3001


def test_the_limit_on_a_line():
    assert len(parse("nop\n" + "nop //".ljust(1 << 20, "x") + "\nnop")) == 3
    error = refusal("nop\n" + "nop //".ljust((1 << 20) + 1, "x") + "\nnop")
    assert (error.line, "1 MiB" in error.message) == (2, True)


def test_the_limit_on_a_file(tmp_path):
    path = tmp_path / "huge.asm"
    with open(path, "wb") as file:
        file.truncate((512 << 20) + 1)
    with pytest.raises(IgaDepsError, match="limit of 512 MiB"):
        iga_deps.load(path, platform="xehpc")


def test_the_limit_on_instructions(monkeypatch):
    limit = MAX_INSTRUCTIONS
    assert limit == 2_000_000
    if parser.__file__.endswith(".py"):  # too slow to reach unless compiled
        monkeypatch.setattr(parser, "MAX_INSTRUCTIONS", limit := 1000)
    error = refusal("nop\n" * (limit + 1))
    assert error.line == limit + 1
    assert f"at most {limit:,} instructions" in error.message


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(IgaDepsError, match=r"absent\.asm: cannot read it"):
        iga_deps.load(tmp_path / "absent.asm")


@pytest.mark.parametrize(
    ("platform", "written", "fault"),
    [
        ("xelp", "@9", "a distance is 1 to 7"),
        ("xehpg", "$16.dst", "cannot hold token $16"),
        ("xehpc", "F@1,$32", "no field holds token $32"),
        ("xehpc", "F@1,I@1", "one distance"),
        ("xehpc", "$1.dst,$2.dst", "one token"),
        ("xehpc", "Reserved_0x7f", "holds 0x7f, which is a reserved value"),
    ],
)
def test_an_annotation_that_no_field_holds_waits_for_nothing(platform, written, fault):
    kernel = parse(f"mov (8) r1:f 1.0:f {{Compacted,{written}}}", platform)
    swsb = kernel.instructions[0].swsb
    assert (str(swsb), swsb.distance, swsb.use) == (written, 0, 0) and fault in swsb.fault
    assert iga_deps.strip(kernel).text == "mov (8) r1:f 1.0:f {Compacted}"
    assert iga_deps.assign(kernel).text.startswith("mov (8) r1:f 1.0:f {Compacted}\n")
    with pytest.raises(IgaDepsError, match=re.escape(fault)):
        swsb.encode(platform)


@pytest.mark.parametrize(
    "text",
    [
        "Native code for unnamed compute shader\n(W) mov (16) r29 r0.1<0>",
        "and (16) r7 r6.3<0> 0x0000000f\nhalt (16) jip:L0 uip:L0\nL0:",
        "mov.sat (16) r125:f r124:f {M@1}",
        "mov(8) g2<1>F g3<8,8,1>F { align1 1Q };",
    ],
)
@pytest.mark.parametrize("platform", ["xe2", None])
def test_mesas_text_gets_one_message(text, platform):
    with pytest.raises(IgaDepsError, match="INTEL_SHADER_BIN_DUMP_PATH") as caught:
        parse(text, platform)
    assert caught.value.others == []


def test_a_comment_does_not_make_a_text_mesas():
    with pytest.raises(IgaDepsError, match="needs a type"):
        parse("// Native code for a shader\nmov (8) r1 r2")
