"""Every pair from a list of instructions: the assigner waits exactly where the linter asks."""

from itertools import product

import pytest

import iga_deps
from expected import kernel_of
from iga_deps import IgaDepsError
from support import waits

IN_ORDER = [
    "mov (8) r20:d 0:w",
    "mov (8) r21:d r20:d",
    "mov (8) r20:f r21:f",
    "mov (8) r22:f r20:f",
    "mov (4) r20:q r2:d",
    "mov (8) r20.1<4>:ub r2:uw",
    "mul (8) r20:d r22:d r22:d",
    "cmp (8) (lt)f0.0 null:f r2:f 0.0:f",
    "(f0.0) sel (8) r23:d r2:d 0:w",
    "(f0.0) sel (8) r24:f r2:f 0.0:f",
]
OUT_OF_ORDER = [
    "LOAD r20 r4",
    "(W) LOAD r21 r20",
    "STORE r20 r21",
    "(f1.0) LOAD r21 r5",
    "math.inv (8) r21:f r20:f",
    "math.inv (8) r20:f r2:f",
]


def hazards(kernel):
    """The rules that the second instruction breaks if it does not wait for the first."""
    found = iga_deps.lint(kernel, strict=True)
    return {each.rule for each in found if each.place.index == 1 and "-after-" in each.rule}


@pytest.mark.parametrize(
    ("platform", "instructions"),
    [("xelp", IN_ORDER), ("xehpg", IN_ORDER + OUT_OF_ORDER), ("xe2", IN_ORDER + OUT_OF_ORDER)],
)
def test_the_second_waits_only_for_a_hazard(platform, instructions):
    for first, second in product(instructions, repeat=2):
        text = f"//.platform {platform}\n{first}\n{second}"
        kernel = kernel_of(text)
        earlier, later, _ = iga_deps.assign(kernel).steps
        reuses_token = "$" in str(earlier.swsb) and str(earlier.swsb) == str(later.swsb)
        assert (bool(waits(later)) or reuses_token) == bool(hazards(kernel)), text


@pytest.mark.parametrize("platform", ["xelp", "xehpc"])
def test_a_chain_of_two_is_refused_only_for_a_hazard(platform):
    for first, second in product(IN_ORDER, repeat=2):
        text = f"//.platform {platform}\n{first} {{Atomic}}\n{second}"
        try:
            iga_deps.assign(kernel_of(text))
        except IgaDepsError as error:
            assert "depends on an earlier member" in error.message
            assert hazards(kernel_of(text)), text
        else:
            assert not hazards(kernel_of(text)), text


@pytest.mark.parametrize("platform", ["xelp", "xehpc"])
def test_a_chain_neither_hides_a_member_from_what_is_before_nor_from_what_is_after(platform):
    for other, member in product(IN_ORDER, repeat=2):
        chain = f"mov (8) r50:d 0:w {{Atomic}}\n{member}"
        output = iga_deps.assign(kernel_of(f"//.platform {platform}\n{other}\n{chain}\n{other}"))
        assert iga_deps.lint(output.kernel, strict=True) == [], output.text
