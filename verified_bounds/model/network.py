"""A chain of dense layers: the payload of Op.NETWORK."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.network_layer import ACTIVATIONS, FLOAT_TYPES, Layer
from verified_bounds.errors import InputError
from verified_bounds.model.fields import Arrays, Fields, Stored

# The kernel's own rounding is bounded for networks up to these sizes.
MOST_LAYERS = 1000
MOST_NEURONS = 2**16
MOST_FOLDS = 1000
MOST_BIASES = 1000
DEEPEST_ELU = 8  # the largest αγ at which runtimes keep an ELU within the tolerance of a smooth function
_LAYER_KEYS = ("activation", "parameters", "passed", "folds")


@dataclass(frozen=True)
class Network:
    """Immutable. Two networks with the same content are equal."""

    layers: tuple[Layer, ...] = field(compare=False, repr=False)
    arithmetic: str = "real"  # or "float32" or "float64": the type that it is run in
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        require_safe_arithmetic()  # the layers have just converted their weights
        object.__setattr__(self, "layers", tuple(self.layers))
        _check_chain(self.layers, self.arithmetic)
        description, arrays = self.to_data()
        content = hashlib.sha256(json.dumps([description, [a.shape for a in arrays.values()]]).encode())
        for array in arrays.values():
            content.update(array.tobytes())
        object.__setattr__(self, "digest", content.hexdigest())

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    def to_data(self) -> Stored:
        """A description fit for JSON, and float64 arrays named `weights0`, `biases0`, `weights1`, …"""
        described, arrays = [], Arrays()
        for index, layer in enumerate(self.layers):
            parameters = [value if math.isfinite(value) else None for value in layer.parameters]
            described.append({key: getattr(layer, key) for key in _LAYER_KEYS} | {"parameters": parameters})
            arrays |= {f"weights{index}": layer.weights, f"biases{index}": layer.biases}
        return {"arithmetic": self.arithmetic, "layers": described}, arrays

    @classmethod
    def from_data(cls, fields: Fields) -> "Network":
        arithmetic = fields.only(("arithmetic", "layers")).value("arithmetic", str)
        layers = tuple(_read_layer(fields, k, entry) for k, entry in enumerate(fields.objects("layers")))
        try:
            network = cls(layers, arithmetic)
        except InputError as error:
            fields.refuse("", str(error))
        fields.only_arrays(network.to_data()[1])
        return network


def is_parameter(value: float) -> bool:
    """Whether an activation may have this finite parameter: no float type flushes or overflows it."""
    return value == 0 or 2.0**-100 <= abs(value) < 2.0**128


def fits_float32(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.array_equal(values.astype(np.float32), values))


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise InputError(problem)


def _read_layer(network: Fields, index: int, entry: Fields) -> Layer:
    weights, biases = (
        network.array(f"{name}{index}", np.float64, None, None) for name in ("weights", "biases")
    )
    items = entry.only(_LAYER_KEYS).items("parameters")
    parameters = tuple(
        (math.inf if k else -math.inf) if items.is_null(k) else items.value(k, float) for k in items
    )
    passed, folds = entry.value("passed", int), entry.value("folds", int)
    return Layer(weights, biases, entry.value("activation", str), parameters, passed, folds)


def _check_chain(layers: tuple[Layer, ...], arithmetic: str) -> None:
    _require(arithmetic in FLOAT_TYPES, f"the arithmetic must be one of {', '.join(FLOAT_TYPES)}")
    _require(
        1 <= len(layers) <= MOST_LAYERS, f"a network has 1 to {MOST_LAYERS:,} layers, not {len(layers):,}"
    )
    for index, layer in enumerate(layers):
        try:
            _check_numbers(layer, arithmetic)
            _check_activation(layer)
            _require(not index or layer.inputs == layers[index - 1].outputs, "it does not fit the one before")
        except InputError as error:
            raise InputError(f"layer {index}: {error}") from None


def _check_numbers(layer: Layer, arithmetic: str) -> None:
    weights, biases = layer.weights, layer.biases
    _require(weights.ndim == 2 and biases.shape[1:] == weights.shape[:1], "weights and biases do not fit")
    _require(weights.size and max(weights.shape) <= MOST_NEURONS, f"it must be 1 to {MOST_NEURONS:,} wide")
    _require(len(biases) <= MOST_BIASES, f"it has more than {MOST_BIASES:,} biases for each neuron")
    _require(np.isfinite(weights).all() and np.isfinite(biases).all(), "a weight or bias is NaN or infinite")
    _require(0 <= layer.passed <= layer.outputs, "`passed` must be between 0 and the number of neurons")
    _require(0 <= layer.folds <= MOST_FOLDS, f"`folds` must be between 0 and {MOST_FOLDS:,}")
    if arithmetic == "float32" and not layer.folds:
        _require(fits_float32(weights) and fits_float32(biases), "a weight or bias is not a float32 number")


def _check_activation(layer: Layer) -> None:
    name, parameters = layer.activation, layer.parameters
    _require(name in ACTIVATIONS, f"the activation must be one of {', '.join(ACTIVATIONS)}")
    _require(len(parameters) == ACTIVATIONS[name], f"{name} has {ACTIVATIONS[name]} parameters")
    if name == "clip":
        valid = parameters[0] < parameters[1] and all(math.isinf(p) or is_parameter(p) for p in parameters)
    else:
        valid = all(p > 0 and is_parameter(p) for p in parameters)
    _require(valid, f"{name} cannot have the parameters {parameters}")
