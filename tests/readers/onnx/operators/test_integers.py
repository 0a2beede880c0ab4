"""Inputs and values of whole-number types, against onnxruntime fed by NumPy's `astype`."""

import numpy as np
import onnxruntime
import pytest
from cases.onnx_cases import Builder, enclose, imported
from onnx import TensorProto

from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.boxes import enclose_boxes

FLOAT = TensorProto.FLOAT


def assert_as_deployed(path, points, dtype):
    session = onnxruntime.InferenceSession(path)
    results = np.array([session.run(None, {"x": point[None].astype(dtype)})[0].ravel() for point in points])
    low, high = enclose(*imported(path), points)
    assert (low <= results).all() and (results <= high).all()
    assert np.median(high - low) < 1e-3


def undefined_at(path, *values):
    graph, outputs = imported(path, 1)
    x = np.array(values, dtype=float)
    return enclose_boxes(graph, outputs, {"x0": (x, x)})[2].ravel().tolist()


@pytest.mark.parametrize("dtype", ["int64", "int32", "int8", "uint8", "bool"])
def test_an_input_sees_the_cast_value(dtype, tmp_path):
    b = Builder(dtype=dtype)
    b.dtype = np.dtype("f")
    points = np.random.default_rng(0).integers(-3 if dtype == "uint8" else -20, 20, (40, 4)) / 4
    assert_as_deployed(b.save(tmp_path, b.dense(b.Cast("x", to=FLOAT), 4, 2)), points, dtype)


def test_whole_numbers_stay_whole_through_a_product(tmp_path):
    b = Builder(dtype="int64")
    path = b.save(tmp_path, b.Div(b.MatMul("x", [[1], [2], [3], [4]]), 7))
    assert_as_deployed(path, np.random.default_rng(0).uniform(-9, 9, (40, 4)), "int64")


@pytest.mark.parametrize(
    ("dtype", "build", "fits", "overflows"),
    [
        ("uint8", lambda b: "x", [-0.5, 255.5], [-1, 256]),
        ("uint8", lambda b: b.Sub("x", np.uint8(128)), [128, 255], [100]),
        ("int32", lambda b: b.Mul("x", "x"), [46000], [47000]),
        ("int64", lambda b: b.Cast("x", to=TensorProto.INT32), [2e9], [3e9]),
        ("float32", lambda b: b.Cast("x", to=TensorProto.INT32), [-2e9], [-3e9]),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_undefined(dtype, build, fits, overflows, tmp_path):
    b = Builder(shape=(1, 1), dtype=dtype)
    path = b.save(tmp_path, b.Cast(build(b), to=FLOAT))
    assert undefined_at(path, *fits, *overflows) == [False] * len(fits) + [True] * len(overflows)


def test_a_cast_like_a_truth_is_a_truth(tmp_path):
    b = Builder()
    path = b.save(tmp_path, b.Cast(b.CastLike("x", b.Less("x", 0.0)), to=FLOAT))
    assert_as_deployed(path, np.array([[0.5, -0.5, 2.5, -3.0]]), "f")


@pytest.mark.parametrize(
    ("kind", "build", "message"),
    [
        (TensorProto.FLOAT16, lambda b: b.Cast("x", to=FLOAT), "float16"),
        (TensorProto.FLOAT8E4M3FN, lambda b: b.Cast("x", to=FLOAT), "its input `x`"),
        (TensorProto.STRING, lambda b: b.Cast("x", to=FLOAT), "its input `x`"),
        (TensorProto.INT64, lambda b: b.Pow("x", 0.5), "cast them to floats"),
    ],
)
def test_other_types_are_refused(kind, build, message, tmp_path):
    b = Builder()
    b.inputs[0].type.tensor_type.elem_type = kind
    with pytest.raises(InputError, match=message):
        imported(b.save(tmp_path, build(b)))
