"""Starts the command. What is done here has to come before its imports."""

import gc
import sys
from types import SimpleNamespace


def start() -> None:
    gc.disable()  # kernels hold no cycles, and tracing them costs a tenth of the run
    _import_english_argparse()
    from iga_deps.cli.main import run

    run()


def _import_english_argparse() -> None:
    """All other text is English too, and the search for translations takes over a millisecond."""
    english = SimpleNamespace(
        gettext=lambda message: message,
        ngettext=lambda one, many, count: one if count == 1 else many,
    )
    if "gettext" not in sys.modules:
        sys.modules["gettext"] = english  # type: ignore[assignment]
        import argparse  # noqa: F401

        del sys.modules["gettext"]


if __name__ == "__main__":
    start()
