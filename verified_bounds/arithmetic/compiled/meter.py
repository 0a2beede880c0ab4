"""A clock of counted work. The search steers by it and not by real time, so that every run takes the same course."""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints

_SPACING = 16  # keeps the threads' counters out of each other's cache lines


class Meter:
    """It adds up whole nanoseconds, so neither the order of the work nor its threads change the sum."""

    def __init__(self) -> None:
        self._charged, self._lock, self._counters = 0, threading.Lock(), dict[int, Ints]()

    @property
    def nanoseconds(self) -> int:
        return self._charged + sum(int(counter[0]) for counter in list(self._counters.values()))

    @property
    def work(self) -> float:
        """The seconds counted so far."""
        return self.nanoseconds / 1e9

    def charge(self, seconds: float) -> None:
        """Count work, as roughly the seconds that it takes one core.

        Compute `seconds` from sizes and counts alone: never from real time, nor from how the work is split
        among threads. Leave out the steps taken in a workspace of `objective.step`, which count themselves.
        """
        with self._lock:
            self._charged += round(seconds * 1e9)

    def counter(self) -> Ints:
        """For a kernel on this thread, which adds nanoseconds to its first entry."""
        thread = threading.get_ident()
        if thread not in self._counters:
            self._counters[thread] = np.zeros(_SPACING, np.int64)
        return self._counters[thread]

    @contextlib.contextmanager
    def uncounted(self) -> Iterator[None]:
        """For work that only some runs do, such as saving."""
        before = self.nanoseconds
        try:
            yield
        finally:
            self._charged -= self.nanoseconds - before
