"""The constants that steer choices. None of them can make a wait unsafe."""

from typing import Final

CYCLE: Final = 16  # the cost of one cycle on the critical path; one off it costs 1

# A sync is worth a share of the kernel's time, within bounds, and less stalling inside a loop.
PRICE_SHARE: Final = 1000
LEAST_PRICE: Final = 2 * CYCLE
MOST_PRICE: Final = 24 * CYCLE
LOOP_WEIGHT: Final = 4

# Memory can take longer than estimated. A token is beyond doubt after this many latencies.
DOUBT: Final = 3
DOUBT_DISCOUNT: Final = 32
STALE_OWNER: Final = 3 * CYCLE  # the least that an owner costs that stays under a new one
LOOKAHEAD: Final = 64  # instructions searched for the next consumer of such an owner
BYPASS_DISCOUNT: Final = 4  # the other path is the less likely one
TIDYING_SHARE: Final = 4  # of a sync's price, for retiring an owner that has finished anyway
