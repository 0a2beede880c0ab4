"""Square roots, whole powers and real powers."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.functions.elementary import log_parts, scaled_exp_at
from verified_bounds.arithmetic.intervals import Range, line, over, times
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import ONE, TWO, Domain, Primitive, bits
from verified_bounds.arithmetic.rounding import (
    INF,
    UNIT,
    div_down,
    div_up,
    fma,
    mul_down,
    mul_up,
    sqrt_down,
    sqrt_up,
)

_MOST_SQUARED = 1100.0  # past this exponent no power is exact, bar those of 0 and 1
_ALWAYS_SQUARED = 4.0  # up to this exponent, squaring is as tight as the logarithm


@routine
def _by_squaring(base: float, exponent: float) -> Range:
    """For a whole or half exponent. Exact powers stay exact, but others widen with the exponent."""
    halves = np.int64(2.0 * abs(exponent))
    low, high = (sqrt_down(base), sqrt_up(base)) if halves & 1 else (1.0, 1.0)
    least = most = base
    while halves > 1:
        halves >>= 1
        if halves & 1:
            low, high = mul_down(low, least), mul_up(high, most)
        least, most = mul_down(least, least), mul_up(most, most)
    return (low, high) if exponent > 0.0 else (div_down(1.0, high), div_up(1.0, abs(low)))


@routine
def _by_logarithm(base: float, exponent: float) -> Range:
    """exp(p)·exp(d), where exponent·log(base) = p + d and 1 + d ≤ exp(d) ≤ 1 + d + d²."""
    head, tail, error = log_parts(base)
    logarithm = head + tail
    rest = tail - (logarithm - head)
    p = exponent * logarithm
    low, high = scaled_exp_at(p, 1.0)
    if abs(p) < 750.0:  # past that, the result is out of range whatever d is
        d = fma(exponent, rest, fma(exponent, logarithm, -p))
        doubt = fma(1.01 * abs(exponent), error, fma(d, d, 2.0**-90))
        # 1 + d ± doubt is rounded twice, the second time by up to u.
        low, high = (
            mul_down(low, 1.0 + (d - (doubt + 1.01 * UNIT))),
            mul_up(high, 1.0 + (d + (doubt + 1.01 * UNIT))),
        )
    return low, high


@routine
def _power_at(base: float, exponent: float) -> Range:
    """With limits at 0 and ∞, and 0⁰ = ∞⁰ = 1."""
    if exponent == 0.0 or base == 1.0:
        return 1.0, 1.0
    if base == 0.0 or base == INF:
        return (0.0, 0.0) if (base == 0.0) == (exponent > 0.0) else (INF, INF)
    low, high = (1.0, INF) if (base > 1.0) == (exponent > 0.0) else (0.0, 1.0)
    if abs(exponent) <= _MOST_SQUARED and np.floor(2.0 * exponent) == 2.0 * exponent:
        least, most = _by_squaring(base, exponent)
        low, high = max(low, least), min(high, most)
        if abs(exponent) <= _ALWAYS_SQUARED and low > 2.0**-1000 and high < 2.0**1000:
            return low, high
    least, most = _by_logarithm(base, exponent)
    return max(low, least), min(high, most)


@routine
def _power(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """For a ≥ 0. A power is monotone in each operand, so the corners hold its extremes."""
    low, high = INF, 0.0
    for corner in range(4):
        if not ((corner & 1 and a_low == a_high) or (corner & 2 and b_low == b_high)):
            least, most = _power_at(a_high if corner & 1 else a_low, b_high if corner & 2 else b_low)
            low, high = min(low, least), max(high, most)
    return low, high


@inlined
def _root(low: float, high: float) -> Range:
    return sqrt_down(max(low, 0.0)), sqrt_up(high)


@routine
def _signed_power(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    least, most = intervals.absolute(a_low, a_high)
    low, high = _power(least, most, b_low, b_high)
    if b_low != b_high and a_low < 0.0:  # the exponent is too large for a double to show its parity
        return -high, high
    if a_low >= 0.0 or np.floor(0.5 * b_low) == 0.5 * b_low:
        return low, high
    if a_high <= 0.0:
        return -high, -low
    return -_power(0.0, -a_low, b_low, b_low)[1], _power(0.0, a_high, b_low, b_low)[1]


@inlined
def _whole_power(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """Most are squares, which are spared a call."""
    return intervals.square(a_low, a_high) if b_low == 2.0 else _signed_power(a_low, a_high, b_low, b_high)


@routine
def _real_power(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return _power(max(a_low, 0.0), a_high, b_low, b_high) if a_high > 0.0 else (0.0, 0.0)


@inlined
def _not_negative(low: float, high: float) -> tuple[bool, bool]:
    return low >= 0, high >= 0


@inlined
def _whole_domain(a_low: float, a_high: float, b_low: float) -> tuple[bool, bool]:
    return b_low >= 0 or a_low > 0 or a_high < 0, a_low != a_high


@inlined
def _real_domain(a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[bool, bool]:
    return a_low > 0 or (a_low == 0 and b_low > 0), a_high > 0 or (a_high == 0 and b_high > 0)


@routine
def _root_slope(x: Range, y: Range) -> Range:
    return over((0.5, 0.5), y)


@inlined
def _lowered_power(x: Range, p: Range, by: float) -> Range:
    """x**(p − by), as a factor of a derivative.

    Where it has a pole at the end 0, its sign still holds on the open range. It has one inside only if p is a whole
    number below `by`, and the derivative's other factor is then 0.
    """
    low, high = line(-by, 1.0, p)
    return _signed_power(x[0], x[1], low, high) if _whole_domain(x[0], x[1], low)[0] else (0.0, INF)


@routine
def _power_slope(x: Range, y: Range, p: Range) -> Range:
    return times(p, x if p[0] == p[1] == 2.0 else _lowered_power(x, p, 1.0))


@routine
def _root_curvature(x: Range, y: Range) -> Range:
    return over((-0.25, -0.25), times(x, y))


@inlined
def _power_curvature(x: Range, y: Range, p: Range) -> Range:
    if p[0] == p[1] == 2.0:
        return 2.0, 2.0
    return times(times(p, line(-1.0, 1.0, p)), _lowered_power(x, p, 2.0))


def _rational_root(value: Fraction) -> Fraction | None:
    root = Fraction(math.isqrt(abs(value.numerator)), math.isqrt(value.denominator))
    return root if root * root == value else None


def _rational_power(base: Fraction, exponent: Fraction) -> Fraction | None:
    if base == 1 or (base == 0 and exponent > 0):
        return base
    return base**exponent.numerator if exponent.denominator == 1 and (base or not exponent) else None


def _power_bits(base: Fraction, exponent: Fraction) -> int:
    return abs(exponent.numerator) * (bits(base) - 1)


def _whole_derivative(f: Callable[..., int], y: int, x: int, n: Fraction) -> int:
    if n == -1:
        return f(Op.NEG, f(Op.POWI, y, TWO))
    if n < 0:
        return f(Op.MUL, n, f(Op.MUL, y, f(Op.POWI, x, -ONE)))
    return f(Op.MUL, n, x if n == 2 else f(Op.POWI, x, n - 1) if n > 2 else ONE)


SQRT = Primitive(
    Op.SQRT,
    ufuncs=("sqrt",),
    domain=Domain(_not_negative, "sqrt of a negative number"),
    range=_root,
    lanes=_root,
    slope=_root_slope,
    curvature=_root_curvature,
    derivative=lambda f, y, x: f(Op.MUL, ONE / 2, f(Op.POWI, y, -ONE)),
    rational=_rational_root,
    ball=lambda x: x.sqrt(),
    floats=np.sqrt,
)
POWI = Primitive(
    Op.POWI,
    ("a", "n"),
    in_formulas=False,
    domain=Domain(_whole_domain, "a negative power of zero"),
    range=_whole_power,
    slope=_power_slope,
    curvature=_power_curvature,
    derivative=_whole_derivative,
    rational=_rational_power,
    least_bits=_power_bits,
    ball=operator.pow,
    floats=np.power,
)
POW = Primitive(
    Op.POW,
    ("a", "b"),
    in_formulas=False,
    domain=Domain(_real_domain, "a fractional power of a negative number, or a negative power of zero"),
    range=_real_power,
    slope=_power_slope,
    curvature=_power_curvature,
    derivative=lambda f, y, x, b: f(Op.MUL, b, f(Op.MUL, y, f(Op.POWI, x, -ONE))),
    rational=lambda a, b: _rational_power(a, b) if a > 0 or a == 0 < b else None,
    least_bits=_power_bits,
    ball=operator.pow,
    floats=np.power,
)
