"""Bounds a formula from below by passing coefficients back through planes that lie under its atoms.

This is weak duality, with the multipliers as hints: a solver's own values play no part.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction

import numpy as np
from flint import arb, ctx

from verified_bounds.arithmetic.rounding import INF, float_down
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.regions.atoms import Atom, Between, Carried, Linear, Rule, Stage, stages_of
from verified_bounds.proof.regions.closed_loop import ClosedLoop
from verified_bounds.proof.regions.floors import Multipliers, Region
from verified_bounds.proof.regions.quadratic import completed_squares
from verified_bounds.proof.regions.shapes import Real, plane_under, real

_VAST = 1100  # binary exponents past those of doubles


def enough_precision(objective: Objective) -> AbstractContextManager[None]:
    """Rounding errors may grow by a few bits with each step that coefficients pass through."""
    return ctx.workprec(320 + 4 * min(objective.horizon, 1000))


def weight_of(objective: Objective, step: int) -> Real:
    return objective.sign * real(objective.problem.discount) ** step


def stages_over(loop: ClosedLoop, regions: Sequence[Region]) -> list[Stage]:
    """One for each region, and one more for a final reward."""
    low, high = [region.low for region in regions], [region.high for region in regions]
    if loop.final is not None:
        low, high = [*low, np.full(len(low[0]), -INF)], [*high, np.full(len(low[0]), INF)]
    return stages_of(loop, range(len(low)), np.array(low), np.array(high))


def root_of(stage: Stage) -> int:
    final = stage.loop.final
    return final if final is not None and stage.step == stage.loop.objective.horizon else stage.loop.reward


def source_of(stage: Stage, name: str) -> int | str | None:
    """What a state or parameter was at the step before: a node, the same parameter, or nothing known."""
    if stage.step == 0:
        return None
    is_parameter = any(parameter.name == name for parameter in stage.loop.problem.parameters)
    return name if is_parameter else stage.loop.next.get(name)


def whole_return(stages: Sequence[Stage], regions: Sequence[Region], multipliers: Multipliers) -> float:
    objective = stages[0].loop.objective
    places = {state.name: i for i, state in enumerate(objective.system.states)}
    total = arb(0)
    passed: dict[int | str, Real] = {}
    for stage in reversed(stages):
        objective.watch.check()
        part, left = _sweep(stage, passed, multipliers)
        total, passed = total + part, {}
        for name, coefficient in left.items():
            if (source := source_of(stage, name)) is not None:
                passed[source] = coefficient
            elif stage.step < len(regions):
                region = regions[stage.step]
                total += _charge(coefficient, region.low[places[name]], region.high[places[name]])
            else:
                total += _charge(coefficient, -INF, INF)
    return _rounded_down(total)


def step_reward(stage: Stage, region: Region, multipliers: Multipliers) -> float:
    total, left = _sweep(stage, {}, multipliers)
    slopes = [left.get(state.name, arb(0)) for state in stage.loop.objective.system.states]
    ball = region.ball
    if ball is None:
        return _rounded_down(total + sum(map(_charge, slopes, region.low, region.high)))
    sizes = [abs(slope * real(unit)).upper() for slope, unit in zip(slopes, ball.metric.scale, strict=True)]
    if ball.metric.norm == "l2":
        dual = sum((size * size for size in sizes), arb(0)).upper().sqrt()
    else:
        dual = max(sizes) if ball.metric.norm == "l1" else sum(sizes)
    return _rounded_down(
        total + sum(map(_charge, slopes, ball.centre.low, ball.centre.high)) - dual * ball.radius
    )


def _sweep(
    stage: Stage, passed: Mapping[int | str, Real], multipliers: Multipliers
) -> tuple[Real, dict[str, Real]]:
    """The step's weighted reward plus Σ passed·node is at least the total plus Σ left·variable."""
    coefficients: dict[int, Real] = defaultdict(
        arb, {key: c for key, c in passed.items() if isinstance(key, int)}
    )
    left: dict[str, Real] = defaultdict(arb, {key: c for key, c in passed.items() if isinstance(key, str)})
    coefficients[root_of(stage)] += weight_of(stage.loop.objective, stage.step)
    total = arb(0)
    for node in range(max(coefficients), -1, -1):
        coefficient = coefficients.get(node)
        if coefficient is None or coefficient.is_zero():
            continue
        rule, hinted = stage.rule(node), multipliers.get((stage.step, node))
        if hinted and isinstance(rule, Linear):
            rule = completed_squares(stage, node) or rule
        if isinstance(rule, Carried):
            left[rule.name] += coefficient
        elif line := _line(rule, coefficient, hinted):
            total += coefficient * line.constant
            for child, weight in line.terms:
                coefficients[child] += coefficient * weight
        else:
            total += _charge(coefficient, stage.low[node], stage.high[node])
    return total, left


def _line(rule: Rule, coefficient: Real, hinted: Mapping[int, float] | None) -> Linear | None:
    """A linear function that, times the coefficient, is at most the node times it."""
    if isinstance(rule, Linear):
        return rule
    if isinstance(rule, Between) and (coefficient > 0 or coefficient < 0):
        return Linear([(rule.low if coefficient > 0 else rule.high, arb(1))])
    if not (isinstance(rule, Atom) and hinted and coefficient * rule.factor > 0):
        return None
    plane = plane_under(rule.shape, rule.exponent, [hinted.get(i, 0.0) for i in range(len(rule.arguments))])
    if plane is None:
        return None
    scaled = list(zip([rule.factor * slope for slope in plane[0]], rule.arguments, strict=True))
    return Linear(
        [(node, slope * weight) for slope, argument in scaled for node, weight in argument.terms],
        sum(slope * argument.constant for slope, argument in scaled) - rule.factor * plane[1],
    )


def _charge(coefficient: Real, low: float, high: float) -> Real:
    if coefficient.is_zero():
        return coefficient
    at_low, at_high = coefficient * float(low), coefficient * float(high)
    return at_low if coefficient > 0 else at_high if coefficient < 0 else at_low.min(at_high)


def _rounded_down(total: Real) -> float:
    if not total.is_finite():
        return -INF
    mantissa, exponent = map(int, total.lower().man_exp())
    size = mantissa.bit_length() + exponent
    if abs(size) > _VAST:
        return (-INF if size > 0 else -5e-324) if mantissa < 0 else 0.0
    return float_down(mantissa * Fraction(2) ** exponent)
