"""A `DepSet` gives the same answers as a set of integers."""

from hypothesis import given
from hypothesis import strategies as st

from iga_deps.deps.depset import depset_of

RUNS = st.builds(
    lambda start, size: range(start, start + size), st.integers(0, 3000), st.integers(1, 200)
)
SETS = st.lists(RUNS, max_size=12)


def members(runs):
    return {position for run in runs for position in run}


@given(SETS, SETS)
def test_set_operations(left_runs, right_runs):
    left, right = depset_of(left_runs), depset_of(right_runs)
    mine, theirs = members(left_runs), members(right_runs)
    assert members(left.union(right).ranges()) == mine | theirs
    assert members(left.intersection(right).ranges()) == mine & theirs
    assert members(left.difference(right).ranges()) == mine - theirs
    assert left.overlaps(right) == bool(mine & theirs)
    assert left.covers(right) == (mine >= theirs)


@given(SETS, SETS)
def test_a_union_that_adds_nothing_is_the_same_object(left_runs, right_runs):
    whole = depset_of(left_runs + right_runs)
    assert whole.union(depset_of(right_runs)) is whole
