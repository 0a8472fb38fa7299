"""An explanation as text and as JSON."""

from collections.abc import Iterator
from typing import Final

from iga_deps.errors import counted, printable
from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.explanation import Explanation, Producer, Row, Wait

_MARGIN: Final = " " * 28 + "| "
_DETAIL: Final = f"\n{_MARGIN}            "
_BLANKS: Final = [" " * count for count in range(8)]


def verdict(explanation: Explanation) -> list[str]:
    kernel, cost = explanation.kernel, explanation.cost
    size = f"{counted(len(kernel), 'instruction')}, {counted(cost.syncs, 'sync')}"
    side = "over" if cost.overhead >= 0 else "under"
    time = f"{cost.cycles:,} cycles, {abs(cost.overhead):.1%} {side} the floor of {cost.floor:,}"
    lines = [
        f"{kernel.name} ({kernel.target.name}): {size}",
        f"Modelled: {time}. Nothing is measured on a GPU.",
    ]
    if explanation.errors:
        errors = counted(explanation.errors, "error")
        cure = "see `iga-deps lint`" if kernel.is_annotated() else "run `iga-deps assign` first"
        lines.append(f"The annotations have {errors}, and a missing wait looks fast: {cure}.")
    return lines


def producer_text(kernel: Kernel, wait: Wait, producer: Producer) -> str:
    mnemonic = kernel.instructions[producer.index].operation.text
    reason = producer.reason + (f" on {producer.registers}" if producer.registers else "")
    if producer.consumer == len(kernel.instructions):
        reason += ", for the end of the text"
    elif producer.consumer != wait.index:
        reason += f", for {kernel.place(producer.consumer)}"
    return f"{kernel.place(producer.index)} `{mnemonic}` ({reason})"


def wait_text(kernel: Kernel, wait: Wait) -> str:
    producers = ", ".join([producer_text(kernel, wait, each) for each in wait.producers])
    awaited = f"{wait.text} waits for {producers}" if producers else wait.text
    return f"{awaited}: {wait.note}" if wait.note else awaited


def stall_text(kernel: Kernel, wait: Wait) -> str:
    return f"{counted(wait.stall, 'cycle')} at {kernel.place(wait.index)}"


def footprint_text(row: Row) -> str:
    reads = f"reads {row.reads}" if row.reads else ""
    writes = f"writes {row.writes}" if row.writes else ""
    return f"{reads}; {writes}" if reads and writes else reads or writes


def statement_text(kernel: Kernel, index: int) -> str:
    """The user's own line or, where statements share it, this one's part."""
    instructions = kernel.instructions
    instruction = instructions[index]
    source = kernel.source
    if source is None:
        return str(instruction)
    start, end = source.line_start(instruction.start), source.line_end(instruction.end)
    if index > 0 and instructions[index - 1].end > start:
        start = instruction.start
    if index + 1 < len(instructions) and instructions[index + 1].start < end:
        end = instruction.end
    line = source.data[start:end]
    text = line.decode("utf-8", "replace").rstrip()
    return text if _is_plain(line) else printable(text)


def _is_plain(line: bytes) -> bool:
    """Whether it is printable ASCII up to its line end, which is the quickest thing to test."""
    for place in range(len(line) - 1):
        if not 32 <= line[place] < 127:
            return False
    return line.endswith(b"\n")


def labels_by_place(kernel: Kernel) -> dict[int, list[str]]:
    labels: dict[int, list[str]] = {}
    for name, index in kernel.labels.items():
        labels.setdefault(index, []).append(name)
    return labels


def text_lines(explanation: Explanation, selected: list[int] | None) -> Iterator[str]:
    kernel = explanation.kernel
    yield from [printable(line) for line in verdict(explanation)]
    if selected is None:
        costliest = explanation.costliest()
        yield "Costliest waits:" if costliest else "No wait stalls."
        for wait in costliest:
            yield f"{stall_text(kernel, wait):>28}: {wait_text(kernel, wait)}"
    yield ""
    yield "  line      pc pipe   stall |"
    labels = labels_by_place(kernel) if selected is None else {}
    offsets = kernel.offsets()
    for index in range(len(kernel)) if selected is None else selected:
        for name in labels.get(index, ()):
            yield f"{_MARGIN}{name}:"
        yield _row_text(kernel, explanation.row(index), offsets[index], selected is not None)


def _row_text(kernel: Kernel, row: Row, pc: int, is_selected: bool) -> str:
    line, offset, stall = str(kernel.line(row.index) or ""), hex(pc), str(row.stall or "")
    parts = [
        f"{_pad(line, 6)}{line} {_pad(offset, 7)}{offset} {row.pipe}{_pad(row.pipe, 5)}"
        f" {_pad(stall, 6)}{stall} | {statement_text(kernel, row.index)}"
    ]
    if row.reads or row.writes:
        parts.append(footprint_text(row))
    for wait in row.waits:
        parts.append(wait_text(kernel, wait) + (f" [{wait.stall} cycles]" if wait.stall else ""))
    if is_selected and not row.waits:
        parts.append("it has no wait of its own")
    if row.macro:
        parts.append(row.macro)
    return _DETAIL.join(parts)


def _pad(text: str, width: int) -> str:
    """Compiled code calls `rjust` slowly."""
    return _BLANKS[max(width - len(text), 0)]


def _place(kernel: Kernel, index: int) -> dict[str, object]:
    line = kernel.line(index) if index < len(kernel) else None
    return {"line": line, "pc": kernel.offsets()[index]}


def _wait_json(kernel: Kernel, wait: Wait) -> dict[str, object]:
    producers = []
    for each in wait.producers:
        producer = _place(kernel, each.index)
        producer["reason"], producer["registers"] = each.reason, each.registers or None
        producer["consumer"] = _place(kernel, each.consumer)
        producers.append(producer)
    return {
        "wait": wait.text,
        "stall": wait.stall,
        "producers": producers,
        "note": wait.note or None,
    }


def _row_json(kernel: Kernel, row: Row) -> dict[str, object]:
    entry = _place(kernel, row.index)
    entry["text"] = statement_text(kernel, row.index)
    entry["pipe"], entry["stall"] = row.pipe or None, row.stall
    entry["reads"], entry["writes"] = row.reads, row.writes
    entry["waits"] = [_wait_json(kernel, wait) for wait in row.waits]
    entry["macro"] = row.macro or None
    return entry


def as_json(explanation: Explanation, selected: list[int] | None) -> dict[str, object]:
    kernel, cost = explanation.kernel, explanation.cost
    indices = range(len(kernel)) if selected is None else selected
    return {
        "path": kernel.path,
        "name": kernel.name,
        "platform": kernel.target.name,
        "errors": explanation.errors,
        "syncs": cost.syncs,
        "cycles": cost.cycles,
        "floor": cost.floor,
        "overhead": cost.overhead,
        "costliest": [
            _place(kernel, w.index) | _wait_json(kernel, w) for w in explanation.costliest()
        ],
        "instructions": [_row_json(kernel, explanation.row(index)) for index in indices],
    }
