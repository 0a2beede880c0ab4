"""The primitives of one argument. Each is one entry: its values at points, where it turns, its domain and its f″."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb

from ..ranges import LARGEST, TINY, UNIT, Range, where
from .elementary import PI, exp, log, power_at
from .series import WHOLE_LINE, Series

EVERYTHING = Range(*WHOLE_LINE)


class Image(NamedTuple):
    range: Range  # over the points of x that are in the domain
    defined: np.ndarray  # surely, on all of x
    at_low: Range
    at_high: Range


@dataclass(frozen=True)
class Primitive:
    """f itself, and what is needed to enclose it over a range."""

    at: Callable[[np.ndarray], Range]  # f at doubles within `ends`, or its limit there
    curvature: Callable[[Range, Range], Range]  # f″, from the ranges of x and f(x)
    turns: Callable[[Range, Range], Range] = lambda x, y: y  # adds the extremes inside x to y
    ends: tuple[float, float] = WHOLE_LINE  # of the domain
    hole: Callable[[Range], np.ndarray] | None = None  # may f be undefined in x, though within `ends`?
    ball: Callable[[arb], arb] = lambda x: arb.nan()  # f by Arb, if `at` is no series

    def on_ball(self, x: arb) -> arb:
        """It is not finite outside the domain."""
        return self.at.on_ball(x) if isinstance(self.at, Series) else self.ball(x)

    def image(self, x: Range) -> Image:
        defined = (x.low >= self.ends[0]) & (x.high <= self.ends[1])
        if self.hole:
            defined = defined & ~self.hole(x)
        # An end at 0 gets the sign of the side that x lies on, which a pole needs.
        points = np.array([x.low + 0.0, -(0.0 - x.high)])
        if self.ends != WHOLE_LINE:
            points = np.minimum(np.maximum(points, self.ends[0]), self.ends[1]) + 0.0
        values = self.at(points)
        at_low, at_high = values[0], values[1]
        return Image(self.turns(x, at_low.hull(at_high)), defined, at_low, at_high)


def _holds_zero(x: Range) -> np.ndarray:
    return (x.low <= 0) & (x.high >= 0)


def _holds_angle(x: Range, offset: float, period: float) -> np.ndarray:
    """May (offset + k·period)·π lie in x, for a whole k, if x is more than a point?"""
    low, high = ((end / PI.low - offset) / period for end in (x.low, x.high))
    # π, the quotient, the difference and the sum with the pad are each off by one rounding.
    first, last = np.ceil(low - 8 * UNIT * (np.abs(low) + 1)), np.floor(high + 8 * UNIT * (np.abs(high) + 1))
    return ~(first > last) & (x.low < x.high)


def _wave(peak: float) -> Callable[[Range, Range], Range]:
    """The extremes of a wave that is 1 at peak·π."""
    return lambda x, y: Range(
        np.where(_holds_angle(x, peak + 1, 2), -1.0, y.low), np.where(_holds_angle(x, peak, 2), 1.0, y.high)
    )


def _valley(first: float, last: float, least: float) -> Callable[[Range, Range], Range]:
    """One minimum, of at least `least`, somewhere from `first` to `last`."""
    return lambda x, y: Range(np.where((x.low <= last) & (x.high >= first), least, y.low), y.high)


def _bell(s: Range) -> Range:
    """s(1 − s), which is the slope of the sigmoid where its value is s."""
    return 0.25 - (s - 0.5).square()


def _root_curvature(_: Range, y: Range) -> Range:
    """−1/(4y³), in plain floats because it is hot. Three quotients round, or underflow."""
    ends = np.abs([y.low, y.high])
    most, least = 0.25 / ends / ends / ends
    return Range(-most * (1 + 8 * UNIT) - TINY, TINY - np.minimum(least, LARGEST) * (1 - 8 * UNIT))


def _arc_curvature(x: Range) -> Range:
    return x * power(Fraction(-3, 2), False).image(1.0 - x.square()).range


def _silu_curvature(x: Range, _: Range) -> Range:
    s = PRIMITIVES["SIGMOID"].image(x).range
    return _bell(s) * (2.0 + x * (1.0 - 2.0 * s))


SIGNED, SATURATED = (-1.0, 1.0), (-750.0, 750.0)
LEAST_SILU = -0.27846454276107385  # just below −W(1/e), which silu takes at −1 − W(1/e)

PRIMITIVES: dict[str, Primitive] = {
    "SQRT": Primitive(
        lambda x: Range(np.minimum(x, LARGEST), x).sqrt(),
        _root_curvature,
        ends=(0.0, np.inf),
        ball=arb.sqrt,
    ),
    "EXP": Primitive(exp, lambda x, y: y),
    "LOG": Primitive(log, lambda x, y: -1.0 / x.square(), ends=(0.0, np.inf), hole=_holds_zero, ball=arb.log),
    "SIN": Primitive(Series(lambda x: x.sin(), values=SIGNED), lambda x, y: -y, _wave(0.5)),
    "COS": Primitive(Series(lambda x: x.cos(), values=SIGNED), lambda x, y: -y, _wave(0.0)),
    "TAN": Primitive(
        Series(lambda x: x.tan(), steps=256),
        lambda x, y: y * (2.0 * y.square() + 2.0),
        lambda x, y: where(_holds_angle(x, 0.5, 1), EVERYTHING, y),
        hole=lambda x: _holds_angle(x, 0.5, 1),
    ),
    "ASIN": Primitive(Series(lambda x: x.asin(), steps=512), lambda x, y: _arc_curvature(x), ends=SIGNED),
    "ACOS": Primitive(Series(lambda x: x.acos(), steps=512), lambda x, y: -_arc_curvature(x), ends=SIGNED),
    "ATAN": Primitive(
        Series(lambda x: x.atan(), flat=(-(2.0**60), 2.0**60)),
        lambda x, y: -2.0 * x / (1.0 + x.square()).square(),
    ),
    "SINH": Primitive(Series(lambda x: (x.exp() - (-x).exp()) / 2, arb.sinh, flat=SATURATED), lambda x, y: y),
    "COSH": Primitive(
        Series(lambda x: (x.exp() + (-x).exp()) / 2, arb.cosh, flat=SATURATED, values=(1.0, np.inf)),
        lambda x, y: y,
        _valley(0.0, 0.0, 1.0),
    ),
    "TANH": Primitive(
        Series(lambda x: 1 - 2 / (1 + (2 * x).exp()), arb.tanh, steps=128, flat=(-20.0, 20.0), values=SIGNED),
        lambda x, y: y * (2.0 * y.square() - 2.0),
    ),
    "SIGMOID": Primitive(
        Series(lambda x: 1 / (1 + (-x).exp()), flat=(-750.0, 40.0), values=(0.0, 1.0)),
        lambda x, y: _bell(y) * (1.0 - 2.0 * y),
    ),
    "ERF": Primitive(
        Series(lambda x: x.erf(), flat=(-7.0, 7.0), values=SIGNED),
        lambda x, y: -4.0 / PI.sqrt() * x * PRIMITIVES["EXP"].image(-x.square()).range,
    ),
    "SILU": Primitive(
        Series(lambda x: x / (1 + (-x).exp()), flat=(-800.0, np.inf), values=(LEAST_SILU, np.inf)),
        _silu_curvature,
        _valley(-1.278464542762, -1.278464542761, LEAST_SILU),
    ),
}

UNKNOWN = Primitive(
    lambda x: Range(np.full(x.shape, -np.inf), np.full(x.shape, np.inf)),
    lambda x, y: y,
    hole=lambda x: np.ones(x.low.shape, dtype=bool),
)


def primitive(op: str) -> Primitive:
    """An operation without an entry is unbounded, and perhaps undefined."""
    return PRIMITIVES.get(op, UNKNOWN)


@lru_cache(maxsize=1024)
def power(p: Fraction, whole: bool) -> Primitive:
    """xᵖ, as `POWI` if `whole` and else as `POW`."""
    odd = whole and p % 2 == 1
    exponent, factor = Range.of(p), Range.of(p * (p - 1))

    def at(x: np.ndarray) -> Range:
        size = power_at(np.abs(x), exponent)
        return where(np.signbit(x), -size, size) if odd else size

    def turns(x: Range, y: Range) -> Range:
        extreme = Range(0.0, 0.0) if p > 0 else Range(-np.inf if odd else LARGEST, np.inf)
        return where((x.low < 0) & (x.high > 0), y.hull(extreme), y) if p else y

    return Primitive(
        at,
        lambda x, y: factor * power(p - 2, whole).image(x).range,
        turns,
        WHOLE_LINE if whole else (0.0, np.inf),
        _holds_zero if p < 0 or (p == 0 and not whole) else None,
    )
