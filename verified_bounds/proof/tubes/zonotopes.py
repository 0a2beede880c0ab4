"""Keeps a tube small: fewer symbols, and fewer pieces.

A piece is a block of affine rows, the states and then the return so far. The pieces of one step use the same
columns, and the first columns stay those of the start box.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.forms.affine import SPREAD, copy_row, padded, padded_sum, settle
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, UNIT, add_up


class Thinning(NamedTuple):
    """The hints that say what to give up: see `TubeHints`, and `StepHints` for `flatten`."""

    order: int
    join: float
    lean: float
    flatten: float


@routine
def reduce_order(pieces: Floats, count: int, symbols: int, thinning: Thinning, scores: Floats) -> int:
    """Keep the start's symbols and the `order` others that matter most. The rest become error."""
    states, keep = pieces.shape[1] - 1, thinning.order
    for symbol in range(symbols):
        scores[symbol] = 0.0
    for piece in range(count):
        for i in range(states):
            radius = pieces[piece, i, SPREAD] + pieces[piece, i, ERROR]
            scale = 1.0 / radius if radius > 1e-14 * abs(pieces[piece, i, CENTRE]) + 1e-200 else 0.0
            for symbol in range(states, symbols):
                scores[symbol] += scale * abs(pieces[piece, i, FIRST + symbol])
    for symbol in range(states, symbols):
        scores[symbol] = scores[symbol] * (1.0 + thinning.lean * symbol) + 1e-300 * symbol
    kept = states
    for symbol in range(states, symbols):
        better = 0
        for other in range(states, symbols):
            better += scores[np.uint64(other)] > scores[symbol]
        stays = better < keep and kept < states + keep
        for piece in range(count):
            for row in range(states + 1):
                coefficient = pieces[piece, row, FIRST + symbol]
                if stays:
                    pieces[piece, row, FIRST + kept] = coefficient
                else:
                    pieces[piece, row, ERROR] = add_up(pieces[piece, row, ERROR], abs(coefficient))
        kept += stays
    for piece in range(count):
        for row in range(states + 1):
            settle(pieces[piece], row, kept, thinning.flatten)
    return kept


@inlined
def _distance(a: Floats, b: Floats, row: int, symbols: int) -> float:
    total = 0.0
    for column in range(FIRST, FIRST + symbols):
        total += abs(a[row, np.uint64(column)] - b[row, np.uint64(column)])
    return total


@routine
def _join(into: Floats, other: Floats, symbols: int, flatten: float) -> None:
    """The mean of two pieces, widened to hold both. The last symbol, if still unused, runs from one to the other."""
    spare, unused = FIRST + symbols - 1, True
    for row in range(len(into)):
        unused &= into[row, spare] == 0.0
    for row in range(len(into)):
        half_gap = 0.5 * (into[row, CENTRE] - other[row, CENTRE])
        size = abs(into[row, CENTRE]) + abs(other[row, CENTRE]) + into[row, SPREAD] + other[row, SPREAD]
        apart = 0.5 * padded_sum(_distance(into, other, row, symbols), symbols) + (
            0.0 if unused else abs(half_gap)
        )
        into[row, ERROR] = padded(max(into[row, ERROR], other[row, ERROR]) + apart + 2 * UNIT * size)
        into[row, LOW], into[row, HIGH] = (
            min(into[row, LOW], other[row, LOW]),
            max(into[row, HIGH], other[row, HIGH]),
        )
        into[row, CENTRE] = 0.5 * (into[row, CENTRE] + other[row, CENTRE])
        for column in range(FIRST, FIRST + symbols):
            into[row, column] = 0.5 * (into[row, column] + other[row, column])
        if unused:
            into[row, spare] = half_gap
        settle(into, row, symbols, flatten)


@routine
def admit(pieces: Floats, count: int, piece: Floats, symbols: int, scales: Floats, thinning: Thinning) -> int:
    """Add a piece whose last symbol is unused, and return the new count.

    It is joined to a piece that is close, or to the nearest, measured in `scales`, when there is no more room.
    """
    states, full = len(piece) - 1, count == len(pieces)
    nearest, least = 0, INF
    for candidate in range(count):
        other, close, cost = pieces[candidate], True, 0.0
        for i in range(states):
            allowed = thinning.join * (
                piece[i, SPREAD] + piece[i, ERROR] + other[i, SPREAD] + other[i, ERROR]
            )
            gap = abs(piece[i, CENTRE] - other[i, CENTRE])
            if full or (close and gap <= allowed):
                gap += _distance(piece, other, i, symbols)
            close, cost = close and gap <= allowed, cost + gap * scales[i]
        cost *= 1.0 + thinning.lean * candidate
        if close or cost < least:
            nearest, least = candidate, cost
        if close:
            full = True
            break
    if full:
        _join(pieces[nearest], piece, symbols, thinning.flatten)
        return count
    for row in range(states + 1):
        copy_row(pieces[count], row, piece, row, symbols)
    return count + 1
