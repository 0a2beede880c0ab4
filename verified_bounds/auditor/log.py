"""The logged transitions, and formulas read at them."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import Any

from .archive import Arrays, require, typed, whole
from .graph import Graph, Value, range_of
from .ranges import INF, Range
from .workers import in_parallel

Key = tuple[float, ...]  # the whole numbers that pick a regime


class Log:
    def __init__(self, description: Any, arrays: Arrays) -> None:
        self.inputs = [
            {key: typed(entry[key], kind) for key, kind in (("file", str), ("sha256", str))}
            | {key: whole(entry[key], 0, 50_000_000) for key in ("used", "excluded")}
            for entry in description["inputs"]
        ]
        self.count = count = whole(sum(entry["used"] for entry in self.inputs), 0, 50_000_000)
        self.episode, position = (arrays.get(name, "int64", count) for name in ("episode", "position"))
        self.intact = arrays.get("intact", "bool", count)
        for (episode, place, intact), later in pairwise(
            zip(self.episode, position, self.intact, strict=True)
        ):
            follows = later[1] == place + 1 if intact else later[1] > place
            require(
                later[0] > episode or (later[0] == episode and follows and later[2] == intact), "rows' order"
            )
        names = [typed(name, str) for name in description["columns"]]
        require(len(set(names)) == len(names), "a column is repeated")
        self.columns = {name: _column(arrays.under(str(j)), count) for j, name in enumerate(names)}
        self.columns.setdefault("step", list(map(cache(Fraction), position)))
        if description.keys().isdisjoint(("selective", "outside")):
            description, self.counted = _from_version_1(description), [True] * count
        else:
            self.counted = arrays.get("counted", "bool", count)
        self.selective, listed = typed(description["selective"], bool), description["outside"]
        self._total = sum(
            whole(entry["outside"], 0, whole(entry["count"], 0, 50_000_000))
            for entry in typed(description["exclusions"], list)
        )
        self._outside = None if listed is None else list(map(_counts, typed(listed, list)))
        any_outside = self._total or any(any(counts.values()) for counts in self._outside or ())
        require(self.selective or not any_outside, "only a selective log has samples outside")

    def outside(self, noises: int) -> list[dict[Key, int]]:
        """For each noise, its samples that count as outside, by regime. The empty key is for every regime."""
        if self._outside is None:
            return [{(): self._total}] * noises
        require(len(self._outside) <= noises, "`outside` has more lists than there are noises")
        return self._outside + [{}] * (noises - len(self._outside))

    def read(self, graph: Graph, nodes: Sequence[int], rows: Sequence[int]) -> list[list[Range]]:
        """For each of the rows, the nodes' ranges."""
        require(graph.reads(*nodes) <= self.columns.keys(), "the log lacks a column")
        columns, formula = {name: self.columns[name] for name in graph.reads(*nodes)}, graph.formula(*nodes)

        def at(row: int) -> list[Range]:
            return list(map(range_of, formula({name: column[row] for name, column in columns.items()})))

        return in_parallel(at, rows)


def _from_version_1(description: Any) -> dict[str, Any]:
    """That version does not say what an exclusion reads, so its words must."""
    exclusions, selective = [], False
    for entry in typed(description["exclusions"], list):
        words = re.findall("[A-Za-z0-9_]+", entry["when"].removeprefix("a gap in time"))
        by_outcome = any("next" in word.split("_") for word in words)
        selective |= by_outcome or any(word in description["columns"] for word in words)
        exclusions.append(entry | {"outside": entry["count"] if by_outcome else 0})
    return {"exclusions": exclusions, "selective": selective, "outside": None}


def _counts(entries: Any) -> dict[Key, int]:
    counts: dict[Key, int] = {
        tuple(typed(part, int) for part in key): whole(count, 0, 50_000_000)
        for *key, count in typed(entries, list)
    }
    require(len(counts) == len(entries), "a key of `outside` is repeated")
    return counts


def _column(arrays: Arrays, count: int) -> list[Value]:
    if "low" in arrays:
        ends = list(
            zip(*(arrays.get(end, "float64", count, finite=False) for end in ("low", "high")), strict=True)
        )
        require(all(low <= high and low < INF and high > -INF for low, high in ends), "a column's ends")
        return [Fraction(low) if low == high else (low, high) for low, high in ends]

    @cache
    def unit(two: int, ten: int) -> Fraction:
        return Fraction(2) ** whole(two, -1200, 1200) * Fraction(10) ** whole(ten, -508, 508)

    digits = arrays.get("digits", "int64", count, None)
    require(not digits or 1 <= len(digits[0]) <= 6, "a column's digits")
    units = map(unit, arrays.get("twos", "int16", count), arrays.get("tens", "int16", count))
    return [
        scale * sum(limb * 10 ** (18 * k) for k, limb in enumerate(limbs))
        for limbs, scale in zip(digits, units, strict=True)
    ]
