"""What a kernel's code needs the runtime to set up, which it does only if `.ze_info` asks."""

from typing import NamedTuple

from iga_deps.hardware.messages import decode_message
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import File, Immediate, Register
from iga_deps.kernel.kernel import Kernel

BARRIER_COUNTS = (0, 1, 2, 4, 8, 16, 24, 32)  # the runtime can set up no other number


class Needs(NamedTuple):
    """The indices of the instructions that need each thing."""

    dpas: list[int]  # `has_dpas` switches the systolic array on
    barriers: dict[int, int]  # with the number of the barrier that each uses
    unknown_barriers: list[int]  # these take that number from a register
    local_memory: list[int]

    def barrier_count(self) -> int:
        """Enough for the barriers whose numbers are known."""
        highest = max(self.barriers.values(), default=-1)
        return next((count for count in BARRIER_COUNTS if count > highest), BARRIER_COUNTS[-1])


def needs_of(kernel: Kernel) -> Needs:
    needs = Needs([], {}, [], [])
    for index, instruction in enumerate(kernel.instructions):
        form = instruction.operation.form
        if form is Form.DPAS:
            needs.dpas.append(index)
        elif form is Form.SEND:
            message = decode_message(instruction, kernel.target)
            if message.is_barrier:  # its payload has the number, and the wait for it repeats that
                needs.barriers[index] = 0
            elif message.is_slm and not message.is_fence:
                needs.local_memory.append(index)
        elif form is Form.SYNC and instruction.operation.function == "bar":
            if (number := _barrier_number(instruction)) is None:
                needs.unknown_barriers.append(index)
            else:
                needs.barriers[index] = number
    return needs


def _barrier_number(wait: Instruction) -> int | None:
    source = wait.sources[0] if wait.sources else None
    if isinstance(source, Register) and source.file is not File.NULL:
        return None
    return int(source.value) if isinstance(source, Immediate) else 0
