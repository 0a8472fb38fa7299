"""Turns the keywords of `emit` into an instruction's guard, options and notes."""

from collections.abc import Mapping
from functools import lru_cache

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import check_name, integer, shown, unknown
from iga_deps.frontend.extents import byte_runs
from iga_deps.frontend.operands import when
from iga_deps.hardware.pipes import TOKEN
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import OPTION_FLAGS, Guard, Instruction, Notes, Options
from iga_deps.isa.opcodes import Form
from iga_deps.isa.operands import Immediate, Label, Register
from iga_deps.isa.swsb import NO_SWSB, SET, UNUSED, Swsb


def predicated(predicate: object, no_mask: bool) -> Guard:
    guard = when(predicate) if isinstance(predicate, Register) else predicate
    if not isinstance(guard, Guard):
        raise IgaDepsError(f"a predicate is flag(0), when(...) or unless(...), not {shown(guard)}")
    return Guard(True, guard.flag, guard.inverted, guard.group) if no_mask else guard


def options_of(names: object, swsb: object) -> Options:
    if isinstance(names, list):
        names = tuple(names)
    try:
        return _options(names, swsb)
    except TypeError:
        raise IgaDepsError('options are names, and `swsb` is a Swsb or like "F@1,$2"') from None


@lru_cache(maxsize=1024)
def _options(names: str | tuple[str, ...], swsb: Swsb | str | None) -> Options:
    listed = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    for name in listed:
        if name not in OPTION_FLAGS:
            raise unknown("option", name, list(OPTION_FLAGS))
    written = NO_SWSB if swsb is None else Swsb.parse(str(swsb))
    return Options(tuple(dict.fromkeys(listed)), written)


def with_token(instruction: Instruction, token: object, target: Target) -> Instruction:
    number = integer(token, "a token of this kernel", 0, target.tokens - 1)
    if target.strategy.classify(instruction) != TOKEN:
        raise IgaDepsError(f"this runs in order on {target.name}, so it sets no token")
    if instruction.swsb.use != UNUSED:
        raise IgaDepsError("an instruction holds one token; give it as `token` or in `swsb`")
    swsb = target.spelling(instruction, instruction.swsb.with_token(SET, number))
    return instruction.with_options(Options(instruction.options.names, swsb))


def read_overrides(reads: object, target: Target) -> dict[int, list[range]]:
    if not isinstance(reads, Mapping):
        raise IgaDepsError("`reads` maps the position of a source to registers: {0: range(4, 8)}")
    overrides: dict[int, list[range]] = {}
    for position, registers in reads.items():
        overrides[integer(position, "the position of a source")] = byte_runs(registers, target)
    return overrides


def check_notes(instruction: Instruction, notes: Notes) -> None:
    for position in notes.reads:
        if not _has_footprint(instruction, position):
            raise IgaDepsError(f"source {position} has no footprint that `reads` could override")
    if notes.overrides_dst and instruction.dst is None:
        raise IgaDepsError("there is no destination that `writes` could override")
    if notes.memory:
        check_name(notes.memory, "memory")
        if instruction.operation.form is not Form.SEND:
            raise IgaDepsError("only a message touches memory")


def _has_footprint(instruction: Instruction, position: int) -> bool:
    form, sources = instruction.operation.form, instruction.sources
    if position >= len(sources) or form is Form.SYNC or (form is Form.SEND and position > 1):
        return False
    return not isinstance(sources[position], (Immediate, Label))
