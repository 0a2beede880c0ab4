"""Lets long computations be stopped from outside, and counts their work."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.meter import Meter
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.halting import Halted


class Watch(Meter):
    """Kernels poll `flag` and return early; their callers then call `check`, before using any result."""

    def __init__(self) -> None:
        super().__init__()
        self.flag = np.zeros(1, np.int64)
        self.reason = ""
        self.room = math.inf  # bytes that may still be taken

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
