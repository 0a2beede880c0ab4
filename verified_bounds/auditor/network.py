"""A chain of dense layers, as a real function and as any runtime may round it. docs/networks.md derives the rules."""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import mul
from typing import Any, NamedTuple

from flint import arb, arb_mat

from .archive import Arrays, require, typed, whole
from .forms import ONE, ZERO, Form, flat, settled
from .ranges import EVERYTHING, INF, Range, add_down, add_up, down, meet, middle, minus, size, up

Readout = tuple[int, int | None]  # an output, less another
_NARROW = 16  # layers this narrow repay the costlier rules


class _Floats(NamedTuple):
    unit: arb  # the largest relative error of one rounding
    tiny: arb  # what flushing can lose
    huge: arb  # sums below this cannot overflow
    approximation: float  # of a smooth activation


_FLOATS = {
    "real": _Floats(ZERO, ZERO, arb(INF), 0.0),
    "float32": _Floats(arb(2.0**-24), arb(2.0**-126), arb(2.0**127), 2.0**-20),
    "float64": _Floats(arb(2.0**-53), arb(2.0**-1022), arb(2.0**1023), 2.0**-20),
}


def _gamma(count: int, unit: arb) -> arb:
    return count * unit / (1 - count * unit)


def _about(centre: arb, radius: arb) -> Range:
    return down(centre - radius), up(centre + radius)


def _dot(left: Iterable[arb], right: Sequence[arb]) -> arb:
    return sum(map(mul, left, right), ZERO)


class _Activation(NamedTuple):
    """A function that never falls."""

    at: Callable[[arb], arb]
    kinks: Sequence[float] = ()
    level: Callable[[arb], list[arb]] | None = None  # for a smooth one: where else its slope may be s > 0
    values: Range = EVERYTHING


def _humps(s: arb) -> list[arb]:
    """Where tanh has the slope s."""
    return [sign * (1 / s.sqrt()).acosh() for sign in (-1, 1)] if s < 1 else []


def _activation(name: str, parameters: Sequence[Any]) -> _Activation:
    require(
        all(p is None or (type(p) is float and math.isfinite(p)) for p in parameters), "a layer's parameters"
    )
    match name, parameters:
        case "identity", []:
            return _Activation(lambda z: z)
        case "relu", []:
            return _Activation(ZERO.max, [0.0], values=(0.0, INF))
        case "clip", [low, high] if None in parameters or low < high:
            ends = (-INF if low is None else low, INF if high is None else high)
            return _Activation(lambda z: z.max(ends[0]).min(ends[1]), ends, values=ends)
        case "leaky_relu", [alpha] if alpha > 0:
            return _Activation(lambda z: z.max(0) + z.min(0) * alpha, [0.0])
        case "tanh", []:
            return _Activation(arb.tanh, (), _humps, (-1.0, 1.0))
        case "sigmoid", []:
            return _Activation(
                lambda z: (1 + (z / 2).tanh()) / 2, (), lambda s: [2 * z for z in _humps(4 * s)], (0.0, 1.0)
            )
        case "elu", [alpha, gamma] if min(alpha, gamma) > 0:
            return _Activation(
                lambda z: (z.max(0) + z.min(0).expm1() * alpha) * gamma,
                [0.0],
                lambda s: [(s / alpha / gamma).log()],
                (down(-arb(alpha) * gamma), INF),
            )
        case "softplus", []:
            return _Activation(
                lambda z: z.max(0) + (-abs(z)).exp().log1p(),
                (),
                lambda s: [(s / (1 - s)).log()] * (s < 1),
                (0.0, INF),
            )
    raise ValueError("unknown activation, or wrong parameters")


class _Neuron(NamedTuple):
    """Its value is row·(1, d) ± error, where d is the inputs less their midpoints, and lies in `range`."""

    row: list[arb]
    error: arb
    size: arb
    range: Range
    slope: arb = ONE
    local: arb = ZERO  # the part of the error that arose at this neuron


class _Inputs:
    def __init__(self, given: Sequence[Form], floats: _Floats) -> None:
        middles = [middle(form.range) for form in given]
        rounding = [floats.unit * size(form.range)[1] + floats.tiny for form in given]
        self.radii = [radius + extra for (_, radius), extra in zip(middles, rounding, strict=True)]
        self.errors = [form.error + extra for form, extra in zip(given, rounding, strict=True)]
        self.offsets = [form.centre - centre for form, (centre, _) in zip(given, middles, strict=True)]
        self.symbols = list({symbol: None for form in given for symbol in form.terms})
        entries = [form.terms.get(symbol, ZERO) for form in given for symbol in self.symbols]
        self.terms = arb_mat(len(given), len(self.symbols), entries)
        self.neurons = [
            _Neuron(
                [centre, *(arb(i == j) for j in range(len(given)))],
                ZERO,
                abs(centre) + self.radii[i],
                EVERYTHING,
            )
            for i, (centre, _) in enumerate(middles)
        ]

    def form(self, row: list[arb], error: arb) -> tuple[arb, list[arb], arb]:
        """The centre, terms and error of row·(1, d) ± error, in the inputs' symbols."""
        slopes = row[1:]
        terms = (arb_mat(1, len(slopes), slopes) * self.terms).entries()
        return row[0] + _dot(slopes, self.offsets), terms, error + _dot(map(abs, slopes), self.errors)


class _Layer:
    def __init__(
        self, entry: Any, weights: list[list[float]], biases: list[list[float]], floats: _Floats
    ) -> None:
        self.outputs, self.inputs = whole(len(weights), 1, 2**16), whole(len(weights[0]), 1, 2**16)
        self.name, self.parameters, self.floats = (
            entry["activation"],
            typed(entry["parameters"], list),
            floats,
        )
        self.activation = _activation(self.name, self.parameters)
        self.active = self.outputs - whole(entry["passed"], 0, self.outputs)
        self.folds = whole(entry["folds"], 0, 1000)
        self.weights, self.sizes = arb_mat(weights), arb_mat([list(map(abs, row)) for row in weights])
        own = [[row[k] for row in biases] for k in range(self.outputs)]
        self.bias = [sum(map(arb, terms), ZERO) for terms in own]
        self.bias_size = [sum((abs(arb(term)) for term in terms), ZERO) for terms in own]
        self.nonzero = [
            (sum(map(bool, row)), sum(map(bool, terms))) for row, terms in zip(weights, own, strict=True)
        ]
        self.count = self.inputs + whole(len(biases), 0, 1000) + self.folds
        self.headroom, self.growth = 2**30 if self.folds else 1, 1 / (1 - self.count * floats.unit)
        self.largest = max(abs(weight) for row in weights for weight in row)
        self.stored_error = _gamma(self.folds, arb(2.0**-53))
        self.product_error = _gamma(self.folds + 1, floats.unit)

    def apply(
        self, before: list[_Neuron], inputs: _Inputs, back: Callable[[arb_mat], arb] | None, first: bool
    ) -> list[_Neuron] | None:
        """None if a run might overflow."""
        rows = (self.weights * arb_mat([neuron.row for neuron in before])).tolist()
        sizes = (self.sizes * arb_mat([[neuron.size, neuron.error] for neuron in before])).tolist()
        totals = [total + bias for (total, _), bias in zip(sizes, self.bias_size, strict=True)]
        live = [neuron.size for neuron in before if not neuron.size.is_zero()]
        if not all(sum(terms, ZERO) * self.headroom < self.floats.huge for terms in (live, totals)):
            return None
        flushed = self.floats.tiny * self.headroom * sum(live, self.count * (4 + arb(self.largest)))
        boxed = self._by_ranges(before) if not first and self.inputs <= _NARROW else None
        neurons = []
        for k, (row, total) in enumerate(zip(rows, totals, strict=True)):
            row[0] += self.bias[k]
            local = self.stored_error * total
            error = sizes[k][1] + local
            if back is not None:
                error = error.min(local + back(arb_mat([[self.weights[k, j] for j in range(self.inputs)]])))
            reach = _dot(map(abs, row[1:]), inputs.radii)
            extent = _about(row[0], reach + error)
            if self.activation.level or any(extent[0] < kink < extent[1] for kink in self.activation.kinks):
                centre, terms, rest = inputs.form(row, error)
                extent = meet(extent, _about(centre, sum(map(abs, terms), rest)))
            low, high = meet(extent, boxed[k]) if boxed else extent
            rounding = self._rounding(k, total, max(-low, high), len(live), flushed)
            error, extent = error + rounding, (down(low - rounding), up(high + rounding))
            neuron = _Neuron(row, error, abs(row[0]) + reach + error, extent, ONE, local + rounding)
            neurons.append(self._activate(neuron, reach) if k < self.active else neuron)
        return neurons

    def _rounding(self, k: int, total: arb, largest: float, live: int, flushed: arb) -> arb:
        """What a runtime's products and additions can add to neuron k's sum, in any order."""
        products = self.product_error * total + flushed
        partial = ((total + total.min(largest)) / 2 + products) * self.growth
        if not self.folds and (size := up(partial)) < INF:
            partial = arb(math.ldexp(0.5, math.frexp(size)[1]))  # the power of two below it
        weights, biases = self.nonzero[k]
        return products + self.floats.unit * max(0, min(live, weights) + biases - 1) * partial

    def _by_ranges(self, before: list[_Neuron]) -> list[Range]:
        """The sums in interval arithmetic."""
        middles = [middle(neuron.range) for neuron in before]
        centres = (self.weights * arb_mat([[centre] for centre, _ in middles])).entries()
        slack = [[radius + self.stored_error * (abs(centre) + radius)] for centre, radius in middles]
        radii = [
            r + self.stored_error * b
            for r, b in zip((self.sizes * arb_mat(slack)).entries(), self.bias_size, strict=True)
        ]
        return [_about(c + b, r) for c, b, r in zip(centres, self.bias, radii, strict=True)]

    def _activate(self, neuron: _Neuron, reach: arb) -> _Neuron:
        """Replace f(z) by slope·z + shift ± slack."""
        (low, high), (f, kinks, level, values) = neuron.range, self.activation
        if self.name == "identity" or (self.name == "relu" and low >= 0):
            return neuron
        if self.name == "relu" and high <= 0:
            return _Neuron([ZERO] * len(neuron.row), ZERO, ZERO, (0.0, 0.0), ZERO, ZERO)
        left, right = f(arb(low)), f(arb(high))
        slope = arb(max(float((right - left) / (arb(high) - low)), 0.0) if low < high else 0.0)
        turning = [arb(kink) for kink in kinks] + (level(slope) if level and slope > 0 else [])
        least, most = (
            (left - slope * low).min(right - slope * high),
            (left - slope * low).max(right - slope * high),
        )
        for z in turning:
            if not (z <= low or z >= high):
                gap = f(z) - slope * z
                least, most = least.min(gap), most.max(gap)
        extent = meet((down(left), up(right)), values)
        inexact = self._approximation(size(extent)[1])
        shift, slack = (least + most) / 2, (most - least) / 2 + inexact
        row, error = [slope * entry for entry in neuron.row], slope * neuron.error + slack
        row[0] += shift
        extent = add_down(extent[0], -inexact), add_up(extent[1], inexact)
        return _Neuron(
            row, error, abs(row[0]) + slope * reach + error, extent, slope, slope * neuron.local + slack
        )

    def _approximation(self, largest: float) -> float:
        """How far a runtime's activation may be from the truth."""
        if self.name == "leaky_relu":
            return up((self.floats.unit * largest).max(self.floats.tiny * max(self.parameters[0], 1.0)))
        return up(arb(self.floats.approximation) * max(largest, 1.0)) if self.activation.level else 0.0


class Network:
    def __init__(self, description: Any, arrays: Arrays) -> None:
        self.floats, self.layers = _FLOATS[description["arithmetic"]], list[_Layer]()
        for k, entry in enumerate(description["layers"]):
            weights = arrays.get(f"weights{k}", "float64", None, self.layers[-1].outputs if k else None)
            biases = arrays.get(f"biases{k}", "float64", None, len(weights))
            self.layers.append(_Layer(entry, weights, biases, self.floats))
        whole(len(self.layers), 1, 1000)
        self.inputs, self.outputs = self.layers[0].inputs, self.layers[-1].outputs

    def bound(self, given: Sequence[Form], readouts: Sequence[Readout]) -> list[Form]:
        inputs, passed = _Inputs(given, self.floats), list[list[_Neuron]]()

        def back(weights: arb_mat) -> arb:
            """The error of weights·(the latest layer's values). Paths of opposite sign cancel."""
            total = ZERO
            for index in reversed(range(len(passed))):
                entries = weights.entries()
                total += _dot(map(abs, entries), [neuron.local for neuron in passed[index]])
                if index:
                    sloped = [
                        entry * neuron.slope for entry, neuron in zip(entries, passed[index], strict=True)
                    ]
                    weights = arb_mat([sloped]) * self.layers[index].weights
            return total

        for index, layer in enumerate(self.layers):
            signed = (
                index >= 2
                and layer.name != "identity"
                and (layer is self.layers[-1] or layer.outputs <= _NARROW)
            )
            neurons = layer.apply(
                passed[-1] if passed else inputs.neurons, inputs, back if signed else None, not index
            )
            if neurons is None:
                return [flat(self._unbounded(*readout)) for readout in readouts]
            passed.append(neurons)
        return [self._read(passed[-1], inputs, back, *readout) for readout in readouts]

    def _unbounded(self, i: int, j: int | None) -> Range:
        """Only the real function keeps to its last activation's values."""
        last = self.layers[-1]
        if self.floats.approximation or max(i, j or 0) >= last.active:
            return EVERYTHING
        return last.activation.values if j is None else minus(last.activation.values, last.activation.values)

    def _read(
        self, last: list[_Neuron], inputs: _Inputs, back: Callable[[arb_mat], arb], i: int, j: int | None
    ) -> Form:
        row, error, _, extent, _, _ = last[i]
        if j is not None:
            row = [a - b for a, b in zip(row, last[j].row, strict=True)]
            error, extent = error + last[j].error, minus(extent, last[j].range)
        error = error.min(back(arb_mat([[(k == i) - (k == j) for k in range(len(last))]])))
        radius = _dot(map(abs, row[1:]), inputs.radii) + error
        centre, terms, rest = inputs.form(row, error)
        extent = meet(extent, _about(row[0], radius))
        return settled(extent, centre, dict(zip(inputs.symbols, terms, strict=True)), rest)
