"""ONNX's whole-number types: what each holds, and what an input of one sees."""

from collections.abc import Container

import numpy as np
from onnx import TensorProto, helper

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders

INTEGER_NAMES: dict[int, str] = {
    kind: helper.tensor_dtype_to_np_dtype(kind).name
    for kind in (
        *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
        *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
    )
}
WHOLE_NAMES = INTEGER_NAMES | {TensorProto.BOOL: "bool"}


def truncate(graph: Graph, x: int) -> int:
    negative = graph.add(Op.LT, x, graph.constant(0))
    return builders.select(graph, negative, builders.ceil(graph, x), graph.add(Op.FLOOR, x))


def fitting(graph: Graph, x: int, kind: int) -> int:
    """x, but undefined where its type cannot hold it: runtimes then wrap, saturate or fail."""
    name = INTEGER_NAMES[kind]
    limits = np.iinfo(name)
    above = graph.add(Op.LT, graph.constant(limits.min - 1), x)
    below = graph.add(Op.LT, x, graph.constant(limits.max + 1))
    overflow = builders.undefined(graph, f"a value in a network that does not fit {name}")
    return builders.select(graph, builders.logical_and(graph, above, below), x, overflow)


def as_input(graph: Graph, x: int, kind: int, whole: Container[int]) -> int:
    """What an input of this type receives for x, as NumPy's `astype` converts it."""
    if kind == TensorProto.BOOL:
        return builders.truth(graph, x)
    if kind not in INTEGER_NAMES or (kind == TensorProto.INT64 and x in whole):
        return x  # NumPy raises on a whole number that int64 cannot hold, so no run goes on from one
    return fitting(graph, x if x in whole else truncate(graph, x), kind)
