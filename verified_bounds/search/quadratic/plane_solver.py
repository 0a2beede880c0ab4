"""Finds the multiples of planes for each watched value, by a few rounds of ascent from those of the step before.

Each plane bounds the last error's symbol that it reads. Going back, a symbol is replaced by a mixture of its
planes, as in α-CROWN. Going forward again gives the worst relaxed run, which shows which planes it breaks.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, address_of, rough_kernel
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.proof.quadratic.planes import CORNERS, Past, Planes, corner_of

# The four arrays of `Planes.advice`.
NOTES = 0  # [0, 0, one of the next line]
INPUTS, DEPTH, ROUNDS, LEAST, STEP_DONE, WORK, NOTED = range(7)
RECORDS = 1  # [step in the ring, plane that says something, column]. The number −1 ends a list
NUMBER, LEAD, SCALE, TERMS = range(4)
SHARES = 2  # [value and end, steps back, plane's number]. One more entry holds the value's latest radius
SPARE = 3  # [one of the next line, steps back, record or symbol]
TAKEN, BEST, MET, POINT, PACE, LEVELS, SPARES = range(7)


_MOST_LIVE = 96  # planes of one step. With the window, it keeps an end's entries within what can be stored
_PACE = 0.04  # of a share, in the first round
_MOST_ENTRIES = 2**20


class Effort(NamedTuple):
    depth: int  # steps back
    rounds: int
    least: float  # a symbol keeps its box if it moves the value by less than this share of its radius


EFFORTS = (Effort(96, 4, 1.5e-3), Effort(192, 12, 3e-4), Effort(192, 36, 1e-4))


def advised(objective: Objective, hints: QuadraticHints, effort: Effort) -> Planes:
    """With no entries yet: following a tube writes them."""
    inputs, values = len(objective.start.low) + len(objective.noise.low), sum(map(len, hints.watched))
    width, ring = 1 + inputs + len(hints.named), min(hints.window, objective.horizon) + 1
    per_step = CORNERS * (hints.width(objective) - width + 1)
    shapes = [
        (1, 1, NOTED + 1),
        (ring, _MOST_LIVE, TERMS + width),
        (2 * values, ring, per_step + 1),
        (SPARES, ring, max(_MOST_LIVE, width)),
    ]
    objective.watch.require_room(8 * (_MOST_ENTRIES + sum(map(math.prod, shapes))))
    advice = tuple(map(np.zeros, shapes))
    advice[NOTES][0, 0, :STEP_DONE] = (
        inputs,
        min(effort.depth, hints.window),
        effort.rounds,
        effort.least,
    )
    first = np.zeros(2 * values * objective.horizon + 1, np.int64)
    numbers, weights = np.empty(_MOST_ENTRIES, np.int32), np.empty(_MOST_ENTRIES, np.float32)
    limits = np.tile([-LARGEST, LARGEST], values * objective.horizon)
    return Planes(hints.window, first, numbers, weights, limits, _address(), advice)


def written(planes: Planes, objective: Objective) -> tuple[Planes, int]:
    """What following a tube has left in `advised` planes, and the last step that it reached."""
    notes, first = planes.advice[NOTES][0, 0], np.maximum.accumulate(planes.first)
    objective.watch.charge(1e-9 * notes[WORK])
    numbers, weights = planes.numbers[: first[-1]].copy(), planes.weights[: first[-1]].copy()
    return Planes(planes.window, first, numbers, weights, planes.limits), int(notes[STEP_DONE])


@cache
def _address() -> int:
    table, cube = np.empty((0, 0)), np.empty((0, 0, 0))
    past = Past(cube, table, cube, cube, table, np.empty(0, np.int64), table)
    return address_of(_advise, past, Planes.none(0), 0, 0, 0)


@rough_kernel
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@rough_kernel
def _add(total: Floats, weight: float, row: Floats, count: int) -> None:
    for i in range(count if weight != 0.0 else 0):
        total[i] += weight * row[i]


@rough_kernel
def _list_planes(past: Past, step: int, inputs: int, records: Floats, plane: Floats) -> None:
    """Those that cut the symbols' box, each once, scaled so that its lead is ±1. The last leads come first."""
    rows, errors, width, count = past.rows[step], past.errors[step], past.rows.shape[2], 0
    for number in range(CORNERS * len(past.equal)):
        row, x, y, side = corner_of(past, step, number)
        if side == 0.0 or count == len(records) - 1:
            continue
        size = 0.0
        for i in range(width):
            plane[i] = side * (y * rows[row, i] + x * rows[row + 1, i] + rows[row + 2, i])
            size += abs(plane[i]) * (i > 0)
        plane[0] += abs(y) * errors[row] + abs(x) * errors[row + 1] + errors[row + 2] - side * x * y
        lead = width - 1
        while lead > inputs and not abs(plane[lead]) > 1e-5 * size:
            lead -= 1
        if lead <= inputs or not size - plane[0] > 0.02 * abs(plane[lead]):
            continue
        scale, place, is_new = 1.0 / abs(plane[lead]), 0, True
        for other in range(count):
            place += records[other, LEAD] >= lead
            if records[other, LEAD] == lead:
                distance = 0.0
                for i in range(lead + 1):
                    distance += abs(records[other, TERMS + i] - scale * plane[i])
                is_new &= distance > 1e-3
        if is_new:
            for other in range(count, place, -1):
                for i in range(TERMS + width):
                    records[other, i] = records[other - 1, i]
            records[place, NUMBER], records[place, LEAD], records[place, SCALE] = number, lead, scale
            for i in range(width):
                records[place, TERMS + i] = scale * plane[i]
            count += 1
    records[count, NUMBER], records[count, LEAD] = -1.0, -1.0


@rough_kernel
def _go_back(
    past: Past, planes: Planes, step: int, depth: int, sign: float, shares: Floats, least: float
) -> float:
    """The bound that these shares give. It leaves the worst states of the earliest step in the first POINT."""
    spare, states, width, ring = planes.advice[SPARE], past.tube.shape[1], past.rows.shape[2], len(past.tube)
    total, bound = past.sums[0], 0.0
    for i in range(len(total)):
        total[i] = sign * past.rows[step, -1, i] if i < width else 0.0
    for back in range(depth + 1):
        records, met, first = planes.advice[RECORDS][(step - back) % ring], spare[MET, back], 0
        for i in range(states if back else 0):
            _add(total, spare[MET, back - 1, i + 1], past.rows[step - back, i], width)
        for i in range(width):
            met[i] = np.nan
        while records[first, NUMBER] >= 0:
            lead, last, mixed = int(records[first, LEAD]), first, 0.0
            own = met[lead] = total[lead]
            while records[last, LEAD] == lead:
                if own * records[last, TERMS + lead] > least:
                    mixed += shares[back, int(records[last, NUMBER])]
                last += 1
            for plane in range(first, last):
                spare[TAKEN, back, plane] = 0.0
                if own * records[plane, TERMS + lead] > least:
                    number = int(records[plane, NUMBER])
                    shares[back, number] /= max(mixed, 1.0)
                    spare[TAKEN, back, plane] = abs(own) * shares[back, number]
                    _add(total, -spare[TAKEN, back, plane], records[plane, TERMS:], lead + 1)
            first = last
        bound += total[0]
        for i in range(width):
            bound -= abs(total[i]) * (i > states)
            met[i], total[i] = total[i] if np.isnan(met[i]) else met[i], 0.0
    tube, slopes = past.tube[(step - depth) % ring], spare[MET, depth]
    for i in range(states):
        _add(total, slopes[i + 1], tube[i], len(total))
        bound -= abs(slopes[i + 1]) * past.tube_errors[(step - depth) % ring, i]
    bound, total[0] = bound + total[0], -1.0
    for i in range(len(total)):
        bound -= abs(total[i]) * (i > 0)
        total[i] = -1.0 if total[i] > 0.0 else 1.0
    for i in range(states):
        spare[POINT, 0, i + 1] = _dot(tube[i], total, len(total))
    return bound


@rough_kernel
def _paced(pace: float, pull: float) -> float:
    """Resilient steps, after Riedmiller and Braun: only the sign counts, which suits the ridges of this bound."""
    return np.sign(pull) * (abs(pace) * (1.3 if pace * pull > 0.0 else 0.5) if pace else _PACE)


@rough_kernel
def _go_forward(past: Past, planes: Planes, step: int, depth: int, shares: Floats, least: float) -> None:
    """Follow the worst relaxed run, and move each mixture towards the planes that bound it best."""
    spare, states, width, ring = planes.advice[SPARE], past.tube.shape[1], past.rows.shape[2], len(past.tube)
    point, levels = past.sums[0], spare[LEVELS, 0]
    for back in range(depth, -1, -1):
        records, met, last = planes.advice[RECORDS][(step - back) % ring], spare[MET, back], 0
        for i in range(width):
            point[i] = 1.0 if i == 0 else spare[POINT, 0, i] if i <= states else -np.sign(met[i])
        while records[last, NUMBER] >= 0:
            last += 1
        while last > 0:
            lead, first = int(records[last - 1, LEAD]), last
            level, rest = 0.0, 1.0  # how far the mixture lifts the symbol off the end of its range
            while first > 0 and records[first - 1, LEAD] == lead:
                first -= 1
                if met[lead] * records[first, TERMS + lead] > least:
                    share = shares[back, int(records[first, NUMBER])]
                    levels[first] = 1.0 - _dot(records[first, TERMS:], point, lead)
                    level, rest = level + share * levels[first], rest - share
            point[lead] = np.sign(met[lead]) * (level - 1.0)
            total = max(rest - 1.5 * _PACE * np.sign(level), 1e-300)
            for plane in range(first, last):
                if met[lead] * records[plane, TERMS + lead] > least:
                    pace = spare[PACE, back, plane] = _paced(spare[PACE, back, plane], levels[plane] - level)
                    number = int(records[plane, NUMBER])
                    shares[back, number] = max(shares[back, number] + pace, 0.0)
                    total += shares[back, number]
            for plane in range(first, last):
                if met[lead] * records[plane, TERMS + lead] > least:
                    shares[back, int(records[plane, NUMBER])] /= total
            last = first
        for i in range(states if back else 0):
            spare[POINT, 0, i + 1] = _dot(past.rows[step - back, i], point, width)


@rough_kernel
def _write_entries(past: Past, planes: Planes, step: int, depth: int, used: int) -> int:
    best, per_step = planes.advice[SPARE][BEST], CORNERS * len(past.equal)
    for back in range(depth + 1):
        records, plane = planes.advice[RECORDS][(step - back) % len(past.tube)], 0
        while records[plane, NUMBER] >= 0 and used < len(planes.numbers):
            if best[back, plane] > 0.0:
                planes.numbers[used] = back * per_step + int(records[plane, NUMBER])
                planes.weights[used], used = min(best[back, plane] * records[plane, SCALE], 1e38), used + 1
            plane += 1
    return used


@rough_kernel
def _advise(past: Past, planes: Planes, step: int, value: int, values: int) -> int:
    notes, records, ring = planes.advice[NOTES][0, 0], planes.advice[RECORDS], len(past.tube)
    shares, spare = planes.advice[SHARES], planes.advice[SPARE]
    for listed in range(max(int(notes[STEP_DONE]), step - ring + 1), step + 1):
        _list_planes(past, listed, int(notes[INPUTS]), records[listed % ring], past.sums[0])
    notes[STEP_DONE], depth, place = step, min(step, int(notes[DEPTH])), 2 * (step * values + value)
    for earlier in range(int(notes[NOTED]), place):
        planes.first[earlier + 1] = planes.first[earlier]
    notes[NOTED] = place + 2
    plain = (
        _go_back(past, planes, step, 0, 1.0, shares[0], np.inf),
        _go_back(past, planes, step, 0, -1.0, shares[0], np.inf),
    )
    radius, found = -(plain[0] + plain[1]) / 2, 0.0
    if 0.0 < shares[2 * value, 0, -1] < radius:
        radius = max(shares[2 * value, 0, -1], 1e-4 * radius)
    rounds = int(notes[ROUNDS]) if 1e-9 * abs(plain[0]) < radius < np.inf else -1
    for end in range(2):
        own, best, least = shares[2 * value + end], plain[end], notes[LEAST] * radius
        for back in range(depth + 1):
            for plane in range(records.shape[1]):
                spare[PACE, back, plane] = 0.0
        for rounds_left in range(rounds, -1, -1):
            bound = _go_back(past, planes, step, depth, 1.0 - 2 * end, own, least)
            notes[WORK] += (depth + 1) * (150 + 8 * past.rows.shape[2])
            if bound > best:
                best = bound
                for back in range(depth + 1):
                    for plane in range(records.shape[1]):
                        spare[BEST, back, plane] = spare[TAKEN, back, plane]
            if rounds_left:
                _go_forward(past, planes, step, depth, own, least)
        used, found = planes.first[place + end], found - best / 2
        is_worth_it = best > plain[end] + least
        planes.first[place + end + 1] = (
            _write_entries(past, planes, step, depth, used) if is_worth_it else used
        )
    shares[2 * value, 0, -1] = found
    return step
