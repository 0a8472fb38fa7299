"""The encode modes, and the bits of the SWSB field in each.

A field holds a distance, a token, or a *pair* of both. A lone distance is a base value for its pipe
plus the distance, and a lone token is a base value for its use plus the token. A pair is, from the
top, a selector, three bits of distance and the token. What the selector means depends on the class
of the instruction.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.isa.pickling import Recipe
from iga_deps.isa.swsb import (
    ALL,
    BARE,
    DST,
    FLOAT,
    INC,
    INT,
    LONG,
    MATH,
    MAX_DISTANCE,
    NO_ACC,
    NO_PIPE,
    SCALAR,
    SET,
    SRC,
    UNUSED,
    Swsb,
)

# The class of an instruction decides what its field means.
SEND_CLASS: Final = 0
MATH_CLASS: Final = 1
DPAS_CLASS: Final = 2
OTHER_CLASS: Final = 3
CLASS_NAMES: Final = ["send", "math", "dpas", "other"]

_NO_ACC_FIELD: Final = 0xF0
_USES: Final = NO_ACC + 1
_DISTANCES: Final = MAX_DISTANCE + 1  # the values that the bits of a distance can have


@final
class Mode:
    """One of IGA's `SWSB_ENCODE_MODE`s."""

    def __init__(self, name: str, number: int, pipes: i64, counters: bool = False) -> None:
        self.name: Final = name
        self.number: Final = number
        self.pipes: Final = pipes
        self.counters: Final = counters  # whether `$t.inc` exists
        self.bits: Final[i64] = 10 if pipes > 3 else 8
        self.tokens: Final[i64] = 32 if pipes > 3 else 16

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> Recipe:
        return find_mode, (self.name,)


MODES: Final = [
    Mode("Single", 1, 1),
    Mode("Three", 2, 3),
    Mode("ThreeDPMath", 7, 3),
    Mode("Four", 3, 4),
    Mode("FourReduction", 6, 4),
    Mode("Five", 8, 5),
    Mode("FiveReduction", 9, 5),
    Mode("FiveCvtToInt", 10, 5, True),
    Mode("FiveSWSBCntr", 11, 5, True),
    Mode("FiveCvtToIntNoFwd", 12, 5, True),
]


def find_mode(name: str) -> Mode | None:
    """The mode with this name, in any case, or with this number."""
    for mode in MODES:
        if name.lower() in (mode.name.lower(), str(mode.number)):
            return mode
    return None


@final
class FieldFormat:
    """The field of one class of instruction in one mode."""

    def __init__(self, mode: Mode, kind: i64) -> None:
        self.mode: Final = mode
        self.kind: Final = kind
        self.distances: Final = _distance_bases(mode)
        self.tokens: Final = _token_bases(mode)
        self.pairs: Final = _pairs(mode, kind)
        forms = [(pipe, use) for pipe in range(NO_PIPE, BARE + 1) for use in range(_USES)]
        self._bases: Final = vec[i64]([self._find_base(pipe, use) for pipe, use in forms])
        self.legal: Final = [(pipe, use) for pipe, use in forms if self.holds(pipe, use)]

    def holds(self, pipe: i64, use: i64) -> bool:
        """Whether an annotation with this kind of distance and of token may be written."""
        return self._base(pipe, use) >= 0

    def encode(self, swsb: Swsb) -> i64:
        pipe = swsb.pipe if swsb.distance else NO_PIPE
        base = self._base(pipe, swsb.use)
        is_in_range = swsb.token < self.mode.tokens and swsb.distance <= MAX_DISTANCE
        if base < 0 or not is_in_range or swsb.fault:
            raise IgaDepsError(self.refusal(swsb))
        if pipe != NO_PIPE and swsb.use != UNUSED:
            return base + swsb.distance * self.mode.tokens + swsb.token
        return base + swsb.distance + swsb.token

    def decode(self, value: int) -> Swsb:
        """This also reads values that IGA decodes but refuses to write, such as Xe-LP's `@9`."""
        mode = self.mode
        if not 0 <= value < (1 << mode.bits):
            raise IgaDepsError(f"{value:#x} does not fit the {mode.bits} bits of mode {mode.name}")
        token = value % mode.tokens
        selector = value // (_DISTANCES * mode.tokens)
        if selector:
            pipe, use = self.pairs[selector - 1]
            return Swsb(pipe, (value // mode.tokens) % _DISTANCES, use, token)
        if value == _NO_ACC_FIELD:
            return Swsb(use=NO_ACC)
        if value - token in self.tokens:
            return Swsb(use=self.tokens.index(value - token), token=token)
        if mode.pipes == 1 and 0 < value < 16:
            return Swsb(BARE, value)
        distance = value % _DISTANCES
        if value - distance in self.distances:
            return Swsb(self.distances.index(value - distance), distance) if distance else Swsb()
        raise IgaDepsError(f"{value:#x} is reserved in mode {mode.name}")

    def refusal(self, swsb: Swsb) -> str:
        """Why `swsb` cannot be written."""
        if swsb.fault:
            return swsb.fault
        if swsb.token >= self.mode.tokens:
            highest = self.mode.tokens - 1
            return f"the field cannot hold token ${swsb.token}; use $0 to ${highest}"
        kind = CLASS_NAMES[self.kind]
        return f"{{{swsb}}} does not fit the field of class `{kind}` in mode {self.mode.name}"

    def _base(self, pipe: i64, use: i64) -> i64:
        """The fixed bits of such an annotation, or -1 if it may not be written."""
        return self._bases[(pipe - NO_PIPE) * _USES + use]

    def _find_base(self, pipe: i64, use: i64) -> i64:
        is_send = self.kind == SEND_CLASS
        must_set = is_send and self.mode.bits == 10  # it cannot wait without setting a token
        if pipe == NO_PIPE:
            if (use == INC and not is_send) or (must_set and use in (SRC, DST)):
                return -1
            return 0 if use == UNUSED else self.tokens[use]
        if use == UNUSED:
            # IGA takes a lone S@N on a send, unlike any other distance.
            return -1 if must_set and pipe != SCALAR else self.distances[pipe]
        if self.mode.pipes == 1 and self.kind == DPAS_CLASS:
            return -1
        for index, (pair_pipe, pair_use) in enumerate(self.pairs):
            if pair_pipe == pipe and pair_use == use:
                return (index + 1) * _DISTANCES * self.mode.tokens
        return -1

    def __reduce__(self) -> Recipe:
        return FieldFormat, (self.mode, self.kind)


def _distance_bases(mode: Mode) -> list[int]:
    """By pipe; -1 for one that the mode lacks."""
    bases = {BARE: 0x00}
    if mode.pipes >= 3:
        bases |= {ALL: 0x08, FLOAT: 0x10, INT: 0x18, LONG: 0x50}
    if mode.pipes >= 4:
        bases |= {LONG: 0x20, MATH: 0x28}
    if mode.pipes == 5:
        bases[SCALAR] = 0x30
    return [bases.get(pipe, -1) for pipe in range(BARE + 1)]


def _token_bases(mode: Mode) -> list[int]:
    """By use; -1 for one that the mode lacks."""
    bases = {DST: 0x20, SRC: 0x30, SET: 0x40}
    if mode.bits == 10:
        bases = {DST: 0x80, SRC: 0xA0, SET: 0xC0, NO_ACC: _NO_ACC_FIELD}
    if mode.counters:
        bases[INC] = 0x40
    return [bases.get(use, -1) for use in range(NO_ACC + 1)]


def _pairs(mode: Mode, kind: i64) -> list[tuple[int, int]]:
    """The (pipe, use) that each value of a pair's selector stands for, from 1 on."""
    if mode.bits == 10:
        if kind == SEND_CLASS:
            return [(ALL, SET), (FLOAT, SET), (INT, SET)]
        if kind == DPAS_CLASS:
            return [(BARE, SET), (BARE, SRC), (BARE, DST)]
        return [(BARE, DST), (BARE, SRC), (ALL, DST)]
    if kind == OTHER_CLASS or (kind == DPAS_CLASS and mode.pipes == 1):
        return [(BARE, DST)]
    return [(ALL if kind == SEND_CLASS and mode.pipes > 1 else BARE, SET)]
