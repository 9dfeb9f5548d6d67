"""Where cases run: in processes on this computer, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from organmotion.cohort.cases import Case
from organmotion.cohort.orders import Orders
from organmotion.cohort.work import failure, run_case
from organmotion.errors import InputError

Results = Generator[tuple[Case, dict[str, Any]], None, None]
_DIED = "its worker died each time. It may need more memory."
_TRIES, _MOST_WORKERS = 2, 16
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _settle_in(threads: int) -> None:
    """A worker keeps to its share of the cores, and never outlives the batch."""
    os.environ |= dict.fromkeys(_THREAD_COUNTS, str(threads))
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_here(cases: Sequence[Case], orders: Orders, workers: int | None) -> Results:
    """Each worker is a pool of its own, so that a death costs only the case at hand."""
    count = min(workers or min(_cores(), _MOST_WORKERS), len(cases))
    context, threads = multiprocessing.get_context("spawn"), max(_cores() // count, 1)

    def new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, context, _settle_in, (threads,))

    waiting, idle = [(case, 1) for case in reversed(cases)], [new_pool() for _ in range(count)]
    running: dict[Future[Any], tuple[ProcessPoolExecutor, Case, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                try:
                    future = idle[-1].submit(run_case, waiting[-1][0], orders)
                    running[future] = idle.pop(), *waiting.pop()
                except BrokenProcessPool:
                    idle[-1] = new_pool()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, case, tries = running.pop(future)
                idle.append(pool)
                if future.exception() is None:
                    yield case, future.result()
                elif tries < _TRIES:
                    waiting.append((case, tries + 1))
                else:
                    yield case, failure(_DIED)
    finally:
        for child in multiprocessing.active_children():
            child.kill()


def run_on_cluster(cases: Sequence[Case], orders: Orders, scheduler: str) -> Results:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask: install organmotion[cluster].") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError):
        raise InputError(f"--scheduler {scheduler}: no Dask scheduler answers there.") from None
    with client:
        futures = {client.submit(run_case, case, orders, pure=False): case for case in cases}
        for future in as_completed(futures):
            if future.status == "finished":
                yield futures.pop(future), future.result()
            elif future.status == "error":
                yield futures.pop(future), failure(f"the cluster reports {future.exception()}")
            else:
                raise InputError(f"--scheduler {scheduler}: was lost. Run this again to go on.")
