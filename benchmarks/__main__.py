"""`python benchmarks`, which measures the installed package rather than the checkout."""

import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parent.parent / "examples"))

from driver import main

sys.exit(main(sys.argv[1:]))
