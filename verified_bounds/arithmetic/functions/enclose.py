"""The range of any primitive over intervals. Points outside its domain are ignored, and reported."""

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, kernel, routine
from verified_bounds.arithmetic.functions.circular import (
    MODERATE,
    OVER_A_TURN,
    PI_HIGH,
    PI_LOW,
    atan_at,
    quadrant,
    reduce_huge,
    reduce_moderate,
    sine_between,
    sine_of,
)
from verified_bounds.arithmetic.functions.elementary import (
    log_at,
    scaled_exp_at,
    sigmoid_at,
    small_sinh_at,
    tanh_at,
    with_sign_of,
)
from verified_bounds.arithmetic.functions.powers import power
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, PERHAPS_UNDEFINED, Op
from verified_bounds.arithmetic.rounding import (
    INF,
    add_down,
    add_up,
    div_down,
    div_up,
    fma,
    mul_down,
    mul_up,
    sqrt_down,
    sqrt_up,
)


@routine
def _quotient(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    return intervals.divide(a_low, a_high, b_low, b_high)


@routine
def _angle_at(op: int, x: float) -> Range:
    """asin or acos of x in [−1, 1], as an arctangent."""
    under_low, under_high = add_down(1.0, -x), add_up(1.0, -x)
    over_low, over_high = abs(add_down(1.0, x)), add_up(1.0, x)  # never −0, as it divides
    if op == Op.ACOS:
        low, high = sqrt_down(div_down(under_low, over_high)), sqrt_up(div_up(under_high, over_low))
        return 2.0 * atan_at(low)[0], 2.0 * atan_at(high)[1]
    low = div_down(abs(x), sqrt_up(mul_up(under_high, over_high)))
    high = div_up(abs(x), abs(sqrt_down(mul_down(under_low, over_low))))
    return with_sign_of(x, atan_at(low)[0], atan_at(high)[1])


@routine
def _monotone_at(op: int, x: float) -> Range:
    if op == Op.TANH:
        return tanh_at(x)
    if op == Op.EXP:
        return scaled_exp_at(x, 1.0)
    if op == Op.SQRT:
        return sqrt_down(x), sqrt_up(x)
    if op == Op.LOG:
        return log_at(x)
    if op == Op.SIGMOID:
        return sigmoid_at(x)
    if op == Op.SINH and abs(x) <= 1.0:
        return small_sinh_at(x)
    low, high = scaled_exp_at(abs(x), 0.5)
    if op == Op.COSH:
        return max(add_down(low, div_down(0.25, high)), 1.0), add_up(high, div_up(0.25, low))
    return with_sign_of(x, add_down(low, div_down(-0.25, low)), add_up(high, div_up(-0.25, high)))


@routine
def _circular_at(op: int, x: float) -> tuple[int, Range]:
    """The quadrant of x (one on, for a cosine) and the function's value."""
    k, r, rest = reduce_moderate(x) if abs(x) < MODERATE else reduce_huge(x)
    if op == Op.COS:
        k += 1
    value = sine_of(x, k, r, rest)
    if op == Op.TAN:
        cosine = sine_of(x, k + 1, r, rest)
        value = _quotient(value[0], value[1], cosine[0], cosine[1])
    return quadrant(k, r), value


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
def _less_multiple(a: float, whole: float, b: float) -> float:
    """A lower bound on a − whole·b, exact if that is a double."""
    product = whole * b
    bound = add_down(add_down(a, -product), -fma(whole, b, -product))
    return bound if abs(product) < INF else (a if whole == 0.0 else -INF)


@routine
def _modulo(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """For b > 0."""
    least, most = _quotient(a_low, a_high, b_low, b_high)
    whole = np.floor(least)
    divisor_low, divisor_high = (b_high, b_low) if whole >= 0.0 else (b_low, b_high)
    if abs(whole) < 2.0**53 and (most < whole + 1.0 or fma(-(whole + 1.0), divisor_high, a_high) < 0.0):
        low, high = _less_multiple(a_low, whole, divisor_low), -_less_multiple(-a_high, -whole, divisor_high)
        return max(low, 0.0), min(high, b_high)
    return 0.0, min(a_high, b_high) if a_low >= 0.0 else b_high


@routine
def _status(everywhere: bool, somewhere: bool) -> int:
    return DEFINED if everywhere else (PERHAPS_UNDEFINED if somewhere else NEVER_DEFINED)


@routine
def _circular(op: int, low: float, high: float) -> tuple[Range, int]:
    if high - low < OVER_A_TURN:
        first, start = _circular_at(op, low)
        if low == high:
            return start, DEFINED
        last, end = _circular_at(op, high)
        if op != Op.TAN:
            return sine_between(first, last, start, end), DEFINED
        if (last - first) & 7 <= first & 1:  # the poles are where odd quadrants begin
            return (start[0], end[1]), DEFINED
    return ((-INF, INF), PERHAPS_UNDEFINED) if op == Op.TAN else ((-1.0, 1.0), DEFINED)


@routine
def _monotone(op: int, low: float, high: float) -> tuple[Range, int]:
    status = DEFINED
    if op == Op.SQRT or op == Op.LOG:
        status = _status(low >= 0.0, high >= 0.0) if op == Op.SQRT else _status(low > 0.0, high > 0.0)
        low = max(low, 0.0)
    elif op == Op.COSH:
        low, high = intervals.absolute(low, high)
    start = _monotone_at(op, low)
    return (start if low == high else (start[0], _monotone_at(op, high)[1])), status


@routine
def _inverse_circular(op: int, low: float, high: float) -> tuple[Range, int]:
    if op == Op.ATAN:
        start = atan_at(low)
        return (start if low == high else (start[0], atan_at(high)[1])), DEFINED
    status = _status(low >= -1.0 and high <= 1.0, high >= -1.0 and low <= 1.0)
    if op == Op.ACOS:
        low, high = high, low
    start = _angle_at(op, min(max(low, -1.0), 1.0))
    return (start if low == high else (start[0], _angle_at(op, min(max(high, -1.0), 1.0))[1])), status


@routine
def _any_power(op: int, a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[Range, int]:
    if op == Op.POW:
        status = _status(
            a_low > 0.0 or (a_low == 0.0 and b_low > 0.0), a_high > 0.0 or a_high == 0.0 < b_high
        )
        return (power(max(a_low, 0.0), a_high, b_low, b_high) if a_high > 0.0 else (0.0, 0.0)), status
    status = _status(b_low >= 0.0 or a_low > 0.0 or a_high < 0.0, a_low != a_high)
    least, most = intervals.absolute(a_low, a_high)
    low, high = power(least, most, b_low, b_high)
    if b_low != b_high and a_low < 0.0:  # the exponent is too large for a double to show its parity
        return (-high, high), status
    if a_low >= 0.0 or np.floor(0.5 * b_low) == 0.5 * b_low:
        return (low, high), status
    if a_high <= 0.0:
        return (-high, -low), status
    return (-power(0.0, -a_low, b_low, b_low)[1], power(0.0, a_high, b_low, b_low)[1]), status


@routine
def _division(op: int, a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[Range, int]:
    status = _status(b_low > 0.0 or b_high < 0.0, b_low != b_high)
    if op == Op.DIV:
        return _quotient(a_low, a_high, b_low, b_high), status
    if b_low > 0.0:
        return _modulo(a_low, a_high, b_low, b_high), status
    if b_high < 0.0:
        low, high = _modulo(-a_high, -a_low, -b_high, -b_low)
        return (-high, -low), status
    return (b_low, b_high), status


@routine
def _plain(op: int, a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """The primitives that are defined everywhere and need no series."""
    if op == Op.MUL:
        return intervals.multiply(a_low, a_high, b_low, b_high)
    if op == Op.ADD:
        return intervals.add(a_low, a_high, b_low, b_high)
    if op == Op.SUB:
        return intervals.subtract(a_low, a_high, b_low, b_high)
    if op == Op.NEG:
        return -a_high, -a_low
    if op == Op.ABS:
        return intervals.absolute(a_low, a_high)
    if op == Op.FLOOR:
        return np.floor(a_low), np.floor(a_high)
    if op == Op.MIN:
        return intervals.minimum(a_low, a_high, b_low, b_high)
    if op == Op.MAX:
        return intervals.maximum(a_low, a_high, b_low, b_high)
    if op == Op.LT:
        return intervals.less(a_low, a_high, b_low, b_high)
    if op == Op.LE:
        return intervals.at_most(a_low, a_high, b_low, b_high)
    if op == Op.EQ:
        return intervals.equal(a_low, a_high, b_low, b_high)
    return PI_LOW, PI_HIGH


@kernel
def enclose(op: int, a_low: float, a_high: float, b_low: float, b_high: float, out: Floats) -> int:
    """Write the range of PI, or of an operation from NEG to EQ, to out[:2], and say whether it is defined."""
    if Op.SIN <= op <= Op.TAN:
        ends, status = _circular(op, a_low, a_high)
    elif Op.ASIN <= op <= Op.ATAN:
        ends, status = _inverse_circular(op, a_low, a_high)
    elif Op.SQRT <= op <= Op.SIGMOID:
        ends, status = _monotone(op, a_low, a_high)
    elif op == Op.POWI and b_low == 2.0:
        ends, status = intervals.square(a_low, a_high), DEFINED
    elif op == Op.POWI or op == Op.POW:
        ends, status = _any_power(op, a_low, a_high, b_low, b_high)
    elif op == Op.DIV or op == Op.MOD:
        ends, status = _division(op, a_low, a_high, b_low, b_high)
    elif op == Op.ATAN2:
        apart = a_low > 0.0 or a_high < 0.0 or b_low > 0.0 or b_high < 0.0
        ends, status = (
            _angle(a_low, a_high, b_low, b_high),
            _status(apart, a_low != a_high or b_low != b_high),
        )
    else:
        ends, status = _plain(op, a_low, a_high, b_low, b_high), DEFINED
    out[0], out[1] = (-INF, INF) if status == NEVER_DEFINED else ends
    return status
