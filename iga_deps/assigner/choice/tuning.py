"""The constants that steer choices. None of them can make a wait unsafe."""

from typing import Final

CYCLE: Final = 16  # the cost of one cycle on the critical path; one off it costs 1

# A sync is worth a share of the kernel's time, within bounds, and less stalling inside a loop.
PRICE_SHARE: Final = 1000
LEAST_PRICE: Final = 2 * CYCLE
MOST_PRICE: Final = 24 * CYCLE
LOOP_WEIGHT: Final = 4

SLOW_MEMORY: Final = 3  # memory can take this many times as long as estimated
OVERRUN_DISCOUNT: Final = 32
SHARED_TOKEN: Final = 3 * CYCLE  # the least that an owner costs that stays under a new one
LOOKAHEAD: Final = 64  # instructions searched for the next consumer of such an owner
BYPASS_DISCOUNT: Final = 4  # the other path is the less likely one
RETIRING_SHARE: Final = 4  # of a sync's price, for retiring an owner that has finished anyway
DUMMY_CYCLES: Final = 12  # two dummy reads and the wait for them
