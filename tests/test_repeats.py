"""An instruction that repeats an earlier one shares its work, and nothing else."""

import pytest

import iga_deps
from iga_deps import IgaDepsError
from iga_deps.deps.ops import OpBuilder
from iga_deps.kernel.repeats import Repeats
from strategies import PLATFORMS, seeded_kernel
from support import load, parse

# Repeats are not looked for in the last few lines of a text.
TAIL = "// the end\n" * 20
MOV = "mov (8) r1:d r2:d"


def second_of(first, second, platform="xehpc"):
    return parse(f"{first}\n{second}\n{TAIL}", platform).instructions[-1]


def test_a_repeat_shares_its_operands_and_has_its_own_annotation():
    first, second = parse(f"{MOV} {{I@1}}\n{MOV}    {{$2.dst}}\n{TAIL}").instructions
    assert second.sources is first.sources
    assert (str(first.swsb), str(second.swsb)) == ("I@1", "$2.dst")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (f"{MOV} {{I@1}}", MOV),
        (MOV, f"{MOV} {{Compacted}}"),
        (MOV, f"{MOV} /* a comment */ {{I@1}}"),
        (MOV, f"{MOV}\n{{I@1}}"),
        (MOV, f"{MOV}f"),
        ("sync.allwr 8", "sync.allwr 8/2"),
        ("sync.allwr 8", "sync.allwr 8 /* a comment */ + 2"),
        (load(9), f"{load(9)} {{EOT}}"),
    ],
)
def test_a_line_that_begins_alike_means_what_it_does_alone(first, second):
    def outcome(before):
        try:
            return str(second_of(before, second))
        except IgaDepsError as error:
            return error.message

    assert outcome(first) == outcome("nop")


def test_a_directive_changes_what_the_same_text_means():
    move = "mov r1:d r2:d"
    assert second_of(f".default_execution_size(8)\n{move}", move).size == 8
    assert (
        second_of(f".default_execution_size(8)\n{move}\n.default_execution_size(4)", move).size == 4
    )


def test_a_note_belongs_to_one_line():
    move = "mov (8) r1:d r[a0.0]<1;1,0>:d"
    assert second_of(f"{move} // iga-deps: reads r8-r9", move).notes is None


def test_an_option_that_changes_the_footprint_is_not_shared():
    add = "add (8) r1:d r2:d r3:d"
    kernel = parse(f"{add}\n{add} {{AccWrEn}}\n{add}\n{TAIL}", "xelp")
    plain, accumulating, again = OpBuilder(kernel.target, True).build_all(kernel.instructions)
    assert plain.writes == again.writes != accumulating.writes


@pytest.mark.parametrize("platform", PLATFORMS)
def test_repeated_ops_equal_those_built_alone(platform):
    def parts(op):
        return op.pipe, op.other_pipe, op.kind, op.reads, op.writes, op.rewrites

    kernel = iga_deps.parse(seeded_kernel(1, platform))
    builder, twice = OpBuilder(kernel.target, True), kernel.instructions * 2
    assert [parts(op) for op in builder.build_all(twice)] == [
        parts(builder.build(each)) for each in twice
    ]


def test_the_table_gives_the_latest_index_of_a_hash():
    repeats, key = Repeats(4), 5 << 58
    assert [repeats.earlier(key, index) for index in (3, 7, 9)] == [-1, 3, 7]
    assert repeats.earlier(key + (1 << 40), 10) == -1
