"""Logged transitions, paired and with exclusions applied, as a problem and its certificate hold them."""

import dataclasses
import functools
import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.model.fields import Arrays, Fields, Stored
from verified_bounds.model.logs.column import LIMB, MOST_LIMBS, MOST_TENS, MOST_TWOS, Column, Enclosed, Exact

MOST_ROWS = 50_000_000
GAP = "a gap in time"
_LISTS = ("columns", "inputs", "exclusions")
_PLACES = ("row", "episode", "position", "intact", "counted")
Key = tuple[int, ...]  # the whole numbers that pick a regime


@dataclass(frozen=True)
class Input:
    """A file, and how many of its transitions were used and excluded."""

    file: str
    sha256: str
    used: int
    excluded: int


@dataclass(frozen=True)
class Exclusion:
    when: str
    why: str
    count: int
    outside: int = 0  # of them were excluded by their outcome, and count as outside the likely sets


@dataclass(frozen=True, eq=False)
class Log:
    """Transitions in order of input, episode and position."""

    values: Mapping[str, Column]  # by variable: `x`, `ux`, `next.x`, `hour`
    row: Ints  # in its file, as an editor numbers them
    episode: Ints  # never shared between inputs
    position: Ints  # in its episode; neighbours differ by one only if nothing lay between them
    intact: NDArray[np.bool_]  # whether its episode lost nothing to an exclusion or a gap in time
    counted: NDArray[np.bool_]  # false if it may be a copy: it can widen a box, but adds no confidence
    inputs: tuple[Input, ...]
    exclusions: tuple[Exclusion, ...] = ()
    selective: bool = False  # whether an exclusion reads something that noise may have moved
    # For each learned entry, its samples that count as outside, by regime. Those under () count in every regime.
    # None for a log stored in version 1, which did not tell exclusions apart.
    outside: tuple[Mapping[Key, int], ...] | None = ()
    # The ends of each `integrated.STATE`, under one problem's rates. They are never stored, nor kept by a part.
    integrated: Mapping[str, tuple[Floats, Floats]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row)

    @functools.cached_property
    def columns(self) -> dict[str, tuple[Floats, Floats]]:
        """The doubles on either side of each value."""
        return {name: column.ends for name, column in self.values.items()}

    @functools.cached_property
    def source(self) -> Ints:
        """Each transition's place in `inputs`."""
        return np.repeat(np.arange(len(self.inputs)), [entry.used for entry in self.inputs])

    def exact(self, name: str, index: int) -> Fraction | None:
        """None only for a computed column whose value is known just by its enclosure."""
        return self.values[name].value(index)

    def where(self, index: int) -> str:
        return f"{self.inputs[self.source[index]].file}, row {self.row[index]}"

    def samples_outside(self, noise: int) -> Counter[Key]:
        """The entry of `outside` for a place in `learned_entries`."""
        if self.outside is None:
            return Counter({(): sum(entry.outside for entry in self.exclusions)})
        return Counter(self.outside[noise] if noise < len(self.outside) else {})

    def limited_to(self, names: Collection[str]) -> "Log":
        """Less the columns that nothing can read, such as a calendar that would tell when it was logged."""
        return replace(self, values={name: column for name, column in self.values.items() if name in names})

    def without(self, dropped: NDArray[np.bool_], when: str, why: str) -> "Log":
        """This log less some transitions, which are recorded as one exclusion."""
        kept = np.flatnonzero(~dropped)
        losses = np.bincount(self.source[dropped], minlength=len(self.inputs)).tolist()
        return Log(
            {name: column.take(kept) for name, column in self.values.items()},
            self.row[kept],
            self.episode[kept],
            self.position[kept],
            self.intact[kept] & ~np.isin(self.episode[kept], self.episode[dropped]),
            self.counted[kept],
            tuple(
                replace(entry, used=entry.used - lost, excluded=entry.excluded + lost)
                for entry, lost in zip(self.inputs, losses, strict=True)
            ),
            (*self.exclusions, Exclusion(when, why, sum(losses))),
            self.selective,
            self.outside,
        )

    def after(self, count: int) -> "Log":
        """Less the first transitions, on which a policy was chosen."""
        first = np.arange(len(self)) < count
        return self.without(first, "the log begins", "set aside for choosing the policy")

    def digest(self, count: int) -> str:
        """Tells whether the first transitions are still the same."""
        ends = (self.columns[name][0][:count].astype("<f8").tobytes() for name in sorted(self.values))
        return hashlib.sha256(b"".join(ends)).hexdigest()[:16]

    def to_data(self) -> Stored:
        """A description and its arrays. Those of the column `columns[j]` are named `j.FIELD`."""
        arrays: Arrays = {name: getattr(self, name) for name in _PLACES}
        for j, column in enumerate(self.values.values()):
            arrays |= {f"{j}.{part.name}": getattr(column, part.name) for part in dataclasses.fields(column)}
        return {
            "columns": list(self.values),
            "inputs": [asdict(entry) for entry in self.inputs],
            "exclusions": [asdict(entry) for entry in self.exclusions],
            "selective": self.selective,
            "outside": None
            if self.outside is None
            else [[[*key, count] for key, count in counts.items()] for counts in self.outside],
        }, arrays

    @classmethod
    def from_data(cls, fields: Fields) -> "Log":
        names = _names(fields.only((*_LISTS, "selective", "outside")))
        inputs, exclusions = _records(Input, fields, "inputs"), _records(Exclusion, fields, "exclusions")
        fields.require(
            all(re.fullmatch("[0-9a-f]{64}", e.sha256) for e in inputs), "inputs", "expected SHA-256"
        )
        lost, count = sum(entry.excluded for entry in inputs), sum(entry.used for entry in inputs)
        fields.require(lost == sum(entry.count for entry in exclusions), "exclusions", "they do not add up")
        fields.require(count <= MOST_ROWS, "inputs", f"past the limit of {MOST_ROWS:,} rows")
        outside = None if fields.is_null("outside") else _counts(fields.items("outside"))
        row, episode, position = (fields.array(name, np.int64, count) for name in _PLACES[:3])
        intact, counted = (fields.array(name, np.bool_, count) for name in _PLACES[3:])
        values = {name: _column(fields, j, count) for j, name in enumerate(names)}
        selective = fields.value("selective", bool)
        log = cls(values, row, episode, position, intact, counted, inputs, exclusions, selective, outside)
        fields.only_arrays(log.to_data()[1])
        _require_order(log, fields)
        return log


def log_from_version_1(description: Any) -> Any:
    """A log's description as `Log.from_data` reads it. Only the text of an old exclusion shows what it read."""
    fields = Fields(description, {}, "log.")
    if set(fields) != set(_LISTS):
        return description
    names, exclusions, selective = _names(fields), [], False
    for entry, old in zip(fields.objects("exclusions"), description["exclusions"], strict=True):
        words = re.findall(r"\w+", entry.value("when", str).removeprefix(GAP), re.ASCII)
        by_outcome = any("next" in word.split("_") for word in words)
        selective |= by_outcome or any(word in names for word in words)
        exclusions.append(old | {"outside": entry.value("count", int) if by_outcome else 0})
    return description | {"exclusions": exclusions, "selective": selective, "outside": None}


def _names(fields: Fields) -> list[str]:
    columns = fields.items("columns")
    names = [columns.value(j, str) for j in columns]
    fields.require(len(set(names)) == len(names), "columns", "a name is repeated")
    return names


def _counts(noises: Fields) -> tuple[dict[Key, int], ...]:
    found = []
    for entries in map(noises.items, noises):
        counts = {}
        for entry in map(entries.items, entries):
            last = len(entry) - 1
            counts[tuple(entry.value(k, int) for k in range(last))] = entry.whole(last, 0, MOST_ROWS)
        entries.require(len(counts) == len(entries), "", "a regime is repeated")
        found.append(counts)
    return tuple(found)


def _records(cls: Any, fields: Fields, key: str) -> tuple[Any, ...]:
    """Of a dataclass that holds texts and numbers of rows."""
    kinds = cls.__annotations__
    entries = (entry.only(kinds) for entry in fields.objects(key))
    return tuple(
        cls(*(e.whole(name, 0, MOST_ROWS) if kinds[name] is int else e.value(name, str) for name in kinds))
        for e in entries
    )


def _column(fields: Fields, j: int, count: int) -> Column:
    if fields.has_array(f"{j}.low"):
        low, high = (fields.array(f"{j}.{end}", np.float64, count, finite=False) for end in ("low", "high"))
        fields.require(((low <= high) & (low < np.inf) & (high > -np.inf)).all(), j, "a range is empty")
        return Enclosed(low, high)
    digits = fields.array(f"{j}.digits", np.int64, count, None)
    twos, tens = (fields.array(f"{j}.{name}", np.int16, count) for name in ("twos", "tens"))
    fields.require(1 <= digits.shape[1] <= MOST_LIMBS, j, f"expected 1 to {MOST_LIMBS} limbs")
    for array, most in ((digits, LIMB - 1), (twos, MOST_TWOS), (tens, MOST_TENS)):
        fields.require(((-most <= array) & (array <= most)).all(), j, "a number is past its limit")
    fields.require(((digits >= 0).all(axis=1) | (digits <= 0).all(axis=1)).all(), j, "limbs differ in sign")
    return Exact(digits, twos, tens)


def _require_order(log: Log, fields: Fields) -> None:
    for name in _PLACES[:3]:
        fields.require((getattr(log, name) >= 0).all(), name, "a number is negative")
    onward, advance = np.diff(log.episode), np.diff(log.position)
    same = onward == 0
    fields.require((onward >= 0).all() and (np.diff(log.source)[same] == 0).all(), "episode", "out of order")
    fields.require((advance[same] > 0).all(), "position", "out of order")
    fields.require((log.intact[1:] == log.intact[:-1])[same].all(), "intact", "it changes within an episode")
    fields.require(
        (advance[same & log.intact[1:]] == 1).all(), "intact", "an intact episode skips a position"
    )
