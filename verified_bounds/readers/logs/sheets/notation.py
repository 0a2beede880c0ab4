"""What the points and commas in a file's numerals mean: `1.200` and `1,200` have two readings each."""

import functools
from collections.abc import Sequence
from enum import Enum, auto

import polars as pl

_SAMPLE = 1000
_NUMERAL = r"^[-+−(]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?[-)]?$"
_POINT = r"^-?\d*\.\d+(e[-+]?\d+)?$"
_COMMA = r"^-?\d+,\d+(e[-+]?\d+)?$"
_POINT_OR_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
_COMMA_OR_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"
_THOUSANDS_POINTS = r"^-?\d{1,3}(\.\d{3})+(\.\d{3}|,\d+)$"


class Origin(Enum):
    """What the way a file was saved says about its points."""

    NUMBERS = auto()  # a workbook whose `1.234` is a number, not text
    PASTED = auto()  # a workbook that has such text, which its numbers say nothing about
    POINTS = auto()  # commas between cells, or no separator: decimal points are usual
    EITHER = auto()  # semicolons, tabs or bars, as countries with decimal commas use


def plain_numerals(text: pl.Series) -> pl.Series:
    """Signs and digits in ASCII, with points and commas left as they are."""
    text = text.str.replace_all(r"\p{No}", "?")  # or 10³ would be normalised to 103
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_all("−", "-", literal=True)
    text = text.replace({"true": "1", "false": "0"}).str.strip_prefix("+")
    return text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")  # as accountants write it


class _Marks:
    """What one column shows."""

    def __init__(self, cells: pl.Series) -> None:
        self._cells = cells

    @functools.cached_property
    def _plain(self) -> pl.Series:
        return plain_numerals(self._cells.drop_nulls().unique())

    def _has(self, mark: str, pattern: str, but_not: str = "^$") -> bool:
        """Whether a cell fits the pattern, which includes the mark."""

        def found(text: pl.Series) -> bool:
            return (text.str.contains(pattern) & ~text.str.contains(but_not)).any()

        if found(self._cells.head(_SAMPLE)):
            return True
        return found(
            plain_numerals(self._cells.filter(self._cells.str.contains(mark, literal=True)).unique())
        )

    @functools.cached_property
    def is_numeric(self) -> bool:
        sample = self._cells.drop_nulls().head(_SAMPLE)
        return 2 * sample.str.contains(_NUMERAL).sum() >= max(len(sample), 1)

    @functools.cached_property
    def commas(self) -> bool:
        return self._cells.str.contains(",", literal=True).any() and self._cells.str.contains(r"\d,\d").any()

    @functools.cached_property
    def points(self) -> bool:
        return self._has(".", _POINT)

    @functools.cached_property
    def decimal_points(self) -> bool:
        return self._has(".", _POINT, but_not=_POINT_OR_THOUSANDS)

    @functools.cached_property
    def decimal_commas(self) -> bool:
        return self._has(",", _COMMA, but_not=_COMMA_OR_THOUSANDS)

    @functools.cached_property
    def thousands_points(self) -> bool:
        return self._has(".", _THOUSANDS_POINTS)

    @functools.cached_property
    def wholes(self) -> bool:
        return self._has("", r"^-?\d+$")

    def _matching(self, pattern: str) -> pl.Series:
        return self._plain.filter(self._plain.str.contains(pattern))

    @functools.cached_property
    def closer_as_thousands(self) -> bool:
        """As 1.200 is to 980."""
        wholes, pointed = (
            self._matching(pattern).cast(pl.Float64, strict=False).abs().to_numpy()
            for pattern in (r"^-?[0-9]{1,3}$", _POINT_OR_THOUSANDS)
        )
        return bool(len(wholes) and len(pointed) and wholes.max() >= 10 * pointed.min())

    @functools.cached_property
    def odd_as_decimals(self) -> bool:
        """A program that writes the last zeros of 1.200 writes those of 7.000, and uses its third decimal."""
        padded = self._matching(_POINT_OR_THOUSANDS).str.ends_with("0")
        return padded.all() or (padded.any() and self.wholes)


class Notation:
    """Of one sheet. Each method takes some cells of a column, which is known by their name."""

    def __init__(self, columns: Sequence[pl.Series], origin: Origin, decimal: str | None) -> None:
        self._marks = {cells.name: _Marks(cells) for cells in columns if cells.dtype == pl.String}
        self._origin, self._decimal = origin, decimal

    @functools.cached_property
    def _numeric(self) -> list[_Marks]:
        return [marks for marks in self._marks.values() if marks.is_numeric]

    def has_decimal_commas(self, cells: pl.Series) -> bool:
        own = self._marks.get(cells.name)
        if own is None or not own.commas or own.points:
            return False
        if self._decimal:
            return self._decimal == ","
        return own.decimal_commas or (
            self._origin is Origin.EITHER
            and any(marks.decimal_commas for marks in self._numeric)
            and not any(marks.points for marks in self._numeric)
        )

    def doubtful_points(self, cells: pl.Series) -> pl.Series | None:
        """Which cells may have a thousands point, if any may."""
        own = self._marks.get(cells.name)
        if own is None or self._origin is Origin.NUMBERS or own.decimal_points or not own.points:
            return None
        if not self._may_group(own):
            return None
        return plain_numerals(cells).str.contains(_POINT_OR_THOUSANDS).fill_null(False)

    def _may_group(self, own: _Marks) -> bool:
        if self._decimal:
            return self._decimal == ","
        if self._origin is Origin.PASTED or own.closer_as_thousands:
            return True
        if any(m.decimal_commas or m.thousands_points for m in self._numeric if not m.decimal_points):
            return True
        if any(marks.decimal_points for marks in self._numeric):
            return False
        if self._origin is Origin.EITHER:
            return True
        # One file has one kind of point, so a column that reads as decimals speaks for the others.
        return own.odd_as_decimals and not any(
            marks.points and not (marks.odd_as_decimals or marks.wholes) for marks in self._numeric
        )
