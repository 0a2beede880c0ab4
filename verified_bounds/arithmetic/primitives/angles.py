"""The inverses of the sine, the cosine and the tangent."""

from collections.abc import Callable

import numpy as np

from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.functions.circular import PI_HIGH, PI_LOW, atan_at
from verified_bounds.arithmetic.functions.elementary import with_sign_of
from verified_bounds.arithmetic.intervals import Range, line, over, squared, times
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, ONE, TWO, Domain, Primitive, only_at, rising
from verified_bounds.arithmetic.rounding import (
    INF,
    add_down,
    add_up,
    div_down,
    div_up,
    mul_down,
    mul_up,
    sqrt_down,
    sqrt_up,
)


@inlined
def _within_one(low: float, high: float) -> tuple[bool, bool]:
    return low >= -1 and high <= 1, high >= -1 and low <= 1


@inlined
def _not_the_origin(y_low: float, y_high: float, x_low: float, x_high: float) -> tuple[bool, bool]:
    return y_low > 0 or y_high < 0 or x_low > 0 or x_high < 0, y_low != y_high or x_low != x_high


@routine
def _asin_at(x: float) -> Range:
    """atan(x/√((1 − x)(1 + x))), at the nearest point of [−1, 1]."""
    size = min(abs(x), 1.0)
    low = div_down(size, sqrt_up(mul_up(add_up(1.0, -size), add_up(1.0, size))))
    high = div_up(size, abs(sqrt_down(mul_down(add_down(1.0, -size), add_down(1.0, size)))))
    return with_sign_of(x, atan_at(low)[0], atan_at(high)[1])


@routine
def _acos_at(x: float) -> Range:
    """2·atan √((1 − x)/(1 + x)), at the nearest point of [−1, 1]."""
    x = min(max(x, -1.0), 1.0)
    low = sqrt_down(div_down(add_down(1.0, -x), add_up(1.0, x)))
    high = sqrt_up(div_up(add_up(1.0, -x), abs(add_down(1.0, x))))  # never −0, as it divides
    return 2.0 * atan_at(low)[0], 2.0 * atan_at(high)[1]


@routine
def _acos(low: float, high: float) -> Range:
    start = _acos_at(high)
    return start if low == high else (start[0], _acos_at(low)[1])


@routine
def _angle_in_upper_half(y: float, x: float) -> Range:
    """atan2 for y ≥ 0. At the origin it is 0, and y and x are not both infinite."""
    if y == 0.0:
        return (PI_LOW, PI_HIGH) if x < 0.0 else (0.0, 0.0)
    low, high = atan_at(div_down(y, abs(x)))[0], atan_at(div_up(y, abs(x)))[1]
    return (add_down(PI_LOW, -high), add_up(PI_HIGH, -low)) if x < 0.0 else (low, high)


@routine
def _angle(y_low: float, y_high: float, x_low: float, x_high: float) -> Range:
    """atan2 over a box that is more than the origin."""
    if y_low < 0.0 <= y_high and x_low < 0.0:
        return -PI_HIGH, PI_HIGH
    low, high = INF, -INF
    for corner in range(4):
        y, x = y_high if corner & 1 else y_low, x_high if corner & 2 else x_low
        # The origin has no angle, and a corner at infinity lies between its neighbours' angles.
        if (y != 0.0 or x != 0.0) and min(abs(y), abs(x)) < INF:
            least, most = _angle_in_upper_half(abs(y), x)
            least, most = with_sign_of(y, least, most)
            low, high = min(low, least), max(high, most)
    return low, high


@routine
def _asin_slope(x: Range) -> Range:
    low, high = line(1.0, -1.0, squared(x))
    return over((1.0, 1.0), (sqrt_down(max(low, 0.0)), sqrt_up(high)))


@routine
def _acos_slope(x: Range) -> Range:
    low, high = _asin_slope(x)
    return -high, -low


@routine
def _atan_slope(x: Range) -> Range:
    return over((1.0, 1.0), line(1.0, 1.0, squared(x)))


@routine
def _asin_curvature(x: Range) -> Range:
    low, high = line(1.0, -1.0, squared(x))
    low = max(low, 0.0)
    return over(x, times((low, high), (sqrt_down(low), sqrt_up(high))))


@routine
def _acos_curvature(x: Range) -> Range:
    return _asin_curvature((-x[1], -x[0]))


@routine
def _atan_curvature(x: Range) -> Range:
    return over(line(0.0, -2.0, x), squared(line(1.0, 1.0, squared(x))))


def _arc_derivative(f: Callable[..., int], x: int) -> int:
    return f(Op.POW, f(Op.SUB, ONE, f(Op.POWI, x, TWO)), -ONE / 2)


ASIN = Primitive(
    Op.ASIN,
    ufuncs=("asin", "arcsin"),
    domain=Domain(_within_one, "asin of a number outside [-1, 1]"),
    range=rising(_asin_at),
    slope=_asin_slope,
    curvature=_asin_curvature,
    derivative=lambda f, y, x: _arc_derivative(f, x),
    rational=only_at(0, 0),
    ball=lambda x: x.asin(),
    floats=np.asin,
)
ACOS = Primitive(
    Op.ACOS,
    ufuncs=("acos", "arccos"),
    domain=Domain(_within_one, "acos of a number outside [-1, 1]"),
    range=_acos,
    slope=_acos_slope,
    curvature=_acos_curvature,
    derivative=lambda f, y, x: f(Op.NEG, _arc_derivative(f, x)),
    rational=only_at(1, 0),
    ball=lambda x: x.acos(),
    floats=np.acos,
)
ATAN = Primitive(
    Op.ATAN,
    ufuncs=("atan", "arctan"),
    domain=EVERYWHERE,
    range=rising(atan_at),
    slope=_atan_slope,
    curvature=_atan_curvature,
    derivative=lambda f, y, x: f(Op.POWI, f(Op.ADD, ONE, f(Op.POWI, x, TWO)), -ONE),
    rational=only_at(0, 0),
    ball=lambda x: x.atan(),
    floats=np.atan,
)
ATAN2 = Primitive(
    Op.ATAN2,
    ("y", "x"),
    ufuncs=("arctan2",),
    domain=Domain(_not_the_origin, "atan2(0, 0)"),
    range=_angle,
    rational=lambda y, x: 0 if y == 0 and x > 0 else None,
    ball=lambda y, x: type(y).atan2(y, x),
    floats=np.atan2,
)
