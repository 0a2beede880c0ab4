"""Formulas in plain floating point at many points. For comparing with other code, never for a bound."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.network import Network

_CLOSE = 1e-9


def _sigmoid(x: Floats) -> Floats:
    return 1 / (1 + np.exp(-x))


# Any other primitive is NumPy's function of the same name.
_RULES: dict[Op, Callable[..., Any]] = {
    Op.NEG: np.negative,
    Op.SIGMOID: _sigmoid,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: lambda a, b: np.where(b == 0, np.nan, a / b),
    Op.POWI: np.power,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.EQ: np.equal,
    Op.SELECT: np.where,
    Op.SLACK: lambda x, _: x,
}
_ACTIVATIONS: dict[str, Callable[..., Floats]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x < 0, slope * x, x),
    "clip": np.clip,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "elu": lambda x, alpha, gamma: gamma * np.where(x < 0, alpha * np.expm1(x), x),
    "softplus": lambda x: np.logaddexp(0, x),
}


class Samples:
    """`samples[node]` is the node's value at each point, or NaN where it is undefined."""

    def __init__(self, graph: Graph, inputs: Mapping[str, ArrayLike], count: int) -> None:
        self.graph, self.inputs, self._count = graph, dict(inputs), count
        self._values: dict[int, Floats] = {}

    def __getitem__(self, root: int) -> Floats:
        if root not in self._values:
            with np.errstate(all="ignore"):
                for node in self.graph.depth_first(root, self._values):
                    self._values[node] = self._evaluate(node)
        return self._values[root]

    def largest_part(self, roots: Iterable[int]) -> Floats:
        """The size of the largest term in any sum on the way."""
        largest = np.zeros(self._count)
        for node in self.graph.ancestors(roots):
            if self.graph[node].op in (Op.ADD, Op.SUB, Op.MOD):
                size = abs(self[self.graph[node].operands[0]])
                largest = np.maximum(largest, np.where(np.isfinite(size), size, 0))
        return largest

    def near_jump(self, roots: Iterable[int], close: float = _CLOSE) -> NDArray[np.bool_]:
        """Where rounding could change a comparison or a floor on the way. Whole numbers do not round."""
        near = np.zeros(self._count, dtype=bool)
        for node in self.graph.ancestors(roots):
            op, operands, _ = self.graph[node]
            if op in (*COMPARISONS, Op.FLOOR, Op.MOD):
                sides = [self[operand] for operand in operands]
                with np.errstate(all="ignore"):
                    x = sides[0] / sides[1] if op is Op.MOD else sides[0]
                    edge = sides[1] if op in COMPARISONS else np.round(x)
                    near |= (abs(x - edge) <= close * (1 + abs(x))) & (np.array(sides) % 1 != 0).any(axis=0)
        return near

    def _evaluate(self, node: int) -> Floats:
        op, operands, payload = self.graph[node]
        values = [self._values[operand] for operand in operands]
        if op is Op.NETWORK:
            return _forward(payload, np.array(values))
        if op is Op.OUTPUT:
            return values[0][payload]
        if not operands:
            return np.full(self._count, self._leaf(op, payload), dtype=float)
        result = (_RULES.get(op) or getattr(np, op.name.lower()))(*values)
        return np.where(np.isnan(values[:1] if op is Op.SELECT else values).any(axis=0), np.nan, result)

    def _leaf(self, op: Op, payload: Any) -> Any:
        if op is Op.CONST:
            return float(payload) if abs(payload) < 2**1023 else np.nan
        return self.inputs[payload] if op is Op.INPUT else np.pi if op is Op.PI else np.nan


def _forward(network: Network, values: Floats) -> Floats:
    for layer in network.layers:
        values = layer.weights @ values + layer.biases.sum(axis=0)[:, np.newaxis]
        active = slice(layer.activated)
        values[active] = _ACTIVATIONS[layer.activation](values[active], *layer.parameters)
    return values
