"""Replays a parsed kernel through `KernelBuilder`, as an assembler with its own parser would.

`python examples/replay.py FILE.asm` prints the kernel, rebuilt and assigned.
"""

import sys
from collections.abc import Callable
from itertools import starmap
from operator import call as make
from typing import Any, NamedTuple

import iga_deps
from iga_deps import IgaDepsError, Instruction, Kernel, KernelBuilder
from iga_deps.frontend import operands as op
from iga_deps.frontend.literals import Comparison, Mnemonic, PredicateGroup
from iga_deps.hardware.target import Target
from iga_deps.isa.operands import (
    NO_MME,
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
from iga_deps.isa.types import INTEGER

# A function of the operand vocabulary, followed by its arguments.
Recipe = tuple[Any, ...]

MODIFIERS = {"-": op.neg, "~": op.invert, "(abs)": op.absolute, "(sat)": op.sat}


class Call(NamedTuple):
    """The arguments of one `emit`. Those in `flags` are keywords that are still recipes."""

    mnemonic: Mnemonic
    size: int
    operands: list[Recipe]
    keywords: dict[str, Any]
    flags: dict[str, Recipe]


def calls(kernel: Kernel, annotations: bool = False) -> list[Call | str]:
    """A `Call` for each instruction and a name for each label. `swsb` only with `annotations`."""
    labels: dict[int, list[str]] = {}
    for name, place in kernel.labels.items():
        labels.setdefault(place, []).append(name)
    script: list[Call | str] = []
    for place, instruction in enumerate(kernel.instructions):
        script += labels.get(place, [])
        script.append(call_of(instruction, annotations))
    return [*script, *labels.get(len(kernel), [])]


def rebuild(
    script: list[Call | str], platform: str | Target, name: str = "kernel", **settings: Any
) -> Kernel:
    """`platform` may be the `target` of the kernel that `script` came from."""
    builder = KernelBuilder(platform, name, **settings)
    emit = builder.emit
    for call in script:
        if isinstance(call, str):
            builder.label(call)
            continue
        mnemonic, size, operands, keywords, flags = call
        if flags:
            keywords = keywords | {key: make(*recipe) for key, recipe in flags.items()}
        emit(mnemonic, size, *starmap(make, operands), **keywords)
    return builder.build()


def call_of(instruction: Instruction, annotations: bool = False) -> Call:
    notes = instruction.notes
    if notes is not None and (notes.reads or notes.writes is not None):
        raise IgaDepsError(f"`{instruction}`: this example does not replay stated extents")
    guard, condition = instruction.guard, instruction.condition
    keywords = {
        "no_mask": guard.no_mask,
        "options": instruction.options.names,
        "offset": instruction.offset,
        "swsb": str(instruction.swsb) if annotations else "",
        "keep": annotations and instruction.is_kept(),
    }
    flags: dict[str, Recipe] = {}
    if guard.flag is not None:
        flags["pred"] = _predicate, *_flag(guard.flag), guard.inverted, guard.group
    if condition is not None:
        flags["cond"] = _condition, condition.test, *_flag(condition.flag)
    operands = [_recipe(each) for each in (instruction.dst, *instruction.sources) if each]
    given = {key: value for key, value in keywords.items() if value}
    return Call(op.mnemonic(instruction.operation.text), instruction.size, operands, given, flags)


def _recipe(operand: Operand) -> Recipe:
    if isinstance(operand, Label):
        return str, operand.name
    if isinstance(operand, Immediate):
        if not operand.type.name:
            return int, operand.value
        if isinstance(operand.value, int) and not _is_plain_integer(operand):
            return op.bits, operand.bits(), operand.type.name
        return op.imm, operand.value, operand.type.name
    if isinstance(operand, Address):
        surface = None if operand.surface is None else _recipe(operand.surface)
        return _address, _recipe(operand.payload), operand.space, surface, _offset(operand.offset)
    assert isinstance(operand, Register | Indirect)
    if isinstance(operand, Register) and operand.modifier.endswith(":"):
        return op.a0, operand.sub, int(operand.modifier[:-1], 0)
    recipe = _register(operand) if isinstance(operand, Register) else _indirect(operand)
    for text, modifier in reversed(MODIFIERS.items()):
        if text in operand.modifier:
            recipe = _modified, modifier, recipe
    return recipe


def _is_plain_integer(constant: Immediate) -> bool:
    """Whether it means the number that is written, as `0xFFFF:w` and `0x3C00:hf` do not."""
    return constant.type.traits & INTEGER != 0 and constant.element(0) == constant.value


def _register(register: Register) -> Recipe:
    number, type = register.number, register.type.name
    if register.length != OMITTED:
        return op.payload, number if register.file is File.GRF else None, register.length
    if register.mme != OMITTED:
        mme = None if register.mme == NO_MME else register.mme
        return op.macro, number, type, mme, register.bank.name
    values = number, type, _given(register.sub), _shape(register.region)
    if register.file is File.GRF:
        return op.grf, *values
    return op.arf, register.bank.name, *values


def _indirect(operand: Indirect) -> Recipe:
    sub = max(operand.pointer.sub, 0)
    if operand.pointer.file is File.SCALAR:
        return op.gather, sub, _given(operand.length)
    return op.indirect, sub, operand.type.name, operand.offset, _shape(operand.region)


def _given(value: int) -> int | None:
    return None if value == OMITTED else value


def _shape(region: Region | None) -> int | tuple[int | None, int, int] | None:
    if region is None:
        return None
    if region.is_stride:
        return region.vstride
    return _given(region.vstride), region.width, region.hstride


def _offset(text: str) -> int | tuple[int, ...]:
    if "," in text:
        return tuple(int(part, 0) for part in text.strip("+() ").split(","))
    return int(text.replace(" ", "") or "0", 0)


def _flag(flag: Register) -> tuple[int, int]:
    return flag.number, max(flag.sub, 0)


# What a recipe calls where one word of the vocabulary takes the result of another.


def _predicate(number: int, sub: int, inverted: bool, group: PredicateGroup) -> object:
    return (op.unless if inverted else op.when)(op.flag(number, sub), group)


def _condition(test: Comparison, number: int, sub: int) -> object:
    return op.condition(test, op.flag(number, sub))


def _modified(modifier: Callable[..., Operand], recipe: Recipe) -> Operand:
    return modifier(make(*recipe))


def _address(registers: Recipe, space: Any, surface: Recipe | None, offset: Any) -> Address:
    made = None if surface is None else make(*surface)
    return op.address(make(*registers), space, made, offset)


if __name__ == "__main__":
    for parsed in iga_deps.load(sys.argv[1]):
        print(iga_deps.assign(rebuild(calls(parsed), parsed.target)).text, end="")
