"""Lets long computations be stopped from outside, and counts their work."""

import math
import threading

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.halting import Halted


class Watch:
    """Kernels poll `flag` and return early; their callers then call `check`, before using any result."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.int64)
        self.reason = ""
        self.room = math.inf  # bytes that may still be taken
        self._nanoseconds, self._lock = 0, threading.Lock()  # whole, so that the order of a sum cannot matter

    @property
    def work(self) -> float:
        """The seconds charged so far. The search steers by this clock, so that every run takes the same course."""
        return self._nanoseconds / 1e9

    def charge(self, seconds: float) -> None:
        """Count work, as roughly the seconds that it takes one core.

        Compute `seconds` from sizes and counts alone: never from real time, nor from how the work is split
        among threads. Leave out the steps taken in a workspace of `objective.step`, which count themselves.
        """
        with self._lock:
            self._nanoseconds += round(seconds * 1e9)

    def halt(self, reason: str) -> None:
        self.reason = self.reason or reason
        self.flag[0] = 1

    def resume(self) -> None:
        """Allow the work that wraps up after a halt. The reason is kept."""
        self.flag[0], self.room = 0, math.inf

    def require_room(self, size: float) -> None:
        """Before taking so many bytes at once that a poll of the memory would come too late."""
        if size > self.room:
            self.halt("memory")
        self.check()

    def check(self) -> None:
        require_safe_arithmetic()  # a callback may have changed the settings since the work began
        if self.flag[0]:
            raise Halted(self.reason)
