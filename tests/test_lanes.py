"""Whether a later send surely runs with an earlier one, with and without a branch between."""

import pytest

import iga_deps
from iga_deps.deps.instructions.lanes import (
    MIXED_LANES,
    after_mask_change,
    merged_lanes,
    surely_runs,
)
from iga_deps.deps.ops import NARROWS_MASK, build_ops
from iga_deps.kernel.flow.graph import FlowGraph


def ops_of(text, platform, strict=True):
    kernel = iga_deps.parse(text, platform)
    return build_ops(FlowGraph(kernel.instructions, kernel.jumps), kernel.target, strict)


def second_store_surely_runs(store, between, platform, strict=True):
    text = f"mov (16) r1:w 0:w\n{store}\n{between}\n{store}\nEND:\nnop"
    _, first, branch, second, _ = ops_of(text, platform, strict)
    lanes = after_mask_change(first.lanes()) if branch.kind & NARROWS_MASK else first.lanes()
    return surely_runs(second.lanes(), lanes)


NARROW = "store.ugm.d32.a32 (8) [r4:1] r6:1"
WIDE = "store.ugm.d32.a32 (16) [r4:2] r6:2"
GOTO = "(f0.0) goto (16) END END"


@pytest.mark.parametrize(
    ("store", "between", "platform", "runs"),
    [
        (NARROW, "nop", "xe2", True),
        (NARROW, "(W&f0.0) jmpi END", "xe2", True),
        (NARROW, GOTO, "xe2", False),
        (NARROW, "(f0.0) halt (16) END END", "xe2", False),
        (NARROW, "(f0.0) ret (16) r9.0", "xe2", False),
        (f"(W) {NARROW}", GOTO, "xe2", True),
        (f"(f0.0) {NARROW}", "nop", "xe2", False),
        (WIDE, GOTO, "xe2", True),
        (WIDE, GOTO, "xehpg", False),  # its EUs are fused
    ],
)
def test_a_branch_may_leave_the_later_send_without_a_channel(store, between, platform, runs):
    assert second_store_surely_runs(store, between, platform) == runs


def test_the_error_level_trusts_equal_sizes():
    assert second_store_surely_runs(NARROW, GOTO, "xe2", strict=False)


def test_where_paths_meet_the_changed_mask_wins():
    narrow, wide = (op.lanes() for op in ops_of(f"{NARROW}\n{WIDE}\n{GOTO}\nEND:", "xe2")[:2])
    assert merged_lanes(narrow, narrow) == narrow
    assert merged_lanes(narrow, after_mask_change(narrow)) == after_mask_change(narrow)
    assert merged_lanes(narrow, wide) == after_mask_change(MIXED_LANES) == MIXED_LANES
