"""How `dpas` instructions are grouped, and why each group ends."""

from random import Random

import pytest

import iga_deps
from iga_deps import DpasMacroBuilder, IgaDepsError
from iga_deps.deps.dpas.macro_rules import READS_A_RESULT, Member, forward_fault, written_faults
from naive import check

FIRST = "dpas.8x8 (16) r40:f r40:f r20:hf r30.0:hf"
SECOND = "dpas.8x8 (16) r48:f r48:f r20:hf r34.0:hf"


def build(lines, platform="xehpc", rule="greedy", **options):
    kernel = iga_deps.parse("\n".join(lines), platform)
    return DpasMacroBuilder(kernel, macros=rule, **options).build()


def lengths(*arguments, **options):
    return [len(macro) for macro in build(*arguments, **options)]


def lanes(platform):
    return iga_deps.Platform.load(platform).registers.grf_bytes // 4


def run(platform, src1, src2, repeat=8):
    """One `dpas` for each pair of letters, which stand for disjoint groups of registers."""
    head = f"dpas.8x{repeat} ({lanes(platform)})"
    seconds = [8 * "ABCDEF".index(letter) for letter in src1]
    thirds = [48 + 4 * "UVWXYZ".index(letter) for letter in src2]
    return [
        f"{head} r{76 + 8 * n}:f null:f r{one}:hf r{two}.0:hf"
        for n, (one, two) in enumerate(zip(seconds, thirds, strict=True))
    ]


@pytest.mark.parametrize(
    ("platform", "src1", "src2", "expected"),
    [
        ("xehp", "AAAB", "WXYZ", [3, 1]),
        ("xehpg", "AAAB", "WXYZ", [3, 1]),
        ("xehpc", "AAAB", "WXYZ", [3, 1]),
        ("xehpc", "ABCD", "XYXY", [4]),
        ("xehp", "ABCD", "XYXY", [1, 1, 1, 1]),
        ("xehpg", "ABCD", "XYXY", [1, 1, 1, 1]),
        ("xehpc", "AABB", "XYXY", [4]),
        ("xehpg", "AABB", "XYXY", [2, 2]),
        ("xehpc", "ABCDE", "WXYZW", [5]),
        ("xehpc", "ABCDEF", "VWXYZV", [1] * 6),
        ("xehpc", "AB", "XX", [1, 1]),
        ("xe2", "ABAB", "WXYZ", [1] * 4),
        ("xe3p", "ABAB", "WXYZ", [4]),
    ],
)
def test_reuse(platform, src1, src2, expected):
    assert lengths(run(platform, src1, src2), platform, "reuse") == expected


@pytest.mark.parametrize(
    ("rule", "expected", "reason"),
    [
        ("none", [1, 1, 1, 1], "switched off"),
        ("reuse", [2, 1, 1], "reuses no buffered"),
        ("greedy", [4], "no dpas follows"),
    ],
)
def test_rules(rule, expected, reason):
    macros = build(run("xehpc", "AABC", "WXYZ"), rule=rule)
    assert [len(macro) for macro in macros] == expected
    assert reason in macros[0].reason


def test_an_unknown_rule():
    with pytest.raises(IgaDepsError, match="did you mean `greedy`"):
        build([FIRST], rule="gredy")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("8x8", "4x8", "depth"),
        (":hf", ":bf", "types"),
        (":f", ":hf", "types"),
        ("(16)", "(16|M16)", "channel offset"),
        ("(16)", "(8)", "execution size"),
        ("dpas", "(W) dpas", "(W)"),
        ("dpas", "(f0.0) dpas", "predicate"),
        ("r48:f r20", "r52:f r20", "overlaps its src0"),
        ("r48:f r20", "r48.1:f r20", "overlaps its src0"),
        ("r34.0", "r50.0", "overlaps its src1 or src2"),
        ("r20", "r52", "overlaps its src1 or src2"),
        ("r48:f r20", "r40:f r20", "reads the result"),
        ("r34.0", "r44.0", "reads the result"),
        ("8x8 (16) r48:f r48:f r20", "8x4 (16) r48:f r48:f r60", "src1 may change only"),
        ("dpas", "nop; dpas", "no dpas follows"),
        ("dpas", "L:\ndpas", "no dpas follows"),
    ],
)
def test_what_ends_a_macro(old, new, reason):
    first, _ = build([FIRST, SECOND.replace(old, new)])
    assert first.members == [0]
    assert reason in first.reason


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("r48:f r20", "null:f r20"),
        ("r48:f r48:f", "r40:f null:f"),  # write after write
        ("r48:f r48:f r20:hf r34", "r28:f null:f r20:hf r60"),  # write after read
        ("r20", "r60"),
        ("8x8", "8x4"),
        ("dpas", "sync.nop null {$1.dst}; dpas"),
    ],
)
def test_what_does_not(old, new):
    assert lengths([FIRST, SECOND.replace(old, new)]) == [2]


@pytest.mark.parametrize(
    ("guards", "expected"),
    [("(f0.0) (f0.0)", [2]), ("(f0.0) (~f0.0)", [1, 1]), ("(f0.0) (f0.0.any)", [1, 1])],
)
def test_predicates_have_to_be_the_same(guards, expected):
    assert lengths(map(" ".join, zip(guards.split(), [FIRST, SECOND], strict=True))) == expected


def test_opcodes_do_not_mix():
    first, second = run("xehp", "AA", "XY")
    macros = build([first, second.replace("dpas", "dpasw")], "xehp")
    assert "another opcode" in macros[0].reason


@pytest.mark.parametrize(
    ("platform", "src1", "expected"),
    [
        ("xehp", "AAB", [1, 1, 1]),
        ("xehpc-early", "AAB", [1, 1, 1]),
        ("xehpg", "AAB", [2, 1]),
        ("xehpc", "ABB", [1, 2]),
        ("xe3p", "AAB", [2, 1]),
    ],
)
def test_short_members_keep_their_src1(platform, src1, expected):
    assert lengths(run(platform, src1, "XYZ", repeat=4), platform) == expected


def test_four_rows_of_doubles_are_full_size():
    lines = [f"dpas.8x4 (8) r{40 + n}:df null:df r{n}:df r30.0:df" for n in (0, 8, 16)]
    assert lengths(lines, rule="reuse") == [3]


@pytest.mark.parametrize(("platform", "expected"), [("xe3", [1, 1]), ("xe3p", [2])])
def test_accumulator_types_mix_on_xe3p(platform, expected):
    assert lengths([FIRST, SECOND.replace(":f", ":bf")], platform) == expected


def test_written_chains_are_ignored():
    assert lengths([FIRST + " {Atomic}", FIRST + " {$1}", SECOND]) == [1, 2]


@pytest.mark.parametrize(
    ("platform", "forward", "lines", "expected"),
    [
        ("xe3p", True, [FIRST, FIRST, FIRST, SECOND], [([0, 1, 2, 3], [0, 1])]),
        ("xe3p", False, [FIRST, FIRST], [([0], []), ([1], [])]),
        ("xe3", True, [FIRST, FIRST], [([0], []), ([1], [])]),
        ("xe3p", True, [FIRST, SECOND, FIRST], [([0, 1], []), ([2], [])]),
        ("xe3p", True, [FIRST, FIRST.replace("r40:f r40", "r48:f r40")], [([0], []), ([1], [])]),
        ("xe3p", True, [FIRST.replace("8x8", "8x4")] * 2, [([0], []), ([1], [])]),
        ("xe3p", True, [FIRST.replace(":f", ":hf")] * 2, [([0], []), ([1], [])]),
        ("xe3p", True, [FIRST.replace(":f", ":bf")] * 2, [([0, 1], [0])]),
    ],
)
def test_forwarding(platform, forward, lines, expected):
    macros = build(lines, platform, forward=forward)
    assert [(macro.members, macro.forwarding) for macro in macros] == expected


def random_run(random, platform, repeats):
    """Mostly matching members, with reuse, near misses and dependencies."""
    lines = []
    for _ in range(random.randint(2, 7)):
        dst = random.choice([64, 72, 80, 88, 96, 104, 112])
        src0 = random.choice([f"r{dst}", "null", "null", "null", "r64", "r68"])
        src1 = random.choice([0, 0, 0, 0, 8, 8, 4, 16, 72])
        src2 = random.choice([32, 32, 32, 36, 36, 34, 40, 44, 48])
        guard, type = random.choice([("", "hf")] * 14 + [("(W) ", "hf"), ("", "bf")])
        head = f"{guard}dpas.8x{random.choice(repeats)} ({lanes(platform)})"
        lines.append(f"{head} r{dst}:f {src0}:f r{src1}:{type} r{src2}.0:{type}")
    return lines


def random_runs(platform, repeats, count):
    random = Random(platform)
    return [line for _ in range(count) for line in [*random_run(random, platform, repeats), "nop"]]


def chained(macros):
    return {index for macro in macros for index in macro.members[:-1]}


@pytest.mark.parametrize("platform", ["xehp", "xehpg", "xehpc"])
def test_greedy_agrees_with_iga64(iga64, platform):
    # Its macros of short members need not be safe, so these are full size.
    lines = random_runs(platform, [8], 200)
    code = iga64.assemble(platform, "\n".join(lines), "-Xauto-deps")
    listing = iga64.disassemble(platform, code).split("\n")
    theirs = [line for line in listing if "dpas" in line or line.strip().startswith("nop")]
    assert len(theirs) == len(lines)
    atomic = {index for index, line in enumerate(theirs) if "Atomic" in line}
    assert len(atomic) > 50
    assert chained(build(lines, platform, "greedy")) == atomic


@pytest.mark.parametrize("platform", ["xehp", "xehpg", "xehpc", "xe3p"])
def test_the_default_includes_all_of_reuse(platform):
    lines = random_runs(platform, [8, 8, 8, 4], 60)
    assert (
        set() < chained(build(lines, platform, "reuse")) < chained(build(lines, platform, "auto"))
    )


@pytest.mark.parametrize("rule", ["auto", "reuse", "greedy"])
@pytest.mark.parametrize("platform", ["xehp", "xehpc", "xe3p"])
def test_every_macro_keeps_the_conditions(platform, rule):
    lines = random_runs(platform, [8, 8, 8, 4], 15)
    macros = build(lines, platform, rule, forward=True)
    for macro in macros:
        for index in macro.members[:-1]:
            lines[index] += " {Atomic,Fwd}" if index in macro.forwarding else " {Atomic}"
        lines[macro.members[-1]] += " {$0}; (W) sync.nop null {$0.dst}"
    assert chained(macros)
    assert check(iga_deps.parse("\n".join(lines), platform), strict=True) == set()


DUMMY = "dpas.8x8 (8) r40:f null:f r40:bf r40.0:bf"
LED = "dpas.8x8 (8) r40:f r40:f r20:bf r10.0:bf"
OTHER = "dpas.8x8 (8) r48:f r48:f r60:bf r70.0:bf"


@pytest.mark.parametrize("rule", ["auto", "reuse", "greedy", "none"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([DUMMY, LED], [[0, 1]]),
        ([DUMMY, "sync.nop null {$1.dst}", "unused:", LED], [[0, 2]]),
        ([DUMMY.replace("r40:bf r40.0", "r27:bf r27.0"), LED, OTHER], [[0, 1, 2]]),
        ([OTHER, DUMMY, LED, LED], [[0], [1, 2], [3]]),
        ([DUMMY, LED.replace(":bf", ":hf")], [[0, 1]]),
        ([DUMMY, "target:", LED, "(f0.0) jmpi target"], [[0], [1]]),
        ([DUMMY.replace("r40:bf r40.0", "r28:bf r28.0"), LED], [[0], [1]]),
        ([DUMMY.replace("null", "r40"), LED], [[0], [1]]),
    ],
)
def test_a_dummy_leads_its_macro_under_every_rule(rule, lines, expected):
    assert [macro.members for macro in build(lines, "xehpg", rule)] == expected


def test_only_dg2_has_dummies():
    assert [macro.members for macro in build([DUMMY, LED], "mtl", "auto")] == [[0], [1]]


def written(lines, platform, **options):
    kernel = iga_deps.parse("\n".join(lines), platform, **options)
    return [Member(each, kernel.target) for each in kernel.instructions], kernel.target


@pytest.mark.parametrize("strict", [False, True])
def test_the_conditions_ignore_a_dummy(strict):
    assert written_faults(*written([DUMMY, LED, OTHER], "xehpg"), strict) == []
    assert written_faults(*written([DUMMY, LED, LED], "xehpg"), strict) == [(2, READS_A_RESULT)]


@pytest.mark.parametrize(
    ("platform", "is_error"), [("xehpg", False), ("mtl", False), ("xehp", True), ("xe2", True)]
)
def test_a_short_macro_that_changes_src1(platform, is_error):
    macro = written([line.replace("8x8", "8x2") for line in (LED, OTHER)], platform)
    assert bool(written_faults(*macro, False)) == is_error
    assert written_faults(*macro, True)


@pytest.mark.parametrize(("platform", "is_error"), [("cri", False), ("nvl-p", True)])
def test_only_cri_may_change_src1_after_enough_rows(platform, is_error):
    lines = [f"dpas.8x4 (16) r{n}:f r{n}:f r{src1}:bf r4.0:bf" for n, src1 in SHORT_MEMBERS]
    assert bool(written_faults(*written(lines, platform), False)) == is_error


SHORT_MEMBERS = [(40, 20), (44, 20), (48, 60)]


@pytest.mark.parametrize(
    ("platform", "options", "following", "cause"),
    [
        ("cri", {}, FIRST, ""),
        ("cri", {}, SECOND, "accumulate"),
        ("cri", {}, "(W) " + FIRST, "(W)"),
        ("cri", {}, None, "no member"),
        ("cri", {"mode": "FiveCvtToIntNoFwd"}, FIRST, "only Crescent Island"),
        ("nvl-p", {}, FIRST, "only Crescent Island"),
    ],
)
def test_where_a_written_forward_works(platform, options, following, cause):
    lines = [FIRST + " {Atomic,Fwd}", following or FIRST]
    (first, second), target = written(lines, platform, **options)
    fault = forward_fault(first, second if following else None, target)
    assert cause in fault and bool(fault) == bool(cause)
