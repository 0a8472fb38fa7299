"""Writes a zebin for kernels that no compiler has made.

Its `.ze_info` tells the runtime how to call each kernel. One half of that is what the author has
declared, and the other half follows from the code.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iga_deps.binary import ze_info
from iga_deps.binary.elf import NOTE, PROGBITS, Section, Symbol, new_elf, packed_note
from iga_deps.binary.needs import Needs, needs_of
from iga_deps.binary.zebin import TEXT
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import builtin_platforms
from iga_deps.hardware.messages import UGM, UNKNOWN, decode_message
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import EOT
from iga_deps.isa.opcodes import Form, Spelling
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import PROLOG, START_ALIGNMENT

_VERSION = "1.35"  # of `.ze_info`: the first one that has every key used here
_PREFETCH_BYTES = 128  # The hardware reads this far beyond the last instruction.
_LOCAL_FUNCTION = 2  # a symbol's `st_info`
_PRODUCT_NOTE, _CORE_NOTE, _TARGET_NOTE = 1, 2, 3
_ATOMICS = range(0x08, 0x1B)  # operations of the load/store cache
_LOCAL_ALIGNMENT = 16
_FREE_TEXTS = ("version", "name", "type_name")  # keys whose values are not words of the runtime


class Argument(NamedTuple):
    """Some bytes that the runtime passes to every thread.

    `kind` is `global` or `local` for a pointer and `value` for a value. Any other is the runtime's
    word for an implicit argument, which has no `name`.
    """

    kind: str
    size: int
    name: str = ""
    type: str = ""  # of the operand that holds it
    c_type: str = ""  # as `clGetKernelArgInfo` reports it
    offset: int = 0


class Declaration(NamedTuple):
    """A kernel's interface. An empty `group_size` allows any size."""

    simd: int
    group_size: tuple[int, ...]
    local_memory: int
    arguments: list[Argument]
    inline_bytes: int
    local_id_bytes: int


def new_zebin(kernels: Sequence[tuple[Kernel, bytes]], product: int | None = None) -> bytes:
    """A program of these annotated kernels, each of which comes with its machine code."""
    _check_together([kernel for kernel, _ in kernels])
    target = kernels[0][0].target
    needs = [needs_of(kernel) for kernel, _ in kernels]
    described = [_described(kernel, each) for (kernel, _), each in zip(kernels, needs, strict=True)]
    info: dict[str, object] = {
        "version": _VERSION,
        "kernels": described,
        "kernels_misc_info": [_argument_names(kernel) for kernel, _ in kernels],
    }
    if product is None:
        product = _product(target, any(each.dpas for each in needs))
    contents = [(f"{TEXT}.{kernel.name}", PROGBITS, _padded(code)) for kernel, code in kernels]
    contents += [
        (".ze_info", ze_info.SECTION_TYPE, "".join(["---\n", *_yaml(info), "...\n"]).encode()),
        (".note.intelgt.compat", NOTE, _device_notes(target, product)),
    ]
    sections = [Section(number, *each, 0, 0) for number, each in enumerate(contents, 1)]
    symbols = [
        Symbol(kernel.name, 0, len(code), _LOCAL_FUNCTION, number)
        for number, (kernel, code) in enumerate(kernels, 1)
    ]
    return new_elf(sections, symbols)


def _check_together(kernels: list[Kernel]) -> None:
    if not kernels:
        raise IgaDepsError("a program needs at least one kernel")
    names: set[str] = set()
    for kernel in kernels:
        if kernel.name in names:
            raise IgaDepsError(f"two kernels are called `{kernel.name}`")
        names.add(kernel.name)
        if kernel.platform != kernels[0].platform:
            raise IgaDepsError(f"`{kernel.name}` is for another platform than `{kernels[0].name}`")
        if not any(instruction.has(EOT) for instruction in kernel.instructions):
            raise IgaDepsError(f"{kernel.name}: no thread would ever end; call `end_thread` last")


def _declaration(kernel: Kernel) -> Declaration:
    if not isinstance(kernel.interface, Declaration):
        raise IgaDepsError(
            f"{kernel.name}: a zebin needs the kernel's interface; call `declare` on its builder,"
            " or put the code into an existing program with `patch`"
        )
    return kernel.interface


def _padded(code: bytes) -> bytes:
    size = len(code) + _PREFETCH_BYTES
    return code.ljust(size + -size % START_ALIGNMENT, b"\0")


# .ze_info


def _described(kernel: Kernel, needs: Needs) -> dict[str, object]:
    declared = _declaration(kernel)
    explicit = [each for each in declared.arguments if each.name]
    local_ids = {"arg_type": "local_id", "offset": 0, "size": declared.local_id_bytes}
    return {
        "name": kernel.name,
        "execution_env": _environment(kernel, needs),
        "payload_arguments": [
            _payload_argument(each, explicit.index(each) if each.name else 0)
            for each in declared.arguments
        ],
        "per_thread_payload_arguments": [local_ids] if declared.local_id_bytes else [],
    }


def _environment(kernel: Kernel, needs: Needs) -> dict[str, object]:
    declared = _declaration(kernel)
    has_local_memory = declared.local_memory or any(a.kind == "local" for a in declared.arguments)
    if needs.local_memory and not has_local_memory:
        message = "this uses local memory, but `declare` was given neither its size nor a pointer"
        raise kernel.error(needs.local_memory[0], message)
    if needs.unknown_barriers:
        message = "the number of barriers is not known, since this takes one from a register"
        raise kernel.error(needs.unknown_barriers[0], message)
    environment = {
        "barrier_count": needs.barrier_count(),
        "disable_mid_thread_preemption": True,  # It would need registers of its own.
        "grf_count": kernel.target.grfs,
        "has_4gb_buffers": True,
        "has_dpas": bool(needs.dpas),
        "has_global_atomics": _has_global_atomics(kernel),
        "inline_data_payload_size": declared.inline_bytes,
        "offset_to_skip_per_thread_data_load": _entry_offset(kernel),
        "required_sub_group_size": declared.simd,
        "required_work_group_size": declared.group_size,
        "simd_size": declared.simd,
        "slm_size": declared.local_memory,
    }
    return {key: value for key, value in environment.items() if value}


def _entry_offset(kernel: Kernel) -> int:
    offset = kernel.offsets()[kernel.labels.get(PROLOG, 0)]
    if offset % START_ALIGNMENT:
        raise IgaDepsError(
            f"{kernel.name}: threads would start at byte {offset}, which is no multiple of"
            f" {START_ALIGNMENT}; `assign` aligns that place"
        )
    return offset


def _has_global_atomics(kernel: Kernel) -> bool:
    for instruction in kernel.instructions:
        operation = instruction.operation
        if operation.form is not Form.SEND or operation.unit != UGM:
            continue
        if operation.transfer is not None:
            if operation.spelling is Spelling.ATOMIC:
                return True
            continue
        descriptor = decode_message(instruction, kernel.target).descriptor
        if descriptor == UNKNOWN or descriptor & 0x3F in _ATOMICS:
            return True
    return False


def _payload_argument(argument: Argument, index: int) -> dict[str, object]:
    place = {"offset": argument.offset, "size": argument.size}
    if not argument.name:
        return {"arg_type": argument.kind, **place}
    if argument.kind == "value":
        return {"arg_type": "arg_byvalue", **place, "arg_index": index}
    entry: dict[str, object] = {"arg_type": "arg_bypointer", **place, "arg_index": index}
    entry["addrmode"] = "slm" if argument.kind == "local" else "stateless"
    entry |= {"addrspace": argument.kind, "access_type": "readwrite"}
    return entry | ({"slm_alignment": _LOCAL_ALIGNMENT} if argument.kind == "local" else {})


def _argument_names(kernel: Kernel) -> dict[str, object]:
    explicit = [each for each in _declaration(kernel).arguments if each.name]
    rows = [
        {
            "index": index,
            "name": argument.name,
            "address_qualifier": "__private" if argument.kind == "value" else f"__{argument.kind}",
            "access_qualifier": "NONE",
            "type_name": argument.c_type,
            "type_qualifiers": "NONE",
        }
        for index, argument in enumerate(explicit)
    ]
    return {"name": kernel.name, "args_info": rows}


def _yaml(mapping: dict[str, object]) -> Iterator[str]:
    """The lines of the block style, which is all of YAML that the runtime reads."""
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield f"{key}:\n"
            yield from (f"  {line}" for line in _yaml(value))
        elif isinstance(value, list):
            yield from [f"{key}:\n"] if value else []
            for item in value:
                first, *rest = _yaml(item)
                yield from [f"  - {first}", *(f"    {line}" for line in rest)]
        elif isinstance(value, str) and key not in _FREE_TEXTS:
            yield f"{key}: {value}\n"  # The runtime would not know one of its words in quotes.
        else:
            yield f"{key}: {json.dumps(value)}\n"


# The device


def _product(target: Target, has_dpas: bool) -> int:
    """The one product that the program is for, or 0 if it is for all of its core family."""
    platform = target.platform
    container = platform.container
    if platform.without_forwarding.products:
        return (
            container.products[0] if target.forwarding else platform.without_forwarding.products[0]
        )
    is_shared = any(
        other.container.core_families == container.core_families
        and other.container.products != container.products
        for other in builtin_platforms()
    )
    if not is_shared or not container.products:
        return 0
    return container.products[-1 if has_dpas else 0]  # MTL has no `dpas`, and Arrow Lake has.


def _device_notes(target: Target, product: int) -> bytes:
    container = target.platform.container
    words = {
        _PRODUCT_NOTE: product,
        _CORE_NOTE: container.core_families[0] if container.core_families else 0,
        _TARGET_NOTE: container.revisions[0] << 8,  # The runtime is not asked to check it.
    }
    return b"".join(
        packed_note("IntelGT", kind, word.to_bytes(4, "little")) for kind, word in words.items()
    )
