"""Refuses an instruction whose footprint would be wrong or meaningless on its target.

This is no assembler: restrictions that leave the footprint clear are not checked. A builder goes
on to check more, in `frontend/rules`.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.errors import OperandError
from iga_deps.hardware.messages import LONGEST_PAYLOAD, Payload, decode_message
from iga_deps.hardware.systolic import DESTINATION, dpas_grfs, dpas_operand
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction, flag_bit
from iga_deps.isa.opcodes import BRC, BRD, CALL, CALLA, JMPI, MULLH, RET, Form, Spelling, Transfer
from iga_deps.isa.operands import (
    OMITTED,
    Address,
    File,
    Immediate,
    Indirect,
    Label,
    Operand,
    Region,
    Register,
)
from iga_deps.isa.swsb import MAX_TOKENS
from iga_deps.isa.types import DOUBLE, INTEGER, UNTYPED, F, Type

ACCUMULATORS: Final = 16  # as the encoding has them; the upper eight are mme0 to mme7
_RARE_FUNCTIONS: Final = ("idiv", "tanh", "sigm")
_REGISTER_BRANCHES: Final = (JMPI, BRD, BRC, CALL, CALLA, RET)


def check_instruction(instruction: Instruction, target: Target) -> None:
    _check_operation(instruction, target)
    _check_channels(instruction, target)
    swsb = instruction.swsb
    if swsb.token >= target.mode.tokens:
        raise OperandError(target.field_format(instruction).refusal(swsb), instruction.options)
    form = instruction.operation.form
    if form is Form.ALU or form is Form.MATH:
        _check_arithmetic(instruction, target)
    elif form is Form.SEND:
        _check_send(instruction, target)
    elif form is Form.DPAS:
        _check_dpas(instruction, target)
    elif form is Form.BRANCH:
        _check_branch(instruction, target)
    elif form is Form.SYNC:
        _check_sync(instruction, target)


def platform_doubt(instructions: list[Instruction], target: Target) -> str:
    """A reason to think that the code is meant for another platform, or the empty string."""
    if not target.platform.has_fp64:
        for instruction in instructions:
            if instruction.traits() & DOUBLE:
                return (
                    f"{target.name} has no fp64 unit, and :df is taken to run in order;"
                    " if this code is for MTL, where it needs tokens, pass -p mtl"
                )
    return ""


def branch_register_bytes(
    instruction: Instruction, register: Register, target: Target
) -> tuple[i64, i64]:
    """The start and the end of a return slot or a target, from the start of its register.

    The assembler ignores a written type: the subregister counts dwords.
    """
    opcode = instruction.operation.opcode
    start = 4 * max(register.sub, 0)
    if opcode is RET or register is instruction.dst:
        return start, start + (12 if target.address_bytes > 32 else 8)  # Xe3p has 64-bit addresses
    return start, start + (8 if opcode is BRC else 4)


def result_grfs(instruction: Instruction) -> i64:
    """How many whole GRFs an instruction writes whatever its region says, or 0."""
    operation = instruction.operation
    if operation.opcode is MULLH:
        return 4 if instruction.size == 32 else 0
    return 2 if operation.form is Form.MATH and operation.function == "idiv" else 0


def high_half_grfs(instruction: Instruction) -> i64:
    """The distance in GRFs from the low halves of a `mullh`'s products to the high halves."""
    return 2 if instruction.size == 32 else 1


def _check_operation(instruction: Instruction, target: Target) -> None:
    operation = instruction.operation
    name = "" if operation.opcode.universal else operation.opcode.name
    if operation.form is Form.MATH and operation.function in _RARE_FUNCTIONS:
        name = operation.text
    if name and name not in target.opcodes:
        if operation.transfer is not None:
            message = f"{target.name} has no `{name}` syntax; write this message as a send"
            raise OperandError(message, operation)
        raise OperandError(f"{target.name} has no `{name}`; is this the right platform?", operation)


def _check_channels(instruction: Instruction, target: Target) -> None:
    size, offset = instruction.size, instruction.offset
    if not 1 <= size <= 32 or size & (size - 1):
        raise OperandError(f"the execution size is 1, 2, 4, 8, 16 or 32, not {size}")
    if offset & 3 or not 0 <= offset <= 32 - size:
        raise OperandError(f"({size}|M{offset}) is not a group of channels among the 32")
    flag = instruction.guard.flag
    if flag is not None:
        _check_flag(instruction, flag, target)
    condition = instruction.condition
    if condition is not None:
        _check_flag(instruction, condition.flag, target)
        if flag is not None and flag_bit(flag) != flag_bit(condition.flag):
            raise OperandError(f"an instruction has one flag, not both {flag} and {condition.flag}")


def _check_flag(instruction: Instruction, flag: Register, target: Target) -> None:
    if flag.file is not File.FLAG or flag.sub > 1:
        raise OperandError(f"`{flag}` is no flag; write one like f0.0 or f0.1")
    if flag_bit(flag) + instruction.offset + instruction.size > 32 * target.flags:
        raise OperandError(f"`{flag}` runs past f{target.flags - 1}, the last flag register")


def _check_arithmetic(instruction: Instruction, target: Target) -> None:
    dst = instruction.dst
    assert dst is not None
    _check_operand(dst, instruction.size, True, target)
    if isinstance(dst, Indirect) and len(instruction.sources) == 3:
        message = "with three sources the destination is direct; the assembler would write to r0"
        raise OperandError(message, dst)
    if isinstance(dst, Register) and dst.file is File.GRF:
        if instruction.operation.opcode is MULLH:
            shift = high_half_grfs(instruction) * target.grf_bytes
            _check_extent(dst, end_byte_of(dst, instruction.size, True) + shift, target)
        _check_extent(dst, result_grfs(instruction) * target.grf_bytes, target)
    for source in instruction.sources:
        _check_operand(source, instruction.size, False, target)
    if target.flat_src1 and len(instruction.sources) > 1:
        _check_flat(instruction, dst, instruction.sources[1])


def _check_flat(instruction: Instruction, dst: Operand, src1: Operand) -> None:
    """Xe3p encodes no region for src1, which is a scalar or keeps step with the destination."""
    size = instruction.size
    if size == 1 or (isinstance(src1, Register) and src1.file is File.NULL):
        return
    region, dst_region = _layout(src1, size, False), _layout(dst, size, True)
    if region is None or dst_region is None:
        return
    if region.vstride == 0 and (region.hstride == 0 or region.width == 1):
        return
    if _flat_stride(region, size) * src1.type.bits != dst_region.vstride * dst.type.bits:
        step = dst_region.vstride * dst.type.bits // 8
        raise OperandError(
            f"`{src1}` cannot be encoded: here src1 is a scalar, or its elements lie"
            f" {step} bytes apart like those of the destination",
            src1,
        )


def _layout(operand: Operand, channels: i64, written: bool) -> Region | None:
    if isinstance(operand, Register):
        return operand.layout(channels, written)
    return operand.layout(channels, written) if isinstance(operand, Indirect) else None


def _flat_stride(region: Region, size: i64) -> i64:
    """The one stride that a region amounts to, or -1."""
    vstride, width, hstride = region.vstride, region.width, region.hstride
    if vstride == OMITTED:
        return -1
    if vstride == 1 and width == 1:
        return 1
    if hstride == 1 and (vstride == width or width >= size):
        return 1
    if vstride == width * hstride or (width == size and hstride > 0):
        return hstride
    return vstride if width == 1 and hstride == 0 else -1


def _check_operand(operand: Operand, channels: i64, written: bool, target: Target) -> None:
    if isinstance(operand, Register):
        if operand.type is UNTYPED and (written or operand.file is not File.NULL):
            raise OperandError(f"`{operand}` needs a type, as in `{operand}:f`", operand)
        region = operand.region
        if region is not None and (region.vstride == OMITTED or (written and not region.is_stride)):
            form = "a destination has only a stride, like <1>" if written else "write <V;W,H>"
            raise OperandError(f"the region {region} does not fit here: {form}", operand)
        if written and region is not None and region.vstride == 0:
            raise OperandError("the stride of a destination is not 0", operand)
        _check_extent(operand, end_byte_of(operand, channels, written), target)
    elif isinstance(operand, Indirect):
        pointer = operand.pointer
        if pointer.file is not File.ADDRESS or operand.type is UNTYPED:
            raise OperandError("an indirect operand is written like r[a0.2]<1>:f", operand)
        words = max(pointer.sub, 0) + operand.addresses(channels)
        _check_extent(pointer, 2 * words, target, operand)
    elif written or not isinstance(operand, (Immediate, Label)):
        raise OperandError(f"expected a register, not `{operand}`", operand)
    elif operand.type is UNTYPED:
        raise OperandError(f"`{operand}` needs a type, as in `{operand}:d`", operand)


def end_byte_of(register: Register, channels: i64, written: bool) -> i64:
    """Where an operand ends, counted from the start of its register."""
    elements = register.layout(channels, written).last_element(channels) + 1
    return (register.first_bit + elements * register.type.bits + 7) >> 3


def _check_extent(
    register: Register, end_byte: i64, target: Target, blamed: Operand | None = None
) -> None:
    """`end_byte` counts from the start of the named register."""
    file = register.file
    size = target.grf_bytes
    count = target.grfs
    if file is File.ACC or file is File.MME:
        count = ACCUMULATORS if file is File.ACC else ACCUMULATORS // 2
    elif file is File.FLAG:
        size, count = 4, target.flags
    elif file is File.ADDRESS or file is File.SCALAR:
        size, count = target.address_bytes if file is File.ADDRESS else target.scalar_bytes, 1
    elif file is not File.GRF:
        return
    shown = register if blamed is None else blamed
    if size == 0:
        raise OperandError(f"{target.name} has no s0; is this the right platform?", shown)
    if register.number * size + max(end_byte, 1) > count * size:
        last = f"{register.bank.name}{count - 1}"
        larger = file is File.GRF and count < max(target.platform.registers.grf_counts)
        advice = "; if the kernel has more GRFs, say so with --grf" if larger else ""
        raise OperandError(f"`{shown}` runs past the last register, {last}{advice}", shown)
    if blamed is None and register.first_bit >= 8 * size:
        raise OperandError(f"the subregister of `{shown}` lies outside its register", shown)


def _check_send(instruction: Instruction, target: Target) -> None:
    message = decode_message(instruction, target)
    sources = instruction.sources
    first = sources[0]
    transfer = instruction.operation.transfer
    if transfer is not None:
        _check_transfer(instruction, transfer)
    _check_payload(message.dst, False, target)
    try:
        _check_payload(message.src0, True, target)
    except OperandError as error:  # the payload may lie inside an address
        raise OperandError(error.message, first) from None
    _check_payload(message.src1, False, target)
    if isinstance(first, Address):
        if first.surface is not None:
            _check_descriptor(first.surface, File.ADDRESS, first, target)
        return
    generalized = instruction.operation.spelling is Spelling.GENERALIZED
    file = File.SCALAR if generalized else File.ADDRESS
    for position in range(1 if isinstance(first, Indirect) else 2, len(sources)):
        _check_descriptor(sources[position], file, sources[position], target)
    last = sources[len(sources) - 1]
    if generalized and not isinstance(last, Immediate):
        raise OperandError(f"the last descriptor is a constant, not `{last}`", last)


def _check_transfer(instruction: Instruction, transfer: Transfer) -> None:
    operation = instruction.operation
    if transfer.shape != "transposed":
        return
    if "u32" in operation.text or "c32" in operation.text:
        message = "8 or 16 bits in a dword cannot be transposed; the assembler would drop the `t`"
        raise OperandError(message, operation)
    if instruction.size != 1:
        raise OperandError("a transposed message has an execution size of 1", operation)


def _check_descriptor(descriptor: Operand, file: File, blamed: Operand, target: Target) -> None:
    if isinstance(descriptor, Immediate):
        return
    if not isinstance(descriptor, Register) or descriptor.file is not file:
        place = "a0" if file is File.ADDRESS else "s0"
        raise OperandError(f"a descriptor is a constant or in {place}, not `{descriptor}`", blamed)
    sub = max(descriptor.sub, 0)
    _check_extent(descriptor, 4 * sub + 4 if file is File.ADDRESS else sub + 8, target, blamed)


def _check_payload(payload: Payload, may_gather: bool, target: Target) -> None:
    operand = payload.operand
    if payload.least > LONGEST_PAYLOAD:
        raise OperandError(f"a payload has at most 32 GRFs, not {payload.least}", operand)
    if may_gather and isinstance(operand, Indirect) and operand.pointer.file is File.SCALAR:
        _check_extent(operand.pointer, max(operand.pointer.sub, 0) + payload.least, target, operand)
    elif isinstance(operand, Register) and (operand.file is File.GRF or operand.file is File.NULL):
        _check_extent(operand, payload.least * target.grf_bytes, target)
    else:
        raise OperandError(f"a payload is a GRF or null, not `{operand}`", operand)


def _check_dpas(instruction: Instruction, target: Target) -> None:
    for position in range(DESTINATION, len(instruction.sources)):
        operand = dpas_operand(instruction, position)
        if not isinstance(operand, Register) or not (
            operand.file is File.GRF or (operand.file is File.NULL and position not in (1, 2))
        ):
            raise OperandError(f"this operand of dpas is a GRF, not `{operand}`", operand)
        if operand.type is UNTYPED and operand.file is File.GRF:
            raise OperandError(f"`{operand}` needs a type, as in `{operand}:f`", operand)
        first, end = dpas_grfs(instruction, position, target.grf_bytes)
        _check_extent(operand, (end - first) * target.grf_bytes, target)
    one, other = instruction.sources[1], instruction.sources[2]
    if not _multiplies(instruction, one.type, other.type):
        raise OperandError(f"no dpas multiplies {one.type} by {other.type}", other)


def _multiplies(instruction: Instruction, one: Type, other: Type) -> bool:
    """Integers of up to 8 bits mix freely. Floats have one width, unless `bdpas` scales them."""
    if (one.traits | other.traits) & INTEGER:
        return one.traits & other.traits & INTEGER != 0 and max(one.bits, other.bits) <= 8
    return one is not F and (one.bits == other.bits or len(instruction.sources) > 3)


def _check_branch(instruction: Instruction, target: Target) -> None:
    opcode = instruction.operation.opcode
    slot = instruction.sources[0] if opcode is RET else instruction.dst
    if isinstance(slot, Immediate):
        raise OperandError(f"the return address is kept in a register, not in `{slot}`", slot)
    for operand in (instruction.dst, *instruction.sources):
        if isinstance(operand, (Register, Indirect)) and opcode not in _REGISTER_BRANCHES:
            raise OperandError(f"`{opcode}` takes a label or an offset, not `{operand}`", operand)
        if isinstance(operand, Register):
            end = branch_register_bytes(instruction, operand, target)[1]
            in_dwords = operand.replace(UNTYPED, None, "")
            try:
                _check_extent(in_dwords, end, target)
            except OperandError as error:
                raise OperandError(error.message, operand) from None
        elif isinstance(operand, Indirect):
            raise OperandError(f"a branch names its register directly, not as `{operand}`", operand)


def _check_sync(instruction: Instruction, target: Target) -> None:
    operand = instruction.sources[0]
    if not instruction.operation.only_waits:
        return
    if isinstance(operand, Immediate):
        tokens = int(operand.value)
        every_token = (1 << MAX_TOKENS) - 1  # `sync.allwr -1`
        if tokens != every_token and not 0 <= tokens < 1 << int(target.mode.tokens):
            highest = target.mode.tokens - 1
            raise OperandError(f"{target.name} has only the tokens $0 to ${highest}", operand)
    elif not isinstance(operand, Register) or operand.file is not File.NULL:
        raise OperandError("this sync takes null or a list of tokens, like ($1,$2)", operand)
