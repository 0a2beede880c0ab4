"""Finds the header among the rows of a file, and the data under it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.sheets.notation import Origin
from verified_bounds.readers.logs.sheets.sheet import Sheet, plain_name

HEADER_ROWS = 100  # how far down the header may be
PADDING = " \t\xa0\ufeff"
_FIGURE = re.compile(r"[-+−(]?[.,]?\d[-+\d.,:/ eETZ)]*")  # a number or a date
Rows = Sequence[Sequence[str]]
Key = TypeVar("Key")


def find_header(readings: Mapping[Key, Rows], wanted: Collection[str]) -> tuple[Key, int]:
    """Of several ways to read the top rows, the one with the likeliest header, and that row's index."""
    places = [(key, line) for line in range(HEADER_ROWS) for key in readings if line < len(readings[key])]
    return max(places, key=lambda place: merit(readings[place[0]], place[1], wanted))


def merit(rows: Rows, line: int, wanted: Collection[str]) -> tuple[int, bool, int, int]:
    """Ranks a row as the header: by the wanted headings in it, and then by how much it looks like one."""
    cells = [plain_name(cell.strip(PADDING)) for cell in rows[line]]
    found = len(set(map(plain_name, wanted)).intersection(cells))
    if found:
        return found, True, 0, 0
    below = [row for row in rows[line + 1 : line + 6] if any(row)]
    words = [place for place, cell in enumerate(cells) if cell[:1].isalpha()]
    over_figures = sum(any(_is_figure(row, place) for row in below) for place in words)
    # A title's commas, and a remark's, make cells with nothing under them.
    fitting = [place for place in words if any(place < len(row) for row in below)]
    return 0, over_figures > 0, len(fitting), len(fitting) - len(words) if below else len(words)


def _is_figure(row: Sequence[str | None], place: int) -> bool:
    return place < len(row) and _FIGURE.fullmatch((row[place] or "").strip(PADDING)) is not None


def sheet_under_header(name: str, digest: str, top: Rows, frame: pl.DataFrame, origin: Origin) -> Sheet:
    """The last of the `top` rows is the header. The sheet leaves out empty rows and repeats of the header."""
    headings = tuple(cell.strip(PADDING) for cell in top[-1])
    if not any(headings):
        raise InputError(f"{name} is empty; it needs a row of column names, then the rows")
    if all(_is_figure(headings, place) for place, heading in enumerate(headings) if heading):
        raise InputError(f"{name}, row {len(top)}: the file has no header; add a row of column names above")
    rows = np.arange(frame.height) + len(top) + 1
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    if sum(map(bool, headings)) == 1 and filled.any():
        # With one column, an empty row between values is a missing value.
        filled = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
    if not filled.all():
        frame, rows = frame.filter(pl.Series(filled)), rows[filled]
    sheet = Sheet(name, digest, headings, tuple(frame.get_columns()), rows, origin, len(top))
    _require_no_data_above(sheet, top[:-1])
    return _without_repeated_headers(sheet)


def _require_no_data_above(sheet: Sheet, above: Rows) -> None:
    """Rows above the header pass for notes, unless they have the form of those below."""
    if not len(sheet):
        return
    places = range(len(sheet.headings))
    form = [_is_figure([cells[0] for cells in sheet.cells], place) for place in places]

    def is_like_data(row: Sequence[str]) -> bool:
        if not any(form) or any(row[len(form) :]) or [_is_figure(row, place) for place in places] != form:
            return False
        # A note such as `rate,10` has the form of a row with one label and one number.
        return form[0] or sum(form) > 1 or (sheet.cells[0] == row[0].strip(PADDING)).any()

    alike = [line for line, row in enumerate(above, 1) if is_like_data(row)]
    if len(alike) > 1 or len(above) in alike:
        raise InputError(
            f"{sheet.name}, row {alike[0]}: this looks like data, but the header is in row {len(above) + 1}; "
            "put the header first, or give each table a file of its own"
        )


def _without_repeated_headers(sheet: Sheet) -> Sheet:
    """Where files were joined, each part is read by its own header."""
    names = [plain_name(heading) for heading in sheet.headings]
    named = set(filter(None, names))
    suspects = np.flatnonzero(
        ~sheet.has_number | (sheet.cells[0] == sheet.headings[0]).fill_null(False).to_numpy()
    )
    if not sheet.estimates or not len(suspects):
        return sheet
    spellings = [
        spelling for heading in sheet.headings for spelling in (heading.lower(), plain_name(heading))
    ]
    matches = sum(
        cells.gather(suspects).str.to_lowercase().is_in(spellings).fill_null(False).to_numpy().astype(int)
        for cells in sheet.cells
    )
    repeats = suspects[2 * np.asarray(matches) > len(named)].tolist()
    if not repeats:
        return sheet
    orders = [list(range(len(names))), *(_order(sheet, index, names) for index in repeats)]
    part = np.searchsorted(repeats, np.arange(len(sheet)))
    sources, kept = np.array(orders), np.delete(np.arange(len(sheet)), repeats)
    stacked = pl.concat(sheet.cells)
    return replace(
        sheet,
        cells=tuple(
            stacked.gather(sources[part[kept], place] * len(sheet) + kept).alias(cells.name)
            for place, cells in enumerate(sheet.cells)
        ),
        rows=sheet.rows[kept],
        repeated_headers=tuple(sheet.rows[repeats].tolist()),
    )


def _order(sheet: Sheet, index: int, names: list[str]) -> list[int]:
    """Where each column is, in the part under a repeated header."""
    own = [plain_name(cells[index] or "") for cells in sheet.cells]
    if own == names:
        return list(range(len(names)))
    if sorted(own) != sorted(names) or len(set(filter(None, own))) < len(list(filter(None, own))):
        shown = ", ".join(cells[index] or "" for cells in sheet.cells)
        raise sheet.refusal(
            index, f"a second header, {quoted(shown)}, names other columns; give each part a file of its own"
        )
    return [own.index(name) for name in names]
