"""What no register shows: orders between sends (O3), labels at joins (C7), and the notes."""

import re

import pytest

import iga_deps
from iga_deps import IgaDepsError
from iga_deps.api.assigning import assign_reordered
from iga_deps.kernel.edits import reordering
from support import assign, load, parse, store, waits

EOT = "(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}"


def completes(step, send):
    """Whether a step waits for the result of a send, or sets its token again."""
    token = f"${send.swsb.token}"
    return f"{token}.dst" in waits(step) or token in str(step.swsb).split(",")


def test_a_wait_behind_a_label_is_not_moved_above_it():
    text = f"""
        {store(10)} {{$1}}
        (W&f0.0) jmpi met
        (W) mov (16) r30:f 0.0:f
        met:
        sync.nop null {{$1.dst}}
        {load(20)} {{$2}}
        {EOT}
    """
    stored, _, above, loaded, _ = assign(parse(text, "xe2")).steps
    assert completes(loaded, stored) and not waits(above)


def test_a_wait_above_a_label_does_not_order_the_next_trip():
    text = f"""
        {load(20)} {{$1}}
        sync.nop null {{$1.dst}}
        top:
        {store(10)} {{$2}}
        mov (16) r30:f r21:f {{$1.dst}}
        {load(21)} {{$1}}
        (W&f0.0) jmpi top
        {EOT}
    """
    _, stored, _, prefetch, *_ = assign(parse(text, "xe2"), reserve_tokens=range(3, 16)).steps
    assert not completes(stored, prefetch)


def test_a_written_wait_on_one_path_orders_a_send_that_the_other_completes_by_reuse():
    text = f"""
        {load(20)} {{$1}}
        (W&f0.0) jmpi reuse
        mov (16) r30:f r20:f {{$1.dst}}
        (W) jmpi met
        reuse:
        math.inv (8) r31:f r32:f {{$1}}
        met:
        {store(10)} {{$2}}
        {EOT}
    """
    assign(parse(text, "xehpg"))  # which holds the output against the orders of the input


def test_orders_with_many_calls_of_few_subroutines():
    calls = [f"(W) call (1) r8.0 F{n % 3}\n{store(20)} {{${n % 16}}}" for n in range(20)]
    routines = [f"F{n}:\nmov (16) r30:f 0.0:f {{${n}.dst}}\n(W) ret (1) r8.0" for n in range(3)]
    assign(parse("\n".join([*calls, EOT, *routines]), "xe2"))


@pytest.mark.parametrize("between", ["", "(W&f0.0) jmpi on\non:"])
def test_the_orders_of_the_original_survive_reordering(between):
    text = f"""
        {store(10)} {{$1}}
        {between}
        mov (16) r30:f 0.0:f {{$1.dst}}
        {load(20)} {{$2}}
        {load(21)} {{$3}}
        {EOT}
    """
    kernel = parse("\n".join(line.strip() for line in text.splitlines()), "xe2")
    *front, wait, first, second, end = range(len(kernel))
    moves = reordering(kernel, [*front, second, first, wait, end])
    steps = {step.index: step for step in assign_reordered(moves).steps}
    assert completes(steps[second], steps[0]) and not waits(steps[first])
    assert not any(waits(step) for step in assign_reordered(moves, fresh=True).steps)


def test_an_order_that_is_complete_at_the_end_of_a_block_survives_reordering():
    text = f"{store(10)} {{$1}}\nnop {{$1.dst}}\n(W&f0.0) jmpi on\non:\n{load(20)} {{$2}}\n{EOT}"
    kernel = parse(text, "xe2")
    stored, _, _, loaded, _ = assign_reordered(reordering(kernel, range(len(kernel)))).steps
    assert completes(loaded, stored)


def test_fresh_says_what_it_drops_after_reordering_too():
    text = f"{store(10)} {{$1}}\nnop {{$1.dst}}\n{load(20)} {{$2}}\n{EOT}"
    moves = reordering(parse(text, "xe2"), [0, 2, 1, 3])
    (note,) = assign_reordered(moves, fresh=True).notes
    assert "dropped 1 written order" in note and "before line 3" in note


LOOP = """
    top:
    math.inv (8) (lt)f0.0 r20:f r21:f
    (f1.0) cont (8) latch latch
    math.inv (8) (lt)f0.1 r22:f r23:f
    latch:
    {}
    (f0.0.any32h) while (8) top
    (W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {{EOT}}
"""


def test_waits_that_do_not_fit_on_a_while_stand_on_each_way_to_it():
    _, branch, _, latch, _ = assign(parse(LOOP.format(""), "xehpg")).steps
    assert "$0.dst" in waits(branch)
    assert str(latch.swsb) == "A@1" and latch.before_label == len(latch.before) == 1


@pytest.mark.parametrize("options", [{}, {"keep": True}, {"serialize": True}])
def test_a_sync_between_a_label_and_its_while_goes(options):
    text = assign(parse(LOOP.format("sync.allwr null"), "xehpg"), **options).text
    assert re.search(r"latch:\s*\(f0.0.any32h\) while", text)


def test_a_kept_annotation_that_leaves_a_while_no_room_is_refused():
    text = LOOP.format("").replace("while (8) top", "while (8) top {F@2} // iga-deps: keep")
    with pytest.raises(IgaDepsError, match=r"do not fit beside what is kept; make that \{A@1\}"):
        iga_deps.assign(parse(text, "xehpg"))


def test_a_fragment_is_refused_where_only_a_sync_behind_the_label_could_wait_for_a_branch():
    text = "top:\n(W&f0.0) jmpi latch\nnop\nlatch:\n(f1.0) while (8) top\n"
    with pytest.raises(IgaDepsError, match=r"2:1: this \(W\) branch has to be waited for"):
        iga_deps.assign(parse(text, "xehpg"), fragment=True)
    assign(parse(text.replace("latch:", "latch:\nnop"), "xehpg"), fragment=True)
    assign(parse(text.replace("(W&f0.0)", "(W)"), "xehpg"), fragment=True)  # it reads nothing


def test_padding_does_not_part_a_label_from_its_join():
    text = f"""
        (f0.0) goto (16) met met
        sync.nop null {{I@1}}
        mov (16) r30:f 0.0:f
        met:
        join (16) cross_thread_prolog
        cross_thread_prolog:
        {EOT}
    """
    result = assign(parse(text))
    assert result.moved == [] and re.search(r"met:\s*join", result.text)


def test_a_note_names_an_unknown_address_and_the_comment_that_helps():
    text = f"sync.nop null {{A@1}}\n{load(20)}\nmov (8) r31:f r[a0.0]:f{{}}\n{EOT}"
    (note,) = assign(parse(text.replace("{}", ""))).notes
    assert note.startswith("line 3: the address in a0.0") and "// iga-deps: reads rA-rB" in note
    assert assign(parse(text.replace("{}", " // iga-deps: reads r10"))).notes == []


def test_the_notes_on_many_unknown_addresses_are_short():
    notes = iga_deps.assign(parse("mov (8) r31:f r[a0.0]:f\n" * 200)).notes
    assert notes[5:] == ["195 more addresses or lengths are not known, from line 6 on"]
