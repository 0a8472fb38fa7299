"""`schedule` on random mixtures of loads, stores and implicit operands, checked by executing.

The addresses overlap and the registers are few, so nearly every wrong move changes a result.
"""

import random

import numpy as np
import pytest

import iga_deps

# Each $r becomes some register, and each $f some flag. r2 and r4 point into the memory x and
# overlap, r6 points into y, and r8 and r9 overlap in local memory.
LINES = [
    "load.ugm.d32.a64 ($n) $r:1 [r2:2] // iga-deps: memory x",
    "($f) load.ugm.d32.a64 ($n) $r:1 [r4:2]",
    "load.ugm.d32x2.a64 ($n) $r:2 [r6:2] // iga-deps: memory y",
    "store.ugm.d32.a64 ($n) [r4:2] $r:1 // iga-deps: memory x",
    "($f) store.ugm.d32.a64 ($n) [r6:2] $r:1",
    "atomic_iadd.ugm.d32.a64 ($n) $r:1 [r2:2] $r:1",
    "load.slm.d32.a32 ($n) $r:1 [r8:1]",
    "store.slm.d32.a32 ($n) [r9:1] $r:1",
    "(~$f) add ($n) $r:d $r:d $r:d",
    "($f) sel ($n) $r:d $r:d $r:d",
    "mov ($n) $r.1<2>:w $r.2<4;1,0>:ub",
    "math.inv ($n) $r:f $r:f",
    "cmp (8|M8) (lt)$f null:d $r:d $r:d",
    "(W) mov (1) $f:uw $r:uw",
    "(W) mov (1) $r.1:ud f0.0:ud",
    "addc ($n) $r:ud $r:ud $r:ud",
    "mul ($n) acc0:d $r:d $r<2;1,0>:uw",
    "mach ($n) $r:d $r:d $r:d",
    "mac ($n) $r:f $r:f $r:f",
    "mov ($n) $r:ud acc0:ud",
    "(W) and (1) r50.0:uw $r:uw 0xC0:uw\n(W) add (1) a0.0:uw r50.0:uw $first:uw",
    "mov ($n) $r:d r[a0.0]<1;1,0>:d",
    "mov ($n) r[a0.0]<1>:d $r:d",
]
PROGRAM = """
    (W) mov (1) a0.0:uw $first:uw
    (W) mov (1) r51.0:d 3:w
    {}
top:
    {}
    ($f) goto (16) skipped skipped
    {}
skipped:
    join (16) joined
joined:
    {}
    (W) add (1) (gt)f0.0 r51.0:d r51.0:d -1:w
    (W&f0.0) jmpi top
    load.slm.d32.a32 ($n) r46:1 [r9:1]
"""


def mixture(seed, channels):
    draw = random.Random(seed)
    text = PROGRAM.format(*["\n".join(draw.choices(LINES, k=10)) for _ in range(4)])
    text = text.replace("$n", str(channels)).replace("$first", str(20 * 4 * channels))
    while "$r" in text or "$f" in text:
        text = text.replace("$r", f"r{draw.randrange(20, 40)}", 1)
        text = text.replace("$f", draw.choice(["f0.0", "f0.1", "f1.0"]), 1)
    return text


def results(kernel, channels):
    memory, offsets = 77 * np.arange(256, dtype=np.uint32), 4 * np.arange(channels, dtype=np.uint32)
    addresses = 0x1000 + offsets.astype(np.uint64)
    registers = {"r2": addresses, "r4": addresses + 8, "r6": addresses + 512}
    registers |= {"r8": offsets, "r9": offsets + 4}
    run = iga_deps.execute(kernel, registers, {0x1000: memory}, mask=0xFFFF)
    return memory.tolist(), [run.read(f"r{n}", np.uint32, channels).tolist() for n in range(20, 47)]


@pytest.mark.parametrize(("platform", "channels"), [("xehpg", 8), ("xehpc", 16), ("xe2", 16)])
@pytest.mark.parametrize("seed", range(8))
def test_a_mixture_computes_the_same(platform, channels, seed):
    kernel = iga_deps.parse(mixture(seed, channels), platform)
    assigned, scheduled = iga_deps.assign(kernel).kernel, iga_deps.schedule(kernel)
    indices = [step.index for step in scheduled.steps]
    assert indices != sorted(indices)
    expected = results(assigned, channels)
    assert results(scheduled.kernel, channels) == expected
    assert results(iga_deps.schedule(assigned).kernel, channels) == expected
