"""What the tests of whole kernels share."""

import os
import re
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path
from textwrap import dedent

import iga_deps
import naive
from conftest import ROOT

COMMAND = [sys.executable, "-P", "-m", "iga_deps"]
END = """\
(W) mov (8|M0) r127.0<1>:ud r0.0<1;1,0>:ud
(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000010 {EOT,A@1,$15}
"""


# One mistake on line 3, and the same kernel without it.
BAD = f"//.platform PVCXT\nmov (8) r1:f 1.0:f\nmov (8) r2:d r1:d\n{END}"
GOOD = BAD.replace("r1:d", "r1:d {F@1}")


def load(dst, address=4):
    """A load of one GRF."""
    return f"(W) send.ugm (1|M0) r{dst} r{address} null:0 0x0 0x02108580"


def store(data, address=4):
    return f"(W) send.ugm (1|M0) null r{address} r{data}:1 0x0 0x02008584"


def flags_for_old_operands(text):
    """The compiler of 2022 wrote operands of math macros that today's iga64 refuses by default."""
    return ["-Xno-ir-checking"] if re.search(rb"madm .* acc\d\.mme", text) else []


def parse(text, platform="xehpc", **settings):
    return iga_deps.parse(dedent(text).lstrip("\n"), platform, **settings)


def assign(kernel, **options):
    """Assign, and hold the result against both checkers, the input's orders and a second run."""
    result = iga_deps.assign(kernel, **options)
    fragment = options.get("fragment", False)
    assert iga_deps.lint(result.kernel, strict=True, fragment=fragment) == [], result.text
    assert naive.check(result.kernel, True) == set(), result.text
    assert options.get("fresh") or naive.lost_orders(kernel, result.kernel) == set(), result.text
    assert iga_deps.assign(result.kernel, **options).text == result.text
    return result


def may_fix_its_layout(text):
    """Whether a drawn kernel branches through a register that holds who knows what."""
    return bool(re.search(r"(jmpi|call \(1\) r63\.0) r[12]\d\.", text))


# Why a drawn kernel may be refused. Each of these is a part of a message.
CANNOT_MOVE = "so the code that it may reach cannot move"
IN_A_CHAIN = [
    "this needs a wait, so it cannot be in an {Atomic} chain",
    "this {Atomic} chain is still open where its block ends",
    "this depends on an earlier member of its {Atomic} chain",
]
KEPT_IN_A_CHAIN = [
    "cannot stay inside an {Atomic} chain",
    "this is fused with the send before it, so it needs a token of its own",
    "this dummy dpas destroys its accumulator",
]
BRANCH_TO_A_JOIN = "this (W) branch has to be waited for at its target"


def is_fair_refusal(text, error, keep=False, fragment=False):
    """Whether a drawn kernel is refused for one of the reasons that its text and options allow."""
    reasons = [BRANCH_TO_A_JOIN] if fragment else []
    if "Atomic" in text:
        reasons += IN_A_CHAIN
    if may_fix_its_layout(text):
        reasons.append(CANNOT_MOVE)
    if keep or may_fix_its_layout(text):  # code that cannot move keeps its annotations
        reasons += KEPT_IN_A_CHAIN
    return bool(error.place) and any(reason in error.message for reason in reasons)


def sampled(paths, count):
    """Some of the smaller half, evenly spread. All of them, if IGA_DEPS_WHOLE_CORPORA is set."""
    if os.environ.get("IGA_DEPS_WHOLE_CORPORA"):
        return paths
    smaller = sorted(sorted(paths, key=lambda path: path.stat().st_size)[: (len(paths) + 1) // 2])
    return smaller[:: max(len(smaller) // count, 1)][:count]


def waits(step):
    """Every wait of a step, in its field or on the syncs before it, such as {"F@1", "$2.dst"}."""
    found = set(str(step.swsb).split(","))
    for inserted in step.before:
        suffix = ".src" if inserted.operation.function == "allrd" else ".dst"
        found |= {
            f"${token}{suffix}" for token in range(32) if inserted.listed_tokens() >> token & 1
        }
        found |= set(str(inserted.swsb).split(","))
    return {each for each in found if re.search(r"@|\.src|\.dst", each)}


def syncs(kernel):
    return sum(each.operation.only_waits for each in kernel.instructions)


@cache
def bundled():
    """The text of each bundled kernel, by PLATFORM/NAME.asm."""
    with tarfile.open(ROOT / "examples/kernels.tar.gz") as archive:
        files = [member for member in archive if member.isfile()]
        return {f.name.removeprefix("kernels/"): archive.extractfile(f).read() for f in files}


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def run(*arguments, **options):
    """The command, as a process of its own."""
    options = {"capture_output": "stdout" not in options, "timeout": 120} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], **options)
