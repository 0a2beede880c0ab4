"""Reads a certificate's JSON and arrays, for which nobody vouches."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model import limits

Arrays = dict[str, NDArray[Any]]
Stored = tuple[dict[str, Any], Arrays]
Key = str | int

_RATIONAL = re.compile(r"-?[0-9]{1,2000}(/[1-9][0-9]{0,1999})?")


class Fields:
    """A JSON object, and the arrays whose names start with its prefix. A list is an object with the keys 0, 1, …"""

    def __init__(self, data: Any, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        self._data, self._arrays, self._prefix = data, arrays, prefix
        if type(data) is not dict:
            self.refuse("", "expected an object")

    def refuse(self, key: Key, cause: str) -> NoReturn:
        where = f"{self._prefix}{key}".strip(".") or "its description"
        raise UnreadableCertificate(
            f"the certificate is damaged ({where}: {cause}): certify the problem again"
        )

    def require(self, holds: Any, key: Key, cause: str) -> None:
        if not holds:
            self.refuse(key, cause)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def only(self, keys: Collection[str]) -> "Fields":
        if self._data.keys() != set(keys):
            self.refuse("", f"expected exactly the keys {', '.join(keys)}")
        return self

    def has(self, key: Key) -> bool:
        return key in self._data

    def is_null(self, key: Key) -> bool:
        return key in self._data and self._data[key] is None

    def value(self, key: Key, kind: type, optional: bool = False) -> Any:
        found = self._data.get(key)
        if type(found) is not kind and not (optional and self.is_null(key)):
            self.refuse(key, f"expected {kind.__name__}" if key in self._data else "missing")
        return found

    def whole(self, key: Key, least: int, most: int) -> int:
        if not least <= self.value(key, int) <= most:
            self.refuse(key, f"outside the limits {least} to {most:,}")
        return int(self._data[key])

    def real(self, key: Key, most: float) -> float:
        if type(self._data.get(key)) not in (int, float) or not 0 <= self._data[key] <= most:
            self.refuse(key, f"expected a number from 0 to {most:,}")
        return float(self._data[key])

    def text(self, key: Key) -> str:
        self.require(not re.search("[\ud800-\udfff]", self.value(key, str)), key, "not valid Unicode")
        return str(self._data[key])

    def choice(self, key: Key, options: Sequence[str]) -> Any:
        if self.value(key, str) not in options:
            self.refuse(key, f"expected one of {', '.join(options)}")
        return self._data[key]

    def rational(self, key: Key, optional: bool = True) -> Fraction | None:
        if (text := self.value(key, str, optional)) is None:
            return None
        self.require(_RATIONAL.fullmatch(text), key, 'expected a rational such as "-3/4"')
        value = Fraction(text)
        if max(value.numerator.bit_length(), value.denominator.bit_length()) > limits.CONSTANT_BITS:
            self.refuse(key, f"past the limit of {limits.CONSTANT_BITS:,} bits")
        return value

    def object(self, key: Key) -> "Fields":
        return Fields(self.value(key, dict), self._arrays, f"{self._prefix}{key}.")

    def items(self, key: Key, most: int | None = None) -> "Fields":
        """The list under this key."""
        items = self.value(key, list)
        if most is not None and len(items) > most:
            self.refuse(key, f"past the limit of {most:,}")
        return Fields(dict(enumerate(items)), self._arrays, f"{self._prefix}{key}.")

    def objects(self, key: Key, most: int | None = None) -> list["Fields"]:
        items = self.items(key, most)
        return list(map(items.object, items))

    def has_array(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def array(self, name: str, dtype: type, *shape: int | None, finite: bool = True) -> NDArray[Any]:
        """Numbers of this type and shape. None stands for any length."""
        array = self._arrays.get(self._prefix + name)
        if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape):
            self.refuse(name, f"expected an array of {np.dtype(dtype).name} with {len(shape)} axes")
        if any(wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)):
            self.refuse(name, f"expected the shape {shape}")
        self.require(not finite or np.isfinite(array).all(), name, "not every number is finite")
        return np.require(array, requirements=("C", "A", "W"))  # as kernels need it

    def only_arrays(self, names: Collection[str]) -> None:
        spare = self._arrays.keys() - {self._prefix + name for name in names}
        self.require(not spare, "", "an array belongs to nothing")
