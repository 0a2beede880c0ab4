"""The type that a number would have in an ordinary call: `bool`, `int`, `float`, or a NumPy scalar type."""

from collections.abc import Iterable
from functools import cache
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.readers.python.ufuncs import BUILDERS, ON_CONDITIONS, Builder

Kind: TypeAlias = Any

PYTHONS = (bool, int, float)
TRUTHS = (bool, np.bool_)
ROUNDED = (np.float32, np.float16)
_ON_TRUTHS = {
    **dict.fromkeys(("add", "maximum", "fmax"), BUILDERS["logical_or"]),
    **dict.fromkeys(("multiply", "minimum", "fmin"), BUILDERS["logical_and"]),
    **dict.fromkeys(("absolute", "floor", "ceil", "trunc"), BUILDERS["positive"]),
}
_CAN_OVERFLOW = ("add", "subtract", "multiply", "negative", "absolute", "power", "square")
NEVER_ROUND = (
    *("negative", "positive", "absolute", "fabs", "sign", "minimum", "maximum", "fmin", "fmax"),
    *("floor", "ceil", "trunc", "rint"),
)


def plain_kind(number: Any) -> Kind:
    if isinstance(number, np.generic | bool):
        return type(number)
    return int if isinstance(number, Integral) else float


def in_numpy(kind: Kind) -> Kind:
    return np.dtype(kind).type


def in_python(kind: Kind) -> Kind:
    return {"b": bool, "i": int, "u": int}.get(np.dtype(kind).kind, float)


def common(kinds: Iterable[Kind]) -> Kind:
    """As in arithmetic, where Python's numbers take on the width of NumPy's."""
    return np.result_type(*(kind(0) for kind in set(kinds))).type


@cache
def ufunc_kind(ufunc: np.ufunc, *kinds: Kind) -> Kind | None:
    """The result's type, or None if NumPy has no such operation."""
    given = [kind if kind in (int, float) else np.dtype(kind) for kind in kinds]
    if all(kind in PYTHONS for kind in kinds):
        given = list(map(np.dtype, kinds))
    try:
        return ufunc.resolve_dtypes((*given, None))[-1].type
    except TypeError:
        return None


def operator_kinds(ufunc: np.ufunc, kinds: list[Kind]) -> list[Kind]:
    """In Python's own arithmetic a truth is 0 or 1."""
    return kinds if ufunc.__name__ in ON_CONDITIONS else [int if kind is bool else kind for kind in kinds]


def reduced_kind(ufunc: np.ufunc, kind: Kind) -> Kind:
    """The type in which `ufunc.reduce` works."""
    if ufunc.__name__.startswith("logical_"):
        return np.bool_
    return np.zeros(0, kind).sum().dtype.type if ufunc in (np.add, np.multiply) else kind


def on_truths(name: str, kind: Kind) -> Builder | None:
    return _ON_TRUTHS.get(name) if kind is np.bool_ else None


def as_integer(graph: Graph, name: str, node: int, kind: Kind) -> int:
    """The real result of the named ufunc, as it is in this type of integer."""
    if name == "reciprocal":
        return BUILDERS["trunc"](graph, node)
    return overflowed(graph, node, kind) if name in _CAN_OVERFLOW else node


def overflowed(graph: Graph, node: int, kind: Kind) -> int:
    """Wide signed integers are left to the comparison, so that a remainder does not loosen every bound."""
    if kind is int or (limits := np.iinfo(kind)).min <= -(2**31):
        return node
    if limits.min == 0:
        return graph.add(Op.MOD, node, graph.constant(limits.max + 1))
    return builders.wrap(graph, node, graph.constant(limits.min), graph.constant(limits.max + 1))
