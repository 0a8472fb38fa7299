"""What makes Intel's drivers start without a GPU."""

import os

LIBRARIES = os.environ["RUNTIME_LIB"]


def simulate(device):
    """`device` is one of ocloc's names, such as `bmg-g21`. Nothing can be executed on it."""
    os.environ.update(
        NEOReadDebugKeys="1",
        SetCommandStreamReceiver="5",
        ProductFamilyOverride=device,
        HardwareInfoOverride="1x6x16",
        NEO_CACHE_PERSISTENT="0",
        # Debian builds the drivers without aubstream, which both of these would need.
        UseAubStream="0",
        UseExternalAllocatorForSshAndDsh="0",
    )
    if device == "cri":
        os.environ.update(ContextGroupSize="0")
