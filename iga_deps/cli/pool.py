"""The worker processes of `-j`."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NoReturn, TypeVar

from iga_deps.errors import IgaDepsError

Result = TypeVar("Result")
_job: Callable[[str], Any]  # set once in each worker, so that a task is only a path


def run_in_pool(job: Callable[[str], Result], paths: list[str], count: int) -> Iterator[Result]:
    pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(job,))
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    done = 0
    try:
        for result in pool.map(_run, paths):
            done += 1
            yield result
    except BrokenProcessPool:
        message = (
            f"a worker process was killed, perhaps for lack of memory, after {done} of"
            f" {len(paths)} files; no file is half written. Try a smaller -j"
        )
        raise IgaDepsError(message) from None
    finally:
        if done < len(paths):
            _stop_workers()
        pool.shutdown(wait=done == len(paths), cancel_futures=True)


def _interrupt(number: int, _: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C would break off stopping the workers
    raise KeyboardInterrupt


def _stop_workers() -> None:
    """A worker that is replacing a file finishes that first."""
    workers = multiprocessing.active_children()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join()


def _start_worker(job: Callable[[str], Any]) -> None:
    global _job
    _job = job
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _run(path: str) -> Any:
    return _job(path)
