"""Interval operations on all the lanes of a register at once.

A register is three runs of doubles: each lane's low end, high end and status (DEFINED and so on). Common
operations have a loop that vectorises. It marks the lanes that it cannot serve with NaN, and those go through
`enclose` one by one, as do all lanes of the other operations. Both ways give the same numbers.
"""

import math
from collections.abc import Callable

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.functions.circular import (
    MODERATE,
    OVER_A_TURN,
    quadrant,
    reduce_moderate,
    sine_between,
    sine_of,
)
from verified_bounds.arithmetic.functions.elementary import exp_at, log_at, sigmoid_at, tanh_at
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import mul_down, mul_up, sqrt_down, sqrt_up

LANES = 256
_HIGH = LANES + 8  # the padding keeps registers from competing for the same cache sets
STATUS = 2 * _HIGH
REGISTER = 3 * _HIGH

# Operations besides those of Op.
SQUARE = -2
SCALE = -3  # a product whose second factor does not change sign

_DEFERRED = (math.nan, math.nan)


@inlined
def read(registers: Floats, at: int) -> Range:
    return registers[np.uint64(at)], registers[np.uint64(at + _HIGH)]


@inlined
def write(registers: Floats, at: int, ends: Range) -> None:
    registers[np.uint64(at)], registers[np.uint64(at + _HIGH)] = ends


def _vectorised(rule: Callable[..., Range]) -> Callable[[Floats, int, int, int, int], bool]:
    """A loop that applies a rule to each lane, and says whether any was deferred."""

    def loop(registers: Floats, target: int, a: int, b: int, count: int) -> bool:
        deferred = False
        for lane in range(count):
            ends = rule(*read(registers, a + lane), *read(registers, b + lane))
            write(registers, target + lane, ends)
            deferred |= ends[0] != ends[0]
        return deferred

    loop.__qualname__ = f"each_{rule.__name__}"
    return routine(loop)


@inlined
def _sine(low: float, high: float, quarter_turns: int) -> Range:
    j, r, r_rest = reduce_moderate(low)
    k, s, s_rest = reduce_moderate(high)
    j, k = j + quarter_turns, k + quarter_turns
    start, end = sine_of(low, j, r, r_rest), sine_of(high, k, s, s_rest)
    ends = sine_between(quadrant(j, r), quadrant(k, s), start, end)
    ends = ends if (low > -MODERATE) & (high < MODERATE) else _DEFERRED
    return ends if high - low < OVER_A_TURN else (-1.0, 1.0)


@inlined
def _quotient(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    ends = intervals.divide(a_low, a_high, b_low, b_high)
    return ends if (b_low > 0.0) | (b_high < 0.0) else _DEFERRED


@inlined
def _scaled(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    if b_high <= 0.0:
        a_low, a_high, b_low, b_high = -a_high, -a_low, -b_high, -b_low
    low = mul_down(a_low, b_low if a_low >= 0.0 else b_high)
    return low, mul_up(a_high, b_high if a_high >= 0.0 else b_low)


@inlined
def _slack(low: float, high: float, _: float, bound: float) -> Range:
    return intervals.add(low, high, -max(bound, 0.0), max(bound, 0.0))


@inlined
def _negative(low: float, high: float, _: float, __: float) -> Range:
    return -high, -low


@inlined
def _absolute(low: float, high: float, _: float, __: float) -> Range:
    return intervals.absolute(low, high)


@inlined
def _floored(low: float, high: float, _: float, __: float) -> Range:
    return np.floor(low), np.floor(high)


@inlined
def _squared(low: float, high: float, _: float, __: float) -> Range:
    return intervals.square(low, high)


@inlined
def _root(low: float, high: float, _: float, __: float) -> Range:
    return sqrt_down(low), sqrt_up(high)  # NaN, and so deferred, where low < 0


@inlined
def _exponential(low: float, high: float, _: float, __: float) -> Range:
    return exp_at(low)[0], exp_at(high)[1]


@inlined
def _hyperbolic_tangent(low: float, high: float, _: float, __: float) -> Range:
    return tanh_at(low)[0], tanh_at(high)[1]


@inlined
def _logistic(low: float, high: float, _: float, __: float) -> Range:
    return sigmoid_at(low)[0], sigmoid_at(high)[1]


@inlined
def _logarithm(low: float, high: float, _: float, __: float) -> Range:
    ends = log_at(low)[0], log_at(high)[1]
    return ends if low > 0.0 else _DEFERRED


_add, _subtract = _vectorised(intervals.add), _vectorised(intervals.subtract)
_multiply, _divide = _vectorised(intervals.multiply), _vectorised(_quotient)
_minimum, _maximum = _vectorised(intervals.minimum), _vectorised(intervals.maximum)
_less, _at_most = _vectorised(intervals.less), _vectorised(intervals.at_most)
_equal, _widen = _vectorised(intervals.equal), _vectorised(_slack)
_negate, _abs, _floor = _vectorised(_negative), _vectorised(_absolute), _vectorised(_floored)
_square, _sqrt = _vectorised(_squared), _vectorised(_root)
_exp, _tanh = _vectorised(_exponential), _vectorised(_hyperbolic_tangent)
_sigmoid, _log, _scale = _vectorised(_logistic), _vectorised(_logarithm), _vectorised(_scaled)


@routine
def _sin(registers: Floats, target: int, a: int, quarter_turns: int, count: int) -> bool:
    deferred = False
    for lane in range(count):
        ends = _sine(*read(registers, a + lane), quarter_turns)
        write(registers, target + lane, ends)
        deferred |= ends[0] != ends[0]
    return deferred


@routine
def sweep(op: int, registers: Floats, target: int, a: int, b: int, count: int) -> bool:
    """Apply an operation to all lanes at once, and say whether any was deferred."""
    if op == Op.ADD:
        return _add(registers, target, a, b, count)
    if op == Op.SUB:
        return _subtract(registers, target, a, b, count)
    if op == Op.MUL:
        return _multiply(registers, target, a, b, count)
    if op == Op.DIV:
        return _divide(registers, target, a, b, count)
    if op == Op.MIN:
        return _minimum(registers, target, a, b, count)
    if op == Op.MAX:
        return _maximum(registers, target, a, b, count)
    if op == Op.LT:
        return _less(registers, target, a, b, count)
    if op == Op.LE:
        return _at_most(registers, target, a, b, count)
    if op == Op.EQ:
        return _equal(registers, target, a, b, count)
    if op == Op.SLACK:
        return _widen(registers, target, a, b, count)
    if op == Op.NEG:
        return _negate(registers, target, a, b, count)
    if op == Op.ABS:
        return _abs(registers, target, a, b, count)
    if op == Op.FLOOR:
        return _floor(registers, target, a, b, count)
    if op == Op.SQRT:
        return _sqrt(registers, target, a, b, count)
    if op == Op.EXP:
        return _exp(registers, target, a, b, count)
    if op == Op.TANH:
        return _tanh(registers, target, a, b, count)
    if op == Op.SIGMOID:
        return _sigmoid(registers, target, a, b, count)
    if op == Op.LOG:
        return _log(registers, target, a, b, count)
    if op == SCALE:
        return _scale(registers, target, a, b, count)
    if op == SQUARE:
        return _square(registers, target, a, b, count)
    if op == Op.SIN or op == Op.COS:
        return _sin(registers, target, a, int(op == Op.COS), count)
    for lane in range(count):
        write(registers, target + lane, _DEFERRED)
    return True
