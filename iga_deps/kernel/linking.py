"""Finds the references of a kernel: where its branches lead, and what counts on its offsets."""

from collections import Counter
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.hardware.target import Target
from iga_deps.isa.instruction import COMPACTED, Instruction
from iga_deps.isa.opcodes import ADD, BRC, BRD, CALL, CALLA, JMPI, Form
from iga_deps.isa.operands import Immediate, Label, is_ip
from iga_deps.isa.types import D
from iga_deps.kernel.bisection import count_below
from iga_deps.kernel.branch_inputs import watched_dwords
from iga_deps.kernel.code_addresses import AddressFlow, AddressUses, Sum
from iga_deps.kernel.dwords import Dwords
from iga_deps.kernel.flow.graph import FlowGraph
from iga_deps.kernel.offsets import (
    UNSEEN,
    Displacement,
    FixedStretch,
    Jump,
    References,
    landing,
    own,
    place_of,
)

# Each jump that is found adds an edge to the flow graph, so the analysis has to run again.
_MOST_ROUNDS: Final = 8


class LinkError(Exception):
    """The arguments are the index of an instruction and what is wrong with it."""


def code_offsets(instructions: list[Instruction]) -> vec[i64]:
    """The byte offset of each instruction, and of the end."""
    offsets = vec[i64]([0] * (len(instructions) + 1))
    for index in range(i64(len(instructions))):
        offsets[index + 1] = offsets[index] + instructions[index].code_bytes()
    return offsets


def place_at(offsets: vec[i64], offset: int) -> int:
    """The place that starts at a byte offset, or -1."""
    if not 0 <= offset <= int(offsets[len(offsets) - 1]):
        return -1
    index = count_below(offsets, offset)
    return index if offsets[index] == offset else -1


@final
class Linker:
    def __init__(
        self, instructions: list[Instruction], labels: dict[str, int], target: Target
    ) -> None:
        self.instructions: Final = instructions
        self.labels: Final = labels
        self.target: Final = target
        self.found: Final = References()
        self.jumps: Final[dict[int, Jump]] = {}  # by index, in the order of the text
        self.ip_users: Final[list[int]] = []
        self.ip_calls: Final[set[int]] = set()
        self.is_all_fixed = False
        self.graph: FlowGraph | None = None  # it is made only if a target is in a register
        self._offsets = vec[i64]()

    def link(self) -> References:
        for index in range(i64(len(self.instructions))):
            instruction = self.instructions[index]
            if instruction.operation.form is Form.BRANCH:
                self._link_branch(index, instruction)
            elif instruction.names_code:
                self._link_operands(index, instruction)
        computed = [
            index
            for index, jump in self.jumps.items()
            if jump.jip == UNSEEN and not self.instructions[index].is_external()
        ]
        if computed or self.ip_users:
            self._link_computed(computed)
        self.found.jumps.extend(self.jumps.values())
        return self.found

    def _place_after(self, place: i64, distance: int) -> i64:
        if not len(self._offsets):
            self._offsets = code_offsets(self.instructions)
        return place_at(self._offsets, int(self._offsets[place]) + distance)

    def _fix_all(self, index: i64, reason: str) -> None:
        if not self.is_all_fixed:
            self.is_all_fixed = True
            self.found.fixed.append(FixedStretch(index, 0, len(self.instructions), reason))

    # Branches that name their targets

    def _link_branch(self, index: i64, branch: Instruction) -> None:
        jip: i64 = UNSEEN
        uip: i64 = UNSEEN
        if not branch.is_external():
            jip = uip = self._target(index, 0)
            if len(branch.sources) > 1 and jip != UNSEEN:
                uip = self._target(index, 1)
        opcode = branch.operation.opcode
        if opcode is CALL and jip == index + 1 and self._serves_to_read_ip(index):
            opcode = JMPI
            self.ip_calls.add(index)
            self.ip_users.append(index)
        self.jumps[index] = Jump(index, opcode, jip, uip)

    def _target(self, index: i64, position: i64) -> i64:
        branch = self.instructions[index]
        operand = branch.sources[position]
        if isinstance(operand, Label):
            return self._labelled(index, operand)
        if not isinstance(operand, Immediate):
            return UNSEEN
        is_absolute = branch.operation.opcode is CALLA
        base: i64 = 0 if is_absolute else index
        reached = self._place_after(base, int(operand.value))
        if reached < 0:
            byte = int(self._offsets[base]) + int(operand.value)
            message = f"this branch leads to byte {byte}, where no instruction starts"
            raise LinkError(index, message)
        origin = landing(0) if is_absolute else own(index)
        self.found.displacements.append(Displacement(index, position, origin, landing(reached)))
        return reached

    def _labelled(self, index: i64, label: Label) -> i64:
        place = self.labels.get(label.name)
        if place is None:
            raise LinkError(index, f"the label `{label.name}` is not defined")
        return place

    # Arithmetic on addresses of code, and branches through a register (rule O6)

    def _link_operands(self, index: i64, instruction: Instruction) -> None:
        """A label that is an operand needs only a check: the assembler works out its value."""
        for source in instruction.sources:
            if isinstance(source, Label):
                self._labelled(index, source)
        if is_ip(instruction.dst):
            self.jumps[index] = Jump(index, JMPI, UNSEEN, UNSEEN)
        if any([is_ip(operand) for operand in (instruction.dst, *instruction.sources)]):
            self.ip_users.append(index)

    def _serves_to_read_ip(self, call: i64) -> bool:
        """Xe-HP cannot read `ip`, so it calls the next instruction, which adds to the address."""
        dwords = Dwords(self.target)
        for place in range(call + 1, len(self.instructions)):
            following = self.instructions[place]
            if not following.only_waits():
                slot = dwords.of_branch(self.instructions[call].dst)
                is_add = following.operation.opcode is ADD
                return is_add and dwords.of_channel(following, following.dst, 0) == slot
        return False

    def _link_computed(self, computed: list[int]) -> None:
        """`computed` are the branches that take their target from a register."""
        uses = self._follow_addresses(computed)
        for index in sorted(uses.unproved):
            self._fix_all(index, uses.unproved[index])
        consumers: dict[int, set[int]] = {}
        for branch, add in uses.taken_sums.items():
            consumers.setdefault(add, set()).add(branch)
        labels = Counter([self._noted_label(addition) for addition in uses.sums.values()])
        for index in sorted(uses.sums):
            addition = uses.sums[index]
            if addition.serves_call:
                self._link_call_distance(addition, consumers.get(index, set()))
            else:
                self._link_address(addition, labels[self._noted_label(addition)] > 1)
        for index in computed:
            opcode = self.instructions[index].operation.opcode
            if opcode in (JMPI, BRD, BRC) and index not in uses.taken_sums:
                self._fix_reach(index, index in uses.table_jumps)

    def _follow_addresses(self, computed: list[int]) -> AddressUses:
        """Turns each branch that is proved to lead to one place into a jump to it."""
        first = (self.ip_users or computed)[0]
        resolved: dict[int, int] = {}
        disproved: set[int] = set()  # the edges that were added have brought it other addresses
        unresolved = self.jumps.copy()
        for _ in range(_MOST_ROUNDS):
            graph = self.graph = FlowGraph(self.instructions, list(self.jumps.values()))
            watched = watched_dwords(graph, self.target, computed)
            if not watched and not self.ip_users:
                return AddressUses()
            flow = AddressFlow(graph, self.target, self._place_reached, self.ip_calls, watched)
            uses = flow.uses(first)
            disproved.update([n for n, place in resolved.items() if uses.targets.get(n) != place])
            targets = {n: place for n, place in uses.targets.items() if n not in disproved}
            if targets == resolved:
                return uses
            resolved = targets
            self.jumps.update(unresolved)
            self.jumps.update({n: Jump(n, JMPI, place, place) for n, place in resolved.items()})
        raise LinkError(first, "too many jumps here depend on one another to be followed")

    def _place_reached(self, addition: Sum) -> int:
        """A `reaches` note outranks the constant, which an edit of the text may have outdated."""
        label = self._noted_label(addition)
        if not label:
            return self._place_by_constant(addition)
        place = self._labelled(addition.index, Label(label))
        while addition.serves_call and place < len(self.instructions) and place not in self.jumps:
            place += 1
        return place

    def _noted_label(self, addition: Sum) -> str:
        notes = self.instructions[addition.index].notes
        return "" if notes is None else notes.reaches

    def _place_by_constant(self, addition: Sum) -> i64:
        constant = self.instructions[addition.index].sources[addition.position]
        assert isinstance(constant, Immediate)
        distance = D.extend(constant.element(0) or 0)
        return self._place_after(
            place_of(addition.point), -distance if addition.serves_call else distance
        )

    def _link_address(self, addition: Sum, shares_label: bool) -> None:
        """Lines can be copied and a label cannot, so the note on a copy names the wrong place."""
        place = self._place_reached(addition)
        if shares_label and place != self._place_by_constant(addition):
            raise LinkError(
                addition.index,
                f"this constant does not lead to `{self._noted_label(addition)}`, and another line"
                " has the same note. If this one is a copy, give it a label of its own",
            )
        self.found.displacements.append(
            Displacement(addition.index, addition.position, addition.point, landing(place))
        )

    def _link_call_distance(self, addition: Sum, consumers: set[int]) -> None:
        """The sum is the distance from one branch to the target, and no other may take it."""
        place, label = self._place_reached(addition), self._noted_label(addition)
        if label and not consumers <= {place}:
            # The note is a copy, but the constant may be right.
            place = self._place_by_constant(addition)
            if consumers != {place}:
                raise LinkError(
                    addition.index,
                    f"the note names the call at `{label}`, but another one takes this sum. Put a"
                    " label on that call, and name it here",
                )
        if consumers <= {place} and place in self.jumps and self.jumps[place].jip == UNSEEN:
            self.found.displacements.append(
                Displacement(addition.index, addition.position, own(place), addition.point)
            )
        else:
            self._fix_all(
                addition.index, "makes a distance that does not fit the call which takes it"
            )

    def _fix_reach(self, index: i64, counts_rows: bool) -> None:
        """Compilers follow a computed jump with a table of jumps, and may land just behind it."""
        end = index + 1
        while end < len(self.instructions) and _is_table_row(self.instructions[end]):
            end += 1
        if counts_rows and end > index + 1:
            self.found.fixed.append(FixedStretch(index, index, end, "jumps into a table"))
        else:
            self._fix_all(index, "jumps by a number of bytes that is computed at run time")


def _is_table_row(instruction: Instruction) -> bool:
    is_jump = instruction.operation.opcode is JMPI and instruction.guard.flag is None
    named = is_jump and isinstance(instruction.sources[0], (Label, Immediate))
    return named and not instruction.has(COMPACTED)
