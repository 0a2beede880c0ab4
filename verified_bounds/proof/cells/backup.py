"""The Bellman backup of one cell, with a slope.

A cell holds two lower bounds on the return still to come: a constant `floor`, and offset + slope·(x − centre).
For any slope, the offset is the least of reward + V(next) − slope·(x − centre) over the cell's transitions.
That is taken over each branch and each next cell that the branch meets, where it is linear in the symbols.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.compiled.meter import Meter
from verified_bounds.arithmetic.forms.affine import SPREAD, padded
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, add_up, mul_down
from verified_bounds.proof.cells.images import UNLIKELY, Images
from verified_bounds.proof.partition import DEEPEST, LEAF, Tree, sides
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS

_NODE_NANOSECONDS = 25  # to visit a node of the next cells' tree
_ROW_NANOSECONDS = 35  # for each state, of a branch and of each cell that it meets


class Cells(NamedTuple):
    """One step's cells, by node. An inner node has only a floor, the least below it. Unreached cells have +∞."""

    tree: Tree
    floor: Floats
    offset: Floats
    low: Floats
    high: Floats
    centre: Floats
    slope: Floats


class Scratch(NamedTuple):
    tilt: Floats  # reward − slope·(x − centre), by symbol
    least: Floats  # the symbols' box, narrowed to one next cell
    most: Floats
    stack: Ints
    work: Ints  # this thread's counter


def make_scratch(images: Images, meter: Meter) -> Scratch:
    tilt, least, most = np.empty((3, images.forms.shape[2] - FIRST - 1))
    return Scratch(tilt, least, most, np.empty(DEEPEST + 2, np.int64), meter.counter())


@inlined
def _reduced(value: float, size: float, roundings: int) -> float:
    """A lower bound on a sum of products that was computed as `value`, if its terms' sizes add up to `size`."""
    bound = add_down(value, -padded(2 * UNIT * roundings * size))
    return bound if size < INF and abs(bound) < INF else -INF


@inlined
def _least_product(slope: float, low: float, high: float, centre: float) -> float:
    return mul_down(slope, add_down(low, -centre) if slope > 0.0 else add_up(high, -centre))


@inlined
def narrow(forms: Floats, after: Cells, cell: int, scratch: Scratch) -> bool:
    """Narrow the symbols to those that can lead into a cell, one constraint at a time. False if none can."""
    least, most = scratch.least, scratch.most
    for symbol in range(len(least)):
        least[symbol], most[symbol] = -1.0, 1.0
    for i in range(after.low.shape[1]):
        if forms[i, HIGH] < after.low[cell, i] or forms[i, LOW] > after.high[cell, i]:
            return False
        radius = padded(forms[i, SPREAD] + forms[i, ERROR])
        # How far the form may rise from its least value, and fall from its greatest.
        rise = add_up(add_up(after.high[cell, i], -forms[i, CENTRE]), radius)
        fall = add_up(add_up(forms[i, CENTRE], -after.low[cell, i]), radius)
        for symbol in range(len(least)):
            coefficient = forms[i, FIRST + symbol]
            size = abs(coefficient)
            up, down = (rise, fall) if coefficient > 0.0 else (fall, rise)
            if 0.0 <= up < 2.0 * size:
                most[symbol] = min(most[symbol], up / size - (1.0 - 8 * UNIT))
            if 0.0 <= down < 2.0 * size:
                least[symbol] = max(least[symbol], (1.0 - 8 * UNIT) - down / size)
    feasible = True
    for symbol in range(len(least)):
        feasible &= least[symbol] <= most[symbol]
    return feasible


@inlined
def _through_cell(
    forms: Floats, base: float, size: float, lowest: float, after: Cells, cell: int, scratch: Scratch
) -> float:
    """A lower bound on the tilted reward plus V(next), over the narrowed symbols: the best of three."""
    states, roundings = after.low.shape[1], len(scratch.tilt) + 4 * after.low.shape[1] + 8
    on_box, joint, joint_size = after.offset[cell], base + after.offset[cell], size + abs(after.offset[cell])
    for i in range(states):
        slope, centre = after.slope[cell, i], after.centre[cell, i]
        if slope != 0.0:
            low, high = max(forms[i, LOW], after.low[cell, i]), min(forms[i, HIGH], after.high[cell, i])
            on_box = add_down(on_box, _least_product(slope, low, high, centre))
            distance = forms[i, CENTRE] - centre
            joint += slope * distance - abs(slope) * forms[i, ERROR]
            joint_size += abs(slope) * (abs(distance) + forms[i, ERROR] + forms[i, SPREAD])
    alone = base
    for symbol in range(len(scratch.tilt)):
        coefficient, least, most = scratch.tilt[symbol], scratch.least[symbol], scratch.most[symbol]
        alone += min(coefficient * least, coefficient * most)
        for i in range(states):
            coefficient += after.slope[cell, i] * forms[i, FIRST + symbol]
        joint += min(coefficient * least, coefficient * most)
    apart = add_down(max(lowest, _reduced(alone, size, roundings)), max(after.floor[cell], on_box))
    return max(apart, _reduced(joint, joint_size, roundings))


@inlined
def _tilt_reward(forms: Floats, slope: Floats, centre: Floats, tilt: Floats) -> tuple[float, float, float]:
    """reward − slope·(x − centre) ≥ base + tilt·ε. Returns the base, the size of the terms, and the least value."""
    states = len(slope)
    base, lowest = forms[states, CENTRE] - forms[states, ERROR], forms[states, LOW]
    size = abs(forms[states, CENTRE]) + forms[states, ERROR] + forms[states, SPREAD]
    for symbol in range(len(tilt)):
        tilt[symbol] = forms[states, FIRST + symbol]
    for i in range(states):
        row = states + 1 + i
        if slope[i] != 0.0:
            distance = forms[row, CENTRE] - centre[i]
            base -= slope[i] * distance + abs(slope[i]) * forms[row, ERROR]
            size += abs(slope[i]) * (abs(distance) + forms[row, ERROR] + forms[row, SPREAD])
            lowest = add_down(lowest, _least_product(-slope[i], forms[row, LOW], forms[row, HIGH], centre[i]))
            for symbol in range(len(tilt)):
                tilt[symbol] -= slope[i] * forms[row, FIRST + symbol]
    value = base
    for symbol in range(len(tilt)):
        value -= abs(tilt[symbol])
    return base, size, max(lowest, _reduced(value, size, len(tilt) + 4 * states + 8))


@routine
def scan(
    forms: Floats,
    kind: int,
    slope: Floats,
    centre: Floats,
    after: Cells,
    cutoff: float,
    record: Floats,
    scratch: Scratch,
) -> tuple[float, int]:
    """The least of `cutoff` and a branch's offset, and the next cell that sets it (or −1).

    Given a `record` by node, it instead lowers each entry to how far that cell takes the offset below `cutoff`.
    """
    if kind & DOUBTFUL:
        return -INF, -1
    price = len(slope) * (_ROW_NANOSECONDS + 3 * len(scratch.tilt))
    scratch.work[0] += price
    base, size, lowest = _tilt_reward(forms, slope, centre, scratch.tilt)
    if lowest == -INF:
        return -INF, -1
    least, worst = min(cutoff, lowest) if kind & ENDS and len(record) == 0 else cutoff, -1
    tree, stack = after.tree, scratch.stack
    stack[0], top = 0, 1 if kind & CONTINUES else 0
    while top > 0:
        top -= 1
        node = stack[top]
        axis = tree.axis[node]
        if add_down(lowest, after.floor[node]) >= least:
            continue
        scratch.work[0] += price if axis == LEAF else _NODE_NANOSECONDS
        if axis != LEAF:
            left, right = sides(tree, node, forms[axis, LOW], forms[axis, HIGH])
            stack[top] = node + 1 if left else tree.right[node]
            if left and right:
                # The lower side goes on top, so that more of the other can be pruned.
                lower_is_left = after.floor[node + 1] <= after.floor[tree.right[node]]
                stack[top], stack[top + 1] = (
                    (tree.right[node], node + 1) if lower_is_left else (node + 1, tree.right[node])
                )
            top += left + right
        elif narrow(forms, after, node, scratch):
            value = _through_cell(forms, base, size, lowest, after, node, scratch)
            if value < least and len(record) > 0:
                record[node] = min(record[node], value - cutoff)
            elif value < least:
                least, worst = value, node
    return least, worst


@kernel
def back_up(
    images: Images,
    slope: Floats,
    centre: Floats,
    after: Cells,
    chance: float,
    offsets: Floats,
    scratch: Scratch,
) -> None:
    """Each box's offset for its slope. With `chance`, the likely branches have at least that weight."""
    for i in range(len(images.first) - 1):
        box, least, likely = images.begin + i, INF, INF
        for rare in range(2 if chance > 0.0 else 1):
            likely = least
            for branch in range(images.first[i], images.first[i + 1]):
                kind = images.kinds[branch]
                if chance == 0.0 or (kind & UNLIKELY != 0) == rare:
                    least = scan(
                        images.forms[branch],
                        kind,
                        slope[box],
                        centre[box],
                        after,
                        least,
                        offsets[:0],
                        scratch,
                    )[0]
        if -INF < least < likely < INF:
            least = add_down(least, mul_down(chance, add_down(likely, -least)))
        offsets[box] = least


@kernel
def store(cells: Cells, nodes: Ints, floors: Floats, slopes: Floats, offsets: Floats) -> None:
    """Write the backed-up bounds, each raised by what the other implies."""
    for box, node in enumerate(nodes):
        implied = cells.offset[node] = offsets[box]
        for i in range(slopes.shape[1]):
            slope = cells.slope[node, i] = slopes[box, i]
            if slope != 0.0 and implied < INF:
                implied = add_down(
                    implied,
                    _least_product(slope, cells.low[node, i], cells.high[node, i], cells.centre[node, i]),
                )
        cells.floor[node] = max(floors[box], implied)
