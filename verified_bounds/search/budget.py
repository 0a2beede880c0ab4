"""Keeps a search within its time and memory, and lets Ctrl-C end it gracefully."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any, Self

import psutil
from numba.core import event

from verified_bounds.errors import InputError
from verified_bounds.halting import halting_by
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.search import termination

_DEFAULT_BYTES = 4e9
_POLL = 0.01
_SETTING_UP_SECONDS = 5.0  # allowed under any time limit, and a fifth of that under any memory limit
_COMPILER = "numba:compiler_lock"
_outer: ContextVar[Watch | None] = ContextVar("outer", default=None)
_is_patient = ContextVar("is_patient", default=False)


class CostlySetUp(InputError):
    """Setting up passed a limit. `reason` is "time" or "memory"."""

    reason = ""


def require_limits(time_limit: float, memory_limit: float | None = None, gap: float = 0.0) -> None:
    if not 0 <= gap < math.inf:
        raise InputError(f"--gap must be 0 or more, not {gap}: 0.01 stands for 1%")
    for option, value in (("--time-limit", time_limit), ("--memory-limit", memory_limit)):
        if value is not None and not value > 0:
            raise InputError(f"{option} must be more than 0, not {value}")


def checking_seconds(certificate: str | os.PathLike[str], exact: bool) -> float:
    """The default limit of `check`. An honest proof that takes longer is usually a larger file too."""
    kilobytes = os.path.getsize(certificate) // 1000 if os.path.isfile(certificate) else 0
    return 300.0 + 10 * kilobytes if exact else 100.0 + kilobytes


@contextlib.contextmanager
def obeying(watch: Watch) -> Iterator[None]:
    """A budget made inside is halted when `watch` is, and passes Ctrl-C on to it."""
    token = _outer.set(watch)
    try:
        yield
    finally:
        _outer.reset(token)


@contextlib.contextmanager
def patiently() -> Iterator[None]:
    """For a problem that was set up before, and whose proof earlier work depends on: no set-up inside is refused."""
    token = _is_patient.set(True)
    try:
        yield
    finally:
        _is_patient.reset(token)


class Budget(event.Listener):
    """While entered, halts `watch` at a limit. The clock stands still while kernels compile or load.

    `gigabytes` limits the whole process. The default limits what is added to it, since it may be a large one.
    """

    def __init__(self, seconds: float, gigabytes: float | None = None) -> None:
        self.watch, self._outer, self._process = Watch(), _outer.get() or Watch(), psutil.Process()
        self.limit = self.asked = seconds  # the limit moves with how long setting up takes
        allowed = (
            min(_DEFAULT_BYTES, psutil.virtual_memory().total / 2) if gigabytes is None else gigabytes * 1e9
        )
        self._bytes = allowed + (self._process.memory_info().rss if gigabytes is None else 0)
        self._kept_back = 0.15 * allowed
        self._started, self._paused_at, self._compiling = time.perf_counter(), 0.0, 0
        self._lock, self._finished = threading.Lock(), threading.Event()
        self._monitor = threading.Thread(target=self._poll, daemon=True)
        self._handler: Any = None

    def elapsed(self) -> float:
        with self._lock:
            return (self._paused_at if self._compiling else time.perf_counter()) - self._started

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            self._paused_at = self._paused_at if self._compiling else time.perf_counter()
            self._compiling += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._compiling == 1:
                self._started += time.perf_counter() - self._paused_at
            self._compiling = max(0, self._compiling - 1)

    def __enter__(self) -> Self:
        event.register(_COMPILER, self)
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        event.unregister(_COMPILER, self)

    @contextlib.contextmanager
    def setting_up(self, least: float = 0.0) -> Iterator[None]:
        """For work without which there is no result at all. It gets at least `least` seconds."""
        if _is_patient.get():
            yield
            self.limit = max(self.limit, self.elapsed() + self.limit / 2)
            return
        due, allowed = 0.0, max(self.limit, least, _SETTING_UP_SECONDS)

        def check() -> None:
            nonlocal due
            if (now := time.perf_counter()) > due:
                due = now + _POLL
                if self.elapsed() > allowed:
                    raise Halted("time")
                if self.elapsed() > _SETTING_UP_SECONDS / 5 and self.room() < 0:
                    raise Halted("memory")

        try:
            with halting_by(check):
                yield
        except Halted as halted:
            error = CostlySetUp(
                f"setting up this problem takes more {halted.reason} than allowed, so nothing was proved: "
                f"raise --{halted.reason}-limit, or use shorter formulas, fewer experts or a smaller log"
            )
            error.reason = halted.reason
            raise error from None

    def enforce(self, reserve: float = 0.0) -> None:
        """`reserve` is the time that wrapping up will take."""
        self.limit = max(self.limit - reserve, self.limit / 4)
        if threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(signal.SIGINT, self._interrupt)
            termination.listen(self._stop)
        self.monitor()

    def monitor(self) -> None:
        """Enforce the limits, but leave Ctrl-C as it is."""
        self._look()
        self._monitor.start()

    @contextlib.contextmanager
    def enforced(self, reserve: float = 0.0) -> Iterator[None]:
        """Leaves the block at a limit, ours or the system's, ready for wrapping up."""
        self.enforce(reserve)
        try:
            with halting_by(self.watch.check):
                yield
        except MemoryError:
            self.watch.halt("memory")
        except Halted:
            pass
        self.release()

    def room(self) -> float:
        """The bytes that are left for wrapping up."""
        return self._bytes - self._process.memory_info().rss

    def release(self) -> None:
        """Stop enforcing, so that the result can be wrapped up."""
        self._finished.set()
        if self._monitor.is_alive():
            self._monitor.join()
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            termination.forget(self._stop)
            self._handler = None
        self.watch.resume()

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.watch.reason == "interrupted":
            raise KeyboardInterrupt
        self._stop()

    def _stop(self) -> bool:
        """Returns whether there was still a search to stop."""
        was_running = not self.watch.flag[0]
        self.watch.halt("interrupted")
        self._outer.halt("interrupted")
        return was_running

    def _poll(self) -> None:
        while not self._finished.wait(_POLL):
            self._look()

    def _look(self) -> None:
        # Both limits keep something back for wrapping up.
        self.watch.room = self.room() - self._kept_back
        if self._outer.reason:
            self.watch.halt(self._outer.reason)
        elif self.elapsed() > 0.97 * self.limit:
            self.watch.halt("time")
        elif self.watch.room < 0:
            self.watch.halt("memory")
