"""Tubes: one zonotope, with the return as a further coordinate, carried from a start box to the horizon."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from verified_bounds.arithmetic.affine import SPREAD, copy_row, name_error, write_range
from verified_bounds.arithmetic.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.layout import ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.network_packing import AS_RUN
from verified_bounds.arithmetic.rounding import INF, LARGEST
from verified_bounds.arithmetic.threads import in_parallel, thread_count
from verified_bounds.model.branches import CONTINUES, DOUBTFUL, ENDS, Workspace, take_step
from verified_bounds.model.tape import Tape
from verified_bounds.proof.fields import Fields, Stored, partition_arrays, read_partitions
from verified_bounds.proof.images import write_clock, write_input
from verified_bounds.proof.landscape import Landscape, occupied
from verified_bounds.proof.objective import SO_FAR_ROW, Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.zonotopes import admit, reduce_order

MOST_ORDER = 4096
MOST_PIECES = 256


class Outcomes(NamedTuple):
    """For each start box."""

    lowest: Floats
    highest: Floats
    kinds: Ints  # of every branch on the way, or-ed
    blur: Floats  # the mean logarithm of the width that the start box does not explain: advice for splitting


class _Memory(NamedTuple):
    pools: Floats  # [this step or the next, piece, row, column]
    scores: Floats
    scales: Floats
    reach: Floats  # [step, state, end], if wanted


@dataclass(frozen=True, eq=False)
class TubeHints:
    kind: ClassVar[str] = "tubes"

    partition: Partition
    order: int  # when a tube has more than twice this many symbols besides the start's, it keeps this many
    pieces: int  # the most pieces that one tube holds at a step
    give_up: float = -LARGEST  # a tube whose return so far may be below this is abandoned, and proves nothing

    def prove(self, objective: Objective) -> Landscape:
        return TubeProver(objective).prove(self)

    def to_data(self) -> Stored:
        arrays = partition_arrays([self.partition]) | {"give_up": np.array([self.give_up])}
        return {"order": self.order, "pieces": self.pieces}, arrays

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "TubeHints":
        (partition,) = read_partitions(fields, objective, 1)
        order, pieces = fields.whole("order", 1, MOST_ORDER), fields.whole("pieces", 1, MOST_PIECES)
        return cls(partition, order, pieces, float(fields.array("give_up", np.float64, 1)[0]))


class TubeProver:
    """Remembers its tubes, so that proving a refined partition costs only the new leaves."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._settings = (0, 0, 0.0)
        self._position: dict[bytes, int] = {}
        self.outcomes = _blank(0)  # of the last proof's `Landscape.pieces`

    def prove(self, hints: TubeHints) -> Landscape:
        leaves, low, high = occupied(hints.partition, self.objective.start)
        keys = np.hstack([low, high]).view(f"V{16 * low.shape[1]}").ravel().tolist()
        settings = (hints.order, hints.pieces, hints.give_up)
        known = self._position if self._settings == settings else {}
        position = np.array([known.get(key, -1) for key in keys], np.int64)
        new = position < 0
        fresh = follow(self.objective, low[new], high[new], *settings)
        position[new] = len(self.outcomes.lowest) + np.arange(new.sum())
        self.outcomes = Outcomes(
            *(np.concatenate(pair)[position] for pair in zip(self.outcomes, fresh, strict=True))
        )
        self._settings, self._position = (
            settings,
            dict(zip(keys, range(len(keys)), strict=True)),
        )
        values = np.full(len(hints.partition), INF)
        values[leaves] = self.outcomes.lowest
        return Landscape(self.objective.start, hints.partition, hints.partition.least_below(values))


def _blank(boxes: int) -> Outcomes:
    return Outcomes(np.full(boxes, INF), np.full(boxes, -INF), np.zeros(boxes, np.int64), np.zeros(boxes))


def follow(
    objective: Objective, low: Floats, high: Floats, order: int, pieces: int, give_up: float = -LARGEST, *,
    noise: Floats | None = None, mode: int = AS_RUN, reach: Floats | None = None,
) -> Outcomes:  # fmt: skip
    """Follow a tube from each box. `noise[step, disturbance]` holds ends that replace the disturbances' own."""
    tape, (boxes, states) = objective.tube_tape, low.shape
    if noise is None:
        noise = np.stack([objective.noise.low, objective.noise.high], axis=1)[np.newaxis]
    symbols = 2 * states + 2 * order + noise.shape[1] + tape.named + 1
    outcomes = _blank(boxes)

    def run(span: range) -> None:
        pools = np.empty((2, pieces, states + 1, FIRST + symbols + 1))
        memory = _Memory(
            pools, np.empty(symbols), np.empty(states), np.empty((0, 0, 0)) if reach is None else reach
        )
        part = Outcomes(*(column[span.start : span.stop] for column in outcomes))
        starts = (low[span.start : span.stop], high[span.start : span.stop])
        space = objective.workspace(tape, symbols)
        _follow(
            tape, space, memory, *starts, noise, objective.weights, order, give_up, mode, part, objective.watch.flag
        )

    size = max(1, boxes // (8 * thread_count())) if reach is None else max(1, boxes)
    in_parallel(run, [range(begin, begin + size) for begin in range(0, boxes, size)])
    objective.watch.check()
    return outcomes


@inlined
def _widen(forms: Floats, row: int, symbols: int, to: int) -> None:
    for column in range(FIRST + symbols, FIRST + to):
        forms[row, np.uint64(column)] = 0.0


@inlined
def _load(
    inputs: Floats, piece: Floats, noise: Floats, step: int, weight: Floats, symbols: int, total: int
) -> None:
    """Write a piece and fresh disturbances as the tape's inputs."""
    states, clock = len(piece) - 1, len(piece) - 1 + len(noise)
    write_clock(inputs, clock, step, weight, total)
    for row in range(states + 1):
        to = row if row < states else clock + SO_FAR_ROW
        copy_row(inputs, to, piece, row, symbols)
        _widen(inputs, to, symbols, total)
    for j in range(len(noise)):
        write_input(inputs, states + j, noise[j, 0], noise[j, 1], symbols + j, total)


@inlined
def _survey(pieces: Floats, count: int, step: int, memory: _Memory) -> float:
    """Note how far each state ranges, and return this step's blur."""
    states, blur = len(memory.scales), 0.0
    for i in range(states + 1):
        low, high, unexplained = INF, -INF, 0.0
        for piece in range(count):
            low, high = min(low, pieces[piece, i, LOW]), max(high, pieces[piece, i, HIGH])
            unexplained += pieces[piece, i, SPREAD] * (1.0 + 1e-9) + pieces[piece, i, ERROR]
            for side in range(states):
                unexplained -= abs(pieces[piece, i, FIRST + side])
        blur += math.log(unexplained + 1e-13 * abs(high) + 1e-100)
        if i < states:
            memory.scales[i] = 1.0 / (high - low) if high - low > 1e-14 * abs(high) + 1e-200 else 0.0
        if i < states and step < len(memory.reach):
            memory.reach[step, i, 0] = min(memory.reach[step, i, 0], low)
            memory.reach[step, i, 1] = max(memory.reach[step, i, 1], high)
    return blur


@kernel
def _follow(
    tape: Tape, space: Workspace, memory: _Memory, low: Floats, high: Floats, noise: Floats, weights: Floats,
    order: int, give_up: float, mode: int, outcomes: Outcomes, halt: Ints,
) -> None:  # fmt: skip
    states, horizon = low.shape[1], len(weights)
    for box in range(len(low)):
        count, symbols = 1, states
        for i in range(states):
            write_input(memory.pools[0, 0], i, low[box, i], high[box, i], i, symbols)
        write_range(memory.pools[0, 0], states, 0.0, 0.0, symbols)
        for step in range(horizon):
            now, later, arrived = memory.pools[step & 1], memory.pools[1 - (step & 1)], 0
            outcomes.blur[box] += (_survey(now, count, step, memory) - outcomes.blur[box]) / (step + 1)
            given = symbols + noise.shape[1]
            total = given + tape.named
            for piece in range(count):
                _load(
                    space.frames[0], now[piece], noise[step % len(noise)], step, weights[step], symbols, total
                )
                for branch in range(take_step(tape, space, given, step == horizon - 1, False, mode)):
                    kind, result = space.kinds[branch], space.results[branch]
                    outcomes.kinds[box] |= kind
                    if kind & ENDS:
                        outcomes.lowest[box] = min(outcomes.lowest[box], result[states, LOW])
                        outcomes.highest[box] = max(outcomes.highest[box], result[states, HIGH])
                    if kind & CONTINUES:
                        for row in range(states + 1):
                            _widen(result, row, total, total + 1)
                        arrived = admit(later, arrived, result, total + 1, memory.scales)
            hopeless = False
            for piece in range(arrived):
                hopeless |= later[piece, states, LOW] < give_up
            if outcomes.kinds[box] & DOUBTFUL or hopeless or halt[0]:
                outcomes.lowest[box], outcomes.highest[box] = -INF, INF
                break
            if arrived == 0:
                break
            count, symbols = arrived, total + 1
            if symbols > 2 * order:
                symbols = reduce_order(later, count, symbols, order, memory.scores)
            for piece in range(count):
                for row in range(states + 1):
                    _widen(later[piece], row, symbols, symbols + states)
                    if row < states:
                        name_error(later[piece], row, symbols + row)
            symbols += states
