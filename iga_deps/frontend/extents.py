"""The ways to name registers in `wait`, `reads` and `writes`."""

from collections.abc import Sequence
from typing import TypeAlias

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import shown
from iga_deps.frontend.buffers import RegBuffer, Span
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import OMITTED, File, Register

# A range stands for the GRFs with those numbers.
Part: TypeAlias = RegBuffer | Span | Register | range
Registers: TypeAlias = Part | Sequence[Part]


def byte_runs(registers: object, target: Target) -> list[range]:
    if isinstance(registers, (list, tuple)):
        return [run for part in registers for run in _checked(part, target)]
    return _checked(registers, target)


def _checked(part: object, target: Target) -> list[range]:
    runs = [run for run in _runs(part, int(target.grf_bytes)) if run]
    for run in runs:
        if run.start < 0 or run.stop > int(target.grfs * target.grf_bytes):
            raise IgaDepsError(f"{shown(part)} does not lie within r0-r{target.grfs - 1}")
    return runs


def _runs(part: object, grf_bytes: int) -> list[range]:
    if isinstance(part, RegBuffer) and part.grf_bytes == grf_bytes:
        return part.span().runs
    if isinstance(part, Span):
        return part.runs
    if isinstance(part, range) and part.step == 1:
        return [range(part.start * grf_bytes, part.stop * grf_bytes)]
    # Only whole registers count: without an execution size, a region has no known end.
    if isinstance(part, Register) and part.file is File.GRF:
        if part.sub == OMITTED and part.region is None:
            count = 1 if part.length == OMITTED else int(part.length)
            return _runs(range(part.number, int(part.number) + count), grf_bytes)
    raise IgaDepsError(
        f"{shown(part)} names no registers of this kernel; give a buffer, a span of one,"
        " grf(4), payload(4, 2), range(4, 6) or a list of those"
    )
