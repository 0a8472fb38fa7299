"""Choices that only the timing model decides: dummies, loops, and what they cost."""

import pytest

import iga_deps
from support import assign, load, parse, store, syncs

EOT = "(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}"


def dpas(accumulator, src1, src2=100):
    return f"dpas.8x8 (16) r{accumulator}:f r{accumulator}:f r{src1}:bf r{src2}.0:bf"


def atomics(result):
    return [step.atomic for step in result.steps if step.instruction.operation.repeat]


def test_a_macro_is_not_cut_for_an_operand_that_comes_late():
    members = [dpas(10, 60, 104), dpas(18, 60), dpas(26, 70, 104), dpas(34, 70)]
    kernel = parse("\n".join([load(70), *members, EOT]), "xe2")
    assert atomics(assign(kernel)) == [True, True, True, False]


@pytest.mark.parametrize(("written", "forwards"), [("{Atomic,Fwd}", True), ("", False)])
def test_forwarding_that_is_written_stays(written, forwards):
    kernel = parse(f"{dpas(10, 60)} {written}\n{dpas(10, 70)}\n{EOT}", "xe3p")
    assert assign(kernel).steps[0].forward == forwards


@pytest.mark.parametrize(("following", "waits"), [("mov (1) r20:ud 0:ud", True), ("nop", False)])
def test_a_dummy_of_the_author_waits_only_if_its_register_is_overwritten(following, waits):
    text = f"""
        {store(20)}
        (W) mov (1) null:ud r4.0<0;1,0>:ud
        (W) mov (1) null:ud r20.0<0;1,0>:ud
        {following}
        {EOT}
    """
    result = assign(parse(text))
    assert (".src" in result.text, ".dst" in result.text) == (waits, False)
    assert len(result.kernel) == 5


def test_a_wait_for_a_load_before_a_loop_does_not_hold_back_the_first_trip():
    text = f"""
        {load(20)}
        top:
        (W) add (1) r5:d r5:d 4:w
        {load(21, 5)}
        add (16) r22:f r20:f r21:f
        (W&f0.0) jmpi top
        {EOT}
    """
    result = assign(parse(text, "xe2"))
    assert ".dst" not in str(result.steps[1])
    assert syncs(result.kernel) == 1


def test_a_note_says_what_a_recorded_offset_costs():
    text = f"""
        {load(20)} {{$0}}
        (W) mov (1) r4:ud 0:ud {{$0.src}}
        cross_thread_prolog:
        {EOT}
    """
    (note,) = assign(parse(text)).notes
    assert "`cross_thread_prolog`" in note
    assert "--move" in note
    assert assign(parse(text), move=True).notes == []


def test_keep_drops_the_tokens_that_the_kernel_lacks():
    text = f"{load(20)} {{$1}}\nsync.allwr ($1,$31)\nmov (16) r21:f r20:f {{$30.dst}}\n{EOT}"
    result = assign(parse(text, tokens=16), keep=True)
    assert "($1)" in result.text
    assert "$3" not in result.text


def test_a_repair_moves_a_wait_out_of_a_chain_and_keeps_the_chain():
    text = f"""
        (W) mov (1) r17:f 1.0:f
        (W) mov (1) r18:ud r16:ud {{Atomic}}
        (W) mov (1) r19:ud r17:ud {{F@1}}
        {EOT}
    """
    assert "r16:ud {Atomic,F@1}" in iga_deps.fix(parse(text, "xe2"), strict=True).text
