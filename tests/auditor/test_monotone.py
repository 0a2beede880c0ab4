"""Monotone ranges hold every exact value, and are exact for monotone formulas."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from auditor.kit.files import File
from auditor.kit.steps import system

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.exact import ends, exact
from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.step.monotone import SLOPES, Monotone

FORMULAS = [
    *(f"{op.lower()}(0.2*x + 0.1*y + 0.65) - {slope}*x" for op in SLOPES for slope in (0.1, -0.1)),
    "x*y - x/(y + 4) + x**3 - abs(x - y)",
    "max(x, y) - min(x*y, 0.5) - 0.5*x + (y + 3)**-2",
    "(sqrt(x) if 0.125 < x else -y) + (x < y) + 0.5*x",
    "mod(x + y, 1.5) + floor(2*x)*y - x",
    "2**x + (x + 2)**(y + 2) + (y + 1)**0.5 + atan2(y, x + 4) - 2*x - y",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_they_hold_the_exact_value(formula):
    rng, of = np.random.default_rng(1), system({"x": (0, 1), "y": (0, 1)}, formula)
    low = rng.integers(-8, 1, (2, 8)) / 8
    boxes = Range(low, low + rng.choice([0, 0.125, 0.5, 1], low.shape))
    found = Monotone(of.graph, [*of.next, of.reward]).enclose(0, boxes)
    assert np.array_equal(found.low[:2], boxes.low) and np.array_equal(found.high[:2], boxes.high)
    assert np.isfinite(found.magnitude()[2]).any()
    for member, share in product(range(8), product([0, 0.5, 1], repeat=2)):
        point = boxes.low[:, member] + share * (boxes.high - boxes.low)[:, member]
        value = ends(exact(of.problem, of.problem.reward, dict(zip("xy", map(Fraction, point), strict=True))))
        assert found.low[2, member] <= value[1] and value[0] <= found.high[2, member]


def logistic(bound, kind="tubes", **keys):
    """The state rises with its start, so the least return is 1/8 + 7/64 + 399/4096."""
    file = File({"x": (0.125, 0.375)}, "x", 3, {"x": "x - x*x"}).claim(bound)
    file.claims[0]["proofs"][0] |= {"kind": kind, "named": [], "slopes": [], "operations": []} | keys
    return file


@pytest.mark.parametrize("kind", ["tubes", "quadratic"])
@pytest.mark.parametrize("overhang", [0, 10**6])
def test_a_monotone_tube_is_exact(tmp_path, kind, overhang):
    true, keys = (
        Fraction(1, 8) + Fraction(7, 64) + Fraction(399, 4096),
        {"monotone": True, "overhang": overhang},
    )
    assert audit(logistic(str(true), kind, **keys).write(tmp_path))["valid"]
    assert not audit(logistic(str(true + Fraction(1, 10**30)), kind, **keys).write(tmp_path))["valid"]
    assert not audit(logistic(str(true), kind).write(tmp_path))["valid"]


@pytest.mark.parametrize("keys", [{"monotone": 1}, {"monotone": True}, {"monotone": True, "overhang": -1}])
def test_malformed_hints_are_unreadable(tmp_path, keys):
    with pytest.raises(Unreadable):
        audit(logistic("0", **keys).write(tmp_path))
