"""Enclosures of sine, cosine and arctangent, from Taylor series. u = 2⁻⁵³, as in elementary.py."""

import math
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.functions.constants import PI, arctangent, as_doubles
from verified_bounds.arithmetic.functions.elementary import ROUNDER, around, polynomial, with_sign_of
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.rounding import SMALLEST, UNIT, float_down, float_up, fma, from_bits, to_bits

# (k, r, rest) stands for the angle k·π/2 + r + rest, modulo 4π, to within 2⁻¹⁰⁰|r| + 2⁻¹²⁴ (exactly if the
# angle is below π/4). |r| < 0.7855 and |rest| ≤ u|r| + 2⁻⁷⁸.
Reduced = tuple[int, float, float]

MODERATE = 2.0**27  # `reduce_moderate` serves angles below this size
OVER_A_TURN = 7.0  # between 2π and 5π/2
PI_LOW, PI_HIGH = float_down(PI), float_up(PI)

_PER_QUARTER = float(2 / PI)
_QUARTER_1, _QUARTER_2, _QUARTER_3 = as_doubles(PI / 2, 3)
_DIGIT_BITS = 26
_DIGIT = 1 << _DIGIT_BITS
_PER_QUARTER_BITS = int(2 / PI * _DIGIT**47)
# Entry i + 1 is the digit of 2/π that has weight 2^(−26i).
_DIGITS = np.array([(_PER_QUARTER_BITS >> _DIGIT_BITS * (48 - i)) % _DIGIT for i in range(49)])

_SIN_SERIES = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(3, 19, 2))
_COS_SERIES = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(2, 18, 2))
_ATAN_SERIES = tuple((-1) ** (n // 2) / n for n in range(3, 17, 2))
_EIGHTHS = [arctangent(Fraction(i, 8)) for i in range(9)]
_ANCHORS = np.array([as_doubles(angle, 2) for angle in _EIGHTHS + [PI / 2 - angle for angle in _EIGHTHS]])


@inlined
def reduce_moderate(x: float) -> Reduced:
    rounded = fma(x, _PER_QUARTER, ROUNDER)
    k = rounded - ROUNDER
    first = fma(-k, _QUARTER_1, x)  # exact: unless k = 0, a multiple of 2⁻⁵³ below 1
    second = -k * _QUARTER_2
    r = first + second
    taken = r - first
    lost = (first - (r - taken)) + (second - taken)
    return to_bits(rounded) & 7, r, lost + fma(-k, _QUARTER_3, fma(-k, _QUARTER_2, -second))


@routine
def reduce_huge(x: float) -> Reduced:
    """Long multiplication by 2/π, keeping only the columns from 2⁰ down to 2⁻¹⁸²; the rest is under 2⁻¹⁵⁴."""
    place = ((to_bits(abs(x)) >> 52) - 1075) // _DIGIT_BITS
    whole = x * from_bits((1023 - _DIGIT_BITS * place) << 52)  # a whole number below 2⁷⁸
    top = np.int64(whole * 2.0**-52)
    lower = np.int64(whole - top * 2.0**52)
    middle, bottom = lower >> _DIGIT_BITS, lower & (_DIGIT - 1)
    total, head, tail, weight = 0, 0.0, 0.0, 2.0**-182
    for at in range(place + 8, place, -1):
        total += bottom * _DIGITS[at] + middle * _DIGITS[at + 1] + top * _DIGITS[at + 2]
        if weight < 1.0:
            # Digits of either sign, so that a fraction near a whole number suffers no cancellation.
            carry = (total + _DIGIT // 2) >> _DIGIT_BITS
            term = (total - carry * _DIGIT) * weight
            tail += head - ((term + head) - term)
            total, head, weight = carry, term + head, weight * _DIGIT
    product = head * _QUARTER_1
    rest = fma(head, _QUARTER_1, -product) + fma(head, _QUARTER_2, tail * _QUARTER_1)
    r = product + rest
    return total & 7, r, rest - (r - product)


@inlined
def sine_of(x: float, k: int, r: float, rest: float) -> Range:
    """sin(k·π/2 + r + rest), where x was reduced to r and rest. One more quarter turn gives the cosine.

    With the series' remainder and the rounding in `around`, the tail is off by 1.1u·|r|³ for a sine and by
    2.4u·r² for a cosine. The other terms cover the reduction and underflow.
    """
    z = r * r
    if k & 1:
        head, tail, error = 1.0, fma(z, polynomial(z, _COS_SERIES), -rest * r), 2.5 * UNIT * z
    else:
        cube = r * z
        head, tail = r, fma(cube, polynomial(z, _SIN_SERIES), rest * fma(-0.5, z, 1.0))
        error = 1.25 * UNIT * abs(cube)
    error = fma(2.0**-98, fma(2.0**-22, min(abs(x), 1.0), abs(r)), error)
    low, high = around(head, tail, max(error, min(abs(x), SMALLEST)))
    high = min(high, 1.0)
    return (-high, -low) if k & 2 else (low, high)


@inlined
def quadrant(k: int, r: float) -> int:
    """r has the right sign: no double is within 2⁻⁶² of a non-zero multiple of π/2, as a test confirms."""
    return k - 1 if r < 0.0 else k


@inlined
def sine_between(first: int, last: int, start: Range, end: Range) -> Range:
    """The sine's range over less than OVER_A_TURN, from the quadrants of the ends and the values there."""
    crossed = (last - first) & 7
    low = -1.0 if (2 - first) & 3 < crossed else min(start[0], end[0])
    return low, 1.0 if -first & 3 < crossed else max(start[1], end[1])


@routine
def atan_at(x: float) -> Range:
    """atan(n/d) = atan c + atan s, where c is the nearest eighth and s = (n − cd)/(d + cn), so |s| ≤ 1/16.

    s rounds three times, unless it is x itself. With three more roundings, the tail is off by under 9u.
    """
    size = min(abs(x), 2.0**200)
    n, d, sign, first_anchor = (size, 1.0, 1.0, 0) if size <= 1.0 else (1.0, size, -1.0, 9)
    eighths = np.rint(8.0 * n / d)
    s = sign * fma(-0.125 * eighths, d, n) / fma(0.125 * eighths, n, d)
    at = first_anchor + np.int64(eighths)
    tail = s * (s * s) * polynomial(s * s, _ATAN_SERIES)
    head = _ANCHORS[at, 0] + s
    error = 9 * UNIT * abs(tail) + (3.1 * UNIT * abs(s) + 2.0**-100 if at else 0.0)
    tail = (s - (head - _ANCHORS[at, 0])) + (_ANCHORS[at, 1] + tail)
    low, high = around(head, tail, max(error, min(size, SMALLEST)))
    return with_sign_of(x, low, high)
