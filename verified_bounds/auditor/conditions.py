"""The conditions of `assume`, and the fraction of a box of starts in which each holds."""

import math
from collections.abc import Sequence
from fractions import Fraction

from .forms import flat
from .objective import Objective, symbols_for
from .ranges import EVERYTHING, Box, Range, Undefined, hull
from .step import take_step
from .system import Side
from .tape import Tape

_GRID = 2**80  # fractions are rounded outward to it, so that their sums stay short


def has_width(side: Side) -> bool:
    return side.inner[0] < side.inner[1]


class Condition:
    def __init__(self, objective: Objective, node: int) -> None:
        self._graph, self._sides = graph, sides = objective.system.graph, objective.states
        reads = graph.reads(node)
        self.axes = [i for i, side in enumerate(sides) if side.name in reads]
        self._sloping = [i for i in self.axes if has_width(sides[i]) and not sides[i].whole]
        self._truth, self._rest = self._tape(node), None
        op, operands, _ = graph.nodes[node]
        if negated := op == "SELECT" and [graph.value(i) for i in operands[1:]] == [0, 1]:
            op, operands, _ = graph.nodes[operands[0]]
        if op in ("LT", "LE") and self._sloping:
            rest = graph.add("SUB", *(operands if negated else reversed(operands)))
            for i in self._sloping:
                rest = graph.add(
                    "SUB", rest, graph.add("MUL", graph.variable(f"#g{i}"), graph.variable(sides[i].name))
                )
            self._rest = self._tape(rest)  # the margin, less g·x

    def _tape(self, node: int) -> Tape:
        inputs = [*(side.name for side in self._sides), "step", *(f"#g{i}" for i in self._sloping)]
        whole, one = [side.name for side in self._sides if side.whole], self._graph.constant(1)
        return Tape(self._graph, inputs, whole, [one, one, node], 0)

    def _range(self, tape: Tape, box: Sequence[Range], slopes: dict[int, float]) -> Range:
        numbers = [0.0, *(slopes.get(i, 0.0) for i in self._sloping)]
        inputs = [*symbols_for(box, 0), *(flat((number, number)) for number in numbers)]
        try:
            branches = take_step(tape, inputs, len(box), True, False)
        except Undefined:
            return EVERYTHING
        return hull(*(branch.rest[0].range for branch in branches)) if branches else EVERYTHING

    def truth(self, box: Box) -> bool | None:
        low, high = self._range(self._truth, box, {})
        return True if low > 0 else False if high < 1 else None

    def fraction(self, box: Box) -> tuple[Fraction, Fraction]:
        """For a box that `truth` does not decide."""
        if self._rest is not None and (slopes := self._slopes(self._rest, box)):
            rest = self._range(self._rest, box, slopes)
            if all(map(math.isfinite, rest)):
                terms = [sorted(Fraction(g) * Fraction(end) for end in box[i]) for i, g in slopes.items()]
                top, widths = sum(high for _, high in terms), [high - low for low, high in terms]
                low, high = (_below(top + Fraction(end), widths) * _GRID for end in rest)
                return Fraction(math.floor(low), _GRID), Fraction(math.ceil(high), _GRID)
        return Fraction(0), Fraction(1)

    def _slopes(self, margin: Tape, box: Box) -> dict[int, float]:
        middle, rises = [(low / 2 + high / 2,) * 2 for low, high in box], {}
        for i in (i for i in self._sloping if box[i][0] < box[i][1]):
            first, last = (
                sum(self._range(margin, [*middle[:i], (x, x), *middle[i + 1 :]], {})) / 2 for x in box[i]
            )
            if math.isfinite(last - first):
                rises[i] = last - first
        steepest = sorted(rises, key=lambda i: -abs(rises[i]))[:10]
        kept = [i for i in steepest if 256 * abs(rises[i]) > abs(rises[steepest[0]])]
        slopes = {i: rises[i] / (box[i][1] - box[i][0]) for i in kept}
        return {i: slope for i, slope in slopes.items() if slope and math.isfinite(slope)}


def _below(level: Fraction, widths: list[Fraction]) -> Fraction:
    """The chance that a sum of independent numbers, each uniform on [0, width], is below the level."""
    corners = [(1, level)] if level > 0 else []
    for width in widths:
        corners += [(-sign, height - width) for sign, height in corners if height > width]
    total = sum(sign * height ** len(widths) for sign, height in corners)
    return Fraction(total) / (math.factorial(len(widths)) * math.prod(widths))


def conditions_of(objective: Objective) -> list[Condition]:
    graph = objective.system.graph
    zero = graph.constant(0)
    later = graph.add("LT", zero, graph.variable("step"))
    waiting, seen, found = [objective.system.allowed], set[int](), []
    while waiting:
        op, operands, _ = graph.nodes[node := waiting.pop()]
        if node in seen:
            continue
        seen.add(node)
        if op == "SELECT" and operands[0] == later:
            waiting.append(operands[2])
        elif op == "SELECT" and operands[2] == zero:
            waiting += operands[:2]
        else:
            found.append(Condition(objective, node))
    return found
