"""A formula at one point: in rationals where they suffice, and in Arb's rigorous balls elsewhere."""

import functools
import importlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE, Domain, Primitive
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.halting import checkpoint
from verified_bounds.model.graph import Graph

Real = Any  # a Fraction, or an `arb` that holds the number

_RATIONAL = {Fraction}
_TOO_CLOSE = "two numbers are too close to tell apart"


class NoValue(ArithmeticError):
    """The formula gave no number. The message says why."""


class Undefined(NoValue):
    """The formula is provably undefined at the point."""


class Undecided(NoValue):
    """Finite precision cannot tell: a tie between irrational numbers, a vast number, or a network."""


class Point:
    """Formulas at one value of their inputs. Shared parts are worked out once."""

    precision = 512
    rational_bits = 1 << 16  # a longer result becomes a ball

    def __init__(self, graph: Graph, inputs: Mapping[str, Fraction | int] | None = None) -> None:
        self.graph = graph
        self._inputs = inputs or {}
        self._values: dict[int, Real] = {}

    def __getitem__(self, root: int) -> Real:
        values, nodes, pending = self._values, self.graph.nodes, [root]
        while root not in values:
            op, operands, _ = nodes[pending[-1]]
            if op is Op.SELECT:
                condition = operands[0]
                operands = (operands[1 if values[condition] else 2] if condition in values else condition,)
            for operand in operands:
                if operand not in values:
                    pending.append(operand)
                    break
            else:
                checkpoint()
                node = pending.pop()
                values[node] = self._value(node, [values[operand] for operand in operands])
        return values[root]

    def enclose(self, node: int) -> tuple[Fraction, Fraction]:
        """Bounds on the node's value. They are equal where every step on the way is rational."""
        if isinstance(value := self[node], Fraction):
            return value, value
        middle, radius = self._rational_near(value.mid()), self._rational_near(value.rad())
        return middle[0] - radius[1], middle[1] + radius[1]

    def compare(self, left: int, right: int) -> int:
        """The sign of left − right."""
        (left_low, left_high), (right_low, right_high) = self.enclose(left), self.enclose(right)
        if left_high < right_low:
            return -1
        if left_low > right_high:
            return 1
        if left == right or left_low == left_high == right_low == right_high:
            return 0
        raise Undecided(_TOO_CLOSE)

    def apply(self, op: Op, *operands: Real) -> Real:
        """A primitive's value."""
        primitive = PRIMITIVES[op]
        if _RATIONAL.issuperset(map(type, operands)):
            folded = primitive.fold(*operands, most_bits=self.rational_bits)
            if folded is not None:
                return folded
        if (context := _flint().ctx).prec != self.precision:
            with context.workprec(self.precision):
                return self._in_balls(primitive, operands)
        return self._in_balls(primitive, operands)

    def _in_balls(self, primitive: Primitive, operands: Sequence[Real]) -> Real:
        if primitive.domain is not EVERYWHERE:
            _require(primitive.domain, operands)
        balls = [*map(as_ball, operands)]
        result = primitive.ball(*balls)
        for k, ball in enumerate(balls):
            if result is ball:  # chosen, not computed: a rational stays one
                return operands[k]
        return self._tidy(result)

    def _value(self, node: int, operands: list[Real]) -> Real:
        op, _, payload = self.graph.nodes[node]
        if op in PRIMITIVES:
            return self.apply(op, *operands)
        if op is Op.CONST:
            return payload
        if op is Op.INPUT:
            return Fraction(self._inputs[payload])
        if op is Op.SELECT:
            return operands[0]
        if op is Op.UNDEFINED:
            raise Undefined(payload)
        raise Undecided("a network, or a number with a slack for rounding, has no exact value")

    def _tidy(self, result: Any) -> Real:
        """A rational if it is known to be a short one, and otherwise a finite ball."""
        if result is None:
            raise Undecided(_TOO_CLOSE)
        if isinstance(result, int):
            return Fraction(result)
        if not result.is_finite():
            raise Undecided("a number is too large, or too close to where its formula is undefined")
        if result.is_exact():
            mantissa, exponent = map(int, result.man_exp())
            if mantissa.bit_length() + abs(exponent) <= self.rational_bits:
                return mantissa * Fraction(2) ** exponent
        return result

    def _rational_near(self, point: Any) -> tuple[Fraction, Fraction]:
        """Bounds on an exact `arb`, which differ only if it is too tiny to write out."""
        mantissa, exponent = map(int, point.man_exp())
        if exponent > self.rational_bits:
            raise Undecided("a number is too large")
        if exponent < -self.rational_bits:
            tiny = Fraction(abs(mantissa), 2**self.rational_bits)
            return -tiny, tiny
        value = mantissa * Fraction(2) ** exponent
        return value, value


def enclose(
    graph: Graph, node: int, inputs: Mapping[str, Fraction | int] | None = None
) -> tuple[Fraction, Fraction]:
    return Point(graph, inputs).enclose(node)


@functools.cache
def _flint() -> Any:
    """Slow to load, and few problems need it."""
    return importlib.import_module("flint")


def as_ball(value: Real) -> Any:
    return _flint().arb(_flint().fmpq(*value.as_integer_ratio())) if type(value) is Fraction else value


def _require(domain: Domain, operands: Sequence[Real]) -> None:
    test, outside = domain
    ends = [end for x in operands for end in ((x, x) if type(x) is Fraction else (x.lower(), x.upper()))]
    everywhere, somewhere = test.py_func(*ends[: test.py_func.__code__.co_argcount])
    if not everywhere:
        raise Undecided(_TOO_CLOSE) if somewhere else Undefined(outside)
