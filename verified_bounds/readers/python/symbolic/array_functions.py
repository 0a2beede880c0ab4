"""NumPy's functions whose own code would compare traced numbers one by one, or would refuse them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.readers.python.paths.exploring import Run
from verified_bounds.readers.python.paths.merging import Merger
from verified_bounds.readers.python.symbolic import dtypes
from verified_bounds.readers.python.symbolic.traced import (
    ARRAY_RULES,
    along,
    array_kind,
    built,
    each,
    kind_of,
    objects,
    traced_in,
    typed,
    wrapped,
)

LARGEST_MATRIX = 5  # determinants are written out in full


def _array(values: Any) -> Any:
    return wrapped(typed(values))


def _choice(graph: Graph, condition: int, then: int, otherwise: int) -> int:
    return Merger(graph, builders.truth(graph, condition))(then, otherwise)


def _where(run: Run, condition: Any, then: Any, otherwise: Any) -> Any:
    ways = [typed(then), typed(otherwise)]
    kind = (
        dtypes.common(kind_of(item) for way in ways for item in way.flat[:1]) if ways[0].size else np.float64
    )
    return each(partial(built, run, kind, _choice), condition, *(typed(way, kind) for way in ways))


def _blank(fill: float | None) -> Callable[..., Any]:
    def like(_: Run, a: Any, *arguments: Any, **options: Any) -> Any:
        def made(fill_value: Any, dtype: Any = None, *_: Any, shape: Any = None, **__: Any) -> Any:
            kind = array_kind(typed(a)) if dtype in (None, object) else dtypes.in_numpy(dtype)
            size = objects(a).shape if shape is None else shape
            return wrapped(np.broadcast_to(typed(fill_value, kind), size).copy())

        return made(*arguments, **options) if fill is None else made(fill, *arguments, **options)

    return like


def _select(run: Run, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(run, condition, choice, default)
    return default


def _clip(_: Run, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, ufunc in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        if limit is not None:
            a = ufunc(_array(a), _array(limit))
    return a


def _interp(run: Run, x: Any, xp: Any, fp: Any) -> Any:
    return each(lambda item: built(run, np.float64, builders.interp, item, list(xp), list(fp)), x)


def _searchsorted(run: Run, a: Any, v: Any, side: str = "left") -> Any:
    edges, counts = objects(a).tolist(), list(range(len(a) + 1))
    if side == "left":
        return len(edges) - _searchsorted(run, [-edge for edge in reversed(edges)], -_array(v), "right")
    return each(lambda item: built(run, np.int64, builders.lookup, item, edges, counts), v)


def _ranking(build: Callable[..., int]) -> Callable[..., Any]:
    return lambda run, a, axis=None: along(partial(built, run, np.int64, build), a, axis)


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda _, a, axis=None, **options: ufunc.reduce(_array(np.atleast_1d(typed(a))), axis, **options)


def _norm(run: Run, x: Any, ord: Any = None, axis: int | None = None) -> Any:
    x = wrapped(typed(x, np.float64))
    if ord is not None and (ord not in (1, 2, np.inf) or (axis is None and x.ndim > 1)):
        run.refuse("this norm cannot be traced; use the 1-, 2- or inf-norm of a vector")
    if ord in (None, 2):
        return np.sqrt(np.sum(x * x, axis))
    return np.sum(abs(x), axis) if ord == 1 else np.max(abs(x), axis)


def _cofactor(run: Run, matrix: np.ndarray, row: int, column: int) -> Any:
    minor = _determinant(run, np.delete(np.delete(matrix, row, 0), column, 1))
    return -minor if (row + column) % 2 else minor


def _determinant(run: Run, a: Any) -> Any:
    matrix = typed(a, np.float64)
    if matrix.shape != (len(matrix),) * 2 or len(matrix) > LARGEST_MATRIX:
        run.refuse(
            f"only a square matrix of up to {LARGEST_MATRIX} rows can be inverted; write out the result"
        )
    terms = (matrix[0, k] * _cofactor(run, matrix, 0, k) for k in range(len(matrix)))
    return sum(terms) if len(matrix) else built(run, np.float64, lambda _, one: one, 1)


def _solve(run: Run, a: Any, b: Any) -> Any:
    determinant, places = _determinant(run, a), range(len(a))
    adjugate = [[_cofactor(run, objects(a), row, column) for row in places] for column in places]
    solution = _array(adjugate) @ _array(b) / determinant
    run.solved.update(number.node for number in traced_in(solution))
    return solution


_RULES: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.select: _select,
    **dict.fromkeys((np.zeros_like, np.empty_like), _blank(0)),
    np.ones_like: _blank(1),
    np.full_like: _blank(None),
    np.clip: _clip,
    np.interp: _interp,
    np.searchsorted: _searchsorted,
    np.digitize: lambda run, x, bins, right=False: _searchsorted(run, bins, x, "left" if right else "right"),
    np.take: lambda _, a, indices: each(_array(typed(a).ravel()).__getitem__, typed(indices, np.int64)),
    np.argmax: _ranking(builders.argmax),
    np.argmin: _ranking(builders.argmin),
    np.sum: _reduction(np.add),
    np.prod: _reduction(np.multiply),
    np.any: _reduction(np.logical_or),
    np.all: _reduction(np.logical_and),
    **dict.fromkeys((np.min, np.amin), _reduction(np.minimum)),
    **dict.fromkeys((np.max, np.amax), _reduction(np.maximum)),
    **dict.fromkeys((np.round, np.around), lambda _, a, decimals=0: each(round, a, decimals)),
    np.linalg.norm: _norm,
    np.linalg.det: _determinant,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda run, a: _solve(run, a, np.eye(len(a))),
}
ARRAY_RULES.update(_RULES)
