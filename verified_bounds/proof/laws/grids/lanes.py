"""The backup of a whole distribution: for each cell and whole number k, a lane bounds −P(return to come < k).

Rewards are counted in steps of a lattice, and rounded down to it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.rounding import UNIT, mul_down
from verified_bounds.proof.laws.grids.expectation import TINY, best_pivot, note_mass, survey
from verified_bounds.proof.laws.grids.links import WIDE, Geometry, Links
from verified_bounds.proof.laws.grids.outcomes import Odds
from verified_bounds.proof.laws.grids.sloped import next_covered
from verified_bounds.proof.watch import Watch
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS

LOST = -1.0 + 1e-9  # a lane this low is given up
NO_RUN = 1.0  # in place of the lanes of a box without links
_MOST_PAID = 2.0**38  # lattice steps at once
_FAR = 2**62
_LANE_SECONDS = 6e-10
_JOB_LANES = 1e6


class Lanes(NamedTuple):
    """By cell. Entry `at` of `values` serves every k below `key`. `count` lanes follow it, and the rest are −1."""

    key: Ints
    count: Ints  # type: ignore[assignment]
    at: Ints
    values: Floats

    @classmethod
    def lost(cls, cells: int) -> "Lanes":
        return cls._make([*np.zeros((3, cells), np.int64), np.full(1, -1.0)])


class Lattice(NamedTuple):
    low: float  # the ends of how many steps a unit of this step's reward is worth
    high: float
    is_exact: bool  # whether every reward is a whole number of steps
    slack: float  # lanes that differ from the first by no more than this are dropped


def back_up_lanes(
    chunks: Sequence[Links],
    odds: Odds,
    grid: Geometry,
    later: Lanes,
    lattice: Lattice,
    boxes: int,
    watch: Watch,
) -> Lanes:
    key, count = np.empty((2, boxes), np.int64)
    groups, jobs = int(odds.parts.prod()), []
    for links in chunks:
        _frame(links, groups, grid, later, lattice, key, count, np.zeros(len(grid.size), np.int64))
        own = count[links.begin : links.begin + len(links.first) // groups - (groups == 1)]
        work = float(own.sum() + 20 * len(own)) * max(links.first[-1] / len(own), 1)
        each = max(int(len(own) * _JOB_LANES / work), 1)
        jobs += [(links, begin, min(begin + each, len(own))) for begin in range(0, len(own), each)]
        watch.charge(5e-5 + _LANE_SECONDS * work)
    widest = int(count.max()) + 1
    watch.require_room(8.0 * (count.sum(dtype=float) + boxes + widest * odds.masses.size))
    lanes = Lanes(key, count, np.cumsum(count + 1) - (count + 1), np.empty(int(count.sum()) + boxes))

    def run(job: tuple[Links, int, int]) -> None:
        waiting, masses = np.empty((*odds.masses.shape[:2], widest)), np.empty_like(odds.masses)
        place, part = np.zeros(len(grid.size), np.int64), np.zeros(len(odds.parts), np.int64)
        _back_up(*job, groups, odds, grid, later, lattice, lanes, waiting, masses, place, part, watch.flag)

    in_parallel(run, jobs)
    watch.check()
    return lanes


@inlined
def _paid(links: Links, at: int, lattice: Lattice) -> int:
    """In lattice steps. −_FAR if the link is lost."""
    steps = mul_down(links.lowest[at], lattice.high if links.lowest[at] < 0.0 else lattice.low)
    if links.kinds[at] & (DOUBTFUL | WIDE) or not steps > -_MOST_PAID:
        return -_FAR
    return int(min(np.ceil(steps) if lattice.is_exact else np.floor(steps), _MOST_PAID))


@kernel
def _frame(
    links: Links, groups: int, grid: Geometry, later: Lanes, lattice: Lattice, key: Ints, count: Ints, place: Ints
) -> None:  # fmt: skip
    """Each box's lanes: all those at which some link's may change."""
    for box in range((len(links.first) - 1) // groups):
        first, stop = _FAR, -_FAR
        for at in range(links.first[box * groups], links.first[(box + 1) * groups]):
            paid = _paid(links, at, lattice)
            if paid > -_FAR and links.kinds[at] & ENDS:
                first, stop = min(first, paid + 1), max(stop, paid + 1)
            cell = int(links.corner[at]) if paid > -_FAR and links.kinds[at] & CONTINUES else -1
            while cell >= 0:
                if -1.0 < later.values[later.at[cell]] < NO_RUN:
                    first, stop = (
                        min(first, later.key[cell] + paid),
                        max(stop, later.key[cell] + later.count[cell] + paid),
                    )
                cell = next_covered(links, at, grid, place, cell)
        key[links.begin + box], count[links.begin + box] = (first, stop - first) if first <= stop else (0, 0)


@inlined
def _lower_to(lanes: Floats, shift: int, below: float, values: Floats) -> None:
    """`values` start at entry `shift`."""
    stop = min(max(shift + len(values), 0), len(lanes))
    head, middle, rest = lanes[: min(max(shift, 0), len(lanes))], lanes[shift:stop], lanes[stop:]
    for k in range(len(head)):
        head[k] = below if below < head[k] else head[k]
    for k in range(len(middle)):
        middle[k] = values[k] if values[k] < middle[k] else middle[k]
    for k in range(len(rest)):
        rest[k] = -1.0


@inlined
def _merge(
    links: Links, group: int, grid: Geometry, later: Lanes, lattice: Lattice, key: int, place: Ints, lanes: Floats
) -> None:  # fmt: skip
    is_lost = links.first[group] == links.first[group + 1]
    for k in range(len(lanes)):
        lanes[k] = 0.0
    for at in range(links.first[group], links.first[group + 1]):
        paid = _paid(links, at, lattice)
        is_lost |= paid == -_FAR
        if not is_lost and links.kinds[at] & ENDS:
            _lower_to(lanes, paid + 2 - key, 0.0, lanes[:0])
        cell = int(links.corner[at]) if not is_lost and links.kinds[at] & CONTINUES else -1
        while cell >= 0:
            begin = later.at[cell]
            is_lost |= not -1.0 < later.values[begin] < NO_RUN
            if not is_lost:
                own = later.values[begin + 1 : begin + 1 + later.count[cell]]
                _lower_to(lanes, later.key[cell] + paid + 1 - key, later.values[begin], own)
            cell = next_covered(links, at, grid, place, cell)
    if is_lost:
        _lower_to(lanes, 0, -1.0, lanes[:0])


@inlined
def _average(waiting: Floats, masses: Floats, parts: int, mean: Floats) -> None:
    is_law, is_precise = survey(masses, parts)
    rounding = 4 * UNIT * (parts + 4)
    for k in range(len(mean)):
        mean[k] = -TINY if is_law else -1.0
    for part in range(parts if is_precise else 0):
        mass, own = masses[part, 1] * (1.0 + rounding), waiting[part]
        for k in range(len(mean)):
            mean[k] += mass * own[k]
    for k in range(0 if is_precise or not is_law else len(mean)):
        value = pivot = waiting[max(best_pivot(waiting, k, masses, parts), 0), k]
        size = -pivot
        for part in range(parts):
            rise = waiting[part, k] - pivot
            term = rise * max(masses[part, 1 if rise < 0.0 else 0], 0.0)
            value, size = value + term, size + abs(term)
        mean[k] += value - rounding * size


@inlined
def _trim(lanes: Lanes, box: int, slack: float) -> None:
    """The chance of less than k only grows with k, so a lane also serves every smaller k."""
    values, least = lanes.values, lanes.values[lanes.at[box]] - slack
    while lanes.count[box] > 0 and values[lanes.at[box] + lanes.count[box]] <= LOST:
        lanes.count[box] -= 1
    while lanes.count[box] > 0 and values[lanes.at[box] + 1] >= least:
        lanes.at[box], lanes.key[box], lanes.count[box] = (
            lanes.at[box] + 1,
            lanes.key[box] + 1,
            lanes.count[box] - 1,
        )
    if values[lanes.at[box]] <= LOST:
        values[lanes.at[box]], lanes.count[box] = -1.0, 0


@kernel
def _back_up(
    links: Links, begin: int, end: int, groups: int, odds: Odds, grid: Geometry, later: Lanes, lattice: Lattice,
    lanes: Lanes, waiting: Floats, masses: Floats, place: Ints, part: Ints, halt: Ints,
) -> None:  # fmt: skip
    for own in range(begin, end):
        box = links.begin + own
        width, at = lanes.count[box] + 1, lanes.at[box]
        for group in range(own * groups, (own + 1) * groups):
            if halt[0]:
                return
            draw = len(part) - 1
            _merge(
                links, group, grid, later, lattice, lanes.key[box], place, waiting[draw, part[draw], :width]
            )
            while draw >= 0:
                note_mass(odds, links, group, draw, part[draw], masses)
                part[draw] += 1
                if part[draw] < odds.parts[draw]:
                    break
                mean = waiting[draw - 1, part[draw - 1], :width] if draw else lanes.values[at : at + width]
                _average(waiting[draw], masses[draw], odds.parts[draw], mean)
                part[draw], draw = 0, draw - 1
        _trim(lanes, box, lattice.slack)
        if links.first[own * groups] == links.first[(own + 1) * groups]:
            lanes.values[lanes.at[box]] = NO_RUN
