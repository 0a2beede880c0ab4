"""The flow of a system: from the problem's rates to nodes for their results."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from ..certificate.records import Problem
from ..formulas.graph import Graph, fold
from .integration import Integration

VARIABLES = ("NAME", "STEP", "VARIABLE")
ROOTS = {"SQRT", "POW", "ASIN", "ACOS"}  # defined up to the edge of their domains


class Watch(NamedTuple):
    """The least of a formula for θ from `start` to `end`, cut to [0, 1]. If that is empty, it means nothing."""

    formula: int
    start: int  # this and the next two are evaluated before the flow, and may read any variable of the system
    end: int
    bar: int | None = None  # no effort is spent on values above it. The result is sound whatever it is


class Results(NamedTuple):
    integrated: dict[str, int]  # for each state in `rates`
    integral: int  # of `reward_rate` over the step, or the constant 0
    least: list[int]  # for each watch


def moves(graph: Graph, problem: Problem, inputs: Mapping[str, int], formula: int) -> bool:
    """Whether a formula, with its names not yet put in, reads a state in `rates`, one in `varying`, or `TIME`."""
    moving = {inputs[name] for name in (*problem.rates, *problem.varying)}
    return any(x in moving or graph.nodes[x].op == "TIME" for x in graph.reached([formula]))


def flow(
    graph: Graph,
    problem: Problem,
    stored: Sequence[int],
    inputs: Mapping[str, int],
    watches: Sequence[Watch] = (),
) -> Results:
    """Add the system's one flow to its graph, from the problem's `rates`, `reward_rate`, `period` and `varying`.

    `stored` has the graph's node for each of the problem's, and `inputs` the `NAME` of each input. Watches and
    results are formulas on those names, like `stored`, and are resolved and lowered like any other. `TIME` is made as
    it is stored: `Graph.remake` turns it into a product, so a watched formula must not have been through that.
    The flow takes the whole range of what varies freely, so it reads no disturbance for a rate with two ends.
    """
    ends = [(stored[low], stored[high]) for low, high in problem.rates.values()]
    ends += [(stored[x], stored[x]) for x in [problem.reward_rate] if x is not None]
    states, rates = [inputs[name] for name in problem.rates], [x for pair in ends for x in pair]
    ranges = {inputs[x.name]: x for x in problem.disturbances if x.name in problem.varying}
    read = graph.reached([*rates, *(watch.formula for watch in watches)])
    timed = any(graph.nodes[x].op == "TIME" for x in read)
    free = len(ranges) + sum(low != high for low, high in ends)

    inside = _Inside(graph, len(ends) + timed, free)
    inside.nodes |= {state: inside.variable(i) for i, state in enumerate(states)}
    inside.nodes |= {node: inside.between(stored[x.low], stored[x.high]) for node, x in ranges.items()}
    for node in _held_parts(graph, rates, {*states, *ranges}):
        inside.hold(node)
    own, period = inside.graph, inside.graph.number(problem.period or 1)
    slopes = [own.make("MUL", period, inside.between(*pair)) for pair in ends] + [own.one] * timed
    watched = [inside.translate(watch.formula) for watch in watches]
    done: dict[int, int] = {}
    slopes, watched = ([fold(x, own.operands, own.lowered, done) for x in xs] for xs in (slopes, watched))

    windows = [x for w in watches for x in (w.start, w.end, graph.number(inf) if w.bar is None else w.bar)]
    integration = Integration(own, slopes, len(states), free, watched)
    results = graph.call(integration, [*states, *inside.held, *windows], len(slopes) + len(watches))
    integral = graph.zero if problem.reward_rate is None else results[len(states)]
    return Results(dict(zip(problem.rates, results, strict=False)), integral, results[len(slopes) :])


def _held_parts(graph: Graph, rates: list[int], moving: set[int]) -> list[int]:
    """The largest parts that are held, read a variable, and are not under a side of a `SELECT`."""
    order, variable = graph.reached(rates), set[int]()
    for node in order:
        op, operands, _ = graph.nodes[node]
        if op == "TIME" or moving.intersection(operands):
            moving.add(node)
        if op in VARIABLES or variable.intersection(operands):
            variable.add(node)
    needed, parts = set(rates), []
    for node in reversed(order):
        op, operands, _ = graph.nodes[node]
        if node in needed and node in moving:
            needed.update(operands[:1] if op == "SELECT" else operands)
        elif node in needed and node in variable:
            parts.append(node)
    return parts


class _Inside:
    """The flow's own graph. Its variables are the moving values, with θ last; what varies freely; and what is held."""

    def __init__(self, outer: Graph, moving: int, free: int) -> None:
        self.outer, self.graph, self.moving, self.free = outer, Graph(), moving, free
        self.nodes: dict[int, int] = {}  # for those of the outer graph
        self.held: list[int] = []
        self._positions = iter(range(moving, moving + free))

    def variable(self, number: int, whole: bool = False) -> int:
        return self.graph.add("VARIABLE", payload=(number, whole))

    def hold(self, node: int) -> int:
        self.nodes[node] = self.variable(self.moving + self.free + len(self.held), self.outer.whole[node])
        self.held.append(node)
        return self.nodes[node]

    def between(self, low: int, high: int) -> int:
        """A value that varies freely between two outer formulas."""
        make, a, b = self.graph.make, self.translate(low), self.translate(high)
        if low == high:
            return a
        position = self.variable(next(self._positions))
        return make("WITHIN", make("ADD", a, make("MUL", position, make("SUB", b, a))), a, b)

    def translate(self, node: int) -> int:
        return fold(node, self.outer.operands, self._translate, self.nodes)

    def _translate(self, node: int, operands: list[int]) -> int:
        graph, (op, _, payload) = self.graph, self.outer.nodes[node]
        if op in VARIABLES:
            return self.hold(node)
        if op == "TIME":
            theta = graph.make("WITHIN", self.variable(self.moving - 1), graph.zero, graph.one)
            return graph.make("MUL", graph.make("ADD", operands[0], theta), operands[1])
        if op == "SELECT" and graph.nodes[operands[0]].op == "LT":
            return self._select(operands[0], operands[1], operands[2], payload)
        # Only a comparison has an opposite, so no other `SELECT` is swapped.
        return graph.make(op, *operands, payload=None if op == "SELECT" else payload)

    def _select(self, less: int, first: int, second: int, swapped: bool | None) -> int:
        """A `SELECT` on a < b. A sign and a guarded root get the same values in a way that needs no fork."""
        graph, (a, b) = self.graph, self.graph.operands(less)
        if b == graph.zero and graph.value(first) == -1 and second == graph.make("LT", b, a):
            return graph.make("SUB", second, less)
        if graph.value(b) is not None:
            first, second = self._kept_to(first, "MIN", a, b), self._kept_to(second, "MAX", a, b)
        elif graph.value(a) is not None:
            first, second = self._kept_to(first, "MAX", b, a), self._kept_to(second, "MIN", b, a)
        return graph.make("SELECT", less, first, second, payload=swapped)

    def _kept_to(self, side: int, op: str, x: int, constant: int) -> int:
        """If the side holds a root, it reads op(x, constant) for x."""
        graph = self.graph
        if ROOTS.isdisjoint(graph.nodes[node].op for node in graph.reached([side])):
            return side
        return fold(side, graph.operands, graph.remake, {x: graph.make(op, x, constant)})
