"""Refuses the parts of an instruction that the encoder would leave out or change without a word."""

from typing import Final

from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.opcodes import OPCODES, SRND, Form, Opcode
from iga_deps.isa.operands import Immediate


def opcodes(names: str) -> set[Opcode]:
    return {OPCODES[name] for name in names.split()}


_LOGICAL: Final = opcodes("and or xor not")
_WITHOUT_PREDICATE: Final = opcodes("csel dpas dpasw bdpas sync nop illegal else endif")
_WITHOUT_CONDITION: Final = opcodes(
    "bfe bfi1 bfi2 bfrev cbit fbh fbl mach macl mullh movi madm dnscl lfsr shfl"
)
_WITHOUT_SATURATION: Final = _LOGICAL | opcodes(
    "addc bfe bfi1 bfi2 bfn bfrev cbit cmp cmpn fbh fbl frc lzd mach macl mullh rol ror madm"
    " lfsr shfl dpas dpasw bdpas"
)
_WITHOUT_MODIFIERS: Final = opcodes(
    "addc subb bfe bfi1 bfi2 bfn bfrev cbit fbh fbl lzd rol ror dp4a dnscl lfsr shfl srnd"
    " dpas dpasw bdpas"
)


def check_predicate(instruction: Instruction, is_xe3p: bool) -> None:
    opcode = instruction.operation.opcode
    if opcode in _WITHOUT_PREDICATE or (opcode is SRND and is_xe3p):
        raise IgaDepsError("this takes no predicate")


def check_condition(instruction: Instruction, test: str, is_xe3p: bool) -> None:
    operation = instruction.operation
    opcode, first = operation.opcode, instruction.sources[0]
    if (test == "eo") != operation.always_writes_flag:
        raise IgaDepsError("math.invm and math.rsqtm have the condition `eo`, and only they do")
    if opcode.name == "bfn" and test not in ("eq", "gt", "lt", "e", "z", "g", "l"):
        raise IgaDepsError(f"the condition of a bfn is eq, gt or lt, not {test}")
    is_function = operation.form is Form.MATH and test != "eo"
    if is_function or opcode in _WITHOUT_CONDITION or (opcode is SRND and is_xe3p):
        raise IgaDepsError("this takes no condition; put a `cmp` after it")
    if isinstance(first, Immediate) and first.type.bits > 32:
        raise IgaDepsError("a constant of 64 bits leaves no room for a condition")


def check_modifier(instruction: Instruction, modifier: str, is_xe3p: bool) -> None:
    opcode = instruction.operation.opcode
    if modifier == "(sat)":
        if opcode in _WITHOUT_SATURATION or (opcode is SRND and not is_xe3p):
            raise IgaDepsError("this cannot saturate its result")
    elif opcode in _WITHOUT_MODIFIERS:
        raise IgaDepsError(f"its sources take no modifier, such as `{modifier}`")
    elif opcode in _LOGICAL:
        if modifier != "~":  # One bit stands for both `-` and `~`.
            raise IgaDepsError("the only modifier of a logical instruction's source is `invert`")
    elif modifier == "~":
        raise IgaDepsError("only `and`, `or`, `xor` and `not` can invert a source")
