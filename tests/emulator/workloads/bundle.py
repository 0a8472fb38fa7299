"""Makes examples/workloads.tar.xz. It needs `ocloc`, libiga64 and PoCL.

    python tests/emulator/workloads/bundle.py RUNS

RUNS is the unpacked corpus of runs, of which a choice is copied. The workloads of this folder are
added, with PoCL's results. They cover what Intel's compiler writes rarely or never: where there is
a NAME.asm, it takes the place of the compiled code behind the prologue.
"""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from pocl import Pocl

import iga_deps

HERE = Path(__file__).parent
ARCHIVE = HERE.parents[2] / "examples/workloads.tar.xz"
COPIED = """saxpy atomics_global break_continue_simd32 by_value_args call_recursive constant_tables
convert_float_int float_ieee_div_sqrt half_ops ids_3d int32_div local_reduce more_block2d_nt
more_dpas_s4 more_dpasw more_indirect_call private_small subgroup_shuffle_simd16""".split()
DEVICES = {"xelp": "tgllp", "xehpg": "dg2", "xehpc": "pvc", "xe2": "bmg", "xe3p": "cri"}
ITEMS, GROUP = 96, 48


def compiled(source, device, folder):
    names = ["-file", source, "-output", device, "-output_no_suffix"]
    command = ["ocloc", "compile", "-q", "-exclude_ir", "-device", device, *names]
    subprocess.run(command, cwd=folder, check=True)
    return Path(folder, f"{device}.bin")


def with_body(program, body):
    (text,) = iga_deps.extract(program).values()
    prologue = text.partition("_entry:")[0]
    frame = (HERE / "frame.asm").read_text().replace("// BODY\n", body)
    assigned = iga_deps.assign(iga_deps.parse(f"{prologue}_entry:\n{frame}"))
    return iga_deps.patch(program, assigned.text).data


def launch(source):
    given = np.random.default_rng(0).integers(0, 1 << 32, 2 * ITEMS, np.uint32)
    before = np.zeros(5 * ITEMS, np.uint32)
    after = before.copy()
    Pocl().run(source.read_text(), source.stem, ITEMS, GROUP, given, after)
    file = io.BytesIO()
    np.savez(file, **{"global": [ITEMS], "local": [GROUP]}, arg0=given, arg1=before, out1=after)
    return file.getvalue()


def members(runs, folder):
    for name in COPIED:
        for path in runs.glob(f"**/{name}.*"):
            yield path.relative_to(runs).as_posix(), path.read_bytes()
    # With this text, a kernel runs where there is no libiga64 to decode it.
    (text,) = iga_deps.extract(runs / "bin/xe2/saxpy.zebin").values()
    yield "asm/xe2/saxpy.asm", text.encode()
    for source in HERE.glob("*.cl"):
        name, body = source.stem, source.with_suffix(".asm")
        yield f"src/{name}.cl", source.read_bytes()
        yield f"data/{name}.npz", launch(source)
        if body.exists():
            program = compiled(source, DEVICES["xe2"], folder)
            yield f"bin/xe2/{name}.zebin", with_body(program, body.read_text())
            continue
        for platform, device in DEVICES.items():
            yield f"bin/{platform}/{name}.zebin", compiled(source, device, folder).read_bytes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = dict(members(Path(sys.argv[1]), scratch))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for member in sorted(found, key=lambda path: (Path(path).suffix, Path(path).name, path)):
            entry = tarfile.TarInfo(f"workloads/{member}")
            entry.size = len(found[member])
            archive.addfile(entry, io.BytesIO(found[member]))
