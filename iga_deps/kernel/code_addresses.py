"""Follows addresses of code, and counts of bytes, through the registers (rule O6).

Code that adds a constant to `ip` means an instruction by it, and the constant has to change when
code is inserted in between. This analysis proves which instruction that is. It also finds every
branch whose register may hold a count of bytes that it cannot explain, since no code may then move.

State: a `_Value` for each dword of the GRFs that may hold something of the kind.
Join: equal values stay, and become uncertain if a path lacks them. Others become `_UNEXPLAINED`.
Transfer: `mov` copies values, `add` makes new ones, a branch consumes one, any other write ends it.

The flow graph lets a subroutine return to every one of its callers. So that one caller's values do
not reach another, they go round the call on an edge of their own, and a `ret` drops them.
"""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import ADD, CALL, CALLA, MOV, RET, Form
from iga_deps.isa.operands import Immediate, Indirect, Label, Operand, Register, is_ip
from iga_deps.kernel.branch_inputs import TABLE_ROW_BYTES, counts_rows
from iga_deps.kernel.dwords import NO_DWORD, Dwords
from iga_deps.kernel.flow.dataflow import Dataflow
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.flow.regions import Exit, Region, find_regions
from iga_deps.kernel.offsets import UNSEEN, landing, own, place_of

_MOST_VISITS: Final = 32

# The kinds of value.
_ADDRESS: Final = 0  # the address of a point, or of one of several if that is `UNSEEN`
_LESS_ADDRESS: Final = 1  # some target less the address of a point
_CALL_DISTANCE: Final = 2  # that plus a constant: the distance from a call to the target
_NUMBER: Final = 3  # made from constants
_ROWS: Final = 4  # a multiple of the size of a row in a table of jumps
_UNEXPLAINED: Final = 5  # anything else that a constant was added to, or that comes from `ip`

_NOT_FOLLOWED: Final = "computes with its own address in a way that cannot be followed"
_BY_NUMBER: Final = "branches by a number of bytes that is put in a register"


@final
@mypyc_attr(acyclic=True)
class _Value:
    """`about` is the point of an address, or the index of the `add` that made a call's distance.

    A value is *certain* if the dword holds it on every path. It is *raw* from the read of `ip`
    until a constant has been added. After that, a compiler may leave it behind in the register, so
    that what reads it may well be reading something else.
    """

    def __init__(
        self,
        kind: i64,
        about: i64 = UNSEEN,
        is_raw: bool = False,
        is_certain: bool = True,
        is_callers: bool = False,
    ) -> None:
        self.kind: Final = kind
        self.about: Final = about
        self.is_raw: Final = is_raw
        self.is_certain: Final = is_certain
        self.is_callers: Final = is_callers  # it was there when this subroutine was called

    def is_one_point(self) -> bool:
        is_address = self.kind == _ADDRESS or self.kind == _LESS_ADDRESS
        return is_address and self.is_certain and self.about != UNSEEN

    def comes_from_ip(self) -> bool:
        return self.kind in (_ADDRESS, _LESS_ADDRESS, _CALL_DISTANCE)

    def used(self) -> "_Value":
        return _Value(self.kind, self.about, False, self.is_certain, self.is_callers)

    def passed(self, to_callee: bool) -> "_Value":
        return _Value(self.kind, self.about, self.is_raw, self.is_certain, to_callee)

    def joined(self, other: "_Value | None") -> "_Value":
        if other is None:
            return _Value(self.kind, self.about, self.is_raw, False, self.is_callers)
        kind, about = self.kind, self.about
        if other.kind != kind or other.about != about:
            kind = _ADDRESS if kind == other.kind == _ADDRESS else _UNEXPLAINED
            about = UNSEEN
        is_raw, is_certain = self.is_raw or other.is_raw, self.is_certain and other.is_certain
        return _Value(kind, about, is_raw, is_certain, self.is_callers and other.is_callers)

    def parts(self) -> tuple[i64, i64, bool, bool, bool]:
        return self.kind, self.about, self.is_raw, self.is_certain, self.is_callers


@final
class Sum:
    """Instruction `index` adds the constant in its source `position` to the address of `point`.

    If it `serves_call`, it adds the constant to some target less that address. The result is then
    the distance from one particular branch to the target, and is wrong for any other.
    """

    def __init__(self, index: i64, position: i64, point: i64, serves_call: bool) -> None:
        self.index: Final = index
        self.position: Final = position
        self.point: Final = point
        self.serves_call: Final = serves_call


@final
class AddressUses:
    """What the analysis has found, by the index of each instruction."""

    def __init__(self) -> None:
        self.sums: Final[dict[int, Sum]] = {}
        self.taken_sums: Final[dict[int, int]] = {}  # the `add` that made the distance of a branch
        self.targets: Final[dict[int, int]] = {}  # the place to which its address surely leads
        self.table_jumps: Final[set[int]] = set()  # it goes by a number of rows
        self.unproved: Final[dict[int, str]] = {}  # why it keeps all code from moving

    def forget(self, index: int) -> None:
        """Only the last visit to an instruction counts, since that has seen every path."""
        self.sums.pop(index, None)
        self.taken_sums.pop(index, None)
        self.targets.pop(index, None)
        self.table_jumps.discard(index)
        self.unproved.pop(index, None)


@final
class AddressFlow(Dataflow):
    """One run of the analysis, over one flow graph.

    `place_reached` says where the constant of a sum leads, or gives -1. `ip_calls` are the calls
    that serve to read `ip`. What does not come from `ip` is followed only in the `watched` dwords.
    """

    def __init__(
        self,
        graph: FlowGraph,
        target: Target,
        place_reached: Callable[[Sum], int],
        ip_calls: set[int],
        watched: set[int],
    ) -> None:
        super().__init__(find_regions(graph), _MOST_VISITS)
        self._instructions: Final = graph.instructions
        self._dwords: Final = Dwords(target)
        self._place_reached: Final = place_reached
        self._ip_calls: Final = ip_calls
        self._watched: Final = watched
        self._marks: Final = self._dwords.marks(watched)  # those, and all that have held a value
        self._has_read_ip = False
        self._call_ends: Final = {int(block.end) for block in graph.blocks if block.callee >= 0}
        self._tops: Final[list[dict[int, _Value] | None]] = []
        self._state: dict[int, _Value] = {}
        self._is_reached = False
        self._gave_up = False
        self._uses: Final = AddressUses()
        entries = {0} | {int(graph.blocks[number].start) for number in graph.entries}
        for number, region in enumerate(self.regions):
            self._tops.append({} if region.start in entries and not _is_hub(region) else None)
            if region.end in self._call_ends and region.start < region.end:
                region.exits.append(Exit(region.end, number + 1, True))

    def uses(self, first: i64) -> AddressUses:
        """Runs the analysis. Instruction `first` takes the blame if that does not settle."""
        self.solve()
        if self._gave_up:
            self._uses.unproved[first] = _NOT_FOLLOWED
        return self._uses

    def load(self, number: i64, assumes_worst: bool) -> None:
        top = self._tops[number]
        self._gave_up = self._gave_up or assumes_worst
        self._is_reached = top is not None
        self._state = {} if top is None else top.copy()
        if _is_hub(self.regions[number]):
            self._state = {n: value for n, value in self._state.items() if not value.is_callers}

    def join(self, edge: Exit) -> bool:
        top, state = self._tops[edge.target], self._state
        if not self._is_reached:
            return False
        if edge.end in self._call_ends and not edge.falls_through:
            # A callee finds its return slot written, even if the call has a predicate.
            slot = self._dwords.written(self._instructions[edge.end - 1], list(state))
            state = {n: value.passed(True) for n, value in state.items() if n not in slot}
        if top is None:
            self._tops[edge.target] = state.copy()
            return True
        grows = False
        for dword in {*top, *state}:
            old = top.get(dword)
            new = state[dword].joined(None) if old is None else old.joined(state.get(dword))
            top[dword] = new
            grows = grows or old is None or new.parts() != old.parts()
        return grows

    def transfer(self, start: i64, end: i64) -> None:
        for index in range(start, end):
            instruction = self._instructions[index]
            form = instruction.operation.form
            if form is Form.BRANCH:
                self._branch(index, instruction)
            elif form is Form.SEND:
                self._overwrite(instruction)
            elif (form is Form.ALU or form is Form.MATH) and self._is_involved(instruction):
                self._compute(index, instruction)

    def _store(self, dword: i64, value: _Value) -> None:
        if dword != NO_DWORD:
            self._state[dword] = value
            self._marks[dword] = 1
            self._has_read_ip = self._has_read_ip or value.comes_from_ip()

    # Branches

    def _branch(self, index: i64, branch: Instruction) -> None:
        self._uses.forget(index)
        if not branch.is_external():
            value = self._state.get(self._dwords.of_branch(branch.sources[0]))
            opcode = branch.operation.opcode
            if value is not None and (opcode is RET or opcode is CALLA):
                self._go_to_address(index, value)
            elif value is not None:
                self._go_by_distance(index, value)
        self._overwrite(branch)
        if index in self._ip_calls:
            address = _Value(_ADDRESS, landing(index + 1), True)
            self._store(self._dwords.of_branch(branch.dst), address)

    def _go_to_address(self, index: i64, value: _Value) -> None:
        """A `ret`, a `calla` or a write of `ip`. A plain number is an address outside the code."""
        opcode = self._instructions[index].operation.opcode
        is_known = value.is_one_point() and value.about == landing(place_of(value.about))
        if value.kind == _ADDRESS and is_known and opcode is not CALLA:
            self._uses.targets[index] = place_of(value.about)
        elif value.kind != _NUMBER and (value.kind != _ADDRESS or opcode is RET):
            self._uses.unproved[index] = _BY_NUMBER

    def _go_by_distance(self, index: i64, value: _Value) -> None:
        is_call = self._instructions[index].operation.opcode is CALL
        if value.kind == _CALL_DISTANCE:
            self._uses.taken_sums[index] = value.about
        elif value.kind == _ROWS and value.is_certain and not is_call:
            self._uses.table_jumps.add(index)
        elif is_call:  # a jump that is neither of the above fixes all code anyway
            self._uses.unproved[index] = _BY_NUMBER

    # Arithmetic

    def _is_involved(self, instruction: Instruction) -> bool:
        """False for most instructions, which then cost little."""
        dwords, dst = self._dwords, instruction.dst
        if instruction.names_code or dwords.may_touch(instruction, dst, self._marks):
            return True
        if len(self._state) == 0:
            return False
        if not self._has_read_ip:  # then only what is written to a watched dword matters
            return isinstance(dst, Indirect)
        for source in instruction.sources:
            if dwords.may_touch(instruction, source, self._marks):
                return True
        return isinstance(dst, Indirect) or instruction.has_indirect_source()

    def _compute(self, index: i64, instruction: Instruction) -> None:
        self._uses.forget(index)
        made = {} if instruction.is_external() else self._results(index, instruction)
        elsewhere = made.pop(NO_DWORD, None)
        if elsewhere is not None and is_ip(instruction.dst):
            self._go_to_address(index, elsewhere)
        elif elsewhere is not None and elsewhere.is_raw:  # as in an accumulator
            self._uses.unproved[index] = _NOT_FOLLOWED
        self._overwrite(instruction)
        for dword, value in made.items():
            is_certain = not _may_be_skipped(instruction, value)
            self._store(dword, value if is_certain else value.joined(self._state.get(dword)))

    def _results(self, index: i64, instruction: Instruction) -> dict[int, _Value]:
        """By dword. What is written to anything but a GRF is under `NO_DWORD`."""
        made: dict[int, _Value] = {}
        if instruction.has_indirect_source() and any([x.is_raw for x in self._state.values()]):
            self._uses.unproved[index] = _NOT_FOLLOWED
        for channel in range(instruction.size):
            dword = self._dwords.of_channel(instruction, instruction.dst, channel)
            value = self._result(index, instruction, channel)
            is_watched = dword in self._watched or is_ip(instruction.dst)
            if value is None and is_watched:
                value = _from_constant(instruction)
            if value is not None and (is_watched or self._has_read_ip or value.comes_from_ip()):
                made[dword] = value
        return made

    def _read(self, index: i64, source: Operand, channel: i64) -> _Value | None:
        if is_ip(source):
            return _Value(_ADDRESS, own(index), True)
        return self._state.get(self._dwords.of_channel(self._instructions[index], source, channel))

    def _result(self, index: i64, instruction: Instruction, channel: i64) -> _Value | None:
        """What one channel makes of the values that it reads; None if it reads none."""
        values = [self._read(index, source, channel) for source in instruction.sources]
        read = [value for value in values if value is not None]
        if not read:
            return None
        opcode = instruction.operation.opcode
        if _keeps_whole_dwords(instruction):
            if opcode is MOV and not _modifier(instruction.sources[0]):
                return read[0].passed(False)
            if opcode is ADD and instruction.size == 1:
                for position in range(2):
                    result = self._sum(index, position, values[position], values[1 - position])
                    if result is not None:
                        return result
        if any([value.is_raw for value in read]):
            self._uses.unproved[index] = _NOT_FOLLOWED
        if counts_rows(instruction):
            return _Value(_ROWS)
        if instruction.size > 1 and not any([x.comes_from_ip() for x in read]):
            return None  # this is arithmetic on data, in which a count of bytes was an operand
        are_numbers = opcode is not ADD and all([value.kind == _NUMBER for value in read])
        return _Value(_NUMBER if are_numbers else _UNEXPLAINED)

    def _sum(
        self, index: i64, position: i64, value: _Value | None, other: _Value | None
    ) -> _Value | None:
        """The result of an `add` whose source `position` holds `value`, if it is understood."""
        add = self._instructions[index]
        source, addend = add.sources[position], add.sources[1 - position]
        constant = addend.element(0) if isinstance(addend, Immediate) else None
        if value is None or (_may_be_skipped(add, value) and not is_ip(add.dst)):
            return None
        if value.kind == _ROWS and constant is not None and not _modifier(source):
            return value if constant % TABLE_ROW_BYTES == 0 else None
        if not value.is_one_point():
            return None
        if _modifier(source) == "-" and value.kind == _ADDRESS:
            if other is not None and other.kind != _ADDRESS and other.kind != _NUMBER:
                return None
            result = _Value(_LESS_ADDRESS, value.about, True)
        elif constant is None or _modifier(source) or add.is_relocated:
            return None
        else:
            addition = Sum(index, 1 - position, value.about, value.kind == _LESS_ADDRESS)
            result = _Value(_CALL_DISTANCE, index)
            if not addition.serves_call:
                place = self._place_reached(addition)
                if place < 0:
                    return None
                result = _Value(_ADDRESS, landing(place))
            self._uses.sums[index] = addition
        if not is_ip(source):
            self._state[self._dwords.of_channel(add, source, 0)] = value.used()
        return result

    def _overwrite(self, instruction: Instruction) -> None:
        state = self._state
        if isinstance(instruction.dst, Indirect):
            self._state = {dword: value.joined(None) for dword, value in state.items()}
        elif state and self._dwords.may_write(instruction, self._marks):
            for dword in self._dwords.written(instruction, list(state)):
                value = state[dword]
                # In divergent code, even an instruction without a predicate may be skipped.
                is_masked = value.is_raw and not instruction.guard.no_mask
                if is_masked or _may_be_skipped(instruction, value):
                    state[dword] = value.joined(None)
                else:
                    del state[dword]


def _is_hub(region: Region) -> bool:
    """Whether it is the empty node to which all returns of a subroutine lead."""
    return region.in_callee and region.end == 0


def _modifier(operand: Operand | None) -> str:
    return operand.modifier if isinstance(operand, Register) else ""


def _may_be_skipped(instruction: Instruction, value: _Value) -> bool:
    """Whether a predicate may keep an instruction from making or overwriting `value`.

    With fused EUs, a compiler guards `(W)` code with `any16h` or the like, which holds whenever the
    block really runs. That is trusted only for values whose constants are never rewritten.
    """
    guard = instruction.guard
    is_block_guard = guard.no_mask and guard.group.startswith("any")
    return guard.flag is not None and (value.comes_from_ip() or not is_block_guard)


def _keeps_whole_dwords(instruction: Instruction) -> bool:
    for operand in (instruction.dst, *instruction.sources):
        if isinstance(operand, Register) and operand.type.bits < 32:
            return False
    return not _modifier(instruction.dst)


def _from_constant(instruction: Instruction) -> _Value | None:
    """What an instruction makes of its constant, if it reads no value."""
    if counts_rows(instruction):
        return _Value(_ROWS)
    opcode = instruction.operation.opcode
    has_constant = any([isinstance(each, (Immediate, Label)) for each in instruction.sources])
    if not has_constant or instruction.is_relocated:
        return None
    if opcode is ADD:
        return _Value(_UNEXPLAINED)
    return _Value(_NUMBER) if opcode is MOV else None
