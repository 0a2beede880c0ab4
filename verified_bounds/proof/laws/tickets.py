"""Draws that anyone can make again: a ticket picks a narrow cell of levels, and a staircase encloses its values."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.claims.lowering.draws import Draw, Level, Marginal, Masses, Replayed
from verified_bounds.claims.lowering.finite_laws import cumulative
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Variable
from verified_bounds.proof.objective import Box
from verified_bounds.step.assembly import enclose_constants

TICKET = 2.0**-52  # the width of a cell of levels
_GUIDE_BITS = 14


class _Table(NamedTuple):
    """A staircase, with where to start looking for each leading part of a ticket."""

    floor_levels: Floats
    floors: Floats
    ceiling_levels: Floats
    ceilings: Floats
    floor_guide: Ints
    ceiling_guide: Ints

    @classmethod
    def of(cls, band: Staircase) -> "_Table":
        levels = np.arange(1 << _GUIDE_BITS) / (1 << _GUIDE_BITS)
        guides = band.floor_levels.searchsorted(levels, "right") - 1, band.ceiling_levels.searchsorted(levels)
        arrays = np.append(band.floor_levels, 2.0), band.floors, band.ceiling_levels, band.ceilings
        return cls._make([*map(np.ascontiguousarray, arrays), *guides])


class Drawer:
    """Of some variables. A named law is enclosed at its `edges`."""

    def __init__(
        self, graph: Graph, variables: Sequence[Variable], box: Box, draws: Sequence[Draw], edges: Mapping[str, Floats]
    ) -> None:  # fmt: skip
        self._box, self._names = box, [variable.name for variable in variables]
        self._draws = [
            {name: _prepared(graph, own, edges.get(name)) for name, own in d.items()} for d in draws
        ]

    def ends(self, seed: int, runs: range, steps: int) -> Floats:
        """[run, step, variable, end]. What is not drawn has its whole range."""
        box, ends = self._box, np.empty((len(runs), steps, len(self._names), 2))
        for j in (j for j, name in enumerate(self._names) if not any(name in draw for draw in self._draws)):
            ends[:, :, j] = box.low[j], box.high[j]
        for draw in self._draws:
            tickets = _tickets(seed, next(iter(draw)), runs.start * steps, len(runs) * steps)
            for name, marginal in draw.items():
                own = ends[:, :, (j := self._names.index(name))]
                if isinstance(marginal, _Table):
                    _look_up(marginal, tickets, ends.reshape(len(tickets), -1), 2 * j)
                elif isinstance(marginal, Level):
                    own[:] = (
                        (tickets >> np.uint64(12)).reshape(len(runs), steps, 1) + np.arange(2.0)
                    ) * TICKET
                else:
                    # A step past the logged ones is the last, whose next state nothing reads.
                    columns = np.minimum(np.arange(steps), marginal.low.shape[1] - 1)
                    low, high = (end[runs.start : runs.stop, columns] for end in marginal)
                    low, high = (np.ceil(low), np.floor(high)) if box.whole[j] else (low, high)
                    own[:] = np.clip(np.stack([low, high], axis=2), box.low[j], box.high[j])
        return ends


def _prepared(graph: Graph, marginal: Marginal, edges: Floats | None) -> _Table | Level | Replayed:
    if isinstance(marginal, Level | Replayed):
        return marginal
    if isinstance(marginal, Masses):
        sums, index = cumulative(graph, marginal.ends), np.arange(len(marginal.ends) - 1.0)
        least, most = (enclose_constants(graph, [ends[end] for ends in sums])[:, end] for end in (0, 1))
        marginal = Staircase.of(
            0, len(index), (np.clip(most, 0, 1), index + 1), (np.clip(least, 0, 1), index)
        )
    if not isinstance(marginal, Staircase):
        assert edges is not None
        marginal = marginal.staircase(edges)
    return _Table.of(marginal)


def _tickets(seed: int, stream: str, first: int, count: int) -> NDArray[np.uint64]:
    high = int.from_bytes(hashlib.sha256(stream.encode()).digest()[:16], "little")
    block, skipped = divmod(first, 4)
    return np.random.Philox(key=seed, counter=(high << 128) + block).random_raw(count + skipped)[skipped:]


@kernel
def _look_up(table: _Table, tickets: NDArray[np.uint64], ends: Floats, column: int) -> None:
    for i in range(len(tickets)):
        level, leading = (
            np.int64(tickets[i] >> np.uint64(12)) * TICKET,
            tickets[i] >> np.uint64(64 - _GUIDE_BITS),
        )
        floor, ceiling = table.floor_guide[leading], table.ceiling_guide[leading]
        while table.floor_levels[floor + 1] <= level:
            floor += 1
        while table.ceiling_levels[ceiling] < level + TICKET:
            ceiling += 1
        ends[i, column], ends[i, column + 1] = table.floors[floor], table.ceilings[ceiling]
