"""Starts the command. What is done here has to come before its imports."""

import gc


def start() -> None:
    gc.disable()  # kernels hold no cycles, and tracing them costs a tenth of the run
    try:
        from iga_deps.cli.main import run
    except KeyboardInterrupt:
        raise SystemExit(130) from None  # nothing has been touched yet
    run()


if __name__ == "__main__":
    start()
