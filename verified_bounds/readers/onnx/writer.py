"""A network held in memory, written as ONNX, so that it is read and saved like any other."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted, suggestion

_OPSET = 20
_IR_VERSION = 9
_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid", "elu": "Elu", "softplus": "Softplus"}
_INPUT = "input"


class Chain:
    """Operators that each take the result of the one before, on a batch of vectors."""

    def __init__(self, width: int, dtype: Any) -> None:
        self._input = helper.make_tensor_value_info(_INPUT, _kind(dtype), ["batch", width])
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._last, self.dtype = _INPUT, np.dtype(dtype)

    def then(self, operator: str, *constants: Any, **attributes: Any) -> None:
        """Constants are given the type that the chain has at this point."""
        result = f"{operator.lower()}{len(self._nodes)}"
        names = [f"{result}_{place}" for place in range(len(constants))]
        for name, constant in zip(names, constants, strict=True):
            self._constants.append(numpy_helper.from_array(np.asarray(constant, self.dtype), name))
        self._nodes.append(helper.make_node(operator, [self._last, *names], [result], **attributes))
        self._last = result
        if operator == "ArgMax":
            self.dtype = np.dtype(np.int64)

    def dense(self, weights: Any, biases: Any) -> None:
        self.then("Gemm", weights, biases, transB=1)

    def cast(self, dtype: Any) -> None:
        if self.dtype != dtype:
            self.then("Cast", to=_kind(dtype))
            self.dtype = np.dtype(dtype)

    def model(self) -> onnx.ModelProto:
        output = helper.make_tensor_value_info(self._last, _kind(self.dtype), ["batch", "outputs"])
        graph = helper.make_graph(self._nodes, "network", [self._input], [output], self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _kind(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def dense_model(layers: Any, where: str) -> onnx.ModelProto:
    """Layers `(weights, biases)` or `(weights, biases, activation)`, run in float32 only if all are float32."""
    try:
        read = [(np.asarray(weights), np.asarray(biases), *rest) for weights, biases, *rest in layers]
        width = read[0][0].shape[1]
        dtype = np.result_type(np.float32, *(array for layer in read for array in layer[:2]))
    except (TypeError, ValueError, IndexError):
        raise InputError(f'{where}: expected a list of (weights, biases, "relu"), with 2-D weights') from None
    chain = Chain(width, np.float32 if dtype == np.float32 else np.float64)
    for number, (weights, biases, *activations) in enumerate(read):
        if biases.ndim != 1 or weights.shape != (len(biases), width) or dtype.kind != "f":
            raise InputError(
                f"{where}: layer {number} has weights {weights.shape} and biases {biases.shape}; give real "
                f"weights of shape (outputs, {width}), and one bias for each output"
            )
        chain.dense(weights, biases)
        width = len(biases)
        for name in map(str, filter(None, activations)):
            if name not in _ACTIVATIONS:
                raise InputError(
                    f"{where}: unknown activation {quoted(name)}; {suggestion(name, _ACTIVATIONS)}"
                )
            chain.then(_ACTIVATIONS[name])
    return chain.model()
