"""x·sigmoid(x), which falls from 0 to its one minimum and rises from there."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import routine
from verified_bounds.arithmetic.functions.elementary import exp_at
from verified_bounds.arithmetic.intervals import Range, line, over, plus, times
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, ONE, Primitive, only_at
from verified_bounds.arithmetic.primitives.exponential import SIGMOID
from verified_bounds.arithmetic.rounding import UNIT, add_down, add_up

# The minimum is −W(1/e), at −1 − W(1/e). These are the doubles just below each.
_LEAST = -0.2784645427610738
_TURN = -1.278464542761074

_sigmoid, _sigmoid_slope = SIGMOID.range, SIGMOID.slope


@routine
def _silu_at(x: float) -> Range:
    if x > -700.0:
        small, large = exp_at(-x)
        return over((x, x), (add_down(1.0, small), add_up(1.0, large)))
    # x·eˣ/(1 + eˣ), with eˣ in two factors so that only the result underflows. Past −800 it is as at −800.
    x = max(x, -800.0)
    root = exp_at(0.5 * x)
    return times(times((x, x), root), times(root, (1.0 - UNIT, 1.0)))


@routine
def _silu(low: float, high: float) -> Range:
    start = _silu_at(low)
    end = start if low == high else _silu_at(high)
    return _LEAST if low <= _TURN < high else max(min(start[0], end[0]), _LEAST), max(start[1], end[1])


@routine
def _slope(x: Range) -> Range:
    """s + x·s′, where s = sigmoid x"""
    s = _sigmoid(x[0], x[1])
    return plus(s, times(x, _sigmoid_slope(x, s)))


@routine
def _curvature(x: Range) -> Range:
    """(¼ − (s − ½)²)(2 + x(1 − 2s)), where s = sigmoid x"""
    s = _sigmoid(x[0], x[1])
    return times(_sigmoid_slope(x, s), line(2.0, 1.0, times(x, line(1.0, -2.0, s))))


SILU = Primitive(
    Op.SILU,
    domain=EVERYWHERE,
    range=_silu,
    slope=_slope,
    curvature=_curvature,
    derivative=lambda f, y, x: f(Op.ADD, y, f(Op.MUL, f(Op.SIGMOID, x), f(Op.SUB, ONE, y))),
    rational=only_at(0, 0),
    ball=lambda x: x / (1 + (-x).exp()),
    floats=lambda x: x / (1 + np.exp(-x)),
)
