"""A system's nodes over the real numbers, step after step, with its networks and the ranges that are known."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

from flint import arb, arb_mat, fmpq

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.model.evaluation.exact import Point, Real, Undecided, Undefined, as_ball
from verified_bounds.model.graph import Graph
from verified_bounds.model.network import Network

_NODE_SECONDS, _WEIGHT_SECONDS = 5e-6, 3e-8
_DOUBLING_BITS = 2000  # the precision at which they take twice as long
_ZERO = arb(0)
_larger, _smaller = PRIMITIVES[Op.MAX].ball, PRIMITIVES[Op.MIN].ball
_ACTIVATIONS: dict[str, Any] = {
    "relu": lambda z: _larger(z, _ZERO),
    "leaky_relu": lambda z, slope: _larger(z, _ZERO) + slope * _smaller(z, _ZERO),
    "clip": lambda z, low, high: _smaller(_larger(z, low), high),
    "tanh": arb.tanh,
    "sigmoid": PRIMITIVES[Op.SIGMOID].ball,
    "elu": lambda z, alpha, gain: gain * (_larger(z, _ZERO) + alpha * _smaller(z, _ZERO).expm1()),
    "softplus": lambda z: z.exp().log1p(),
}


class StepValues(Point):
    """A constant stays one object, so that it is known to equal itself at a later step."""

    rational_bits = 4096

    def __init__(self, graph: Graph, precision: int) -> None:
        super().__init__(graph)
        self.precision = precision
        self.seconds = 0.0  # of counted work, in this step
        self._constants: dict[int, Real] = {}

    def begin(self, inputs: dict[str, Real]) -> None:
        self._inputs, self._values, self.seconds = inputs, dict(self._constants), 0.0

    def _value(self, node: int, operands: list[Real]) -> Real:
        op, read, payload = self.graph.nodes[node]
        if op is Op.INPUT:
            return self._inputs[payload]
        seconds = _NODE_SECONDS
        if op is Op.NETWORK:
            seconds += sum(
                _NODE_SECONDS * layer.outputs + _WEIGHT_SECONDS * layer.weights.size
                for layer in payload.layers
            )
            value = [self._tidy(output) for output in through(payload, operands)]
        else:
            value = _OTHERS[op](payload, *operands) if op in _OTHERS else super()._value(node, operands)
        self.seconds += seconds * (1 + self.precision / _DOUBLING_BITS)
        if all(map(self._constants.__contains__, read)):
            self._constants[node] = value
        return value


def ends(value: Real) -> tuple[float, float]:
    """Doubles on both sides, which Arb confirms."""
    value = _comparable(value)
    middle = float(arb(value).mid())
    if math.isfinite(middle):
        step = 0.0 if _exactly(middle) == value else max(math.ulp(middle), float(arb(value).rad()))
        low, high = middle - step, middle + step
        for wider in (0.0, 2 * step):
            low, high = low - wider, high + wider
            if math.isfinite(high - low) and _exactly(low) <= value <= _exactly(high):
                return low, high
    raise Undecided("a number is too large")


def through(network: Network, inputs: Sequence[Real]) -> list[Real]:
    values = [as_ball(value) for value in inputs]
    for layer, matrix in zip(network.layers, _matrices(network), strict=True):
        sums = (matrix * arb_mat([[value] for value in [*values, *[1] * len(layer.biases)]])).entries()
        if layer.activated and layer.activation not in _ACTIVATIONS:
            raise Undecided(f"{layer.activation} has no exact rule")
        parameters = [arb(parameter) for parameter in layer.parameters]
        values = [_ACTIVATIONS[layer.activation](z, *parameters) for z in sums[: layer.activated]]
        values += sums[layer.activated :]
    return values


def _exactly(value: Fraction | float) -> Any:
    return fmpq(*value.as_integer_ratio())


def _comparable(value: Real) -> Any:
    """With a ball, and not rounded."""
    return _exactly(value) if type(value) is Fraction else value


def _within(_: None, *operands: Real) -> Real:
    value, low, high = map(_comparable, operands)
    if value < low or value > high or low > high:
        raise Undefined("a value is outside its known range")
    return operands[0]


# Of the payload and the operands.
_OTHERS: dict[Op, Any] = {
    Op.BOTTOM: lambda _: arb.neg_inf(),
    Op.NEG: lambda _, value: -value,  # of BOTTOM too, though a primitive's value must be finite
    Op.WITHIN: _within,
    Op.SLACK: lambda _, value, bound: value,
    Op.OUTPUT: lambda index, outputs: outputs[index],
}


@lru_cache(maxsize=4)
def _matrices(network: Network) -> list[Any]:
    """Each layer's weights, with its biases as further columns. Doubles are exact at any precision."""
    return [
        arb_mat(
            [
                [*row, *biases]
                for row, biases in zip(layer.weights.tolist(), layer.biases.T.tolist(), strict=True)
            ]
        )
        for layer in network.layers
    ]
