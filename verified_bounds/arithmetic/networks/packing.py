"""Networks laid out for the kernel, and the layout of its scratch space."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.compiled.vectors import LANES
from verified_bounds.arithmetic.network_layer import (
    FLOAT_TYPES,
    FOLDING_RANGE,
    SMOOTH_TOLERANCE,
    FloatType,
    Layer,
)
from verified_bounds.arithmetic.networks.product import MOST_ROWS
from verified_bounds.arithmetic.rounding import UNIT

AS_RUN = 0  # covers the real function, and the network as run in its float type
REAL = 1  # covers the real function
ESTIMATE = 2  # an unverified value at the inputs' centres

# The kernel's own arithmetic. Sizes stay under CEILING, so all its underflow together stays under FLOOR.
CEILING = 2.0**400
FLOOR = 2.0**-500
GROW = 1.0 + 2.0**-32  # covers the rounding in a sum of 2²⁰ terms that are not negative

NARROW = 16  # so few neurons are worth a backward pass each, and plain interval arithmetic after them

CLIP, LEAKY, S_CURVE, ELU, SOFTPLUS = range(5)
NO_NEURON, EVERY_NEURON, AT_KINKS = range(3)  # which of a layer's neurons get a backward pass

# A layer's sheet has these rows, then one row of weights for each input.
BIAS, BIAS_SIZE, BIAS_TERMS, WEIGHT_TERMS, WEIGHTS = range(5)

# The rows of the scratch sheet. A column is a neuron, or in the first three an input x, whose middle is m.
REACH, SHIFT, LOOSE = range(3)  # x − m is within REACH of 0, and within LOOSE of SHIFT + its symbols' terms
SPREAD, FRESH, SUM_LOW, SUM_HIGH, VALUE_LOW, VALUE_HIGH, UNDER, OVER = range(3, 11)
ARGUMENT, FLOORS, CEILINGS, SPARE = range(11, 19, 2)  # two rows each, for evaluating functions
SEEDS = 19  # two blocks of MOST_ROWS rows, for the backward pass
TRACED = SEEDS + 2 * MOST_ROWS
STATES = TRACED + 1  # two states, then for each layer its SLOPE and LOCAL rows
# The rows of a state. A neuron is within STRAY of VALUE + Σ JACOBIANᵢ·(xᵢ − mᵢ), and within SIZE of 0.
STRAY, SIZE, VALUE, JACOBIAN = range(4)
SLOPE, LOCAL = range(2)  # LOCAL bounds the error that arises at the neuron itself


def _record(whole: str, real: str) -> np.dtype:
    return np.dtype(
        [(name, np.int64) for name in whole.split()] + [(name, np.float64) for name in real.split()]
    )


_LAYER = _record(
    "inputs outputs activated terms width back_width sheet weights back_weights curve folded traced boxed",
    "first second steepest kink other_kink least most relative absolute"
    " own unit term_error flush flush_rate limit",
)
_CALL = _record("first_layer layers inputs first_readout stride rows", "unit tiny")


class Chain(Protocol):
    @property
    def layers(self) -> tuple[Layer, ...]: ...
    @property
    def arithmetic(self) -> str: ...


class PackedNetworks(NamedTuple):
    numbers: Floats  # every layer's sheet, and its weights again by output, for the backward pass
    layers: np.ndarray
    calls: np.ndarray
    readouts: Ints


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def pack_networks(
    calls: Sequence[tuple[Chain, Sequence[tuple[int, int]]]], traced: int = 0
) -> PackedNetworks:
    """A readout (i, j) is output i − output j, or output i alone if j is −1.

    Each call ends in one more layer, which forms its readouts. In the first `traced` layers, each neuron that may
    cross a kink gets a backward pass.
    """
    shelf = _Shelf()
    layers: list[dict[str, Any]] = []
    described = []
    readouts: list[tuple[int, int]] = []
    for network, wanted in calls:
        kind = FLOAT_TYPES[network.arithmetic]
        chain = _describe_chain(network.layers, wanted, kind, shelf, traced)
        inputs = network.layers[0].inputs
        described.append({
            "first_layer": len(layers), "layers": len(chain), "first_readout": len(readouts),
            "inputs": inputs, "unit": kind.unit, "tiny": kind.tiny,
            "stride": max(padded(inputs), *(layer["width"] for layer in chain)) + LANES,
            "rows": STATES + 2 * (JACOBIAN + inputs) + 2 * len(chain),
        })  # fmt: skip
        layers += chain
        readouts += wanted
    pairs = np.array(readouts, dtype=np.int64).reshape(-1, 2)
    return PackedNetworks(shelf.joined(), _table(layers, _LAYER), _table(described, _CALL), pairs)


def scratch_size(packed: PackedNetworks, max_symbols: int) -> int:
    """How many doubles of scratch one thread needs: the sheet, the live neurons, the inputs' coefficients."""
    calls = packed.calls
    sizes = (calls["rows"] + calls["layers"] + 1) * calls["stride"] + calls["inputs"] * (
        max_symbols + 2 * LANES
    )
    return int(sizes.max(initial=0)) + LANES


def _table(entries: list[dict[str, Any]], record: np.dtype) -> np.ndarray:
    return np.array([tuple(entry[name] for name in record.names or ()) for entry in entries], dtype=record)


class _Shelf:
    """Matrices end to end, each row starting on a cache line. Calls to one network share its weights."""

    def __init__(self) -> None:
        self._parts = [np.zeros(0)]
        self._size = 0
        self._places: dict[Layer, tuple[int, int]] = {}

    def place(self, layer: Layer) -> tuple[int, int]:
        if layer not in self._places:
            biases, weights = layer.biases, layer.weights
            counts = np.count_nonzero(biases, axis=0), np.count_nonzero(weights, axis=1)
            # Row by row, since NumPy's own order of summation depends on the processor.
            sums = (sum(rows, np.zeros(layer.outputs)) for rows in (biases, np.abs(biases)))
            self._places[layer] = self._add(np.vstack([*sums, *counts, weights.T])), self._add(weights)
        return self._places[layer]

    def _add(self, matrix: Floats) -> int:
        wide = np.zeros((len(matrix), padded(matrix.shape[1])))
        wide[:, : matrix.shape[1]] = matrix
        self._parts.append(wide.ravel())
        self._size += wide.size
        return self._size - wide.size

    def joined(self) -> Floats:
        room = np.empty(self._size + LANES)
        start = -room.ctypes.data // 8 % LANES
        return np.concatenate(self._parts, out=room[start : start + self._size])


def _describe_chain(
    layers: Sequence[Layer], readouts: Sequence[tuple[int, int]], kind: FloatType, shelf: _Shelf, traced: int
) -> list[dict[str, Any]]:
    with np.errstate(over="ignore"):
        chain = [_describe(layer, kind, shelf) for layer in (*layers, _readout_layer(layers[-1], readouts))]
    for index, layer in enumerate(layers[1:], 1):
        chain[index]["boxed"] = layer.inputs <= NARROW
    # Up to the second layer, errors summed through |weights| are already exact.
    for index, layer in enumerate(layers[2:], 2):
        if layer.activated and (layer.outputs <= NARROW or index == len(layers) - 1):
            chain[index]["traced"] = EVERY_NEURON
        elif layer.activated and index < traced and chain[index]["curve"] < S_CURVE:
            chain[index]["traced"] = AT_KINKS
    if chain[-2]["traced"] == NO_NEURON or any(other >= 0 for _, other in readouts):
        chain[-1]["traced"] = EVERY_NEURON
    return chain


def _readout_layer(last: Layer, readouts: Sequence[tuple[int, int]]) -> Layer:
    weights = np.zeros((len(readouts), last.outputs))
    for row, (output, other) in zip(weights, readouts, strict=True):
        row[output] += 1
        if other >= 0:
            row[other] -= 1
    return Layer(weights, np.zeros(len(readouts)))


def _describe(layer: Layer, kind: FloatType, shelf: _Shelf) -> dict[str, Any]:
    sheet, back_weights = shelf.place(layer)
    headroom = FOLDING_RANGE if layer.folds else 1.0
    terms = layer.inputs + len(layer.biases) + layer.folds
    roundings = (layer.folds + 1) * kind.unit
    largest = float(np.abs(layer.weights).max(initial=0))
    return _describe_activation(layer, kind) | {
        "inputs": layer.inputs, "outputs": layer.outputs, "terms": terms, "activated": layer.activated,
        "width": padded(layer.outputs), "back_width": padded(layer.inputs),
        "sheet": sheet, "weights": sheet + WEIGHTS * padded(layer.outputs), "back_weights": back_weights,
        "folded": layer.folds > 0, "traced": NO_NEURON, "boxed": False,
        "own": (max(terms, layer.outputs) + layer.folds + 8) * UNIT * GROW,
        "unit": kind.unit, "term_error": roundings / (1 - roundings) * GROW,
        "flush": kind.tiny * headroom * terms * (4 + largest), "flush_rate": kind.tiny * headroom,
        "limit": min(kind.huge / headroom, CEILING),
    }  # fmt: skip


def _describe_activation(layer: Layer, kind: FloatType) -> dict[str, Any]:
    """f(kink) = kink wherever there is one. A runtime errs by at most max(absolute, relative·|f|)."""
    tolerance = SMOOTH_TOLERANCE if kind.unit else 0.0
    first, second = (*layer.parameters, 0.0, 0.0)[:2]
    plain = {
        "curve": CLIP, "first": first, "second": second, "steepest": 1.0,
        "kink": math.inf, "other_kink": math.inf, "least": -math.inf, "most": math.inf,
        "relative": tolerance, "absolute": tolerance,
    }  # fmt: skip
    match layer.activation:
        case "tanh":  # an S-curve is second + first·tanh(first·x)
            return plain | {"curve": S_CURVE, "first": 1.0, "least": -1.0, "most": 1.0}
        case "sigmoid":
            return plain | {
                "curve": S_CURVE,
                "first": 0.5,
                "second": 0.5,
                "steepest": 0.25,
                "least": 0.0,
                "most": 1.0,
            }
        case "softplus":
            return plain | {"curve": SOFTPLUS, "least": 0.0}
        case "elu":
            depth = first * second
            shape = {"curve": ELU, "first": depth, "steepest": max(depth, second), "kink": 0.0}
            return plain | shape | {"least": math.nextafter(-depth, -math.inf)}
        case "leaky_relu":
            errors = {"relative": kind.unit, "absolute": kind.tiny * max(first, 1.0)}
            return plain | errors | {"curve": LEAKY, "steepest": max(first, 1.0), "kink": 0.0}
    low, high = {"relu": (0.0, math.inf), "clip": (first, second)}.get(
        layer.activation, (-math.inf, math.inf)
    )
    return plain | {
        "kink": low,
        "other_kink": high,
        "least": low,
        "most": high,
        "relative": 0.0,
        "absolute": 0.0,
    }
