"""Whatever depends on byte offsets, held as references to instructions.

A *place* is an index into a kernel's instructions, and their count is the place of the end.

Once code is inserted before an instruction, its place has two offsets. Its *landing* is where a
branch to it arrives, which is ahead of the inserted code. Its *own* offset is that of the
instruction itself. A *point* is a number that names one of the two.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.isa.opcodes import Opcode

UNSEEN: Final = -1  # the target of a branch through a register, and of `ret`
PROLOG: Final = "cross_thread_prolog"  # the name of an anchor at which threads start
MESA_RELOCATION: Final = "Mesa relocation"  # that of a `mov` whose constant the driver fills in
START_ALIGNMENT: Final = 64  # the address at which a thread starts has no lower bits


def landing(place: i64) -> i64:
    """The point at which a branch to a place arrives."""
    return 2 * place


def own(place: i64) -> i64:
    """The point at which the instruction of a place starts."""
    return 2 * place + 1


def place_of(point: i64) -> i64:
    return point // 2


@final
@mypyc_attr(acyclic=True)
class Jump:
    """A branch, with the places that it names. With one target, `uip` equals `jip`.

    `opcode` says how it behaves, so an instruction that writes `ip` has that of `jmpi`.
    """

    def __init__(self, index: i64, opcode: Opcode, jip: i64, uip: i64) -> None:
        self.index: Final = index
        self.opcode: Final = opcode
        self.jip: Final = jip
        self.uip: Final = uip


@final
@mypyc_attr(acyclic=True)
class Displacement:
    """Source `position` of instruction `index` is the distance in bytes between two points."""

    def __init__(self, index: i64, position: i64, origin: i64, target: i64) -> None:
        self.index: Final = index
        self.position: Final = position
        self.origin: Final = origin
        self.target: Final = target


@final
class FixedStretch:
    """The instructions from `start` up to `end` have to keep their distances from each other.

    Instruction `index` relies on that, and `reason` says how.
    """

    def __init__(self, index: i64, start: i64, end: i64, reason: str) -> None:
        self.index: Final = index
        self.start: Final = start
        self.end: Final = end
        self.reason: Final = reason


@final
class Anchor:
    """An instruction whose offset is recorded outside the code, as by a zebin.

    That is either an entry, where threads or callers come in, or a relocation.
    """

    def __init__(self, name: str, index: i64, is_entry: bool, stated_offset: int = -1) -> None:
        self.name: Final = name
        self.index: Final = index
        self.is_entry: Final = is_entry
        # What the container says, if threads do not start exactly there; otherwise -1.
        self.stated_offset: Final = stated_offset

    def point(self) -> i64:
        return landing(self.index) if self.is_entry else own(self.index)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Anchor, (self.name, self.index, self.is_entry, self.stated_offset)


@final
class References:
    """Everything in the code itself that depends on its offsets. Jumps are in text order."""

    def __init__(self) -> None:
        self.jumps: Final[list[Jump]] = []
        self.displacements: Final[list[Displacement]] = []
        self.fixed: Final[list[FixedStretch]] = []
