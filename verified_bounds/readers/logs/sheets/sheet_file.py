"""CSV, gzipped CSV, xlsx and Parquet files as sheets."""

import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from verified_bounds import forks
from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.sheets.csv_file import read_csv
from verified_bounds.readers.logs.sheets.header import HEADER_ROWS
from verified_bounds.readers.logs.sheets.sheet import Sheet
from verified_bounds.readers.logs.sheets.sheet_frame import flat_columns, require_rows_within_limit
from verified_bounds.readers.logs.sheets.summary_rows import require_no_summary
from verified_bounds.readers.logs.sheets.workbook import Workbook, WorkbookError

MOST_BYTES = 8 * 2**30
_BLOCK = 2**22
_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError, WorkbookError)


def read_sheet(
    path: Path, name: str, tab: str | None, wanted: Collection[str], decimal: str | None = None
) -> Sheet:
    """`tab` picks a workbook's sheet. The `wanted` headings show which row is the header."""
    forks.require_live_polars()
    sheet = _read(path, name, tab, wanted)
    if decimal:
        sheet = replace(sheet, decimal=decimal)
    require_no_summary(sheet)
    return sheet


def _read(path: Path, name: str, tab: str | None, wanted: Collection[str]) -> Sheet:
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(f"{name} is not a file; check the path, which is relative to the problem file")
        _require_size(name, path.stat().st_size)
        content = path.read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        if suffix in (".parquet", ".pq"):
            return _read_parquet(content, name, digest)
        if suffix in (".xlsx", ".xlsm"):
            workbook = Workbook(content, name)
            _require_size(name, workbook.unpacked_bytes)
            return workbook.sheet(digest, tab, wanted, MOST_BYTES)
        return read_csv(_unpack(content, name) if suffix == ".gz" else content, name, digest, wanted)
    except _DAMAGED as error:
        raise InputError(
            f"{name} cannot be read ({quoted(str(error).partition(chr(10))[0])}); check that it is whole and "
            "that its extension fits its format, or save it again"
        ) from None


def _require_size(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{name} is past the limit of 8 GB unpacked; use fewer rows or columns")


def _unpack(content: bytes, name: str) -> bytes:
    # Measure before keeping anything: a small file can unpack to more than memory holds.
    size = lines = 0
    with gzip.open(io.BytesIO(content)) as stream:
        while block := stream.read(_BLOCK):
            size, lines = size + len(block), lines + block.count(b"\n")
            _require_size(name, size)
            require_rows_within_limit(name, lines - HEADER_ROWS)
            if len(block) == _BLOCK and b"\n" not in block and b"\r" not in block:
                raise InputError(
                    f"{name} is past a limit (8 GB unpacked, and 4 MB in one line); check that it is a CSV file"
                )
    return gzip.decompress(content)


def _read_parquet(content: bytes, name: str, digest: str) -> Sheet:
    scan = pl.scan_parquet(io.BytesIO(content))
    rows = scan.select(pl.len()).collect().item()
    require_rows_within_limit(name, rows)
    _require_size(name, 8 * rows * len(scan.collect_schema()))
    cells = flat_columns(scan.collect().get_columns())
    return Sheet(name, digest, tuple(column.name.strip() for column in cells), cells, np.arange(1, rows + 1))
