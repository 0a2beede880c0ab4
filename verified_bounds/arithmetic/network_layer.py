"""A dense layer, and what each float type may do to it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats

# Each activation, with the number of its parameters.
ACTIVATIONS = {
    "identity": 0,
    "relu": 0,
    "leaky_relu": 1,
    "clip": 2,
    "tanh": 0,
    "sigmoid": 0,
    "elu": 2,
    "softplus": 0,
}
SMOOTH_TOLERANCE = 2.0**-20  # a runtime's smooth function is within this times max(1, |truth|)
FOLDING_RANGE = 2.0**30  # before scalings were folded into a layer, no weight or factor was larger


class FloatType(NamedTuple):
    unit: float  # the largest relative error of one rounding
    tiny: float  # the least normal number: anything smaller may be flushed to zero
    huge: float  # nothing up to this size overflows


FLOAT_TYPES = {
    "real": FloatType(0.0, 0.0, math.inf),
    "float32": FloatType(2.0**-24, 2.0**-126, 2.0**127),
    "float64": FloatType(2.0**-53, 2.0**-1022, 2.0**1023),
}


@dataclass(frozen=True, eq=False)
class Layer:
    """x ↦ activation(weights·x + the sum of the rows of biases). docs/networks.md defines each field."""

    weights: Floats  # outputs × inputs
    biases: Floats  # any number of rows × outputs; one vector will do
    activation: str = "identity"
    parameters: tuple[float, ...] = ()
    passed: int = 0  # this many neurons, the last ones, skip the activation
    folds: int = 0  # how many roundings may separate each weight and bias from its true value

    def __post_init__(self) -> None:
        for name, values in (("weights", self.weights), ("biases", np.atleast_2d(self.biases))):
            frozen = np.array(values, dtype=np.float64, order="C")
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)
        object.__setattr__(self, "parameters", tuple(map(float, self.parameters)))

    @property
    def inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def outputs(self) -> int:
        return self.weights.shape[0]

    @property
    def activated(self) -> int:
        """How many neurons, the first ones, go through an activation."""
        return 0 if self.activation == "identity" else self.outputs - self.passed
