"""One scoreboard annotation."""

from operator import index
from typing import Any, Final, SupportsIndex, final

from mypy_extensions import i64

from iga_deps.errors import IgaDepsError
from iga_deps.isa.pickling import Recipe

# What can stand before an `@`: one of the in-order pipes, `A` for all of them, or nothing.
FLOAT: Final = 0
INT: Final = 1  # also the one pipe of Xe-LP
LONG: Final = 2
MATH: Final = 3
SCALAR: Final = 4
PIPES: Final = 5  # how many there are
ALL: Final = 5
BARE: Final = 6  # `@2`, whose pipe follows from the instruction
NO_PIPE: Final = -1  # there is no distance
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

_NO_ACC_NAME: Final = "NoAccSBSet"
_RESERVED_PREFIX: Final = "Reserved_"


@final
class Swsb:
    """At most one distance (`F@2`) and one token (`$3.dst`). Immutable.

    A kernel may hold an annotation that no field can, such as `@9`. That one has neither a distance
    nor a token, so it waits for nothing, and its `fault` says what is wrong with it (rule W2).
    """

    def __init__(
        self,
        pipe: i64 = NO_PIPE,
        distance: i64 = 0,
        use: i64 = UNUSED,
        token: i64 = 0,
        *,
        fault: str = "",
        text: str = "",
    ) -> None:
        self.pipe: Final = pipe
        self.distance: Final = distance
        self.use: Final = use
        self.token: Final = token
        self.fault: Final = fault
        self._text = text  # mostly worked out when it is first printed

    @staticmethod
    def parse(text: str) -> "Swsb":
        """Read `A@2,$5`, with or without braces."""
        inner = text.strip().removeprefix("{").removesuffix("}")
        swsb = NO_SWSB
        if inner.strip() not in ("", "-"):
            for item in inner.split(","):
                swsb = swsb.plus(item.strip())
        if swsb.fault:
            raise IgaDepsError(swsb.fault)
        return swsb

    @staticmethod
    def decode(value: SupportsIndex, mode: object, kind: str = "other") -> "Swsb":
        """The annotation in a field. `mode` is a platform or a mode, `kind` a class."""
        decoded: Swsb = _field_format(mode, kind).decode(index(value))
        return decoded

    def encode(self, mode: object, kind: str = "other") -> int:
        """The bits of the field. Raises if the class cannot hold this annotation."""
        return int(_field_format(mode, kind).encode(self))

    def plus(self, item: str) -> "Swsb":
        """This annotation with one more written item. Raises only if that is no annotation."""
        added = _parse_item(item)
        fault = self.fault or added.fault
        if self.distance and added.distance:
            fault = "an instruction holds one distance; put the other on a sync.nop"
        elif self.use != UNUSED and added.use != UNUSED:
            fault = "an instruction holds one token; put the other on a sync.nop"
        if fault:
            return unencodable(f"{self},{item}" if self else item, fault)
        if added.distance:
            return self.with_distance(added.pipe, added.distance)
        return self.with_token(added.use, added.token) if added else self

    def with_distance(self, pipe: i64, distance: i64) -> "Swsb":
        return swsb_of(pipe, distance, self.use, self.token)

    def with_token(self, use: i64, token: i64) -> "Swsb":
        return swsb_of(self.pipe, self.distance, use, token)

    def key(self) -> i64:
        """A small number that tells encodable annotations apart."""
        return _key(self.pipe, self.distance, self.use, self.token)

    def __bool__(self) -> bool:
        return self.pipe != NO_PIPE or self.use != UNUSED or len(self.fault) > 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Swsb) or self.key() != other.key():
            return False
        return not (self.fault or other.fault) or str(self) == str(other)

    def __hash__(self) -> int:
        return self.key()

    def __reduce__(self) -> Recipe:
        if self.fault:
            return unencodable, (self._text, self.fault)
        is_shared = self.distance <= MAX_DISTANCE and (self.distance > 0 or self.pipe == NO_PIPE)
        return swsb_of if is_shared else Swsb, (self.pipe, self.distance, self.use, self.token)

    def __str__(self) -> str:
        if not self._text:
            self._text = _spelled(self.pipe, self.distance, self.use, self.token)
        return self._text

    def __repr__(self) -> str:
        return f"Swsb.parse({str(self)!r})"


def _field_format(mode: object, kind: str) -> Any:
    """Users may name a platform, which only the catalog knows, and the catalog imports this module.

    This is the one import that goes up the layers. The package itself asks its `Target` instead.
    """
    from iga_deps.hardware.catalog import field_format

    return field_format(mode, kind)


def _spelled(pipe: i64, distance: i64, use: i64, token: i64) -> str:
    items = []
    if pipe != NO_PIPE:
        items.append(f"{PIPE_NAMES[pipe]}@{distance}")
    if use == NO_ACC:
        items.append(_NO_ACC_NAME)
    elif use != UNUSED:
        items.append(f"${token}{USE_SUFFIXES[use]}")
    return ",".join(items)


def _key(pipe: i64, distance: i64, use: i64, token: i64) -> i64:
    """The four numbers side by side. A pipe, counted from `NO_PIPE`, and a use are below 8."""
    return ((distance * 8 + use) * MAX_TOKENS + token) * 8 + (pipe - NO_PIPE)


KEY_LIMIT: Final = (MAX_DISTANCE + 1) * 8 * MAX_TOKENS * 8
_INSTANCES: Final[list[Swsb | None]] = [None] * KEY_LIMIT


def swsb_of(pipe: i64, distance: i64, use: i64, token: i64) -> Swsb:
    """The one instance of an annotation, so that `is` can compare two. A distance of 0 is none."""
    if distance == 0:
        pipe = NO_PIPE
    key = _key(pipe, distance, use, token)
    swsb = _INSTANCES[key]
    if swsb is None:
        swsb = _INSTANCES[key] = Swsb(pipe, distance, use, token)
    return swsb


NO_SWSB: Final = swsb_of(NO_PIPE, 0, UNUSED, 0)


def unencodable(text: str, fault: str) -> Swsb:
    """An annotation, written as `text`, that the field cannot hold."""
    return Swsb(fault=fault, text=text)


def reserved_item(field: int) -> str:
    """How the listing of a binary spells a field whose value has no meaning."""
    return f"{_RESERVED_PREFIX}{field:#04x}"


def is_annotation(item: str) -> bool:
    """Whether an item between braces is meant for the SWSB field."""
    return "@" in item or "$" in item or item == _NO_ACC_NAME or item.startswith(_RESERVED_PREFIX)


def _parse_item(item: str) -> Swsb:
    if item == _NO_ACC_NAME:
        return swsb_of(NO_PIPE, 0, NO_ACC, 0)
    if item.startswith(_RESERVED_PREFIX):
        value = item.removeprefix(_RESERVED_PREFIX)[:8]
        return unencodable(item, f"the SWSB field holds {value}, which is a reserved value")
    return _parse_distance(item) if "@" in item else _parse_token(item)


def _is_number(digits: str) -> bool:
    return digits.isascii() and digits.isdigit() and len(digits) < 9


def _parse_distance(item: str) -> Swsb:
    name, _, digits = item.partition("@")
    if name not in PIPE_NAMES:
        raise IgaDepsError(f"`{item}` names no pipe; use A, F, I, L, M or S")
    if not _is_number(digits):
        raise IgaDepsError(f"`{item}`: a distance is a number from 1 to {MAX_DISTANCE}")
    if int(digits) > MAX_DISTANCE:
        return unencodable(item, f"no field holds `{item}`; a distance is 1 to {MAX_DISTANCE}")
    return swsb_of(PIPE_NAMES.index(name), int(digits), UNUSED, 0)


def _parse_token(item: str) -> Swsb:
    digits, dot, use = item[1:].partition(".")
    if not item.startswith("$") or not _is_number(digits) or dot + use not in USE_SUFFIXES:
        raise IgaDepsError(f"`{item}` is no annotation; write F@2, $3, $3.src or $3.dst")
    if int(digits) >= MAX_TOKENS:
        fault = f"no field holds token ${digits}; the highest on any platform is $31"
        return unencodable(item, fault)
    return swsb_of(NO_PIPE, 0, USE_SUFFIXES.index(dot + use, SET), int(digits))
