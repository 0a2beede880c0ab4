"""Evaluating formulas on demand for a batch of branches, which forks where a condition is undecided."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..control import tick
from ..numbers import forms
from ..numbers.forms import ENDS, HEAD, Form
from ..numbers.functions.elementary import PI
from ..numbers.ranges import Range, add_up, doubles_around
from ..numbers.symbols import Symbols, ranges, variables
from .branches import Branches
from .graph import SWAPPED, Graph
from .operations import Constants, Flow, Operation, call, operation
from .slopes import bridge, ramp

LEAVES = {"VARIABLE", "STEP", "UNDEFINED", "NETWORK", "CALL"}
CHOICES = {"SELECT", "LT", "FLOOR"}

# For a node, or for a - b under the key (a, b): the ends of a range that holds it on every run, 2 × members.
Limits = dict[int | tuple[int, ...], np.ndarray]


class Program:
    """What is known in advance of the formulas that some roots read, and the hints for evaluating them."""

    def __init__(
        self,
        graph: Graph,
        roots: Sequence[int],
        flatten: float = 1,
        depth: int = 0,
        branches: int = 1,
        slopes: dict[int, float] | None = None,
    ) -> None:
        self.graph, self.flatten, self.depth, self.branches = graph, flatten, depth, branches
        self.slopes = slopes or {}  # node -> its tilt, or the slope of a comparison that never forks
        self.bridges: dict[int, int] = {}  # a `SELECT` that is bridged -> its condition, or the opposite
        self.ramps = {
            node for node in graph.reached(roots) if node in self.slopes and graph.nodes[node].op == "LT"
        }
        for node in graph.reached(roots) if self.ramps else ():
            op, operands, payload = graph.nodes[node]
            if op == "SELECT":
                self.bridges[node] = graph.opposite(operands[0]) if payload == SWAPPED else operands[0]
        self.nodes = graph.reached([*roots, *self.bridges.values(), graph.zero])
        self.named: dict[int, int] = {}  # node -> its place among the reserved symbols
        self.cut_only: set[int] = set()  # nodes whose forks do not narrow
        self.traced = 0  # the hint for networks
        self.constants: Constants = {}
        self.operations: dict[int, tuple[Operation, tuple[int, ...]]] = {}
        self.readers: dict[int, list[int]] = defaultdict(list)  # of each call
        for node in self.nodes:
            tick()
            self._prepare(node)

    def _prepare(self, node: int) -> None:
        op, operands, payload = self.graph.nodes[node]
        if op == "CONST":
            self.constants[node] = doubles_around(payload)
        elif op == "PI":
            self.constants[node] = float(PI.low), float(PI.high)
        elif op == "INFINITE":
            self.constants[node] = doubles_around(2**1024 if payload > 0 else -(2**1024))
        elif op in ("OUTPUT", "DIFFERENCE"):
            self.readers[operands[0]].append(node)
        elif op not in LEAVES | CHOICES or (op == "SELECT" and self.graph.comparison(node) is not None):
            tilt = self.slopes.get(node, 1.0)
            function, operands = self.operations[node] = operation(self.graph, node, self.constants, tilt)
            if all(x in self.constants for x in operands):
                result, defined = function(*(forms.constant(*self.constants[x], 0, 1) for x in operands))
                if (defined is None or defined[0]) and result.low[0] <= result.high[0]:
                    self.constants[node] = float(result.low[0]), float(result.high[0])


class Evaluation:
    """One program at one step. All reading and writing is for the branches that are active."""

    def __init__(
        self, program: Program, step: int, inputs: np.ndarray, reserved: int = 0, limits: Limits | None = None
    ) -> None:
        """Variable i is quantity i of the stack `inputs`. The reserved symbols start at the number given."""
        self.program, self.graph, self.step, self.reserved = program, program.graph, step, reserved
        self.branches = Branches(inputs, len(program.nodes) - len(program.constants))
        self.symbols = inputs.shape[1] - HEAD
        self.slots: dict[int, int] = {}
        self.complete = set(program.constants)  # nodes that have a value on every branch
        self.late = np.zeros(
            (0, inputs.shape[2]), np.int64
        )  # the levels for `_cut_late`: variables × members
        self.limits = limits or {}
        for key in self.limits:
            if isinstance(key, int) and self.graph.nodes[key].op == "VARIABLE":
                self._limit(key, Form(self.branches.store[self.graph.nodes[key].payload[0]]))

    def _limit(self, key: int | tuple[int, int], value: Form) -> None:
        """Cut a value's range, in place, to its limit if it has one."""
        if key in self.limits:
            value.data[ENDS] = forms.limited(value.ends, self.limits[key][:, self.branches.members()])

    def read(self, node: int) -> Form:
        if node in self.program.constants:
            return forms.constant(*self.program.constants[node], self.symbols, self.branches.count)
        return self.branches.read(self.slots[node])

    def stack(self, nodes: list[int], columns: np.ndarray) -> np.ndarray:
        """Values on the given branches, active or not. One that was never demanded on a branch is arbitrary."""
        stack = np.zeros((len(nodes), HEAD + self.symbols, len(columns)))
        for data, node in zip(stack, nodes, strict=True):
            if node in self.program.constants:
                data[:HEAD] = forms.constant(*self.program.constants[node], 0, 1).data
            elif node in self.slots:
                self.branches.store[self.slots[node]].take(columns, axis=1, out=data, mode="clip")
        return stack

    def demand(self, node: int) -> None:
        """Each visit yields the nodes that it needs first, so that nothing recurses."""
        stack: list[Iterator[int]] = [iter([node])]
        while stack:
            needed = next(stack[-1], None)
            if needed is None:
                stack.pop()
            elif needed not in self.complete and self.branches.count:
                tick()
                stack.append(self._visit(needed))

    def _visit(self, node: int) -> Iterator[int]:
        branches, (op, operands, payload) = self.branches, self.graph.nodes[node]
        if op == "VARIABLE":
            self.slots[node] = payload[0]
            self.complete.add(node)
            return
        again = node in self.slots
        if again:
            branches.enter(~branches.has(self.slots[node]))
        if op == "SELECT" and node not in self.program.operations:
            yield from self._select(node, *operands)
        else:
            yield from self.graph.operands(operands[0]) if op in ("OUTPUT", "DIFFERENCE") else operands
            if branches.count:
                self._compute(node)
        if again:
            branches.leave()
        if branches.all_active():
            self.complete.add(node)

    def _compute(self, node: int) -> None:
        graph, branches, (op, operands, _) = self.graph, self.branches, self.graph.nodes[node]
        if node in self.program.operations:
            function, operands = self.program.operations[node]
            if op in ("MIN", "MAX") and operands in self.limits:
                function = partial(function, limit=self.limits[operands][:, branches.members()])
            result, defined = function(*map(self.read, operands))
            self._write([node], [result], defined)
        elif op == "LT":
            self._compare(node, *operands)
        elif op == "FLOOR":
            self._floor(node, *operands)
        elif op == "STEP":
            self._write([node], [forms.constant(self.step, self.step, self.symbols, branches.count)])
        elif op == "UNDEFINED":
            branches.drop(None, np.ones(branches.count, bool))
        else:
            readers, source = self.program.readers[operands[0]], graph.nodes[operands[0]]
            inputs = [self.read(x) for x in source.operands]
            outputs = [graph.nodes[x] for x in readers]
            if isinstance(source.payload, Flow):
                stack = np.reshape([x.data for x in inputs], (-1, HEAD + self.symbols, branches.count))
                results, defined = source.payload.advance(stack, [x.payload for x in outputs])
                self._write(readers, [Form(data) for data in results], defined)
                return
            self._write(readers, call(source, outputs, inputs, self.symbols, self.program.traced))
            if source.op == "CALL":
                self._cut_late()

    def _cut_late(self) -> None:
        """Halve the positions, which nothing reads before the Lipschitz range is known.

        That range depends on the branch, down to its rounding. Pieces that each found their own could leave a gap.
        """
        branches, ahead = self.branches, np.cumsum(self.late, axis=0) - self.late
        for variable, levels in enumerate(self.late):
            for level in range(levels.max()):
                chosen = np.flatnonzero(levels[branches.members()] > level)
                stack, count = branches.copies(chosen), len(chosen)
                halves = ranges(stack[variable, None].copy())
                halves.high[:, :count] = halves.low[:, count:] = halves[:, :count].ball()[0]
                stack[variable] = variables(halves, self.symbols, variable)[0]
                apart = np.ldexp(0.5, -(ahead[variable, branches.members()[chosen]] + level))
                branches.fork(chosen, stack, False, apart)

    def _write(self, nodes: list[int], results: list[Form], defined: np.ndarray | None = None) -> None:
        """Finish results as after each operation, keep them, and drop the branches that they end."""
        branches, empty = self.branches, None
        for node, result in zip(nodes, results, strict=True):
            ended = result.settle(self.program.flatten, self.graph.whole[node])
            empty = ended if empty is None else empty if ended is None else empty | ended
            self._limit(node, result)
            if node in self.program.named:
                result.name(self.reserved + self.program.named[node])
            if node not in self.slots:
                self.slots[node] = branches.new_slot()
            branches.write(self.slots[node], result)
        branches.drop(empty, None if defined is None else ~defined)

    def _select(self, node: int, condition: int, *sides: int) -> Iterator[int]:
        branches = self.branches
        yield self.program.bridges.get(node, condition)
        for end, side in enumerate(sides):
            if branches.count:
                branches.enter(self.possible(condition)[end])
                yield side
                branches.leave()
        if not branches.count:
            return
        true, false = self.possible(condition)
        if not np.count_nonzero(false) or not np.count_nonzero(true):
            result = self.read(sides[0] if true[0] else sides[1]).data.copy()
        else:
            a, b = map(self.read, sides)  # each is arbitrary where its side is not taken
            result = np.where(true, a.data, b.data)
            if np.count_nonzero(either := true & false):
                np.copyto(result, self._either(node, condition, a, b).data, where=either)
        self._write([node], [Form(result)])

    def _either(self, node: int, condition: int, u: Form, v: Form) -> Form:
        """A `SELECT` whose condition is undecided."""
        if (truth := self.program.bridges.get(node)) is None:
            return forms.flat(u.range.hull(v.range), self.symbols)
        compared = (
            self.graph.operands(condition) if condition in self.program.ramps else [self.graph.zero] * 2
        )
        a, b = map(self.read, compared)  # with d = 0, g is 0
        if truth != condition:
            a, b, u, v = b, a, v, u
        return bridge(self.read(truth), forms.subtract(b, a), u, v, self.program.slopes.get(node, 1.0))

    def possible(self, condition: int) -> tuple[np.ndarray, np.ndarray]:
        """Where a condition may hold, and where it may not."""
        data = self.read(condition).data
        return data[1] > 0, data[0] > -1

    def _compare(self, node: int, a: int, b: int) -> None:
        x, y = self.read(a), self.read(b)
        gap = float(self.graph.whole[a] and self.graph.whole[b])
        true, false = x.high < y.low, x.low >= y.high
        if np.count_nonzero(true | false) < len(true):
            difference = forms.subtract(x, y)
            self._limit((a, b), difference)
            true, false = difference.high < 0, difference.low > -1 if gap else difference.low >= 0
            false &= ~true
        result, slope = forms.flat(Range(true, ~false), self.symbols), self.program.slopes.get(node)
        if (some := np.count_nonzero(undecided := ~(true | false))) and slope:
            np.copyto(result.data, ramp(difference, slope).data, where=undecided)
        self._write([node], [result])
        if some and not slope:
            self._fork(node, undecided, x, y, gap, [1.0, 0.0])

    def _floor(self, node: int, a: int) -> None:
        x = self.read(a)
        values = Range(np.floor(x.low), np.floor(x.high))
        result = forms.flat(values, self.symbols)
        if np.count_nonzero(several := values.low + 1 < values.high):
            np.copyto(result.data, forms.linear(x, 1.0, Range(-1.0, 0.0), values).data, where=several)
        self._write([node], [result])
        if len(several) == self.branches.count and np.count_nonzero(two := values.high - values.low == 1):
            edge = forms.flat(Range.of(values.high), self.symbols)
            self._fork(node, two, x, edge, 0.0, [values.low, values.high])

    def _fork(self, node: int, wanted: np.ndarray, a: Form, b: Form, gap: float, outcomes: list[Any]) -> None:
        """Fork into a + gap ≤ b and b ≤ a, on which the node has its first and its second outcome."""
        branches = self.branches
        chosen = branches.may_fork(wanted, self.program.depth, self.program.branches)
        if not len(chosen):
            return
        count, flatten = len(chosen), self.program.flatten
        stack = branches.copies(chosen)
        values = np.concatenate([np.broadcast_to(outcome, wanted.shape)[chosen] for outcome in outcomes])
        stack[self.slots[node]] = forms.flat(Range.of(values), self.symbols).data

        # On each side, assume x + margin ≤ y.
        a, b = a.take(chosen), b.take(chosen)
        x, y = Form(np.hstack([a.data, b.data])), Form(np.hstack([b.data, a.data]))
        margin = np.repeat([gap, 0.0], count)
        np.minimum(x.high, add_up(y.high, -margin), out=x.high)
        np.minimum(y.data[0], add_up(x.data[0], -margin), out=y.data[0])
        for operand, first, second in zip(self.graph.operands(node), (x, y), (y, x), strict=False):
            if operand in self.slots:
                stack[self.slots[operand], ENDS] = np.hstack([first.ends[:, :count], second.ends[:, count:]])
        empty = np.zeros(2 * count, bool)
        if node not in self.program.cut_only:
            excess, symbols = forms.subtract(x, y), Symbols.free(x.slopes.shape)
            excess.settle(flatten)
            empty = symbols.narrow(excess.centre, excess.slopes, excess.error, -margin)
            symbols.rescale(stack, flatten)
        branches.fork(chosen, stack, empty)


def constant_ranges(graph: Graph, nodes: list[int]) -> Range:
    """Ranges around formulas that read no variable: the whole line for one that may be undefined."""
    program, ends = Program(graph, nodes), []
    for node in nodes:
        evaluation = Evaluation(program, 0, np.zeros((0, HEAD, 1)))
        evaluation.demand(node)
        ends.append(evaluation.read(node).ends[:, 0] if evaluation.branches.count else [np.inf, np.inf])
    return Range(-np.array(ends)[:, 0], np.array(ends)[:, 1])
