"""ONNX operators that only move numbers about, or make constants."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.circuit import Circuit, Signal, Tensor, check_size


@dataclass(frozen=True)
class Step:
    """One operator, with the values of its inputs. An input that is left out is None."""

    circuit: Circuit
    inputs: list[Any]
    attributes: dict[str, Any]
    opset: int
    outputs: int
    real: bool  # only the real function is wanted

    def first(self, count: int) -> list[Any]:
        return [*self.inputs, *[None] * count][:count]

    def on(self, *inputs: Tensor) -> "Step":
        return replace(self, inputs=list(inputs))

    def setting(self, name: str, position: int | None = None, default: Any = None) -> Any:
        """A constant that is an attribute in some operator sets and an input in others."""
        given = None if position is None else self.first(position + 1)[position]
        if isinstance(given, Signal):
            raise InputError(
                f"its `{name}` is computed, but must be a constant; export it with constants folded"
            )
        return self.attributes.get(name, default) if given is None else given

    def wholes(self, name: str, position: int | None = None, default: Any = ()) -> list[int]:
        return [int(value) for value in np.ravel(self.setting(name, position, default))]


Operator = Callable[[Step], Tensor | list[Tensor]]


def moved(tensor: Tensor, move: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(tensor, Signal):
        return replace(tensor, units=np.asarray(move(tensor.units)))
    return np.asarray(move(tensor))


def broadcast(tensor: Tensor, shape: tuple[int, ...]) -> Any:
    check_size(shape)
    return moved(tensor, lambda array: np.broadcast_to(array, shape))


def _moves(move: Callable[[Step, np.ndarray], Any]) -> Operator:
    return lambda step: moved(step.inputs[0], lambda array: move(step, array))


def _constant(step: Step) -> np.ndarray:
    ((name, value),) = step.attributes.items()
    return np.asarray(value, dtype=np.float32 if name.startswith("value_float") else None)


def _constant_of_shape(step: Step) -> np.ndarray:
    value = step.setting("value", default=np.zeros(1, np.float32))
    return broadcast(value.reshape(()), tuple(step.wholes("shape", 0)))


def _range(step: Step) -> np.ndarray:
    if any(isinstance(end, Signal) or end.dtype.kind != "i" for end in step.inputs):
        raise InputError("only ranges of whole constants are supported; export it with constants folded")
    ends = [int(end) for end in step.inputs]
    check_size((len(range(*ends)),))
    return np.arange(*ends)


def _reshape(step: Step, array: np.ndarray) -> np.ndarray:
    copies = not step.setting("allowzero")
    return array.reshape(
        [array.shape[k] if copies and not n else n for k, n in enumerate(step.wholes("shape", 1))]
    )


def _slice(step: Step, array: np.ndarray) -> np.ndarray:
    starts, ends = step.wholes("starts", 1), step.wholes("ends", 2)
    axes, strides = step.wholes("axes", 3, range(len(starts))), step.wholes("steps", 4, [1] * len(starts))
    cuts = [slice(None)] * array.ndim
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        cuts[axis] = slice(max(start, -array.shape[axis]), end, stride)
    return array[tuple(cuts)]


def _split(step: Step) -> list[Tensor]:
    x, axis = step.inputs[0], step.setting("axis", default=0)
    sizes = step.wholes("split", 1) or [math.ceil(x.shape[axis] / step.outputs)] * step.outputs
    edges = np.cumsum(sizes)[:-1]
    return [moved(x, lambda array, k=k: np.split(array, edges, axis)[k]) for k in range(len(sizes))]  # type: ignore[misc]


def _concat(step: Step) -> Tensor:
    axis = step.setting("axis")
    check_size((sum(math.prod(part.shape) for part in step.inputs),))
    if any(isinstance(part, Signal) for part in step.inputs):
        parts = [step.circuit.signal(part) for part in step.inputs]
        return Signal(np.concatenate([part.units for part in parts], axis), all(part.whole for part in parts))
    return np.concatenate(step.inputs, axis)


def _tile(step: Step, array: np.ndarray) -> np.ndarray:
    repeats = step.wholes("repeats", 1)
    check_size((array.size, *repeats))
    return np.tile(array, repeats)


def _expand(step: Step) -> Tensor:
    x = step.inputs[0]
    return broadcast(x, np.broadcast_shapes(x.shape, tuple(step.wholes("shape", 1))))


def _dropout(step: Step) -> Tensor:
    if step.setting("training_mode", 2):
        raise InputError("it is in training mode, so it is random; export the network in evaluation mode")
    return step.inputs[0]


def _shape(step: Step) -> np.ndarray:
    return np.array(step.inputs[0].shape[step.setting("start") : step.setting("end")], dtype=np.int64)


PLUMBING: dict[str, Operator] = {
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "Expand": _expand,
    "Flatten": _moves(lambda step, a: a.reshape(math.prod(a.shape[: step.setting("axis", default=1)]), -1)),
    "Identity": lambda step: step.inputs[0],
    "Range": _range,
    "Reshape": _moves(_reshape),
    "Shape": _shape,
    "Size": lambda step: np.array(math.prod(step.inputs[0].shape)),
    "Slice": _moves(_slice),
    "Split": _split,
    "Squeeze": _moves(lambda step, a: a.squeeze(tuple(step.wholes("axes", 1)) or None)),
    "Tile": _moves(_tile),
    "Transpose": _moves(lambda step, a: a.transpose(step.wholes("perm") or None)),
    "Unsqueeze": _moves(lambda step, a: np.expand_dims(a, step.wholes("axes", 1))),
}
