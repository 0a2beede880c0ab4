"""Bounds a value by substituting the steps before it, and taking off multiples of planes that are never negative.

A fact X·Y + Z gives a plane for each corner (x, y) of the ranges of X and Y: y·X + x·Y − x·y + Z, after McCormick.
The best multiples solve a linear programme, in which a kink is its triangle and not the tube's parallelogram.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, call_at, inlined, routine
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.rounding import INF, LARGEST, add_down
from verified_bounds.model.fields import Arrays, Fields
from verified_bounds.proof.stored_hints import read_leaves
from verified_bounds.proof.watch import Watch

CORNERS = 4
MOST_WINDOW = 512
_LEAF_BYTES = 500  # for the objects that hold its arrays
_ROOM = 1e-5  # of a limit's width, left to a checker that rounds otherwise
_UNDERFLOW = 1e-290
_MARGIN = 1e-9  # of the terms' sizes: far more than rounding, so that a checker that rounds otherwise proves no less


class Past(NamedTuple):
    """Each step's rows, as in `Linearised`, and then that of the watched value in hand."""

    rows: Floats  # [step, row, symbol]
    errors: Floats  # [step, row]
    ends: Floats  # [step, row, end]
    tube: Floats  # [step modulo its length, state, symbol]: the tube's forms of e, with the centre first
    tube_errors: Floats
    equal: Ints  # by fact: whether it is an equation
    sums: Floats  # two spare rows


class Planes(NamedTuple):
    """The entries for each step, watched value and end in turn run from `first` to the next one's."""

    window: int
    first: Ints
    numbers: NDArray[np.int32]  # (steps back · facts + fact) · CORNERS + corner, rising
    weights: NDArray[np.float32]
    # In the same order, or empty: how far to widen each limit. Checkers then go on from the very same numbers.
    limits: Floats = np.empty(0)
    adviser_at: int = 0  # a search's kernel, which writes the entries just before they are read
    advice: tuple[Floats, ...] = (np.empty((0, 0, 0)),) * 4  # its memory

    @classmethod
    def none(cls, window: int) -> "Planes":
        return cls(window, np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


def stored_planes(planes: dict[int, Planes], values: int) -> Arrays:
    leaves = sorted(planes)
    counts = np.array([np.diff(planes[leaf].first).reshape(-1, values, 2) for leaf in leaves], np.int16)
    arrays: Arrays = {
        "narrowed": np.array(leaves, np.int64),
        "counts": counts,
        "planes": np.concatenate([planes[leaf].numbers for leaf in leaves]),
        "weights": np.concatenate([planes[leaf].weights for leaf in leaves]),
    }
    if all(len(own.limits) for own in planes.values()):
        arrays["limits"] = np.array([planes[leaf].limits for leaf in leaves]).reshape(counts.shape)
    return arrays


def read_planes(fields: Fields, horizon: int, values: int, window: int, watch: Watch) -> dict[int, Planes]:
    leaves = read_leaves(fields, "narrowed")
    counts = fields.array("counts", np.int16, len(leaves), horizon, values, 2)
    fields.require((counts >= 0).all(), "counts", "expected none to be negative")
    total, found, used = int(counts.sum(dtype=np.int64)), {}, 0
    numbers, weights = fields.array("planes", np.int32, total), fields.array("weights", np.float32, total)
    watch.require_room(24 * counts.size + 8 * total + _LEAF_BYTES * len(leaves))
    limits = (
        fields.array("limits", np.float64, *counts.shape)
        if fields.has_array("limits")
        else np.empty((len(leaves), 0))
    )
    for leaf, own, ends in zip(leaves, counts, limits, strict=True):
        watch.check()
        first = np.append(0, np.cumsum(own, dtype=np.int64))
        part, used = slice(used, used + first[-1]), used + first[-1]
        found[leaf] = Planes(window, first, numbers[part].copy(), weights[part].copy(), ends.flatten())
    return found


@inlined
def corner_of(past: Past, step: int, plane: int) -> tuple[int, float, float, float]:
    """The row of X, the corner, and the sign that makes the plane non-negative: 0 if neither does."""
    fact, x_end, y_end = plane // CORNERS, plane & 1, (plane >> 1) & 1
    row = past.tube.shape[1] + 1 + 3 * fact
    x, y = past.ends[step, row, x_end], past.ends[step, row + 1, y_end]
    sign = 1.0 if x_end != y_end else -1.0 if past.equal[fact] else 0.0
    return row, x, y, sign if abs(x) + abs(y) < INF else 0.0


@routine
def _add(total: Floats, weight: float, row: Floats, error: float) -> float:
    """Add weight·row. Returns what to take off for its error and for rounding."""
    size = 0.0
    for symbol in range(len(row)):
        total[symbol] += weight * row[symbol]
        size += abs(row[symbol])
    return abs(weight) * (error + _MARGIN * (size + error)) + _UNDERFLOW * (1.0 + size + error)


@routine
def _give_up(total: Floats, begin: int, end: int) -> float:
    """Clear these entries, and return the sum of their sizes."""
    size = 0.0
    for symbol in range(begin, end):
        size, total[symbol] = size + abs(total[symbol]), 0.0
    return size


@routine
def _least(past: Past, planes: Planes, step: int, sign: float, entry: int, stop: int) -> float:
    """Of the watched value times the sign."""
    states, width, per_step = past.tube.shape[1], past.rows.shape[2], CORNERS * len(past.equal)
    total, slopes, depth = past.sums[0], past.sums[1], min(step, planes.window) if entry < stop else 0
    _give_up(total, 0, len(total))
    lost = _add(total, sign, past.rows[step, -1], past.errors[step, -1])
    for back in range(depth + 1):
        rows, errors = past.rows[step - back], past.errors[step - back]
        for i in range(states if back else 0):
            if slopes[i] != 0.0:
                lost += _add(total, slopes[i], rows[i], errors[i])
        while entry < stop and 0 <= planes.numbers[entry] - back * per_step < per_step:
            row, x, y, side = corner_of(past, step - back, planes.numbers[entry] - back * per_step)
            weight, entry = np.float64(planes.weights[entry]), entry + 1
            if side != 0.0 and weight > 0.0:
                for i, factor in enumerate((y, x, 1.0)):
                    lost += _add(total, -side * weight * factor, rows[row + i], errors[row + i])
                total[0] += side * weight * x * y
                lost += _MARGIN * abs(weight * x * y) + _UNDERFLOW * (1.0 + abs(y))
        lost += _give_up(total, states + 1, width)
        for i in range(states):
            slopes[i], total[i + 1] = total[i + 1], 0.0
    slot = (step - depth) % len(past.tube)
    by_box, by_tube = total[0], 0.0
    for i in range(states):
        by_tube += _add(total, slopes[i], past.tube[slot, i], past.tube_errors[slot, i])
    by_tube += _give_up(total, 1, len(total))
    by_box = add_down(by_box, -(1.0 + _MARGIN) * (lost + _give_up(slopes, 0, states)))
    by_tube = add_down(total[0], -(1.0 + _MARGIN) * (lost + by_tube))
    return max(by_box if abs(by_box) < INF else -INF, by_tube if abs(by_tube) < INF else -INF)


@routine
def range_of(past: Past, planes: Planes, step: int, value: int, values: int) -> Range:
    place = 2 * (step * values + value)
    if planes.adviser_at:
        call_at(planes.adviser_at, (past, planes, np.int64(step), np.int64(value), np.int64(values)))
    a, b, c = (
        (planes.first[place], planes.first[place + 1], planes.first[place + 2])
        if len(planes.first)
        else (0, 0, 0)
    )
    low, high = _least(past, planes, step, 1.0, a, b), -_least(past, planes, step, -1.0, b, c)
    if not low <= high:
        return -INF, INF
    if planes.adviser_at:
        room = _ROOM * (high - low) + _MARGIN * (abs(low) + abs(high))
        planes.limits[place], planes.limits[place + 1] = max(low - room, -LARGEST), min(high + room, LARGEST)
    if len(planes.limits):
        return min(low, planes.limits[place]), max(high, planes.limits[place + 1])
    return low, high
