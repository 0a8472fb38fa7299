"""The *uses* of values: instructions whose footprint or kind depends on what a register holds.

They are indirect operands, gathers, sends with a descriptor in a0, 2D block loads, ray-tracing
messages, and writes of cr0.0. This module says which bytes each needs, and what they tell it.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from iga_deps.deps.depset import A0, ADDRESS, FLAG_BITS, FLAGS, SCALAR, Collector, DepSet
from iga_deps.deps.instructions.footprints import Pointers, address_count, is_movi_source, row_bytes
from iga_deps.deps.instructions.special_registers import writes_special_register
from iga_deps.deps.values.bounds import WORD, Bound
from iga_deps.deps.values.contents import NOWHERE, Contents
from iga_deps.deps.values.evaluation import Evaluator
from iga_deps.deps.values.guards import ALWAYS, guard_of
from iga_deps.hardware.checks import result_grfs
from iga_deps.hardware.messages import (
    RAY_QUERY_CHECK_CODE,
    UNKNOWN,
    KnownFields,
    Message,
    decode_message,
    may_check_ray_query,
    needs_shape,
)
from iga_deps.hardware.systolic import DESTINATION
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import MULLH, Form, Spelling
from iga_deps.isa.operands import Address, File, Indirect, Operand, Register

_SHAPE_BYTE: Final = 28  # in the payload of a 2D block message
_RAY_CONTROL_BYTE: Final = 16  # in the payload of a ray-tracing message


@final
@mypyc_attr(acyclic=True)
class Resolved:
    """What known values tell about one instruction."""

    def __init__(self) -> None:
        self.tells_something = False  # if not, the instruction's text says as much
        self.message: Message | None = None
        self.pointers: Final[Pointers] = {}
        self.is_bounded = False  # a pointer comes from a bound, which the error level ignores
        self.is_no_ray_query_check = False
        self.restores_mode = False


def has_address(instruction: Instruction) -> bool:
    """Whether an operand is found through a0."""
    if instruction.operation.form is Form.SEND:
        return False
    return isinstance(instruction.dst, Indirect) or instruction.has_indirect_source()


def needed_bytes(
    instruction: Instruction, message: Message | None, reads: DepSet, grf_bytes: i64, out: Collector
) -> DepSet:
    """The bytes whose values would tell more about an instruction than its text does."""
    if message is None:
        if not has_address(instruction):
            return reads.within(0, FLAGS)  # it may restore a saved mode
        out.add_set(reads.intersection(A0))
        if instruction.guard.flag is not None:
            # The address may have been made under the same predicate, so a write of that matters.
            out.add_set(FLAG_BITS)
        return out.take()
    operand = message.src0.operand
    if isinstance(operand, Indirect):
        start = SCALAR + max(operand.pointer.sub, 0)
        out.add(start, min(start + message.src0.most, FLAGS))
    _add_dword(_descriptor_at(instruction), out)
    if message.src1.length == UNKNOWN:
        _add_dword(_extended_at(instruction), out)
    if needs_shape(instruction, message):
        _add_dword(_payload_at(message, _SHAPE_BYTE, grf_bytes), out)
    if _needs_ray_control(instruction, message):
        _add_dword(_payload_at(message, _RAY_CONTROL_BYTE, grf_bytes), out)
    return out.take()


def _add_dword(position: i64, out: Collector) -> None:
    if position != NOWHERE:
        out.add(position, position + 4)


def _needs_ray_control(instruction: Instruction, message: Message) -> bool:
    is_plain = instruction.operation.spelling is Spelling.DESCRIPTORS
    return is_plain and may_check_ray_query(instruction, message)


# Each of these gives the position of a dword that a send reads from a register, or `NOWHERE`.


def _descriptor_at(instruction: Instruction) -> i64:
    return _a0_dword(instruction.sources[len(instruction.sources) - 1])


def _extended_at(instruction: Instruction) -> i64:
    first = instruction.sources[0]
    if isinstance(first, Address):
        return _a0_dword(first.surface)
    return _a0_dword(instruction.sources[len(instruction.sources) - 2])


def _a0_dword(operand: Operand | None) -> i64:
    if isinstance(operand, Register) and operand.file is File.ADDRESS:
        return ADDRESS + 4 * max(operand.sub, 0)
    return NOWHERE


def _payload_at(message: Message, byte: i64, grf_bytes: i64) -> i64:
    operand = message.src0.operand
    if isinstance(operand, Register) and operand.file is File.GRF:
        return operand.number * grf_bytes + byte
    return NOWHERE


def _dword(state: Contents, position: i64) -> i64:
    value = None if position == NOWHERE else state.constant(position, 4)
    return UNKNOWN if value is None else value


@final
class Resolver:
    """Looks up in a state what one use needs.

    It may read only the `needed_bytes`. Writes of the others are not followed, so what the state
    says of them may be stale.
    """

    def __init__(self, target: Target, evaluator: Evaluator) -> None:
        self.target: Final = target
        self.evaluator: Final = evaluator

    def resolve(self, instruction: Instruction, state: Contents) -> Resolved:
        resolved = Resolved()
        if instruction.operation.form is Form.SEND:
            self._send(instruction, state, resolved)
            resolved.tells_something = True
        elif has_address(instruction):
            # The results of `math.idiv` and `mullh` reach beyond their regions.
            is_wider = result_grfs(instruction) or instruction.operation.opcode is MULLH
            if isinstance(instruction.dst, Indirect) and not is_wider:
                self._locate(instruction, instruction.dst, DESTINATION, state, resolved)
            for position, source in enumerate(instruction.sources):
                if isinstance(source, Indirect):
                    self._locate(instruction, source, position, state, resolved)
        elif writes_special_register(instruction):
            resolved.restores_mode = self.evaluator.keeps_exception_bit(instruction, state)
            resolved.tells_something = resolved.restores_mode
        return resolved

    def _send(self, instruction: Instruction, state: Contents, resolved: Resolved) -> None:
        target = self.target
        written = decode_message(instruction, target)
        extended = _extended_at(instruction) if written.src1.length == UNKNOWN else NOWHERE
        shape: i64 = NOWHERE
        if needs_shape(instruction, written):
            shape = _payload_at(written, _SHAPE_BYTE, target.grf_bytes)
        fields = KnownFields(
            _dword(state, _descriptor_at(instruction)),
            _dword(state, extended),
            _dword(state, shape),
        )
        message = resolved.message = decode_message(instruction, target, fields)
        operand = message.src0.operand
        if isinstance(operand, Indirect) and message.src0.length != UNKNOWN:
            start = SCALAR + max(operand.pointer.sub, 0)
            listed = [self._listed(state, start + n) for n in range(message.src0.length)]
            resolved.pointers[0] = listed
        if _needs_ray_control(instruction, written):
            control = _dword(state, _payload_at(written, _RAY_CONTROL_BYTE, target.grf_bytes))
            resolved.is_no_ray_query_check = control not in (UNKNOWN, RAY_QUERY_CHECK_CODE)

    def _listed(self, state: Contents, position: i64) -> Bound | None:
        """The address of the GRF that one byte of a gather list names."""
        number = state.constant(position, 1)
        if number is None or number >= int(self.target.grfs):
            return None
        return Bound(number * int(self.target.grf_bytes))

    def _locate(
        self,
        instruction: Instruction,
        operand: Indirect,
        position: i64,
        state: Contents,
        resolved: Resolved,
    ) -> None:
        rows = address_count(instruction, operand)
        highest_address = self.target.grfs * self.target.grf_bytes - row_bytes(instruction, operand)
        # An address that serves one channel alone matters only if that channel runs. But the
        # address of a channel that is off may still choose the register of a `movi`.
        is_per_channel = rows == instruction.size and not is_movi_source(instruction, operand)
        addresses: list[Bound | None] = []
        for row in range(rows):
            word = ADDRESS + 2 * (max(operand.pointer.sub, 0) + row)
            bound: Bound | None = None
            if word < ADDRESS + self.target.address_bytes:
                bound = state.word(word, guard_of(instruction, row) if is_per_channel else ALWAYS)
            if bound is not None:
                resolved.tells_something = True
                resolved.is_bounded = resolved.is_bounded or state.constant(word, 2) is None
                bound = Bound((bound.low + operand.offset) & WORD, bound.step, bound.count)
            # An address outside the register file may wrap around to any GRF.
            is_inside = bound is not None and bound.high() <= highest_address
            addresses.append(bound if is_inside else None)
        resolved.pointers[position] = addresses
