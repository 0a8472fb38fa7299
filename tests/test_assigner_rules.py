"""Small kernels for the corners of the assigner's safety rules.

`support.assign` holds each result against the linter, the naive checker and a second run. The
assertions add that the assigner waits for no more than it has to.
"""

import re

import pytest

import iga_deps
from iga_deps import IgaDepsError
from support import assign, load, parse, store, waits, write

EOT = "(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT}"


def all_waits(text, platform="xe2", **options):
    """The waits of each instruction. The kernel ends after the text."""
    steps = assign(parse(f"{text}\n{EOT}", platform), **options).steps
    return [",".join(sorted(waits(step))) for step in steps[:-1]]


def test_a_store_in_one_arm_does_not_hide_the_store_before_the_branch():
    text = f"""
        {store(10)}
        (W&f0.0) jmpi met
        {store(11, 5)}
        met:
        (W) mov (16) r11:f 0.0:f
        (W) mov (16) r10:f 0.0:f
    """
    assert all_waits(text)[3:] == ["$1.src", "$0.src"]


def test_an_uncounted_instruction_is_pending_although_the_one_before_it_is_retired():
    text = """
        (W) mov (8) r10:d 0:w
        (W) mov (8) r20:f r10:f
        (W&f0.0) halt (8) end end
        (W) cmp (8) (lt)f0.0 null:f r30:f 0.0:f
        end:
    """
    assert all_waits(text, "xehpc") == ["", "I@1", "", "I@1"]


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
