"""CSV text as a sheet."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.sheets.csv_cells import BETWEEN, Split, split
from verified_bounds.readers.logs.sheets.header import HEADER_ROWS, PADDING, find_header, sheet_under_header
from verified_bounds.readers.logs.sheets.notation import Origin
from verified_bounds.readers.logs.sheets.sheet import Sheet
from verified_bounds.readers.logs.sheets.sheet_frame import require_rows_within_limit

_SEPARATORS = ",;\t|"
_HEADER_BYTES = 2**20


def read_csv(content: bytes, name: str, digest: str, wanted: Collection[str]) -> Sheet:
    if b"\0" in content[:_HEADER_BYTES]:
        raise InputError(f"{name} is not UTF-8 text; save it as CSV (UTF-8), Parquet or xlsx")
    content = content.removeprefix("\ufeff".encode())
    if content[-16:].rstrip().endswith(b"```"):  # the end of a Markdown code fence
        content = content.rstrip().removesuffix(b"```")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = content.count(b"\n") + 1
    require_rows_within_limit(name, lines - HEADER_ROWS)

    tops = {mark: split(content[:_HEADER_BYTES], HEADER_ROWS + 1, mark, width=2) for mark in _SEPARATORS}
    readings = {mark: _cells_by_row(top) for mark, top in tops.items()}
    mark, line = find_header(readings, wanted)
    width, starts = len(readings[mark][line]), tops[mark].starts
    start = starts[line + 1] if line + 1 < len(starts) else len(content)
    ruler = BETWEEN.join(map(str, range(width + 1))) + "\n"
    body = split(memoryview(content)[start:], lines, mark, width, ruler.encode())
    first_row = line + 2
    _require_closed_quotes(name, body, first_row)
    _require_no_long_rows(name, body, first_row, width)

    frame = pl.read_csv(
        body.text,
        separator=BETWEEN,
        quote_char=None,
        infer_schema=False,
        truncate_ragged_lines=True,
        encoding="utf8-lossy",
    )[:, :width]
    if not content.isascii():
        frame = frame.select(pl.all().str.strip_chars(PADDING).replace("", None))
    origin = Origin.POINTS if mark == "," else Origin.EITHER
    sheet = sheet_under_header(name, digest, readings[mark][: line + 1], frame, origin)
    _require_cells_in_place(sheet, body.lengths[sheet.rows - first_row])
    cleared = np.flatnonzero((body.lengths > 1) & (body.reaches == 0)) + first_row
    return replace(sheet, cleared_rows=tuple(cleared.tolist()))


def _cells_by_row(top: Split) -> list[list[str]]:
    return [line.split(BETWEEN) for line in top.text.decode(errors="replace").split("\n")[:-1]] or [[""]]


def _require_closed_quotes(name: str, body: Split, first_row: int) -> None:
    if body.stray.any():
        raise InputError(
            f"{name}, row {first_row + body.stray.argmax()}: a quotation mark is not closed in its row, and "
            "would swallow the rows below; close or remove it"
        )


def _too_long(width: int) -> str:
    return (
        f"it has more cells than the header's {width}; remove thousands separators and decimal commas, put "
        "text that has a separator in quotes, or name every column"
    )


def _require_no_long_rows(name: str, body: Split, first_row: int, width: int) -> None:
    if (long := body.reaches > width).any():
        raise InputError(f"{name}, row {first_row + long.argmax()}: {_too_long(width)}")


def _may_hold_thousands(sheet: Sheet) -> NDArray[np.bool_]:
    """The rows in which two neighbouring cells could be one number, as in 1,200."""
    lines = pl.select(
        pl.concat_str([cells.fill_null("") for cells in sheet.cells], separator=",")
    ).to_series()
    split_number = lines.str.contains(r"(^|,)-?[1-9]\d{0,2},\d{3}(\.\d+)?(,|$)").to_numpy()
    return split_number & (sheet.origin is Origin.POINTS)


def _require_cells_in_place(sheet: Sheet, lengths: Ints) -> None:
    """A cell too few or too many moves the rest of its row into other columns."""
    width = len(sheet.headings)
    # Where the last column may be empty, a cell too many need not stick out.
    if (long := lengths > width).any() and not long.all():
        moved = long if sheet.cells[-1].null_count() else long & _may_hold_thousands(sheet)
        if moved.any():
            raise sheet.refusal(int(moved.argmax()), _too_long(width))
    if not (short := lengths < width).any():
        return
    named = max(place for place, heading in enumerate(sheet.headings, 1) if heading)
    last_numbers = max(filter(sheet.is_numeric, sheet.estimates), default=-1)
    # A row may leave out its remarks, and a line of text has no numbers to misplace.
    lacking = short & ((lengths <= last_numbers) | (lengths.max() < named))
    for length in np.unique(lengths[short]).tolist():
        ending, last = lengths == length, sheet.cells[length - 1]
        if sheet.is_numeric(length - 1):
            lacking |= ending & np.isnan(sheet.estimates[length - 1]) & last.is_not_null().to_numpy()
    joined = sheet.cells[0].str.contains(r"[,;\t|][-+]?\d").fill_null(False).to_numpy()
    if (lacking := lacking & (sheet.has_number | joined)).any():
        index = int(lacking.argmax())
        raise sheet.refusal(
            index,
            f"column {quoted(sheet.headings[lengths[index]])} is empty, or an earlier cell is missing: the row has "
            f"{lengths[index]} of the header's {width} cells; add the missing one, or a separator for each empty one",
        )
