"""Affine forms of smooth functions: the chord, and a proved bound on the distance from it.

On [l, u], f(x) − chord(x) = −f″(ξ)/2 · (x − l)(u − x) for some ξ in the range, and the product is at most
(u − l)²/4. So one rule serves every function, given an enclosure of its second derivative.
"""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, call_at, inlined, routine
from verified_bounds.arithmetic.forms.affine import centre_and_radius, combine, flatten, padded
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.intervals import Range, over, squared
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.rounding import INF, add_down, add_up, below, fma, mul_down, mul_up


@inlined
def _less_line(value: float, slope: float, x: float) -> float:
    """A lower bound on value − slope·x."""
    return below(fma(-slope, x, value))


@inlined
def apply_to(enclose: int, op: int, a: Range, b: Range, out: Floats) -> tuple[Range, int]:
    status = call_at(enclose, (np.int64(op), a[0], a[1], b[0], b[1], out))
    return (out[0], out[1]), status


@inlined
def chord(enclose: int, op: int, x: Range, power: Range, scratch: Floats) -> tuple[float, float, float]:
    """Its slope, and a range that holds f − slope·x at both ends of x. `scratch` must hold two doubles."""
    left = apply_to(enclose, op, (x[0], x[0]), power, scratch[:2])[0]
    right = apply_to(enclose, op, (x[1], x[1]), power, scratch[:2])[0]
    slope = (0.5 * (right[0] - left[0]) + 0.5 * (right[1] - left[1])) / add_up(x[1], -x[0])
    low = min(_less_line(left[0], slope, x[0]), _less_line(right[0], slope, x[1]))
    return slope, low, -min(_less_line(-left[1], -slope, x[0]), _less_line(-right[1], -slope, x[1]))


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
    """Write the interval and the form of a function of row `a`, and say whether it is defined.

    `scratch` must hold four doubles.
    """
    x = (forms[a, LOW], forms[a, HIGH])
    width = add_up(x[1], -x[0])
    sloped = symbols > 0 and 0.0 < width < INF
    y, status = apply_to(enclose, op, x, power, scratch[: 4 if sloped else 2])
    forms[row, LOW], forms[row, HIGH] = y
    if status == DEFINED and sloped and y[1] - y[0] < INF:
        slope, low, high = chord(enclose, op, x, power, scratch)
        if abs(slope) < INF:
            bend = scratch[2], scratch[3]
            bulge = padded(0.125 * width * width)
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
    angle, status = apply_to(enclose, Op.ATAN2.value, y, x, scratch[:2])
    forms[row, LOW], forms[row, HIGH] = angle
    if status == DEFINED and (x[0] > 0.0 or y[0] > 0.0 or y[1] < 0.0):
        y_squared, x_squared = squared(y), squared(x)
        norm = (add_down(y_squared[0], x_squared[0]), add_up(y_squared[1], x_squared[1]))
        p, y_rest = _mean_value_rest(over(x, norm), y[0], y[1])
        q, x_rest = _mean_value_rest(over((-y[1], -y[0]), norm), x[0], x[1])
        y_middle, y_radius = centre_and_radius(y[0], y[1])
        x_middle, x_radius = centre_and_radius(x[0], x[1])
        centre = apply_to(enclose, Op.ATAN2.value, (y_middle, y_middle), (x_middle, x_middle), scratch[:2])[0]
        low = add_down(centre[0], add_down(y_rest[0], x_rest[0]))
        high = add_up(centre[1], add_up(y_rest[1], x_rest[1]))
        if y_radius + x_radius < INF and high - low < useless * (angle[1] - angle[0]):
            combine(forms, row, p, a, q, b, low, high, symbols)
            return status
    flatten(forms, row, symbols)
    return status
