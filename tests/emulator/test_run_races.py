"""Accesses stay pending for as long as the annotations allow, and no longer."""

import numpy as np
import pytest

import iga_deps
from emulator.running import dwords, findings, parsed

RAW, WAW, WAR = "read-after-write", "write-after-write", "write-after-read"
LOAD = "(W) load.slm.d32.a32 (16) r10:1 [r2:1]"
STORE = "(W) store.slm.d32.a32 (16) [r2:1] r10:1"
ZEROS = {"r2": np.zeros(16, np.uint32), "r3": np.zeros(16, np.uint32)}

# `[wrong|right]` marks what differs between a race on the last line and its cure.
CASES = [
    ("xe2", RAW, "mov (16) r10:f 1.0:f\nmov (16) r11:f 1.0:f\nmov (16) r12:f r11:f {F@[2|1]}"),
    ("xe2", RAW, "mov (16) r10:f 1.0:f\nmov (16) r12:f r10:f {[I|F]@1}"),
    ("xe2", WAW, "mov (16) r10:f 1.0:f\nmov (16) r10:[d 1:d|f 2.0:f]"),
    ("xe2", WAR, "mov (16) r11:f r10:f\nmov (16) r10:[d 1:d|f 2.0:f]"),
    ("xe2", RAW, "mov (1) r10:d 1:d\n" + "nop\n" * 9 + "[|nop\n]mov (1) r11:d r10:d"),
    ("xe2", RAW, "mov (1) r10:d 1:d\n(W) jmpi [next|past]\nnext:\nnop\npast:\nmov (1) r11:d r10:d"),
    ("xe2", WAW, "mov (1) r10.0:ub 1:uw\nmov (1) r10.[1|2]:ub 1:uw"),
    ("xelp", WAW, "mov (1) r10:[q 1:w|d 1:w]\nmov (1) r10:d 2:d"),
    ("xe2", RAW, "(W) or (1) cr0.0:ud cr0.0:ud 0x30:ud\nmov (1) r10:d 1:d[| {A@1}]"),
    ("xe2", WAW, "cmp (16) (lt)f0.0 null:f r2:f 0.0:f\nmov (1) f0.[0|1]:uw 0:uw"),
    ("xe2", RAW, f"{LOAD} {{$1}}\nmov (16) r11:f r10:f {{$1.[src|dst]}}"),
    ("xe2", WAR, f"{STORE} {{$1}}\nmov (16) r10:f 0.0:f[| {{$1.src}}]"),
    ("xe2", RAW, f"{LOAD} {{$1}}\n{STORE} {{$[2|1]}}"),
    ("xe2", WAR, f"{STORE} {{$1}}\n[nop|{STORE} {{$2}}]\nmov (16) r10:f 0.0:f {{$2.src}}"),
    ("xehpg", "missing-token", "math.sqt (8) r10:f r2:f[| {$0}]"),
    (
        "xehpc",
        RAW,
        "dpas.8x8 (16) r40:f r40:f r20:bf r30.0:bf {Atomic}\n"
        "dpas.8x8 (16) r48:f r48:f r20:bf r34.0:bf {$1}\nmov (16) r9:f r40:f[| {$1.dst}]",
    ),
]


def variant(text, number):
    head, *marked = text.replace("[r2:1]", "<ADDRESS>").split("[")
    for part in marked:
        choices, _, rest = part.partition("]")
        head += choices.split("|")[number] + rest
    return head.replace("<ADDRESS>", "[r2:1]")


@pytest.mark.parametrize(("platform", "rule", "text"), CASES)
def test_a_race_and_its_cure(platform, rule, text):
    wrong, right = variant(text, 0), variant(text, 1)
    assert findings(wrong, ZEROS, platform=platform) == [(wrong.count("\n") + 1, rule)]
    assert findings(right, ZEROS, platform=platform) == []


def test_a_race_is_worded_as_the_linter_words_it():
    kernel = parsed(f"{LOAD} {{$1}}\nmov (16) r11:f r10:f")
    (seen,) = iga_deps.execute(kernel, ZEROS, check=False).diagnostics
    (linted,) = [each for each in iga_deps.lint(kernel) if each.severity == "error"]
    assert seen.as_json() == linted.as_json() | {"message": f"in thread 0, {linted.message}"}


def test_only_the_threads_that_skip_a_wait_race():
    kernel = parsed(f"""
        {LOAD} {{$1}}
        (W&f0.0) jmpi use
        sync.nop null {{$1.dst}}
        use:
        mov (16) r11:f r10:f
        """)
    assert not iga_deps.execute(kernel, ZEROS | {"f0": np.uint32(0)}, threads=4).failed
    skipping = ZEROS | {"f0": dwords(0, 0, 1, 0)[:, None]}
    run = iga_deps.execute(kernel, skipping, threads=4, check=False)
    assert [run.thread_of(each).number for each in run.diagnostics] == [2]


@pytest.mark.parametrize(
    "text",
    [
        "mov (16) r10:f 1.0:f\nmov (16) r20:d r[a0.0]<1;1,0>:d",
        "mov (16) r[a0.0]<1>:f 1.0:f\nmov (16) r20:d r10:d",
        "mov (16) r[a0.0]<1>:f 1.0:f\nmov (16) r20:d r[a0.1]<1;1,0>:d",
    ],
)
def test_an_indirect_operand_races_by_the_bytes_of_its_own_thread(text):
    def racing_threads(*addresses):
        registers = {"a0": 64 * np.array(addresses, np.uint16)}
        run = iga_deps.execute(parsed(text), registers, threads=len(addresses), check=False)
        return [run.thread_of(each).number for each in run.diagnostics]

    assert [each for each in iga_deps.lint(parsed(text)) if each.severity == "error"] == []
    assert racing_threads([11, 12], [12, 11]) == []
    assert racing_threads([11, 12], [10, 10]) == [1]


@pytest.mark.parametrize(("length", "expected"), [(1, []), (2, [(2, RAW)])])
def test_a_descriptor_in_a0_gives_the_true_length(length, expected):
    text = "(W) send.slm (16) r10 r2 null:0 0x0 a0.0 {$1}\nmov (16) r20:d r11:d"
    descriptor = 0x02000500 | length << 20 | (length - 1) << 12
    assert findings(text, ZEROS | {"a0": np.uint32(descriptor)}) == expected


def test_the_other_arm_may_read_a_pending_result():
    text = f"""
        (f0.0) if (16) other end
        {LOAD[4:]} {{$1}}
        else (16) end end
        other:
        mov (16) r11:f r10:f
        end:
        endif (16) after
        after:
        mov (16) r12:f r10:f
        """
    assert findings(text, ZEROS | {"f0": np.uint32(0xFF)}) == [(9, RAW)]
