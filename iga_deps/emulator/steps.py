"""A step is an instruction, decoded once for all the threads that will execute it."""

from typing import NamedTuple

from iga_deps.emulator.channels import Channels
from iga_deps.emulator.operands import IndirectElements
from iga_deps.emulator.registers import Array
from iga_deps.emulator.threads import Threads
from iga_deps.hardware.messages import Message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction


class Site(NamedTuple):
    """An instruction in the loaded code. `number` counts through all the pieces of that code."""

    instruction: Instruction
    target: Target
    number: int
    address: int


class Step:
    """By itself it does nothing, like `nop` and most forms of `sync`.

    `reads` and `writes` are the positions of the very elements that `run` reads and writes, apart
    from the predicate and the `indirect` operands. The search for races goes by them.
    """

    is_dynamic = False  # it has to `resolve` before it runs, so it starts a block
    ends_block = False
    uses_float_mode = False

    def __init__(self, site: Site) -> None:
        self.site = site
        self.channels = Channels(site.instruction)
        self.reads = 0
        self.writes = 0
        self.indirect_sources: list[IndirectElements] = []
        self.indirect_dst: IndirectElements | None = None
        self.message: Message | None = None

    def ready(self, threads: Threads) -> Array | None:
        """For a dynamic step that waits for other threads: the columns that may go on."""
        return None

    def resolve(self, threads: Threads) -> "Step":
        """For a dynamic step: what it is, given the values in the threads' registers."""
        return self

    def locate(self, threads: Threads) -> tuple[int, int]:
        """The GRF positions that the indirect operands of any selected thread read and write."""
        return 0, 0

    def run(self, threads: Threads) -> None:
        pass
