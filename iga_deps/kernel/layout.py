"""Lays out edited code. This is the one place that works out new byte offsets."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u8

from iga_deps.isa.instruction import COMPACTED, Instruction
from iga_deps.isa.operands import Immediate
from iga_deps.kernel.kernel import Kernel
from iga_deps.kernel.offsets import Anchor, Displacement, FixedStretch, landing, own
from iga_deps.kernel.steps import Step, code_bytes

_COMPACTED_BITS: Final = 12  # of an immediate in the 8-byte form


@final
class Layout:
    """For each point of the input, its new byte offset and its new place.

    An instruction's own point moves with it, while a landing stays where it is: it comes before
    the step that is written at that place. Both points of a removed instruction are the landing of
    what follows.
    """

    def __init__(
        self, kernel: Kernel, steps: list[Step], destinations: vec[i64], last: i64
    ) -> None:
        """`destinations` is as in `Edits`. The layout ends with the place `last`."""
        points = own(last) + 1
        self.kernel: Final = kernel
        self.offsets: Final = vec[i64]([0] * points)
        self.places: Final = vec[i64]([0] * points)
        self._stays: Final = vec[u8]([0] * (last + 1))
        unfilled: i64 = 0
        offset: i64 = 0
        place: i64 = 0
        for number in range(i64(len(steps))):
            step, destination = steps[number], destinations[number]
            if destination > last:
                break
            ahead = code_bytes(step.before[: step.before_label]) if step.before_label else 0
            self._fill(unfilled, own(destination), offset + ahead, place + step.before_label)
            unfilled = own(destination) + 1
            offset += code_bytes(step.before)
            place += len(step.before)
            self._fill(own(step.index), own(step.index) + 1, offset, place)
            self._stays[step.index] = 1
            offset += step.code_bytes()
            place += 1
        self._fill(unfilled, points, offset, place)

    def _fill(self, start: i64, end: i64, offset: i64, place: i64) -> None:
        for point in range(start, end):
            self.offsets[point] = offset
            self.places[point] = place

    def landing_offset(self, place: i64) -> int:
        """Where a branch to a place of the input arrives: ahead of what is inserted there."""
        return self.offsets[landing(place)]

    def own_offset(self, place: i64) -> int:
        return self.offsets[own(place)]

    def is_removed(self, place: i64) -> bool:
        return not self._stays[place]

    def moved_anchors(self) -> list[Anchor]:
        old = self.kernel.offset_vector()
        anchors = self.kernel.anchors
        return [each for each in anchors if old[each.index] != self.offsets[each.point()]]

    def first_moved(self, stretch: FixedStretch) -> i64:
        """The first place that has not kept its distance within `stretch`, or -1."""
        old = self.kernel.offset_vector()
        shift = self.offsets[own(stretch.start)] - old[stretch.start]
        for place in range(stretch.start + 1, stretch.end + 1):
            new = self.offsets[landing(place) if place == stretch.end else own(place)]
            if new != old[place] + shift:
                return place
        return -1

    def with_constant(self, instruction: Instruction, displacement: Displacement) -> Instruction:
        """`instruction` with one of its distances brought up to date."""
        distance: int = self.offsets[displacement.target] - self.offsets[displacement.origin]
        sources = list(instruction.sources)
        constant = sources[displacement.position]
        assert isinstance(constant, Immediate)  # `Edits` lets no step replace it
        type = constant.type
        if int(constant.value) in (distance, distance + (1 << int(type.bits))):
            return instruction
        bits = _COMPACTED_BITS if instruction.has(COMPACTED) else int(type.bits)
        if abs(distance) >= (1 << (bits - 1)):
            raise self.kernel.error(
                displacement.index,
                f"this distance in bytes becomes {distance}, which its constant cannot hold;"
                " give it the type :d, without {Compacted}",
            )
        if distance < 0 and type.name.startswith("u"):
            distance += 1 << int(type.bits)
        sources[displacement.position] = Immediate(distance, type, str(distance))
        return instruction.with_sources(tuple(sources))
