"""What a floor under the later rewards does to the bounds on the prefix."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import ClassVar, Protocol, Self

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.rounding import INF, LARGEST, float_down
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.step.hints import StepHints


class Tail(Protocol):
    """Hints for the steady system. Each method takes the claim's own objective."""

    kind: ClassVar[str]

    @property
    def step(self) -> StepHints: ...

    def floor(self, objective: Objective) -> float:
        """Under the signed reward at every step from the horizon on."""

    def to_data(self) -> Stored: ...

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective, step: StepHints) -> Self: ...


def steady(objective: Objective, steps: int, hints: StepHints | None) -> Objective:
    """One on which so many steps can be taken, none of them the last."""
    system = replace(objective.steady_system(), horizon=steps + 1, discount=Fraction(1))
    return Objective(objective.problem, system, objective.sign, objective.watch, hints)


def without_ends(ends: Floats) -> Floats:
    """A file holds only finite numbers."""
    return np.where(np.abs(ends) == LARGEST, np.copysign(INF, ends), ends)


def is_least(objective: Objective) -> bool:
    """Whether the objective is the least of its rewards, which a later one can only lower."""
    return objective.problem.combine == ("min" if objective.sign > 0 else "max")


def needs_tail(objective: Objective) -> bool:
    return objective.problem.endless and (objective.problem.combine == "sum" or is_least(objective))


def later_sum(objective: Objective, floor: float) -> float:
    """A floor under what the tail adds to a sum."""
    problem = objective.problem
    floor = floor if problem.graph.value(problem.terminal) == 0 and floor < INF else min(floor, 0.0)
    if floor == -INF:
        return floor
    weight = Fraction(objective.weights[-1, int(floor < 0)]) * problem.discount
    return float_down(Fraction(floor) * weight / (1 - problem.discount))


def with_tail(objective: Objective, prefix: StartBounds, floor: float) -> StartBounds:
    if not needs_tail(objective):
        return prefix
    values, is_finite = prefix.values.copy(), np.isfinite(prefix.values)
    if is_least(objective):
        values[is_finite] = np.minimum(values[is_finite], floor)
    elif (later := later_sum(objective, floor)) > -INF:
        values[is_finite] = (Interval(values[is_finite]) + later).low
    else:
        values[is_finite] = -INF
    return StartBounds(prefix.start, prefix.partition, values)


def most_added(objective: Objective, opposite_floor: float) -> float:
    """How far the tail may raise one run's objective, given a floor for the other side."""
    if not objective.problem.endless or is_least(objective):
        return 0.0
    return -later_sum(objective, opposite_floor) if objective.problem.combine == "sum" else math.inf
