"""The constants that steer choices. None of them can make a wait unsafe.

Beside each stands what another value does to the modelled overhead, in points, and to the count
of syncs: first on the compiler's kernels, then on oneDNN's GEMMs. These effects were measured
under the rules of release 0.2.0, with `python benchmarks --mode model --template shares`.
"""

from typing import Final

CYCLE: Final = 16  # the cost of one cycle on the critical path; one off it costs 1

# To save a sync, the kernel may lose one part in `PRICE_SHARE` plus its count of token
# instructions. So one with many chances to save a sync pays less for each.
PRICE_SHARE: Final = 800  # 8000: -0.03, +19%; -0.39, +14%
LEAST_PRICE: Final = 2 * CYCLE  # 0: the same, +0.5%; no change
MOST_PRICE: Final = 100 * CYCLE  # 24 cycles: -0.01, +7%; -0.08, +3%
LOOP_WEIGHT: Final = 3  # a stall in a loop counts this many times. 1: +0.16, -17%; +0.51, -11%

# Memory can take this many times as long as estimated, so a token is reused late if it can be.
SLOW_MEMORY: Final = 3  # 1: +0.03, -2%; +0.58, -8%
OVERRUN_DISCOUNT: Final = 8  # of each cycle of that risk. 128: the same, -1%; +0.25, -3%

# An owner that stays under a new one makes its consumers wait for both.
SHARED_TOKEN: Final = 6 * CYCLE  # the least that this costs. 0: +0.02, +1%; +0.11, the same
LOOKAHEAD: Final = 64  # instructions searched for such a consumer. 1: +0.15, -3%; +0.63, -1%
# Reusing the token of an owner that has finished saves a later wait, worth this part of a sync.
RETIRING_SHARE: Final = 16  # without: the same, +4%; -0.43, +5%

DUMMY_CYCLES: Final = 12  # dummy reads and the wait for them. 24: no change; +0.18, the same
