"""The readouts of a network over many inputs at once, by the method of the specification.

Each neuron of any run is v + J·d ± r, for the very doubles v and J that are kept here. Rounding is paid for in
advance. A sum of signed terms adds γ times their sizes to r, and a sum of sizes is multiplied by `grow`. SMALL pays
for underflow, which stays below it as long as no size reaches LARGE.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...control import tick
from ..ranges import UNIT, Range
from .activations import ACTIVATIONS
from .layers import SMALL, Dense, Layer, Network, gamma, prepare

FEW = 16  # so many neurons get signed errors, and so many inputs a cut by interval arithmetic
KINKED = ("relu", "clip", "leaky_relu")
CACHED = 2**15  # entries of an array that the processor's cache holds along with the others


class Batch(NamedTuple):
    """Ranges and forms, inputs × quantities. `slopes` has a last axis for the symbols."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    slopes: np.ndarray
    error: np.ndarray


def bound(
    network: Network, inputs: Batch, readouts: Sequence[tuple[int, int | None]], traced: int = 0
) -> Batch:
    """Enclose each output i less output j, or output i alone if j is None."""
    layers = prepare(network)
    count = max(1, CACHED // max(max(layer.weights.shape) for layer in network.layers))
    parts = []
    for first in range(0, max(1, len(inputs.low)), count):
        neurons = Neurons(Batch(*(array[first : first + count] for array in inputs)), layers)
        for number in range(len(layers)):
            tick()
            neurons.advance(number, number < traced)
        parts.append(neurons.read(readouts))
    return Batch(*map(np.concatenate, zip(*parts, strict=True)))


def _weigh(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Σᵢ weights[n, i]·rows[n, i, :] for each n."""
    return (weights[:, None, :] @ rows)[:, 0, :]


def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """rows @ matrix, as one product however many axes the rows have."""
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(*rows.shape[:-1], matrix.shape[1])


class Neurons:
    """The neurons of one layer after another. J is batch × inputs × neurons, and the rest batch × neurons."""

    def __init__(self, inputs: Batch, layers: list[Dense]) -> None:
        count, width, symbols = inputs.slopes.shape
        self.layers, run = layers, layers[0].run
        longest = max(max(dense.weights.shape) + dense.terms for dense in layers)
        self.grow = 1 + 2 * UNIT * (longest + symbols + len(layers) + 32)

        formed = np.isfinite(inputs.error + inputs.centre + np.abs(inputs.slopes).sum(axis=2))
        self.slopes = np.where(formed[:, :, None], inputs.slopes, 0.0)
        spread = np.abs(self.slopes).sum(axis=2)
        reach = (spread + inputs.error) * self.grow + 2 * UNIT * np.abs(inputs.centre)
        low = np.where(formed, np.fmax(inputs.low, inputs.centre - reach), inputs.low)
        high = np.where(formed, np.fmin(inputs.high, inputs.centre + reach), inputs.high)
        middle = (low + high) / 2
        radius = np.maximum(np.abs(high - middle), np.abs(middle - low))
        rounding = run.unit * np.maximum(-low, high) + run.least + SMALL
        self.radius = (radius + np.abs(rounding)) * self.grow
        self.offset = np.where(formed, inputs.centre - middle, 0.0)
        # The last term pays for the rounding of the offset, and of every product of J with it or with the slopes.
        error = np.where(formed, inputs.error, radius) + np.abs(rounding)
        self.error = (error + gamma(width + 8) * (np.abs(self.offset) + spread)) * self.grow

        self.v, self.r = middle, np.zeros_like(middle)
        self.jacobian = np.broadcast_to(np.eye(width), (count, width, width))
        self.size = np.abs(middle) + self.radius
        self.values = Range(low, high)  # those of the layer before; not read at the first
        self.history: list[tuple[np.ndarray, np.ndarray]] = []  # each layer's slopes s and local errors λ
        self.safe = np.ones(count, dtype=bool)  # nothing overflows, here or in a run

    def form(self, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the radius of form(J)."""
        radius = _weigh(self.error, np.abs(jacobian))
        symbols = self.slopes.shape[2]
        count = max(1, 2 * CACHED // max(1, symbols * jacobian.shape[2]))
        for first in range(0, len(radius) if symbols else 0, count):
            part = slice(first, first + count)
            slopes = self.slopes[part].transpose(0, 2, 1) @ jacobian[part]
            radius[part] += np.ones(symbols) @ np.abs(slopes, out=slopes)
        return _weigh(self.offset, jacobian), radius

    def back(self, rows: np.ndarray, members: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A bound on the error of rows·(the last finished layer). It may be NaN, so it is used through fmin.

        The members of the batch share a matrix of rows, or else each has its own.
        """
        weights = np.broadcast_to(rows, (len(self.safe[members]), *rows.shape[-2:]))
        total = np.full(weights.shape[:2], SMALL)
        for number, (slope, local) in reversed(list(enumerate(self.history))):
            total += (np.abs(weights) @ local[members, :, None])[:, :, 0]
            if number:
                weights = _times(weights * slope[members, None, :], self.layers[number].weights)
        return total * self.grow

    def advance(self, number: int, traced: bool) -> None:
        """Take the five steps of one layer."""
        dense, last = self.layers[number], number == len(self.layers) - 1
        layer, (neurons, inputs) = dense.layer, dense.weights.shape
        activation = ACTIVATIONS[layer.activation]

        # 1. Sums. Beyond their own rounding, ρ has 8·UNIT·T to spare for the few operations that give a range's end.
        v = self.v @ dense.transposed + dense.bias
        jacobian = _times(self.jacobian, dense.transposed)
        total = (self.size @ dense.sizes + dense.bias_size) * self.grow
        rho = gamma(dense.terms + 8) * total + SMALL
        carried = self.r @ dense.sizes
        r = (carried + rho) * self.grow
        incoming = self.size @ np.ones(inputs)
        self.safe &= np.maximum(incoming, total @ np.ones(neurons)) * self.grow < dense.limit

        # 2. Signed errors.
        box = _weigh(self.radius, np.abs(jacobian))
        if number >= 2 and layer.activation != "identity" and (last or neurons <= FEW):
            r = np.fmin(r, (rho + self.back(dense.weights)) * self.grow)
        elif number >= 2 and traced and layer.activation in KINKED and layer.passed < neurons:
            crossing = np.argwhere(activation.bends(layer, v - (box + r), v + (box + r)))
            for part in np.array_split(crossing, 1 + len(crossing) * inputs // CACHED):
                tick()
                i, j = part.T
                signed = self.back(dense.weights[j, None], i)[:, 0]
                r[i, j] = np.fmin(r[i, j], (rho[i, j] + signed) * self.grow)

        # 3. Range.
        reach = (box + r) * self.grow
        low, high = v - reach, v + reach
        bent = activation.bends(layer, low, high)
        if np.any(bent):
            offset, radius = self.form(jacobian)
            centre, reach = v + offset, np.where(bent, (radius + r) * self.grow, np.inf)
            low, high = np.fmax(low, centre - reach), np.fmin(high, centre + reach)
        if number and inputs <= FEW:
            least, most = dense.image(self.values)
            low, high = np.fmax(low, least), np.fmin(high, most)

        # 4. The run's rounding.
        if dense.run.unit:
            live = (self.size > 0) @ np.ones(inputs)
            rounding = dense.rounding(total, np.maximum(-low, high), live, incoming) * self.grow
            rho, r, low, high = rho + rounding, r + rounding, low - rounding, high + rounding

        # 5. Chord. With |z| ≤ T + ρ, the roundings of f − s·z, of its middle, and of the new v and J come to
        # less than 8·UNIT·s·(T + ρ), besides the multiple of UNIT·F that the activation has counted.
        chord = activation.chord(layer, dense.run, low, np.maximum(low, high))
        slope = chord.slope
        sigma = chord.error + slope * (8 * UNIT * (total + rho) + SMALL)
        self.v = slope * v + chord.middle
        self.jacobian = slope[:, None, :] * jacobian
        self.r = (slope * r + sigma) * self.grow
        self.size = (np.abs(self.v) + slope * box + self.r) * self.grow
        self.values = chord.values
        # `back` rounds (g∘s)·W, and what it loses multiplies the errors of the layer before.
        self.history.append((slope, slope * (rho + gamma(neurons + 2) * carried) + sigma))

    def read(self, readouts: Sequence[tuple[int, int | None]]) -> Batch:
        """The readouts of the last layer."""
        outputs = self.v.shape[1]
        first = [i for i, _ in readouts]
        second = [outputs if j is None else j for _, j in readouts]  # an extra output, which is 0
        rows = np.zeros((len(readouts), outputs + 1))
        rows[range(len(rows)), first] += 1
        rows[range(len(rows)), second] -= 1
        rows = rows[:, :outputs]

        v, jacobian = self.v @ rows.T, _times(self.jacobian, rows.T)
        r = (
            np.fmin(self.r @ np.abs(rows).T, self.back(rows))
            + 8 * UNIT * (self.size @ np.abs(rows).T)
            + SMALL
        )
        offset, radius = self.form(jacobian)
        centre, radius = v + offset, (radius + r) * self.grow
        box = (_weigh(self.radius, np.abs(jacobian)) + r) * self.grow
        error = (_weigh(self.error, np.abs(jacobian)) + r) * self.grow
        slopes = jacobian.transpose(0, 2, 1) @ self.slopes

        safe = (
            self.safe
            & (self.size.sum(axis=1) < self.layers[-1].limit)
            & np.isfinite(centre + radius).all(axis=1)
        )
        safe = safe[:, None]
        least, most = _any_values(self.layers[-1].layer, real=not self.layers[-1].run.unit)
        zero = np.zeros((len(safe), 1))
        least = np.hstack([np.where(safe, self.values.low, least), zero])
        most = np.hstack([np.where(safe, self.values.high, most), zero])
        values = Range(least[:, first], most[:, first]) - Range(least[:, second], most[:, second])
        return Batch(
            np.where(safe, np.maximum(values.low, np.maximum(v - box, centre - radius)), values.low),
            np.where(safe, np.minimum(values.high, np.minimum(v + box, centre + radius)), values.high),
            np.where(safe, centre, 0.0),
            np.where(safe[:, :, None], slopes, 0.0),
            np.where(safe, error, np.inf),
        )


def _any_values(layer: Layer, real: bool) -> tuple[np.ndarray, np.ndarray]:
    """What is known of a layer's values whatever its inputs. A run that overflows may give anything."""
    least, most = ACTIVATIONS[layer.activation].reach(*layer.parameters)
    known = real & (np.arange(len(layer.weights)) < len(layer.weights) - layer.passed)
    return np.where(known, least, -np.inf), np.where(known, most, np.inf)
