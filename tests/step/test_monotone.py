"""Monotone ranges hold every value, and are exact where a formula is monotone."""

import itertools
from dataclasses import replace
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of, solved_quadratic, state_at
from cases.random_problems import any_cases, cases, examples, randoms
from drivers.monotone import monotone_ranges
from hypothesis import given
from oracles.exact_formulas import add, ends, evaluate, multiply, within

from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.claims.lowering.excursions import BUDGET
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.fields import Fields
from verified_bounds.proof.tubes.propagation import plain_tube

CASCADE = """
horizon = 40
reward = "lower"
start = {upper = [0.125, 1], lower = [0.125, 1]}
disturbance = {feed = [0, 0.0625]}
[next]
upper = "upper + feed - 0.25*upper**2"
lower = "lower + 0.25*upper**2 - 0.25*lower**2"
"""


def ends_of(formula):
    text = (
        f'horizon = 1\nreward = "{formula}"\nstart = {{x = [0, 2], y = [1, 2]}}\nnext = {{x = "x", y = "y"}}'
    )
    objective = objective_of(problem_of(text))
    return monotone_ranges(objective, objective.start.low, objective.start.high).ends[-1].tolist()


@pytest.mark.parametrize(
    ("formula", "truth", "expected"),
    [
        ("x - x*x/8 - y", lambda x, y: x - x * x / 8 - y, [-2, 0.5]),
        ("x - min(x/2, y)", lambda x, y: x - min(x / 2, y), [0, 1]),
        ("y/(y + 2) - x", lambda x, y: y / (y + 2) - x, [-5 / 3, 0.5]),
        # With a slope in [−2, 2], the centre is 1 and the loss 2.
        ("2*x - x*x", lambda x, y: 2 * x - x * x, [-1, 3]),
        ("min(x, 2 - x)", lambda x, y: min(x, 2 - x), [0, 2]),
        # A variable that meets a jump keeps its range, and the others are still fixed.
        ("(x if x < 1 else x - 2) + y - y/2", lambda x, y: (x if x < 1 else x - 2) + y / 2, [-1.5, 3]),
        ("x/2 - floor(x) + y - y/2", lambda x, y: x / 2 - x // 1 + y / 2, [-1.5, 2]),
        # The sum rises with x, but the room below it grows faster.
        ("slack(y, 2*x) + x", lambda x, y: y - 2 * x + x, [-3, 8]),
    ],
)
def test_the_ends_of_a_formula(formula, truth, expected):
    low, high = ends_of(formula)
    for i, j in itertools.product(range(17), range(9)):
        assert low <= truth(Fraction(i, 8), 1 + Fraction(j, 8)) <= high
    assert [low, high] == pytest.approx(expected, abs=1e-14)


def test_an_operation_that_may_be_undefined_is_any_number():
    assert ends_of("sqrt(x - 1) + y") == [-np.inf, np.inf]
    assert ends_of("clip(sqrt(x - 1), 0, 1) + y - y/2") == [0.5, 2]


def test_an_operation_that_may_be_undefined_still_moves_with_its_operand():
    """It is −1 at x = 1. Fixing x at 2, as if only −x moved, would give 2."""
    assert ends_of("4*clip(sqrt(x - 1), 0, 1) - x") == [-2, 4]


def around(value):
    least, most = map(Fraction, ends(value))
    return float_down(least), float_up(most)


def returns_so_far(case, run):
    """Before each step, and after the last. A least or greatest reward is paid at the end."""
    discount = 0 if "return" in case.table else evaluate(case.table.get("discount", 1), {})
    paid = [multiply(discount**k if discount else 0, reward) for k, reward in enumerate(run.rewards)]
    return [*(reduce(add, paid[:step], 0) for step in range(len(paid))), run.total]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@examples(150)
@given(any_cases() | cases(likely=True), randoms())
def test_a_run_from_any_box_lies_in_its_ranges(case, rng):
    """The run is mostly at a corner, where the ranges have no slack. The box need not be whole, or in any domain."""
    excursions = rng.randint(0, 2) if any("alpha" in e for e in case.table.get("expert", ())) else None
    objective = objective_of(case.load(), rng.choice(["lower", "upper"]), excursions)
    for run in case.runs(rng, 6, excursions or 0):
        totals = [multiply(objective.sign, total) for total in returns_so_far(case, run)]
        for step in range(len(run.steps)):
            box = np.array([around(x) for x in state_at(objective, case, run, step)])
            for side in box:
                for end in rng.choice([[], [0], [1], [0], [1], [0, 1]]):
                    side[end] += (2 * end - 1) * rng.choice([1e-9, 0.01, 0.1, 0.5, 1, 3, 1e200, np.inf])
            *states, total = monotone_ranges(objective, *box.T, step, around(totals[step])).ends.tolist()
            assert within(total[0], totals[step + 1], total[1])
            reached = zip(objective.system.states, state_at(objective, case, run, step + 1), strict=True)
            for (state, value), (low, high) in zip(reached, states, strict=True):
                assert state.name == BUDGET or within(low, value, high)


def extreme_run(level, feed, rounded):
    """The return of a run of the cascade, with its states rounded one way to keep them short."""
    upper, lower, total = level, level, 0
    for _ in range(40):
        total, following = total + lower, (upper + feed - upper**2 / 4, lower + (upper**2 - lower**2) / 4)
        upper, lower = (Fraction(rounded(value * 2**200), 2**200) for value in following)
    return total


@pytest.mark.parametrize("kind", ["tubes", "quadratic"])
def test_a_cooperative_system_is_bounded_by_its_extreme_runs(kind):
    least = extreme_run(Fraction(1, 8), 0, Fraction.__floor__)
    most = extreme_run(Fraction(1), Fraction(1, 16), Fraction.__ceil__)
    for side, truth in (("lower", least), ("upper", -most)):
        objective = objective_of(problem_of(CASCADE), side)
        hints = plain_tube(8, 1) if kind == "tubes" else solved_quadratic(objective, monotone=True)
        bound = replace(hints, monotone=True).prove(objective).bound
        assert bound <= truth
        assert bound == pytest.approx(float(truth), rel=1e-12)
    assert plain_tube(8, 1).prove(objective_of(problem_of(CASCADE))).bound < least - 1


@pytest.mark.parametrize("kind", ["tubes", "quadratic"])
def test_the_hints_are_stored_only_when_set_and_are_checked(kind):
    objective = objective_of(problem_of(CASCADE.replace("40", "2")))
    hints = plain_tube(8, 1) if kind == "tubes" else solved_quadratic(objective)
    assert not hints.to_data()[0].keys() & {"monotone", "overhang"}
    data, arrays = replace(hints, monotone=True, overhang=1.5).to_data()
    read = hints.from_data(Fields(data, arrays), objective)
    assert (read.monotone, read.overhang) == (True, 1.5)
    for damage in ({"monotone": 1}, {"overhang": -1}, {"overhang": float("nan")}, {"overhang": None}):
        with pytest.raises(UnreadableCertificate):
            hints.from_data(Fields(data | damage, arrays), objective)
