"""A copy of a function that sees other `min`, `max` and `np`. The original and its module are not touched.

Following paths would trace `min` too, but after `u = min(u, 2)` Python itself rounds `0.1*u` on one path, so
the paths could not be proved to meet. And NumPy tells nobody when it builds an array from a list.
"""

from collections.abc import Callable
from functools import partial, reduce
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from verified_bounds.model.python.array_functions import call_numpy
from verified_bounds.model.python.traced import Traced, objects, plain, run_of, wrapped

_FROM_VALUES = ("array", "asarray", "asanyarray")
_BLANK = (
    "eye",
    "identity",
    *(name + like for name in ("zeros", "ones", "full", "empty") for like in ("", "_like")),
)
_NUMPY_FUNCTION: Any = type(np.clip)
_ROUTINES: Any = (BuiltinFunctionType, FunctionType, _NUMPY_FUNCTION)


def with_stand_ins(function: Any, roomy: bool) -> Callable[..., Any]:
    """The functions of the same module that it calls by name get the stand-ins too.

    If `roomy`, every new array of floats can be assigned traced numbers, but other libraries may refuse it.
    """
    if isinstance(function, partial):
        return partial(with_stand_ins(function.func, roomy), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(with_stand_ins(function.__func__, roomy), function.__self__)
    if isinstance(function, FunctionType):
        return _Module(function.__globals__, _NumPy(np, roomy)).seen(function)
    if isinstance(type(function).__call__, FunctionType):
        return with_stand_ins(function.__call__, roomy)
    return function


class _Module:
    def __init__(self, original: dict[str, Any], numpy: "_NumPy") -> None:
        self._original, self._numpy = original, numpy
        self._copies: dict[FunctionType, FunctionType] = {}
        self._names: dict[str, Any] = {"min": _extreme(min, np.minimum), "max": _extreme(max, np.maximum)}
        self._names |= {name: self.seen(value) for name, value in list(original.items())}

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

    def _cell(self, cell: CellType) -> CellType:
        try:
            seen = self.seen(cell.cell_contents)
        except ValueError:  # a variable that is not yet assigned
            return cell
        return cell if seen is cell.cell_contents else CellType(seen)


def _extreme(builtin: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def extreme(*arguments: Any, **options: Any) -> Any:
        items = list(arguments[0] if len(arguments) == 1 else arguments)
        numbers = all(isinstance(item, Traced) or np.isscalar(item) for item in items)
        if options or not numbers or run_of(items) is None:
            return builtin(items, **options)
        return reduce(ufunc, items)

    return extreme


class _NumPy:
    """NumPy, except that the arrays it builds from traced numbers are traced arrays."""

    def __init__(self, module: ModuleType, roomy: bool) -> None:
        self._module, self._roomy = module, roomy

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if value is np.linalg:
            return _NumPy(value, self._roomy)
        if name in _FROM_VALUES:
            return partial(self._from_values, value)
        if name in _BLANK:
            make = getattr(np, name.replace("empty", "zeros"))
            return lambda *arguments, **options: self._new(make(*arguments, **options))
        if isinstance(value, _NUMPY_FUNCTION):
            return lambda *arguments, **options: call_numpy(value, value, arguments, options)
        return value

    def _from_values(self, make: Callable[..., Any], values: Any, dtype: Any = None, **options: Any) -> Any:
        if run_of(values) is None:
            return self._new(make(plain(values), dtype, **options))
        array = wrapped(make(values, **options))
        return array if dtype is None else array.astype(dtype)

    def _new(self, array: np.ndarray) -> Any:
        return wrapped(objects(array) if self._roomy and array.dtype == float and array.ndim else array)
