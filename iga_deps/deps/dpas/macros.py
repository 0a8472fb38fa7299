"""Groups `dpas` instructions into macros.

A *macro* is a row of `dpas` that are joined by `{Atomic}` and share one token. The hardware keeps
recent src1 and src2 operands in small buffers, so that within a macro a member need not read them
again. `macro_rules.py` says which rows are legal, and this module chooses among those.
"""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.dpas.macro_rules import (
    Chain,
    Member,
    control_fault,
    grf_of_start,
    leads_as_dummy,
    type_fault,
)
from iga_deps.errors import IgaDepsError, suggestion
from iga_deps.isa.opcodes import Form
from iga_deps.isa.pickling import Recipe
from iga_deps.kernel.kernel import Kernel

RULES: Final = ["auto", "reuse", "greedy", "none"]
_ENTRY_GRFS: Final = [0, 8, 4]  # the size of an entry in the buffers of src1 and src2


@final
class Macro:
    """`members` and `forwarding` index the kernel's instructions. A lone `dpas` is a macro too."""

    def __init__(self, members: list[int], forwarding: list[int], reason: str) -> None:
        self.members: Final = members
        self.forwarding: Final = forwarding  # the members that carry {Fwd}
        self.reason: Final = reason  # why it ends

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"<Macro {self.members}: {self.reason}>"

    def __reduce__(self) -> Recipe:
        return Macro, (self.members, self.forwarding, self.reason)


@final
class DpasMacroBuilder:
    """Forms macros afresh: the `{Atomic}` and the waiting syncs that are written play no part.

    The rule `reuse` forms a macro only of a *reuse block*, a row in which a src1 or src2 buffer is
    filled and then hit. `greedy` forms the longest legal row. `auto` joins whole reuse blocks for
    as long as that is legal. Under every rule, even `none`, a dummy `dpas` leads the longest legal
    macro (M4).
    """

    def __init__(self, kernel: Kernel, macros: str = "auto", forward: bool = False) -> None:
        if macros not in RULES:
            raise IgaDepsError(f"unknown macro rule `{macros}`; {suggestion(macros, RULES)}")
        self.kernel: Final = kernel
        self.rule: Final = macros
        self.forward: Final = forward and kernel.target.forwarding
        self._buffers: Final = kernel.platform.macros
        self._run: list[Member] = []  # the run that is being split; a *place* is an index into it

    def build(self) -> list[Macro]:
        instructions = self.kernel.instructions
        indices = [n for n, each in enumerate(instructions) if not each.only_waits()]
        return [macro for run in self.runs(indices) for macro in self.group(run)]

    def runs(self, indices: list[int]) -> list[list[int]]:
        """The *runs* among these instructions: rows of `dpas` that nothing can branch into."""
        instructions = self.kernel.instructions
        runs: list[list[int]] = []
        previous = -1
        for index in indices:
            if instructions[index].operation.form is not Form.DPAS:
                previous = -1
                continue
            if previous < 0 or self._are_parted(previous, index):
                runs.append([])
            runs[-1].append(index)
            previous = index
        return runs

    def _are_parted(self, previous: int, index: int) -> bool:
        """Any label parts two `dpas`, but only a branch target parts a dummy from its member."""
        is_dummy = self._is_dummy_of(previous, index)
        entered = self.kernel.branch_targets() if is_dummy else self.kernel.entered_places()
        return _is_entered(entered, previous + 1, index + 1)

    def _is_dummy_of(self, first: int, second: int) -> bool:
        instructions = self.kernel.instructions
        return leads_as_dummy(instructions[first], instructions[second], self.kernel.target)

    def group(self, indices: list[int]) -> list[Macro]:
        """Split one run into macros. Each dummy `dpas` starts a new one."""
        macros: list[Macro] = []
        dummies: list[int] = []
        members: list[int] = []
        for place, index in enumerate(indices):
            if place + 1 == len(indices) or not self._is_dummy_of(index, indices[place + 1]):
                members.append(index)
                continue
            if members:
                macros += self._split(dummies, members, "the next dpas is the dummy of a new macro")
                dummies, members = [], []
            dummies.append(index)
        return macros + self._split(dummies, members, "no dpas follows directly")

    def _split(self, dummies: list[int], indices: list[int], last_reason: str) -> list[Macro]:
        target = self.kernel.target
        self._run = [Member(self.kernel.instructions[n], target) for n in indices]
        macros: list[Macro] = []
        start = 0
        while start < len(indices):
            rule = "greedy" if dummies else self.rule
            end = start + self._length(start, rule)
            chain = self._chain(start)
            forwarding: list[int] = []
            for place in range(start + 1, end):
                if chain.forwards_to(self._run[place]):
                    forwarding.append(indices[place - 1])
                chain.add(self._run[place])
            if rule == "none":
                reason = "macros are switched off"
            else:
                reason = last_reason if end == len(indices) else self._reason(chain, end)
            macros.append(Macro(dummies + indices[start:end], forwarding, reason))
            start, dummies = end, []
        return macros

    def _chain(self, start: int) -> Chain:
        return Chain(self._run[start], self.kernel.target, self.forward)

    def _reason(self, chain: Chain, end: int) -> str:
        return chain.fault(self._run[end]) or (
            "the next dpas reuses no buffered src1 or src2"
            if self.rule == "reuse"
            else "joining the next dpas would cut short the block that it starts"
        )

    def _length(self, start: int, rule: str) -> int:
        if rule == "none":
            return 1
        if rule == "reuse":
            return self._reuse_length(start)
        chain = self._chain(start)
        if rule == "greedy":
            return self._extend(chain, start + 1, len(self._run)) - start
        end = self._extend(chain, start + 1, start + self._reuse_length(start))
        while end < len(self._run):
            block_end = end + self._reuse_length(end)
            if self._extend(chain, end, block_end) < block_end:
                break
            end = block_end
        return end - start

    def _extend(self, chain: Chain, start: int, end: int) -> int:
        """Add members while that is legal. Gives the first that is left out."""
        while start < end and not chain.fault(self._run[start]):
            chain.add(self._run[start])
            start += 1
        return start

    def _reuse_length(self, start: int) -> int:
        return max(
            self._buffer_length(start, 1, self._buffers.src1_entries),
            self._buffer_length(start, 2, self._buffers.src2_entries),
        )

    def _buffer_length(self, start: int, position: i64, capacity: int) -> int:
        """The length of the reuse block for one source, or 1 if its buffer gets no hit."""
        run = self._run
        entries: list[int] = []
        for place in range(start, start + capacity):
            if not self._may_fill(place, position, entries):
                return 1
            if self._first_grf(place, position) in entries:
                break
            entries.append(self._first_grf(place, position))
        filled = start + len(entries)
        chain = self._chain(start)
        if not entries or self._extend(chain, start + 1, filled) < filled:
            return 1
        end = filled
        while end < len(run) and self._is_hit(end, position, entries) and not chain.fault(run[end]):
            chain.add(run[end])
            end += 1
        return 1 if end == filled else end - start

    def _first_grf(self, place: int, position: i64) -> int:
        member = self._run[place]
        return grf_of_start(member.src1_start if position == 1 else member.src2_start)

    def _is_hit(self, place: int, position: i64, entries: list[int]) -> bool:
        eligible = position == 1 or self._run[place].full_size
        return eligible and self._first_grf(place, position) in entries

    def _may_fill(self, place: int, position: i64, entries: list[int]) -> bool:
        """Whether a member's operand may enter the buffer. Entries must not overlap in part."""
        if place + 1 >= len(self._run) or (position == 2 and not self._run[place].full_size):
            return False
        member, following = self._run[place], self._run[place + 1]
        if control_fault(member.instruction, following.instruction):
            return False
        if type_fault(member, following, self.kernel.target):
            return False
        number = self._first_grf(place, position)
        return not any([0 < abs(number - entry) < _ENTRY_GRFS[position] for entry in entries])

    def __reduce__(self) -> Recipe:
        return DpasMacroBuilder, (self.kernel, self.rule, self.forward)


def _is_entered(entered: frozenset[int], start: int, end: int) -> bool:
    for place in range(start, end):
        if place in entered:
            return True
    return False
