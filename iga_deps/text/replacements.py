"""Edits as replacements in the text that the author wrote, which may have macros.

Each function raises `IgaDepsError` if a macro or an included file holds a place that has to
change. Other kernels may use those, so they are never edited.
"""

from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.source import Source
from iga_deps.kernel.steps import Step
from iga_deps.text.expansion import NOWHERE, Expansion, same_words
from iga_deps.text.output import edited_text
from iga_deps.text.rewriter import Replacement, Rewriter
from iga_deps.text.scanner import NEWLINE, is_blank


def written_text(edits: Edits) -> bytes:
    """What to write over the file that the kernel was read from."""
    source = edits.kernel.source
    if not isinstance(source, Expansion):
        return edited_text(edits)
    return spliced(source.written, written_replacements(edits))


def written_replacements(edits: Edits) -> list[Replacement]:
    assert edits.kernel.source is not None
    changes = whole_changes(edits)
    replacements = in_written(edits.kernel.source, changes)
    if isinstance(edits.kernel.source, Expansion) and changes:
        expanded_again(edits.kernel.source, changes, replacements)
    return replacements


def whole_changes(edits: Edits) -> list[Replacement]:
    """The edits as replacements in the text that was parsed, which may be expanded text."""
    kernel, source = edits.kernel, edits.kernel.source
    assert source is not None
    if edits.reorders and isinstance(source, Expansion):
        message = "code that goes through the preprocessor cannot be reordered in its own file"
        raise IgaDepsError(f"{message}; write the expanded text to another one", kernel.path)
    if edits.reorders:
        return [(0, int(source.size), edited_text(edits))]
    changes: list[Replacement] = []
    rewriter = Rewriter(source, kernel)
    rewriter.log = changes
    rewriter.run(edits, kernel.instructions, kernel.count_at)
    return changes


def local_changes(
    kernel: Kernel, steps: list[Step], after: tuple[Instruction, ...]
) -> list[Replacement]:
    """Like `whole_changes`, for a few steps that have no far effects. This is much faster."""
    assert kernel.source is not None
    changes: list[Replacement] = []
    rewriter = Rewriter(kernel.source, kernel)
    rewriter.log = changes
    rewriter.run_locally(steps, after)
    return changes


def has_far_effects(kernel: Kernel, steps: list[Step]) -> bool:
    """Whether the steps may change a distance in bytes that some other instruction relies on."""
    references = kernel.references
    moves = any([len(step.before) > 0 or step.regroups() for step in steps])
    return moves and len(references.displacements) + len(references.fixed) > 0


def spliced(source: Source, replacements: list[Replacement]) -> bytes:
    pieces: list[bytes] = []
    copied = 0
    for start, end, text in replacements:
        pieces += [source.data[copied:start], text]
        copied = end
    return b"".join([*pieces, source.data[copied : source.size]])


def expanded_again(
    source: Expansion, changes: list[Replacement], replacements: list[Replacement]
) -> Expansion:
    """Proves that `replacements` in the author's text give `changes` in the expansion."""
    again = source.expand(spliced(source.written, replacements), source.path)
    if not same_words(again.data, spliced(source, changes)):
        message = "edited here, the file would expand to other code than was meant; edit it by hand"
        raise source.error(changes[0][0], message)
    return again


def in_written(source: Source, changes: list[Replacement]) -> list[Replacement]:
    """The same replacements in the text that the author wrote."""
    if not isinstance(source, Expansion):
        return [(start, min(end, int(source.size)), text) for start, end, text in changes]
    # A macro may use its arguments in another order than they are written.
    return sorted([_in_written(source, change) for change in changes], key=_span)


def _span(replacement: Replacement) -> tuple[int, int]:
    return replacement[0], replacement[1]


def _in_written(source: Expansion, change: Replacement) -> Replacement:
    start, end, text = change
    written, old = source.written, source.data[start:end]
    if old.startswith(b" {"):  # a macro that expands to nothing may stand in that blank
        first = source.written_offset(start + 1, False)
        first -= first > 0 and is_blank(written.data[first - 1])
    else:
        first = _written_offset(source, start)
    last = first if start == end else _written_offset(source, end)
    if first == NOWHERE or last < first or not same_words(old, written.data[first:last]):
        raise _out_of_reach(source, max(start, end - 1))
    if source.is_in_arguments(first) and (text.count(b",") != old.count(b",") or b"//" in text):
        raise _out_of_reach(source, start, "among the arguments of")
    if first == written.size and text.endswith(b"\n") and written.size < len(written.data):
        text = b"\n" + text
    is_crlf = written.data.endswith(b"\r\n", 0, written.line_end(0))
    return first, last, text.replace(b"\n", b"\r\n") if is_crlf else text


def _written_offset(source: Expansion, offset: int) -> int:
    data, size = source.data, int(source.written.size)
    if offset == source.size:
        return size
    if data[offset - 1] == NEWLINE:
        return source.written_line_start(offset)
    return source.written_offset(offset, not is_blank(data[offset - 1]))


def _out_of_reach(source: Expansion, offset: int, where: str = "in") -> IgaDepsError:
    return source.error(
        offset, f"the edit belongs {where} {source.holder(offset)}; make it by hand"
    )
