"""onnxruntime does not run operator set 6, so the truth here is NumPy with the axes written out."""

import numpy as np
import onnx
import pytest
from cases.onnx_cases import Builder, assert_covers_the_runtime, enclose, imported, networks_in
from onnx import TensorProto, numpy_helper

from verified_bounds.errors import InputError

CUBE = (2, 2, 2)  # every wrong choice of axes fits too
V, M = np.array([0.5, 2.0]), np.array([[0.25, 1.5], [3.0, 0.75]])
BINARY = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power,
    "Less": np.less, "Greater": np.greater,
}  # fmt: skip
ARCH = {
    "airplane": 12, "attitude": 6, "cartpole": 4, "double_pendulum_less": 4, "double_pendulum_more": 4,
    "nav_point": 4, "nav_set": 4, "quad": 12, "single_pendulum": 2, "tora_relu": 4, "tora_sigmoid": 4,
    "tora_tanh": 4, "unicycle": 4,
}  # fmt: skip


def assert_computes(folder, shape, build, truth, least=-3):
    b = Builder(shape=shape, opset=6)
    path = b.save(folder, build(b))
    points = np.random.default_rng(0).uniform(least, 3, (8, np.prod(shape)))
    expected = np.array([truth(x.reshape(shape)).ravel() for x in points], dtype=float)
    low, high = enclose(*imported(path, points.shape[1], real=True), points)
    np.testing.assert_allclose([low, high], [expected, expected], atol=1e-9)
    low, high = enclose(*imported(path, points.shape[1]), points)
    assert (low <= expected + 1e-12).all() and (expected - 1e-12 <= high).all()


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize(
    ("y", "options", "shape"),
    [
        (V, {}, (1, 1, 2)),
        (V, {"axis": 0}, (2, 1, 1)),
        (V, {"axis": 1}, (1, 2, 1)),
        (M, {}, (1, 2, 2)),
        (M, {"axis": 0}, (2, 2, 1)),
        (V[None], {"axis": 0}, (1, 2, 1)),
        (np.array([[1.5]]), {"axis": 2}, ()),
    ],
)
def test_the_second_operand_is_matched_from_its_axis(tmp_path, name, y, options, shape):
    assert_computes(
        tmp_path,
        CUBE,
        lambda b: getattr(b, name)("x", y, broadcast=1, **options),
        lambda x: BINARY[name](x, y.reshape(shape)),
        least=0.1,
    )


def leaky(x, slopes):
    return np.where(x < 0, x * slopes, x)


def above(b):
    return b.Greater("x", 0.0, broadcast=1)


CASES = {
    "equal shapes": ((2, 2), lambda b: b.Sub(M, "x"), lambda x: M - x),
    "a computed operand": (
        (2, 2),
        lambda b: b.Sub("x", b.ReduceSum("x", axes=[1], keepdims=0), broadcast=1, axis=0),
        lambda x: x - x.sum(1, keepdims=True),
    ),
    "and": (
        (2, 2),
        lambda b: b.And(above(b), [True, False], broadcast=1, axis=0),
        lambda x: (x > 0) & [[True], [False]],
    ),
    "or": (
        (2, 2),
        lambda b: b.Or(above(b), [True, False], broadcast=1, axis=0),
        lambda x: (x > 0) | [[True], [False]],
    ),
    "equal": (
        (2, 2),
        lambda b: b.Equal(b.Cast(above(b), to=TensorProto.INT64), [1, 0], broadcast=1, axis=0),
        lambda x: (x > 0) == [[1], [0]],
    ),
    "gemm": ((2, 2), lambda b: b.Gemm("x", M, M, beta=2.0), lambda x: x @ M + 2 * M),
    "gemm, broadcast": ((2, 2), lambda b: b.Gemm("x", M, V, broadcast=1), lambda x: x @ M + V),
    "gemm, transposed": (
        (2, 1),
        lambda b: b.Gemm("x", V[None], [[1.0]], transA=1, transB=1),
        lambda x: x.T @ V + 1,
    ),
    "gemm of an image": (
        (1, 1, 1, 2),
        lambda b: b.ReduceSum(b.Gemm("x", M, V, broadcast=1, transB=1), axes=[1]),
        lambda x: (M @ x.ravel() + V).sum(),
    ),
    "one slope": (CUBE, lambda b: b.PRelu("x", [0.5]), lambda x: leaky(x, 0.5)),
    "every slope": ((2, 2), lambda b: b.PRelu("x", M), lambda x: leaky(x, M)),
    "slopes of a row": ((2, 2), lambda b: b.PRelu("x", V), lambda x: leaky(x, V)),
    "slopes of channels": ((1, 2, 3), lambda b: b.PRelu("x", V), lambda x: leaky(x, V[:, None])),
    "slopes of thin channels": ((1, 2, 1), lambda b: b.PRelu("x", V), lambda x: leaky(x, V[:, None])),
    "slopes with axes": (CUBE, lambda b: b.PRelu("x", V[:, None]), lambda x: leaky(x, V[:, None])),
    "dropout": ((1, 2), lambda b: b.Dropout("x", is_test=1, ratio=0.5), lambda x: x),
    "batch norm": (
        CUBE,
        lambda b: b.BatchNormalization("x", V, -V, 2 * V, V, is_test=1, epsilon=0.5),
        lambda x: ((x.mT - 2 * V) / np.sqrt(V + 0.5) * V - V).mT,
    ),
    "max": ((2, 2), lambda b: b.Max("x", M), lambda x: np.maximum(x, M)),
    "clip": ((1, 2), lambda b: b.Clip("x", min=-1.0), lambda x: np.maximum(x, -1)),
    "scaler": ((1, 2), lambda b: b.Scaler("x", offset=[1.0], scale=[2.0]), lambda x: 2 * (x - 1)),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_has_its_old_meaning(tmp_path, name):
    assert_computes(tmp_path, *CASES[name])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b: b.Add("x", V), "needs `broadcast`"),
        (lambda b: b.Add(V, "x", broadcast=1), "does not broadcast"),
        (lambda b: b.Add(np.ones((2, 1, 2)), "x", broadcast=1), "does not broadcast"),
        (lambda b: b.Add("x", np.ones((1, 1, 1, 1)), broadcast=1), "does not broadcast"),
        (lambda b: b.Add("x", V, broadcast=1, axis=-1), "at axis -1"),
        (lambda b: b.Add("x", M, broadcast=1, axis=2), "at axis 2"),
        (lambda b: b.Sum("x", V), "one shape"),
        (lambda b: b.Gemm("x", M, V, broadcast=1), "needs matrices"),
        (lambda b: b.Gemm(b.Flatten("x", axis=2), M, V), "needs `broadcast`"),
        (lambda b: b.PRelu("x", V), "leaves open"),
        (lambda b: b.PRelu("x", M), "leaves open"),
        (lambda b: b.Dropout("x"), "training mode"),
        (lambda b: b.BatchNormalization("x", V, V, V, V), "training mode"),
        (lambda b: b.BatchNormalization("x", V, V, V, V, is_test=1, spatial=0), "spatial"),
        (lambda b: b.Sin("x"), "no such operator"),
        (lambda b: b.Reshape("x", shape=[8]), "no attribute `shape`"),
        (lambda b: b.Clip("x", 0.0, 1.0), "more inputs"),
    ],
)
def test_what_set_6_leaves_undefined_is_refused(tmp_path, build, message):
    b = Builder(shape=CUBE, opset=6)
    with pytest.raises(InputError, match=message):
        imported(b.save(tmp_path, build(b)), 8)


@pytest.mark.parametrize(("opset", "message"), [(5, "opset 6 or later"), (7, "has an `axis`")])
def test_the_old_rules_are_not_guessed_in_other_sets(tmp_path, opset, message):
    b = Builder(shape=(2, 2), opset=opset)
    with pytest.raises(InputError, match=message):
        imported(b.save(tmp_path, b.Add("x", V, broadcast=1, axis=0)))


@pytest.mark.parametrize("opset", [6, 10])
def test_an_old_clip_stops_at_the_largest_float32(tmp_path, opset):
    b = Builder(shape=(1,), dtype=np.float64, opset=opset)
    ends = enclose(*imported(b.save(tmp_path, b.Clip("x", min=0.0)), 1), np.array([[1e50]]))
    np.testing.assert_allclose(ends, float(np.finfo(np.float32).max))


def published(shared, name):
    path = shared / "policies" / "arch" / f"{name}.onnx"
    if not path.is_file():
        pytest.skip(f"ARCH-COMP's {path.name} is not in the shared folder")
    return path


def test_the_published_cruise_controller_agrees_with_numpy(shared):
    path, points = published(shared, "acc"), np.random.default_rng(0).uniform(-50, 100, (100, 5))
    stored = {w.name: numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer}
    graph, outputs = imported(path, 5)
    assert len(networks_in(graph, outputs)) == 1
    low, high = enclose(graph, outputs, points)
    for dtype in (np.float32, np.float64):
        h = points.astype(dtype) - stored["input_AvgImg"].ravel()
        for k in range(1, 6):
            h = np.maximum(h @ stored[f"Operation_{k}_W"].T + stored[f"Operation_{k}_B"], 0)
        y = h @ stored["linear_6_W"].T + stored["linear_6_B"]
        assert (low <= y).all() and (y <= high).all()
    np.testing.assert_allclose(enclose(*imported(path, 5, real=True), points), [y, y], atol=1e-8)


@pytest.mark.parametrize("name", ARCH)
def test_the_other_published_controllers_cover_the_runtime(shared, name):
    assert_covers_the_runtime(
        published(shared, name), np.random.default_rng(0).normal(size=(50, ARCH[name])), width=1e-2
    )
