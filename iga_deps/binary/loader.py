"""Loads the kernels of a container, or raw machine code."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from iga_deps.binary.containers import is_container, read_container
from iga_deps.binary.devices import names_encoding, possible_platforms, settle
from iga_deps.binary.disassembler import Disassembler
from iga_deps.binary.image import AFTER_PROLOGUE, Code, Device, Image
from iga_deps.binary.listing import Listing
from iga_deps.binary.walk import split_padding
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.catalog import find_platform
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import FUNCTION_HOLDER, Layer, Request, first
from iga_deps.kernel.kernel import Kernel

_NEVER_RAW = (".zebin", ".elf", ".progbin", ".ar")
_ORIGIN = "the container"
INFERRED = "the registers that the code uses"


class Loaded(NamedTuple):
    """A kernel and where it came from. `image` is an index into `MachineCode.images`."""

    kernel: Kernel
    image: int
    code: Code


def is_worth_reading(code: Code) -> bool:
    """The compiler also writes the holder for a program with global variables and no functions."""
    names = {entry.name for entry in code.entries}
    return code.name != FUNCTION_HOLDER or names - {AFTER_PROLOGUE} != {code.name}


class MachineCode:
    """A container or raw code. The kernels of an archive have the path `archive(member)`."""

    def __init__(self, data: bytes, path: str, request: Request) -> None:
        self.data, self.path, self.request = data, path, request
        self.is_raw = not is_container(data)
        self._disassemblers: dict[Platform, Disassembler] = {}
        with placed_at(path):
            self.images = [self._raw_image()] if self.is_raw else read_container(data)

    def load(
        self,
        movable: bool = False,
        wanted: Callable[[Code], bool] = is_worth_reading,
        member: str | None = None,
    ) -> list[Loaded]:
        """`movable` kernels are to go back into this file, whose writer moves what it records."""
        loaded = []
        with placed_at(self.path):
            numbers = [n for n in self._selected() if member in (None, self.images[n].member)]
        for number in numbers:
            image = self.images[number]
            path = f"{self.path}({image.member})" if image.member else self.path
            with placed_at(path):
                for listing, stated in self._listings(image, wanted):
                    kernel = self._kernel(listing, path, stated, movable)
                    loaded.append(Loaded(kernel, number, listing.code))
        return loaded

    def _raw_image(self) -> Image:
        name, suffix = os.path.splitext(os.path.basename(self.path))
        if suffix.lower() in _NEVER_RAW:
            raise IgaDepsError(
                "this does not begin like a zebin, an ELF file, a `CTNI` program or an archive;"
                " if it is raw machine code, name it .krn and pass -p"
            )
        code = Code(name, *split_padding(self.data))
        if self.data and not code.data:
            raise IgaDepsError("the file holds nothing but zeros")
        return Image(Device(), [code])

    def _selected(self) -> list[int]:
        """In an archive for several GPUs, `-p` chooses. If it fits none, loading says so."""
        numbers = list(range(len(self.images)))
        asked = first(Request(self.request.above, []).layers("", []), "platform", {})
        if asked is None:
            return numbers
        platform = find_platform(asked)

        def is_wanted(image: Image) -> bool:
            possible = possible_platforms(image.device, self.request, "") if image.kernels else []
            return any(each == platform or names_encoding(asked, each) for each in possible)

        return [number for number in numbers if is_wanted(self.images[number])] or numbers

    def _listings(
        self, image: Image, wanted: Callable[[Code], bool]
    ) -> Iterator[tuple[Listing, list[Layer]]]:
        """The disassembly of each wanted kernel, and what the container says of its platform."""
        uses_fp64 = None
        for code in filter(wanted, image.kernels):
            possible = self._choices(image, code)
            platform, origin = possible[0], _ORIGIN
            if len(possible) > 1:
                if uses_fp64 is None:
                    listings = (self._listing(each, platform) for each in image.kernels)
                    uses_fp64 = any(listing.uses_fp64() for listing in listings)
                platform = settle(image.device, possible, uses_fp64)
                origin += f"'s core family, and code {'with' if uses_fp64 else 'without'} :df"
            stated = [Layer(origin, {"platform": platform})] if str(image.device) else []
            try:
                self.request.resolve(code.name, stated)
            except IgaDepsError as error:
                raise IgaDepsError(f"{code.name}: {error.message}") from None
            yield self._listing(code, platform), stated

    def _listing(self, code: Code, platform: Platform) -> Listing:
        if platform not in self._disassemblers:
            self._disassemblers[platform] = Disassembler(platform, self.is_raw)
        return Listing(code, self._disassemblers[platform])

    def _choices(self, image: Image, code: Code) -> list[Platform]:
        """The platforms that a kernel may be for."""
        if not code.data and not self.is_raw:
            raise IgaDepsError(f"the kernel `{code.name}` has no instructions; is it damaged?")
        if not str(image.device):
            if not self.request.names_platform(code.name):
                what = "raw machine code" if self.is_raw else "this container"
                raise IgaDepsError(f"{what} does not name its platform; pass -p NAME")
            return [self.request.resolve(code.name, [])[0].platform]
        possible = possible_platforms(image.device, self.request, code.name)
        if not possible:
            others = ", or choose another member with -p NAME" if image.member else ""
            raise IgaDepsError(
                f"the container is for an unknown GPU ({image.device}); for one of Xe-LP or later,"
                f" pass -p FILE.toml with these numbers under [container]{others}"
            )
        return possible

    def _kernel(self, listing: Listing, path: str, stated: list[Layer], movable: bool) -> Kernel:
        """With the first of the possible register counts that holds the code."""
        counts = self._register_counts(listing, stated)
        while True:
            layers = [*stated, counts.pop(0)]
            try:
                target, origins = self.request.resolve(listing.code.name, layers)
            except IgaDepsError as error:
                raise IgaDepsError(f"{listing.code.name}: {error.message}") from None
            try:
                return listing.kernel(path, target, origins, movable)
            except IgaDepsError:
                if not counts:
                    raise

    def _register_counts(self, listing: Listing, stated: list[Layer]) -> list[Layer]:
        """Raw code states no count, and that of the holder is its stub's, not its functions'."""
        code = listing.code
        target, origins = self.request.resolve(code.name, stated)
        modes = target.platform.registers.grf_counts
        counts = [count for count in sorted(modes) if count >= (code.grfs or 0)]
        if code.grfs is None and "grf" in origins:
            return [Layer(_ORIGIN, {})]
        if code.grfs is not None and not (counts and code.name in (FUNCTION_HOLDER, ".text")):
            return [Layer(_ORIGIN, {"grf": counts[0] if counts else code.grfs})]
        highest = listing.highest_grf()
        counts = [count for count in counts if count > highest] or counts[-1:]
        return [Layer(_ORIGIN if n == code.grfs else INFERRED, {"grf": n}) for n in counts]


@contextmanager
def placed_at(path: str) -> Iterator[None]:
    """Errors in machine code have no line, and name the file or the member."""
    try:
        yield
    except IgaDepsError as error:
        if error.path and error.path != path:  # a fault in a platform file
            raise
        raise IgaDepsError(error.message, path) from None
