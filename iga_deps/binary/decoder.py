"""Settles the platform and the register count of a kernel in machine code, and decodes it."""

from iga_deps.binary.devices import possible_platforms, settle
from iga_deps.binary.disassembler import Disassembler
from iga_deps.binary.image import Code, Device
from iga_deps.binary.listing import Listing
from iga_deps.errors import IgaDepsError
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.settings import FUNCTION_HOLDER, Layer, Request
from iga_deps.hardware.target import Target
from iga_deps.kernel.kernel import Kernel
from iga_deps.names import short_name

_ORIGIN = "the container"
INFERRED = "the registers that the code uses"


class Decoder:
    """It serves all kernels of one file, since they share most of their instructions."""

    def __init__(self, request: Request, is_raw: bool) -> None:
        self.request, self.is_raw = request, is_raw
        self._configured = {layer.kernel for layer in request.above + request.below}
        self._platforms: dict[tuple[Device, str], list[Platform]] = {}
        self._seen: dict[tuple[Platform, ...], int] = {}
        self._numbers: dict[tuple[Device, str], int] = {}
        self._disassemblers: dict[int, Disassembler] = {}  # by encoding, which DG2 and MTL share
        self._uses_fp64: tuple[list[Code], bool] = ([], False)  # of the latest program

    def platforms(self, device: Device, name: str) -> list[Platform]:
        """Those that a kernel of this name may be for. Empty if none is known."""
        key = device, name if name in self._configured else ""
        if key not in self._platforms:
            if device.is_stated():
                self._platforms[key] = possible_platforms(device, self.request, name)
            elif self.request.names_platform(name):
                self._platforms[key] = [self._resolved(name, [])[0].platform]
            else:
                self._platforms[key] = []
        return self._platforms[key]

    def identity(self, device: Device, names: list[str]) -> tuple[int, ...]:
        """A small value that is equal wherever kernels of these names have equal platforms."""
        numbers = []
        for name in ["", *filter(self._configured.__contains__, names)]:
            if (device, name) not in self._numbers:
                platforms = tuple(self.platforms(device, name))
                self._numbers[device, name] = self._seen.setdefault(platforms, len(self._seen))
            numbers.append(self._numbers[device, name])
        return tuple(numbers)

    def kernel(
        self, code: Code, program: list[Code], device: Device, path: str, movable: bool
    ) -> Kernel:
        """`code` is one of the kernels of `program`."""
        if not code.data and not self.is_raw:
            name = short_name(code.name)
            raise IgaDepsError(f"the kernel `{name}` has no instructions; is it damaged?")
        platform, origin = self._settled(code, program, device)
        stated = [Layer(origin, {"platform": platform})] if device.is_stated() else []
        target, origins = self._resolved(code.name, stated)
        listing = self._listing(code, platform)
        *smaller, largest = _register_counts(listing, target, "grf" in origins)
        for count in smaller:
            target, origins = self._resolved(code.name, [*stated, count])
            try:
                return listing.kernel(path, target, origins, movable)
            except IgaDepsError:
                continue  # an operand reaches beyond the register that it names
        target, origins = self._resolved(code.name, [*stated, largest])
        return listing.kernel(path, target, origins, movable)

    def _settled(self, code: Code, program: list[Code], device: Device) -> tuple[Platform, str]:
        """The platform, and where that comes from."""
        possible = self.platforms(device, code.name)
        if not possible and not device.is_stated():
            what = "raw machine code" if self.is_raw else "this container"
            raise IgaDepsError(f"{what} does not name its platform; pass -p NAME")
        if not possible:
            raise UnknownDevice(
                f"the container is for an unknown GPU ({device}); for one of Xe-LP or later,"
                " pass -p FILE.toml with these numbers under [container]"
            )
        if len(possible) == 1:
            return possible[0], _ORIGIN
        if self._uses_fp64[0] is not program:
            listings = (self._listing(each, possible[0]) for each in program)
            self._uses_fp64 = program, any(listing.uses_fp64() for listing in listings)
        uses_fp64 = self._uses_fp64[1]
        origin = f"{_ORIGIN}'s core family, and code {'with' if uses_fp64 else 'without'} :df"
        return settle(device, possible, uses_fp64), origin

    def _resolved(self, name: str, stated: list[Layer]) -> tuple[Target, dict[str, str]]:
        try:
            return self.request.resolve(name, stated)
        except IgaDepsError as error:
            if error.path:  # a fault in a platform file
                raise
            raise IgaDepsError(f"{short_name(name)}: {error.message}") from None

    def _listing(self, code: Code, platform: Platform) -> Listing:
        encoding = platform.container.iga_platform
        if encoding not in self._disassemblers:
            self._disassemblers[encoding] = Disassembler(platform, self.is_raw)
        self._disassemblers[encoding].platform = platform
        return Listing(code, self._disassemblers[encoding])


class UnknownDevice(IgaDepsError):
    """No platform describes the GPU that a container names."""


def _register_counts(listing: Listing, target: Target, is_given: bool) -> list[Layer]:
    """The counts that the kernel may have, from the smallest up.

    Raw code states no count, and that of the function holder is its stub's, not its functions'.
    """
    code = listing.code
    modes = target.platform.registers.grf_counts
    counts = [count for count in sorted(modes) if count >= (code.grfs or 0)]
    if code.grfs is None and is_given:
        return [Layer(_ORIGIN, {})]
    if code.grfs is not None and not (counts and code.name in (FUNCTION_HOLDER, ".text")):
        return [Layer(_ORIGIN, {"grf": counts[0] if counts else code.grfs})]
    highest = listing.highest_grf()
    counts = [count for count in counts if count > highest] or counts[-1:]
    return [Layer(_ORIGIN if n == code.grfs else INFERRED, {"grf": n}) for n in counts]
