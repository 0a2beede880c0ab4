"""The Lipschitz range is that of the best row, and a discrete action uses only the rows that it equals."""

from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.logged import problem, residuals

from verified_bounds.auditor.certificate.records import Claim, StepHints
from verified_bounds.auditor.formulas.graph import Graph
from verified_bounds.auditor.learning.records import Scope
from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.proofs.cells import least_rewards
from verified_bounds.auditor.step.discrete import NONE, number_of_action
from verified_bounds.auditor.step.lipschitz import LipschitzRange
from verified_bounds.auditor.step.system import System


@pytest.mark.parametrize("rows", [1, 7, 3000])
@pytest.mark.parametrize(("norm", "order"), [("l1", 1), ("l2", 2), ("linf", np.inf)])
def test_the_best_row_is_found(norm, order, rows):
    rng = np.random.default_rng(0)
    x, y, u = points = rng.normal(size=(3, rows))
    log = {"x": x, "y": y, "u": u, "next.x": np.sin(x + u), "next.y": y / 2 + rng.normal(size=rows) / 9}
    scale, noise = (
        {"x": Fraction(2), "y": Fraction(1, 3), "u": Fraction(5)},
        {"x": Fraction(1, 8), "y": Fraction(0)},
    )
    knowledge = {"transition": Fraction(3, 2), "norm": norm, "scale": scale, "noise": noise}
    stated = problem({"x": (0, 1), "y": (0, 1)}, policy={"u": "x"}, log=log, lipschitz=knowledge)
    low = rng.normal(size=(3, 150))
    high = low + rng.exponential(size=(3, 150)) * rng.choice([0, 0.01, 1], 150)
    ends = LipschitzRange(stated, residuals(stated), [])(
        [Range(*pair) for pair in zip(low, high, strict=True)]
    )

    gaps = np.maximum(high[:, :, None] - points[:, None], points[:, None] - low[:, :, None])
    gaps /= np.array([2, 1 / 3, 5])[:, None, None]
    distance = np.linalg.norm(gaps[:2], order, axis=0) + gaps[2]
    for i, name in enumerate("xy"):
        reach = 1.5 * float(scale[name]) * distance + 2 * float(noise[name])
        assert ends[i].low == pytest.approx((log[f"next.{name}"] - reach).max(axis=1), abs=1e-12)
        assert ends[2 + i].high == pytest.approx((log[f"next.{name}"] + reach).min(axis=1), abs=1e-12)


def test_ends_round_outward_and_an_endless_box_gets_none():
    stated = problem(
        {"x": (0, 1)}, log={"x": [0.1], "next.x": [0.7]}, lipschitz={"transition": Fraction(1, 3)}
    )
    x = np.random.default_rng(1).uniform(-1, 1, 200)
    function = LipschitzRange(stated, residuals(stated), [])
    low, high = function([Range.of(x)])
    for i, point in enumerate(x):
        reach = abs(Fraction(point) - Fraction(1, 10)) / 3
        assert Fraction(low.low[i]) <= Fraction(7, 10) - reach and Fraction(7, 10) + reach <= Fraction(
            high.high[i]
        )
    low, high = function([Range([0.0], [np.inf])])
    assert (low.low, high.high) == (-np.inf, np.inf)


def test_the_worst_of_several_actions_counts():
    knowledge = {"transition": Fraction(0), "discrete_actions": True}
    log = {"x": [0, 0, 0], "u": [0, 1, 3], "next.x": [5, 7, 9]}
    stated = problem({"x": (0, 1)}, policy={"u": "0"}, log=log, lipschitz=knowledge)
    function = LipschitzRange(stated, residuals(stated), [np.array([0, 1, -1])])
    anything, numbers = Range(np.zeros(4), np.ones(4)), Range([0, 1, -1, 1], [1, 1, 0, 2])
    low, high = function([anything, anything, numbers])
    assert (low.low.tolist(), high.high.tolist()) == ([5, 7, -np.inf, -np.inf], [7, 7, np.inf, np.inf])


def test_a_deep_formula_for_an_action_is_given_up():
    graph = Graph()
    action = graph.add("VARIABLE", payload=(0, True))
    for _ in range(3000):
        action = graph.make("ADD", action, graph.one)
    assert graph.value(number_of_action(graph, action, {Fraction(1): 0})) == NONE


@pytest.mark.parametrize(
    ("policy", "start", "least"),
    [
        ("0.1", (0, 1), 3),
        ("0.2", (0, 1), -np.inf),
        ("0.1000000000000001", (0, 1), -np.inf),
        ("0.1 * (1 if x < 0.5 else 0)", (0, 1), 3),
        ("0.1 * (1 if x < 0.5 else 0)", (0.75, 1), 4),
        ("0.1 * (2 if x < 0.5 else 0)", (0, 1), -np.inf),
        ("floor(x) / 10", (0, 1.5), 3),
        ("floor(x) / 10", (-1, 1.5), 2),
        ("floor(x) / 10", (-1, 3.5), -np.inf),
        ("0.4 - floor(x) * (0.1 if x < 2 else 0.125)", (1, 1.5), 1),
        ("-(floor(x) - 1) / 10", (2, 2.5), 2),
        ("min(max(x, -0.1), 0.1)", (1, 2), 3),
        ("min(max(x, -0.1), 0.1)", (-2, -1), 2),
        ("min(max(x, -0.1), 0.1)", (0, 2), -np.inf),
        ("min(max(floor(x), -1), 1) / 10", (-9, 9), 2),
        ("min(max(floor(x) / 10, -0.1), 0.3)", (-9, 9), -np.inf),
        ("min(max(floor(x) / -10, -0.2), 0.1)", (-9, 9), -np.inf),
        ("x / 10", (1, 1), 3),
        ("x / 10", (0, 1), -np.inf),
        ("0 * sqrt(x)", (-1, 1), -np.inf),
    ],
)
def test_discrete_actions(policy, start, least):
    log = {"x": [0, 0, 0, 0], "u": [0.3, -0.1, 0.1, 0], "next.x": [1, 2, 3, 4]}
    knowledge = {"transition": Fraction(0), "discrete_actions": True}
    stated = problem({"x": start}, "x_", policy={"u": policy}, log=log, lipschitz=knowledge)
    system = System(stated, Scope((), (), (), residuals(stated), 0, False, Fraction(1)))
    claim = Claim(False, 1, None, None, None, None, StepHints([], 1.0, 4, 8), ())
    assert least_rewards(system, claim, 0, system.start[:, None])[0] == pytest.approx(least)
