"""Checks that an edited kernel can still run where the old one did, and finds what it needs."""

import re

from iga_deps.binary import ze_info
from iga_deps.binary.containers import Kind, kind_of
from iga_deps.binary.elf import Elf
from iga_deps.binary.image import Grants
from iga_deps.binary.loader import Loaded
from iga_deps.binary.needs import BARRIER_COUNTS, Needs, needs_of
from iga_deps.binary.zebin import Zebin
from iga_deps.hardware.settings import FUNCTION_HOLDER
from iga_deps.isa.instruction import EOT
from iga_deps.isa.opcodes import Form
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import MESA_RELOCATION
from iga_deps.kernel.source import Source

_REQUEST = re.compile(rb"^[ \t]*//\.(slm_size|barrier_count)\b[ \t]*(\S*)", re.MULTILINE)
_MOST_LOCAL_BYTES = 1 << 20  # above what any GPU has


def check_ending(old: Kernel, new: Kernel, old_starts: list[int], new_starts: list[int]) -> None:
    """A thread that ended has to end still. The `starts` are the places where functions begin."""
    overruns = _overruns(new, new_starts)
    if overruns and not _overruns(old, old_starts):
        raise new.error(
            overruns[0],
            "a thread would run on from here, past the end of its code; end it with the send that"
            " has {EOT}, or a function with `ret`",
        )
    if _has_end(old) and not _has_end(new):
        raise new.error(len(new) - 1, "no thread would ever end; put the send with {EOT} back")
    index = _predicated_last_end(new)
    if index is not None and _predicated_last_end(old) is None:
        raise new.error(
            index,
            "a thread for which this predicate is false would not end; take the predicate off"
            " the send with {EOT}",
        )


def _predicated_last_end(kernel: Kernel) -> int | None:
    ends = [index for index, each in enumerate(kernel.instructions) if each.has(EOT)]
    return ends[-1] if ends and kernel.instructions[ends[-1]].guard.flag is not None else None


def _has_end(kernel: Kernel) -> bool:
    return any(instruction.has(EOT) for instruction in kernel.instructions)


def _overruns(kernel: Kernel, starts: list[int]) -> list[int]:
    """The instructions from which a thread runs off the end, into `illegal` or into a function."""
    graph = kernel.graph()
    blocks = graph.blocks
    functions = {0, *starts} | {blocks[each.callee].start for each in blocks if each.callee >= 0}
    # Only these are walked from, since dead code may follow the end, such as a row of `nop`s.
    stack = [2 * block.number for block in blocks[:-1] if block.start in functions]
    forms = [instruction.operation.form for instruction in kernel.instructions]
    illegal = {index for index, form in enumerate(forms) if form is Form.ILLEGAL}
    seen = set(stack)
    found: list[int] = []
    while stack:
        node = stack.pop()
        block = blocks[node >> 1]
        found += illegal.intersection(range(block.start, block.end))
        for successor in graph.local_successors(node):
            start = blocks[successor >> 1].start
            if start == len(kernel) or (start == block.end and start in functions):
                found.append(block.end - 1)
            elif successor not in seen:
                seen.add(successor)
                stack.append(successor)
    return sorted(found)


def check_mesa_relocations(old: Kernel, new: Kernel) -> None:
    """Mesa keeps their offsets when it reads new code, and writes there whatever it finds."""
    olds, news = (
        {kernel.offsets()[a.index]: a.index for a in kernel.anchors if a.name == MESA_RELOCATION}
        for kernel in (old, new)
    )
    if olds.keys() != news.keys():
        moved = [index for offset, index in news.items() if offset not in olds]
        offsets = ", ".join(f"{offset:#x}" for offset in olds) or "no offset"
        raise new.error(
            moved[0] if moved else 0,
            f"Mesa fills in the `mov` of 0x4A7CC037 at {offsets}, so that is where each has to be;"
            " keep the size of the code above it, and add `nop`s where that has become shorter",
        )


def grants_for(old: Loaded, new: Kernel, source: Source) -> Grants:
    """What `.ze_info` has to give the edited kernel. What cannot be worked out is refused."""
    before, needs = needs_of(old.kernel), needs_of(new)
    asked = _requests(source)
    grants = Grants(
        len(needs.dpas) > len(before.dpas),
        max(asked.barrier_count, _more(needs.barrier_count(), before.barrier_count())),
        asked.slm_size,
    )
    gains_local_memory = bool(needs.local_memory) and not before.local_memory
    gains_unknown_barrier = bool(needs.unknown_barriers) and not before.unknown_barriers
    if not (any(grants) or gains_local_memory or gains_unknown_barrier):
        return grants
    program = old.program()
    if kind_of(program) is not Kind.ZEBIN:  # raw code, whose owner sets all of this up
        return Grants()
    item = _item_of(Zebin(Elf(program)), old.code.name)
    if item is None:
        return _grants_for_functions(new, needs, before)
    granted = ze_info.read_grants(item)
    if gains_local_memory and not (grants.slm_size or granted.slm_size):
        if not ze_info.has_local_argument(item):
            raise new.error(
                needs.local_memory[0],
                "the container gives this kernel no local memory; say how many bytes a work-group"
                " needs, with a line `//.slm_size BYTES`",
            )
    if gains_unknown_barrier and not asked.barrier_count and granted.barrier_count < 2:
        raise new.error(
            needs.unknown_barriers[0],
            "the container gives this kernel no named barriers; say how many barriers it uses,"
            " with a line `//.barrier_count N`",
        )
    return grants


def _more(needed: int, before: int) -> int:
    return needed if needed > before else 0


def _item_of(zebin: Zebin, name: str) -> bytes | None:
    """The text that `.ze_info` has for a kernel, if the runtime launches it."""
    environment = zebin.kernels.get(name)
    if environment is None or zebin.info_section is None or name == FUNCTION_HOLDER:
        return None
    return zebin.info_section.data[environment.span]


def _grants_for_functions(new: Kernel, needs: Needs, before: Needs) -> Grants:
    """A function that is called by address runs with what its unknown callers are given."""
    gains = [min(now) for now, then in zip(needs, before, strict=True) if now and not then]
    gains += [n for n, number in needs.barriers.items() if number >= before.barrier_count()]
    if gains:
        raise new.error(
            min(gains),
            "the kernels that call this function may not be set up for this instruction; compile"
            " the function with such an instruction, and extract it again",
        )
    return Grants()


def _requests(source: Source) -> Grants:
    """What the text asks for in its lines `//.slm_size` and `//.barrier_count`."""
    values = {}
    for match in _REQUEST.finditer(source.data):
        key, digits = match[1].decode(), match[2]
        most = _MOST_LOCAL_BYTES if key == "slm_size" else BARRIER_COUNTS[-1]
        if not digits.isdigit() or len(digits) > len(str(most)) or int(digits) > most:
            raise source.error(match.start(2), f"`//.{key}` needs a number up to {most}")
        values[key] = int(digits)
    barriers = next(count for count in BARRIER_COUNTS if count >= values.get("barrier_count", 0))
    return Grants(False, barriers, values.get("slm_size", 0))
