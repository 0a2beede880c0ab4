"""Reading an ONNX file: its constants, and the operators that one output depends on."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, inliner, numpy_helper, shape_inference
from onnx.checker import ValidationError

from verified_bounds.errors import InputError

MOST_BYTES = 500 * 10**6
_TOO_LARGE = f"over the limit of {MOST_BYTES // 10**6} MB for ONNX; export a smaller network"
_DAMAGED = "it is cut short, damaged or not an ONNX model; export it again"
FLOAT_NAMES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT16: "float16",
    TensorProto.BFLOAT16: "bfloat16",
}
READ_ONLY_SHAPES = ("Shape", "Size")


class Proto:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._model = _parse(path)
        self._graph = self._model.graph
        self._budget = MOST_BYTES - path.stat().st_size
        self.stored = {tensor.name: tensor for tensor in self._graph.initializer}
        self.inputs = [value for value in self._graph.input if value.name not in self.stored]
        self.metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        versions = [entry.version for entry in self._model.opset_import if entry.domain in ("", "ai.onnx")]
        self.opset = max(versions, default=onnx.defs.onnx_opset_version())

    @cached_property
    def output_shapes(self) -> dict[str, tuple[int, ...] | None]:
        """Each output in order, with its shape for one sample if the file declares it."""
        kinds = {value.name: value.type.tensor_type for value in self._graph.output}
        return {
            name: tuple(max(axis.dim_value, 1) for axis in kind.shape.dim) if kind.HasField("shape") else None
            for name, kind in kinds.items()
        }

    @cached_property
    def weights(self) -> set[str]:
        """The names of the stored tensors that are more than a shape or a single number."""
        return {
            name for name, tensor in self.stored.items() if tensor.dims and tensor.data_type in FLOAT_NAMES
        }

    @cached_property
    def constants(self) -> set[str]:
        """The tensors that do not depend on the inputs' values."""
        found = {"", *self.stored}
        for node in self._graph.node:
            has_body = any(attribute.HasField("g") for attribute in node.attribute)  # which may read anything
            if node.op_type in READ_ONLY_SHAPES or (found.issuperset(node.input) and not has_body):
                found.update(node.output)
        return found

    def operators_for(self, output: str) -> Iterator[onnx.NodeProto]:
        """The operators that the output depends on, in the order that they run."""
        wanted, kept = {output}, []
        for node in reversed(self._graph.node):
            if wanted.intersection(node.output):
                wanted.update(name for name in node.input if name)
                kept.append(node)
        return reversed(kept)

    def input_shapes(self, count: int) -> list[tuple[int, ...]]:
        """Each input's shape for one sample of `count` numbers. An axis of no fixed size is a batch."""
        declared = [value.type.tensor_type for value in self.inputs]
        shapes = [tuple(max(axis.dim_value, 1) for axis in kind.shape.dim) for kind in declared]
        if len(shapes) == 1 and not declared[0].HasField("shape"):
            return [(1, count)]
        if len(shapes) == 1 and shapes[0] and not any(axis.dim_value > 0 for axis in declared[0].shape.dim):
            return [(*shapes[0][:-1], count)]
        sizes = [int(np.prod(shape, dtype=object)) for shape in shapes]
        if sum(sizes) != count:
            listed = ", ".join(
                f"`{v.name}` of shape {list(s)}" for v, s in zip(self.inputs, shapes, strict=True)
            )
            batched = len(shapes) == 1 and len(shapes[0]) > 1 and shapes[0][0] * count == sizes[0]
            remedy = "export it with a batch of one" if batched else "give a formula or value for each"
            raise InputError(f"it takes {sum(sizes)} inputs ({listed}), but `inputs` lists {count}; {remedy}")
        return shapes

    def array(self, tensor: TensorProto) -> np.ndarray:
        try:
            if external_data_helper.uses_external_data(tensor):
                self._load_external(tensor)
            return numpy_helper.to_array(tensor)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, OSError, ValidationError) as error:
            raise InputError(f"`{tensor.name}` cannot be read ({error}); export the network again") from None

    def attributes(self, node: onnx.NodeProto) -> dict[str, Any]:
        values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        return {
            name: self.array(value) if isinstance(value, TensorProto) else value
            for name, value in values.items()
        }

    @cached_property
    def known_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes that onnx can infer, even past operators that we cannot evaluate."""
        graph = shape_inference.infer_shapes(self._model, data_prop=True).graph
        kinds = {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output)}
        return {
            name: tuple(axis.dim_value for axis in kind.shape.dim)
            for name, kind in kinds.items()
            if kind.HasField("shape") and all(axis.HasField("dim_value") for axis in kind.shape.dim)
        }

    def fix_input_shapes(self, shapes: list[tuple[int, ...]]) -> None:
        for value, shape in zip(self.inputs, shapes, strict=True):
            value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape))

    def _load_external(self, tensor: TensorProto) -> None:
        info = external_data_helper.ExternalDataInfo(tensor)
        folder = self._path.resolve().parent
        place = (folder / info.location).resolve()
        if place.parent != folder:
            raise InputError(f"its weights are in {info.location!r}, outside its folder; save them beside it")
        if not place.is_file():
            raise InputError(
                f"its weights are in {info.location!r}, which is missing; copy that file beside it"
            )
        self._budget -= info.length or place.stat().st_size
        if self._budget < 0:
            raise InputError(f"with its weights it is {_TOO_LARGE}")
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        tensor.data_location = TensorProto.DEFAULT


def _parse(path: Path) -> onnx.ModelProto:
    try:
        if not path.is_file():
            raise InputError("there is no such file; check the path")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it is {_TOO_LARGE}")
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror}); check the path") from None
    except DecodeError:
        raise InputError(_DAMAGED) from None
    # A file cut between two fields still parses, but the operator sets come after the graph.
    if not model.graph.output or not model.opset_import:
        raise InputError(_DAMAGED)
    try:
        return inliner.inline_local_functions(model) if model.functions else model
    except (RuntimeError, ValidationError):
        raise InputError(_DAMAGED) from None
