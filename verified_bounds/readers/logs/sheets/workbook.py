"""A sheet of an xlsx workbook, as text."""

import io
import re
import zipfile
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl

from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.readers.logs.sheets.header import (
    HEADER_ROWS,
    PADDING,
    find_header,
    merit,
    sheet_under_header,
)
from verified_bounds.readers.logs.sheets.notation import Origin
from verified_bounds.readers.logs.sheets.sheet import MERGED, Sheet
from verified_bounds.readers.logs.sheets.workbook_xml import Block, Extras, blocks, column_index, sheet_extras

_CELL_BYTES = 32
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^>/]*>')
_PRINTED_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d{0,8}[1-9])?$"


class WorkbookError(Exception):
    """The file is not a whole workbook."""


class Workbook:
    def __init__(self, content: bytes, name: str) -> None:
        self._content, self._name = content, name
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self.unpacked_bytes = sum(part.file_size for part in self._archive.infolist())

    def sheet(self, digest: str, tab: str | None, wanted: Collection[str], most_bytes: int) -> Sheet:
        import fastexcel

        self._require_size(most_bytes)
        try:
            book = fastexcel.read_excel(self._content)
            chosen = self._choose_tab(book, tab, wanted)
            columns, extras = _columns(book, chosen), sheet_extras(self._archive, chosen)
        except (fastexcel.FastExcelError, ParseError, KeyError) as error:
            raise WorkbookError(error) from None
        corners = [(block.last_row + 1, block.last_column + 1) for block, _ in extras.valueless]
        if _CELL_BYTES * max((rows * width for rows, width in corners), default=0) > most_bytes:
            raise InputError(f"{self._name} is past the limit of 8 GB unpacked; delete its stray formulas")
        _fill(columns, extras.valueless)
        top = _top_rows(_frame(columns))
        _, line = find_header({chosen: top}, wanted)
        _fill(columns, _merged(columns, extras, line))
        origin = Origin.PASTED if extras.has_points_in_text else Origin.NUMBERS
        top = _top_rows(frame := _frame(columns))
        sheet = sheet_under_header(self._name, digest, top[: line + 1], frame[line + 1 :], origin)
        if totals := [row + 1 for row in extras.summary_rows if row > line]:
            raise InputError(
                f"{self._name}, row {min(totals)}: its formula sums up other rows of its column; remove this "
                "row, or move it above the header"
            )
        return replace(sheet, hidden_rows=tuple(row + 1 for row in extras.hidden_rows))

    def _require_size(self, most_bytes: int) -> None:
        """The reader lays out every cell up to the furthest filled one, and ends the process if it cannot."""
        for part in filter(re.compile(r"xl/worksheets/[^/]*").fullmatch, self._archive.namelist()):
            column, row = b"", 0
            for text in blocks(self._archive, part):
                if cells := _FILLED_CELL.findall(text):
                    column = max({column, *(cell[0] for cell in cells)}, key=lambda text: (len(text), text))
                    row = max(row, int(cells[-1][1]))
            if _CELL_BYTES * (column_index(column.decode()) + 1) * row > most_bytes:
                raise InputError(
                    f"{self._name} is past the limit of 8 GB unpacked: a sheet has cells as far as column "
                    f"{column.decode()} and row {row:,}; delete the stray ones"
                )

    def _choose_tab(self, book: Any, tab: str | None, wanted: Collection[str]) -> str:
        """The sheet named, or else the only one that looks like the data."""
        tabs = {own.casefold(): own for own in book.sheet_names}
        if tab is not None and tab.casefold() not in tabs:
            raise InputError(f"{self._name} has no sheet {quoted(tab)}; {suggestion(tab, book.sheet_names)}")
        if tab is not None or len(tabs) == 1:
            return tabs[tab.casefold()] if tab is not None else book.sheet_names[0]
        merits = {}
        for own in book.sheet_names:
            top = book.load_sheet(own, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
            rows = _top_rows(top.to_polars())
            merits[own] = max(merit(rows, line, wanted)[:2] for line in range(len(rows)))
        best, *rivals = (own for own in merits if merits[own] == max(merits.values()))
        if rivals and any(merits[best]):
            raise InputError(
                f"{self._name}: the sheets {quoted(best)} and {quoted(rivals[0])} could both be meant; "
                "give `sheet`"
            )
        return best


def _columns(book: Any, tab: str) -> dict[int, pl.Series]:
    """By their place in the sheet, where A is 0."""
    texts, doubles = (
        book.load_sheet(tab, header_row=None, skip_rows=0, dtypes=kind) for kind in ("string", "float")
    )
    places = [column.absolute_index for column in texts.selected_columns]
    return dict(zip(places, map(_as_typed, texts.to_polars(), doubles.to_polars()), strict=True))


def _as_typed(text: pl.Series, double: pl.Series) -> pl.Series:
    """A number's text stops at nine decimals, so take the shortest decimal that gives its double."""
    is_number = double.is_not_null() & (text.str.contains(_PRINTED_NUMBER) | text.is_in(["true", "false"]))
    typed = double.cast(pl.String).str.strip_suffix(".0").zip_with(is_number, text)
    return typed.str.strip_chars(PADDING + "\r\n").str.replace_all(r"\r?\n", " ").replace("", None)


def _frame(columns: dict[int, pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(place): columns[place] for place in sorted(columns)})


def _top_rows(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in frame.head(HEADER_ROWS).rows()] or [[]]


def _fill(columns: dict[int, pl.Series], texts: list[tuple[Block, str]]) -> None:
    """Writes each text into its cells, which may lie outside the columns so far."""
    if not texts:
        return
    changes: dict[int, dict[int, str]] = {}
    for block, text in texts:
        for place in range(block.first_column, block.last_column + 1):
            changes.setdefault(place, {}).update(
                dict.fromkeys(range(block.first_row, block.last_row + 1), text)
            )
    height = max([*map(len, columns.values()), *(block.last_row + 1 for block, _ in texts)])
    for place in {*columns, *changes}:
        cells = columns.get(place, pl.Series([], dtype=pl.String))
        columns[place] = cells.extend_constant(None, height - len(cells))
        if own := changes.get(place):
            columns[place].scatter(sorted(own), [own[row] for row in sorted(own)])


def _merged(columns: dict[int, pl.Series], extras: Extras, header: int) -> list[tuple[Block, str]]:
    """The cells below the header that show the value of a cell above them, or a number to their left."""
    covered = []
    for block in extras.merged:
        row, first = block.first_row, columns.get(block.first_column)
        if first is None or not header < row < len(first) or first[row] is None:
            continue
        if block.last_row > row:
            covered.append(block._replace(first_row=row + 1, last_column=block.first_column))
        if re.match(_PRINTED_NUMBER, first[row]):
            last = min(block.last_column, max(columns))
            covered.append(Block(row, block.first_column + 1, row, last))
    return [(block, MERGED) for block in covered]
