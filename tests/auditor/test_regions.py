"""The proofs over regions reach the least return with the right hints, and never pass it with any."""

import math
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.logged import problem, residuals

from verified_bounds.auditor.certificate.records import Claim, Proof, StepHints, Tree
from verified_bounds.auditor.learning.records import Scope
from verified_bounds.auditor.regions.prove import prove
from verified_bounds.auditor.step.system import System


def proved(stated, kind, multipliers=None, rows=(), sign=1, trees=(), order=lambda nodes: nodes):
    """`multipliers` maps a step and a formula to a list."""
    keys, values = [], []
    for (k, formula), entries in (multipliers or {}).items():
        keys += [(k, stated.nodes.parse(formula), position) for position in range(len(entries))]
        values += entries
    for name in stated.equations:
        stated.nodes.parse(f"{name}_")
    arrays = {
        "keys": np.array(keys, int),
        "multipliers": np.array(values, float),
        "rows": np.array(rows, int),
    }
    proof = Proof(kind, trees, arrays, nodes=tuple(order(range(len(stated.nodes)))))
    claim = Claim(False, sign, None, None, None, None, StepHints([], 1.0, 4, 8), (proof,))
    return prove(System(stated, Scope((), (), (), residuals(stated), 0, False, Fraction(1))), claim, proof)


# An atom, what is added to it, the range of x, the best multipliers, and the least value.
ATOMS = [
    ("abs(x - 1)", "x/2", (-3, 3), [0.25], 0.5),
    ("max(x, 1 - 2*x)", "0", (-3, 3), [2 / 3], 1 / 3),
    ("-min(x, 1 - 2*x)", "0", (-3, 3), [2 / 3], -1 / 3),
    ("cosh(x)", "-0.75*x", (-3, 3), [0.75], 1.25 - 0.75 * math.log(2)),
    ("exp(x)", "-2*x", (-3, 3), [2], 2 - 2 * math.log(2)),
    ("2**x", "-x*log(2)", (-3, 3), [1], 1),
    ("log(2*exp(x) + 2)", "-x/2", (-3, 3), [3, 3], math.log(4)),
    ("-log(x)", "2*x", (0.1, 3), [-2], 1 + math.log(2)),
    ("sqrt(4*x**2 + 16)", "-1.2*x", (-3, 3), [3, 4], 3.2),
    ("-x**0.5", "x/4", (0, 9), [-0.25], -1),
    ("x**4", "-4*x", (-3, 3), [4], -3),
    ("x**3", "-3*x", (0, 3), [3], -2),
    ("-x**3", "3*x", (-3, 0), [-3], -2),
    ("x**-2", "2*x", (0.5, 3), [-2], 3),
    ("x**-2", "-2*x", (-3, -0.5), [-2], 3),
    ("-4/x", "-x", (-3, -0.5), [-0.25], 4),
    ("(2*x)*(x/4)", "-x", (-3, 3), [2], -0.5),
    ("2*x*log(x)", "-2*x", (0.1, 3), [1], -2),
    ("(x - 1)*(4*x + 4) + 2*x", "0", (-3, 3), [0, -1], -4.25),
]


@pytest.mark.parametrize(("formula", "rest", "start", "best", "least"), ATOMS)
def test_atoms(formula, rest, start, best, least):
    stated = problem({"x": start}, f"{formula} + {rest}")
    key = (0, formula if formula == "-4/x" else formula.removeprefix("-"))
    for kind in "convex", "boxes":
        assert least - 1e-12 < proved(stated, kind, {key: best}) <= least + 1e-15
    for change in np.random.default_rng(0).normal(size=(12, 2)) * np.resize([0.01, 0.3, 3], (12, 1)):
        assert proved(stated, "convex", {key: list(np.resize(best, 2) + change)}) <= least + 1e-15


@pytest.mark.parametrize(
    ("reward", "formula", "least"),
    [
        ("-x**2", "x**2", -4),
        ("x**3", "x**3", -8),
        ("-abs(x)", "abs(x)", -2),
        ("x*y + 0*x", "x*y + 0*x", -4),
        ("x*x - y*y", "x*x - y*y", -4),
        ("sqrt(x**2 - y**2/2 + 3)", "sqrt(x**2 - y**2/2 + 3)", 1),
        ("slack(1, 0.5) + x*0", "x", 0.5),
    ],
)
def test_what_is_not_convex_is_charged(reward, formula, least):
    stated = problem({"x": (-2, 2), "y": (-2, 2)}, reward)
    for multipliers in [0, 0, 0], [0.5, 0.5, 0.5], [1, -1, 0]:
        assert -math.inf < proved(stated, "convex", {(0, formula): multipliers}) <= least


def test_a_fixed_condition_passes_to_the_side_taken():
    assert proved(problem({"x": (1, 2)}, "x if step < 2 else -x", 3), "convex") == 1


def test_squares_of_several_inputs():
    reward = "(x - y)**2 + (x + 2*y)*(x + 2*y) - 2*x"
    stated = problem({"x": (-2, 2), "y": (-2, 2)}, reward)
    best = [1, math.sqrt(2), -1 / math.sqrt(4.5)]
    assert proved(stated, "convex", {(0, reward): best}) == pytest.approx(-5 / 9, abs=1e-12)


@pytest.mark.parametrize(("sign", "expected"), [(1, -0.875), (-1, -3.75)])
def test_convex_passes_coefficients_through_links(sign, expected):
    following = {"x": ("u - 1", "u + step + 1")}
    stated = problem(
        {"x": (0, 2)}, "x", 2, following, {"u": "x/2"}, discount="1/2", final_reward="x*(step - 1)"
    )
    # x + x′/2 + x″/4, where x′ = x/2 ± 1 and x″ = x′/2 + [−1, 2].
    assert proved(stated, "convex", sign=sign) == expected


@pytest.mark.parametrize(
    "order",
    [
        lambda n: n[::-1],
        lambda n: n[:-1],
        lambda n: [*n, 0],
        lambda n: [*n, 99],
        lambda n: [[], *n],
        lambda n: [True],
    ],
)
def test_a_wrong_order_gives_nothing(order):
    assert proved(problem({"x": (0, 1)}, "2*x"), "convex", order=order) == -math.inf


def test_convex_needs_runs_of_full_length_and_defined_formulas():
    assert proved(problem({"x": (1, 2)}, "x", 2, terminal="x < 1.5"), "convex") == -math.inf
    for kind in "convex", "boxes":
        assert proved(problem({"x": (-1, 2)}, "x + 0*sqrt(x)"), kind, {(0, "x"): [1]}) == -math.inf


def test_boxes_take_the_worst_step_at_which_a_run_ends():
    assert proved(problem({"x": (1, 2)}, "x", 3, terminal="x < 1.5"), "boxes") == 1
    assert proved(problem({"x": (1, 2)}, "x", 3), "boxes") == 3
    assert proved(problem({"x": (1, 2)}, "x", final_reward="-x"), "boxes", {(0, "x"): [1]}) <= 0


def chained(reward="x + y", **knowledge):
    log = {"x": [1, 2], "y": [0, 0], "u": [0.5, 0], "next.x": [2, 3], "next.y": [1, 0]}
    noise = {"x": Fraction(1, 8), "y": Fraction(0)}
    plain = {
        "transition": Fraction(1, 2),
        "norm": "l1",
        "reward": Fraction(2),
        "policy": Fraction(1),
        "noise": noise,
    }
    return problem(
        {"x": (0, 2), "y": (0, 0)}, reward, 2, policy={"u": "x"}, log=log, lipschitz=plain | knowledge
    )


def test_fonteneau():
    # ρ₀ = 1 and δ₀ = ½ + 2; then c₁ = (2, 1), ρ₁ = 1½ and δ₁ = 1 + 2 + 3.
    assert proved(chained(), "fonteneau", rows=[0, 1]) == 3 - 2 * 8.5
    assert proved(chained(), "fonteneau", rows=[0, 1], sign=-1) == -3 - 2 * 8.5


@pytest.mark.parametrize(
    ("stated", "rows"),
    [
        (chained(), [0, 2]),
        (chained(), [-1, 0]),
        (chained(policy=None), [0, 1]),
        (chained(discrete_actions=True), [0, 1]),
        (chained(around={"x": 1, "y": 0}), [0, 1]),
        (chained("x_"), [0, 1]),
    ],
)
def test_the_requirements_of_a_chain(stated, rows):
    assert proved(stated, "fonteneau", rows=rows) == -math.inf


def test_a_ball_is_smaller_than_its_box():
    assert proved(chained(), "ball", rows=[0, 1]) == pytest.approx(-1 + 0)
    assert proved(chained(), "ball", {(0, "x"): [0], (1, "x"): [0]}, rows=[0, 1]) == 0 + 1.5
    assert proved(chained(norm="linf"), "ball", {(0, "x"): [0], (1, "x"): [0]}, rows=[0, 1]) == pytest.approx(
        -1
    )
    # The corner x ≤ ¼, y ≤ −¾ is 1½ from the centre, and is dropped.
    tree = Tree(
        *map(np.array, ([0, 1, -1, -1, -1], [0.25, -0.75, 0, 0, 0], [4, 3, -1, -1, -1], [-1, -1, 0, 1, 2]))
    )
    assert proved(chained(), "ball", rows=[0, 1], trees=(tree,)) == pytest.approx(-0.75)
