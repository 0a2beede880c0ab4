"""A stand-in for whatever earlier calls may have left in a variable. It shows whether that is ever read."""

import dis
import sys
from collections.abc import Callable
from functools import lru_cache
from numbers import Real
from types import CodeType
from typing import Any, NoReturn

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_PASSED_ON = (
    *(side + name for name in _BINARY for side in ("", "r")),
    "neg",
    "pos",
    "abs",
    "round",
    "setitem",
)
_ADDING = ("append", "appendleft", "extend", "insert", "add", "update", "clear", "write", "flush")
_READING = (
    *("bool", "float", "int", "index", "len", "iter", "next", "contains", "hash", "array", "enter", "call"),
    *("lt", "le", "gt", "ge", "eq", "ne", "delitem"),
)


class WasRead(BaseException):
    """Not an Exception, so that the function does not catch it."""


class Symbolic:
    """Stands for many values at once, as an unknown and a traced number do."""


class Unknown(Symbolic):
    """Sums with it are unknown too, and items can be added to it. So a tally or a record may grow unread."""

    __array_ufunc__ = None

    def __init__(self, on_read: Callable[[], None]) -> None:
        vars(self)["_on_read"] = on_read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _nothing if name in _ADDING else _read(self)

    def __getitem__(self, key: Any) -> "Unknown":
        caller = sys._getframe(1)
        return self if _only_updates(caller.f_code, caller.f_lasti) else _read(self)

    def __setattr__(self, name: str, value: Any) -> None:
        pass

    def __format__(self, _: str) -> str:
        return "<unknown>"


@lru_cache(256)
def _only_updates(code: CodeType, offset: int) -> bool:
    """Whether the subscript is as in `a[k] += 1` or `a[k].append(1)`."""
    steps = list(dis.get_instructions(code))
    at = max(k for k, step in enumerate(steps) if step.offset <= offset)
    is_augmented = [step.opname for step in steps[at - 2 : at]] == ["COPY", "COPY"]
    return is_augmented or (
        steps[at + 1].opname in ("LOAD_METHOD", "LOAD_ATTR") and steps[at + 1].argval in _ADDING
    )


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _pass_on(self: Unknown, *_: Any, **__: Any) -> Unknown:
    return self


def _read(self: Unknown, *_: Any, **__: Any) -> NoReturn:
    self._on_read()
    raise WasRead


for _names, _method in ((_PASSED_ON, _pass_on), (_READING, _read)):
    for _name in _names:
        setattr(Unknown, f"__{_name}__", _method)
Real.register(Unknown)  # so that a trace reads it, as it would any plain number
