"""ONNX operators that combine the numbers along an axis: products, normalisation, reductions, choices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.language import builders
from verified_bounds.readers.onnx.circuit import (
    Circuit,
    Signal,
    Tensor,
    check_size,
    finite,
    identity,
    is_whole,
)
from verified_bounds.readers.onnx.operators.elementwise import add, multiply, negate
from verified_bounds.readers.onnx.operators.plumbing import Operator, Step, moved
from verified_bounds.readers.onnx.operators.runtime import MOST_NODES, Arithmetic

DEFAULT_EPSILON = float(np.float32(1e-5))


def _product(circuit: Circuit, a: Tensor, b: Tensor) -> Tensor:
    """NumPy's matmul."""
    inner = b.shape[-2 if len(b.shape) > 1 else 0]
    if a.shape[-1] != inner:
        raise InputError(
            f"it multiplies shapes {list(a.shape)} and {list(b.shape)}; check the number of `inputs`"
        )
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    if isinstance(a, Signal) and not isinstance(b, Signal) and b.ndim <= 2:
        return _for_each_row(circuit, a, b.reshape(inner, -1).T, shape)
    if isinstance(b, Signal) and not isinstance(a, Signal) and a.ndim <= 2:
        if len(b.shape) == 1 or a.ndim == 1:
            return _for_each_row(
                circuit, b if len(b.shape) == 1 else _swapped(b), a.reshape(-1, inner), shape
            )
        return _swapped(_for_each_row(circuit, _swapped(b), a, (*shape[:-2], shape[-1], shape[-2])))

    def build(arithmetic: Arithmetic, left: Any, right: Any) -> Any:
        check_size((*shape, inner), MOST_NODES)
        left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
        terms = arithmetic.rounded(Op.MUL, left[..., None, :], right.swapaxes(-1, -2)[..., None, :, :])
        return arithmetic.total(terms)

    return circuit.formula(build, shape, a, b)


def _swapped(x: Tensor) -> Any:
    return moved(x, lambda array: array.swapaxes(-1, -2))


def _for_each_row(circuit: Circuit, x: Signal, weights: np.ndarray, shape: tuple[int, ...]) -> Signal:
    rows = math.prod(x.shape[:-1])
    check_size((rows * weights.shape[0], rows * weights.shape[1]))
    return circuit.linear(
        x, finite(weights if rows == 1 else np.kron(identity(rows), finite(weights))), shape
    )


def _gemm(step: Step) -> Tensor:
    a, b, offsets = step.first(3)
    a = moved(a, np.atleast_2d)
    a, b = (_swapped(x) if step.setting(flag) else x for x, flag in ((a, "transA"), (b, "transB")))
    circuit = step.circuit
    (alpha, beta) = (np.array(step.setting(name, default=1.0)) for name in ("alpha", "beta"))
    result = multiply(circuit, _product(circuit, a, b), alpha)
    if offsets is None or beta == 0:
        return result
    if beta != 1 and isinstance(result, Signal) and not isinstance(offsets, Signal):
        return circuit.shift(result, finite(offsets) * beta, roundings=1)
    return add(circuit, result, multiply(circuit, offsets, beta))


def _convolve(step: Step) -> Tensor:
    """Written out as the dense layer that it is."""
    x, kernels = step.circuit.signal(step.inputs[0]), finite(step.setting("weights", 1))
    places = _windows(step, np.arange(x.units.size).reshape(x.shape), kernels.shape[2:])
    groups, extent = step.setting("group", default=1), places.shape[2 : kernels.ndim]
    shape = (x.shape[0], len(kernels), *extent)
    check_size((math.prod(shape), x.units.size + 1))
    # By sample, group, place and tap. The padding reads one column more, which is then dropped.
    taps = np.moveaxis(places.reshape(x.shape[0], groups, kernels.shape[1], math.prod(extent), -1), 2, 3)
    columns = taps.reshape(x.shape[0], groups, 1, math.prod(extent), -1)
    rows = np.arange(math.prod(shape)).reshape(x.shape[0], groups, -1, math.prod(extent), 1)
    weights = np.zeros((rows.size, x.units.size + 1))
    weights[rows, columns] = kernels.reshape(groups, len(kernels) // groups, 1, -1)
    result = step.circuit.linear(x, weights[:, :-1], shape)
    return step.circuit.shift(result, _by_channel(step.setting("bias", 2, np.zeros(1)), result))


def _windows(step: Step, places: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """For each place of the result, the places that it reads, or −1 in the padding."""
    rank = len(window)
    strides, dilations = (step.wholes(name, default=[1] * rank) for name in ("strides", "dilations"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    pads = step.wholes("pads", default=[0] * 2 * rank)
    if (style := step.setting("auto_pad", default=b"NOTSET")).startswith(b"SAME"):
        sizes = zip(places.shape[2:], strides, spans, strict=True)
        totals = [max((size - 1) // stride * stride + span - size, 0) for size, stride, span in sizes]
        small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
        pads = small + large if style == b"SAME_UPPER" else large + small
    check_size([*places.shape[:2], *(places.shape[2 + k] + pads[k] + pads[rank + k] for k in range(rank))])
    wide = np.pad(places, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=-1)
    views = np.lib.stride_tricks.sliding_window_view(wide, spans, axis=tuple(range(2, 2 + rank)))
    return views[:, :, *(slice(None, None, every) for every in (*strides, *dilations))]


def _by_channel(values: np.ndarray, x: Tensor) -> np.ndarray:
    return finite(values).reshape(-1, *[1] * (len(x.shape) - 2))


def _batch_normalise(step: Step) -> Tensor:
    if step.setting("training_mode") or step.outputs > 1:
        raise InputError("it is in training mode; export the network in evaluation mode")
    circuit, x = step.circuit, step.circuit.signal(step.inputs[0])
    names = ("scale", "bias", "mean", "variance")
    scale, bias, mean, variance = (_by_channel(step.setting(name, k), x) for k, name in enumerate(names, 1))
    spread = variance + _epsilon(step)
    if (variance < 0).any() or not (spread > 2.0**-100).all():
        raise InputError("a variance is negative, or zero with no epsilon; export the network again")
    return circuit.shift(circuit.scale(circuit.shift(x, -mean), scale / np.sqrt(spread), roundings=5), bias)


def _epsilon(step: Step) -> float:
    return step.setting("epsilon", default=DEFAULT_EPSILON)


def _across(step: Step, axes: list[int], build: Callable[..., Any], reduces: bool = False) -> Signal:
    """A formula on rows that each hold all the numbers along these axes."""
    x = step.circuit.signal(step.inputs[0])
    rows, restore = rows_of(x, axes, reduces)
    return restore(step.circuit.formula(build, (len(rows.units), 1) if reduces else rows.shape, rows))


def rows_of(x: Signal, axes: list[int], reduces: bool) -> tuple[Signal, Callable[[Signal], Signal]]:
    ends = range(-len(axes), 0)
    turned = np.moveaxis(x.units, axes, ends)
    kept = turned.shape[: turned.ndim - len(axes)]
    shape = (*kept, *[1] * len(axes)) if reduces else turned.shape
    rows = Signal(turned.reshape(math.prod(kept), -1))
    return rows, lambda result: Signal(np.moveaxis(result.units.reshape(shape), ends, axes))


def _trailing(step: Step, default: int) -> list[int]:
    return list(range(len(step.inputs[0].shape)))[step.setting("axis", default=default) :]


def _softmax(step: Step, build: Callable[..., Any]) -> Tensor:
    axes = [step.setting("axis", default=-1)] if step.opset >= 13 else _trailing(step, 1)
    return _noted(step, axes, build.__name__, _across(step, axes, build))


def _log_sum_exp(step: Step, axes: list[int]) -> Signal:
    return _noted(step, axes, "logsumexp", _across(step, axes, Arithmetic.log_sum_exp, reduces=True))


def _noted(step: Step, axes: list[int], function: str, result: Signal) -> Signal:
    x = step.inputs[0]
    if isinstance(x, Signal) and axes in ([-1], [len(x.shape) - 1]):
        step.circuit.note(result, function, x)
    return result


def _layer_normalise(step: Step, centred: bool) -> Tensor:
    build = partial(Arithmetic.normalised, epsilon=_epsilon(step), centred=centred)
    _, scale, bias = step.first(3)
    result = multiply(step.circuit, _across(step, _trailing(step, -1), build), scale)
    return result if bias is None else add(step.circuit, result, bias)


def reduced_axes(step: Step) -> list[int]:
    every = list(range(len(step.inputs[0].shape)))
    return [every[axis] for axis in step.wholes("axes", 1)] or every


def _reduction(on_wholes: Callable[..., Any] | None, reduce: Callable[[Step, list[int]], Signal]) -> Operator:
    def operator(step: Step) -> Tensor:
        x, axes = step.inputs[0], step.wholes("axes", 1)
        if not axes and step.setting("noop_with_empty_axes"):
            if on_wholes is None:  # those that do more than reduce: a runtime still squares, for one
                raise InputError("it reduces over no axis; export it with `axes`, or as Mul or Abs")
            return x
        axes = reduced_axes(step)
        if not is_whole(x):
            result = reduce(step, axes)
        elif isinstance(x, Signal) or on_wholes is None:
            raise InputError("it reduces whole numbers; cast them to floats first")
        else:
            result = on_wholes(x, axis=tuple(axes), keepdims=True).astype(x.dtype)
        return (
            result if step.setting("keepdims", default=1) else moved(result, lambda a: a.squeeze(tuple(axes)))
        )

    return operator


def _total(step: Step, axes: list[int], mean: bool) -> Signal:
    rows, restore = rows_of(step.circuit.signal(step.inputs[0]), axes, reduces=True)
    count = rows.shape[1]
    total = _for_each_row(step.circuit, rows, np.ones((1, count)), rows.shape[:1])
    return restore(step.circuit.scale(total, np.array(1 / count), roundings=1) if mean else total)


def _formula_reduction(build: Callable[..., Any]) -> Callable[[Step, list[int]], Signal]:
    return lambda step, axes: _across(step, axes, build, reduces=True)


def _sum_of_squares(arithmetic: Arithmetic, x: Any) -> Any:
    return arithmetic.exact(
        Op.MAX, arithmetic.total(arithmetic.rounded(Op.MUL, x, x)), arithmetic.constant(0)
    )


def _length(arithmetic: Arithmetic, x: Any) -> Any:
    return arithmetic.rounded(Op.SQRT, _sum_of_squares(arithmetic, x))


def _count_elements(step: Step, axes: list[int]) -> Signal:
    raise InputError("it is supported on shapes only; export the network without it")


def _choose(step: Step, choose: Callable[..., int], blurred: bool = False) -> Tensor:
    axis, last = step.setting("axis", default=0), step.setting("select_last_index")

    def position(graph: Any, items: list[int]) -> int:
        if last:
            return graph.add(Op.SUB, graph.constant(len(items) - 1), choose(graph, items[::-1]))
        return choose(graph, items)

    def build(arithmetic: Arithmetic, x: Any) -> Any:
        return arithmetic.along(position, arithmetic.ranked(x) if blurred else x)

    units = _across(step, [axis], build, reduces=True).units
    return Signal(units if step.setting("keepdims", default=1) else units.squeeze(axis), whole=True)


def _argmax(step: Step) -> Tensor:
    """A softmax keeps the order, so the logits are compared."""
    x = logits = step.inputs[0]
    if step.setting("axis", default=0) in (-1, len(x.shape) - 1):
        for function in ("softmax", "log_softmax"):
            logits = step.circuit.argument(logits, function) or logits
    return _choose(step.on(logits), builders.argmax, blurred=logits is not x)


def _gather(step: Step, axis: int) -> Tensor:
    table, positions = step.inputs
    axis %= len(table.shape)
    shape = (*table.shape[:axis], *positions.shape, *table.shape[axis + 1 :])
    check_size(shape)
    if not isinstance(positions, Signal):
        return moved(table, lambda array: np.take(array, positions, axis))

    def build(arithmetic: Arithmetic, entries: Any, chosen: Any) -> Any:
        lists = np.moveaxis(entries, axis, -1).reshape(-1, entries.shape[axis]).tolist()
        which = np.arange(len(lists)).reshape(math.prod(entries.shape[:axis]), 1, -1)
        pick = lambda graph, k, at: builders.index(graph, lists[k], at, whole=True)  # noqa: E731
        return arithmetic.each(pick, which, chosen.reshape(-1, 1))

    return Signal(step.circuit.formula(build, shape, table, positions).units, is_whole(table))


def _scale_features(step: Step) -> Tensor:
    offset, scale = (
        np.array(step.setting(name, default=value)) for name, value in (("offset", 0.0), ("scale", 1.0))
    )
    return multiply(step.circuit, add(step.circuit, step.inputs[0], negate(step.circuit, offset)), scale)


def _regress(step: Step) -> Tensor:
    if step.setting("post_transform", default=b"NONE") != b"NONE":
        raise InputError("its `post_transform` is not supported; export the regressor without it")
    weights = np.reshape(step.setting("coefficients"), (step.setting("targets", default=1), -1))
    intercepts = np.array(step.setting("intercepts", default=0.0))
    return add(step.circuit, _product(step.circuit, step.inputs[0], weights.T), intercepts)


LAYERS: dict[str, Operator] = {
    "ArgMax": _argmax,
    "ArgMin": partial(_choose, choose=builders.argmin),
    "BatchNormalization": _batch_normalise,
    "Conv": _convolve,
    "Gather": lambda step: _gather(step, step.setting("axis", default=0)),
    "Gemm": _gemm,
    "LayerNormalization": partial(_layer_normalise, centred=True),
    "LogSoftmax": partial(_softmax, build=Arithmetic.log_softmax),
    "MatMul": lambda step: _product(step.circuit, *step.inputs),
    "RMSNormalization": partial(_layer_normalise, centred=False),
    "ReduceL2": _reduction(None, _formula_reduction(_length)),
    "ReduceLogSumExp": _reduction(None, _log_sum_exp),
    "ReduceMax": _reduction(
        np.max, _formula_reduction(lambda arithmetic, x: arithmetic.along(builders.maximum, x))
    ),
    "ReduceMean": _reduction(np.mean, partial(_total, mean=True)),
    "ReduceMin": _reduction(
        np.min, _formula_reduction(lambda arithmetic, x: arithmetic.along(builders.minimum, x))
    ),
    "ReduceProd": _reduction(np.prod, _count_elements),
    "ReduceSum": _reduction(np.sum, partial(_total, mean=False)),
    "ReduceSumSquare": _reduction(None, _formula_reduction(_sum_of_squares)),
    "Softmax": partial(_softmax, build=Arithmetic.softmax),
    "ai.onnx.ml.ArrayFeatureExtractor": lambda step: _gather(
        step.on(step.inputs[0], moved(step.inputs[1], np.ravel)), -1
    ),
    "ai.onnx.ml.LinearRegressor": _regress,
    "ai.onnx.ml.Scaler": _scale_features,
}
