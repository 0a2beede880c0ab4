"""Each fact holds at exact points, and with the solver's multipliers it gives what an affine form cannot."""

from fractions import Fraction

import pytest
from cases.random_hints import objective_of, solved_quadratic
from oracles.exact_formulas import evaluate, within
from oracles.exact_runs import Case

# With the gap that each may leave. Affine forms alone leave 0.3 to 1 on most.
REWARDS = {
    "x**2 - x/2": 0, "-x**2 + x/2": 0, "x*w + x**2 + w**2": 0, "abs(x) - x/2": 0, "x**2 - abs(x)": 0,
    "max(x, w) + x**2 + w**2": 0.01, "min(x, w) + x**2 + w**2": 0, "x**2 - sqrt(x + 1.5)": 0, "x**2 + x/(w + 3)": 0.02,
    "x**2 - exp(x)": 0.06, "x**2 - cos(x)": 0, "x**2 + x**3/8": 0.12, "x**2 + (x + 2)**1.5/4": 0.02,
    "(x < 0.25) + x**2": 0, "(x <= 0.25) - x": 0, "x**2 + (2*x if x > w else w)": 0,
}  # fmt: skip
GRID = [Fraction(i, 12) for i in range(-12, 13)]


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_facts_are_true_and_tight(reward, side):
    table = {
        "horizon": 1,
        "reward": reward,
        "start": {"x": [-1, 1]},
        "disturbance": {"w": [-1, 1]},
        "next": {"x": "x"},
    }
    objective = objective_of(Case(table).load(), side)
    bound = solved_quadratic(objective).prove(objective).bound
    formula = reward if side == "lower" else f"-({reward})"
    values = [evaluate(formula, {"x": x, "w": w}) for x in GRID for w in (GRID if "w" in reward else [0])]
    assert all(within(bound, value, None) for value in values)
    if side == "lower":
        assert not all(within(bound + REWARDS[reward] + 0.02, value, None) for value in values)
