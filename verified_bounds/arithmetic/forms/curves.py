"""Affine forms of smooth functions: the chord, and a proved bound on the distance from it.

On [l, u], f(x) − chord(x) = −f″(ξ)/2 · (x − l)(u − x) for some ξ in the range, and the product is at most
(u − l)²/4. So one rule serves every function, given an enclosure of its second derivative.
"""

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, call_at, inlined, routine
from verified_bounds.arithmetic.forms.affine import centre_and_radius, combine, flatten, padded
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.rounding import (
    INF,
    add_down,
    add_up,
    below,
    fma,
    mul_down,
    mul_up,
    sqrt_down,
    sqrt_up,
)

Range = tuple[float, float]


@routine
def _times(a: Range, b: Range) -> Range:
    return intervals.multiply(a[0], a[1], b[0], b[1])


@routine
def _over(a: Range, b: Range) -> Range:
    return intervals.divide(a[0], a[1], b[0], b[1])


@routine
def _line(offset: float, factor: float, a: Range) -> Range:
    """offset + factor·a"""
    low, high = _times((factor, factor), a)
    return add_down(offset, low), add_up(offset, high)


@routine
def _square(a: Range) -> Range:
    return intervals.square(a[0], a[1])


@inlined
def _less_line(value: float, slope: float, x: float) -> float:
    """A lower bound on value − slope·x."""
    return below(fma(-slope, x, value))


@routine
def apply(enclose: int, op: int, a: Range, b: Range, scratch: Floats) -> tuple[Range, int]:
    status = call_at(enclose, (np.int64(op), a[0], a[1], b[0], b[1], scratch))
    return (scratch[0], scratch[1]), status


@routine
def _curvature(enclose: int, op: int, x: Range, y: Range, power: Range, scratch: Floats) -> Range:
    """f″ over x, where y encloses f(x)."""
    if op == Op.EXP or op == Op.SINH or op == Op.COSH:
        return y
    if op == Op.SIN or op == Op.COS:
        return -y[1], -y[0]
    if op == Op.POWI and power[0] == 2.0:
        return 2.0, 2.0
    if op == Op.POWI or op == Op.POW:
        lowered = _line(-2.0, 1.0, power)
        if op == Op.POWI and lowered[0] != lowered[1]:
            return -INF, INF
        rest, status = apply(enclose, op, x, lowered, scratch)
        # Where x**(p − 2) has a pole at the end 0, its sign still holds on the open range.
        return _times(_times(power, _line(-1.0, 1.0, power)), rest if status == DEFINED else (0.0, INF))
    if op == Op.LOG:
        return _over((-1.0, -1.0), _square(x))
    if op == Op.SQRT:
        return _over((-0.25, -0.25), _times(x, y))
    if op == Op.TAN:
        return _times(y, _line(2.0, 2.0, _square(y)))
    if op == Op.TANH:
        return _times(y, _line(-2.0, 2.0, _square(y)))
    if op == Op.SIGMOID:
        return _times(_line(0.25, -1.0, _square(_line(-0.5, 1.0, y))), _line(1.0, -2.0, y))
    if op == Op.ATAN:
        return _over(_line(0.0, -2.0, x), _square(_line(1.0, 1.0, _square(x))))
    if op == Op.ASIN or op == Op.ACOS:
        low, high = _line(1.0, -1.0, _square(x))
        low = max(low, 0.0)
        cubed_root = _times((low, high), (sqrt_down(low), sqrt_up(high)))
        return _over(x if op == Op.ASIN else (-x[1], -x[0]), cubed_root)
    return -INF, INF


@routine
def follow_curve(
    enclose: int,
    op: int,
    forms: Floats,
    row: int,
    a: int,
    power: Range,
    symbols: int,
    useless: float,
    scratch: Floats,
) -> int:
    """Write the interval and the form of a function of row `a`, and say whether it is defined."""
    x = (forms[a, LOW], forms[a, HIGH])
    y, status = apply(enclose, op, x, power, scratch)
    forms[row, LOW], forms[row, HIGH] = y
    width = add_up(x[1], -x[0])
    if status == DEFINED and symbols > 0 and 0.0 < width < INF and y[1] - y[0] < INF:
        left = apply(enclose, op, (x[0], x[0]), power, scratch)[0]
        right = apply(enclose, op, (x[1], x[1]), power, scratch)[0]
        slope = (0.5 * (right[0] - left[0]) + 0.5 * (right[1] - left[1])) / width
        if abs(slope) < INF:
            bend = _curvature(enclose, op, x, y, power, scratch)
            bulge = padded(0.125 * width * width)
            low = min(_less_line(left[0], slope, x[0]), _less_line(right[0], slope, x[1]))
            high = -min(_less_line(-left[1], -slope, x[0]), _less_line(-right[1], -slope, x[1]))
            low = add_down(low, -padded(bulge * bend[1])) if bend[1] > 0.0 else low
            high = add_up(high, padded(bulge * -bend[0])) if bend[0] < 0.0 else high
            far, near = (x[1], x[0]) if slope > 0.0 else x
            low, high = max(low, _less_line(y[0], slope, far)), min(high, -_less_line(-y[1], -slope, near))
            if high - low < useless * (y[1] - y[0]):
                combine(forms, row, slope, a, 0.0, a, low, high, symbols)
                return status
    flatten(forms, row, symbols)
    return status


@routine
def _mean_value_rest(gradient: Range, low: float, high: float) -> tuple[float, Range]:
    """A slope s, and the range of f(x) − f(middle) − s·x along one coordinate."""
    slope, doubt = centre_and_radius(gradient[0], gradient[1])
    middle, radius = centre_and_radius(low, high)
    rest = mul_up(doubt, radius)
    return slope, (add_down(mul_down(-slope, middle), -rest), add_up(mul_up(-slope, middle), rest))


@routine
def follow_angle(
    enclose: int, forms: Floats, row: int, a: int, b: int, symbols: int, useless: float, scratch: Floats
) -> int:
    """atan2(a, b) in mean-value form, away from its cut."""
    y, x = (forms[a, LOW], forms[a, HIGH]), (forms[b, LOW], forms[b, HIGH])
    angle, status = apply(enclose, Op.ATAN2.value, y, x, scratch)
    forms[row, LOW], forms[row, HIGH] = angle
    if status == DEFINED and (x[0] > 0.0 or y[0] > 0.0 or y[1] < 0.0):
        y_squared, x_squared = _square(y), _square(x)
        norm = (add_down(y_squared[0], x_squared[0]), add_up(y_squared[1], x_squared[1]))
        p, y_rest = _mean_value_rest(_over(x, norm), y[0], y[1])
        q, x_rest = _mean_value_rest(_over((-y[1], -y[0]), norm), x[0], x[1])
        y_middle, y_radius = centre_and_radius(y[0], y[1])
        x_middle, x_radius = centre_and_radius(x[0], x[1])
        centre = apply(enclose, Op.ATAN2.value, (y_middle, y_middle), (x_middle, x_middle), scratch)[0]
        low = add_down(centre[0], add_down(y_rest[0], x_rest[0]))
        high = add_up(centre[1], add_up(y_rest[1], x_rest[1]))
        if y_radius + x_radius < INF and high - low < useless * (angle[1] - angle[0]):
            combine(forms, row, p, a, q, b, low, high, symbols)
            return status
    flatten(forms, row, symbols)
    return status
