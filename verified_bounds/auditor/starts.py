"""The share of the allowed starts for which a landscape proves a threshold."""

import math
from collections.abc import Iterable
from fractions import Fraction

from .forms import flat
from .objective import Objective, symbols_for
from .ranges import INF, Box, Range, Undefined, floor
from .step import take_step
from .system import Side
from .tape import Tape
from .trees import Landscape, common


def proved_share(objective: Objective, landscape: Landscape, threshold: Fraction, effort: int) -> Fraction:
    sides, values = objective.states, landscape.values
    failing = [box for leaf, box in landscape.pieces.items() if values[leaf] < threshold]
    passing = [box for leaf, box in landscape.pieces.items() if values[leaf] >= threshold]
    if not failing:
        return Fraction(min(values.values()) < INF)
    if not all(math.isfinite(end) for extent in objective.start for end in extent):
        return Fraction(0)
    inner = tuple(side.inner if _has_width(side) else side.outer for side in sides)
    if not objective.problem.assume:
        return max(1 - _volume(failing, sides) / _volume([inner], sides), Fraction(0))
    conditions = _conditions(objective)
    twice = _volume(passing + failing, sides) - _volume([objective.start], sides)
    inside = (
        part
        for box in _pave(passing, conditions, sides, effort)[0]
        if (part := common(box, inner)) is not None
    )
    if (proved := _volume(inside, sides) - twice) <= 0:
        return Fraction(0)
    surely, perhaps = _pave(failing, conditions, sides, effort)
    return proved / (proved + _volume(surely + perhaps, sides))


def _has_width(side: Side) -> bool:
    return side.inner[0] < side.inner[1]


def _length(extent: Range, side: Side) -> Fraction:
    return Fraction(extent[1]) - Fraction(extent[0]) + side.whole if _has_width(side) else Fraction(1)


def _volume(boxes: Iterable[Box], sides: list[Side]) -> Fraction:
    return Fraction(sum(math.prod(map(_length, box, sides)) for box in boxes))


def _conditions(objective: Objective) -> list[tuple[Tape, set[int]]]:
    """For each, a step that only pays its value, and the numbers of the sides that it reads."""
    graph, names = objective.system.graph, [side.name for side in objective.states]
    zero, one = graph.constant(0), graph.constant(1)
    later = graph.add("LT", zero, graph.variable("step"))
    waiting, found = {objective.system.allowed}, {}
    while waiting:
        op, operands, _ = graph.nodes[node := waiting.pop()]
        if op == "SELECT" and operands[0] == later:
            waiting.add(operands[2])
        elif op == "SELECT" and operands[2] == zero:
            waiting.update(operands[:2])
        elif node not in found:
            whole, reads = [side.name for side in objective.states if side.whole], graph.reads(node)
            tape = Tape(graph, [*names, "step"], whole, [one, zero, node], 0)
            found[node] = tape, {i for i, name in enumerate(names) if name in reads}
    return list(found.values())


def _undecided(box: Box, conditions: list[tuple[Tape, set[int]]]) -> list[set[int]] | None:
    """The sides that each undecided condition reads. None if one surely fails."""
    inputs, undecided = [*symbols_for(box, 0), flat((0.0, 0.0))], []
    for tape, reads in conditions:
        try:
            ends = [
                end
                for branch in take_step(tape, inputs, len(box), True, False)
                for end in branch.rest[0].range
            ]
        except Undefined:
            ends = [0.0, 1.0]
        if max(ends, default=0.0) < 1:
            return None
        if min(ends) <= 0:
            undecided.append(reads)
    return undecided


def _halves(box: Box, axes: set[int], sides: list[Side]) -> list[Box]:
    """Along the relatively widest of these sides that can be cut. None are left if none can."""
    for axis in sorted(
        axes, key=lambda i: (-_length(box[i], sides[i]) / _length(sides[i].outer, sides[i]), i)
    ):
        (low, high), whole = box[axis], sides[axis].whole
        cut = floor(low / 2 + high / 2) if whole else low / 2 + high / 2
        if _has_width(sides[axis]) and (
            low <= cut < high and abs(cut) < 2**50 if whole else low < cut < high
        ):
            return [(*box[:axis], part, *box[axis + 1 :]) for part in ((low, cut), (cut + whole, high))]
    return []


def _pave(
    boxes: list[Box], conditions: list[tuple[Tape, set[int]]], sides: list[Side], effort: int
) -> tuple[list[Box], list[Box]]:
    """The boxes that are inside, and those that are open."""
    inside, uncut, tested = list[Box](), list[Box](), 0
    while True:
        judged = [(box, _undecided(box, conditions)) for box in boxes]
        inside += [box for box, undecided in judged if undecided == []]
        waiting = [(box, set[int]().union(*undecided)) for box, undecided in judged if undecided]
        left_open = uncut + [box for box, _ in waiting]
        ratio = 2 ** ((8 if tested >= 512 else 20) + effort)
        if (
            not waiting
            or tested >= 2 ** (17 + effort)
            or ratio * _volume(left_open, sides) <= _volume(inside, sides)
        ):
            return inside, left_open
        parts = [_halves(box, axes, sides) for box, axes in waiting]
        uncut += [box for (box, _), halves in zip(waiting, parts, strict=True) if not halves]
        boxes = [half for halves in parts for half in halves]
        tested += len(boxes)
