"""What the error level lets pass because a production generator does, and the strict level not."""

import pytest

import iga_deps
import naive
from iga_deps.frontend.interface import declare
from iga_deps.frontend.messages import end_thread
from support import END, load, parse, store, write
from test_linter import EOT, FENCE, expect

WIDE = "add (32) r60:f r62:f r64:f"  # makes the kernel 32 channels wide
BARRIER = "(W) send.gtwy (1) null r12 null:0 0x0 0x02000004"


def correlated(between="", second="(W&~f0.0)", mark="strict"):
    return f"""
        (W&~f0.0) jmpi no_load
        {load(20)} {{$1}}
        no_load:
        {between}
        {second} jmpi no_wait {{I@1}}
        sync.nop null {{$1.dst}}
        no_wait:
        (W) mov (8) r20:ud 0:w // {mark}: write-after-write"""


@pytest.mark.parametrize(
    ("between", "second", "mark"),
    [
        ("", "(W&~f0.0)", "strict"),
        ("(W) cmp (1) (gt)f0.1 null:d r2:d 0:w {I@1}", "(W&~f0.0)", "strict"),
        ("(W) cmp (1) (gt)f0.0 null:d r2:d 0:w {I@1}", "(W&~f0.0)", "error"),
        ("", "(W&f0.0)", "error"),
        ("", "(W&~f1.0)", "error"),
        ("", "(W&~f0.0.any16h)", "error"),
    ],
)
def test_two_jumps_on_one_unchanged_flag_bit_decide_alike(between, second, mark):
    expect(correlated(between, second, mark), "xehpg")


def test_decisions_hold_inside_a_subroutine():
    call = f"(W) call (1) r100.0 routine\n{EOT} {{EOT,A@1}}\nroutine:"
    expect(call + correlated(), "xehpg", "\n(W) ret (1) r100.0 {A@1}")


@pytest.mark.parametrize(
    ("first", "second", "mark"),
    [("(f0.0)", "(~f0.0)", "strict"), ("(f0.0)", "(f0.0)", "error"), ("", "(f0.0)", "error")],
)
def test_two_loads_under_different_predicates_may_share_a_result(first, second, mark):
    expect(
        f"""
        {first} load.ugm.d32.a32 (16) r20:1 bti[1][r4:1] {{$1}}
        {second} load.ugm.d32.a32 (16) r20:1 bti[2][r4:1] {{$2}} // {mark}: write-after-write""",
        "xe2",
    )


@pytest.mark.parametrize(("platform", "mark"), [("mtl", "strict"), ("xehpg", "error")])
def test_on_mtl_a_flag_that_a_token_instruction_writes_needs_no_wait(platform, mark):
    expect(
        f"""
        math.invm (8) (eo)f0.0 r10.mme0:f r2.nomme:f r3.nomme:f {{$1}}
        (f0.0) sel (8) r20:ud r21:ud r22:ud // {mark}: read-after-write
        cmp (8) (lt)f0.0 null:d r5:d 0:w // {mark}: write-after-write""",
        platform,
    )


def test_on_mtl_so_does_one_that_a_double_comparison_writes():
    text = "cmp (8) (lt)f0.0 null:df r10:df r12:df {$1}\n(f0.0) sel (8) r20:ud r21:ud r22:ud"
    expect(text + " // strict: read-after-write", "mtl")


def test_a_dpas_may_close_a_row_of_dpasw():
    wide = "(W) dpasw.8x8 (8) r40:d r40:d r20:b r10.0:ub"
    plain = "(W) dpas.8x8 (8) r50:d r50:d r20:b r2.0:ub"
    expect(f"{wide} {{Atomic}}\n{plain} {{$0}} // strict: broken-macro", "xehpg")
    expect(f"{plain} {{Atomic}}\n{wide} {{$0}} // error: broken-macro", "xehpg")


def test_the_rest_of_a_short_dpas_source_is_free():
    expect(
        """
        dpas.8x1 (16) r63:f r63:f r10:hf r8.0:hf {$5}
        (W) shl (1) r8.8<1>:d r53.0<0;1,0>:d 9:w // strict: write-after-read
        (W) shl (1) r8.7<1>:d r53.0<0;1,0>:d 9:w // error: write-after-read""",
        "xe3",
    )


@pytest.mark.parametrize(
    ("message", "mark"),
    [
        ("load.ugm.d32.a64 (16) r40:1 [r6:2]", "strict"),
        ("load.slm.d32.a32 (16) r40:1 [r6:1]", "warning"),
        (BARRIER, "warning"),
    ],
)
def test_by_default_a_fence_concerns_its_own_function_and_barriers(message, mark):
    text = f"{FENCE} {{$1}}\n{message} {{$2}} // {mark}: unwaited-fence\nsync.nop null {{$1.dst}}"
    expect(text, "xe2")


def test_a_later_token_of_the_queue_frees_sources_only_at_the_error_level():
    expect(
        f"""
        {store(20, 10)} {{$0}}
        {store(21, 11)} {{$1}}
        (W) mov (16) r21:d 0:w {{$1.src}}
        (W) mov (16) r20:d 0:w // strict: write-after-read""",
        "xe2",
    )
    expect(
        """
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {$0}
        dpas.8x8 (16) r48:f r48:f r60:bf r34.0:bf {$1}
        (W) mov (16) r20:d 0:w {$1.src} // strict: write-after-read""",
        "xe2",
    )


@pytest.mark.parametrize(
    ("platform", "width", "branch", "is_lost"),
    [
        ("xe2", WIDE, "(f0.0) goto (16) done done", True),
        ("xe2", WIDE, "(W&f0.0) jmpi done", False),
        ("xe2", "", "(f0.0) goto (16) done done", False),
        ("xehpg", "", "(f0.0) goto (16) done done", True),
    ],
)
def test_equal_channels_prove_nothing_once_the_mask_may_have_lost_some(
    platform, width, branch, is_lost
):
    overwrites, reads = "// strict: write-after-read", "// strict: read-after-write"
    expect(
        f"""
        {width}
        load.slm.d32.a32 (16) r20:2 [r4:2] {{$1}}
        {branch}
        load.slm.d32.a32 (16) r4:2 [r8:2] {{$2}} {overwrites * is_lost}
        load.slm.d32.a32 (16) r24:2 [r8:2] {{$1}}
        (W) mov (8) r30:f r20:f {reads * is_lost}
        done:
        join (16) end
        end:""",
        platform,
    )


@pytest.mark.parametrize(
    ("platform", "mark"), [("xehpg", "strict: unwaited-slm-load"), ("xehpc", ""), ("xe2", "")]
)
def test_where_a_store_to_slm_is_complete_before_a_fence(platform, mark):
    stored = "store.slm.d32.a32 (8) [r4:1] r20:1 {$1}\nsync.nop null {$1.src}"
    expect(f"{stored}\n{FENCE} {{$2}} // {mark}\nsync.nop null {{$2.dst}}", platform)


def dummies(*registers):
    return "\n".join(f"(W) mov (1) null:ud r{each}.0:ud" for each in registers)


@pytest.mark.parametrize(
    ("between", "wait", "is_safe"),
    [
        ("sync.nop null {$1.dst}", "", True),
        ("sync.nop null {$1.src}", "", False),
        (f"sync.nop null {{$1.src}}\n{dummies(20, 21)}", "{I@1}", True),
        (f"sync.nop null {{$1.src}}\n{dummies(20, 21)}", "{I@2}", False),
        (f"sync.nop null {{$1.src}}\n{dummies(21, 4)}", "{I@1}", False),
        (f"{dummies(20, 21)}\nsync.nop null {{$1.src}}", "{I@1}", False),
        (f"{store(30, 8)} {{$2}}\nsync.allrd null", "", False),
    ],
)
def test_an_early_src_leaves_every_register_of_the_payload_in_doubt(between, wait, is_safe):
    mark = "" if is_safe else "// strict: early-overwrite"
    stored = "store.ugm.d32x2.a64 (16) [r4:2] r20:2 {$1}"
    expect(f"{stored}\n{between}\nmov (16) r4:f 0.0:f {wait} {mark}")


@pytest.mark.parametrize("arms", [(dummies(10), "nop"), ("nop", dummies(10))])
def test_dummies_in_one_arm_prove_nothing_after_the_join(arms):
    expect(f"""
        (W) send.ugm (1) null r9 r10:1 0x0 0x0200C504 {{$1}}
        (W&f0.0) jmpi other {{$1.src}}
        {arms[0]}
        (W) jmpi both
        other:
        {arms[1]}
        both:
        {dummies(9)}
        mov (16) r10:f 0.0:f {{I@1}} // strict: early-overwrite""")


def test_no_in_order_work_is_pending_at_a_return_but_a_load_may_be():
    expect(
        f"""
        (W) call (1) r100.0 routine
        {EOT} {{EOT,A@1,$15}}
        routine:
        {load(20)} {{$1}}
        mov (16) r30:f 0.0:f
        (W) ret (1) r100.0 {{I@1}} // strict: missing-drain""",
        end="",
    )


@pytest.mark.parametrize(("wait", "mark"), [("allrd", "strict: broken-macro"), ("allwr", "")])
def test_every_token_is_done_before_a_send_that_is_fused_with_the_end(wait, mark):
    text = f"""
        send.urb (8) null r10 null 0x0 0x02080007 {{$1}}
        sync.{wait} null
        send.urb (8) null r11 null 0x0 0x02080007 {{Atomic,$2}} // {mark}
        send.urb (8) null r127 null 0x0 0x02080007 {{EOT}}"""
    expect(text, "xelp", "")


def test_a_sync_does_not_stand_between_a_target_and_its_join():
    text = "(f1.0) goto (16) there there\nnop\n%s\njoin (16) end\nend:"
    expect(text % "there:\nsync.nop null {F@1} // strict: misplaced-sync")
    expect(text % "sync.nop null {F@1}\nthere:")


def test_fix_puts_no_sync_between_a_target_and_its_while():
    kernel = parse(
        f"""
        top:
        math.invm (8) (eo)f0.0 r10.mme0:f r2.nomme:f r3.nomme:f {{$1}}
        (f1.0) cont (8) last last
        last:
        (f0.0) while (8) top {{$2.dst}}
        {END}""",
        "xehpg",
    )
    assert iga_deps.lint(kernel)[-1].fix is None
    assert iga_deps.lint(iga_deps.fix(kernel).kernel, strict=True, select="misplaced-sync") == []


@pytest.mark.parametrize(
    ("platform", "annotation"), [("xelp", "@9"), ("xehpg", "F@1,$2.dst"), ("xe2", "F@1,F@2")]
)
def test_an_annotation_that_cannot_be_encoded_waits_for_nothing(platform, annotation):
    text = f"mov (8) r10:f 0.0:f\nmov (8) r11:f r10:f {{{annotation}}}\nsync.nop null {{@1}}"
    kernel = parse(text, platform)
    found = iga_deps.lint(kernel, ignore="pending-at-end")
    assert [(each.line, each.rule) for each in found] == [
        (2, "read-after-write"),
        (2, "illegal-annotation"),
    ]
    assert "waits for nothing" in found[0].note
    assert naive.check(kernel, False) == {(1, each.rule) for each in found}
    assert iga_deps.fix(kernel).remaining == []


@pytest.mark.parametrize(
    ("message", "is_order"),
    [(store(20), True), ("(W) send.ugm (1) null r20 null:0 0x0 0x02008580", False)],
)
def test_the_wait_for_a_store_before_unseen_code_is_an_order(message, is_order):
    kernel = parse(
        f"""
        {message} {{$1}}
        (W) mov (16) r20:d 0:w {{$1.src}}
        sync.nop null {{$1.dst}}
        (W) calla (1) r30.0 r31.0 {{A@1}}
        {EOT} {{EOT}}""",
        "xe2",
    )
    needless = [each.line for each in iga_deps.lint(kernel, select="needless-wait")]
    assert needless == ([] if is_order else [3])
    assert bool(naive.lost_orders(kernel, iga_deps.strip(kernel).kernel)) == is_order


@pytest.mark.parametrize("shift", [0, 16])
def test_an_entry_between_two_multiples_of_64_is_reported(iga64, tmp_path, shift):
    builder = iga_deps.KernelBuilder("xe2")
    declare(builder, {"p": "global"})
    end_thread(builder)
    result = iga_deps.assign(builder.build())
    entry = result.labels["cross_thread_prolog"]
    stated = b"per_thread_data_load: %d"
    assert stated % entry in result.zebin
    moved = result.zebin.replace(stated % entry, stated % (entry + shift))
    (kernel,) = iga_deps.load(write(tmp_path / "k.zebin", moved))
    found = [(each.rule, each.pc) for each in iga_deps.lint(kernel)]
    assert found == ([("misaligned-entry", entry)] if shift else [])
    assert not iga_deps.fix(kernel, strict=True).changed
