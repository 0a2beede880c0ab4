"""Formulas in plain floating point at many points. For comparing with other code, never for a bound."""

import sys
from collections.abc import Callable, Container, Iterable, Mapping, Set
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.network import Network

_ROUNDING = 2.0**-46  # of one operation, with room for libraries that are not correctly rounded
_UNDERFLOW = 2.0**-1022
_FOLDED = 1e-11  # a constant that is not a double may come of many operations
_KEEP_NAN = {Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.SIN, Op.COS, Op.TANH}

_OTHER_RULES: dict[Op, Callable[..., Any]] = {Op.SELECT: np.where, Op.SLACK: lambda x, _: x}
_ACTIVATIONS: dict[str, Callable[..., Floats]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x < 0, slope * x, x),
    "clip": np.clip,
    "tanh": np.tanh,
    "sigmoid": PRIMITIVES[Op.SIGMOID].floats,
    "elu": lambda x, alpha, gamma: gamma * np.where(x < 0, alpha * np.expm1(x), x),
    "softplus": lambda x: np.logaddexp(0, x),
}


class Samples:
    """`samples[node]` is the node's value at each point, or NaN where it is undefined."""

    def __init__(self, graph: Graph, inputs: Mapping[str, ArrayLike], count: int) -> None:
        self.graph, self.inputs, self.count = graph, dict(inputs), count
        self._values: dict[int, Floats] = {}
        self._zeros = np.zeros(count)

    def __getitem__(self, root: int) -> Floats:
        if root not in self._values:
            self.work_out(self.graph.depth_first(root, self._values))
        return self._values[root]

    def with_inputs(self, inputs: Mapping[str, ArrayLike]) -> "Samples":
        """Other points, for samples that have so far worked out only constants."""
        other = Samples(self.graph, inputs, self.count)
        other._values = dict(self._values)
        return other

    def work_out(self, nodes: Iterable[int]) -> None:
        """Evaluates nodes that each come after their operands, which spares the search for them."""
        with np.errstate(all="ignore"):
            for node in nodes:
                if node not in self._values:
                    self._values[node] = self._evaluate(node)

    def doubts(self, roots: Iterable[int], given: Set[int], whole: Container[int]) -> dict[int, Floats]:
        """For each node, how far other code that starts from the same `given` values may differ by rounding.

        It is infinite or NaN where rounding could decide a test on the way.
        """
        doubts: dict[int, Floats] = dict.fromkeys(given, self._zeros)
        with np.errstate(all="ignore"):
            for root in roots:
                for node in self.graph.depth_first(root, doubts):
                    doubts[node] = self._doubt(node, doubts, node in whole)
        return doubts

    def _doubt(self, node: int, doubts: Mapping[int, Floats], is_whole: bool) -> Floats:
        op, operands, payload = self.graph[node]
        value = self[node]
        if op is Op.INPUT or (op is Op.CONST and _is_double(payload)):
            return self._zeros
        if not operands or op in (Op.NETWORK, Op.OUTPUT):
            return _FOLDED * abs(value)
        values, margins = [self[x] for x in operands], [doubts[x] for x in operands]
        if op is Op.SELECT:
            return np.where(margins[0] == 0, np.where(values[0], margins[1], margins[2]), np.inf)
        if op is Op.SLACK:
            return margins[0] + values[1]
        if op in COMPARISONS:
            margin = margins[0] + margins[1]
            return np.where((margin == 0) | (abs(values[0] - values[1]) > margin), 0, np.inf)
        if op in (Op.MIN, Op.MAX):
            apart = abs(values[0] - values[1]) > margins[0] + margins[1]
            return np.where(apart, np.where(value == values[0], *margins), np.maximum(*margins))
        if op in (Op.ADD, Op.SUB):
            doubt = margins[0] + margins[1]
        elif op is Op.MUL:
            doubt = margins[0] * (abs(values[1]) + margins[1]) + margins[1] * abs(values[0])
        else:
            doubt = np.sum([_effect(op, values, k, x, value) for k, x in enumerate(margins)], axis=0)
        # Other code may sum in another order.
        size = abs(values[0]) + abs(values[1]) if op in (Op.ADD, Op.SUB) else abs(value)
        rounding = _ROUNDING * size + np.minimum(size, _UNDERFLOW)
        return doubt + (rounding * (size >= 2**53) if is_whole else rounding)

    def _evaluate(self, node: int) -> Floats:
        op, operands, payload = self.graph[node]
        values = [self._values[operand] for operand in operands]
        if op is Op.NETWORK:
            return _forward(payload, np.array(values))
        if op is Op.OUTPUT:
            return values[0][payload]
        if not operands:
            return np.full(self.count, self._leaf(op, payload), dtype=float)
        result = _rule(op)(*values)
        if op in _KEEP_NAN:
            return result
        return np.where(np.isnan(values[:1] if op is Op.SELECT else values).any(axis=0), np.nan, result)

    def _leaf(self, op: Op, payload: Any) -> Any:
        if op is Op.CONST:
            return float(payload) if abs(payload) <= sys.float_info.max else np.nan
        return self.inputs[payload] if op is Op.INPUT else _rule(op)() if op in PRIMITIVES else np.nan


def _is_double(number: Fraction) -> bool:
    return abs(number.numerator) < 2**1023 and float(number).as_integer_ratio() == number.as_integer_ratio()


def _effect(op: Op, values: list[Floats], k: int, margin: Floats, result: Floats) -> Any:
    """How far the result moves when operand k moves by the margin."""
    ends = (_rule(op)(*values[:k], values[k] + shift, *values[k + 1 :]) for shift in (margin, -margin))
    return np.maximum(*(abs(end - result) for end in ends)) if margin.any() else margin


def _rule(op: Op) -> Callable[..., Any]:
    return _OTHER_RULES.get(op) or PRIMITIVES[op].floats


def _forward(network: Network, values: Floats) -> Floats:
    for layer in network.layers:
        values = layer.weights @ values + layer.biases.sum(axis=0)[:, np.newaxis]
        active = slice(layer.activated)
        values[active] = _ACTIVATIONS[layer.activation](values[active], *layer.parameters)
    return values
