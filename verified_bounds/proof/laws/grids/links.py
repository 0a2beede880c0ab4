"""Links: for each box, outcome and branch, where a step leads and what it pays, linear in the coordinates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.forms.affine import SPREAD, padded
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, add_up, mul_down, mul_up
from verified_bounds.claims.lowering.variables import position_of
from verified_bounds.proof.laws.grids.axes import Axis, Boxes
from verified_bounds.proof.laws.grids.outcomes import Outcomes
from verified_bounds.proof.objective import Objective
from verified_bounds.step.hints import MOST_BRANCHES
from verified_bounds.step.interface import (
    CONTINUES,
    DOUBTFUL,
    ENDS,
    Workspace,
    take_step,
    write_clock,
    write_input,
)
from verified_bounds.step.tape import Tape

WIDE = 128  # a further kind: the link may lead to any cell
MOST_COVERED = 64  # cells, of a link that meets an outer one and is not wide
_CHUNK = 16_384  # links, roughly
_ONE = np.ones(2)


class Geometry(NamedTuple):
    """By state. The grid's own coordinate is value·scale + shift, and cell k is [k, k + 1] in it, or k if whole."""

    scale: Floats
    shift: Floats
    size: Ints
    stride: Ints
    whole: Ints
    sloped: Ints  # the states whose cells have slopes

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> "Geometry":
        size = np.array([axis.size for axis in axes], np.int64)
        return cls(
            np.array([1 / axis.width for axis in axes]),
            np.array([1.0 - axis.first for axis in axes]),
            size,
            np.append(np.cumprod(size[::-1])[-2::-1], 1),
            np.array([axis.whole for axis in axes], np.int64),
            np.flatnonzero([axis.is_sloped for axis in axes]),
        )


class Links(NamedTuple):
    """Of consecutive boxes. Positions are in the grid's coordinates, counted from the first cell covered."""

    begin: int  # the first box
    first: Ints  # outcome o of box begin + i has the links from first[i·outcomes + o] up to the next entry
    masses: Floats  # [i·outcomes + o, varying draw, end]
    kinds: NDArray[np.int32]
    corner: Ints  # the first cell covered
    covered: NDArray[np.int32]  # [link, state]: how many along each axis
    lowest: Floats  # of the reward
    # [link, each sloped state and then the reward, column]: a centre, an error, and a slope for each coordinate
    rows: Floats
    spans: Floats  # [link, sloped state, end]
    ranges: Floats  # [link, coordinate, end]
    visits: int = 0  # the cells covered, by all links together

    @classmethod
    def blank(
        cls, begin: int, groups: int, varying: int, links: int, grid: Geometry, coordinates: int
    ) -> "Links":
        states, sloped = len(grid.size), len(grid.sloped)
        return cls(
            begin, np.zeros(groups + 1, np.int64), np.empty((groups, varying, 2)), np.empty(links, np.int32),
            np.empty(links, np.int64), np.empty((links, states), np.int32), np.empty(links),
            np.empty((links, sloped + 1, 2 + coordinates)), np.empty((links, sloped, 2)),
            np.empty((links, coordinates, 2)),
        )  # fmt: skip


class Source(NamedTuple):
    boxes: Boxes
    sloped: Ints  # the states that have a coordinate
    atomless: Ints  # the states that take no single value with a positive probability


def link_bytes(grid: Geometry, coordinates: int) -> int:
    return 28 + 4 * len(grid.size) + 8 * ((len(grid.sloped) + 1) * (4 + coordinates) + 2 * coordinates)


def link(
    objective: Objective, masses: Sequence[int], step: int, source: Source, outcomes: Outcomes, grid: Geometry
) -> list[Links]:
    """`masses` are the two nodes of each varying draw. Rewards are not discounted."""
    system, count, watch = objective.system, len(source.boxes.low), objective.watch
    variables = system.states + system.disturbances
    tape = objective.compile([*(system.graph.variable(v.name) for v in variables), *masses])
    sloped = np.concatenate([source.sloped, len(system.states) + outcomes.sloped])
    groups, rows, last = len(outcomes.first) - 1, len(outcomes.boxes.low), step == system.horizon - 1
    watch.require_room(count * rows * link_bytes(grid, len(sloped)))
    positions = {position_of(state.name) for state in system.states}
    is_position = np.array([variable.name in positions for variable in variables])

    def run(begin: int) -> list[Links]:
        end, found, room = min(begin + size, count), [], 0
        space = objective.step.workspace(tape, len(variables) + tape.named)
        frame = np.empty((5, len(variables)))
        while begin < end:
            room = max((end - begin) * rows * 9 // 8 + MOST_BRANCHES, 2 * room)
            watch.require_room(room * link_bytes(grid, len(sloped)))
            links = Links.blank(begin, (end - begin) * groups, len(masses) // 2, room, grid, len(sloped))
            done = _link(
                tape,
                space,
                source,
                outcomes,
                sloped,
                is_position,
                grid,
                step,
                last,
                _ONE,
                links,
                frame,
                watch.flag,
            )
            watch.check()
            first = links.first[: done * groups + 1]
            is_followed = links.kinds[: first[-1]] & (CONTINUES | WIDE | DOUBTFUL) == CONTINUES
            visits = int(links.covered[: first[-1]][is_followed].prod(axis=1, dtype=np.int64).sum())
            found += [links._replace(first=first, visits=visits)] * (done > 0)
            begin, room = begin + done, room if done == 0 else 0
        return found

    # Equal chunks, in pairs, keep threads busy alike.
    size = math.ceil(count / (2 * math.ceil(count * rows / (2 * _CHUNK)) if count * rows > _CHUNK / 8 else 1))
    return [links for found in in_parallel(run, range(0, count, size)) for links in found]


_MIDDLE, _RADIUS, _CENTRE, _SLOPE, _DOUBT = range(5)  # rows of a frame, by variable


@inlined
def _write_coordinates(result: Floats, states: int, sloped: Ints, frame: Floats, ranges: Floats) -> None:
    """On this branch, a coordinate is centre + slope·(its variable's symbol), give or take the doubt."""
    for k, variable in enumerate(sloped):
        own, middle, radius = (
            result[states + 1 + variable],
            frame[_MIDDLE, variable],
            frame[_RADIUS, variable],
        )
        ranges[k, 0], ranges[k, 1], frame[_SLOPE, variable] = -1.0, 1.0, 0.0
        if radius > 0.0 and own[ERROR] < INF:
            rounding = 8 * UNIT * (abs(own[CENTRE]) + abs(middle) + radius)
            ranges[k, 0] = max(-1.0, (own[LOW] - middle) / radius - 8 * UNIT)
            ranges[k, 1] = min(1.0, (own[HIGH] - middle) / radius + 8 * UNIT)
            slope, doubt = own[FIRST + variable] / radius, padded((own[ERROR] + rounding) / radius)
            frame[_CENTRE, variable], frame[_DOUBT, variable] = (own[CENTRE] - middle) / radius, doubt
            frame[_SLOPE, variable] = slope if slope > 1e-6 and slope > 4 * doubt else 0.0


@inlined
def _write_row(
    form: Floats, scale: float, shift: float, symbols: int, sloped: Ints, frame: Floats, row: Floats
) -> None:
    """form·scale + shift, in the coordinates. All other symbols join the error."""
    centre, error, k = form[CENTRE] * scale + shift, form[ERROR] * scale, 0
    size = (abs(form[CENTRE]) + form[SPREAD] + form[ERROR]) * scale + abs(shift)
    for symbol in range(symbols):
        coefficient, is_sloped = form[FIRST + symbol] * scale, k < len(sloped) and sloped[k] == symbol
        if is_sloped and frame[_SLOPE, symbol] > 0.0:
            slope = row[2 + k] = coefficient / frame[_SLOPE, symbol]
            centre -= slope * frame[_CENTRE, symbol]
            error += abs(slope) * frame[_DOUBT, symbol]
            size += abs(slope) * (1.0 + abs(frame[_CENTRE, symbol]))
        else:
            error += abs(coefficient)
            if is_sloped:
                row[2 + k] = 0.0
        k += is_sloped
    row[0], row[1] = centre, padded(error + 4 * UNIT * (symbols + 4) * size)


@inlined
def _write_target(
    result: Floats, symbols: int, sloped: Ints, grid: Geometry, frame: Floats, links: Links, at: int
) -> None:
    corner, cells, is_outer, slot = 0, 1.0, False, 0
    for i in range(len(grid.size)):
        low = add_down(mul_down(result[i, LOW], grid.scale[i]), grid.shift[i])
        high = add_up(mul_up(result[i, HIGH], grid.scale[i]), grid.shift[i])
        top = grid.size[i] - 1.0
        first = min(max(np.ceil(low) if grid.whole[i] else np.floor(low), 0.0), top)
        last = min(max(np.floor(high) if grid.whole[i] else np.ceil(high) - 1.0, first), top)
        corner += int(first) * grid.stride[i]
        links.covered[at, i], cells = int(last - first) + 1, cells * (last - first + 1.0)
        is_outer |= top > 0.0 and (first == 0.0 or last == top)
        if top > 0.0 and not grid.whole[i]:
            links.spans[at, slot, 0], links.spans[at, slot, 1] = add_down(low, -first), add_up(high, -first)
            _write_row(
                result[i], grid.scale[i], grid.shift[i] - first, symbols, sloped, frame, links.rows[at, slot]
            )
            slot += 1
    links.corner[at] = corner
    links.kinds[at] |= WIDE if is_outer and cells > MOST_COVERED else 0


@inlined
def _is_null(result: Floats, source: Source, box: int) -> bool:
    is_null, low, high = False, source.boxes.low, source.boxes.high
    for i in source.atomless:
        own = result[low.shape[1] + 1 + i]
        is_null |= own[LOW] == own[HIGH] and low[box, i] < high[box, i]
    return is_null


@kernel
def _link(
    tape: Tape, space: Workspace, source: Source, outcomes: Outcomes, sloped: Ints, is_position: NDArray[np.bool_],
    grid: Geometry, step: int, last: bool, one: Floats, links: Links, frame: Floats, halt: Ints,
) -> int:  # fmt: skip
    """Fill `links` until it is full, and return the number of boxes done."""
    states, given, groups = tape.states, frame.shape[1], len(outcomes.first) - 1
    symbols, inputs, used = given + tape.named, space.frames[0], 0
    for group in range(len(links.first) - 1):
        box, outcome = links.begin + group // groups, group % groups
        for draw in range(links.masses.shape[1]):
            links.masses[group, draw, 0], links.masses[group, draw, 1] = INF, -INF
        piece, is_cut = outcomes.first[outcome], True
        while piece < outcomes.first[outcome + 1]:
            if used + MOST_BRANCHES > len(links.kinds) or halt[0]:
                return group // groups
            for i in range(given):
                own, row, column = (
                    (source.boxes, box, i) if i < states else (outcomes.boxes, piece, i - states)
                )
                write_input(inputs, i, own.low[row, column], own.high[row, column], i, symbols)
                frame[_MIDDLE, i], frame[_RADIUS, i] = own.middle[row, column], own.radius[row, column]
                if is_position[i] and not is_cut:
                    write_input(inputs, i, 0.0, 1.0, i, symbols)
                    frame[_RADIUS, i] = 0.0
            write_clock(inputs, given, step, one, symbols)
            for branch in range(take_step(tape, space, given, last, True, AS_RUN)):
                kind, result = space.kinds[branch] & (ENDS | CONTINUES | DOUBTFUL), space.results[branch]
                if not kind & DOUBTFUL and _is_null(result, source, box):
                    continue
                links.kinds[used], links.lowest[used] = kind, -INF
                for draw in range(links.masses.shape[1]):
                    at, ends = states + 1 + given + 2 * draw, links.masses[group, draw]
                    ends[0] = min(ends[0], 0.0 if kind & DOUBTFUL else result[at, LOW])
                    ends[1] = max(ends[1], 1.0 if kind & DOUBTFUL else result[at + 1, HIGH])
                if not kind & DOUBTFUL:
                    links.lowest[used] = result[states, LOW]
                    _write_coordinates(result, states, sloped, frame, links.ranges[used])
                    _write_row(result[states], 1.0, 0.0, symbols, sloped, frame, links.rows[used, -1])
                    if kind & CONTINUES:
                        _write_target(result, symbols, sloped, grid, frame, links, used)
                used += 1
            piece += 1
            # A position's boxes cover a Lipschitz range only if all see the same one, and in a crowd they may not.
            if is_cut and tape.envelope_at and space.crowded[0]:
                used, piece, is_cut = links.first[group], outcomes.first[outcome], False
        links.first[group + 1] = used
    return (len(links.first) - 1) // groups
