"""What is known about one version of a document. Each part is worked out when first asked for."""

import os
from bisect import bisect_left, bisect_right
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from lsprotocol import types as lsp

from iga_deps.api.options import LINT_KEYS
from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import Source
from iga_deps.linter.diagnostic import Diagnostic, diagnose
from iga_deps.linter.rules import chosen_rules
from iga_deps.reports.explanation import Explanation
from iga_deps.server.document import Document


class Settings(Protocol):
    """The command line and the configuration."""

    def refresh(self) -> None: ...
    def excludes(self, path: str) -> bool: ...
    def kernels_in(self, data: bytes, name: str) -> list[Kernel]: ...
    def choices(self, path: str, kernel: Kernel, keys: tuple[str, ...]) -> dict[str, Any]: ...


class Analysis:
    """A text that parses. Making one raises `IgaDepsError` for any other."""

    def __init__(self, document: Document, settings: Settings) -> None:
        kernels = settings.kernels_in(document.data(), document.path)
        if len(kernels) != 1 or kernels[0].is_binary or kernels[0].source is None:
            raise IgaDepsError("this is machine code; `iga-deps extract` makes text of it")
        self.document = document
        self.kernel = kernels[0]
        self.source: Source = kernels[0].source
        self._settings = settings
        choices = self.choices(LINT_KEYS)
        self.subject = Subject(self.kernel, choices["fragment"])
        rules = chosen_rules(choices["select"], choices["ignore"])
        self.diagnostics: list[Diagnostic] = diagnose(self.subject, choices["strict"], rules)

    def choices(self, keys: tuple[str, ...]) -> dict[str, Any]:
        return self._settings.choices(self.document.path, self.kernel, keys)

    @cached_property
    def explanation(self) -> Explanation:
        return Explanation(self.subject)

    def span(self, index: int) -> tuple[int, int]:
        """Where the document has an instruction, or the macro or `#include` that gives it."""
        instruction = self.kernel.instructions[index]
        return self.source.written_span(instruction.start, instruction.end)

    def within(self, range_: lsp.Range) -> range:
        """The instructions that a range of the document touches."""
        start, end = self.document.offset(range_.start), self.document.offset(range_.end)
        indices = range(len(self.kernel))
        first = bisect_left(indices, start, key=lambda index: self.span(index)[1])
        return range(first, bisect_right(indices, end, key=lambda index: self.span(index)[0]))

    def location(self, start: int, end: int) -> lsp.Location:
        """Of a part of the kernel's text, which may come from an included file."""
        path = self.source.path_at(start)
        if self.source.written is self.source or path == self.source.path:
            span = self.source.written_span(start, end)
            return lsp.Location(self.document.uri, self.document.range(*span))
        return line_location(path, self.source.line_number(start))

    def location_of(self, index: int) -> lsp.Location:
        instruction = self.kernel.instructions[index]
        return self.location(instruction.start, instruction.end)


def line_location(path: str, line: int) -> lsp.Location:
    start = lsp.Position(max(line - 1, 0), 0)
    return lsp.Location(Path(os.path.abspath(path)).as_uri(), lsp.Range(start, start))
