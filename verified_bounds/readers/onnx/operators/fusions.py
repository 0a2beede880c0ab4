"""Operators that a runtime fuses into one, which rounds otherwise or even computes something else.

Most fusions only reorder or fold, which every layer allows for. These are the rest, as onnxruntime makes them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.circuit import Signal, Tensor, is_whole
from verified_bounds.readers.onnx.operators.elementwise import add, formula
from verified_bounds.readers.onnx.operators.layers import DEFAULT_EPSILON, reduced_axes, rows_of
from verified_bounds.readers.onnx.operators.plumbing import Step
from verified_bounds.readers.onnx.operators.runtime import Arithmetic

# A GELU is fused if its constants are within a relative 10⁻⁵ of these, which then replace them.
_GELU_CONSTANTS = (float(np.float32(0.044715)), float(np.float32(math.sqrt(2 / math.pi))))
_GELU_ROUNDINGS = 200
_ERF_SLACK = 4e-5  # in ½x(1 + erf(x/√2)): 2·10⁻⁵ for the ½, and 10⁻⁵ each for the 1 and the √2
_MISFUSED = (
    "onnxruntime mistakes the operators up to it for an ordinary normalisation, and then computes something "
    'else; export one LayerNormalization or RMSNormalization, or set arithmetic = "real" to cover the file as written'
)


@dataclass(frozen=True)
class _Moment:
    """mean(base ** exponent)."""

    mean: Step
    base: Tensor
    exponent: Tensor


class Fusions:
    """Remembers what made each signal, to see where an operator completes a pattern."""

    def __init__(self) -> None:
        self._origins: dict[Any, tuple[str, Step]] = {}
        self._alike: dict[Any, bool] = {}

    def record(self, name: str, step: Step, result: Tensor) -> None:
        """An operator that changes nothing leaves the origin as it was, just as a runtime drops it."""
        if isinstance(result, Signal) and not any(_key(result) == _key(x) for x in step.inputs):
            self._origins.setdefault(_key(result), (name, step))

    def widened(self, name: str, step: Step) -> Step:
        """The step, with operands that also cover what a fused operator would use in their place."""
        if name == "LayerNormalization":
            self._require_last_axis(step)
        if name not in ("Add", "Mul") or len(step.inputs) != 2 or is_whole(step.inputs[0]):
            return step
        widen = self._summand if name == "Add" else self._factor
        x, y = step.inputs
        return step.on(widen(step, x, y), widen(step, y, x))

    def _summand(self, step: Step, x: Tensor, other: Tensor) -> Tensor:
        if (erf := self._made(x, "Erf")) and self._made(erf.inputs[0], "Div"):
            slack = np.array(_ERF_SLACK)
            return formula(
                step.circuit, lambda arithmetic, z: arithmetic.within(z, arithmetic.constant(slack)), x
            )
        return self._variance(step, x, other)

    def _variance(self, step: Step, variance: Tensor, epsilon: Tensor) -> Tensor:
        """A fused layer norm takes the variance as mean(x²) − mean(x)², which cancels."""
        moment = self._moment(variance)
        x = self._centred(moment) if moment and _equals(moment.exponent, 2) else None
        if moment is None or not isinstance(x, Signal):
            return variance
        rows, _ = rows_of(x, reduced_axes(moment.mean), reduces=True)
        size = 0.0 if isinstance(epsilon, Signal) else float(np.abs(epsilon).max())

        def build(arithmetic: Arithmetic, summed: Any, numbers: Any) -> Any:
            return arithmetic.any_variance(summed.reshape(-1, 1), numbers, size)

        return step.circuit.formula(build, variance.shape, variance, rows)

    def _factor(self, step: Step, factor: Tensor, other: Tensor) -> Tensor:
        if isinstance(factor, Signal):
            factor = self._normalised(step, factor)
            if _is_nearly_gelus(other):
                return step.circuit.scale(factor, np.array(1.0), _GELU_ROUNDINGS)
        return factor

    def _normalised(self, step: Step, quotient: Signal) -> Any:
        """A scaled x/√(mean(x²) + ε) is fused for its operators alone, whatever their operands are."""
        for top, bottom in self._quotients(quotient):
            for x, root in ((top, bottom), (bottom, top)):
                for variance, epsilon, place in self._summands(root):
                    moment = self._moment(variance)
                    if moment is None or not self._same(moment.base, x):
                        continue
                    if x is not top or not self._is_ordinary(moment, epsilon):
                        raise InputError(_MISFUSED)
                    if place != 1 or isinstance(epsilon, Signal) or epsilon.dtype != np.float32:
                        return self._with_either_epsilon(step, x, variance, epsilon)
        return quotient

    def _with_either_epsilon(self, step: Step, x: Tensor, variance: Tensor, epsilon: Tensor) -> Any:
        """Older versions read only a float32 constant on the right, and otherwise take their default."""

        def build(arithmetic: Arithmetic, own: Any) -> Any:
            either = arithmetic.between(own, arithmetic.constant(DEFAULT_EPSILON))
            return arithmetic.round(either)

        either = formula(step.circuit, build, epsilon)
        spread = add(step.circuit, self._variance(step, variance, epsilon), either)
        root = formula(step.circuit, lambda arithmetic, v: arithmetic.rounded(Op.SQRT, v), spread)
        return formula(step.circuit, Arithmetic.quotient, x, root)

    def _is_ordinary(self, moment: _Moment, epsilon: Tensor) -> bool:
        one_epsilon = math.prod(epsilon.shape) == 1 or (
            isinstance(epsilon, np.ndarray) and _equals(epsilon, epsilon.flat[0])
        )
        if not (_equals(moment.exponent, 2) and one_epsilon and _keeps_rows(moment.mean)):
            return False
        if difference := self._made(moment.base, "Sub"):
            x, y = difference.inputs
            return self._mean_of(x, y) is None and (
                (mean := self._mean_of(y, x)) is None or _keeps_rows(mean)
            )
        return True

    def _require_last_axis(self, step: Step) -> None:
        """Fused with a sum before it, a layer norm keeps to the last axis if its scale does."""
        x, scale = step.first(2)
        spanned = math.prod(x.shape[step.setting("axis", default=-1) :])
        if self._made(x, "Add") and len(scale.shape) == 1 and spanned != x.shape[-1]:
            raise InputError(
                "onnxruntime would normalise its last axis alone; export it with a scale that spans all its axes"
            )

    def _quotients(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Its numerator and denominator. A runtime turns a·(1/b) into a/b."""
        if division := self._made(x, "Div"):
            yield division.inputs[0], division.inputs[1]
        if product := self._made(x, "Mul"):
            for top, inverse in (product.inputs, product.inputs[::-1]):
                if (division := self._made(inverse, "Div")) and _equals(division.inputs[0], 1):
                    yield top, division.inputs[1]

    def _summands(self, root: Tensor) -> Iterator[tuple[Tensor, Tensor, int]]:
        """a, b and b's place, both ways round, for √(a + b)."""
        if (square_root := self._made(root, "Sqrt")) and (total := self._made(square_root.inputs[0], "Add")):
            yield from ((total.inputs[1 - place], total.inputs[place], place) for place in (1, 0))

    def _moment(self, x: Tensor) -> _Moment | None:
        if mean := self._made(x, "ReduceMean"):
            if power := self._made(mean.inputs[0], "Pow"):
                return _Moment(mean, *power.inputs)
            if (product := self._made(mean.inputs[0], "Mul")) and self._same(*product.inputs):
                return _Moment(mean, product.inputs[0], np.array(2))
        return None

    def _centred(self, moment: _Moment) -> Tensor | None:
        """x, if the moment's base is x − mean(x) or its negative."""
        if difference := self._made(moment.base, "Sub"):
            for x, mean in (difference.inputs, difference.inputs[::-1]):
                if self._mean_of(mean, x) and x.shape == moment.mean.inputs[0].shape:
                    return x
        return None

    def _mean_of(self, mean: Tensor, x: Tensor) -> Step | None:
        step = self._made(mean, "ReduceMean")
        return step if step and self._same(step.inputs[0], x) else None

    def _made(self, x: Tensor, name: str) -> Step | None:
        """The step that gave x, if it was this operator."""
        own, step = self._origins.get(_key(self._uncast(x)), ("", None))
        return step if own == name else None

    def _uncast(self, x: Tensor) -> Tensor:
        while (origin := self._origins.get(_key(x))) and origin[0] == "Cast" and not is_whole(x):
            x = origin[1].inputs[0]
        return x

    def _same(self, x: Any, y: Any) -> bool:
        """Whether both are computed alike, so that a runtime would compute them once."""
        if not (isinstance(x, Signal) and isinstance(y, Signal)):
            return type(x) is type(y) and np.array_equal(x, y)
        pair = _key(self._uncast(x)), _key(self._uncast(y))
        if pair[0] != pair[1] and pair not in self._alike:
            self._alike[pair] = False  # reshaping there and back makes a cycle of origins
            (name, first), (other, second) = (self._origins.get(key, ("", None)) for key in pair)
            self._alike[pair] = bool(
                first
                and second
                and (name, repr(first.attributes), len(first.inputs))
                == (other, repr(second.attributes), len(second.inputs))
                and all(map(self._same, first.inputs, second.inputs))
            )
        return self._alike.get(pair, True)


def _key(x: Tensor | None) -> Any:
    return (x.units.tobytes(), x.shape) if isinstance(x, Signal) else None


def _equals(x: Tensor, value: float) -> bool:
    return isinstance(x, np.ndarray) and bool((x == value).all())


def _keeps_rows(mean: Step) -> bool:
    """Whether each mean is broadcast back over the numbers that it is the mean of."""
    shape, axes = mean.inputs[0].shape, reduced_axes(mean)
    kept = [axis for axis, size in enumerate(shape) if axis not in axes and size > 1]
    return bool(mean.setting("keepdims", default=1)) or min(kept, default=len(shape)) > max(axes, default=0)


def _is_nearly_gelus(x: Tensor) -> bool:
    if isinstance(x, Signal) or x.size != 1 or x.dtype != np.float32:
        return False
    return any(0 < abs(x.item() / constant - 1) < 1.1e-5 for constant in _GELU_CONSTANTS)
