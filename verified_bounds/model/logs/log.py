"""Logged transitions, paired and with exclusions applied, as a problem and its certificate hold them."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.logs.column import LIMB, MOST_LIMBS, MOST_TENS, MOST_TWOS, Column, Enclosed, Exact

MOST_ROWS = 50_000_000
GAP = "a gap in time"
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
    # For each noise, its samples that count as outside, by regime. Those under () count in every regime.
    # None for a log stored in version 1, which did not tell exclusions apart.
    outside: tuple[Mapping[Key, int], ...] | None = ()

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
        """The entry of `outside` for a noise, by its place in the problem."""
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

    def to_data(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A description and its arrays. Those of the column `columns[j]` are named `j.FIELD`."""
        arrays: dict[str, NDArray[Any]] = {name: getattr(self, name) for name in _PLACES}
        for j, column in enumerate(self.values.values()):
            arrays |= {f"{j}.{field.name}": getattr(column, field.name) for field in fields(column)}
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
    def from_data(cls, description: Any, arrays: Mapping[str, NDArray[Any]]) -> "Log":
        lists = {"columns", "inputs", "exclusions"}
        _require(isinstance(description, dict) and lists <= set(description), "description")
        _require(all(isinstance(description[key], list) for key in lists), "description")
        names = description["columns"]
        _require(all(isinstance(name, str) for name in names) and len(set(names)) == len(names), "columns")
        if is_version_1 := set(description) == lists:
            description = _from_version_1(description)
        _require(set(description) == {*lists, "selective", "outside"}, "description")
        _require(type(description["selective"]) is bool, "description")
        inputs = tuple(_record(Input, entry) for entry in description["inputs"])
        exclusions = tuple(_record(Exclusion, entry) for entry in description["exclusions"])
        _require(all(re.fullmatch("[0-9a-f]{64}", entry.sha256) for entry in inputs), "digests")
        _require(sum(e.excluded for e in inputs) == sum(e.count for e in exclusions), "exclusions")

        count, unread = sum(entry.used for entry in inputs), dict(arrays)
        _require(count <= MOST_ROWS, "number of rows")
        row, episode, position = (_array(unread, name, np.int64, count) for name in _PLACES[:3])
        if is_version_1:
            unread["counted"] = np.ones(len(row), np.bool_)
        intact, counted = (_array(unread, name, np.bool_, count) for name in _PLACES[3:])
        values = {name: _column(unread, j, count) for j, name in enumerate(names)}
        _require(not unread, "list of arrays")
        outside = None if description["outside"] is None else _counts(description["outside"])
        log = cls(
            values,
            row,
            episode,
            position,
            intact,
            counted,
            inputs,
            exclusions,
            description["selective"],
            outside,
        )
        _require_order(log)
        return log


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise UnreadableCertificate(
            f"the certificate's log is damaged (its {part}): certify the problem again"
        )


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """Only the text of an exclusion shows what it read."""
    exclusions, selective = [], False
    for entry in description["exclusions"]:
        _require(isinstance(entry, dict) and isinstance(entry.get("when"), str), "exclusions")
        words = re.findall(r"\w+", entry["when"].removeprefix(GAP), re.ASCII)
        by_outcome = any("next" in word.split("_") for word in words)
        selective |= by_outcome or any(word in description["columns"] for word in words)
        exclusions.append(entry | {"outside": entry.get("count") if by_outcome else 0})
    return description | {"exclusions": exclusions, "selective": selective, "outside": None}


def _counts(noises: Any) -> tuple[dict[Key, int], ...]:
    _require(isinstance(noises, list) and all(isinstance(entries, list) for entries in noises), "outside")
    for entry in (entry for entries in noises for entry in entries):
        _require(isinstance(entry, list) and entry and all(type(x) is int for x in entry), "outside")
        _require(0 <= entry[-1] <= MOST_ROWS, "outside")
    counts = tuple({tuple(entry[:-1]): entry[-1] for entry in entries} for entries in noises)
    _require(list(map(len, counts)) == list(map(len, noises)), "outside")
    return counts


def _record(kind: Any, entry: Any) -> Any:
    expected = {field.name: field.type for field in fields(kind)}
    part = f"{kind.__name__.lower()}s"
    _require(isinstance(entry, dict) and {key: type(value) for key, value in entry.items()} == expected, part)
    _require(all(0 <= value <= MOST_ROWS for value in entry.values() if isinstance(value, int)), part)
    return kind(**entry)


def _array(unread: dict[str, NDArray[Any]], name: str, dtype: Any, count: int, axes: int = 1) -> NDArray[Any]:
    _require(name in unread, f"array {name}")
    array = unread.pop(name)
    _require(array.dtype == dtype and array.ndim == axes and len(array) == count, f"array {name}")
    return np.require(array, requirements=("C", "A", "W"))


def _column(unread: dict[str, NDArray[Any]], j: int, count: int) -> Column:
    if f"{j}.low" in unread:
        low, high = (_array(unread, f"{j}.{end}", np.float64, count) for end in ("low", "high"))
        _require(((low <= high) & (low < np.inf) & (high > -np.inf)).all(), f"column {j}")
        return Enclosed(low, high)
    digits = _array(unread, f"{j}.digits", np.int64, count, axes=2)
    twos, tens = (_array(unread, f"{j}.{name}", np.int16, count) for name in ("twos", "tens"))
    _require(1 <= digits.shape[1] <= MOST_LIMBS, f"column {j}")
    for array, most in ((digits, LIMB - 1), (twos, MOST_TWOS), (tens, MOST_TENS)):
        _require(((-most <= array) & (array <= most)).all(), f"column {j}")
    _require(((digits >= 0).all(axis=1) | (digits <= 0).all(axis=1)).all(), f"column {j}")
    return Exact(digits, twos, tens)


def _require_order(log: Log) -> None:
    for name in _PLACES[:3]:
        _require((getattr(log, name) >= 0).all(), f"array {name}")
    onward, advance = np.diff(log.episode), np.diff(log.position)
    same = onward == 0
    _require((onward >= 0).all() and (np.diff(log.source)[same] == 0).all(), "order of episodes")
    _require((advance[same] > 0).all(), "order of positions")
    _require((log.intact[1:] == log.intact[:-1])[same].all(), "array intact")
    _require((advance[same & log.intact[1:]] == 1).all(), "array intact")
