"""ONNX operators that act on each number alone: arithmetic, activations, comparisons and casts."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.language import builders
from verified_bounds.model.network import DEEPEST_ELU, is_parameter
from verified_bounds.readers.onnx.circuit import Circuit, Signal, Tensor, is_whole
from verified_bounds.readers.onnx.operators.integers import truncate
from verified_bounds.readers.onnx.operators.plumbing import Operator, Step, broadcast
from verified_bounds.readers.onnx.operators.runtime import Arithmetic
from verified_bounds.readers.onnx.proto import FLOAT_NAMES

_SELU = {"alpha": float(np.float32(1.6732632423543772)), "gamma": float(np.float32(1.0507009873554805))}


def formula(circuit: Circuit, build: Callable[..., Any], *operands: Tensor, whole: bool = False) -> Signal:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    return Signal(circuit.formula(build, shape, *operands).units, whole)


def _aligned(x: Tensor, y: Tensor) -> tuple[Any, Any]:
    """Both in their common shape, and a signal first."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    x, y = broadcast(x, shape), broadcast(y, shape)
    return (x, y) if isinstance(x, Signal) else (y, x)


def add(circuit: Circuit, x: Tensor, y: Tensor) -> Tensor:
    x, y = _aligned(x, y)
    if not isinstance(x, Signal):
        return _fold_exactly(circuit, Op.ADD, x, y)
    return circuit.sum(x, y) if isinstance(y, Signal) else circuit.shift(x, y)


def multiply(circuit: Circuit, x: Tensor, y: Tensor) -> Tensor:
    x, y = _aligned(x, y)
    if not isinstance(x, Signal):
        return _fold_exactly(circuit, Op.MUL, x, y)
    if isinstance(y, Signal):
        return formula(circuit, lambda arithmetic, a, b: arithmetic.rounded(Op.MUL, a, b), x, y)
    return circuit.scale(x, y)


def _fold_exactly(circuit: Circuit, op: Op, x: np.ndarray, y: np.ndarray) -> Tensor:
    """Two float constants stay a constant only if nothing can round."""
    neutral, combine = (0, np.add) if op is Op.ADD else (1, np.multiply)
    if ((x == neutral) | (y == neutral) | (x == 0) | (y == 0)).all():
        return np.asarray(combine(x, y))
    return formula(circuit, lambda arithmetic, a, b: arithmetic.rounded(op, a, b), x, y)


def negate(circuit: Circuit, x: Tensor) -> Tensor:
    return circuit.scale(x, np.array(-1.0)) if isinstance(x, Signal) else np.asarray(-x)


def _divide(circuit: Circuit, x: Tensor, y: Tensor) -> Tensor:
    if isinstance(x, Signal) and not isinstance(y, Signal):
        if not y.all():
            raise InputError("it divides by zero; export a network whose divisors are not zero")
        if ((np.abs(y) > 2.0**-100) & (np.abs(y) < 2.0**100)).all():
            x, y = _aligned(x, y)
            return circuit.scale(x, 1 / y.astype(np.float64), roundings=1)
    return formula(circuit, Arithmetic.quotient, x, y)


def _power(circuit: Circuit, x: Tensor, y: Tensor) -> Tensor:
    def build(arithmetic: Arithmetic, base: Any, exponent: Any) -> Any:
        exact = arithmetic.each(builders.power, base, exponent)
        return (
            arithmetic.round(exact)
            if isinstance(y, np.ndarray) and (y == 2).all()
            else arithmetic.smooth(exact)
        )

    return formula(circuit, build, x, y)


def _arithmetic(
    on_floats: Callable[..., Tensor], on_wholes: Callable[..., Any], on_nodes: Callable[..., int]
) -> Operator:
    """Whole numbers, such as shapes and chosen actions, do not round."""

    def combine(circuit: Circuit, x: Tensor, y: Tensor) -> Tensor:
        if not is_whole(x):
            return on_floats(circuit, x, y)
        if isinstance(x, Signal) or isinstance(y, Signal):
            return formula(
                circuit, lambda arithmetic, *nodes: arithmetic.each(on_nodes, *nodes), x, y, whole=True
            )
        return np.asarray(
            on_wholes(*np.broadcast_arrays(x, broadcast(y, np.broadcast_shapes(x.shape, y.shape))))
        )

    return lambda step: reduce(lambda x, y: combine(step.circuit, x, y), step.inputs)


def _node(op: Op) -> Callable[..., int]:
    return lambda graph, *nodes: graph.add(op, *nodes)


def _exact(
    on_constants: Callable[..., Any], on_nodes: Callable[..., int], whole: bool | None = None
) -> Operator:
    """An operation that never rounds. Unless `whole` says otherwise, its type is that of its last input."""

    def operator(step: Step) -> Tensor:
        shape = np.broadcast_shapes(*(x.shape for x in step.inputs))
        if not any(isinstance(x, Signal) for x in step.inputs):
            return np.asarray(on_constants(*(broadcast(x, shape) for x in step.inputs)))
        build = lambda arithmetic, *nodes: arithmetic.each(on_nodes, *nodes)  # noqa: E731
        return formula(step.circuit, build, *step.inputs, whole=whole or is_whole(step.inputs[-1]))

    return operator


def _smooth(op: Op) -> Operator:
    return lambda step: formula(
        step.circuit, lambda arithmetic, x: arithmetic.smooth(arithmetic.exact(op, x)), step.inputs[0]
    )


def _activation(name: str) -> Operator:
    return lambda step: step.circuit.activate(step.circuit.signal(step.inputs[0]), name)


def _elu(step: Step, alpha: float, gamma: float) -> Tensor:
    """A runtime's error in eᶻ is multiplied by αγ. So a deep ELU is a shallow one, scaled with its error."""
    alpha, gamma = step.setting("alpha", default=alpha), step.setting("gamma", default=gamma)
    if not all(p > 0 and is_parameter(p) for p in (alpha, gamma)):
        raise InputError(f"its alpha and gamma must be positive, not {[alpha, gamma]}")
    scale = 1.0 if step.real or alpha * gamma <= DEEPEST_ELU else 2.0 ** math.frexp(alpha * gamma)[1]
    shallow = step.circuit.activate(step.circuit.signal(step.inputs[0]), "elu", alpha, gamma / scale)
    return step.circuit.scale(shallow, np.array(scale))


def _leaky(circuit: Circuit, x: Tensor, slopes: np.ndarray) -> Tensor:
    slope, signal = float(slopes.flat[0]), circuit.signal(x)
    if (slopes == slope).all() and slope >= 0 and is_parameter(slope):
        return circuit.activate(signal, "leaky_relu", slope) if slope else circuit.activate(signal, "relu")
    below = circuit.activate(signal, "clip", -math.inf, 0.0)
    return add(circuit, circuit.activate(signal, "relu"), multiply(circuit, below, slopes))


def _limit(circuit: Circuit, x: Tensor, limit: Tensor, op: Op) -> Tensor:
    """min or max."""
    x, limit = _aligned(x, limit)
    if not isinstance(x, Signal):
        return np.asarray((np.maximum if op is Op.MAX else np.minimum)(x, limit))
    if (level := _level(limit)) is None:
        return formula(circuit, lambda arithmetic, a, b: arithmetic.exact(op, a, b), x, limit)
    return circuit.clip(x, *((level, math.inf) if op is Op.MAX else (-math.inf, level)))


def _level(limit: Tensor) -> float | None:
    """The one value of a constant, if an activation can clip there."""
    if isinstance(limit, Signal) or (limit != limit.flat[0]).any():
        return None
    level = float(limit.flat[0])
    return level if math.isinf(level) or is_parameter(level) else None


_maximum = _arithmetic(lambda circuit, x, y: _limit(circuit, x, y, Op.MAX), np.maximum, _node(Op.MAX))
_minimum = _arithmetic(lambda circuit, x, y: _limit(circuit, x, y, Op.MIN), np.minimum, _node(Op.MIN))


def _clip(step: Step) -> Tensor:
    x, *limits = step.first(3)
    for limit, name, operator in zip(limits, ("min", "max"), (_maximum, _minimum), strict=True):
        if limit is None and name in step.attributes:
            limit = np.array(step.attributes[name])
        if limit is not None:
            x = operator(step.on(x, limit))
    return x


def _hard_sigmoid(circuit: Circuit, x: Tensor, slope: float, offset: float, roundings: int = 0) -> Tensor:
    line = circuit.shift(circuit.scale(circuit.signal(x), np.array(slope), roundings), np.array(offset))
    return circuit.clip(line, 0.0, 1.0)


def _gelu(step: Step) -> Tensor:
    form = step.setting("approximate", default=b"none")
    if form not in (b"none", b"tanh"):
        raise InputError('its `approximate` must be "none" or "tanh"')

    def build(arithmetic: Arithmetic, x: Any) -> Any:
        graph, exact = arithmetic.graph, arithmetic.exact
        if form == b"tanh":
            cubic = exact(Op.MUL, exact(Op.POWI, x, graph.constant(3)), graph.constant(Fraction("0.044715")))
            factor = graph.add(Op.SQRT, graph.add(Op.DIV, graph.constant(8), graph.add(Op.PI)))
            gate = exact(Op.SIGMOID, exact(Op.MUL, exact(Op.ADD, x, cubic), factor))
        else:
            erf = exact(Op.ERF, exact(Op.MUL, x, graph.add(Op.SQRT, graph.constant(0.5))))
            gate = arithmetic.affine(erf, Fraction(1, 2), Fraction(1, 2))
        return arithmetic.rounded(Op.MUL, x, arithmetic.smooth(gate), roundings=3)

    return formula(step.circuit, build, step.inputs[0])


def cast(circuit: Circuit, x: Tensor, kind: int) -> Tensor:
    if not isinstance(x, Signal):
        with np.errstate(over="ignore", invalid="ignore"):
            return x.astype(helper.tensor_dtype_to_np_dtype(kind))
    if kind == TensorProto.STRING:
        raise InputError("it makes text; choose an output that is a number")
    if kind in FLOAT_NAMES:
        return formula(circuit, Arithmetic.small_whole, x) if x.whole else x
    if kind not in (TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64):
        raise InputError(
            f"it casts to {TensorProto.DataType.Name(kind)}; export the network without quantisation"
        )
    if x.whole and kind != TensorProto.BOOL:
        return x
    convert = builders.truth if kind == TensorProto.BOOL else truncate
    return formula(circuit, lambda arithmetic, nodes: arithmetic.each(convert, nodes), x, whole=True)


def _subtract(circuit: Circuit, x: Tensor, y: Tensor) -> Tensor:
    result = add(circuit, x, negate(circuit, y))
    logits = circuit.argument(y, "logsumexp")
    if logits and isinstance(x, Signal) and np.array_equal(x.units, logits.units):
        circuit.note(circuit.signal(result), "log_softmax", x)
    return result


def _whole_quotient(graph: Any, x: int, y: int) -> int:
    return truncate(graph, graph.add(Op.DIV, x, y))


def _whole_power(graph: Any, x: int, y: int) -> int:
    exponent = graph.value(y)
    if exponent is None or exponent < 0 or exponent.denominator != 1:
        raise InputError(
            "it raises whole numbers to a power that may not be whole; cast them to floats first"
        )
    return builders.power(graph, x, y)


def _hard_swish(step: Step) -> Tensor:
    x = step.inputs[0]
    return multiply(step.circuit, x, _hard_sigmoid(step.circuit, x, 1 / 6, 0.5, roundings=1))


def _mish(step: Step) -> Tensor:
    circuit, x = step.circuit, step.circuit.signal(step.inputs[0])
    return multiply(circuit, x, circuit.activate(circuit.activate(x, "softplus"), "tanh"))


def _softsign(arithmetic: Arithmetic, x: Any) -> Any:
    divisor = arithmetic.exact(Op.ADD, arithmetic.exact(Op.ABS, x), arithmetic.graph.constant(1))
    return arithmetic.rounded(Op.DIV, x, divisor, roundings=4)


def _negate(step: Step) -> Tensor | list[Tensor]:
    x = step.inputs[0]
    return _exact(np.negative, _node(Op.NEG))(step) if is_whole(x) else negate(step.circuit, x)


_sum = _arithmetic(add, np.add, _node(Op.ADD))

ELEMENTWISE: dict[str, Operator] = {
    "Abs": _exact(np.abs, _node(Op.ABS)),
    "Add": _sum,
    "And": _exact(np.logical_and, builders.logical_and),
    "Ceil": _exact(np.ceil, builders.ceil),
    "Clip": _clip,
    "Cos": _smooth(Op.COS),
    "Div": _arithmetic(_divide, lambda x, y: (x - np.fmod(x, y)) // y, _whole_quotient),
    "Elu": partial(_elu, alpha=1.0, gamma=1.0),
    "Equal": _exact(np.equal, _node(Op.EQ), whole=True),
    "Erf": _smooth(Op.ERF),
    "Exp": _smooth(Op.EXP),
    "Floor": _exact(np.floor, _node(Op.FLOOR)),
    "Gelu": _gelu,
    "Greater": _exact(np.greater, builders.greater, whole=True),
    "GreaterOrEqual": _exact(np.greater_equal, builders.greater_equal, whole=True),
    "HardSigmoid": lambda step: _hard_sigmoid(
        step.circuit,
        step.inputs[0],
        step.setting("alpha", default=float(np.float32(0.2))),
        step.setting("beta", default=0.5),
    ),
    "HardSwish": _hard_swish,
    "LeakyRelu": lambda step: _leaky(
        step.circuit, step.inputs[0], np.array(step.setting("alpha", default=np.float32(0.01)))
    ),
    "Less": _exact(np.less, _node(Op.LT), whole=True),
    "LessOrEqual": _exact(np.less_equal, _node(Op.LE), whole=True),
    "Log": _smooth(Op.LOG),
    "Max": _maximum,
    "Min": _minimum,
    "Mish": _mish,
    "Mul": _arithmetic(multiply, np.multiply, _node(Op.MUL)),
    "Neg": _negate,
    "Not": _exact(np.logical_not, builders.logical_not),
    "Or": _exact(np.logical_or, builders.logical_or),
    "PRelu": lambda step: _leaky(step.circuit, step.inputs[0], step.setting("slope", 1)),
    "Pow": _arithmetic(_power, np.power, _whole_power),
    "Reciprocal": lambda step: formula(step.circuit, Arithmetic.quotient, np.array(1.0), step.inputs[0]),
    "Relu": _activation("relu"),
    "Round": _exact(np.round, builders.round_half_even),
    "Selu": lambda step: _elu(step, **_SELU),
    "Sigmoid": _activation("sigmoid"),
    "Sign": _exact(np.sign, builders.sign),
    "Sin": _smooth(Op.SIN),
    "Softplus": _activation("softplus"),
    "Softsign": lambda step: formula(step.circuit, _softsign, step.inputs[0]),
    "Sqrt": lambda step: formula(
        step.circuit, lambda arithmetic, x: arithmetic.rounded(Op.SQRT, x), step.inputs[0]
    ),
    "Sub": _arithmetic(_subtract, np.subtract, _node(Op.SUB)),
    "Sum": _sum,
    "Tanh": _activation("tanh"),
    "Where": _exact(np.where, builders.select),
}
