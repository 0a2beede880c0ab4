"""The exponential, the logarithm, and the hyperbolic and logistic functions."""

from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.functions.elementary import (
    exp_at,
    log_at,
    scaled_exp_at,
    sigmoid_at,
    small_sinh_at,
    tanh_at,
    with_sign_of,
)
from verified_bounds.arithmetic.intervals import Range, line, over, squared, times
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import (
    EVERYWHERE,
    ONE,
    TWO,
    Domain,
    Primitive,
    only_at,
    rising,
    rising_lanes,
)
from verified_bounds.arithmetic.rounding import add_down, add_up, div_down, div_up


@inlined
def _positive(low: float, high: float) -> tuple[bool, bool]:
    return low > 0, high > 0


@routine
def _sinh_at(x: float) -> Range:
    if abs(x) <= 1.0:
        return small_sinh_at(x)
    low, high = scaled_exp_at(abs(x), 0.5)
    return with_sign_of(x, add_down(low, div_down(-0.25, low)), add_up(high, div_up(-0.25, high)))


@routine
def _cosh_at(size: float) -> Range:
    low, high = scaled_exp_at(size, 0.5)
    return max(add_down(low, div_down(0.25, high)), 1.0), add_up(high, div_up(0.25, low))


@routine
def _cosh(low: float, high: float) -> Range:
    least, most = intervals.absolute(low, high)
    start = _cosh_at(least)
    return start if least == most else (start[0], _cosh_at(most)[1])


@inlined
def _own_value(x: Range, y: Range) -> Range:
    return y


@routine
def _log_slope(x: Range) -> Range:
    return over((1.0, 1.0), x)


@routine
def _sinh_slope(x: Range) -> Range:
    return _cosh(x[0], x[1])


@routine
def _cosh_slope(x: Range) -> Range:
    return _sinh_at(x[0])[0], _sinh_at(x[1])[1]


@routine
def _tanh_slope(x: Range, y: Range) -> Range:
    return line(1.0, -1.0, squared(y))


@routine
def _sigmoid_slope(x: Range, y: Range) -> Range:
    return line(0.25, -1.0, squared(line(-0.5, 1.0, y)))


@routine
def _log_curvature(x: Range) -> Range:
    return over((-1.0, -1.0), squared(x))


@routine
def _tanh_curvature(x: Range, y: Range) -> Range:
    return times(y, line(-2.0, 2.0, squared(y)))


@routine
def _sigmoid_curvature(x: Range, y: Range) -> Range:
    return times(_sigmoid_slope(x, y), line(1.0, -2.0, y))


EXP = Primitive(
    Op.EXP,
    ufuncs=("exp",),
    domain=EVERYWHERE,
    range=rising(exp_at),
    lanes=rising_lanes(exp_at),
    slope=_own_value,
    curvature=_own_value,
    derivative=lambda f, y, x: y,
    rational=only_at(0, 1),
    ball=lambda x: x.exp(),
    floats=np.exp,
)
LOG = Primitive(
    Op.LOG,
    ufuncs=("log",),
    domain=Domain(_positive, "log of a number that is not positive"),
    range=rising(log_at),
    lanes=rising_lanes(log_at),
    slope=_log_slope,
    curvature=_log_curvature,
    derivative=lambda f, y, x: f(Op.POWI, x, -ONE),
    rational=only_at(1, 0),
    ball=lambda x: x.log(),
    floats=np.log,
)
SINH = Primitive(
    Op.SINH,
    ufuncs=("sinh",),
    domain=EVERYWHERE,
    range=rising(_sinh_at),
    slope=_sinh_slope,
    curvature=_own_value,
    derivative=lambda f, y, x: f(Op.COSH, x),
    rational=only_at(0, 0),
    ball=lambda x: x.sinh(),
    floats=np.sinh,
)
COSH = Primitive(
    Op.COSH,
    ufuncs=("cosh",),
    domain=EVERYWHERE,
    range=_cosh,
    slope=_cosh_slope,
    curvature=_own_value,
    derivative=lambda f, y, x: f(Op.SINH, x),
    rational=only_at(0, 1),
    ball=lambda x: x.cosh(),
    floats=np.cosh,
)
TANH = Primitive(
    Op.TANH,
    ufuncs=("tanh",),
    domain=EVERYWHERE,
    range=rising(tanh_at),
    lanes=rising_lanes(tanh_at),
    slope=_tanh_slope,
    curvature=_tanh_curvature,
    derivative=lambda f, y, x: f(Op.SUB, ONE, f(Op.POWI, y, TWO)),
    rational=only_at(0, 0),
    ball=lambda x: x.tanh(),
    floats=np.tanh,
)
SIGMOID = Primitive(
    Op.SIGMOID,
    ufuncs=("expit",),
    domain=EVERYWHERE,
    range=rising(sigmoid_at),
    lanes=rising_lanes(sigmoid_at),
    slope=_sigmoid_slope,
    curvature=_sigmoid_curvature,
    derivative=lambda f, y, x: f(Op.SUB, ONE / 4, f(Op.POWI, f(Op.SUB, y, ONE / 2), TWO)),
    rational=only_at(0, Fraction(1, 2)),
    ball=lambda x: 1 / (1 + (-x).exp()),
    floats=lambda x: 1 / (1 + np.exp(-x)),
)
