"""A table of constants, such as a tariff, from a file."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.logs.sheet import Sheet, as_text
from verified_bounds.model.logs.sheet_file import read_sheet

MOST_TABLE_CELLS = 1_000_000


def read_table(path: Path, sheet: str | None = None) -> dict[str, tuple[Fraction, ...]]:
    """Each column of numbers, by its heading and by a plain name: `Price (EUR)` is also `price_eur`."""
    return table_columns(read_sheet(path, path.name, sheet, ()))


def table_columns(table: Sheet) -> dict[str, tuple[Fraction, ...]]:
    if len(table) * len(table.headings) > MOST_TABLE_CELLS:
        raise InputError(
            f"{table.name} is past the limit of {MOST_TABLE_CELLS:,} cells in a table; shorten it"
        )
    columns = {
        heading: numbers for heading in table.headings if heading and (numbers := _numbers(table, heading))
    }
    if not columns:
        raise InputError(f"{table.name} has no column of numbers; it needs a row of names, then the rows")
    plain = {heading: re.sub(r"\W+", "_", heading.lower()).strip("_") for heading in columns}
    names = list(plain.values())
    return {name: columns[heading] for heading, name in plain.items() if names.count(name) == 1} | columns


def _numbers(table: Sheet, heading: str) -> tuple[Fraction, ...]:
    """Nothing for a column of labels. A column may end before its neighbours, as values do beside edges."""
    cells = table.column(heading)
    filled = np.flatnonzero(cells.is_not_null().to_numpy())
    misspelt = as_text(cells).str.contains(r"^[-+−($€£]*\d[\d.,'\s]*[-%)]?$").any()
    if table.try_numbers(cells)[1].all() and not misspelt:
        return ()
    values = table.numbers(heading, np.arange(filled[-1] + 1))
    return tuple(values.value(row) for row in range(len(values)))
