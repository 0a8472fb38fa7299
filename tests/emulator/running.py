"""What the tests of the emulator share."""

import tarfile
import tempfile
from functools import cache
from pathlib import Path
from textwrap import dedent

import numpy as np

import iga_deps
from conftest import ROOT

KEEP_DENORMALS = 0x4C0  # in cr0, as compiled kernels set it
END = "(W) send.gtwy (1) null r127 null:0 0x0 0x02000010 {EOT}"


def parsed(text, platform="xe2"):
    return iga_deps.parse(dedent(text).strip("\n"), platform)


def executed(text, registers=None, memory=None, platform="xe2", **options):
    """Assigns the waits and runs the kernel. A race or a fault fails the test."""
    kernel = iga_deps.assign(parsed(text, platform)).kernel
    registers = {"cr0": np.uint32(KEEP_DENORMALS)} | (registers or {})
    return iga_deps.execute(kernel, registers, memory, **options)


def findings(text, registers=None, memory=None, platform="xe2", **options):
    """Runs a kernel with the waits that it has. Gives the line and the rule of each finding."""
    run = iga_deps.execute(parsed(text, platform), registers, memory, check=False, **options)
    return [(each.line, each.rule) for each in run.diagnostics]


def dwords(*values):
    return np.array(values, np.int64).astype(np.uint32)


@cache
def _unpacked():
    """The folder is removed when the tests end, along with this object."""
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(ROOT / "examples/workloads.tar.xz") as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def workloads():
    return Path(_unpacked().name, "workloads")


def bundled_programs(pattern):
    """The paths of those that match `PLATFORM/NAME`."""
    paths = sorted(workloads().glob(f"bin/{pattern}.zebin"))
    assert paths
    return paths


def launch_of(program):
    return program.parents[2] / f"data/{program.stem}.npz"
