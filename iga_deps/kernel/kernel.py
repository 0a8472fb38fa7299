"""A kernel: instructions, what refers to their offsets, and the target that it runs on."""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.hardware.checks import check_instruction
from iga_deps.hardware.platform import Platform
from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import Instruction
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.linking import Linker, LinkError, code_offsets, place_at
from iga_deps.kernel.offsets import UNSEEN, Anchor, Jump, References, landing, place_of
from iga_deps.kernel.source import Source
from iga_deps.names import short_name

MAX_INSTRUCTIONS: Final = 2_000_000
# The arguments of `Kernel`, each of which is also an attribute.
_PARTS: Final = (
    "name target instructions labels source anchors is_binary origins buffers count_at movable"
    " interface"
).split()


def _index_of(jump: Jump) -> int:
    return jump.index


@final
class Kernel:
    """Immutable. Made by `parse`, `load` or a `KernelBuilder`, or by applying `Edits`.

    Branches, labels and anchors refer to an instruction by its index: see `kernel/offsets.py`.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        instructions: list[Instruction],
        labels: dict[str, int],
        source: Source | None = None,
        anchors: list[Anchor] | None = None,
        is_binary: bool = False,
        origins: dict[str, str] | None = None,
        buffers: list[object] | None = None,
        count_at: i64 = -1,
        movable: bool = False,
        interface: object = None,
    ) -> None:
        self.name: Final = name
        self.target: Final = target
        self.instructions: Final = instructions
        self.labels: Final = labels
        self.source: Final = source
        self.anchors: Final[list[Anchor]] = anchors or []
        self.is_binary: Final = is_binary  # its text is a disassembly, whose lines no user sees
        self.origins: Final[dict[str, str]] = origins or {}  # where each setting came from
        self.buffers: Final[list[object]] = buffers or []
        self.count_at: Final = count_at  # where the number of `//.instCount` starts in the text
        # Whether its anchors may move, because it goes back into a container that is then updated.
        self.movable: Final = movable
        self.interface: Final = interface  # what a builder has declared, such as its arguments
        self._offsets = vec[i64]()
        self._listed_offsets: list[int] = []
        self._targets: frozenset[int] | None = None
        self._entered: frozenset[int] | None = None
        linker = Linker(instructions, labels, target)
        self.references: Final = self._linked(linker)
        self._graph = linker.graph
        self.jumps: Final = self.references.jumps

    def _linked(self, linker: Linker) -> References:
        try:
            return linker.link()
        except LinkError as error:
            raise self.error(error.args[0], error.args[1]) from None

    def replace(self, **changes: Any) -> "Kernel":
        """A kernel like this one, but for the arguments that are given."""
        return Kernel(**({part: getattr(self, part) for part in _PARTS} | changes))

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Kernel, tuple([getattr(self, part) for part in _PARTS])

    @property
    def platform(self) -> Platform:
        return self.target.platform

    @property
    def path(self) -> str:
        return "<kernel>" if self.source is None else self.source.path

    def offsets(self) -> list[int]:
        """The byte offset of each instruction, and of the end."""
        if not self._listed_offsets:
            self._listed_offsets = list(self.offset_vector())
        return self._listed_offsets

    def offset_vector(self) -> vec[i64]:
        """The `offsets` as a vector, which compiled code reads much faster than a list."""
        if not len(self._offsets):
            self._offsets = code_offsets(self.instructions)
        return self._offsets

    def index_at(self, offset: int) -> int:
        """The instruction that starts at a byte offset, or -1."""
        return place_at(self.offset_vector(), offset)

    def jump_at(self, index: int) -> Jump:
        from bisect import bisect_left  # few runs need it, and importing it slows every start

        return self.jumps[bisect_left(self.jumps, index, key=_index_of)]

    def line(self, index: int) -> int | None:
        source = self.source
        if source is None or self.is_binary:
            return None
        return source.line_number(self.instructions[index].start)

    def file(self, index: int) -> str:
        """The file that `line` refers to. After a line marker it may be another than `path`."""
        source = self.source
        if source is None or self.is_binary:
            return self.path
        return source.path_at(self.instructions[index].start)

    def place(self, index: int) -> str:
        """How a message refers to an instruction."""
        source = self.source
        if source is None or self.is_binary:
            return f"offset {self.offsets()[index]:#x}"
        return source.label(self.instructions[index].start)

    def error(self, index: int, message: str) -> IgaDepsError:
        instruction = self.instructions[index]
        if self.source is not None and not self.is_binary:
            return self.source.error(instruction.start, message)
        return IgaDepsError(
            f"{short_name(self.name)}, {self.place(index)}: `{instruction}`: {message}", self.path
        )

    def graph(self) -> FlowGraph:
        if self._graph is None:
            self._graph = FlowGraph(self.instructions, self.jumps)
        return self._graph

    def branch_targets(self) -> frozenset[int]:
        """The places that a branch names."""
        if self._targets is None:
            places = [int(place) for jump in self.jumps for place in (jump.jip, jump.uip)]
            self._targets = frozenset([place for place in places if place != UNSEEN])
        return self._targets

    def entered_places(self) -> frozenset[int]:
        """The places that have a label, that a branch names, or whose offset is recorded."""
        if self._entered is None:
            entries = [int(anchor.index) for anchor in self.anchors if anchor.is_entry]
            self._entered = self.branch_targets().union(self.labels.values(), entries)
        return self._entered

    def boundaries(self) -> set[int]:
        """The places that no instruction may be moved across.

        Those are where a thread may come in or go out, and where a distance in bytes leads. A
        branch has one on either side, so it cannot move at all.
        """
        places = set(self.entered_places())
        targets = [each.target for each in self.references.displacements]
        places.update([place_of(point) for point in targets if point == landing(place_of(point))])
        for jump in self.jumps:
            places.update((jump.index, jump.index + 1))
        return places

    def fixed_places(self) -> set[int]:
        """The instructions that may be neither removed nor resized."""
        fixed = self.references.fixed
        return {place for each in fixed for place in range(int(each.start), int(each.end))}

    def retargeted(self, target: Target) -> "Kernel":
        """The same kernel under other settings, checked against them."""
        old = self.target
        has_same_limits = target.grfs == old.grfs and target.mode is old.mode
        if target.platform is not old.platform or not has_same_limits:
            for index, instruction in enumerate(self.instructions):
                try:
                    check_instruction(instruction, target)
                except IgaDepsError as error:
                    raise self.error(index, error.message) from None
        return self.replace(target=target)

    def is_annotated(self) -> bool:
        for instruction in self.instructions:
            if instruction.swsb or instruction.only_waits():
                return True
        return False

    def __len__(self) -> int:
        return len(self.instructions)

    def __repr__(self) -> str:
        return f"<Kernel {short_name(self.name)}: {len(self)} instructions for {self.target.name}>"
