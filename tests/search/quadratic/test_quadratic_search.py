"""Quadratic value functions, from the problem to a checked certificate."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from cases.random_hints import objective_of
from drivers.audited import assert_both_accept, description_of
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.search.quadratic.leaf_solver import LeafSolver, Wanted
from verified_bounds.search.quadratic.operations import first_hints
from verified_bounds.search.quadratic.rounding import round_to_runs
from verified_bounds.search.runs.worst_run import RunFinder


def springs(horizon, reward="-(p**2 + q**2)", push="w"):
    return vb.Problem(
        horizon=horizon,
        start={"p": (-0.5, 0.5), "q": (-0.25, 0.5), "u": 0, "v": 0},
        disturbance={"w": (-1, 1)},
        next={"p": "p + u/2", "q": "q + v/2", "u": "u/2 + (q - 2*p)/4", "v": f"v/2 + (p - q + {push})/4"},
        reward=reward,
    )


def worst_of_springs(horizon, cost):
    """The cost is convex, so some corner is the worst."""
    totals, half = [], Fraction(1, 2)
    for p, q, *pushes in product((-half, half), (-half / 2, half), *[(-1, 1)] * (horizon - 2)):
        u = v = total = 0
        for w in [*pushes, 0, 0]:
            total -= cost(p, q)
            p, q, u, v = p + u * half, q + v * half, u * half + (q - 2 * p) / 4, v * half + (p - q + w) / 4
        totals.append(total)
    return min(totals)


@pytest.mark.parametrize(
    ("reward", "cost"),
    [("-(p**2 + q**2)", lambda p, q: p * p + q * q), ("-abs(p) - abs(q)", lambda p, q: abs(p) + abs(q))],
)
def test_it_closes_the_gap_that_tubes_leave(reward, cost, tmp_path):
    worst, result = worst_of_springs(9, cost), certified(springs(9, reward), side="lower", method="quadratic")
    assert result.lower <= worst
    assert result.lower > 1.011 * worst
    assert result.worst["return"] == pytest.approx(float(worst))
    result.save(tmp_path / "proof.vbc")
    assert_both_accept(tmp_path / "proof.vbc")


def test_it_is_chosen_by_default_and_resumes(tmp_path):
    problem = springs(30, push="clip(w - v, -1, 1)")
    result = certified(problem, side="lower", gap=0.05)
    assert result.method == ["quadratic"] and result.stopped == "gap"
    result.save(tmp_path / "proof.vbc")
    resumed = vb.certify(problem, side="lower", gap=0.05, resume=tmp_path / "proof.vbc")
    assert resumed.lower >= result.lower


def test_a_relaxed_run_rounds_to_the_worst_one():
    objective = objective_of(springs(9))
    finder, start = RunFinder(objective), objective.start
    solver = LeafSolver(objective, first_hints(objective, 20, ()))
    leaf = solver.solve(start.low, start.high, Wanted(np.inf, 1e-4, relaxed=True))
    finder.polish = lambda rival=None: None
    round_to_runs(finder, start.low, start.high, *leaf.relaxed)
    assert finder.best.total == pytest.approx(float(worst_of_springs(9, lambda p, q: p * p + q * q)))


def test_where_splitting_cannot_help_it_stops_and_says_why():
    turning = {"x": "0.6*x - 0.7*y + w", "y": "0.7*x + 0.6*y", "a": "0.9*a - 0.3*b + w", "b": "0.3*a + 0.9*b"}
    start = {"x": (0, 0.01), "y": 0, "a": 0, "b": 0}
    reward = "-(x**2 + y**2 + (a**2 + b**2)/2)"
    problem = vb.Problem(horizon=30, start=start, disturbance={"w": (-1, 1)}, next=turning, reward=reward)
    result = vb.certify(problem, side="lower", gap=0.001)
    (note,) = result.notes
    assert result.stopped == "stalled"
    assert "Even from a single start" in note and "a reward that is not linear" in note
    assert "--time-limit" not in note


def outbreak(horizon):
    """Distancing that rises with the patients in hospital holds back growth that a tube cannot."""
    return vb.Problem(
        horizon=horizon,
        start={"exposed": 180, "ill": 240, "patients": 20, "bias": (0, 0.01)},
        disturbance={"mixing": (0.9, 1.1), "report": (-2, 2)},
        policy={"distancing": "clip(0.03*(patients + report + bias - 12), 0, 0.6)"},
        next={
            "exposed": "exposed + 0.33*mixing*(1 - distancing)*ill - exposed/3",
            "ill": "ill + exposed/3 - ill/5",
            "patients": "patients + 0.03*ill/5 - patients/8",
            "bias": "bias",
        },
        reward="-patients",
    )


def test_it_watches_values_where_a_saturation_makes_tubes_blow_up(tmp_path):
    problem, path = outbreak(70), tmp_path / "proof.vbc"
    result = certified(problem, side="lower", gap=0.15, method="quadratic")
    assert result.stopped == "gap"
    result.save(path)
    assert_both_accept(path)
    (proof,) = description_of(path)["claims"][0]["proofs"]
    assert proof["watched"]
    assert vb.certify(problem, side="lower", gap=0.15, resume=path).lower >= result.lower
