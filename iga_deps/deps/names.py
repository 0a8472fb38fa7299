"""Names sets of positions the way an assembly programmer would."""

from iga_deps.deps.depset import ACCUMULATORS, ADDRESS, FLAGS, SCALAR, DepSet

_MOST_PARTS = 4


def _locate(position: int, grf_bytes: int) -> tuple[str, int, int, int]:
    """The bank, the register's number, the offset in it, and its size."""
    for bank, start, size in (
        ("acc", ACCUMULATORS, grf_bytes),
        ("f", FLAGS, 32),
        ("s", SCALAR, 64),
        ("a", ADDRESS, 64),
    ):
        if position >= start:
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


def describe(positions: DepSet, grf_bytes: int) -> str:
    """Such as `r4-r7, r10[0-3,8-11], f0[0-15]`. Brackets hold bytes; for a flag, bits."""
    spans: dict[tuple[str, int], list[str]] = {}
    for run in positions.ranges():
        position = run.start
        while position < run.stop:
            bank, number, offset, size = _locate(position, grf_bytes)
            length = min(size - offset, run.stop - position)
            parts = spans.setdefault((bank, number), [])
            if length < size:
                parts.append(f"{offset}-{offset + length - 1}" if length > 1 else str(offset))
            position += length
    names: list[str] = []
    for (bank, number), parts in spans.items():
        if parts:
            shown = parts if len(parts) <= _MOST_PARTS else [*parts[:2], "...", parts[-1]]
            names.append(f"{bank}{number}[{','.join(shown)}]")
        elif spans.get((bank, number - 1)) == []:
            names[-1] = f"{names[-1].partition('-')[0]}-{bank}{number}"
        else:
            names.append(f"{bank}{number}")
    return ", ".join(names)
