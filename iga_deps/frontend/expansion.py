"""Lets one call of a frontend stand for several instructions, with registers of their own."""

from types import TracebackType
from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import shown, type_named
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.builder import KernelBuilder
from iga_deps.frontend.literals import Mnemonic, TypeName
from iga_deps.frontend.regions import region_of
from iga_deps.frontend.rules.lengths import grfs_for
from iga_deps.frontend.sharing import GRF, shared_register
from iga_deps.hardware.checks import end_byte_of
from iga_deps.isa.operands import OMITTED, File, Operand, Register


@final
class Expansion:
    """A context in which either all instructions are emitted or, after an error, none.

    The temporaries that are claimed in it are released at its end. `usage` reports them under
    the label `messages`.
    """

    def __init__(self, builder: KernelBuilder, tag: object) -> None:
        self.builder: Final = builder
        self.target: Final = builder.target
        self.tag: Final = tag
        self._checkpoint: Final = builder.checkpoint()
        self._temporaries: Final[list[RegBuffer]] = []
        self._results: Final[list[range]] = []  # the bytes that its messages have filled so far

    def __enter__(self) -> "Expansion":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.release_temporaries()
        if error is not None:
            self.builder.roll_back(self._checkpoint)

    def temporary(self, size: int, type: TypeName = "ud") -> Register:
        """The first of enough whole registers for `size` bytes."""
        buffer = self.builder.claim("messages", grfs_for(size, self.target), type)
        self._temporaries.append(buffer)
        return buffer.reg()

    def release_temporaries(self) -> None:
        while self._temporaries:
            self.builder.release(self._temporaries.pop(0))

    def note_result(self, register: Register, channels: int) -> None:
        self._results.append(self._bytes_of(register, channels))

    def check_intact(self, operand: object, channels: int) -> None:
        """Refuse an operand that an earlier message of the same call has overwritten."""
        if isinstance(operand, Register):
            read = self._bytes_of(operand, channels)
            for result in self._results:
                if read.start < result.stop and result.start < read.stop:
                    raise IgaDepsError(
                        f"this takes several messages, and one of them would overwrite `{operand}`"
                        " before the next has read it; load into other registers"
                    )

    def _bytes_of(self, register: Register, channels: int) -> range:
        start = register.number * self.target.grf_bytes
        if register.length != OMITTED:
            return range(start, start + register.length * self.target.grf_bytes)
        return range(
            start + register.first_bit // 8, start + end_byte_of(register, channels, False)
        )

    def emit(self, mnemonic: Mnemonic, size: int, *operands: Operand) -> None:
        """Emit arithmetic that runs in all channels, whatever the execution mask."""
        self.builder.emit(mnemonic, size, *operands, no_mask=True, tag=self.tag)


def register_of(given: object, what: str) -> Register:
    """A GRF with a type, given as such or as the buffer that it begins."""
    register = given.reg() if isinstance(given, RegBuffer) else given
    if isinstance(register, Register) and register.file is File.GRF:
        if register.type.name and not register.modifier:
            return register
    raise IgaDepsError(f"{what} is a buffer or a GRF with a type, not {shown(given)}")


def view(
    register: Register, grf_bytes: i64, offset: i64, type: TypeName = "", stride: int | None = 1
) -> Register:
    """The elements that begin `offset` bytes after `register`. A stride of None is a scalar."""
    kind = type_named(type) if type else register.type
    start = register.first_bit // 8 + offset
    number, sub = register.number + start // grf_bytes, start % grf_bytes * 8 // kind.bits
    return shared_register(GRF, number, sub, kind, region_of(stride), register.limit)


def from_channel(register: Register, grf_bytes: i64, channel: i64, channels: i64) -> Register:
    """What a source of `channels` channels holds for those from `channel` on."""
    region = register.layout(channels, False)
    offset = region.element(channel) * register.type.bits // 8
    first = view(register, grf_bytes, offset)
    return shared_register(GRF, first.number, first.sub, first.type, region, first.limit)
