"""Tells the kinds of container apart. Nothing here needs libiga64."""

from iga_deps.binary import archive, patch_tokens
from iga_deps.binary.program import Program, damaged
from iga_deps.errors import IgaDepsError

_ELF_MAGIC = b"\x7fELF"
MAGIC = (_ELF_MAGIC, patch_tokens.MAGIC, archive.MAGIC)

_INTEL_GT = 205  # `e_machine`
_ZEBIN_TYPES = (0xFF11, 0xFF12, 0xFF13)  # `e_type` of the zebins that predate that number
_OPENCL_EXECUTABLE = 0xFF04
_DEVICE_BINARY = 0xFF000005  # its section with the `CTNI` program


def read_container(data: bytes) -> list[Program]:
    programs = _read_archive(data) if data.startswith(archive.MAGIC) else [_read_program(data)]
    if not any(program.kernels for program in programs):
        raise IgaDepsError("the container holds no kernels")
    return programs


def _read_archive(data: bytes) -> list[Program]:
    programs = []
    for name, content in archive.program_members(data):
        try:
            device, kernels, _ = _read_program(content)
        except IgaDepsError as error:
            raise IgaDepsError(f"member `{name}`: {error.message}") from None
        device = device._replace(ip_version=device.ip_version or archive.ip_version_in(name))
        programs.append(Program(device, kernels, name))
    return programs


def _read_program(data: bytes) -> Program:
    if data.startswith(patch_tokens.MAGIC):
        return patch_tokens.read_patch_tokens(data)
    if data.startswith(_ELF_MAGIC):
        return _read_elf(data)
    raise IgaDepsError("this is neither an ELF file nor a `CTNI` program")


def _read_elf(data: bytes) -> Program:
    # pyelftools and PyYAML each take longer to import than a small program takes to check.
    from iga_deps.binary.elf import Elf

    elf = Elf(data)
    if elf.machine == _INTEL_GT or elf.type in _ZEBIN_TYPES:
        from iga_deps.binary.zebin import read_zebin

        return read_zebin(elf)
    if elf.type != _OPENCL_EXECUTABLE:
        raise IgaDepsError(
            f"this ELF file (type {elf.type:#x}, machine {elf.machine}) is not a compiled program"
            " for an Intel GPU; pass what `ocloc compile` writes"
        )
    found = [section for section in elf.sections() if section.type == _DEVICE_BINARY]
    if len(found) != 1:
        raise damaged(f"it should have one device binary, and has {len(found)}")
    return patch_tokens.read_patch_tokens(found[0].data)
