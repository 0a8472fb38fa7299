"""Launches of the kernels in launches.cl: by `iga-deps run`, and by Oclgrind on one thread."""

import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import iga_deps
import peer
from iga_deps import IgaDepsError
from jobs import Timer, time_calls
from samples import Failure
from stopwatch import time_commands

SOURCE = Path(__file__).with_name("launches.cl")
NAMES = re.findall(r"^KERNEL\((\w+)\)", SOURCE.read_text(), re.MULTILINE)
GROUP = 64
_LEAST_ELEMENTS = 128 * 128  # of a buffer, since `matmul` reads so many


class Launch:
    """One kernel on `items` work-items. x counts up from 0, and y starts as zeros."""

    def __init__(self, name: str, items: int, platform: str, folder: Path) -> None:
        if not items or items % GROUP:
            raise IgaDepsError(f"the work-items have to fill groups of {GROUP}")
        self._name, self._items, self._folder = name, items, folder
        self._elements = max(items, _LEAST_ELEMENTS)
        self._program = peer.compiled(SOURCE, platform, folder)
        self._has_peer = shutil.which("oclgrind-kernel") is not None

    def _buffers(self) -> list[np.ndarray]:
        return [np.arange(self._elements, dtype=np.uint32), np.zeros(self._elements, np.uint32)]

    def _run(self, x: np.ndarray, y: np.ndarray) -> iga_deps.Run:
        return iga_deps.run(self._program, self._items, GROUP, x, y, kernel=self._name, check=False)

    def _oclgrind(self, option: str = "") -> list[str]:
        """Writes its description of the launch, and gives the command."""
        size, path = 4 * self._elements, self._folder / f"launch{option}.sim"
        buffers = f"<size={size} range=0:1:{self._elements - 1}>\n<size={size} fill=0 {option}>"
        path.write_text(f"{SOURCE}\n{self._name}\n{self._items} 1 1\n{GROUP} 1 1\n{buffers}\n")
        return ["oclgrind-kernel", "--num-threads", "1", str(path)]

    def check(self, asks_peer: bool) -> int:
        """Fails unless the run is clean and agrees with Oclgrind. Gives its instruction count."""
        x, y = self._buffers()
        run = self._run(x, y)
        if run.failed:
            raise Failure(run.summary())
        if asks_peer and self._has_peer:
            dump = subprocess.check_output(self._oclgrind("dump"), text=True)
            if y.tolist() != [int(value) for value in re.findall(r"\] = (\d+)", dump)]:
                raise Failure("the results differ from Oclgrind's")
        return run.instructions

    def timer(self, via: str) -> Timer:
        if via == "python":
            return lambda: time_calls([partial(self._run, *self._buffers())])
        if via != "command":
            raise IgaDepsError(f"there is no run through {via}")
        np.save(self._folder / "x.npy", self._buffers()[0])
        command = [sys.executable, "-P", "-m", "iga_deps", "run", str(self._program)]
        command += [f"--kernel={self._name}", f"--global={self._items}", f"--local={GROUP}"]
        command += [f"--arg={self._folder / 'x.npy'}", f"--arg=u32[{self._elements}]"]
        return partial(time_commands, [command])

    def peer_timer(self) -> Timer | None:
        return partial(time_commands, [self._oclgrind()]) if self._has_peer else None
