"""Gives each written wait a number, since one instruction can hold several.

A wait is known by the index of its instruction and by its *part*: the distance, the token of the
annotation, or one token in the list of a `sync`.
"""

from typing import Final

from mypy_extensions import i64

from iga_deps.deps.instructions.waits import EVERY_TOKEN
from iga_deps.deps.subject import Subject
from iga_deps.isa.bits import bit_numbers
from iga_deps.isa.swsb import DST, NO_SWSB, SRC, UNUSED, USE_SUFFIXES

# The parts from 0 to 31 are the tokens of a list.
DISTANCE_PART: Final = 32
TOKEN_PART: Final = 33
ALL_TOKENS_PART: Final = 34  # the `null` of `sync.allrd` or `sync.allwr`
_PART_BITS: Final = 6


def wait_id(index: i64, part: i64) -> i64:
    """The numbers ascend with the text."""
    return (index << _PART_BITS) | part


def index_of_wait(wait: i64) -> i64:
    return wait >> _PART_BITS


def part_of_wait(wait: i64) -> i64:
    return wait & ((1 << _PART_BITS) - 1)


def spelled_waits(subject: Subject, index: i64) -> list[tuple[int, str]]:
    """The waits of one instruction, each with its number and its spelling."""
    written = subject.waits(index, False)
    swsb = written.swsb
    waits: list[tuple[int, str]] = []
    if swsb.distance:
        waits.append((wait_id(index, DISTANCE_PART), str(swsb.with_token(UNUSED, 0))))
    if written.listed == EVERY_TOKEN:
        operation = subject.instructions[index].operation
        waits.append((wait_id(index, ALL_TOKENS_PART), f"{operation} null"))
    elif written.listed:
        suffix = USE_SUFFIXES[DST if written.lists_dst else SRC]
        waits += [(wait_id(index, n), f"${n}{suffix}") for n in bit_numbers(written.listed)]
    if swsb.use == SRC or swsb.use == DST:
        waits.append((wait_id(index, TOKEN_PART), str(NO_SWSB.with_token(swsb.use, swsb.token))))
    return waits
