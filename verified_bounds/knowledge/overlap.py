"""Which conditions can hold at the same step."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.sources import known_beforehand
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem

_MOST_CASES = 2**16
_COMPARE = {Op.LT: np.less, Op.LE: np.less_equal, Op.EQ: np.equal}
Subject = tuple[
    int, ...
]  # a node that is compared with constants, or two whose difference is compared with 0


def applying_together(problem: Problem, conditions: Sequence[int]) -> set[tuple[int, ...]]:
    """Sets of indices, such that the conditions that hold at any one step all lie in one of them.

    A condition that reads the step's own outcome counts as always holding: it is not known beforehand, so two
    of them can each claim their share of bad luck even though they exclude each other.
    """
    graph = problem.graph
    known = known_beforehand(problem)
    cases = _Cases(graph, [c if graph.reads(c) <= known else graph.constant(1) for c in conditions])
    if not conditions or math.prod(cases.shape) > _MOST_CASES:
        return {tuple(range(len(conditions)))}
    return {tuple(np.flatnonzero(case).tolist()) for case in np.unique(cases.truths(), axis=0)}


class _Cases:
    """Every way for the conditions' comparisons to come out, taking different subjects as unrelated."""

    def __init__(self, graph: Graph, conditions: Sequence[int]) -> None:
        self.graph = graph
        self.conditions = conditions
        self.logic = self._logic()
        marks: dict[Subject, set[Fraction]] = {}
        for node in self.logic:
            if graph[node].op in _COMPARE:
                subject, mark, _ = self._comparison(node)
                marks.setdefault(subject, set()).add(mark)
        # A subject's place is odd on a mark, and even between two.
        self.places = {s: {mark: 2 * i + 1 for i, mark in enumerate(sorted(m))} for s, m in marks.items()}
        self.shape = [2 * len(places) + 1 for places in self.places.values()]

    def _logic(self) -> list[int]:
        """The conditions and the conditions that they are made of, operands first."""
        found = set(self.conditions)
        for node in reversed(self.graph.ancestors(self.conditions)):
            if node in found and self.graph[node].op is Op.SELECT:
                found.update(self.graph[node].operands)
        return sorted(found)

    def _comparison(self, node: int) -> tuple[Subject, Fraction, bool]:
        """The subject, the mark, and whether the subject is on the left."""
        left, right = self.graph[node].operands
        if (mark := self.graph.value(right)) is not None:
            return (left,), mark, True
        if (mark := self.graph.value(left)) is not None:
            return (right,), mark, False
        return (min(left, right), max(left, right)), Fraction(0), left < right

    def truths(self) -> NDArray[np.bool_]:
        """By case and condition: whether the condition may hold."""
        count = math.prod(self.shape)
        place = dict(zip(self.places, np.indices(self.shape).reshape(-1, count), strict=True))
        may_hold: dict[int, NDArray[np.bool_]] = {}
        may_fail: dict[int, NDArray[np.bool_]] = {}
        for node in self.logic:
            op, operands, _ = self.graph[node]
            if op in _COMPARE:
                subject, mark, on_left = self._comparison(node)
                sides = place[subject], self.places[subject][mark]
                may_hold[node] = _COMPARE[op](*(sides if on_left else sides[::-1]))
                may_fail[node] = ~may_hold[node]
            elif op is Op.SELECT:
                test, first, second = operands
                for may in (may_hold, may_fail):
                    may[node] = (may_hold[test] & may[first]) | (may_fail[test] & may[second])
            else:
                may_hold[node] = np.full(count, self.graph.value(node) != 0)
                may_fail[node] = np.full(count, self.graph.value(node) != 1)
        return np.stack([may_hold[condition] for condition in self.conditions], axis=1)
