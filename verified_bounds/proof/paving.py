"""Which parts of the start box `assume` allows, by halving boxes until they are decided."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.problem import STEP
from verified_bounds.proof.landscape import is_point
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.tubes import follow

MOST_HALVES = 2**17
_FEW_HALVES = 512
_COARSE, _FINE = 2.0**-8, 2.0**-20  # the open volume, relative to the inside
_COUNTABLE = 2.0**50

Mask = NDArray[np.bool_]


class Paving(NamedTuple):
    """Boxes, as [box, end, side]. Every start in the `inside` is allowed, and any other allowed one is `open`."""

    inside: Floats
    open: Floats


class Paver:
    def __init__(self, objective: Objective) -> None:
        self._start, system = objective.start, objective.system
        graph = system.graph
        zero, one = graph.constant(0), graph.constant(1)
        self._conditions: list[tuple[Objective, Mask]] = []  # each with the sides that it reads
        pending, seen = graph.substitute([system.allowed], {graph.variable(STEP): zero}), {one}
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if graph[node].op is Op.SELECT and graph[node].operands[2] == zero:
                pending += graph[node].operands[:2]
                continue
            stay, reads = tuple(graph.variable(state.name) for state in system.states), graph.reads(node)
            paying = replace(system, horizon=1, next=stay, reward=node, terminal=zero, allowed=one)
            sides = np.array([state.name in reads for state in system.states])
            self._conditions.append((Objective(objective.problem, paying, 1, objective.watch), sides))

    def test(self, boxes: Floats) -> tuple[Mask, Mask, Mask]:
        """Which boxes are surely allowed, which surely excluded, and the sides that undecided conditions read."""
        inside, excluded = np.ones(len(boxes), np.bool_), np.zeros(len(boxes), np.bool_)
        wanted, (low, high) = (
            np.zeros(boxes[:, 0].shape, np.bool_),
            np.ascontiguousarray(boxes.swapaxes(0, 1)),
        )
        for condition, sides in self._conditions:
            found = follow(condition, low, high, 1, 1)
            inside &= found.lowest > 0
            excluded |= found.highest < 1
            wanted[found.lowest <= 0] |= sides
        return inside & ~excluded, excluded, wanted

    def pave(self, boxes: Floats, most_halves: int = MOST_HALVES) -> Paving:
        start, inside, stuck, halves = self._start, boxes[:0], boxes[:0], 0
        while True:
            allowed, excluded, wanted = self.test(boxes)
            inside = np.concatenate([inside, boxes[allowed]])
            boxes, wanted = boxes[~allowed & ~excluded], wanted[~allowed & ~excluded]
            undecided = np.concatenate([stuck, boxes])
            tolerance = _COARSE if halves >= _FEW_HALVES else _FINE
            is_close = sizes(start, undecided).sum() <= tolerance * sizes(start, inside).sum()
            if is_close or halves >= most_halves or not len(boxes):
                return Paving(inside, undecided)
            boxes, uncut = _halved(start, boxes, wanted)
            stuck, halves = np.concatenate([stuck, uncut]), halves + len(boxes)


def _widths(start: Box, boxes: Floats) -> Floats:
    """Relative to the outer box, and 1 along a side of no width. Each takes at most 5 roundings."""
    scale = np.where(start.high / 2 - start.low / 2 > 1.0, 0.5, 1.0)  # as in `landscape.volumes`
    parts = boxes[:, 1] * scale - boxes[:, 0] * scale + start.whole * scale
    full = start.high * scale - start.low * scale + start.whole * scale
    return np.divide(parts, full, out=np.ones_like(parts), where=~is_point(start))


def sizes(start: Box, boxes: Floats) -> Floats:
    return _widths(start, boxes).prod(axis=1)


def _halved(start: Box, boxes: Floats, wanted: Mask) -> tuple[Floats, Floats]:
    """The halves of the boxes that can be cut, and the other boxes."""
    low, high = boxes[:, 0], boxes[:, 1]
    left_end = np.where(start.whole, np.floor(low / 2 + high / 2), low / 2 + high / 2)
    right_end = left_end + start.whole
    possible = wanted & ~is_point(start) & (low < right_end) & (left_end < high)
    possible &= (start.whole == 0) | (np.abs(left_end) < _COUNTABLE)
    cut = possible.any(axis=1)
    side = np.where(possible, _widths(start, boxes), -1.0)[cut].argmax(axis=1)
    left, right, rows = boxes[cut], boxes[cut], np.arange(len(side))
    left[rows, 1, side], right[rows, 0, side] = left_end[cut][rows, side], right_end[cut][rows, side]
    return np.concatenate([left, right]), boxes[~cut]
