"""Rows under named columns, wherever they came from, and their cells as exact numbers."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from verified_bounds.arithmetic.jit import Ints
from verified_bounds.errors import InputError
from verified_bounds.model.limits import DECIMAL_EXPONENT
from verified_bounds.model.logs.column import Exact
from verified_bounds.model.logs.decimals import MOST_DIGITS, read_decimals
from verified_bounds.model.spelling import quoted, suggestion

_POINT_DECIMAL = r"^[-+−]?\d*\.\d+([eE][-+]?\d+)?$"
# Not 1,234, which may be over a thousand.
_COMMA_DECIMAL = r"^[-+−]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    sha256: str
    headings: tuple[str, ...]  # may repeat, or be empty
    cells: tuple[pl.Series, ...]
    rows: Ints  # each row's number, for messages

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
        values, unread = self.try_numbers(self.column(heading).gather(at))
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
        text = as_text(cells)
        values, unread = read_decimals(text)
        if not unread.any():
            return values, unread
        text = text.str.replace_all(r"\p{No}", "?")  # or 10³ would be normalised to 103
        text = text.str.normalize("NFKC").str.to_lowercase().str.replace_all("−", "-", literal=True)
        text = text.replace({"true": "1", "false": "0"})
        text = text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")  # as accountants write it
        if self._has_decimal_commas:
            text = text.str.replace(",", ".", literal=True)
        return read_decimals(text)

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        texts = [cells for cells in self.cells if cells.dtype == pl.String]
        commas = any(text.str.contains(_COMMA_DECIMAL).any() for text in texts)
        return commas and not any(text.str.contains(_POINT_DECIMAL).any() for text in texts)


def plain_name(heading: str) -> str:
    """`Unit price` is `unit_price`. Only spaces, hyphens and underscores are alike: `x'` is not `x`."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", heading.casefold())


def as_text(cells: pl.Series) -> pl.Series:
    """Each cell as it prints, or null for what has no plain text: lists, bytes, durations, objects."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series([None] * len(cells), dtype=pl.String)
    return cells.cast(pl.String)


def _why_unread(cell: Any) -> str:
    if cell is None or cell == "":
        return "is empty; fill it in, or remove or exclude the row"
    if isinstance(cell, str) and cell.lstrip("+-−")[:1].isdigit() and set(cell) & set(",' \xa0\u202f"):
        advice = "save numbers with a decimal point, and without thousands separators or units"
    else:
        advice = (
            f"write a finite decimal such as -12.5 (at most {MOST_DIGITS} digits, and an exponent within "
            f"±{DECIMAL_EXPONENT}), or remove or exclude the row"
        )
    return f"holds {quoted(cell)}, which cannot be read as a number; {advice}"
