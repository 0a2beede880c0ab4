"""Graph nodes for operations as a runtime does them, on NumPy arrays of nodes."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.arithmetic.network_layer import FLOAT_TYPES, SMOOTH_TOLERANCE
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.readers.onnx.circuit import check_size, finite

MOST_NODES = 500_000


def _blur(x: Ints) -> Fraction:
    """The error of a softmax. A runtime subtracts the largest x, so each exponential is at most 1 and off by
    the tolerance and a rounding, and their sum is at least 1.
    """
    return (x.shape[-1] + 2) * 2 * Fraction(SMOOTH_TOLERANCE)


class Arithmetic:
    """Each result has an Op.SLACK that covers its rounding, and is undefined where it would overflow."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name
        self._unit, self._tiny, self._huge = FLOAT_TYPES[name]
        self._last_node = len(graph.nodes) + MOST_NODES

    def each(self, function: Callable[..., int], *operands: Any) -> Ints:
        """`function(graph, …)`, element by element."""

        def checked(*nodes: Any) -> int:
            if len(self.graph.nodes) > self._last_node:
                raise InputError(
                    f"what lies outside its dense layers takes over {MOST_NODES:,} operations, the limit"
                )
            return function(self.graph, *map(int, nodes))

        return np.asarray(np.frompyfunc(checked, len(operands), 1)(*operands), dtype=np.int64)

    def along(self, function: Callable[[Graph, list[int]], int], nodes: Ints) -> Ints:
        """`function(graph, items)` along the last axis, which stays, with size 1."""
        rows = nodes.reshape(-1, nodes.shape[-1]).tolist()
        return self.each(lambda graph, k: function(graph, rows[k]), np.arange(len(rows))).reshape(
            *nodes.shape[:-1], 1
        )

    def constant(self, values: Any) -> Ints:
        numbers = finite(values)
        return self.each(lambda graph, k: graph.constant(numbers.flat[k]), np.arange(numbers.size)).reshape(
            numbers.shape
        )

    def exact(self, op: Op, *operands: Any) -> Ints:
        return self.each(lambda graph, *nodes: graph.add(op, *nodes), *operands)

    def rounded(self, op: Op, *operands: Any, roundings: int = 1) -> Ints:
        return self.round(self.exact(op, *operands), roundings)

    def round(self, nodes: Any, roundings: int = 1) -> Ints:
        return self.each(
            partial(self._slacken, rate=self._gamma(roundings), least=Fraction(self._tiny)), nodes
        )

    def small_whole(self, nodes: Any) -> Ints:
        """Whole numbers as floats. They are exact up to 1/unit, and rounded after."""
        if not self._unit:
            return nodes
        small = self.exact(Op.LE, self.exact(Op.ABS, nodes), self.graph.constant(1 / self._unit))
        return self.each(builders.select, small, nodes, self.round(nodes))

    def quotient(self, x: Any, y: Any) -> Ints:
        """Runtimes may multiply by a rounded reciprocal."""
        return self.rounded(Op.DIV, x, y, roundings=2)

    def smooth(self, nodes: Any) -> Ints:
        """The values of a transcendental function."""
        tolerance = Fraction(SMOOTH_TOLERANCE)
        return self.each(partial(self._slacken, rate=tolerance, least=tolerance), nodes)

    def within(self, nodes: Any, bounds: Any) -> Ints:
        return self.exact(Op.SLACK, nodes, bounds) if self._unit else nodes

    def total(self, nodes: Ints) -> Ints:
        """Sums along the last axis, in any order."""
        exact, count = self.along(builders.total, nodes), nodes.shape[-1]
        if not self._unit:
            return exact
        sizes = self.each(self._guard, self.along(builders.total, self.exact(Op.ABS, nodes)))
        return self.within(
            exact, self.affine(sizes, self._gamma(count - 1), 2 * count * Fraction(self._tiny))
        )

    def mean(self, nodes: Ints) -> Ints:
        return self.quotient(self.total(nodes), self.graph.constant(nodes.shape[-1]))

    def softmax(self, x: Ints) -> Ints:
        """1/Σⱼ exp(xⱼ − xᵢ), which ranges enclose better than the usual quotient."""
        check_size((*x.shape, x.shape[-1]), MOST_NODES)
        gaps = self.exact(Op.SUB, x[..., None, :], x[..., :, None])
        gaps[..., np.eye(x.shape[-1], dtype=bool)] = self.graph.constant(0)
        sums = self.along(builders.total, self.exact(Op.EXP, gaps))[..., 0]
        return self.within(self.exact(Op.DIV, self.graph.constant(1), sums), self.graph.constant(_blur(x)))

    def ranked(self, logits: Ints) -> Ints:
        """Values that are largest where a runtime's softmax of these is. Rounding can merge near ties."""
        return self.within(logits, self.affine(self.exact(Op.ABS, logits), self._gamma(8), _blur(logits)))

    def log_sum_exp(self, x: Ints) -> Ints:
        largest, logarithm = self._log_sum_exp(x)
        return self.smooth(self.within(self.exact(Op.ADD, largest, logarithm), self.graph.constant(_blur(x))))

    def _log_sum_exp(self, x: Ints) -> tuple[Ints, Ints]:
        largest = self.along(builders.maximum, x)
        total = self.along(builders.total, self.exact(Op.EXP, self.exact(Op.SUB, x, largest)))
        # The largest term is 1, which ranges alone would not show.
        return largest, self.exact(Op.LOG, self.exact(Op.MAX, total, self.graph.constant(1)))

    def log_softmax(self, x: Ints) -> Ints:
        largest, logarithm = self._log_sum_exp(x)
        result = self.exact(Op.SUB, self.exact(Op.SUB, x, largest), logarithm)
        # Some runtimes add the largest x to the logarithm before they subtract.
        sizes = self.exact(Op.ADD, self.exact(Op.ABS, result), self.exact(Op.ABS, x))
        return self.within(result, self.affine(sizes, self._gamma(4), 2 * _blur(x)))

    def normalised(self, x: Ints, epsilon: float, centred: bool) -> Ints:
        """(x − mean)/√(variance + ε). The variance may be summed from deviations, or be mean(x²) − mean²."""
        count, two = x.shape[-1], self.graph.constant(2)

        def average(nodes: Ints) -> Ints:
            return self.exact(Op.DIV, self.along(builders.total, nodes), self.graph.constant(count))

        deviations = self.exact(Op.SUB, x, average(x)) if centred else x
        variance = self.exact(Op.ADD, average(self.exact(Op.POWI, deviations, two)), self.constant(epsilon))
        variance = self.any_variance(variance, x, epsilon)
        if self._unit:
            sizes = self.exact(Op.ADD, self.exact(Op.ABS, x), average(self.exact(Op.ABS, x)))
            deviations = self.within(deviations, self.affine(sizes, *self._moment_error(count)))
        return self.rounded(Op.DIV, deviations, self.exact(Op.SQRT, variance), roundings=4)

    def any_variance(self, variance: Ints, x: Ints, epsilon: float) -> Ints:
        """The variance along the last axis of x, however it is summed, and whether or not ε is added yet."""
        if not self._unit:
            return variance
        squares = self.along(builders.total, self.exact(Op.POWI, x, self.graph.constant(2)))
        rate, tiny = self._moment_error(x.shape[-1])
        sizes = self.each(self._guard, squares)
        return self.within(variance, self.affine(sizes, rate / x.shape[-1], tiny + rate * Fraction(epsilon)))

    def _moment_error(self, count: int) -> tuple[Fraction, Fraction]:
        """The relative and absolute error of a mean or a variance of so many numbers."""
        return self._gamma(4 * count + 8), 4 * count * Fraction(self._tiny)

    def between(self, own: Any, other: Any) -> Ints:
        """Any value from one to the other. The real function has the first."""
        either = self.within(own, self.exact(Op.ABS, self.exact(Op.SUB, own, other)))
        return self.each(
            builders.clip, either, self.exact(Op.MIN, own, other), self.exact(Op.MAX, own, other)
        )

    def affine(self, nodes: Any, rate: Fraction, least: Fraction) -> Ints:
        scaled = self.exact(Op.MUL, nodes, self.graph.constant(rate))
        return self.exact(Op.ADD, scaled, self.graph.constant(least))

    def _gamma(self, roundings: int) -> Fraction:
        """The relative error of so many roundings, as a number with few digits."""
        first_order = roundings * Fraction(self._unit)
        return first_order * (1 + 2 * first_order) if roundings > 1 else first_order

    def _slacken(self, graph: Graph, x: int, rate: Fraction, least: Fraction) -> int:
        if not self._unit:
            return x
        size = self._guard(graph, graph.add(Op.ABS, x))
        bound = graph.add(Op.ADD, graph.add(Op.MUL, size, graph.constant(rate)), graph.constant(least))
        return graph.add(Op.SLACK, x, bound)

    def _guard(self, graph: Graph, size: int) -> int:
        overflow = builders.undefined(graph, f"a value in a network that overflows {self.name}")
        return builders.select(graph, graph.add(Op.LT, size, graph.constant(self._huge)), size, overflow)
