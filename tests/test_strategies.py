"""The generator of kernels has to be valid, and to reach what it promises."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iga_deps
from naive import check
from naive.paths import Paths
from strategies import PLATFORMS, annotated_kernels, kernels, seeded_kernel


@given(kernels())
def test_kernels_parse_and_have_no_annotations(text):
    assert not iga_deps.parse(text).is_annotated()


@pytest.mark.parametrize("platform", PLATFORMS)
@given(data=st.data())
def test_annotated_kernels_parse_for_their_platform(platform, data):
    assert iga_deps.parse(data.draw(annotated_kernels(platform))).platform.name == platform


def assert_assembles(assembler, platform):
    for seed in range(10):
        text = seeded_kernel(seed, platform)
        assert len(assembler.assemble(platform, text)) == 16 * len(iga_deps.parse(text))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_iga64_assembles_the_kernels(iga64, platform):
    assert_assembles(iga64, platform)


@pytest.fixture(scope="module")
def sample():
    return "".join(seeded_kernel(seed, annotated=seed % 2) for seed in range(400))


@pytest.mark.parametrize(
    "pattern",
    [
        *[
            rf"\b{name} "
            for name in "if else endif goto join while break cont jmpi ret mac".split()
        ],
        r"call .* SUB\d",
        r"call .* r\d+\.0\n",
        r"\(W&~?f\d\.\d\) send",
        r"\nsend\.slm",
        r"send.* a0\.0\b",
        r"a0\.2 .*ExBSO",
        r"send\.slm .*11f\b",
        r"sendg.* s0\.8",
        r"r\[s0\.",
        r"r\[a0\.",
        r"load\.ugm",
        r"store\.slm",
        r"sync\.bar",
        r"sync\.allrd \(",
        r"math\.",
        r":df",
        r":q",
        r":ub .*\{Atomic\}",
        r"dpas.*\{Atomic,Fwd\}",
        r"\$\d\.inc",
        r"acc1",
        r"or \(1\) cr0",
        r"mov \(1\) cr0\.0<1>:ud r98",
        r"fc0\.0.*Atomic",
        r"send\.urb.*Atomic",
        r"sendg?\.rta",
        r"sendg\.ugm .* 0x8803",
        r"sendg\.smpl",
        r"sendg\.ugm .* r\[s0",
        r"s0\.\d<1>:uq",
        r"a0\.\d<1>:uw \d+:uw",
        r"null:f (r\d+):bf \1\.0:bf",
        r"null<1>:ud 0x0",
        r"platform NVL",
        r"ip<1>:d ip<0;1,0>:d -\d",
        r"-ip<",
        r"jmpi r96.*\n.*jmpi J",
        r"\nnop",
        r"send.*\nD\d+_met:",
        r"math\.inv .*f0\.0.*\n\w+:\n\(~?f0\.0\) while",
        r"EOT",
    ],
)
def test_the_generator_reaches(sample, pattern):
    assert re.search(pattern, sample)


def test_calls_are_nested_and_callees_shared():
    stacks = set()
    for seed in range(60):
        places = Paths(iga_deps.parse(seeded_kernel(seed))).places
        stacks |= {(len(each), max(len(p.stack) for p in each)) for each in places if each}
    assert any(contexts > 1 and depth > 1 for contexts, depth in stacks)


def test_conflicts_are_dense():
    found = [check(iga_deps.parse(seeded_kernel(seed)), strict=False) for seed in range(20)]
    assert sum(any("after" in rule for _, rule in each) for each in found) >= 15
