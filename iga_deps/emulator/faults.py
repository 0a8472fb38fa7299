"""The ways in which a run can end early."""

OUT_OF_BOUNDS = "out-of-bounds"
DEADLOCK = "deadlock"
STEP_LIMIT = "step-limit"
STRAY_THREAD = "stray-thread"


class Fault(Exception):
    """The kernel did something after which it cannot go on.

    `slot` is the thread's place in its batch. The machine fills in `index`, the instruction, and
    `thread`, the thread's number in the whole launch.
    """

    def __init__(self, rule: str, message: str, advice: str, slot: int) -> None:
        super().__init__(message)
        self.rule = rule
        self.message = message
        self.advice = advice
        self.slot = slot
        self.index = 0
        self.thread = 0


class Unsupported(Exception):
    """An instruction or a message that the emulator cannot execute. The text says which part."""
