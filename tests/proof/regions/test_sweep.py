"""Whatever the multipliers and the trees, the bounds over one region per step hold for exactly computed runs."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of, random_multipliers, random_order, random_partition
from cases.random_problems import any_cases, randoms
from hypothesis import given, settings
from oracles.exact_formulas import multiply, within

from verified_bounds.proof.regions.closed_loop import ClosedLoop
from verified_bounds.proof.regions.infima import BoxHints, ConvexHints, Infima
from verified_bounds.proof.regions.shapes import plane_under

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHAPES = [
    ("max", 1, 2, max),
    ("exp", 1, 1, lambda z: mpmath.exp(z[0])),
    ("cosh", 1, 1, lambda z: mpmath.cosh(z[0])),
    ("logsumexp", 1, 3, lambda z: mpmath.log(sum(map(mpmath.exp, z)))),
    ("neglog", 1, 1, lambda z: -mpmath.log(z[0])),
    ("entropy", 1, 1, lambda z: z[0] * mpmath.log(z[0])),
    ("squares", 1, 3, lambda z: z[0] + z[1] ** 2 + z[2] ** 2),
    ("norm", 3, 2, lambda z: mpmath.cbrt(sum(abs(x) ** 3 for x in z))),
    ("power", 1.5, 1, lambda z: abs(z[0]) ** 1.5),
    ("inverse", -2, 1, lambda z: z[0] ** -2),
    ("root", 0.25, 1, lambda z: -(z[0] ** 0.25)),
]


@pytest.mark.parametrize(
    ("shape", "exponent", "arity", "function"), SHAPES, ids=[entry[0] for entry in SHAPES]
)
def test_planes_lie_under_their_shape_and_the_tangent_touches(shape, exponent, arity, function):
    def height(multipliers, z):
        plane = plane_under(shape, Fraction(exponent), multipliers)
        return -math.inf if plane is None else sum(s * x for s, x in zip(plane[0], z, strict=True)) - plane[1]

    rng = np.random.default_rng(0)
    for _ in range(40):
        z = rng.uniform(0.1 if shape in ("neglog", "entropy", "inverse", "root") else -2, 2, arity).tolist()
        with mpmath.workprec(200):
            value = float(function([mpmath.mpf(x) for x in z]))
        assert not height((rng.normal(size=arity) * rng.integers(0, 3, arity)).tolist(), z) > value
        nudged = (np.array(z) + 1e-7 * np.eye(arity)).tolist()
        slopes = [float(function(point) - function(z)) / 1e-7 for point in nudged]
        assert float(height(slopes, z)) == pytest.approx(value, abs=1e-5)


@settings(max_examples=100)
@given(any_cases(), randoms())
def test_any_hints_bound_every_run(case, rng):
    objective, runs = objective_of(case.load(), rng.choice(["lower", "upper"])), case.runs(rng, 8)
    order = random_order(rng, objective)
    multipliers = random_multipliers(rng, objective, len(order))
    points = rng.uniform(0.5, 2) * np.random.default_rng(rng.getrandbits(32)).normal(
        size=(8, len(objective.start.low))
    )
    trees = tuple(random_partition(rng, points, 6) for _ in range(rng.randint(1, objective.horizon)))
    for hints in (ConvexHints(multipliers, order), BoxHints(Infima(trees, multipliers, order))):
        bound = hints.prove(objective).bound
        assert all(within(bound, multiply(objective.sign, run.total), None) for run in runs)


def proved(reward, multipliers, rest='start.x = [-1, 1]\nnext.x = "x"'):
    objective = objective_of(problem_of(f'horizon = 1\nreward = "{reward}"\n{rest}'))
    return ConvexHints(multipliers, ClosedLoop(objective, linked=True).order).prove(objective).bound


def test_boxes_count_a_run_that_ends_early():
    problem = problem_of('horizon = 3\nreward = 1\nterminal = "x > 0"\nstart.x = [-1, 1]\nnext.x = "x"')
    assert BoxHints(Infima((), {}, ())).prove(objective_of(problem)).bound == 1


def test_an_order_that_breaks_a_rule_proves_nothing():
    objective = objective_of(problem_of('horizon = 1\nreward = "abs(x)"\nstart.x = [-1, 1]\nnext.x = "x"'))
    order = ClosedLoop(objective, linked=True).order
    assert ConvexHints({}, order).prove(objective).bound == 0
    for broken in (order[::-1], order[1:], order[:-1], order + order[:1], (*order, None)):
        assert ConvexHints({}, broken).prove(objective).bound == -np.inf


def test_a_kink_needs_its_multiplier():
    # The nodes are x, abs(x), 0.5, 0.5*x and their sum. With λ = (¼, ¾), abs(x) ≥ −x/2.
    assert proved("abs(x) + 0.5*x", {(0, 1): {0: 0.25}}) == 0
    assert proved("abs(x) + 0.5*x", {(0, 1): {0: 1.0}}) == -1.5
    assert proved("abs(x) + 0.5*x", {}) == -0.5


@pytest.mark.parametrize(
    ("reward", "least"), [("-abs(x)", -1), ("x**3", -1), ("-x*x", -1), ("-sqrt(x**2 + 3)", -2)]
)
def test_a_formula_that_is_not_convex_takes_no_plane(reward, least):
    flat = {(0, node): {0: 0.5 * ("abs" in reward), 1: 0.0} for node in range(8)}
    assert least - 1e-12 <= proved(reward, flat) <= least


def test_two_next_states_with_equal_ranges_are_different_numbers():
    rest = "start = { x = 0, y = 0 }\nnext = { x = [-1, 1], y = [-1, 1] }"
    assert proved("next.x * next.y", {}, rest) == -1


def test_a_formula_that_may_be_undefined_gives_no_bound():
    assert proved("-sqrt(x)", {(0, node): {0: -0.5} for node in range(4)}) == -math.inf
