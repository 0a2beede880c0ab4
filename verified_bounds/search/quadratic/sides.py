"""Which side of a box to halve where values are watched. A plain tube has blown up there, and tells nothing."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.search.quadratic.leaf_solver import Leaf, LeafSolver, Wanted
from verified_bounds.search.runs.worst_run import RunFinder, fitted

_TUBE_ALONE = Wanted(-np.inf, 1.0)
_GROWTH = 4  # of the number of leaves, between trials


class WatchedSides:
    def __init__(self, finder: RunFinder) -> None:
        self._finder, self._leaves_at_trial = finder, 0
        self._rates = np.zeros(len(finder.objective.start.low))  # the gain for each unit of width

    def promise(self, hints: QuadraticHints, low: Floats, high: Floats, worst: int, leaves: int) -> Floats:
        """[box, side], from trials on the worst box with one side after another drawn to its middle."""
        start, widths = self._finder.objective.start, high - low
        if leaves >= _GROWTH * self._leaves_at_trial and len(sides := np.flatnonzero(widths[worst])) > 1:
            self._leaves_at_trial, solver = leaves, LeafSolver(self._finder.objective, hints)
            middle = fitted(start, low[worst] / 2 + high[worst] / 2)

            def tried(side: int) -> Leaf:
                is_drawn = np.arange(len(middle)) == side
                least, most = np.where(is_drawn, middle, [low[worst], high[worst]])
                return solver.solve(least, most, _TUBE_ALONE)

            whole, *others = map(self._merit, in_parallel(tried, [-1, *sides.tolist()]))
            self._rates[sides] = np.maximum(np.array(others) - whole, 0.0) / widths[worst, sides]
        promise, relative = widths * self._rates, np.nan_to_num(widths / (start.high - start.low))
        # No side is passed over for good.
        return np.nan_to_num(promise + (0.05 * promise.max(axis=1, keepdims=True) + 1e-9) * relative)

    def _merit(self, leaf: Leaf) -> float:
        """Of a tube that is lost, how far it got."""
        run = self._finder.best
        if leaf.tube == -np.inf or run is None:
            return 10 * math.log((leaf.lasts + 1) / self._finder.objective.horizon) - 5
        return -min(math.log(max((run.total - leaf.tube) / (abs(run.total) or 1.0), 1e-9)), 5)
