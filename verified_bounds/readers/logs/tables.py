"""A table of constants, such as a tariff, from a file."""

import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.language.long_lists import Numbers
from verified_bounds.model.logs.column import LIMB, Exact
from verified_bounds.readers.logs.row_order import require_consecutive
from verified_bounds.readers.logs.sheets.sheet import Sheet, as_text, sample, why_no_value
from verified_bounds.readers.logs.sheets.sheet_file import read_sheet

MOST_TABLE_CELLS = 1_000_000


class TableColumn(Numbers):
    """Exact numbers that cost nothing until they are read."""

    def __init__(self, content: Exact | str) -> None:
        """The values, or else the message for whoever reads the column."""
        self.content = content

    @property
    def _values(self) -> Exact:
        if isinstance(self.content, str):
            raise InputError(self.content)
        return self.content

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        rows = range(len(self))[key]
        return self._values.value(rows) if isinstance(rows, int) else tuple(map(self._values.value, rows))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def multiples(self) -> tuple[list[int], Fraction]:
        values = self._values
        wholes: Any = sum(limbs.astype(object) * LIMB**k for k, limbs in enumerate(values.digits.T))
        unit = Fraction(1)
        for base, exponents in ((2, values.twos), (10, values.tens)):
            least = int(exponents.min())
            powers = np.array([base**k for k in range(int(exponents.max()) - least + 1)], object)
            wholes, unit = wholes * powers[exponents - least], unit * Fraction(base) ** least
        return wholes.tolist(), unit


def read_table(path: Path, sheet: str | None = None, decimal: str | None = None) -> dict[str, TableColumn]:
    """Each column of numbers, by its heading and by a plain name."""
    table = read_sheet(path, path.name, sheet, (), decimal)
    _require_rows_in_place(table)
    return table_columns(table)


def table_columns(table: Sheet) -> dict[str, TableColumn]:
    if len(table) * len(table.headings) > MOST_TABLE_CELLS:
        raise InputError(
            f"{table.name} is past the limit of {MOST_TABLE_CELLS:,} cells in a table; shorten it"
        )
    columns = {
        heading: column
        for place, heading in enumerate(table.headings)
        if heading and (column := _column(table, place)) is not None
    }
    if not columns:
        raise InputError(f"{table.name} has no column of numbers; it needs a row of names, then the rows")
    # `Price (EUR)` is also `price_eur`.
    plain = {heading: re.sub(r"\W+", "_", heading.lower()).strip("_") for heading in columns}
    names = list(plain.values())
    return {name: columns[heading] for heading, name in plain.items() if names.count(name) == 1} | columns


def _column(table: Sheet, place: int) -> TableColumn | None:
    """Nothing for a column of labels. A column may end before its neighbours, as values do beside edges."""
    cells = table.cells[place]
    texts = sample(as_text(cells)).head(100)
    if place not in table.estimates and not any(_may_be_meant_as_number(text) for text in texts if text):
        return None
    try:
        rows = np.arange(cells.is_not_null().arg_true().to_numpy().max(initial=0) + 1)
        return TableColumn(table.numbers(table.headings[place], rows)) if len(table) else None
    except InputError as error:
        if table.is_numeric(place):
            raise
        return TableColumn(str(error))  # it may be remarks or dates, which no formula reads


def _may_be_meant_as_number(text: str) -> bool:
    return any(map(str.isdigit, text)) or why_no_value(text) is not None


def _require_rows_in_place(table: Sheet) -> None:
    """Formulas count a table's rows, so one row more or less changes the meaning of all below it."""
    if table.header_row is None or not len(table):
        return
    if table.repeated_headers:
        raise InputError(
            f"{table.name}, row {table.repeated_headers[0]}: the header is repeated; remove it if the table "
            "goes on, and otherwise give each table a file of its own"
        )
    if len(hidden := np.flatnonzero(np.isin(table.rows, table.hidden_rows) & table.has_number)):
        raise table.refusal(hidden[0], "it is hidden, and may not be meant; show it, or delete it")
    spaces = np.diff(table.rows, prepend=table.header_row)
    if (spaces == 1).any() and (spaces > 1).any() and not _rows_have_names(table):
        raise table.refusal(
            int((spaces > 1).argmax()),
            "the empty row above it may stand for missing values; fill that in, or remove it",
        )
    rows = np.flatnonzero(table.has_number)
    require_consecutive(table, rows[:-1], rows[1:], named=_rows_have_names(table))


def _rows_have_names(table: Sheet) -> bool:
    """Whether a column says which row is which: labels, or rising numbers beside others."""
    used = [place for place, cells in enumerate(table.cells) if cells.count()]
    return len(used) > 1 and any(
        not (np.diff(table.estimates[place]) <= 0).any()
        if table.is_numeric(place)
        else not table.cells[place].null_count()
        for place in used
    )
