"""The primitives on rational numbers, wherever the answer is rational and of modest size."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op

# Longer results stay as formulas, so that 9**9**9 costs nothing to read.
FOLDED_BITS = 4096


def bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def fold(op: Op, *operands: Fraction, most_bits: int = FOLDED_BITS) -> Fraction | None:
    """The exact result, or None if it is undefined, too long, or not known to be rational."""
    result: Fraction | int | None
    if op in (Op.POWI, Op.POW):
        result = _power(*operands, whole_only=op is Op.POWI, most_bits=most_bits)
    elif op in _RULES:
        result = _RULES[op](*operands)
    else:
        result = _SPECIAL_VALUES.get((op, *operands))
    if result is None:
        return None
    result = Fraction(result)
    return result if bits(result) <= most_bits else None


def _power(*operands: Fraction, whole_only: bool, most_bits: int) -> Fraction | None:
    base, exponent = operands
    if base == 1 or (base == 0 and exponent > 0):
        return base
    if exponent.denominator != 1 or (base <= 0 and not whole_only) or (base == 0 and exponent < 0):
        return None
    if abs(exponent) * (bits(base) - 1) > most_bits:
        return None
    return base**exponent.numerator


def _square_root(value: Fraction) -> Fraction | None:
    root = Fraction(math.isqrt(abs(value.numerator)), math.isqrt(value.denominator))
    return root if root * root == value else None


_RULES: dict[Op, Callable[..., Fraction | int | None]] = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.FLOOR: math.floor,
    Op.SQRT: _square_root,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: lambda a, b: a / b if b else None,
    Op.MOD: lambda a, b: a % b if b else None,
    Op.ATAN2: lambda y, x: 0 if y == 0 and x > 0 else None,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
}

_SPECIAL_VALUES: dict[tuple, Fraction | int] = {
    **{(op, 0): 0 for op in (Op.SIN, Op.TAN, Op.ASIN, Op.ATAN, Op.SINH, Op.TANH)},
    **{(op, 0): 1 for op in (Op.EXP, Op.COS, Op.COSH)},
    (Op.LOG, 1): 0,
    (Op.ACOS, 1): 0,
    (Op.SIGMOID, 0): Fraction(1, 2),
}
