"""Runs under `[lipschitz]`: steering one into what the log allows, and proving that one function makes it.

A *point* is the states and then the actions, in the problem's order. An *outcome* is next − around.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from verified_bounds.arithmetic.compiled.jit import Floats, kernel, routine
from verified_bounds.arithmetic.lipschitz.envelope import L1, L2, LINF, grow_norm_up
from verified_bounds.arithmetic.lipschitz.kd_tree import START, STOP
from verified_bounds.arithmetic.rounding import (
    add_down,
    add_up,
    div_down,
    div_up,
    float_down,
    float_up,
    mul_down,
    sqrt_down,
    sqrt_up,
)
from verified_bounds.knowledge.lipschitz.pairs import Rule
from verified_bounds.knowledge.lipschitz.projection import Balls, Projection
from verified_bounds.knowledge.lipschitz.samples import LipschitzRows, lipschitz_rows
from verified_bounds.model.problem import Problem

_MOST_CUTS = 40  # for each state
_MOST_PAIRS = 200_000_000


def nearest_allowed(
    problem: Problem,
    point: ArrayLike,
    outcome: ArrayLike,
    earlier: Sequence[tuple[Floats, Floats]] = (),
    margin: float = 0.0,
) -> Floats:
    """The outcome nearest to this one that every row allows at the point, in plain floats.

    The run's `earlier` points and outcomes count as rows. With a `margin`, such as 1e-9, every row's
    allowance shrinks by that share, which leaves `fits_one_function` room for rounding.
    """
    rows, point, outcome = lipschitz_rows(problem), np.array(point, np.float64), np.array(outcome, np.float64)
    arrays, width, states = rows.envelope.arrays, len(rows.coordinates), len(rows.states)
    if not (np.isfinite(point).all() and np.isfinite(outcome).all()):
        return outcome
    groups = _groups_within(rows, point - 1e-12 * abs(point), point + 1e-12 * abs(point))
    rule = Rule(float(rows.rule.transition) * (1 - margin), arrays.slack * (1 - margin))
    past = [(z[:width], y) for z, y in earlier if np.array_equal(z[width:], point[width:])]
    balls = Balls(rows, rule, point[:width], groups[:1], past)
    weights = arrays.weights[:states]
    projection = Projection(outcome * weights)
    for _ in range(_MOST_CUTS * states):
        cut = balls.worst_cut(projection.nearest / weights)
        if cut is None or not projection.add(*cut):
            break
    return outcome + (projection.nearest - outcome * weights) / weights


def fits_one_function(
    problem: Problem, z_low: ArrayLike, z_high: ArrayLike, y_low: ArrayLike, y_high: ArrayLike
) -> bool:
    """Whether one function g, with admissible noise, surely makes both the log and a run. Rows are its steps.

    This takes on trust, as every bound does, that some such function made the log. Agreement in pairs is then
    enough wherever a theorem extends a Lipschitz function from finitely many points:

    - One state, or linf: each coordinate by itself (McShane), and so also with noise on both sides.
    - l1 with two states, which is linf turned by 45°; l2 where only states have a distance (Kirszbraun).
      Here the run is given no noise, and must agree with each row whatever its noise was.
    """
    rows = lipschitz_rows(problem)
    arrays, rule, states, width = rows.envelope.arrays, rows.rule, len(rows.states), len(rows.coordinates)
    low, high = (np.array(end, np.float64).reshape(-1, states + len(rows.actions)) for end in (z_low, z_high))
    faces = np.empty((len(low), 2 * states))
    faces[:, 0::2], faces[:, 1::2] = -np.reshape(y_low, (-1, states)), np.reshape(y_high, (-1, states))
    if not len(low):
        return True
    by_coordinate = states == 1 or arrays.norm == LINF
    extends = by_coordinate or (states == 2 if arrays.norm == L1 else width == states)
    finite = all(np.isfinite(array).all() for array in (low, high, faces))
    if not (extends and finite) or len(low) * (len(low) + len(arrays.low)) > _MOST_PAIRS:
        return False

    noise = [rule.noise[state] for state in rows.states]
    to_log = np.array([float_down(2 * bound if by_coordinate else -bound) for bound in noise])
    to_run = to_log if by_coordinate else np.zeros(states)
    units = np.array(
        [(float_down(rule.scale[name]), float_up(rule.scale[name])) for name in rows.coordinates]
    )
    metric = (arrays.norm, float_down(rule.transition), units)
    for step in range(len(low)):
        own = low[step], high[step], faces[step]
        same = ((low[:step, width:] <= high[step, width:]) & (low[step, width:] <= high[:step, width:])).all(
            axis=1
        )
        others = [(low[:step][same], high[:step][same], faces[:step][same], to_run)]
        for group in _groups_within(rows, low[step], high[step]):
            span = slice(arrays.tree.links[group, START], arrays.tree.links[group, STOP])
            others.append((arrays.low[span], arrays.high[span], arrays.faces[span], to_log))
        if not all(_agrees(*own, *other, *metric) for other in others):
            return False
    return True


def _groups_within(rows: LipschitzRows, low: Floats, high: Floats) -> list[int]:
    """The groups whose action may be that of a point between these ends."""
    if not rows.grouped:
        return list(range(rows.envelope.arrays.groups))
    (least, most), states = rows.action_ends, len(rows.states)
    return np.flatnonzero(((least <= high[states:]) & (low[states:] <= most)).all(axis=1)).tolist()


@kernel
def _agrees(
    low: Floats,
    high: Floats,
    faces: Floats,
    lows: Floats,
    highs: Floats,
    others: Floats,
    slack: Floats,
    norm: int,
    constant: float,
    units: Floats,
) -> bool:
    """Whether the outcomes' greatest difference, less `slack`, is within what the least distance allows."""
    states = len(slack)
    outcome_norm = norm if states > 1 else LINF  # a lone number needs no square root, and so stays exact
    for row in range(len(lows)):
        spread = 0.0
        for i in range(states):
            gap = max(
                add_up(faces[2 * i + 1], others[row, 2 * i]), add_up(faces[2 * i], others[row, 2 * i + 1])
            )
            spread = grow_norm_up(outcome_norm, spread, div_up(max(add_up(gap, -slack[i]), 0.0), units[i, 0]))
        if outcome_norm == L2:
            spread = sqrt_up(spread)
        distance, start, stop = 0.0, 0, states
        while start < stop:
            distance = add_down(
                distance, _least_distance(low, high, lows[row], highs[row], start, stop, norm, units)
            )
            start, stop = stop, len(units)
        if not spread <= mul_down(constant, distance):
            return False
    return True


@routine
def _least_distance(
    low: Floats,
    high: Floats,
    other_low: Floats,
    other_high: Floats,
    start: int,
    stop: int,
    norm: int,
    units: Floats,
) -> float:
    squared, total = norm == L2 and stop - start > 1, 0.0
    for j in range(start, stop):
        gap = max(add_down(low[j], -other_high[j]), add_down(other_low[j], -high[j]))
        apart = div_down(max(gap, 0.0), units[j, 1])
        if squared:
            apart = mul_down(apart, apart)
        total = max(total, apart) if norm == LINF else add_down(total, apart)
    return sqrt_down(total) if squared else total
