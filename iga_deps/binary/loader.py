"""Loads the kernels of a container, or raw machine code."""

import os

from iga_deps.binary.containers import MAGIC, read_container
from iga_deps.binary.devices import names_encoding, possible_platforms, settle
from iga_deps.binary.listing import Listing
from iga_deps.binary.program import Code, Program
from iga_deps.binary.walk import without_padding
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import find_platform
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import Layer, Request, first
from iga_deps.kernel.kernel import Kernel

_NEVER_RAW = (".zebin", ".elf", ".progbin", ".ar")
_ORIGIN = "the container"


def load_machine_code(data: bytes, path: str, request: Request) -> list[Kernel]:
    """The kernels of an archive have the path `archive(member)`."""
    place = path
    try:
        if not data.startswith(MAGIC):
            return [_load_raw(data, path, request)]
        kernels = []
        for program in _selected(read_container(data), request):
            place = f"{path}({program.member})" if program.member else path
            kernels += _load_program(program, place, request)
        return kernels
    except IgaDepsError as error:
        if error.path is not None and error.path != place:  # a fault in a platform file
            raise
        raise IgaDepsError(error.message, place) from None


def _load_raw(data: bytes, path: str, request: Request) -> Kernel:
    name, suffix = os.path.splitext(os.path.basename(path))
    if suffix.lower() in _NEVER_RAW:
        raise IgaDepsError(
            "this does not begin like a zebin, an ELF file, a `CTNI` program or an archive;"
            " if it is raw machine code, name it .krn and pass -p"
        )
    code = Code(name, without_padding(data))
    if data and not code.data:
        raise IgaDepsError("the file holds nothing but zeros")
    platform = _asked_platform(request, name, "raw machine code")
    return Listing(code, platform, is_raw=True).parse(path, request, [])


def _asked_platform(request: Request, kernel: str, what: str) -> Platform:
    if not request.names_platform(kernel):
        raise IgaDepsError(f"{what} does not name its platform; pass -p NAME")
    return request.resolve(kernel, [])[0].platform


def _selected(programs: list[Program], request: Request) -> list[Program]:
    """In an archive for several GPUs, `-p` chooses. If it fits none, loading says so."""
    asked = first(Request(request.above, []).layers("", []), "platform", {})
    if asked is None:
        return programs
    platform = find_platform(asked)

    def is_wanted(other: Platform) -> bool:
        return other == platform or names_encoding(asked, other)

    wanted = [p for p in programs if any(map(is_wanted, possible_platforms(p.device, request, "")))]
    return wanted if any(program.kernels for program in wanted) else programs


def _load_program(program: Program, path: str, request: Request) -> list[Kernel]:
    choices = [_choices(program, code, request) for code in program.kernels]
    listings = [
        Listing(code, possible[0], is_raw=False)
        for code, possible in zip(program.kernels, choices, strict=True)
    ]
    in_doubt = any(len(possible) > 1 for possible in choices)
    uses_fp64 = in_doubt and any(listing.uses_fp64() for listing in listings)
    kernels = []
    for listing, possible in zip(listings, choices, strict=True):
        platform, origin = possible[0], _ORIGIN
        if len(possible) > 1:
            platform = settle(program.device, possible, uses_fp64)
            origin = (
                f"the container's core family, and code {'with' if uses_fp64 else 'without'} :df"
            )
        stated = [
            Layer(origin, {"platform": platform if str(program.device) else None}),
            Layer(_ORIGIN, {"grf": listing.code.grfs}),
        ]
        kernels.append(listing.parse(path, request, stated))
    return kernels


def _choices(program: Program, code: Code, request: Request) -> list[Platform]:
    """The platforms that a kernel may be for, once its settings are known to be sound."""
    if not code.data:
        raise IgaDepsError(f"the kernel `{code.name}` has no instructions; is it damaged?")
    device = program.device
    if not str(device):
        return [_asked_platform(request, code.name, "this container")]
    possible = possible_platforms(device, request, code.name)
    if not possible:
        others = ", or choose another member with -p NAME" if program.member else ""
        raise IgaDepsError(
            f"the container is for an unknown GPU ({device}); for one of Xe-LP or later,"
            f" pass -p FILE.toml with these numbers under [container]{others}"
        )
    try:
        request.resolve(code.name, [Layer(_ORIGIN, {"platform": possible[0], "grf": code.grfs})])
    except IgaDepsError as error:
        raise IgaDepsError(f"{code.name}: {error.message}") from None
    return possible
