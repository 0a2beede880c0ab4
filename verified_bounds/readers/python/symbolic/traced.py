"""The numbers and arrays that a function is given while it is traced. Each operation adds a node."""

import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from verified_bounds.model.language import builders
from verified_bounds.readers.python.effects.libraries import package_of
from verified_bounds.readers.python.effects.observer import unobserved
from verified_bounds.readers.python.effects.unknown import Symbolic
from verified_bounds.readers.python.paths.exploring import KEEPS_STATE, NeedsPlainNumber, Run
from verified_bounds.readers.python.symbolic import dtypes
from verified_bounds.readers.python.symbolic.dtypes import Kind
from verified_bounds.readers.python.symbolic.operations import conversion, result_of
from verified_bounds.readers.python.ufuncs import (
    BUILDERS,
    COMPARISONS,
    FORMULAS,
    OPERATORS,
    REFLECTED_OPERATORS,
    Builder,
)
from verified_bounds.readers.section import as_list

# By NumPy's function, a rule that takes the run and then the arguments. array_functions.py registers them.
ARRAY_RULES: dict[Any, Callable[..., Any]] = {}

_NO_EFFECT = {"minimum": math.inf, "fmin": math.inf, "maximum": -math.inf, "fmax": -math.inf}


def traced_in(value: Any) -> Iterator["Traced"]:
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield from traced_in(objects(value).ravel().tolist())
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


def kind_of(number: Any) -> Kind:
    return number.kind if isinstance(number, Traced) else dtypes.plain_kind(number)


def built(run: Run, kind: Kind, build: Builder, *arguments: Any) -> "Traced":
    """`build(graph, …)` of numbers and lists of numbers."""
    nodes = [[node_of(run, x) for x in a] if isinstance(a, list) else node_of(run, a) for a in arguments]
    operands = [node for part in nodes for node in as_list(part)]
    return Traced(run, run.rounding.inherited(build(run.graph, *nodes), operands), kind)


def converted(number: Any, kind: Kind) -> Any:
    """As `astype` converts it. A fraction stays exact among floats."""
    if not isinstance(number, Traced):
        stays = not isinstance(number, int | float | np.generic) and (kind is np.float64 or number is None)
        return number if stays else kind(number)
    return Traced(number.run, conversion(number.run, number.node, number.kind, kind), kind)


def objects(value: Any) -> np.ndarray:
    """An ordinary array of the same numbers, on which NumPy uses Python's operators."""
    return np.asarray(value, dtype=object)


def array_kind(array: np.ndarray) -> Kind:
    """The type of the items, had the array been made in an ordinary call."""
    if array.dtype != object:
        return array.dtype.type
    if isinstance(array, TracedArray):  # a Python number in it was put there by a function such as `np.put`
        return next((kind for kind in map(kind_of, array.flat) if kind not in dtypes.PYTHONS), np.float64)
    return dtypes.common(map(dtypes.in_numpy, set(map(kind_of, array.flat)) or [float]))


def typed(value: Any, kind: Kind = None) -> np.ndarray:
    """`objects`, with every item of the one NumPy type. Python's own numbers stay so, unless given a type."""
    array = value if isinstance(value, np.ndarray) else objects(value)
    if kind is None and array is not value and not array.ndim:
        return np.array([value], dtype=object).reshape(())
    kind = kind or array_kind(array)
    items = (item if kind_of(item) is kind else converted(item, kind) for item in array.flat)
    return np.fromiter(items, object, array.size).reshape(array.shape)


def plain(value: Any) -> Any:
    """An array that holds no traced number, with a numeric type again."""
    return np.array(objects(value).tolist()) if isinstance(value, TracedArray) else value


def wrapped(result: Any) -> Any:
    if not (isinstance(result, np.ndarray) and result.dtype == object):
        return type(result)(map(wrapped, result)) if type(result) in (list, tuple) else result
    if not isinstance(result, TracedArray) and all(isinstance(item, _NUMBERS) for item in result.flat):
        kind = array_kind(result)
        if any(kind_of(item) is not kind for item in result.flat):
            result = typed(result, kind)
    return result.view(TracedArray) if result.ndim else result.item()


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function of each element, with broadcasting."""
    return wrapped(np.frompyfunc(function, len(arguments), 1)(*map(objects, arguments)))


def along(function: Callable[[list[Any]], Any], values: Any, axis: int | None) -> Any:
    """The function of the items along an axis, or of all the items."""
    array = objects(values).ravel() if axis is None else np.moveaxis(objects(values), axis, -1)
    results = [function(row) for row in array.reshape(-1, array.shape[-1]).tolist()]
    return wrapped(objects(results).reshape(array.shape[:-1]))


def _element(run: Run, ufunc: np.ufunc, *operands: Any) -> Any:
    if ufunc.__name__ == "clip":
        return _element(run, np.minimum, _element(run, np.maximum, *operands[:2]), operands[2])
    return _computed(run, ufunc, operands, list(map(kind_of, operands)))


def _computed(run: Run, ufunc: np.ufunc, operands: Sequence[Any], kinds: list[Kind]) -> Any:
    name = ufunc.__name__
    infinite = [isinstance(x, float | np.floating) and math.isinf(x) for x in operands]
    if any(infinite) and name in COMPARISONS:
        return ufunc(*(x if endless else 0 for x, endless in zip(operands, infinite, strict=True)))
    if any(infinite) and operands[infinite.index(True)] == _NO_EFFECT.get(name):
        return converted(operands[1 - infinite.index(True)], dtypes.common(kinds))
    return Traced(run, *result_of(run, ufunc, [node_of(run, x) for x in operands], kinds))


@unobserved
def _operated(run: Run, ufunc: np.ufunc, operands: Sequence[Any], counting: bool) -> Any:
    """An operator on single numbers. It is Python's unless one of them is NumPy's."""
    kinds = list(map(kind_of, operands))
    if not all(kind in dtypes.PYTHONS for kind in kinds):
        return _computed(run, ufunc, operands, [np.int64 if counting and k is np.bool_ else k for k in kinds])
    if ufunc is np.power and (run.graph.value(node_of(run, operands[1])) or -1) < 0:
        kinds[0] = float
    result = _computed(run, ufunc, operands, dtypes.operator_kinds(ufunc, kinds))
    return converted(result, dtypes.in_python(kind_of(result)))


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def operate(self: "Traced", *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if others and getattr(type(others[0]), "__array_ufunc__", True) is None:
            return NotImplemented
        if not all(isinstance(other, _NUMBERS) for other in others):
            return ufunc(*operands)
        # NumPy adds objects with `+` to sum an array that it built itself, and a sum of truths is a count.
        counting = ufunc is np.add and package_of(sys._getframe(1).f_globals.get("__name__")) == "numpy"
        return _operated(self.run, ufunc, operands, counting)

    return operate


@unobserved
def _apply(run: Run, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if options.pop("where", True) is not True or method in ("at", "reduceat"):
        run.refuse("a ufunc's `where`, `at` and `reduceat` cannot be traced; use np.where")
    if ufunc.__name__ == "real":
        return inputs[0]
    if ufunc is np.divmod:
        return np.floor_divide(*inputs), np.remainder(*inputs)
    asked = options.pop("dtype", None)
    kind = None if asked in (None, object) else dtypes.in_numpy(asked)
    if method in ("reduce", "accumulate"):
        kind = kind or dtypes.reduced_kind(ufunc, array_kind(typed(inputs[0])))
    elif ufunc.__name__ in COMPARISONS:
        kind = None
    if ufunc.signature is None:
        # Naming an identity, even None, lets NumPy reduce over several axes at once.
        ufunc = np.frompyfunc(partial(_element, run, ufunc), ufunc.nin, 1, identity=None)
    return wrapped(getattr(ufunc, method)(*(typed(value, kind) for value in inputs), **options))


def call_numpy(
    own_code: Callable[..., Any], function: Any, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """`function`, by its rule if it has one and is given a traced number, and otherwise by `own_code`."""
    run = run_of(arguments, options)
    if run is not None and function in ARRAY_RULES:
        return ARRAY_RULES[function](run, *arguments, **options)
    if run is None and (function in ARRAY_RULES or function.__module__ == "numpy.linalg"):
        arguments = list(map(plain, arguments))
    return wrapped(own_code(*arguments, **options))


def _is_whole_array(array: np.ndarray) -> bool:
    return dtypes.in_python(array_kind(array)) is not float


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
                "an array of plain numbers cannot be changed in place; write `a = a + b` for `a += b`, and make it "
                "a state if later calls need it",
                NeedsPlainNumber,
            )
        if isinstance(target, TracedArray) and _is_whole_array(target) and not _is_whole_array(typed(result)):
            objects(target)[...] = typed(result)  # NumPy's `mean` divides a sum of whole numbers in place
        else:
            target[...] = result
        return target

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_numpy(function._implementation, function, arguments, options)

    def astype(self, dtype: Any, **_: Any) -> Any:
        kind = np.float64 if np.dtype(dtype) == object else dtypes.in_numpy(dtype)
        if (run := run_of(self)) is None:
            return plain(self).astype(kind)
        if np.dtype(kind).kind not in "biuf":
            run.refuse(f"{np.dtype(kind)} cannot be traced; leave it out, or use float64")
        return wrapped(typed(self, kind))


class Traced(_Dispatching, Symbolic):
    """A real number, known by its formula."""

    shape, ndim, size = (), 0, 1
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, run: Run, node: int, kind: Kind) -> None:
        self.run, self.node, self.kind = run, node, kind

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
        return self.run.holds(builders.truth(self.run.graph, self.node))

    def __index__(self) -> int:
        return self.run.index(self.node)

    def __float__(self) -> float:
        value = self.run.graph.value(self.node)
        if value is None or float(value) != value:
            self.run.refuse_conversion()
        return float(value)

    def __int__(self) -> int:
        if (value := self.run.graph.value(self.node)) is None:
            self.run.refuse(
                "`int(…)`, or storing in a plain array of integers, cannot be traced; write np.trunc(…) or "
                "np.floor(…), or give the array `dtype=float`"
            )
        return int(value)

    def __round__(self, digits: int | None = None) -> Any:
        scale: Any = Fraction(10) ** (digits or 0)
        return converted(
            np.rint(converted(self, float) * scale) / scale, int if digits is None else self.kind
        )

    def __floor__(self) -> Any:
        return converted(np.floor(self), int)

    def __ceil__(self) -> Any:
        return converted(np.ceil(self), int)

    def __trunc__(self) -> Any:
        return converted(self, int)

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return operator.floordiv(other, self), operator.mod(other, self)

    def item(self) -> "Traced":
        return converted(self, dtypes.in_python(self.kind))

    def copy(self) -> "Traced":
        return self


for _name, _ufunc in (OPERATORS | REFLECTED_OPERATORS).items():
    setattr(Traced, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in REFLECTED_OPERATORS.items():
    setattr(Traced, f"__r{_name}__", _operator(_ufunc, reflected=True))
_NUMBERS = (Traced, int, float, np.bool_, np.integer, np.floating, Fraction, Decimal)


class TracedArray(_Dispatching, np.ndarray):  # type: ignore[misc]
    """An array of objects: traced numbers and plain ones, all of one NumPy type."""

    def __getitem__(self, key: Any) -> Any:
        if (
            not isinstance(key, Traced)
            or key.kind in dtypes.TRUTHS
            or key.run.graph.value(key.node) is not None
        ):
            return super().__getitem__(_plain_key(key))
        pick = partial(builders.index, whole=key.node in key.run.whole)
        return along(lambda items: built(key.run, array_kind(self), pick, items, key), self, 0)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(_plain_key(key), typed(value, array_kind(self))[()])

    def fill(self, value: Any) -> None:
        self[...] = value

    def tolist(self) -> Any:
        return np.frompyfunc(_as_python, 1, 1)(objects(self)).tolist()

    def item(self, *position: Any) -> Any:
        return _as_python(objects(self).item(*position))

    def argmax(self, axis: int | None = None) -> Any:  # type: ignore[override]
        return np.argmax(self, axis)

    def argmin(self, axis: int | None = None) -> Any:  # type: ignore[override]
        return np.argmin(self, axis)


def _as_python(number: Any) -> Any:
    return number.item() if isinstance(number, Traced | np.generic) else number


def _plain_key(key: Any) -> Any:
    """A mask or a list of positions takes one path for each of its values. Its type says which it is."""
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    if isinstance(key, Traced):
        return bool(key) if key.kind in dtypes.TRUTHS else key
    if not isinstance(key, TracedArray) and (isinstance(key, slice) or run_of(key) is None):
        return key
    items = typed(key)
    is_mask = array_kind(items) is np.bool_
    taken = [(bool if is_mask else operator.index)(item) for item in items.flat]
    return np.array(taken, dtype=bool if is_mask else int).reshape(items.shape)
