"""Arrays of ranges, rounded outward to the nearest doubles, so that exact results stay exact.

A range holds real numbers. So an end may be infinite, but a low end is never +∞, a high end never -∞, and neither NaN.
"""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np

UNIT = 2.0**-53  # rounding to nearest is off by at most this much of its result, or else underflows
TINY = 2.0**-1000  # more than the sum of all the underflows in any one operation
LARGEST = sys.float_info.max
FEW = 12  # for so few numbers, Python is quicker than thirty calls of NumPy


def _raised(x: Any, where: Any) -> np.ndarray:
    """The next double above x in the places given, where x is below +∞."""
    if not np.count_nonzero(where):
        return x
    if x.size < 200:
        return np.nextafter(x, np.where(where, np.inf, x))
    bits = (x + 0.0).view(np.int64)  # faster on long arrays; adding 0 turns -0 into 0
    return (bits + ((bits >> 63) | 1) * where).view(np.float64)


def add_up(a: Any, b: Any) -> np.ndarray:
    # Taking the larger operand from the sum is exact (Dekker), so one test sees whether the sum fell short.
    # Rounding is monotone, so neither raises a false alarm.
    total = np.add(a, b)
    return _raised(total, (total - a < b) | (total - b < a))


def _split(x: Any) -> tuple[Any, Any]:
    scaled = x * 134217729.0
    head = scaled - (scaled - x)
    return head, x - head


def _exceeds(a: Any, b: Any, product: Any, by: Any = 0.0) -> Any:
    """Is the rounded product surely at least a·b + by? Dekker's residual is exact, but near overflow and underflow."""
    (a1, a2), (b1, b2), size = _split(a), _split(b), abs(product)
    residual = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return (residual <= -by) & (size > 2.0**-960) & (size < 2.0**1020)


def _multiply_one_up(a: float, b: float) -> float:
    product = a * b if a and b else -0.0
    if product == 0 and math.copysign(1.0, product) < 0:
        return 0.0
    return product if _exceeds(a, b, product) else math.nextafter(product, math.inf)


_multiply_few_up = np.frompyfunc(_multiply_one_up, 2, 1)


def multiply_up(a: Any, b: Any) -> np.ndarray:
    """An infinite end stands for large numbers, so 0·∞ is 0. A negative product that underflows is at most 0."""
    product = np.multiply(a, b)
    if product.size <= FEW:
        return np.asarray(_multiply_few_up(a, b), dtype=float)
    result = _raised(product, ~_exceeds(a, b, product) & (product < np.inf))
    return np.where((a == 0) | (b == 0) | ((product == 0) & np.signbit(product)), 0.0, result)


def divide_up(a: Any, b: Any) -> np.ndarray:
    """For b > 0, and not both infinite."""
    quotient = np.divide(a, b)
    back = quotient * b  # within a factor of 2 of a, so that their difference is exact
    enough = _exceeds(-quotient, b, -back, a - back) | (a == 0) | (b == np.inf)
    return _raised(quotient, ~(enough | ((quotient == 0) & (a < 0))) & (quotient < np.inf))


def doubles_around(value: Fraction | int) -> tuple[float, float]:
    """The nearest doubles at or below and at or above a rational."""
    if not -LARGEST <= value <= LARGEST:
        return (LARGEST, math.inf) if value > 0 else (-math.inf, -LARGEST)
    near = float(value)
    return (
        near if near <= value else math.nextafter(near, -math.inf),
        near if near >= value else math.nextafter(near, math.inf),
    )


class Range:
    """Low and high ends of one shape. Operators broadcast, and take a double or an array of them as exact."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that array + Range comes here

    def __init__(self, low: Any, high: Any) -> None:
        self.low: np.ndarray = np.asarray(low, dtype=float)
        self.high: np.ndarray = np.asarray(high, dtype=float)

    @staticmethod
    def of(value: Any) -> Range:
        """The tightest range around a rational, a double or an array of doubles."""
        if isinstance(value, Fraction | int):
            return Range(*doubles_around(value))
        return value if isinstance(value, Range) else Range(value, value)

    def __repr__(self) -> str:
        return f"Range({self.low!r}, {self.high!r})"

    def __getitem__(self, index: Any) -> Range:
        return Range(self.low[index], self.high[index])

    def __neg__(self) -> Range:
        return Range(-self.high, -self.low)

    def __abs__(self) -> Range:
        return Range(np.maximum(np.maximum(self.low, -self.high), 0.0), self.magnitude())

    def __add__(self, other: Any) -> Range:
        other = Range.of(other)
        return Range(-add_up(-self.low, -other.low), add_up(self.high, other.high))

    def __sub__(self, other: Any) -> Range:
        return self + -Range.of(other)

    def __rsub__(self, other: Any) -> Range:
        return -self + other

    def __mul__(self, other: Any) -> Range:
        other = Range.of(other)
        a, b, c, d = self.low, self.high, other.low, other.high
        if a.shape != c.shape:
            a, b, c, d = np.broadcast_arrays(a, b, c, d)
        corners = multiply_up(np.array([[-a, -a, -b, -b], [a, a, b, b]]), np.array([c, d, c, d])).max(axis=1)
        return Range(-corners[0], corners[1])

    def __truediv__(self, other: Any) -> Range:
        """The whole line where the divisor may be 0."""
        other = Range.of(other)
        top, bottom = where(other.high < 0, -self, self), abs(other)
        low = -divide_up(-top.low, np.where(top.low < 0, bottom.low, bottom.high))
        high = divide_up(top.high, np.where(top.high > 0, bottom.low, bottom.high))
        return where(bottom.low > 0, Range(low, high), Range(-np.inf, np.inf))

    def __rtruediv__(self, other: Any) -> Range:
        return Range.of(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def square(self) -> Range:
        size = abs(self)
        ends = multiply_up(np.array([-size.low, size.high]), np.array([size.low, size.high]))
        return Range(-ends[0], ends[1])

    def sqrt(self) -> Range:
        """Over the points that are not negative."""
        low, high = np.maximum(self.low, 0.0), np.maximum(self.high, 0.0)
        below, above = np.sqrt(low), np.sqrt(high)
        too_large, too_small = multiply_up(below, below) > low, -multiply_up(-above, above) < high
        return Range(-_raised(-below, too_large), _raised(above, too_small & (above < np.inf)))

    def magnitude(self) -> np.ndarray:
        return np.maximum(-self.low, self.high)

    def ball(self) -> tuple[np.ndarray, np.ndarray]:
        """A finite middle, and a radius that reaches both ends."""
        middle = 0.5 * self.low + 0.5 * self.high
        middle = np.where(np.isfinite(middle), middle, 0.0)
        return middle, np.maximum(self.high - middle, middle - self.low) * (1 + 2 * UNIT)

    def hull(self, other: Range) -> Range:
        return Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def cut(self, other: Range) -> Range:
        """The intersection, whose ends are reversed if it is empty."""
        return Range(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def inward(self, whole: Any) -> Range:
        """Rounded to the whole numbers within, in the places given."""
        return where(whole, Range(np.ceil(self.low), np.floor(self.high)), self)


def where(condition: Any, a: Range, b: Range) -> Range:
    return Range(np.where(condition, a.low, b.low), np.where(condition, a.high, b.high))
