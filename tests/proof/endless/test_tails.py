"""Endless bounds against closed forms and exact cycles. No anchor and no cells may prove anything false."""

import math
import os
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from cases.random_hints import objective_of
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.certificate.claim import combined
from verified_bounds.proof.endless.anchored_tubes import AnchoredTubes
from verified_bounds.proof.endless.anchors import Anchor
from verified_bounds.proof.endless.closed_cells import ClosedCells, timeless
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.cells.cell_search import first_levels
from verified_bounds.search.trees import grid

EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
SIDES = (("lower", 1), ("upper", -1))
TUBE = plain_tube(16, 4)


def endless(prefix=None, **stated):
    problem = vb.Problem(horizon="forever", **stated)
    return problem if prefix is None else replace(problem, horizon=prefix)


def closed_cells(objective, domain, count):
    loop, domain = timeless(objective, None), np.array(domain, float)
    partition = grid(*domain, loop.start.whole, np.broadcast_to(count, domain.shape[1]).copy())
    levels = np.tile(first_levels(loop), (len(partition), 1))
    return ClosedCells(loop.step.hints, SharedHints(domain, partition, levels))


def anchored(objective, anchors, entry, lap):
    return AnchoredTubes(timeless(objective, None).step.hints, TUBE, entry, lap, anchors)


def box_anchor(low, high):
    low, high = np.array(low, float), np.array(high, float)
    states = len(low)
    return Anchor(
        (low + high) / 2, np.zeros((states, 0)), (high - low) / 2, np.array([low, high]), np.eye(states)
    )


def bound_with(objective, tail):
    return combined(objective, [TUBE.prove(objective)], tail.floor(objective)).bound


@pytest.mark.parametrize("seed", range(24 * EFFORT))
def test_a_walk_on_a_finite_map_against_its_cycle(seed):
    rng, size = random.Random(seed), 7
    moves, pay = [rng.randrange(size) for _ in range(size)], [rng.randint(-9, 9) for _ in range(size)]
    stop, prefix = rng.choice([None, rng.randrange(size)]), rng.randint(1, 4)
    combine = rng.choice(["sum", "sum", "min", "max"])
    discount = Fraction(rng.randint(1, 9), 10) if combine == "sum" else 1
    problem = endless(
        prefix, start={"x": 0}, integer=["x"], next={"x": f"{moves}[x]"}, reward=f"{pay}[x]",
        terminal="0 > 1" if stop is None else f"x == {stop}", return_=combine, discount=discount,
    )  # fmt: skip
    path = [0]
    while path[-1] != stop and moves[path[-1]] not in path:
        path.append(moves[path[-1]])
    terms = [pay[x] * discount**k for k, x in enumerate(path)]
    truth = {"sum": sum, "min": min, "max": max}[combine](terms)
    if combine == "sum" and path[-1] != stop:
        entry = path.index(moves[path[-1]])
        truth = sum(terms[:entry]) + sum(terms[entry:]) / (1 - discount ** (len(path) - entry))
    for side, sign in SIDES:
        objective = objective_of(problem, side)
        points = [box_anchor([x - 1e-6], [x + 1e-6]) for x in range(size)]
        for tail in (
            closed_cells(objective, [[0], [size - 1]], size),
            anchored(objective, rng.sample(points, rng.randint(1, size)), prefix + seed % 3, 1 + seed % 4),
        ):
            bound = bound_with(objective, tail)
            assert bound <= sign * truth
            if isinstance(tail, ClosedCells):
                assert bound >= sign * truth - (
                    18 * discount**prefix / (1 - discount) if discount < 1 else 18
                )


def spiral(rng):
    """x and y turn about a point that the parameter p sets, and are pushed by w."""
    size, angle = rng.choice([0.5, 0.8, 0.95, 1.02]), rng.uniform(0, 3)
    a, b = (round(size * f(angle), 3) for f in (math.cos, math.sin))
    problem = endless(
        3, return_="min", reward="x", start={"x": [-0.1, 0.1], "y": 0}, parameter={"p": [-0.1, 0.1]},
        disturbance={"w": [-0.01, 0.01]}, next={"x": f"{a}*x - {b}*y + p + w", "y": f"{b}*x + {a}*y"},
    )  # fmt: skip
    turn = complex(a, b)
    powers = (turn ** np.arange(2000)).real
    reach = 0.1 * abs(powers[3:]) + 0.1 * abs(powers.cumsum()[2:-1]) + 0.01 * abs(powers).cumsum()[2:-1]
    return problem, 1 / (1 - turn), -reach.max()


def test_no_anchor_gives_a_floor_above_the_least_later_reward():
    finite = 0
    for seed in range(20 * EFFORT):
        rng = random.Random(seed)
        problem, rest, least = spiral(rng)
        objective = objective_of(problem)
        for _ in range(4):
            radius, reach = 10 ** rng.uniform(-2, 0), 0.1 * rng.choice([1.001, 1.001, 1.001, 0.5, -1.001])
            own = reach * np.array([[rest.real * rng.choice([1, 1, 0])], [rest.imag], [1]])
            others = radius * np.array([[1, 0, 0.3], [0, 1, 0.3], [0, 0, rng.choice([0, 0, 0, 0.1])]])
            wide = rng.choice([10, 10, radius])
            anchor = Anchor(
                np.array([rng.choice([0, 0, radius]), 0, 0.0]), np.hstack([own, others]),
                np.array([1e-3, 1e-3, 0]) * radius, np.array([[-wide, -wide, -0.1], [wide, wide, 0.1]]), np.eye(3),
            )  # fmt: skip
            floor = anchored(objective, [anchor], rng.choice([3, 4, 20]), rng.choice([1, 5, 30])).floor(
                objective
            )
            assert floor <= least + 1e-12
            finite += floor > -math.inf
    assert finite >= 5


def test_no_cells_give_a_floor_above_the_least_later_reward():
    finite = 0
    for seed in range(12 * EFFORT):
        rng = random.Random(seed)
        problem, _, least = spiral(rng)
        objective, wide = objective_of(problem), rng.choice([0.05, 0.15, 0.5, 1, 2])
        floor = closed_cells(objective, [[-wide, -wide, -0.1], [wide, wide, 0.1]], [16, 16, 2]).floor(
            objective
        )
        assert floor <= least + 1e-12
        finite += floor > -math.inf
    assert finite >= 1


@pytest.mark.parametrize(
    "stated",
    [
        {"next": {"x": "x + 1e-9"}},
        {"next": {"x": "x*(1 + 1e-15)"}},
        {"next": {"x": "x + p"}, "parameter": {"p": [0, 1e-30]}},
        {"period": 1, "rate": {"x": "1e-9*x"}},
    ],
)
def test_a_slow_drift_has_no_tail(stated):
    objective = objective_of(endless(2, return_="min", reward="-x", start={"x": [0.5, 0.6]}, **stated))
    count = len(objective.problem.variables)
    low, high = [0, 0][:count], [1, 2e-30][:count]
    assert closed_cells(objective, [low, high], 4).floor(objective) == -math.inf
    assert anchored(objective, [box_anchor(low, high)], 2, 3).floor(objective) == -math.inf


@pytest.mark.parametrize("failing", range(2, 9))
def test_the_prefix_and_the_tail_leave_no_step_out(failing):
    stated = {"start": {"n": 0}, "integer": ["n"], "next": {"n": "min(n + 1, 10)"}}
    for goal in (
        {"return_": "min", "reward": f"-1 if n == {failing} else 1"},
        {"requirement": f"always(abs(n - {failing}) >= 1)"},
        {"requirement": f"always(abs(n - {failing}) >= 1, 2)"},
        {"requirement": f"always(abs(n - {failing + 1}) >= 1)", "terminal": f"n == {failing}"},
        {"requirement": f"always(eventually(abs(n - {failing}) >= 2, 0, 2))"},
    ):
        objective = objective_of(endless(5, **stated, **goal), "lower")
        states = len(objective.start.low) - 1
        anchor = box_anchor([10 - 1e-6, *[-20] * (states - 1)], [10 + 1e-6, *[20] * (states - 1)])
        assert -1 - 1e-9 <= bound_with(objective, anchored(objective, [anchor], 14, 1)) <= -1
        domain = [[0, *[-20] * (states - 1)], [10, *[20] * (states - 1)]]
        assert bound_with(objective, closed_cells(objective, domain, [11, *[1] * (states - 1)])) <= -1


@pytest.mark.parametrize("reward", [1, -1])
def test_a_run_that_ends_just_after_the_prefix_is_not_paid_for_ever(reward):
    problem = endless(
        2, start={"n": 0}, integer=["n"], next={"n": "min(n + 1, 10)"}, reward=reward, discount=0.5, terminal="n == 2"
    )  # fmt: skip
    for side, sign in SIDES:
        objective = objective_of(problem, side)
        bound = bound_with(objective, closed_cells(objective, [[0], [10]], 11))
        assert sign * reward * 1.75 - 0.26 <= bound <= sign * reward * 1.75


def test_a_discounted_integral_against_its_closed_form():
    result = certified(
        endless(discount=0.5, period=1, start={"x": [1, 2]}, rate={"x": "1 - x"}, reward_rate="x"),
        time_limit=20,
    )
    most = 2 + (1 - math.exp(-1)) / (1 - math.exp(-1) / 2)
    assert 1.95 < result.lower <= 2
    assert most <= result.upper < most + 0.05


LATE = {"start": {"n": 0}, "next": {"n": "min(n + 1, 700)"}}


@pytest.mark.parametrize(
    ("stated", "asked"),
    [
        ({"return_": "max", "reward": "2 if n > 600 else 0"}, {"at_least": 1}),
        ({"return_": "min", "reward": "-2 if n > 600 else 0"}, {"at_most": -1}),
        ({"discount": 0.5, "reward": "2**40 if n > 30 else 0"}, {"at_least": 1}),
    ],
)
def test_what_comes_true_only_after_the_prefix_is_not_refuted(stated, asked):
    assert vb.certify(endless(**LATE, **stated), time_limit=0.3, **asked).verdict != "refuted"


def test_what_fails_only_after_the_prefix_is_not_proved():
    assert vb.certify(endless(**LATE, requirement="always(n <= 600)"), time_limit=0.3).verdict != "proved"


def test_a_policy_that_pays_only_after_the_prefix_does_not_have_the_worse_worst_case():
    rewards = {"early": "1 + 0*n", "late": "2 if n > 600 else 0"}
    problems = {name: endless(**LATE, return_="max", reward=reward) for name, reward in rewards.items()}
    assert vb.compare(problems, time_limit=1).best_worst_case != "early"
