"""Small ONNX files written as calls, and their imports enclosed at points."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from verified_bounds.arithmetic.network_boxes import bound_boxes
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.graph import Graph
from verified_bounds.readers.onnx.file import import_onnx

_ML = ("ArrayFeatureExtractor", "LinearRegressor", "Scaler")


class Builder:
    """`builder.Relu(x)` adds an operator and names its result. Operands that are not names become weights."""

    def __init__(self, shape=("batch", 4), dtype=np.float32, opset=20, seed=0):
        self.dtype, self.opset, self.random = np.dtype(dtype), opset, np.random.default_rng(seed)
        self.inputs = [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(self.dtype), shape)]
        self.nodes, self.stored = [], []

    def __getattr__(self, operator):
        def add(*operands, results=1, **attributes):
            names = [f"{operator}{len(self.nodes)}_{k}" for k in range(results)]
            given = [operand if isinstance(operand, str) else self.store(operand) for operand in operands]
            domain = "ai.onnx.ml" if operator in _ML else ""
            self.nodes.append(helper.make_node(operator, given, names, domain=domain, **attributes))
            return names[0] if results == 1 else names

        return add

    def store(self, values):
        array = np.asarray(values)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.stored.append(numpy_helper.from_array(array, f"w{len(self.stored)}"))
        return self.stored[-1].name

    def normal(self, *shape):
        return self.random.normal(size=shape)

    def positive(self, *shape):
        return self.random.uniform(0.5, 2, shape)

    def dense(self, x, inputs, outputs):
        return self.Gemm(x, self.normal(outputs, inputs) / np.sqrt(inputs), self.normal(outputs), transB=1)

    def save(self, folder, *outputs, **options):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.stored)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        onnx.save(
            helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "net.onnx", **options
        )
        return folder / "net.onnx"


def imported(path, count=4, **options):
    graph = Graph()
    return graph, import_onnx(graph, path, [graph.variable(f"x{i}") for i in range(count)], **options).nodes


def networks_in(graph, outputs):
    return [graph[node].payload for node in graph.ancestors(outputs) if graph[node].op is Op.NETWORK]


def enclose(graph, outputs, points):
    """Low and high ends, [point, output]. Each network's outputs become variables of what follows."""
    ranges, variables = {f"x{i}": (column, column) for i, column in enumerate(points.T)}, {}

    def ends(nodes):
        low, high, undefined = enclose_boxes(graph, graph.substitute(nodes, variables), ranges)
        assert not undefined.any()
        return low.T, high.T

    calls = {}
    for node in graph.ancestors(outputs):
        op, operands, payload = graph[node]
        if op is Op.NETWORK:
            calls[node] = bound_boxes(payload, *ends(operands))
        elif op is Op.OUTPUT:
            ranges[f"n{node}"] = tuple(end[:, payload] for end in calls[operands[0]])
            variables[node] = graph.variable(f"n{node}")
    return ends(outputs)


def run(path, points, optimise):
    """The first output as onnxruntime computes it, [point, output]."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    given = session.get_inputs()[0]
    shape = [size if isinstance(size, int) else 1 for size in given.shape]
    samples = points.astype(np.float64 if "double" in given.type else np.float32)
    results = [session.run(None, {given.name: sample.reshape(shape)})[0].ravel() for sample in samples]
    return np.array(results, dtype=np.float64)


def assert_covers_the_runtime(path, points, width=1e-3, **options):
    """The import contains each run exactly, is tight for most, and as a real function is thin and close."""
    low, high = enclose(*imported(path, points.shape[1], **options), points)
    for optimise in (False, True):
        results = run(path, points, optimise)
        assert results.shape == low.shape
        assert (low <= results).all() and (results <= high).all()
    scale = 1 + np.abs(results)
    assert np.median((high - low) / scale) <= width
    real_low, real_high = enclose(*imported(path, points.shape[1], real=True, **options), points)
    assert (low <= real_high).all() and (real_low <= high).all()
    assert np.median((real_high - real_low) / scale) < 1e-10
