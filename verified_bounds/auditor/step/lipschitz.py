"""The Lipschitz range: what the best logged row says of each end of each next state, over a region."""

import math
from collections.abc import Sequence
from itertools import product
from threading import Lock

import numpy as np

from ..certificate.log import group_rows
from ..certificate.records import Problem
from ..control import tick
from ..formulas.graph import Graph
from ..learning.records import Ends
from ..numbers.nearest import Nearest
from ..numbers.ranges import LARGEST, Range, add_up, multiply_up
from .discrete import number_of_action

CHUNK = 2**12  # boxes
PLAIN_NORMS = {
    "l1": lambda gaps: gaps.sum(axis=0),
    "l2": lambda gaps: np.sqrt((gaps * gaps).sum(axis=0)),
    "linf": lambda gaps: gaps.max(axis=0, initial=0.0),
}


def norm_of(norm: str, sizes: Range) -> Range:
    """The norm along the first axis, of numbers that are not negative."""
    if norm == "linf" or len(sizes.low) < 2:
        return Range(sizes.low.max(axis=0, initial=0.0), sizes.high.max(axis=0, initial=0.0))
    terms = sizes.square() if norm == "l2" else sizes
    total = sum((terms[i] for i in range(1, len(terms.low))), terms[0])
    return total.sqrt() if norm == "l2" else total


def lipschitz_ends(
    graph: Graph, problem: Problem, residuals: Ends, inputs: dict[str, int]
) -> dict[str, tuple[int, int]]:
    """The formulas of each state's low and high end, without `around`. `inputs` has each state's and action's."""
    assert problem.lipschitz and problem.log
    states = [state.name for state in problem.states]
    operands = [inputs[name] for name in (*states, *problem.actions)]
    numbers = []
    for action in problem.actions if problem.lipschitz.discrete_actions else ():
        values, places = problem.log.columns[action].distinct()
        rising = {value: n for n, value in enumerate(sorted(value for value in values if value is not None))}
        numbers.append(
            np.array([-1 if value is None else rising[value] for value in values], np.int64)[places]
        )
        operands.append(number_of_action(graph, inputs[action], rising))
    ends = graph.call(LipschitzRange(problem, residuals, numbers), operands, 2 * len(states))
    return {name: (ends[i], ends[len(states) + i]) for i, name in enumerate(states)}


class LipschitzRange:
    """A *height* is a residual's high end, or its low end negated, so that for every end less is better.

    `numbers` has, for each discrete action, the number of each row's value, or −1 if that is not known.
    """

    def __init__(self, problem: Problem, residuals: Ends, numbers: list[np.ndarray]) -> None:
        assert problem.lipschitz and problem.log
        knowledge, states = problem.lipschitz, [state.name for state in problem.states]
        names = states if knowledge.discrete_actions else [*states, *problem.actions]
        columns = [problem.log.columns[name] for name in names]
        self.norm, self.states, self.discrete = knowledge.norm, len(states), len(numbers)
        self.points = Range([column.low for column in columns], [column.high for column in columns])
        self.heights = np.vstack([-residuals[0].T, residuals[1].T])
        self.per_unit = np.array([[Range.of(1 / knowledge.scale[name]).high] for name in names])
        self.rate = np.array(
            [[Range.of(knowledge.transition * knowledge.scale[name]).high] for name in states] * 2
        )
        self.noise = np.array([[Range.of(2 * knowledge.noise[name]).high] for name in states] * 2)

        table = np.array(numbers, np.int64).reshape(len(numbers), problem.log.size).T
        first, group = group_rows(table)
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        self.rows = {tuple(key): members[i] for i, key in enumerate(table[first].tolist()) if -1 not in key}
        self.trees: dict[tuple[int, ...], Nearest] = {}
        self.lock = Lock()

    def __call__(self, operands: Sequence[Range]) -> list[Range]:
        """From the states, the actions and the numbers of discrete actions: the low ends, and then the high ends."""
        low, high = np.array([x.low for x in operands]), np.array([x.high for x in operands])
        boxes, count = Range(low, high)[: len(self.per_unit)], low.shape[1]
        numbers = slice(len(operands) - self.discrete, None)
        spans = np.vstack([np.ceil(low[numbers]), np.floor(high[numbers])]).T
        heights = np.full((len(self.heights), count), np.inf)
        first, group = group_rows(spans)
        for i, span in enumerate(spans[first].tolist()):
            keys = self._keys(span[: self.discrete], span[self.discrete :])
            alike = np.flatnonzero(group == i)
            for start in range(0, len(alike) if keys else 0, CHUNK):
                part = alike[start : start + CHUNK]
                heights[:, part] = np.max([self._over(key, boxes[:, part]) for key in keys], axis=0)
        heights[np.isnan(heights)] = np.inf
        ends = [Range(np.minimum(height, LARGEST), height) for height in heights]
        return [-end for end in ends[: self.states]] + ends[self.states :]

    def _keys(self, firsts: list[float], lasts: list[float]) -> list[tuple[int, ...]]:
        """Every combination of actions that may be taken, or none if one of them is not in the log."""
        spans = list(zip(firsts, lasts, strict=True))
        if not 0 < math.prod(last - first + 1 for first, last in spans) <= len(self.rows):
            return []
        keys = list(product(*(range(int(first), int(last) + 1) for first, last in spans)))
        return keys if all(key in self.rows for key in keys) else []

    def _over(self, key: tuple[int, ...], boxes: Range) -> np.ndarray:
        """The best heights among the rows of these actions."""
        tick()
        chosen = self.rows[key][self._tree(key).best(boxes.low * self.per_unit, boxes.high * self.per_unit)]
        points, boxes = self.points[:, chosen], boxes[:, None]
        gaps = np.maximum(add_up(boxes.high, -points.low), add_up(points.high, -boxes.low))
        sizes = Range.of(multiply_up(gaps, self.per_unit[:, None]))
        distance = add_up(
            norm_of(self.norm, sizes[: self.states]).high, norm_of(self.norm, sizes[self.states :]).high
        )
        reach = add_up(multiply_up(self.rate, distance), self.noise)
        return add_up(np.take_along_axis(self.heights, chosen, axis=1), reach)

    def _tree(self, key: tuple[int, ...]) -> Nearest:
        with self.lock:
            if key not in self.trees:
                rows, norm, states = self.rows[key], PLAIN_NORMS[self.norm], self.states
                self.trees[key] = Nearest(
                    self.points.low[:, rows] * self.per_unit,
                    self.heights[:, rows] / np.maximum(self.rate, 1e-100),
                    lambda gaps: norm(gaps[:states]) + norm(gaps[states:]),
                )
            return self.trees[key]
