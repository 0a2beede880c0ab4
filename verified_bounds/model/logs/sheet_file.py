"""CSV, gzipped CSV, xlsx and Parquet files as sheets."""

import csv
import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from verified_bounds.errors import InputError
from verified_bounds.model.logs.sheet import Sheet, plain_name
from verified_bounds.model.logs.sheet_frame import flat_columns, require_rows_within_limit
from verified_bounds.model.spelling import quoted, suggestion

MOST_BYTES = 8 * 2**30
_SEPARATORS = ",;\t|"
_HEADER_ROWS = 100  # how far down the header may be
_HEADER_BYTES = 2**20
_BLOCK = 2**22
_CELL_BYTES = 32
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^>/]*>')
_PADDING = ' \t"\xa0\ufeff'
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|average|mean):?", re.IGNORECASE)


def read_sheet(path: Path, name: str, tab: str | None, wanted: Collection[str]) -> Sheet:
    """`tab` picks a workbook's sheet. The `wanted` headings show which row is the header."""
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
            return _read_workbook(content, name, digest, tab, wanted)
        return _read_csv(_unpack(content, name) if suffix == ".gz" else content, name, digest, wanted)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} cannot be read ({quoted(str(error).partition(chr(10))[0])}); check that it is whole and "
        "that its extension fits its format, or save it again"
    )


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
            require_rows_within_limit(name, lines - _HEADER_ROWS)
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


def _read_csv(content: bytes, name: str, digest: str, wanted: Collection[str]) -> Sheet:
    if b"\0" in content[:_HEADER_BYTES]:
        raise InputError(f"{name} is not UTF-8 text; save it as CSV (UTF-8), Parquet or xlsx")
    if content[-16:].rstrip().endswith(b"```"):  # the end of a Markdown code fence
        content = content.rstrip().removesuffix(b"```")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    require_rows_within_limit(name, content.count(b"\n") - _HEADER_ROWS)
    lines = content[:_HEADER_BYTES].split(b"\n", _HEADER_ROWS)[:_HEADER_ROWS]
    texts = [line.decode("utf-8-sig", errors="replace") for line in lines]
    try:
        readings = [next(csv.reader([text], delimiter=mark)) for text in texts for mark in _SEPARATORS]
    except csv.Error as error:
        raise _damaged(name, error) from None
    best = _find_header(readings, wanted)
    line, mark = best // len(_SEPARATORS), _SEPARATORS[best % len(_SEPARATORS)]

    # Two spare columns show which rows are too long.
    ruler = mark.join(map(str, range(len(readings[best]) + 2))).encode()
    body = ruler + memoryview(content)[sum(map(len, lines[: line + 1])) + line :]
    try:
        frame = pl.read_csv(
            body, separator=mark, infer_schema=False, truncate_ragged_lines=True, encoding="utf8-lossy"
        )
    except pl.exceptions.ComputeError as error:
        rows = enumerate(io.BytesIO(body), line + 1)
        if row := next((row for row, text in rows if text.count(b'"') % 2), None):
            raise InputError(
                f"{name}, row {row}: a quotation mark is not closed; close or remove it"
            ) from None
        raise _damaged(name, error) from None
    return _tidy(name, digest, readings[best], frame, line + 2)


def _require_workbook_size(name: str, book: zipfile.ZipFile) -> None:
    """The reader lays out every cell up to the furthest filled one, and ends the process if it cannot."""
    _require_size(name, sum(part.file_size for part in book.infolist()))
    for part in filter(re.compile(r"xl/worksheets/[^/]*").fullmatch, book.namelist()):
        column, row, tail = b"", 0, b""
        with book.open(part) as stream:
            while block := stream.read(_BLOCK):
                if cells := _FILLED_CELL.findall(tail + block):
                    column = max({column, *(cell[0] for cell in cells)}, key=lambda text: (len(text), text))
                    row = max(row, int(cells[-1][1]))
                tail = block[-200:]
        columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(column)))
        if _CELL_BYTES * columns * row > MOST_BYTES:
            raise InputError(
                f"{name} is past the limit of 8 GB unpacked: a sheet has cells as far as column {column.decode()} "
                f"and row {row:,}; delete the stray ones"
            )


def _read_workbook(content: bytes, name: str, digest: str, tab: str | None, wanted: Collection[str]) -> Sheet:
    import fastexcel

    _require_workbook_size(name, zipfile.ZipFile(io.BytesIO(content)))
    try:
        book = fastexcel.read_excel(content)
        chosen = _choose_tab(book, name, tab, wanted)
        texts = book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes="string").to_polars()
        doubles = book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise _damaged(name, error) from None
    frame = pl.DataFrame([_as_typed(text, double) for text, double in zip(texts, doubles, strict=True)])
    top = _top_rows(frame)
    line = _find_header(top, wanted)
    return _tidy(name, digest, top[line], frame[line + 1 :], line + 2)


def _as_typed(text: pl.Series, double: pl.Series) -> pl.Series:
    """A number's text stops at nine decimals, so take the shortest decimal that gives its double."""
    stored_as_text = text.str.contains(r"^[-+]?\d{16,}$|\.\d{10}")
    return text.zip_with(double.is_null() | stored_as_text, double.cast(pl.String).str.strip_suffix(".0"))


def _choose_tab(book: Any, name: str, tab: str | None, wanted: Collection[str]) -> str:
    """The sheet named, or else the only one that looks like the data."""
    tabs = {own.casefold(): own for own in book.sheet_names}
    if tab is not None and tab.casefold() not in tabs:
        raise InputError(f"{name} has no sheet {quoted(tab)}; {suggestion(tab, book.sheet_names)}")
    if tab is not None or len(tabs) == 1:
        return tabs[tab.casefold()] if tab is not None else book.sheet_names[0]
    merits = {}
    for own in book.sheet_names:
        top = book.load_sheet(own, header_row=None, skip_rows=0, n_rows=_HEADER_ROWS, dtypes="string")
        found, texts = max(_merit(row, wanted) for row in _top_rows(top.to_polars()))
        merits[own] = found, min(texts, 2)
    best, *rivals = (own for own, merit in merits.items() if merit == max(merits.values()))
    if rivals and any(merits[best]):
        raise InputError(
            f"{name}: the sheets {quoted(best)} and {quoted(rivals[0])} could both be meant; give `sheet`"
        )
    return best


def _top_rows(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in frame.head(_HEADER_ROWS).rows()] or [[]]


def _find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    return max(range(len(rows)), key=lambda index: _merit(rows[index], wanted))


def _merit(row: Sequence[str], wanted: Collection[str]) -> tuple[int, int]:
    """How many wanted headings a row has, or failing that how many cells that look like headings."""
    cells = [plain_name(cell.strip(_PADDING)) for cell in row]
    found = len(set(map(plain_name, wanted)).intersection(cells))
    return found, 0 if found else sum(cell[:1].isalpha() for cell in cells)


def _tidy(name: str, digest: str, header: Sequence[str], frame: pl.DataFrame, first_row: int) -> Sheet:
    """The rows under a header, less padding and empty rows."""
    headings = [cell.strip(_PADDING) for cell in header]
    if not any(headings):
        raise InputError(f"{name} is empty; it needs a row of column names, then the rows")
    frame = frame.select(pl.all().str.strip_chars(_PADDING).replace("", None))
    rows = np.arange(first_row, first_row + frame.height)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    if sum(map(bool, headings)) == 1 and filled.any():
        # With one column, an empty row between values is a missing value.
        filled = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
    if not filled.all():
        frame, rows = frame.filter(pl.Series(filled)), rows[filled]
    cells = frame.get_columns()
    sheet = Sheet(name, digest, tuple(headings), tuple(cells[: len(headings)]), rows)
    for spare in cells[len(headings) :]:
        if spare.count():
            raise sheet.refusal(
                spare.is_not_null().arg_true()[0],
                f"it has more cells than the header's {len(headings)}; remove thousands separators and "
                "decimal commas, or name every column",
            )
    for cell in frame.row(-1) if frame.height > 1 else ():
        if cell and _SUMMARY.fullmatch(cell) and sum((column == cell).sum() for column in cells) == 1:
            raise sheet.refusal(-1, f"{quoted(cell)} marks a summary of the rows above; remove this row")
    return sheet
