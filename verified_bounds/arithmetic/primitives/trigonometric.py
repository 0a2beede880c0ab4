"""π, the sine, the cosine and the tangent."""

from typing import Any, cast

import numpy as np

from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.functions.circular import (
    MODERATE,
    OVER_A_TURN,
    PI_HIGH,
    PI_LOW,
    quadrant,
    reduce_huge,
    reduce_moderate,
    sine_between,
    sine_of,
)
from verified_bounds.arithmetic.intervals import Range, line, over, squared, times
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, ONE, TWO, UNKNOWN, Primitive, only_at

# Quarter turns ahead of the sine. Numba would compile a callee again for each plain int.
_SINE, _COSINE = cast(int, np.int64(0)), cast(int, np.int64(1))


@inlined
def _pi() -> Range:
    return PI_LOW, PI_HIGH


def _pi_ball() -> Any:
    from flint import arb

    return arb.pi()


@routine
def _sine_at(x: float, quarter_turns: int) -> tuple[int, Range]:
    """The quadrant and the sine, so many quarter turns on from x."""
    k, r, rest = reduce_moderate(x) if abs(x) < MODERATE else reduce_huge(x)
    return quadrant(k + quarter_turns, r), sine_of(x, k + quarter_turns, r, rest)


@routine
def _wave(low: float, high: float, quarter_turns: int) -> Range:
    if not high - low < OVER_A_TURN:
        return -1.0, 1.0
    first, start = _sine_at(low, quarter_turns)
    if low == high:
        return start
    last, end = _sine_at(high, quarter_turns)
    return sine_between(first, last, start, end)


@inlined
def _wave_lanes(low: float, high: float, quarter_turns: int) -> Range:
    j, r, r_rest = reduce_moderate(low)
    k, s, s_rest = reduce_moderate(high)
    j, k = j + quarter_turns, k + quarter_turns
    start, end = sine_of(low, j, r, r_rest), sine_of(high, k, s, s_rest)
    ends = sine_between(quadrant(j, r), quadrant(k, s), start, end)
    ends = ends if (low > -MODERATE) & (high < MODERATE) else UNKNOWN
    return ends if high - low < OVER_A_TURN else (-1.0, 1.0)


@inlined
def _sin(low: float, high: float) -> Range:
    return _wave(low, high, _SINE)


@inlined
def _sin_lanes(low: float, high: float) -> Range:
    return _wave_lanes(low, high, _SINE)


@inlined
def _cos(low: float, high: float) -> Range:
    return _wave(low, high, _COSINE)


@inlined
def _cos_lanes(low: float, high: float) -> Range:
    return _wave_lanes(low, high, _COSINE)


@routine
def _tan_at(x: float) -> tuple[int, Range]:
    at, sine = _sine_at(x, _SINE)
    return at, over(sine, _sine_at(x, _COSINE)[1])


@routine
def _tan(low: float, high: float) -> Range:
    if not high - low < OVER_A_TURN:
        return UNKNOWN
    first, start = _tan_at(low)
    last, end = (first, start) if low == high else _tan_at(high)
    # The poles are where odd quadrants begin.
    return (start[0], end[1]) if (last - first) & 7 <= first & 1 else UNKNOWN


@routine
def _sin_slope(x: Range) -> Range:
    return _cos(x[0], x[1])


@routine
def _cos_slope(x: Range) -> Range:
    return _sin(-x[1], -x[0])


@routine
def _tan_slope(x: Range, y: Range) -> Range:
    return line(1.0, 1.0, squared(y))


@inlined
def _wave_curvature(x: Range, y: Range) -> Range:
    return -y[1], -y[0]


@routine
def _tan_curvature(x: Range, y: Range) -> Range:
    return times(y, line(2.0, 2.0, squared(y)))


PI = Primitive(
    Op.PI, (), in_formulas=False, domain=EVERYWHERE, range=_pi, ball=_pi_ball, floats=lambda: np.pi
)
SIN = Primitive(
    Op.SIN,
    ufuncs=("sin",),
    domain=EVERYWHERE,
    range=_sin,
    lanes=_sin_lanes,
    slope=_sin_slope,
    curvature=_wave_curvature,
    derivative=lambda f, y, x: f(Op.COS, x),
    rational=only_at(0, 0),
    ball=lambda x: x.sin(),
    floats=np.sin,
)
COS = Primitive(
    Op.COS,
    ufuncs=("cos",),
    domain=EVERYWHERE,
    range=_cos,
    lanes=_cos_lanes,
    slope=_cos_slope,
    curvature=_wave_curvature,
    derivative=lambda f, y, x: f(Op.NEG, f(Op.SIN, x)),
    rational=only_at(0, 1),
    ball=lambda x: x.cos(),
    floats=np.cos,
)
TAN = Primitive(
    Op.TAN,
    ufuncs=("tan",),
    domain=EVERYWHERE,  # but for its poles, across which neither its range nor its ball has an answer
    range=_tan,
    slope=_tan_slope,
    curvature=_tan_curvature,
    derivative=lambda f, y, x: f(Op.ADD, ONE, f(Op.POWI, y, TWO)),
    rational=only_at(0, 0),
    ball=lambda x: x.tan(),
    floats=np.tan,
)
