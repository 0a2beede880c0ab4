"""Which logged value a discrete action equals, exactly. Doubles cannot show that of 0.1, but its formula can."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from ..control import tick
from ..numbers.ranges import Range, doubles_around
from .formulas import Graph

NONE = -1  # the number of a value that may not be in the log
# Limits on the effort. Past them, fewer actions are recognised.
FEW, DEPTH, STEPS, BITS = 64, 100, 10**5, 4096
ARITHMETIC: dict[str, Callable[..., Fraction]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "DIV": operator.truediv,
    "MIN": min,
    "MAX": max,
}


def number_of_action(graph: Graph, action: int, numbers: dict[Fraction, int]) -> int:
    """A formula for the number of the action's value among the logged ones, which are numbered in rising order."""
    few = _few_values(graph, action)
    known: dict[tuple[int, Fraction, Fraction], int] = {}

    def by_value(node: int, entry: Callable[[Fraction], int]) -> int:
        values = sorted(few[node])
        return graph.table(
            node, [(a + b) / 2 for a, b in pairwise(values)], [entry(value) for value in values]
        )

    def follow(node: int, scale: Fraction, shift: Fraction, depth: int) -> int:
        """The number of scale·node + shift."""
        if (node, scale, shift) not in known:
            tick()
            tired = depth > DEPTH or len(known) > STEPS or _too_long(scale) or _too_long(shift)
            known[node, scale, shift] = graph.number(NONE) if tired else undo(node, scale, shift, depth + 1)
        return known[node, scale, shift]

    def undo(node: int, scale: Fraction, shift: Fraction, depth: int) -> int:
        op, operands, _ = graph.nodes[node]
        if not scale:
            return graph.number(numbers.get(shift, NONE))
        if node in few:
            return by_value(node, lambda value: graph.number(numbers.get(scale * value + shift, NONE)))
        if op == "NEG":
            return follow(operands[0], -scale, shift, depth)
        if op == "SELECT" or (op in ("MIN", "MAX") and not graph.whole[node]):
            condition = (
                operands[0] if op == "SELECT" else graph.make("LT", *operands[:: 1 if op == "MIN" else -1])
            )
            return graph.make(
                "SELECT", condition, *(follow(side, scale, shift, depth) for side in operands[-2:])
            )
        if op in ("ADD", "SUB", "MUL", "DIV"):
            (a, b), sign = operands, -1 if op == "SUB" else 1
            if op in ("ADD", "SUB") and a in few:
                return by_value(a, lambda value: follow(b, sign * scale, shift + scale * value, depth))
            if op in ("ADD", "SUB") and b in few:
                return by_value(b, lambda value: follow(a, scale, shift + sign * scale * value, depth))
            if op == "MUL" and a in few:
                return by_value(a, lambda value: follow(b, scale * value, shift, depth))
            if b in few and (op == "MUL" or 0 not in few[b]):
                return by_value(b, lambda value: follow(a, ARITHMETIC[op](scale, value), shift, depth))
        wanted = {(value - shift) / scale: number for value, number in numbers.items()}
        return graph.call(_Lookup(wanted, graph.whole[node]), [node], 1)[0]

    return follow(action, Fraction(1), Fraction(0), 0)


def _too_long(value: Fraction) -> bool:
    return value.numerator.bit_length() + value.denominator.bit_length() > BITS


def _few_values(graph: Graph, root: int) -> dict[int, set[Fraction]]:
    """For each part of a formula that takes few values, a set that holds them."""
    few: dict[int, set[Fraction]] = {}
    for node in graph.reached([root]):
        tick()
        op, operands, _ = graph.nodes[node]
        sets = [few.get(operand, set()) for operand in operands]
        if (value := graph.value(node)) is not None:
            values = {value}
        elif op == "LT":
            values = {Fraction(0), Fraction(1)}
        elif op == "NEG":
            values = {-value for value in sets[0]}
        elif op == "SELECT" and sets[1] and sets[2]:
            values = sets[1] | sets[2]
        elif op in ARITHMETIC and not (op == "DIV" and 0 in sets[1]):
            values = {ARITHMETIC[op](a, b) for a in sets[0] for b in sets[1]}
        else:
            continue
        if 0 < len(values) <= FEW and not any(map(_too_long, values)):
            few[node] = values
    return few


class _Lookup:
    """The numbers of the values in a range, if each is wanted: of its one point, or of its whole numbers."""

    def __init__(self, wanted: dict[Fraction, int], whole: bool) -> None:
        self.whole = whole
        usable = [
            v
            for v in sorted(wanted)
            if abs(v) < 2**52 and v == doubles_around(v)[0] and not (whole and v % 1)
        ]
        self.values = np.array(usable, float)
        self.numbers = np.array([*(wanted[value] for value in usable), NONE], float)

    def __call__(self, operands: Sequence[Range]) -> list[Range]:
        x = operands[0].inward(self.whole)
        first, after = np.searchsorted(self.values, x.low), np.searchsorted(self.values, x.high, side="right")
        found = (after - first == x.high - x.low + 1) & (after > first) & (self.whole | (x.low == x.high))
        ends = np.where(found, [self.numbers[first], self.numbers[after - 1]], NONE)
        return [Range(ends.min(axis=0), ends.max(axis=0))]
