"""All register files in one space. A position is a byte, except among the flags, where it is a bit.

What is *known* about the registers is a dictionary from positions to the values of their bytes.
"""

from bitarray import bitarray, frozenbitarray

from iga_deps.isa.operands import Register

ADDRESS = 512 * 64  # The GRFs come first.
SCALAR = ADDRESS + 64
FLAGS = SCALAR + 64
ACCUMULATORS = FLAGS + 128
POSITIONS = ACCUMULATORS + 16 * 64

_BITS = {"q uq df": 64, "d ud f nf tf32": 32, "w uw hf bf": 16, "b ub bf8 hf8": 8, "u4 s4 e2m1": 4}
BITS = {name: bits for names, bits in _BITS.items() for name in names.split()}
BITS |= {"u2": 2, "s2": 2, "": 32}
INTEGERS = {"q", "uq", "d", "ud", "w", "uw", "b", "ub"}


def is_bank(operand, *names):
    return isinstance(operand, Register) and operand.bank.name in names


def bits_of(positions):
    bits = bitarray(POSITIONS)
    if isinstance(positions, range):
        bits[positions.start : positions.stop] = 1
    else:
        bits[[position for position in positions if position < POSITIONS]] = 1
    return frozenbitarray(bits)


def rounded(positions, unit):
    """Whole aligned units."""
    return {start * unit + k for start in {p // unit for p in positions} for k in range(unit)}


def number_at(known, start, size):
    """The little-endian value of some bytes, or None unless all are known."""
    values = [known.get(position) for position in range(start, start + size)]
    return None if None in values else int.from_bytes(bytes(values), "little")
