"""One ufunc or conversion on single numbers, each known by its node and its type."""

from collections.abc import Sequence

import numpy as np

from verified_bounds.model.language import builders
from verified_bounds.model.language.formula import parse_formula
from verified_bounds.readers.python.paths.exploring import Run
from verified_bounds.readers.python.symbolic import dtypes
from verified_bounds.readers.python.symbolic.dtypes import Kind
from verified_bounds.readers.python.ufuncs import BUILDERS, FORMULAS, ON_CONDITIONS


def result_of(run: Run, ufunc: np.ufunc, nodes: Sequence[int], kinds: Sequence[Kind]) -> tuple[int, Kind]:
    name, graph, kind = ufunc.__name__, run.graph, dtypes.ufunc_kind(ufunc, *kinds)
    on_truths = kind is np.bool_ if name == "invert" else all(map(graph.is_condition, nodes))
    if name in ON_CONDITIONS and not on_truths:
        run.refuse(
            "`&`, `|`, `^` and `~` are traced on comparisons only; bracket them, as in (x > 0) & (y > 0)"
        )
    if name not in BUILDERS and name not in FORMULAS:
        run.refuse(f"`{name}` cannot be traced; write it with arithmetic and the elementary functions")
    if kind is None:
        listed = " and ".join(kind.__name__ for kind in kinds)
        run.refuse(f"NumPy has no `{name}` of {listed}; write `1 * (x > 0)` to use a comparison as a number")
    given, is_float = list(nodes), dtypes.in_python(kind) is float
    masks = name == "multiply" and any(kind in dtypes.TRUTHS for kind in kinds)
    is_narrow = kind in dtypes.ROUNDED or (is_float and not run.rounding.narrow.isdisjoint(given))
    rounds = is_narrow and not masks and name not in dtypes.NEVER_ROUND
    if rounds and kind is np.float16:
        _refuse_float16(run)
    if rounds or kind in dtypes.ROUNDED:
        narrow = np.float32 if rounds else kind
        nodes = [conversion(run, node, before, narrow) for node, before in zip(nodes, kinds, strict=True)]
    if name in FORMULAS:
        node = parse_formula(graph, FORMULAS[name], dict(zip("xy", nodes, strict=False)), name)
    else:
        node = (dtypes.on_truths(name, kind) or BUILDERS[name])(graph, *nodes)
    if rounds:
        return run.rounding.result(name, node, given), kind
    if is_float:
        return run.rounding.inherited(node, list(nodes)), kind
    return (dtypes.as_integer(graph, name, node, kind) if issubclass(kind, np.integer) else node), kind


def conversion(run: Run, node: int, before: Kind, kind: Kind) -> int:
    graph = run.graph
    if kind in dtypes.TRUTHS:
        return builders.truth(graph, node)
    if kind in dtypes.ROUNDED:
        value = graph.value(node)
        if not (np.can_cast(before, kind) if value is None else float(kind(value)) == value):
            if kind is np.float16:
                _refuse_float16(run)
            return run.rounding.rounded(node)
    elif dtypes.in_python(kind) is int and not np.can_cast(before, kind):
        return dtypes.overflowed(graph, node if node in run.whole else BUILDERS["trunc"](graph, node), kind)
    return node


def _refuse_float16(run: Run) -> None:
    run.refuse(
        "NumPy's rounding to float16 cannot be traced; use float64, and convert any narrower operand "
        "with `float(…)` or `.astype(float)`"
    )
