"""Finds the multipliers for one box of starts, and reads advice off the relaxed run that they answer."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import Lineariser, Multipliers, QuadraticHints
from verified_bounds.proof.quadratic.linearisation import Linearised
from verified_bounds.proof.quadratic.planes import Planes
from verified_bounds.search.quadratic.interior import iterates
from verified_bounds.search.quadratic.plane_solver import EFFORTS, advised, written
from verified_bounds.search.quadratic.relaxation import Relaxation


class Leaf(NamedTuple):
    bound: float
    tube: float  # the bound without multipliers
    multipliers: Multipliers | None = None
    hedges: Floats | None = None  # by side: what the relaxation gains by starting at both of its ends at once
    relaxed: tuple[Floats, Floats] | None = None  # the moments and the moves, by step, if they were asked for
    planes: Planes | None = None
    effort: int = 0  # that found them
    lasts: int = 0  # the steps that a watched tube took

    @property
    def bytes(self) -> int:
        return (0 if self.multipliers is None else self.multipliers.nbytes) + (
            0 if self.planes is None else 8 * (len(self.planes.numbers) + len(self.planes.limits))
        )


class Wanted(NamedTuple):
    target: float  # any bound that reaches it will do
    precision: float
    worst_tube: float = -np.inf  # with a tube no better than this, the box is not worth solving
    relaxed: bool = False


class LeafSolver:
    def __init__(self, objective: Objective, hints: QuadraticHints, effort: int = 0) -> None:
        self._objective, self.hints, self.effort = objective, hints, effort
        self._linearise = Lineariser(objective, hints)

    def proved(
        self, low: Floats, high: Floats, multipliers: Multipliers | None, planes: Planes | None
    ) -> Leaf:
        steps = self._linearise(low, high, planes)
        return Leaf(self._linearise.bound(steps, multipliers), steps.lowest, multipliers, planes=planes)

    def solve(self, low: Floats, high: Floats, wanted: Wanted) -> Leaf:
        objective = self._objective
        planes = advised(objective, self.hints, EFFORTS[self.effort]) if self.hints.watched else None
        steps = self._linearise(low, high, planes)
        planes, lasts = written(planes, objective) if planes else (None, 0)
        leaf = self._with_multipliers(steps, low, high, wanted)
        return leaf._replace(planes=planes if leaf.bound > -np.inf else None, effort=self.effort, lasts=lasts)

    def _with_multipliers(self, steps: Linearised, low: Floats, high: Floats, wanted: Wanted) -> Leaf:
        objective, found = self._objective, None
        objective.watch.charge(3e-4)
        unsolved = Leaf(self._linearise.bound(steps, None), steps.lowest)
        # An extreme reward is no sum, and its range is all that there is to find.
        is_sum = objective.problem.combine == "sum"
        if not (is_sum and len(steps.rows)) or not wanted.worst_tube < steps.lowest < wanted.target:
            return unsolved
        with np.errstate(all="ignore"):
            relaxation = Relaxation(steps, len(low) + len(objective.noise.low))
            if 3 * relaxation.bytes > objective.watch.room:
                return unsolved
            for found in iterates(relaxation.programme, objective.watch):
                proved, limit = relaxation.value(found.proved), relaxation.value(found.limit)
                # A box that will have to be split needs only a rough bound.
                needed = (
                    wanted.precision
                    if wanted.relaxed
                    else max(wanted.precision, 0.2 * (wanted.target - limit))
                )
                if limit - proved < needed or proved > wanted.target + 0.1 * wanted.precision:
                    break
            if found is None:
                return unsolved
            multipliers = relaxation.multipliers(found.unknowns, objective.horizon)
            # The symbol of a state that is a point is 0, so its multiplier could only cost.
            is_point = ~steps.rows[:-1, : len(low)].any(axis=2) & (steps.errors[:-1, : len(low)] == 0)
            multipliers[: len(steps.rows), : len(low)][np.vstack([low == high, is_point])] = 0.0
            means = found.moments[0, 0, 1 : len(low) + 1] / found.moments[0, 0, 0]
            hedges = np.nan_to_num(multipliers[0, : len(low)] * np.maximum(1 - means**2, 0.0))
        bound = self._linearise.bound(steps, multipliers)
        relaxed = (found.moments, relaxation.moves) if wanted.relaxed else None
        return Leaf(bound, steps.lowest, multipliers if bound > unsolved.bound else None, hedges, relaxed)
