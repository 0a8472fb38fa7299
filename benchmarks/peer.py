"""Intel's `iga64`: the assembler that checks our output, and the assigner that we race."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from iga_deps.hardware.target import Target

NEWER = "IGA_DEPS_NEWER_IGA64"  # names an iga64 with Xe2 and with MTL's encode mode
_OLDER_MODES = ("Single", "Three", "FourReduction", "Four")


class Refused(Exception):
    """iga64 does not take a text."""


def command_for(target: Target) -> list[str] | None:
    """An iga64 that knows the target, with its options."""
    encoding, mode = target.platform.encoding, target.mode
    if encoding.startswith("12") and mode.name in _OLDER_MODES:
        return ["iga64", f"-p={encoding}"] if shutil.which("iga64") else None
    if encoding == "3" or mode.pipes > 4 or NEWER not in os.environ:
        return None
    return [os.environ[NEWER], f"-p={encoding}", f"-Xswsb-mode={mode.number}"]


def run(command: list[str], options: list[str], data: bytes, folder: Path) -> tuple[bytes, int]:
    """The output, and the number of warnings."""
    source, output = folder / "peer.in", folder / "peer.out"
    source.write_bytes(data)
    done = subprocess.run([*command, *options, source, "-o", output], capture_output=True)
    messages = done.stderr.decode(errors="replace")
    if done.returncode:
        raise Refused(messages.strip().partition("\n")[0])
    return output.read_bytes(), len(re.findall(r"\bwarning\b", messages))


def annotate(command: list[str], stripped: bytes, folder: Path) -> bytes:
    """The text as `-Xauto-deps` annotates it."""
    code, _ = run(command, ["-a", "-Xauto-deps"], stripped, folder)
    return run(command, ["-d"], code, folder)[0]
