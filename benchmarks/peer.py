"""Intel's tools: `iga64`, which checks our output and is the assigner that we race, and `ocloc`."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from iga_deps import IgaDepsError
from iga_deps.hardware.target import Target

# What the assembler calls a platform whose files it calls otherwise.
_NAMES = {"xe3pxpc": "3pxpc"}
# What the compiler calls a device of each platform.
_DEVICES = {"xelp": "tgllp", "xehpg": "dg2", "mtl": "mtl", "xehpc": "pvc"}
_DEVICES |= {"xe2": "bmg", "xe3": "ptl", "xe3p": "cri"}


class Refused(Exception):
    """iga64 does not take a text."""


def command_for(target: Target) -> list[str] | None:
    """The iga64 on the path, with its options. One that is too old refuses every text."""
    if not shutil.which("iga64"):
        return None
    encoding = target.platform.encoding
    # MTL shares its encoding with Xe-HPG, whose mode is the default.
    mode = [f"-Xswsb-mode={target.mode.number}"] if target.strategy.double_on_math else []
    return ["iga64", f"-p={_NAMES.get(encoding, encoding)}", *mode]


def run(command: list[str], options: list[str], data: bytes) -> tuple[bytes, int]:
    """The output, and the number of warnings."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "peer.in"), Path(folder, "peer.out")
        source.write_bytes(data)
        done = subprocess.run([*command, *options, source, "-o", output], capture_output=True)
        messages = done.stderr.decode(errors="replace")
        if done.returncode:
            raise Refused(messages.strip().partition("\n")[0])
        return output.read_bytes(), len(re.findall(r"\bwarning\b", messages))


def compiled(source: Path, platform: str, folder: Path) -> Path:
    """The zebin that Intel's compiler makes of some OpenCL C."""
    if not shutil.which("ocloc") or platform not in _DEVICES:
        raise IgaDepsError(f"this needs an ocloc that compiles for {platform}")
    names = ["-file", str(source), "-output", source.stem, "-output_no_suffix"]
    command = ["ocloc", "compile", "-q", "-exclude_ir", "-device", _DEVICES[platform], *names]
    subprocess.run(command, cwd=folder, check=True)
    return folder / f"{source.stem}.bin"


def annotate(command: list[str], stripped: bytes) -> bytes:
    """The text as `-Xauto-deps` annotates it."""
    code, _ = run(command, ["-a", "-Xauto-deps"], stripped)
    return run(command, ["-d"], code)[0]
