"""Quick estimates over the starts that `assume` allows. They only steer the search."""

from fractions import Fraction
from functools import cached_property

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import float_up
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds, volumes
from verified_bounds.proof.starts.paving import Paver, sizes
from verified_bounds.search.runs.worst_run import fitted

_HALVES = 2**13
_POINTS = 2**13
_SECONDS = 0.3  # for finding them


class RoughStarts:
    def __init__(self, objective: Objective) -> None:
        self._objective, self._start = objective, objective.start

    @cached_property
    def _points(self) -> Floats:
        """A uniform sample of the allowed starts: empty if they have no volume."""
        start, paver, random = self._start, Paver(self._objective), np.random.default_rng(0)
        boxes = paver.pave(np.array([[start.low, start.high]]), _HALVES).boxes
        found = [np.empty((0, len(start.low)))]
        weights = np.nan_to_num(sizes(start, boxes), nan=1.0) + 1e-300
        deadline = self._objective.watch.work + _SECONDS
        while len(boxes) and sum(map(len, found)) < _POINTS and self._objective.watch.work < deadline:
            low, high = boxes[random.choice(len(boxes), _POINTS, p=weights / weights.sum())].swapaxes(0, 1)
            position = random.random(low.shape)
            points = low * (1 - position) + (high + start.whole) * position
            points = fitted(start, np.where(start.whole, np.floor(points), points))
            found.append(paver.pave(np.stack([points, points], axis=1), 0).inside[:, 0])
        return np.concatenate(found)

    def _failing(self, start_bounds: StartBounds, goal: float) -> Floats:
        return self._points[start_bounds.values[start_bounds.partition.locate(self._points)] < goal]

    def share(self, start_bounds: StartBounds, threshold: Fraction) -> float:
        of_the_box = start_bounds.share(threshold)
        if not self._objective.problem.assume or of_the_box in (0, 1) or not len(self._points):
            return of_the_box
        return 1 - len(self._failing(start_bounds, float_up(threshold))) / len(self._points)

    def draw(self, start_bounds: StartBounds, goal: float, count: int, random: np.random.Generator) -> Floats:
        """[box, end, side]: up to `count` boxes, by volume, of allowed starts that are not proved."""
        if self._objective.problem.assume:
            points = random.permutation(self._failing(start_bounds, goal))[:count]
            return np.stack([points, points], axis=1)
        leaves, low, high = start_bounds.pieces
        boxes = np.stack([low, high], axis=1)[start_bounds.values[leaves] < goal]
        weights = volumes(self._start, boxes[:, 0], boxes[:, 1]) + 1e-300
        return boxes[random.choice(len(boxes), count, p=weights / weights.sum())] if len(boxes) else boxes
