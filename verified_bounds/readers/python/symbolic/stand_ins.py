"""A copy of a function that sees other `min`, `max` and `np`. The original and its module are not touched.

Following paths would trace `min` too, but after `u = min(u, 2)` Python itself rounds `0.1*u` on one path, so
the paths could not be proved to meet. And NumPy tells nobody when it builds an array from a list.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from verified_bounds.readers.python.effects.holders import ABSENT, Cell, Namespace
from verified_bounds.readers.python.symbolic import (
    array_functions,  # noqa: F401 (it registers its rules)
    dtypes,
)
from verified_bounds.readers.python.symbolic.traced import (
    Traced,
    call_numpy,
    converted,
    kind_of,
    objects,
    plain,
    run_of,
    typed,
    wrapped,
)

_FROM_VALUES = ("array", "asarray", "asanyarray")
_BLANK = (
    "eye",
    "identity",
    *(name + like for name in ("zeros", "ones", "full", "empty") for like in ("", "_like")),
)
_NUMPY_FUNCTION: Any = type(np.clip)
_ROUTINES: Any = (BuiltinFunctionType, FunctionType, _NUMPY_FUNCTION)


@contextmanager
def with_stand_ins(function: Any, roomy: bool) -> Iterator[Callable[..., Any]]:
    """The functions of the same module that it calls by name get the stand-ins too.

    If `roomy`, every new array of floats can be assigned traced numbers, but other libraries may refuse it.
    What the copies assign to globals and closures is passed on to the originals at the end.
    """
    modules: list[_Module] = []

    def copied(function: Any) -> Any:
        if isinstance(function, partial):
            return partial(copied(function.func), *function.args, **function.keywords)
        if isinstance(function, MethodType):
            return MethodType(copied(function.__func__), function.__self__)
        if isinstance(function, FunctionType):
            modules.append(_Module(function.__globals__, _NumPy(np, roomy)))
            return modules[0].seen(function)
        return copied(function.__call__) if isinstance(type(function).__call__, FunctionType) else function

    try:
        yield copied(function)
    finally:
        for module in modules:
            module.pass_on_writes()


class _Globals(dict[str, Any]):
    original: dict[str, Any]


class _Module:
    def __init__(self, original: dict[str, Any], numpy: "_NumPy") -> None:
        self._original, self._numpy = original, numpy
        self._copies: dict[FunctionType, FunctionType] = {}
        self._cells: dict[int, CellType] = {}
        self._twins: list[tuple[Namespace, Namespace]] = []
        self._names = _Globals(min=_extreme(min, np.minimum), max=_extreme(max, np.maximum))
        self._names.original = original
        self._names.update({name: self.seen(value) for name, value in list(original.items())})
        self._twins.append((Namespace(self._names, ""), Namespace(original, "")))

    def seen(self, value: Any) -> Any:
        if value is np:
            return self._numpy
        if isinstance(value, _ROUTINES) and vars(np).get(name := value.__name__) is value:
            return getattr(self._numpy, name)
        if not isinstance(value, FunctionType) or value.__globals__ is not self._original:
            return value
        if value not in self._copies:
            self._copies[value] = value  # until its copy is ready, in case it calls itself
            closure = tuple(map(self._cell, value.__closure__ or ()))
            copy = FunctionType(value.__code__, self._names, value.__name__, value.__defaults__, closure)
            copy.__kwdefaults__, copy.__dict__ = value.__kwdefaults__, value.__dict__
            self._copies[value] = copy
        return self._copies[value]

    def pass_on_writes(self) -> None:
        originals = {id(copy): original for original, copy in self._copies.items()}
        for copy, original in self._twins:
            for key in copy.changed():
                original.set(key, originals.get(id(value := copy.get(key)), value))

    def _cell(self, cell: CellType) -> CellType:
        original = Cell(cell, "")
        value = original.get("")
        if value is not ABSENT and (seen := self.seen(value)) is not value and id(cell) not in self._cells:
            self._cells[id(cell)] = CellType(seen)
            self._twins.append((Cell(self._cells[id(cell)], ""), original))
        return self._cells.get(id(cell), cell)


def _extreme(builtin: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def extreme(*arguments: Any, **options: Any) -> Any:
        items = list(arguments[0] if len(arguments) == 1 else arguments)
        numbers = all(isinstance(item, Traced) or np.isscalar(item) for item in items)
        if options or not numbers or run_of(items) is None:
            return builtin(items, **options)
        # The builtin gives one of its items as it is, so nothing is rounded.
        kinds = set(map(kind_of, items))
        kind = dtypes.common(map(dtypes.in_numpy, kinds))
        result = reduce(ufunc, [converted(item, kind) for item in items])
        if np.float32 in kinds and isinstance(result, Traced):
            result.run.rounding.narrow.add(result.node)
        return converted(result, dtypes.in_python(kind)) if kinds <= set(dtypes.PYTHONS) else result

    return extreme


class _NumPy:
    """NumPy, except that the arrays it builds from traced numbers are traced arrays."""

    def __init__(self, module: ModuleType, roomy: bool) -> None:
        vars(self).update(_module=module, _roomy=roomy)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._module, name, value)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if value is np.linalg:
            return _NumPy(value, self._roomy)
        if name in _FROM_VALUES:
            return partial(self._from_values, value)
        if name in _BLANK:
            return partial(self._blank, getattr(np, name.replace("empty", "zeros")))
        if isinstance(value, _NUMPY_FUNCTION):
            return lambda *arguments, **options: call_numpy(value, value, arguments, options)
        return value

    def _from_values(self, make: Callable[..., Any], values: Any, dtype: Any = None, **options: Any) -> Any:
        if run_of(values) is None:
            return self._new(make(plain(values), dtype, **options))
        array = wrapped(make(values, **options))
        return array if dtype is None else array.astype(dtype)

    def _blank(self, make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        array = call_numpy(make, make, arguments, options)
        if isinstance(array, np.ndarray) and array.dtype == object and run_of(arguments, options) is None:
            return wrapped(typed(array, np.float64))  # as from `dtype=state.dtype`
        return self._new(array)

    def _new(self, array: Any) -> Any:
        is_floats = isinstance(array, np.ndarray) and array.dtype == float and array.ndim
        return wrapped(objects(array)) if self._roomy and is_floats else array
