"""The instruction FLOW: takes forms through one step of time, in sub-steps that it chooses itself.

Its operands are the moving values' starts and the held inputs; a value and its two ends for each input that varies;
and a window's two ends and a bar for each watched formula. Its results are the moving values at the end, then the
least value of each watched formula.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, call_at, inlined, kernel, routine
from verified_bounds.arithmetic.compiled.parcels import Parcels
from verified_bounds.arithmetic.forms.affine import copy_row, name_error, settle, write_range
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.forms.sums import radius_of, whole_vectors
from verified_bounds.arithmetic.networks.packing import AS_RUN, ESTIMATE, REAL
from verified_bounds.arithmetic.ops import DEFINED, PERHAPS_UNDEFINED
from verified_bounds.arithmetic.rounding import INF, LARGEST, add_up
from verified_bounds.step.flows.extremes import (
    BAR,
    BEST,
    BLURRED,
    CEILING,
    FLOOR,
    REFUSED,
    SubStep,
)
from verified_bounds.step.flows.path import MOST_ORDER, ROUGH, TOO_LONG, Accuracy, Path, move_to_end

# Each sub-step's errors get symbols. Every fourth block of them is merged with the three before it, as in counting,
# so that no error is wrapped in a box more than a few times.
_RADIX, _DIGITS = 4, 8
MOST_BLOCKS = (_RADIX - 1) * _DIGITS
_MOST_ATTEMPTS = _RADIX**_DIGITS - 1
_SHORTEST = 2.0**-44  # sub-steps are whole multiples of this, so their sums are exact
_STRIDE, _SWELLINGS = 8, 3  # sub-steps between looks, and looks in a row after which a set is given up
_STIFF = 1 / 32  # if Taylor's rule needs shorter sub-steps than this, the other is tried

# Columns of `Flow.settings`, by mode: each rule's `Accuracy`, and what a least value may lose. After each PATIENCE
# attempts in a step, twice as much may be lost.
_TAYLOR, _LINEAR, _WATCH, _PATIENCE, _COMPOUNDING = 0, 3, 6, 7, 8


class Flow(NamedTuple):
    """One thread's memory."""

    path: Path
    rules: Ints  # [Taylor's, the linear one, watching; kernel or parcel]: addresses, so that each is compiled once
    known: Ints  # as in `Taylor`
    watches: Floats  # as in `Extremes`
    settings: Floats
    culprits: Ints  # of the linear rule, and of watching
    radii: Floats
    reached: Floats  # how far the latest flow got


PARCELS = Parcels()
_unpack = PARCELS.unpacker()


@routine
def _take_inputs(
    path: Path, watches: Floats, forms: Floats, operands: Ints, given: int, mode: int, again: bool
) -> int:
    """Returns the number of symbols, with one for each error: those stay the same throughout the step."""
    rows, used = path.rows, given
    for i in range(path.inputs):
        operand = i + 2 * max(i - path.steady, 0)
        write_range(rows, i, 0.0, 0.0, rows.shape[1] - FIRST - 1)
        copy_row(rows, i, forms, operands[operand], given)
        if i >= path.steady and mode == AS_RUN:
            write_range(rows, i, forms[operands[operand + 1], LOW], forms[operands[operand + 2], HIGH], given)
        elif mode == ESTIMATE and rows[i, ERROR] < INF:
            write_range(rows, i, rows[i, CENTRE], rows[i, CENTRE], 0)
        elif 0.0 < rows[i, ERROR] < INF:
            name_error(rows, i, used)
            used += 1
    for which in range(len(watches)):
        for part in range(3):
            operand = operands[len(operands) - 3 * (len(watches) - which) + part]
            watches[which, 2 * part], watches[which, 2 * part + 1] = forms[operand, LOW], forms[operand, HIGH]
        if again:
            watches[which, BAR] = min(watches[which, BAR], watches[which, BEST])
            watches[which, BAR + 1] = min(watches[which, BAR + 1], watches[which, CEILING])
        else:
            watches[which, CEILING] = INF
        watches[which, FLOOR] = watches[which, BEST] = INF
    return used


@routine
def _give_up_symbols(path: Path, kept: int, used: int) -> None:
    rows = path.rows
    for i in range(path.moving):
        for column in range(FIRST + kept, FIRST + used):
            rows[i, ERROR], rows[i, column] = add_up(rows[i, ERROR], abs(rows[i, column])), 0.0
        settle(rows, i, kept, INF)


@routine
def _name_errors(path: Path, used: int, taken: int) -> int:
    kept = used
    while taken % _RADIX == 0:
        kept, taken = kept - (_RADIX - 1) * path.moving, taken // _RADIX
    _give_up_symbols(path, kept, used)
    for i in range(path.moving):
        name_error(path.rows, i, kept + i)
    return kept + path.moving


@inlined
def _accuracy(settings: Floats, first: int, slack: float) -> Accuracy:
    return Accuracy(
        settings[first], slack * settings[first + 1], slack * settings[first + 2], settings[_COMPOUNDING]
    )


@routine
def _swells(path: Path, radii: Floats) -> bool:
    """Whether a value that is mostly doubt has widened much since `radii`, which are then renewed."""
    swells = False
    for i in range(path.moving):
        radius = radius_of(path.rows, i)
        swells |= radius > max(abs(path.rows[i, CENTRE]), 1.5 * radii[i])
        radii[i] = radius
    return swells


@routine
def _integrate(flow: Flow, used: int, mode: int, is_strict: bool) -> tuple[int, bool]:
    """Returns the number of symbols, or −1 if the path is lost; and whether a least value is blurred."""
    path, rules, settings = flow.path, flow.rules, flow.settings[mode]
    inner = np.int64(REAL if mode == ESTIMATE else mode)
    varies = path.steady < path.inputs and mode == AS_RUN
    t, h, taken, linear_from, next_look, flow.known[0] = 0.0, 1.0, 0, INF, 0, 0
    is_blurred, swelling = False, 0
    for attempt in range(_MOST_ATTEMPTS):
        h, flow.reached[0], symbols = min(h, 1.0 - t), t, whole_vectors(used)
        slack = 2.0 ** min(attempt // settings[_PATIENCE], 60.0)
        order = ROUGH
        if not varies and h < linear_from:
            order = call_at(rules[0, 0], (rules[0, 1], h, symbols, _accuracy(settings, _TAYLOR, slack)))
        if order == TOO_LONG and h <= _STIFF and attempt >= next_look and 8 * h <= 1.0 - t:
            h, linear_from, next_look = 32 * h, 4 * h, attempt + attempt // 2 + 16
            continue
        if order == ROUGH:
            order = call_at(rules[1, 0], (rules[1, 1], h, used, inner, _accuracy(settings, _LINEAR, slack)))
            flow.known[0] = min(flow.known[0], 0)  # its rows are overwritten
        sub = SubStep(t, h, np.int64(order), used, symbols, inner, slack * settings[_WATCH])
        seen = REFUSED if order == TOO_LONG else call_at(rules[2, 0], (rules[2, 1], sub, np.bool_(is_strict)))
        if seen == REFUSED:
            h = (0.5 * h) // _SHORTEST * _SHORTEST
            linear_from = linear_from if h >= linear_from else INF
            if h == 0.0:
                break
            continue
        # A set that blows up does so in ever shorter sub-steps, and would take long to reach the shortest.
        if taken % _STRIDE == 0:
            swelling = swelling + 1 if _swells(path, flow.radii) and 256 * h < t else 0
            if swelling == _SWELLINGS and mode == AS_RUN:
                break
        move_to_end(path, order, h, symbols)
        is_blurred |= seen == BLURRED
        t, taken, flow.known[0] = t + h, taken + 1, 0
        if t == 1.0:
            return used, is_blurred
        if mode == ESTIMATE:
            for i in range(path.moving):
                write_range(path.rows, i, path.rows[i, CENTRE], path.rows[i, CENTRE], 0)
        else:
            used = _name_errors(path, used, taken)
        h *= 2.0 if order < MOST_ORDER - 2 else 1.0
        linear_from = min(linear_from, 1.0 - t) if linear_from < INF else INF
    return -1, False


@kernel
def take_flow(parcel: int, forms: Floats, operands: Ints, row: int, symbols: int, mode: int) -> int:
    flow = _unpack(parcel)
    path, watches = flow.path, flow.watches
    flow.culprits[0] = flow.culprits[1] = -1
    used, is_strict = -1, False
    while True:
        used = _take_inputs(path, watches, forms, operands, symbols, mode, is_strict)
        used, is_blurred = _integrate(flow, used, mode, is_strict)
        if is_strict or not is_blurred:
            break
        is_strict = True  # now that it is known where a formula is least, and where it need not be sharp
    if used < 0:
        return PERHAPS_UNDEFINED
    _give_up_symbols(path, symbols, used)
    for i in range(path.moving):
        copy_row(forms, row + i, path.rows, i, symbols)
    for which in range(len(watches)):
        # An empty window has no least value, and the system does not read it.
        low, high = min(watches[which, FLOOR], LARGEST), watches[which, CEILING]
        if mode == ESTIMATE:
            low = high = min(high, LARGEST) if low < watches[which, BAR + 1] else low
        write_range(forms, row + path.moving + which, low, high, symbols)
    return DEFINED
