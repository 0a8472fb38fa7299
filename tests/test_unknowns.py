"""The list of operands that could not be worked out, and the comments that it advises."""

import pytest

import iga_deps
from iga_deps.deps.ops import build_ops
from iga_deps.deps.unknowns import find_unknowns
from iga_deps.kernel.flow.graph import FlowGraph


def unknowns(text, platform, strict=True):
    kernel = iga_deps.parse(text, platform)
    graph = FlowGraph(kernel.instructions, kernel.jumps)
    return find_unknowns(build_ops(graph, kernel.target, strict))


@pytest.mark.parametrize(
    ("text", "kind", "cause", "note"),
    [
        ("mov (8) r2:d r[a0.3]<1;1,0>:d", "address", "address in a0.3", "reads rA-rB"),
        ("mov (8) r[a0.1]<1>:d 0:w", "address", "address in a0.1", "writes rA-rB"),
        ("sendg.ugm (1) null r[s0.2]:2 0x4", "gather", "registers in s0.2", "reads rA-rB"),
        ("sendg.ugm (1) r12 r74:1 null:0 0x88803", "length", "dword 7 of r74", "writes r12-rB"),
        ("send.ugm (8) null r4 null:0 0x0 a0.0", "length", "descriptor in a0", "reads r4-rB"),
    ],
)
def test_each_has_a_cause_and_a_note_that_settles_it(text, kind, cause, note):
    (found,) = unknowns(f"nop\n{text}", "xe3p")
    assert (found.index, found.kind, found.note) == (1, kind, f"// iga-deps: {note}")
    assert cause in found.cause
    filled_in = found.note.replace("rA", "r20").replace("rB", "r21")
    assert unknowns(f"{text} {filled_in}", "xe3p") == []


def test_only_the_unknown_operand_is_listed():
    (found,) = unknowns("(W) mov (1) a0.0:uw 64:uw\nmov (8) r[a0.0]<1>:d r[a0.1]<1;1,0>:d", "xe2")
    assert "a0.1" in found.cause and not found.is_written


def test_a_bounded_address_is_unknown_only_to_the_error_level():
    text = "(W) and (1) a0.0:uw r2.0:uw 0xC0:uw\nmov (8) r9:d r[a0.0]<1;1,0>:d"
    assert [len(unknowns(text, "xe2", strict)) for strict in (False, True)] == [1, 0]
