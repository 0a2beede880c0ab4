"""The certificate's container, and checked access to its parts."""

import json
import math
import os
import re
import zipfile
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from .graph import bits

_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "uint32", "uint64", "float32", "float64")
_RATIONAL = re.compile(r"-?[0-9]{1,2000}(/[1-9][0-9]{0,1999})?")


class Unreadable(Exception):
    """The file is not a well-formed certificate within the limits."""


def require(holds: object, rule: str) -> None:
    if not holds:
        raise Unreadable(f"the certificate is damaged ({rule}): certify the problem again")


def typed(value: Any, kind: type) -> Any:
    require(type(value) is kind, f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def whole(value: Any, least: int, most: int) -> int:
    require(least <= typed(value, int) <= most, f"a whole number is outside the limits {least} to {most:,}")
    return int(value)


def rational(text: Any) -> Fraction:
    require(_RATIONAL.fullmatch(typed(text, str)) and bits(Fraction(text)) <= 6000, "expected a rational")
    return Fraction(text)


class Arrays:
    """The arrays whose names start with a prefix."""

    def __init__(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def under(self, prefix: str) -> "Arrays":
        return Arrays(self._arrays, f"{self._prefix}{prefix}.")

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def get(self, name: str, dtype: str, *shape: int | None, finite: bool = True) -> Any:
        """As nested lists of Python numbers. A length of None stands for any."""
        array = self._arrays[self._prefix + name]
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=False)
        )
        require(fits and array.dtype.name == dtype, f"{self._prefix}{name} has the wrong type or shape")
        require(not finite or np.isfinite(array).all(), f"{self._prefix}{name} is not finite")
        require(array.size or len(array) <= 2**27, f"{self._prefix}{name} is too long")
        return array.tolist()


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    with zipfile.ZipFile(path) as archive:

        def content(name: str, most: int) -> bytes:
            member = archive.getinfo(name)
            require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "unknown compression")
            require(member.file_size <= most, f"{name} is past the limit of {most:,} bytes")
            with archive.open(member) as file:
                return file.read(member.file_size)

        description = json.loads(content("certificate.json", 2**28))
        require(description["format"] == "verified-bounds certificate", "unknown format")
        if typed(description["version"], int) not in (1, 2):
            raise Unreadable(
                f"the certificate has format version {description['version']}, and this auditor reads 1 and 2"
            )
        arrays, room = {}, min(2**33, 1100 * os.path.getsize(path))
        sizes = [archive.getinfo(entry["name"]).file_size for entry in typed(description["arrays"], list)]
        require(sum(sizes) <= room, f"its arrays are past the limit of {room:,} bytes")
        for entry, size in zip(description["arrays"], sizes, strict=True):
            name, shape = (
                typed(entry["name"], str),
                [whole(n, 0, 2**40 - 1) for n in typed(entry["shape"], list)],
            )
            require(
                name not in arrays and entry["type"] in _TYPES, "an array is repeated, or of unknown type"
            )
            dtype = np.dtype(entry["type"]).newbyteorder("<")
            require(size == math.prod(shape) * dtype.itemsize, f"{name} does not fit its shape")
            arrays[name] = np.frombuffer(content(name, room), dtype).reshape(shape)
    return description, Arrays(arrays)
