"""What a proof bounds from below: a system's return, or its negative for an upper bound."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from .archive import Arrays, require
from .forms import Form, flat, named
from .ranges import INF, Box, Range, add_down, around, floor, times
from .step import Branch, take_step
from .system import Side, System
from .tape import Tape
from .trees import halves


class Objective:
    def __init__(self, system: System, sign: int) -> None:
        self.system, self.horizon, graph = system, system.problem.horizon, system.graph
        self.problem, self.sign = system.problem, sign
        self.states, self.disturbances = system.states, system.disturbances
        self.start: Box = tuple(state.outer for state in self.states)
        self.discount = around(system.discount)
        self.reward = system.reward if sign > 0 else graph.add("NEG", system.reward)
        self._paid = (
            self.reward if system.discount == 1 else graph.add("MUL", graph.variable("#weight"), self.reward)
        )
        self._weights = [(1.0, 1.0)]

    def _tape(self, rest: Sequence[int]) -> Tape:
        system, variables = self.system, self.states + self.disturbances
        inputs = [*(side.name for side in variables), "step", "#weight", "#return so far"]
        outputs = [
            system.allowed,
            system.terminal,
            *(system.next[state.name] for state in self.states),
            *rest,
        ]
        return Tape(
            system.graph, inputs, (side.name for side in variables if side.whole), outputs, len(self.states)
        )

    @cached_property
    def cell_tape(self) -> Tape:
        """Gives the discounted reward, then the states themselves, as a fork changes their forms."""
        return self._tape([self._paid, *(self.system.graph.variable(state.name) for state in self.states)])

    def tube_tape(self, extra: Sequence[int]) -> Tape:
        """Gives the return so far, then `extra`."""
        graph = self.system.graph
        return self._tape([graph.add("ADD", graph.variable("#return so far"), self._paid), *extra])

    @cached_property
    def reads_step(self) -> bool:
        system = self.system
        return "step" in system.graph.reads(
            system.allowed, system.terminal, system.reward, *system.next.values()
        )

    def clock(self, step: int) -> list[Form]:
        """The inputs `step` and discount^step."""
        while len(self._weights) <= step:
            self._weights.append(times(self._weights[-1], self.discount))
        return [flat((float(step), float(step))), flat(self._weights[step])]

    def read_levels(self, arrays: Arrays, leaves: int) -> list[list[int]]:
        levels = arrays.get("levels", "uint8", leaves, len(self.disturbances))
        require(all(sum(row) <= 12 for row in levels), "a cell's levels add up to more than 12")
        return levels

    def images(
        self, box: Box, levels: Sequence[int], step: int | None, effort: int
    ) -> Iterator[tuple[bool, Branch]]:
        """The branches of one step from a box, each with whether it is an unlikely one.

        Disturbance j is cut into 2**levels[j] pieces, and the box is halved `effort` times.
        """
        by_chance, boxes = self.system.chance is not None, [box]
        cut = list(map(_pieces, self.disturbances, [*levels[:-1], 1] if by_chance else levels))
        for turn in range(effort):
            boxes = [half for whole in boxes for half in halves(whole, self.states, turn)]
        rest = [*self.clock(step or 0), flat((0.0, 0.0))]
        for part, noise in itertools.product(boxes, itertools.product(*cut)):
            inputs = symbols_for((*part, *noise), 0)
            for branch in take_step(
                self.cell_tape, inputs + rest, len(inputs), step == self.horizon - 1, True
            ):
                yield by_chance and noise[-1][0] > 0, branch


def symbols_for(box: Sequence[Range], first: int) -> list[Form]:
    """A form for each side of a box, each with a symbol of its own."""
    return [named(flat(extent), symbol) for symbol, extent in enumerate(box, first)]


def _pieces(side: Side, level: int) -> list[Range]:
    """Neighbours share an edge, so the pieces cover the range wherever the edges fall."""
    low, high = side.outer
    count = 2**level if high - low < INF else 1
    edges = [min(high, low + (high - low) * (k / count)) for k in range(1, count)]
    if not side.whole:
        return list(itertools.pairwise([low, *edges, high]))
    pieces = zip(
        [low, *(add_down(floor(edge), 1) for edge in edges)], [*map(floor, edges), high], strict=True
    )
    return [(first, last) for first, last in pieces if first <= last]
