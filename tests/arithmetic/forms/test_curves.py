"""The forms of smooth functions, against 400-bit values."""

from fractions import Fraction

import numpy as np
import pytest
from cases.random_problems import examples, randoms
from hypothesis import given
from oracles.exact_forms import holds_at, is_well_formed, random_rows
from oracles.exact_formulas import TooClose, Undefined, evaluate
from oracles.interval_truth import UNARY

from verified_bounds.arithmetic.compiled.jit import kernel
from verified_bounds.arithmetic.enclose import enclose_address
from verified_bounds.arithmetic.forms.affine import settle
from verified_bounds.arithmetic.forms.curves import follow_angle, follow_curve
from verified_bounds.arithmetic.forms.layout import ERROR, HIGH, LOW
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, Op

# Each formula with its primitive, and its exponent unless that is row b.
CURVES = {
    **{f"{op.name.lower()}(a)": (op, 0) for op in UNARY if op not in (Op.NEG, Op.ABS, Op.FLOOR)},
    **{f"a**{power}": (Op.POWI, power) for power in (2, 3, 4, 7, -1, -2)},
    **{f"a**{power}": (Op.POW, power) for power in (0.25, 1.5, 2.5, -0.5)},
    "atan2(a, b)": (Op.ATAN2, None),
    "abs(a)**b": (Op.POW, None),
}


@kernel
def _follow(enclose_at, op, forms, power, symbols, scratch):
    a, b, row = np.int64(0), np.int64(1), np.int64(2)
    if op == Op.ATAN2:
        status = follow_angle(enclose_at, forms, row, a, b, symbols, 1.013, scratch)
    else:
        status = follow_curve(enclose_at, op, forms, row, a, power, symbols, 1.013, scratch)
    settle(forms, row, symbols, 1.013)
    return status


def follow(curve, forms, symbols):
    op, power = CURVES[curve]
    exponent = (forms[1, LOW], forms[1, HIGH]) if power is None else (float(power), float(power))
    return _follow(enclose_address(), op.value, forms, exponent, symbols, np.empty(4))


@pytest.mark.parametrize("curve", CURVES)
@examples(60)
@given(randoms())
def test_a_curve_stays_within_its_form(curve, rng):
    symbols = rng.choice([1, 1, 2])
    forms, points = random_rows(rng, 3, symbols)
    status = follow(curve, forms, symbols)
    assert status != DEFINED or is_well_formed(forms[2])
    for choice, (a, b, _) in points:
        if a < 0 and curve == "abs(a)**b":
            continue
        try:
            value = evaluate(curve, {"a": Fraction(a), "b": Fraction(b)})
            # The language has 0**0, but not from this primitive.
            assert status != NEVER_DEFINED or (a, b) == (0, 0)
            assert holds_at(forms[2], choice, value) or status != DEFINED
        except Undefined:
            assert status != DEFINED
        except TooClose:
            continue


@pytest.mark.parametrize("curve", [curve for curve in CURVES if curve != "abs(a)**b"])
def test_the_error_shrinks_with_the_square_of_the_width(curve):
    def error(radius):
        forms = np.array([[0.5 - radius, 0.5 + radius, 0.5, 0, radius, radius]] * 3)
        assert follow(curve, forms, 1) == DEFINED
        return forms[2, ERROR]

    assert 0 < error(2.0**-12) < error(2.0**-8) / 200
