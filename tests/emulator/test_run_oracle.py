"""Drawn kernels compute the same after each edit, and do only what the analyses allow."""

import re
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import iga_deps
from emulator.addresses import address_kernel
from emulator.oracle import Claims, outcome, runnable
from iga_deps.deps.values.propagation import MOST_VISITS
from strategies import annotated_kernels, kernels, seeded_kernel

SEEDS = st.integers(0, 999)


def copies_an_address_of_code(text, seed):
    """A junk address may point at a return address, which every edit before the call changes."""
    if "r[" not in text or "call" not in text:
        return False
    moved = text.replace("\n", "\nnop\n", 1)  # the first line names the platform
    here, there = (outcome(iga_deps.parse(runnable(each)), seed) for each in (text, moved))
    return here.state != there.state


def check_edit(text, seed, edit):
    assume(not copies_an_address_of_code(text, seed))
    kernel = iga_deps.parse(runnable(text))
    try:
        edited = edit(kernel)
    except iga_deps.IgaDepsError as error:
        assert error.place  # test_properties.py judges whether a refusal is fair
        return
    assert outcome(edited, seed) == outcome(kernel, seed)._replace(races=set())


@given(kernels() | annotated_kernels(), SEEDS)
def test_assign_keeps_the_results_and_leaves_no_race(text, seed):
    check_edit(text, seed, lambda kernel: iga_deps.assign(kernel).kernel)


@given(annotated_kernels(), SEEDS)
def test_so_does_keep(text, seed):
    check_edit(text, seed, lambda kernel: iga_deps.assign(kernel, keep=True).kernel)


def has_unknown_footprint(text):
    """Only the strict level covers an address or a length that is not known."""
    return bool(re.search(r"r\[|a0\.\d+( [^:]*)?$|sendg.* 0x(8.|9.)03", text, re.MULTILINE))


@given(annotated_kernels(), SEEDS, st.booleans())
def test_so_does_fix(text, seed, strict):
    strict = strict or has_unknown_footprint(text)
    check_edit(text, seed, lambda kernel: iga_deps.fix(kernel, strict=strict).kernel)


@given(text=kernels("xehpc") | kernels("xelp") | kernels("xe2"), seed=SEEDS)
def test_so_does_patch(text, seed, iga64, tmp_path):
    def through_machine_code(kernel):
        platform, path = kernel.target.name, tmp_path / "drawn.krn"
        path.write_bytes(iga64.assemble(platform, "nop"))
        edited = f"//.kernel drawn\n{iga_deps.assign(kernel).text}"
        path.write_bytes(iga_deps.patch(path, edited, platform=platform).data)
        return iga_deps.load(path, platform=platform, grf=128)[0]

    assume("illegal" not in text)  # at the end of machine code, it is padding
    # The assembler cannot encode a predicate on `dpas`, or a condition on `math`.
    text = re.sub(r"^\(.*\) (?=dpas)", "", text, flags=re.MULTILINE)
    text = re.sub(r"(math.*) \(lt\)\S+", r"\1", text)
    check_edit(text, seed, through_machine_code)


def check_races(text, seed):
    kernel = iga_deps.parse(runnable(text))
    errors = [each for each in iga_deps.lint(kernel) if each.severity == "error"]
    # The model does not say what a broken block does.
    if any(each.rule == "broken-macro" for each in errors) or has_unknown_footprint(text):
        return
    if re.search(r"jmpi r\d", text):  # the linter does not follow such a jump
        return
    assert outcome(kernel, seed).races <= {(each.place.index, each.rule) for each in errors}


@given(annotated_kernels(), SEEDS)
def test_each_race_is_an_error_of_the_linter(text, seed):
    check_races(text, seed)


def check_threads(text, seed):
    kernel, threads = iga_deps.parse(runnable(text)), range(6)
    alone = [outcome(kernel, seed, [thread]) for thread in threads]
    if not any(each.ending for each in alone) and "dpasw" not in text and "sync.bar" not in text:
        together = outcome(kernel, seed, threads)
        assert together.state == [each.state[0] for each in alone]
        assert together.races == set().union(*(each.races for each in alone))


@given(annotated_kernels(), SEEDS)
def test_threads_do_together_what_each_does_alone(text, seed):
    check_threads(text, seed)


@given(kernels(), SEEDS)
def test_every_access_lies_in_its_footprint(text, seed):
    with Claims().checked():
        outcome(iga_deps.parse(runnable(text)), seed)


@pytest.mark.parametrize("most_visits", [2, MOST_VISITS])
def test_every_address_lies_in_its_bound(most_visits, seeds=range(60)):
    with Claims(most_visits=most_visits).checked() as claims:
        for seed in seeds:
            kernel = iga_deps.parse(address_kernel(Random(seed)), "xe2")
            for thread in range(3):
                outcome(kernel, seed, [thread])
    assert claims.located > claims.exact > len(seeds) / 2


def test_the_oracle_sees_a_changed_program_and_a_missing_wait():
    finished = changed = raced = 0
    for seed in range(40):
        text = runnable(seeded_kernel(seed))
        before = outcome(iga_deps.parse(text), seed)
        finished += not before.ending
        raced += bool(before.races)
        changed += outcome(iga_deps.parse(text.replace("mov (", "not (")), seed)[:2] != before[:2]
    assert min(finished, changed, raced) > 15
