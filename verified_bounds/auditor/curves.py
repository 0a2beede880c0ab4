"""Affine forms of smooth functions.

On [l, u], f(x) − chord(x) = −f″(ξ)/2 · (x − l)(u − x) for some ξ, and the product is at most (u − l)²/4.
"""

from flint import arb

from .forms import USELESS, ZERO, Form, flat, mixed, scaled
from .ranges import INF, Range, Undefined, down, enclose, middle, negative, over, plus, square, times, up


def _line(offset: float, factor: float, a: Range) -> Range:
    return plus((offset, offset), times((factor, factor), a))


def _curvature(op: str, x: Range, y: Range, power: Range) -> Range:
    """f″ over x, where y holds f(x)."""
    match op:
        case "EXP" | "SINH" | "COSH":
            return y
        case "SIN" | "COS":
            return negative(y)
        case "POWI" if power == (2, 2):
            return 2.0, 2.0
        case "POWI" | "POW":
            try:
                rest = enclose(op, x, _line(-2, 1, power))
            except Undefined:  # a pole at the end 0, or a factor of 0
                rest = (0.0, INF)
            return times(times(power, _line(-1, 1, power)), rest)
        case "LOG":
            return over((-1.0, -1.0), square(x))
        case "SQRT":
            return over((-0.25, -0.25), times(x, y))
        case "TAN":
            return times(y, _line(2, 2, square(y)))
        case "TANH":
            return times(y, _line(-2, 2, square(y)))
        case "SIGMOID":
            return times(_line(0.25, -1, square(_line(-0.5, 1, y))), _line(1, -2, y))
        case "ATAN":
            return over(_line(0, -2, x), square(_line(1, 1, square(x))))
    rest = enclose("MAX", _line(1, -1, square(x)), (0.0, 0.0))
    return over({"ASIN": x, "ACOS": negative(x)}[op], times(rest, enclose("SQRT", rest)))


def curve(op: str, a: Form, power: Range) -> Form:
    x, y = a.range, enclose(op, a.range, power)
    if not (0 < x[1] - x[0] < INF and y[1] - y[0] < INF):
        return flat(y)
    left, right = enclose(op, (x[0], x[0]), power), enclose(op, (x[1], x[1]), power)
    slope = arb((0.5 * (right[0] - left[0]) + 0.5 * (right[1] - left[1])) / (x[1] - x[0]))
    at_left, at_right, bulge = slope * x[0], slope * x[1], (arb(x[1]) - x[0]) ** 2 / 8
    least_bend, most_bend = _curvature(op, x, y, power)
    # The ends of f(x) − slope·x: by the curvature, or failing that by the ranges alone.
    low = max(
        down((left[0] - at_left).min(right[0] - at_right) - bulge * max(most_bend, 0.0)),
        down(y[0] - at_left.max(at_right)),
    )
    high = min(
        up((left[1] - at_left).max(right[1] - at_right) - bulge * min(least_bend, 0.0)),
        up(y[1] - at_left.min(at_right)),
    )
    return scaled(y, slope, a, *middle((low, high))) if high - low < USELESS * (y[1] - y[0]) else flat(y)


def angle(a: Form, b: Form) -> Form:
    """atan2(a, b) in mean-value form, away from its cut."""
    y, x = a.range, b.range
    extent = enclose("ATAN2", y, x)
    if x[0] <= 0 and y[0] <= 0 <= y[1]:
        return flat(extent)
    norm = plus(square(y), square(x))
    (p, p_doubt), (q, q_doubt) = middle(over(x, norm)), middle(over(negative(y), norm))
    (y_middle, y_radius), (x_middle, x_radius) = middle(y), middle(x)
    slack = sum((p_doubt * y_radius, q_doubt * x_radius), ZERO)
    if not 2 * up(slack) < USELESS * (extent[1] - extent[0]):
        return flat(extent)
    return mixed(extent, p, a, q, b, arb.atan2(y_middle, x_middle) - p * y_middle - q * x_middle, slack)
