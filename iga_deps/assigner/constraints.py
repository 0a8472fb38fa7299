"""What the assigner is asked for, besides safety."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import Instruction
from iga_deps.isa.swsb import DST, INC, NO_SWSB, SET, SRC, Swsb
from iga_deps.kernel.kernel import Kernel


@final
class Constraints:
    """One value for one kernel. Orders that a builder asks for are in its instructions' notes."""

    def __init__(
        self,
        kernel: Kernel,
        *,
        keep: bool = False,
        fresh: bool = False,
        reserved: tuple[int, ...] = (),
        fragment: bool = False,
        serialize: bool = False,
        macros: str = "auto",
        forward: bool = False,
        most_visits: i64 = 12,
    ) -> None:
        self.keep_all: Final = keep
        self.fragment: Final = fragment
        self.serialize: Final = serialize
        self.macros: Final = "none" if serialize else macros
        self.forward: Final = forward
        # After this many visits a region assumes the worst, which bounds the work on any graph.
        self.most_visits: Final = most_visits
        # Orders before barriers (O3) and recorded offsets come only from annotated input.
        self.keeps_orders: Final = not fresh and kernel.is_annotated()
        self.keeps_offsets = self.keeps_orders and not kernel.movable
        self.named: Final = self._named_tokens(kernel)
        self.free_tokens: Final = _free_tokens(kernel, reserved, self.named)

    def keeps(self, instruction: Instruction) -> bool:
        return self.keep_all or instruction.is_kept()

    def kept_swsb(self, instruction: Instruction, meant: Swsb) -> Swsb:
        """The part of an annotation that stays: all of it, a token that is named, or nothing."""
        if self.keeps(instruction):
            return meant
        if (meant.use == SET or meant.use == INC) and self.named >> meant.token & 1:
            return NO_SWSB.with_token(meant.use, meant.token)
        return NO_SWSB

    def _named_tokens(self, kernel: Kernel) -> i64:
        named: i64 = 0
        for instruction in kernel.instructions:
            notes = instruction.notes
            if self.keep_all or (notes is not None and (notes.keep or notes.pinned)):
                swsb = instruction.swsb
                if swsb.use in (SET, SRC, DST, INC):
                    named |= 1 << swsb.token
                listed = instruction.listed_tokens()
                named |= 0 if listed == 0xFFFFFFFF else listed
        return named


def _free_tokens(kernel: Kernel, reserved: tuple[int, ...], named: i64) -> i64:
    """The tokens to choose from. The author's are shared only if no others are left."""
    target = kernel.target
    free = (1 << int(target.tokens)) - 1
    for token in reserved:
        if not 0 <= token < int(target.mode.tokens):
            highest = target.mode.tokens - 1
            raise IgaDepsError(f"cannot reserve token {token}: {target.name} has $0 to ${highest}")
        free &= ~(1 << token)
    if not free:
        raise IgaDepsError("every token is reserved; leave the assigner at least one")
    return free & ~int(named) or free
