"""Checks the entries that a container states."""

from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import START_ALIGNMENT
from iga_deps.linter.findings import ERROR_LEVEL, Finding
from iga_deps.linter.rules import MISALIGNED_ENTRY


def find_misaligned_entries(kernel: Kernel) -> list[Finding]:
    """Where threads start above the stated offset, and meet more than `nop`s before it."""
    findings: list[Finding] = []
    for anchor in kernel.anchors:
        stated = anchor.stated_offset
        if stated > 0 and stated > kernel.offsets()[anchor.index]:
            message = (
                f"threads that should start at offset {stated:#x} run this first, since an entry"
                f" is rounded down to a multiple of {START_ALIGNMENT}"
            )
            finding = Finding(MISALIGNED_ENTRY, ERROR_LEVEL, anchor.index, message)
            finding.advise("put `nop`s before the entry, and state its new offset")
            findings.append(finding)
    return findings
