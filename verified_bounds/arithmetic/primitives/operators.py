"""Sums, products, quotients and remainders."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from verified_bounds.arithmetic import intervals
from verified_bounds.arithmetic.compiled.jit import inlined, routine
from verified_bounds.arithmetic.intervals import Range, over
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, Domain, Primitive
from verified_bounds.arithmetic.rounding import INF, add_down, fma


def binary(op: Op, ufunc: np.ufunc, ends: Any, rational: Any, ball: Any, **others: Any) -> Primitive:
    """Unless `others` differ, it is defined everywhere, keeps numbers whole, and its range `ends` vectorises."""
    usual: dict[str, Any] = {
        "domain": EVERYWHERE,
        "whole": "if its operands are",
        "lanes": ends,
        "floats": ufunc,
    }
    return Primitive(
        op, ("a", "b"), False, (ufunc.__name__,), range=ends, rational=rational, ball=ball, **usual | others
    )


@inlined
def _negative(low: float, high: float) -> Range:
    return -high, -low


@inlined
def _divisor_not_zero(a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[bool, bool]:
    return (b_low > 0) | (b_high < 0), b_low != b_high


@routine
def _less_multiple(a: float, whole: float, b: float) -> float:
    """A lower bound on a − whole·b, exact if that is a double."""
    product = whole * b
    bound = add_down(add_down(a, -product), -fma(whole, b, -product))
    return bound if abs(product) < INF else (a if whole == 0.0 else -INF)


@routine
def _modulo(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    """For b > 0."""
    least, most = over((a_low, a_high), (b_low, b_high))
    whole = np.floor(least)
    divisor_low, divisor_high = (b_high, b_low) if whole >= 0.0 else (b_low, b_high)
    if abs(whole) < 2.0**53 and (most < whole + 1.0 or fma(-(whole + 1.0), divisor_high, a_high) < 0.0):
        low, high = _less_multiple(a_low, whole, divisor_low), -_less_multiple(-a_high, -whole, divisor_high)
        return max(low, 0.0), min(high, b_high)
    return 0.0, min(a_high, b_high) if a_low >= 0.0 else b_high


@routine
def _remainder(a_low: float, a_high: float, b_low: float, b_high: float) -> Range:
    if b_low > 0.0:
        return _modulo(a_low, a_high, b_low, b_high)
    if b_high < 0.0:
        low, high = _modulo(-a_high, -a_low, -b_high, -b_low)
        return -high, -low
    return b_low, b_high


def _ball_difference(a: Any, b: Any) -> Any:
    return 0 if a is b and a.is_finite() else a - b


NEG = Primitive(
    Op.NEG,
    in_formulas=False,
    ufuncs=("negative",),
    whole="if its operands are",
    domain=EVERYWHERE,
    range=_negative,
    lanes=_negative,
    rational=operator.neg,
    ball=operator.neg,
    floats=np.negative,
)
ADD = binary(Op.ADD, np.add, intervals.add, operator.add, operator.add)
SUB = binary(Op.SUB, np.subtract, intervals.subtract, operator.sub, _ball_difference)
MUL = binary(Op.MUL, np.multiply, intervals.multiply, operator.mul, operator.mul)
TIME = replace(MUL, op=Op.TIME, parameters=("step", "period"), ufuncs=(), whole="never")
DIV = binary(
    Op.DIV,
    np.divide,
    intervals.divide,
    rational=lambda a, b: a / b if b else None,
    ball=operator.truediv,
    whole="never",
    domain=Domain(_divisor_not_zero, "division by zero"),
    floats=lambda a, b: np.where(b == 0, np.nan, a / b),
)
MOD = binary(
    Op.MOD,
    np.remainder,
    _remainder,
    rational=lambda a, b: a % b if b else None,
    ball=lambda a, b: a - b * (a / b).floor(),
    domain=Domain(_divisor_not_zero, "remainder after division by zero"),
    lanes=None,
)
