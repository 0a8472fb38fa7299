"""Carries out edits as machine code. What they do not touch keeps its exact bytes."""

from bisect import bisect_left, bisect_right
from typing import Final

from mypy_extensions import i64

from iga_deps.binary.dropped import first_dropped
from iga_deps.binary.image import Code, NewCode, packed_offsets
from iga_deps.binary.library import assemble
from iga_deps.binary.walk import COMPACTED_NOP
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.target import Target
from iga_deps.isa.encoding import FIELD_SHIFT, NATIVE_BYTES, inserted_bytes
from iga_deps.isa.instruction import Instruction, Options
from iga_deps.isa.opcodes import CALLA, Form
from iga_deps.isa.operands import Immediate, Label, Operand
from iga_deps.isa.swsb import NO_SWSB
from iga_deps.isa.syncs import sync_nop
from iga_deps.kernel.edits import Edits
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import own
from iga_deps.kernel.steps import Step, code_bytes, encode_field

# The byte at which the native form has a branch's first and second target, or a 32-bit constant.
_TARGET_AT: Final = (12, 8)
_ANY_LABEL: Final = "L"


def assembled(edits: Edits, result: Kernel, warnings: list[IgaDepsError] | None = None) -> bytes:
    """The code of `result`, the kernel that `edits` make. Messages point into their input."""
    source = result.source
    assert source is not None
    starts: list[int] = []
    places: list[int] = []

    def placed(position: int, message: str) -> IgaDepsError:
        if not starts:
            starts.extend([instruction.start for instruction in result.instructions])
            # They ascend with the steps, in whatever order the instructions now stand.
            places.extend([edits.layout.places[own(step.index)] for step in edits.steps])
        if not places:
            return source.error(position, message)
        found = bisect_left(places, bisect_right(starts, position) - 1)
        return _error(edits.kernel, edits.steps[min(found, len(places) - 1)].index, message)

    code = assemble(source.original(), result.target, result.path, warnings, placed)
    if dropped := first_dropped(result.instructions, code, result.platform):
        raise placed(result.instructions[dropped[0]].start, dropped[1])
    return code


def _error(kernel: Kernel, index: int, message: str) -> IgaDepsError:
    tag = kernel.instructions[index].tag
    return kernel.error(index, message if tag is None else f"{message} (tag: {tag!r})")


def bare_text(instruction: Instruction) -> str:
    """An instruction without its annotation and its targets. We write those into its bytes."""
    bare = instruction.with_options(Options(tuple(sorted(instruction.options.names))))
    if not any([_is_target(instruction, source) for source in instruction.sources]):
        return str(bare)
    is_branch = instruction.operation.form is Form.BRANCH
    blank: Operand = Label(_ANY_LABEL) if is_branch else Immediate(0, instruction.sources[0].type)
    sources = [blank if _is_target(instruction, each) else each for each in instruction.sources]
    return str(bare.with_sources(tuple(sources)))


def _is_target(instruction: Instruction, source: Operand) -> bool:
    if instruction.operation.form is not Form.BRANCH:
        return isinstance(source, Label)
    notes = instruction.notes
    is_number = isinstance(source, Immediate) and source.text != "null"
    return (is_number or isinstance(source, Label)) and (notes is None or not notes.external)


def encoded(
    kernel: Kernel,
    wanted: list[tuple[int, Instruction]],
    warnings: list[IgaDepsError] | None = None,
) -> list[bytes]:
    """The bytes of the `bare_text` of each instruction. Messages name the index beside it."""
    if not wanted:
        return []
    lines = [f"{_ANY_LABEL}:"] + [bare_text(instruction) for _, instruction in wanted]
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)

    def placed(position: int, message: str) -> IgaDepsError:
        line = min(max(bisect_right(starts, position) - 2, 0), len(wanted) - 1)
        return _error(kernel, wanted[line][0], message)

    code = assemble("\n".join(lines).encode(), kernel.target, kernel.path, warnings, placed)
    parts: list[bytes] = []
    offset: i64 = 0
    for _, instruction in wanted:
        parts.append(code[offset : offset + instruction.code_bytes()])
        offset += instruction.code_bytes()
    if offset != len(code):
        raise IgaDepsError("libiga64 gives an instruction another size than its text", kernel.path)
    if dropped := first_dropped([each for _, each in wanted], code, kernel.platform):
        raise _error(kernel, wanted[dropped[0]][0], dropped[1])
    return parts


def with_field(code: bytes, field: i64, target: Target) -> bytes:
    mask: i64 = (1 << target.mode.bits) - 1
    old: i64 = code[1] | code[2] << 8
    if old & mask == field:
        return code
    if code == COMPACTED_NOP:  # the listing shows it as this
        return inserted_bytes(
            sync_nop(NO_SWSB, True), field, target.platform.container.iga_platform
        )
    word: int = int.from_bytes(code[:4], "little") & ~(mask << FIELD_SHIFT) | field << FIELD_SHIFT
    return word.to_bytes(4, "little") + code[4:]


def inserted_code(instructions: tuple[Instruction, ...], target: Target) -> bytes:
    form = target.platform.container.iga_platform
    return b"".join(
        [inserted_bytes(each, encode_field(target, each, each.swsb), form) for each in instructions]
    )


def step_codes(edits: Edits, old: bytes) -> list[bytes]:
    """The bytes of each step's own instruction. `old` is the code of the kernel that is edited."""
    kernel = edits.kernel
    offsets = kernel.offsets()
    changed = _changed_instructions(edits, old)
    codes: list[bytes] = []
    for step in edits.steps:
        index = step.index
        code = old[offsets[index] : offsets[index + 1]]
        if changed and index in changed:
            code = with_field(changed[index], step.field, kernel.target)
        elif step.reannotates():
            code = with_field(code, step.field, kernel.target)
        sources = step.instruction.sources
        if sources and _is_target(step.instruction, sources[0]):
            code = _with_targets(code, step, edits)
        codes.append(code)
    return codes


def _changed_instructions(edits: Edits, old: bytes) -> dict[int, bytes]:
    """New bytes, from the assembler, for those that change in more than field and targets."""
    kernel = edits.kernel
    offsets = kernel.offsets()
    wanted: list[tuple[int, Instruction]] = []
    for step in edits.steps:
        before = kernel.instructions[step.index]
        if step.instruction is not before or step.regroups():
            after = step.instruction.with_options(step.options())
            if bare_text(before) != bare_text(after):
                wanted += [(step.index, before), (step.index, after)]
    parts = encoded(kernel, wanted)
    changed: dict[int, bytes] = {}
    for number in range(0, len(wanted), 2):
        (index, before), (_, after) = wanted[number], wanted[number + 1]
        code = parts[number + 1]
        if before.operation is after.operation and len(parts[number]) == len(code):
            # Flipping only the bits in which the two differ keeps those that no text shows.
            original = old[offsets[index] : offsets[index + 1]]
            code = bytes([a ^ b ^ c for a, b, c in zip(original, parts[number], code, strict=True)])
        changed[index] = code
    return changed


def _with_targets(code: bytes, step: Step, edits: Edits) -> bytes:
    kernel, layout, instruction = edits.kernel, edits.layout, step.instruction
    source = instruction.sources[0]
    origin = 0
    if instruction.operation.form is Form.BRANCH:
        jump = kernel.jump_at(step.index)
        places: list[int] = [jump.jip, jump.uip]
        origin = 0 if instruction.operation.opcode is CALLA else layout.own_offset(step.index)
    else:
        assert isinstance(source, Label)
        places = [kernel.labels[source.name]]
    if len(code) != NATIVE_BYTES:
        raise kernel.error(step.index, "a target cannot be written into the compacted form")
    for source, place, at in zip(instruction.sources, places, _TARGET_AT, strict=False):
        if _is_target(instruction, source):
            distance = layout.landing_offset(place) - origin
            code = code[:at] + distance.to_bytes(4, "little", signed=True) + code[at + 4 :]
    return code


def edited_code(edits: Edits, old: bytes) -> bytes:
    target = edits.kernel.target
    parts: list[bytes] = []
    for step, code in zip(edits.steps, step_codes(edits, old), strict=True):
        if step.before:
            parts.append(inserted_code(step.before, target))
        parts.append(code)
    return b"".join(parts) + inserted_code(edits.after, target)


def reannotated(edits: Edits, code: Code) -> NewCode:
    """What `code` becomes. `edits` are those of the kernel that was decoded from it."""
    kernel, layout = edits.kernel, edits.layout
    offsets = kernel.offsets()
    landings = [layout.landing_offset(place) for place in range(len(offsets))]
    relocations: list[tuple[int, int]] = []
    for number, relocation in enumerate(code.relocations):
        index = bisect_right(offsets, relocation.offset) - 1
        if index == len(kernel.instructions):
            continue
        if layout.is_removed(index):
            raise kernel.error(index, "a relocation lies in this wait, so it cannot be removed")
        relocations.append((number, layout.own_offset(index) + relocation.offset - offsets[index]))
    entries = {
        entry: landings[kernel.index_at(entry.offset)]
        for entry in code.entries
        if entry.offset < len(code.data)
    }
    data = edited_code(edits, code.data)
    starts = [-1] * len(kernel.instructions) if edits.reorders else []
    for step in edits.steps if edits.reorders else []:
        starts[step.index] = layout.own_offset(step.index) - code_bytes(step.before)
    return NewCode(
        data,
        packed_offsets(offsets),
        packed_offsets(landings),
        entries,
        relocations,
        is_edited=edits.reorders,
        starts=packed_offsets(starts),
    )


def described(edits: Edits, old: bytes | None) -> dict[str, object]:
    """For a frontend in another language. With the `old` code, it has the new bytes too."""
    kernel, layout = edits.kernel, edits.layout
    offsets = kernel.offsets()
    rows: list[dict[str, object]] = [
        {"line": kernel.line(n), "old_offset": offsets[n], "new_offset": None, "field": None}
        for n in range(len(kernel.instructions))
    ]
    for index, row in enumerate(rows):
        row["before"], row["landing"] = "", layout.landing_offset(index)
    codes = [] if old is None else step_codes(edits, old)
    for number, step in enumerate(edits.steps):
        row = rows[step.index]
        row["new_offset"] = layout.own_offset(step.index)
        row["field"] = step.field
        row["before"] = inserted_code(step.before, kernel.target).hex()
        row["atomic"], row["forward"], row["compacted"] = step.atomic, step.forward, step.compacted
        if codes:
            row["code"] = codes[number].hex()
    after = inserted_code(edits.after, kernel.target)
    return {
        "path": kernel.path,
        "name": kernel.name,
        "platform": kernel.target.name,
        "size": layout.landing_offset(len(rows)) + len(after),
        "labels": {name: layout.landing_offset(place) for name, place in kernel.labels.items()},
        "instructions": rows,
        "after": after.hex(),
    }
