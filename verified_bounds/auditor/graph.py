"""Formulas as one graph, in which equal formulas are one node, and their value at a point."""

import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

from .ranges import EVERYTHING, Range, Undefined, around, enclose, hull

_CIRCULAR = ("SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN")
UNARY = ("NEG", "ABS", "FLOOR", "SQRT", "EXP", "LOG", *_CIRCULAR, "SINH", "COSH", "TANH", "SIGMOID")
BINARY = ("ADD", "SUB", "MUL", "DIV", "POWI", "POW", "MOD", "ATAN2", "MIN", "MAX")
COMPARISONS = ("LT", "LE", "EQ")
_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1, "POWI": 1}
_KEEP_WHOLE = ("NEG", "ABS", "ADD", "SUB", "MUL", "MOD", "MIN", "MAX")
_FOLDED_BITS = 4096

# A number at a point: exact, or in a range, or None where it may be undefined.
Value = Fraction | Range | None


def bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _power(base: Fraction, exponent: Fraction) -> Fraction | None:
    if base == 1 or (base == 0 and exponent > 0):
        return base
    if (
        exponent.denominator != 1
        or (base == 0 and exponent < 0)
        or abs(exponent) * (bits(base) - 1) > _FOLDED_BITS
    ):
        return None
    return base**exponent.numerator


def _root(value: Fraction) -> Fraction | None:
    root = Fraction(math.isqrt(abs(value.numerator)), math.isqrt(value.denominator))
    return root if root * root == value else None


# Each gives None where the result is undefined, or not known to be rational.
_RATIONAL: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op.lower()) for op in ("NEG", "ABS", "ADD", "SUB", "MUL", *COMPARISONS)},
    **dict.fromkeys(("SIN", "TAN", "ASIN", "ATAN", "SINH", "TANH"), lambda x: 0 if x == 0 else None),
    **dict.fromkeys(("EXP", "COS", "COSH"), lambda x: 1 if x == 0 else None),
    **dict.fromkeys(("LOG", "ACOS"), lambda x: 0 if x == 1 else None),
    **{"FLOOR": math.floor, "MIN": min, "MAX": max, "SQRT": _root, "POWI": _power},
    "SIGMOID": lambda x: Fraction(1, 2) if x == 0 else None,
    "DIV": lambda a, b: a / b if b else None,
    "MOD": lambda a, b: a % b if b else None,
    "POW": lambda a, b: _power(a, b) if a > 0 or (a == 0 and b > 0) else None,
    "ATAN2": lambda y, x: 0 if y == 0 and x > 0 else None,
}


def fold(op: str, *operands: Fraction) -> Fraction | None:
    result = _RATIONAL[op](*operands) if op in _RATIONAL else None
    if isinstance(result, int):
        result = Fraction(result)
    return result if result is not None and bits(result) <= _FOLDED_BITS else None


class Node(NamedTuple):
    op: str
    operands: tuple[int, ...]
    payload: Any = None


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.conditions: set[int] = set()  # the nodes that are 0 or 1 by their form
        self._index: dict[Node, int] = {}

    def add(self, op: str, *operands: int, payload: Any = None) -> int:
        """A node with this meaning: perhaps a simpler one, but defined in the same places."""
        node = Node(op, operands, payload)
        if node not in self._index:
            if operands and (simpler := self._simplified(op, operands)) is not None:
                return simpler
            if (
                op in (*COMPARISONS, "UNDEFINED")
                or (op == "CONST" and payload in (0, 1))
                or (op == "SELECT" and self.conditions.issuperset(operands[1:]))
            ):
                self.conditions.add(len(self.nodes))
            self._index[node] = len(self.nodes)
            self.nodes.append(node)
        return self._index[node]

    def _simplified(self, op: str, operands: tuple[int, ...]) -> int | None:
        values: list[Any] = [self.value(operand) for operand in operands]
        if op == "SELECT":
            test, then, otherwise = operands
            if values[0] is not None:
                return then if values[0] else otherwise
            inner = self.nodes[test]
            if inner.op == "SELECT" and [self.value(side) for side in inner.operands[1:]] == [0, 1]:
                return self.add(op, inner.operands[0], otherwise, then)
            return test if values[1:] == [1, 0] else None
        if None not in values and (folded := fold(op, *values)) is not None:
            return self.constant(folded)
        if op == "MUL" and operands[0] == operands[1]:
            return self.add("POWI", operands[0], self.constant(2))
        if op in _NEUTRAL and values[1] == _NEUTRAL[op]:
            return operands[0]
        if op in ("ADD", "MUL") and values[0] == _NEUTRAL[op]:
            return operands[1]
        if op == "EQ" and values[1] == 0 and operands[0] in self.conditions:
            return self.add("SELECT", *operands, self.constant(1))
        return None

    def constant(self, value: Fraction | float) -> int:
        return self.add("CONST", payload=Fraction(value))

    def variable(self, name: str) -> int:
        return self.add("INPUT", payload=name)

    def value(self, node: int) -> Fraction | None:
        return self.nodes[node].payload if self.nodes[node].op == "CONST" else None

    def chain(self, op: str, items: Iterable[int]) -> int:
        return reduce(lambda left, right: self.add(op, left, right), items)

    def all_of(self, *conditions: int) -> int:
        return reduce(
            lambda rest, item: self.add("SELECT", item, rest, self.constant(0)), reversed(conditions)
        )

    def piecewise(self, x: int, edges: Sequence[int], pieces: Sequence[int]) -> int:
        """The piece numbered by how many of the rising edges are at most x."""
        if not edges:
            return pieces[0]
        half = len(edges) // 2
        below = self.piecewise(x, edges[:half], pieces[: half + 1])
        above = self.piecewise(x, edges[half + 1 :], pieces[half + 1 :])
        return self.add("SELECT", self.add("LT", x, edges[half]), below, above)

    def reads(self, *roots: int) -> set[str]:
        return {self.nodes[i].payload for i in ancestors(self.nodes, roots) if self.nodes[i].op == "INPUT"}

    def wholes(self, names: Iterable[str]) -> set[int]:
        """The nodes that are whole by their form, given that these inputs and `step` are."""
        names, whole = {"step", *names}, set[int]()
        for i, (op, operands, payload) in enumerate(self.nodes):
            if (
                op in ("FLOOR", "UNDEFINED", *COMPARISONS)
                or (op == "CONST" and payload.denominator == 1)
                or (op == "INPUT" and payload in names)
                or (op in _KEEP_WHOLE and whole.issuperset(operands))
                or (op == "SELECT" and whole.issuperset(operands[1:]))
                or (op == "WITHIN" and operands[0] in whole)
                or (op == "POWI" and operands[0] in whole and self.nodes[operands[1]].payload >= 0)
                or (op == "POW" and self.value(operands[0]) == 1)
            ):
                whole.add(i)
        return whole

    def formula(self, *roots: int) -> Callable[[Mapping[str, Value]], list[Value]]:
        """A function from a point to the roots' values there."""
        order = [(i, *self.nodes[i]) for i in ancestors(self.nodes, roots)]

        def at(point: Mapping[str, Value]) -> list[Value]:
            values: dict[int, Value] = {}
            for i, op, operands, payload in order:
                values[i] = (
                    point[payload] if op == "INPUT" else apply(op, [values[k] for k in operands], payload)
                )
            return [values[root] for root in roots]

        return at


def ancestors(nodes: Sequence[Node], roots: Iterable[int]) -> list[int]:
    """The roots and all that they read, operands first."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        fresh = set(nodes[pending.pop()].operands) - seen
        seen |= fresh
        pending += fresh
    return sorted(seen)


def depth_first(root: int, children: Callable[[int], Sequence[int]], done: Container[int]) -> Iterator[int]:
    """The nodes as a walk from left to right finishes them. The caller puts each in `done` as it gets it."""
    pending = [root]
    while pending:
        if pending[-1] in done:
            pending.pop()
        elif missing := [child for child in children(pending[-1]) if child not in done]:
            pending += reversed(missing)
        else:
            yield pending.pop()


def range_of(value: Value) -> Range:
    return EVERYTHING if value is None else value if isinstance(value, tuple) else around(value)


def apply(op: str, operands: list[Any], payload: Any) -> Value:
    if op == "CONST":
        return payload
    if op == "PI":
        return enclose("ACOS", (-1.0, -1.0))
    if op == "SELECT" and isinstance(operands[0], Fraction):
        return operands[1 if operands[0] else 2]
    if op in ("UNDEFINED", "NETWORK", "SLACK") or any(operand is None for operand in operands):
        return None
    if (
        all(isinstance(operand, Fraction) for operand in operands)
        and (exact := fold(op, *operands)) is not None
    ):
        return exact
    try:
        low, high = (
            hull(*map(range_of, operands[1:])) if op == "SELECT" else enclose(op, *map(range_of, operands))
        )
    except Undefined:
        return None
    return Fraction(low) if low == high else (low, high)
