"""A stand-in for whatever earlier calls may have left in a variable. It shows whether that is ever read."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_PASSED_ON = (
    *(side + name for name in _BINARY for side in ("", "r")),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "round"),
    *("call", "getitem", "setitem", "delitem", "next"),
)
_ADDING = ("append", "appendleft", "extend", "insert", "add", "update", "clear")
_READING = ("bool", "float", "int", "index", "len", "iter", "contains", "hash", "array", "enter")


class WasRead(BaseException):
    """Not an Exception, so that the function does not catch it."""


class Unknown:
    """Anything computed from it is unknown too, so a tally or a list of past calls may grow unread."""

    __array_ufunc__ = None

    def __init__(self, on_read: Callable[[], None]) -> None:
        vars(self)["_on_read"] = on_read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _nothing if name in _ADDING else self

    def __setattr__(self, name: str, value: Any) -> None:
        pass

    def __format__(self, _: str) -> str:
        return "<unknown>"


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
