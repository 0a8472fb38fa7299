"""Finds the references of a kernel: where its branches lead, and what counts on its offsets."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.isa.instruction import COMPACTED, Instruction
from iga_deps.isa.opcodes import BRC, BRD, CALL, CALLA, JMPI, MOV, RET, Form
from iga_deps.isa.operands import IP, File, Immediate, Indirect, Label, Operand, Register
from iga_deps.kernel.bisection import count_below
from iga_deps.kernel.offsets import (
    UNSEEN,
    Displacement,
    FixedStretch,
    Jump,
    References,
    landing,
    own,
)

_TABLE_ROW_BYTES: Final = 16
_FARTHEST_USE: Final = 256  # instructions between an address and the arithmetic on it


class LinkError(Exception):
    """The arguments are the index of an instruction and what is wrong with it."""


def code_offsets(instructions: list[Instruction]) -> vec[i64]:
    """The byte offset of each instruction, and of the end."""
    offsets = vec[i64]([0] * (len(instructions) + 1))
    for index in range(i64(len(instructions))):
        offsets[index + 1] = offsets[index] + instructions[index].code_bytes()
    return offsets


def place_at(offsets: vec[i64], offset: int) -> int:
    """The place that starts at a byte offset, or -1."""
    if not 0 <= offset <= int(offsets[len(offsets) - 1]):
        return -1
    index = count_below(offsets, offset)
    return index if offsets[index] == offset else -1


@final
class _Address:
    """A register holds the address of `point` or, if `negated`, some target less that address."""

    def __init__(self, point: i64, negated: bool) -> None:
        self.point: Final = point
        self.negated: Final = negated
        self.is_subtracted = False  # it has served a computed call, and may serve another


@final
class Linker:
    def __init__(
        self, instructions: list[Instruction], labels: dict[str, int], grf_bytes: i64
    ) -> None:
        self.instructions: Final = instructions
        self.labels: Final = labels
        self.grf_bytes: Final = grf_bytes
        self.found: Final = References()
        self.jumps: Final[dict[int, Jump]] = {}
        self.entered: Final[set[int]] = set()
        self.explained: Final[set[int]] = set()  # register branches whose target comes from `ip`
        self.is_all_fixed = False
        self._offsets = vec[i64]()

    def link(self) -> References:
        sources_of_addresses: list[int] = []
        for index in range(i64(len(self.instructions))):
            instruction = self.instructions[index]
            if instruction.operation.form is Form.BRANCH:
                self._link_branch(index, instruction)
                if self._calls_next(index):
                    sources_of_addresses.append(index)
            elif instruction.names_code and self._names_ip(index, instruction):
                sources_of_addresses.append(index)
        through_registers = [jump for jump in self.jumps.values() if jump.jip == UNSEEN]
        if sources_of_addresses or through_registers:
            self.entered.update(self._open_labels())
            for jump in self.jumps.values():
                self.entered.update((jump.jip, jump.uip))
        for source in sources_of_addresses:
            self._follow_address(source)
        for jump in through_registers:
            self._check_register_branch(jump.index)
        self.found.jumps.extend([self.jumps[place] for place in sorted(self.jumps)])
        return self.found

    def _open_labels(self) -> list[int]:
        """The places of those that unseen code may jump to. A `reaches` note explains its own."""
        noted = {each.notes.reaches for each in self.instructions if each.notes is not None}
        return [place for name, place in self.labels.items() if name not in noted]

    def _place_after(self, place: i64, distance: int) -> i64:
        if not len(self._offsets):
            self._offsets = code_offsets(self.instructions)
        return place_at(self._offsets, int(self._offsets[place]) + distance)

    def _fix_all(self, index: i64, reason: str) -> None:
        if not self.is_all_fixed:
            self.is_all_fixed = True
            self.found.fixed.append(FixedStretch(index, 0, len(self.instructions), reason))

    # Branches that name their targets

    def _link_branch(self, index: i64, branch: Instruction) -> None:
        jip: i64 = UNSEEN
        uip: i64 = UNSEEN
        if not _is_external(branch):
            jip = uip = self._target(index, 0)
            if len(branch.sources) > 1 and jip != UNSEEN:
                uip = self._target(index, 1)
        self.jumps[index] = Jump(index, branch.operation.opcode, jip, uip)

    def _target(self, index: i64, position: i64) -> i64:
        branch = self.instructions[index]
        operand = branch.sources[position]
        if isinstance(operand, Label):
            return self._labelled(index, operand)
        if not isinstance(operand, Immediate):
            return UNSEEN
        is_absolute = branch.operation.opcode is CALLA
        base: i64 = 0 if is_absolute else index
        reached = self._place_after(base, int(operand.value))
        if reached < 0:
            byte = int(self._offsets[base]) + int(operand.value)
            message = f"this branch leads to byte {byte}, where no instruction starts"
            raise LinkError(index, message)
        origin = landing(0) if is_absolute else own(index)
        self.found.displacements.append(Displacement(index, position, origin, landing(reached)))
        return reached

    def _labelled(self, index: i64, label: Label) -> i64:
        place = self.labels.get(label.name)
        if place is None:
            raise LinkError(index, f"the label `{label.name}` is not defined")
        return place

    # Arithmetic on addresses of code (rule O6)

    def _names_ip(self, index: i64, instruction: Instruction) -> bool:
        """Also checks a label that is an operand. The assembler keeps its value up to date."""
        found = _is_ip(instruction.dst)
        for source in instruction.sources:
            if isinstance(source, Label):
                self._labelled(index, source)
            found = found or _is_ip(source)
        return found

    def _calls_next(self, index: i64) -> bool:
        """Xe-HP cannot read `ip`, so it calls the next instruction, which adds to the address."""
        jump = self.jumps[index]
        if jump.opcode is not CALL or jump.jip != index + 1 or jump.jip == len(self.instructions):
            return False
        place = jump.jip
        while place + 1 < len(self.instructions) and self.instructions[place].only_waits():
            place += 1
        following = self.instructions[place]
        slot = self._first_byte(self.instructions[index].dst)
        return following.operation.text == "add" and self._first_byte(following.dst) == slot

    def _follow_address(self, first: i64) -> None:
        """Follows an address down the text. Unless each use is understood, nothing may move."""
        instruction = self.instructions[first]
        held: dict[int, _Address] = {}  # by the first byte of the register
        start = first
        if instruction.operation.form is Form.BRANCH:
            start += 1
            held[self._first_byte(instruction.dst)] = _Address(landing(start), False)
        elif _is_ip(instruction.dst):
            self.jumps[first] = Jump(first, JMPI, UNSEEN, UNSEEN)
        is_straight = understood = True
        for index in range(start, min(start + _FARTHEST_USE, len(self.instructions))):
            is_straight = is_straight and (index == start or index not in self.entered)
            if not is_straight:
                held = {byte: each for byte, each in held.items() if not each.is_subtracted}
            understood = self._use(index, first, held, is_straight)
            if not understood or not held:
                break
            if index in self.jumps and self.jumps[index].jip != index + 1:
                is_straight = False
        if not understood or any([address.negated for address in held.values()]):
            self._fix_all(first, "computes with its own address in a way that cannot be followed")

    def _use(self, index: i64, first: i64, held: dict[int, _Address], is_straight: bool) -> bool:
        """Takes one instruction on the way down from `first`. False if it is not understood."""
        instruction = self.instructions[index]
        positions = [
            position
            for position, source in enumerate(instruction.sources)
            if (index == first and _is_ip(source)) or self._overlapped(instruction, source, held)
        ]
        if not positions or instruction.operation.form is Form.SEND:
            self._forget_overwritten(instruction, held)
            return True
        source = instruction.sources[positions[0]]
        address = _Address(own(index), False) if _is_ip(source) else None
        if address is None:
            address = held.get(self._first_byte(source))
        if address is None or len(positions) > 1 or not isinstance(source, Register):
            return False
        if instruction.operation.form is Form.BRANCH:
            return self._branch_to(index, first, address, is_straight)
        if instruction.size != 1 or (instruction.guard.flag and not _is_ip(instruction.dst)):
            return False
        if instruction.operation.opcode is MOV and not source.modifier:
            return self._store(index, address, held)
        if instruction.operation.text != "add" or not is_straight:
            return False
        return self._add(index, positions[0], address, held)

    def _add(self, index: i64, position: i64, address: _Address, held: dict[int, _Address]) -> bool:
        sources = self.instructions[index].sources
        source, other = sources[position], sources[1 - position]
        assert isinstance(source, Register)
        if source.modifier == "-" and not address.negated:
            address.is_subtracted = True
            return self._store(index, _Address(address.point, True), held)
        if source.modifier or not isinstance(other, Immediate):
            return False
        place = self._reached(index, address, _signed(other))
        if place < 0:
            return False
        displacements = self.found.displacements
        if not address.negated:
            displacements.append(Displacement(index, 1 - position, address.point, landing(place)))
            return self._store(index, _Address(landing(place), False), held)
        # The sum is the distance from `place` to the target, so it serves only a branch there.
        displacements.append(Displacement(index, 1 - position, own(place), address.point))
        self.explained.add(place)
        del held[self._first_byte(source)]
        self._forget_overwritten(self.instructions[index], held)
        return place in self.jumps and self.jumps[place].jip == UNSEEN

    def _reached(self, index: i64, address: _Address, distance: int) -> i64:
        """A `reaches` note outranks the constant, which an edit of the text may have outdated."""
        notes = self.instructions[index].notes
        if notes is None or not notes.reaches:
            return self._place_after(address.point >> 1, -distance if address.negated else distance)
        place = self._labelled(index, Label(notes.reaches))
        while address.negated and place < len(self.instructions) and place not in self.jumps:
            place += 1
        return place

    def _store(self, index: i64, address: _Address, held: dict[int, _Address]) -> bool:
        instruction = self.instructions[index]
        if _is_ip(instruction.dst):
            place = address.point >> 1
            self.jumps[index] = Jump(index, JMPI, place, place)
            return not address.negated and address.point == landing(place)
        self._forget_overwritten(instruction, held)
        first = self._first_byte(instruction.dst)
        held[first] = address
        return first >= 0

    def _branch_to(self, index: i64, first: i64, address: _Address, is_straight: bool) -> bool:
        opcode = self.instructions[index].operation.opcode
        self.explained.add(index)
        if opcode is RET and is_straight and self.jumps.get(first) is not None:
            # This is no return from a subroutine, but a jump to a known place.
            self.jumps[first] = Jump(first, JMPI, first + 1, first + 1)
            self.jumps[index] = Jump(index, JMPI, address.point >> 1, address.point >> 1)
        return not address.negated and (opcode is RET or opcode is CALLA)

    def _first_byte(self, operand: Operand | None) -> i64:
        if not isinstance(operand, Register) or operand.file is not File.GRF:
            return -1
        return operand.number * self.grf_bytes + operand.first_bit // 8

    def _touches(self, instruction: Instruction, operand: Operand | None, byte: i64) -> bool:
        """Whether an operand of arithmetic, or of a branch, spans a byte of the GRFs."""
        first = self._first_byte(operand)
        if first < 0 or not isinstance(operand, Register):
            return False
        channels: i64 = 1 if instruction.operation.form is Form.BRANCH else instruction.size
        elements = operand.layout(channels, operand is instruction.dst).last_element(channels) + 1
        return first <= byte < first + elements * operand.type.bits // 8

    def _overlapped(self, user: Instruction, source: Operand, held: dict[int, _Address]) -> bool:
        if isinstance(source, Indirect):
            return len(held) > 0
        return any([self._touches(user, source, byte) for byte in held])

    def _forget_overwritten(self, instruction: Instruction, held: dict[int, _Address]) -> None:
        if instruction.guard.flag is None:
            for byte in list(held):
                if self._touches(instruction, instruction.dst, byte):
                    del held[byte]

    # Branches through a register

    def _check_register_branch(self, index: i64) -> None:
        branch = self.instructions[index]
        if index in self.explained or _is_external(branch):
            return
        opcode = branch.operation.opcode
        writer = self._last_writer(index, branch.sources[0])
        if opcode is JMPI or opcode is BRD or opcode is BRC:
            self._fix_reach(index, writer)
            return
        maker = None if writer < 0 else self.instructions[writer]
        if maker is not None and not isinstance(maker.sources[-1], (Register, Indirect)):
            is_distance = opcode is CALL and maker.operation.opcode is MOV
            if is_distance or (opcode is RET and maker.operation.text == "add"):
                self._fix_all(index, "branches by a number of bytes that is put in a register")

    def _fix_reach(self, index: i64, writer: i64) -> None:
        """Compilers follow a computed jump with a table of jumps, and may land just behind it."""
        end = index + 1
        while end < len(self.instructions) and _is_table_row(self.instructions[end]):
            end += 1
        if end > index + 1 and self._steps_by_rows(writer):
            self.found.fixed.append(FixedStretch(index, index, end, "jumps into a table"))
        else:
            self._fix_all(index, "jumps by a number of bytes that is computed at run time")

    def _steps_by_rows(self, writer: i64) -> bool:
        """False if the offset is seen to be a constant, or to grow by more than a row."""
        if writer >= 0 and self.instructions[writer].operation.text == "add":
            writer = self._last_writer(writer, self.instructions[writer].sources[0])
        if writer < 0:
            return True
        maker = self.instructions[writer]
        name, factor = maker.operation.text, maker.sources[-1]
        if not isinstance(factor, Immediate):
            return not isinstance(factor, Label)
        step = 1 << (_signed(factor) & 31) if name == "shl" else _signed(factor)
        return name != "mov" and (name not in ("shl", "mul", "mad") or step == _TABLE_ROW_BYTES)

    def _last_writer(self, index: i64, operand: Operand) -> i64:
        """The arithmetic above `index`, in its block, that has made `operand`; or -1."""
        byte = self._first_byte(operand)
        for above in range(index - 1, max(index - _FARTHEST_USE, -1), -1):
            if above + 1 in self.entered or above in self.jumps:
                break
            instruction = self.instructions[above]
            if self._touches(instruction, instruction.dst, byte):
                return above if instruction.operation.form is Form.ALU else -1
        return -1


def _is_ip(operand: Operand | None) -> bool:
    return isinstance(operand, Register) and operand.bank is IP


def _is_external(branch: Instruction) -> bool:
    return branch.notes is not None and branch.notes.external


def _is_table_row(instruction: Instruction) -> bool:
    is_jump = instruction.operation.opcode is JMPI and instruction.guard.flag is None
    named = is_jump and isinstance(instruction.sources[0], (Label, Immediate))
    return named and not instruction.has(COMPACTED)


def _signed(constant: Immediate) -> int:
    """Its value in a sum of 32 bits."""
    bits = 32 if constant.type.name.startswith("u") else min(int(constant.type.bits), 32)
    value = int(constant.value) if isinstance(constant.value, int) else 0
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
