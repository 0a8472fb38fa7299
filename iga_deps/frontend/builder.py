"""Builds a kernel from objects."""

import os
from collections.abc import Mapping, Sequence
from typing import Final, SupportsIndex, TypeAlias, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.allocator import RegAllocator
from iga_deps.frontend.annotations import (
    check_notes,
    options_of,
    predicated,
    read_overrides,
    with_token,
)
from iga_deps.frontend.arguments import check_label, check_name, integer, shown
from iga_deps.frontend.buffers import RegBuffer
from iga_deps.frontend.extents import Registers, byte_runs
from iga_deps.frontend.grammar import destination_of, is_arithmetic, operation_for, sources_of
from iga_deps.frontend.literals import Mnemonic, TypeName
from iga_deps.frontend.rules.instructions import Restrictions
from iga_deps.frontend.rules.lengths import spelled
from iga_deps.frontend.rules.shapes import check_known_shape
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
    Notes,
    Options,
)
from iga_deps.isa.opcodes import INLINE, Form
from iga_deps.isa.operands import Operand, Register
from iga_deps.isa.swsb import Swsb
from iga_deps.kernel.kernel import MAX_INSTRUCTIONS, Kernel
from iga_deps.kernel.offsets import PROLOG, Anchor

Checkpoint: TypeAlias = tuple[int, Instruction | None, int, list[int], list[range]]


@final
@mypyc_attr(acyclic=True)
class Handle:
    """An emitted instruction. `index` is its place in the kernel, and its step's `index`."""

    def __init__(self, index: i64, origin: object) -> None:
        self.index: Final = index
        # It identifies the builder. A reference to the instruction would do so too, but then a
        # tag that keeps its handle would close a cycle that is never freed.
        self.origin: Final = origin

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Handle, (self.index, self.origin)

    def __repr__(self) -> str:
        return f"<Handle {self.index}>"


@final
class KernelBuilder:
    """Collects one kernel. A call that is refused changes nothing.

    `platform` is a name, a `.toml` file, a `Platform`, or the `target` of another kernel. `grf`
    and `tokens` are the numbers of registers and tokens, `mode` is the SWSB encoding mode, and
    `with_` and `without` switch workarounds on and off.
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
        self._allocator.reserve(0)  # Fences, barriers and the end of the thread read r0.
        self._restrictions: Final = Restrictions(target, self._allocator)
        self._instructions: Final[list[Instruction]] = []
        self._labels: Final[dict[str, int]] = {}
        self._last_label: i64 = 0  # the index at which it stands
        self._anchors: Final[list[Anchor]] = []
        # These two leave out the waiting syncs, which the assigner may drop.
        self._last: Instruction | None = None
        self._clock: i64 = 0
        # The waits that the next instruction takes on.
        self._after: list[int] = []
        self._after_bytes: list[range] = []
        self._built: Kernel | None = None
        self.declaration: object = None  # what `declare` was told, for the zebin

    def emit(
        self,
        mnemonic: Mnemonic,
        size: SupportsIndex = 1,
        *operands: Operand | RegBuffer | str | SupportsIndex,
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
        memory: str = "",
    ) -> Handle:
        """Append an instruction of `size` channels, with its operands in the order of the text.

        A buffer stands for its registers from the first on, a string for a label, and an integer
        for a descriptor or a branch offset.

        `no_mask` is `(W)`, `offset` the channel offset, `pred` the predicate, `cond` the condition
        modifier, and `options` what stands in braces. `tag` is any object of yours; it comes back
        on steps and diagnostics. `token` pins the token that the instruction sets. `swsb` is an
        annotation as if written, which `assign` replaces unless `keep` is set. `reads` and
        `writes` replace the footprints of operands. Messages whose `memory` differs touch
        different memory, so `schedule` may reorder them.
        """
        self._check_open()
        try:
            guard = NO_MASK if no_mask else UNGUARDED
            if pred is not None:
                guard = predicated(pred, no_mask)
            braces = NO_OPTIONS
            if options is not None or swsb is not None:
                braces = options_of(() if options is None else options, swsb)
            notes: Notes | None = None
            has_overrides = reads is not None or writes is not None
            if tag is not None or token is not None or keep or has_overrides or memory:
                notes = Notes(
                    keep=keep,
                    pinned=token is not None,
                    memory=memory,
                    reads=None if reads is None else read_overrides(reads, self.target),
                    writes=None if writes is None else byte_runs(writes, self.target),
                    overrides_dst=writes is not None,
                    tag=tag,
                )
            instruction = self._made(mnemonic, size, offset, operands, guard, cond, braces, notes)
            self._check(instruction)
            if token is not None:
                instruction = with_token(instruction, token, self.target)
        except IgaDepsError as error:
            tagged = "" if tag is None else f", tag {shown(tag)}"
            place = f"instruction {len(self._instructions)} (`{mnemonic[:60]}`{tagged})"
            raise IgaDepsError(f"{self.name}, {place}: {error.message}") from None
        return self._append(instruction)

    def label(self, name: str) -> None:
        """Name the place of the next instruction. Branches may use the name earlier."""
        self._check_open()
        check_label(name)
        if name in self._labels:
            raise IgaDepsError(f"{self.name}: the label `{name}` is defined twice")
        self._labels[name] = self._last_label = len(self._instructions)

    def entry(self) -> None:
        """Mark the place where threads start if the hardware has made their local ids.

        It gets the label `cross_thread_prolog`, and `assign` pads it to a multiple of 64 bytes.
        """
        self.label(PROLOG)
        self._anchors.append(Anchor(PROLOG, len(self._instructions), True))

    def wait(self, *awaited: Handle | list[Handle] | Registers) -> None:
        """Hold back the next instruction until these have finished, on every path to it.

        Give what `emit` or a message has returned, or registers, which stand for every access
        to them. At the end of the kernel the waits go into the result's `after`.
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
        type: TypeName = "ud",
        *,
        block: int | None = None,
        align: int = 1,
        at: int | Sequence[int] | None = None,
        lowest: bool = False,
        permutation: Sequence[int] | None = None,
    ) -> RegBuffer:
        """A buffer of `count` registers, in one piece or in blocks of `block`.

        It gets the registers that were released longest ago, or with `lowest` the lowest that fit.
        Each block starts at a multiple of `align`. `at` fixes the first register, or that of each
        block, and is the only way to get r0.
        """
        return self.registers.claim(
            label,
            count,
            type,
            block=block,
            align=align,
            at=at,
            lowest=lowest,
            permutation=permutation,
        )

    def release(self, *buffers: RegBuffer) -> None:
        """Give back the registers of these buffers, which hand out no operands afterwards."""
        for buffer in buffers:
            self.registers.release(buffer)

    def build(self) -> Kernel:
        """Resolve the labels and finish. Nothing can be added afterwards."""
        if self._built is None:
            kernel = Kernel(
                self.name,
                self.target,
                self._with_final_waits(),
                self._labels,
                anchors=self._anchors,
                origins=self._origins,
                buffers=[*self._allocator.buffers],
                movable=len(self._anchors) > 0,
                interface=self.declaration,
            )
            self._built = label_numeric_targets(kernel)
        return self._built

    def checkpoint(self) -> Checkpoint:
        """The present state, to which `roll_back` returns if a call is refused halfway."""
        return len(self._instructions), self._last, self._clock, self._after, self._after_bytes

    def roll_back(self, checkpoint: Checkpoint) -> None:
        """Take back the instructions since `checkpoint`. No label may have been set since."""
        count, self._last, self._clock, self._after, self._after_bytes = checkpoint
        del self._instructions[count:]

    def _made(
        self,
        mnemonic: str,
        size: object,
        offset: object,
        operands: tuple[object, ...],
        guard: Guard,
        condition: Condition | None,
        options: Options,
        notes: Notes | None,
    ) -> Instruction:
        operation = operation_for(mnemonic)
        channels = integer(size, "the execution size", 1, 32)
        first: i64 = 0 if offset is None else integer(offset, "the channel offset", 0, 28)
        if not operation.has_size and (channels != 1 or first != 0):
            raise IgaDepsError("this has no execution size; pass 1")
        if condition is not None and (not is_arithmetic(operation) or operation.form is Form.DPAS):
            raise IgaDepsError("only arithmetic takes a condition")
        if operation.opcode is INLINE and (guard is not UNGUARDED or repr(options)):
            raise IgaDepsError("its four words are the whole instruction")
        dst = destination_of(operation, operands, channels)
        sources = sources_of(operation, operands, channels)
        made = Instruction(
            operation, guard, channels, first, condition, dst, sources, options, notes
        )
        return spelled(made, self.target) if operation.form is Form.SEND else made

    def _check(self, instruction: Instruction) -> None:
        check_instruction(instruction, self.target)
        if instruction.notes is not None:
            check_notes(instruction, instruction.notes)
        if instruction.operation.form is Form.SEND:
            check_known_shape(instruction, self._instructions, self._last_label, self.target)
        self._restrictions.check(instruction)

    def _append(self, instruction: Instruction) -> Handle:
        index: i64 = len(self._instructions)
        if index == MAX_INSTRUCTIONS:
            raise IgaDepsError(f"a kernel may have at most {MAX_INSTRUCTIONS:,} instructions")
        if not instruction.operation.only_waits:
            if self._after or self._after_bytes:
                instruction = instruction.with_notes(
                    after=self._after, after_bytes=self._after_bytes
                )
                self._after, self._after_bytes = [], []
            self._last = instruction
            self._clock += 1
        self._instructions.append(instruction)
        return Handle(index, self._identity)

    def _note_waits(self, awaited: tuple[object, ...]) -> None:
        places: list[int] = []
        runs: list[range] = []
        for each in awaited:
            for part in each if isinstance(each, list) else [each]:
                if isinstance(part, Handle):
                    places.append(self._place_of(part))
                else:
                    runs += byte_runs(part, self.target)
        self._after += places
        self._after_bytes += runs

    def _place_of(self, handle: Handle) -> int:
        if handle.origin is not self._identity:
            raise IgaDepsError(f"{self.name}: {shown(handle)} comes from another builder")
        instruction = self._instructions[handle.index]
        if instruction.operation.form in (Form.SYNC, Form.NOP, Form.ILLEGAL):
            raise IgaDepsError(f"{self.name}: `{instruction}` leaves nothing to wait for")
        return handle.index

    def _with_final_waits(self) -> list[Instruction]:
        """The instructions, with the waits that no later instruction has taken on."""
        last, instructions = self._last, self._instructions
        if last is None or not (self._after or self._after_bytes):
            return instructions
        if last.has(EOT):
            raise IgaDepsError(f"{self.name}: a wait after the end of the thread orders nothing")
        # The end of a kernel waits for every register, and for every instruction that some
        # instruction waits for. So each of these only has to be waited for, and names itself.
        instructions = list(instructions)
        for place in self._after:
            awaited = instructions[place]
            earlier = [] if awaited.notes is None else awaited.notes.after
            instructions[place] = awaited.with_notes(after=[*earlier, place])
        return instructions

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
