"""Formulas read at logged rows, or at any other points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.model.evaluation import exact
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import any_of
from verified_bounds.model.laws import ENDLESS
from verified_bounds.model.logs.column import Exact, group_rows
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import STEP, Problem, Variable, next_of

Ends = tuple[Floats, Floats]
Mask = NDArray[np.bool_]

# A log that obeys an equation exactly ties with it in every row, and exact arithmetic is slow. A tie left
# open counts neither against a source nor for it.
_MOST_TIES = 2000


def range_of(problem: Problem, variable: Variable) -> tuple[float, float]:
    """Rounded outward, and infinite where a law has no end."""
    least, most = (
        exact.enclose(problem.graph, variable.low)[0],
        exact.enclose(problem.graph, variable.high)[1],
    )
    endless = ENDLESS if variable.name in problem.laws else None
    low = -math.inf if -least == endless else float_down(least)
    return low, math.inf if most == endless else float_up(most)


def is_endless(problem: Problem) -> bool:
    """Whether some variable's law has no end."""
    ranges = (range_of(problem, variable) for variable in problem.variables if variable.name in problem.laws)
    return any(math.isinf(end) for ends in ranges for end in ends)


def enclose_at(problem: Problem, nodes: Sequence[int], given: Mapping[str, Ends], count: int) -> list[Ends]:
    """Enclosures at `count` points, unbounded where undefined. Inputs not given take any value they can."""
    graph = problem.graph
    free = {STEP: (0.0, math.inf)}
    for variable in problem.parameters + problem.disturbances:
        free[variable.name] = range_of(problem, variable)
    inputs = {name: given.get(name, free.get(name, (-math.inf, math.inf))) for name in graph.reads(*nodes)}
    low, high, _ = enclose_boxes(graph, nodes, inputs)
    if low.shape[1] != count:  # nothing given was read
        low, high = (np.repeat(ends, count, axis=1) for ends in (low, high))
    return list(zip(low, high, strict=True))


def is_readable(graph: Graph, nodes: Sequence[int]) -> bool:
    """Whether the nodes can be enclosed at rows: networks cannot."""
    return all(graph[node].op is not Op.NETWORK for node in graph.ancestors(nodes))


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of the log's transitions, in the log's order."""

    problem: Problem
    log: Log
    indices: Ints

    @classmethod
    def of(cls, problem: Problem, log: Log) -> "Rows":
        return cls(problem, log, np.arange(len(log)))

    def stepped(self, nodes: Sequence[int]) -> "Rows":
        """For nodes that read `step`: unless that is a column, it is each row's position in its episode."""
        if STEP not in self.problem.graph.reads(*nodes):
            return self
        steps = Exact.of_doubles(self.log.position.astype(float))
        return replace(self, log=replace(self.log, values={STEP: steps, **self.log.values}))

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, chosen: NDArray) -> "Rows":
        return Rows(self.problem, self.log, self.indices[chosen])

    @property
    def counted(self) -> Mask:
        return self.log.counted[self.indices]

    def where(self, row: int) -> str:
        return self.log.where(self.indices[row])

    def column(self, name: str) -> Ends:
        low, high = self.log.columns[name]
        return low[self.indices], high[self.indices]

    def enclose(self, nodes: Sequence[int]) -> list[Ends]:
        given = {
            name: self.column(name) for name in self.problem.graph.reads(*nodes) & self.log.values.keys()
        }
        given |= {
            name: (low[self.indices], high[self.indices]) for name, (low, high) in self.log.integrated.items()
        }
        return enclose_at(self.problem, nodes, given, len(self))

    def decide(self, node: int, most: int | None = None) -> Ends:
        """Enclose a whole node. Up to `most` distinct rows that doubles leave open are read exactly."""
        [(low, high)] = self.enclose([node])
        names = sorted(self.problem.graph.reads(node))
        undecided = np.flatnonzero(low != high)
        if len(undecided) and self.log.values.keys() >= set(names):
            rows = self.take(undecided)
            first, place = group_rows([np.zeros(len(rows)), *rows._spellings(names)])
            values = np.full(len(first), np.nan)
            values[:most] = [rows._exactly(node, names, row) for row in first[:most]]
            low[undecided] = np.fmax(low[undecided], values[place])
            high[undecided] = np.fmin(high[undecided], values[place])
        return low, high

    def holds(self, condition: int, most: int | None = None) -> tuple[Mask, Mask]:
        """Where a condition surely holds, and where it may."""
        low, high = self.decide(condition, most)
        return low > 0, high > 0

    def leave(self, ranges: Mapping[str, tuple[int, int]]) -> tuple[Mask, Mask]:
        """Where some next state surely leaves its range, and where it may."""
        graph = self.problem.graph
        beyond = [graph.constant(0)]
        for state, (low, high) in ranges.items():
            reached = graph.variable(next_of(state))
            beyond += [graph.add(Op.LT, reached, low), graph.add(Op.LT, high, reached)]
        return self.holds(any_of(graph, beyond), _MOST_TIES)

    def _spellings(self, names: Sequence[str]) -> list[NDArray]:
        """Arrays that agree at two rows only if these columns do."""
        return [key for name in names for key in self.log.values[name].take(self.indices).keys]

    def _exactly(self, node: int, names: Sequence[str], row: int) -> float:
        """NaN where even that finds no whole number."""
        values = {
            name: value for name in names if (value := self.log.exact(name, self.indices[row])) is not None
        }
        if len(values) < len(names):
            return math.nan
        try:
            low, high = exact.enclose(self.problem.graph, node, values)
        except exact.NoValue:
            return math.nan
        return float(low) if low == high and low % 1 == 0 and abs(low) <= 2**53 else math.nan
