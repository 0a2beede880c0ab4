"""A log's time column: its calendar fields, and where its rows are not one step apart."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.errors import InputError
from verified_bounds.model.logs.column import Exact
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.sheets.sheet import Sheet, as_text
from verified_bounds.readers.section import Section

CALENDAR = ("hour", "weekday", "month", "year", "date")
_SECONDS = {
    **dict.fromkeys(("us", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("m", "min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
    **dict.fromkeys(("w", "week"), 604800.0),
}
_MONTHS = {"mo": 1.0, "month": 1.0, "q": 3.0, "quarter": 3.0, "y": 12.0, "year": 12.0}
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_SHORT_DAYS = tuple(day.replace("%Y", "%y") for day in _DAYS)  # enough to tell the order of rows
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)$"
_JITTER = 0.1  # of a step, by default


@dataclass(frozen=True)
class TimeRule:
    column: str
    every: float  # in months, or else in seconds or the numeric column's own units
    tolerance: float
    monthly: bool
    has_unit: bool
    format: str | None

    @classmethod
    def read(cls, section: Section) -> "TimeRule":
        section.allow(("column", "every", "tolerance", "format"))
        every, monthly = _duration(section, "every")
        tolerance, in_months = (
            _duration(section, "tolerance") if "tolerance" in section else (_JITTER * every, False)
        )
        if every <= 0:
            raise section.mistake("every", "a positive time")
        if "tolerance" in section and (monthly or in_months or not 0 <= 2 * tolerance < every):
            raise section.mistake("tolerance", "less than half of `every`, and none for months or years")
        pattern = section.text("format") if "format" in section else None
        has_unit = isinstance(section["every"], str)
        return cls(section.text("column"), every, 0.0 if monthly else tolerance, monthly, has_unit, pattern)


def _duration(section: Section, key: str) -> tuple[float, bool]:
    """Its length, and whether that is in months."""
    value = section[key]
    if type(value) in (int, float, Decimal) and np.isfinite(length := float(Decimal(value))):
        return length, False
    if isinstance(value, str) and (
        match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)? ?([a-z]+)", value.lower().strip())
    ):
        for unit in (match[2], match[2].removesuffix("s")):
            if unit in _SECONDS or unit in _MONTHS:
                return float(match[1] or 1) * (_SECONDS | _MONTHS)[unit], unit in _MONTHS
    raise section.mistake(key, 'a time such as "15 min", "1 h", "1 day" or "1 month", or a number')


class Clock:
    """The times of one sheet's rows."""

    def __init__(self, sheet: Sheet, rule: TimeRule) -> None:
        self._sheet, self._rule = sheet, rule
        cells = sheet.column(rule.column)
        self._wall: pl.Series | None = None
        if rule.format is None and not sheet.try_numbers(cells.head(1))[1].any():
            if rule.has_unit:
                raise sheet.refusal(
                    0,
                    f"the time {quoted(cells[0])} is a number of unknown units; write dates as "
                    "2024-01-31 13:00, give `every` as a plain number in the same units, or give "
                    '`format = "%s"` for Unix seconds',
                )
            self._times: Floats = sheet.numbers(rule.column, np.arange(len(sheet))).ends[0]
            return
        self._wall, ahead = self._timestamps(as_text(cells))
        if rule.monthly:
            self._times = 12.0 * self._wall.dt.year().to_numpy() + self._wall.dt.month().to_numpy()
        else:
            microseconds = self._wall.dt.epoch("us").to_numpy()
            # A day is a day on the calendar, even when the clocks change.
            self._times = (microseconds - microseconds[0]) / 1e6 - (ahead if rule.every % 86400 else 0)

    @property
    def has_calendar(self) -> bool:
        return self._wall is not None

    def calendar(self, name: str, at: Ints) -> Exact:
        assert self._wall is not None
        when = self._wall.gather(at).dt
        if name == "date":
            field = 10_000 * when.year() + 100 * when.month().cast(pl.Int32) + when.day()
        else:
            field = when.weekday() - 1 if name == "weekday" else getattr(when, name)()
        return Exact.of_doubles(field.cast(pl.Float64).to_numpy())

    def lateness(self, before: Ints, after: Ints) -> Ints:
        """1 where `after` comes more than a step after `before`, −1 where it comes sooner, else 0."""
        first, second = self._times[before], self._times[after]
        excess = second - first - self._rule.every
        rounding = 4 * np.spacing(np.maximum(abs(first), abs(second)))
        return np.sign(excess).astype(np.int64) * (abs(excess) > self._rule.tolerance + rounding)

    def too_soon(self, before: int, after: int) -> InputError:
        cells = self._sheet.column(self._rule.column)
        return self._sheet.refusal(
            after,
            f"the time {quoted(cells[after])} is not a whole step after {quoted(cells[before])} in row "
            f"{self._sheet.rows[before]}; sort the rows oldest first, remove repeats, name the `episode` "
            "column, check `every` and `tolerance`, or add UTC offsets if the clocks changed",
        )

    def _timestamps(self, text: pl.Series) -> tuple[pl.Series, Floats]:
        """The times as written, and how many seconds each is ahead of UTC."""
        if self._rule.format is not None:
            return self._parse(text, [self._rule.format]), np.zeros(len(text))
        text, ahead = _unzoned(text)
        return self._parse(text, _days(text)), ahead

    def _parse(self, text: pl.Series, days: list[str]) -> pl.Series:
        """The one reading that fits every row."""
        readings = {day: _strptime(text, day) for day in days}
        whole = {day: reading for day, reading in readings.items() if not reading.null_count()}
        if not whole:
            index = max((reading.is_null().arg_true()[0] for reading in readings.values()), default=0)
            raise self._sheet.refusal(
                index,
                f"the time {quoted(text[index] or '')} cannot be read; write it as 2024-01-31 13:00, or give "
                '[data] time a `format` such as "%d/%m/%y %H:%M"',
            )
        (day, reading), *others = whole.items()
        for other, rival in others:
            if not rival.equals(reading):
                index = (rival != reading).arg_true()[0]
                raise self._sheet.refusal(
                    index,
                    f"the date {quoted(text[index])} may have its day or its month first; give [data] time "
                    f'`format = "{day}"` or `format = "{other}"`',
                )
        return reading


def _strptime(text: pl.Series, day: str) -> pl.Series:
    """Each row by this format, with any usual time of day after it. Null where none fits."""
    reading = pl.Series([None], dtype=pl.Datetime("us")).new_from_index(0, len(text))
    # What fits the first row will usually fit all.
    for clock in sorted(_CLOCKS, key=lambda clock: _attempt(text.head(1), day + clock).null_count()):
        reading = reading.zip_with(reading.is_not_null(), _attempt(text, day + clock))
        if not reading.null_count():
            break
    return reading


def _attempt(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).dt.replace_time_zone(
            None
        )
    except pl.exceptions.PolarsError:  # a user's format, or that with a second time of day
        return pl.Series([None], dtype=pl.Datetime("us")).new_from_index(0, len(text))


def possible_times(cells: pl.Series) -> list[Floats]:
    """A column's dates in seconds, NaN where unreadable, by each usual format that fits its first cell."""
    text = as_text(cells)
    if not text.head(1).str.contains(r"\d\W.*\d\d").any():
        return []
    first = _unzoned(text.head(1))[0]
    days = _days(first) or [day for day in _SHORT_DAYS if _strptime(first, day).count()]
    if not days:
        return []
    text, ahead = _unzoned(text)
    return [_strptime(text, day).dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6 - ahead for day in days]


def _unzoned(text: pl.Series) -> tuple[pl.Series, Floats]:
    """The times as written, and how many seconds each is ahead of UTC."""
    ahead = np.zeros(len(text))
    if text.str.contains(_ZONE).any():
        _, sign, hours, minutes = text.str.extract_groups(_ZONE).struct.unnest()
        offset = 3600 * hours.cast(pl.Float64).fill_null(0) + 60 * minutes.cast(pl.Float64).fill_null(0)
        ahead = np.where(sign.eq_missing("-").to_numpy(), -1, 1) * offset.to_numpy()
        text = text.str.replace(_ZONE, "${1}")
    return text.str.replace(r"(\d)T(\d)", "${1} ${2}"), ahead


def _days(text: pl.Series) -> list[str]:
    """The formats that fit the first cell."""
    first = text.head(1)
    return (
        [day for day in _DAYS if _strptime(first, day).count()] if first.str.contains(r"\d{4}").any() else []
    )
