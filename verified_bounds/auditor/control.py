"""How work is watched, stopped and shared among threads, and what it asks of the machine's arithmetic."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import flint
import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[float], object]

BITS = 384  # Arb's precision. Any is sound; this keeps FLINT's calls, which block all threads, short
PULSE = 0.04  # seconds between reports of progress
GRACE = 0.25  # seconds that abandoned work is given to reach its next tick


class Unreadable(Exception):
    """The file breaks a rule of the layout or a limit, so there is no verdict."""


class UnsafeArithmetic(Exception):
    """This thread's floating point is not the one that the error analysis assumes."""


class _Stopped(BaseException):
    """Unwinds work that nobody waits for any more."""


@dataclass
class _Audit:
    """What the threads of one audit share."""

    stopped: bool = False
    done: float = 0.0
    stage: tuple[float, float] = (0.0, 1.0)


class _Thread(threading.local):
    audit = _Audit()
    pooled = False


_thread = _Thread()
_precision_lock = threading.Lock()
_found_precisions: list[int] = []  # an entry for each holder; the first is the caller's own


def _flaw() -> str | None:
    """What this thread lacks of rounding to nearest and gradual underflow. A library can have changed either."""
    # Powers of two come from their bits, and results go back to bits: a flushing comparison sees nothing amiss.
    one, ulp, least = np.array([1023 << 52, 971 << 52, 1], np.int64).view(np.float64)
    with np.errstate(all="ignore"):
        results = np.array([one + ulp / 4, one + ulp * 3 / 4, least + least])
    below, above, twice = results.view(np.int64).tolist()
    if (below, above) != (1023 << 52, (1023 << 52) + 1):
        return "does not round to nearest"
    return None if twice == 2 else "flushes subnormal numbers"


_FLAW_AT_IMPORT = (
    _flaw()
)  # The modules' constants are computed then. Tables are built later, in probed threads.


def probe() -> None:
    if flaw := _FLAW_AT_IMPORT or _flaw():
        where = "where the auditor was imported" if _FLAW_AT_IMPORT else "here"
        raise UnsafeArithmetic(f"floating point {flaw} {where}; audit in a fresh process")


@contextmanager
def precision() -> Iterator[None]:
    """Hold FLINT's precision, which all threads share, until the last holder leaves."""
    with _precision_lock:
        _found_precisions.append(flint.ctx.prec)
        flint.ctx.prec = BITS
    try:
        yield
    finally:
        with _precision_lock:
            flint.ctx.prec = _found_precisions.pop()


def tick() -> None:
    """Raise if the audit has been called off. Long work calls this many times a second."""
    if _thread.audit.stopped:
        raise _Stopped


def stage(start: float, end: float) -> None:
    """Say which part of the whole audit the next proof is."""
    _thread.audit.done, _thread.audit.stage = start, (start, end)


def advance(share: float) -> None:
    """Report that this further share of the current proof is done. Any thread may, and it ticks too."""
    audit = _thread.audit
    start, end = audit.stage
    audit.done = min(end, audit.done + float(share) * (end - start))
    tick()


def parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over a pool of threads, in order. Inside such a map, it is a plain loop."""
    items, audit = list(items), _thread.audit

    def ticked(item: Item) -> Result:
        tick()
        return function(item)

    def pooled(item: Item) -> Result:
        _thread.pooled = True
        return _within(audit, lambda: ticked(item))

    if _thread.pooled or min(len(items), threads()) < 2:
        return [ticked(item) for item in items]
    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(pooled, items))


def threads() -> int:
    """`VERIFIED_BOUNDS_THREADS`, or else the cores that this process may use."""
    asked = os.environ.get("VERIFIED_BOUNDS_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def supervise(work: Callable[[], Result], progress: Progress | None) -> Result:
    """Do the work in another thread, so that this one is always free to report and to be interrupted."""
    probe()
    audit = _Audit()
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(_within(audit, work))
        except BaseException as error:
            errors.append(error)

    worker = threading.Thread(target=run, name="auditor", daemon=True)
    with precision():
        worker.start()
        try:
            while not (results or errors):
                if progress:
                    progress(audit.done)
                worker.join(PULSE)
        finally:
            audit.stopped = True
            worker.join(GRACE)
    if errors:
        raise errors.pop()
    if progress:
        progress(1.0)
    return results[0]


def _within(audit: _Audit, work: Callable[[], Result]) -> Result:
    probe()
    _thread.audit = audit
    # Once it has freed so large a block, glibc keeps freed memory, which halves NumPy's time.
    np.empty(3 * 2**20)
    with np.errstate(all="ignore"):
        return work()
