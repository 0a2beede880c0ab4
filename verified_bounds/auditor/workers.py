"""Spreads independent pieces of work over every core."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from multiprocessing.connection import Connection, wait
from typing import Any, cast

Report = Callable[[float], None]  # takes the share of some work that is done
_ALONE_SECONDS = 0.03  # less work than this is not worth new processes
_BATCH_SECONDS = 0.2
_POLL_SECONDS = 0.05

at_work: set[int] = set()  # the workers' process ids, for whoever limits their memory


def cores() -> int:
    """Workers are forked, as Arb's numbers cannot be sent to them. Where that is impossible, one core works."""
    if "fork" not in multiprocessing.get_all_start_methods() or multiprocessing.current_process().daemon:
        return 1
    if (setting := os.environ.get("VERIFIED_BOUNDS_THREADS", "").strip()).isdecimal():
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _end_with(parent: int) -> None:
    """A parent that is killed tells nobody, but its children are given another."""
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def _serve(function: Callable[[Any], Any], items: Sequence[Any], line: Connection, parent: int) -> None:
    """In a worker: answers each slice of the items with their results, or with an exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # not the parent's handler
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with contextlib.suppress(EOFError, OSError):
        while True:
            span = line.recv()
            try:
                answer: Any = list(map(function, items[span]))
            except Exception as error:
                answer = error.with_traceback(None)
            line.send((span.start, answer))


@contextlib.contextmanager
def _workers(count: int, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[list[Connection]]:
    """A line to each worker. However the block is left, they are killed."""
    context, lines = multiprocessing.get_context("fork"), []
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            ours, theirs = context.Pipe()
            lines.append(stack.enter_context(ours))
            with theirs:
                worker = context.Process(
                    target=_serve, args=(function, items, theirs, os.getpid()), daemon=True
                )
                worker.start()
            at_work.add(pid := cast(int, worker.pid))
            stack.callback(worker.join)
            stack.callback(at_work.discard, pid)
            stack.callback(worker.kill)
        try:
            yield lines
        except (EOFError, ConnectionError):
            raise MemoryError("a worker of the audit died, most likely for want of memory") from None


def forked(function: Callable[[Any], Any], items: Sequence[Any], seconds: float, report: Report) -> list[Any]:
    """Runs work that would take about `seconds` on one core."""
    count, results = min(cores(), len(items)), dict[int, Any]()
    if count < 2:
        for index, item in enumerate(items):
            results[index] = function(item)
            report(len(results) / len(items))
        return list(results.values())
    batch = max(1, min(int(len(items) * _BATCH_SECONDS / seconds), len(items) // (4 * count)))
    spans = (slice(start, start + batch) for start in range(0, len(items), batch))
    with _workers(count, function, items) as lines:
        idle = lines
        while len(results) < len(items):
            for line, span in zip(idle, spans, strict=False):
                line.send(span)
            idle = cast(list[Connection], wait(lines, _POLL_SECONDS))
            for line in idle:
                start, answer = line.recv()
                if isinstance(answer, Exception):
                    raise answer
                results.update(enumerate(answer, start))
            report(len(results) / len(items))
    return [results[index] for index in range(len(items))]


_executor: ContextVar[Callable[..., list[Any]]] = ContextVar("executor", default=forked)


@contextlib.contextmanager
def using(executor: Callable[..., list[Any]]) -> Iterator[None]:
    """Puts another function in the place of `forked`."""
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


# Work that has no share to report still asks this whether to go on. It raises if not.
checkpoint: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)


def in_parallel(
    function: Callable[[Any], Any], items: Sequence[Any], report: Report = lambda done: checkpoint.get()()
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
