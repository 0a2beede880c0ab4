"""An ONNX file as nodes of the graph."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.formula import located
from verified_bounds.readers.onnx.chains import ChainBuilder
from verified_bounds.readers.onnx.circuit import Circuit, Signal, Tensor
from verified_bounds.readers.onnx.operators.elementwise import ELEMENTWISE, cast, formula
from verified_bounds.readers.onnx.operators.fusions import Fusions
from verified_bounds.readers.onnx.operators.integers import INTEGER_NAMES, WHOLE_NAMES, as_input, fitting
from verified_bounds.readers.onnx.operators.layers import LAYERS
from verified_bounds.readers.onnx.operators.legacy import OLDEST_OPSET, modernised
from verified_bounds.readers.onnx.operators.plumbing import PLUMBING, Step, broadcast
from verified_bounds.readers.onnx.operators.runtime import Arithmetic
from verified_bounds.readers.onnx.outputs import chosen_output
from verified_bounds.readers.onnx.proto import FLOAT_NAMES, READ_ONLY_SHAPES, Proto
from verified_bounds.readers.onnx.training import Training, training_of

OPERATORS = PLUMBING | ELEMENTWISE | LAYERS
CASTS = ("Cast", "CastLike")
# Before operator set 11, a Clip's missing limits are float32's largest numbers, even in float64.
_OLD_CLIP = {"min": float(np.finfo(np.float32).min), "max": float(np.finfo(np.float32).max)}
# Whatever the type of their input, unless `stash_type` says otherwise.
_WORK_IN_FLOAT32 = (
    "LayerNormalization",
    "RMSNormalization",
    "ai.onnx.ml.LinearRegressor",
    "ai.onnx.ml.Scaler",
)
# The operators whose result has another type than their first input.
_RESULT_KINDS: dict[str, int] = {
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), TensorProto.BOOL),
    **dict.fromkeys(("ArgMax", "ArgMin"), TensorProto.INT64),
    **dict.fromkeys(("ai.onnx.ml.LinearRegressor", "ai.onnx.ml.Scaler"), TensorProto.FLOAT),
}
_MAY_OVERFLOW = ("Abs", "Add", "Div", "Gemm", "MatMul", "Mul", "Neg", "Pow", "PRelu", "Sub", "Sum")


@dataclass(frozen=True)
class Imported:
    nodes: list[int]  # one for each number of the output
    output: str
    casts: dict[str, str]  # the type of each input that is not a float
    training: Training


def import_onnx(
    graph: Graph,
    path: str | Path,
    inputs: Sequence[int],
    output: str | None = None,
    real: bool = False,
    whole: Container[int] = (),
) -> Imported:
    """Add the file's network, fed by the nodes `inputs`. Those in `whole` are known to be whole numbers.

    The nodes cover the network as run in its own float type, unless `real` asks for the real function alone.
    """
    with located(path):
        file = Proto(Path(path))
        reader = _Reader(file, len(inputs), real)
        output = chosen_output(file, output)
        result = reader.evaluate(output)
        arithmetic = Arithmetic(graph, "real" if real else _coarsest(result.float_types))
        units = reader.circuit.signal(result.tensor).units.ravel()
        seen = [as_input(graph, x, kind, whole) for x, kind in zip(inputs, reader.input_kinds, strict=True)]
        with _validated():
            nodes = ChainBuilder(reader.circuit, arithmetic, seen).lower(units)
        return Imported(nodes, str(output), reader.casts, training_of(file, output))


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
    kind: int  # its ONNX element type
    float_types: frozenset[str]  # all those used in computing it
    unlimited: bool = False  # computed from a whole number of any size, rather than from positions and truths


def _coarsest(float_types: frozenset[str]) -> str:
    if unsupported := float_types - {"float32", "float64"}:
        raise InputError(
            f"it runs in {min(unsupported)}, whose rounding is not covered; export it in float32, "
            'or set arithmetic = "real" to cover the real function only'
        )
    return min(float_types, default="real")


class _Reader:
    """Evaluates operators in turn. A refusal is kept as a value, and raised only if the output needs it."""

    def __init__(self, file: Proto, count: int, real: bool) -> None:
        if file.opset < OLDEST_OPSET:
            raise InputError(
                f"it uses operator set {file.opset}; export it with opset {OLDEST_OPSET} or later"
            )
        self._file, self.circuit = file, Circuit()
        self._values: dict[str, _Value | InputError] = {}
        self._real, self._fusions = real, Fusions()
        self.input_kinds: list[int] = []  # for each number
        self.casts: dict[str, str] = {}
        shapes = file.input_shapes(count)
        file.fix_input_shapes(shapes)
        for declared, shape in zip(file.inputs, shapes, strict=True):
            self._declare(declared.name, declared.type.tensor_type.elem_type, shape)

    def _declare(self, name: str, kind: int, shape: tuple[int, ...]) -> None:
        units = self.circuit.signal(np.zeros(shape)).units
        self.input_kinds += [kind] * units.size
        if kind in FLOAT_NAMES:
            self._values[name] = _typed(Signal(units), kind)
        elif kind in WHOLE_NAMES:
            self._values[name] = _Value(Signal(units, whole=True), kind, frozenset(), kind in INTEGER_NAMES)
            self.casts[str(name)] = WHOLE_NAMES[kind]
        else:
            self._values[name] = InputError(
                f"its input `{name}` is not of a float, integer or bool type; export it with float32 inputs"
            )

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
        read = self._shape_alone if name in READ_ONLY_SHAPES else self._value
        given = [read(source) if source else None for source in node.input]
        with located(_described(node)), _validated():
            return self._apply(name, node, given)

    def _apply(self, name: str, node: onnx.NodeProto, given: list[Any]) -> list[_Value]:
        attributes = self._file.attributes(node)
        values = [value for value in given if value is not None]
        tensors = [value and value.tensor for value in given]
        if name == "Clip" and self._file.opset < 11 and values[0].kind == TensorProto.DOUBLE:
            attributes = _OLD_CLIP | attributes
        step = Step(self.circuit, tensors, attributes, self._file.opset, len(node.output), self._real)
        step = modernised(name, step)
        if name in CASTS:
            name, step = "Cast", step.on(tensors[0])
            results = [self._cast(values[0], attributes["to"] if len(values) == 1 else values[1].kind)]
        else:
            with np.errstate(divide="raise", invalid="raise", over="raise"):
                made = OPERATORS[name](step if self._real else self._fusions.widened(name, step))
            results = [
                self._result(name, step, values, tensor, node)
                for tensor in (made if isinstance(made, list) else [made])
            ]
        if len(results) == 1:
            self._fusions.record(name, step, results[0].tensor)
        return results

    def _result(
        self, name: str, step: Step, values: list[_Value], tensor: Tensor, node: onnx.NodeProto
    ) -> _Value:
        used = frozenset().union(*(value.float_types for value in values))
        if name in _WORK_IN_FLOAT32:
            used |= {FLOAT_NAMES[step.setting("stash_type", default=TensorProto.FLOAT)]}
        if not isinstance(tensor, Signal):
            own = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
            return _Value(_without_nan(tensor, node.output[0]), own, used)
        kind = _RESULT_KINDS.get(name, values[name == "Where"].kind)
        typed = _typed(replace(tensor, whole=kind not in FLOAT_NAMES), kind)
        unlimited = kind in INTEGER_NAMES and name not in _RESULT_KINDS and any(v.unlimited for v in values)
        result = _Value(typed.tensor, kind, typed.float_types | used, unlimited)
        return self._fitted(result) if name in _MAY_OVERFLOW else result

    def _cast(self, value: _Value, kind: int) -> _Value:
        result = _typed(cast(self.circuit, value.tensor, kind), kind)
        tensor = result.tensor
        if not isinstance(tensor, Signal):
            return result
        if (value.kind, kind) == (TensorProto.DOUBLE, TensorProto.FLOAT):
            tensor = self.circuit.rounded(tensor)
        unlimited = kind in INTEGER_NAMES and (value.unlimited or value.kind in FLOAT_NAMES)
        result = _Value(tensor, kind, value.float_types | result.float_types, unlimited)
        return result if kind == value.kind else self._fitted(result)

    def _fitted(self, value: _Value) -> _Value:
        """Undefined where its type overflows. Positions and truths stay far within 32 bits."""
        roomy = value.kind in (TensorProto.INT32, TensorProto.INT64) and not value.unlimited
        if value.kind not in INTEGER_NAMES or roomy:
            return value
        fit = partial(fitting, kind=value.kind)
        tensor = formula(
            self.circuit, lambda arithmetic, x: arithmetic.each(fit, x), value.tensor, whole=True
        )
        return replace(value, tensor=tensor)


def _typed(tensor: Tensor, kind: int) -> _Value:
    """A constant is exact whatever its type: only what is computed from it can round."""
    rounds = isinstance(tensor, Signal) and kind in FLOAT_NAMES
    return _Value(tensor, kind, frozenset([FLOAT_NAMES[kind]] if rounds else []))


def _without_nan(array: np.ndarray, name: str) -> np.ndarray:
    if (array != array).any():
        place = list(map(int, np.argwhere(np.atleast_1d(array != array))[0]))
        raise InputError(
            f"the weight `{name}` is NaN at {place}; its training may have diverged, so export a sound copy"
        )
    return array


def _described(node: onnx.NodeProto) -> str:
    return f"{node.op_type} (`{node.name or node.output[0]}`)"
