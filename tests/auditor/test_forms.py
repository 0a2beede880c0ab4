"""Ranges, forms and narrowing, against rationals."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from verified_bounds.auditor.numbers import forms
from verified_bounds.auditor.numbers.forms import CENTRE, ERROR, Form
from verified_bounds.auditor.numbers.ranges import LARGEST, Range, doubles_around
from verified_bounds.auditor.numbers.symbols import Symbols

EDGES = [0.0, 5e-324, 2.0**-1022, 1e-300, 1e-160, 0.1, 1.0, 3.0, 2.0**53, 1e154, 1e300, LARGEST]


def doubles(rng, count):
    plain = rng.normal(size=count) * 10.0 ** rng.integers(-3, 4, count)
    kinds = [plain, np.rint(plain), rng.choice(EDGES, count) * rng.choice([-1, 1], count)]
    return np.choose(rng.integers(0, 3, count), kinds)


@pytest.mark.parametrize("batch", [1, 50, 1500])
@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_gives_the_nearest_doubles_on_each_side(op, batch):
    a, b = doubles(np.random.default_rng(1), 3000).reshape(2, -1)
    b[b == 0] = 7.0
    for i in range(0, len(a), batch):
        x, y = a[i : i + batch], b[i : i + batch]
        result = op(Range.of(x), Range.of(y))
        for p, q, low, high in zip(
            x.tolist(), y.tolist(), result.low.tolist(), result.high.tolist(), strict=True
        ):
            true = op(Fraction(p), Fraction(q))
            assert low <= true <= high
            if all(value == 0 or 1e-280 < abs(value) < 1e280 for value in (p, q, true)):
                assert (low, high) == doubles_around(true)


def test_roots_and_squares():
    x = np.abs(doubles(np.random.default_rng(2), 600))
    root, square = Range.of(x).sqrt(), Range(-x, x / 2).square()
    for i, value in enumerate(map(Fraction, x.tolist())):
        assert Fraction(root.low[i]) ** 2 <= value <= Fraction(root.high[i]) ** 2
        assert square.low[i] == 0 and value**2 <= float(square.high[i])
    assert Range(4, 9).sqrt().low == 2 and Range(4, 9).sqrt().high == 3


def test_unbounded_ranges():
    line, zero = Range(-math.inf, math.inf), Range(0, 0)
    assert ((line * zero).low, (line * zero).high) == (0, 0)
    assert (Range(1, math.inf) / Range(2, math.inf)).low == 0
    assert (Range(1, 2) / Range(-1, 1)).high == math.inf
    assert (Range.of(LARGEST) + LARGEST).low == LARGEST


def members(rng, noise, error):
    """Forms, and the exact value of each at the symbols given."""
    data = rng.normal(size=(4 + len(noise), noise.shape[1]))
    data[CENTRE] *= rng.choice([0.1, 1, 100], noise.shape[1])
    data[ERROR] = error * np.abs(data[ERROR])
    values = [
        at(column, e) + Fraction(column[ERROR]) * int(rng.choice([-1, 1]))
        for column, e in zip(data.T, noise.T, strict=True)
    ]
    data[0], data[1] = np.inf, np.inf
    Symbols.free(noise.shape).rescale(data[None], 1000)  # which only cuts the ranges
    return Form(data), values


def at(column, noise):
    return Fraction(column[CENTRE]) + sum(
        Fraction(a) * Fraction(e) for a, e in zip(column[4:], noise, strict=True)
    )


def holds(column, noise, value):
    return -float(column[0]) <= value <= float(column[1]) and abs(value - at(column, noise)) <= float(
        column[ERROR]
    )


def cube(a):
    ends = [Range.of(x) * x * x for x in (a.low, a.high)]
    return forms.chord(a, ends[0].hull(ends[1]), *ends, a.range * 6)


OPERATIONS = {
    "add": (forms.add, operator.add),
    "subtract": (forms.subtract, operator.sub),
    "multiply": (forms.multiply, operator.mul),
    "maximum": (forms.maximum, max),
    "minimum": (forms.minimum, min),
    "absolute": (lambda a, _: forms.absolute(a), lambda a, _: abs(a)),
    "square": (lambda a, _: forms.square(a), lambda a, _: a * a),
    "scale": (lambda a, _: forms.scale(a, -0.3, -0.3), lambda a, _: a * Fraction(-0.3)),
    "scale by a range": (lambda a, _: forms.scale(a, 0.3, 0.31), lambda a, _: a * Fraction(0.31)),
    "chord": (lambda a, _: cube(a), lambda a, _: a**3),
}


@pytest.mark.parametrize("error", [0.0, 0.2])
@pytest.mark.parametrize("name", OPERATIONS)
def test_forms_hold_the_exact_value(name, error):
    rng = np.random.default_rng(3)
    noise = np.clip(rng.uniform(-2, 2, (2, 250)), -1, 1)
    (a, xs), (b, ys) = members(rng, noise, error), members(rng, noise, error)
    on_forms, on_values = OPERATIONS[name]
    result = on_forms(a, b)
    for flatten in (1000, 1, 0):
        result.settle(flatten)
        assert all(map(holds, result.data.T, noise.T, map(on_values, xs, ys)))


def test_linear_operations_lose_only_rounding():
    rng = np.random.default_rng(4)
    a, _ = members(rng, np.zeros((3, 50)), 0.0)
    nothing = forms.subtract(forms.scale(a, 2.0, 2.0), forms.add(a, a))
    assert np.all(nothing.ends <= 2e-15 * a.range.magnitude())


def test_a_form_that_overflows_is_flattened():
    huge = Form(np.array([[1e308], [1e308], [0.0], [0.0], [1e308]]))
    result = forms.multiply(forms.add(huge, huge), huge)
    result.settle(1)
    assert result.data[:, 0].tolist() == [math.inf, math.inf, math.inf, 0, 0]


def test_narrowing_keeps_every_point_that_meets_the_condition():
    rng = np.random.default_rng(5)
    noise = np.clip(rng.uniform(-2, 2, (2, 400)), -1, 1)
    noise[0] = rng.uniform(-1, 1, 400)
    (a, xs), (b, ys) = members(rng, noise, 0.0), members(rng, noise, 0.1)
    symbols = Symbols.free(noise.shape)
    empty = symbols.narrow(a.centre, a.slopes, a.error, np.array([doubles_around(x)[1] for x in xs]))
    assert not empty.any() and np.all((symbols.low <= noise) & (noise <= symbols.high))
    assert np.any(symbols.high[0] - noise[0] < 1e-12)
    assert all(map(operator.le, symbols.least(b.centre, b.slopes, b.error).tolist(), ys))

    symbols.rescale(b.data[None], 1000)
    middle, radius = Range(*symbols).ball()
    radius[(symbols.low == -1) & (symbols.high == 1)] = 1
    for column, value, *each in zip(b.data.T, ys, noise.T, middle.T, radius.T, strict=True):
        rescaled = [(Fraction(e) - Fraction(m)) / Fraction(r) for e, m, r in zip(*each, strict=True)]
        assert holds(column, rescaled, value)
