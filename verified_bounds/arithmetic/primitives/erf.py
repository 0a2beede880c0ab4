"""The error function, from its Taylor series about the nearest quarter. u = 2⁻⁵³ is the error of one rounding."""

import math
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, routine
from verified_bounds.arithmetic.functions.constants import PI, as_doubles
from verified_bounds.arithmetic.functions.elementary import around, exp_at, with_sign_of
from verified_bounds.arithmetic.intervals import Range, squared, times
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, ONE, TWO, Primitive, only_at, rising
from verified_bounds.arithmetic.rounding import SMALLEST, UNIT, float_down, float_up, fma

_FLAT = 6  # no double lies between erf 6 and 1
_DEGREE = 16
_ONE = 1 << 140  # the constants are worked out in these parts, and are good to a relative 2⁻¹²⁰
_STEEPEST = Fraction(2 * _ONE, math.isqrt(int(PI * _ONE**2)))  # 2/√π
_RISE = float_down(_STEEPEST), float_up(_STEEPEST)
_BEND = float_down(-2 * _STEEPEST), float_up(-2 * _STEEPEST)


def _sum(k: int, shift: int) -> int:
    """Σ c²ⁿ / ((1 + s)(2 + s)…(n + s)), for c = k/4 and s = shift/2."""
    total, term, n = 0, _ONE, 0
    while term:
        n += 1
        total, term = total + term, term * k * k // (16 * n + 8 * shift)
    return total


def _series(k: int) -> list[float]:
    """About c = k/4: the value and the slope as two doubles each, then the other coefficients.

    The slope is g = (2/√π)·exp(−c²), the value is g·c·`_sum(k, 1)`, and derivative n + 1 is (−1)ⁿ·g·Hₙ(c).
    """
    slope = _STEEPEST * _ONE / _sum(k, 0)
    row = [*as_doubles(slope * Fraction(k * _sum(k, 1), 4 * _ONE), 2), *as_doubles(slope, 2)]
    (top, bottom), before, hermite = slope.as_integer_ratio(), 1, k  # 2ⁿ·Hₙ(c), which is whole
    for n in range(1, _DEGREE):
        bottom *= -2 * (n + 1)
        row.append(top * hermite / bottom)
        before, hermite = hermite, k * hermite - 8 * n * before
    return row


_SERIES = np.array([_series(k) for k in range(4 * _FLAT + 1)])


@routine
def _erf_at(x: float) -> Range:
    """value + slope·h + q·h², where h is exact and |h| ≤ 1/8. The first two terms are summed without loss.

    q's coefficients are under 0.49, 0.38, 0.2, …, so |q| < 0.54 and Horner's rule is off by 1.2u. Four more
    roundings make that 3.4u·h². By Cramér's bound on Hₙ the series' remainder is under 2⁻⁶⁵|h|, and |h| ≤ |x|.
    """
    size = min(abs(x), _FLAT)
    quarters = np.rint(4.0 * size)
    k, h, q = np.int64(quarters), size - 0.25 * quarters, 0.0
    for column in range(_DEGREE + 2, 3, -1):
        q = fma(q, h, _SERIES[k, column])
    value, rise = _SERIES[k, 0], _SERIES[k, 2] * h
    head = value + rise
    lost = (rise - (head - value)) + (_SERIES[k, 1] + fma(_SERIES[k, 2], h, -rise))
    tail = fma(h, fma(h, q, _SERIES[k, 3]), lost)
    error = max(fma(4 * UNIT * h, h, 2.0**-64 * size), min(size, 2 * SMALLEST))  # the last is for underflow
    low, high = around(head, tail, error)
    return with_sign_of(x, max(low, 0.0), min(high, 1.0))


@routine
def _bell(x: Range) -> Range:
    least, most = squared(x)
    return exp_at(-most)[0], exp_at(-least)[1]


@routine
def _slope(x: Range) -> Range:
    return times(_RISE, _bell(x))


@routine
def _curvature(x: Range) -> Range:
    """−(4/√π)·x·exp(−x²)"""
    return times(_BEND, times(x, _bell(x)))


def _floats(x: Floats) -> Floats:
    from scipy.special import erf  # slow to load

    return erf(x)


ERF = Primitive(
    Op.ERF,
    ufuncs=("erf",),
    domain=EVERYWHERE,
    range=rising(_erf_at),
    slope=_slope,
    curvature=_curvature,
    derivative=lambda f, y, x: f(
        Op.MUL,
        f(Op.POW, f(Op.ACOS, -ONE), -ONE / 2),
        f(Op.MUL, TWO, f(Op.EXP, f(Op.NEG, f(Op.POWI, x, TWO)))),
    ),
    rational=only_at(0, 0),
    ball=lambda x: x.erf(),
    floats=_floats,
)
