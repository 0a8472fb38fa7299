"""The orders (O3) that are read from a kernel before its instructions are reordered."""

import pytest

import iga_deps
import naive
from expected import kernel_of
from iga_deps import IgaDepsError
from iga_deps.api.assigning import assign_reordered
from iga_deps.assigner.safety.reordered import order_pairs
from iga_deps.kernel.edits import reordering
from strategies import seeded_kernel
from support import is_fair_refusal

STORE = "STORE r4 r10 {$1}"
WAIT = "nop {$1.dst}"
LOAD = "LOAD r20 r4"


def points(*lines, order=()):
    """The instructions that have to wait for the send that sets $1, by their new places."""
    kernel = kernel_of("\n".join(["//.platform xe2", *lines]))
    moves = reordering(kernel, [*order, *range(len(order), len(kernel))])
    return sorted({point for _, point in order_pairs(moves)})


def jumps(count, name="on"):
    return [f"(W) jmpi {name}{n}\n{name}{n}:" for n in range(count)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([STORE, WAIT, LOAD, LOAD], [2]),
        ([STORE, LOAD, WAIT, LOAD], [3]),
        ([STORE, "LOAD r20 r4 {$1}", WAIT, LOAD], []),
        (["nop", "nop", "nop", STORE, "nop", "nop {$2.dst}", LOAD], []),
        (["nop", STORE, "LOAD r20 r4 {$1.dst}"], [2]),
        # Each arm has a point of its own, and one that does not wait has none.
        ([STORE, WAIT, "(f0.0) jmpi b", LOAD, "EOT", "b:", "nop", LOAD], [3, 6]),
        ([STORE, "(f0.0) jmpi b", WAIT, LOAD, "EOT", "b:", LOAD], [3]),
        ([STORE, "(f0.0) jmpi b", LOAD, "EOT", "b:", WAIT, LOAD], [5]),
        # A block without a point passes the order on.
        ([STORE, WAIT, *jumps(3), "nop", LOAD], [6]),
        (["top:", LOAD, STORE, "(f0.0) jmpi top {$1.dst}"], [0, 3]),
        # A wait above a label counts only for the path that falls through it.
        ([STORE, "sync.nop null {$1.dst}", "b:", LOAD, "(f0.0) jmpi b"], [2]),
        ([STORE, "sync.nop null {$2.dst}", "b:", LOAD, "(f0.0) jmpi b", WAIT], [5]),
        ([STORE, "jmpi b", "nop", "sync.nop null {$1.dst}", "b:", LOAD, WAIT], [6]),
        # The point is in a subroutine, or after the return from one of several.
        ([STORE, WAIT, "call (1) r9.0 f", "EOT", "f:", LOAD, "ret (1) r9.0"], [4]),
        (
            [STORE, WAIT, "call (1) r9.0 f", "call (1) r9.0 g", "call (1) r9.0 h", LOAD, "EOT"]
            + [f"{name}:\nret (1) r9.0" for name in "fgh"],
            [5],
        ),
        # The end of the text is a point, and so is a branch to unseen code.
        (["jmpi b", "EOT", "b:", STORE, WAIT, "jmpi r3.0"], [4]),
    ],
)
def test_the_first_point_on_each_path_waits(lines, expected):
    assert points(*lines) == expected


def test_a_load_is_ordered_only_before_what_may_write():
    assert points("LOAD r21 r4 {$1}", WAIT, LOAD, "STORE r4 r10") == [3]


def test_of_two_points_the_one_that_now_comes_first_waits():
    assert points(STORE, WAIT, LOAD, "nop", LOAD, order=[0, 4, 1, 3, 2]) == [1]
    assert points(STORE, WAIT, LOAD, "nop", LOAD, order=[0, 3, 2, 4, 1]) == [2]


def test_a_point_is_found_far_into_a_long_kernel():
    assert points(*["nop"] * 300, STORE, *jumps(1), LOAD, WAIT, *jumps(1, "b"), LOAD) == [305]


@pytest.mark.parametrize(("count", "point"), [(47, 49), (48, 50), (49, 50), (120, 50)])
def test_the_search_stops_at_the_branch_after_48_blocks(count, point):
    assert points(STORE, WAIT, *jumps(count), LOAD) == [point]


def test_a_search_that_stops_in_a_block_without_a_branch_waits_at_its_top():
    falling = ["nop", "nop", "b:", LOAD, "(f0.0) jmpi b"]
    assert points(STORE, WAIT, *jumps(48), *falling) == [50]
    assert points(STORE, WAIT, *jumps(48), "nop", "nop", "jmpi b", "b:", LOAD) == [52]


@pytest.mark.parametrize(("calls", "stops"), [(40, False), (47, False), (48, True)])
def test_the_search_stops_at_a_return_to_many_callers(calls, stops):
    callers = [f"call (1) r9.0 f\n{LOAD}"] * calls
    found = points(*callers, "EOT", "f:", STORE, WAIT, "ret (1) r9.0")
    assert found == ([2 * calls + 3] if stops else list(range(1, 2 * calls, 2)))


def test_drawn_kernels_lose_no_order():
    for seed in range(60):
        text = seeded_kernel(seed, annotated=True, most_seeds=14)
        kernel = iga_deps.parse(text)
        try:
            result = assign_reordered(reordering(kernel, range(len(kernel))))
        except IgaDepsError as error:
            assert is_fair_refusal(text, error), text
        else:
            assert naive.lost_orders(kernel, result.kernel) == set(), text
