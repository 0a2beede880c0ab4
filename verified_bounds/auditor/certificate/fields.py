"""Typed reading of JSON values. Each function returns what was asked for, or says why the file is unreadable."""

import re
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any, TypeVar

from ..control import Unreadable, tick

Value = TypeVar("Value")

RATIONAL = re.compile(r"(-?[0-9]{1,1807})(?:/([0-9]{1,1807}))?")
RATIONAL_BITS = 6000


def require(condition: object, cause: str) -> None:
    tick()
    if not condition:
        raise Unreadable(cause)


def shown(value: Any) -> str:
    """A value from the file, made fit for a one-line message."""
    return "a list or table" if isinstance(value, list | dict) else ascii(value)[:60]


def having(value: Any, what: str, keys: str) -> dict[str, Any]:
    """An object with at least these keys."""
    require(isinstance(value, dict), f"{what} must be an object")
    for key in keys.split():
        require(key in value, f"{what} lacks the key `{key}`")
    return value


def record(value: Any, what: str, keys: str, optional: str = "") -> dict[str, Any]:
    """An object with these keys, and no others but the optional ones, which default to None."""
    unknown = having(value, what, keys).keys() - {*keys.split(), *optional.split()}
    require(not unknown, f"{what} has the unknown key {shown(min(unknown, default=''))}")
    return dict.fromkeys(optional.split()) | value


def listed(value: Any, what: str, least: int = 0, most: int = 10**7) -> list[Any]:
    require(isinstance(value, list), f"{what} must be a list")
    require(least <= len(value) <= most, f"{what} must have from {least:,} to {most:,} entries")
    return value


def mapping(value: Any, what: str, read: Callable[[Any], Value]) -> dict[str, Value]:
    """A list of `[name, value]`."""
    pairs = [listed(pair, f"an entry of {what}", 2, 2) for pair in listed(value, what)]
    found = {text(name, f"a name in {what}"): read(entry) for name, entry in pairs}
    require(len(found) == len(pairs), f"{what} has a name twice")
    return found


def text(value: Any, what: str) -> str:
    require(isinstance(value, str), f"{what} must be a string")
    return value


def flag(value: Any, what: str) -> bool:
    require(isinstance(value, bool), f"{what} must be true or false")
    return value


def one_of(value: Any, what: str, options: Collection[str]) -> str:
    require(text(value, what) in options, f"{what} cannot be {shown(value)}")
    return value


def whole(value: Any, what: str, least: int = 0, most: int = 2**63 - 1) -> int:
    if type(value) is not int or not least <= value <= most:
        raise Unreadable(f"{what} must be a whole number from {least:,} to {most:,}, not {shown(value)}")
    return value


def double(value: Any, what: str, least: float, most: float) -> float:
    fits = type(value) in (int, float) and least <= value <= most
    require(fits, f"{what} must be a number from {least:g} to {most:g}, not {shown(value)}")
    return float(value)


def rational(value: Any, what: str) -> Fraction:
    match = RATIONAL.fullmatch(text(value, what))
    above, below = (int(match[1]), int(match[2] or 1)) if match else (0, 0)
    fits = below > 0 and max(above.bit_length(), below.bit_length()) <= RATIONAL_BITS
    require(fits, f'{what} must be a rational such as "-3/4", of at most {RATIONAL_BITS:,} bits')
    return Fraction(above, below)


def positive(value: Any, what: str, or_zero: bool = False) -> Fraction:
    number = rational(value, what)
    require(number > 0 or (or_zero and number == 0), f"{what} must be positive" + or_zero * " or 0")
    return number


def chance(value: Any, what: str, or_one: bool = False) -> Fraction:
    number = positive(value, what)
    require(number < 1 or (or_one and number == 1), f"{what} must be below 1" + or_one * ", or 1")
    return number


def maybe(read: Callable[..., Value], value: Any, *details: Any) -> Value | None:
    return None if value is None else read(value, *details)
