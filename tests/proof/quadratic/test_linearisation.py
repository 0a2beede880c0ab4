"""Steps whose rows, or whose end, a backup could easily get wrong."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from cases.random_hints import objective_of
from oracles.exact_runs import Case

from verified_bounds.arithmetic.ops import Op
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.quadratic.facts import Operation
from verified_bounds.proof.quadratic.hints import QuadraticHints

PLAIN = QuadraticHints(Partition.whole(), 20, (), (), ())


def bound_of(objective, hints=PLAIN, multipliers=0.0):
    table = np.full((objective.horizon, hints.width(objective)), multipliers, np.float32)
    return replace(hints, multipliers={0: table}).prove(objective).bound


def staying(reward, start=(-1, 1), **more):
    table = {"horizon": 1, "reward": reward, "start": {"x": list(start)}, "next": {"x": "x"}}
    return objective_of(Case(table | more).load())


def test_a_state_too_narrow_for_its_tracer_still_counts():
    assert -1.001 < bound_of(staying("1e270*x", ("-1e-270", "1e-270"))) <= -1


def test_a_run_that_may_end_early_is_not_paid_to_the_horizon():
    assert 0.999 < bound_of(staying("1", horizon=3, terminal="x > 0")) <= 1


def test_a_state_that_is_no_condition_chooses_nothing():
    """Taken for a condition, x in [¼, ½] would give the false fact x·(3 − 2) − (r − 2) = 0, with r = 3."""
    objective = staying("x + 2 + x**2*3", (0.25, 0.5))
    graph, names = objective.system.graph, objective.step.names
    operands = (graph.variable("x"), graph.constant(3), graph.constant(2))
    hints = replace(PLAIN, operations=(Operation(Op.SELECT, tuple(names[node] for node in operands)),))
    for weight in (-1.0, 1.0):
        assert 2.4 < bound_of(objective, hints, [0.0, weight]) <= Fraction(39, 16)
