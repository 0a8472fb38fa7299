"""`sync.bar`, which waits for the other threads of the work-group."""

from iga_deps.emulator.registers import BARRIERS, SIGNALS, Array
from iga_deps.emulator.steps import Step
from iga_deps.emulator.threads import Threads

ENDED = 0xFFFFFFFF  # as its count of signals, so that no barrier waits for a thread that has ended


class BarrierWait(Step):
    """A thread passes its n-th barrier once every live thread of its group has sent n signals."""

    is_dynamic = True

    def ready(self, threads: Threads) -> Array:
        signals = threads.of_all_slots(SIGNALS).reshape(-1, threads.group_size).min(axis=1)
        passed = threads.window[BARRIERS // 4]
        is_open: Array = signals[threads.slots // threads.group_size] > passed
        return is_open

    def run(self, threads: Threads) -> None:
        threads.window[BARRIERS // 4] += threads.selected
