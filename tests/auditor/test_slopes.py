"""Tilts, comparisons that do not fork, and bridged choices."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from auditor.kit.steps import HINTS, least, system, tubes

from verified_bounds.auditor.certificate.exact import exact
from verified_bounds.auditor.numbers.forms import CENTRE, ERROR, SLOPES
from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.numbers.symbols import variables
from verified_bounds.auditor.step.step import Step

SQUARE = {"x": (-1, 1), "y": (-1, 1)}


@pytest.mark.parametrize(
    "formula",
    [
        "abs(x - y) - max(x, y*y) + min(x + y, 0.25)",
        "(x < y) - le(x + y, 0.25)",
        "x + 1 if x < y else 2*y",
        "3*y if le(x, y) else x - 0.5",
        "(x*y if x < 0.25 else -x) if (y < x) < 1 else (y if 0 < le(y, 0) else 1)",
    ],
)
def test_the_one_branch_holds_each_point(formula):
    rng, of = np.random.default_rng(1), system(SQUARE, formula)
    low = rng.integers(-8, 4, (2, 12)) / 8
    inputs = variables(Range(low, low + rng.choice([0.25, 1, 2], low.shape)), 2)
    inputs[0, 4], inputs[1, 5] = (inputs[:, 0] + inputs[:, 1]) / 2  # the radii are exact
    for sizes in [1e300], [0.3], [1e-300, 0.1, 1, 7, 1e300]:
        slopes = [(name, rng.choice(sizes)) for name in range(len(of.stored))]
        image = Step(of, replace(HINTS, flatten=1000), [], slopes=slopes).take(0, inputs, 2, True)
        assert image.origin.tolist() == list(range(12))
        for member, symbols in product(range(12), product([-1, -0.25, 0, 0.5, 1], repeat=2)):
            point = inputs[:, CENTRE, member] + inputs[:, SLOPES, member] @ symbols
            value = exact(of.problem, of.problem.reward, dict(zip("xy", map(Fraction, point), strict=True)))
            form = image.reward[:, member].tolist()
            line = sum(Fraction(a) * Fraction(e) for a, e in zip(form[CENTRE:], (1, *symbols), strict=True))
            assert -form[0] <= value <= form[1] and abs(value - line) <= form[ERROR]


def bound(reward, *slopes):
    of, proof = system(SQUARE, reward), tubes()
    listed = [(of.problem.nodes.parse(formula), number) for formula, number in slopes]
    proof = replace(proof, tubes=replace(proof.tubes, slopes=listed))
    return least(of, proof, hints=replace(HINTS, depth=0, flatten=3))


def test_a_tilt_turns_a_kink():
    assert bound("max(x, 0) - 0.75*x") == pytest.approx(-0.25)
    assert -1e-14 < bound("max(x, 0) - 0.75*x", ("max(x, 0)", 3)) <= 0
    assert -1e-14 < bound("abs(x) - 0.5*x", ("abs(x)", 3)) <= 0
    assert -1e-14 < bound("0.25*x - min(0, x)", ("min(0, x)", 3)) <= 0


def test_a_listed_comparison_keeps_a_slope():
    assert bound("0.5*x + (x < 0)") == bound("0.5*x + (x < 0)", ("x < 0", 0), ("x < 0", 0.5)) == -0.5
    assert -1e-14 < bound("0.5*x + (x < 0)", ("x < 0", 0.5), ("x < 0", 9)) <= 0
    assert -1e-14 < bound("0.5*x + le(x, 0)", ("le(x, 0)", 0.5)) <= 0
    assert -1e-14 < bound("0.5*x + ((x < 0) < 1)*-1 + 1", ("x < 0", 0.5)) <= 0


def test_a_continuous_choice_is_bridged_like_a_kink():
    reward = "(y if x < y else x) - 0.5*(x + y)"
    assert bound(reward) == -2
    assert -1e-14 < bound(reward, ("x < y", 1)) <= 0
