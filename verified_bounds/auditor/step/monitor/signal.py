"""What a monitor can read of a run: the margins of atoms, in this step, in earlier ones, and at the end."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce

from ...certificate.records import Problem
from ...certificate.requirement import SWAPPED, Atom, cases
from ...flows.field import Watch, moves
from ...formulas.graph import Graph, fold

TOP, DELTA = 2**100, Fraction(1, 2**1074)
JUMPS = {"FLOOR", "MOD", "LT", "ATAN2"}
ALMOST = 1 - Fraction(1, 2**30)


class Signal:
    """Formulas are on the system's names. Each of `watches` has a name, for which the flow's result is put in."""

    def __init__(
        self,
        graph: Graph,
        problem: Problem,
        stored: Sequence[int],
        inputs: dict[str, int],
        at_the_end: Callable[[int], int],
        declare: Callable[[str, int, int, bool], int],
    ) -> None:
        self.graph, self.problem, self.stored, self.inputs = graph, problem, stored, inputs
        self.at_the_end, self._declare = at_the_end, declare
        self.neutral = {"MIN": graph.number(TOP), "MAX": graph.number(-TOP)}
        self.following: dict[int, int] = {}  # each helper's next value, in their order
        self.watches: dict[Watch, int] = {}
        self._margins: dict[int, int] = {}  # for 2·node + holds
        self._earlier: dict[tuple[int, int, int, bool], int] = {}

    def helper(self, start: int) -> int:
        node = self._declare(f"#monitor {len(self.following)}", start, start, False)
        self.following[node] = node
        return node

    def join(self, op: str, *values: int) -> int:
        """Leaving out ±T changes nothing once the result is cut to ±T, since that commutes with `MIN` and `MAX`."""
        kept = [x for x in dict.fromkeys(values) if x != self.neutral[op]]
        return reduce(partial(self.graph.make, op), kept) if kept else self.neutral[op]

    def negated(self, node: int) -> int:
        op, operands, _ = self.graph.nodes[node]
        return operands[0] if op == "NEG" else self.graph.make("NEG", node)

    def between(self, low: int, high: int) -> int:
        """A value of which nothing else is known."""
        anything = self.graph.make("SLACK", low, self.graph.number(math.inf))
        return self.graph.make("WITHIN", anything, low, high)

    def margin(self, atom: Atom) -> int:
        nodes = self.problem.nodes

        def parts(key: int) -> list[int]:
            each = cases(nodes, Atom(key // 2, key % 2 == 1)) if nodes[key // 2].op == "SELECT" else []
            return [2 * x.node + x.holds for case in each for x in case]

        key = 2 * atom.node + atom.holds
        return fold(key, parts, lambda x, _: self._margin(Atom(x // 2, x % 2 == 1)), self._margins)

    def _margin(self, atom: Atom) -> int:
        graph, make, (op, operands, payload) = self.graph, self.graph.make, self.problem.nodes[atom.node]
        if op == "SELECT":
            join, each = "MAX" if atom.holds else "MIN", cases(self.problem.nodes, atom)
            return self.join(join, *(self.join(SWAPPED[join], *map(self.margin, y)) for y in each))
        if not operands:
            return (
                graph.number(TOP if payload == atom.holds else -TOP)
                if op == "CONST"
                else self.stored[atom.node]
            )
        a, b = (self.stored[x] for x in operands)
        d = make("SUB", b, a) if atom.holds else make("SUB", a, b)
        if op == "EQ":
            d = make("ABS", make("SUB", a, b))
        if (op == "LT") == atom.holds:  # it is strict, so a tie must fail
            return make("SUB", d, make("MAX", make("SUB", graph.number(DELTA), make("ABS", d)), graph.zero))
        return make("NEG", d) if op == "EQ" else d

    def moves(self, margin: int) -> bool:
        return bool(self.problem.rates) and moves(self.graph, self.problem, self.inputs, margin)

    def least(self, watch: Watch) -> int:
        name = self.graph.add("NAME", payload=(f"#least {watch}", False))
        return self.watches.setdefault(watch, name)

    def reading(self, margin: int, n: int, r: int, instant: bool) -> int:
        """The least of a margin over cell n of r to a step, or at its first instant. From r on, that is the end."""
        if n >= r:
            return self.at_the_end(margin)
        held = not self.moves(margin)
        value = margin if held or (instant and n % r == 0) else self._in_cell(margin, n % r, r, instant)
        for cell in range(n % r - r, n - 1, -r):
            if (key := (margin, r, cell, instant or held)) not in self._earlier:
                self._earlier[key] = self.helper(self.graph.zero)
                self.following[self._earlier[key]] = value
            value = self._earlier[key]
        return value

    def _in_cell(self, margin: int, n: int, r: int, instant: bool) -> int:
        def over(length: Fraction | int) -> int:
            return self.least(Watch(margin, *(self.graph.number(Fraction(x, r)) for x in (n, n + length))))

        if instant:
            return over(0)
        if n == r - 1 or JUMPS.isdisjoint(self.graph.nodes[x].op for x in self.graph.reached([margin])):
            return over(1)
        # A window is closed, and a cell is not: the margin may jump down just as the next cell begins.
        return self.between(over(1), over(ALMOST))
