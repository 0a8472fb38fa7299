"""Every required result that a header in cases/ states."""

import re
from itertools import product
from pathlib import Path

import pytest

import iga_deps
import naive
from iga_deps import Swsb
from support import assign, syncs, waits

CASES = Path(__file__).parent / "cases"


def each_in(folder):
    return pytest.mark.parametrize("name", sorted(p.stem for p in (CASES / folder).glob("*.asm")))


class Case:
    """A kernel whose instructions go by the letters in their comments."""

    def __init__(self, name):
        (path,) = CASES.glob(f"*/{name}.asm")
        self.text = path.read_text()
        self.kernel = iga_deps.parse(self.text)
        lines = self.text.splitlines()
        self.letters = {}
        for index in range(len(self.kernel)):
            if found := re.search(r"(?://|;) ([A-H])$", lines[self.kernel.line(index) - 1]):
                self.letters[index] = found[1]
        self.index = {letter: index for index, letter in self.letters.items()}

    def lint(self, **options):
        """The severity, rule, register, producer and consumer of each diagnostic."""
        return [
            (
                each.severity,
                each.rule,
                each.register,
                each.producer and self.letters.get(each.producer.index),
                self.letters.get(each.place.index),
            )
            for each in iga_deps.lint(self.kernel, **options)
        ]

    def assign(self, **options):
        self.result = assign(self.kernel, **options)
        return {self.letters.get(step.index): step for step in self.result.steps}

    def waits_between(self, first, last):
        """Those after `first`, up to and including `last`."""
        span = range(self.index[first] + 1, self.index[last] + 1)
        return {wait for step in self.result.steps if step.index in span for wait in waits(step)}


def result_of(step):
    return f"${step.swsb.token}.dst"


@each_in("assign")
def test_what_must_hold(name):
    case = Case(name)
    header = case.text.partition("Must hold:")[2].partition("// IGA")[0].replace("\n//", "")
    letters = r"[A-H](?:, [A-H]\b(?! ->))*"
    orders = re.findall(rf"((?:[A-H], )*[A-H]) -> ({letters})", header)
    assert orders
    # The checker sees each order missing in the input, and nothing missing in the output.
    missing = {
        (case.letters.get(producer), case.letters.get(finding.index))
        for finding, producers in naive.causes(case.kernel, True).items()
        for producer in producers
    }
    for earlier, later in orders:
        assert set(product(earlier.split(", "), later.split(", "))) <= missing
    case.assign()


def test_macros_in_the_cases():
    assert not Case("dpas_macro_predicate").assign()["A"].atomic
    steps = Case("xe2_dpas_macro").assign()
    assert [steps[letter].atomic for letter in "DEF"] == [True, False, False]
    assert not waits(steps["E"])
    assert not Case("xe3p_dpas_forward").assign()["A"].forward
    steps = Case("xe3p_dpas_forward").assign(forward=True)
    assert steps["A"].forward and steps["A"].atomic and not steps["C"].atomic


def test_particular_annotations_in_the_cases():
    assert "F@1" in waits(Case("branch_shortens_distance").assign()["B"])
    steps = Case("fc_write").assign()
    assert waits(steps["A"]) == waits(steps["B"]) == {"A@1"}
    assert waits(Case("illegal_after_special").assign()["C"]) == {"A@1"}
    assert waits(Case("token_after_drain").assign()["F"]) == set()
    assert waits(Case("write_combine_block_end").assign()["B"]) == set()
    assert waits(Case("write_combine_shift").assign()["C"]) == set()
    steps = Case("xe3p_sendg").assign()
    assert str(steps["H"].before[0].swsb) == result_of(steps["G"])


@each_in("lint")
def test_the_marked_hazards_are_the_errors(name):
    case = Case(name)
    marked = {n for n, line in enumerate(case.text.splitlines(), 1) if line.endswith("// hazard")}
    assert bool(marked) == name.endswith(".bad")
    assert {d.line for d in iga_deps.lint(case.kernel) if d.severity == "error"} == marked
    assert {case.kernel.line(each.index) for each in naive.check(case.kernel, False)} == marked
    if "Strict: it warns" in case.text:
        assert {d.severity for d in iga_deps.lint(case.kernel, strict=True)} == {"warning"}
    assert iga_deps.fix(case.kernel).remaining == []
    case.assign()


def test_distance_after_deletion():
    case = Case("distance_after_deletion")
    assert case.lint() == [("error", "read-after-write", "r21", "B", "C")]
    assert iga_deps.lint(case.kernel)[0].help == "use {I@1}"
    assert iga_deps.fix(case.kernel).text == case.text.replace("{I@2}", "{I@1}")
    assert waits(case.assign()["C"]) == {"I@1"}


def test_load_across_back_edge():
    case = Case("load_across_back_edge")
    assert case.lint() == [("error", "read-after-write", "r20", "B", "A")]
    assert "jmpi" in case.text.splitlines()[iga_deps.lint(case.kernel)[0].via.line - 1]
    steps = case.assign()
    assert result_of(steps["B"]) in waits(steps["A"])
    later = [step for step in case.result.steps if step.index > case.index["B"]]
    assert not any(result_of(steps["B"]) in waits(step) for step in later[:3])
    assert not re.search(r"^\S* ?sync\.all\w+ null", case.result.text, re.M)


@pytest.mark.parametrize("name", ["mtl_double_needs_token", "send_without_token"])
def test_a_producer_without_a_token(name):
    case = Case(name)
    assert case.lint() == [
        ("error", "missing-token", None, None, "A"),
        ("error", "read-after-write", "r20", "A", "B"),
    ]
    steps = case.assign()
    assert re.fullmatch(r"\$\d+", str(steps["A"].swsb))
    assert result_of(steps["A"]) in waits(steps["B"])


def test_needless_wait_after_drain():
    case = Case("needless_wait_after_drain")
    assert case.lint() == []
    assert case.lint(select="needless-wait") == [("note", "needless-wait", None, "B", "C")]
    steps = case.assign()
    assert sum(result_of(steps["A"]) in waits(step) for step in case.result.steps) == 1


def test_nomask_wait_on_masked():
    case = Case("nomask_wait_on_masked")
    assert case.lint() == []
    assert case.lint(strict=True) == [("warning", "read-after-write", "r20", "A", "C")]
    steps = case.assign()
    on_sync = any(str(each.swsb) == result_of(steps["A"]) for each in steps["B"].before)
    assert on_sync or result_of(steps["A"]) in waits(steps["C"])


def test_send_descriptor_in_a0():
    case = Case("send_descriptor_in_a0")
    assert case.lint() == []
    assert case.lint(strict=True) == [("warning", "read-after-write", "a0.2", "A", "B")]
    assert waits(case.assign()["B"]) in ({"I@1"}, {"A@1"})


def test_stale_waits_in_macro():
    case = Case("stale_waits_in_macro")
    found = {(severity, register, consumer) for severity, _, register, _, consumer in case.lint()}
    assert {("error", "r20", "A"), ("error", "r56", "D")} <= found
    steps = case.assign()
    assert case.result.text == iga_deps.assign(iga_deps.strip(case.kernel).kernel).text
    assert not re.search(r"\$(9|11)\.", case.result.text)
    assert result_of(case.result.steps[0]) in waits(steps["A"])
    assert result_of(steps["C"]) in waits(steps["D"])


def test_two_pipe_readers():
    case = Case("two_pipe_readers")
    assert case.lint() == [("error", "write-after-read", "r10", "A", "C")]
    assert waits(case.assign()["C"]) == {"F@1"}


def test_xe2_dpas_combined_field():
    case = Case("xe2_dpas_combined_field")
    fields = re.findall(r"([A-F]) (0x\d+)", case.text.partition("Encode:")[2].partition("\n")[0])
    assert len(fields) == 6
    for letter, value in fields:
        swsb = case.kernel.instructions[case.index[letter]].swsb
        kind = "dpas" if letter in "ABC" else "send"
        assert swsb.encode("xe2", kind) == int(value, 16)
        assert Swsb.decode(int(value, 16), "xe2", kind) == swsb


@pytest.mark.parametrize("name", ["fence_waited_by_sync", "slm_load_before_barrier", "timed_load"])
def test_an_order_that_no_register_shows(name):
    case = Case(name)
    assert case.lint() == []
    assert "B" not in [consumer for *_, consumer in case.lint(select="needless-wait")]
    steps = case.assign()
    reuses_token = str(steps["C"].swsb).endswith(f"${steps['A'].swsb.token}")
    assert reuses_token or result_of(steps["A"]) in case.waits_between("A", "C")


def test_a_fence_whose_wait_is_deleted():
    case = Case("fence_waited_by_sync")
    case.kernel = iga_deps.parse(case.text.replace("{$2.dst}", ""))
    assert case.lint()[0] == ("warning", "unwaited-fence", None, "A", "C")


def test_fragment_jump_is_patched():
    case = Case("fragment_jump_is_patched")
    steps = case.assign(fragment=True)
    before_jump = case.waits_between("A", "C")
    assert before_jump & {"I@1", "A@1"}
    assert before_jump & {result_of(steps["A"]), f"${steps['A'].swsb.token}.src"}
    assert not steps["C"].compacted and case.result.text.count("jmpi TOP") == 1
    assert "0x5eed0000 + 2:ud" in case.result.text


def test_fragment_runs_off_end():
    case = Case("fragment_runs_off_end")
    (finding,) = iga_deps.lint(case.kernel)
    assert finding.rule == "pending-at-end" and finding.message.endswith("from line 5, line 6")
    steps = case.assign()
    assert [str(each.swsb) for each in case.result.after] == [f"A@1,{result_of(steps['A'])}"]


def test_inserted_sync_has_comment():
    case = Case("inserted_sync_has_comment")
    steps = case.assign()
    assert waits(steps["C"]) == {result_of(steps["A"]), result_of(steps["B"])}
    inserted = [line for line in case.result.text.splitlines() if line.startswith("(W) sync")]
    assert len(inserted) == syncs(case.result.kernel) == 1 and inserted[0].endswith("// wait")


def test_prolog_keeps_offsets():
    case = Case("prolog_keeps_offsets")
    damaged = iga_deps.parse(case.text.replace("{Compacted,$0.src}", "{Compacted}"))
    assert iga_deps.lint(damaged)
    for kernel in (assign(case.kernel).kernel, iga_deps.fix(damaged).kernel):
        assert [kernel.offsets()[anchor.index] for anchor in kernel.anchors] == [0x40, 0x58]
        assert iga_deps.lint(kernel) == []


def test_statements_share_line():
    case = Case("statements_share_line")
    found = [
        (each.rule, each.register, each.line, each.column) for each in iga_deps.lint(case.kernel)
    ]
    assert found == [("read-after-write", "r8", 6, 43), ("read-after-write", "r8", 6, 95)]
    line = assign(case.kernel).text.splitlines()[5]
    assert re.fullmatch(r".*0x5eed0000 \+ 1:ud ;.*\(8 - 4\):ud \{I@1\} ; ;.*\{I@1,\$\d+\}", line)
