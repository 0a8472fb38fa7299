"""Times `assign` on containers, beside `iga64 -d` and `iga64 -a -Xauto-deps` on their sections.

    python benchmarks/containers.py [PROGRAM...]

Without arguments it compiles programs of 1 to 1,000 kernels with `ocloc`, to show the growth.
Times are the CPU time of whole processes, and the best of some runs.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import iga_deps
import peer
from stopwatch import time_commands

SOURCE = Path(__file__).parent.parent / "examples/total.cl"
SIZES = (1, 10, 100, 1000)


def compiled(count: int, folder: Path) -> Path:
    """A program of `count` kernels, which differ in a constant."""
    text = SOURCE.read_text()
    copies = [
        text.replace("total", f"total{n}").replace("= 0;", f"= {n};", 1) for n in range(count)
    ]
    source = folder / f"{count}-kernels.cl"
    source.write_text("".join(copies))
    return peer.compiled(source, "xe2", folder)


def peer_commands(program: iga_deps.Program, folder: Path) -> list[list[str]]:
    """What `iga64` needs for the same job. Cutting out the code and its syncs is not timed."""
    commands = []
    for number, (kernel, code, *_) in enumerate(program.loaded):
        iga64 = peer.command_for(kernel.target)
        if iga64 is None:
            sys.exit(f"this needs an iga64 that knows {kernel.target.name}")
        raw, text, output = (folder / f"{number}.{suffix}" for suffix in ("krn", "asm", "out"))
        raw.write_bytes(code.data)
        text.write_bytes(iga_deps.strip(kernel).data)
        disassembler = [each for each in iga64 if not re.match(r"-a$|-X", each)]
        commands.append([*disassembler, "-d", str(raw), "-o", str(output)])
        commands.append([*iga64, "-a", "-Xauto-deps", str(text), "-o", str(output)])
    return commands


def measure(path: Path, folder: Path, repeat: int) -> tuple[float, float]:
    """Prints the row of one program, and gives our time and that of `iga64`."""
    program = iga_deps.Program.load(path)
    ours = [
        [sys.executable, "-P", "-m", "iga_deps", "assign", str(path), "-o", str(folder / "out")]
    ]
    theirs = peer_commands(program, folder)
    rounds = [(time_commands(ours), time_commands(theirs)) for _ in range(repeat)]
    own, other = (min(times) for times in zip(*rounds, strict=True))
    instructions = sum(map(len, program.kernels))
    ours_cells = f"{1000 * own.seconds:,.0f} | {own.mebibytes:.0f}"
    peer_cells = f"{1000 * other.seconds:,.0f} | {other.seconds / own.seconds:.2f}"
    size = f"{len(program.kernels):,} | {instructions:,}"
    print(f"| {path.name} | {size} | {ours_cells} | {peer_cells} |", flush=True)
    return own.seconds, other.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Times `assign` on containers, beside iga64.")
    parser.add_argument("programs", metavar="PROGRAM", nargs="*", type=Path)
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    print("| Program | Kernels | Instructions | `assign`, ms | MiB | `iga64`, ms | Times as fast |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = arguments.programs or (compiled(count, folder) for count in SIZES)
        times = [measure(path, folder, arguments.repeat) for path in paths]
    own, other = map(sum, zip(*times, strict=True))
    print(f"| all | | | {1000 * own:,.0f} | | {1000 * other:,.0f} | {other / own:.2f} |")


if __name__ == "__main__":
    main()
