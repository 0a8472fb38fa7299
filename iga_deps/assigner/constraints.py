"""What the assigner is asked for, besides safety."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.deps.instructions.waits import EVERY_TOKEN, written_waits
from iga_deps.errors import IgaDepsError
from iga_deps.isa.instruction import FORWARD, Instruction
from iga_deps.isa.swsb import ALL, INC, NO_ACC, NO_SWSB, SET, UNUSED, Swsb
from iga_deps.kernel.kernel import Kernel


@final
class Constraints:
    """One value for one kernel. Most arguments are the options of `assign`.

    `keeps_offsets` overrides what `move` and the kernel imply. `orders` are pairs of places, the
    first of which has to finish before the second issues; they replace the input's orders (O3).
    """

    def __init__(
        self,
        kernel: Kernel,
        *,
        keep: bool = False,
        fresh: bool = False,
        move: bool = False,
        reserved: tuple[int, ...] = (),
        fragment: bool = False,
        serialize: bool = False,
        macros: str = "auto",
        forward: bool = False,
        keeps_offsets: bool | None = None,
        orders: list[tuple[int, int]] | None = None,
        most_visits: i64 = 12,
    ) -> None:
        self.fixed_places: Final = kernel.fixed_places()
        # Where nothing at all may move, the author's waits are the ones that are known to fit.
        is_all_fixed = 0 < len(self.fixed_places) == len(kernel.instructions)
        self.keep_all: Final = keep or is_all_fixed
        self.fragment: Final = fragment
        self.serialize: Final = serialize
        self.macros: Final = "none" if serialize else macros
        # A {Fwd} that is written shows that the author counts on it.
        self.forward: Final = forward or (kernel.target.forwarding and _forwards(kernel))
        # After this many visits a region assumes the worst, which bounds the work on any graph.
        self.most_visits: Final = most_visits
        # Orders between sends (O3) and recorded offsets come only from annotated input.
        is_annotated = kernel.is_annotated()
        self.orders: Final[list[tuple[int, int]]] = orders or []
        self.keeps_orders: Final = is_annotated and not fresh and orders is None
        self.drops_orders: Final = is_annotated and fresh and orders is None
        if keeps_offsets is None:
            keeps_offsets = is_annotated and not (fresh or move or kernel.movable)
        self.keeps_offsets: Final[bool] = keeps_offsets
        # Whether anything at all stays of the input's annotations. `_named_tokens` may set it.
        self.keeps_any = self.keep_all or len(self.fixed_places) > 0
        self.named_tokens: Final = self._named_tokens(kernel)
        self.free_tokens: Final = _free_tokens(kernel, reserved, self.named_tokens)

    def kept_swsb(self, instruction: Instruction, meant: Swsb) -> Swsb:
        """The part of an annotation that stays: all of it, a token that is named, or nothing."""
        token = _token_bit(meant)
        is_named = (token & self.named_tokens) != 0
        if self.keep_all or instruction.is_kept():
            return meant.with_token(UNUSED, 0) if token and not is_named else meant
        if (meant.use == SET or meant.use == INC) and is_named:
            return NO_SWSB.with_token(meant.use, meant.token)
        return NO_SWSB

    def _named_tokens(self, kernel: Kernel) -> i64:
        """The tokens of the annotations that stay, as bits.

        One that the kernel lacks is dropped, or is an error if a note insists on it.
        """
        existing: i64 = (1 << kernel.target.tokens) - 1
        named: i64 = 0
        for index, instruction in enumerate(kernel.instructions):
            notes = instruction.notes
            is_noted = notes is not None and (notes.keep or notes.pinned)
            if self.keep_all or is_noted:
                self.keeps_any = True
                tokens, listed = _token_bit(instruction.swsb), instruction.listed_tokens()
                if listed != EVERY_TOKEN:
                    tokens |= listed
                if is_noted and tokens & ~existing:
                    raise _missing_token(kernel, index, int(tokens).bit_length() - 1)
                named |= tokens & existing
        return named


def _token_bit(swsb: Swsb) -> i64:
    return 0 if swsb.use == UNUSED or swsb.use == NO_ACC else 1 << swsb.token


def _forwards(kernel: Kernel) -> bool:
    return any([instruction.has(FORWARD) for instruction in kernel.instructions])


def drains_pipes(kernel: Kernel, instruction: Instruction) -> bool:
    """Whether it is written with `A@1`."""
    waits = written_waits(instruction, kernel.target, False)
    return waits.pipe == ALL and waits.distance == 1


def _missing_token(kernel: Kernel, index: i64, token: int) -> IgaDepsError:
    return kernel.error(
        index,
        f"${token} cannot be kept, since the kernel has {kernel.target.tokens} tokens;"
        " pass --tokens if it has more",
    )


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
    return (free & ~int(named)) or free
