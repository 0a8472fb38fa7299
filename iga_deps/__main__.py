"""Starts the command. What is done here has to come before its imports."""

import gc


def start() -> None:
    gc.disable()  # kernels hold no cycles, and tracing them costs a tenth of the run
    from iga_deps.cli.main import run

    run()


if __name__ == "__main__":
    start()
