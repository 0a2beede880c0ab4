"""What an ONNX file computes, scalar by scalar, before any of it enters the graph.

A tensor is a NumPy array of constants, or a `Signal`: an array of units. Each unit is one output of a block.
Making a block is cheap, and only those that the output needs are ever lowered.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.network_layer import FOLDING_RANGE
from verified_bounds.errors import InputError
from verified_bounds.model.network import MOST_NEURONS

MOST_WEIGHTS = 2**27
_MOST_FOLDED = 32  # biases, or roundings, in one block


@dataclass(frozen=True, eq=False)
class Signal:
    units: Ints
    whole: bool = False  # of an integer or boolean type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.units.shape


Tensor = np.ndarray | Signal


@dataclass(frozen=True, eq=False)
class Dense:
    """activation(weights·sources + biases), as in a `Layer`. No unit is a source twice."""

    sources: Ints
    weights: Floats
    biases: Floats
    activation: str = "identity"
    parameters: tuple[float, ...] = ()
    folds: int = 0
    gain: float = 1.0  # the most that folded scalings have enlarged any value by

    def rows(self, chosen: Ints) -> "Dense":
        if np.array_equal(chosen, np.arange(len(self.weights))):
            return self
        return replace(self, weights=self.weights[chosen], biases=self.biases[:, chosen])


@dataclass(frozen=True, eq=False)
class Formula:
    """Ordinary graph nodes: `build(arithmetic, *operands)` takes and gives arrays of nodes."""

    operands: tuple[Tensor, ...]
    build: Callable[..., Any]


def is_whole(tensor: Tensor) -> bool:
    return tensor.whole if isinstance(tensor, Signal) else tensor.dtype.kind in "iub"


def check_size(shape: Sequence[int], limit: int = MOST_WEIGHTS) -> None:
    if math.prod(map(int, shape)) > limit:
        raise InputError(
            f"it makes an array of shape {list(map(int, shape))}, over the limit of {limit:,} numbers"
        )


def identity(size: int) -> Floats:
    check_size((size, size))
    return np.eye(size)


def finite(constant: np.ndarray) -> Floats:
    if np.asarray(constant).dtype.kind in "OSUc":
        raise InputError("its output needs text or complex numbers; set `output` to one of real numbers")
    values = np.asarray(constant, dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError("one of its weights is infinite; export a network whose weights are all finite")
    return values


class Circuit:
    def __init__(self) -> None:
        self.blocks: list[Dense | Formula] = []
        self.starts = [0]  # each block's first unit, then the number of units
        self._origins: dict[tuple[str, bytes, tuple[int, ...]], Signal] = {}

    def note(self, result: Signal, function: str, x: Signal) -> None:
        """Remember that result is this function of x, along the last axis."""
        self._origins[function, result.units.tobytes(), result.shape] = x

    def argument(self, result: Tensor, function: str) -> Signal | None:
        if not isinstance(result, Signal):
            return None
        return self._origins.get((function, result.units.tobytes(), result.shape))

    def add(self, block: Dense | Formula, shape: tuple[int, ...]) -> Signal:
        check_size(shape, MOST_NEURONS)
        self.blocks.append(block)
        self.starts.append(self.starts[-1] + math.prod(shape))
        return Signal(np.arange(*self.starts[-2:]).reshape(shape))

    def owners(self, units: Ints) -> Ints:
        return np.searchsorted(self.starts, units, side="right") - 1

    def formula(self, build: Callable[..., Any], shape: tuple[int, ...], *operands: Tensor) -> Signal:
        return self.add(Formula(operands, build), shape)

    def signal(self, tensor: Tensor) -> Signal:
        if isinstance(tensor, Signal):
            return tensor
        units = self.formula(lambda arithmetic, nodes: nodes, tensor.shape, tensor).units
        return Signal(units, is_whole(tensor))

    def linear(self, x: Signal, weights: Floats, shape: tuple[int, ...], folds: int = 0) -> Signal:
        """weights·x, with x taken flat."""
        if np.unique(x.units).size < x.units.size:  # a sum has one weight for each source
            x = self.rounded(x)
        before = self._block_of(x, "identity")
        if before is not None and not before.biases.size:  # a runtime may move a scaling into this product
            folds += before.folds
        return self.add(
            Dense(x.units.ravel(), finite(weights), np.zeros((0, len(weights))), folds=folds), shape
        )

    def scale(self, x: Signal, factors: np.ndarray, roundings: int = 0) -> Signal:
        """x·factors, where each factor is at most `roundings` away from its true value."""
        factors = np.broadcast_to(finite(factors), x.shape).ravel()
        if not roundings and (factors == 1).all():
            return x
        block = self._opened(x)
        folds, gain = block.folds, block.gain * float(np.abs(factors).max(initial=1))
        if roundings or (np.abs(factors) != 1).any():
            folds += roundings + 1
        if max(gain, np.abs(block.weights).max(), np.abs(block.biases).max(initial=0)) > FOLDING_RANGE:
            if roundings > 1:
                raise InputError(f"it normalises by numbers over {FOLDING_RANGE:.0e}; rescale the network")
            return self.linear(x, identity(len(factors)) * factors, x.shape, roundings)
        weights, biases = block.weights * factors[:, None], block.biases * factors
        return self.add(replace(block, weights=weights, biases=biases, folds=folds, gain=gain), x.shape)

    def shift(self, x: Signal, offsets: np.ndarray, roundings: int = 0) -> Signal:
        offsets = np.broadcast_to(finite(offsets), x.shape).ravel()
        if not offsets.any():
            return x
        block = self._opened(x)
        biases = np.vstack([block.biases, offsets])
        return self.add(replace(block, biases=biases, folds=max(block.folds, roundings)), x.shape)

    def sum(self, x: Signal, y: Signal) -> Signal:
        """One longer sum covers the two sums and their addition, since any order is covered."""
        left, right = self._opened(x), self._opened(y)
        if np.intersect1d(left.sources, right.sources).size:  # a sum has one weight for each source
            left, right = self._copied(x), self._copied(y)
        if np.intersect1d(left.sources, right.sources).size:
            right = self._copied(self.rounded(y))
        check_size((len(left.weights), len(left.sources) + len(right.sources)))
        block = Dense(
            np.concatenate([left.sources, right.sources]),
            np.hstack([left.weights, right.weights]),
            np.vstack([left.biases, right.biases]),
            folds=max(left.folds, right.folds),
            gain=max(left.gain, right.gain),
        )
        return self.add(block, x.shape)

    def activate(self, x: Signal, activation: str, *parameters: float) -> Signal:
        return self.add(replace(self._opened(x), activation=activation, parameters=parameters), x.shape)

    def clip(self, x: Signal, low: float, high: float) -> Signal:
        if (low, high) == (-math.inf, math.inf):
            return x
        if block := self._block_of(x, "clip"):
            both = max(low, block.parameters[0]), min(high, block.parameters[1])
            if both[0] < both[1]:
                return self.add(replace(block, parameters=both), x.shape)
        return self.activate(x, "clip", low, high)

    def rounded(self, x: Signal) -> Signal:
        """A copy of x, which a runtime may round once more."""
        return self.add(self._copied(x), x.shape)

    def _block_of(self, x: Signal, activation: str) -> Dense | None:
        """The rows that give x, if they are from one block with this activation and room for more."""
        owners = self.owners(x.units.ravel())
        block = self.blocks[owners[0]]
        if not isinstance(block, Dense) or block.activation != activation or (owners != owners[0]).any():
            return None
        if max(len(block.biases), block.folds) > _MOST_FOLDED or len(block.sources) > MOST_NEURONS:
            return None
        check_size((len(owners), len(block.sources)))
        return block.rows(x.units.ravel() - self.starts[owners[0]])

    def _opened(self, x: Signal) -> Dense:
        """x as plain sums, into which more can be folded."""
        return self._block_of(x, "identity") or self._copied(x)

    def _copied(self, x: Signal) -> Dense:
        sources, places = np.unique(x.units.ravel(), return_inverse=True)
        check_size((len(places), len(sources)))
        return Dense(sources, identity(len(sources))[places], np.zeros((0, len(places))))
