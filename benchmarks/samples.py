"""One kernel in each form that a job starts from, checked and priced."""

from functools import cache
from math import exp, log
from statistics import fmean
from typing import Any, NamedTuple

import iga_deps
import peer
from iga_deps import Kernel
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import Form


class Failure(Exception):
    """Our output is wrong."""


class Figures(NamedTuple):
    """Of one set of annotations. Cycles are modelled."""

    syncs: int
    cycles: int
    floor: int
    atomic: int
    emitted: int


class Sample:
    """`output` is what `assign` makes of the text as it is given."""

    def __init__(self, name: str, text: bytes, without: str, macros: str, has_peer: bool) -> None:
        self.name, self.given, self.macros = name, text, macros
        self.without = [] if without == "none" else without.split("+")
        kernel = iga_deps.parse(text, path=name, without=self.without)
        self.target = kernel.target
        self.peer = peer.command_for(self.target) if has_peer else None
        self.is_dump = kernel.is_annotated()
        plain = iga_deps.strip(kernel)
        self.stripped, self.instructions = plain.data, len(plain.steps)
        self.output = iga_deps.assign(kernel, macros=macros).data
        self.annotated = text if self.is_dump else self.output
        self._figures: dict[int, dict[str, Figures]] = {}

    def parse(self, text: bytes) -> Kernel:
        target = self.target
        return iga_deps.parse(
            text,
            target.platform,
            path=self.name,
            grf=target.grfs,
            tokens=target.tokens,
            without=self.without,
        )

    def check(self) -> None:
        """Strict lint is silent, and iga64 has no complaint that it lacks about the input."""
        if findings := iga_deps.lint(self.parse(self.output), strict=True):
            raise Failure(f"{self.name}: {findings[0]}")
        if self.peer is None:
            return
        try:
            _, expected = peer.run(self.peer, ["-a", "-Wall"], self.stripped)
        except peer.Refused:
            self.peer = None  # the kernel is newer than this iga64, or too old for it
            return
        try:
            _, warnings = peer.run(self.peer, ["-a", "-Wall"], self.output)
        except peer.Refused as refusal:
            raise Failure(f"{self.name}: iga64 refuses the output: {refusal}") from None
        if warnings > expected:
            raise Failure(f"{self.name}: iga64 warns about the output")

    def figures(self, memory_factor: int) -> dict[str, Figures]:
        """Ours, and those of each peer that has annotated this kernel."""
        if memory_factor not in self._figures:
            texts = {"": self.output}
            if self.is_dump:
                texts["compiler_"] = self.given
            if self.peer is not None:
                texts["iga_"] = peer.annotate(self.peer, self.stripped)
            self._figures[memory_factor] = {
                who: _figures(self.parse(text), memory_factor) for who, text in texts.items()
            }
        return self._figures[memory_factor]


@cache
def checked_sample(name: str, text: bytes, without: str, macros: str, has_peer: bool) -> Sample:
    """Several rows often share a kernel."""
    sample = Sample(name, text, without, macros, has_peer)
    sample.check()
    return sample


def _figures(kernel: Kernel, memory_factor: int) -> Figures:
    cost = iga_deps.cost(kernel, memory_factor=memory_factor)
    dpas = [each for each in kernel.instructions if each.operation.form is Form.DPAS]
    atomic = sum(each.has(ATOMIC) for each in dpas)
    return Figures(cost.syncs, cost.cycles, cost.floor, atomic, len(kernel))


def quality(kernels: list[dict[str, Figures]]) -> dict[str, Any]:
    """The columns of a row. A peer that lacks one of the kernels is left out."""
    columns: dict[str, Any] = {}
    for who in set.intersection(*map(set, kernels)):
        figures = [kernel[who] for kernel in kernels]
        ratios = [each.cycles / each.floor if each.floor else 1 for each in figures]
        columns[f"{who}overhead"] = 100 * (exp(fmean(map(log, ratios))) - 1)
        for name in ("syncs", "cycles", "atomic", "emitted"):
            columns[who + name] = sum(getattr(each, name) for each in figures)
    if "compiler_cycles" in columns:
        ratios = [kernel[""].cycles / kernel["compiler_"].cycles for kernel in kernels]
        columns["change"] = 100 * (exp(fmean(map(log, ratios))) - 1)
        columns["within"] = 100 * fmean(ratio <= 1.01 for ratio in ratios)
        columns["worst"] = 100 * (max(ratios) - 1)
        for share, name in (("stalling", "overhead"), ("syncing", "syncs")):
            if columns[f"compiler_{name}"] > 0:
                columns[share] = columns[name] / columns[f"compiler_{name}"]
    return columns
