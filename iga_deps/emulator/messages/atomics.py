"""Atomic operations. The channels of a message take effect one after the other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from iga_deps.emulator.messages.memory import Request, Space
from iga_deps.emulator.registers import UNSIGNED, Array

_LONG_QUEUE = 32  # channels at one address, from which on they are served in a single call


class Atomic(NamedTuple):
    """`update` takes the old value and the operands, and gives the new value.

    `kind` is numpy's letter for the type of those numbers. An operation without an operand has
    the `implied` one.
    """

    update: Callable[..., Any]
    kind: str = "u"
    operands: int = 1
    implied: int = 0


def _exchange(old: Array, new: Array) -> Array:
    return new


def _compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


ATOMICS = {
    "iinc": Atomic(np.add, operands=0, implied=1),
    "idec": Atomic(np.subtract, operands=0, implied=1),
    "load": Atomic(np.bitwise_or, operands=0),
    "store": Atomic(_exchange),
    "iadd": Atomic(np.add),
    "isub": Atomic(np.subtract),
    "smin": Atomic(np.minimum, "i"),
    "smax": Atomic(np.maximum, "i"),
    "umin": Atomic(np.minimum),
    "umax": Atomic(np.maximum),
    "icas": Atomic(_compare_and_swap, operands=2),
    "fadd": Atomic(np.add, "f"),
    "fsub": Atomic(np.subtract, "f"),
    "fmin": Atomic(np.fmin, "f"),
    "fmax": Atomic(np.fmax, "f"),
    "fcas": Atomic(_compare_and_swap, "f", operands=2),
    "and": Atomic(np.bitwise_and),
    "or": Atomic(np.bitwise_or),
    "xor": Atomic(np.bitwise_xor),
}


def apply(atomic: Atomic, space: Space, request: Request, operands: Array) -> Array:
    """Gives the old values. `operands` has a row for each operand, of all the channels."""
    dtype = np.dtype(f"{atomic.kind}{request.size}")
    channels = operands.shape[1]
    places = np.arange(channels) if request.places is None else request.places
    if not atomic.operands:
        operands = np.full((1, channels), atomic.implied, dtype)
    old = np.zeros(channels, dtype)
    for part in space.parts(request):
        part.buffer.is_written |= atomic is not ATOMICS["load"]
        own, indices = places[part.chosen], part.indices[0]
        # By address, then by thread, and then by channel.
        order = np.lexsort((request.slots()[part.chosen], indices))
        queued = operands.view(dtype)[:, own[order]]
        old[own[order]] = _serve(atomic, part.elements.view(dtype), indices[order], queued)
    return old.view(UNSIGNED[request.size])


def _serve(atomic: Atomic, memory: Array, indices: Array, operands: Array) -> Array:
    """`indices` are sorted, so the channels of each address form a queue."""
    old = np.empty(len(indices), memory.dtype)
    heads = np.flatnonzero(np.diff(indices, prepend=-1))
    ends = np.append(heads[1:], len(indices))
    is_long = ends - heads >= _LONG_QUEUE
    for head, end in zip(heads[is_long], ends[is_long], strict=True):
        history = _history(atomic, memory[indices[head]], operands[:, head:end])
        old[head:end], memory[indices[head]] = history[:-1], history[-1]
    heads, ends = heads[~is_long], ends[~is_long]
    while len(heads):  # the first of every short queue at once, then the second, and so on
        old[heads] = memory[indices[heads]]
        memory[indices[heads]] = atomic.update(old[heads], *operands[:, heads])
        is_left = heads + 1 < ends
        heads, ends = heads[is_left] + 1, ends[is_left]
    return old


def _history(atomic: Atomic, first: Any, operands: Array) -> Array:
    """The values of one address: before each channel of its queue, and after the last."""
    values = np.concatenate([[first], operands[-1]], dtype=operands.dtype)
    if isinstance(atomic.update, np.ufunc):
        return atomic.update.accumulate(values, dtype=values.dtype)
    if atomic.update is _compare_and_swap:
        done = 0  # from one successful channel to the next, the value stays
        while len(matches := np.flatnonzero(operands[0, done:] == values[done])):
            values[done : done + matches[0] + 1] = values[done]
            done += int(matches[0]) + 1
        values[done:] = values[done]
    return values
