"""Every operator, against onnxruntime."""

import numpy as np
import pytest
from cases.onnx_cases import Builder, assert_covers_the_runtime, imported
from onnx import TensorProto, numpy_helper

from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.file import CASTS, OPERATORS

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
LAST = [-1]


def unary(operator, **attributes):
    return lambda b, h: getattr(b, operator)(h, **attributes)


def on_positive(operator):
    return lambda b, h: getattr(b, operator)(b.Add(b.Abs(h), 0.5))


def with_constant(operator, *shape):
    return lambda b, h: getattr(b, operator)(h, b.normal(*shape))


def with_signal(operator):
    return lambda b, h: getattr(b, operator)(h, b.Add(b.Sigmoid(b.dense("x", 4, 6)), 0.5))


def comparison(operator):
    return lambda b, h: b.Where(getattr(b, operator)(h, 0.25), b.Tanh(h), b.normal(6))


def reduction(operator):
    return lambda b, h: getattr(b, operator)(b.Reshape(h, [1, 2, 3]), [1], keepdims=0)


def batch_norm(b, h, scale):
    return b.BatchNormalization(h, scale, b.normal(6), b.normal(6) * 30, b.positive(6))


def convolution(shape, kernels, **attributes):
    return lambda b, h: b.Conv(b.Reshape(h, shape), b.normal(*kernels), b.normal(kernels[0]), **attributes)


def reshape_by_shape(b, h):
    half = b.Div(b.Gather(b.Shape(h), [1]), [2])
    rows = b.Sub(b.Mul(b.ReduceProd(b.Shape(h, end=1)), [3]), b.Unsqueeze(b.Size(b.normal(1)), [0]))
    return b.Transpose(b.Reshape(h, b.Concat(rows, half, axis=0)))


def decomposed_layer_norm(b, h):
    deviation = b.Sub(h, b.ReduceMean(h, LAST))
    return b.Div(deviation, b.Sqrt(b.Add(b.ReduceMean(b.Pow(deviation, 2.0), LAST), 1e-5)))


def both_conditions(operator):
    return lambda b, h: b.Cast(getattr(b, operator)(b.Less(h, 0.5), b.Not(b.Less(h, -0.5))), to=FLOAT)


UNARY = (
    "Abs Ceil Cos Elu Exp Floor HardSigmoid HardSwish Identity LeakyRelu LogSoftmax Mish Neg Relu Round Selu"
)
UNARY += " Erf Gelu Sigmoid Sign Sin Softmax Softplus Softsign Tanh Dropout Flatten Squeeze"
BINARY = ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum")
REDUCTIONS = ("L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare")

# Each case maps a dense layer's six sums, h, to the output.
CASES = {
    **{name: unary(name) for name in UNARY.split()},
    **{name: on_positive(name) for name in ("Log", "Sqrt", "Reciprocal")},
    **{f"{name} vector": with_constant(name, 6) for name in (*BINARY, "PRelu")},
    **{f"{name} scalar": with_constant(name, 1) for name in (*BINARY, "PRelu")},
    **{f"{name} wider": with_constant(name, 2, 1) for name in BINARY},
    **{f"{name} signal": with_signal(name) for name in BINARY},
    **{name: comparison(name) for name in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")},
    **{f"Reduce{name}": reduction(f"Reduce{name}") for name in REDUCTIONS},
    **{name: both_conditions(name) for name in ("And", "Or")},
    "elu with alpha": unary("Elu", alpha=0.3),
    "steep leak": unary("LeakyRelu", alpha=1.7),
    "negative leak": unary("LeakyRelu", alpha=-0.3),
    "gelu": unary("Gelu", approximate="tanh"),
    "argmax": unary("ArgMax", axis=1),
    "argmin": unary("ArgMin", axis=-1, keepdims=0),
    "last of ties": lambda b, h: b.ArgMax(b.Floor(b.Sigmoid(h)), axis=1, select_last_index=1),
    "argmax of softmax": lambda b, h: b.ArgMax(b.Softmax(b.Sub(h, b.ReduceLogSumExp(h, LAST))), axis=1),
    "softmax merges near ties": lambda b, h: b.Cast(b.ArgMax(b.Softmax(b.Mul(h, 1e-4)), axis=1), to=FLOAT),
    "softmax on another axis": lambda b, h: b.ArgMax(b.Softmax(b.Reshape(h, [2, 3]), axis=0), axis=1),
    "clip": lambda b, h: b.Clip(h, -0.5, 0.7),
    "clip above": lambda b, h: b.Clip(h, "", 0.7),
    "crossed clip": lambda b, h: b.Clip(h, 0.7, -0.5),
    "from a constant": lambda b, h: b.Div(b.normal(6), b.Sub(2.0, b.Tanh(h))),
    "powers": lambda b, h: b.Add(b.Pow(h, 3.0), b.Pow(b.Add(b.Sigmoid(h), 0.5), 0.3)),
    "computed constants": lambda b, h: b.Div(h, b.Sqrt(b.Mul(b.Add(b.positive(6), 1e-8), 3.0))),
    "itself twice": lambda b, h: b.Add(b.Add(h, h), b.Sub(b.Relu(h), h)),
    "repeated inputs": lambda b, h: b.dense(b.Concat(h, h, "x", b.normal(1, 2), axis=1), 18, 2),
    "skip": lambda b, h: b.dense(b.Relu(b.Add(b.dense(b.Tanh(h), 6, 4), "x")), 4, 2),
    "dueling": lambda b, h: b.Add(b.dense(b.Tanh(h), 6, 1), b.Sub(b.Relu(h), b.ReduceMean(b.Relu(h), LAST))),
    "gemm settings": lambda b, h: b.Gemm(
        b.Transpose(h), b.normal(6, 3), b.normal(3), alpha=0.3, beta=1.7, transA=1
    ),
    "weights first": lambda b, h: b.Gemm(b.normal(3, 6), h, b.normal(3, 1), transB=1),
    "vector products": lambda b, h: b.MatMul(b.MatMul(b.normal(3, 6), b.Squeeze(h)), b.normal(3)),
    "many rows": lambda b, h: b.MatMul(b.normal(4, 2), b.MatMul(b.Reshape(h, [1, 2, 3]), b.normal(3, 5))),
    "product of signals": lambda b, h: b.MatMul(b.Reshape(h, [3, 2]), b.Reshape("x", [2, 2])),
    "batch norm": lambda b, h: b.Relu(batch_norm(b, h, b.normal(6))),
    "batch norm with zeros": lambda b, h: batch_norm(b, b.Tanh(h), np.array([0, 1e-20, 1, -1, 300, 0.1])),
    "vast scale": lambda b, h: b.Mul(b.Mul(h, 1e12), 1e-12),
    "layer norm": lambda b, h: b.dense(b.LayerNormalization(h, b.normal(6), b.normal(6)), 6, 2),
    "decomposed layer norm": decomposed_layer_norm,
    "conv as dense": convolution([1, 6, 1, 1], [4, 6, 1, 1]),
    "conv, strided": convolution([1, 1, 6], [2, 1, 2], strides=[2], dilations=[2], pads=[2, 1]),
    "conv, grouped": convolution([1, 2, 3], [4, 1, 2], group=2, auto_pad="SAME_LOWER"),
    "conv, two samples": convolution([2, 1, 1, 3], [2, 1, 2, 2], auto_pad="SAME_UPPER"),
    "shapes": reshape_by_shape,
    "slices": lambda b, h: b.Concat(b.Slice(h, [-1], [-99], [1], [-2]), b.Slice(h, [1], [99], [1]), axis=1),
    "splits": lambda b, h: b.Sub(
        b.Split(h, results=2, num_outputs=2, axis=1)[1], b.Split(h, [1, 5], results=2, axis=1)[0]
    ),
    "copies": lambda b, h: b.Add(
        b.Tile(b.Reshape(h, [0, -1]), [2, 1]), b.Expand(b.Constant(value_float=0.1), [2, 6])
    ),
    "ranges": lambda b, h: b.Gather(h, b.Range(5, 0, -2), axis=1),
    "filled": lambda b, h: b.Add(
        h, b.ConstantOfShape(b.Shape(h), value=numpy_helper.from_array(np.ones(1, "f")))
    ),
    "table of actions": lambda b, h: b.Gather(b.normal(6, 2), b.ArgMax(h, axis=1)),
    "whole arithmetic": lambda b, h: b.Div(b.Neg(b.Mul(b.Sub(b.ArgMax(h, axis=1), 2), 3)), 2),
    "truncation": lambda b, h: b.CastLike(b.Cast(b.Mul(h, 3.0), to=INT64), h),
    "through doubles": lambda b, h: b.Cast(b.Relu(b.Cast(h, to=TensorProto.DOUBLE)), to=FLOAT),
    "class labels": lambda b, h: b.ArrayFeatureExtractor([3, 1, 4, 1, 5, 9], b.ArgMax(b.Softmax(h), axis=1)),
    "scaler": unary("Scaler", offset=[0.1, 2.0, 3.0, 4.0, 5.0, 6.0], scale=[0.3] * 6),
    "regressor": unary("LinearRegressor", coefficients=np.arange(12.0) / 7, intercepts=[0.1, 0.2], targets=2),
    "inputs alone": lambda b, h: b.Mul("x", "x"),
    "constant output": lambda b, h: b.Mul(h, 0.0),
}
# Cases that need another operator set, input shape or float type.
VARIANTS = {
    "rms norm": ({"opset": 23}, lambda b: b.RMSNormalization("x", b.normal(4))),
    "old attributes": (
        {"opset": 9},
        lambda b: b.Unsqueeze(b.Clip(b.Slice("x", starts=[1], ends=[3], axes=[1]), min=0.1), axes=[0]),
    ),
    "old softmax": ({"opset": 11, "shape": (1, 2, 2)}, lambda b: b.Softmax("x")),
    "no batch axis": ({"shape": (4,)}, lambda b: b.Tanh(b.Add(b.MatMul("x", b.normal(4, 3)), b.normal(3)))),
    "float64": ({"dtype": np.float64}, lambda b: b.Div(b.dense(b.Sigmoid(b.dense("x", 4, 9)), 9, 2), 3.0)),
    "float64, normalised in float32": (
        {"dtype": np.float64},
        lambda b: b.LayerNormalization("x", b.normal(4)),
    ),
    "float64, then float32": ({"dtype": np.float64}, lambda b: b.Tanh(b.Cast(b.dense("x", 4, 3), to=FLOAT))),
}


def points():
    random = np.random.default_rng(0)
    return random.normal(size=(40, 4)) * random.choice([0.01, 1, 1, 8], size=(40, 1))


def build(name):
    if name in VARIANTS:
        builder = Builder(**VARIANTS[name][0])
        return builder, VARIANTS[name][1](builder)
    builder = Builder()
    return builder, CASES[name](builder, builder.dense("x", 4, 6))


@pytest.mark.parametrize("name", [*CASES, *VARIANTS])
def test_the_import_covers_the_runtime(name, tmp_path):
    builder, output = build(name)
    assert_covers_the_runtime(builder.save(tmp_path, output), points())


def test_the_cases_use_every_operator():
    used = {node.op_type for name in [*CASES, *VARIANTS] for node in build(name)[0].nodes}
    assert used == {name.split(".")[-1] for name in [*OPERATORS, *CASTS]}


@pytest.mark.parametrize("seed", range(25))
def test_random_stacks_of_operators(seed, tmp_path):
    builder = Builder(seed=seed)
    names = [
        "Relu",
        "Tanh",
        "Selu",
        "Softplus",
        "clip",
        "Neg",
        "Softmax",
        "batch norm",
        "itself twice",
        "Mish",
    ]
    names += [f"{name} {kind}" for name in BINARY for kind in ("vector", "scalar", "signal")]
    h = builder.dense("x", 4, 6)
    for name in builder.random.choice(names, 6):
        h = CASES[name](builder, builder.dense(h, 6, 6) if builder.random.random() < 0.4 else h)
    assert_covers_the_runtime(builder.save(tmp_path, h), points(), width=0.01)


@pytest.mark.parametrize("operator", ["ReduceSumSquare", "ReduceL2"])
def test_a_reduction_over_no_axis_is_not_taken_for_the_identity(tmp_path, operator):
    builder = Builder()
    with pytest.raises(InputError, match="over no axis"):
        imported(builder.save(tmp_path, getattr(builder, operator)("x", noop_with_empty_axes=1)))
