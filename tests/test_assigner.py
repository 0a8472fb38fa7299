"""The assigner's choices. Each text is the expected output; its stripped form is the input."""

import re

import pytest

import iga_deps
from iga_deps import IgaDepsError
from support import assign, load, parse, store, syncs, waits

EOT = "(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010"
BARRIER = "(W) send.gtwy (1|M0) null r11 null:0 0x0 0x02000004"


def expect(text, platform="xehpc", **options):
    """What follows the text, and so any drain at its end, is not compared."""
    expected = parse(text, platform, without="send-early-src")
    result = assign(iga_deps.strip(expected).kernel, **options)
    wanted = expected.source.original().decode()
    assert result.text[: len(wanted)] == wanted


@pytest.mark.parametrize(
    ("platform", "float_wait", "int_wait"),
    [("xelp", "@2", "@1"), ("xehp", "F@1", "I@1"), ("xehpc", "F@1", "I@1"), ("xe3p", "F@1", "I@1")],
)
def test_a_distance_counts_in_the_pipe_of_its_producer(platform, float_wait, int_wait):
    expect(
        f"""
        mul (8) r10:f r2:f r3:f
        add (8) r11:d r4:d 1:w
        add (8) r12:d r10:d 1:w {{{float_wait}}}
        add (8) r13:f r12:f r10:f {{{int_wait}}}
        """,
        platform,
    )


def test_one_wait_serves_all_that_follows():
    expect("""
        mul (16) r10:f r2:f r3:f
        mul (16) r11:f r2:f r3:f
        add (16) r12:d r11:d 1:w {F@1}
        add (16) r13:d r10:d 1:w
    """)


@pytest.mark.parametrize(("between", "wait"), [(6, " {F@7}"), (10, " {F@7}"), (11, "")])
def test_a_far_producer_is_named_as_7_until_it_leaves_the_window(between, wait):
    filler = "".join(f"mov (16) r{20 + n}:f 0.0:f\n" for n in range(between))
    expect(f"mov (16) r10:f 1.0:f\n{filler}add (16) r12:d r10:d 1:w{wait}\n")


def test_bytes_that_do_not_overlap_need_no_wait():
    expect("""
        mov (8) r10.0<2>:f r2:f
        mov (8) r10.1<2>:d r3:d
        mov (8) r11:f r10.1<2;1,0>:f {I@1}
    """)


def test_sources_and_results_are_waited_for_apart():
    expect(f"""
        {load(20)} {{$0}}
        mov (1) r4:ud 0:ud {{$0.src}}
        mov (8) r21:f r20:f {{$0.dst}}
    """)


def test_setting_a_token_performs_a_wait_that_is_needed_anyway():
    expect(f"""
        {load(20)} {{$0}}
        {load(21, 20)} {{$0}}
    """)


def test_a_later_send_of_the_queue_proves_nothing_about_other_registers():
    expect(f"""
        {store(10)} {{$0}}
        {store(11)} {{$1}}
        mov (16) r11:f 0.0:f {{$1.src}}
        mov (16) r10:f 0.0:f {{$0.src}}
    """)


def test_nor_does_a_later_dpas():
    expect("""
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {$0}
        add (16) r90:d r91:d 1:w
        dpas.8x8 (16) r48:f r48:f r60:bf r34.0:bf {$1}
        mov (16) r60:f 0.0:f {$1.src}
        mov (16) r20:f 0.0:f {$0.src}
    """)


@pytest.mark.parametrize(("branch", "wait"), [("nop", set()), ("(f0.0) goto (32) L L", {"$0.dst"})])
def test_setting_a_token_retires_nothing_once_the_mask_may_have_lost_channels(branch, wait):
    text = f"""
        mov (32) r50:f 0.0:f
        load.ugm.d32.a64 (16|M16) r20:1 [r10:2]
        {branch}
        load.ugm.d32.a64 (16|M16) r22:1 [r14:2]
        (W) mov (16) r30:d r20:d
        L:
        {EOT} {{EOT}}
    """
    assert waits(assign(parse(text, "xe2"), reserve_tokens=range(1, 16)).steps[4]) == wait


def test_several_tokens_share_one_sync():
    text = "\n".join([load(20), load(21), load(22), "add3 (16) r9:d r20:d r21:d r22:d"])
    step = assign(parse(text)).steps[-1]
    assert waits(step) == {"$0.dst", "$1.dst", "$2.dst"} and len(step.before) == 1


def test_a_wait_moves_up_to_a_free_field():
    expect("""
        mul (16) r10:f r2:f r3:f
        add (16) r5:d r5:d 1:w {F@1}
        dpas.8x8 (16) r40:f r40:f r10:bf r30.0:bf {$0}
    """)


@pytest.mark.parametrize(("platform", "pipe"), [("xehpg", ""), ("xehpc", "A"), ("xe2", "")])
def test_a_distance_fits_beside_a_token(platform, pipe):
    text = f"{load(20)}\nmul (8) r10:f r2:f r3:f\nadd (8) r12:f r10:f r20:f\n{EOT} {{EOT}}"
    result = assign(parse(text, platform))
    assert str(result.steps[2].swsb) == f"{pipe}@1,$0.dst"
    assert syncs(result.kernel) == 0


def test_a_slow_load_does_not_share_its_token_with_a_result_that_is_needed_soon():
    text = """
        math.pow (8|M8) r10:f r4:f r5:f
        send.ugm (8|M0) r4 r2 null:0 0x0 0x02108580
        mov (8|M8) r5:f 0.0:f
        add (8|M8) r11:f r10:f 1.0:f
    """
    slow_rest = f"{load(30, 30)}\n" * 150  # in a long kernel, a sync is worth more stalling
    steps = assign(parse(text + slow_rest, "xehpg")).steps
    assert steps[0].swsb.token != steps[1].swsb.token


def test_a_distance_moves_above_an_instruction_that_it_may_not_count():
    work = "".join(f"mov (16) r{20 + n}:f 0.0:f\n" for n in range(6))
    text = f"mov (16) r10:d 0:w\n{work}nop\nadd (16) r11:d r10:d 1:w\n{EOT} {{EOT}}"
    assert [waits(step) for step in assign(parse(text, "xe2")).steps[7:9]] == [{"I@1"}, set()]


def test_a_wait_for_sources_from_another_path_does_not_become_one_for_the_result():
    text = f"""
        {store(10)}
        again:
        mov (8) r12:d r21:d
        add (8) r10:d r12:d 1:w
        {load(20)}
        mov (8) r21:d r20:d
        (W&f0.0) jmpi again
        {EOT} {{EOT}}
    """
    steps = assign(parse(text, without="send-early-src")).steps
    assert waits(steps[2]) == {"I@1", "$0.src"}


def test_a_load_after_a_call_does_not_take_the_token_of_a_store_before_it():
    text = f"""
        (W) jmpi main
        leaf:
        ret (8) r100.0
        main:
        {store(10)}
        call (8) r100.0 leaf
        {load(20)}
        {EOT} {{EOT}}
    """
    steps = assign(parse(text)).steps
    assert steps[2].swsb.token != steps[4].swsb.token


def test_nothing_is_drained_at_the_end_of_a_block():
    expect(f"""
        {load(20)} {{$0}}
        (W&f0.0) jmpi over
        mov (8) r30:f 1.0:f
        over:
        mov (8) r31:f r20:f {{$0.dst}}
    """)


def test_a_prefetch_stays_in_flight_across_the_back_edge():
    expect(f"""
        top:
        add (16) r30:f r31:f r20:f {{$0.dst}}
        {load(20)} {{F@1,$0}}
        (W&f0.0) jmpi top
        {EOT} {{EOT}}
    """)


def test_a_subroutine_waits_for_what_its_callers_leave():
    expect(f"""
        {load(20)} {{$0}}
        (W) call (1) r100.0 routine
        {EOT} {{EOT}}
        routine:
        mov (8) r31:f r20:f {{$0.dst}}
        (W) ret (1) r100.0 {{A@1}}
    """)


def test_unseen_code_finds_nothing_pending():
    steps = assign(parse(f"{load(20)}\nmov (8) r30:f 1.0:f\n(W) jmpi r3.0")).steps
    assert waits(steps[-1]) == {"A@1", "$0.dst"}


def test_an_indirect_operand_may_be_any_register_unless_a_comment_says_which():
    expect(f"""
        {load(20)} {{$0}}
        mov (8) r31:f r[a0.0]:f // iga-deps: reads r10-r17
        mov (8) r[a0.0]:f r32:f // iga-deps: writes r40
        mov (8) r33:f r[a0.0]:f {{A@1,$0.dst}}
    """)


def test_a_comment_gives_the_lengths_of_a_register_descriptor():
    expect("""
        (W) send.ugm (1) r40 r12 null:0 0x0 a0.0 {$0} // iga-deps: reads r12, writes r40-r41
        mov (8) r13:f r42:f
        mov (8) r14:f r41:f {$0.dst}
    """)


DPAS_PAIR = """
    dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf{}
    dpas.8x8 (16) r48:f r48:f r{}:bf r34.0:bf {{${}}}
"""


@pytest.mark.parametrize(
    ("macros", "src1", "joined"),
    [
        ("auto", 20, True),
        ("reuse", 20, True),
        ("none", 20, False),
        ("auto", 60, True),
        ("reuse", 60, False),
        ("greedy", 60, True),
    ],
)
def test_macro_rules(macros, src1, joined):
    first, token = (" {Atomic}", 0) if joined else (" {$0}", 1)
    expect(DPAS_PAIR.format(first, src1, token), macros=macros)


def test_the_waits_of_a_macro_stand_on_its_first_member():
    expect("""
        (W) send.ugm (1) r34 r4 null:0 0x0 0x02108580 {$0}
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic,$0.dst}
        dpas.8x8 (16) r48:f r48:f r20:bf r34.0:bf {$0}
    """)


@pytest.mark.parametrize(
    ("platform", "first", "second"),
    [
        ("xehpc", "mov (32) r20.0<2>:ub r40:uw", "mov (32) r21.1<2>:ub r20:uw"),
        ("xehpc", "mov (32) r20.0<2>:ub r40:uw", "send.ugm (1) r60 r12 null:0 0x0 a0.0"),
        ("xehpc", "mov (32) r20.0<2>:ub r40:uw", "math.exp (8) r24:f r[a0.2]:f"),
        ("xehpc", "mov (16) r20:d r40:uw", "mov (16) r20.1<4>:ub r41:uw"),
        ("xehpc", "mul (16) r21:d r20:d r40:d", "mul (16) r20:d r41:d r42:d"),
        ("xelp", "mov (4) r20:q r2:d", "mov (8) r20:d 0:w"),
    ],
)
def test_a_chain_that_would_need_a_wait_inside_is_refused(platform, first, second):
    with pytest.raises(IgaDepsError, match=r"2:1: this depends on an earlier member .* r20"):
        iga_deps.assign(parse(f"{first} {{Atomic}}\n{second}", platform))


def test_a_block_counts_once_even_if_its_first_member_is_disputed():
    expect("""
        add (8) r22:d r18:d r20:w
        mul (8) r12:d r19:d r17:d {Atomic}
        mov (8) r13:d 0:w
        mov (8) r14:f r22:f {I@1}
    """)


def test_no_wait_comes_between_a_store_and_a_dummy_that_is_chained_to_it():
    text = f"{store(10)} {{Atomic}}\n(W) mov (1) null:ud r10.0:ud"
    assert waits(assign(parse(text)).steps[1]) == set()


def test_the_early_src_of_a_store_is_cured_by_dummies_that_strip_removes():
    text = f"{store(10)}\nmov (16) r10:f 0.0:f\n{EOT} {{EOT}}\n"
    result = assign(parse(text))
    assert result.text.count("// iga-deps: dummy") == 2
    assert iga_deps.strip(result.kernel).text == text
    assert "dummy" not in assign(parse(text, without="send-early-src")).text


def test_dummies_go_up_to_where_they_delay_nothing():
    work = "".join(f"mov (16) r{20 + n}:f 0.0:f\n" for n in range(16))
    steps = assign(parse(f"{store(10)}\n{work}mov (16) r10:f 0.0:f\n{EOT} {{EOT}}")).steps
    assert [step.index for step in steps if step.before] == [6]
    assert waits(steps[6]) == {"$0.src"} and waits(steps[17]) == {"I@1"}


@pytest.mark.parametrize(("data", "wait"), [("null:0", "I@2"), ("r11:1", "I@1")])
def test_a_dummy_stands_for_the_other_late_register_of_its_send(data, wait):
    text = f"""
        (W) send.ugm (1) null r10 {data} 0x0 0x0200C504
        (W) mov (1) null:ud 0:ud
        (W) mov (1) null:ud r10.0:ud
        (W) mov (1) null:ud r11.0:ud
        (W) mov (1) r10.0:ud 0:ud
        {EOT} {{EOT}}
    """
    assert waits(assign(parse(text)).steps[4]) == {wait}


@pytest.mark.parametrize("register", ["r4", "r10", "r13"])
def test_no_register_of_a_payload_is_overwritten_after_its_src_alone(register):
    text = f"store.ugm.d32x4.a64 (16) [r4:2] r10:4\nmov (16) {register}:f 0.0:f\n{EOT} {{EOT}}"
    step = assign(parse(text)).steps[1]
    assert [str(each.sources[0])[:3] for each in step.before] == ["r12", "r13"]
    assert waits(step) == {"$0.src", "I@1"}


def test_the_dummies_of_the_author_count_for_the_whole_payload():
    text = f"""
        store.ugm.d32x4.a64 (16) [r4:2] r10:4
        (W) mov (1) null:ud 0:ud
        (W) mov (1) null:ud r12.0:ud
        (W) mov (1) null:ud r13.0:ud
        (W) mov (1) r10.0:ud 0:ud
        {EOT} {{EOT}}
    """
    result = assign(parse(text))
    assert waits(result.steps[4]) == {"I@1"} and len(result.kernel) == 6


def test_new_dummies_do_not_prolong_a_row_of_the_author():
    text = f"""
        {store(10)}
        (W) mov (1) null:ud 0:ud
        (W) mov (1) null:ud r50.0:ud
        mov (16) r10:f 0.0:f
        {EOT} {{EOT}}
    """
    assert [step.index for step in assign(parse(text)).steps if step.before] == [1]


def test_serialize_waits_for_everything_everywhere():
    result = assign(parse(f"{load(20)}\nmov (8) r30:f 1.0:f\nmov (8) r31:d 1:w"), serialize=True)
    assert [waits(step) for step in result.steps] == [{"A@1"}, {"A@1", "$0.dst"}, {"A@1"}]


def test_reserved_tokens_are_never_chosen():
    text = "\n".join(load(20 + n) for n in range(20))
    result = assign(parse(text), reserve_tokens=range(1, 14))
    assert {step.swsb.token for step in result.steps} == {0, 14, 15}


@pytest.mark.parametrize(("grf", "tokens"), [(128, 16), (256, 32)])
def test_the_register_count_sets_the_token_count(grf, tokens):
    result = assign(parse("\n".join(load(20 + n) for n in range(40)), grf=grf))
    assert {step.swsb.token for step in result.steps} == set(range(tokens))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reserve_tokens": range(16)}, "every token is reserved"),
        ({"reserve_tokens": [32]}, "cannot reserve token 32"),
        ({"macros": "greed"}, "did you mean `greedy`"),
    ],
)
def test_options_that_cannot_be_met(options, message):
    with pytest.raises(IgaDepsError, match=message):
        iga_deps.assign(parse(load(20)), **options)


def test_keep_honours_what_is_written_and_fills_in_the_rest():
    text = f"""
        {load(20)} {{$9}}
        {load(21)}
        mov (8) r30:f 1.0:f {{I@3}}
        sync.nop null {{$9.src}}
        mov (8) r31:d 1:w {{NoAccSBSet}}
        add (8) r32:f r20:f r21:f
    """
    steps = assign(parse(text), keep=True).steps
    assert [str(step.swsb) for step in steps[:5]] == ["$9", "$0", "I@3", "$9.src", "NoAccSBSet"]
    assert waits(steps[5]) == {"$9.dst", "$0.dst"}


def test_keep_honours_a_chain_that_the_rule_would_not_form():
    steps = assign(parse(DPAS_PAIR.format(" {Atomic}", 60, 7)), keep=True, macros="none").steps
    assert steps[0].atomic and str(steps[1].swsb) == "$7"


def test_a_kept_wait_that_no_longer_fits_moves_to_a_sync():
    (step,) = assign(parse(f"{EOT} {{EOT,S@2}}", "xe3"), keep=True).steps
    assert [str(each.swsb) for each in step.before] == ["S@2"]


def test_a_keep_comment_holds_one_annotation_and_the_tokens_that_it_names():
    text = f"""
        {load(20)} {{$9}}
        {load(21)} {{$8}}
        sync.nop null {{$9.dst}} // iga-deps: keep
        sync.nop null {{$8.dst}}
    """
    assert [str(step.swsb) for step in assign(parse(text)).steps] == ["$9", "$0", "$9.dst"]


@pytest.mark.parametrize(("options", "ordered"), [({}, True), ({"fresh": True}, False)])
def test_a_store_that_was_complete_before_a_barrier_stays_so(options, ordered):
    text = f"{store(10)} {{$5}}\nsync.nop null {{$5.dst}}\n{BARRIER} {{$6}}\nsync.bar 0x0\n"
    stored, signal, _ = assign(parse(text), **options).steps
    assert (f"${stored.swsb.token}.dst" in waits(signal)) == ordered


def test_an_offset_that_cannot_stay_is_an_error_that_names_it():
    text = f"""
        {load(20)} {{$0}}
        {load(21)}
        {load(22)}
        add3 (16) r9:d r20:d r21:d r22:d
        mov (1) r5:ud 0:ud // R_SYM_ADDR_32: table
    """
    with pytest.raises(IgaDepsError, match=r"R_SYM_ADDR_32: table.*--move"):
        iga_deps.assign(parse(text))
    for options in [{"move": True}, {"fresh": True}, {"move": True, "keep": True}]:
        assert assign(parse(text), **options).moved == ["R_SYM_ADDR_32: table"]


def test_the_kernel_is_not_changed():
    kernel = parse(f"{load(20)}\nmov (8) r31:f r20:f")
    assert re.search(r"\$0\.dst", iga_deps.assign(kernel).text)
    assert not kernel.is_annotated()


@pytest.mark.parametrize(
    ("access", "wait"),
    [
        ("or (1) cr0.0:ud cr0.0:ud 0x30:uw", "A@1"),
        ("and (1) cr0.0:ud cr0.0:ud -49:w", "A@1"),
        ("mov (1) r9.0:ud sr0.1:ud", "A@1"),
        ("and (1) cr0.0:ud cr0.0:ud 0xFFCF:uw", "A@1,$0.dst"),
        ("mov (1) r9.0:ud tm0.0:ud", "A@1,$0.dst"),
    ],
)
def test_only_a_mode_access_passes_a_load(access, wait):
    assert waits(assign(parse(f"{load(20)}\n(W) {access}")).steps[1]) == set(wait.split(","))


def test_a_mode_access_waits_for_dpas():
    expect("""
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {$0}
        (W) or (1) cr0.0:ud cr0.0:ud 0x30:uw {A@1,$0.dst}
    """)


def test_a_saved_mode_is_restored_with_a_load_in_flight():
    text = f"(W) mov (1) r9.0:ud cr0.0:ud\n{load(20)}\n(W) mov (1) cr0.0:ud r9.0:ud"
    assert waits(assign(parse(text)).steps[2]) == {"A@1"}


def test_a_control_register_cannot_be_written_in_a_chain():
    with pytest.raises(IgaDepsError, match=r"\{Atomic\}"):
        iga_deps.assign(parse("(W) mov (1) cr0.0:ud r9.0:ud {Atomic}\nmov (8) r1:d 0:w"))


@pytest.mark.parametrize(("platform", "wait"), [("xehpc", set()), ("xe2", {"I@1"})])
def test_a_mov_to_null_discards_what_it_reads(platform, wait):
    text = "(W) add (1) r9.0:ud r8.0:ud 64:w\n(W) mov (1) null:ud r9.0:ud"
    assert waits(assign(parse(text, platform)).steps[1]) == wait


@pytest.mark.parametrize(("platform", "count"), [("xehpc", 1), ("xe2", 2)])
def test_a_wait_that_may_be_skipped_serves_nothing_after_it(platform, count):
    text = (
        f"{load(20)}\n(f0.0) mov (16) r21:ud r20:ud\n(f1.0) mov (16) r22:ud r20:ud\n{EOT} {{EOT}}"
    )
    result = assign(parse(text, platform))
    assert result.text.count("$0.dst") + syncs(result.kernel) == count


@pytest.mark.parametrize(("platform", "wait"), [("xehpg", {"A@1"}), ("mtl", set())])
def test_the_instruction_after_an_indirect_source_drains(platform, wait):
    text = "mov (8) r30:ud r[a0.0]:ud // iga-deps: reads r10\nmov (8) r40:f 0.0:f"
    assert waits(assign(parse(text, platform)).steps[1]) == wait


def test_the_second_of_two_fused_sends_finds_its_token_free():
    write = "send.urb (8) null r10 r11 0x40 0x02080007"
    text = f"{write}\n{write}\n{write} {{Atomic}}\n{write}"
    *_, first, second = assign(parse(text, "xelp"), reserve_tokens=range(2, 16)).steps
    assert f"${second.swsb.token}.dst" in waits(first) and not waits(second)
    assert first.swsb.token != second.swsb.token


@pytest.mark.parametrize(
    ("platform", "dummies"), [("xehpc", 0), ("xe2", 1), ("xe3", 1), ("xe3p", 0)]
)
def test_no_kernel_starts_with_a_write_combining_block(platform, dummies):
    text = "mov (16) r10.0<4>:ub r12:ud {Atomic}\nmov (16) r10.1<4>:ub r13:ud"
    assert assign(parse(text, platform)).text.count("iga-deps: dummy") == dummies


@pytest.mark.parametrize(("request_", "is_check"), [(3, True), (1, False)])
@pytest.mark.parametrize("following", [load(20), "(W) jmpi on\non:\nnop", "on:\nnop"])
def test_a_ray_query_check_is_waited_for(request_, is_check, following):
    query = "send.rta (16) null r10 r12:1 0x0 0x02000100"
    text = f"(W) mov (1) r10.4:ud {request_}:ud\n{query}\n{following}\n{EOT} {{EOT}}"
    _, query, after, *_ = assign(parse(text, "xe2"), fresh=True).steps
    is_reused = after.swsb.use == query.swsb.use and after.swsb.token == query.swsb.token
    assert (is_reused or f"${query.swsb.token}.dst" in waits(after)) == is_check


@pytest.mark.parametrize(
    ("first", "second", "ordered"),
    [(store(10), load(20), True), (load(20), store(10), True), (load(20), load(21), False)],
)
def test_a_written_wait_between_messages_stays_if_one_may_write(first, second, ordered):
    kernel = parse(f"{first} {{$5}}\nsync.nop null {{$5.dst}}\n{second} {{$6}}\n{EOT} {{EOT}}")
    assert waits(assign(kernel).steps[1]) == ({"$0.dst"} if ordered else set())
    assert waits(assign(kernel, fresh=True).steps[1]) == set()


@pytest.mark.parametrize(
    "text",
    [
        f"""
        {store(10)} {{$0}}
        call (16) r60.0 routine
        nop {{$0.dst}}
        call (16) r60.0 routine
        {EOT} {{EOT}}
        routine:
        {store(11, 5)} {{$1}}
        ret (16) r60.0
        """,
        f"""
        top:
        call (8) r62.0 routine
        goto (16) after top
        after:
        {store(22)} {{$1}}
        routine:
        {store(16, 5)} {{$2}}
        sync.allwr ($1)
        (W&f0.0) ret (8) r62.0
        """,
    ],
)
def test_a_wait_for_an_order_in_a_callee_makes_none_after_the_call(text):
    assert assign(parse(text, "xe2")).text.count("$0.dst") == 1


def test_the_wait_for_a_ray_query_is_not_dropped_with_a_masked_branch():
    text = """
        top:
        (W) send.rta (8) null r13 r14:1 0x0 0x2000100
        cont (16) end end
        end:
        while (16) top
        after:
    """
    assert syncs(assign(parse(text, "mtl")).kernel) >= 1


def test_a_second_run_adds_the_same_waits_for_orders():
    text = f"""
        call (8) r61.0 first
        call (8) r62.0 second
        call (8) r61.0 first
        first:
        {load(21)}
        sync.allwr null
        ret (8) r61.0
        second:
        {store(22, 5)}
        {store(13, 6)} {{$0}}
        ret (8) r62.0
    """
    assert re.search(r"\.dst|allwr", assign(parse(text, "xehpg")).text)


def test_no_order_is_lost_to_an_idle_edge_that_the_thread_cannot_take():
    text = f"""
        {store(10)} {{$2}}
        goto (16) first first
        goto (16) first last
        first:
        join (16) last
        join (16) last {{$2.dst}}
        last:
        {load(20)} {{$3}}
    """
    assert "$0.dst" in assign(parse(text)).text


def test_a_drain_on_the_first_instruction_stays():
    assert waits(assign(parse("mov (8) r10:f 0.0:f {A@1}")).steps[0]) == {"A@1"}
    assert waits(assign(parse("mov (8) r10:f 0.0:f {F@1}")).steps[0]) == set()


@pytest.mark.parametrize(
    "following",
    ["mov (16) r13.3<4>:ub r14:uw {A@1,$1.dst}", "mov (8) r9:f 0.0:f {F@1}", "sync.nop null"],
)
def test_keep_leaves_no_wait_after_an_atomic(following):
    try:
        assign(parse(f"mov (16) r13.2<4>:ub r12:uw {{Atomic}}\n{following}"), keep=True)
    except IgaDepsError as error:
        assert "{Atomic}" in error.message


def test_known_addresses_and_lists_need_no_more_waits_than_direct_operands():
    expect(
        f"""
        {load(20)} {{$0}}
        (W) mov (1) a0.0:uw 0x540:uw
        mov (16) r31:f r[a0.0]:f {{I@1}}
        (W) mov (1) s0.0:uq 0x0B0A:uq
        (W) send.ugm (16) null r[s0.0] 0x0 0x04000584 {{A@1,$1}}
        """,
        "xe3",
    )


def test_one_sync_serves_two_rules_that_both_ask_to_come_first():
    text = """
        (W) add (1) ip:d ip:d 32:d
        (W) send.rta (8) null r14 r13:1 0x0 0x2000100
        nop
    """
    first = assign(parse(text, "xehpg")).steps[2].before[0]
    assert "A@1" in str(first)
    assert "$0" in str(first)


def test_in_order_work_is_drained_at_a_return_and_a_load_passes_it():
    text = f"""
        call (8) r100.0 routine
        {EOT} {{EOT}}
        routine:
        {load(20)}
        mov (8) r31:f 0.0:f
        (W) ret (8) r100.0
    """
    assert waits(assign(parse(text)).steps[-1]) == {"A@1"}


def test_every_send_has_finished_before_one_that_is_fused_with_the_end_of_the_thread():
    write = "(W) send.urb (8) null r112 r113 0x40 0x02080007"
    text = f"{write}\nmov (8) r30:f 0.0:f\n{write} {{Atomic}}\n{write} {{EOT}}"
    *_, first, second = assign(parse(text, "xelp")).steps
    assert waits(first) == {"@1", "$0.dst"} and not waits(second)


@pytest.mark.parametrize("written", ["@9", "$40", "F@1,I@2"])
def test_an_annotation_that_cannot_be_encoded_is_replaced(written):
    kernel = parse(f"mov (8) r10:f 0.0:f\nmov (8) r11:d r10:d {{{written}}}\n{EOT} {{EOT}}")
    assert [str(assign(kernel, keep=keep).steps[1].swsb) for keep in (False, True)] == ["F@1"] * 2
    assert "{" not in iga_deps.strip(kernel).text.splitlines()[1]
