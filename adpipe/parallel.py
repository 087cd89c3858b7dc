"""Progress bars with a time estimate, and the one parallel map."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits
from tqdm import tqdm

T = TypeVar("T")


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # It brings a BLAS of its own, which must be loaded to be found.
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """Limit BLAS to one thread. More would slow small products, spin between them, and change the rounding."""
    return _thread_pools().limit(limits=1, user_api="blas")


def progress(iterable: Iterable[T], total: int, label: str) -> Iterable[T]:
    """A bar on standard error. On a terminal it vanishes when done; in a log it is redrawn twice a minute at most."""
    in_log = not sys.stderr.isatty()
    return tqdm(
        iterable,
        label,
        total,
        leave=in_log,
        mininterval=30 if in_log else 0.2,
        maxinterval=60,
        smoothing=0.05,
        disable=not total,
        bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed} elapsed, {remaining} remaining]",
    )


def batches(items: Sequence[T], most: int, jobs: int) -> list[Sequence[T]]:
    """Cut items into runs of at most ``most``, all about as long, whose number the workers can share evenly."""
    count = min(jobs * ceil(len(items) / max(most, 1) / jobs), len(items))
    return [items[part * len(items) // count : (part + 1) * len(items) // count] for part in range(count)]


@cache
def _end_with(parent: int) -> None:
    """Have this worker stop once its parent is killed. It would go on writing, and hold its memory for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getpid() != parent:  # Where joblib cannot start workers, it works in the parent itself.
        threading.Thread(target=watch, daemon=True).start()


def _work_for(parent: int, folder: Path, function: Callable[[Any], T], item: Any) -> T:
    _end_with(parent)
    os.chdir(folder)  # Workers are reused, and keep the folder in which they were started.
    return function(item)


def parallel_map(
    function: Callable[[Any], T], items: Sequence[Any], *, jobs: int, label: str, threads: bool = False
) -> Iterator[T]:
    """Yield ``function`` of each item, in order. BLAS keeps to one thread, so ``jobs`` changes no digit.

    Processes take about a second each to start, and share large arrays through memory maps. ``threads`` start
    at once, and suit short work that is mostly spent outside the interpreter.
    """
    workers = min(jobs, len(items))
    with threadpool_limits(1, "blas"):
        if workers <= 1:
            yield from progress(map(function, items), len(items), label)
            return
        if threads:
            pool = ThreadPoolExecutor(workers)
            try:
                yield from progress(pool.map(function, items), len(items), label)
            finally:
                pool.shutdown(cancel_futures=True)  # Or Ctrl-C would wait for every item.
            return
        from joblib import Parallel, delayed, parallel_config

        with parallel_config("loky", inner_max_num_threads=1):
            parallel = Parallel(workers, return_as="generator")
        calls = (delayed(_work_for)(os.getpid(), Path.cwd(), function, item) for item in items)
        yield from progress(parallel(calls), len(items), label)
