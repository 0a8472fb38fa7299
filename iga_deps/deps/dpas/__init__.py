"""Which `dpas` instructions may form a macro, and which do."""
