"""Rows under named columns, wherever they came from, and their cells as exact numbers."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.errors import InputError
from verified_bounds.model.limits import DECIMAL_EXPONENT
from verified_bounds.model.logs.column import Exact
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.readers.logs.sheets.decimals import MOST_DIGITS, read_decimals
from verified_bounds.readers.logs.sheets.notation import Notation, Origin, plain_numerals

MERGED = "⟨merged⟩"  # stands in a cell that shows the value of another
UNCALCULATED = "⟨formula⟩"
DITTO = r"""(?i)^([-–—_ ]*(["“”„″〃‘’']+|,,|//)[-–—_ ]*|ditto|dito|do\.|dto\.?|idem|same( as above)?)$"""
SPREADSHEET_ERROR = r"^(#[A-ZÄÖÜ/0]+[!?]|#N/[AD]|#NV|#{3,}|Err:\d+)$"
_SAMPLE = 1000


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    sha256: str
    headings: tuple[str, ...]  # may repeat, or be empty
    cells: tuple[pl.Series, ...]
    rows: Ints  # each row's number, for messages
    origin: Origin = Origin.POINTS
    header_row: int | None = None  # in a file that is laid out by hand
    repeated_headers: tuple[int, ...] = ()  # the numbers of those rows, which are not among `rows`
    cleared_rows: tuple[int, ...] = ()  # in a CSV file, the empty rows that have their separators
    hidden_rows: tuple[int, ...] = ()
    decimal: str | None = None  # the decimal mark, if the user has stated it

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, heading: str) -> bool:
        return plain_name(heading) in map(plain_name, self.headings)

    def column(self, heading: str) -> pl.Series:
        """Letter case and spacing matter only between columns that differ in nothing else."""
        found = [j for j, own in enumerate(self.headings) if own == heading]
        found = found or [j for j, own in enumerate(self.headings) if plain_name(own) == plain_name(heading)]
        if not found:
            known = filter(None, self.headings)
            raise InputError(f"{self.name} has no column {quoted(heading)}; {suggestion(heading, known)}")
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {quoted(heading)}; rename them")
        return self.cells[found[0]]

    def refusal(self, index: int, cause: str) -> InputError:
        if index == 0 and len(self) > 1 and all(self.try_numbers(c.head(1))[1].all() for c in self.cells):
            cause += ". This row has no numbers: if it holds units or more headings, remove it"
        return InputError(f"{self.name}, row {self.rows[index]}: {cause}")

    def numbers(self, heading: str, at: Ints) -> Exact:
        """The column's values in the rows `at`, each of which must hold a finite number."""
        cells = self.column(heading).gather(at)
        if (doubtful := self._notation.doubtful_points(cells)) is not None and doubtful.any():
            index = int(at[doubtful.to_numpy()].min())
            raise self.refusal(
                index, f"column {quoted(heading)} {_why_doubtful(self.column(heading)[index])}"
            )
        values, unread = self.try_numbers(cells)
        if unread.any():
            index, others = int(at[unread].min()), len(np.unique(at[unread])) - 1
            cause = _why_unread(self.column(heading)[index])
            more = f" ({others:,} more of its rows cannot be read either)" if others else ""
            raise self.refusal(index, f"column {quoted(heading)} {cause}{more}")
        return values

    def try_numbers(self, cells: pl.Series) -> tuple[Exact, NDArray[np.bool_]]:
        """The values, and which cells have none."""
        if cells.dtype.is_float():
            doubles = cells.cast(pl.Float64).to_numpy()
            finite = np.isfinite(doubles)
            return Exact.of_doubles(np.where(finite, doubles, 0.0)), ~finite
        text = self._with_points(cells)
        values, unread = read_decimals(text)
        if not unread.any():
            return values, unread
        return read_decimals(plain_numerals(text))

    def _with_points(self, cells: pl.Series) -> pl.Series:
        text = as_text(cells)
        return text.str.replace(",", ".", literal=True) if self._notation.has_decimal_commas(cells) else text

    @functools.cached_property
    def _notation(self) -> Notation:
        return Notation(self.cells, self.origin, self.decimal)

    @functools.cached_property
    def estimates(self) -> dict[int, Floats]:
        """By its place, each column that has numbers, in doubles and NaN elsewhere: enough to judge a row."""
        found = {place: self._estimate(cells) for place, cells in enumerate(self.cells)}
        return {place: values for place, values in found.items() if values is not None}

    def _estimate(self, cells: pl.Series) -> Floats | None:
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).to_numpy()
        elif cells.dtype != pl.String or self.try_numbers(sample(cells))[1].all():
            return None
        else:
            values = self._with_points(cells).cast(pl.Float64, strict=False).to_numpy()
            odd = np.flatnonzero(np.isnan(values) & cells.is_not_null().to_numpy())
            if len(odd):
                exact, unread = self.try_numbers(cells.gather(odd))
                values = values.copy()
                values[odd] = np.where(unread, np.nan, exact.ends[0])
        return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values

    @functools.cached_property
    def has_number(self) -> NDArray[np.bool_]:
        """For each row."""
        found = np.zeros(len(self), np.bool_)
        for values in self.estimates.values():
            found |= ~np.isnan(values)
        return found

    def is_numeric(self, place: int) -> bool:
        """Whether at least half of a column's filled cells are numbers."""
        values = self.estimates.get(place)
        return values is not None and 2 * int((~np.isnan(values)).sum()) >= self.cells[place].count()


def sample(cells: pl.Series) -> pl.Series:
    """Filled cells from all along a column."""
    filled = cells.drop_nulls()
    return filled.gather_every(len(filled) // _SAMPLE + 1)


def plain_name(heading: str) -> str:
    """`Unit price` is `unit_price`. Only spaces, hyphens and underscores are alike: `x'` is not `x`."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", heading.casefold())


def as_text(cells: pl.Series) -> pl.Series:
    """Each cell as it prints, or null for what has no plain text: lists, bytes, durations, objects."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series([None] * len(cells), dtype=pl.String)
    return cells.cast(pl.String)


def why_no_value(cell: Any) -> str | None:
    """For a cell that stands for a value, and does not give it."""
    if cell is None or cell == "":
        return "is empty; fill it in, or remove or exclude the row"
    if cell == MERGED:
        return "is merged with another cell; unmerge them, and give each its value"
    if cell == UNCALCULATED or re.match(r"=[-\w($]", str(cell)):
        return "holds a formula that was never calculated; recalculate it in a spreadsheet, and save"
    if re.match(DITTO, str(cell)):
        return f"holds the ditto mark {quoted(cell)}; write the value out"
    if re.match(SPREADSHEET_ERROR, str(cell)):
        return f"holds the spreadsheet error {quoted(cell)}; correct the cell, or remove or exclude the row"
    return None


def _why_doubtful(cell: str) -> str:
    return (
        f"holds {quoted(cell)}, whose point may mark thousands or decimals; write thousands without a point, "
        'as in 1200, or add `decimal = "."` beside `file` or `files` if the points are decimal'
    )


def _why_unread(cell: Any) -> str:
    if cause := why_no_value(cell):
        return cause
    if re.match(r"\d{4}-\d\d-\d\d", str(cell)):
        return f"holds the date or time {quoted(cell)}; format the cell as a number, and type it again"
    if re.fullmatch(r"[-+−]?\d{1,3},\d{3}", str(cell)):
        advice = (
            'write it without thousands separators, or add `decimal = ","` beside `file` or `files` if the commas '
            "are decimal"
        )
    elif isinstance(cell, str) and cell.lstrip("+-−")[:1].isdigit() and set(cell) & set(",' %\xa0\u202f"):
        advice = "save numbers with a decimal point, and without thousands separators, units or %"
    else:
        advice = (
            f"write a finite decimal such as -12.5 (at most {MOST_DIGITS} digits, and an exponent within "
            f"±{DECIMAL_EXPONENT}), or remove or exclude the row"
        )
    return f"holds {quoted(cell)}, which cannot be read as a number; {advice}"
