"""The system of a claim and one step of it, against exact values."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.steps import HINTS, cells, grid, least, system, tubes

from verified_bounds.auditor.certificate.exact import ends, exact
from verified_bounds.auditor.certificate.records import LinearMean, Node, Noise
from verified_bounds.auditor.learning.records import Boxes, Ridge
from verified_bounds.auditor.numbers.forms import CENTRE, ERROR
from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.numbers.symbols import variables
from verified_bounds.auditor.step.step import Step, enclosure
from verified_bounds.auditor.step.system import System

FORMULAS = [
    "x*y - x/(y + 4) + x**3 - abs(x - y)",
    "(x if x < y else y*y) + (1 if le(x + y, 0.25) else x)",
    "(x*y if x*x < y else -x) + (x*x < y) + (x*y if y < 0 else 0)",
    "mod(x + y, 1.5) + floor(2*x)*y + eq(floor(x), floor(y))",
    "max(x, y) - min(x*y, 0.5) + (sqrt(x) if 0.125 < x else 0)",
    "sin(3*x) + exp(y)*tanh(x) + 2**x + (x + 4)**y + atan2(y, x + 4) + log(y + 4)",
    "atan2(y, x - 4) + (y < x) + ((y - x if 0 < x else x) if y < x else (2 if x < -0.5 else y))",
]


def boxes_of(rng, count):
    low = rng.integers(-16, 8, (2, count)) / 8
    return Range(low, low + rng.choice([0, 0.125, 0.5, 2], (2, count)))


def agrees(image, branch, point, value):
    """Are there symbols at which a branch has both the point and the value?"""
    inputs, reward = image.inputs[:, :, branch], image.reward[:, branch]
    if not all(-x[0] <= p <= x[1] for x, p in zip(inputs, point, strict=True)):
        return False
    centre, radius = reward[CENTRE], reward[ERROR] + np.abs(reward[6:]).sum() + 1e-11
    for i, x in enumerate(inputs):
        if abs(x[4 + i]) > 1e-3:
            centre += reward[4 + i] * (point[i] - x[CENTRE]) / x[4 + i]
        else:
            radius += abs(reward[4 + i])
    low, high = ends(value)
    return -reward[0] <= low and high <= reward[1] and abs(low - centre) <= radius


@pytest.mark.parametrize("hints", [HINTS, replace(HINTS, depth=1, flatten=1000), replace(HINTS, branches=1)])
@pytest.mark.parametrize("formula", FORMULAS)
def test_some_branch_holds_each_point(formula, hints):
    rng = np.random.default_rng(1)
    of = system({"x": (0, 1), "y": (0, 1)}, formula)
    boxes, named = boxes_of(rng, 40), list(range(0, len(of.stored), 2))
    image = Step(of, hints, named).take(0, variables(boxes, 2 + len(named)), 2, True)
    assert not image.undefined.any() or hints != HINTS
    for member in np.flatnonzero(~image.undefined):
        for share in rng.integers(0, 5, (6, 2)) / 4:
            point = boxes.low[:, member] + share * (boxes.high - boxes.low)[:, member]
            value = exact(of.problem, of.problem.reward, dict(zip("xy", map(Fraction, point), strict=True)))
            assert any(
                agrees(image, branch, point, value) for branch in np.flatnonzero(image.origin == member)
            )


@pytest.mark.parametrize("limit", ["step.step.STORE", "formulas.branches.MOST_DOUBLES"])
def test_a_batch_gives_what_its_members_give_alone(monkeypatch, limit):
    step = Step(system({"x": (0, 1), "y": (0, 1)}, FORMULAS[3]), HINTS, [])
    inputs = variables(boxes_of(np.random.default_rng(2), 30), 2)
    together = step.take(0, inputs, 2, True)
    monkeypatch.setattr(f"verified_bounds.auditor.{limit}", 1)
    alone = step.take(0, inputs, 2, True)
    assert np.array_equal(together.origin, alone.origin) and np.allclose(together.reward, alone.reward)


def test_forks_come_in_order_and_keep_to_their_limit():
    of = system({"x": (0, 60)}, " + ".join(f"(x < {i})" for i in range(1, 60)))
    for limit in (1, 5, 48):
        image = Step(of, replace(HINTS, branches=limit), []).take(0, variables(of.start[:, None], 1), 1, True)
        assert image.inputs[0, 1].tolist() == [*range(1, limit), 60]
    of = system(dict.fromkeys("xyz", (-1, 1)), "4*(0 < x) + 2*(0 < y) + (0 < z)")
    image = Step(of, replace(HINTS, branches=5), []).take(0, variables(of.start[:, None], 3), 3, True)
    assert image.reward[1].tolist() == [7, 6, 5, 4, 3] and image.reward[0, -1] == 0


def bounds(of, proof=None):
    return least(of, proof or tubes()), -least(of, proof or tubes(), sign=-1)


@pytest.mark.parametrize(
    "reward", ["sqrt(x)", "1/x", "0*log(x)", "1 if 0.5 < x else undefined()", "mod(1, x)"]
)
def test_a_formula_that_may_be_undefined_gives_no_bound(reward):
    of = system({"x": (-1, 1)}, reward)
    assert bounds(of) == bounds(of, cells(of)) == (-math.inf, math.inf)
    assert enclosure(of, [of.problem.reward])(of.start[:, None])[1].all()


def test_whole_numbers_and_ties_stay_exact():
    of = system({"n": (0, 9)}, "mod(n, 3) + (n/3 < 0) + 10*(9 < n) + (n if n < 5 else 0)", whole="n")
    assert bounds(of, tubes(grid(np.arange(9) + 0.5))) == (0, 5)
    assert bounds(system({"n": (0, 9)}, "n if n < 5 else 0", whole="n")) == (0, 4)
    assert bounds(system({"n": (0, 9)}, "mod(n, 3)", whole="n")) == (0, 2)
    assert bounds(system({"n": (0, 9)}, "(n if n < 10 else undefined()) - n", whole="n")) == (0, 0)


def test_slack_and_assume():
    assert bounds(system({"x": (0, 1)}, "slack(x, 0.5)")) == (-0.5, 1.5)
    assert bounds(system({"x": (0, 1)}, "x", 2, {"x": "x + 1"}, assume=["x < 0.5"])) == (1, 2)


def test_variables_with_values():
    of = system({"x": [1, 4]}, "x*p + w", 2, {"x": "x + 1"}, {"w": [0, 8]}, parameters={"p": [1, 2]})
    assert len(of.states) == 3 and bounds(of) == (3, 34)


def test_extremes_final_rewards_and_ends():
    counting = {"start": {"x": (0, 0)}, "horizon": 4, "following": {"x": "x + 1"}, "discount": "1/2"}
    assert bounds(system(**counting, reward="x", final_reward="x*step")) == (2.375, 2.375)
    assert bounds(system(**counting, reward="x", final_reward="x*step", terminal="1 < x_")) == (1.5, 1.5)
    assert bounds(system(**counting, reward="x + 1", combine="min")) == pytest.approx((0.5, 0.5))
    assert bounds(system(**counting, reward="-x - 1", combine="max")) == pytest.approx((-0.5, -0.5))
    assert bounds(system(**counting, reward="x", final_reward="48", combine="max")) == pytest.approx((3, 3))


def drift(alpha, /, **scope):
    experts = [("1", {"x": ("x - 1", "x + 1")}, alpha)]
    return system({"x": (0, 0)}, "x", 4, {"x": ("x - 3", "x + 3")}, experts=experts, scope=scope)


@pytest.mark.parametrize(("excursions", "worst"), [(0, 6), (1, 12), (2, 16), (3, 18)])
def test_excursions_leave_the_likely_ranges(excursions, worst):
    assert bounds(drift("0.9", excursions=excursions)) == pytest.approx((-worst, worst))
    assert bounds(drift("1", excursions=excursions)) == (-6, 6)


def test_a_mean_weighs_the_likely_ranges_by_alpha():
    of = drift("0.9", mean=True, alpha=Fraction(9, 10))
    proof = cells(of, slopes=lambda shape: np.array([[4.0], [3.0], [2.0], [1.0]]))
    assert Fraction("-7.2000000001") < least(of, proof) <= Fraction("-7.2")
    assert least(of, tubes()) == -18


def test_ranges_are_intersected_where_they_apply():
    def reached(start, following, experts, **more):
        return bounds(system({"x": start}, "x_", 1, {"x": following}, experts=experts, **more))

    expert = [("x < 1", {"x": ("0", "1")}, 1)]
    assert reached((0, 0.5), ("-5", "5"), expert) == (0, 1)
    assert reached((0, 2), ("-5", "5"), expert) == (-5, 5)
    assert reached((0, 0), ("-1.5", "2.5"), [], whole="x") == (-1, 2)
    assert reached((0, 0), "w - 2*v", expert, noise={"w": (0, 0.75), "v": (0, 1)}) == (0, 0.75)
    assert reached((0, 0), ("-w", "w"), [("1", {"x": ("-2", "2*w")}, 1)], noise={"w": (0, 3)}) == (-2, 3)
    unbounded = system({"x": (0, 2), "y": (0, 0)}, "x_", 1, {"y": "y"}, experts=expert)
    assert bounds(unbounded) == (-math.inf, math.inf)


def learned(start, boxes=None, ridge=None):
    of = system({"x": start}, "x_ - x", 1, {"x": ("x - 9", "x + 9")})
    one, x = map(of.problem.nodes.parse, "1x")
    smooth = {"x": Fraction(1)} if boxes else {}
    linear = ridge and LinearMean((x, one), Fraction(1), Fraction(1), True)
    noise = Noise("n", one, {"x": x}, Fraction(1), None, False, None, smooth, smooth, linear)
    sources = (
        {"boxes": (Boxes(noise, Fraction(1), boxes),)} if boxes else {"ridges": (Ridge(noise, 1, *ridge),)}
    )
    return bounds(System(of.problem, replace(of.scope, **sources)))


def test_learned_boxes_follow_their_regimes():
    faces = {(0,): {"x": (-1.0, 2.0)}, (1,): {"x": (-3.0, 1.0)}, (3,): {"x": (0.0, 0.0)}}
    assert learned((0.25, 0.25), faces) == (-1.25, 2.25)
    assert learned((1.5, 1.5), faces) == (-3, 1)
    assert learned((2, 2), faces) == learned((4, 4), faces) == learned((-1, -1), faces) == (-9, 9)


def test_a_linear_mean_widens_with_novelty():
    theta, whitening = [0.5, 1.0], [[1.5, 0.0], [1.0, 2.0]]
    assert learned((2, 2), ridge=({"x": theta}, whitening, 0.5, 0.25)) == (-0.75, 4.75)


def test_names_cancel_errors_and_odd_ones_name_nothing():
    of = system({"x": (0, 1)}, "(x*x + 1) - (x*x + 2)")
    odd = [
        None,
        True,
        -1,
        10**9,
        {},
        [],
        ["final", []],
        ["next", "y"],
        ["inverse", None],
        ["difference", 0, 0],
    ]
    assert bounds(of, tubes(named=odd))[0] < -1.2
    assert bounds(of, tubes(named=[*odd, of.problem.nodes.parse("x*x")])) == pytest.approx((-1, -1))


def test_deep_formulas_do_not_recurse():
    of = system({"x": (0, 1)}, "x")
    nodes = [*of.problem.nodes, Node("NEG", (of.problem.reward,))]
    nodes += [Node("NEG", (i,)) for i in range(len(nodes) - 1, len(nodes) + 4998)]
    assert least(System(replace(of.problem, nodes=nodes, reward=len(nodes) - 1), of.scope), tubes()) == 0


def test_a_power_of_an_irrational_constant_keeps_its_slope():
    assert 0.9 < least(system({"x": (0, 1)}, "sqrt(2)**x - 0.4*x"), tubes()) <= 1
