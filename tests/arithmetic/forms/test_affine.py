"""Each rule on arbitrary rows, against exact values at the corners and inside."""

from fractions import Fraction

import numpy as np
import pytest
from cases.random_problems import examples, randoms
from hypothesis import given
from hypothesis import strategies as st
from oracles.exact_forms import fits, holds_at, is_well_formed, random_rows

from verified_bounds.arithmetic.compiled.jit import kernel
from verified_bounds.arithmetic.forms.affine import (
    absolute,
    centre_and_radius,
    combine,
    extreme,
    multiply,
    narrow_symbols,
    scale,
    settle,
    subtract,
)
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.rounding import float_up

P, Q, SHIFT = 0.1, -3.0, 0.7
RULES = {
    "combine": lambda a, b: Fraction(P) * a + Fraction(Q) * b + Fraction(SHIFT),
    "multiply": lambda a, b: a * b,
    "subtract": lambda a, b: a - b,
    "absolute": lambda a, b: abs(a),
    "max": max,
    "min": min,
}


@kernel
def apply_rule(rule, forms, symbols):
    a, b, row = np.int64(0), np.int64(1), np.int64(2)
    forms[row, LOW], forms[row, HIGH] = -np.inf, np.inf
    if rule == 0:
        combine(forms, row, P, a, Q, b, SHIFT, SHIFT, symbols)
    elif rule == 1:
        multiply(forms, row, a, b, symbols)
    elif rule == 2:
        subtract(forms, row, a, b, symbols, 1.013)
    elif rule == 3:
        absolute(forms, row, a, 1.0, symbols)
    else:
        subtract(forms, row, a, b, symbols, 1.013)
        extreme(forms, row, a, b, 1.0 if rule == 4 else -1.0, 1.0, symbols)
    return settle(forms, row, symbols, 1.013)


@kernel
def scaled(forms, low, high, symbols):
    scale(forms, np.int64(1), np.int64(0), low, high, symbols)
    return settle(forms, np.int64(1), symbols, 1.013)


@kernel
def narrowed(forms, rows, limit, symbols):
    return narrow_symbols(forms, rows, rows, limit, symbols, 1.013)


@kernel
def middle_of(low, high):
    return centre_and_radius(low, high)


@pytest.mark.parametrize("rule", RULES)
@examples(200)
@given(randoms())
def test_a_rule_holds_for_the_same_symbols(rule, rng):
    symbols = rng.choice([0, 1, 1, 2, 5])
    forms, points = random_rows(rng, 3, symbols)
    assert apply_rule(list(RULES).index(rule), forms, symbols)
    assert is_well_formed(forms[2])
    for choice, (a, b, _) in points:
        assert holds_at(forms[2], choice, RULES[rule](a, b))


@examples(100)
@given(randoms())
def test_a_scaling_holds_for_every_constant_in_its_enclosure(rng):
    symbols, low = rng.randint(0, 2), rng.uniform(-2, 2)
    high = low + rng.choice([0, 1e-12, 0.1, 3])
    forms, points = random_rows(rng, 2, symbols)
    assert scaled(forms, low, high, symbols)
    for choice, (a, _) in points:
        assert all(holds_at(forms[1], choice, Fraction(constant) * a) for constant in (low, high))


@examples(400)
@given(randoms())
def test_narrowing_keeps_every_point_that_meets_the_condition(rng):
    symbols = rng.randint(1, 3)
    forms, points = random_rows(rng, symbols + 2, symbols)
    # The first rows are the symbols themselves, and so show what becomes of them.
    forms[:symbols] = [[-1, 1, 0, 0, *unit, 1] for unit in np.eye(symbols)]
    limit = float_up(rng.choice(points)[1][-1])
    assert narrowed(forms, symbols + 1, limit, symbols)
    for choice, values in points:
        assert values[-1] > limit or fits(forms[:-1], [*choice, values[-2]], symbols)


def test_narrowing_is_tight_and_notices_an_empty_set():
    def rows():
        return np.array([[-1.0, 1, 0, 0, 1, 1]] * 2)

    forms = rows()
    assert narrowed(forms, 1, -0.5, 1)
    assert forms[0, [LOW, HIGH, CENTRE, ERROR, FIRST]] == pytest.approx([-1, -0.5, -0.75, 0, 0.25])
    assert not narrowed(rows(), 1, -1.001, 1)


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_a_centre_and_radius_cover_the_range(a, b):
    low, high = sorted([a, b])
    centre, radius = middle_of(low, high)
    assert np.isfinite(centre)
    assert radius == np.inf or Fraction(centre) - Fraction(radius) <= low <= high <= Fraction(
        centre
    ) + Fraction(radius)


@pytest.mark.parametrize(("rule", "error"), [("multiply", 1), ("absolute", 0.5), ("subtract", 0)])
def test_errors_are_as_small_as_a_line_allows(rule, error):
    forms = np.array([[-1.0, 1, 0, 0, 1, 0, 1], [1, 3, 2, 0, 0, 1, 1], [0] * 7])
    apply_rule(list(RULES).index(rule), forms, 2)
    assert forms[2, ERROR] == pytest.approx(error, abs=1e-14)
