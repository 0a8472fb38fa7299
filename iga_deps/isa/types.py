"""The data types of operands."""

from typing import Final, final

from mypy_extensions import i64

from iga_deps.isa.pickling import Recipe

# The traits of a type are bits, so that those of all operands can be gathered with `|`.
INTEGER: Final = 1
FLOATING: Final = 2
QUADWORD: Final = 4
DOUBLE: Final = 8
NARROW_FLOAT: Final = 16  # tf32 and the 8-bit floats


@final
class Type:
    def __init__(self, name: str, bits: i64, traits: i64) -> None:
        self.name: Final = name
        self.bits: Final = bits
        self.traits: Final = traits
        self.is_signed: Final = (traits & INTEGER) != 0 and not name.startswith("u")
        self.is_vector: Final = name in ("v", "uv", "vf")  # a constant that differs by channel

    def extend(self, value: int) -> int:
        """The number that the low bits of `value` stand for in this integer type."""
        size = 1 << int(self.bits)
        value &= size - 1
        return value - size if self.is_signed and 2 * value >= size else value

    def __repr__(self) -> str:
        return f":{self.name}" if self.name else ""

    def __reduce__(self) -> Recipe:
        return _type_named, (self.name,)


def _type_named(name: str) -> Type:
    return TYPES.get(name, UNTYPED)


def _table() -> dict[str, Type]:
    rows = [
        ("u2 s2", 2, INTEGER),
        ("u4 s4", 4, INTEGER),
        ("ub b", 8, INTEGER),
        ("uw w", 16, INTEGER),
        ("ud d v uv", 32, INTEGER),
        ("uq q", 64, INTEGER | QUADWORD),
        ("e2m1", 4, FLOATING),
        ("bf8 hf8", 8, FLOATING | NARROW_FLOAT),
        ("hf bf", 16, FLOATING),
        ("f nf vf", 32, FLOATING),
        ("tf32", 32, FLOATING | NARROW_FLOAT),
        ("df", 64, FLOATING | DOUBLE),
    ]
    table = {n: Type(n, bits, traits) for names, bits, traits in rows for n in names.split()}
    aliases = "u8=ub s8=b u16=uw s16=w u32=ud s32=d u64=uq s64=q f16=hf bf16=bf f32=f f64=df"
    for pair in aliases.split():
        alias, name = pair.split("=")
        table[alias] = table[name]
    return table


TYPES: Final = _table()
# Payloads, return slots and descriptors have no type; their subregisters count dwords.
UNTYPED: Final = Type("", 32, 0)
F: Final = TYPES["f"]
HF: Final = TYPES["hf"]
BF: Final = TYPES["bf"]
D: Final = TYPES["d"]
UD: Final = TYPES["ud"]
DF: Final = TYPES["df"]
