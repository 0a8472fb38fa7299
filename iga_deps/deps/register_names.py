"""Names sets of positions the way an assembly programmer would."""

from typing import Final

from mypy_extensions import i64

from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, NO_LIMIT, SCALAR, DepSet

_MOST_PARTS: Final = 4  # that are shown of one register
# The files other than the GRFs, from the last: the name, the first position, and the positions in
# one register. A size of 0 stands for that of a GRF.
_OTHER_FILES: Final = [
    ("acc", ACCUMULATORS, 0),
    ("f", FLAGS, 32),
    ("s", SCALAR, 64),
    ("a", ADDRESS, 64),
]


def _locate(position: i64, grf_bytes: i64) -> tuple[str, i64, i64, i64]:
    """The bank, the register's number, the offset in it, and its size."""
    if position >= ADDRESS:
        for bank, start, fixed_size in _OTHER_FILES:
            if position >= start:
                size: i64 = fixed_size or int(grf_bytes)
                return bank, (position - start) // size, (position - start) % size, size
    return "r", position // grf_bytes, position % grf_bytes, grf_bytes


def first_register(positions: DepSet, grf_bytes: int) -> str:
    """`r21`, `acc0`, `f0.1` or `a0.2`."""
    if not positions:
        return ""
    run = positions.ranges()[0]
    bank, number, offset, _ = _locate(run.start, grf_bytes)
    if bank == "f":
        return f"f{number}.{offset // 16}"
    if bank == "a":  # named in dwords as a descriptor, in words as an address
        return f"a0.{offset // (4 if len(run) == 4 else 2)}"
    return f"{bank}{number}"


def describe(positions: DepSet, grf_bytes: i64) -> str:
    """Such as `r4-r7, r10[0-3,8-11], f0[0-15]`. Brackets hold bytes; for a flag, bits."""
    names: list[str] = []
    # The register that was met last, if the set has only parts of it, and those parts.
    last = ""
    parts: list[str] = []
    edges = positions.edges()
    for run in range(0, len(edges), 2):
        position, stop = edges[run], edges[run + 1]
        while position < stop:
            bank, number, offset, size = _locate(position, grf_bytes)
            name = bank + str(int(number))
            whole_registers = (min(stop, _file_end(position)) - position) // size
            if parts and name != last:
                names.append(_with_parts(last, parts))
                parts = []
            if whole_registers and not offset:
                final = int(number + whole_registers - 1)
                names.append(f"{name}-{bank}{final}" if whole_registers > 1 else name)
                position += whole_registers * size
                continue
            length = min(size - offset, stop - position)
            first = str(int(offset))
            parts.append(f"{first}-{int(offset + length - 1)}" if length > 1 else first)
            position, last = position + length, name
    if parts:
        names.append(_with_parts(last, parts))
    return ", ".join(names)


def _with_parts(name: str, parts: list[str]) -> str:
    shown = parts if len(parts) <= _MOST_PARTS else [parts[0], parts[1], "...", parts[-1]]
    return f"{name}[{','.join(shown)}]"


def _file_end(position: i64) -> i64:
    """Where the register file of a position ends."""
    if position < ADDRESS:
        return ADDRESS
    end: i64 = NO_LIMIT
    for _, start, _ in _OTHER_FILES:
        if position < start:
            end = start
    return end
