"""Long lists whose items are made from arrays when they are asked for, and their JSON in small pieces."""

import json
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.model.requirements import TRUE

_VALUES_AT_ONCE = 50_000
NO_WINDOW = float(TRUE) * (1 - 1e-5)  # a margin of this size stands for none, though a listing may round it
_TINY = 1e-299  # a published bound goes no nearer to 0 than a tenth of this


def is_tie(margin: float) -> bool:
    """Whether it is only what a strict comparison loses where its sides are equal."""
    return -_TINY < margin < 0


def times_of(steps: int, period: Fraction) -> list[float]:
    """Each is rounded once, so that three periods of 0.1 read 0.3."""
    return [step * period.numerator / period.denominator for step in range(steps)]


def or_none(value: float) -> float | None:
    return None if math.isnan(value) else value


class Listing(Sequence[Any]):
    """Reads and compares like a list, but cannot be changed."""

    def __init__(self, item: Callable[[int], Any], places: range) -> None:
        self._item, self._places = item, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._places[index]
        return Listing(self._item, chosen) if isinstance(chosen, range) else self._item(chosen)

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, self._places)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, list | Listing)
            and len(self) == len(other)
            and all(map(operator.eq, self, other))
        )

    def __repr__(self) -> str:
        return f"[{', '.join([*map(repr, self[:3]), *[f'… {len(self):,} in all'] * (len(self) > 3)])}]"


class Steps(Listing):
    """The rows of an array: each a dict by `names`, or without names its one number, with None for NaN."""

    def __init__(self, values: Floats, names: Sequence[str] | None) -> None:
        self._values, self._names = values, names
        super().__init__(self._row, range(len(values)))

    def _row(self, step: int) -> Any:
        row = self._values[step].tolist()
        return or_none(row[0]) if self._names is None else dict(zip(self._names, row, strict=True))

    def _blocks(self) -> Iterator[Floats]:
        rows = 1 + _VALUES_AT_ONCE // (1 + self._values.shape[1])
        return (self._values[first : first + rows] for first in range(0, len(self), rows))

    def __iter__(self) -> Iterator[Any]:
        for block in self._blocks():
            if self._names is None:
                yield from map(or_none, block[:, 0].tolist())
            else:
                yield from (dict(zip(self._names, row, strict=True)) for row in block.tolist())

    def json_blocks(self) -> Iterator[str]:
        keys = [json.dumps(name).replace("%", "%%") + ": %s" for name in self._names or ()]
        row = "%s" if self._names is None else "{" + ", ".join(keys) + "}"
        for block in self._blocks():
            numbers = (
                block
                if np.isfinite(block).all()
                else np.where(np.isfinite(block), block.astype(object), "null")
            )
            yield ", ".join([row] * len(block)) % tuple(numbers.ravel().tolist())


def plain(value: Any) -> Any:
    """With lists for all listings."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Listing):
        return list(value if isinstance(value, Steps) else map(plain, value))
    return value


def json_pieces(value: Any) -> Iterator[str]:
    """Together they are `json.dumps(plain(value))`."""
    if isinstance(value, Listing):
        parts = (
            ([block] for block in value.json_blocks())
            if isinstance(value, Steps)
            else map(json_pieces, value)
        )
        yield "["
        for place, part in enumerate(parts):
            yield ", " * (place > 0)
            yield from part
        yield "]"
    elif isinstance(value, dict) and any(isinstance(item, Listing) for item in value.values()):
        for place, (key, item) in enumerate(value.items()):
            yield f"{', ' if place else '{'}{json.dumps(key)}: "
            yield from json_pieces(item)
        yield "}"
    else:
        yield json.dumps(value)
