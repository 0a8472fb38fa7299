"""The registers and tokens that a kernel uses, beside what its author expects."""

from collections.abc import Mapping
from typing import Final, final

from iga_deps.deps.subject import Subject
from iga_deps.errors import IgaDepsError, printable
from iga_deps.frontend.arguments import integer, unknown
from iga_deps.frontend.buffers import RegBuffer, grf_names
from iga_deps.kernel.kernel import Kernel
from iga_deps.linter.blind_spots import blind_spots
from iga_deps.linter.diagnostic import Place
from iga_deps.names import short_name
from iga_deps.reports.usage_labels import by_buffer, by_role
from iga_deps.reports.usage_peaks import Peak, live_peak, token_peak

TOTAL: Final = "total"
_LETTERS: Final = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
_MAP_WIDTH: Final = 64
_MOST_NAMES: Final = 48  # characters of a row's list of registers


@final
class Row:
    def __init__(self, label: str, estimated: int | None, registers: list[int]) -> None:
        self.label: Final = label
        self.estimated: Final = estimated
        self.registers: Final = registers
        self.touched: Final = len(registers)
        self.failed: Final = estimated is not None and len(registers) > estimated

    @property
    def status(self) -> str | None:
        """`OK` or `FAIL`, or None without an estimate."""
        return None if self.estimated is None else "FAIL" if self.failed else "OK"

    def as_json(self) -> dict[str, object]:
        return {
            "label": self.label,
            "estimated": self.estimated,
            "touched": self.touched,
            "status": self.status,
            "registers": self.registers,
        }

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Row, (self.label, self.estimated, self.registers)

    def __repr__(self) -> str:
        return f"<Row {self.label}: {self.touched} touched, {self.estimated} estimated>"


@final
class Usage:
    """`str` gives the report. `usage[label]` is a row, or the total."""

    def __init__(self, kernel: Kernel, estimate: Mapping[str, int]) -> None:
        subject = Subject(kernel)
        ops = subject.ops(False)
        buffers = [each for each in kernel.buffers if isinstance(each, RegBuffer)]
        touched = by_buffer(ops, kernel.target, buffers) if buffers else by_role(ops, kernel.target)
        claimed = _claimed(buffers)
        limits = {label: len(grfs) for label, grfs in claimed.items()}
        given = _checked(estimate, [*touched, TOTAL])
        limits.update(given)
        self.kernel: Final = kernel
        self.estimate: Final = given
        self.rows: Final = [Row(label, limits.get(label), grfs) for label, grfs in touched.items()]
        self.total: Final = _total(self.rows, limits.get(TOTAL))
        self.map: Final = _map(self.rows, claimed, kernel.target.grfs)
        self.live: Final = live_peak(subject)
        self.tokens: Final = token_peak(subject)
        self.unseen: Final = blind_spots(subject)

    @property
    def failed(self) -> bool:
        return self.total.failed or any([row.failed for row in self.rows])

    def __getitem__(self, label: str) -> Row:
        return {row.label: row for row in [*self.rows, self.total]}[label]

    def as_json(self) -> dict[str, object]:
        kernel = self.kernel
        return {
            "path": kernel.path,
            "name": kernel.name,
            "platform": kernel.target.name,
            "instructions": len(kernel),
            "grfs": kernel.target.grfs,
            "tokens": kernel.target.tokens,
            "failed": self.failed,
            "rows": [row.as_json() for row in self.rows],
            "total": self.total.as_json(),
            "peak_live_registers": _peak_json(kernel, self.live),
            "peak_tokens_in_flight": _peak_json(kernel, self.tokens),
            "map": self.map,
            "unseen": self.unseen,
        }

    def __str__(self) -> str:
        kernel, target = self.kernel, self.kernel.target
        lines = [
            f"{printable(short_name(kernel.name))}: {len(kernel)} instructions for {target.name}",
            "",
        ]
        lines += _table(self.rows, self.total)
        lines.append("")
        lines.append(f"peak of live registers: {_peak_text(kernel, self.live, target.grfs)}")
        lines.append(f"peak of tokens in flight: {_peak_text(kernel, self.tokens, target.tokens)}")
        if len(kernel) and not kernel.is_annotated():
            lines[-1] += " (the kernel has no annotations)"
        for kind, count in self.unseen.items():
            if count:
                lines.append(f"not counted: {kind.replace('_', ' ')} ({count})")
        lines.append("")
        return "\n".join(lines + _map_lines(self.map))

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Usage, (self.kernel, self.estimate)

    def __repr__(self) -> str:
        return f"<Usage of {short_name(self.kernel.name)}: {self.total.touched} registers>"


def _claimed(buffers: list[RegBuffer]) -> dict[str, set[int]]:
    claimed: dict[str, set[int]] = {}
    for buffer in buffers:
        if buffer.label == TOTAL:
            raise IgaDepsError("the report has a row `total` of its own; rename that buffer")
        claimed.setdefault(buffer.label, set()).update(buffer.grfs)
    return claimed


def _checked(estimate: Mapping[str, int], labels: list[str]) -> dict[str, int]:
    limits: dict[str, int] = {}
    for name in estimate:
        label = name if name in labels else name.replace(" ", "-").replace("_", "-")
        if label not in labels:
            raise unknown("label", name, labels)
        limits[label] = _count(estimate, name)
    return limits


def _count(estimate: Mapping[str, object], name: str) -> int:
    return integer(estimate[name], f"the estimate for `{name}`")


def _total(rows: list[Row], estimated: int | None) -> Row:
    """Distinct registers. The estimates are summed only if they cover all that is touched."""
    known = [row.estimated for row in rows if row.estimated is not None]
    if estimated is None and known:
        if not any([row.estimated is None and row.touched > 0 for row in rows]):
            estimated = sum(known)
    return Row(TOTAL, estimated, sorted({grf for row in rows for grf in row.registers}))


def _letter(number: int) -> str:
    return _LETTERS[number] if number < len(_LETTERS) else "?"


def _map(rows: list[Row], claimed: dict[str, set[int]], grfs: int) -> str:
    """A character for each register: a row's letter, `*` for several, `-` for only claimed."""
    reserved = {grf for each in claimed.values() for grf in each}
    cells = ["-" if grf in reserved else "." for grf in range(grfs)]
    for number, row in enumerate(rows):
        for grf in row.registers:
            cells[grf] = _letter(number) if cells[grf] in ".-" else "*"
    return "".join(cells)


def _map_lines(cells: str) -> list[str]:
    lines: list[str] = []
    for start in range(0, len(cells), _MAP_WIDTH):
        groups = [cells[first : first + 8] for first in range(start, start + _MAP_WIDTH, 8)]
        lines.append(f"r{start:<4}{' '.join(groups)}".rstrip())
    return lines


def _table(rows: list[Row], total: Row) -> list[str]:
    width = max([len(row.label) for row in [*rows, total]])
    lines = [f"  {'label'.ljust(width)}  estimated  touched  status  registers"]
    for number, row in enumerate(rows):
        names = grf_names(row.registers)
        if len(names) > _MOST_NAMES:
            names = names[:_MOST_NAMES].rpartition(" ")[0] + " ..."
        lines.append(f"{_letter(number)} {_cells(row, width)}  {names}".rstrip())
    lines.append(f"  {_cells(total, width)}".rstrip())
    return lines


def _cells(row: Row, width: int) -> str:
    estimated = "-" if row.estimated is None else str(row.estimated)
    return f"{row.label.ljust(width)}  {estimated:>9}  {row.touched:>7}  {row.status or '-':<6}"


def _peak_text(kernel: Kernel, peak: Peak, available: int) -> str:
    place = "" if peak.index < 0 else f", at {kernel.place(peak.index)}"
    return f"{peak.count} of {available}{place}"


def _peak_json(kernel: Kernel, peak: Peak) -> dict[str, object]:
    if peak.index < 0:
        return {"count": 0, "line": None, "pc": None}
    return {"count": peak.count, **Place(kernel, peak.index).as_json()}
