"""Powers of non-negative numbers."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import routine
from verified_bounds.arithmetic.functions.elementary import log_parts, scaled_exp_at
from verified_bounds.arithmetic.intervals import Range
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
def power(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """For a ≥ 0. A power is monotone in each operand, so the corners hold its extremes."""
    low, high = INF, 0.0
    for corner in range(4):
        if not ((corner & 1 and a_low == a_high) or (corner & 2 and b_low == b_high)):
            least, most = _power_at(a_high if corner & 1 else a_low, b_high if corner & 2 else b_low)
            low, high = min(low, least), max(high, most)
    return low, high
