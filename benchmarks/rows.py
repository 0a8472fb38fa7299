"""Prints rows as a Markdown table, as CSV or as JSON."""

import csv
import json
import sys

from measure import Row

# The meaning of each column, and how a table shows it.
COLUMNS = {
    "case": ("the arguments that give this row", ""),
    "repro": ("the whole command that does", ""),
    "problem": ("the descriptor", ""),
    "platform": ("of its kernels", ""),
    "job": ("what was timed", ""),
    "via": ("through which interface", ""),
    "status": ("PASSED, FAILED or SKIPPED", ""),
    "reason": ("why not PASSED", ""),
    "kernels": ("how many", ","),
    "instructions": ("how many, without waiting syncs; for a run, those executed", ","),
    "syncs": ("waiting syncs; also compiler_syncs and iga_syncs", ","),
    "cycles": ("modelled; also compiler_cycles and iga_cycles", ","),
    "overhead": ("modelled per cent over the floor, geometric mean; also of the peers", ".2f"),
    "atomic": ("dpas with {Atomic}; also of the peers", ","),
    "change": ("per cent more modelled cycles than the compiler's, geometric mean", "+.1f"),
    "within": ("per cent of kernels with at most 1% more cycles than the compiler's", ".1f"),
    "worst": ("per cent more cycles than the compiler's, in the kernel where that is most", ".1f"),
    "stalling": ("overhead / compiler_overhead", ".2f"),
    "syncing": ("syncs / compiler_syncs", ".2f"),
    "emitted": ("instructions with syncs and dummies; also of the peers", ","),
    "ms": ("CPU time; also iga_ms, oclgrind_ms, assign_ms and bare_ms", ",.1f"),
    "mib": ("peak memory of the process; also iga_mib and oclgrind_mib", ",.0f"),
    "rate": ("thousands of instructions in a second", ",.0f"),
    "speedup": ("iga_ms / ms, or for a run oclgrind_ms / ms", ".2f"),
    "room": ("mib / iga_mib", ".2f"),
    "assigns": ("ms / assign_ms: the job, counted in plain assigns", ".2f"),
    "starts": ("ms / bare_ms: the job, counted in starts of a bare interpreter", ".2f"),
    "slower": ("ms, as a multiple of that of the same shape at the size before", ".1f"),
    "larger": ("the same for mib", ".1f"),
}
TEMPLATES = {
    "default": "status,instructions,syncs,compiler_syncs,iga_syncs,overhead,compiler_overhead,"
    "iga_overhead,ms,speedup,repro",
    "quality": "case,kernels,syncs,compiler_syncs,iga_syncs,overhead,compiler_overhead,"
    "iga_overhead,within,atomic,compiler_atomic,iga_atomic",
    "shares": "problem,kernels,syncs,compiler_syncs,iga_syncs,syncing,overhead,compiler_overhead,"
    "iga_overhead,change,within,worst",
    "speed": "case,instructions,ms,iga_ms,speedup,assigns,starts,mib,iga_mib,room",
    "run": "case,instructions,ms,oclgrind_ms,speedup,mib,oclgrind_mib",
    "growth": "case,ms,slower,mib,larger",
}


def own_name(column: str) -> str:
    """`syncs` for `iga_syncs`."""
    return column.rpartition("_")[2]


def _cell(row: Row, column: str) -> str:
    value = row.get(column)
    return "" if value is None else format(value, COLUMNS[own_name(column)][1])


def _inert(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def print_rows(rows: list[Row], columns: list[str], style: str) -> None:
    if any("reason" in row for row in rows):
        columns = list(dict.fromkeys([*columns, "status", "reason"]))
    if style == "json":
        print(json.dumps([{column: row.get(column) for column in columns} for row in rows]))
    elif style == "csv":
        lines = [[_inert(row.get(column)) for column in columns] for row in rows]
        csv.writer(sys.stdout, lineterminator="\n").writerows([columns, *lines])
    else:
        _print_table(rows, [name for name in columns if any(_cell(row, name) for row in rows)])


def _print_table(rows: list[Row], columns: list[str]) -> None:
    padded = []
    for column in columns:
        cells = [_cell(row, column).replace("|", "\\|") for row in rows]
        width = max(map(len, [column, *cells]))
        if COLUMNS[own_name(column)][1]:
            padded.append([cell.rjust(width) for cell in [column, "-" * (width - 1) + ":", *cells]])
        else:
            padded.append([cell.ljust(width) for cell in [column, "-" * width, *cells]])
    for line in zip(*padded, strict=True):
        print(f"| {' | '.join(line)} |")
