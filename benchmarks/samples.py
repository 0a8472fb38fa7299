"""One kernel in each form that a job starts from, checked and priced."""

from math import exp, log
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import iga_deps
import peer
from iga_deps import Kernel
from iga_deps.isa.instruction import ATOMIC
from iga_deps.isa.opcodes import Form
from problems import Problem


class Failure(Exception):
    """Our output is wrong."""


class Figures(NamedTuple):
    """Of one set of annotations. Cycles are modelled."""

    syncs: int
    cycles: int
    floor: int
    atomic: int


class Sample:
    def __init__(self, name: str, text: bytes, problem: Problem, folder: Path) -> None:
        without = problem.options["without"]
        self.name, self.folder = name, folder
        self.without = [] if without == "none" else without.split("+")
        self.macros = problem.options["macros"]
        given = iga_deps.parse(text, path=name, without=self.without)
        self.target = given.target
        self.peer = peer.command_for(self.target)
        self.is_dump = given.is_annotated()
        self.stripped = iga_deps.strip(given).data
        plain = self.parse(self.stripped)
        self.instructions = len(plain)
        self.output = iga_deps.assign(plain, macros=self.macros).data
        self.annotated = text if self.is_dump else self.output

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
            _, expected = peer.run(self.peer, ["-a", "-Wall"], self.stripped, self.folder)
        except peer.Refused:
            self.peer = None  # the kernel is newer than this iga64
            return
        try:
            _, warnings = peer.run(self.peer, ["-a", "-Wall"], self.output, self.folder)
        except peer.Refused as refusal:
            raise Failure(f"{self.name}: iga64 refuses the output: {refusal}") from None
        if warnings > expected:
            raise Failure(f"{self.name}: iga64 warns about the output")

    def figures(self, memory_factor: int) -> dict[str, Figures]:
        """Ours, and those of each peer that has annotated this kernel."""
        texts = {"": self.output}
        if self.is_dump:
            texts["compiler_"] = self.annotated
        if self.peer is not None:
            texts["iga_"] = peer.annotate(self.peer, self.stripped, self.folder)
        return {who: _figures(self.parse(text), memory_factor) for who, text in texts.items()}


def _figures(kernel: Kernel, memory_factor: int) -> Figures:
    cost = iga_deps.cost(kernel, memory_factor=memory_factor)
    dpas = [each for each in kernel.instructions if each.operation.form is Form.DPAS]
    return Figures(cost.syncs, cost.cycles, cost.floor, sum(each.has(ATOMIC) for each in dpas))


def quality(kernels: list[dict[str, Figures]]) -> dict[str, Any]:
    """The columns of a row. A peer that lacks one of the kernels is left out."""
    columns: dict[str, Any] = {}
    for who in set.intersection(*map(set, kernels)):
        figures = [kernel[who] for kernel in kernels]
        ratios = [each.cycles / each.floor if each.floor else 1 for each in figures]
        columns[f"{who}overhead"] = 100 * (exp(fmean(map(log, ratios))) - 1)
        for name in ("syncs", "cycles", "atomic"):
            columns[who + name] = sum(getattr(each, name) for each in figures)
    if "compiler_cycles" in columns:
        close = [kernel[""].cycles <= 1.01 * kernel["compiler_"].cycles for kernel in kernels]
        columns["within"] = 100 * fmean(close)
    return columns
