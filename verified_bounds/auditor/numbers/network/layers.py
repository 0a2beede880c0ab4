"""A network's layers: what is worked out once for their sums, and how far a runtime's rounding can move those."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..ranges import UNIT, Range

SMALL = 2.0**-500
LARGE = 2.0**400
EXPONENT = 0x7FF << 52  # the bits of a double that hold its power of two


@dataclass(frozen=True, eq=False)
class Layer:
    activation: str
    parameters: tuple[float, ...]  # an absent end of `clip` is infinite
    passed: int
    folds: int
    weights: np.ndarray  # neurons × inputs, finite
    biases: np.ndarray  # rows × neurons, finite


@dataclass(frozen=True, eq=False)
class Network:
    arithmetic: str  # "float32", "float64" or "real"
    layers: tuple[Layer, ...]


class Run(NamedTuple):
    """The floats that a runtime uses: u, η and Ω."""

    unit: float
    least: float
    largest: float


RUNS = {
    "float32": Run(2.0**-24, 2.0**-126, 2.0**127),
    "float64": Run(UNIT, 2.0**-1022, 2.0**1023),
    "real": Run(0.0, 0.0, np.inf),
}


def gamma(count: int, unit: float = UNIT) -> float:
    """At least γ(count, unit), the relative effect of so many roundings."""
    return count * unit / (1 - count * unit) * (1 + 8 * UNIT) if count * unit < 0.5 else np.inf


class Dense:
    """A layer, with its weights in the shapes that the products need."""

    def __init__(self, layer: Layer, run: Run) -> None:
        self.layer, self.run, self.weights = layer, run, layer.weights
        self.transposed = np.ascontiguousarray(layer.weights.T)
        self.sizes = np.abs(self.transposed)
        self.bias, self.bias_size = layer.biases.sum(axis=0), np.abs(layer.biases).sum(axis=0)
        self.terms = len(self.transposed) + len(layer.biases) + layer.folds  # n
        self.headroom = 2.0**30 if layer.folds else 1.0  # H
        self.limit = min(run.largest / self.headroom, LARGE)
        self.largest = float(self.sizes.max())
        self.nonzero = np.count_nonzero(layer.weights, axis=1).astype(float)
        self.further = np.count_nonzero(layer.biases, axis=0) - 1.0

    def image(self, values: Range) -> tuple[np.ndarray, np.ndarray]:
        """W·values + b in interval arithmetic, with the margin for folds and rounding that ρ has."""
        rising, falling = np.maximum(self.transposed, 0), np.minimum(self.transposed, 0)
        size = np.maximum(-values.low, values.high) @ self.sizes + self.bias_size
        margin = gamma(self.terms + 8) * size + SMALL
        low = values.low @ rising + values.high @ falling + self.bias
        high = values.high @ rising + values.low @ falling + self.bias
        return low - margin, high + margin

    def rounding(
        self, total: np.ndarray, peak: np.ndarray, live: np.ndarray, incoming: np.ndarray
    ) -> np.ndarray:
        """E, but for a few roundings, from T, max(−l, h), the count of live inputs and their ΣS."""
        unit, least, _ = self.run
        # Raising η to SMALL costs nothing, and keeps every product here clear of underflow.
        flushing = max(least, SMALL) * self.headroom * (self.terms * (4 + self.largest) + incoming)
        products = gamma(self.layer.folds + 1, unit) * total + flushing[:, None]
        stretch = (1 + gamma(self.terms, unit)) * (1 + 16 * UNIT)  # 1/(1 − n·u), and this line's own rounding
        partial = ((total + np.minimum(total, np.abs(peak))) / 2 + products) * stretch
        if not self.layer.folds:
            partial = (partial.view(np.int64) & EXPONENT).view(np.float64)
        additions = np.maximum(np.minimum(live[:, None], self.nonzero) + self.further, 0)
        return products + additions * unit * partial


_PREPARED: WeakKeyDictionary[Network, list[Dense]] = WeakKeyDictionary()


def prepare(network: Network) -> list[Dense]:
    if network not in _PREPARED:
        _PREPARED[network] = [Dense(layer, RUNS[network.arithmetic]) for layer in network.layers]
    return _PREPARED[network]
