"""A formula's value at one point: a rational where that is possible, and otherwise one of Arb's balls."""

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from flint import arb, fmpq

from ..control import tick
from ..numbers.functions.balls import above, below
from ..numbers.functions.table import primitive
from ..numbers.ranges import doubles_around
from .graph import TEMPORAL
from .records import Problem

Number = Fraction | arb

BITS = 2**14  # longer rationals become balls
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "NEG": operator.neg,
    "ABS": abs,
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
}


def ball(value: Number | int) -> arb:
    return value if isinstance(value, arb) else arb(fmpq(value.numerator, value.denominator))


def ends(value: Number | None) -> tuple[float, float]:
    """Doubles around a value; the whole line if it has none."""
    if value is None:
        return -math.inf, math.inf
    if isinstance(value, Fraction):
        return doubles_around(value)
    return below(value), above(value)


def exact(problem: Problem, node: int, inputs: Mapping[str, Number]) -> Number | None:
    """None if the value is undefined, cannot be decided, or needs a network or an input that is not given."""
    values: dict[int, Number | None] = {}
    stack = [node]
    while stack:
        tick()
        op, operands, payload = problem.nodes[stack[-1]]
        if op == "SELECT":
            condition = values.get(operands[0])
            operands = operands[:1] if condition is None else (operands[1 if condition == 1 else 2],)
        missing = [operand for operand in operands if operand not in values]
        if missing:
            stack.append(missing[0])
            continue
        arguments: list[Any] = [values[operand] for operand in operands]
        if op in ("CONST", "INPUT"):
            value = payload if op == "CONST" else inputs.get(payload)
        elif op in ("UNDEFINED", "NETWORK", "MARGIN", *TEMPORAL) or any(
            argument is None for argument in arguments
        ):
            value = None
        else:
            value = arguments[0] if op == "SELECT" else apply("MUL" if op == "TIME" else op, *arguments)
        values[stack.pop()] = value
    return values[node]


def apply(op: str, *arguments: Number) -> Number | None:
    """One operation on values."""
    rationals = [argument for argument in arguments if isinstance(argument, Fraction)]
    if len(rationals) == len(arguments) and (value := _rational(op, *rationals)) is not None:
        return value if _bits(value) <= BITS else ball(value)
    result = _real(op, *map(ball, arguments))
    if result is None or not result.is_finite():
        return None
    if result.is_exact():
        digits, twos = map(int, result.man_exp())
        if abs(twos) <= BITS:
            return digits * Fraction(2) ** twos
    return result


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _rational(op: str, *x: Fraction) -> Fraction | None:
    """The result if it is plainly rational. All other cases, the undefined ones too, are left to `_real`."""
    if op in ARITHMETIC:
        return ARITHMETIC[op](*x)
    if op in ("LT", "LE", "EQ"):
        return Fraction(getattr(operator, op.lower())(*x))
    if op in ("MIN", "MAX"):
        return min(x) if op == "MIN" else max(x)
    if op == "FLOOR":
        return Fraction(math.floor(x[0]))
    if op in ("DIV", "MOD") and x[1]:
        return x[0] / x[1] if op == "DIV" else x[0] % x[1]
    if op in ("POWI", "POW") and x[1].denominator == 1 and _bits(x[0]) * abs(x[1]) <= BITS:
        return x[0] ** x[1].numerator if x[0] > 0 or (op == "POWI" and x[0] < 0) else None
    if op == "SQRT" and x[0] >= 0:
        root = Fraction(math.isqrt(x[0].numerator), math.isqrt(x[0].denominator))
        return root if root * root == x[0] else None
    return None


def _real(op: str, *x: arb) -> arb | None:
    """Arb's comparisons are true only if they surely hold, and outside a domain it gives no finite ball."""
    if op in ARITHMETIC:
        return ARITHMETIC[op](*x)
    if op == "PI":
        return arb.pi()
    if len(x) == 1:
        return x[0].floor() if op == "FLOOR" else primitive(op).on_ball(x[0])
    a, b = x
    if op in ("LT", "LE", "EQ"):
        holds, fails = {"LT": (a < b, a >= b), "LE": (a <= b, a > b), "EQ": (a == b, a < b or a > b)}[op]
        return arb(int(holds)) if holds or fails else None
    if op in ("MIN", "MAX"):
        return a.min(b) if op == "MIN" else a.max(b)
    if op in ("DIV", "MOD"):
        return a / b if op == "DIV" else a - b * (a / b).floor()
    if op == "POWI":
        return a ** int(float(b))
    if op == "POW":
        return a**b if a > 0 else arb(0) if a == 0 and b > 0 else None
    if op == "ATAN2":
        return None if a.contains(0) and b.contains(0) else arb.atan2(a, b)
    return (a - b).union(a + b) if op == "SLACK" and b >= 0 else None
