"""Enclosures of exp, log, the hyperbolic functions and powers at a point, from Taylor series.

An infinite argument gives the limit. In the error bounds, u = 2⁻⁵³ is the relative error of one rounding.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from verified_bounds.arithmetic.compiled.jit import inlined
from verified_bounds.arithmetic.functions.constants import LOG_2, as_doubles
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.rounding import (
    INF,
    LARGEST,
    SMALLEST,
    UNIT,
    add_down,
    add_up,
    div_down,
    div_up,
    fma,
    from_bits,
    mul_down,
    mul_up,
    to_bits,
)

ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits of the sum then hold

_PER_LOG_2 = float(1 / LOG_2)
_LOG_2_HEAD, _LOG_2_TAIL = as_doubles(LOG_2, 2)
_LOG_2_SHORT = round(LOG_2 * 2**42) / 2**42  # its product with any exponent is exact
_LOG_2_REST = float(LOG_2 - Fraction(_LOG_2_SHORT))
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(2, 14))
_SINH_SERIES = tuple(1 / math.factorial(n) for n in range(3, 21, 2))
_LOG_SERIES = tuple(2 / n for n in range(3, 23, 2))


@intrinsic
def polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule with one rounding a step. The constant term comes first."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *lower, total = (builder.extract_value(values[1], i) for i in range(len(coefficients)))
        for coefficient in reversed(lower):
            total = builder.fma(total, values[0], coefficient)
        return total

    return types.float64(types.float64, coefficients), generate


@inlined
def around(head: float, tail: float, error: float) -> Range:
    """head + tail ± error. The error must allow for one more rounding of the tail."""
    return add_down(head, tail - error), add_up(head, tail + error)


@inlined
def with_sign_of(x: float, low: float, high: float) -> Range:
    """An odd function at x, from its enclosure at |x|."""
    return (-high, -low) if x < 0.0 else (low, high)


@inlined
def _two_to(exponent: int) -> float:
    return from_bits((exponent + 1023) << 52)


@inlined
def _exp_parts(x: float) -> tuple[int, float, float]:
    """k, r and t with eˣ = 2ᵏ(1 + r + t) and |r| < 0.3466, for |x| < 750. t is off by 2.2u·r² + 2⁻¹⁰⁰|k|.

    r is exact: unless k = 0, it is a multiple of 2⁻⁵⁴ below ½. In units of u·r², Horner's rule loses 0.72,
    the square and the last sum 0.57 each, and the series' remainder 0.33.
    """
    rounded = fma(x, _PER_LOG_2, ROUNDER)
    k = rounded - ROUNDER
    r = fma(-k, _LOG_2_HEAD, x)
    square, series, shift = r * r, polynomial(r, _EXP_SERIES), -k * _LOG_2_TAIL
    tail = fma(square, series, shift * fma(square, series, 1.0 + r))
    return to_bits(rounded) - to_bits(ROUNDER), r, tail


@inlined
def scaled_exp_at(x: float, factor: float) -> Range:
    """factor·eˣ, for a factor of 1 or ½."""
    k, r, tail = _exp_parts(min(max(x, -746.0), 711.0))
    head = 1.0 + r
    # Two more roundings of the tail. Where this bound underflows, rounding 1 + x outward is enough.
    error = fma(4 * UNIT * r, r, min(2.0**-88, 4 * UNIT * abs(x)))
    low, high = around(head, (r - (head - 1.0)) + tail, error)
    first, second = factor * _two_to(k >> 1), _two_to(k - (k >> 1))
    return mul_down(low * first, second), mul_up(high * first, second)


@inlined
def exp_at(x: float) -> Range:
    return scaled_exp_at(x, 1.0)


@inlined
def tanh_at(x: float) -> Range:
    """t/(t + 2) for t = e^(2|x|) − 1.

    t is off by 1.8u of itself if k = 0. Otherwise it is off by 3.3u, of which the quotient feels at most 0.83
    (and nothing once 2ᵏ − 1 is inexact). The sum, the quotient and the widening each round once: under 6u.
    """
    size = min(abs(x), 20.0)
    k, r, tail = _exp_parts(2.0 * size)
    scale = _two_to(k)
    t = fma(scale, tail, fma(scale, r, scale - 1.0))
    value = t / (t + 2.0)
    low, high = value * (1.0 - 6 * UNIT), min(value * (1.0 + 6 * UNIT), 1.0)
    if size < 2.0**-27:  # x − x³/3 ≤ tanh x ≤ x
        low, high = from_bits(max(to_bits(size) - 1, 0)), size
    return with_sign_of(x, low, high)


@inlined
def sigmoid_at(x: float) -> Range:
    small, large = exp_at(-abs(x))
    if x >= 0.0:
        small, large = large, small
    low = div_down(1.0 if x >= 0.0 else small, add_up(1.0, small))
    return low, div_up(1.0 if x >= 0.0 else large, add_down(1.0, large))


@inlined
def log_parts(x: float) -> tuple[float, float, float]:
    """Arguments for `around` that enclose log x, for 0 < x < ∞.

    With x = 2ᵏ(1 + f) and s = f/(2 + f), log(1 + f) = f − s(f − R), where R = 2s²/3 + 2s⁴/5 + … < 0.07|f|.
    s rounds twice, f − R is off by 1.7u with the series' remainder, and four roundings follow: under 8u.
    """
    subnormal = x < 2.0**-1022
    bits = to_bits(x * 2.0**54 if subnormal else x)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    f = from_bits(bits - (exponent << 52)) - 1.0
    k = np.float64(np.int32(exponent)) - (54.0 if subnormal else 0.0)
    s = f / (2.0 + f)
    tail = s * fma(s * s, polynomial(s * s, _LOG_SERIES), -f)
    whole = k * _LOG_2_SHORT
    head = whole + f
    return head, (f - (head - whole)) + fma(k, _LOG_2_REST, tail), 8 * UNIT * abs(tail) + 2.0**-90 * abs(k)


@inlined
def log_at(x: float) -> Range:
    """(−∞, −LARGEST) at and below zero."""
    head, tail, error = log_parts(x)
    low, high = around(head, tail, error)
    if x == INF:
        low, high = LARGEST, INF
    return (low, high) if x > 0.0 else (-INF, -LARGEST)


@inlined
def small_sinh_at(x: float) -> Range:
    """For |x| ≤ 1. The tail is off by 5.3u of itself, with the series' remainder."""
    tail = x * (x * x) * polynomial(x * x, _SINH_SERIES)
    return around(x, tail, max(7 * UNIT * abs(tail), min(abs(x), SMALLEST)))
