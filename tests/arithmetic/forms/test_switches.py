"""Kinks, comparisons and `if`s with any slope, against exact values."""

from fractions import Fraction

import numpy as np
import pytest
from cases.random_problems import examples, randoms
from hypothesis import given
from oracles.exact_forms import holds_at, is_well_formed, random_rows

from verified_bounds.arithmetic.compiled.jit import kernel
from verified_bounds.arithmetic.forms.affine import absolute, extreme, settle, subtract, sum_of
from verified_bounds.arithmetic.forms.layout import ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.forms.switches import bridge, relay

SLOPES = [1e-300, 0.01, 0.3, 1.0, 3.0, 1e9, 1e300]
A, B, U, V, CONDITION, RESULT = range(6)


@kernel
def kinked(forms, sign, tilt, symbols):
    a, b, row = np.int64(A), np.int64(B), np.int64(RESULT)
    if sign == 0.0:
        absolute(forms, row, a, tilt, symbols)
    else:
        subtract(forms, row, a, b, symbols, 1000.0)
        extreme(forms, row, a, b, sign, tilt, symbols)
    return settle(forms, row, symbols, 1000.0)


@kernel
def chosen(forms, scale, steepest, tilt, symbols):
    """`u if a < b else v`. With a scale, u is first made v + scale·(b − a), so that the `if` is continuous."""
    a, b, u, v = np.int64(A), np.int64(B), np.int64(U), np.int64(V)
    condition, row = np.int64(CONDITION), np.int64(RESULT)
    subtract(forms, condition, a, b, symbols, 1000.0)
    if scale != 0.0:
        sum_of(forms, u, 1.0, v, -scale, condition, 0.0, symbols)
    if not forms[condition, LOW] < 0.0 <= forms[condition, HIGH]:
        return False
    relay(forms, condition, steepest, symbols)
    settle(forms, condition, symbols, 1000.0)
    bridge(forms, row, (condition, u, v), (b, a), tilt, symbols)
    return settle(forms, row, symbols, 1000.0)


@pytest.mark.parametrize(("sign", "rule"), [(0.0, lambda a, _: abs(a)), (1.0, max), (-1.0, min)])
@examples(150)
@given(randoms())
def test_a_kink_holds_with_any_tilt(sign, rule, rng):
    symbols = rng.choice([0, 1, 2, 5])
    forms, points = random_rows(rng, 6, symbols)
    assert kinked(forms, sign, rng.choice(SLOPES), symbols) and is_well_formed(forms[RESULT])
    for choice, values in points:
        assert holds_at(forms[RESULT], choice, rule(values[A], values[B]))


@examples(900)
@given(randoms())
def test_a_comparison_and_its_if_hold_with_any_slopes(rng):
    symbols, scale = rng.choice([0, 1, 1, 2, 5]), rng.choice([0.0, 0.0, 0.5, -3.0])
    forms, points = random_rows(rng, 9, symbols)
    if chosen(forms, scale, rng.choice(SLOPES), rng.choice(SLOPES), symbols):
        assert is_well_formed(forms[CONDITION]) and is_well_formed(forms[RESULT])
        for choice, (a, b, u, v, *_) in points:
            assert holds_at(forms[CONDITION], choice, int(a < b))
            if_less = v + Fraction(scale) * (b - a) if scale else u
            assert holds_at(forms[RESULT], choice, if_less if a < b else v)


def test_a_continuous_if_is_as_tight_as_its_kink():
    forms = np.zeros((9, FIRST + 2))
    forms[A] = [-1, 1, 0, 0, 1, 1]
    assert chosen(forms, 2.0, 1e300, 1.0, 1)
    assert forms[RESULT, [LOW, HIGH, ERROR, FIRST]] == pytest.approx([0, 2, 0.5, -1], abs=1e-12)
