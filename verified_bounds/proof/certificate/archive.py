"""The certificate's container: a ZIP file with one JSON description and raw arrays."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.files import replacing
from verified_bounds.model.fields import Arrays, Fields

FORMAT = "verified-bounds certificate"
VERSION = 2  # earlier ones are migrated: see api/migration.py
MOST_DESCRIPTION_BYTES = 2**28
MOST_ARRAY_BYTES = 2**33

_DESCRIPTION = "certificate.json"
_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "uint32", "uint64", "float32", "float64")
_LEAST_DEFLATED = 1 / 1100  # deflate cannot shrink anything further


def write_archive(
    path: str | os.PathLike[str],
    description: dict[str, Any],
    arrays: Arrays,
    sources: Iterable[Path | None] = (),
) -> None:
    listed = [
        {"name": name, "type": array.dtype.name, "shape": array.shape} for name, array in arrays.items()
    ]
    heading = {"format": FORMAT, "version": VERSION, **description, "arrays": listed}
    members = {
        name: array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        for name, array in arrays.items()
    }
    with replacing(path, sources) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_DESCRIPTION: json.dumps(heading, allow_nan=False).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, Path(path).stat().st_size)
    except UnreadableCertificate:
        raise
    except OSError as error:
        raise UnreadableCertificate(
            f"{path}: {error.strerror or error}. Give the path of a .vbc file"
        ) from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError) as error:
        raise UnreadableCertificate(
            f"{path} is not a whole certificate ({error}). Give a .vbc file written by `verified-bounds certify`"
        ) from None


def _read(archive: zipfile.ZipFile, file_size: int) -> tuple[dict[str, Any], Arrays]:
    def content(name: str, most: int) -> bytes:
        member = archive.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed in an unknown way")
        if member.file_size > most:
            raise ValueError(f"{name} is past the limit of {most:,} bytes")
        with archive.open(member) as file:
            return file.read(member.file_size)

    description = json.loads(content(_DESCRIPTION, MOST_DESCRIPTION_BYTES))
    fields = Fields(description, {})
    fields.choice("format", [FORMAT])
    if not 1 <= fields.value("version", int) <= VERSION:
        raise UnreadableCertificate(
            f"the certificate has format version {description['version']}, and this release reads "
            f"1 to {VERSION}: upgrade verified-bounds"
        )
    listed = _listed(fields, int(min(MOST_ARRAY_BYTES, file_size / _LEAST_DEFLATED)), archive)
    return description, {
        name: np.frombuffer(content(name, MOST_ARRAY_BYTES), dtype.newbyteorder("<"))
        .astype(dtype)
        .reshape(shape)
        for name, (dtype, shape) in listed.items()
    }


def _listed(fields: Fields, room: int, archive: zipfile.ZipFile) -> dict[str, tuple[np.dtype, list[int]]]:
    """Every size is checked before anything is unpacked."""
    listed, total = {}, 0
    for entry in fields.objects("arrays", 10**6):
        name, shape = entry.value("name", str), entry.value("shape", list)
        if name in listed or not all(type(length) is int and 0 <= length < 2**40 for length in shape):
            entry.refuse("shape", "expected a new name and a list of lengths")
        dtype, size = np.dtype(entry.choice("type", _TYPES)), archive.getinfo(name).file_size
        if size != math.prod(shape) * dtype.itemsize:
            entry.refuse("shape", "it does not match the array's size")
        listed[name], total = (dtype, shape), total + size
    if total > room:
        raise ValueError(f"its arrays are past the limit of {room:,} bytes")
    return listed
