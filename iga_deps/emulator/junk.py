"""What registers and local memory hold before a kernel writes them.

It depends on the seed, the place and the thread or group alone, and so not on the size of a batch.
"""

import numpy as np

from iga_deps.emulator.registers import Array


def _scrambled(numbers: Array, seed: int) -> Array:
    """The finaliser of SplitMix64."""
    mixed = (numbers.astype(np.uint64) + (seed << 32) % (1 << 64)) * 0x9E3779B97F4A7C15
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB
    return (mixed >> 32).astype(np.uint32)


def junk(dwords: int, owners: range, seed: int) -> tuple[Array, Array]:
    """A dword for each place, and one for each owner. The junk is the `xor` of the two."""
    places = _scrambled(np.arange(1, dwords + 1), 2 * seed)
    return places, _scrambled(np.arange(owners.start, owners.stop) + 1, 2 * seed + 1)
