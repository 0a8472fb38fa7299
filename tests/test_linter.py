"""The linter's rules. A comment names each finding expected on its line.

`error: RULE` shows at both levels, `warning: RULE` by default too, `strict: RULE` only then.
"""

import copy
import pickle
import re
from textwrap import dedent

import pytest

import iga_deps
import naive
from iga_deps import IgaDepsError
from iga_deps.deps.subject import Subject
from iga_deps.kernel.source import decode
from iga_deps.linter.blind_spots import blind_spots, describe_blind_spots
from iga_deps.linter.messages.snippets import render
from iga_deps.text.output import edited_kernel, edited_text
from support import END, load, parse, store

EOT = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010"
FENCE = "(W) send.slm (1) r10 r0 null:0 0x0 0x0210011F"


def expect(text, platform="xehpc", end=f"\n{EOT} {{EOT,A@1,$15}}", **options):
    kernel = parse(text + end, platform)
    lines = kernel.source.original().decode().splitlines()
    marks = [
        (number, kind, rule)
        for number, line in enumerate(lines, 1)
        for kind, rule in re.findall(r"(error|warning|strict): ([a-z-]+)", line)
    ]
    for strict in (False, True):
        found = iga_deps.lint(kernel, strict=strict, **options)
        wanted = [(n, kind.replace("strict", "warning"), rule) for n, kind, rule in marks]
        wanted = [w for w, mark in zip(wanted, marks, strict=True) if strict or mark[1] != "strict"]
        assert [(each.line, each.severity, each.rule) for each in found] == wanted
        if not options and "ignore[" not in text:
            failing = {each.place.index for each in found if strict or each.severity == "error"}
            assert {index for index, _ in naive.check(kernel, strict)} == failing
    repair = iga_deps.fix(kernel, strict=True, **options)
    assert repair.remaining == [] and repair.changed == bool(marks)


def test_the_three_hazards():
    expect("""
        mul (16) r10:f r2:f r3:f
        mov (16) r11:d r10:d // error: read-after-write
        mov (16) r10:d 0:w // error: write-after-write
        mov (16) r2:d 0:w // error: write-after-read
    """)


def test_an_access_in_between_hides_nothing():
    expect(f"""
        {load(20)} {{$1}}
        mov (8) r20:f 0.0:f // error: write-after-write
        mov (8) r21:f r20:f {{F@1}} // error: read-after-write
    """)


def test_a_branch_counts_in_the_integer_pipe_and_a_nop_only_at_the_error_level():
    expect("""
        mov (16) r10:d 0:w
        (W&f0.0) jmpi next
        next:
        nop
        mov (16) r11:f r10:f {I@3} // strict: read-after-write
    """)


@pytest.mark.parametrize(
    ("platform", "mark"), [("xehpg", ""), ("xe2", ""), ("xehpc", "strict: read-after-write")]
)
def test_a_bare_distance_takes_the_pipe_of_the_sources(platform, mark):
    expect(f"mov (8) r10:f 1.0:f\nmov (8) r11:f r10:f {{@1,$3.dst}} // {mark}", platform)


def test_on_xelp_a_short_write_can_overtake_a_long_one():
    expect(
        """
        mov (4) r10:q r2:d
        mov (8) r10:d 0:w // error: write-after-write
        sync.nop null {@1}
        """,
        "xelp",
        "",
    )


def test_a_disputed_pipe_needs_a_wait_on_all():
    expect("""
        mul (8) r10:d r2:d r3:d
        mov (8) r11:f r10:f {I@1} // strict: read-after-write
    """)


def test_a_predicated_send_may_not_retire_the_previous_owner():
    expect(f"""
        {load(20)} {{$1}}
        (f0.0) send.ugm (16) r21 r8 null:0 0x0 0x04100580 {{$1}}
        mov (8) r30:f r20:f // strict: read-after-write
    """)


def test_lists_of_tokens():
    expect(f"""
        {load(20, 4)} {{$1}}
        {load(21, 5)} {{$2}}
        {load(22, 6)} {{$3}}
        sync.allwr ($1,$3)
        add3 (8) r30:d r20:d r21:d r22:d // error: read-after-write
    """)


def test_a_counted_token_may_have_several_owners():
    expect(
        """
        (W) sendg.ugm (16) r10 r4:2 null:0 0x9000 {$1.inc}
        (W) sendg.ugm (16) r11 r4:2 null:0 0x9000 {$1.inc}
        add (16) r12:d r10:d r11:d {$1.dst}
        (W) sendg.ugm (16) r13 r4:2 null:0 0x9000 {$2}
        (W) sendg.ugm (16) r14 r4:2 null:0 0x9000 {$2.inc} // strict: illegal-annotation
        """,
        "xe3p",
    )


@pytest.mark.parametrize(
    ("platform", "statement", "severity", "cure"),
    [
        ("xehpg", "mov (8) r1:f r2:f {F@1,$1.dst}", "error", "use {@1,$1.dst}"),
        ("xehpc", "mov (8) r1:f r2:f {F@1,$1.dst}", "error", "use {A@1,$1.dst}"),
        ("xehpg", f"{load(20)} {{F@1,$1}}", "error", "use {A@1,$1}"),
        ("xehpg", "mov (8) r1:f r2:f {M@1}", "error", "use {A@1}"),
        ("mtl", "mov (4) r1:df r2:f {@1,$1}", "error", "use {@1,$1.dst}"),
        ("xelp", "sync.nop null {@9}", "error", "use {@1}"),
        ("xe2", "mov (8) r1:f r2:f {F@1,I@2}", "error", "use {A@1}"),
        ("xe2", "mov (8) r1:f r2:f {$40.dst}", "error", "remove the annotation"),
        ("xehpc", f"{load(20)} {{$17}}", "warning", "use $0 to $15"),
    ],
)
def test_an_illegal_annotation_gets_its_legal_spelling(platform, statement, severity, cure):
    found = iga_deps.lint(parse(statement, platform), strict=True, select="illegal-annotation")
    assert [(each.severity, each.help[: len(cure)]) for each in found] == [(severity, cure)]


def test_a_macro_whose_members_may_not_all_run():
    expect("""
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic}
        (f0.0) dpas.8x8 (16) r48:f r48:f r20:bf r34.0:bf {$1} // error: broken-macro
    """)


def test_a_macro_that_reads_its_own_result():
    expect("""
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic}
        dpas.8x8 (16) r40:f r40:f r20:bf r34.0:bf {$1} // error: read-after-write
    """)


def test_call_sites_are_kept_apart():
    expect(
        f"""
        {load(20)} {{$1}}
        (W) call (1) r100.0 routine
        mov (8) r30:f r20:f {{$1.dst}}
        (W) call (1) r100.0 routine {{A@1}}
        mov (8) r31:f r20:f
        mov (8) r32:f r21:f // error: read-after-write
        {EOT} {{EOT,A@1,$15}}
        routine:
        {load(21, 5)} {{A@1,$2}}
        (W) ret (1) r100.0
        """,
        end="",
    )


def test_dead_code_in_a_subroutine_does_not_make_its_callers_unseen():
    expect(
        f"""
        (W) call (1) r100.0 routine
        {EOT} {{EOT,A@1,$1}}
        routine:
        {load(20)} {{$1}}
        (W) jmpi over
        sync.nop null
        over:
        (W) ret (1) r100.0 {{I@1}}
        """,
        end="",
    )


@pytest.mark.parametrize(
    ("wait", "finding"), [("$1.dst", ""), ("$1.src", "// strict: early-overwrite")]
)
def test_dummies_that_have_not_retired_take_no_other_cure_away(wait, finding):
    expect(f"""
        (W) send.ugm (1) null r10 null:0 0x0 0x0200C504 {{$1}}
        (W) mov (1) null:ud r10.0:ud {{$1.src}}
        (W) send.ugm (1) null r12 r13:1 0x0 0x0200C504 {{$2}}
        (W) mov (1) r10.9:ud 0:ud {{{wait}}} {finding}
    """)


def test_unseen_code_and_fragments():
    expect(f"{load(20)} {{$1}}\n(W) jmpi r3.0 // strict: missing-drain", end="")
    text = f"top:\n{load(20)} {{$1}}\n(W&f0.0) jmpi top // strict: missing-drain"
    expect(text, fragment=True)


def test_orders_that_no_register_shows():
    expect(f"""
        {FENCE} {{$1}}
        {store(11)} {{$2}} // strict: unwaited-fence
        sync.nop null {{$1.dst}}
        load.slm.d32.a32 (16) r30:1 [r20:1] {{$3}}
        (W) send.gtwy (1) null r12 null:0 0x0 0x02000004 {{$4}} // strict: unwaited-slm-load
    """)


def test_workarounds_can_be_switched():
    text = f"{store(10)} {{$1}}\nmov (16) r10:f 0.0:f {{$1.src}} // "
    expect(text + "strict: early-overwrite")
    expect(text, without="send-early-src")
    expect(text, "xe2")
    expect(text + "strict: early-overwrite", "xe2", with_="send-early-src")


def test_an_ignore_comment_holds_for_its_rule_and_its_line():
    expect("""
        mul (16) r10:f r2:f r3:f
        mov (16) r11:d r10:d // iga-deps: ignore[read-after-write]
        mov (16) r2:d 0:w // error: write-after-read, iga-deps: ignore[read-after-write]
    """)
    with pytest.raises(IgaDepsError, match=r"1:1: .*did you mean `read-after-write`"):
        iga_deps.lint(parse("nop // iga-deps: ignore[read-after-writ]"))


def test_select_and_ignore():
    kernel = parse(f"{load(20)}\nmov (8) r21:f r20:f {{I@1}}")

    def rules(**options):
        return [each.rule for each in iga_deps.lint(kernel, **options)]

    assert rules() == ["missing-token", "read-after-write", "pending-at-end"]
    assert rules(ignore="missing-token,pending-at-end") == ["read-after-write"]
    assert rules(select=["needless-wait"]) == ["needless-wait"]
    assert len(rules(select="all")) == 4


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("mov (8) r1:f r2:f {$1.dst}", "nothing that it names is pending on any path"),
        ("mov (8) r1:f 0.0:f\nmov (8) r3:d 0:w {F@1}", "nothing depends on line 1"),
        (
            "mov (8) r1:f 0.0:f\nmov (8) r3:d r1:d {F@1}\nmov (8) r4:d r1:d {F@1}",
            "the wait at line 2 already covers it",
        ),
        (
            f"{load(1)} {{$1}}\nmov (8) r3:d r1:d {{$1.dst}}\nmov (8) r4:d r1:d {{$1.dst}}",
            "the wait at line 2 already covers it",
        ),
    ],
)
def test_a_needless_wait_says_why(text, why):
    kernel = parse(f"{text}\n{EOT} {{EOT}}")
    (note,) = iga_deps.lint(kernel, select="needless-wait")
    assert note.line == text.count("\n") + 1 and why in note.message


def test_what_the_terminal_shows():
    text = f"""
        top:
        add (8) r30:f r31:f r20.4<0;1,0>:f // sum
        mul (8) r32:f r20:f 2.0:f
        {load(20)} {{F@1,$2}}
        (W&f0.0) jmpi top
    """
    diagnostics = iga_deps.lint(parse(dedent(text) + END, path="loop.asm"))
    assert [each.line for each in diagnostics] == [2, 3]
    assert render(diagnostics, colour=False) == [
        "loop.asm:2:1: error: this reads r20[16-19] while the `send` at line 4 may still be"
        " writing it [read-after-write]\n"
        " 4 | (W) send.ugm (1|M0) r20 r4 null:0 0x0 0x02108580 {F@1,$2}\n"
        "   | --------------------------------------------------------- writes r20[16-19] out of"
        " order, under $2\n"
        " 5 | (W&f0.0) jmpi top\n"
        "   | ----------------- the path takes this back edge\n"
        " 2 | add (8) r30:f r31:f r20.4<0;1,0>:f // sum\n"
        "   | ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ reads it too soon\n"
        "   = help: use {$2.dst}\n"
        "   = note: the same cure also serves line 3\n"
    ]


@pytest.mark.parametrize(
    ("broken", "mended"),
    [
        ("mov (8) r3:f r20:f {$1.src}", "mov (8) r3:f r20:f {$1.dst}"),
        ("mov (8) r3:f r20:f {I@4}", "mov (8) r3:f r20:f {A@4,$1.dst}"),
        (f"{load(21, 20)} {{$2}}", f"(W) sync.nop null {{$1.dst}} // wait\n{load(21, 20)} {{$2}}"),
        (f"{load(21, 5)}", f"{load(21, 5)} {{$0}}"),
    ],
)
def test_fix_changes_little(broken, mended):
    text = f"{load(20)} {{$1}}\nmov (8) r9:f 0.0:f {{F@7}} // needless\n%s\n{END}"
    assert iga_deps.fix(parse(text % broken)).text == text % mended


def dpas(result, src0=None, options=""):
    return f"dpas.8x8 (16) r{result}:f r{src0 or result}:f r8:bf r16.0:bf {options}"


RAW = "read-after-write"
DUMMY = "dpas.8x8 (8) r40:f null:f r40:bf r40.0:bf"
LED = "dpas.8x8 (8) r40:f r40:f r20:bf r10.0:bf"


@pytest.mark.parametrize(("between", "level"), [(3, "error"), (4, "strict")])
def test_enough_dpas_outlast_the_pipes_and_each_other(between, level):
    run = "\n".join(dpas(40 + 8 * n, options=f"{{${n}}}") for n in range(between))
    expect(f"mov (16) r80:f 0.0:f\n{run}\n{dpas(88, 80, '{$7}')} // {level}: {RAW}")
    expect(f"{run}\n{dpas(88, 40, '{$7}')} // {level}: {RAW}")


def test_a_dpas_borrows_a_token_only_once_the_lender_issues():
    expect(f"""
        {dpas(40)} // strict: missing-token
        mov (16) r60:f r40:f {{$1.dst}} // error: {RAW}
        {dpas(48, options="{$1}")}
        mov (16) r61:f r41:f {{$1.dst}} // strict: {RAW}
    """)


def test_a_counting_send_does_not_collide_with_its_own_trips():
    expect(
        """
        top:
        (f0.0) sendg.ugm (16) r10 r4:2 null:0 0x9000 {$1.inc} // strict: write-after-write
        (W&f0.0) jmpi top
        """,
        "xe3p",
    )


def test_a_block_counts_once_but_not_before_its_last_member():
    filler = "\n".join(f"mov (16) r{30 + n}:ud 1:ud" for n in range(10))
    expect(
        f"""mov (1) r20.0:ud 1:ud\n{filler}
        mov (16) r22.2<4>:ub r21.0<1;1,0>:uw {{Atomic}}
        mov (16) r22.3<4>:ub r20.0<1;1,0>:uw // strict: {RAW}""",
        "xe2",
    )


def test_a_mode_access_waits_for_dpas_but_for_no_send():
    expect(f"""
        {load(20)} {{$1}}
        (W) or (1) cr0.0:ud cr0.0:ud 0x4C0:uw {{A@1}}
        sync.nop null {{A@1}}
        {dpas(40, options="{$2}")}
        (W) or (1) cr0.0:ud cr0.0:ud 0x4C0:uw {{A@1}} // strict: missing-drain
    """)


def test_atomic_leaves_no_place_for_the_wait_after_a_control_write():
    kernel = parse(f"(W) mov (1) cr0.0:ud r1:ud {{Atomic}}\nmov (8) r2:d 0:w {{A@1}}\n{END}")
    assert [(each.line, each.rule) for each in iga_deps.lint(kernel)] == [(1, "broken-macro")]


def test_a_skipped_wait_is_named():
    text = f"{load(20)} {{$1}}\n(f0.0) mov (16) r21:ud r20:ud {{$1.dst}}\nmov (16) r22:ud r20:ud\n"
    (warning,) = iga_deps.lint(parse(text + END, "xe2"), strict=True)
    assert warning.note.startswith("the wait at line 2 serves that instruction alone")
    assert iga_deps.lint(parse(text + END, "xe2"), strict=True, without="skipped-wait") == []


def test_a_fused_send_cannot_wait_for_its_token():
    text = """
        send.urb (8) null r10 null 0x0 0x02080007 {$1}
        send.urb (8) null r11 null 0x0 0x02080007 {Atomic,$2}
        send.urb (8) null r12 null 0x0 0x02080007 {$1} // strict: broken-macro
        send.ts (8) null r127 null 0x0 0x02000010 {EOT}"""
    expect(text, "xelp", "")
    (warning,) = iga_deps.lint(parse(text, "xelp"), strict=True)
    assert warning.help == "put `(W) sync.nop null {$1.dst}` before line 2"


def test_a_dummy_dpas_stays_with_its_member_and_in_its_cache_line():
    expect(f"{DUMMY} {{$0}} // error: broken-macro\n{LED} {{$0}}", "xehpg")
    expect("nop\n" * 3 + f"{DUMMY} {{Atomic}} // strict: broken-macro\n{LED} {{$0}}", "xehpg")


def test_fix_keeps_a_dummy_dpas_aligned():
    text = f"{load(60)} {{$1}}\n{load(61, 60)} {{$2}}\n{DUMMY} {{Atomic}}\n{LED} {{$0}}\n{END}"
    kernel = parse(text, "xehpg")
    assert [each.fix for each in iga_deps.lint(kernel)] == [None]
    assert iga_deps.lint(iga_deps.fix(kernel).kernel, strict=True) == []


@pytest.mark.parametrize(
    ("platform", "text"),
    [
        ("xe2", f"{store(10)} {{$1}}\nsync.nop null {{$1.dst}}\n{load(20, 5)} {{$2}}"),
        ("xe2", f"{load(20)} {{$1}}\nsync.allwr null\n{store(10, 5)} {{$2}}"),
        ("xe2", "mov (8) r1:f 0.0:f {A@1}"),
        ("xe3p", "(W) sendg.rta (1) null r10:1 null:0 0x3 {$1}\nsync.nop null {$1.dst}"),
        ("xehpg", f"nop\nnop\nnop\nsync.nop null {{F@1}}\n{DUMMY} {{Atomic}}\n{LED} {{$0}}"),
        ("xe2", "(W) add (1) ip:d ip:d r5:d\nsync.nop null {F@2}\nmov (8) r1:f 0.0:f"),
    ],
)
def test_a_wait_with_a_reason_that_no_register_shows_is_not_needless(platform, text):
    assert iga_deps.lint(parse(f"{text}\n{EOT} {{EOT}}", platform), select="needless-wait") == []


def test_a_disputed_instruction_needs_the_wait_in_each_of_its_pipes():
    text = "mul (8) r10:d r2:d r3:d\nsync.nop null {L@1}\nmov (8) r11:f r10:f {I@1}"
    assert iga_deps.lint(parse(f"{text}\n{EOT} {{EOT}}"), strict=True, select="all") == []


def test_a_wait_between_two_loads_is_needless():
    kernel = parse(f"{load(20)} {{$1}}\nsync.allwr null\n{load(21, 5)} {{$2}}\n{EOT} {{EOT}}")
    assert [each.line for each in iga_deps.lint(kernel, select="needless-wait")] == [2]


def test_what_cannot_be_seen():
    text = """
        (W) mov (1) a0.0<1>:uw 0x280:uw
        mov (8) r30:ud r[a0.0]<1;1,0>:ud
        mov (8) r31:ud r[a0.1]<1;1,0>:ud
        (W) call (1) r100.0 r6.0
        (W) add (1) ip:d ip:d 32:w
        nop
        """
    assert describe_blind_spots(blind_spots(Subject(parse(text + END)))) == (
        "1 indirect access, 1 unseen callee"
    )
    counts = blind_spots(Subject(parse(f"(W) add (1) ip:d ip:d r5:d\n{END}")))
    assert describe_blind_spots(counts) == "1 jump to an unknown place"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mov (8) r31:ud r[a0.1]<1;1,0>:ud", "`// iga-deps: reads rA-rB`"),
        ("(W) send.ugm (1) r20 r4 null:0 0x0 a0.0 {$1}", "`// iga-deps: writes r20-rB` and"),
        ("(W) call (1) r100.0 r6.0", "calls code that cannot be seen"),
        ("(W) jmpi r6.0", "jumps to a place that is not known"),
        ("illegal\nillegal", "a thread can reach this `illegal`"),
    ],
)
def test_each_blind_spot_is_named_at_its_place(text, words):
    kernel = parse(f"add (16) r10:d r2:d r3:d\n{text}\n{END}nop\nillegal\nillegal", "xe2")
    (note,) = iga_deps.lint(kernel, select="blind-spot")
    assert (note.line, note.severity) == (2, "note") and words in f"{note.message} {note.help}"
    assert sum(blind_spots(Subject(kernel)).values()) == 1
    assert "blind-spot" not in [each.rule for each in iga_deps.lint(kernel)]


def test_a_fix_is_a_value_with_only_what_changes():
    kernel = parse(f"{load(20)}\nnop\nmov (8) r21:f r20:f\n{END}")
    _, hazard = iga_deps.lint(kernel)
    assert hazard.help == "use {$0} at line 1, and use {$0.dst}"
    assert [(each.index, str(each.swsb)) for each in hazard.fix.steps] == [(0, "$0"), (2, "$0.dst")]
    assert iga_deps.lint(edited_kernel(hazard.fix.edits())) == []


def test_all_rounds_of_a_repair_are_edits_of_the_original():
    kernel = parse(f"{load(20)}\nmov (8) r9:f 0.0:f {{F@7}}\n{load(21, 20)}\n{END}")
    repair = iga_deps.fix(kernel)
    assert repair.edits.kernel is kernel and edited_text(repair.edits) == repair.data
    assert [len(step.before) for step in repair.edits.steps] == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_results_can_be_copied(clone):
    kernel = parse(f"{load(20)} {{$1}}\nmov (8) r21:f r20:f\nmov (8) r22:f r20:f")
    found = iga_deps.lint(kernel, strict=True)
    assert [each.as_json() for each in clone(found)] == [each.as_json() for each in found]
    assert render(clone(found), False) == render(found, False)
    assert clone(found[0]).message == found[0].message and clone(found[0].place).line == 2
    assert str(clone(found[0].fix).steps) == str(found[0].fix.steps)
    repair = iga_deps.fix(kernel)
    assert clone(repair).text == repair.text == decode(edited_text(clone(repair).edits))
