"""The least value that a formula takes in a window of time, by halving the stretches that may hold it."""

from typing import NamedTuple

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.compiled.parcels import Parcels
from verified_bounds.arithmetic.forms.affine import centre_and_radius, clamp, copy_row, padded
from verified_bounds.arithmetic.forms.layout import CENTRE, FIRST, HIGH, LOW
from verified_bounds.arithmetic.forms.sums import (
    add_range,
    add_scaled,
    begin_sum,
    end_sum,
    end_with_range,
    magnitude,
    radius_of,
    whole_vectors,
)
from verified_bounds.arithmetic.intervals import Range, plus
from verified_bounds.arithmetic.rounding import INF, add_down, add_up
from verified_bounds.step.flows.path import END_REST, REACH, REST, Path
from verified_bounds.step.interface import DOUBTFUL, Workspace, take_step, write_input
from verified_bounds.step.tape import Tape

# Columns of `Extremes.watches`. The window's ends are ranges. Values above the bar's range are of no interest.
# FLOOR and CEILING enclose the least value so far, and BEST is the least low end at an instant that is
# known sharply.
FROM, TO, BAR, FLOOR, CEILING, BEST, _SEEN, _PENDING = 0, 2, 4, 6, 7, 8, 9, 10
COLUMNS = 11
DEEPEST = 40
REFUSED, SHARP, BLURRED = range(3)  # a shorter sub-step would do much better than a blurred one

_OF_WIDTH = 0.01  # what may be lost, as a share of the formula's range at an instant
_PATIENCE = 32  # evaluations, after each of which twice as much may be lost


class Extremes(NamedTuple):
    tape: Tape  # its last input says which formula its one result is
    space: Workspace
    is_read: Ints  # by input
    watches: Floats
    floors: Floats  # in the latest sub-step
    stack: Floats  # of stretches
    culprit: Ints


class SubStep(NamedTuple):
    start: float
    length: float
    order: int
    used: int  # symbols
    symbols: int  # that the path's rows hold
    mode: int
    tolerance: float  # as a share of the value


@routine
def _write_stretch(inputs: Floats, path: Path, i: int, sub: SubStep, first: float, last: float) -> None:
    """The tangent at the stretch's middle, with time as one more symbol."""
    rows, symbols, total, slope = path.rows, sub.symbols, whole_vectors(sub.used + 1), path.inputs + 1
    first, last = max(add_down(first, -sub.start), 0.0), min(add_up(last, -sub.start), sub.length)
    if last == 0.0:
        copy_row(inputs, i, rows, i, total)
        return
    middle, radius = centre_and_radius(first, last)
    begin_sum(inputs, i, total)
    begin_sum(inputs, slope, symbols)
    add_scaled(inputs, i, 1.0, rows, i, symbols)
    power, furthest, bend = 1.0, 1.0, 0.0
    for k in range(1, sub.order):
        row = k * path.stride + i
        if radius > 0.0:
            add_scaled(inputs, slope, k * power * radius, rows, row, symbols)
        if k > 1:
            bend = padded(bend + 0.5 * k * (k - 1) * furthest * magnitude(rows, row) * radius * radius)
            furthest = padded(furthest * last)
        power *= middle
        add_scaled(inputs, i, power, rows, row, symbols)
    end_sum(inputs, slope, symbols)
    rest = END_REST if first == sub.length else REST
    doubt = padded(bend + radius_of(inputs, slope))
    ends = plus((path.ranges[rest, i, LOW], path.ranges[rest, i, HIGH]), (-doubt, doubt))
    add_range(inputs, i, ends[0], ends[1])
    inputs[i, FIRST + sub.used] = inputs[slope, CENTRE]
    end_with_range(inputs, i, total)
    clamp(inputs, i, path.ranges[REACH, i, LOW], path.ranges[REACH, i, HIGH])


@routine
def _over(extremes: Extremes, path: Path, sub: SubStep, which: int, first: float, last: float) -> Range:
    """The formula's range between two times. It is unbounded where the formula may be undefined."""
    space, inputs, total = extremes.space, extremes.space.frames[0], whole_vectors(sub.used + 1)
    for i in range(path.inputs):
        if not extremes.is_read[i]:
            write_input(inputs, i, 0.0, 0.0, 0, total)
        elif i < path.moving:
            _write_stretch(inputs, path, i, sub, first, last)
            path.work[0] += sub.order * (20 + sub.symbols // 2)
        else:
            copy_row(inputs, i, path.rows, i, total)
    write_input(inputs, path.inputs, float(which), float(which), 0, total)
    low, high = INF, -INF
    for branch in range(take_step(extremes.tape, space, total, True, True, sub.mode)):
        if space.kinds[branch] & DOUBTFUL:
            extremes.culprit[0] = space.culprits[branch]
            return -INF, INF
        low, high = min(low, space.results[branch, 0, LOW]), max(high, space.results[branch, 0, HIGH])
    return (low, high) if low <= high else (-INF, INF)


@inlined
def _note_instant(watch: Floats, value: Range, is_sharp: bool) -> float:
    watch[CEILING], watch[_SEEN] = min(watch[CEILING], value[1]), min(watch[_SEEN], value[0])
    watch[_PENDING] = min(watch[_PENDING], value[0] if is_sharp else INF)
    return value[1] - value[0]


@routine
def _search(extremes: Extremes, path: Path, sub: SubStep, which: int) -> tuple[float, bool]:
    """A floor under the formula in this sub-step, and whether it may be the least so far."""
    watch, stack, end = extremes.watches[which], extremes.stack, sub.start + sub.length
    first, last = max(watch[FROM], sub.start), min(watch[TO + 1], end)
    if not first <= last:
        return INF, False
    whole = _over(extremes, path, sub, which, first, last)
    watch[_PENDING] = watch[_SEEN] = watch[BEST]
    width, is_curved = 0.0, sub.order > 2
    if watch[TO + 1] <= end and sub.start <= watch[TO]:
        width = _note_instant(
            watch, _over(extremes, path, sub, which, watch[TO], watch[TO + 1]), is_curved or watch[TO] == end
        )
    elif watch[FROM + 1] <= end <= watch[TO] and whole[0] < watch[BAR + 1]:
        width = _note_instant(watch, _over(extremes, path, sub, which, end, end), True)
    if whole[0] >= watch[BAR + 1]:
        return whole[0], False
    if sub.start <= watch[FROM] and watch[FROM + 1] <= end:
        width = _note_instant(
            watch,
            _over(extremes, path, sub, which, watch[FROM], watch[FROM + 1]),
            is_curved or watch[FROM + 1] == sub.start,
        )
    stack[0, 0], stack[0, 1], stack[0, 2] = first, last, whole[0]
    floor, top, count = INF, 1, 0
    while top > 0:
        top -= 1
        first, last, low = stack[top, 0], stack[top, 1], stack[top, 2]
        bar = max(min(watch[BAR], watch[_SEEN]), min(watch[BAR + 1], watch[CEILING]) - width)
        lost = (_OF_WIDTH * width + sub.tolerance * abs(bar)) * 2.0 ** (count // _PATIENCE)
        middle = 0.5 * first + 0.5 * last
        if not low < bar - lost or top + 2 > DEEPEST or count > 16 * _PATIENCE or not first < middle < last:
            floor = min(floor, low)
            continue
        if watch[FROM + 1] <= middle <= watch[TO]:
            width = _note_instant(watch, _over(extremes, path, sub, which, middle, middle), is_curved)
        left = max(low, _over(extremes, path, sub, which, first, middle)[0])
        right = max(low, _over(extremes, path, sub, which, middle, last)[0])
        upper = top + (left < right)
        lower = 2 * top + 1 - upper
        stack[upper, 0], stack[upper, 1], stack[upper, 2] = first, middle, left
        stack[lower, 0], stack[lower, 1], stack[lower, 2] = middle, last, right
        top, count = top + 2, count + 3
    return floor, floor < min(watch[BAR], watch[BEST]) - sub.tolerance * abs(floor)


@routine
def _bows(extremes: Extremes, path: Path, sub: SubStep) -> bool:
    """Whether a watched value's path is much less certain than its end."""
    for i in range(path.moving):
        ranges = path.ranges[:, i]
        bow = ranges[REST, HIGH] - ranges[REST, LOW] - 2.0 * (ranges[END_REST, HIGH] - ranges[END_REST, LOW])
        moved = sub.length * magnitude(path.rows, path.stride + i)
        allowed = _OF_WIDTH * radius_of(path.rows, i) + sub.tolerance * (magnitude(path.rows, i) + moved)
        if extremes.is_read[i] and bow > allowed:
            return True
    return False


PARCELS = Parcels()  # of `Extremes` and their `Path`
_unpack = PARCELS.unpacker()


@kernel
def watch_sub_step(parcel: int, sub: SubStep, is_strict: bool) -> int:
    """Take in the sub-step, unless a formula may be undefined in it or, if `is_strict`, it is BLURRED."""
    extremes, path = _unpack(parcel)
    watches, floors, verdict = extremes.watches, extremes.floors, SHARP
    for which in range(len(watches)):
        floors[which], is_least = _search(extremes, path, sub, which)
        verdict = BLURRED if is_least and sub.order == 2 and _bows(extremes, path, sub) else verdict
        if floors[which] == -INF or (is_strict and verdict == BLURRED):
            return REFUSED
    for which in range(len(watches)):
        if floors[which] < INF:
            watches[which, FLOOR] = min(watches[which, FLOOR], floors[which])
            watches[which, BEST] = watches[which, _PENDING]
    return verdict
