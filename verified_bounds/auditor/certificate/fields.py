"""Readers of JSON values. Each takes a value and its path, and returns what it means or says why it is unreadable."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ..control import Unreadable, tick

Reader = Callable[[Any, str], Any]

RATIONAL = re.compile(r"(-?[0-9]{1,1807})(?:/([0-9]{1,1807}))?")


def require(condition: object, cause: str) -> None:
    tick()
    if not condition:
        raise Unreadable(cause)


def shown(text: str) -> str:
    """Text from the file, made fit for a one-line message."""
    return ascii(text[:60])


def anything(value: Any, path: str) -> Any:
    return value


def such(read: Reader, test: Callable[[Any], bool], wanted: str) -> Reader:
    def checked(value: Any, path: str) -> Any:
        found = read(value, path)
        require(test(found), f"{path} must be {wanted}")
        return found

    return checked


text = such(anything, lambda x: isinstance(x, str), "a string")
flag = such(anything, lambda x: isinstance(x, bool), "true or false")


def one_of(*options: str) -> Reader:
    return such(text, options.__contains__, f"one of {', '.join(options)}")


def whole(least: int = 0, most: int = 2**63 - 1) -> Reader:
    wanted = f"a whole number from {least:,} to {most:,}"
    return such(anything, lambda x: type(x) is int and least <= x <= most, wanted)


def double(least: float, most: float) -> Reader:
    wanted = f"a number from {least:g} to {most:g}"
    read = such(anything, lambda x: type(x) in (int, float) and least <= x <= most, wanted)
    return lambda value, path: float(read(value, path))


def rational(value: Any, path: str) -> Fraction:
    match = RATIONAL.fullmatch(text(value, path))
    above, below = (int(match[1]), int(match[2] or 1)) if match else (0, 0)
    fits = below > 0 and max(abs(above), below) < 1 << 6000
    require(fits, f'{path} must be a rational such as "-3/4", of at most 6,000 bits')
    return Fraction(above, below)


positive = such(rational, lambda x: x > 0, "positive")
not_negative = such(rational, lambda x: x >= 0, "at least 0")
below_one = such(positive, lambda x: x < 1, "below 1")
up_to_one = such(positive, lambda x: x <= 1, "at most 1")


def optional(read: Reader) -> Reader:
    return lambda value, path: None if value is None else read(value, path)


def list_of(read: Reader, least: int = 0, most: int = 10**7) -> Reader:
    wanted = f"a list of {least:,} to {most:,} entries"
    entries = such(anything, lambda x: isinstance(x, list) and least <= len(x) <= most, wanted)
    return lambda value, path: tuple(read(x, f"{path}[{i}]") for i, x in enumerate(entries(value, path)))


def map_of(read: Reader) -> Reader:
    """A list of `[name, value]`."""

    def mapping(value: Any, path: str) -> dict[str, Any]:
        pairs = list_of(list_of(anything, 2, 2))(value, path)
        found = {text(name, f"a name in {path}"): read(x, f"{path}[{shown(name)}]") for name, x in pairs}
        require(len(found) == len(pairs), f"{path} has a name twice")
        return found

    return mapping


def record(make: Callable[..., Any] = dict, closed: bool = True, /, **keys: Reader) -> Reader:
    """An object with these keys, and if `closed` no others. `make` gets their values."""

    def read(value: Any, path: str) -> Any:
        require(isinstance(value, dict), f"{path} must be an object")
        missing, unknown = sorted(keys.keys() - value.keys()), sorted(value.keys() - keys.keys())
        require(not missing, f"{path} lacks {', '.join(missing)}")
        require(not (closed and unknown), f"{path} cannot have {shown(', '.join(unknown))}")
        return make(**{key: reader(value[key], f"{path}.{key}") for key, reader in keys.items()})

    return read


def defaults(read: Reader, **values: Any) -> Reader:
    """For an object in which these keys may be left out."""
    return lambda value, path: read(values | value if isinstance(value, dict) else value, path)
