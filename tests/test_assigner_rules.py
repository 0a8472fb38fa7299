"""Small kernels for the corners of the assigner's safety rules. `expected.py` has the notation."""

import pytest

import iga_deps
from expected import DPAS, EOT, URB, expect, expect_kept, kernel_of
from iga_deps import IgaDepsError
from support import assign, parse, store, write


def test_a_store_in_one_arm_does_not_hide_the_store_before_the_branch():
    expect("""
        //.platform xe2
        (W) STORE r4 r10         => $0
        (W&f0.0) jmpi met
        (W) STORE r5 r11         => $1
        met:
        (W) mov (16) r11:f 0.0:f => $1.src
        (W) mov (16) r10:f 0.0:f => $0.src
    """)


def test_an_uncounted_instruction_is_pending_although_the_one_before_it_is_retired():
    expect("""
        //.platform xehpc
        (W) mov (8) r10:d 0:w
        (W) mov (8) r20:f r10:f                  => I@1
        (W&f0.0) halt (8) end end
        (W) cmp (8) (lt)f0.0 null:f r30:f 0.0:f  => I@1
        end:
    """)


def test_a_masked_wait_for_a_result_is_repeated_for_an_unmasked_reader():
    expect("""
        //.platform xehpg
        (W) LOAD r20 r4          => $0
        (f0.0) goto (8) end end
        mov (8) r30:f r20:f      => $0.dst
        (W) mov (8) r31:f r20:f  => $0.dst
        end:
        join (8) after
        after:
    """)


def test_a_masked_distance_is_repeated_for_an_unmasked_reader():
    expect("""
        //.platform xehpg
        (f0.0) goto (8) end end
        (W) mov (8) r20:d 0:w
        mov (8) r30:f r20:f      => I@1
        (W) mov (8) r31:f r20:f  => I@1
        end:
        join (8) after
        after:
    """)


def test_a_masked_wait_is_enough_for_a_masked_producer():
    expect("""
        //.platform xehpg
        (f0.0) goto (8) end end
        LOAD r20 r4          => $0
        mov (8) r30:f r20:f  => $0.dst
        (W) mov (8) r31:f r20:f
        end:
        join (8) after
        after:
    """)


def test_a_masked_wait_for_sources_is_repeated_for_an_unmasked_writer():
    expect("""
        //.platform xehpg
        (f0.0) goto (8) end end
        (W) STORE r4 r20        => $0
        mov (8) r20:f 0.0:f     => $0.src
        (W) mov (8) r4:f 0.0:f  => $0.src
        end:
        join (8) after
        after:
    """)


def test_a_masked_return_drains_on_a_sync():
    expect("""
        //.platform xehpg
        call (8) r60.0 f
        EOT            => A@1
        f:
        (W) mov (8) r20:d 0:w
        ret (8) r60.0  => sync.nop A@1
    """)


def test_a_masked_drain_retires_nothing_for_an_unmasked_reader():
    expect("""
        //.platform xehpg
        (f0.0) goto (8) end end
        (W) mov (8) r20:d 0:w
        mov (1) r9:ud tm0.0:ud   => A@1
        mov (8) r30:f 0.0:f      => A@1
        (W) mov (8) r31:f r20:f  => I@2
        end:
        join (8) after
        after:
    """)


def test_one_drain_serves_all_readers_of_a_disputed_producer():
    expect("""
        //.platform xehpc
        mul (8) r12:d r19:d r17:d
        mov (8) r30:f r12:f  => A@1
        mov (8) r31:f r12:f
        mul (8) r13:d r19:d r17:d
        mov (8) r32:f r13:f  => A@1
    """)


def test_a_kept_drain_serves_a_disputed_producer():
    expect_kept("""
        //.platform xehpc
        mul (8) r12:d r19:d r17:d
        mov (8) r30:f r12:f {A@1}  => A@1
    """)


def test_a_kept_distance_that_is_too_long_stays_beside_a_sync():
    expect_kept("""
        //.platform xe2
        mov (16) r12:d 0:w
        mov (16) r30:f r12:f {I@2}  => sync.nop I@1; I@2
    """)


def test_a_kept_distance_in_another_pipe_stays_beside_a_sync():
    expect_kept("""
        //.platform xe2
        mov (16) r12:d 0:w
        mov (16) r30:f r12:f {F@1}  => sync.nop I@1; F@1
    """)


def test_a_kept_src_does_not_stand_for_the_result():
    expect_kept("""
        //.platform xe2
        (W) LOAD r20 r4 {$1}           => $1
        mov (16) r30:f r20:f {$1.src}  => sync.nop $1.dst; $1.src
    """)


def test_a_kept_wait_that_may_be_skipped_serves_only_its_own_instruction():
    expect_kept("""
        //.platform xe2
        (W) LOAD r20 r4 {$1}                  => $1
        (f0.0) mov (16) r30:f r20:f {$1.dst}  => $1.dst
        mov (16) r31:f r20:f                  => $1.dst
        (W) LOAD r40 r4                       => $0
    """)


def test_a_kept_wait_makes_room_for_the_token_of_a_send():
    expect_kept("""
        //.platform xe2
        (W) STORE r4 r20 {$1}     => $1
        (W) LOAD r21 r5 {$2}      => $2
        (W) LOAD r22 r6 {$1.src}  => sync.nop $1.src; $0
        (W) LOAD r23 r6 {$2.dst}  => sync.nop $2.dst; $3
        mov (16) r20:f r21:f
    """)


def test_a_kept_sync_that_sets_a_token_waits_for_it():
    expect_kept("""
        //.platform xe2
        (W) LOAD r20 r4 {$1}    => $1
        (W) sync.nop null {$1}  => $1
        mov (16) r30:f r20:f
        (W) LOAD r40 r4         => $0
    """)


def test_the_lists_of_kept_syncs_count():
    expect_kept("""
        //.platform xe2
        (W) LOAD r20 r4 {$1}   => $1
        (W) STORE r4 r21 {$2}  => $2
        (W) sync.allwr ($1)
        (W) sync.allrd ($2)
        mov (16) r21:f r20:f
        (W) LOAD r40 r4        => $0
    """)


def test_only_a_kept_sync_that_drains_serves_a_special_access():
    expect_kept("""
        //.platform xe2
        (W) sync.nop null {A@1}     => A@1
        (W) mov (1) r9:ud tm0.0:ud
        mov (16) r30:f 0.0:f        => A@1
        (W) sync.nop null {I@1}     => I@1
        (W) mov (1) r9:ud tm0.0:ud  => A@1
        mov (16) r30:f 0.0:f        => A@1
    """)


def test_a_masked_sync_does_not_serve_a_special_access():
    expect_kept("""
        //.platform xehpg
        (f0.0) goto (8) end end
        sync.nop null {A@1}         => A@1
        (W) mov (1) r9:ud tm0.0:ud  => A@1
        nop                         => A@1
        end:
        join (8) after              => I@1
        after:
    """)


def test_a_kept_masked_distance_serves_only_its_own_instruction():
    expect_kept("""
        //.platform xehpg
        (f0.0) goto (8) end end
        (W) mov (8) r20:d 0:w
        mov (8) r30:f r20:f {I@1}  => I@1
        (W) mov (8) r31:f r20:f    => I@1
        end:
        join (8) after
        after:
    """)


def test_counting_on_a_token_waits_only_for_a_plain_owner():
    expect_kept("""
        //.platform xe3p
        (W) LOAD r20 r4 {$1}      => $1
        (W) LOAD r21 r4 {$1.inc}  => sync.nop $1.dst; $1.inc
        (W) LOAD r22 r4 {$1.inc}  => $1.inc
    """)


def test_only_a_kept_wait_for_the_fence_itself_spares_its_sync():
    expect_kept("""
        //.platform xe3p
        (W) sendg.ugm (1) null r4:1 null:0 0x1F {$1}  => $1
        mov (16) r30:f 0.0:f {$1.dst}                 => $1.dst
        (W) sendg.ugm (1) null r4:1 null:0 0x1F {$2}  => $2
        mov (16) r31:f 0.0:f {$1.dst}                 => sync.nop $2.dst; $1.dst
    """)


def test_the_head_of_a_chain_waits_for_a_member_of_another_pipe():
    expect("""
        //.platform xehpc
        mov (16) r20:d 0:w
        add (16) r40:d r21:d 1:w
        mov (16) r30:d 0:w {Atomic}  => I@1
        mov (16) r21:f 0.0:f
    """)


def test_a_wide_head_waits_for_what_a_narrow_member_could_overtake():
    expect("""
        //.platform xelp
        mov (4) r20:q r2:d
        mov (4) r30:q r2:d {Atomic}  => @1
        mov (8) r20:d 0:w
    """)


def test_a_head_that_may_be_skipped_waits_on_a_sync():
    expect("""
        //.platform xe2
        (W) LOAD r20 r4                     => $0
        (f0.0) mov (16) r30:d 0:w {Atomic}  => sync.nop $0.dst
        mov (16) r31:d r20:d
    """)


def test_a_chain_with_a_special_member_drains_before_and_after():
    expect("""
        //.platform xehpc
        mov (16) r30:d 0:w
        (W) mov (4) r97:ud r20:ud {Atomic}  => A@1
        (W) mov (4) fc0.4:ud r21:ud
        nop                                 => A@1
    """)


def test_no_dummy_comes_between_a_special_access_and_its_drain():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10            => $0
        (W) mov (1) r9:ud sr0.1:ud  => A@1
        mov (16) r10:f 0.0:f        => A@1,$0.dst
    """)


def test_no_dummy_reads_a_pending_result():
    expect("""
        //.platform xehpc
        STORE r4 r10         => $0
        LOAD r10 r5          => $1
        mov (16) r4:f 0.0:f  => $0.dst
    """)


def test_a_payload_of_unknown_length_gets_no_dummies():
    expect("""
        //.platform xehpc
        (W) send.ugm (1) null r10 null:0 0x0 a0.0  => $0
        mov (16) r10:f 0.0:f                       => $0.dst
    """)


def test_dummies_for_a_send_of_another_region_stand_at_the_overwrite():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10      => $0
        (W&f0.0) jmpi on
        nop
        on:
        mov (16) r30:f 0.0:f
        mov (16) r10:f 0.0:f  => mov $0.src; mov; I@1
    """)


def test_a_send_of_the_same_class_needs_no_dummies():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10  => $0
        (W) LOAD r10 r5   => sync.nop $0.src; $1
    """)


def test_one_dummy_of_two_does_not_count():
    expect("""
        //.platform xehpc
        (W) STORE r4 r10              => $0
        (W) mov (1) null:ud 0:ud
        (W) mov (1) null:ud r10.0:ud  => $0.src
        nop
        mov (16) r10:f 0.0:f          => mov $0.src; mov; I@1
    """)


def test_two_orders_share_a_sync():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}  => $0
        (W) STORE r4 r11 {$2}  => $1
        sync.allwr null
        mov (16) r30:f 0.0:f
        (W) LOAD r20 r4 {$3}   => sync.allwr ($0,$1); $2
    """)


def test_an_order_takes_the_free_field_above():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}          => $0
        mov (16) r30:f 0.0:f {$1.dst}  => $0.dst
        (W) LOAD r20 r4 {$3}           => $1
    """)


def test_an_order_takes_no_field_that_may_be_skipped():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}  => $0
        (f0.0) mov (16) r30:f 0.0:f {$1.dst}
        (W) LOAD r20 r4 {$3}   => sync.nop $0.dst; $1
    """)


def test_an_order_takes_no_field_that_may_be_dropped():
    expect("""
        //.platform xehpg
        (f0.0) goto (8) end end
        (W) STORE r4 r10 {$1}  => $0
        mov (8) r30:f 0.0:f {$1.dst}
        (W) LOAD r20 r4 {$3}   => sync.nop $0.dst; $1
        end:
        join (8) after
        after:
    """)


def test_an_order_before_a_member_of_a_chain_stands_at_its_head():
    expect("""
        //.platform xelp
        send.urb (8) null r10 r11 0x40 0x02080007 {$1}            => $0
        sync.nop null {$1.dst}
        (W) send.dc0 (8) r40 r12 null 0x0 0x021802FE {Atomic,$2}  => sync.nop $0.dst; $1
        send.urb (8) null r10 r11 0x40 0x02080007 {$3}            => $2
    """)


def test_the_reuse_of_a_token_orders_a_send_only_before_a_barrier():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}                                  => $0
        (W) LOAD r20 r4 {$1}                                   => $1
        (W) LOAD r21 r4 {$2}                                   => $2
        (W) send.gtwy (1) null r11 null:0 0x0 0x02000004 {$3}  => sync.nop $0.dst; $3
    """)


def test_each_illegal_passes_a_drain_on():
    expect("""
        //.platform xe2
        (W) mov (1) r9:ud tm0.0:ud  => A@1
        illegal
        illegal
        mov (16) r30:f 0.0:f        => A@1
    """)


def test_a_bare_distance_is_not_used_with_a_quadword_source():
    expect("""
        //.platform xehpg
        (W) LOAD r20 r4            => $0
        mov (8) r10:d 0:w
        add (8) r12:d r10:q r20:d  => sync.nop I@1; $0.dst
    """)


def test_a_src_that_does_not_fit_beside_a_distance_gets_a_sync():
    expect("""
        //.platform xehpg
        (W) STORE r4 r20         => $0
        mov (8) r10:d 0:w
        add (8) r20:d r10:d 1:w  => sync.nop $0.src; I@1
    """)


def test_a_kept_wait_inside_a_macro_ends_it():
    expect_kept("""
        //.platform xehpc
        (W) LOAD r20 r4 {$1}                                => $1
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic}  => sync.nop $1.dst; $0
        dpas.8x8 (16) r48:f r48:f r20:bf r30.0:bf {$1.dst}  => sync.nop $1.dst; $2
    """)


def test_a_kept_token_inside_a_chain_stays():
    expect_kept("""
        //.platform xehpc
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic,$1}  => $1
        dpas.8x8 (16) r48:f r48:f r20:bf r30.0:bf {$2}         => $2
    """)


def test_a_member_of_another_pipe_counts_in_its_own():
    expect("""
        //.platform xehpc
        mov (16) r20:f 0.0:f
        mov (16) r30:d 0:w {Atomic}
        mov (16) r31:f 0.0:f
        add (16) r40:d r20:d 1:w  => F@2
    """)


def test_a_masked_chain_waits_in_the_field_of_its_head():
    expect("""
        //.platform xehpg
        (W) LOAD r20 r4             => $0
        (f0.0) goto (8) end end
        mov (8) r30:d 0:w {Atomic}  => $0.dst
        mov (8) r31:d r20:d
        end:
        join (8) after
        after:
    """)


def test_a_masked_head_waits_on_a_sync_for_an_unmasked_member():
    expect("""
        //.platform xehpg
        (W) LOAD r20 r4             => $0
        (f0.0) goto (8) end end
        mov (8) r30:d 0:w {Atomic}  => sync.nop $0.dst
        (W) mov (8) r31:d r20:d
        end:
        join (8) after
        after:
    """)


def test_each_macro_of_a_chain_is_pending_under_its_own_token():
    expect_kept("""
        //.platform xehpc
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic}
        dpas.8x8 (16) r48:f r48:f r20:bf r30.0:bf {Atomic,$1} // iga-deps: keep  => $1
        dpas.8x8 (16) r56:f r56:f r20:bf r30.0:bf {Atomic}
        dpas.8x8 (16) r64:f r64:f r20:bf r30.0:bf {$2}                           => $2
        mov (16) r90:f r48:f                                                     => $1.dst
        mov (16) r91:f r56:f                                                     => $2.dst
    """)


def test_a_kept_distance_retires_only_its_own_pipe():
    expect_kept("""
        //.platform xe2
        mov (16) r20:f 0.0:f
        mov (16) r30:d 0:w {I@1}  => I@1
        mov (16) r31:d r20:d      => F@1
    """)


def test_a_src_becomes_a_dst_that_fits_beside_a_distance():
    expect("""
        //.platform xehpg
        math.inv (8) r30:f r20:f  => $0
        mov (8) r10:d 0:w
        add (8) r10:d r10:d 1:w   => I@1
        add (8) r10:d r10:d 1:w   => I@1
        add (8) r20:d r10:d 1:w   => @1,$0.dst
    """)


def test_a_drain_on_a_sync_serves_later_readers_of_any_pipe():
    expect("""
        //.platform xehpc
        mov (8) r10:df 0.0:df
        mov (8) r11:d 0:w
        mov (8) r12:f 0.0:f
        add (8) r13:d r11:d r12:d // iga-deps: keep  => sync.nop A@1
        mov (8) r14:d r10:d
    """)


def test_a_wait_for_a_masked_producer_may_move_up_to_a_masked_field():
    expect("""
        //.platform xehpg
        (f0.0) goto (8) end end
        LOAD r20 r4                => $0
        LOAD r21 r4                => $1
        LOAD r22 r4                => $2
        mov (8) r29:f r22:f        => $2.dst
        mov (8) r30:f 0.0:f        => $0.dst
        add (8) r31:f r20:f r21:f  => $1.dst
        end:
        join (8) after
        after:
    """)


def test_a_keep_note_holds_a_chain_of_dpas_that_the_rule_would_not_form():
    expect(
        """
        //.platform xehpc
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic} // iga-deps: keep
        dpas.8x8 (16) r48:f r48:f r20:bf r30.0:bf  => $0
    """,
        macros="none",
    )


def test_forwarding_that_is_kept_needs_no_wait():
    expect_kept("""
        //.platform xe3p
        dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic,Fwd}
        dpas.8x8 (16) r40:f r40:f r60:bf r30.0:bf  => $0
        dpas.8x8 (16) r48:f r48:f r40:bf r30.0:bf  => $0
    """)


def test_an_order_takes_no_field_that_already_waits():
    expect("""
        //.platform xe2
        (W) LOAD r21 r4 {$2}   => $0
        (W) STORE r4 r10 {$1}  => $1
        sync.allwr null
        mov (16) r30:f r21:f   => $0.dst
        (W) LOAD r20 r4 {$3}   => sync.nop $1.dst; $0
    """)


def test_an_order_takes_no_field_that_a_note_keeps():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$1}  => $0
        sync.allwr null
        mov (16) r30:f 0.0:f // iga-deps: keep
        (W) LOAD r20 r4 {$3}   => sync.nop $0.dst; $1
    """)


def test_a_token_has_the_owners_of_both_arms():
    expect(
        """
        //.platform xe2
        (W&f0.0) jmpi other
        (W) LOAD r20 r4       => $0
        (W) jmpi met
        other:
        (W) LOAD r21 r5       => $0
        met:
        mov (16) r30:f r21:f  => $0.dst
    """,
        reserve_tokens=range(1, 16),
    )


def test_a_join_revives_no_read_that_one_arm_has_retired():
    expect(
        """
        //.platform xe2
        (W&f0.0) jmpi other
        (W) LOAD r20 r4       => $0
        mov (16) r4:f 0.0:f   => $0.src
        (W) jmpi met
        other:
        (W) LOAD r21 r5       => $0
        met:
        mov (16) r4:f 0.0:f
        mov (16) r30:f r20:f  => $0.dst
    """,
        reserve_tokens=range(1, 16),
    )


def test_a_kept_drain_above_a_label_does_not_serve_a_special_access():
    expect_kept("""
        //.platform xe2
        (W&f0.0) jmpi on
        (W) sync.nop null {A@1}     => A@1
        on:
        (W) mov (1) r9:ud tm0.0:ud  => A@1
        mov (16) r30:f 0.0:f        => A@1
    """)


def test_an_option_in_the_place_of_a_token_is_no_wait():
    expect_kept("""
        //.platform xe2
        (W) STORE r4 r20                   => $0
        mov (16) r20:f 0.0:f {NoAccSBSet}  => sync.nop $0.src; NoAccSBSet
    """)


def test_a_kept_wait_on_the_end_of_the_thread_stays_a_wait():
    expect_kept("""
        //.platform xehpg
        (W) LOAD r127 r4 {$1}                                              => $1
        (W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT,$1.dst}  => $1.dst
        mov (8) r20:f 0.0:f
        mov (8) r21:f r20:f                                                => F@1
    """)


def test_a_kept_distance_serves_the_masked_branch_that_it_stands_on():
    expect_kept("""
        //.platform xehpg
        (W) cmp (8) (lt)f0.0 null:f r9:f 0.0:f
        (f0.0) goto (8) end end {F@1}  => F@1
        end:
        mov (8) r20:f 0.0:f
        mov (8) r21:f r20:f            => F@1
    """)


def test_an_slm_fence_waits_for_an_slm_load_and_on_xehpc_for_no_store():
    expect("""
        //.platform xehpc
        load.slm.d32.a32 (16) r20:1 [r4:1]             => $0
        store.slm.d32.a32 (16) [r5:1] r21:1            => $1
        (W) send.slm (1) r31 r0 null:0 0x0 0x0210011F  => $0
    """)


def test_three_fused_sends_have_all_their_waits_on_the_first():
    expect(
        """
        //.platform xelp
        (W) send.urb (8) null r10 r11 0x40 0x02080007       => $0
        (f0.0) goto (8) end end
        send.urb (8) null r10 r11 0x40 0x02080007 {Atomic}  => sync.nop $0.dst; $1
        send.urb (8) null r10 r11 0x40 0x02080007 {Atomic}  => $2
        send.urb (8) null r10 r11 0x40 0x02080007           => $0
        end:
        join (8) after
        after:
    """,
        reserve_tokens=range(3, 16),
    )


def test_no_dummy_parts_a_kept_drain_from_its_special_access():
    expect_kept("""
        //.platform xehpc
        (W) STORE r4 r10             => $0
        (W) sync.nop null {A@1}      => A@1
        (W) mov (1) r10:ud sr0.1:ud  => $0.dst
        mov (16) r30:f 0.0:f         => A@1
    """)


def test_a_send_waits_for_the_scalar_pipe_only_beside_a_token():
    expect("""
        //.platform xe3
        (W) mov (1) s0.0:uq 0x7F:uq
        (W) send.gtwy (1) null r[s0.0] 0x0 0x02000010 {EOT}  => A@1,$0
    """)


def test_a_wait_above_a_label_completes_no_other_token():
    expect("""
        //.platform xe2
        (W) STORE r4 r10 {$0}  => $0
        (W) LOAD r20 r4 {$1}   => $1
        (W&f0.0) jmpi on
        nop
        sync.nop null {$1.dst}
        on:
        (W) LOAD r21 r4 {$2}   => $2
    """)


def test_a_token_that_is_used_again_forgets_its_earlier_send():
    expect("""
        //.platform xe2
        (W) LOAD r20 r4 {$1}           => $0
        mov (16) r30:f r20:f {$1.dst}  => $0.dst
        (W) LOAD r21 r4 {$2}           => $0
        mov (16) r31:f 0.0:f {$1.dst}
        (W) STORE r5 r10 {$3}          => $1
    """)


@pytest.mark.parametrize(
    ("platform", "text", "message"),
    [
        ("xehpc", "(W) LOAD r20 r4 {NoAccSBSet}", "NoAccSBSet fills its field"),
        ("xehpc", "mov (8) r20:d 0:w {Atomic}\nmov (8) r21:d 0:w {I@1}", "cannot stay inside"),
        ("xehpc", "mov (8) r20:d 0:w {Atomic}\nsync.bar null", "needs a wait"),
        ("xehpc", "mov (8) r20:d 0:w {Atomic}\non:\nnop\n(W) jmpi on", "still open"),
        ("xehpg", "mov (8) r20:d r[a0.0]:d {Atomic}\nnop", "needs a wait"),
        ("xehpc", "sync.bar null {Atomic}\nmov (8) r20:d 0:w", "2:1: this needs a wait"),
        ("xehpc", f"{DPAS} {{Atomic}} // iga-deps: keep\n{DPAS}", "3:1: this dpas cannot stay"),
        ("xelp", f"{URB} {{Atomic,$1}}\n{URB} {{$1}}", "a token of its own"),
        ("xelp", f"mov (8) r20:d 0:w {{Atomic}}\n{URB} {{EOT}}", "still open"),
    ],
)
def test_what_cannot_be_kept_is_refused(platform, text, message):
    kernel = kernel_of(f"//.platform {platform}\n{text}")
    with pytest.raises(IgaDepsError, match=message):
        iga_deps.assign(kernel, keep=kernel.is_annotated())


def test_dummies_stay_below_a_branch():
    work = "mov (16) r20:f 0.0:f\n" * 16
    text = f"{store(10)}\n{work}(W&f0.0) jmpi end\nmov (16) r10:f 0.0:f\nend:\n{EOT}"
    assert [step.index for step in assign(parse(text)).steps if step.before] == [18]


def test_the_dummies_in_a_binary_are_replaced_and_stripped(cli, iga64):
    text = f"""
        (W) send.dc0 (16|M0) null r0 r20:2 0x0 0x020F2000
        load.slm.d32x2.a32 (16|M0) r20:2 [r8:1]
        {EOT}
    """
    bare = iga64.assemble("xehpc", text)
    path = write("k.krn12p72", bare)
    assert cli("assign", "--in-place", path).status == 0
    assigned = path.read_bytes()
    assert len(assigned) == len(bare) + 32
    assert cli("assign", "--in-place", path).status == 0 and path.read_bytes() == assigned
    assert cli("strip", "--in-place", path).status == 0 and path.read_bytes() == bare


def test_a_lone_dummy_of_the_author_survives_in_a_binary(cli, iga64):
    text = "(W) send.ugm (1) null r10 null:0 0x0 0x0200C504\n(W) mov (1) null:ud r10.0:ud\n"
    bare = iga64.assemble("xehpc", f"{text}mov (16) r10:f 0.0:f\n{EOT}")
    path = write("k.krn12p72", bare)
    assert cli("assign", "--in-place", path).status == 0
    assert cli("strip", "--in-place", path).status == 0 and path.read_bytes() == bare
