"""Regions as authors give them, and as each position of an instruction has to spell them."""

from typing import Final, TypeAlias

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.frontend.arguments import integer, shown
from iga_deps.isa.operands import OMITTED, Region, per_row, rectangular, strided, ternary

# A stride in elements, or (V, W, H). V is None where each row has an address of its own.
Shape: TypeAlias = int | tuple[int | None, ...] | None

# The positions, by the spelling that they take.
DESTINATION: Final = 0  # <H>
SOURCE: Final = 1  # <V;W,H>
TERNARY: Final = 2  # <V;H>
LAST_OF_THREE: Final = 3  # <H>

_UNEVEN: Final = -1
_WIDEST_STRIDE: Final = 4  # of every position but SOURCE
# Each region is made once. There is a slot for every V, W, H and spelling that `_region` can get.
_KNOWN: Final[list[Region | None]] = [None] * (34 * 33 * 9 * 3)


def region_of(shape: object) -> Region | None:
    if shape is None:
        return None
    if not isinstance(shape, tuple):
        return _region(DESTINATION, integer(shape, "a stride", 0, 32), 1, 0)
    if len(shape) != 3:
        raise IgaDepsError(f"a region is a stride or (V, W, H), not {shown(shape)}")
    vertical, wide, horizontal = shape
    width, hstride = integer(wide, "a width", 1, 32), integer(horizontal, "a stride", 0, 4)
    if vertical is None:
        return _region(SOURCE, OMITTED, width, hstride)
    return _region(SOURCE, integer(vertical, "a stride", 0, 32), width, hstride)


def fitted(region: Region, position: i64, channels: i64) -> Region:
    """The same elements, spelled for `position`."""
    if position == SOURCE:
        if channels == 1 and region.vstride != OMITTED:
            return _region(SOURCE, 0, 1, 0)  # The hardware wants one channel to read a scalar.
        if not region.has_width:
            return _region(SOURCE, region.vstride, region.width, region.hstride)
        return region
    if position == TERNARY and _has_implied_width(region):
        return _region(TERNARY, region.vstride, region.width, region.hstride)
    stride = _even_stride(region, channels)
    lowest: i64 = 1 if position == DESTINATION else 0
    if channels == 1 and stride != _UNEVEN and not lowest <= stride <= _WIDEST_STRIDE:
        stride = lowest
    if not lowest <= stride <= _WIDEST_STRIDE:
        strides = "1, 2 or 4" if position == DESTINATION else "0, 1, 2 or 4"
        raise IgaDepsError(f"the region {region} does not fit here, where a stride is {strides}")
    if position != TERNARY:
        return region if region.is_stride and region.vstride == stride else _stride(stride)
    return _region(TERNARY, stride, 1, 0) if stride < 2 else _region(TERNARY, 2 * stride, 2, stride)


def _stride(stride: i64) -> Region:
    return _region(DESTINATION, stride, 1, 0)


def _has_implied_width(region: Region) -> bool:
    """Whether the region can be written `<V;H>`, where the width follows from the strides."""
    vstride, hstride = region.vstride, region.hstride
    if hstride == 0:
        return 0 <= vstride <= 8 and vstride != 2 and region.width == max(vstride, 1)
    return (vstride == 4 or vstride == 8) and region.width * hstride == vstride


def _even_stride(region: Region, channels: i64) -> i64:
    if region.vstride == OMITTED:
        return _UNEVEN
    if region.width == 1:
        return region.vstride
    if region.width >= channels or region.vstride == region.width * region.hstride:
        return region.hstride
    return _UNEVEN


def _region(position: i64, vstride: i64, width: i64, hstride: i64) -> Region:
    key = (((vstride + 1) * 33 + width) * 9 + hstride) * 3 + position
    region = _KNOWN[key]
    if region is None:
        if position == DESTINATION:
            region = strided(vstride)
        elif position == TERNARY:
            region = ternary(vstride, hstride)
        elif vstride == OMITTED:
            region = per_row(width, hstride)
        else:
            region = rectangular(vstride, width, hstride)
        _KNOWN[key] = region
    return region
