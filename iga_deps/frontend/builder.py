"""Builds a kernel from objects."""

import os
from collections.abc import Mapping, Sequence
from typing import Final, SupportsIndex, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.allocator import RegAllocator
from iga_deps.frontend.annotations import (
    notes_of,
    options_of,
    override_reads,
    override_writes,
    predicated,
    with_token,
)
from iga_deps.frontend.arguments import check_label, check_name, integer, shown
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.extents import Registers, byte_runs
from iga_deps.frontend.grammar import destination_of, is_arithmetic, operation_for, sources_of
from iga_deps.frontend.lengths import with_legal_lengths
from iga_deps.frontend.targets import label_numeric_targets
from iga_deps.hardware.checks import check_instruction
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import Layer, Request
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import (
    ATOMIC,
    EOT,
    NO_MASK,
    NO_OPTIONS,
    UNGUARDED,
    Condition,
    Guard,
    Instruction,
    Options,
)
from iga_deps.isa.opcodes import INLINE, Form, Spelling
from iga_deps.isa.operands import Operand, Register
from iga_deps.isa.swsb import Swsb
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS, Kernel


@final
@mypyc_attr(acyclic=True)
class Handle:
    """An emitted instruction. `index` is its place in the kernel, and its step's `index`."""

    def __init__(self, index: i64, origin: object) -> None:
        self.index: Final = index
        # Not the instruction: a tag that keeps its handle would close a cycle that is never freed.
        self.origin: Final = origin

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Handle, (self.index, self.origin)

    def __repr__(self) -> str:
        return f"<Handle {self.index}>"


@final
class KernelBuilder:
    """Collects one kernel. A call that is refused changes nothing.

    `platform` is a name, a `.toml` file, a `Platform`, or the `target` of another kernel.
    """

    def __init__(
        self,
        platform: str | os.PathLike[str] | Platform | Target,
        name: str = "kernel",
        *,
        grf: int | None = None,
        tokens: int | None = None,
        mode: str | int | None = None,
        with_: Sequence[str] = (),
        without: Sequence[str] = (),
    ) -> None:
        check_name(name, "kernel")
        target, origins = _settle(platform, grf, tokens, mode, with_, without)
        self.name: Final = name
        self.target: Final = target
        self._origins: Final = origins
        self._identity: Final = object()
        self._allocator: Final = RegAllocator(target.grfs, target.grf_bytes)
        self._instructions: Final[list[Instruction]] = []
        self._labels: Final[dict[str, int]] = {}
        self._last: Instruction | None = None  # other than a waiting sync
        self._clock: i64 = 0  # and how many of those there are
        # The waits that the next instruction takes on.
        self._after: list[int] = []
        self._after_bytes: list[range] = []
        self._built: Kernel | None = None

    def emit(
        self,
        mnemonic: str,
        size: SupportsIndex = 1,
        *operands: Operand | str | SupportsIndex,
        no_mask: bool = False,
        options: Sequence[str] | None = None,
        offset: SupportsIndex | None = None,
        pred: Register | Guard | None = None,
        cond: Condition | None = None,
        tag: object = None,
        token: SupportsIndex | None = None,
        swsb: Swsb | str | None = None,
        keep: bool = False,
        reads: Mapping[int, Registers] | None = None,
        writes: Registers | None = None,
    ) -> Handle:
        """Append an instruction, with its operands in the order of the assembly text.

        A string is a label; an integer is a descriptor or a branch offset. `token` pins the
        token that it sets. `swsb` is an annotation as if written, which `assign` replaces
        unless `keep` is set. `reads` and `writes` replace the footprints of operands.
        """
        try:
            guard = NO_MASK if no_mask else UNGUARDED
            if pred is not None:
                guard = predicated(pred, no_mask)
            braces = NO_OPTIONS
            if options is not None or swsb is not None:
                braces = options_of(() if options is None else options, swsb)
            instruction = self._checked(mnemonic, size, offset, operands, guard, cond, braces)
            if token is not None:
                instruction = with_token(instruction, token, self.target)
                notes_of(instruction).pinned = True
            if reads is not None:
                override_reads(instruction, reads, self.target)
            if writes is not None:
                override_writes(instruction, writes, self.target)
        except IgaDepsError as error:
            tagged = "" if tag is None else f", tag {shown(tag)}"
            place = f"instruction {len(self._instructions)} (`{mnemonic[:60]}`{tagged})"
            raise IgaDepsError(f"{self.name}, {place}: {error.message}") from None
        if tag is not None or keep:
            notes = notes_of(instruction)
            notes.tag, notes.keep = tag, keep
        return self._append(instruction)

    def label(self, name: str) -> None:
        """Name the place of the next instruction. Branches may use the name earlier."""
        self._check_open()
        check_label(name)
        if name in self._labels:
            raise IgaDepsError(f"{self.name}: the label `{name}` is defined twice")
        self._labels[name] = len(self._instructions)

    def wait(self, *awaited: Handle | Registers) -> None:
        """Hold back the next instruction until these have finished, on every path to it.

        For registers, that is every access to them. At the end of the kernel the waits
        go into the result's `after`.
        """
        self._check_open()
        last = self._last
        if last is not None and last.has(ATOMIC) and not last.has(EOT):
            message = "no wait can stand inside an {Atomic} chain; put it before the first member"
            raise IgaDepsError(f"{self.name}: {message}")
        self._note_waits(awaited)

    @property
    def registers(self) -> RegAllocator:
        """The allocator whose buffers label this kernel's registers."""
        self._check_open()
        self._allocator.now = self._clock
        return self._allocator

    def claim(
        self,
        label: str,
        count: int,
        type: str = "ud",
        *,
        block: int | None = None,
        align: int = 1,
        at: int | Sequence[int] | None = None,
        permutation: Sequence[int] | None = None,
    ) -> RegBuffer:
        """See `RegAllocator.claim`."""
        return self.registers.claim(
            label, count, type, block=block, align=align, at=at, permutation=permutation
        )

    def release(self, buffer: RegBuffer) -> None:
        self.registers.release(buffer)

    def build(self) -> Kernel:
        """Resolve the labels and finish. Nothing can be added afterwards."""
        if self._built is None:
            kernel = Kernel(
                self.name,
                self.target,
                self._instructions,
                self._labels,
                origins=self._origins,
                buffers=[*self._allocator.buffers],
            )
            self._wait_at_end()
            self._built = label_numeric_targets(kernel)
        return self._built

    def _checked(
        self,
        mnemonic: str,
        size: object,
        offset: object,
        operands: tuple[object, ...],
        guard: Guard,
        condition: Condition | None,
        options: Options,
    ) -> Instruction:
        operation = operation_for(mnemonic)
        channels = integer(size, "the execution size", 1, 32)
        first: i64 = 0 if offset is None else integer(offset, "the channel offset", 0, 28)
        if not operation.has_size and (channels != 1 or first != 0):
            raise IgaDepsError("this has no execution size; pass 1")
        if condition is not None and not is_arithmetic(operation):
            raise IgaDepsError("only arithmetic takes a condition")
        if operation.opcode is INLINE and (guard is not UNGUARDED or repr(options)):
            raise IgaDepsError("its four words are the whole instruction")
        dst = destination_of(operation, operands, channels)
        sources = sources_of(operation, operands, channels)
        made = Instruction(operation, guard, channels, first, condition, dst, sources, options)
        if operation.form is Form.SEND and operation.spelling is Spelling.DESCRIPTORS:
            made = with_legal_lengths(made, self.target)
        check_instruction(made, self.target)
        return made

    def _append(self, instruction: Instruction) -> Handle:
        self._check_open()
        index: i64 = len(self._instructions)
        if index == MAX_INSTRUCTIONS:
            raise IgaDepsError(f"a kernel may have at most {MAX_INSTRUCTIONS:,} instructions")
        self._instructions.append(instruction)
        if not instruction.operation.only_waits:  # the assigner may drop those
            self._last = instruction
            self._clock += 1
            if self._after or self._after_bytes:
                notes = notes_of(instruction)
                notes.after, notes.after_bytes = self._after, self._after_bytes
                self._after, self._after_bytes = [], []
        return Handle(index, self._identity)

    def _note_waits(self, awaited: tuple[object, ...]) -> None:
        places: list[int] = []
        runs: list[range] = []
        for each in awaited:
            if isinstance(each, Handle):
                places.append(self._place_of(each))
            else:
                runs += byte_runs(each, self.target)
        self._after += places
        self._after_bytes += runs

    def _place_of(self, handle: Handle) -> int:
        if handle.origin is not self._identity:
            raise IgaDepsError(f"{self.name}: {shown(handle)} comes from another builder")
        instruction = self._instructions[handle.index]
        if instruction.operation.form in (Form.SYNC, Form.NOP, Form.ILLEGAL):
            raise IgaDepsError(f"{self.name}: `{instruction}` leaves nothing to wait for")
        return handle.index

    def _wait_at_end(self) -> None:
        last = self._last
        if last is None or not (self._after or self._after_bytes):
            return
        if last.has(EOT):
            raise IgaDepsError(f"{self.name}: a wait after the end of the thread orders nothing")
        # The end of a kernel waits for every register, and for each instruction that any other
        # waits for. So it is enough that these wait for their own previous run.
        for place in self._after:
            notes_of(self._instructions[place]).after.append(place)

    def _check_open(self) -> None:
        if self._built is not None:
            raise IgaDepsError(f"{self.name} is already built; start a new KernelBuilder")

    def __len__(self) -> int:
        return len(self._instructions)

    def __repr__(self) -> str:
        return f"<KernelBuilder {self.name}: {len(self)} instructions for {self.target.name}>"


def _settle(
    platform: object,
    grf: int | None,
    tokens: int | None,
    mode: str | int | None,
    with_: Sequence[str],
    without: Sequence[str],
) -> tuple[Target, dict[str, str]]:
    if isinstance(platform, Target):
        if (grf, tokens, mode) != (None, None, None) or with_ or without:
            raise IgaDepsError("a target has all its settings; pass its platform to change them")
        return platform, {}
    values = {"platform": platform, "grf": grf, "tokens": tokens, "mode": mode}
    for key, names in (("with", with_), ("without", without)):
        values[key] = names.replace(",", " ").split() if isinstance(names, str) else names
    return Request([Layer("the call", values)], []).resolve("", [])
