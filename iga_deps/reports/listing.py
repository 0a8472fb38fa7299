"""An explanation as text and as JSON."""

from typing import Final

from librt.strings import StringWriter
from mypy_extensions import i64

from iga_deps.errors import counted, printable
from iga_deps.kernel.kernel import Kernel
from iga_deps.reports.explanation import Explanation, Producer, Row, Wait
from iga_deps.reports.statements import labels_by_place, statement_text
from iga_deps.text.scanner import SPACE

_MARGIN: Final = "\n" + " " * 28 + "| "
_DETAIL: Final = _MARGIN + " " * 12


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


def wait_text(kernel: Kernel, wait: Wait) -> str:
    out = StringWriter()
    _write_wait(out, kernel, wait)
    return out.getvalue()


def _write_wait(out: StringWriter, kernel: Kernel, wait: Wait) -> None:
    out.write(wait.text)
    separator = " waits for "
    for producer in wait.producers:
        out.write(separator)
        _write_producer(out, kernel, wait, producer)
        separator = ", "
    if wait.note:
        out.write(f": {wait.note}")


def _write_producer(out: StringWriter, kernel: Kernel, wait: Wait, producer: Producer) -> None:
    mnemonic = kernel.instructions[producer.index].operation.text
    out.write(f"{kernel.place(producer.index)} `{mnemonic}` ({producer.reason}")
    if producer.registers:
        out.write(" on ")
        out.write(producer.registers)
    if producer.consumer == len(kernel.instructions):
        out.write(", for the end of the text")
    elif producer.consumer != wait.index:
        out.write(", for ")
        out.write(kernel.place(producer.consumer))
    out.write(")")


def stall_text(kernel: Kernel, wait: Wait) -> str:
    return f"{counted(wait.stall, 'cycle')} at {kernel.place(wait.index)}"


def footprint_text(row: Row) -> str:
    if row.reads and row.writes:
        return f"reads {row.reads}; writes {row.writes}"
    return f"reads {row.reads}" if row.reads else f"writes {row.writes}" if row.writes else ""


def as_text(explanation: Explanation, selected: list[int] | None) -> str:
    kernel = explanation.kernel
    lines = [printable(line) for line in verdict(explanation)]
    if selected is None:
        costliest = explanation.costliest()
        lines.append("Costliest waits:" if costliest else "No wait stalls.")
        lines += [
            f"{stall_text(kernel, wait):>28}: {wait_text(kernel, wait)}" for wait in costliest
        ]
    out = StringWriter()
    out.write("\n".join([*lines, "", "  line      pc pipe   stall |"]))
    labels = labels_by_place(kernel) if selected is None else {}
    for index in list(range(len(kernel))) if selected is None else selected:
        if index in labels:
            out.write("".join([f"{_MARGIN}{name}:" for name in labels[index]]))
        row = explanation.row(index)
        _write_columns(out, kernel, row)
        _write_details(out, kernel, row, selected is not None)
    return out.getvalue()


def _write_columns(out: StringWriter, kernel: Kernel, row: Row) -> None:
    line = kernel.line(row.index)
    _write_column(out, "\n", "" if line is None else str(line), 6)
    _write_column(out, " ", hex(kernel.offsets()[row.index]), 7)
    out.write(" ")
    out.write(row.pipe)
    _write_column(out, "", str(row.stall) if row.stall else "", 12 - len(row.pipe))
    out.write(" | ")
    out.write(statement_text(kernel, row.index))


def _write_column(out: StringWriter, separator: str, text: str, width: i64) -> None:
    """Flush right. Compiled code calls `rjust` slowly."""
    out.write(separator)
    for _ in range(width - len(text)):
        out.append(SPACE)
    out.write(text)


def _write_details(out: StringWriter, kernel: Kernel, row: Row, is_selected: bool) -> None:
    if row.reads or row.writes:
        out.write(_DETAIL)
        out.write(footprint_text(row))
    for wait in row.waits:
        out.write(_DETAIL)
        _write_wait(out, kernel, wait)
        if wait.stall:
            out.write(f" [{wait.stall} cycles]")
    if is_selected and not row.waits:
        out.write(f"{_DETAIL}it has no wait of its own")
    if row.macro:
        out.write(_DETAIL + row.macro)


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
