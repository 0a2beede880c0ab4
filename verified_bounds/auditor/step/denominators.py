"""Formulas whose values are whole multiples of some 1/D, and rewrites that put their ties beyond rounding."""

import math
from collections.abc import Sequence
from fractions import Fraction

from ..formulas.graph import fold
from .system import System

MOST = 2**30
COMMON = {"NEG", "ABS", "ADD", "SUB", "MIN", "MAX", "MOD"}


class Denominators:
    """For formulas that are resolved but not lowered. The denominator 0 stands for none."""

    def __init__(self, system: System, stated: Sequence[int]) -> None:
        self.system, self.graph = system, system.graph
        self.stated = [0 if whole else d for whole, d in zip(system.whole, stated, strict=True)]
        self._found = {node: d for node, d in zip(system.variables, self.stated, strict=False) if d}
        self._rewritten: dict[int, int] = {}

    def of(self, node: int) -> int:
        return fold(node, self.graph.operands, self._rule, self._found)

    def _rule(self, node: int, below: list[int]) -> int:
        graph, (op, operands, payload), d = self.graph, self.graph.nodes[node], 0
        if graph.whole[node]:
            d = 1
        elif op == "CONST":
            d = payload.denominator
        elif op in COMMON:
            d = math.lcm(*below)
        elif op == "SELECT":
            d = math.lcm(*below[1:])
        elif op == "WITHIN":
            d = below[0]
        elif op == "MUL":
            d = below[0] * below[1]
        elif op == "POWI" and below[0] and (n := graph.nodes[operands[1]].payload) >= 0:
            d = below[0] ** min(int(n), 31)
        elif op == "DIV" and (divisor := graph.value(operands[1])):
            d = below[0] * abs(divisor.numerator)
        return d if d <= MOST else 0

    def hold(self, following: Sequence[int]) -> bool:
        """Whether each state starts as a multiple of its 1/D, and stays one."""
        return all(
            x.low == x.high and all(self.of(node) and d % self.of(node) == 0 for node in (x.low, after))
            for x, after, d in zip(self.system.declared, following, self.stated, strict=False)
            if d
        )

    def rewritten(self, node: int) -> int:
        return fold(node, self.graph.operands, self._rewrite, self._rewritten)

    def _rewrite(self, node: int, new: list[int]) -> int:
        """The graph has made a ≤ b and a = b out of `LT`."""
        make, number, (op, operands, _) = self.graph.make, self.graph.number, self.graph.nodes[node]
        if op in ("LT", "FLOOR", "MOD") and 1 < (d := math.lcm(*map(self.of, operands))) <= MOST:
            if op == "LT":
                return make("LT", make("SUB", *new), number(Fraction(-1, 2 * d)))
            if op == "FLOOR":
                return make("FLOOR", make("ADD", new[0], number(Fraction(1, 2 * d))))
            return make("DIV", make("MOD", *(self._numerator(x, d) for x in new)), number(d))
        return self.graph.remake(node, new)

    def _numerator(self, node: int, d: int) -> int:
        make, number = self.graph.make, self.graph.number
        return make("FLOOR", make("ADD", make("MUL", number(d), node), number(0.5)))

    def next_states(self, following: Sequence[int]) -> list[int]:
        """Rewritten so that all ways to one value give one range."""
        return [
            self.graph.make("DIV", self._numerator(node, d), self.graph.number(d)) if d else node
            for node, d in zip(map(self.rewritten, following), self.stated, strict=True)
        ]
