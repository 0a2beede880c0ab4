"""How a node is written: as the primitive that it is, or as the function that it was lowered from.

Arguments are guessed from a node's shape. A guess counts only if lowering it again gives the very same node.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.model.language.vocabulary import Value, call
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import STEP, TIME

Binding = IntEnum("Binding", "CHOICE OR AND NOT COMPARISON SUM PRODUCT SIGN POWER ATOM")


class Slot(NamedTuple):
    """A node's place in a form. It is bracketed if it binds less tightly than this."""

    node: int
    binding: int = Binding.CHOICE


class Form(NamedTuple):
    binding: int
    pieces: Sequence[str | Slot]


_INFIX = {
    Op.ADD: (" + ", Binding.SUM),
    Op.SUB: (" - ", Binding.SUM),
    Op.MUL: ("*", Binding.PRODUCT),
    Op.DIV: ("/", Binding.PRODUCT),
    Op.MOD: (" % ", Binding.PRODUCT),
}
_COMPARISONS = {Op.LT: (" < ", " > "), Op.LE: (" <= ", " >= "), Op.EQ: (" == ", " == ")}

# The way from a lowered function down to each argument: the op to expect, then the operand to take.
_Path = Sequence[tuple[Op, int]]
_ARGUMENTS: dict[str, Sequence[_Path]] = {
    "clip": ([(Op.MIN, 0), (Op.MAX, 0)], [(Op.MIN, 0), (Op.MAX, 1)], [(Op.MIN, 1)]),
    "ceil": ([(Op.NEG, 0), (Op.FLOOR, 0), (Op.NEG, 0)],),
    "round": ([(Op.SUB, 0), (Op.FLOOR, 0), (Op.DIV, 0), (Op.ADD, 0)],),
    "sign": ([(Op.SELECT, 2), (Op.LT, 1)],),
}
_TREE_DEPTH = 24
_FEWEST_EDGES = 3  # fewer read better as `a if x < edge else b`
_LONGEST_AVERAGE_RUN = 1000  # of equal items in a list


def form_of(graph: Graph, node: int, named: Container[int]) -> Form:
    """The form stops at `named` nodes. This adds nodes to the graph, so pass a copy."""
    return next(_Idioms(graph, node, named).forms())


def _listed(items: Sequence[Value], opening: str = "[", closing: str = "]") -> list[str | Slot]:
    pieces: list[str | Slot] = []
    for item in items:
        pieces += [", ", *([Slot(item)] if isinstance(item, int) else _listed(item))]
    return [opening, *pieces[1:], closing]


def _called(name: str, arguments: Sequence[Value]) -> Form:
    return Form(Binding.ATOM, _listed(arguments, f"{name}(", ")"))


def _infix(left: int, symbol: str, binding: int, right: int) -> Form:
    return Form(binding, [Slot(left, binding), symbol, Slot(right, binding + 1)])


def _compared(*sides: int | str) -> Form:
    return Form(Binding.COMPARISON, [s if isinstance(s, str) else Slot(s, Binding.SUM) for s in sides])


def _raised(base: int, exponent: int) -> Form:
    return Form(Binding.POWER, [Slot(base, Binding.ATOM), "**", Slot(exponent, Binding.SIGN)])


def _number(value: Fraction) -> Form:
    text = numeral(value)
    if "/" in text or "*" in text:
        return Form(Binding.PRODUCT, [text])
    return Form(Binding.SIGN if value < 0 else Binding.ATOM, [text])


class _Idioms:
    def __init__(self, graph: Graph, node: int, named: Container[int]) -> None:
        self.graph, self.node, self.named = graph, node, named

    def forms(self) -> Iterator[Form]:
        """Ways to write the node, best first."""
        for name, paths in _ARGUMENTS.items():
            if self.follow(self.node, paths[0]) is not None:
                yield from self.as_call(name, *(self.follow(self.node, path) for path in paths))
        match self.graph[self.node].op:
            case Op.ADD:
                yield from self.wrap()
            case Op.FLOOR if quotient := self.inside(self.graph[self.node].operands[0], Op.DIV):
                yield _infix(quotient[0], " // ", Binding.PRODUCT, quotient[1])
            case Op.SELECT:
                for idiom in (self.index, self.argmax, self.power, self.table, self.logic):
                    yield from idiom()
        yield self.primitive()

    def inside(self, node: int | None, op: Op) -> tuple[int, ...]:
        """The node's operands if it is that op and may be looked into, and otherwise none."""
        if node is None or self.graph[node].op is not op or (node != self.node and node in self.named):
            return ()
        return self.graph[node].operands

    def follow(self, node: int, path: _Path) -> int | None:
        for op, position in path:
            if not (operands := self.inside(node, op)):
                return None
            node = operands[position]
        return node

    def lowers_to_this(self, build: Callable[[], int]) -> bool:
        try:
            return build() == self.node
        except InputError:
            return False

    def as_call(self, name: str, *guesses: "Value | None") -> Iterator[Form]:
        arguments = [guess for guess in guesses if guess is not None]
        if self.lowers_to_this(lambda: call(self.graph, name, arguments)):
            yield _called(name, arguments)

    def primitive(self) -> Form:
        op, operands, payload = self.graph[self.node]
        match op:
            case Op.CONST:
                return _number(payload)
            case Op.PI | Op.INPUT:
                return Form(Binding.ATOM, [payload or "pi"])
            case Op.TIME if self.graph[operands[0]].payload == STEP:
                return Form(Binding.ATOM, [TIME])
            case Op.TIME:
                return _infix(operands[0], "*", Binding.PRODUCT, operands[1])
            case Op.ALWAYS | Op.EVENTUALLY | Op.UNTIL if len(operands) == 2 + (op is Op.UNTIL):
                return _called(
                    op.name.lower(), operands[: -1 if self.graph.value(operands[-1]) == 0 else None]
                )
            case Op.UNDEFINED:
                return Form(Binding.ATOM, ["[][0]"])
            case Op.NEG:
                return Form(Binding.SIGN, ["-", Slot(operands[0], Binding.POWER)])
            case Op.POW | Op.POWI:
                return _raised(*operands)
            case Op.LT | Op.LE | Op.EQ if self.graph.value(operands[0]) is not None:
                return _compared(operands[1], _COMPARISONS[op][1], operands[0])
            case Op.LT | Op.LE | Op.EQ:
                return _compared(operands[0], _COMPARISONS[op][0], operands[1])
            case Op.SELECT:
                test, then = (Slot(operand, Binding.OR) for operand in operands[:2])
                return Form(Binding.CHOICE, [then, " if ", test, " else ", Slot(operands[2])])
            case Op.OUTPUT:
                return Form(Binding.ATOM, [Slot(operands[0], Binding.ATOM), f"[{payload}]"])
        if op in _INFIX:
            return _infix(operands[0], *_INFIX[op], operands[1])
        return _called(op.name.lower(), operands)

    def wrap(self) -> Iterator[Form]:
        low, offset = self.graph[self.node].operands
        if remainder := self.inside(offset, Op.MOD):
            shifted, width = remainder
            high = self.follow(width, [(Op.SUB, 0)])
            if high is None:
                high = self.graph.add(Op.ADD, low, width)
            yield from self.as_call("wrap", self.follow(shifted, [(Op.SUB, 0)]), low, high)

    def power(self) -> Iterator[Form]:
        guess = self.inside(self.follow(self.node, [(Op.SELECT, 2), (Op.SELECT, 2)]), Op.POW)
        mirrored = self.inside(self.graph[self.node].operands[1], Op.POW)
        if mirrored and self.graph.value(mirrored[0]) is not None:
            guess = self.graph.add(Op.NEG, mirrored[0]), mirrored[1]
        if guess and self.lowers_to_this(lambda: builders.power(self.graph, *guess)):
            yield _raised(*guess)

    def argmax(self) -> Iterator[Form]:
        items: list[int] = []
        node = winner = self.node
        while len(items) < builders.LARGEST_TOURNAMENT and (choice := self.inside(node, Op.SELECT)):
            if not (rivals := self.inside(choice[0], Op.LT)):
                return
            items += rivals[bool(items) :]
            _, winner, node = choice
        if len(items) > 2 and (self.graph.value(winner), self.graph.value(node)) == (len(items) - 1, 0):
            yield from self.as_call("argmax", tuple(items))

    def index(self) -> Iterator[Form]:
        graph = self.graph
        sides = self.inside(self.follow(self.node, [(Op.SELECT, 2), (Op.SELECT, 0)]), Op.LT)
        if not sides or graph[graph[self.node].operands[1]].op is not Op.UNDEFINED:
            return
        position, count = sides[0], graph.value(sides[1])
        tree = graph[graph[self.node].operands[2]].operands[1]
        for whole, start in ((False, self.follow(tree, [(Op.SELECT, 1)])), (True, tree)):
            if start is None or count is None:
                continue
            edges, pieces = self.pieces(start, position, Fraction(0), count)
            if count <= _LONGEST_AVERAGE_RUN * len(pieces):
                starts = [0, *(int(graph[edge].payload) for edge in edges), int(count)]
                items = [piece for k, piece in enumerate(pieces) for _ in range(starts[k], starts[k + 1])]
                if builders.index(graph, items, position, whole) == self.node:
                    yield Form(Binding.ATOM, [*_listed(items), "[", Slot(position), "]"])

    def table(self) -> Iterator[Form]:
        graph = self.graph
        x = self.follow(self.node, [(Op.SELECT, 0), (Op.LT, 0)])
        if x is None:
            return
        edges, pieces = self.pieces(self.node, x, -float("inf"), float("inf"))
        if len(edges) > 1:
            starts = [p if graph.value(p) is not None else self.follow(p, [(Op.ADD, 0)]) for p in pieces[1:]]
            ys = tuple(graph.constant(0) if y is None else y for y in starts)
            yield from self.as_call("interp", x, tuple(edges), ys)
        if len(edges) >= _FEWEST_EDGES:
            for values in (pieces[1:], pieces):
                yield from self.as_call("lookup", x, tuple(edges), tuple(values))

    def pieces(
        self, node: int, x: int, low: Fraction | float, high: Fraction | float, depth: int = _TREE_DEPTH
    ) -> tuple[list[int], list[int]]:
        """The edges and pieces of a tree of tests `x < edge`, with edges between low and high."""
        graph = self.graph
        test, below, above = self.inside(node, Op.SELECT) or (node, graph.constant(1), graph.constant(0))
        sides = self.inside(test, Op.LT)
        edge = graph.value(sides[1]) if sides and sides[0] == x else None
        if edge is None or not low < edge < high or depth == 0:
            return [], [node]
        first = self.pieces(below, x, low, edge, depth - 1)
        second = self.pieces(above, x, edge, high, depth - 1)
        return [*first[0], sides[1], *second[0]], first[1] + second[1]

    def logic(self) -> Iterator[Form]:
        if not self.graph.is_condition(self.node):
            return
        test, then, otherwise = self.graph[self.node].operands
        opposite = Form(Binding.NOT, ["not ", Slot(test, Binding.SUM)])
        if sides := self.inside(test, Op.EQ):
            opposite = _compared(sides[0], " != ", sides[1])
        match self.graph.value(then), self.graph.value(otherwise):
            case 0, 1:
                yield opposite
            case None, 0:
                yield from self.chain(test, then)
                yield Form(Binding.AND, [Slot(test, Binding.NOT), " and ", Slot(then, Binding.AND)])
            case 1, None:
                yield Form(Binding.OR, [Slot(test, Binding.AND), " or ", Slot(otherwise, Binding.OR)])
            case 0, None:
                yield Form(Binding.AND, [*opposite.pieces, " and ", Slot(otherwise, Binding.AND)])
            case None, 1 if self.graph.is_temporal(self.node):
                yield _called("implies", (test, then))
            case None, 1:
                yield Form(Binding.OR, [*opposite.pieces, " or ", Slot(then, Binding.OR)])

    def chain(self, first: int, second: int) -> Iterator[Form]:
        ops = [self.graph[test].op for test in (first, second)]
        left, right = self.inside(first, ops[0]), self.inside(second, ops[1])
        if {Op.LT, Op.LE}.issuperset(ops) and left and right and left[1] == right[0]:
            yield _compared(left[0], _COMPARISONS[ops[0]][0], left[1], _COMPARISONS[ops[1]][0], right[1])
