"""The ZIP archive: its description and its arrays, within the limits on their size."""

import json
import math
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from ..control import Unreadable, tick
from .fields import having, listed, one_of, require, shown, text, whole

FORMAT = "verified-bounds certificate"
TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "uint32", "uint64", "float32", "float64")
# What zipfile and json raise on bad bytes. RuntimeError covers encryption, and nesting that is too deep.
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, OverflowError, zipfile.BadZipFile, zlib.error)


class Arrays:
    """The arrays by name. Each is handed out once, so that those which nothing asks for can be refused."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.left = arrays

    def take(self, name: str, kind: str, *shape: int | None) -> np.ndarray:
        """The array, if it has this type and shape and is finite. None stands for any length."""
        require(name in self.left, f"the array {name} is missing")
        array = self.left.pop(name)
        require(array.dtype.name == kind, f"the array {name} must be of the type {kind}")
        require_shape(array, f"the array {name}", *shape)
        require(np.isfinite(array).all(), f"the array {name} must be finite")
        return array


def require_shape(array: np.ndarray, what: str, *shape: int | None) -> None:
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    wanted = " × ".join("any" if n is None else str(n) for n in shape)
    require(fits, f"{what} must have the shape {wanted}, not {array.shape}")


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            require(len(set(names)) == len(names), "two members of the archive have one name")
            description = _description(_member(archive, "certificate.json", 2**28))
            room = min(2**33, 1100 * os.path.getsize(path))
            return description, _arrays(archive, description["arrays"], room)
    except DAMAGE as error:
        raise Unreadable(f"it cannot be read as a certificate: {ascii(str(error))[1:-1][:200]}") from None


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytearray:
    require(name in archive.NameToInfo, f"the archive has no member {shown(name)}")
    packing = archive.getinfo(name).compress_type
    require(packing in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "members must be stored or deflated")
    content = bytearray()
    with archive.open(name) as member:
        while part := member.read(2**20):
            content += part
            require(len(content) <= most, f"the member {shown(name)} has more than {most:,} bytes")
    return content


def _description(content: bytearray) -> dict[str, Any]:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require(len(dict(pairs)) == len(pairs), "an object of the description has a key twice")
        return dict(pairs)

    def integer(digits: str) -> int:
        tick()  # This also lets other threads run during a long parse.
        return int(digits)

    def constant(name: str) -> None:
        raise Unreadable(f"the description holds {name}, which is not JSON")

    found = json.loads(content.decode(), object_pairs_hook=table, parse_int=integer, parse_constant=constant)
    require(isinstance(found, dict) and found.get("format") == FORMAT, f"it is not a {FORMAT}")
    version = whole(found.get("version"), "`version`")
    require(
        version != 1, "it is of version 1: run `verified-bounds migrate OLD -o NEW`, and audit the new file"
    )
    require(version == 2, f"it is of version {version}, and this auditor reads version 2")
    return having(found, "the description", "arrays problem claims")


def _arrays(archive: zipfile.ZipFile, entries: Any, room: int) -> Arrays:
    arrays = {}
    for entry in listed(entries, "`arrays`", 0, 10**6):
        entry = having(entry, "an entry of `arrays`", "name type shape")
        name = text(entry["name"], "an array's name")
        require(name not in arrays, f"the array {shown(name)} is listed twice")
        kind = np.dtype(one_of(entry["type"], "an array's type", TYPES))
        shape = [whole(n, "an array's length", 0, 2**33) for n in listed(entry["shape"], "a shape", 0, 8)]
        size = math.prod(shape) * kind.itemsize
        room -= size
        require(room >= 0, "the arrays take more than 2^33 bytes, or 1,100 times the file's size")
        content = _member(archive, name, size)
        require(len(content) == size, f"the array {shown(name)} is shorter than its shape")
        if kind == np.bool_:
            require(not content.translate(None, b"\0\1"), f"the array {shown(name)} must hold 0 or 1")
        arrays[name] = np.frombuffer(content, kind.newbyteorder("<")).astype(kind, copy=False).reshape(shape)
        arrays[name].flags.writeable = False
    return Arrays(arrays)
