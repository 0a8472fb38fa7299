"""Seeded kernels, whose results are judged by the linter and the naive checker."""

from random import Random

import pytest

import iga_deps
import naive
from iga_deps import IgaDepsError
from iga_deps.api.assigning import Assignment
from iga_deps.assigner.constraints import Constraints
from iga_deps.assigner.phases import assignment_edits
from strategies import seeded_kernel
from support import is_fair_refusal

# With few tokens, sends have to share them, which is where the scoreboard is hardest to follow.
OPTIONS = [{}, {"reserve_tokens": range(2, 32)}, {"fragment": True}, {"keep": True}, {"keep": True}]


def short_kernels(seeds, annotated):
    texts = (seeded_kernel(seed, annotated=annotated, most_seeds=14) for seed in seeds)
    return [(text, iga_deps.parse(text)) for text in texts]


@pytest.mark.parametrize("first_seed", range(0, 240, 30))
@pytest.mark.parametrize("annotated", [False, True])
def test_the_output_meets_the_strict_level_and_keeps_the_orders(annotated, first_seed):
    random = Random(first_seed)
    for text, kernel in short_kernels(range(first_seed, first_seed + 30), annotated):
        options = random.choice(OPTIONS if annotated else OPTIONS[:3])
        if "reserve_tokens" in options:
            options = {"reserve_tokens": range(2, kernel.target.tokens)}
        fragment = options.get("fragment", False)
        try:
            output = iga_deps.assign(kernel, **options).kernel
        except IgaDepsError as error:
            assert is_fair_refusal(text, error, options.get("keep"), fragment), text
            continue
        assert iga_deps.lint(output, strict=True, fragment=fragment) == [], text
        if annotated:
            assert naive.lost_orders(kernel, output) == set(), text


@pytest.mark.parametrize("first_seed", range(1000, 1120, 30))
def test_keep_finds_nothing_to_add_to_the_assigners_own_waits(first_seed):
    """This goes round `assign`, which would return a kernel that passes the linter at once."""
    for text, kernel in short_kernels(range(first_seed, first_seed + 30), annotated=False):
        try:
            result = iga_deps.assign(kernel)
        except IgaDepsError as error:
            assert is_fair_refusal(text, error), text
            continue
        edits = assignment_edits(result.kernel, Constraints(result.kernel, keep=True))
        assert Assignment(edits).text == result.text
