"""The images of cells over a leg: a tube from each, which ends in the form that a cell's branches have.

For d states, a piece has the rows: d states, d anchors, the leg's return. The anchors are the cell's own
coordinates. They never move, but forks narrow them and joins mix them along with all else.
"""

from typing import NamedTuple

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.forms.affine import (
    copy_row,
    name_error,
    padded_sum,
    settle,
    write_range,
)
from verified_bounds.arithmetic.forms.layout import ERROR, FIRST
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.proof.cells.images import Images
from verified_bounds.proof.legs.frames import to_frame, to_states
from verified_bounds.proof.tubes.propagation import Memory, load_piece, renew, survey, widen
from verified_bounds.proof.tubes.zonotopes import Thinning, admit, reduce_order
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS, Workspace, take_step, write_input
from verified_bounds.step.tape import Tape

_FULL = -1  # there is no room for another branch
_LOST = -2  # some formula may be undefined


class Leg(NamedTuple):
    begin: int  # its first step
    end: int  # the step after its last
    shear: Floats  # of the cells that it starts from
    next_shear: Floats
    noise: Floats  # [disturbance, end]
    weights: Floats  # of all steps
    thinning: Thinning


@routine
def _write(image: Floats, to: int, forms: Floats, row: int, kept: int, symbols: int, flatten: float) -> None:
    """Copy a row with its first `kept` symbols. The others become error."""
    copy_row(image, to, forms, row, kept)
    error = forms[row, ERROR]
    for column in range(FIRST + kept, FIRST + symbols):
        error += abs(forms[row, column])
    widen(image, to, kept, image.shape[1] - FIRST - 1)
    if kept < symbols:
        image[to, ERROR] = padded_sum(error, symbols)
        settle(image, to, kept, flatten)


@inlined
def _set_out(piece: Floats, low: Floats, high: Floats, leg: Leg) -> None:
    states = len(low)
    for i in range(states):
        write_input(piece, states + i, low[i], high[i], i, 2 * states)
        copy_row(piece, i, piece, states + i, 2 * states)
    to_states(piece, leg.shear, 2 * states, leg.thinning.flatten)
    for i in range(states):
        name_error(piece, i, states + i)
    write_range(piece, 2 * states, 0.0, 0.0, 2 * states)


@inlined
def _advance(
    tape: Tape, space: Workspace, memory: Memory, leg: Leg, step: int, count: int, symbols: int,
    images: Images, used: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Take every piece through a step. Returns the numbers of pieces, of their symbols, and of branches written."""
    now, later, states = memory.pools[step & 1], memory.pools[1 - (step & 1)], tape.states // 2
    given, arrived, flatten = symbols + len(leg.noise), 0, leg.thinning.flatten
    total = given + tape.named
    survey(now, count, step, memory)
    for piece in range(count):
        load_piece(space.frames[0], now[piece], leg.noise, step, leg.weights[step], symbols, total)
        for branch in range(take_step(tape, space, given, step == len(leg.weights) - 1, False, AS_RUN)):
            kind, result = space.kinds[branch], space.results[branch]
            if kind & DOUBTFUL:
                return 0, 0, _LOST
            if kind & ENDS:
                if used == len(images.kinds):
                    return 0, 0, _FULL
                for row in range(states + 1):
                    _write(images.forms[used], states + row, result, 2 * states + row, states, total, flatten)
                images.kinds[used], used = ENDS, used + 1
            if kind & CONTINUES:
                for row in range(2 * states + 1):
                    widen(result, row, total, total + 1)
                arrived = admit(
                    later, arrived, result[: 2 * states + 1], total + 1, memory.scales, leg.thinning
                )
    return arrived, renew(later, arrived, total + 1, leg.thinning, memory.scores), used


@inlined
def _arrive(memory: Memory, leg: Leg, count: int, symbols: int, images: Images, used: int) -> int:
    """Write the pieces as branches, in the next cells' coordinates."""
    pieces, states, flatten = memory.pools[leg.end & 1], len(leg.shear), leg.thinning.flatten
    if used + count > len(images.kinds):
        return _FULL
    for piece in range(count):
        to_frame(pieces[piece], leg.next_shear, symbols, flatten)
    symbols = reduce_order(pieces, count, symbols, leg.thinning, memory.scores)
    for piece in range(count):
        for row in range(2 * states + 1):
            to = row if row < states else row + 1 if row < 2 * states else states
            _write(images.forms[used + piece], to, pieces[piece], row, symbols, symbols, flatten)
        images.kinds[used + piece] = CONTINUES
    return used + count


@kernel
def follow_leg(
    tape: Tape, space: Workspace, memory: Memory, leg: Leg, low: Floats, high: Floats, images: Images, halt: Ints
) -> int:  # fmt: skip
    """Fill `images` until it is full, and return the number of boxes done."""
    images.first[0] = 0
    for done in range(len(images.first) - 1):
        box, used = images.begin + done, images.first[done]
        if used == len(images.kinds):
            return done
        _set_out(memory.pools[leg.begin & 1, 0], low[box], high[box], leg)
        count, symbols = 1, tape.states
        for step in range(leg.begin, leg.end):
            if halt[0]:
                return done
            count, symbols, used = _advance(tape, space, memory, leg, step, count, symbols, images, used)
            if count == 0:
                break
        if count > 0:
            used = _arrive(memory, leg, count, symbols, images, used)
        if used == _FULL:
            return done
        if used == _LOST:
            images.kinds[images.first[done]], used = DOUBTFUL, images.first[done] + 1
        images.first[done + 1] = used
    return len(images.first) - 1
