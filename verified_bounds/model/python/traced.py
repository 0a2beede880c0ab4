"""The numbers and arrays that a function is given while it is traced. Each operation adds a node."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from verified_bounds.model import functions
from verified_bounds.model.formula import parse_formula
from verified_bounds.model.python.paths import KEEPS_STATE, NeedsPlainNumber, Run
from verified_bounds.model.python.ufuncs import BUILDERS, COMPARISONS, FORMULAS, ON_CONDITIONS, Builder

_NO_EFFECT = {"minimum": math.inf, "fmin": math.inf, "maximum": -math.inf, "fmax": -math.inf}


def traced_in(value: Any) -> Iterator["Traced"]:
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield from traced_in(value.ravel().tolist())
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from traced_in(item)


def run_of(*values: Any) -> Run | None:
    """The call that any traced number among the values belongs to."""
    return next((number.run for number in traced_in(values)), None)


def node_of(run: Run, value: Any) -> int:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Traced):
        if value.run is not run:
            run.refuse(f"the function keeps a value from an earlier call; {KEEPS_STATE}")
        return value.node
    if not isinstance(value, Real | Decimal):
        run.refuse(f"expected a real number, not a {type(value).__name__}; use numbers, lists and arrays")
    if not math.isfinite(value):
        run.refuse(f"{value} is not a real number; use a finite one")
    return run.graph.constant(Fraction(*value.as_integer_ratio()))  # type: ignore[union-attr]


def built(run: Run, build: Builder, *arguments: Any) -> "Traced":
    """`build(graph, …)` of numbers and lists of numbers."""
    nodes = [[node_of(run, x) for x in a] if isinstance(a, list) else node_of(run, a) for a in arguments]
    return Traced(run, build(run.graph, *nodes))


def objects(value: Any) -> np.ndarray:
    """An ordinary array of the same numbers, on which NumPy uses Python's operators."""
    return np.asarray(value, dtype=object)


def plain(value: Any) -> Any:
    """An array that holds no traced number, with a numeric type again."""
    return np.array(value.tolist()) if isinstance(value, TracedArray) else value


def wrapped(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(TracedArray) if result.ndim else result.item()
    return type(result)(map(wrapped, result)) if type(result) in (list, tuple) else result


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function of each element, with broadcasting."""
    return wrapped(np.frompyfunc(function, len(arguments), 1)(*map(objects, arguments)))


def along(function: Callable[[list[Any]], Any], values: Any, axis: int | None) -> Any:
    """The function of the items along an axis, or of all the items."""
    array = objects(values).ravel() if axis is None else np.moveaxis(objects(values), axis, -1)
    results = [function(row) for row in array.reshape(-1, array.shape[-1]).tolist()]
    return wrapped(objects(results).reshape(array.shape[:-1]))


def _element(run: Run, ufunc: np.ufunc, *operands: Any) -> Any:
    name = ufunc.__name__
    infinite = [isinstance(x, float) and math.isinf(x) for x in operands]
    if name == "clip":
        return _element(run, np.minimum, _element(run, np.maximum, *operands[:2]), operands[2])
    if any(infinite) and name in COMPARISONS:
        return bool(ufunc(*(x if endless else 0 for x, endless in zip(operands, infinite, strict=True))))
    if any(infinite) and operands[infinite.index(True)] == _NO_EFFECT.get(name):
        return operands[1 - infinite.index(True)]
    nodes = [node_of(run, x) for x in operands]
    if name in ON_CONDITIONS and not all(map(run.graph.is_condition, nodes)):
        run.refuse(
            "`&`, `|`, `^` and `~` are traced on comparisons only; bracket them, as in (x > 0) & (y > 0)"
        )
    if name in FORMULAS:
        names = dict(zip("xy", nodes, strict=False))
        return Traced(run, parse_formula(run.graph, FORMULAS[name], names, name))
    if name not in BUILDERS:
        run.refuse(f"`{name}` cannot be traced; write it with arithmetic and the elementary functions")
    return Traced(run, BUILDERS[name](run.graph, *nodes))


def _apply(run: Run, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if options.pop("where", True) is not True:
        run.refuse("a ufunc's `where` cannot be traced; use np.where")
    if options.pop("dtype", None) not in (None, float, bool, object):
        run.refuse("rounding to another type cannot be traced; leave out `dtype`")
    if ufunc is np.divmod:
        return np.floor_divide(*inputs), np.remainder(*inputs)
    if ufunc.signature is None:
        ufunc = np.frompyfunc(partial(_element, run, ufunc), ufunc.nin, 1)
    return wrapped(getattr(ufunc, method)(*map(objects, inputs), **options))


class _Dispatching:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        [target, *_] = options.pop("out", [None])
        if (run := run_of(inputs)) is not None:
            result = _apply(run, ufunc, method, inputs, options)
        else:
            result = getattr(ufunc, method)(*map(plain, inputs), **options)
            if isinstance(result, np.ndarray) and result.dtype == float:
                result = wrapped(objects(result))
        if not isinstance(target, np.ndarray):
            return result
        if run is not None and target.dtype != object:
            run.refuse(
                "an array of plain numbers cannot be changed in place; write `a = a + b` for `a += b`",
                NeedsPlainNumber,
            )
        target[...] = result
        return target

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from verified_bounds.model.python.array_functions import call_numpy

        return call_numpy(function._implementation, function, arguments, options)

    def astype(self, dtype: Any, **_: Any) -> Any:
        if (run := run_of(self)) is None:
            return plain(self).astype(dtype)
        kind = np.dtype(dtype)
        if kind not in (float, object, bool, int):
            run.refuse(f"rounding to {kind} cannot be traced; leave it out, or use float64")
        if kind.kind == "i":
            return each(lambda x: x if node_of(run, x) in run.whole else np.trunc(x), self)
        return np.not_equal(self, 0) if kind.kind == "b" else each(lambda x: x, self)  # type: ignore[call-overload]


class Traced(_Dispatching, NDArrayOperatorsMixin):
    """A real number, known by its formula."""

    shape, ndim, size = (), 0, 1

    def __init__(self, run: Run, node: int) -> None:
        self.run, self.node = run, node

    def __repr__(self) -> str:
        return "<traced number>"

    def __format__(self, _: str) -> str:
        return repr(self)

    def __deepcopy__(self, _: Any) -> "Traced":
        return self

    def __getattr__(self, name: str) -> Any:
        """NumPy applies a ufunc to an array of objects by calling each one's method of that name."""
        if name in BUILDERS or name in FORMULAS:
            return partial(getattr(np, name), self)
        raise AttributeError(f"a traced number has no attribute `{name}`")

    def __bool__(self) -> bool:
        return self.run.holds(functions.truth(self.run.graph, self.node))

    def __index__(self) -> int:
        return self.run.index(self.node)

    def __float__(self) -> float:
        value = self.run.graph.value(self.node)
        if value is None or float(value) != value:
            self.run.refuse_conversion()
        return float(value)

    def __int__(self) -> int:
        if (value := self.run.graph.value(self.node)) is None:
            self.run.refuse("`int(…)` cannot be traced; leave it out, or write np.trunc(…) or np.floor(…)")
        return int(value)

    def __round__(self, digits: int | None = None) -> Any:
        scale: Any = Fraction(10) ** (digits or 0)
        return np.rint(self * scale) / scale

    def __floor__(self) -> Any:
        return np.floor(self)

    def __ceil__(self) -> Any:
        return np.ceil(self)

    def __trunc__(self) -> Any:
        return np.trunc(self)

    def item(self) -> "Traced":
        return self

    copy = item


class TracedArray(_Dispatching, np.ndarray):  # type: ignore[misc]
    """An array of objects: traced numbers and plain ones."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Traced) or key.run.graph.value(key.node) is not None:
            return super().__getitem__(_plain_key(key))
        pick = partial(functions.index, whole=key.node in key.run.whole)
        return along(lambda items: built(key.run, pick, items, key), self, 0)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(_plain_key(key), value)

    def argmax(self, axis: int | None = None) -> Any:  # type: ignore[override]
        return np.argmax(self, axis)

    def argmin(self, axis: int | None = None) -> Any:  # type: ignore[override]
        return np.argmin(self, axis)


def _plain_key(key: Any) -> Any:
    """A mask or a list of positions takes one path for each of its values."""
    if not isinstance(key, TracedArray):
        return key
    is_mask = all(x.run.graph.is_condition(x.node) for x in traced_in(key))
    return plain(each(bool if is_mask else operator.index, key) if run_of(key) else key)
