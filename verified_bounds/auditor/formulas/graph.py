"""A graph of formulas in which equal ones are one node, and the rewrites that keep their values."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import Any, TypeVar

from ..certificate.exact import apply
from ..certificate.records import Node
from ..control import Unreadable, tick

Result = TypeVar("Result")

NEVER_FOLDED = {"SELECT", "WITHIN", "NETWORK", "CALL", "TIME"}
ALWAYS_WHOLE = {"STEP", "FLOOR", "LT", "INFINITE", "UNDEFINED"}
KEEP_WHOLE = {"NEG", "ABS", "ADD", "SUB", "MUL", "MOD", "MIN", "MAX", "SELECT"}
KEEP_POSITIVE = {"PI", "ADD", "MUL", "DIV", "POWI", "POW", "SQRT", "EXP"}
SWAPPED = True


class Graph:
    """Nodes have the stored problem's ops, without `INPUT`, `LE` and `EQ`, and these.

    VARIABLE: the payload is its number, and whether it is whole.    STEP: the step's number.
    NAME: stands for a formula that is put in later.                 WITHIN: x, known to lie between two ends.
    CALL: a function of ranges, or a flow. `OUTPUT` reads it.        DIFFERENCE: one network output less another.
    INFINITE: a constant beyond all doubles.

    A `SELECT` on 1 - (a < b) is kept as one on a < b, with its sides swapped and the payload `SWAPPED`.
    That payload changes no value. It says which side a bridge starts from.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.whole: list[bool] = []
        self._positive: set[int] = set()  # constants that are so by their form
        self._numbers: dict[Node, int] = {}
        self.zero, self.one = self.number(0), self.number(1)

    def number(self, value: Fraction | float) -> int:
        if value in (-math.inf, math.inf):
            return self.add("INFINITE", payload=value)
        return self.add("CONST", payload=Fraction(value))

    def value(self, node: int) -> Fraction | None:
        return self.nodes[node].payload if self.nodes[node].op == "CONST" else None

    def add(self, op: str, *operands: int, payload: Any = None) -> int:
        """The node as it is given."""
        key = Node(op, tuple(sorted(operands)) if op in ("ADD", "MUL") else operands, payload)
        number = self._numbers.setdefault(key, len(self.nodes))
        if number == len(self.nodes):
            tick()
            self.nodes.append(Node(op, operands, payload))
            self.whole.append(self._is_whole(op, operands, payload))
            if (op == "CONST" and payload > 0) or (
                op in KEEP_POSITIVE and self._positive.issuperset(operands)
            ):
                self._positive.add(number)
        return number

    def _is_whole(self, op: str, operands: tuple[int, ...], payload: Any) -> bool:
        if op == "CONST":
            return payload.denominator == 1
        if op in ("VARIABLE", "NAME"):
            return payload[1]
        if op == "POWI":
            return self.whole[operands[0]] and self.nodes[operands[1]].payload >= 0
        if op == "WITHIN":
            return self.whole[operands[0]]
        return op in ALWAYS_WHOLE or (op in KEEP_WHOLE and all(self.whole[x] for x in operands))

    def make(self, op: str, *operands: int, payload: Any = None) -> int:
        """A node with the same value as the one given, and defined in the same places."""
        zero, one = self.zero, self.one
        values = [value for x in operands if (value := self.value(x)) is not None]
        constant = len(values) == len(operands) > 0 and op not in NEVER_FOLDED
        if constant and isinstance(exact := apply(op, *values), Fraction):
            return self.number(exact)
        match op, operands:
            case "LE", (a, b):
                return self.opposite(self.make("LT", b, a))
            case "EQ", (a, b):
                return self.make("SELECT", self.make("LT", a, b), zero, self.make("LE", a, b))
            case "SELECT", (condition, a, b):
                return self._select(condition, a, b, payload)
            case "MUL", (a, b) if a == b:
                return self.add("POWI", a, self.number(2))
            case "FLOOR", (a,) if self.whole[a]:
                return a
            case "ADD" | "SUB", (a, b) if b == zero:
                return a
            case "MUL" | "DIV" | "POWI", (a, b) if b == one:
                return a
            case "ADD" | "MUL", (a, b) if a == (zero if op == "ADD" else one):
                return b
        return self.add(op, *operands, payload=payload)

    def _select(self, condition: int, a: int, b: int, swapped: bool | None) -> int:
        op, operands, payload = self.nodes[condition]
        if op == "SELECT" and set(operands[1:]) == {self.zero, self.one}:
            a, b = (a, b) if operands[1] == self.one else (b, a)
            condition, swapped = operands[0], None if swapped == payload else SWAPPED
        if condition in (self.zero, self.one):
            return a if condition == self.one else b
        if (a, b) == (self.one, self.zero) and not swapped:
            return condition
        return self.add("SELECT", condition, a, b, payload=swapped)

    def opposite(self, comparison: int) -> int:
        """1 less the comparison."""
        return self._select(comparison, self.zero, self.one, SWAPPED)

    def comparison(self, node: int) -> int | None:
        """The node a < b, if this is that or its opposite."""
        op, operands, payload = self.nodes[node]
        if op == "SELECT" and payload == SWAPPED and operands[1:] == (self.zero, self.one):
            node = operands[0]
        return node if self.nodes[node].op == "LT" else None

    def both(self, a: int, b: int) -> int:
        return self.make("SELECT", a, b, self.zero)

    def total(self, terms: Sequence[int]) -> int:
        return reduce(partial(self.make, "ADD"), terms, self.zero)

    def table(self, x: int, edges: Sequence[Any], entries: Sequence[int]) -> int:
        """The entry numbered by how many of the rising edges, which are numbers, are at most x."""
        if not edges:
            return entries[0]
        half = len(edges) // 2
        below = self.table(x, edges[:half], entries[: half + 1])
        rest = self.table(x, edges[half + 1 :], entries[half + 1 :])
        return self.make("SELECT", self.make("LT", x, self.number(edges[half])), below, rest)

    def call(self, function: Any, operands: Sequence[int], count: int) -> list[int]:
        """The results of a flow, or the flat values of a function from a list of ranges to one of `count` ranges."""
        call = self.add("CALL", *operands, payload=function)
        return [self.add("OUTPUT", call, payload=i) for i in range(count)]

    def remake(self, node: int, operands: list[int]) -> int:
        """The node on other operands, outside any flow: so `TIME` is a product."""
        op, old, payload = self.nodes[node]
        for i in (0, 1) if op == "LT" else ():
            # A step's number is exact in doubles, and its time is not.
            time, product, limit = self.nodes[old[i]], self.nodes[operands[i]], self.value(operands[1 - i])
            if time.op == "TIME" and product.op == "MUL" and limit is not None:
                period, unit = time.operands[1], self.value(time.operands[1]) or 0
                if unit > 0 and period in product.operands:
                    sides = [sum(product.operands) - period, self.number(limit / unit)]
                    return self.make("LT", sides[i], sides[1 - i])
        return self.make("MUL" if op == "TIME" else op, *operands, payload=payload)

    def operands(self, node: int) -> Sequence[int]:
        return self.nodes[node].operands

    def reached(self, roots: Sequence[int]) -> list[int]:
        """All that the roots read, operands first."""
        seen: dict[int, None] = {}
        for root in roots:
            fold(root, self.operands, lambda node, below: None, seen)
        return list(seen)

    def lowered(self, node: int, operands: list[int]) -> int:
        """The node on these operands, as a step evaluates it. `DIV` gains its divisor's inverse as an operand."""
        make, op = self.make, self.nodes[node].op
        match op, operands:
            case "DIV", [a, b]:
                return self.quotient(a, b)
            case "MOD", [a, b]:
                floor = make("FLOOR", self.quotient(a, b))
                top = make("MAX", self.zero, b)
                if self.whole[a] and self.whole[b] and (self.value(b) or 0) > 0:
                    top = make("SUB", b, self.one)
                return make("WITHIN", make("SUB", a, make("MUL", b, floor)), make("MIN", self.zero, b), top)
            case "POW", [a, b] if a in self._positive and self.value(b) is None:
                power = make("POW", a, b)
                return make("WITHIN", make("EXP", make("MUL", b, make("LOG", a))), power, power)
            case "SUB", [self.one, b] if self.nodes[b].op == "LT":
                return self.opposite(b)
            case "LT", [a, b]:
                if self.comparison(a) is not None and (t := self.value(b)) is not None and 0 < t <= 1:
                    return self.opposite(a)
                if self.comparison(b) is not None and (t := self.value(a)) is not None and 0 <= t < 1:
                    return b
                if (difference := self.difference(a, b)) is not None:
                    return make("LT", difference, self.zero)
                if (difference := self.difference(b, a)) is not None:
                    return make("LT", self.zero, difference)
        return self.remake(node, operands)

    def inverse(self, node: int) -> int:
        return self.make("POWI", node, self.number(-1))

    def quotient(self, a: int, b: int) -> int:
        return a if b == self.one else self.add("DIV", a, b, self.inverse(b))

    def product(self, a: int, b: int) -> int:
        """a·b. If one is the inverse of a divisor, that is the quotient, whose error may have a name."""
        for top, inverse in ((a, b), (b, a)):
            op, operands, _ = self.nodes[inverse]
            if op == "POWI" and self.value(operands[1]) == -1:
                return self.quotient(top, operands[0])
        return self.make("MUL", a, b)

    def difference(self, a: int, b: int) -> int | None:
        """a - b as one readout, if b is a later output of the same network call."""
        first, second = self.nodes[a], self.nodes[b]
        if first.op == second.op == "OUTPUT" and first.operands == second.operands:
            (call,) = first.operands
            if self.nodes[call].op == "NETWORK" and first.payload < second.payload:
                return self.add("DIFFERENCE", call, payload=(first.payload, second.payload))
        return None


def fold(
    root: int,
    children: Callable[[int], Sequence[int]],
    combine: Callable[[int, list[Result]], Result],
    done: dict[int, Result],
) -> Result:
    """Combine each node with its children's results, which `done` remembers. It does not recurse."""
    stack, opened = [root], set()
    while stack:
        node = stack[-1]
        if node in done:
            stack.pop()
        elif not (waiting := [child for child in children(node) if child not in done]):
            tick()
            done[node] = combine(node, [done[child] for child in children(node)])
        elif node in opened:
            raise Unreadable("the problem's formulas read each other in a circle")
        else:
            opened.add(node)
            stack += waiting
    return done[root]
