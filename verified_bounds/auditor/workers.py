"""Spreads independent pieces of work over every core."""

import contextlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextvars import ContextVar
from typing import Any

Report = Callable[[float], None]  # takes the share of some work that is done
_ALONE_SECONDS = 0.03  # less work than this is not worth new processes
_BATCH_SECONDS = 0.2
_job: list[Any] = []  # in a worker: the function and the items, which it inherits


def cores() -> int:
    """Workers are forked, as Arb's numbers cannot be sent to them. Where that is impossible, one core works."""
    if "fork" not in multiprocessing.get_all_start_methods() or multiprocessing.current_process().daemon:
        return 1
    if (setting := os.environ.get("VERIFIED_BOUNDS_THREADS", "").strip()).isdecimal():
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _begin(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _job[:] = function, items


def _run(index: int) -> Any:
    function, items = _job
    return function(items[index])


def forked(function: Callable[[Any], Any], items: Sequence[Any], seconds: float, report: Report) -> list[Any]:
    """Runs work that would take about `seconds` on one core."""
    workers, results = cores(), []
    with contextlib.ExitStack() as stack:
        found: Iterable[Any] = map(function, items)
        if workers > 1:
            batch = max(1, min(int(len(items) * _BATCH_SECONDS / seconds), len(items) // (4 * workers)))
            pool = ProcessPoolExecutor(
                workers, multiprocessing.get_context("fork"), _begin, (function, items)
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            found = pool.map(_run, range(len(items)), chunksize=batch)
        for result in found:
            results.append(result)
            report(len(results) / len(items))
    return results


_executor: ContextVar[Callable[..., list[Any]]] = ContextVar("executor", default=forked)


@contextlib.contextmanager
def using(executor: Callable[..., list[Any]]) -> Iterator[None]:
    """Puts another function in the place of `forked`."""
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def in_parallel(
    function: Callable[[Any], Any], items: Sequence[Any], report: Report = lambda done: None
) -> list[Any]:
    """The first few items show whether the rest are worth sharing out."""
    results, began = [], time.perf_counter()
    for done, item in enumerate(items, 1):
        results.append(function(item))
        report(done / len(items))
        spent, left = time.perf_counter() - began, len(items) - done
        if left > 1 and _ALONE_SECONDS < spent < (seconds := spent * left / done):
            return results + _executor.get()(
                function,
                items[done:],
                seconds,
                lambda share, left=left: report(1 - (1 - share) * left / len(items)),
            )
    return results
