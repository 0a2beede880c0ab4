"""The logged transitions: each column as doubles around its values, and exactly on request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import zip_longest
from typing import Any

import numpy as np
from flint import arb

from ..control import tick
from ..numbers.ranges import Range, doubles_around
from .archive import Arrays
from .fields import flag, list_of, optional, record, require, text, whole

LIMB = 10**18
CHUNK = 2**14  # rows that are worked on at once
LOG = record(
    columns=list_of(text),
    inputs=list_of(record(file=text, sha256=text, used=whole(), excluded=whole())),
    exclusions=list_of(record(when=text, why=text, count=whole(), outside=whole())),
    selective=flag,
    outside=optional(list_of(list_of(list_of(whole(-(2**63)), 1)))),
)

Key = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Column:
    """Doubles around each value. If the two are equal, the value is that double."""

    low: np.ndarray
    high: np.ndarray
    spelling: np.ndarray | None = None  # for each row its twos, tens and limbs; None for a computed column

    def exact(self, row: int) -> Fraction | None:
        """The value itself, or None if only an interval is stored."""
        if self.spelling is None:
            return Fraction(self.low[row]) if self.low[row] == self.high[row] else None
        return _spelled(*self.spelling[row].tolist())

    def value(self, row: int) -> Fraction | arb:
        """The value itself, or else a ball around it."""
        exact = self.exact(row)
        return arb(self.low[row]).union(arb(self.high[row])) if exact is None else exact

    def identity(self) -> np.ndarray:
        """A row of whole numbers for each value. Where two rows are equal, the same is known of their values."""
        if self.spelling is None:
            return np.column_stack([self.low, self.high]).view(np.int64)
        return self.spelling

    def distinct(self) -> tuple[list[Fraction | None], np.ndarray]:
        """The different exact values, and each row's place among them."""
        first, group = group_rows(self.identity())
        places: dict[Fraction | None, int] = {}
        merged = np.array([places.setdefault(self.exact(row), len(places)) for row in first], np.int64)
        return list(places), merged[group]


@dataclass(frozen=True, eq=False)
class Log:
    size: int
    columns: dict[str, Column]  # by input name, as "next.x". Unless it is stored, "step" is the position
    episode: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    position: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    intact: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    counted: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    selective: bool = False
    outside: tuple[dict[Key, int], ...] = ()  # by learned entry and regime; the count at () holds in all
    stated: dict[str, Any] = field(default_factory=dict)  # the description, for display


def group_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each group of equal rows, and each row's group. Groups are in the order of their rows' values."""
    order = np.lexsort(table.T[::-1]) if table.shape[1] else np.arange(len(table))
    starts = np.ones(len(table), bool)
    starts[1:] = (table[order[1:]] != table[order[:-1]]).any(axis=1)
    group = np.empty(len(table), np.int64)
    group[order] = np.cumsum(starts) - 1
    return order[starts], group


def read_log(entry: Any, arrays: Arrays, keys: Sequence[int]) -> Log:
    """`keys` has the length of a regime's key for each learned entry."""
    stated = LOG(entry, "problem.log")
    size = len(arrays.take("problem.log.row", "int64", None))
    episode, position = (arrays.take(f"problem.log.{x}", "int64", size) for x in ("episode", "position"))
    intact, counted = (arrays.take(f"problem.log.{name}", "bool", size) for name in ("intact", "counted"))
    require(((position >= 0) & (position <= 2**53)).all(), "a position in an episode is out of range")
    columns = {name: _column(arrays, f"problem.log.{j}.", size) for j, name in enumerate(stated["columns"])}
    require(len(columns) == len(stated["columns"]), "the log has a column twice")
    columns.setdefault("step", Column(position.astype(float), position.astype(float)))
    lost = sum(exclusion["outside"] for exclusion in stated["exclusions"])
    require(stated["selective"] or not lost, "a log that lost rows by their outcome must be `selective`")
    lists = [[[lost]]] * len(keys) if stated["outside"] is None else stated["outside"]
    require(len(lists) <= len(keys), "the log's `outside` has more lists than there are learned entries")
    outside = tuple(_outside(*pair) for pair in zip_longest(lists, keys, fillvalue=()))
    return Log(size, columns, episode, position, intact, counted, stated["selective"], outside, stated)


def _outside(entries: Any, length: Any) -> dict[Key, int]:
    counts = {tuple(key): count for *key, count in entries}
    fits = len(counts) == len(entries) and all(
        len(key) in (0, length) and n >= 0 for key, n in counts.items()
    )
    require(fits, "a count of samples outside is negative or repeated, or its key has the wrong length")
    return counts


def _column(arrays: Arrays, prefix: str, size: int) -> Column:
    if prefix + "low" in arrays:
        low, high = (arrays.take(prefix + end, "float64", size) for end in ("low", "high"))
        require((low <= high).all(), "an interval in the log is reversed")
        return Column(low, high)
    digits = arrays.take(prefix + "digits", "int64", size, None)
    require(1 <= digits.shape[1] <= 128, "a logged number must have from 1 to 128 limbs")
    twos, tens = (arrays.take(prefix + base, "int16", size) for base in ("twos", "tens"))
    spelling = np.column_stack([twos, tens, digits])
    low, high = np.empty(size), np.empty(size)
    for start in range(0, size, CHUNK):
        part = slice(start, start + CHUNK)
        value = _enclosed(spelling[part])
        low[part], high[part] = value.low, value.high
    # Only where a power overflowed is the enclosure more than a few ulps wide.
    for row in np.flatnonzero(~(high - low <= 2.0**-40 * np.minimum(abs(low), abs(high)))):
        low[row], high[row] = doubles_around(_spelled(*spelling[row].tolist()))
    require(np.isfinite(low).all() and np.isfinite(high).all(), "a logged number is beyond all doubles")
    return Column(low, high, spelling)


def _spelled(twos: int, tens: int, *limbs: int) -> Fraction:
    tick()
    return sum(limb * LIMB**k for k, limb in enumerate(limbs)) * Fraction(2) ** twos * Fraction(10) ** tens


def _enclosed(spelling: np.ndarray) -> Range:
    """Negative powers divide, so that 5·10⁻¹ stays exact."""
    tick()
    # A limb may not be a double, but each of its halves is.
    limbs = [Range.of((limb >> 32) * 2.0**32) + (limb & 0xFFFFFFFF) * 1.0 for limb in spelling.T[2:]]
    value = limbs.pop()
    while limbs:
        value = value * LIMB + limbs.pop()
    for base, exponents in (10, spelling[:, 1]), (2, spelling[:, 0]):
        sizes, place = np.unique(abs(exponents), return_inverse=True)
        powers = Range(*np.array([doubles_around(base ** min(int(n), 1024)) for n in sizes]).T)[place]
        for rows, apply in (exponents > 0, Range.__mul__), (exponents < 0, Range.__truediv__):
            scaled = apply(value[rows], powers[rows])
            value.low[rows], value.high[rows] = scaled.low, scaled.high
    return value
