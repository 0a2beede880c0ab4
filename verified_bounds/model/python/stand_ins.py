"""A copy of a function that sees other `min`, `max` and `np`. The original and its module are not touched.

Following paths would trace `min` too, but after `u = min(u, 2)` Python itself rounds `0.1*u` on one path, so
the paths could not be proved to meet. And NumPy tells nobody when it builds an array from a list.
"""

from collections.abc import Callable
from functools import partial, reduce
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from verified_bounds.model.python.array_functions import call_numpy
from verified_bounds.model.python.traced import Traced, objects, plain, run_of, wrapped

_FROM_VALUES = ("array", "asarray", "asanyarray")
_BLANK = ("zeros", "ones", "full", "eye", "identity", "zeros_like", "ones_like", "full_like")
_NUMPY_FUNCTION = type(np.clip)


def with_stand_ins(function: Callable[..., Any]) -> Callable[..., Any]:
    """The functions of the same module that it calls by name get the stand-ins too."""
    if isinstance(function, partial):
        return partial(with_stand_ins(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(with_stand_ins(function.__func__), function.__self__)
    return _Module(function.__globals__).seen(function) if isinstance(function, FunctionType) else function


class _Module:
    def __init__(self, original: dict[str, Any]) -> None:
        self._original = original
        self._copies: dict[FunctionType, FunctionType] = {}
        self._names: dict[str, Any] = {"min": _extreme(min, np.minimum), "max": _extreme(max, np.maximum)}
        self._names |= {name: self.seen(value) for name, value in list(original.items())}

    def seen(self, value: Any) -> Any:
        if value is np:
            return _NumPy(np)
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
    """NumPy, except that its arrays of floats can hold traced numbers."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if value is np.linalg:
            return _NumPy(value)
        if name in _FROM_VALUES:
            return partial(_from_values, value)
        if name in _BLANK or name in ("empty", "empty_like"):
            return partial(_blank, getattr(np, name.replace("empty", "zeros")))
        if isinstance(value, _NUMPY_FUNCTION):
            return lambda *arguments, **options: call_numpy(value, value, arguments, options)
        return value


def _from_values(make: Callable[..., Any], values: Any, dtype: Any = None, **options: Any) -> Any:
    if run_of(values) is None:
        return _roomy(make(plain(values), dtype, **options))
    array = wrapped(make(values, **options))
    return array if dtype is None else array.astype(dtype)


def _blank(make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return _roomy(make(*arguments, **options))


def _roomy(array: np.ndarray) -> Any:
    return wrapped(objects(array)) if array.dtype in (float, object) and array.ndim else array
