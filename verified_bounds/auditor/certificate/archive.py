"""The ZIP archive: its description and its arrays, within the limits on their size."""

import json
import math
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from ..control import Unreadable, tick
from .fields import list_of, one_of, record, require, shown, text, whole

FORMAT = "verified-bounds certificate"
TYPE = one_of("bool", "uint8", "int8", "int16", "int32", "int64", "uint32", "uint64", "float32", "float64")
ARRAYS = list_of(record(dict, False, name=text, type=TYPE, shape=list_of(whole(0, 2**33), 0, 8)), 0, 10**6)
# What zipfile and json raise on bad bytes. RuntimeError covers encryption, and nesting that is too deep.
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, OverflowError, zipfile.BadZipFile, zlib.error)


class Arrays(dict[str, np.ndarray]):
    def take(self, name: str, kind: str, *shape: int | None) -> np.ndarray:
        """The array, if it has this type and shape and is finite. None stands for any length."""
        require(name in self, f"the array {name} is missing")
        array = self[name]
        fits = array.ndim == len(shape) and all(n in (None, array.shape[i]) for i, n in enumerate(shape))
        wanted = " x ".join("any" if n is None else str(n) for n in shape)
        require(fits and array.dtype.name == kind, f"the array {name} must be {kind}, of the shape {wanted}")
        require(np.isfinite(array).all(), f"the array {name} must be finite")
        return array


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    try:
        with zipfile.ZipFile(path) as archive:
            require(len(archive.NameToInfo) == len(archive.namelist()), "two of its members have one name")
            require(_size(archive, "certificate.json") <= 2**28, "its description has more than 2^28 bytes")
            description = _description(_member(archive, "certificate.json"))
            room = min(2**33, 1100 * os.path.getsize(path))
            return description, _arrays(archive, description.get("arrays"), room)
    except DAMAGE as error:
        raise Unreadable(f"it cannot be read as a certificate: {ascii(str(error))[1:-1][:200]}") from None


def _size(archive: zipfile.ZipFile, name: str) -> int:
    """As the member declares it. zipfile never unpacks more."""
    require(name in archive.NameToInfo, f"the archive has no member {shown(name)}")
    packing = archive.getinfo(name).compress_type
    require(packing in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "members must be stored or deflated")
    return archive.getinfo(name).file_size


def _member(archive: zipfile.ZipFile, name: str) -> bytearray:
    content = bytearray()
    with archive.open(name) as member:
        while part := member.read(2**20):
            tick()
            content += part
    require(len(content) == _size(archive, name), f"the member {shown(name)} is shorter than it declares")
    return content


def _description(content: bytearray) -> dict[str, Any]:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require(len(dict(pairs)) == len(pairs), "an object of the description has a key twice")
        return dict(pairs)

    def integer(digits: str) -> int:
        tick()  # This also lets other threads run during a long parse.
        return int(digits)

    # NaN and Infinity are not JSON, and `integer` refuses them.
    found = json.loads(content.decode(), object_pairs_hook=table, parse_int=integer, parse_constant=integer)
    require(isinstance(found, dict) and found.get("format") == FORMAT, f"it is not a {FORMAT}")
    version = whole()(found.get("version"), "version")
    require(version != 1, "it is of version 1: run `verified-bounds migrate OLD -o NEW`, and audit NEW")
    require(version == 2, f"it is of version {version}, and this auditor reads version 2")
    return found


def _arrays(archive: zipfile.ZipFile, entries: Any, room: int) -> Arrays:
    arrays, listed = Arrays(), [tuple(entry.values()) for entry in ARRAYS(entries, "arrays")]
    for name, kind, shape in listed:  # Nothing is unpacked until all sizes are known to fit.
        size = math.prod(shape) * np.dtype(kind).itemsize
        room -= size
        require(room >= 0, "the arrays take more than 2^33 bytes, or 1,100 times the file's size")
        require(_size(archive, name) == size, f"the array {shown(name)} does not fit its shape")
    for name, kind, shape in listed:
        require(name not in arrays, f"the array {shown(name)} is listed twice")
        content = _member(archive, name)
        require(kind != "bool" or not content.strip(b"\0\1"), f"the array {shown(name)} must hold 0 or 1")
        stored = np.frombuffer(content, np.dtype(kind).newbyteorder("<"))
        arrays[name] = stored.astype(kind, copy=False).reshape(shape)
        arrays[name].flags.writeable = False
    return arrays
