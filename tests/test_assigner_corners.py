"""Small kernels for single conditions of the safety rules, in the order of the modules that hold
them. `expected.py` has the notation.
"""

import pytest

import iga_deps
from expected import EOT, URB, expect, expect_kept, kernel_of, spelled
from iga_deps import IgaDepsError
from support import assign, waits

# Chains (M3)


def test_a_chain_of_three_waits_at_its_head_for_each_member():
    expect("""
        //.platform xehpc
        mov (16) r20:f 0.0:f
        mov (16) r30:d 0:w {Atomic}  => F@1
        mov (16) r31:d 0:w {Atomic}
        mov (16) r32:d r20:d
        mov (16) r33:f r30:f         => I@1
    """)


def test_a_chain_within_one_pipe_overwrites_what_that_pipe_holds_without_a_wait():
    expect("""
        //.platform xelp
        mov (8) r20:d r21:d
        mov (8) r20:d 0:w {Atomic}
        mov (8) r21:d 0:w
        mov (4) r30:q r2:d
        mov (4) r32:q r2:d {Atomic}
        mov (4) r30:q r2:d
    """)


def test_a_chain_waits_for_a_load_that_a_later_member_overwrites():
    expect("""
        //.platform xe2
        (W) LOAD r20 r4              => $0
        mov (16) r30:d 0:w {Atomic}  => $0.dst
        mov (16) r20:d 0:w
    """)


def test_a_chain_retires_the_late_read_of_what_a_later_member_overwrites():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10             => $0
        mov (16) r30:d 0:w {Atomic}  => mov $0.src; mov; I@1
        mov (16) r10:d 0:w
    """)


def test_a_member_does_not_share_the_exemption_of_a_send_that_leads_it():
    expect("""
        //.platform xehpc
        STORE r4 r10           => $0
        STORE r5 r11 {Atomic}  => mov $0.src; mov; I@1,$1
        mov (16) r10:d 0:w
    """)


def test_a_chain_waits_for_a_fence_on_behalf_of_its_send():
    expect("""
        //.platform xehpc
        (W) send.ugm (1) r31 r0 null:0 0x0 0x0210011F  => $0
        mov (16) r30:d 0:w {Atomic}                    => $0.dst
        (W) LOAD r20 r4                                => $0
    """)


@pytest.mark.parametrize(
    ("platform", "chain", "message"),
    [
        ("xehpc", ["mov (8) r20:d 0:w", "nop", "mov (8) r21:d r20:d"], "4:1: this depends"),
        ("xehpc", ["mov (8) r9:d r20:d", "mov (8) r8:d 0:w", "mov (8) r20:f 0.0:f"], "4:1: this d"),
        ("xehpc", ["mov (8) r20:d 0:w", "mov (8) r8:d 0:w", "mov (8) r20:f 0.0:f"], "4:1: this d"),
        ("xelp", ["mov (4) r20:q r2:d", "mov (4) r22:q r2:d", "mov (8) r20:d 0:w"], "4:1: this d"),
        ("xelp", ["mov (1) r0:q r2:d", "mov (1) r0.0:ub 0:uw"], "3:1: this depends .* r0"),
        ("xehpc", ["mov (1) r0.0:ub 0:uw", "mov (1) r9:d r0.0:ub"], "3:1: this depends .* r0"),
        ("xehpc", ["mov (16) r20:f 0.0:f", "DPAS r40 r20"], "3:1: this depends .* r20"),
        ("xehpc", ["LOAD r20 r4", "LOAD r4 r5"], "3:1: this depends .* r4"),
        ("xehpc", ["(W) mov (1) r9:ud tm0.0:ud", "LOAD r20 r4"], "2:1: this needs a wait"),
        ("xehpc", ["send.ugm (1) r31 r0 null:0 0x0 0x0210011F", "LOAD r20 r4"], "3:1: this needs"),
        (
            "xehpc",
            ["load.slm.d32.a32 (16) r20:1 [r4:1]", "send.gtwy (1) null r11 null:0 0x0 0x02000004"],
            "3:1: this needs a wait",
        ),
        (
            "xehpg",
            ["store.slm.d32.a32 (8) [r4:1] r20:1", "send.slm (1) r31 r0 null:0 0x0 0x0210011F"],
            "3:1: this needs a wait",
        ),
        ("xe3p", ["sendg.ugm (1) null r4:1 null:0 0x1F", "nop"], "2:1: .* still open"),
    ],
)
def test_a_chain_that_needs_a_wait_between_its_members_is_refused(platform, chain, message):
    kernel = kernel_of(f"//.platform {platform}\n" + " {Atomic}\n".join(chain))
    with pytest.raises(IgaDepsError, match=message):
        iga_deps.assign(kernel)


def test_a_macro_is_pending_with_the_sources_and_results_of_all_its_members():
    expect("""
        //.platform xe2
        DPAS r40 r20
        DPAS r48 r60
        DPAS r70 r60          => $0
        mov (16) r20:f 0.0:f  => $0.src
        mov (16) r90:f r40:f  => $0.dst
    """)


# Distances (D1 to D5)


def test_each_pipe_keeps_its_distances_across_a_join():
    expect("""
        //.platform xe2
        mov (16) r20:f 0.0:f
        mov (16) r21:f 0.0:f
        mov (16) r22:f 0.0:f
        mov (16) r23:d 0:w
        (W&f0.0) jmpi met
        mov (16) r24:f 0.0:f
        mov (16) r25:d 0:w
        met:
        mov (16) r30:d r20:d  => F@3
        mov (16) r31:d r21:d  => F@2
        mov (16) r32:d r24:d  => F@1
        mov (16) r33:f r25:f  => I@4
    """)


def test_a_reader_on_the_previous_trip_is_waited_for():
    expect("""
        //.platform xe2
        top:
        mov (16) r20:d 0:w    => F@2
        mov (16) r30:f r20:f  => I@1
        mov (16) r31:f 0.0:f
        (W&f0.0) jmpi top
    """)


def test_a_wait_before_a_branch_holds_after_the_join_for_the_older_producers_only():
    expect("""
        //.platform xe2
        mov (16) r20:f 0.0:f
        mov (16) r21:f 0.0:f
        mov (16) r22:f 0.0:f
        mov (16) r30:d r21:d  => F@2
        (W&f0.0) jmpi met
        nop
        met:
        mov (16) r31:d r20:d
        mov (16) r32:d r21:d
        mov (16) r33:d r22:d  => F@1
    """)


def test_a_kept_distance_holds_after_a_join():
    expect_kept("""
        //.platform xe2
        mov (16) r20:f 0.0:f
        mov (16) r21:f 0.0:f
        mov (16) r22:f 0.0:f
        mov (16) r30:d 0:w {F@2}  => F@2
        (W&f0.0) jmpi met
        nop
        met:
        mov (16) r32:d r21:d
        mov (16) r33:d r22:d      => F@1
    """)


def test_a_drain_holds_after_a_join():
    expect("""
        //.platform xe2
        mov (16) r20:f 0.0:f
        (W) mov (1) r9:ud sr0.1:ud  => A@1
        nop                         => A@1
        (W&f0.0) jmpi met
        nop
        met:
        mov (16) r32:d r20:d
    """)


def test_one_distance_for_two_pipes_is_the_shorter_and_retires_both():
    expect("""
        //.platform xe2
        mov (16) r20:f 0.0:f
        mov (16) r21:f 0.0:f
        mov (16) r22:f 0.0:f
        mov (16) r23:d 0:w
        mov (16) r24:d 0:w
        add (16) r30:d r20:d r23:d  => A@2
        mov (16) r31:d r21:d
        mov (16) r32:d r22:d        => F@1
    """)


@pytest.mark.parametrize("between", [0, 60])
def test_a_drain_that_is_chosen_for_two_pipes_also_serves_a_disputed_producer(between):
    filler = "mov (8) r90:f 0.0:f\n" * between
    expect(f"""
        //.platform xehpc
        mul (8) r12:d r19:d r17:d
        mov (8) r20:f 0.0:f
        mov (8) r21:d 0:w
        add (8) r30:d r20:d r21:d  => A@1
        {filler}
        mov (8) r31:f r12:f
    """)


def test_a_distance_to_all_pipes_above_1_does_not_serve_a_disputed_producer():
    expect_kept("""
        //.platform xehpc
        mul (8) r12:d r19:d r17:d
        mov (8) r29:f 0.0:f {A@2}  => A@2
        mov (8) r30:f r12:f        => A@1
    """)


@pytest.mark.parametrize("before", [0, 120, 250])
def test_a_distance_that_moves_up_is_right_however_long_the_block(before):
    filler = "mov (16) r90:f 0.0:f\nmov (16) r91:d 0:w\n" * before
    pair = "mov (16) r10:f 0.0:f\nmov (16) r11:f 0.0:f\n" + "mov (16) r12:f 0.0:f\n" * 8
    text = f"//.platform xehpc\n{filler}{pair}DPAS r40 r10"
    output = iga_deps.assign(kernel_of(text)).kernel
    assert iga_deps.lint(output, strict=True, select="default,needless-wait") == []


def test_the_very_first_byte_of_the_registers_counts():
    expect("""
        //.platform xelp
        mov (1) r0:q r2:d
        mov (1) r0.0:ub 0:uw  => @1
        mov (1) r9:d r0.0:ub  => @1
    """)
    expect("""
        //.platform xehpg
        mov (1) r0.0:ub 0:uw
        mov (1) r9:f r0.0:ub  => I@1
        mov (1) r0.0:ub 0:uw  => F@1
        mov (1) r0:f 0.0:f    => I@1
    """)


# Late reads on Xe-HPC (E4)


def test_both_dummies_of_the_author_count_once_the_first_has_waited():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10              => $0
        (W) mov (1) null:ud 0:ud
        (W) mov (1) null:ud r4.0:ud   => $0.src
        (W) mov (1) null:ud r10.0:ud
        mov (16) r10:f 0.0:f          => I@1
    """)


def test_a_dummy_before_the_src_spoils_only_its_own_row():
    expect_kept("""
        //.platform xehpc
        (W) STORE r4 r10 {$1}                              => $1
        (W) mov (1) null:ud r4.0:ud // iga-deps: keep
        (W) mov (1) null:ud r10.0:ud {$1.src}              => $1.src
        nop
        mov (16) r10:f 0.0:f                               => mov $1.src; mov; I@1
        (W) STORE r5 r11 {$1}                              => $1
        (W) mov (1) null:ud r5.0:ud {$1.src}               => $1.src
        (W) mov (1) null:ud r11.0:ud
        mov (16) r11:f 0.0:f                               => I@1
    """)


def test_a_label_ends_a_row_of_dummies():
    expect_kept("""
        //.platform xehpc
        (W) STORE r4 r10 {$1}                 => $1
        (W&f0.0) jmpi met {$1.src}            => $1.src
        (W) mov (1) null:ud r4.0:ud
        met:
        (W) mov (1) null:ud r10.0:ud
        nop
        mov (16) r10:f 0.0:f                  => mov $1.src; mov; I@1
    """)


def test_a_sync_does_not_end_a_row_of_dummies():
    expect_kept("""
        //.platform xehpc
        (W) STORE r4 r10 {$1}                 => $1
        (W) mov (1) null:ud r4.0:ud {$1.src}  => $1.src
        (W) sync.nop null {F@1}               => F@1
        (W) mov (1) null:ud r10.0:ud
        mov (16) r10:f 0.0:f                  => I@1
    """)


def test_new_dummies_retire_only_their_own_send_and_do_so_for_good():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10      => $0
        (W) STORE r5 r11      => $1
        (W) STORE r6 r12      => $2
        mov (16) r12:f 0.0:f  => mov $2.src; mov; I@1
        mov (16) r6:f 0.0:f
        (W&f0.0) jmpi on
        nop
        on:
        mov (16) r11:f 0.0:f  => mov $1.src; mov; I@1
    """)


def test_no_dummy_reads_a_result_that_only_the_kept_wait_behind_it_retires():
    expect_kept("""
        //.platform xehpc
        STORE r4 r10 {$1}             => $1
        LOAD r10 r5 {$2}              => $2
        mov (16) r4:f 0.0:f {$2.dst}  => sync.nop $1.dst; $2.dst
    """)


def test_a_kept_wait_for_another_result_leaves_the_dummies():
    expect_kept("""
        //.platform xehpc
        STORE r4 r10 {$1}             => $1
        LOAD r20 r5 {$2}              => $2
        mov (16) r4:f 0.0:f {$2.dst}  => mov $1.src; mov; A@1,$2.dst
    """)


def test_a_late_read_that_is_retired_before_a_branch_stays_so_after_the_join():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10      => $0
        mov (16) r10:f 0.0:f  => mov $0.src; mov; I@1
        (W&f0.0) jmpi met
        nop
        met:
        mov (16) r4:f 0.0:f
    """)


def test_a_late_read_that_one_arm_leaves_is_retired_after_the_join():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10      => $0
        (W&f0.0) jmpi other
        mov (16) r10:f 0.0:f  => mov $0.src; mov; I@1
        (W) jmpi met
        other:
        nop
        met:
        mov (16) r4:f 0.0:f   => mov $0.src; mov; I@1
    """)


WORK = "mov (16) r20:f 0.0:f\n" * 16


def places_of_dummies(text, **options):
    steps = assign(kernel_of(f"//.platform xehpc\n{text}"), **options).steps
    return [step.index for step in steps if "mov" in spelled(step)]


@pytest.mark.parametrize(
    "obstacle", ["mov (16) r21:f 0.0:f {F@1} // iga-deps: keep", "(W) mov (1) r9:ud sr0.1:ud\nnop"]
)
def test_dummies_stay_below_a_wait_that_is_settled(obstacle):
    text = f"STORE r4 r10\n{WORK}{obstacle}\nmov (16) r10:f 0.0:f"
    assert places_of_dummies(text) == [len(text.splitlines()) - 1]


def test_dummies_stay_below_a_write_of_what_they_read():
    text = f"STORE r4 r10\nLOAD r10 r5\nmov (16) r30:f r10:f\n{WORK}mov (16) r4:f 0.0:f"
    assert places_of_dummies(text) in ([], [19])


def test_dummies_for_several_owners_stand_at_the_overwrite():
    text = f"(f0.0) STORE r4 r10\n(f1.0) STORE r4 r11\n{WORK}mov (16) r10:f 0.0:f"
    assert places_of_dummies(text, reserve_tokens=range(1, 16)) == [18]


@pytest.mark.parametrize(("last_address", "dummies"), [("r5", [2]), ("r6", [])])
def test_the_owners_of_one_token_get_at_most_four_dummies(last_address, dummies):
    third = "" if last_address == "r5" else "(f1.1) STORE r6 r11\n"
    text = f"(f0.0) STORE r4 r10\n(f1.0) STORE r5 r11\n{third}mov (16) r10:f 0.0:f"
    assert places_of_dummies(text, reserve_tokens=range(1, 16)) == dummies


def test_no_dummy_stands_inside_a_chain():
    chain = "mov (16) r20:f 0.0:f {Atomic}\n" * 15
    text = f"STORE r4 r10\n{chain}mov (16) r20:f 0.0:f\nmov (16) r10:f 0.0:f"
    assert places_of_dummies(text) in ([1], [17])


# Kept annotations


def test_a_kept_distance_that_fits_beside_no_token_moves_to_a_sync():
    expect_kept("""
        //.platform xe2
        mov (8) r4:df 0.0:df
        (W) LOAD r20 r4 {L@1}  => sync.nop L@1; $0
        mov (8) r9:d r4:d
    """)


def test_a_kept_distance_stays_beside_a_new_token():
    expect_kept("""
        //.platform xehpc
        mov (8) r4:d 0:w
        (W) LOAD r20 r4 {I@1}  => I@1,$0
    """)


def test_a_token_wait_joins_a_kept_distance_only_if_that_keeps_its_spelling():
    expect_kept("""
        //.platform xehpc
        (W) LOAD r20 r4 {$1}        => $1
        (W) LOAD r21 r4 {$2}        => $2
        mov (16) r30:f r20:f {A@2}  => A@2,$1.dst
        mov (16) r31:f r21:f {I@2}  => sync.nop $2.dst; I@2
    """)


def test_a_kept_src_is_not_made_a_dst_to_fit_a_distance():
    expect_kept("""
        //.platform xehpg
        math.inv (8) r30:f r20:f {$1}     => $1
        mov (8) r10:d 0:w
        add (8) r20:d r10:d 1:w {$1.src}  => sync.nop I@1; $1.src
    """)


def test_a_kept_wait_on_a_send_moves_to_a_sync_and_serves_what_follows():
    expect_kept("""
        //.platform xehpg
        (W) STORE r4 r20 {$3}     => $3
        (W) LOAD r21 r5 {$3.src}  => sync.nop $3.src; $0
        mov (8) r20:f 0.0:f
    """)


def test_a_kept_wait_that_may_be_skipped_spares_its_instruction_only_that_wait():
    expect_kept("""
        //.platform xe2
        (W) STORE r4 r20 {$2}                 => $2
        (W) STORE r5 r21 {$3}                 => $3
        (f0.0) mov (16) r20:f 0.0:f {$2.src}  => $2.src
        (f0.0) mov (16) r21:f 0.0:f {$2.src}  => sync.nop $3.src; $2.src
    """)


def test_a_kept_masked_distance_that_is_too_long_does_not_serve_its_instruction():
    expect_kept("""
        //.platform xehpg
        (W) cmp (8) (lt)f0.0 null:f r9:f 0.0:f
        (f0.0) goto (8) end end {F@2}  => sync.nop F@1; F@2
        end:
    """)


def test_a_kept_drain_serves_a_special_access_but_no_weaker_wait_does():
    expect_kept("""
        //.platform xe2
        (W) mov (1) r9:ud tm0.0:ud {A@1}  => A@1
        mov (16) r30:f 0.0:f {A@1}        => A@1
        (W) mov (1) r9:ud tm0.0:ud {A@2}  => sync.nop A@1; A@2
        mov (16) r30:f 0.0:f {F@1}        => sync.nop A@1; F@1
    """)


def test_a_sync_that_lists_only_tokens_that_the_kernel_lacks_becomes_a_nop():
    kernel = kernel_of("//.platform xehpc\nsync.allwr ($20,$21)\nLOAD r20 r4")
    assert "sync.nop" in assign(kernel, keep=True).text


def test_a_forward_that_cannot_work_is_refused_only_if_a_note_keeps_it():
    text = "//.platform xe3p\nDPAS r40 r20 {Atomic,Fwd}NOTE\nDPAS r48 r20"
    assert not assign(kernel_of(text.replace("NOTE", "")), keep=True).steps[0].forward
    with pytest.raises(IgaDepsError, match=r"2:1: \{Fwd\} cannot stay here"):
        iga_deps.assign(kernel_of(text.replace("NOTE", " // iga-deps: keep")))


def test_a_kept_chain_is_cut_where_a_member_reads_an_earlier_result():
    expect_kept("""
        //.platform xehpc
        DPAS r40 r20 {Atomic}
        DPAS r48 r20 {Atomic}  => $0
        DPAS r40 r20 {Atomic}  => $0.dst
        DPAS r56 r20           => $0
    """)


def test_the_dpas_around_a_kept_one_form_macros_of_their_own():
    expect("""
        //.platform xehpc
        DPAS r40 r20
        DPAS r48 r20                         => $0
        DPAS r56 r20 {$5} // iga-deps: keep  => $5
        DPAS r64 r20
        DPAS r72 r20                         => $1
    """)


def test_a_chain_of_dpas_that_nothing_keeps_is_formed_anew():
    text = """
        //.platform xehpc
        DPAS r40 r20 {Atomic}  => $0
        DPAS r48 r20           => $1
    """
    expect(text, macros="none")


def test_a_kept_distance_on_a_masked_head_does_not_serve_an_unmasked_member():
    expect_kept("""
        //.platform xehpg
        (f0.0) goto (8) end end
        (W) mov (8) r20:f 0.0:f
        mov (8) r30:d 0:w {Atomic,F@1}  => sync.nop F@1; F@1
        (W) mov (8) r31:d r20:d
        end:
        join (8) after
        after:
    """)


def test_a_kept_drain_on_a_masked_return_is_repeated_on_a_sync():
    expect_kept("""
        //.platform xehpg
        call (8) r60.0 f
        EOT                  => A@1
        f:
        (W) mov (8) r20:d 0:w
        ret (8) r60.0 {A@1}  => sync.nop A@1; A@1
    """)


@pytest.mark.parametrize(
    ("kept", "result"),
    [("A@2", "A@2"), ("F@1", "F@1"), ("F@3", "sync.nop F@2; F@3"), ("I@1", "sync.nop F@2; I@1")],
)
def test_a_kept_distance_that_may_be_dropped_serves_its_instruction_if_it_reaches(kept, result):
    expect_kept(f"""
        //.platform xehpg
        (W) cmp (8) (lt)f0.0 null:f r9:f 0.0:f
        (W) mov (8) r20:f 0.0:f // iga-deps: keep
        (f0.0) goto (8) end end {{{kept}}}  => {result}
        end:
    """)


@pytest.mark.parametrize(
    ("platform", "kept", "result"),
    [
        ("xelp", "@1", "@1,$1"),
        ("xehpg", "F@1", "sync.nop $1.dst; F@1"),
        ("xe2", "$2", "sync.nop $1.dst; $2"),
        ("xe2", "$1", "$1"),
        ("xe3p", "$2.inc", "sync.nop $1.dst; $2.inc"),
    ],
)
def test_the_end_of_the_thread_waits_by_setting_a_token_if_what_is_kept_lets_it(
    platform, kept, result
):
    producer = "math.inv (8) r127:f r4:f" if platform == "xelp" else "(W) LOAD r127 r4"
    text = f"//.platform {platform}\n{producer} {{$1}}\n{EOT.replace('EOT', 'EOT,' + kept)}"
    steps = assign(kernel_of(text), keep=True, reserve_tokens=[0, *range(2, 16)]).steps
    assert spelled(steps[1]) == result


@pytest.mark.parametrize(
    ("following", "first"),
    [
        ("(W) sync.allwr ($1)", ""),
        ("(W) sync.allwr ($2)", "sync.nop $1.dst"),
        ("mov (16) r30:f 0.0:f {$1.src}", "sync.nop $1.dst"),
        ("(W) LOAD r20 r5 {$1.dst}", "sync.nop $1.dst"),
        ("mov (16) r30:f r9:f {$1.dst}", "sync.nop $1.dst"),
    ],
)
def test_the_wait_for_a_fence_comes_before_any_other_sync(following, first):
    fence = "(W) sendg.ugm (1) null r4:1 null:0 0x1F {$1}"
    text = f"//.platform xe3p\nmov (16) r9:d 0:w\n{fence}\n{following}\nmov (16) r8:f r9:f"
    assert spelled(assign(kernel_of(text), keep=True).steps[2]).split(";")[0] == first


# Tokens (T1 to T5)


def test_the_end_of_the_thread_sets_a_token_to_wait_for_its_payload():
    expect(f"""
        //.platform xe2
        (W) LOAD r127 r4  => $0
        {EOT}             => $0
    """)


def test_owners_from_two_queues_share_no_exemption():
    expect_kept("""
        //.platform xe2
        (W&f0.0) jmpi other
        STORE r4 r10 {$0}                               => $0
        (W) jmpi met
        other:
        send.slm (1) null r4 r10:1 0x0 0x02008504 {$0}  => $0
        met:
        LOAD r10 r5                                     => sync.nop $0.src; $1
    """)


def test_a_send_overwrites_the_source_of_one_in_its_queue_with_the_same_channels():
    expect("""
        //.platform xe2
        STORE r4 r10         => $0
        STORE r6 r11         => $1
        LOAD r10 r5          => $2
        (f0.0) LOAD r11 r5   => sync.nop $1.src; $3
    """)


def test_a_result_that_only_the_back_edge_brings_is_waited_for():
    text = """
        //.platform xe2
        (W) LOAD r20 r4       => $0
        top:
        (W&f0.0) jmpi skip
        mov (16) r30:f r21:f  => $0.dst
        skip:
        (W) LOAD r21 r4       => F@1,$0
        (W&f1.0) jmpi top
    """
    expect(text, reserve_tokens=range(1, 16))


def test_a_fence_stays_pending_under_a_token_that_a_predicated_math_shares():
    expect_kept("""
        //.platform xehpg
        (W) send.ugm (1) null r0 null:0 0x0 0x0200011F {$1}  => $1
        (f0.0) math.inv (8) r30:f r31:f {$1.src}             => sync.nop $1.src; $0
        (f0.0) math.inv (8) r32:f r31:f {$1}                 => $1
        (W) LOAD r20 r4 {$2}                                 => sync.nop $1.dst; $2
    """)


# Special registers, exits and workarounds


def test_inline_machine_code_is_treated_like_a_special_access():
    kernel = kernel_of("//.platform xe2\n(W) LOAD r20 r4\n.inline_inst 0x60 0x0 0x0 0x0\nnop")
    _, inline, following, _ = iga_deps.assign(kernel).steps
    assert waits(inline) == {"A@1", "$0.dst"} and waits(following) == {"A@1"}


def test_a_fragment_drains_at_a_branch_and_a_whole_kernel_does_not():
    text = """
        //.platform xe2
        (W) LOAD r20 r4  => $0
        mov (16) r30:f 0.0:f
        (W) jmpi on      => A@1,$0.dst
        on:
    """
    expect(text, fragment=True)
    expect(text.replace("=> A@1,$0.dst", ""))


def test_a_fence_of_global_memory_does_not_wait_for_slm():
    expect("""
        //.platform xehpg
        load.slm.d32.a32 (8) r20:1 [r4:1]              => $0
        store.slm.d32.a32 (8) [r5:1] r21:1             => $1
        (W) send.ugm (1) r31 r0 null:0 0x0 0x0210011F  => $2
    """)


def test_a_fence_of_slm_does_not_wait_for_global_memory():
    expect("""
        //.platform xehpg
        LOAD r20 r4                                    => $0
        STORE r5 r21                                   => $1
        (W) send.slm (1) r31 r0 null:0 0x0 0x0210011F  => $2
    """)


def test_a_fence_with_a_destination_is_not_waited_for_at_once():
    expect("""
        //.platform xe3p
        (W) sendg.ugm (1) r9:1 r4:1 null:0 0x1F  => $0
        mov (16) r30:f 0.0:f
        mov (16) r31:f r9:f                      => $0.dst
    """)


def test_a_leading_chain_of_words_needs_no_dummy():
    expect("""
        //.platform xe2
        mov (16) r10.0<2>:uw r12:ud {Atomic}
        mov (16) r10.1<2>:uw r13:ud
    """)


def test_the_dummy_before_a_leading_block_takes_over_the_first_drain():
    expect("""
        //.platform xe2
        mov (16) r10.0<4>:ub r12:ud {Atomic,A@1}  => mov A@1; A@1
        mov (16) r10.1<4>:ub r13:ud
    """)


def test_a_ray_query_check_is_waited_for_no_sooner_than_it_has_to():
    expect("""
        //.platform xe2
        (W) mov (1) r10.4:ud 3:ud
        send.rta (16) null r10 r12:1 0x0 0x02000100  => I@1,$0
        mov (16) r30:f 0.0:f
        mov (16) r31:f 0.0:f
        (W) jmpi on                                  => $0.dst
        on:
    """)


def test_fused_sends_do_not_wait_for_a_send_that_has_a_token_of_its_own():
    expect(f"""
        //.platform xelp
        {URB}             => $0
        {URB} {{Atomic}}  => $1
        {URB}             => $2
    """)


@pytest.mark.parametrize(
    ("annotation", "between"), [("$1", ""), ("Atomic", "sync.nop null {A@1} // iga-deps: keep")]
)
def test_nothing_that_is_kept_may_part_a_dummy_dpas_from_its_member(annotation, between):
    text = f"""
        //.platform xehpg
        dpas.8x8 (8) r40:f null:f r40:bf r40.0:bf {{{annotation}}} // iga-deps: keep
        {between}
        dpas.8x8 (8) r40:f r40:f r20:bf r30.0:bf
    """
    with pytest.raises(IgaDepsError, match="this dummy dpas destroys its accumulator"):
        iga_deps.assign(kernel_of(text))


# Orders (O3)


def test_an_order_through_a_loop_is_kept_on_the_next_trip():
    expect("""
        //.platform xe2
        top:
        (W) LOAD r20 r4 {$1}   => sync.nop $1.dst; $0
        (W) STORE r5 r10 {$2}  => $1
        (W&f0.0) jmpi top {$2.dst}
        EOT                    => sync.nop $1.dst
    """)


def test_an_order_takes_no_field_of_a_branch():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}       => $0
        (W&f0.0) jmpi end {$1.dst}
        (W) LOAD r20 r4 {$2}        => sync.nop $0.dst; $1
        end:
        EOT                         => sync.nop $0.dst
    """)


def test_an_order_replaces_the_wait_for_the_sources_of_its_send():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}  => $0
        (W) STORE r6 r11 {$2}  => $1
        (W) STORE r7 r12 {$4}  => $2
        sync.nop null {$2.dst}
        (W) LOAD r11 r5 {$3}   => sync.nop $1.dst; $3
    """)


def test_an_order_takes_no_field_whose_distance_it_would_widen():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10 {$1}          => $0
        mov (16) r20:d 0:w
        mov (16) r30:f r20:f {$1.dst}  => I@1
        (W) LOAD r21 r4 {$3}           => sync.nop $0.dst; $1
    """)


def test_an_order_takes_no_field_that_sets_a_token():
    expect("""
        //.platform xehpg
        (W) STORE r4 r10 {$1}          => $0
        math.inv (8) r30:f r31:f {$2}  => $1
        sync.nop null {$1.dst}
        (W) LOAD r20 r4 {$3}           => sync.nop $0.dst; $2
    """)


def test_a_kept_wait_meets_an_order():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}  => $1
        (W) sync.allwr ($1) // iga-deps: keep
        (W) LOAD r21 r4 {$3}   => $0
    """)


def test_math_is_ordered_before_nothing():
    expect("""
        //.platform xehpg
        math.inv (8) r20:f r21:f {$1}  => $0
        sync.nop null {$1.dst}
        (W) STORE r4 r10 {$2}          => $1
    """)


def test_a_sync_that_sets_a_token_completes_its_send_whatever_wait_follows():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}                                  => $0
        sync.nop null {$1}
        nop {$5.src}                                           => $0.dst
        (W) send.gtwy (1) null r11 null:0 0x0 0x02000004 {$3}  => $1
    """)


def test_a_sync_that_sets_a_token_completes_its_send_directly_before_a_barrier():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}                                  => $0
        sync.nop null {$1}
        (W) send.gtwy (1) null r11 null:0 0x0 0x02000004 {$3}  => sync.nop $0.dst; $1
    """)


def test_a_sync_that_sets_a_token_above_a_label_hides_no_wait_from_the_other_path():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}  => $0
        (W&f0.0) jmpi on
        sync.nop null {$1}
        on:
        nop
        mov (16) r30:f 0.0:f {$1.dst}  => $0.dst
        (W) LOAD r20 r5 {$3}           => $1
    """)
