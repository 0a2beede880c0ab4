"""Monotone ranges: a second enclosure of formulas over boxes, from ranges on their difference quotients.

Where an operation is undefined, think of it as any fixed function of its operands. No run that counts gets there.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ..control import tick
from ..formulas.evaluation import Program
from ..formulas.graph import Graph
from ..numbers.functions import binary
from ..numbers.functions.elementary import PI
from ..numbers.functions.table import EVERYTHING, power, primitive
from ..numbers.ranges import Range, where

ZERO, MARGIN = Range(0.0, 0.0), 2.0**-30


def _of(op: str, x: Range) -> Range:
    return primitive(op).image(x).range


def _bell(s: Range) -> Range:
    return 0.25 - (s - 0.5).square()


# f′, from the ranges of a and f(a).
SLOPES: dict[str, Callable[[Range, Range], Range]] = {
    "EXP": lambda a, y: y,
    "LOG": lambda a, y: 1.0 / a,
    "SQRT": lambda a, y: 0.5 / y,
    "SIN": lambda a, y: _of("COS", a),
    "COS": lambda a, y: -_of("SIN", a),
    "SINH": lambda a, y: _of("COSH", a),
    "COSH": lambda a, y: _of("SINH", a),
    "TAN": lambda a, y: 1.0 + y.square(),
    "TANH": lambda a, y: 1.0 - y.square(),
    "SIGMOID": lambda a, y: _bell(y),
    "ATAN": lambda a, y: 1.0 / (1.0 + a.square()),
    "ASIN": lambda a, y: 1.0 / (1.0 - a.square()).sqrt(),
    "ACOS": lambda a, y: -1.0 / (1.0 - a.square()).sqrt(),
    "ERF": lambda a, y: 2.0 / PI.sqrt() * _of("EXP", -a.square()),
    "SILU": lambda a, y: _of("SIGMOID", a) + a * _bell(_of("SIGMOID", a)),
}
TOTAL: dict[str, Callable[..., Range]] = {
    "NEG": lambda a: -a,
    "ABS": abs,
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a - b,
    "MUL": lambda a, b: a * b,
    "MIN": lambda a, b: Range(np.minimum(a.low, b.low), np.minimum(a.high, b.high)),
    "MAX": lambda a, b: Range(np.maximum(a.low, b.low), np.maximum(a.high, b.high)),
    "LT": lambda a, b: Range(a.high < b.low, a.low < b.high),
    "FLOOR": lambda a: Range(np.floor(a.low), np.floor(a.high)),
    "SELECT": lambda c, a, b: _taken(c, a, b, a.hull(b)),
    "WITHIN": lambda a, *_: a,
    "SLACK": lambda a, b: a + Range(-np.maximum(b.high, 0.0), np.maximum(b.high, 0.0)),
}


def _taken(c: Range, a: Range, b: Range, undecided: Range) -> Range:
    return where(c.low >= 1, a, where(c.high <= 0, b, undecided))


def _any(*quotients: Range) -> Range:
    """The quotients of which nothing is known, but that they are 0 where those of all operands are."""
    return where(sum(d.magnitude() for d in quotients) > 0, EVERYTHING, ZERO)


def _greater(gap: Range, first: Range, second: Range) -> Range:
    """The first if the gap is clearly positive, the second if it is clearly negative, and else their hull."""
    above, below = ((x.low > MARGIN * x.high) | ((x.low > 0) & (x.high == np.inf)) for x in (gap, -gap))
    return where(above, first, where(below, second, first.hull(second)))


class Monotone:
    """Boxes are variables × members, and a formula's quotients have that shape too."""

    def __init__(self, graph: Graph, roots: Sequence[int]) -> None:
        self.graph, self.roots, self.program = graph, roots, Program(graph, roots)

    def _operation(self, node: int, x: list[Range]) -> tuple[Range, np.ndarray | bool]:
        """Its range where it is defined, and where it surely is."""
        op, operands, _ = self.graph.nodes[node]
        if op in TOTAL:
            return TOTAL[op](*x), True
        if op == "DIV":
            return x[0] / x[1], abs(x[1]).low > 0
        if op == "POWI":
            n = self.graph.nodes[operands[1]].payload
            return (x[0].square(), True) if n == 2 else power(n, True).image(x[0])[:2]
        if op in ("POW", "ATAN2"):
            return (binary.real_power if op == "POW" else binary.atan2)(*x)
        return primitive(op).image(x[0])[:2] if op in SLOPES else (EVERYTHING, False)

    def ranges(self, k: int, boxes: Range) -> tuple[dict[int, Range], dict[int, np.ndarray | bool]]:
        """Each node's range over the boxes, and where each operation is surely defined on its operands."""
        found: dict[int, Range] = {}
        defined: dict[int, np.ndarray | bool] = {}
        ones = np.ones(boxes.low.shape[1])
        for node in self.program.nodes:
            tick()
            op, operands, payload = self.graph.nodes[node]
            if op == "VARIABLE":
                found[node] = boxes[payload[0]]
            elif op == "STEP" or node in self.program.constants:
                found[node] = Range(*(end * ones for end in self.program.constants.get(node, (k, k))))
            else:
                y, defined[node] = self._operation(node, [found[x] for x in operands])
                found[node] = y if defined[node] is True else where(defined[node] & (ones > 0), y, EVERYTHING)
        return found, defined

    def _quotient(self, node: int, y: Range, x: list[Range], d: list[Range]) -> Range:
        op, operands, _ = self.graph.nodes[node]
        match op:
            case "NEG" | "ADD" | "SUB" | "WITHIN":
                return TOTAL[op](*d)
            case "MUL":
                return reduce(
                    Range.__add__, (p * q for p, q in zip(d, x[::-1], strict=True) if p is not ZERO)
                )
            case "DIV":
                return (d[0] if d[1] is ZERO else d[0] - y * d[1]) / x[1]
            case "ABS":
                return _greater(x[0], d[0], -d[0])
            case "MAX" | "MIN":
                return _greater(x[0] - x[1] if op == "MAX" else x[1] - x[0], d[0], d[1])
            case "LT" | "FLOOR":
                return where(y.low == y.high, ZERO, _any(*d))
            case "SELECT":
                return _taken(x[0], d[1], d[2], d[1].hull(d[2]) + _any(d[0]))
            case "SLACK":
                return d[0] + _any(d[1])
            case "POWI":
                n = self.graph.nodes[operands[1]].payload
                return (x[0] if n == 2 else power(n - 1, True).image(x[0]).range) * n * d[0] if n else ZERO
            case "POW":
                lower, defined = binary.real_power(x[0], x[1] - 1.0)
                return x[1] * where(defined, lower, EVERYTHING) * d[0] + _any(d[1])
        return SLOPES[op](x[0], y) * d[0] if op in SLOPES else _any(*d)

    def _quotients(self, k: int, boxes: Range) -> Range:
        """Variables × roots × members."""
        (found, defined), shape = self.ranges(k, boxes), boxes.low.shape
        quotients = dict.fromkeys(self.program.nodes, ZERO)
        for node in self.program.nodes:
            tick()
            op, operands, payload = self.graph.nodes[node]
            d = [quotients[x] for x in operands]
            if op == "VARIABLE":
                quotients[node] = Range.of(np.indices(shape)[0] == payload[0])
            elif node in defined and any(x is not ZERO for x in d):
                quotient = self._quotient(node, found[node], [found[x] for x in operands], d)
                quotients[node] = (
                    quotient if np.all(defined[node]) else where(defined[node], quotient, _any(*d))
                )
        ends = (
            [np.broadcast_to(getattr(quotients[x], end), shape) for x in self.roots]
            for end in ("low", "high")
        )
        return Range(*(np.stack(end, axis=1) for end in ends))

    def enclose(self, k: int, boxes: Range) -> Range:
        """Roots × members. For any centre c in the box, f(x) is in f(c) + Σ D·(x - c)."""
        d, box = self._quotients(k, boxes)[:, None], boxes[:, None, None]  # the new axis is for the two ends
        fixed = (d.magnitude() < np.inf) & (box.magnitude() < np.inf)
        t = np.where(d.low >= 0, 0.0, np.where(d.high <= 0, 1.0, d.low / (d.low - d.high)))
        t = np.concatenate([t, 1 - t], axis=1)
        centre = Range.of(np.fmin(np.fmax((1 - t) * box.low + t * box.high, box.low), box.high))
        ways, parts = where(fixed, d * (box - centre), ZERO), where(fixed, centre, box)
        found, _ = self.ranges(k, Range(parts.low.reshape(len(t), -1), parts.high.reshape(len(t), -1)))
        own = [
            Range(found[x].low.reshape(t.shape[1:])[:, i], found[x].high.reshape(t.shape[1:])[:, i])
            for i, x in enumerate(self.roots)
        ]
        total = Range(np.stack([x.low for x in own], axis=1), np.stack([x.high for x in own], axis=1))
        for variable in range(len(t)):
            total = total + ways[variable]
        return Range(total.low[0], total.high[1])
