"""The assigner, the linter and the naive checker agree on drawn kernels."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
import naive
from iga_deps import IgaDepsError
from strategies import PLATFORMS, annotated_kernels, kernels
from support import assign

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


@each_platform
@given(data=st.data())
def test_assigned_kernels_are_safe_and_stay_as_they_are(platform, data):
    text = data.draw(kernels(platform))
    result = assign(iga_deps.parse(text), **data.draw(OPTIONS))
    assert iga_deps.strip(result.kernel).text == iga_deps.strip(iga_deps.parse(text)).text


@given(text=kernels(), random=st.randoms(use_true_random=False))
def test_any_chain_is_refused_or_safe(text, random):
    lines = text.splitlines()
    places = [n for n in range(1, len(lines)) if not lines[n].endswith((":", "}"))]
    for place in random.sample(places, min(len(places), 1)):
        lines[place] += " {Atomic}"
    try:
        result = iga_deps.assign(iga_deps.parse("\n".join(lines)))
    except IgaDepsError as error:
        assert "{Atomic}" in error.message
        return
    assert iga_deps.lint(result.kernel, strict=True) == []


@given(text=annotated_kernels())
def test_any_annotations_are_replaced_by_safe_ones(text):
    assign(iga_deps.parse(text))


@given(text=annotated_kernels())
def test_what_keep_accepts_has_no_hazard_and_all_its_tokens(text):
    kernel = iga_deps.parse(text)
    try:
        result = iga_deps.assign(kernel, keep=True)
    except IgaDepsError as error:
        assert "{Atomic}" in error.message or "NoAccSBSet" in error.message
        return
    assert [each for each in iga_deps.lint(result.kernel) if each.severity == "error"] == []
    assert len(result.steps) == len(kernel)


@each_platform
@given(data=st.data(), strict=st.booleans())
def test_the_linter_agrees_with_the_naive_checker(platform, data, strict):
    kernel = iga_deps.parse(data.draw(annotated_kernels(platform)))
    found = {
        (each.finding.index, each.rule)
        for each in iga_deps.lint(kernel, strict=strict)
        if strict or each.severity == "error"
    }
    expected = {(i, LINTER_NAMES.get(rule, rule)) for i, rule in naive.check(kernel, strict)}
    if any(rule == "broken-macro" for _, rule in found ^ expected):
        # The model does not say which member to blame, nor what the rest of such a macro does.
        assert found and expected
        return
    # The linter leaves out an early overwrite where the send has not even had its `.src`, and it
    # wants a dummy to have retired even after the send's `.dst`.
    overwrites = {index for index, rule in found if rule in ("write-after-read", "early-overwrite")}
    assert found ^ expected <= {(index, "early-overwrite") for index in overwrites}


@given(text=annotated_kernels(), strict=st.booleans())
def test_fix_leaves_no_error_and_converges(text, strict):
    repair = iga_deps.fix(iga_deps.parse(text), strict=strict)
    assert repair.remaining == []
    assert naive.check(repair.kernel, strict) == set()
    assert iga_deps.fix(repair.kernel, strict=strict).data == repair.data


@given(text=kernels())
def test_every_needless_wait_can_go(text):
    kernel = iga_deps.assign(iga_deps.parse(text), serialize=True).kernel
    lines = kernel.source.original().decode().splitlines()
    for note in iga_deps.lint(kernel, select="needless-wait"):
        swsb = str(kernel.instructions[note.place.index].swsb)
        if swsb and f"remove `{swsb}`" == note.help:
            lines[note.line - 1] = lines[note.line - 1].replace(f",{swsb}}}", "}")
            lines[note.line - 1] = lines[note.line - 1].replace(f"{{{swsb}}}", "")
    assert naive.check(iga_deps.parse("\n".join(lines)), True) == set()
