import os
import re
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import onnx
import pytest
from cases.onnx_cases import Builder, assert_covers_the_runtime, enclose, imported, networks_in
from onnx import TensorProto, helper
from oracles.network_truth import precise

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.readers.onnx.file import CASTS, OPERATORS
from verified_bounds.readers.onnx.proto import MOST_BYTES

POLICIES = {
    "docking": 4, "double_integrator": 2, "dqn_mountain_car": 2, "ground_robot": 2,
    "ppo_mountain_car_continuous": 2, "ppo_pendulum": 3, "sac_pendulum": 3, "verisig_mountain_car": 2,
}  # fmt: skip
POINTS = np.random.default_rng(0).normal(size=(20, 4))


@pytest.fixture
def small(tmp_path):
    b = Builder()
    return b.save(tmp_path, b.dense(b.Relu(b.dense("x", 4, 3)), 3, 2))


@pytest.mark.parametrize("name", POLICIES)
def test_a_trained_policy_is_one_network_that_covers_the_runtime(shared, name):
    path, count = shared / "policies" / f"{name}.onnx", POLICIES[name]
    graph, outputs = imported(path, count)
    assert {graph[node].op for node in graph.ancestors(outputs)} == {Op.INPUT, Op.NETWORK, Op.OUTPUT}
    assert len(networks_in(graph, outputs)) == 1
    assert_covers_the_runtime(path, np.random.default_rng(0).normal(size=(300, count)))


def test_normalisation_skips_and_rescaling_stay_in_one_network(tmp_path):
    b = Builder()
    h = b.dense(b.Clip(b.Div(b.Sub("x", b.normal(4)), b.positive(4)), -5.0, 5.0), 4, 8)
    h = b.Relu(b.BatchNormalization(h, b.normal(8), b.normal(8), b.normal(8), b.positive(8)))
    path = b.save(tmp_path, b.Mul(b.Tanh(b.Add(h, b.dense(b.Elu(b.dense(h, 8, 5)), 5, 8))), 2.0))
    (network,) = networks_in(*imported(path))
    assert [layer.activation for layer in network.layers] == ["clip", "relu", "elu", "tanh", "identity"]
    assert_covers_the_runtime(path, POINTS)


@precise
def test_folded_constants_keep_the_exact_real_function(tmp_path):
    b = Builder(shape=(1, 1), dtype=np.float64)
    path = b.save(
        tmp_path, b.BatchNormalization(b.Div(b.Add("x", 0.1), 3.0), [0.7], [0.2], [1e6], [2.0], epsilon=0.5)
    )
    points = 3e6 + POINTS[:, :1]
    low, high = enclose(*imported(path, 1, real=True), points)
    for x, least, most in zip(*(column[:, 0].tolist() for column in (points, low, high)), strict=True):
        assert (
            least <= ((mpmath.mpf(x) + 0.1) / 3 - 1e6) / mpmath.sqrt(2.5) * 0.7 + 0.2 <= most < least + 1e-7
        )


@pytest.mark.parametrize("softmax", [False, True])
def test_argmax_compares_outputs_directly(tmp_path, softmax):
    b = Builder()
    logits = b.dense("x", 4, 3)
    path = b.save(tmp_path, b.ArgMax(b.Softmax(b.LogSoftmax(logits)) if softmax else logits, axis=1))
    graph, outputs = imported(path, real=softmax)
    tests = [graph[node] for node in graph.ancestors(outputs) if graph[node].op is Op.LT]
    assert len(tests) == 3 and {graph[x].op for test in tests for x in test.operands} == {Op.OUTPUT}


def test_a_real_import_has_no_slack(tmp_path):
    b = Builder()
    graph, outputs = imported(b.save(tmp_path, b.Softmax(b.Mul("x", b.dense("x", 4, 4)))), real=True)
    assert Op.SLACK not in {node.op for node in graph.nodes}
    assert [network.arithmetic for network in networks_in(graph, outputs)] == ["real"]


def test_overflow_outside_a_network_is_undefined(tmp_path):
    b = Builder()
    graph, outputs = imported(b.save(tmp_path, b.Exp("x")))
    x = np.array([80.0, 100.0])
    assert enclose_boxes(graph, outputs[:1], {"x0": (x, x)})[2].tolist() == [[False, True]]


def test_an_unsupported_operator_matters_only_if_the_output_needs_its_values(tmp_path):
    b = Builder()
    h = b.dense("x", 4, 2)
    unsupported = b.Atan(h)
    action = b.Expand(h, b.Shape(unsupported))
    path = b.save(tmp_path, action, unsupported)
    assert_covers_the_runtime(path, POINTS, output=action)
    with pytest.raises(InputError, match=r"net\.onnx: .*Atan.*not supported"):
        imported(path, output=unsupported)
    with pytest.raises(InputError, match=f"no output `value`.*{action}"):
        imported(path, output="value")


def test_weights_listed_as_inputs_are_weights(small):
    expected = networks_in(*imported(small))
    model = onnx.load(small)
    model.graph.input.extend(
        helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in model.graph.initializer
    )
    onnx.save(model, small)
    assert networks_in(*imported(small)) == expected


def test_several_inputs_are_filled_in_order(tmp_path):
    b = Builder(shape=("batch", 3))
    b.inputs.append(helper.make_tensor_value_info("goal", TensorProto.FLOAT, ("batch", 1)))
    graph, outputs = imported(b.save(tmp_path, b.Concat("goal", "x", axis=1)), real=True)
    assert [graph[node].payload for node in outputs] == ["x3", "x0", "x1", "x2"]


def test_a_constant_output_is_exact(tmp_path):
    b = Builder()
    graph, outputs = imported(b.save(tmp_path, name := b.Identity([0.5, 2.0])), output=name)
    assert [graph.value(node) for node in outputs] == [Fraction(1, 2), 2]


@pytest.mark.parametrize(
    ("shape", "message"),
    [(("n", 4), "takes 4 inputs .* lists 2"), ((2, 2), "batch of one"), (("n", "m"), "number of `inputs`")],
)
def test_a_wrong_number_of_inputs_is_refused(tmp_path, shape, message):
    b = Builder(shape=shape)
    with pytest.raises(InputError, match=message):
        imported(b.save(tmp_path, b.dense("x", 4, 1)), 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b: b.Add("x", [0.0, np.nan, 0.0, 0.0]), r"`w0` is NaN at \[1\]"),
        (lambda b: b.MatMul("x", np.full((4, 1), np.inf)), "MatMul.*infinite"),
        (lambda b: b.Div("x", 0.0), "divides by zero"),
        (lambda b: b.Dropout("x", 0.5, True), "training mode"),
        (lambda b: b.Gelu("x", approximate="fast"), "Gelu.*tanh"),
        (lambda b: b.Elu("x", alpha=-1.0), "must be positive"),
        (lambda b: b.Reshape("x", [3]), "Reshape.*malformed"),
        (lambda b: b.Reshape("x", b.ArgMax("x")), "must be a constant"),
        (lambda b: b.Relu("nowhere"), "`nowhere` is read before"),
        (lambda b: b.Expand("x", [10**6, 10**6, 4]), "over the limit"),
        (lambda b: b.Cast("x", to=TensorProto.INT8), "INT8"),
        (lambda b: b.Cast("x", to=TensorProto.FLOAT16), "float16"),
        (lambda b: b.ArrayFeatureExtractor(np.array(["a", "b"], object), b.ArgMax("x")), "text"),
    ],
)
def test_refusals_name_their_cause(tmp_path, build, message):
    b = Builder()
    with pytest.raises(InputError, match=message):
        imported(b.save(tmp_path, build(b)))


def test_float16_is_accepted_as_a_real_function(tmp_path):
    b = Builder(dtype=np.float16)
    (network,) = networks_in(*imported(b.save(tmp_path, b.dense("x", 4, 2)), real=True))
    assert network.arithmetic == "real"


def test_every_truncation_is_refused(small):
    whole = small.read_bytes()
    # The last bytes only name an operator set that this file does not use.
    for length in range(len(whole) - 20):
        small.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            imported(small)


def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path):
    b = Builder()
    path = b.save(
        tmp_path, b.ArgMax(b.Softmax(b.Reshape(b.Clip(b.dense("x", 4, 2), 0.0, 1.0), [1, -1])), axis=1)
    )
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.choice([0, 1, 2, 7, 11, 127, 200, 255])
        path.write_bytes(damaged)
        try:
            imported(path)
        except InputError:
            refused += 1
    assert 500 < refused < 1000


def test_missing_and_oversized_files_are_refused(small):
    with pytest.raises(InputError, match="no such file"):
        imported(small.with_name("other.onnx"))
    os.truncate(small, MOST_BYTES + 1)
    with pytest.raises(InputError, match="500 MB"):
        imported(small)


def test_external_weights_are_read_only_from_beside_the_file(small):
    expected = networks_in(*imported(small))
    onnx.save(onnx.load(small), small, save_as_external_data=True, location="net.data", size_threshold=0)
    assert networks_in(*imported(small)) == expected

    model, inner = onnx.load(small, load_external_data=False), small.parent / "inner" / small.name
    inner.parent.mkdir()
    for location, message in [("net.data", "missing"), ("../net.data", "outside its folder")]:
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        inner.write_bytes(model.SerializeToString())
        with pytest.raises(InputError, match=message):
            imported(inner)

    os.truncate(small.with_name("net.data"), 10)
    with pytest.raises(InputError, match="cannot be read"):
        imported(small)


def test_the_manual_lists_exactly_the_supported_operators():
    page = (Path(__file__).parents[3] / "docs/networks.md").read_text(encoding="utf-8")
    table = "".join(
        line for line in page.split("## Operators")[1].split("\n## ")[0].splitlines() if line[:1] == "|"
    )
    assert set(re.findall(r"`([A-Z]\w+)`", table)) == {name.split(".")[-1] for name in [*OPERATORS, *CASTS]}
