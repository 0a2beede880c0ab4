"""Operator set 6, restated in the terms of set 7, which took NumPy's broadcasting and dropped `is_test`."""

import math
from collections.abc import Callable

import onnx

from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.circuit import Tensor
from verified_bounds.readers.onnx.operators.plumbing import Step, moved

OLDEST_OPSET = 6
_BINARY = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub")
_REMEDY = "export it with opset 7 or later"


def modernised(name: str, step: Step) -> Step:
    """The step, with operands on which the later rules give what the file's own operator set means."""
    if step.opset > OLDEST_OPSET:
        if name in _BINARY and "axis" in step.attributes:
            raise InputError(f"it has an `axis`, which operator set {step.opset} lacks; export it again")
        return step
    if not name.startswith("ai.onnx.ml."):  # which has its own versions
        _require_defined(name, step)
    return _RULES[name](step) if name in _RULES else step


def _require_defined(name: str, step: Step) -> None:
    if not onnx.defs.has(name, OLDEST_OPSET):
        raise InputError("operator set 6 has no such operator; export it with a later opset")
    schema = onnx.defs.get_schema(name, OLDEST_OPSET)
    if unknown := step.attributes.keys() - schema.attributes.keys():
        raise InputError(f"in operator set 6 it has no attribute `{min(unknown)}`; export it again")
    if len(step.inputs) > schema.max_input:
        raise InputError("it has more inputs than operator set 6 allows; export it again")


def _fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether NumPy broadcasts the shape to the target."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def _reshaped(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return moved(x, lambda array: array.reshape(shape))


def _stretched(step: Step, y: Tensor, target: tuple[int, ...]) -> Tensor:
    """y, with its axes matched to the target's from `axis` on, or else to the last ones."""
    shapes = f"shape {list(y.shape)} to {list(target)}"
    if not step.setting("broadcast"):
        if y.shape != target:
            raise InputError(f"operator set 6 needs `broadcast` = 1 to match {shapes}; {_REMEDY}")
        return y
    spare = len(target) - len(y.shape)
    axis = spare if math.prod(y.shape) == 1 else step.setting("axis", default=spare)
    # A negative axis is not defined, and could count from the end or stand for the default.
    if not (0 <= axis <= spare and _fits(y.shape, target[: axis + len(y.shape)])):
        place = f" at axis {step.setting('axis')}" if "axis" in step.attributes else ""
        raise InputError(f"operator set 6 does not broadcast {shapes}{place}; {_REMEDY}")
    return _reshaped(y, (*y.shape, *[1] * (spare - axis)))


def _binary(step: Step) -> Step:
    x, y = step.inputs
    return step.on(x, _stretched(step, y, x.shape))


def _same_shapes(step: Step) -> Step:
    if len({x.shape for x in step.inputs}) > 1:
        raise InputError(f"operator set 6 needs its inputs to have one shape; {_REMEDY}")
    return step


def _gemm(step: Step) -> Step:
    a, b, offsets = step.first(3)
    # Some exports give an image of one row, [1, 1, 1, n], for the matrix [1, n].
    if math.prod(a.shape[:-1]) == 1 and not step.setting("transA"):
        a = _reshaped(a, (1, a.shape[-1]))
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise InputError(
            f"it needs matrices, not shapes {list(a.shape)} and {list(b.shape)}; export it with a Flatten"
        )
    shape = a.shape[1 if step.setting("transA") else 0], b.shape[0 if step.setting("transB") else 1]
    return step.on(a, b) if offsets is None else step.on(a, b, _stretched(step, offsets, shape))


def _prelu(step: Step) -> Step:
    """A list of slopes is for the channels, on axis 1. Later sets match it to the last axis."""
    x, slope = step.inputs
    count, rank = math.prod(slope.shape), len(x.shape)
    if count == 1:
        return step.on(x, _reshaped(slope, ()))
    if slope.shape == x.shape:
        return step
    channels = (count, *[1] * (rank - 2))
    spelled = slope.shape in (channels, (1, *channels))
    # onnx's converter leaves the list as it is, so one that also fits the last axis has two readings.
    listed = slope.shape == (count,) and not _fits(slope.shape, x.shape)
    if x.shape[1:2] != (count,) or not (spelled or listed):
        raise InputError(
            f"operator set 6 leaves open how slopes of shape {list(slope.shape)} apply to {list(x.shape)}; "
            f"{_REMEDY}"
        )
    return step.on(x, _reshaped(slope, channels))


def _in_test_mode(step: Step) -> Step:
    if not step.setting("is_test"):
        raise InputError("without `is_test` = 1 it is in training mode; export it in evaluation mode")
    return step


def _batch_normalisation(step: Step) -> Step:
    if not step.setting("spatial", default=1) and math.prod(step.inputs[0].shape[2:]) > 1:
        raise InputError("its `spatial` = 0 is not supported; export it with opset 9 or later")
    return _in_test_mode(step)


_RULES: dict[str, Callable[[Step], Step]] = {
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(("Max", "Min", "Sum"), _same_shapes),
    "BatchNormalization": _batch_normalisation,
    "Dropout": _in_test_mode,
    "Gemm": _gemm,
    "PRelu": _prelu,
}
