"""The backup of a mean, with a slope in each cell. A function is a row: a constant, then a slope per coordinate.

Sums are computed to nearest. Each constant is then lowered by a multiple of the size of its terms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, mul_down
from verified_bounds.proof.laws.grids.expectation import TINY, best_pivot, note_mass, survey
from verified_bounds.proof.laws.grids.links import WIDE, Geometry, Links
from verified_bounds.proof.laws.grids.outcomes import Odds
from verified_bounds.proof.watch import Watch
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS

_TERM_SECONDS = 1e-8


class _Scratch(NamedTuple):
    own: Floats  # a function for each link of one outcome
    waiting: Floats  # [draw, part]: a function each
    masses: Floats
    pivot: Floats
    tilt: Floats  # by sloped state
    place: Ints  # by state: the covered cell in hand
    part: Ints  # by draw
    kept: Ints  # by coordinate: 0 if it is an adversary's


def back_up(
    chunks: Sequence[Links], odds: Odds, grid: Geometry, later: Floats, weight: Floats, boxes: int, slopes: int,
    watch: Watch,
) -> Floats:  # fmt: skip
    """A function for each box, of its first `slopes` coordinates, from one for each cell. +∞ if it has no link."""
    values, coordinates = np.empty((boxes, 1 + slopes)), chunks[0].ranges.shape[1]
    kept = np.arange(coordinates) < slopes
    kept[slopes + odds.coordinate[odds.coordinate >= 0]] = True
    least_of_each(later, floors := np.empty(len(later)))
    least = float(floors.min())

    def run(links: Links) -> None:
        scratch = _Scratch(
            np.empty((_most_links(links.first), 1 + coordinates)),
            np.empty((*odds.masses.shape[:2], 1 + coordinates)),
            np.empty_like(odds.masses),
            np.empty(1 + coordinates),
            np.empty(len(grid.sloped)),
            np.zeros(len(grid.size), np.int64),
            np.zeros(len(odds.parts), np.int64),
            kept.astype(np.int64),
        )
        _back_up(links, odds, grid, later, least, weight, values, scratch, watch.flag)

    in_parallel(run, chunks)
    terms = sum(
        int(own.first[-1]) * (2 + coordinates) + own.visits * (1 + 2 * len(grid.sloped)) for own in chunks
    )
    watch.charge(5e-5 * len(chunks) + _TERM_SECONDS * terms)
    watch.check()
    return values


@kernel
def _most_links(first: Ints) -> int:
    most = 1
    for group in range(len(first) - 1):
        most = max(most, first[group + 1] - first[group])
    return most


@inlined
def _lowered(value: float, size: float, roundings: int) -> float:
    bound = value - (4 * UNIT * (roundings + 4) * size + TINY)
    return bound if abs(bound) < INF else -INF


@inlined
def least_of(function: Floats) -> float:
    spread = 0.0
    for k in range(1, len(function)):
        spread += abs(function[k])
    return _lowered(function[0] - spread, abs(function[0]) + spread, len(function))


@kernel
def least_of_each(functions: Floats, least: Floats) -> None:
    for row in range(len(functions)):
        least[row] = least_of(functions[row])


@inlined
def next_covered(links: Links, at: int, grid: Geometry, place: Ints, cell: int) -> int:
    """Moves `place` on through a link's cells. After the last it is zero again, and the cell is −1."""
    for i in range(len(place) - 1, -1, -1):
        if place[i] + 1 < links.covered[at, i]:
            place[i] += 1
            return cell + grid.stride[i]
        cell -= place[i] * grid.stride[i]
        place[i] = 0
    return -1


@inlined
def _overlap(links: Links, at: int, slot: int, state: int, place: Ints) -> tuple[float, float]:
    offset = place[state]
    low = links.spans[at, slot, 0] if offset == 0 else float(offset)
    return low, links.spans[at, slot, 1] if offset + 1 == links.covered[at, state] else offset + 1.0


@inlined
def _choose_tilt(links: Links, at: int, grid: Geometry, later: Floats, scratch: _Scratch) -> None:
    """The covered cells' slopes, weighted by how much of each is covered. Any tilt would be sound."""
    tilt, cell, total = scratch.tilt, int(links.corner[at]), 0.0
    while cell >= 0:
        share = 1.0
        for slot, state in enumerate(grid.sloped):
            low, high = _overlap(links, at, slot, state, scratch.place)
            share *= min(high - low, 1.0) + 1e-9
        for slot in range(len(tilt)):
            tilt[slot] += share * later[cell, 1 + slot]
        total, cell = total + share, next_covered(links, at, grid, scratch.place, cell)
    for slot in range(len(tilt)):
        is_finite = links.spans[at, slot, 1] - links.spans[at, slot, 0] < INF
        tilt[slot] = 2.0 * tilt[slot] / total if is_finite else 0.0


@inlined
def _onward(links: Links, at: int, grid: Geometry, later: Floats, scratch: _Scratch) -> tuple[float, float]:
    """Over the link's span, the later value is at least the first number, and the second + tilt·position."""
    if len(grid.sloped):
        _choose_tilt(links, at, grid, later, scratch)
    cell, floor, offset = int(links.corner[at]), INF, INF
    while cell >= 0:
        flat = tilted = later[cell, 0]
        size = abs(flat)
        for slot, state in enumerate(grid.sloped):
            low, high = _overlap(links, at, slot, state, scratch.place)
            slope, tilt, left, right = later[cell, 1 + slot], scratch.tilt[slot], 0.0, 0.0
            if slope != 0.0:
                middle = scratch.place[state] + 0.5
                left, right = 2.0 * slope * (low - middle), 2.0 * slope * (high - middle)
                flat, size = flat + min(left, right), size + abs(slope)
            if tilt != 0.0:
                left, right = left - tilt * low, right - tilt * high
                size += abs(tilt) * max(-low, high)
            tilted += min(left, right)
        floor = min(floor, _lowered(flat, size, 2 * len(grid.sloped)))
        offset = min(offset, _lowered(tilted, size, 2 * len(grid.sloped)))
        cell = next_covered(links, at, grid, scratch.place, cell)
    return floor, offset


@inlined
def _through_link(
    links: Links, at: int, grid: Geometry, later: Floats, least: float, weight: Floats, scratch: _Scratch, own: Floats
) -> float:  # fmt: skip
    """Writes a function below the reward plus the later value, and returns a constant below them."""
    kind, rows, tilt = links.kinds[at], links.rows[at], scratch.tilt
    if kind & DOUBTFUL or not links.lowest[at] > -INF:
        return -INF
    for slot in range(len(tilt)):
        tilt[slot] = 0.0
    floor = offset = least if kind & WIDE else 0.0
    if kind & CONTINUES and not kind & WIDE:
        floor, offset = _onward(links, at, grid, later, scratch)
    if kind & ENDS:
        floor = offset = min(floor, 0.0)
    floor = add_down(floor, mul_down(links.lowest[at], weight[1 if links.lowest[at] < 0.0 else 0]))
    reward = rows[len(tilt)]
    size = abs(reward[0]) + reward[1]
    for k in range(1, len(own)):
        own[k], size = weight[0] * reward[1 + k], size + abs(reward[1 + k])
    value = offset + weight[0] * (reward[0] - reward[1]) - (weight[1] - weight[0]) * size
    size = weight[1] * size + abs(offset)
    for slot in range(0 if kind & ENDS else len(tilt)):
        if tilt[slot] != 0.0:
            row = rows[slot]
            value += tilt[slot] * row[0] - abs(tilt[slot]) * row[1]
            reach = abs(row[0]) + row[1]
            for k in range(1, len(own)):
                own[k], reach = own[k] + tilt[slot] * row[1 + k], reach + abs(row[1 + k])
            size += abs(tilt[slot]) * reach
    own[0] = _lowered(value, size, len(own) + 2 * len(tilt))
    if own[0] == -INF:
        _flatten(own, floor)
    return floor


@inlined
def _flatten(function: Floats, value: float) -> None:
    function[0] = value
    for k in range(1, len(function)):
        function[k] = 0.0


@inlined
def _merge(
    links: Links, group: int, grid: Geometry, later: Floats, least: float, weight: Floats, scratch: _Scratch,
    merged: Floats,
) -> None:  # fmt: skip
    """One function below all of an outcome's links. Its slopes are those of the lowest near the middle."""
    begin, end, own, kept = links.first[group], links.first[group + 1], scratch.own, scratch.kept
    floor, lowest, chosen = INF if begin < end else -INF, INF, 0
    for at in range(begin, end):
        floor = min(floor, _through_link(links, at, grid, later, least, weight, scratch, own[at - begin]))
        if floor == -INF or len(kept) == 0:
            continue
        central = own[at - begin, 0]
        for k in range(len(kept)):
            slope, low, high = own[at - begin, 1 + k], links.ranges[at, k, 0], links.ranges[at, k, 1]
            central += slope * min(max(0.0, low), high) if kept[k] else min(slope * low, slope * high)
        if central < lowest:
            lowest, chosen = central, at - begin
    if floor == -INF or len(kept) == 0:
        _flatten(merged, floor)
        return
    merged[0], shared = INF, 0.0
    for k in range(len(kept)):
        merged[1 + k] = own[chosen, 1 + k] if kept[k] else 0.0
        shared += abs(merged[1 + k])
    for at in range(begin, end):
        value = own[at - begin, 0]
        size = abs(value) + shared
        for k in range(len(kept)):
            rest = own[at - begin, 1 + k] - merged[1 + k]
            value += min(rest * links.ranges[at, k, 0], rest * links.ranges[at, k, 1])
            size += abs(rest)
        merged[0] = min(merged[0], _lowered(value, size, len(merged)))
    if not merged[0] > floor:
        _flatten(merged, floor)


@inlined
def _average(odds: Odds, draw: int, slopes: int, scratch: _Scratch, mean: Floats) -> None:
    """The least mean over one draw's parts."""
    parts, functions, masses, pivot = (
        odds.parts[draw],
        scratch.waiting[draw],
        scratch.masses[draw],
        scratch.pivot,
    )
    if odds.coordinate[draw] >= 0:
        for part in range(parts):
            own, k = functions[part], 1 + slopes + odds.coordinate[draw]
            shift = min(own[k] * odds.means[draw, part, 0], own[k] * odds.means[draw, part, 1])
            own[0], own[k] = _lowered(own[0] + shift, abs(own[0]) + abs(own[k]), 0), 0.0
    is_law, is_precise = survey(masses, parts)
    chosen, base = -1 if is_precise else best_pivot(functions, 0, masses, parts), 0.0
    for k in range(len(mean)):
        mean[k] = pivot[k] = functions[chosen, k] if chosen >= 0 else 0.0
        base += abs(pivot[k])
    size = base
    for part in range(parts):
        low, high, rise, spread = masses[part, 0], masses[part, 1], functions[part, 0] - pivot[0], 0.0
        if high > 0.0:
            mass = high if rise < 0.0 else low
            for k in range(1, len(mean)):
                mean[k] += mass * (functions[part, k] - pivot[k])
                spread += abs(functions[part, k] - pivot[k])
            mean[0] += mass * rise - (high - low) * max(spread - abs(rise), 0.0)
            size += high * (abs(rise) + spread)
    mean[0] = _lowered(mean[0], size, parts + len(mean))
    if mean[0] == -INF or not is_law:
        _flatten(mean, -INF)


@kernel
def _back_up(
    links: Links, odds: Odds, grid: Geometry, later: Floats, least: float, weight: Floats, values: Floats,
    scratch: _Scratch, halt: Ints,
) -> None:  # fmt: skip
    box, began, part, mean = links.begin, 0, scratch.part, scratch.own[0]
    for group in range(len(links.first) - 1):
        draw = len(part) - 1
        _merge(links, group, grid, later, least, weight, scratch, scratch.waiting[draw, part[draw]])
        while draw >= 0:
            note_mass(odds, links, group, draw, part[draw], scratch.masses)
            part[draw] += 1
            if part[draw] < odds.parts[draw]:
                break
            _average(
                odds,
                draw,
                values.shape[1] - 1,
                scratch,
                scratch.waiting[draw - 1, part[draw - 1]] if draw else mean,
            )
            part[draw], draw = 0, draw - 1
        if draw < 0:
            for k in range(values.shape[1]):
                values[box, k] = mean[k]
            if links.first[group + 1] == began:
                values[box, 0] = INF
            box, began = box + 1, links.first[group + 1]
            if halt[0]:
                return
