"""The assigner, the linter and the naive checker agree on drawn kernels."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
import naive
from iga_deps import IgaDepsError
from strategies import PLATFORMS, annotated_kernels, kernels
from support import assign, is_fair_refusal, may_fix_its_layout

each_platform = pytest.mark.parametrize("platform", PLATFORMS)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "macros": st.sampled_from(["reuse", "greedy", "none"]),
        "forward": st.booleans(),
        "fragment": st.booleans(),
        "reserve_tokens": st.sampled_from([range(2, 16), range(1, 16), [0, 5]]),
        "serialize": st.sampled_from([False, False, True]),
    },
)
# The naive checker's names for what the linter files under one rule.
LINTER_NAMES = {
    "pending-at-eot": "missing-drain",
    "pending-at-fence": "unwaited-slm-load",
    "pending-at-barrier": "unwaited-slm-load",
    "early-src": "early-overwrite",
    "mixed-token": "illegal-annotation",
}


def check_assignment(text, **options):
    kernel = iga_deps.parse(text)
    try:
        result = assign(kernel, **options)
    except IgaDepsError as error:
        lacks_a_token = "fused" in error.message and len(options.get("reserve_tokens", ())) == 15
        keep, fragment = options.get("keep"), options.get("fragment")
        assert lacks_a_token or is_fair_refusal(text, error, keep, fragment)
        return
    if options.get("keep"):
        # Only a sync between a label and its join goes (C7).
        for index in set(range(len(kernel))) - {step.index for step in result.steps}:
            following = next(each for each in kernel.instructions[index:] if not each.only_waits())
            assert following.operation.text in ("join", "endif", "while")
    elif not may_fix_its_layout(text):
        assert iga_deps.strip(result.kernel).text == iga_deps.strip(kernel).text


def comparable(kernel, index, rule):
    """The model does not say where to report some faults, so one place stands for all."""
    code = kernel.instructions
    if rule == "unwaited-ray-query":
        return 0, rule
    follows_atomic = 0 < index < len(code) and "Atomic" in code[index - 1].options.names
    if rule == "read-after-write" and follows_atomic and code[index].operation.repeat:
        rule = "broken-macro"
    if rule == "broken-macro" and code[index].operation.repeat:
        while index and code[index - 1].operation.form.name in ("DPAS", "SYNC"):
            index -= 1
    return index, LINTER_NAMES.get(rule, rule)


def has_mixed_channels(member, following):
    is_macro = member.operation.repeat and "Atomic" in member.options.names
    return is_macro and str(member.guard) != str(following.guard)


def check_agreement(text, strict):
    kernel = iga_deps.parse(text)
    found = {
        comparable(kernel, each.finding.index, each.rule)
        for each in iga_deps.lint(kernel, strict=strict)
        if strict or each.severity == "error"
    }
    certain, allowed = (
        {comparable(kernel, *each) for each in findings}
        for findings in naive.verdicts(kernel, strict)
    )
    missed, invented = certain - found, found - allowed
    if any(rule == "broken-macro" for _, rule in found):
        # The model does not say what the rest of a broken block does, so the linter may fear more.
        invented = {each for each in invented if each[1] == "broken-macro"}
    if any(has_mixed_channels(*pair) for pair in pairwise(kernel.instructions)):
        # Nor does it say whose channels such a macro has (T2, T3).
        missed = {each for each in missed if "-after-" not in each[1]}
    # The linter leaves out an early overwrite where the send has not even had its `.src`.
    overwrites = {index for index, rule in found if rule in ("write-after-read", "early-overwrite")}
    excused = {(index, "early-overwrite") for index in overwrites}
    assert (missed - excused, invented) == (set(), set())


def check_repair(text, strict):
    try:
        repair = iga_deps.fix(iga_deps.parse(text), strict=strict)
    except IgaDepsError as error:
        assert is_fair_refusal(text, error)
        return
    assert repair.remaining == []
    assert naive.check(repair.kernel, strict) == set()
    assert iga_deps.fix(repair.kernel, strict=strict).data == repair.data


def check_needless_waits(text):
    try:
        kernel = iga_deps.assign(iga_deps.parse(text), serialize=True).kernel
    except IgaDepsError as error:
        assert is_fair_refusal(text, error)
        return
    lines = kernel.source.original().decode().splitlines()
    for note in iga_deps.lint(kernel, select="needless-wait"):
        swsb = str(kernel.instructions[note.place.index].swsb)
        if swsb and f"remove `{swsb}`" == note.help:
            lines[note.line - 1] = lines[note.line - 1].replace(f",{swsb}}}", "}")
            lines[note.line - 1] = lines[note.line - 1].replace(f"{{{swsb}}}", "")
    leaner = iga_deps.parse("\n".join(lines))
    assert naive.check(leaner, True) == set()
    assert naive.lost_orders(kernel, leaner) == set()


@each_platform
@given(data=st.data())
def test_assigned_kernels_are_safe_and_stay_as_they_are(platform, data):
    check_assignment(data.draw(kernels(platform)), **data.draw(OPTIONS))


@given(text=kernels(), random=st.randoms(use_true_random=False))
def test_any_chain_is_refused_or_safe(text, random):
    lines = text.splitlines()
    places = [n for n in range(1, len(lines)) if not lines[n].endswith((":", "}"))]
    for place in random.sample(places, min(len(places), 1)):
        lines[place] += " {Atomic}"
    check_assignment("\n".join([*lines, ""]))


@given(text=annotated_kernels())
def test_any_annotations_are_replaced_by_safe_ones(text):
    check_assignment(text)


@given(text=annotated_kernels())
def test_keep_is_strict_and_idempotent_or_refuses(text):
    check_assignment(text, keep=True)


@each_platform
@given(data=st.data(), strict=st.booleans())
def test_the_linter_agrees_with_the_naive_checker(platform, data, strict):
    check_agreement(data.draw(annotated_kernels(platform)), strict)


@given(text=annotated_kernels(), strict=st.booleans())
def test_fix_leaves_no_error_and_converges(text, strict):
    check_repair(text, strict)


@given(text=kernels())
def test_every_needless_wait_can_go(text):
    check_needless_waits(text)
