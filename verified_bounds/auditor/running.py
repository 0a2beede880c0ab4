"""Starts an audit, and stays free to report on it or to end it, whatever it is in the middle of."""

import ctypes
import os
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

from . import claims
from .workers import Report, checkpoint

_TICK_SECONDS = 0.05
_GRACE_SECONDS = 0.25


class UnsafeArithmetic(RuntimeError):
    """This thread's doubles do not behave as IEEE 754 has them by default."""


class _Abandoned(BaseException):
    """Unwinds work whose result nobody will read."""


def _rounds_to_nearest() -> bool:
    one, after_one = struct.unpack(
        "2d", struct.pack("2Q", 1023 << 52, (1023 << 52) + 1)
    )  # no constant folding
    quarter = (after_one - one) / 4
    return one + quarter == one and one + 3 * quarter == after_one


_CONSTANTS_ARE_SOUND = _rounds_to_nearest()  # they were rounded as this folder was imported


def require_default_doubles() -> None:
    if not (_rounds_to_nearest() and _CONSTANTS_ARE_SOUND):
        raise UnsafeArithmetic(
            "the rounding mode must be round-to-nearest, to import the auditor and to audit"
        )
    (least,) = struct.unpack("d", struct.pack("Q", 1))
    if struct.pack("d", least + least) != struct.pack("Q", 2):
        raise UnsafeArithmetic("flush-to-zero or denormals-are-zero is on: turn it off to audit")


class _Work(threading.Thread):
    def __init__(self, job: Callable[[Report], Any]) -> None:
        super().__init__(name="auditor", daemon=True)
        self._job, self._wanted = job, True
        self.done, self.over = 0.0, threading.Event()
        self.heard = time.monotonic()  # when the caller last took `done`
        self.outcome: Any = None

    def run(self) -> None:
        try:
            checkpoint.set(lambda: self._report(self.done))
            self.outcome = self._job(self._report)
        except BaseException as error:
            self.outcome = error
        finally:
            self.over.set()

    def _report(self, done: float) -> None:
        if not self._wanted:
            raise _Abandoned
        self.done = done
        # A thread that drops and retakes the GIL all the time, as NumPy makes it, starves all others.
        if time.monotonic() > self.heard + 2 * _TICK_SECONDS:
            time.sleep(0.001)
            self.heard += _TICK_SECONDS / 2

    def end(self) -> None:
        """Work that waits for other processes soon reports, and so ends in good order. A calculation is cut short."""
        self._wanted = False
        while self.is_alive() and not self.over.wait(_GRACE_SECONDS):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Abandoned)
            )


def watched(job: Callable[[Report], Any], progress: Report) -> Any:
    """Runs `job` in another thread, while this one tells `progress` what it last reported."""
    work = _Work(job)
    progress(0.0)
    try:
        work.start()
    except RuntimeError as error:
        raise MemoryError("there is no room for a thread") from error
    try:
        while not work.over.wait(_TICK_SECONDS):
            work.heard = time.monotonic()
            progress(work.done)
    finally:
        work.end()
    if isinstance(work.outcome, BaseException):
        raise work.outcome
    progress(1.0)
    return work.outcome


def audit(
    path: str | os.PathLike[str],
    progress: Report | None = None,
    elsewhere: Callable[..., list[Any]] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Prove a certificate's claims again. Raises `Unreadable` for a file that is not one.

    The result has the numbers of `check --json`, or only a `reason` if a claim fails.
    `progress` is told the share done many times a second, in the caller's thread. An exception that it raises ends
    the audit and its workers. `elsewhere` and the `options` are as in `claims.audit`.
    """

    def job(report: Report | None) -> dict[str, Any]:
        require_default_doubles()  # each thread has its own settings, and a fork keeps them
        return claims.audit(path, report, elsewhere, **options)

    require_default_doubles()
    return job(None) if progress is None else watched(job, progress)
