"""What the scheduler needs from a way of finding hints."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.search.runs.worst_run import RunFinder

FEW_STATES = 3  # that cells can cut finely
_NEAR = 0.15  # of the gap that no splitting closes


def is_noisy(objective: Objective) -> bool:
    return bool((objective.noise.inner_low < objective.noise.inner_high).any())


@dataclass(frozen=True)
class Aim:
    """Where the bound has to get to."""

    target: float  # +∞ if no run is known
    everywhere: bool  # true: only the least bound matters. False: every part of the start region counts
    known: StartBounds | None  # the best that any strategy has proved, where there is a threshold
    proved: float = -np.inf  # the best bound so far

    def below(self, ceiling: float, total: float) -> "Aim":
        """Where even a single start falls short, close to its bound is near enough. `total` is the worst run's."""
        if self.known is not None or not -np.inf < ceiling < self.target:
            return self
        tolerance = max(total - self.target, 0.0)
        return replace(self, target=ceiling - max(_NEAR * (total - ceiling), tolerance / 2))

    def shortfall(self, values: Floats, low: Floats, high: Floats, finder: RunFinder | None = None) -> Floats:
        """How far the bounds on these boxes of starts must rise. A finder spots those that never could."""
        if self.known is not None and not self.everywhere:
            values = np.maximum(values, self.known.partition.least_over(self.known.values, low, high))
        target = self.target
        if target == np.inf:
            least = values.min()
            target = least + 0.05 * abs(least) + 1e-9 if np.isfinite(least) else -LARGEST
        shortfall = np.maximum(target - values, 0.0)
        if finder is not None and finder.best and finder.best.total < target and not self.everywhere:
            short = np.flatnonzero((shortfall > 0) & np.isfinite(values))
            shortfall[short[finder.fails_throughout(low[short], high[short], values[short], target)]] = 0.0
        return shortfall


@dataclass(frozen=True)
class Proof:
    hints: Hints
    start_bounds: StartBounds


class Strategy(Protocol):
    """One whose first round is slow for long horizons says so in an attribute `seconds_per_step`.

    One that splits the start region may have a `ceiling`: its bound from a single start. One that has
    found every start's own worst return sets `is_exact`.
    """

    def advance(self, aim: Aim) -> Proof | None:
        """Do about as much work again as so far. None once nothing more can be done."""


@runtime_checkable
class Resumable(Protocol):
    def resume(self, hints: Hints) -> Proof | None:
        """Prove saved hints and carry on from them. None if they are of another kind."""
