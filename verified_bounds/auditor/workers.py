"""Spreads independent pieces of work over every core."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

Report = Callable[[float], None]  # takes the share of some work that is done
_ALONE_SECONDS = 0.03  # less work than this is not worth new processes
_BATCH_SECONDS = 0.2
_job: list[Any] = []  # in a worker: the function and the items, which it inherits


def cores() -> int:
    """Workers are forked, as Arb's numbers cannot be sent to them. Where that is impossible, one core works."""
    if "fork" not in multiprocessing.get_all_start_methods() or multiprocessing.current_process().daemon:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _begin(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _job[:] = function, items


def _run(index: int) -> Any:
    function, items = _job
    return function(items[index])


def in_parallel(
    function: Callable[[Any], Any], items: Sequence[Any], report: Report | None = None
) -> list[Any]:
    results: list[Any] = []

    def keep(result: Any) -> None:
        results.append(result)
        if report is not None:
            report(len(results) / len(items))

    workers, began = cores(), time.perf_counter()
    for item in items:
        keep(function(item))
        spent, left = time.perf_counter() - began, len(items) - len(results)
        if workers > 1 and left > 1 and _ALONE_SECONDS < spent < spent * left / len(results):
            batch = max(1, min(int(len(results) * _BATCH_SECONDS / spent), left // (4 * workers)))
            pool = ProcessPoolExecutor(
                workers, multiprocessing.get_context("fork"), _begin, (function, items)
            )
            try:
                for result in pool.map(_run, range(len(results), len(items)), chunksize=batch):
                    keep(result)
            finally:
                pool.shutdown(cancel_futures=True)
            break
    return results
