"""Every required result that a header in cases/ states."""

import re
from itertools import product
from pathlib import Path

import pytest

import iga_deps
import naive
from assembled import assemble, assert_same_program
from iga_deps import IgaDepsError, Swsb
from support import assign, syncs, waits, write

CASES = Path(__file__).parent / "cases"


def each_in(*folders):
    names = [path.stem for folder in folders for path in sorted((CASES / folder).glob("*.asm"))]
    return pytest.mark.parametrize("name", names)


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

    def line_of(self, fragment):
        """The last line of code that holds some text."""
        lines = [line.partition("//")[0] for line in self.text.splitlines()]
        return max(number for number, line in enumerate(lines, 1) if fragment in line)

    def flagged(self, severity):
        """The lines at which the strict level has something of that severity."""
        return {d.line for d in iga_deps.lint(self.kernel, strict=True) if d.severity == severity}

    def step_of(self, fragment):
        line = self.line_of(fragment)
        return next(step for step in self.result.steps if self.kernel.line(step.index) == line)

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
    assert waits(Case("token_after_drain").assign()["C"]) == {"A@1"}
    assert waits(Case("special_then_predicated_send").assign()["B"]) == {"A@1"}
    assert waits(Case("write_combine_block_end").assign()["B"]) == set()
    assert waits(Case("write_combine_shift").assign()["C"]) == set()
    steps = Case("xe3p_sendg").assign()
    assert str(steps["H"].before[0].swsb) == result_of(steps["G"])


@each_in("lint", "current")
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


@pytest.mark.parametrize(
    ("name", "warned"),
    [
        ("address_differs_by_path.ok", "r[a0.0]"),
        ("after_indirect_source.ok", "add (8"),
        ("mode_write_passes_load.ok", "0xFFCF"),
        ("short_macro_two_groups.ok", "r60:b"),
        ("discarded_read.ok", None),
        ("dummy_dpas.ok", None),
        ("dummy_mov_read", None),
        ("exec_size_on_sync", None),
        ("flag_after_branch", "cmp"),
        ("sampler_queue_a0", "r10 r14"),
        ("wait_on_predicated", "r22:ud"),
        ("wc_first", "r10.0<4>"),
        ("xe3p_bare_distance_on_mov", "mov (16)"),
    ],
)
def test_the_one_warning(name, warned):
    case = Case(name)
    assert case.flagged("error") == set()
    assert case.flagged("warning") == ({case.line_of(warned)} if warned else set())


@pytest.mark.parametrize(
    ("name", "warned"),
    [
        ("dpas_far_back", ["r128:f"]),
        ("dpas_later_token", ["r40:f r40:f", "r60:f"]),
        ("dpas_run_outlasts_pipes", ["r72:f r72:f"]),
        ("scalar_address_rest_of_grf", ["r4.5"]),
        ("slm_block_write", ["r4.5", "r20.0"]),
    ],
)
def test_what_only_some_generators_rely_on_is_a_warning(name, warned):
    case = Case(name)
    assert case.flagged("warning") >= set(map(case.line_of, warned))


@each_in("field")
def test_what_other_generators_ship_is_read_and_assigned(name):
    case = Case(name)
    errors = {case.line_of("Fwd")} if name == "nvl_forwarding" else set()
    assert case.flagged("error") == errors
    assert {case.kernel.line(each.index) for each in naive.check(case.kernel, False)} == errors
    case.assign()


@pytest.mark.parametrize(
    ("name", "old", "new", "errors"),
    [
        ("dpas_run_outlasts_pipes", "(W) dpasw.8x8 (8) r56", "// ", 2),
        ("flag_after_branch", "(W&f0.0) jmpi DONE", "(f0.0) goto (16) DONE DONE", 0),
        ("flag_after_branch", "(W&f0.0) jmpi DONE", "(f0.0) if (16) DONE DONE", 0),
        ("slm_block_write", "(W) mov (1) r4.5", "// ", 0),
    ],
)
def test_a_variant_of_a_case(name, old, new, errors):
    kernel = iga_deps.parse(Case(name).text.replace(old, new))
    assert len(naive.check(kernel, False)) == errors
    assert sum(each.severity == "error" for each in iga_deps.lint(kernel)) == errors


def test_known_and_unknown_footprints_in_assign():
    case = Case("address_differs_by_path.ok")
    case.assign()
    assert result_of(case.step_of("r20 r8")) in case.result.text
    case = Case("block_shape_in_loop.bad")
    case.assign()
    assert not any("dst" in wait for wait in waits(case.step_of("r18.0")))


def test_drains_in_the_cases():
    assert "A@1" in waits(Case("after_indirect_source.ok").assign()["B"])
    case = Case("mode_write_passes_load.ok")
    steps = case.assign()
    assert waits(steps["A"]) == {"A@1"}
    assert waits(steps["B"]) == {"A@1", result_of(case.step_of("r20 r8"))}
    case = Case("atomic_fc_restore")
    case.assign()
    assert [waits(step) for step in case.result.steps] == [{"A@1"}, set(), {"A@1"}]


@pytest.mark.parametrize("macros", ["auto", "none"])
@pytest.mark.parametrize("name", ["dummy_dpas.ok", "dummy_dpas_split.bad"])
def test_a_dummy_dpas_leads_its_macro(name, macros):
    case = Case(name)
    case.assign(macros=macros)
    code = case.result.kernel.instructions
    (index,) = (n for n, each in enumerate(code) if "null:f" in str(each))
    assert "Atomic" in code[index].options.names and "r40:f r40:f" in str(code[index + 1])
    assert case.result.kernel.offsets()[index] % 64 <= 32


def test_macros_that_may_not_form():
    case = Case("short_macro_two_groups.ok")
    case.assign()
    assert not any(step.atomic for step in case.result.steps)
    for name in ("forward_on_nvl.bad", "nvl_forwarding"):
        case = Case(name)
        case.assign(forward=True)
        assert not any(step.forward for step in case.result.steps)


def test_a_leading_byte_block_gets_a_dummy_that_strip_removes():
    case = Case("wc_first")
    case.assign()
    assert "null" in str(case.result.kernel.instructions[0].dst)
    assert iga_deps.strip(case.result.kernel).text == case.text


def test_a_wait_serves_each_half_of_the_channels():
    text = Case("wait_on_predicated").text.replace("(f0.0) mov (16)", "mov (16|M0)")
    kernel = iga_deps.parse(text.replace("mov (16) r22", "mov (16|M16) r22"))
    assert [each.severity for each in iga_deps.lint(kernel, strict=True)] == ["warning"]
    assign(kernel)


def test_a_mov_of_xe3p_names_its_pipe():
    case = Case("xe3p_bare_distance_on_mov")
    case.assign()
    assert waits(case.step_of("mov (16)")) & {"F@1", "A@1"}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("store_order", "", ""),
        ("ray_wait_dropped", "", ""),
        ("ray_wait_dropped", "r30 r10 r12:1 0x0 0x02100100", "null r10 r12:1 0x0 0x02000100"),
    ],
)
def test_the_wait_between_two_messages_stays(name, old, new):
    kernel = iga_deps.parse(Case(name).text.replace(old, new))
    assert kernel.line(1) not in [d.line for d in iga_deps.lint(kernel, select="needless-wait")]
    assert (0, 1) in naive.lost_orders(kernel, iga_deps.strip(kernel).kernel)
    assign(kernel)


def test_a_compacted_nop_may_pad_the_code(iga64, cli):
    code = iga64.assemble("xe2", Case("trailing_compact_nop").text)
    write("k.bin", code + b"\x60\0\0\x20\0\0\0\0")
    assert cli("lint", "-p", "xe2", "k.bin").status == 0


def test_the_type_nf_in_machine_code(iga64, cli):
    write("k.krn12p1", iga64.assemble("xelp", Case("type_nf").text))
    assert cli("lint", "k.krn12p1").status == 0


@pytest.mark.parametrize(
    ("name", "producer", "consumer"),
    [
        ("branch_register_type", "mov (2)", "ret"),
        ("implicit_flag", "mov (1) f0.0", "math"),
        ("implicit_flag", "math", "(f0.0) mov"),
    ],
)
def test_what_the_assembler_reads_into_the_text(name, producer, consumer):
    case = Case(name)
    pair = case.line_of(producer), case.line_of(consumer)
    assert pair in [(d.producer and d.producer.line, d.line) for d in iga_deps.lint(case.kernel)]
    case.assign()


@pytest.mark.parametrize("name", ["dpas_type_pair", "flat_region"])
def test_what_the_hardware_cannot_do_is_refused(name):
    with pytest.raises(IgaDepsError) as caught:
        Case(name)
    assert caught.value.place


@pytest.mark.parametrize(
    ("name", "consumers"),
    [("contradictory_length", ["r12:f", "r22:f", "r5:f"]), ("transposed_narrow_load", ["r11:d"])],
)
def test_a_message_that_contradicts_itself_is_refused_or_at_its_longest(name, consumers):
    try:
        case = Case(name)
    except IgaDepsError as error:
        assert error.place
    else:
        assert case.flagged("error") | case.flagged("warning") >= set(map(case.line_of, consumers))


@pytest.mark.parametrize("name", ["ip_jump", "ip_loop", "ip_relative_call"])
def test_arithmetic_on_ip_still_leads_to_the_same_instruction(name, iga64):
    case = Case(name)
    platform = case.kernel.platform.name
    given = assemble(iga64, platform, case.text)
    for result in (assign(case.kernel), iga_deps.strip(case.kernel), iga_deps.fix(case.kernel)):
        assert_same_program(given, assemble(iga64, platform, result.data))


def test_a_loop_through_ip_is_followed():
    case = Case("ip_loop")
    assert case.flagged("error") == {case.line_of("r22:f")}


def test_a_jump_to_cases_of_a_fixed_size_is_refused():
    case = Case("jump_table")
    with pytest.raises(IgaDepsError, match="cannot move"):
        iga_deps.assign(case.kernel)


def test_a_label_as_an_operand(iga64):
    case = Case("label_as_operand")
    for line in ["brc (1) r20.0 null", "(W) jmpi 16+16", "sync.allwr -1"]:
        assert len(iga_deps.parse(f"{line}\nnop\nnop", "xehpc")) == 3
    assert len(iga64.assemble("xehpc", case.text)) == 16 * len(case.kernel)


@pytest.mark.parametrize("name", ["keep_leaves_hazard", "keep_leaves_open_macro"])
def test_keep_is_strict_or_refuses(name):
    try:
        assign(Case(name).kernel, keep=True)
    except IgaDepsError as error:
        assert "{Atomic}" in error.message


def test_keep_twice():
    kept = assign(Case("keep_twice").kernel, keep=True)
    assert iga_deps.assign(kept.kernel, keep=True).text == kept.text


def test_pvc_means_one_platform(cli):
    case = Case("platform_line_pvc")
    assert case.kernel.platform.name == "xehpc"
    outcome = cli("assign", "-p", "pvc", write("k.asm", case.text))
    assert outcome.status == 0 and "{I@1}" in outcome.out


@pytest.mark.parametrize("name", ["queue_cover_other_register", "queue_cover_after_goto"])
def test_a_source_is_overwritten_only_after_a_wait_for_its_own_send(name):
    case = Case(name)
    case.assign()
    assert f"${case.step_of('r20:1').swsb.token}.src" in waits(case.step_of("r20.0<1>:d"))


def test_a_later_send_does_not_stand_in_for_dummies():
    case = Case("early_src_later_send_only")
    case.assign()
    assert waits(case.step_of("r10.0<1>:q")) == {"$0.src", "I@1"}
    assert case.result.text.count("iga-deps: dummy") == 1


@pytest.mark.parametrize(
    ("name", "point"),
    [("order_before_unseen_call", "calla"), ("slm_store_before_fence", "send.slm")],
)
def test_a_store_is_complete_before_what_may_depend_on_it(name, point):
    case = Case(name)
    case.assign()
    stored, later = case.step_of("store.slm"), case.step_of(point)
    assert result_of(stored) in waits(later) or str(later.swsb) == str(stored.swsb)


def test_move_keeps_the_order_that_fresh_drops():
    case = Case("fresh_drops_order")
    case.assign(move=True)
    assert result_of(case.step_of("r8:1")) in waits(case.step_of("r9:1"))
    assert case.result.moved == ["cross_thread_prolog"] and case.result.notes == []
    case.assign(fresh=True)
    assert not waits(case.step_of("r9:1"))
    (note,) = case.result.notes
    assert "dropped 1 written order," in note and f"line {case.line_of('r9:1')}" in note


def test_a_sync_for_a_join_stands_above_its_label():
    case = Case("sync_between_label_and_join")
    case.assign(fragment=True)
    assert re.search(r"sync\.allwr.*\nJ:\n\s*join", case.result.text)
