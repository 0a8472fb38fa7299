"""The worker processes of `-j`.

They are forked, so a job may be any function, and a large file is shared and not copied.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NoReturn, TypeVar

from iga_deps.errors import IgaDepsError

Item = TypeVar("Item")
Result = TypeVar("Result")
_job: Callable[[Any], Any]  # set once in each worker, so that a task is only an item


def run_in_pool(
    job: Callable[[Item], Result], items: Sequence[Item], count: int
) -> Iterator[Result]:
    """The results in the order of `items`."""
    forking = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(count, forking, _start_worker, (job,))
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    done = 0
    try:
        # Ctrl-C reaches every process, and has to wait until the workers know to ignore it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            futures = [pool.submit(_run, item) for item in items][::-1]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while futures:
            yield futures.pop().result()
            done += 1
    except BrokenProcessPool:
        message = (
            "a worker process was killed, perhaps for lack of memory; no file is half written."
            " Try a smaller -j"
        )
        raise IgaDepsError(message) from None
    finally:
        if done < len(items):
            _stop_workers()
        # No future is cancelled: the pool fails them all itself, and would trip over such a one.
        pool.shutdown(wait=done == len(items))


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


def _start_worker(job: Callable[[Any], Any]) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _run(item: object) -> Any:
    return _job(item)
