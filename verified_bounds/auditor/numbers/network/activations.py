"""Each activation f, and its chord over a range: f(z) = s·z + middle ± error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from ...control import precision
from ..functions.elementary import exp, log
from ..ranges import UNIT, Range, where
from .layers import SMALL, Layer, Run

# A value, and a bound on its error that has one rounding of the value to spare.
Estimate = tuple[np.ndarray, Any]
APPROXIMATION = 2.0**-20
STEPS, SATURATED = 128, 20  # tanh is tabulated at so many points to a unit, up to where it rounds to 1
TANH_ERROR = 10 * UNIT


class Chord(NamedTuple):
    slope: np.ndarray
    middle: np.ndarray
    error: np.ndarray  # σ
    values: Range


@dataclass(frozen=True)
class Activation:
    """A rising function. Each field takes the layer's parameters as its last arguments."""

    value: Callable[..., Estimate]
    reach: Callable[..., tuple[float, float]] = lambda *_: (-np.inf, np.inf)  # of all its values
    kinks: Callable[..., tuple[float, ...]] = lambda *_: ()
    tolerance: Callable[..., Any] = lambda *_: 0.0  # τ, from the run and F
    # If f is smooth: bounds on f − s·z wherever f′ = s in [l, h], from s, l, h and the values at l and h.
    # Where there is no such point they may be reversed.
    stationary: Callable[..., tuple[Any, Any]] | None = None

    def bends(self, layer: Layer, low: np.ndarray, high: np.ndarray) -> Any:
        bent: Any = self.stationary is not None
        for kink in self.kinks(*layer.parameters):
            bent = bent | ((low < kink) & (kink < high))
        return bent

    def chord(self, layer: Layer, run: Run, low: np.ndarray, high: np.ndarray) -> Chord:
        """The caller pays for 8·UNIT·s·|z| of rounding."""
        parameters = layer.parameters
        (first, first_error), (last, last_error) = self.value(low, *parameters), self.value(high, *parameters)
        slope = np.fmax((last - first) / (high - low), 0.0)  # any slope that is not negative is sound
        left, right = first - slope * low, last - slope * high
        least, most = np.minimum(left, right), np.maximum(left, right)
        error = np.maximum(first_error, last_error)
        for kink in self.kinks(*parameters):
            z = np.minimum(np.maximum(kink, low), high)
            value, value_error = self.value(z, *parameters)
            gap, error = value - slope * z, np.maximum(error, value_error)
            least, most = np.minimum(least, gap), np.maximum(most, gap)
        if self.stationary:
            dip, rise = self.stationary(slope, low, high, first, last, *parameters)
            least, most = np.minimum(least, dip), np.maximum(most, rise)

        peak = np.maximum(-first, last) + error  # F
        if run.unit:
            error = error + self.tolerance(run, peak, *parameters) * (1 + 8 * UNIT)
        values = Range(first - error, last + error)
        if not run.unit:
            values = values.cut(Range(*self.reach(*parameters)))
        # Halving may underflow, but a neuron that is exactly 0 must stay so.
        sigma = (most - least) / 2 + error + 6 * UNIT * peak + SMALL * (peak > 0)
        chord = Chord(slope, (least + most) / 2, sigma, values)
        if layer.passed:
            passing: tuple[Any, ...] = (1.0, 0.0, 0.0, low[:, -layer.passed :], high[:, -layer.passed :])
            for array, kept in zip((*chord[:3], values.low, values.high), passing, strict=True):
                array[:, -layer.passed :] = kept
        return chord


@cache
def _tanh_table() -> np.ndarray:
    with precision():
        return np.array(
            [float(arb(k / STEPS).tanh()) for k in range(-SATURATED * STEPS, SATURATED * STEPS + 1)]
        )


def _tanh(z: np.ndarray) -> Estimate:
    """The hottest function, so it has its own short way: tanh(a + t) = (tanh a + tanh t)/(1 + tanh a·tanh t).

    With |t| ≤ 2⁻⁸, three terms give tanh t within UNIT/50. The table's entry is off by less than 2 UNITs, and two
    sums and the quotient by one each. Saturation costs UNIT/10, and the product less.
    """
    t = z.clip(-SATURATED, SATURATED)
    t *= STEPS
    nearest = np.rint(t)
    t -= nearest  # exact, and in units of 1/STEPS
    square = t * t
    near = square * (2 / 15 / STEPS**5)
    near -= 1 / 3 / STEPS**3
    near *= square
    near += 1 / STEPS
    near *= t
    nearest += SATURATED * STEPS
    far = _tanh_table().take(nearest.astype(np.intp), mode="clip")
    value = far + near
    far *= near
    far += 1
    value /= far
    return value, TANH_ERROR


def _tanh_stationary(s: np.ndarray, low: Any, high: Any, first: Any, last: Any) -> tuple[Any, Any]:
    """tanh z − s·z is odd, and concave for z ≥ 0, where it lies under its tangent at any point."""
    t = np.sqrt(np.maximum(1 - s, 0.0))  # tanh is ±t where its slope is s
    reach = np.minimum(np.maximum(-low, high), SATURATED)  # further out, tanh gains next to nothing
    z = np.fmin(np.arctanh(t), reach)  # a choice
    y, _ = _tanh(z)
    rise = y - s * z + (np.abs(1 - y * y - s) + 2 * TANH_ERROR) * reach + TANH_ERROR
    first, last = first - 2 * TANH_ERROR, last + 2 * TANH_ERROR
    dips, rises = (first <= -t) & (-t <= last), (first <= t) & (t <= last)
    return np.where(dips, -rise, np.inf), np.where(rises, rise, -np.inf)


def _sigmoid(z: np.ndarray) -> Estimate:
    return 0.5 + 0.5 * _tanh(z / 2)[0], TANH_ERROR / 2


def _sigmoid_stationary(s: np.ndarray, low: Any, high: Any, first: Any, last: Any) -> tuple[Any, Any]:
    dip, rise = _tanh_stationary(4 * s, low / 2, high / 2, 2 * first - 1, 2 * last - 1)
    return 0.5 + 0.5 * dip, 0.5 + 0.5 * rise


def _estimate(value: Range) -> Estimate:
    return value.low, (value.high - value.low + 2 * UNIT * value.magnitude()) * (1 + 4 * UNIT) + SMALL


def _dip(value: Range, derivative: Range, s: np.ndarray, z: np.ndarray, within: Range) -> tuple[Any, Any]:
    """A convex f lies over its tangent at z, and f − s·z has no maximum inside."""
    return (value - Range.of(s) * z + (derivative - s) * (within - z)).low, -np.inf


def _elu(z: np.ndarray, alpha: float, gamma: float) -> Range:
    return where(z > 0, Range.of(z), (exp(np.fmin(z, 0.0)) - 1.0) * alpha) * gamma


def _elu_stationary(s: np.ndarray, low: np.ndarray, high: np.ndarray, *rest: Any) -> tuple[Any, Any]:
    _, _, alpha, gamma = rest
    curved = Range(np.fmin(low, 0.0), np.fmin(high, 0.0))
    z = np.fmin(np.fmax(np.log(s / alpha / gamma), curved.low), curved.high)  # a choice
    dip, rise = _dip(_elu(z, alpha, gamma), exp(z) * alpha * gamma, s, z, curved)
    return np.where(low < 0, dip, np.inf), rise


def _softplus(z: np.ndarray) -> Range:
    inner = 1.0 + exp(-np.abs(z))
    return Range(log(inner.low).low, log(inner.high).high) + np.maximum(z, 0.0)


def _softplus_stationary(s: np.ndarray, low: np.ndarray, high: np.ndarray, *_: Any) -> tuple[Any, Any]:
    z = np.fmin(np.fmax(np.log(s / np.maximum(1 - s, 0.0)), low), high)  # a choice
    return _dip(_softplus(z), 1.0 / (1.0 + exp(-z)), s, z, Range(low, high))


def _leaky_relu(z: np.ndarray, alpha: float) -> Estimate:
    value = np.where(z > 0, z, alpha * z)
    return value, 4 * UNIT * np.abs(value) + SMALL


ACTIVATIONS = {
    "identity": Activation(lambda z: (z, 0.0)),
    "relu": Activation(lambda z: (np.maximum(z, 0.0), 0.0), lambda: (0.0, np.inf), lambda: (0.0,)),
    "clip": Activation(lambda z, *ends: (z.clip(*ends), 0.0), lambda *ends: ends, lambda *ends: ends),
    "leaky_relu": Activation(
        _leaky_relu,
        kinks=lambda alpha: (0.0,),
        tolerance=lambda run, peak, alpha: np.maximum(run.unit * peak, run.least * max(alpha, 1)),
    ),
    "tanh": Activation(
        _tanh, lambda: (-1.0, 1.0), tolerance=lambda *_: APPROXIMATION, stationary=_tanh_stationary
    ),
    "sigmoid": Activation(
        _sigmoid, lambda: (0.0, 1.0), tolerance=lambda *_: APPROXIMATION, stationary=_sigmoid_stationary
    ),
    "elu": Activation(
        lambda z, *shape: _estimate(_elu(z, *shape)),
        lambda alpha, gamma: (float((Range.of(-alpha) * gamma).low), np.inf),
        lambda *_: (0.0,),
        lambda run, peak, *_: APPROXIMATION * np.maximum(peak, 1),
        _elu_stationary,
    ),
    "softplus": Activation(
        lambda z: _estimate(_softplus(z)),
        lambda: (0.0, np.inf),
        tolerance=lambda run, peak: APPROXIMATION * np.maximum(peak, 1),
        stationary=_softplus_stationary,
    ),
}
