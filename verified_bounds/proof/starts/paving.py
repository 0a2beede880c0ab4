"""Which parts of the start box `assume` allows, by halving boxes until they are decided."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.start_bounds import is_point
from verified_bounds.proof.starts.conditions import MOST_SLOPES, conditions_of

_FEW_HALVES = 512
_COARSE, _FINE = 2.0**-8, 2.0**-20  # how far apart the ends on the allowed volume may be, relative to it
_ROUNDING = 2.0**-50  # more than two roundings of a fraction can add
_COUNTABLE = 2.0**50
_CORNERS_AT_ONCE = 2**18

Mask = NDArray[np.bool_]
IsLate = Callable[[], bool]


def never() -> bool:
    return False


class Paving(NamedTuple):
    """Boxes [box, end, side] that hold every allowed start, and ends [box, end] on the fraction of each that is."""

    boxes: Floats
    fractions: Floats

    @property
    def inside(self) -> Floats:
        """Of a paving that was not measured: the boxes in which every start is allowed."""
        return self.boxes[self.fractions[:, 0] == 1]


class Paver:
    """Once it `is_late`, it measures no more boxes and begins no further round."""

    def __init__(self, objective: Objective, is_late: IsLate = never) -> None:
        self._start, self._conditions, self._is_late = objective.start, conditions_of(objective), is_late
        self._watch = objective.watch
        self._sides = min(
            max([4, *(int(condition.reads.sum()) for condition in self._conditions)]), MOST_SLOPES
        )

    def test(self, boxes: Floats, measured: bool = False) -> tuple[Floats, Mask]:
        """Ends on each box's allowed fraction, which are 0 or 1 unless `measured`; and the sides that are in doubt."""
        fractions, wanted = np.ones((len(boxes), 2)), np.zeros(boxes[:, 0].shape, np.bool_)
        for condition in self._conditions:
            own = condition.decide(boxes)
            self._watch.charge(3e-4 + 2e-8 * boxes.size)
            undecided = (own[:, 0] < own[:, 1]) & (fractions[:, 1] > 0)
            wanted[undecided] |= condition.reads
            rows, size = np.flatnonzero(undecided & measured), _CORNERS_AT_ONCE >> self._sides
            for first in range(0, len(rows), size):
                if not self._is_late():
                    part = rows[first : first + size]
                    own[part] = condition.measure(boxes[part])
                    self._watch.charge(3e-3 + 1e-7 * (len(part) << self._sides))
            fractions[:, 0] = np.maximum(fractions[:, 0] - (1 - own[:, 0]) - _ROUNDING * undecided, 0.0)
            fractions[:, 1] = np.minimum(fractions[:, 1], own[:, 1])
        return fractions, wanted

    def measure(self, boxes: Floats) -> Iterator[Paving]:
        """The paving after each round."""
        return self._rounds(boxes, 2 ** (20 - self._sides), measured=True)

    def pave(self, boxes: Floats, most_halves: int, measured: bool = False) -> Paving:
        return deque(self._rounds(boxes, most_halves, measured), maxlen=1)[0]

    def _rounds(self, boxes: Floats, most_halves: int, measured: bool) -> Iterator[Paving]:
        done, halves = Paving(boxes[:0], np.zeros((0, 2))), 0
        while True:
            fractions, wanted = self.test(boxes, measured)
            kept = fractions[:, 1] > 0
            whole = _extended(done, boxes[kept], fractions[kept])
            yield whole
            least, most = np.einsum("b,be->e", sizes(self._start, whole.boxes), whole.fractions)
            if most - least <= (_COARSE if halves >= _FEW_HALVES else _FINE) * least or halves >= most_halves:
                return
            in_doubt = kept & (fractions[:, 1] - fractions[:, 0] > _FINE)
            halved, cut = _halved(self._start, boxes, wanted & in_doubt[:, np.newaxis])
            if not cut.any() or self._is_late():
                return
            done = _extended(done, boxes[kept & ~cut], fractions[kept & ~cut])
            boxes, halves = halved, halves + len(halved)


def _extended(paving: Paving, boxes: Floats, fractions: Floats) -> Paving:
    return Paving(np.concatenate([paving.boxes, boxes]), np.concatenate([paving.fractions, fractions]))


def _widths(start: Box, boxes: Floats) -> Floats:
    """Relative to the outer box, and 1 along a side of no width. Each takes at most 5 roundings."""
    scale = np.where(start.high / 2 - start.low / 2 > 1.0, 0.5, 1.0)  # as in `start_bounds.volumes`
    parts = boxes[:, 1] * scale - boxes[:, 0] * scale + start.whole * scale
    full = start.high * scale - start.low * scale + start.whole * scale
    return np.divide(parts, full, out=np.ones_like(parts), where=~is_point(start))


def sizes(start: Box, boxes: Floats) -> Floats:
    return _widths(start, boxes).prod(axis=1)


def _halved(start: Box, boxes: Floats, wanted: Mask) -> tuple[Floats, Mask]:
    """The halves of the boxes that can be cut along a wanted side, and which boxes those are."""
    low, high = boxes[:, 0], boxes[:, 1]
    left_end = np.where(start.whole, np.floor(low / 2 + high / 2), low / 2 + high / 2)
    right_end = left_end + start.whole
    possible = wanted & ~is_point(start) & (low < right_end) & (left_end < high)
    possible &= (start.whole == 0) | (np.abs(left_end) < _COUNTABLE)
    cut = possible.any(axis=1)
    side = np.where(possible, _widths(start, boxes), -1.0)[cut].argmax(axis=1)
    left, right, rows = boxes[cut], boxes[cut], np.arange(len(side))
    left[rows, 1, side], right[rows, 0, side] = left_end[cut][rows, side], right_end[cut][rows, side]
    return np.concatenate([left, right]), cut
