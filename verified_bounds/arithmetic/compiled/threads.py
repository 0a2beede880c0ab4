"""One pool of threads for kernels, which release the GIL."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_SETTING = "VERIFIED_BOUNDS_THREADS"
_MOST_THREADS = 1024


def thread_count() -> int:
    """VERIFIED_BOUNDS_THREADS, or else the number of cores that this process may use."""
    setting = os.environ.get(_SETTING, "").strip()
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not (setting.isdecimal() and 1 <= int(setting) <= _MOST_THREADS):
        raise InputError(f"{_SETTING} is {setting!r}: set it to a whole number from 1 to {_MOST_THREADS}")
    return int(setting)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads start on demand. They do not survive a fork, so each process has its own pool."""
    return ThreadPoolExecutor(_MOST_THREADS, "verified-bounds")


def in_parallel(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """`function` of each job, in order. The caller works too, so a job may itself call `in_parallel`.

    After an exception or Ctrl-C no further job starts, and those under way end before it is raised.
    """
    require_safe_arithmetic()  # before any helper starts, since it would keep these settings for good
    numbered = list(enumerate(jobs))
    waiting, results, stopped = iter(numbered), {}, threading.Event()

    def work() -> None:
        try:
            for index, job in waiting:
                require_safe_arithmetic()
                results[index] = function(job)
                if stopped.is_set():
                    break
        finally:
            stopped.set()

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(thread_count(), len(numbered)) - 1)]
    try:
        work()
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in filter(None, failures):
        raise failure
    return [results[index] for index in range(len(numbered))]
