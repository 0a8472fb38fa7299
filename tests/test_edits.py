"""Instructions can be replaced and moved, and whatever a writer writes is the edited kernel."""

import ctypes.util
import os
from itertools import pairwise
from random import Random

import pytest

import iga_deps
from iga_deps import IgaDepsError, KernelBuilder, Program
from iga_deps.api.assigning import Assignment
from iga_deps.assigner.padding import aligned
from iga_deps.binary.library import VARIABLE
from iga_deps.isa.instruction import COMPACTED, NO_MASK, Condition, Options
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import BANKS, Immediate, Label, Register
from iga_deps.isa.swsb import NO_SWSB, Swsb
from iga_deps.isa.syncs import sync_nop
from iga_deps.isa.types import F
from iga_deps.kernel.edits import Edits, rearranged, reordering, unchanged_steps
from iga_deps.kernel.offsets import own
from iga_deps.reports.statements import source_lines
from iga_deps.text.output import edited_kernel
from iga_deps.text.replacements import written_text
from support import END, bundled, load, parse, write
from zebins import FILES

needs_libiga = pytest.mark.skipif(
    not (os.environ.get(VARIABLE) or ctypes.util.find_library("iga64")), reason="needs libiga64"
)

A, B, C = (f"mov (8|M0) r{number}:f 1.0:f" for number in (1, 2, 3))
SYNC = sync_nop(Swsb.parse("@1"))
OTHER_FLAG = Condition("lt", Register(BANKS["f"], 1, 0))


def facts(kernel):
    """All that a kernel says, apart from its text."""
    anchors = [(each.name, each.index, each.is_entry) for each in kernel.anchors]
    jumps = [(each.index, each.jip, each.uip) for each in kernel.jumps]
    return kernel.instructions, kernel.labels, anchors, jumps


def written(edits):
    """The text of the edits, which has to parse to the edited kernel."""
    result = Assignment(edits)
    parsed = iga_deps.parse(result.data, edits.kernel.platform)
    assert facts(parsed) == facts(result.kernel), result.text
    spans = [
        [(x.start, x.body_end, x.end) for x in k.instructions] for k in (parsed, result.kernel)
    ]
    assert spans[0] == spans[1]
    return result.text


def test_equality_ignores_the_place_and_the_spelling_of_constants():
    text = "mov (8) r1:d 16:d {@1}\nmov (8|M0) r1:d 0x10:d {@1}\nmov (8) r1:d 16:d {@2}"
    first, second, third = parse(text).instructions
    assert first == second != third and hash(first) == hash(second)
    assert first != first.with_notes(keep=True) and first != first.replace(is_relocated=True)
    assert first.replace(size=4).with_notes(tag=1).identity() == first.identity()
    assert first.identity() != second.identity()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"condition": OTHER_FLAG}, "cmp (8|M0) (lt)f1.0 null:d r2:d 3:d {I@1}"),
        ({"offset": 8}, "cmp (8|M8) (eq)f0.0 null:d r2:d 3:d {I@1}"),
        ({"size": 4}, "cmp (4|M0) (eq)f0.0 null:d r2:d 3:d {I@1}"),
        ({"guard": NO_MASK}, "(W) cmp (8|M0) (eq)f0.0 null:d r2:d 3:d {I@1}"),
        ({"options": Options(("Compacted",))}, "cmp (8) (eq)f0.0 null:d r2:d 3:d {Compacted}"),
    ],
)
def test_the_text_shows_every_changed_part(change, expected):
    kernel = parse("cmp (8) (eq)f0.0 null:d r2:d 3:d {I@1} // why")
    assert written(rearranged(kernel, [kernel.instructions[0].replace(**change)])) == (
        f"{expected} // why"
    )


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        (f"L:\n{A} // one\n// two\n{B}\n", [1, 0], f"L:\n// two\n{B}\n{A} // one\n"),
        (f"// title\n{A}\n{B}", [1, 0], f"// title\n{B}\n{A}\n"),
        (f"{A}\r\n{B}\r\n", [1, 0], f"{B}\r\n{A}\r\n"),
        (f"{A}\n{B} // gone\n{C}\n", [2, 0], f"{C}\n{A}\n"),
        (
            f"{A} // R_SYM_ADDR_32: x\n{B} // iga-deps: memory a\n",
            [1, 0],
            f"{B} // iga-deps: memory a\n{A} // R_SYM_ADDR_32: x\n",
        ),
        (
            f"L: (W) {A}; {B} // iga-deps: keep\n",
            [1, 0],
            f"L: \n{B} // iga-deps: keep\n(W) {A}; // iga-deps: keep\n",
        ),
        (
            f"L:\n// Line 4: x\n{A}\n{B}\n// Line 5: y\n{C}\n",
            [0, 2, 1],
            f"L:\n// Line 4: x\n{A}\n// Line 5: y\n{C}\n// Line 4: x\n{B}\n",
        ),
        (
            f"nop\n// cross_thread_prolog:\n{A}\n{B}\n",
            [0, 2, 1],
            f"nop\n// cross_thread_prolog:\n{B}\n{A}\n",
        ),
    ],
)
def test_what_hangs_on_an_instruction_goes_with_it(text, order, expected):
    assert written(reordering(iga_deps.parse(text, "xehpc"), order)) == expected


def test_moved_lines_keep_their_numbers_under_line_markers():
    kernel = parse(f'# 10 "a.asm"\n{A}\n{B}\n# 7 "b.h"\n{C}\nnop\n')
    moved = edited_kernel(reordering(kernel, [2, 0, 1, 3]))
    places = [(moved.file(index), moved.line(index)) for index in range(4)]
    assert places == [("b.h", 7), ("a.asm", 10), ("a.asm", 11), ("b.h", 8)]


def test_a_distance_follows_the_read_of_ip_that_it_counts_from():
    text = "(W) add (1) r6:d -ip:d r3:d\n(W) add (1) r6:d r6:d -48:d\nnop\ncall (8) r9.0 r6.0"
    assert "r6:d -32:d" in written(reordering(parse(text, "xelp"), [2, 0, 1, 3]))


def test_a_builders_tags_and_orders_follow_a_move():
    builder = KernelBuilder("xehpc")
    registers = [Register(BANKS["r"], n, 0, F) for n in range(3)]
    first = builder.emit("mov", 8, registers[1], registers[0])
    builder.emit("mov", 8, registers[2], registers[0], tag="second")
    builder.wait(first)
    builder.emit("nop", tag="last")
    result = Assignment(reordering(builder.build(), [1, 0, 2]))
    assert [(step.index, step.tag) for step in result.steps] == [
        (1, "second"),
        (0, None),
        (2, "last"),
    ]
    assert result.kernel.instructions[2].notes.after == [1]


@pytest.mark.parametrize(
    ("text", "order", "message"),
    [
        (f"{A}\nL:\n{B}", [1, 0], "cannot move across"),
        (f"{A}\n(W&f0.0) jmpi L\nL:", [1, 0], "cannot move across"),
        (f"{A}\n// cross_thread_prolog:\n{B}", [1, 0], "cannot move across"),
        (f"{A}\n{B}", [0, 0], "two steps"),
        (f"{A}\n.default_execution_size(8)\nmov r2:f 1.0:f", [1, 0], "across the directive"),
        (f"(W) jmpi r3.0\n{A}\n{B}", [0, 2, 1], "cannot move, but"),
    ],
)
def test_moves_that_are_refused(text, order, message):
    with pytest.raises((ValueError, IgaDepsError), match=message):
        written(reordering(parse(text), order))


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, {"dst": Register(BANKS["r"], 200, 0, F)}, "past the last register"),
        (0, {"is_relocated": True}, "what the comments say"),
        (1, {"sources": (Label("M"),)}, "where code leads"),
    ],
)
def test_replacements_that_are_refused(index, change, message):
    kernel = parse(f"L:\n{A}\n(W) jmpi L\nM:")
    instructions = list(kernel.instructions)
    instructions[index] = instructions[index].replace(**change)
    with pytest.raises((ValueError, IgaDepsError), match=message):
        written(rearranged(kernel, instructions))


def test_a_file_with_macros_is_not_reordered_in_place(tmp_path):
    path = write(tmp_path / "k.asm", f"#define FIRST {A}\nFIRST\n{B}\n")
    edits = reordering(iga_deps.load(path, platform="xehpc", cpp=True)[0], [1, 0])
    assert [line for line in written(edits).splitlines() if line.startswith("mov")] == [B, A]
    with pytest.raises(IgaDepsError, match="write the expanded text to another"):
        written_text(edits)


def test_making_edits_changes_nothing_that_it_is_given():
    kernel = parse("(W) jmpi 32\nnop\nnop")
    steps = unchanged_steps(kernel)
    steps[1].before = (SYNC,)
    given = list(steps)
    assert "jmpi 48" in written(Edits(kernel, steps))
    assert steps == given and steps[0].instruction is kernel.instructions[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{A} // a\nL:\nnop\n", f"{A} // a\n{SYNC} // wait\nL:\n{SYNC} // wait\nnop\n"),
        (f"{A}; L:\nnop\n", f"{A}; {SYNC}; L:\n{SYNC} // wait\nnop\n"),
    ],
)
def test_code_can_be_inserted_ahead_of_a_label(text, expected):
    kernel = parse(text)
    steps = unchanged_steps(kernel)
    steps[1].before, steps[1].before_label = (SYNC, SYNC), 1
    edits = Edits(kernel, steps)
    assert written(edits) == expected and Assignment(edits).labels == {"L": 32}


def test_a_renamed_register_survives_composition():
    kernel = parse(f"{load(3)}\nmov (8) r5:d r3:d\n{END}")
    send, mov, *rest = kernel.instructions
    r9 = Register(BANKS["r"], 9, type=mov.dst.type)
    renamed = [send.replace(dst=Register(BANKS["r"], 9)), mov.replace(sources=(r9,)), *rest]
    first = rearranged(kernel, renamed)
    assert "r5:d r9:d {$0.dst}" in written(first.then(iga_deps.assign(edited_kernel(first)).edits))


def changed(random, instruction):
    is_fixed = instruction.names_code or instruction.is_relocated or instruction.has(COMPACTED)
    if instruction.operation.form is not Form.ALU or is_fixed:
        return instruction
    *others, last = instruction.sources
    if isinstance(last, Immediate) and isinstance(last.value, int) and random.random() < 0.5:
        return instruction.replace(sources=(*others, Immediate(0x20, last.type)))
    return instruction.replace(guard=NO_MASK) if instruction.guard.flag is None else instruction


def drawn_edits(random, kernel):
    """Shuffles within the boundaries, and replaces, annotates, inserts and removes."""
    starts = sorted(kernel.boundaries() | {0, len(kernel)})
    distances = kernel.references.displacements
    order = []
    for start, end in pairwise(starts):
        block = list(range(start, end))
        # A shuffle ignores dependencies, and would make nonsense of arithmetic on `ip`.
        if random.random() < 0.5 and not any(x.index in block for x in distances):
            random.shuffle(block)
        order += block
    instructions = [kernel.instructions[index] for index in order]
    instructions = [changed(random, x) if random.random() < 0.1 else x for x in instructions]
    steps = rearranged(kernel, instructions).steps
    for step in steps:
        if random.random() < 0.2 and step.instruction.operation.form is Form.ALU:
            step.swsb = random.choice([NO_SWSB, Swsb.parse("@2")])
        if random.random() < 0.1:
            step.before = (SYNC,) * random.randint(1, 2)
            step.before_label = random.randrange(2) if step is not steps[0] else 0
    return steps


def governing_lines(kernel):
    """The compiler's source line of each instruction, by its identity."""
    lines, found, line = source_lines(kernel), {}, None
    for index, instruction in enumerate(kernel.instructions):
        line = found[instruction.identity()] = lines.get(index, line)
    return found


@pytest.mark.parametrize("name", sorted(bundled()))
def test_written_text_parses_to_the_edited_kernel(name):
    random = Random(name)
    kernel = iga_deps.parse(bundled()[name])
    steps = drawn_edits(random, kernel)
    first = Edits(
        kernel, [x for x in steps if not x.instruction.only_waits() or random.randrange(2)]
    )
    written(first)
    between = edited_kernel(first)
    lines = governing_lines(between)
    assert all(lines.get(x, line) == line for x, line in governing_lines(kernel).items() if line)
    second = Edits(between, drawn_edits(random, between))
    written(second)
    written(first.then(second))
    assert facts(edited_kernel(first.then(second))) == facts(edited_kernel(second))


def code_facts(kernel):
    """What machine code keeps. A listing names its labels after their offsets."""
    instructions, _, anchors, jumps = facts(kernel)
    bare = [
        each.replace(notes=None, sources=() if each.operation.form is Form.BRANCH else each.sources)
        for each in instructions
    ]
    return bare, anchors, jumps


@needs_libiga
@pytest.mark.parametrize("name", ["xelp-pointers", "xehpg-debug", "xehpc-stack", "xe3-stack"])
def test_a_written_container_loads_as_the_edited_kernel(name, tmp_path):
    random = Random(name)
    program = Program.load(write(tmp_path / "given", FILES[f"{name}.zebin"]))
    drawn = [Edits(kernel, drawn_edits(random, kernel)) for kernel in program.kernels]
    edits = [aligned(each) for each in drawn]
    assert any(each.reorders for each in edits)
    output = Program.load(write(tmp_path / "output", program.rewritten(edits).data))
    for each, loaded in zip(edits, output.kernels, strict=True):
        assert code_facts(loaded) == code_facts(edited_kernel(each))
        lines = governing_lines(each.kernel)
        by_place = list(governing_lines(loaded).values())
        for step in each.steps:
            assert (
                by_place[each.layout.places[own(step.index)]] == lines[step.instruction.identity()]
            )


@pytest.mark.parametrize("seed", range(5))
def test_a_builders_text_and_steps_give_the_edited_kernel(seed):
    random = Random(seed)
    builder = KernelBuilder("xe2")
    for number in range(30):
        if number % 10 == 0:
            builder.label(f"L{number}")
        register = Register(BANKS["r"], 1 + number, 0, F)
        builder.emit("mov", 8, register, Immediate(1.5, F), keep=number % 7 == 0)
    builder.emit("jmpi", 1, "L10")
    kernel = builder.build()
    edits = Edits(kernel, drawn_edits(random, kernel))
    written(edits)
    emitted = [each for step in edits.steps for each in (*step.before, step.emitted())]
    assert emitted == edited_kernel(edits).instructions
