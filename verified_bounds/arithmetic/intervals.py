"""Interval arithmetic without branches. A low end is never +∞, a high end never −∞, and neither is NaN."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.rounding import INF, add_down, add_up, div_down, div_up, mul_down, mul_up

Range = tuple[float, float]


@inlined
def add(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return add_down(a_low, b_low), add_up(a_high, b_high)


@inlined
def subtract(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return add_down(a_low, -b_high), add_up(a_high, -b_low)


@inlined
def multiply(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    # The sign of each end of a says which end of b gives its least product, and which its greatest.
    least_1, most_1 = (b_low, b_high) if a_low >= 0.0 else (b_high, b_low)
    least_2, most_2 = (b_low, b_high) if a_high >= 0.0 else (b_high, b_low)
    low = min(mul_down(a_low, least_1), mul_down(a_high, least_2))
    return low, max(mul_up(a_low, most_1), mul_up(a_high, most_2))


@inlined
def divide(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """The quotients by every non-zero b. Everything, if there is none."""
    if b_high <= 0.0:
        a_low, a_high, b_low, b_high = -a_high, -a_low, -b_high, -b_low
    low = div_down(a_low, b_high if a_low >= 0.0 else abs(b_low))
    high = div_up(a_high, b_high if a_high <= 0.0 else abs(b_low))
    unbounded = (b_high == 0.0) | ((b_low < 0.0) & ((a_low != 0.0) | (a_high != 0.0)))
    return (-INF, INF) if unbounded else (low, high)


@inlined
def absolute(low: float, high: float) -> Range:
    return max(max(low, -high), 0.0), max(-low, high)


@inlined
def square(low: float, high: float) -> Range:
    least, most = absolute(low, high)
    return mul_down(least, least), mul_up(most, most)


@inlined
def minimum(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return min(a_low, b_low), min(a_high, b_high)


@inlined
def maximum(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return max(a_low, b_low), max(a_high, b_high)


@inlined
def less(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return np.float64(a_high < b_low), np.float64(a_low < b_high)


@inlined
def at_most(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return np.float64(a_high <= b_low), np.float64(a_low <= b_high)


@inlined
def equal(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    surely, perhaps = (a_high <= b_low) & (b_high <= a_low), (a_low <= b_high) & (b_low <= a_high)
    return np.float64(surely), np.float64(perhaps)


# The same on pairs, for longer formulas.


@routine
def plus(a: Range, b: Range) -> Range:
    return add(a[0], a[1], b[0], b[1])


@routine
def times(a: Range, b: Range) -> Range:
    return multiply(a[0], a[1], b[0], b[1])


@routine
def over(a: Range, b: Range) -> Range:
    return divide(a[0], a[1], b[0], b[1])


@routine
def line(offset: float, factor: float, a: Range) -> Range:
    """offset + factor·a"""
    low, high = times((factor, factor), a)
    return add_down(offset, low), add_up(offset, high)


@routine
def squared(a: Range) -> Range:
    return square(a[0], a[1])
