"""Batches of quantities, each a range together with an affine form c + Σ aₛεₛ ± e, and the operations on them.

Ranges are rounded exactly. Forms are computed to nearest, and their errors padded for it. A form that overflows gets
an error that is infinite or NaN: it then cuts nothing, and `settle` replaces it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .ranges import TINY, UNIT, Range, add_up, multiply_up

# The rows of a batch. With the low end negated, both ends round up, and both are cut by a minimum.
ENDS, ERROR, CENTRE, HEAD = slice(0, 2), 2, 3, 4
TERMS, SLOPES = slice(CENTRE, None), slice(HEAD, None)
SIGNS = np.array([[-1.0], [1.0]])
_UNDERFLOW, _GROWTH = np.array(TINY), np.array(1 + 12 * UNIT)  # NumPy takes arrays sooner than floats


class Form:
    """A column of `data` for each quantity: -low, high, e, c, and then aₛ for each symbol."""

    __slots__ = ("data",)

    def __init__(self, data: np.ndarray) -> None:
        self.data = data

    @property
    def low(self) -> np.ndarray:
        return -self.data[0]

    @property
    def high(self) -> np.ndarray:
        return self.data[1]

    @property
    def range(self) -> Range:
        return Range(-self.data[0], self.data[1])

    @property
    def ends(self) -> np.ndarray:
        return self.data[ENDS]

    @property
    def error(self) -> np.ndarray:
        return self.data[ERROR]

    @property
    def centre(self) -> np.ndarray:
        return self.data[CENTRE]

    @property
    def slopes(self) -> np.ndarray:
        return self.data[SLOPES]

    @property
    def terms(self) -> np.ndarray:
        return self.data[TERMS]

    @property
    def symbols(self) -> int:
        return len(self.data) - HEAD

    def take(self, columns: np.ndarray) -> Form:
        return Form(self.data.take(columns, axis=1))

    def cut(self, to: Range) -> Form:
        data = self.data.copy()
        np.minimum(data[ENDS], ends_of(to), out=data[ENDS])
        return Form(data)

    def settle(self, flatten: float, whole: bool = False) -> np.ndarray | None:
        """Flatten as the hint says, and round a whole range, in place. Returns where it is empty, if it may be."""
        data = self.data
        useful = is_useful(data, flatten)
        if np.count_nonzero(useful) < len(useful):
            np.copyto(data, flat(self.range, self.symbols).data, where=~useful)
        elif not whole:
            return None
        if whole:
            np.floor(data[ENDS], out=data[ENDS])
        return data[0] + data[1] < 0

    def name(self, symbol: int) -> None:
        """Move finite errors, in place, to a symbol that nothing uses."""
        error = self.data[ERROR]
        self.data[HEAD + symbol] = moved = np.where(error < np.inf, error, 0.0)
        error -= moved


def is_useful(data: np.ndarray, flatten: float) -> np.ndarray:
    """Where a form is not to be flattened: never if its error is infinite or NaN."""
    return data[ERROR] - (data[0] + data[1]) * (flatten / 2 + TINY) <= 0


def ends_of(x: Range) -> np.ndarray:
    return np.array([-x.low, x.high])


def limited(ends: Any, limit: np.ndarray) -> np.ndarray:
    """Ends cut to those of a limit. Where the two do not meet there is no run, and they stay as they were."""
    cut = np.minimum(ends, limit)
    return np.where(cut[0] + cut[1] >= 0, cut, ends)


def flat(x: Range, symbols: int) -> Form:
    data = np.zeros((HEAD + symbols, len(x.low)))
    data[0], data[1] = -x.low, x.high
    data[CENTRE], data[ERROR] = x.ball()
    return Form(data)


def constant(low: float, high: float, symbols: int, count: int) -> Form:
    """The same flat value for a whole batch."""
    data = np.zeros((HEAD + symbols, count))
    data[:HEAD] = _head(low, high)
    return Form(data)


@lru_cache(maxsize=4096)
def _head(low: float, high: float) -> np.ndarray:
    return flat(Range([low], [high]), 0).data


@lru_cache(maxsize=256)
def _weights(symbols: int) -> np.ndarray:
    """Times |c|, |a₁|, …: the effect of one rounding of each; and Σ|aₛ| with room for the rounding of c ± it."""
    weights = np.empty((2, 1 + symbols))
    weights[0], weights[1], weights[1, 0] = UNIT, 1.0, UNIT
    return weights * (1 + 2 * (symbols + 4) * UNIT)  # for the roundings of these sums themselves


def rounded(ends: Any, terms: np.ndarray, error: np.ndarray) -> Form:
    """Complete a form, and cut the range to it.

    Each of the terms may be off by one rounding. The error, a sum of products of sizes, may be off by five.
    """
    data = np.empty((CENTRE + len(terms), terms.shape[1]))
    data[TERMS] = terms
    sums = _weights(len(terms) - 1).dot(np.abs(terms))
    error = np.multiply(error + sums[0] + _UNDERFLOW, _GROWTH, data[ERROR])
    centre, radius = terms[0], sums[1] + error
    np.fmin(ends[0], radius - centre, data[0])
    np.fmin(ends[1], radius + centre, data[1])
    return Form(data)


def negate(a: Form) -> Form:
    data = -a.data
    data[ENDS], data[ERROR] = a.data[1::-1], a.data[ERROR]
    return Form(data)


def add(a: Form, b: Form) -> Form:
    return rounded(add_up(a.ends, b.ends), a.terms + b.terms, a.error + b.error)


def subtract(a: Form, b: Form) -> Form:
    return rounded(add_up(a.ends, b.data[1::-1]), a.terms - b.terms, a.error + b.error)


def scale(a: Form, low: float, high: float) -> Form:
    """The product with one constant that lies in [low, high], on one side of 0."""
    if low < 0:
        a, low, high = negate(a), -high, -low
    if low == high == 1:
        return Form(a.data.copy())
    ends = multiply_up(a.ends, low if low == high else np.where(a.ends > 0, high, low))
    error = a.error * low
    if low < high:
        error += (high - low) * np.maximum(a.data[0], a.data[1])
    return rounded(ends, a.terms * low, error)


def _combine(p: Any, a: np.ndarray, q: Any, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms p·a + q·b, and what up to two roundings in each product can add to the error."""
    first, second = p * a, q * b
    return first + second, 2 * _weights(len(a) - 1)[0].dot(np.abs(first) + np.abs(second))


def multiply(a: Form, b: Form, within: Range | None = None) -> Form:
    """a·b = q·a + p·(b - q) + (a - p)(b - q). The range is the product of the ranges, unless one is given."""
    (p, a_radius), (q, b_radius) = a.range.ball(), b.range.ball()
    shifted = b.terms.copy()
    shifted[0] -= q
    terms, rounding = _combine(q, a.terms, p, shifted)
    error = np.abs(q) * a.error + np.abs(p) * b.error + a_radius * b_radius + rounding
    return rounded(ends_of(a.range * b.range if within is None else within), terms, error)


def linear(a: Form, slope: Any, offset: Range, within: Range) -> Form:
    """A value in the range `within` that is slope·a plus something in `offset`."""
    middle, radius = offset.ball()
    terms = a.terms * slope
    error = np.abs(slope) * a.error + radius + UNIT * np.abs(terms[0])
    terms[0] += middle
    return rounded(ends_of(within), terms, error)


def square(a: Form) -> Form:
    """a² = 2p·a - p² + (a - p)²."""
    p, radius = a.range.ball()
    below, above = p * p, radius * radius
    pad = 4 * UNIT * (below + above)
    return linear(a, 2 * p, Range(-below - pad, above - below + pad), a.range.square())


def chord_slope(x: Range, at_low: Range, at_high: Range) -> np.ndarray:
    return ((at_high.low - at_low.low) + (at_high.high - at_low.high)) / (2 * (x.high - x.low))


def chord(a: Form, y: Range, at_low: Range, at_high: Range, curvature: Range) -> Form:
    """f(a), from f's range y, its values at the ends of a's range, and the range of f″."""
    low, high = a.low, a.high
    slope = chord_slope(a.range, at_low, at_high)
    slope = np.where(np.isfinite(slope), slope, 0.0)
    left, right = slope * low, slope * high
    # f - slope·x is within -f″·[0, width²/8] of the line between its values at the ends. Both ends are stacked.
    at_ends = np.maximum(ends_of(at_low) - SIGNS * left, ends_of(at_high) - SIGNS * right)
    bend = np.maximum(ends_of(-curvature), 0.0) * ((high - low) * (high - low) * (0.125 + UNIT) + TINY)
    plain = ends_of(y) + np.maximum(-SIGNS * left, -SIGNS * right)
    # The pads cover the products with the slope, the differences, and the sums here. NaN gives no bound.
    ends = np.fmin(at_ends + 4 * UNIT * (np.abs(at_ends) + bend) + bend, plain + 4 * UNIT * np.abs(plain))
    ends += 2 * UNIT * np.maximum(np.abs(left), np.abs(right))
    return linear(a, slope, Range(-ends[0], ends[1]), y)


def absolute(a: Form, tilt: float = 1) -> Form:
    below, above = a.ends
    mixed = (below > 0) & (above > 0)
    side = np.where(below <= 0, np.where(above <= 0, 0.0, a.data), negate(a).data)  # at 0, neither side
    if not np.count_nonzero(mixed):
        return Form(side)
    # The slope is in [-1, 1], so |x| - slope·x is least at 0 and greatest at an end.
    slope = 2 * (above / (above + below / tilt)) - 1
    gap = np.maximum((1 - slope) * above, (1 + slope) * below) * (1 + 4 * UNIT)
    return Form(np.where(mixed, linear(a, slope, Range(0.0, gap), abs(a.range)).data, side))


def maximum(a: Form, b: Form, tilt: float = 1, limit: np.ndarray | None = None) -> Form:
    """The limit is on a - b."""
    if not np.count_nonzero(a.low < b.high):
        return Form(a.data.copy())
    apart = subtract(a, b).ends
    below, above = apart if limit is None else limited(apart, limit)
    ends = np.array([np.minimum(a.data[0], b.data[0]), np.maximum(a.high, b.high)])
    data = np.where(below <= 0, a.data, b.data)
    np.minimum(data[ENDS], ends, out=data[ENDS])
    mixed = (below > 0) & (above > 0)
    if not np.count_nonzero(mixed):
        return Form(data)
    # With s + t = 1 exactly, max(a, b) - s·a - t·b = max(t·(a - b), s·(b - a)), which lies in [0, 2·half].
    t = 1 - above / (above + below / tilt)
    s = 1 - t
    half = np.maximum(t * above, s * below) * (0.5 + 2 * UNIT)
    terms, rounding = _combine(s, a.terms, t, b.terms)
    terms[0] += half
    return Form(np.where(mixed, rounded(ends, terms, s * a.error + t * b.error + half + rounding).data, data))


def minimum(a: Form, b: Form, tilt: float = 1, limit: np.ndarray | None = None) -> Form:
    if not np.count_nonzero(a.high > b.low):
        return Form(a.data.copy())
    return negate(maximum(negate(a), negate(b), tilt, None if limit is None else limit[::-1]))
