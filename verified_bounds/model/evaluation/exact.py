"""A formula at one point: in rationals where they suffice, and in Arb's rigorous balls elsewhere."""

import math
import operator
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.halting import checkpoint
from verified_bounds.model.folding import fold
from verified_bounds.model.graph import COMPARISONS, Graph

_PRECISION = 512
_RATIONAL_BITS = 1 << 16

# A Fraction, or an `arb` that holds the number.
_Number = Any


class NoValue(ArithmeticError):
    """The formula gave no number. The message says why."""


class Undefined(NoValue):
    """The formula is provably undefined at the point."""


class Undecided(NoValue):
    """Finite precision cannot tell: a tie between irrational numbers, a vast number, or a network."""


class Point:
    """Formulas at one value of their inputs. Shared parts are worked out once."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Fraction | int] | None = None) -> None:
        self.graph = graph
        self._inputs = inputs or {}
        self._values: dict[int, _Number] = {}

    def enclose(self, node: int) -> tuple[Fraction, Fraction]:
        """Bounds on the node's value. They are equal where every step on the way is rational."""
        values, pending = self._values, [node]
        while node not in values:
            checkpoint()
            op, operands, payload = self.graph[pending[-1]]
            if op is Op.SELECT:
                condition = operands[0]
                operands = (operands[1 if values[condition] else 2] if condition in values else condition,)
            if missing := [operand for operand in operands if operand not in values]:
                pending.append(missing[0])
            elif op is Op.INPUT:
                values[pending.pop()] = Fraction(self._inputs[payload])
            else:
                values[pending.pop()] = _apply(op, [values[operand] for operand in operands], payload)
        return _ends(values[node])

    def compare(self, left: int, right: int) -> int:
        """The sign of left − right."""
        (left_low, left_high), (right_low, right_high) = self.enclose(left), self.enclose(right)
        if left_high < right_low:
            return -1
        if left_low > right_high:
            return 1
        if left == right or left_low == left_high == right_low == right_high:
            return 0
        raise Undecided("two numbers are too close to tell apart")


def enclose(
    graph: Graph, node: int, inputs: Mapping[str, Fraction | int] | None = None
) -> tuple[Fraction, Fraction]:
    return Point(graph, inputs).enclose(node)


def _apply(op: Op, operands: list[_Number], payload: Any) -> _Number:
    if op is Op.CONST:
        return payload
    if op is Op.SELECT:
        return operands[0]
    if op is Op.UNDEFINED:
        raise Undefined(payload)
    if op in (Op.NETWORK, Op.SLACK):
        raise Undecided("a network, or a number with a slack for rounding, has no exact value")
    if all(isinstance(operand, Fraction) for operand in operands):
        folded = fold(op, *operands, most_bits=_RATIONAL_BITS)
        if folded is not None:
            return folded
    if op in _DOMAINS:
        name, holds = _DOMAINS[op]
        if not holds(*operands):
            raise Undefined(name)
    return _approximate(op, operands)


def _ends(number: _Number) -> tuple[Fraction, Fraction]:
    if isinstance(number, Fraction):
        return number, number
    if not number.is_finite():
        raise Undecided("a number is too large, or too close to where its formula is undefined")
    middle, radius = _rational_near(number.mid()), _rational_near(number.rad())
    slack = radius[1]
    return middle[0] - slack, middle[1] + slack


def _rational_near(point: Any) -> tuple[Fraction, Fraction]:
    """Bounds on an exact `arb`, which differ only if it is too tiny to write out."""
    mantissa, exponent = map(int, point.man_exp())
    if exponent > _RATIONAL_BITS:
        raise Undecided("a number is too large")
    if exponent < -_RATIONAL_BITS:
        tiny = Fraction(abs(mantissa), 2**_RATIONAL_BITS)
        return -tiny, tiny
    value = mantissa * Fraction(2) ** exponent
    return value, value


def _holds(op: Op, left: _Number, right: _Number | int) -> bool:
    left_low, left_high = _ends(left)
    right_low, right_high = _ends(Fraction(right) if isinstance(right, int) else right)
    least, most = left_low - right_high, left_high - right_low
    if op is Op.EQ:
        surely, never = least == most == 0, least > 0 or most < 0
    else:
        surely, never = (most < 0, least >= 0) if op is Op.LT else (most <= 0, least > 0)
    if not (surely or never):
        raise Undecided("two numbers are too close to tell apart")
    return surely


def _is_zero(number: _Number) -> bool:
    return _holds(Op.EQ, number, 0)


def _is_positive(number: _Number) -> bool:
    return not _holds(Op.LE, number, 0)


def _within_one(number: _Number) -> bool:
    return _holds(Op.LE, number, 1) and not _holds(Op.LT, number, -1)


_DOMAINS: dict[Op, tuple[str, Any]] = {
    Op.SQRT: ("sqrt of a negative number", lambda x: not _holds(Op.LT, x, 0)),
    Op.LOG: ("log of a number that is not positive", _is_positive),
    Op.ASIN: ("asin of a number outside [-1, 1]", _within_one),
    Op.ACOS: ("acos of a number outside [-1, 1]", _within_one),
    Op.DIV: ("division by zero", lambda _, b: not _is_zero(b)),
    Op.MOD: ("remainder after division by zero", lambda _, b: not _is_zero(b)),
    Op.ATAN2: ("atan2(0, 0)", lambda y, x: not (_is_zero(y) and _is_zero(x))),
    Op.POWI: ("a negative power of zero", lambda x, n: n >= 0 or not _is_zero(x)),
    Op.POW: (
        "a fractional power of a negative number, or a negative power of zero",
        lambda x, y: _is_positive(x) or (_is_zero(x) and _is_positive(y)),
    ),
}

# Any other primitive is the `arb` method of the same name.
_ON_BALLS: dict[Op, Any] = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.POW: operator.pow,
    Op.POWI: operator.pow,
    Op.MOD: lambda a, b: a - b * (a / b).floor(),
    Op.SIGMOID: lambda x: 1 / (1 + (-x).exp()),
}


def _approximate(op: Op, operands: list[_Number]) -> _Number:
    if op in COMPARISONS:
        return Fraction(_holds(op, *operands))
    if op is Op.FLOOR:
        low, high = map(math.floor, _ends(operands[0]))
        if low == high:
            return Fraction(low)
    from flint import arb, ctx, fmpq

    with ctx.workprec(_PRECISION):
        balls = [arb(fmpq(x.numerator, x.denominator)) if isinstance(x, Fraction) else x for x in operands]
        return (_ON_BALLS.get(op) or getattr(arb, op.name.lower()))(*balls)
