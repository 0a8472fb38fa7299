"""A reorder: `reorder(source, destination)` copies tiles to another layout and data type.

A work group is one thread, and copies one tile of rows x cols, by default 16 x 16. With a scale or
a zero point the result is `source * scale + zero_point`, and the kernel takes those as further
arguments. Integers are rounded to even and saturate.

A layout lists the dimensions from the outermost in: `a` is rows and `b` columns, so `ab` is
row-major and `ba` column-major. Inner blocks follow with their sizes: `Ab2a` interleaves pairs
of rows, as `dpas` wants its 16-bit operand.
"""

import re
from typing import cast

from command_line import main
from iga_deps import IgaDepsError, Kernel, KernelBuilder, Platform, RegBuffer
from iga_deps.frontend.blocks import load_block, store_block
from iga_deps.frontend.integers import multiply
from iga_deps.frontend.interface import ArgumentKind, declare
from iga_deps.frontend.literals import Mnemonic, TypeName
from iga_deps.frontend.messages import end_thread
from iga_deps.frontend.operands import Operand, Register, imm, sat

SIZES = {"f32": 4, "s32": 4, "f16": 2, "bf16": 2, "s8": 1, "u8": 1}
RAW: dict[int, TypeName] = {4: "ud", 2: "uw", 1: "ub"}
TEMPORARIES = 4  # They are used in turn, so that conversions overlap.
OTHER_GRFS = 16  # for the arguments, the temporaries and the addresses of messages


def build(
    platform: str,
    src_type: str = "f32",
    dst_type: str = "bf16",
    src_layout: str = "ab",
    dst_layout: str = "ba",
    rows: int = 16,
    cols: int = 16,
    scale: bool = False,
    zero_point: bool = False,
) -> Kernel:
    hardware = Platform.load(platform)
    src_grfs, dst_grfs = (_grfs(hardware, type, rows, cols) for type in (src_type, dst_type))
    converts = src_type != dst_type or scale or zero_point
    needed = src_grfs + max(src_grfs, dst_grfs) + OTHER_GRFS
    if needed > 256:
        raise IgaDepsError(f"this tile needs {needed} registers, which is too many")
    builder = KernelBuilder(hardware, "reorder", grf=128 if needed <= 128 else 256)
    places = element_order(src_layout, rows, cols), element_order(dst_layout, rows, cols)
    arguments: dict[str, ArgumentKind] = {"source": "global", "destination": "global"}
    arguments |= {"scale": "f"} if scale else {}
    arguments |= {"zero_point": "f"} if zero_point else {}
    kernel = declare(builder, arguments, group_size=1, local_ids=False)
    start = builder.claim("scalars", 1, lowest=True).sub()
    converter = _Converter(builder, kernel.arguments)

    # `moved` comes first, so that what `source` leaves free joins the rest of the file.
    types = cast(TypeName, src_type), cast(TypeName, dst_type)
    moved = (
        builder.claim("moved", src_grfs, types[0], lowest=True) if places[0] != places[1] else None
    )
    tile = builder.claim("source", src_grfs, types[0], lowest=True)
    multiply(builder, 1, start, kernel.group_id(), tile.size, no_mask=True)
    load_block(builder, tile, kernel.arguments["source"], start)
    if moved is not None:
        _rearrange(
            builder, moved, tile, [old for _, old in sorted(zip(*places[::-1], strict=True))]
        )
        builder.release(tile)
        tile = moved
    if converts:
        tile = converter.convert(tile, builder.claim("converted", dst_grfs, types[1]))
    multiply(builder, 1, start, kernel.group_id(), tile.size, no_mask=True)
    store_block(builder, tile, kernel.arguments["destination"], start)
    end_thread(builder)
    return builder.build()


def element_order(layout: str, rows: int, cols: int) -> list[int]:
    """Where each element lies, row by row."""
    match = re.fullmatch(r"(ab|ba)((?:[1-9]\d?[ab])*)", layout.lower())
    if match is None:
        raise IgaDepsError(f"`{layout}` is no layout; write ab, ba, Ab2a or AB8a8b")
    sizes = {"a": rows, "b": cols}
    offsets = {"a": [0], "b": [0]}
    inner = re.findall(r"(\d+)([ab])", match[2])
    stride = 1
    for digits, name in reversed([("", match[1][0]), ("", match[1][1]), *inner]):
        left = sizes[name] // len(offsets[name])
        count = int(digits or left)
        if left % count:
            raise IgaDepsError(f"the blocks of {layout} do not divide {rows} x {cols}")
        offsets[name] = [step * stride + each for step in range(count) for each in offsets[name]]
        stride *= count
    return [row + column for row in offsets["a"] for column in offsets["b"]]


def _grfs(platform: Platform, type: str, rows: int, cols: int) -> int:
    if type not in SIZES:
        raise IgaDepsError(f"reorder is not implemented for {type}; choose from {', '.join(SIZES)}")
    grfs, rest = divmod(rows * cols * SIZES[type], platform.registers.grf_bytes)
    if rest or min(rows, cols) < 1:
        raise IgaDepsError(f"{rows} x {cols} of {type} does not fill whole registers")
    return grfs


def _rearrange(builder: KernelBuilder, dst: RegBuffer, src: RegBuffer, origins: list[int]) -> None:
    """Element i of `dst` is element `origins[i]` of `src`. Integer moves allow any regions."""
    size = SIZES[src.type]
    dst, src = dst.reinterpret(RAW[size]), src.reinterpret(RAW[size])
    first = 0
    while first < len(origins):
        run = origins[first : first + 32]
        stride = max(run[1] - run[0], 0) if len(run) > 1 else 0
        to, start = first * size, run[0] * size
        channels = min(dst.most_channels(to), src.most_channels(start, stride))
        while first % channels or any(run[i] != run[0] + i * stride for i in range(channels)):
            channels //= 2
        source = src.region(start, channels, stride if channels > 1 else 0)
        builder.emit("mov", channels, dst.region(to, channels), source, no_mask=True)
        first += channels


class _Converter:
    """Converts one GRF of f32 at a time. Its floating-point operands all have a dword's pitch."""

    def __init__(self, builder: KernelBuilder, arguments: dict[str, Register]) -> None:
        self.builder = builder
        self.lanes = builder.target.grf_bytes // 4
        self.work = builder.claim("temporaries", TEMPORARIES, "f", lowest=True)
        self.at = 0
        steps: list[tuple[Mnemonic, str]] = [("mul", "scale"), ("add", "zero_point")]
        self.arithmetic = [(each, arguments[name]) for each, name in steps if name in arguments]

    def convert(self, src: RegBuffer, dst: RegBuffer) -> RegBuffer:
        for first in range(0, src.size // SIZES[src.type], self.lanes):
            self.at = first * 4 % self.work.size
            value = self._widen(src, first * SIZES[src.type])
            for mnemonic, parameter in self.arithmetic:
                value = self._emit(mnemonic, self._temporary("f"), value, parameter)
            self._narrow(dst, first * SIZES[dst.type], value)
        return dst

    def _widen(self, src: RegBuffer, offset: int) -> Operand:
        packed = src.region(offset, self.lanes)
        raw = src.region(offset, self.lanes, type=RAW[SIZES[src.type]])
        if src.type == "f32":
            return packed
        if src.type == "bf16":
            self._emit("shl", self._temporary("ud"), raw, imm(16, "uw"))
            return self._temporary("f")
        if src.type == "f16":
            self._emit("mov", self._temporary("uw", 2), raw)
            packed = self._temporary("hf", 2)
        elif src.type != "s32":
            packed = self._temporary("d")
            self._emit("mov", packed, src.region(offset, self.lanes))
        return self._emit("mov", self._temporary("f"), packed)

    def _narrow(self, dst: RegBuffer, offset: int, value: Operand) -> None:
        size = SIZES[dst.type]
        result = (
            self._temporary(dst.type, 4 // size) if size < 4 else dst.region(offset, self.lanes)
        )
        if dst.type[0] in "su":
            self._emit("mov", sat(result), self._emit("rnde", self._temporary("f"), value))
        else:
            self._emit("mov", result, value)
        if size < 4:
            packed = dst.region(offset, self.lanes, 1, RAW[size])
            self._emit("mov", packed, self._temporary(RAW[size], 4 // size))

    def _temporary(self, type: TypeName, stride: int = 1) -> Register:
        return self.work.region(self.at, self.lanes, stride, type)

    def _emit(self, mnemonic: Mnemonic, dst: Operand, *sources: Operand) -> Operand:
        self.builder.emit(mnemonic, self.lanes, dst, *sources, no_mask=True)
        return dst


if __name__ == "__main__":
    main(build, __doc__, "src_type", "dst_type", "src_layout", "dst_layout")
