"""Small kernels on both sides of each limit in the linter's transfer, marked as in test_linter."""

import pytest

import iga_deps
from support import END, load, parse, store
from test_linter import EOT, FENCE, RAW, dpas, expect

WAR, WAW = "write-after-read", "write-after-write"
JOIN = "(W&f1.0) jmpi here\n(W&f1.1) jmpi here\nhere:"  # starts a block that has a state of its own


def floats(count):
    return "\n".join(f"mov (16) r{100 + n}:f 0.0:f" for n in range(count))


@pytest.mark.parametrize("split", ["", JOIN])
@pytest.mark.parametrize(
    ("later", "mark"), [(9, f"error: {RAW}"), (10, f"strict: {RAW}"), (11, "")]
)
def test_an_instruction_retires_when_it_leaves_its_window(later, mark, split):
    text = f"mov (16) r10:f 0.0:f\n{floats(4)}\n{split}\n{floats(later - 4)}"
    expect(f"{text}\nmov (16) r11:d r10:d // {mark}")


def test_a_window_ends_also_after_a_wait_that_left_the_instruction_pending():
    text = f"{floats(2)}\nmov (16) r10:f 0.0:f\nmov (16) r12:d 0:w {{A@2}}\n{floats(11)}"
    expect(f"{text}\nmov (16) r11:d r10:d")


@pytest.mark.parametrize("split", ["", JOIN])
@pytest.mark.parametrize(
    ("wait", "is_enough"), [("F@3", True), ("A@2", True), ("F@4", False), ("I@1", False)]
)
def test_a_distance_reaches_just_so_far(wait, is_enough, split):
    mark = "" if is_enough else f"// error: {RAW}"
    text = f"{floats(1)}\nmov (16) r10:f 0.0:f\n{floats(1)}\n{split}\n{floats(1)}"
    expect(f"{text}\nmov (16) r11:d r10:d {{{wait}}} {mark}")


@pytest.mark.parametrize("split", ["", JOIN])
@pytest.mark.parametrize(
    ("first", "second", "is_enough"),
    [("L@2", "I@1", True), ("I@1", "L@2", True), ("L@3", "I@1", False), ("L@1", "L@1", False)],
)
def test_a_disputed_instruction_retires_in_each_pipe_by_itself(first, second, is_enough, split):
    level = "strict" if "I" in first + second else "error"
    mark = "" if is_enough else f"// {level}: {RAW}"
    longs = "mov (8) r20:df r22:df"
    text = f"{longs}\nmul (8) r10:d r2:d r3:d\n{longs}\nsync.nop null {{{first}}}\n{split}"
    expect(f"{text}\nmov (8) r11:f r10:f {{{second}}} {mark}")


def test_a_branch_that_is_taken_empties_the_pipes_only_at_the_error_level():
    expect(f"mov (16) r10:f 0.0:f\n(W) jmpi on\nnop\non:\nmov (16) r11:d r10:d // strict: {RAW}")


def test_one_pipe_keeps_the_order_of_its_writes_and_reads():
    expect("add (16) r10:f r2:f r3:f\nmov (16) r10:f 0.0:f\nmov (16) r2:f 0.0:f")


def test_the_hardware_holds_back_the_read_of_a_flag():
    expect(f"""
        cmp (16) (lt)f0.0 null:f r2:f r3:f
        (f0.0) mov (16) r10:f 0.0:f
        (f0.0) mov (16) r11:d 0:w // strict: {RAW}
        sync.nop null {{A@1}}
        cmp (16) (lt)f1.0 null:f r2:f r3:f
        (f1.0) mov (16) r12:d 0:w // strict: {RAW}
        cmp (16) (lt)f1.0 null:d r4:d r5:d // strict: {WAW}""")


@pytest.mark.parametrize(("platform", "level"), [("xe3p", "strict"), ("xe3", "error")])
def test_on_xe3p_that_read_settles_the_older_flags_of_the_pipe(platform, level):
    expect(
        f"""
        cmp (16) (lt)f2.0 null:d r6:d r7:d
        cmp (16) (lt)f1.0 null:f r2:f r3:f
        cmp (16) (lt)f0.0 r8:f r2:f r3:f
        cmp (16) (lt)f3.0 null:f r2:f r3:f
        (f0.0) mov (16) r11:d 0:w // strict: {RAW}
        cmp (16) (lt)f1.0 null:d r4:d r5:d // {level}: {WAW}
        cmp (16) (lt)f2.0 null:f r4:f r5:f // error: {WAW}
        cmp (16) (lt)f3.0 null:d r4:d r5:d // error: {WAW}
        mov (16) r12:d r8:d // error: {RAW}""",
        platform,
    )


@pytest.mark.parametrize(("platform", "level"), [("xe2", "error"), ("xe3", "strict")])
def test_where_a_flag_may_be_overwritten_while_another_pipe_reads_it(platform, level):
    text = f"(f0.0) mov (16) r10:f 0.0:f\ncmp (16) (lt)f0.0 null:d r4:d r5:d // {level}: {WAR}"
    expect(text, platform)


@pytest.mark.parametrize(("platform", "level"), [("xe2", "error"), ("xehpc", "strict")])
def test_where_an_address_may_be_overwritten_while_another_pipe_reads_it(platform, level):
    reads = "mov (16) r10:f r[a0.0]<1;1,0>:f // iga-deps: reads r20-r23"
    expect(f"{reads}\n(W) mov (1) a0.0:uw 0:uw // {level}: {WAR}", platform)


@pytest.mark.parametrize(
    "reader", ["(W&f0.0) jmpi here\nhere:", "(f0.0) load.ugm.d32.a64 (16) r40:1 [r6:2] {$1}"]
)
def test_a_branch_and_a_send_have_read_their_predicate_when_they_issue(reader):
    expect(f"{reader}\ncmp (16) (lt)f0.0 null:f r4:f r5:f // strict: {WAR}", "xe2")


def test_xelp_needs_no_distance_for_a_flag():
    compare = "cmp (8) (lt)f0.0 null:f r2:f r3:f"
    text = f"{compare}\n(f0.0) math.sqt (8) r10:f r2:f {{$1}}\nsync.allwr null {{@1}}"
    expect(text, "xelp", "")


@pytest.mark.parametrize(("option", "mark"), [("{Atomic}", ""), ("", f"// error: {WAW}")])
def test_only_a_combining_block_may_write_both_bytes_of_a_word(option, mark):
    first = f"mov (16) r22.0<4>:ub r21.0<1;1,0>:uw {option}"
    expect(f"{floats(1)}\n{first}\nmov (16) r22.1<4>:ub r20.0<1;1,0>:uw {mark}", "xe2")


@pytest.mark.parametrize(
    ("lead", "mark"), [("(W) mov (1) null:ud 1:ud", ""), ("", f"error: {RAW}")]
)
def test_a_dummy_mov_discards_what_it_reads(lead, mark):
    expect(f"{load(20)} {{$1}}\n{lead}\n(W) mov (1) null:ud r20.0:ud // {mark}")
    expect("mov (16) r20:f 0.0:f\n(W) mov (1) null:ud r20.0:ud")


def test_src_frees_the_sources_and_dst_the_result_too():
    expect(
        f"""
        {load(20, 4)} {{$1}}
        {load(21, 5)} {{$2}}
        (W) mov (16) r4:d 0:w {{$1.src}}
        (W) mov (16) r5:d 0:w // error: {WAR}
        (W) mov (16) r22:d r20:d // error: {RAW}
        (W) mov (16) r5:d r21:d {{$2.dst}}""",
        "xe2",
    )


@pytest.mark.parametrize(
    ("first", "second", "mark"),
    [
        ("", "", ""),
        ("(f0.0)", "(f0.0)", ""),
        ("(W)", "(W)", f"strict: {WAR}"),
        ("(f0.0)", "", f"strict: {WAR}"),
    ],
)
def test_a_later_send_of_a_queue_may_overwrite_the_sources(first, second, mark):
    stored = f"{first} store.slm.d32.a32 (16) [r4:1] r20:1 {{$1}}"
    expect(f"{stored}\n{second} load.slm.d32.a32 (16) r20:1 [r6:1] {{$2}} // {mark}", "xe2")
    expect(f"{stored}\n{second} load.ugm.d32.a64 (16) r20:1 [r6:2] {{$2}} // error: {WAR}", "xe2")


def test_math_is_a_queue_only_at_the_error_level():
    text = "math.sqt (8) r10:f r2:f {$1}\nmath.sqt (8) r2:f r3:f {$2}"
    expect(f"{text} // strict: {WAR}", "xehpg")


@pytest.mark.parametrize(
    ("later", "wait", "level"),
    [
        ("store.slm.d32.a32 (16) [r6:1] r21:1", "dst", "strict"),
        ("(f0.0) store.slm.d32.a32 (16) [r6:1] r21:1", "dst", "error"),
        (store(21, 6), "dst", "error"),
        ("(W) send.ugm (1) r10 r0 null:0 0x0 0x0210011F", "dst", "error"),
    ],
)
def test_only_a_send_of_the_queue_that_surely_runs_frees_the_sources(later, wait, level):
    text = f"store.slm.d32.a32 (16) [r4:1] r20:1 {{$1}}\n{later} {{$2}}"
    expect(f"{text}\n(W) mov (16) r20:d 0:w {{$2.{wait}}} // {level}: {WAR}", "xe2")


@pytest.mark.parametrize(
    ("earlier", "wait", "level"),
    [
        ("(W) send.dc0 (16) null r4 r20:1 0x0 0x020A02FE", "dst", "strict"),
        ("(W) send.dc0 (16) null r4 r20:1 0x0 0x020A02FE", "src", "error"),
        ("(W) send.dc0 (16) null r4 r20:1 0x0 0x020A0201", "dst", "error"),
    ],
)
def test_the_end_of_an_slm_fence_frees_the_sources_of_any_send_to_slm(earlier, wait, level):
    overwrite = f"(W) mov (8) r20:d 0:w {{$2.{wait}}} // {level}: {WAR}"
    expect(f"{earlier} {{$1}}\n{FENCE} {{$2}}\n{overwrite}\nsync.allwr null", "xehpg")


@pytest.mark.parametrize("split", ["", JOIN])
@pytest.mark.parametrize(("result", "level"), [(48, "strict"), (56, "error")])
def test_a_member_of_a_macro_has_finished_for_a_dpas_four_later(result, level, split):
    macro = "\n".join(dpas(40 + 8 * n, options="{Atomic}") for n in range(3))
    text = f"{macro}\n{dpas(64, options='{$1}')}\n{split}\n{dpas(72, options='{$2}')}"
    expect(f"{text}\n{dpas(88, result, '{$3}')} // {level}: {RAW}")


def test_for_a_send_the_result_of_a_dpas_stays_pending():
    run = "\n".join(dpas(40 + 8 * n, options=f"{{${n}}}") for n in range(6))
    expect(f"{run}\n{store(40)} {{$7}} // error: {RAW}")


@pytest.mark.parametrize(("between", "level"), [("sync.nop null", "strict"), ("nop", "error")])
def test_only_an_unbroken_run_of_dpas_outlasts_the_pipes(between, level):
    run = [dpas(40 + 8 * n, options=f"{{${n}}}") for n in range(4)]
    text = "\n".join(["mov (16) r80:f 0.0:f", *run[:2], between, *run[2:]])
    expect(f"{text}\n{dpas(88, 80, '{$7}')} // {level}: {RAW}")
    expect("\n".join(["mov (16) r80:f 0.0:f", *run, f"mov (16) r90:d r80:d // error: {RAW}"]))


def test_a_dpas_that_borrows_a_token_is_freed_by_its_src():
    expect(f"""
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf // strict: missing-token
        {load(60)} // error: missing-token
        {dpas(48, options="{$1}")}
        mov (16) r20:f 0.0:f {{$1.src}} // strict: {WAR}
        mov (16) r61:f r60:f {{$1.dst}} // error: {RAW}""")


def test_a_store_that_has_had_its_src_still_owns_a_counted_token():
    stored = "(W) sendg.ugm (16) null r4:2 r20:1 0x9004"
    text = f"{stored} {{$1}}\n{stored} {{$2}}\nsync.allrd null\n{stored} {{$3.inc}}"
    expect(f"{text}\n{stored} {{$2.inc}} // strict: illegal-annotation", "xe3p")


def test_every_instruction_reads_a_control_register_that_is_being_written():
    expect("""
        (W) or (1) cr0.0:ud cr0.0:ud 0x4C0:uw {A@1}
        mov (16) r10:f 0.0:f // error: read-after-write, strict: missing-drain""")


def test_a_drain_waits_for_accesses_and_not_for_a_store_that_has_read_its_sources():
    expect(f"{store(20)} {{$1}}\n(W) jmpi r3.0 {{$1.src}}", "xe2", "")
    expect(f"{store(20)} {{$1}}\n(W) jmpi r3.0 // strict: missing-drain", "xe2", "")
    expect("mov (16) r10:f 0.0:f\n(W) ret (1) r3.0 // strict: missing-drain", "xe2", "")


@pytest.mark.parametrize(
    ("producer", "waiter", "mark"),
    [("(W)", "", f"strict: {RAW}"), ("(W)", "(W)", ""), ("", "", "")],
)
def test_with_fused_eus_a_masked_wait_does_not_serve_an_unmasked_producer(producer, waiter, mark):
    expect(
        f"""
        {producer} mov (8) r10:f 0.0:f
        (f0.0) goto (8) done done
        {waiter} mov (8) r11:d r10:d {{F@1}}
        (W) mov (8) r12:d r10:d // {mark}
        done:
        join (8) end
        end:""",
        "xehpg",
    )


@pytest.mark.parametrize(("wait", "mark"), [("F@2", ""), ("F@3", f"error: {RAW}")])
def test_with_fused_eus_an_instruction_that_is_dropped_still_counts(wait, mark):
    expect(
        f"""
        (f0.0) goto (8) done done
        (W) mov (8) r10:f 0.0:f
        mov (8) r11:f 0.0:f
        (W) mov (8) r12:d r10:d {{{wait}}} // {mark}
        done:
        join (8) end
        end:""",
        "xehpg",
    )


def test_only_the_error_level_trusts_the_hardware_to_hold_back_the_read_of_an_address():
    reads = f"mov (16) r10:d r[a0.0]<1;1,0>:d // strict: {RAW}, iga-deps: reads r20-r23"
    expect(f"(W) mov (1) a0.0:uw r2.0:uw\n{reads}", "xe2")


def test_an_instruction_that_reads_a_flag_may_also_write_it():
    second = f"(f0.0) cmp (16) (lt)f0.0 null:d r4:d r5:d // strict: {RAW}, strict: {WAW}"
    expect(f"cmp (16) (lt)f0.0 null:f r2:f r3:f\n{second}")


def test_on_xelp_two_long_writes_keep_their_order():
    expect("mov (4) r10:q r2:d\nmov (4) r10:q r3:d\nsync.nop null {@1}", "xelp", "")


def test_only_sends_are_taken_to_exclude_each_other():
    loaded, root = "load.ugm.d32.a32 (8) r20:1 [r4:1]", "math.sqt (8) r20:f r2:f"
    for first, second in [(loaded, root), (root, loaded)]:
        expect(f"(f0.0) {first} {{$1}}\n(~f0.0) {second} {{$2}} // error: {WAW}", "xehpg")


def test_a_disputed_instruction_needs_the_wait_in_its_usual_pipe_too():
    text = "mul (8) r10:d r2:d r3:d\n(W) jmpi on {L@1}\nnop\non:"
    expect(f"{text}\nmov (8) r11:f r10:f // strict: {RAW}")


@pytest.mark.parametrize(
    ("integers", "longs", "wait"), [(1, 0, "A@1"), (1, 3, "A@3"), (4, 3, "A@4"), (5, 5, "A@6")]
)
def test_the_cure_for_a_disputed_instruction_is_the_shorter_distance(integers, longs, wait):
    before = "mov (8) r30:d 0:w\nmov (8) r20:df r22:df\n" * 3
    after = "mov (8) r30:d 0:w\n" * integers + "mov (8) r20:df r22:df\n" * longs
    text = f"{before}mul (8) r10:d r2:d r3:d\n{after}(W) jmpi on\nnop\non:"
    kernel = parse(f"{text}\nmov (8) r11:f r10:f\n{END}")
    assert [each.help for each in iga_deps.lint(kernel, strict=True)] == [f"use {{{wait}}}"]


@pytest.mark.parametrize("later", range(8))
def test_the_cure_is_the_longest_distance_that_will_do(later):
    kernel = parse(
        f"{floats(5)}\nmov (16) r10:f 0.0:f\n{floats(later)}\nmov (16) r11:d r10:d\n{END}"
    )
    assert [each.help for each in iga_deps.lint(kernel)] == [f"use {{F@{min(later + 1, 7)}}}"]


def test_a_token_wait_after_the_last_dummy_loses_no_other_fact():
    expect(f"""
        {load(20, 6)} {{$2}}
        (W) send.ugm (1) null r10 null:0 0x0 0x0200C504 {{$1}}
        (W) jmpi on
        nop
        on:
        (W) mov (1) null:ud r10.0:ud {{$1.src}}
        mov (16) r12:f 0.0:f
        sync.nop null {{$3.dst}}
        mov (16) r13:d r12:d // error: {RAW}
        mov (16) r14:d r20:d // error: {RAW}
        mov (16) r10:d 0:w // strict: early-overwrite""")


def test_a_queue_frees_sources_past_an_owner_that_has_read_its_own():
    text = f"{load(30, 8)} {{$3}}\nsync.allrd null\n{store(20)} {{$1}}\n{store(21)} {{$2}}"
    expect(f"{text}\n(W) mov (16) r20:d 0:w {{$2.src}} // strict: {WAR}", "xe2")


def test_the_mask_changes_only_at_a_branch():
    expect(
        """
        store.slm.d32.a32 (8) [r4:1] r20:1 {$1}
        load.slm.d32.a32 (8) r20:1 [r6:1] {$2}
        (f0.0) goto (8) done done
        done:
        join (8) end
        end:""",
        "xehpg",
    )


def test_a_counting_send_does_collide_with_another():
    loaded = "(W) sendg.ugm (16) r10 r4:2 null:0 0x9000 {$1.inc}"
    expect(f"{loaded}\n{loaded} // error: {WAW}", "xe3p")


def test_only_its_own_chain_does_not_read_a_special_register():
    expect(f"""
        (W) mov (1) r10:ud tm0.0:ud {{A@1,Atomic}}
        (W) mov (1) r11:ud tm0.0:ud
        (W) mov (1) r12:ud tm0.0:ud // strict: {RAW}, strict: missing-drain""")


def test_every_member_of_a_combining_block_may_share_a_word():
    members = [f"mov (16) r22.{n}<4>:ub r2{n % 2}.0<1;1,0>:uw" for n in range(4)]
    expect(f"{floats(1)}\n" + " {Atomic}\n".join(members), "xe2")


@pytest.mark.parametrize("sync", ["sync.nop null", "sync.bar null", "sync.host null"])
def test_no_kind_of_sync_may_follow_an_atomic_instruction(sync):
    kernel = parse(f"mov (8) r20:d 0:w {{Atomic}}\n{sync}")
    assert "broken-macro" in [each.rule for each in iga_deps.lint(kernel, strict=True)]
    assert not iga_deps.lint(kernel, select=["broken-macro"])


def test_an_atomic_instruction_counts_if_the_next_is_in_another_pipe():
    expect("mov (16) r10:f 0.0:f {Atomic}\nmov (16) r11:d 0:w\nmov (16) r12:d r10:d {F@1}")


@pytest.mark.parametrize(
    ("last", "rules"),
    [("(W) or (1) cr0.0:ud cr0.0:ud 0x4C0:uw {A@1}", ["pending-at-end"]), ("(W) jmpi on\non:", [])],
)
def test_of_what_accesses_no_register_only_a_special_access_is_pending_at_the_end(last, rules):
    assert [each.rule for each in iga_deps.lint(parse(last), strict=True)] == rules


def test_on_dg2_even_a_jump_is_pending_at_the_end_of_the_thread():
    expect(f"(W) jmpi on\non:\n{EOT} {{EOT}} // strict: missing-drain", "xehpg", "")


@pytest.mark.parametrize(("producer", "mark"), [("(W)", f"strict: {RAW}"), ("", "")])
def test_with_fused_eus_only_an_unmasked_load_needs_an_unmasked_wait(producer, mark):
    expect(
        f"""
        {producer} load.slm.d32.a32 (8) r10:1 [r4:1] {{$1}}
        (f0.0) goto (8) done done
        mov (8) r11:d r10:d {{$1.dst}}
        (W) mov (8) r12:d r10:d // {mark}
        done:
        join (8) end
        end:""",
        "xehpg",
    )


def test_a_branch_inside_the_kernel_makes_no_order():
    kernel = parse(f"{store(20)} {{$1}}\nsync.nop null {{$1.dst}}\ntop:\n(W) jmpi top")
    assert [each.line for each in iga_deps.lint(kernel, select="needless-wait")] == [2]


def test_another_owner_of_the_token_does_not_hide_an_early_overwrite():
    expect("""
        (W) send.gtwy (1) null r12 null:0 0x0 0x02000004 {$0}
        sync.nop null {$0.src}
        store.slm.d32.a32 (16) [r13:1] r12:1 {$0}
        load.slm.d32.a32 (16) r12:1 [r14:1] {$1} // strict: early-overwrite""")


@pytest.mark.parametrize(
    ("after", "is_waited"),
    [
        ("", False),
        ("sync.nop null {$1.src}", False),
        ("sync.nop null {$1.dst}", True),
        ("sync.allwr ($1,$2)", True),
    ],
)
def test_a_fence_without_a_destination_is_waited_for_at_once(after, is_waited):
    kernel = parse(f"(W) send.slm (1) null r13 null:0 0x0 0x0200011f {{$1}}\n{after}", "xe3p")
    found = iga_deps.lint(kernel, strict=True, select="unwaited-fence")
    assert len(found) == (not is_waited) and all(each.fix for each in found)


@pytest.mark.parametrize(("repeats", "level"), [(4, "error"), (5, "strict")])
def test_a_run_of_dpas_counts_from_the_start_of_its_block(repeats, level):
    run = [dpas(40 + 8 * n, options=f"{{${n}}}") for n in range(4)]
    run[3] = run[3].replace("8x8", f"8x{repeats}")
    text = "\n".join(["mov (16) r80:f 0.0:f", "(W&f0.0) jmpi on\non:", *run])
    expect(f"{text}\n{dpas(88, 80, '{$7}')} // {level}: {RAW}")


def test_only_a_counting_send_is_spared_its_own_earlier_trips():
    loaded = f"(W) sendg.ugm (16) r10 r4:2 null:0 0x9000 {{NoAccSBSet}} // error: {WAW}"
    expect(f"top:\n{loaded}, error: missing-token\n(W&f0.0) jmpi top", "xe3p")


def test_a_return_that_no_call_leads_to_goes_to_unseen_code():
    expect(f"{load(20)} {{$1}}\n(W) ret (1) r3.0 // strict: missing-drain", "xe2", "")


def test_at_the_strict_level_all_of_a_combining_block_is_at_distance_one():
    first = "mov (16) r22.0<4>:ub r21.0<1;1,0>:uw {Atomic}"
    block = f"{floats(1)}\n{first}\nmov (16) r22.2<4>:ub r20.0<1;1,0>:uw"
    expect(f"{block}\nmov (16) r23:f r22.0<0;1,0>:ub {{I@2}} // strict: {RAW}", "xe2")


def test_a_disputed_instruction_keeps_no_order_with_its_usual_pipe():
    expect(f"mul (8) r10:d r2:d r3:d\nmov (8) r10:d 0:w // strict: {WAW}")
    expect(f"mov (8) r10:d 0:w\nmul (8) r10:d r2:d r3:d // strict: {WAW}")
