"""Follows one tube without forks, and writes each of its steps as affine rows in that step's own symbols.

These are z = (1, the states, the disturbances, the named errors), each scaled to [−1, 1]. The tube only supplies
ranges, so the symbols that it gives up cost no more than those ranges' width.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.forms.affine import (
    SPREAD,
    centre_and_radius,
    clamp,
    copy_row,
    padded,
    padded_sum,
    scale,
    settle,
    sum_of,
    write_range,
)
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.rounding import INF, UNIT, add_up, div_down, div_up
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.facts import PRODUCT, Facts, write_fact
from verified_bounds.proof.quadratic.planes import Past, Planes, range_of
from verified_bounds.proof.quadratic.watched import Watched, limit
from verified_bounds.proof.tubes.monotone import cut, shed
from verified_bounds.proof.tubes.propagation import load_piece, renew, widen
from verified_bounds.proof.tubes.zonotopes import Thinning
from verified_bounds.step.interface import (
    CONTINUES,
    DOUBTFUL,
    ENDS,
    GAP,
    OWN,
    Workspace,
    take_step,
    write_input,
)
from verified_bounds.step.monotone import UNUSED, Ranges, bound_results, ranges_for
from verified_bounds.step.tape import Tape

# Each state also gets a tracer: a symbol this small, whose coefficients show the slopes that the step chose.
_TRACE = 2.0**-200


class Linearised(NamedTuple):
    """The rows are: the next step's state symbols, the weighted reward, then X, Y and Z of each fact."""

    rows: (
        Floats  # [step, row, symbol], up to the step at which every run ends. Empty if there is no such step
    )
    errors: Floats  # [step, row]
    states: int
    equal: Ints  # by fact: whether it is an equation
    lowest: float  # the tube's own bound


class _Memory(NamedTuple):
    pieces: Floats  # the tube's one piece
    scores: Floats
    local: Floats  # forms in z: the states, the tape's results, and three spare rows
    box: Floats  # a piece whose states are their own symbols
    past: Past
    lowest: Floats
    ranges: Ranges
    overhang: float
    reach: Floats  # [step, state, end], if wanted


class _Course(NamedTuple):
    facts: Ints
    thinning: Thinning
    noise: Floats
    weights: Floats
    watched: Watched
    planes: Planes


def linearise(
    objective: Objective, tape: Tape, facts: Facts, thinning: Thinning, low: Floats, high: Floats,
    overhang: float | None, watched: Watched, planes: Planes, reach: Floats,
) -> Linearised:  # fmt: skip
    """The tape's results are the return so far, the weighted reward, the facts' nodes, then the watched ones.

    An `overhang` asks for monotone ranges.
    """
    states, noise = len(low), np.stack([objective.noise.low, objective.noise.high], axis=1)
    own, rows = states + len(noise) + tape.named, states + 1 + 3 * len(facts.table)
    symbols = 2 * states + 2 * thinning.order + own
    space = objective.step.workspace(tape, symbols)
    if len(watched.rounds):
        space = space._replace(limits=np.empty((len(tape.code), 2, 2)))
    kept = min(planes.window, objective.horizon) + 1 if len(watched.rounds) else 0
    numbers = 2 * objective.horizon * (rows + 1) * (own + 3) + kept * states * (symbols + 2)
    objective.watch.require_room(8 * numbers + space.frames[0].nbytes)
    past = Past(
        np.zeros((objective.horizon, rows + 1, own + 1)),
        np.zeros((objective.horizon, rows + 1)),
        np.zeros((objective.horizon, rows + 1, 2)),
        np.zeros((kept, states, symbols + 1)),
        np.zeros((kept, states)),
        (facts.table[:, 0] == PRODUCT).astype(np.int64),
        np.empty((2, symbols + 1)),
    )
    memory = _Memory(
        np.empty((1, states + 1, FIRST + symbols + 1)),
        np.empty(symbols),
        np.empty((states + len(tape.outputs) + 1, FIRST + own + 1)),
        np.empty((states + 1, FIRST + states + 1)),
        past,
        np.full(1, INF),
        UNUSED if overhang is None else ranges_for(tape, space, objective.watch.require_room),
        float(overhang or 0),
        reach,
    )
    course = _Course(facts.table, thinning, noise, objective.weights, watched, planes)
    steps = _follow(tape, space, memory, course, low, high, objective.watch.flag)
    objective.watch.check()
    written, errors = past.rows[:steps, :-1].copy(), past.errors[:steps, :-1].copy()
    return Linearised(written, errors, states, past.equal, float(memory.lowest[0]))


@routine
def _restate(
    inputs: Floats, results: Floats, row: int, local: Floats, states: int, old: int, new: int
) -> None:
    """Write a result in z: any multiples of the states, plus what is left once they are taken off.

    The tube's symbols are `old` ones, of which the last are the tracers, then the `new` ones of this step.
    """
    to, spare, rest = states + row, len(local) - 1, states
    copy_row(inputs, rest, results, row, old + new)
    write_range(local, to, 0.0, 0.0, states + new)
    for i in range(states):
        tracer = FIRST + old - states + i
        slope = results[row, tracer] / inputs[i, tracer]
        if 0.0 < abs(slope) < INF:
            sum_of(inputs, rest, 1.0, rest, -slope, i, 0.0, old + new)
            sum_of(local, to, 1.0, to, slope, i, 0.0, states + new)
    left = 0.0
    for column in range(FIRST, FIRST + old):
        left += abs(inputs[rest, column])
    write_range(local, spare, -INF, INF, states + new)
    local[spare, CENTRE] = inputs[rest, CENTRE]
    local[spare, ERROR] = add_up(inputs[rest, ERROR], padded_sum(left, old))
    for symbol in range(new):
        local[spare, FIRST + states + symbol] = inputs[rest, FIRST + old + symbol]
    settle(local, spare, states + new, INF)
    sum_of(local, to, 1.0, to, 1.0, spare, 0.0, states + new)
    local[to, LOW], local[to, HIGH] = results[row, LOW], results[row, HIGH]


@routine
def _store(past: Past, step: int, row: int, forms: Floats, form: int) -> None:
    past.rows[step, row, 0], past.errors[step, row] = forms[form, CENTRE], forms[form, ERROR]
    past.ends[step, row, 0], past.ends[step, row, 1] = forms[form, LOW], forms[form, HIGH]
    for symbol in range(1, past.rows.shape[2]):
        past.rows[step, row, symbol] = forms[form, FIRST + symbol - 1]


@routine
def _store_facts(tape: Tape, scratch: Floats, local: Floats, past: Past, facts: Ints, step: int) -> None:
    states, spare = tape.states, len(local) - 3
    for fact in range(len(facts)):
        write_fact(
            local, spare, facts[fact], 2 * states + 2, past.rows.shape[2] - 1, tape.enclose_at, scratch
        )
        for i in range(3):
            _store(past, step, states + 1 + 3 * fact + i, local, spare + i)


@routine
def _remember(past: Past, step: int, piece: Floats, symbols: int) -> None:
    """Keep the tube's forms of e."""
    slot = step % len(past.tube)
    for i in range(len(piece) - 1):
        middle, radius = centre_and_radius(piece[i, LOW], piece[i, HIGH])
        form = past.tube[slot, i]
        form[0] = (piece[i, CENTRE] - middle) / radius
        size = abs(form[0])
        for symbol in range(1, len(form)):
            form[symbol] = piece[i, FIRST + symbol - 1] / radius if symbol <= symbols else 0.0
            size += abs(form[symbol])
        past.tube_errors[slot, i] = padded(piece[i, ERROR] / radius + 4 * UNIT * size)
        if not (radius < INF and size + past.tube_errors[slot, i] < 1e100):
            for symbol in range(len(form)):
                form[symbol] = 0.0
            past.tube_errors[slot, i] = 1.0


@inlined
def _take(tape: Tape, space: Workspace, course: _Course, step: int, symbols: int) -> int:
    """The kind of the one branch; 0 if there is none."""
    for i in range(tape.states if len(space.limits) else 0):
        clamp(space.frames[0], i, space.limits[i, OWN, 0], space.limits[i, OWN, 1])
    last = step == len(course.weights) - 1
    if take_step(tape, space, symbols + len(course.noise), last, False, AS_RUN) == 0:
        return 0
    return space.kinds[0]


@inlined
def _watch(tape: Tape, space: Workspace, memory: _Memory, course: _Course, step: int, halt: Ints) -> None:
    """Write the step's limits. Each round takes the step from the states' box, within the limits so far."""
    states, own, past, watched = tape.states, memory.past.rows.shape[2] - 1, memory.past, course.watched
    for at in range(len(space.limits)):
        for which in (OWN, GAP):
            space.limits[at, which, 0], space.limits[at, which, 1] = -INF, INF
    for i in range(states):
        copy_row(memory.box, i, memory.local, i, states)
    write_range(memory.box, states, 0.0, 0.0, states)
    results, known = space.results[0], False
    for value in range(len(watched.rounds)):
        if halt[0]:
            return
        if value == 0 or watched.rounds[value] != watched.rounds[value - 1]:
            load_piece(space.frames[0], memory.box, course.noise, step, course.weights[step], states, own)
            kind = _take(tape, space, course, step, states)
            known = kind != 0 and not kind & DOUBTFUL
            for row in range(states + 2, len(results) - watched.nodes if known else 0):
                copy_row(memory.local, states + row, results, row, own)
            if known:
                _store_facts(tape, space.scratch, memory.local, past, course.facts, step)
        if known:
            _store(past, step, past.rows.shape[1] - 1, results, watched.results[value])
            limit(
                space.limits, watched, value, range_of(past, course.planes, step, value, len(watched.rounds))
            )


@inlined
def _enter(memory: _Memory, step: int, symbols: int) -> None:
    """Give each state its tracer and its symbol in z, and write that symbol as a row of the step before."""
    piece, local, own = memory.pieces[0], memory.local, memory.past.rows.shape[2] - 1
    states = len(piece) - 1
    widen(piece, states, symbols, symbols + states)
    for i in range(states):
        middle, radius = centre_and_radius(piece[i, LOW], piece[i, HIGH])
        write_input(local, i, piece[i, LOW], piece[i, HIGH], i, own)
        widen(piece, i, symbols, symbols + states)
        if radius < INF:
            piece[i, FIRST + symbols + i] = _TRACE * radius
            piece[i, SPREAD] = add_up(piece[i, SPREAD], _TRACE * radius)
        if step > 0 and local[states + i, ERROR] < radius < INF:
            sum_of(local, states + i, 1.0, states + i, 0.0, states + i, -middle, own)
            scale(local, states + i, states + i, div_down(1.0, radius), div_up(1.0, radius), own)
            _store(memory.past, step - 1, i, local, states + i)
        elif step > 0:
            memory.past.errors[step - 1, i] = 1.0 if radius > 0.0 else 0.0


@kernel
def _follow(
    tape: Tape, space: Workspace, memory: _Memory, course: _Course, low: Floats, high: Floats, halt: Ints
) -> int:
    noise, weights = course.noise, course.weights
    piece, inputs, results, local = memory.pieces[0], space.frames[0], space.results[0], memory.local
    states, new, is_plain = len(low), len(noise) + tape.named, True
    symbols = states
    for i in range(states):
        write_input(piece, i, low[i], high[i], i, symbols)
    write_range(piece, states, 0.0, 0.0, symbols)
    for step in range(len(weights)):
        _enter(memory, step, symbols)
        if len(space.limits):
            _remember(memory.past, step, piece, symbols)
            _watch(tape, space, memory, course, step, halt)
        old = symbols + states
        load_piece(inputs, piece, noise, step, weights[step], old, old + new)
        bound_results(tape, space, memory.ranges)
        kind = _take(tape, space, course, step, old)
        if kind == 0:
            return 0
        if kind & DOUBTFUL or halt[0]:
            memory.lowest[0] = -INF
            return 0
        for i in range(states if len(memory.reach) else 0):
            ends = memory.reach[step, i]
            ends[0], ends[1] = min(ends[0], inputs[i, LOW]), max(ends[1], inputs[i, HIGH])
        if memory.ranges.kernel_at:
            cut(results, kind, memory.ranges.ends)
        for row in range(0 if kind & CONTINUES else states, len(results) - course.watched.nodes):
            if row != states:
                _restate(inputs, results, row, local, states, old, new)
        _store(memory.past, step, states, local, 2 * states + 1)
        _store_facts(tape, space.scratch, local, memory.past, course.facts, step)
        if kind & ENDS:
            memory.lowest[0] = min(memory.lowest[0], results[states, LOW])
            if not kind & CONTINUES:
                return step + 1 if is_plain else 0
            is_plain = False
        if memory.ranges.kernel_at:
            shed(results, kind, states, old + new, memory.overhang)
        # A tracer's true value is 0, so its column can go.
        for row in range(states + 1):
            copy_row(piece, row, results, row, symbols)
            for symbol in range(new):
                piece[row, FIRST + symbols + symbol] = results[row, FIRST + old + symbol]
        symbols = renew(memory.pieces, 1, symbols + new, course.thinning, memory.scores)
    return 0
