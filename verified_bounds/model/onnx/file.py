"""An ONNX file as nodes of the graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph
from verified_bounds.model.onnx.arithmetic import Arithmetic
from verified_bounds.model.onnx.circuit import Circuit, Signal, Tensor
from verified_bounds.model.onnx.elementwise import ELEMENTWISE, cast
from verified_bounds.model.onnx.layers import LAYERS
from verified_bounds.model.onnx.lowering import Lowering
from verified_bounds.model.onnx.plumbing import PLUMBING, Step, broadcast
from verified_bounds.model.onnx.proto import FLOAT_NAMES, Proto

OPERATORS = PLUMBING | ELEMENTWISE | LAYERS
CASTS = ("Cast", "CastLike")
OLDEST_OPSET = 7  # before it, broadcasting had other rules
# Whatever the type of their input, unless `stash_type` says otherwise.
_WORK_IN_FLOAT32 = (
    "LayerNormalization",
    "RMSNormalization",
    "ai.onnx.ml.LinearRegressor",
    "ai.onnx.ml.Scaler",
)
_READ_ONLY_SHAPES = ("Shape", "Size")


def import_onnx(
    graph: Graph, path: str | Path, inputs: Sequence[int], output: str | None = None, real: bool = False
) -> list[int]:
    """Add the file's network, fed by the nodes `inputs`, and return one node for each number of its output.

    The nodes cover the network as run in its own float type, unless `real` asks for the real function alone.
    """
    try:
        file = Proto(Path(path))
        reader = _Reader(file, len(inputs))
        result = reader.evaluate(file.output_named(output))
        arithmetic = Arithmetic(graph, "real" if real else _coarsest(result.float_types))
        units = reader.circuit.signal(result.tensor).units.ravel()
        with _validated():
            return Lowering(reader.circuit, arithmetic, list(inputs)).lower(units)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def _validated() -> Iterator[None]:
    """NumPy's own checks of shapes, axes and types are the validation."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(f"it is malformed ({error}); export the network again") from None


@dataclass(frozen=True)
class _Value:
    tensor: Any
    kind: int  # its ONNX element type, where it is a float
    float_types: frozenset[str]  # all those used in computing it


def _coarsest(float_types: frozenset[str]) -> str:
    if unsupported := float_types - {"float32", "float64"}:
        raise InputError(
            f"it runs in {min(unsupported)}, whose rounding is not covered; export it in float32, "
            'or set arithmetic = "real" to cover the real function only'
        )
    return min(float_types, default="real")


class _Reader:
    """Evaluates operators in turn. A refusal is kept as a value, and raised only if the output needs it."""

    def __init__(self, file: Proto, count: int) -> None:
        if file.opset < OLDEST_OPSET:
            raise InputError(
                f"it uses operator set {file.opset}; export it with opset {OLDEST_OPSET} or later"
            )
        self._file, self.circuit = file, Circuit()
        self._values: dict[str, _Value | InputError] = {}
        shapes = file.input_shapes(count)
        file.fix_input_shapes(shapes)
        for declared, shape in zip(file.inputs, shapes, strict=True):
            kind = declared.type.tensor_type.elem_type
            units = self.circuit.signal(np.zeros(shape)).units
            self._values[declared.name] = _typed(Signal(units, whole=kind not in FLOAT_NAMES), kind)

    def evaluate(self, output: str) -> _Value:
        for node in self._file.operators_for(output):
            results: Sequence[_Value | InputError]
            try:
                results = self._run(node)
            except InputError as refusal:
                results = [refusal] * len(node.output)
            extra = InputError(
                f"only the first output of {_described(node)} is supported; export it without the rest"
            )
            self._values |= {
                name: results[k] if k < len(results) else extra for k, name in enumerate(node.output)
            }
        return self._value(output)

    def _value(self, name: str) -> _Value:
        if name not in self._values:
            if name not in self._file.stored:
                raise InputError(f"`{name}` is read before anything defines it; export the network again")
            stored = self._file.stored[name]
            self._values[name] = _typed(_without_nan(self._file.array(stored), name), stored.data_type)
        value = self._values[name]
        if isinstance(value, InputError):
            raise value
        return value

    def _shape_alone(self, name: str) -> _Value:
        if isinstance(self._values.get(name), InputError) and name in self._file.known_shapes:
            return _typed(broadcast(np.array(0), self._file.known_shapes[name]), 0)
        return _typed(self._value(name).tensor, 0)

    def _run(self, node: onnx.NodeProto) -> list[_Value]:
        name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        if name not in OPERATORS and name not in CASTS:
            raise InputError(
                f"its output needs {_described(node)}, an operator that is not supported; "
                "export the network without it, or set `output` to another"
            )
        read = self._shape_alone if name in _READ_ONLY_SHAPES else self._value
        given = [read(source) if source else None for source in node.input]
        try:
            with _validated():
                return self._apply(name, node, given)
        except InputError as error:
            raise InputError(f"{_described(node)}: {error}") from None

    def _apply(self, name: str, node: onnx.NodeProto, given: list[Any]) -> list[_Value]:
        attributes = self._file.attributes(node)
        values = [value for value in given if value is not None]
        if name in CASTS:
            return [self._cast(values[0], attributes["to"] if name == "Cast" else values[1].kind)]
        tensors = [value and value.tensor for value in given]
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            results = OPERATORS[name](
                Step(self.circuit, tensors, attributes, self._file.opset, len(node.output))
            )
        used = frozenset().union(*(value.float_types for value in values))
        if name in _WORK_IN_FLOAT32:
            used |= {FLOAT_NAMES[attributes.get("stash_type", onnx.TensorProto.FLOAT)]}
        kind = next((value.kind for value in values if value.kind in FLOAT_NAMES), onnx.TensorProto.INT64)
        typed = [
            _retyped(tensor, kind, node) for tensor in (results if isinstance(results, list) else [results])
        ]
        return [_Value(value.tensor, value.kind, value.float_types | used) for value in typed]

    def _cast(self, value: _Value, kind: int) -> _Value:
        result = _typed(cast(self.circuit, value.tensor, kind), kind)
        tensor = result.tensor
        if not isinstance(tensor, Signal):
            return result
        if (value.kind, kind) == (onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT):
            tensor = self.circuit.rounded(tensor)
        return _Value(tensor, kind, value.float_types | result.float_types)


def _typed(tensor: Tensor, kind: int) -> _Value:
    """A constant is exact whatever its type: only what is computed from it can round."""
    rounds = isinstance(tensor, Signal) and kind in FLOAT_NAMES
    return _Value(tensor, kind, frozenset([FLOAT_NAMES[kind]] if rounds else []))


def _retyped(tensor: Tensor, float_kind: int, node: onnx.NodeProto) -> _Value:
    if isinstance(tensor, Signal):
        return _typed(tensor, onnx.TensorProto.INT64 if tensor.whole else float_kind)
    return _typed(_without_nan(tensor, node.output[0]), onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype))


def _without_nan(array: np.ndarray, name: str) -> np.ndarray:
    if (array != array).any():
        place = list(map(int, np.argwhere(np.atleast_1d(array != array))[0]))
        raise InputError(
            f"the weight `{name}` is NaN at {place}; its training may have diverged, so export a sound copy"
        )
    return array


def _described(node: onnx.NodeProto) -> str:
    return f"{node.op_type} (`{node.name or node.output[0]}`)"
