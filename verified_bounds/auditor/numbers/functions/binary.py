"""The primitives of two arguments. Each gives its range over the points in its domain, and if it is surely defined."""

import numpy as np

from ..ranges import LARGEST, Range, where
from .elementary import PI, power_at
from .table import PRIMITIVES


def _corners(a: Range, b: Range) -> tuple[np.ndarray, np.ndarray]:
    a_low, a_high, b_low, b_high = np.broadcast_arrays(a.low, a.high, b.low, b.high)
    return np.array([a_low, a_low, a_high, a_high]), np.array([b_low, b_high, b_low, b_high])


def _around(end: np.ndarray) -> Range:
    """An infinite end stands for numbers beyond all doubles."""
    return Range(np.minimum(end, LARGEST), np.maximum(end, -LARGEST))


def _hull(values: Range) -> Range:
    return Range(values.low.min(axis=0), values.high.max(axis=0))


def real_power(x: Range, y: Range) -> tuple[Range, np.ndarray]:
    """xʸ is monotone in each argument, so its extremes are at corners."""
    base, exponent = _corners(x, y)
    values = power_at(np.maximum(base, 0.0) + 0.0, _around(exponent))
    return _hull(values), (x.low > 0) | ((x.low == 0) & (y.low > 0))


def mod(a: Range, b: Range) -> tuple[Range, np.ndarray]:
    quotient = a / b
    remainder = a - b * Range(np.floor(quotient.low), np.floor(quotient.high))
    return remainder.cut(b.hull(Range(0.0, 0.0))), (b.low > 0) | (b.high < 0)


def atan2(y: Range, x: Range) -> tuple[Range, np.ndarray]:
    """The angles of a box that neither holds the origin nor crosses the cut lie between those of its corners."""
    up, along = _corners(y, x)
    steep = np.abs(up) > np.abs(along)
    ratio = _around(np.where(steep, along, up)) / _around(np.where(steep, up, along))
    angle = PRIMITIVES["ATAN"].image(ratio).range
    turns = np.where(steep, 0.5, along < 0) * np.where(up < 0, -1.0, 1.0)
    corners = where(steep, -angle, angle) + PI * turns
    origin = (x.low <= 0) & (x.high >= 0) & (y.low <= 0) & (y.high >= 0)
    crosses = (x.low < 0) & (y.low < 0) & (y.high >= 0)
    circle = PI.hull(-PI)
    return where(origin | crosses, circle, _hull(corners).cut(circle)), ~origin
