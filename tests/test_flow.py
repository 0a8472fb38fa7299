"""The call graph, the loop forest, and the finder of last writers."""

import pytest

import iga_deps
from iga_deps.deps.depset import depset_of
from iga_deps.deps.ordering.last_writers import LastWriters
from iga_deps.kernel.flow.calls import CallGraph
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.loops import find_loops, innermost_loops

END = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}"
BACK = "(f0.0) jmpi"


def graph_of(text):
    kernel = iga_deps.parse(text.replace("; ", "\n"), "xe2")
    return FlowGraph(kernel.instructions, kernel.jumps)


# The start, the end and the depth of each loop.
@pytest.mark.parametrize(
    ("text", "loops"),
    [
        (f"nop; a:; nop; {BACK} a; nop", [(1, 3, 1)]),
        (f"a:; nop; {BACK} a; nop; {BACK} a", [(0, 4, 1)]),
        (f"a:; nop; b:; {BACK} b; c:; {BACK} c; {BACK} a", [(0, 4, 1), (1, 2, 2), (2, 3, 2)]),
        (f"a:; nop; b:; nop; {BACK} a; {BACK} b", [(0, 3, 1), (1, 4, 1)]),  # they overlap
        (f"jmpi test; body:; nop; test:; {BACK} body", [(1, 3, 1)]),
        ("a:; (f0.0) break (16) w w; w:; while (16) a", [(0, 2, 1)]),
        (f"{BACK} cold; on:; nop; {END}; cold:; jmpi on", []),
        (f"a:; {BACK} cold; on:; {BACK} a; {END}; cold:; jmpi on", [(0, 2, 1)]),
        # The first loop leads to the cold code, but the target of the cold code does not.
        (f"a:; {BACK} cold; {BACK} a; on:; {END}; cold:; jmpi on", [(0, 2, 1)]),
    ],
)
def test_loops(text, loops):
    assert [(each.start, each.end, each.depth) for each in find_loops(graph_of(text))] == loops


def test_a_nest_may_be_as_deep_as_the_kernel_is_long():
    heads = "".join(f"l{n}:; nop; " for n in range(100))
    loops = find_loops(graph_of(heads + "; ".join(f"{BACK} l{99 - n}" for n in range(100))))
    assert [each.depth for each in loops] == list(range(1, 101))
    assert [each for each in loops if each.is_innermost] == loops[-1:]


def test_the_innermost_loop_of_each_instruction():
    loops = find_loops(graph_of(f"nop; a:; nop; b:; {BACK} b; {BACK} a; nop"))
    assert innermost_loops(loops, 5) == [None, loops[0], loops[1], loops[0], None, None]


def test_subroutines_that_share_code_form_one_group():
    calls = "; ".join(f"call (1) r9.0 {name}" for name in "fghf")
    found = CallGraph(graph_of(f"{calls}; {END}; f:; nop; g:; ret (1) r9.0; h:; ret (1) r9.0"))
    f, g, h = found.subroutines
    assert [[call.start for call in each.calls] for each in (f, g, h)] == [[0, 3], [1], [2]]
    assert [len(each.returns) for each in (f, g, h)] == [1, 0, 1]
    assert g.runs_into == {f.number}
    groups = found.groups()
    assert groups[0] == groups[1] != groups[2]


def test_last_writers_go_by_bytes():
    writers = LastWriters()
    for step, run in enumerate([range(64), range(8), range(4, 12), range(4)]):
        writers.write(step, depset_of([run]))
    assert list(writers.writers_of(depset_of([range(64)]))) == [3, 2, 0]
    assert list(writers.writers_of(depset_of([range(6, 8), range(64, 70)]))) == [2]
    writers.clear()
    assert list(writers.writers_of(depset_of([range(64)]))) == []
