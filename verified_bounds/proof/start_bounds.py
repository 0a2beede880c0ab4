"""What a proof establishes: a lower bound for each piece of the start region."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from weakref import WeakKeyDictionary

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import INF, UNIT, float_down, float_up
from verified_bounds.proof.objective import Box
from verified_bounds.proof.partition import Partition

# All bounds on one partition ask for the same pieces.
_latest: WeakKeyDictionary[Partition, tuple[Box, tuple[Ints, Floats, Floats]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class StartBounds:
    """Every run from leaf i's part of `start` returns at least `values[i]`: +∞ if no run starts there."""

    start: Box
    partition: Partition
    values: Floats  # by node; an inner node holds the least of its leaves

    @classmethod
    def flat(cls, start: Box, value: float) -> "StartBounds":
        return cls(start, Partition.whole(), np.array([value]))

    @property
    def bound(self) -> float:
        """An empty set proves nothing: if no run is left at all, there is no bound."""
        return float(self.values[0]) if self.values[0] < INF else -INF

    @cached_property
    def pieces(self) -> tuple[Ints, Floats, Floats]:
        """The leaves that hold part of the start region, and their boxes."""
        return occupied(self.partition, self.start)

    def raised_by(self, other: "StartBounds") -> "StartBounds":
        """Keep, on each of our pieces, the better of two proofs."""
        leaves, low, high = self.pieces
        values = self.values.copy()
        values[leaves] = np.maximum(values[leaves], other.partition.least_over(other.values, low, high))
        return StartBounds(self.start, self.partition, self.partition.least_below(values))

    def share(self, threshold: Fraction) -> float:
        """A lower bound on the share of the start box, by volume, whose runs all return at least `threshold`."""
        if self.values[0] == INF:
            return 0.0
        leaves, low, high = self.pieces
        failing = self.values[leaves] < float_up(threshold)
        if not failing.any():
            return 1.0
        # Count what fails, generously. The smallest double stands in for volumes that underflow.
        lost = volumes(self.start, low[failing], high[failing]).sum() + 5e-324
        roundings = int(failing.sum()) + 8 * len(self.start.low) + 8
        return max(0.0, float_down(1 - Fraction(lost) * (1 + 2 * roundings * Fraction(UNIT))))


def best_of(proved: list[StartBounds]) -> StartBounds:
    """On the first one's pieces."""
    return reduce(StartBounds.raised_by, proved)


def occupied(partition: Partition, box: Box) -> tuple[Ints, Floats, Floats]:
    """The leaves that hold part of a box, and their parts. Callers must not change the arrays."""
    known = _latest.get(partition)
    if known is None or known[0] is not box:
        low, high = partition.regions(box)
        leaves = partition.leaves[np.all(low <= high, axis=1)[partition.leaves]]
        known = _latest[partition] = box, (leaves, low[leaves], high[leaves])
    return known[1]


def is_point(box: Box) -> np.ndarray:
    """Which sides have no width, beyond the enclosure of a constant that is no double."""
    return box.inner_high <= box.inner_low


def volumes(box: Box, low: Floats, high: Floats) -> Floats:
    """Relative to the box, ignoring its point sides. Along a whole side, the values are counted."""
    # Halving avoids overflow, but would round a tiny width. The inner ends make each share generous.
    wide, scale = ~is_point(box), np.where(box.high / 2 - box.low / 2 > 1.0, 0.5, 1.0)
    parts = high * scale - low * scale + box.whole * scale
    full = box.inner_high * scale - box.inner_low * scale + box.whole * scale
    return np.fmin(parts[:, wide] / full[wide], 1.0).prod(axis=1)
