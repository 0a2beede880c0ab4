"""Long sums of forms and products, against fractions."""

import os
from fractions import Fraction

import numpy as np
import pytest

from verified_bounds.arithmetic.compiled.jit import Floats, kernel
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.forms.sums import (
    add_product,
    add_range,
    add_scaled,
    begin_sum,
    end_with_range,
)

EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
SYMBOLS = 16
exact = np.vectorize(Fraction, otypes=[object])


@kernel
def summed(forms: Floats, weights: Floats, low: float, high: float, symbols: int) -> None:
    """Row 3 becomes weights·(row 0, row 1 × row 2), plus a range."""
    begin_sum(forms, 3, symbols)
    add_scaled(forms, 3, weights[0], forms, 0, symbols)
    add_product(forms, 3, weights[1], 1, 2, symbols)
    add_range(forms, 3, low, high)
    end_with_range(forms, 3, symbols)


def test_a_sum_holds_its_exact_value_at_the_same_symbols():
    for seed in range(200 * EFFORT):
        rng, forms = np.random.default_rng(seed), np.zeros((4, FIRST + SYMBOLS + 1))
        forms[:, CENTRE] = rng.normal(size=4)
        forms[:, ERROR] = rng.random(4) * rng.choice([0, 0, 1e-17, 1], 4)
        forms[:, FIRST : FIRST + 2] = rng.normal(size=(4, 2)) * rng.choice([0, 1e-9, 1], (4, 1))
        forms *= rng.choice([1, 1, 1, 1e-160, 1e100], (4, 1))
        forms[:, -1] = abs(forms[:, FIRST:-1]).sum(axis=1) * (1 + 1e-15)
        weights, ends = rng.normal(size=2), np.sort(rng.normal(size=2)) * rng.choice([0, 0, 1])
        summed(forms, weights, ends[0], ends[1], SYMBOLS)
        rows, symbols = exact(forms), rng.choice([-1, 1], SYMBOLS).tolist()
        middles = rows[:, CENTRE] + rows[:, FIRST:-1] @ np.array(symbols, object)
        a, b, c, _ = middles + rows[:, ERROR] * np.array(rng.choice([-1, 1], 4).tolist(), object)
        for end in exact(ends):
            value = Fraction(weights[0]) * a + Fraction(weights[1]) * b * c + end
            assert abs(value - middles[3]) <= rows[3, ERROR]
            assert rows[3, LOW] <= value <= rows[3, HIGH]


@pytest.mark.parametrize(("centre", "error"), [(1e200, 0), (0, np.inf)])
def test_a_sum_that_overflows_has_no_bound(centre, error):
    forms = np.zeros((4, FIRST + SYMBOLS + 1))
    forms[1:3, CENTRE], forms[1:3, ERROR] = centre, error
    summed(forms, np.ones(2), 0.0, 0.0, SYMBOLS)
    assert (forms[3, LOW], forms[3, HIGH]) == (-np.inf, np.inf)
    assert not np.isnan(forms[3]).any()
