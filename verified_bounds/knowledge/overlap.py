"""Which conditions can hold at the same step."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.halting import checkpoint
from verified_bounds.knowledge.sources import known_beforehand
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.problem import Problem

_MOST_CASES = 2**16
# A node that is compared with constants, or two whose difference is compared with 0.
Subject = tuple[int, ...]
Cases = int  # a set of them, with a bit for each


def most_together(problem: Problem, conditions: Sequence[int], weights: Sequence[Fraction]) -> Fraction:
    """At least the total weight of the conditions that hold at any one step.

    A condition that reads the step's own outcome counts as always holding: it is not known beforehand, so two
    of them can each claim their share of bad luck even though they exclude each other.
    """
    graph = problem.graph
    known = known_beforehand(problem)
    cases = _Cases(graph, [c if graph.reads(c) <= known else graph.constant(1) for c in conditions])
    if not conditions or cases.count > _MOST_CASES:
        return sum(weights, Fraction(0))
    scale = math.lcm(*(weight.denominator for weight in weights))
    totals = np.zeros(cases.count, np.int64 if scale * sum(weights) < 2**63 else object)
    for truth, weight in zip(cases.truths(), weights, strict=True):
        checkpoint()
        totals[cases.flags(truth)] += int(weight * scale)
    return Fraction(int(totals.max()), scale)


class _Cases:
    """Every way for the conditions' comparisons to come out, taking different subjects as unrelated."""

    def __init__(self, graph: Graph, conditions: Sequence[int]) -> None:
        self.graph = graph
        self.conditions = conditions
        self.logic = self._logic()
        marks: dict[Subject, set[Fraction]] = {}
        for node in self.logic:
            if graph[node].op in COMPARISONS:
                subject, mark, _ = self._comparison(node)
                marks.setdefault(subject, set()).add(mark)
        # A subject's place is odd on a mark, and even between two.
        self.places = {s: {mark: 2 * i + 1 for i, mark in enumerate(sorted(m))} for s, m in marks.items()}
        # A case's number has a digit for each subject: its place.
        self.strides, self.count = dict[Subject, int](), 1
        for subject, places in self.places.items():
            self.strides[subject], self.count = self.count, self.count * (2 * len(places) + 1)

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

    @cached_property
    def _every(self) -> Cases:
        return (1 << self.count) - 1

    @cached_property
    def _origins(self) -> dict[Subject, Cases]:
        """Where a subject's digit and all lower digits are 0."""
        periods = {s: stride * (2 * len(self.places[s]) + 1) for s, stride in self.strides.items()}
        return {subject: self._every // ((1 << period) - 1) for subject, period in periods.items()}

    def _before(self, subject: Subject, place: int) -> Cases:
        return (self._origins[subject] << place * self.strides[subject]) - self._origins[subject]

    def _holding(self, comparison: int) -> Cases:
        subject, mark, on_left = self._comparison(comparison)
        place = self.places[subject][mark]
        below, up_to = self._before(subject, place), self._before(subject, place + 1)
        less = below if on_left else self._every ^ up_to
        return {Op.LT: less, Op.LE: less | (up_to ^ below), Op.EQ: up_to ^ below}[self.graph[comparison].op]

    def truths(self) -> list[Cases]:
        """Where each condition may hold."""
        may_hold, may_fail = dict[int, Cases](), dict[int, Cases]()
        for node in self.logic:
            checkpoint()
            op, operands, _ = self.graph[node]
            if op in COMPARISONS:
                may_hold[node] = self._holding(node)
                may_fail[node] = self._every ^ may_hold[node]
            elif op is Op.SELECT:
                test, first, second = operands
                for may in (may_hold, may_fail):
                    may[node] = (may_hold[test] & may[first]) | (may_fail[test] & may[second])
            else:
                may_hold[node] = self._every if self.graph.value(node) != 0 else 0
                may_fail[node] = self._every if self.graph.value(node) != 1 else 0
        return [may_hold[condition] for condition in self.conditions]

    def flags(self, cases: Cases) -> np.ndarray:
        packed = np.frombuffer(cases.to_bytes(self.count // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=self.count, bitorder="little").view(bool)
