"""`sync.bar`, which waits for the other threads of the work-group."""

from iga_deps.emulator.faults import Unsupported
from iga_deps.emulator.registers import BARRIERS, SIGNALS, Array
from iga_deps.emulator.steps import Site, Step
from iga_deps.emulator.threads import Threads
from iga_deps.isa.operands import File, Register, scalar_value

ENDED = 0xFFFFFFFF  # as its count of signals, so that no barrier waits for a thread that has ended


class BarrierWait(Step):
    """A thread passes its n-th barrier once every live thread of its group has sent n signals."""

    is_dynamic = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        barrier = site.instruction.sources[0]
        is_null = isinstance(barrier, Register) and barrier.file is File.NULL
        if not is_null and scalar_value(barrier) != 0:
            raise Unsupported("named barriers are not emulated")

    def ready(self, threads: Threads) -> Array:
        signals = threads.of_all_slots(SIGNALS).reshape(-1, threads.group_size).min(axis=1)
        passed = threads.window[BARRIERS // 4]
        is_open: Array = signals[threads.slots // threads.group_size] > passed
        return is_open

    def run(self, threads: Threads) -> None:
        threads.window[BARRIERS // 4] += threads.selected
