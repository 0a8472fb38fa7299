"""The command line that the example generators share."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import iga_deps


def main(build: Callable[..., iga_deps.Kernel], description: str | None, *optional: str) -> None:
    """Call `build` with the platform and those of the `optional` arguments that are given."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("platform", nargs="?", default="xehpc", help="such as xehpg, xe2 or xe3p")
    for name in optional:
        parser.add_argument(name, nargs="?")
    parser.add_argument("-o", type=Path, metavar="FILE", help="write a zebin, and print nothing")
    parser.add_argument("--schedule", action="store_true", help="reorder the instructions first")
    arguments = parser.parse_args()
    given = [value for name in optional if (value := getattr(arguments, name)) is not None]
    try:
        kernel = build(arguments.platform, *given)
        result = iga_deps.schedule(kernel) if arguments.schedule else iga_deps.assign(kernel)
        if arguments.o:
            arguments.o.write_bytes(result.zebin)
        else:
            print(result.text, end="")
    except iga_deps.IgaDepsError as error:
        sys.exit(error.render())
    except OSError as error:
        sys.exit(str(error))
