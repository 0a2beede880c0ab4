"""Evaluating formulas over ranges alone. An undecided comparison or floor splits, and nothing is narrowed.

A value here is the first two rows of a form: its low end, negated, and its high end.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller

import numpy as np

from ..control import tick
from ..formulas.branches import TooMany
from ..formulas.evaluation import Evaluation, Program
from ..formulas.operations import call
from ..numbers import forms
from ..numbers.forms import ENDS, Form
from ..numbers.ranges import add_up
from .step import STORE
from .system import System

MOST_SPLITS = 2**16
BATCH = 2**13  # members whose values the processor's cache holds
EXACT = 2.0**52  # whole numbers below this size add up exactly


class TooLarge(Exception):
    """The work is past a limit at which a checker may give up."""


def _within(x: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    cut = np.minimum(x, np.maximum(a, b))
    return np.where(cut[0] + cut[1] < 0, x, cut)


# Other operations are done on flat forms, which is slower.
ON_ENDS: dict[str, Callable[..., np.ndarray]] = {
    "ADD": add_up,
    "SUB": lambda a, b: add_up(a, b[::-1]),
    "MIN": lambda a, b: np.array([np.maximum(a[0], b[0]), np.minimum(a[1], b[1])]),
    "MAX": lambda a, b: np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])]),
    "LT": lambda a, b: np.array([-1.0 * (a[1] < -b[0]), -a[0] < b[1]]),
    "FLOOR": lambda a: np.array([np.ceil(a[0]), np.floor(a[1])]),
    "WITHIN": _within,
}


class Splitting(Evaluation):
    """The inputs are the variables, and then `step`."""

    def __init__(self, program: Program, floors: set[int], inputs: np.ndarray) -> None:
        super().__init__(program, 0, inputs)
        self.floors, self.clock = floors, len(inputs) - 1

    def read(self, node: int) -> Form:
        if node in self.program.constants:
            low, high = self.program.constants[node]
            return Form(np.broadcast_to([[-low], [high]], (2, self.branches.count)))
        return self.branches.read(self.slots[node])

    def _compute(self, node: int) -> None:
        nodes, (op, operands, _) = self.graph.nodes, self.graph.nodes[node]

        def flat(operands: Sequence[int]) -> list[Form]:
            return [forms.flat(self.read(x).range, 0) for x in operands]

        if op in ON_ENDS:
            self._write([node], [Form(ON_ENDS[op](*(self.read(x).data for x in operands)))])
            if op == "LT" or node in self.floors:
                self._split(node)
        elif node in self.program.operations:
            function, operands = self.program.operations[node]
            result, defined = function(*flat(operands))
            self._write([node], [result], defined)
        elif op == "STEP":
            self._write([node], [self.branches.read(self.clock)])
        elif op == "UNDEFINED":
            super()._compute(node)
        else:
            readers, source = self.program.readers[operands[0]], nodes[operands[0]]
            self._write(readers, call(source, [nodes[x] for x in readers], flat(source.operands), 0))

    def _write(self, nodes: list[int], results: list[Form], defined: np.ndarray | None = None) -> None:
        for node, result in zip(nodes, results, strict=True):
            if node not in self.slots:
                self.slots[node] = self.branches.new_slot()
            self.branches.write(self.slots[node], Form(result.data[ENDS]))
        self.branches.drop(None, None if defined is None else ~defined)

    def _split(self, node: int) -> None:
        """Halve a whole range until it is one number. So no `SELECT` is ever undecided."""
        while True:
            tick()
            below, above = self.read(node).data
            width = below + above
            chosen = np.flatnonzero((width > 0) & (width < MOST_SPLITS) & (np.abs(above) < EXACT))
            if not len(chosen):
                return
            stack, middle = self.branches.copies(chosen), above[chosen] - np.ceil(width[chosen] / 2)
            stack[self.slots[node], 1, : len(chosen)] = middle
            stack[self.slots[node], 0, len(chosen) :] = -(middle + 1)
            self.branches.fork(chosen, stack, False)
            if self.branches.size > 2 * MOST_SPLITS * len(self.branches.undefined):
                raise TooLarge

    def outcomes(self, nodes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The origin of each finished evaluation, and a stack of values. One that was not demanded is arbitrary."""
        columns, origin = self.branches.in_order()
        stack = np.zeros((len(nodes), 2, len(columns)))
        for ends, node in zip(stack, nodes, strict=True):
            if node in self.program.constants:
                ends[0], ends[1] = -self.program.constants[node][0], self.program.constants[node][1]
            elif node in self.slots:
                self.branches.store[self.slots[node]].take(columns, axis=1, out=ends, mode="clip")
        return origin, stack


class Formulas:
    """Some formulas of a system, made ready for splitting."""

    def __init__(self, system: System, roots: Sequence[int]) -> None:
        graph = self.graph = system.graph
        self.roots = [system.finish(root) for root in roots]
        self.program = Program(graph, [graph.one, *self.roots])
        # The floor that lowering puts into a `MOD` is not among these.
        self.floors = {system.finish(x) for x in graph.reached(roots) if graph.nodes[x].op == "FLOOR"}
        self.batch = max(1, min(BATCH, STORE // len(self.program.nodes)))

    def evaluate(
        self, inputs: np.ndarray, demands: Callable[[Splitting], None]
    ) -> Iterator[tuple[int, Splitting]]:
        """In batches, each with the number of its first member."""
        start, size = 0, self.batch
        while start < inputs.shape[2]:
            evaluation = Splitting(self.program, self.floors, inputs[:, :, start : start + size])
            try:
                demands(evaluation)
            except TooMany:
                size = -(-size // 8)
                continue
            yield start, evaluation
            start += size

    def phases(self, variables: int, steps: int) -> np.ndarray:
        """A number for each step. Where two are equal, the formulas are the same functions of the variables."""
        graph, mixed, timed = self.graph, set[int](), set[int]()
        for node in self.program.nodes:
            op, operands, _ = graph.nodes[node]
            if op == "VARIABLE" or mixed.intersection(operands):
                mixed.add(node)
            if op == "STEP" or timed.intersection(operands):
                timed.add(node)
        # The formulas read `step` only through these, which are whole and read nothing else.
        clocks, read = [], set(self.roots)
        for node in reversed(self.program.nodes):
            if node in read and node in timed:
                if graph.whole[node] and node not in mixed:
                    clocks.append(node)
                else:
                    read.update(graph.operands(node))

        k, phase = np.arange(steps), np.zeros(steps, np.intp)
        inputs = np.broadcast_to(np.array([-k, k], float), (variables + 1, 2, steps))
        for clock in clocks:
            value = k + 0.5  # unlike any other step's, unless it is known to be one whole number
            for start, evaluation in self.evaluate(inputs, methodcaller("demand", clock)):
                origin, ((below, above),) = evaluation.outcomes([clock])
                known = (np.bincount(origin)[origin] == 1) & (-below == above) & (np.floor(above) == above)
                value[start + origin[known]] = above[known]
            phase = np.unique(phase + 1j * value, return_inverse=True)[1]
        return phase
