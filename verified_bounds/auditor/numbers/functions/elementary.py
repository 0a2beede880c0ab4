"""π, and exp, log and powers at doubles. At 0 and at infinity they give their limits."""

import numpy as np

from ..ranges import LARGEST, UNIT, Range, divide_up, multiply_up, where
from .series import Series

PI = Range(float.fromhex("0x1.921fb54442d18p+1"), float.fromhex("0x1.921fb54442d19p+1"))
LOG_2 = float.fromhex("0x1.62e42fefa39efp-1")  # within half a UNIT, relatively

exp = Series(lambda x: x.exp(), flat=(-750.0, 750.0), values=(0.0, np.inf))
_log_near_one = Series(lambda x: x.log(), steps=128)


def log(x: np.ndarray) -> Range:
    """For x ≥ 0. It is split exactly as m·2ᵉ, with ¾ ≤ m < 1½."""
    mantissa, twos = np.frexp(np.where((x > 0) & (x < np.inf), x, 1.0))
    small = mantissa < 0.75
    shift = (twos - small) * LOG_2
    pad = 3 * UNIT * np.abs(shift)
    value = _log_near_one(np.where(small, 2 * mantissa, mantissa)) + Range(shift - pad, shift + pad)
    return where(x == 0, Range(-np.inf, -LARGEST), where(x == np.inf, Range(LARGEST, np.inf), value))


def _whole_power(base: Range, n: np.ndarray) -> Range:
    """For base ≥ 0, by repeated squaring, which is exact if the result is a double."""
    # The ends are stacked, with the low one negated so that both round up.
    square, count = np.array([-np.minimum(base.low, LARGEST), base.high]), np.abs(n).astype(np.int64)
    one = np.array([-np.ones_like(base.low), np.ones_like(base.low)])
    if (n < 0).any():
        square = np.where(n < 0, divide_up(one, np.abs(square[::-1])), square)
    ends = np.where(count & 1, square, one)
    while (count := count >> 1).any():
        square = multiply_up(square, np.abs(square))
        if (count & 1).any():
            ends = np.where(count & 1, multiply_up(ends, np.abs(square)), ends)
    return Range(np.abs(ends[0]), ends[1])


def power_at(x: np.ndarray, y: Range) -> Range:
    """xʸ for x ≥ 0, with 0⁰ = 1."""
    halves = 2 * y.low
    simple = (y.low == y.high) & (halves == np.floor(halves)) & (np.abs(halves) <= 2048)
    rooted = simple & (y.low != np.floor(y.low))
    base = where(rooted, Range.of(x).sqrt(), Range.of(x)) if rooted.any() else Range.of(x)
    value = _whole_power(base, np.where(rooted, halves, np.where(simple, y.low, 0.0)))
    if (simple & (np.abs(halves) <= 32)).all():
        return value
    # Squaring loses about |y| units, and this way |y·log x|.
    exponent = y * log(x)
    general = Range(exp(exponent.low).low, np.where((x == 0) & (y.low > 0), 0.0, exp(exponent.high).high))
    return where(simple, general.cut(value), general)
