"""Tubes: one zonotope, with the return as a further coordinate, carried from a start box to the horizon."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.arithmetic.forms.affine import SPREAD, copy_row, name_error, write_range
from verified_bounds.arithmetic.forms.layout import ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.rounding import INF, LARGEST
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.start_bounds import StartBounds, occupied
from verified_bounds.proof.stored_hints import (
    name_in,
    partition_arrays,
    read_names,
    read_partitions,
    read_slopes,
)
from verified_bounds.proof.tubes.monotone import OVERHANG, cut, read_monotone, shed, stored_monotone
from verified_bounds.proof.tubes.products import CORNERS, MOST_PRODUCTS, Products, product_rows, take_off
from verified_bounds.proof.tubes.zonotopes import Thinning, admit, reduce_order
from verified_bounds.step.hints import MOST_NAMED, Name, Slopes
from verified_bounds.step.interface import (
    CONTINUES,
    DOUBTFUL,
    ENDS,
    SO_FAR_ROW,
    Workspace,
    take_step,
    write_clock,
    write_input,
)
from verified_bounds.step.monotone import UNUSED, Ranges, bound_results, ranges_for
from verified_bounds.step.tape import Tape

MOST_ORDER = 4096
MOST_PIECES = 256


class Outcomes(NamedTuple):
    """For each start box."""

    lowest: Floats
    highest: Floats  # only without multipliers
    kinds: Ints  # of every branch on the way, or-ed
    blur: Floats  # the mean logarithm of the width that the start box does not explain: advice for splitting
    missed: Ints  # the steps that a lost tube did not reach: advice too


class Course(NamedTuple):
    noise: Floats
    weights: Floats
    multipliers: Floats
    thinning: Thinning
    give_up: float
    mode: int
    overhang: float


class Memory(NamedTuple):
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
    join: float = 0.0317  # pieces are joined early when that widens no state by more than this share
    # A slight favour by number, so that every checker breaks a symmetric system's ties alike.
    lean: float = 1e-6
    named: tuple[Name, ...] | None = None  # in place of the step's own
    products: Products | None = None
    slopes: Slopes = ()
    monotone: bool = False  # whether each step's ranges are cut as in step/monotone.py
    overhang: float = OVERHANG  # if so, a form this many times as wide as its range is flattened

    def prove(self, objective: Objective) -> StartBounds:
        return TubeProver(objective).prove(self)

    def to_data(self) -> Stored:
        arrays = partition_arrays([self.partition]) | {"give_up": np.array([self.give_up])}
        data: dict[str, Any] = {
            "order": self.order,
            "pieces": self.pieces,
            "join": self.join,
            "lean": self.lean,
            **stored_monotone(self.monotone, self.overhang),
        }
        if self.named is not None:
            data["named"] = list(self.named)
        if self.slopes:
            data["slopes"] = [list(pair) for pair in self.slopes]
        if self.products is not None:
            data["products"] = [list(pair) for pair in self.products.factors]
            arrays["multipliers"] = self.products.multipliers
        return data, arrays

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "TubeHints":
        (partition,) = read_partitions(fields, objective, 1)
        order, pieces = fields.whole("order", 1, MOST_ORDER), fields.whole("pieces", 1, MOST_PIECES)
        give_up, problem, products = float(fields.array("give_up", np.float64, 1)[0]), objective.problem, None
        named = read_names(fields, "named", MOST_NAMED, problem) if fields.has("named") else None
        if fields.has("products"):
            pairs = fields.value("products", list)
            if len(pairs) > MOST_PRODUCTS or any(type(pair) is not list or len(pair) != 2 for pair in pairs):
                fields.refuse("products", f"expected at most {MOST_PRODUCTS} pairs")
            factors = tuple((name_in(problem, a), name_in(problem, b)) for a, b in pairs)
            products = Products(
                factors, fields.array("multipliers", np.float32, objective.horizon, len(pairs), CORNERS)
            )
        join, lean = fields.real("join", 1), fields.real("lean", 1)
        slopes = read_slopes(fields, problem)
        return cls(
            partition, order, pieces, give_up, join, lean, named, products, slopes, *read_monotone(fields)
        )

    def follow(self, objective: Objective, low: Floats, high: Floats) -> Outcomes:
        if objective.follower is None:
            return self.follow_here(objective, low, high)
        return objective.follower(objective, self, low, high)

    def follow_here(
        self, objective: Objective, low: Floats, high: Floats, *,
        noise: Floats | None = None, mode: int = AS_RUN, reach: Floats | None = None,
    ) -> Outcomes:  # fmt: skip
        """Follow a tube from each box. `noise[step, disturbance]` holds ends that replace the disturbances' own.

        With a further first axis, each box has its own.
        """
        tape, boxes = self._tape(objective), len(low)
        if noise is None:
            noise = np.stack([objective.noise.low, objective.noise.high], axis=1)[np.newaxis]
        noise = noise if noise.ndim == 4 else noise[np.newaxis]
        course, outcomes = self.course(objective, tape, noise, mode), blank_outcomes(boxes)

        def run(span: range) -> None:
            space, memory, ranges = self.memory(objective, tape, reach)
            part = Outcomes._make(column[span.start : span.stop] for column in outcomes)
            starts = (low[span.start : span.stop], high[span.start : span.stop])
            own = course._replace(noise=noise[span.start : span.stop]) if len(noise) > 1 else course
            _follow(tape, space, memory, ranges, own, *starts, part, objective.watch.flag)

        size = max(1, boxes // (8 * thread_count())) if reach is None else max(1, boxes)
        in_parallel(run, [range(begin, begin + size) for begin in range(0, boxes, size)])
        objective.watch.check()
        return outcomes

    def course(self, objective: Objective, tape: Tape, noise: Floats, mode: int) -> Course:
        taken_off = (
            np.empty((0, 0, 0)) if self.products is None else self.products.multipliers.astype(np.float64)
        )
        thinning = Thinning(self.order, float(self.join), float(self.lean), tape.flatten)
        return Course(noise, objective.weights, taken_off, thinning, self.give_up, mode, float(self.overhang))

    def memory(
        self, objective: Objective, tape: Tape, reach: Floats | None, more: int = 0
    ) -> tuple[Workspace, Memory, Ranges]:
        """This thread's, with room for `more` symbols at the start."""
        states = tape.states
        symbols = 2 * states + 2 * self.order + len(objective.noise.low) + tape.named + 1 + more
        pools = np.empty((2, self.pieces, states + 1, FIRST + symbols + 1))
        memory = Memory(
            pools, np.empty(symbols), np.empty(states), np.empty((0, 0, 0)) if reach is None else reach
        )
        space = objective.step.workspace(tape, symbols)
        # Memory is taken as it is first written, and one step writes this much.
        objective.watch.require_room(space.frames[0].nbytes + pools[:, 0].nbytes)
        return (
            space,
            memory,
            ranges_for(tape, space, objective.watch.require_room) if self.monotone else UNUSED,
        )

    def _tape(self, objective: Objective) -> Tape:
        step = objective.step
        if self.products is None:
            return step.tape([step.total], self.named, self.slopes)
        return step.tape(
            product_rows(step, objective.system.graph, self.products.factors), self.named, self.slopes
        )

    def follows_like(self, other: "TubeHints") -> bool:
        return vars(self) | {"partition": None} == vars(other) | {"partition": None}


def plain_tube(order: int, pieces: int) -> TubeHints:
    return TubeHints(Partition.whole(), order, pieces)


class TubeProver:
    """Remembers its tubes, so that proving a refined partition costs only the new leaves."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._last: TubeHints | None = None
        self._position: dict[bytes, int] = {}
        self.outcomes = blank_outcomes(0)  # of the last proof's `StartBounds.pieces`

    def prove(self, hints: TubeHints) -> StartBounds:
        leaves, low, high = occupied(hints.partition, self.objective.start)
        keys = np.hstack([low, high]).view(f"V{16 * low.shape[1]}").ravel().tolist()
        known = self._position if self._last and hints.follows_like(self._last) else {}
        position = np.array([known.get(key, -1) for key in keys], np.int64)
        new = position < 0
        fresh = hints.follow(self.objective, low[new], high[new])
        position[new] = len(self.outcomes.lowest) + np.arange(new.sum())
        self.outcomes = Outcomes(
            *(np.concatenate(pair)[position] for pair in zip(self.outcomes, fresh, strict=True))
        )
        self._last, self._position = hints, dict(zip(keys, range(len(keys)), strict=True))
        values = np.full(len(hints.partition), INF)
        values[leaves] = self.outcomes.lowest
        return StartBounds(self.objective.start, hints.partition, hints.partition.least_below(values))


def blank_outcomes(boxes: int) -> Outcomes:
    return Outcomes(
        np.full(boxes, INF),
        np.full(boxes, -INF),
        np.zeros(boxes, np.int64),
        np.zeros(boxes),
        np.zeros(boxes, np.int64),
    )


@inlined
def widen(forms: Floats, row: int, symbols: int, to: int) -> None:
    for column in range(FIRST + symbols, FIRST + to):
        forms[row, np.uint64(column)] = 0.0


@inlined
def load_piece(
    inputs: Floats, piece: Floats, noise: Floats, step: int, weight: Floats, symbols: int, total: int
) -> None:
    """Write a piece and fresh disturbances as the tape's inputs."""
    states, clock = len(piece) - 1, len(piece) - 1 + len(noise)
    write_clock(inputs, clock, step, weight, total)
    for row in range(states + 1):
        to = row if row < states else clock + SO_FAR_ROW
        copy_row(inputs, to, piece, row, symbols)
        widen(inputs, to, symbols, total)
    for j in range(len(noise)):
        write_input(inputs, states + j, noise[j, 0], noise[j, 1], symbols + j, total)


@inlined
def survey(pieces: Floats, count: int, step: int, memory: Memory) -> float:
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


@inlined
def advance(
    tape: Tape, space: Workspace, memory: Memory, ranges: Ranges, course: Course, step: int, count: int,
    symbols: int, outcomes: Outcomes, box: int,
) -> tuple[int, int]:  # fmt: skip
    """Take every piece through a step. Returns the number of pieces that go on, and of their symbols."""
    now, later, states = memory.pools[step & 1], memory.pools[1 - (step & 1)], tape.states
    noise = course.noise[box % len(course.noise), step % course.noise.shape[1]]
    given, arrived = symbols + len(noise), 0
    total = given + tape.named
    for piece in range(count):
        load_piece(space.frames[0], now[piece], noise, step, course.weights[step], symbols, total)
        bound_results(tape, space, ranges)
        for branch in range(
            take_step(tape, space, given, step == len(course.weights) - 1, False, course.mode)
        ):
            kind, result = space.kinds[branch], space.results[branch]
            outcomes.kinds[box] |= kind
            if ranges.kernel_at:
                cut(result, kind, ranges.ends)
                shed(result, kind, states, total, course.overhang)
            if kind & ENDS:
                outcomes.lowest[box] = min(outcomes.lowest[box], result[states, LOW])
                outcomes.highest[box] = max(outcomes.highest[box], result[states, HIGH])
            if kind & CONTINUES:
                if step < len(course.multipliers):
                    take_off(result, states, course.multipliers[step], total, tape.flatten)
                for row in range(states + 1):
                    widen(result, row, total, total + 1)
                arrived = admit(
                    later, arrived, result[: states + 1], total + 1, memory.scales, course.thinning
                )
    return arrived, total + 1


@inlined
def renew(pieces: Floats, count: int, symbols: int, thinning: Thinning, scores: Floats) -> int:
    """Keep the symbols few, and give each state's error one of its own. Returns their number."""
    states = pieces.shape[1] - 1
    if symbols > 2 * thinning.order:
        symbols = reduce_order(pieces, count, symbols, thinning, scores)
    for piece in range(count):
        for row in range(states + 1):
            widen(pieces[piece], row, symbols, symbols + states)
            if row < states:
                name_error(pieces[piece], row, symbols + row)
    return symbols + states


@kernel
def _follow(
    tape: Tape, space: Workspace, memory: Memory, ranges: Ranges, course: Course, low: Floats, high: Floats,
    outcomes: Outcomes, halt: Ints,
) -> None:  # fmt: skip
    states = low.shape[1]
    for box in range(len(low)):
        count, symbols = 1, states
        for i in range(states):
            write_input(memory.pools[0, 0], i, low[box, i], high[box, i], i, symbols)
        write_range(memory.pools[0, 0], states, 0.0, 0.0, symbols)
        for step in range(len(course.weights)):
            blur, later = survey(memory.pools[step & 1], count, step, memory), memory.pools[1 - (step & 1)]
            outcomes.blur[box] += (blur - outcomes.blur[box]) / (step + 1)
            count, symbols = advance(tape, space, memory, ranges, course, step, count, symbols, outcomes, box)
            lost = outcomes.kinds[box] & DOUBTFUL != 0 or halt[0] != 0
            for piece in range(count):
                lost |= later[piece, states, LOW] < course.give_up
            if lost:
                outcomes.lowest[box], outcomes.highest[box] = -INF, INF
                outcomes.missed[box] = len(course.weights) - step
            if lost or count == 0:
                break
            symbols = renew(later, count, symbols, course.thinning, memory.scores)
