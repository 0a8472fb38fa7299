"""Whatever counts bytes follows the instruction that it means, or the edit is refused."""

from random import Random

import pytest

import iga_deps
from assembled import assemble, assert_same_program
from iga_deps import IgaDepsError
from iga_deps.api.assigning import Assignment
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel import linking
from iga_deps.kernel.branch_inputs import watched_dwords
from iga_deps.kernel.edits import Edits, unchanged_steps
from support import END, assign, load, parse, store

NEEDS_A_SYNC = f"{load(20)}\n{load(21)}\n{load(22)}\nadd3 (16) r9:d r20:d r21:d r22:d"


def padded(kernel, *indices):
    """The edits that put a `sync.nop` before some instructions."""
    steps = unchanged_steps(kernel)
    for index in indices:
        steps[index].before = (sync_nop(NO_SWSB),)
    return Edits(kernel, steps)


@pytest.mark.parametrize(
    ("text", "place", "old", "new"),
    [
        ("(W) jmpi {}\nnop\nnop", 1, 32, 48),
        ("(W) jmpi {}\nnop\nnop", 2, 32, 32),  # A branch lands on what is inserted at its target.
        ("nop\nnop\n(W&f0.0) jmpi {}", 2, -32, -48),
        ("nop\nnop\n(W&f0.0) jmpi {}", 0, -32, -48),
        ("nop\ncalla (1) r9.0 {}\nnop", 0, 32, 48),
        ("(W) add (1) ip:d ip:d {}:d\nnop\nnop", 1, 32, 48),
        ("nop\n(W&f0.0) add (1) ip:d ip:d {}:d", 1, -16, -32),
        # A call counts from its own first byte, so here what is inserted before it is spanned.
        (
            "(W) add (1) r6:d -ip:d r3:d\n(W) add (1) r6:d r6:d {}:d\ncall (8) r9.0 r6.0",
            2,
            -32,
            -48,
        ),
        (
            "(W) add (1) r6:d -ip:d r3:d\n(W) add (1) r6:d r6:d {}:d\ncall (8) r9.0 r6.0",
            0,
            -32,
            -32,
        ),
        ("(W) call (1) r6.0 L\nL:\n(W) add (1) r6:d r6:d {}:d\n(W) ret (1) r6.0\nnop", 1, 32, 48),
        ("(W) call (1) r6.0 L\nL:\n(W) add (1) r6:d r6:d {}:d\n(W) ret (1) r6.0\nnop", 2, 32, 48),
    ],
)
def test_a_constant_follows_its_target(text, place, old, new):
    kernel = parse(text.format(old), "xelp")
    result = Assignment(padded(kernel, place))
    rewritten = [str(each) for each in result.kernel.instructions if not each.only_waits()]
    assert rewritten == [str(each).replace(str(old), str(new)) for each in kernel.instructions]
    assert iga_deps.strip(result.kernel).text.split() == text.format(old).split()


def test_two_calls_through_pointers_overlap_and_cross_a_label(iga64):
    text = """
        (W) add (1) r6.0:d -ip:d r4.0:d {@1}
        (W) add (1) r62.0:d r6.0:d -144:d {@1}
        (W) add (1) r6.0:d -ip:d r3.0:d {@1}
        (W) add (1) r6.0:d r6.0:d -64:d {@1}
        (W&f0.0) jmpi other {@1}
        sync.allwr null
        call (8) r127.0 r6.0 {@1}
        other:
        sync.allrd null
        sync.allwr null
        call (8) r127.0 r62.0 {@1}
    """
    kernel = parse(text, "xelp")
    for result in (assign(kernel), iga_deps.strip(kernel)):
        assert len(result.kernel) < len(kernel)
        assert_same_program(assemble(iga64, "xelp", text), assemble(iga64, "xelp", result.data))


TABLE = """\
(W) shl (1) r3.0:d r2.0:d 4:w
(W) add (1) r3.0:d r3.0:d 16:w
(W) jmpi r3.0
(W) jmpi first
(W) jmpi second
first:
{}
second:
"""


def test_a_jump_table_stays_whole_and_its_cases_may_grow(iga64):
    text = TABLE.format(NEEDS_A_SYNC) + END
    result = assign(parse(text))
    assert len(result.kernel) > len(parse(text))
    assert_same_program(assemble(iga64, "xehpc", text), assemble(iga64, "xehpc", result.data))


@pytest.mark.parametrize(("place", "fits"), [(2, True), (3, False), (4, False), (5, True)])
def test_nothing_goes_into_a_jump_table(place, fits):
    kernel = parse(TABLE.format("nop"))
    if fits:
        assert padded(kernel, place).instruction_count() == len(kernel) + 1
    else:
        with pytest.raises(IgaDepsError, match=r"3:1: this jmpi jumps into a table"):
            padded(kernel, place)


@pytest.mark.parametrize(
    "branch",
    [
        "(W) jmpi r3.0",
        "(W) mov (1) r3.0:d 48:d\n(W) call (1) r9.0 r3.0",
        "(W) xor (1) r3.0:d ip:d r2.0:d",
    ],
)
def test_code_that_may_be_reached_anywhere_does_not_move(branch):
    with pytest.raises(IgaDepsError, match="cannot move") as caught:
        iga_deps.assign(parse(f"{branch}\n{NEEDS_A_SYNC}\n{END}"))
    assert caught.value.place


def test_a_sync_of_the_input_is_room_for_a_wait_where_nothing_may_move():
    loads, _, consumer = NEEDS_A_SYNC.rpartition("\n")
    kernel = parse(f"(W) jmpi r3.0\n{loads}\nsync.nop null\nsync.nop null\n{consumer}\n{END}")
    assert assign(kernel).kernel.offsets() == kernel.offsets()
    assert iga_deps.strip(assign(kernel).kernel).kernel.offsets() == kernel.offsets()


def test_a_jump_that_is_said_to_leave_fixes_nothing():
    kernel = parse(f"(W&f0.0) jmpi r3.0 // iga-deps: external\n{NEEDS_A_SYNC}\n{END}")
    assert len(assign(kernel).kernel) == len(kernel) + 1


def test_edits_compose_as_if_they_were_applied_in_turn():
    kernel = parse("(W) jmpi 48\nnop\nnop\nnop")
    first = padded(kernel, 1)
    second = padded(Assignment(first).kernel, 1, 3)
    assert Assignment(first.then(second)).text == Assignment(second).text
    assert "jmpi 96" in Assignment(second).text


def test_a_recorded_offset_is_kept_by_padding():
    waits = "sync.nop null {A@1}\n" * 2
    kernel = parse(f"nop\n{waits}mov (1) r5:ud 0:ud // R_SYM_ADDR_32: table\n{END}")
    result = assign(kernel)
    assert result.moved == [] and result.kernel.offsets()[result.kernel.anchors[0].index] == 48
    assert assign(kernel, fresh=True).moved == ["R_SYM_ADDR_32: table"]


def test_mesas_relocation_stays_in_place():
    kernel = parse(f"nop\nsync.nop null {{A@1}}\n(W) mov (1) a0.1:ud 0x4A7CC037:ud\n{END}", "xe2")
    output = assign(kernel).kernel
    assert output.instructions[output.index_at(32)].is_relocated


@pytest.mark.parametrize("before", range(5))
@pytest.mark.parametrize("src0", ["r40", "null"])
def test_a_dummy_dpas_shares_a_cache_line_with_the_member_that_reads_it(before, src0):
    dummy = "dpas.8x8 (8) r40:f null:f r40:bf r40.0:bf"
    member = f"dpas.8x8 (8) r40:f {src0}:f r20:bf r10.0:bf"
    output = assign(parse("nop\n" * before + f"{dummy}\n{member}", "xehpg")).kernel
    index = next(n for n, each in enumerate(output.instructions) if each.operation.repeat)
    assert output.offsets()[index] == (64 if (before, src0) == (3, "r40") else 16 * before)


READ_IP = "(W) mov (1) r10:ud ip:ud"
JUMP = "(W) add (1) ip:ud r10:ud {}:ud"


@pytest.mark.parametrize(
    ("text", "place", "old", "new"),
    [
        # The use of the address stands above its read, far below it, or behind a label.
        (f"(W) jmpi B\nA:\n{JUMP}\nB:\n{READ_IP}\n(W) jmpi A\nnop", 3, 32, 48),
        (f"{READ_IP}\n" + "nop\n" * 300 + f"{JUMP}\nnop", 9, 4832, 4848),
        (f"{READ_IP}\n(W&f0.0) jmpi L\nnop\nL:\n{JUMP}\nnop", 2, 64, 80),
        (f"(W) mov (1) r9:ud ip:ud\n(W) mov (2) r10:ud r9.0<1;1,0>:ud\n{JUMP}\nnop", 1, 48, 64),
        # A subroutine with two callers returns through a register.
        (
            "(W) add (1) r9:ud ip:ud {}:ud\n(W) jmpi F\n(W) add (1) r9:ud ip:ud 0x20:ud\n"
            f"(W) jmpi F\n{END}F:\n(W) mov (1) ip:ud r9:ud",
            1,
            32,
            48,
        ),
    ],
    ids=["above", "far", "label", "copy", "callers"],
)
def test_an_address_is_followed_along_every_path(text, place, old, new):
    result = Assignment(padded(parse(text.replace("{}", str(old))), place))
    assert result.text.replace(f"{sync_nop(NO_SWSB)} // wait\n", "") == text.replace("{}", str(new))


LESS_IP = "(W) add (1) r6:d -ip:d r3:d"
CALL = "call (8) r9.0 r6.0"


@pytest.mark.parametrize(
    "text",
    [
        f"{READ_IP}\n(W&f0.0) jmpi L\n(W) mov (1) r10:ud r11:ud\nL:\n{JUMP.format(64)}",
        f"{READ_IP}\n(W&f0.0) mov (1) r10:ud r11:ud\n{JUMP.format(48)}",
        f"{READ_IP}\n(W&f0.0.any) add (1) r10:ud r10:ud 48:ud\n(W) mov (1) ip:ud r10:ud",
        f"{READ_IP}\nmov (1) r10:ud r11:ud\n{JUMP.format(48)}",
        f"{READ_IP}\n(W) mov (1) r[a0.0]:ud r11:ud\n{JUMP.format(48)}",
        f"{READ_IP}\n(W&f0.0) jmpi L\n{READ_IP}\nL:\n{JUMP.format(64)}",
        f"{READ_IP}\n{store(10)}\n{load(10)}\n{JUMP.format(64)}",
        f"{READ_IP}\nL:\n(W) add (1) r10:ud r10:ud 16:ud\n(W&f0.0) jmpi L\n(W) ret (1) r10.0",
        f"(W) mov (1) r6:d 48:d\n(W&f0.0) jmpi L\nL:\n{CALL}",
        f"(W) mov (1) r5:d 48:d\n(W) mov (1) r6:d r5:d\n{CALL}",
        f"(W) mov (1) r6:d 48:d\ncall (8) r8.0 F\n{CALL}\nF:\nret (8) r8.0",
        f"(W) mov (1) r6:d 48:d\ncall (8) r8.0 F\n{END}F:\n{CALL}\nret (8) r8.0",
        f"{LESS_IP}\n{CALL}",
        f"{LESS_IP}\n(W) add (1) r6:d r6:d -32:d\n{CALL}\n{CALL}",
        "(W) add (1) r9:d r9:d 16:d\n(W&f0.0) jmpi L\nL:\n(W) ret (1) r9.0",
        "(W) mov (1) r3:d 64:d\n(W&f0.0) jmpi L\nL:\n(W) jmpi r3.0\n(W) jmpi L\n(W) jmpi L",
    ],
)
def test_what_is_not_proved_keeps_all_code_in_place(text):
    kernel = parse(f"{text}\nnop\nnop")
    with pytest.raises(IgaDepsError, match="cannot move"):
        padded(kernel, len(kernel) - 1)


def test_one_callers_counter_is_not_anothers_return_address():
    kernel = parse(f"""
        call (8) r4.4 outer
        (W) add (1) r4.4:d r2:d 1:w
        call (8) r4.8 inner
        {END}
        outer:
        call (8) r4.8 inner
        ret (8) r4.4
        inner:
        ret (8) r4.8
    """)
    assert kernel.references.fixed == []


def test_a_predicated_call_still_writes_the_slot_that_its_callee_returns_by():
    text = f"(W) add (1) r9:d r2:d 1:w\n(f0.0) call (8) r9.0 F\n{END}F:\nret (8) r9.0"
    assert parse(text).references.fixed == []


def test_data_in_a_return_slot_is_not_followed():
    kernel = parse(f"""
        (W) mov (1) r9:d 48:d
        (W) add (1) r8:d r9:d 1:w
        call (8) r8.0 F
        (W) mov (1) r8:d r9:d
        {END}
        F:
        (W) mov (1) r7:d r8:d
        (W) mov (1) r8:d r7:d
        ret (8) r8.0
    """)
    assert watched_dwords(kernel.graph(), kernel.target, [len(kernel) - 1]) == set()


def drawn_branches(random):
    """A few constants, copies and branches on three registers, with two subroutines."""
    lines = [
        "(W) mov (1) r{a}:d 48:d",
        "(W) add (1) r{a}:d r{b}:d 16:d",
        "(W) mov (1) r{a}:d r{b}:d",
        "(W&f0.0) mov (1) r{a}:d r{b}:d",
        "(W) mov (1) r{a}:d r20:d",
        load("{a}"),
        "(W&f0.0) jmpi {part}_middle",
        "call (8) r{a}.0 {callee}",
        "(f0.0) call (8) r{a}.0 {callee}",
        "call (8) r{a}.0 r{b}.0",
    ]

    def some(part):
        for line in random.choices(lines, k=random.randrange(3)):
            a, b = random.choices((6, 7, 8), k=2)
            yield line.format(a=a, b=b, part=part, callee=random.choice("FG"))

    text = []
    for part, end in (("main", END), ("F", "ret (8) r6.0"), ("G", "ret (8) r7.0")):
        text += [f"{part}:", *some(part), f"{part}_middle:", *some(part), end]
    return "\n".join(text)


@pytest.mark.interpreted
def test_no_dword_that_matters_goes_unwatched(monkeypatch):
    texts = [drawn_branches(Random(seed)) for seed in range(300)]
    found = [bool(parse(text).references.fixed) for text in texts]
    monkeypatch.setattr(linking, "watched_dwords", lambda *_: set(range(512)))
    assert found == [bool(parse(text).references.fixed) for text in texts]
    assert set(found) == {False, True}


NOTED_SUM = f"{LESS_IP}\n(W) add (1) r6:d r6:d {{}}:d // iga-deps: reaches L\n"


def test_a_note_outranks_an_outdated_constant():
    assert "-48:d" in iga_deps.strip(parse(f"{NOTED_SUM.format(-32)}nop\nL:\n{CALL}")).text


def test_a_copied_note_is_not_trusted():
    original = f"{NOTED_SUM.format(-32)}L:\n{CALL}\n"
    unrolled = f"{original}{NOTED_SUM.format(-32)}{CALL}\n"
    assert iga_deps.strip(parse(unrolled)).text == unrolled
    with pytest.raises(IgaDepsError, match=r"6:1: the note names the call at `L`, but another"):
        parse(f"{original}{NOTED_SUM.format(-32)}nop\n{CALL}\n")
    jump = "(W) add (1) ip:d ip:d 16:d // iga-deps: reaches L\n"
    with pytest.raises(IgaDepsError, match=r"3:1: .* give it a label of its own"):
        parse(f"{jump}L:\n{jump}nop")
