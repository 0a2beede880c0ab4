"""Finds the multipliers for one box of starts, and reads advice off the relaxed run that they answer."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import Lineariser, Multipliers, QuadraticHints, bound_from
from verified_bounds.search.quadratic.interior import iterates
from verified_bounds.search.quadratic.relaxation import Relaxation


class Leaf(NamedTuple):
    bound: float
    tube: float  # the bound without multipliers
    multipliers: Multipliers | None = None
    hedges: Floats | None = None  # by side: what the relaxation gains by starting at both of its ends at once
    relaxed: tuple[Floats, Floats] | None = None  # the moments and the moves, by step, if they were asked for


class Wanted(NamedTuple):
    target: float  # any bound that reaches it will do
    precision: float
    worst_tube: float = -np.inf  # with a tube no better than this, the box is not worth solving
    relaxed: bool = False


class LeafSolver:
    def __init__(self, objective: Objective, hints: QuadraticHints) -> None:
        self._objective, self._linearise = objective, Lineariser(objective, hints)

    def tube(self, low: Floats, high: Floats, multipliers: Multipliers | None = None) -> Leaf:
        steps = self._linearise(low, high)
        return Leaf(bound_from(steps, multipliers, self._objective.watch), steps.lowest, multipliers)

    def solve(self, low: Floats, high: Floats, wanted: Wanted) -> Leaf:
        objective, steps, found = self._objective, self._linearise(low, high), None
        objective.watch.charge(3e-4)
        if not len(steps.rows) or not wanted.worst_tube < steps.lowest < wanted.target:
            return Leaf(steps.lowest, steps.lowest)
        with np.errstate(all="ignore"):
            relaxation = Relaxation(steps, len(low) + len(objective.noise.low))
            if 3 * relaxation.bytes > objective.watch.room:
                return Leaf(steps.lowest, steps.lowest)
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
                return Leaf(steps.lowest, steps.lowest)
            multipliers = relaxation.multipliers(found.unknowns, objective.horizon)
            # The symbol of a state that is a point is 0, so its multiplier could only cost.
            is_point = ~steps.rows[:-1, : len(low)].any(axis=2) & (steps.errors[:-1, : len(low)] == 0)
            multipliers[: len(steps.rows), : len(low)][np.vstack([low == high, is_point])] = 0.0
            means = found.moments[0, 0, 1 : len(low) + 1] / found.moments[0, 0, 0]
            hedges = np.nan_to_num(multipliers[0, : len(low)] * np.maximum(1 - means**2, 0.0))
        bound = bound_from(steps, multipliers, objective.watch)
        relaxed = (found.moments, relaxation.moves) if wanted.relaxed else None
        return Leaf(bound, steps.lowest, multipliers if bound > steps.lowest else None, hedges, relaxed)
