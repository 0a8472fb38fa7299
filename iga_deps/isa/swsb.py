"""One scoreboard annotation."""

from operator import index
from typing import Final, SupportsIndex, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.isa.pickling import Recipe
from iga_deps.lookups import CATALOG

# The in-order pipes, and what else can stand before an `@`.
FLOAT: Final = 0
INT: Final = 1  # also the one pipe of Xe-LP
LONG: Final = 2
MATH: Final = 3
SCALAR: Final = 4
PIPES: Final = 5
ALL: Final = 5
BARE: Final = 6
NO_PIPE: Final = -1
PIPE_NAMES: Final = ["F", "I", "L", "M", "S", "A", ""]

# What an annotation does with its token.
UNUSED: Final = 0
SET: Final = 1
SRC: Final = 2
DST: Final = 3
INC: Final = 4
NO_ACC: Final = 5  # `NoAccSBSet`, which takes the token's place
USE_SUFFIXES: Final = ["", "", ".src", ".dst", ".inc"]

MAX_DISTANCE: Final = 7
MAX_TOKENS: Final = 32


@final
class Swsb:
    """At most one distance (`F@2`) and one token (`$3.dst`). Immutable."""

    def __init__(
        self, pipe: i64 = NO_PIPE, distance: i64 = 0, use: i64 = UNUSED, token: i64 = 0
    ) -> None:
        self.pipe: Final = pipe
        self.distance: Final = distance
        self.use: Final = use
        self.token: Final = token
        self._text = ""

    @staticmethod
    def parse(text: str) -> "Swsb":
        """Read `A@2,$5`, with or without braces."""
        inner = text.strip().removeprefix("{").removesuffix("}")
        swsb = NO_SWSB
        if inner.strip() not in ("", "-"):
            for item in inner.split(","):
                swsb = swsb.plus(item.strip())
        return swsb

    @staticmethod
    def decode(value: SupportsIndex, mode: object, kind: str = "other") -> "Swsb":
        """The annotation in a field. `mode` is a platform or a mode, `kind` a class."""
        decoded: Swsb = CATALOG[0]().field_format(mode, kind).decode(index(value))
        return decoded

    def encode(self, mode: object, kind: str = "other") -> int:
        """The bits of the field. Raises if the class cannot hold this annotation."""
        return int(CATALOG[0]().field_format(mode, kind).encode(self))

    def plus(self, item: str) -> "Swsb":
        """This annotation with one more written item."""
        if "@" in item:
            if self.distance:
                raise IgaDepsError("an instruction holds one distance; put the other on a sync.nop")
            pipe, distance = _parse_distance(item)
            return swsb_of(pipe, distance, self.use, self.token)
        use, token = _parse_token(item)
        if self.use != UNUSED:
            raise IgaDepsError("an instruction holds one token; put the other on a sync.nop")
        return swsb_of(self.pipe, self.distance, use, token)

    def with_distance(self, pipe: i64, distance: i64) -> "Swsb":
        return swsb_of(pipe, distance, self.use, self.token)

    def with_token(self, use: i64, token: i64) -> "Swsb":
        return swsb_of(self.pipe, self.distance, use, token)

    def key(self) -> i64:
        return _key(self.pipe, self.distance, self.use, self.token)

    def __bool__(self) -> bool:
        return self.pipe != NO_PIPE or self.use != UNUSED

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Swsb) and self.key() == other.key()

    def __hash__(self) -> int:
        return self.key()

    def __reduce__(self) -> Recipe:
        is_shared = self.distance <= MAX_DISTANCE and (self.distance > 0 or self.pipe == NO_PIPE)
        return swsb_of if is_shared else Swsb, (self.pipe, self.distance, self.use, self.token)

    def __str__(self) -> str:
        if not self._text:
            self._text = self._spelled()
        return self._text

    def _spelled(self) -> str:
        items = []
        if self.pipe != NO_PIPE:
            items.append(f"{PIPE_NAMES[self.pipe]}@{self.distance}")
        if self.use == NO_ACC:
            items.append("NoAccSBSet")
        elif self.use != UNUSED:
            items.append(f"${self.token}{USE_SUFFIXES[self.use]}")
        return ",".join(items)

    def __repr__(self) -> str:
        return f"Swsb.parse({str(self)!r})"


def _key(pipe: i64, distance: i64, use: i64, token: i64) -> i64:
    return (pipe + 1) | token << 3 | use << 8 | distance << 11


_INSTANCES: Final[list[Swsb | None]] = [None] * ((MAX_DISTANCE + 1) << 11)


def swsb_of(pipe: i64, distance: i64, use: i64, token: i64) -> Swsb:
    """The shared instance of a writable annotation. A distance of 0 is none."""
    if distance == 0:
        pipe = NO_PIPE
    key = _key(pipe, distance, use, token)
    swsb = _INSTANCES[key]
    if swsb is None:
        swsb = _INSTANCES[key] = Swsb(pipe, distance, use, token)
    return swsb


NO_SWSB: Final = swsb_of(NO_PIPE, 0, UNUSED, 0)


def _number(digits: str) -> int:
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 9 else -1


def _parse_distance(item: str) -> tuple[int, int]:
    name, _, digits = item.partition("@")
    if name not in PIPE_NAMES:
        raise IgaDepsError(f"`{item}` names no pipe; use A, F, I, L, M or S")
    distance = _number(digits)
    if not 0 <= distance <= MAX_DISTANCE:
        raise IgaDepsError(f"`{item}`: a distance is 1 to 7; write a longer one as 7")
    return PIPE_NAMES.index(name), distance


def _parse_token(item: str) -> tuple[int, int]:
    if item == "NoAccSBSet":
        return NO_ACC, 0
    digits, dot, use = item[1:].partition(".")
    token = _number(digits)
    if not item.startswith("$") or token < 0 or dot + use not in USE_SUFFIXES:
        raise IgaDepsError(f"`{item}` is no annotation; write F@2, $3, $3.src or $3.dst")
    if token >= MAX_TOKENS:
        raise IgaDepsError(f"no field holds token ${token}; the highest on any platform is $31")
    return USE_SUFFIXES.index(dot + use, SET), token
