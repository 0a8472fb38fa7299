"""The fixture `runtime`: Intel's real drivers, which load programs without a GPU."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

# For each platform that the drivers support, one of its devices as ocloc names it.
DEVICES = {
    "xelp": "tgllp",
    "xehpg": "dg2-g10",
    "mtl": "mtl-h",
    "xehpc": "pvc",
    "xe2": "bmg-g21",
    "xe3": "ptl-h",
    "xe3p": "cri",
}


class Load(NamedTuple):
    """The number of kernels that were created, and whether the driver discarded their code."""

    kernels: int = 0
    recompiled: bool = False
    error: str = ""


class Runtime:
    """Each call starts a driver for a platform, and gives a `Load` for each program's bytes."""

    def __init__(self, python, folder):
        self.python, self.folder = python, folder

    def level_zero(self, platform, *programs):
        return self._load("level_zero.py", platform, programs)

    def opencl(self, platform, *programs):
        return self._load("opencl.py", platform, programs)

    def _load(self, script, platform, programs):
        paths = [self.folder / f"{number}.bin" for number in range(len(programs))]
        for path, data in zip(paths, programs, strict=True):
            path.write_bytes(data)
        driver = Path(__file__).parent / "drivers" / script
        command = [self.python, "-B", driver, DEVICES[platform], *paths]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)
        lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
        assert len(lines) == len(programs), (done.stdout + done.stderr)[:2000]
        return [Load(**json.loads(line)) for line in lines]


@pytest.fixture
def runtime(tmp_path_factory):
    folder = os.environ.get("IGA_DEPS_RUNTIME")
    if not folder or not Path(folder, "python").exists():
        pytest.skip("needs Intel's runtime: set IGA_DEPS_RUNTIME to what .ci/current-runtime fills")
    return Runtime(Path(folder, "python").absolute(), tmp_path_factory.mktemp("runtime"))
