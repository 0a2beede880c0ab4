"""Tubes that fall inside an anchor, from which a further lap falls inside an anchor again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.forms.affine import settle, write_range
from verified_bounds.arithmetic.forms.layout import FIRST, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.rounding import INF, LARGEST
from verified_bounds.model import limits
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.endless.anchors import Anchor, fixed_states, is_inside, is_well_formed, piece_of
from verified_bounds.proof.endless.tails import steady, without_ends
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import occupied
from verified_bounds.proof.tubes.propagation import (
    Course,
    Memory,
    Outcomes,
    TubeHints,
    advance,
    blank_outcomes,
    renew,
    survey,
)
from verified_bounds.step.hints import StepHints
from verified_bounds.step.interface import DOUBTFUL, Workspace, write_input
from verified_bounds.step.monotone import Ranges
from verified_bounds.step.tape import Tape

MOST_ANCHORS, MOST_DIRECTIONS = 64, 4096
_ARRAYS = ("centres", "directions", "margins", "ranges", "metrics")


class Arrival(NamedTuple):
    floor: float  # −∞ if the tube is lost
    pieces: list[Floats]  # [state, column]


@dataclass(frozen=True, eq=False)
class AnchoredTubes:
    kind: ClassVar[str] = "anchored tubes"

    step: StepHints
    tubes: TubeHints
    entry: int
    lap: int
    anchors: Sequence[Anchor] = ()

    def floor(self, objective: Objective) -> float:
        loop = self.loop(objective)
        fixed, floor = fixed_states(loop), INF
        if not all(is_well_formed(anchor, fixed) for anchor in self.anchors):
            return -INF
        for arrival in self.laps(loop) + self.entries(loop, objective.horizon):
            floor = min(floor, arrival.floor)
            for piece in arrival.pieces:
                objective.watch.check()
                if not any(is_inside(anchor, piece, fixed) for anchor in self.anchors):
                    return -INF
        return floor

    def loop(self, objective: Objective) -> Objective:
        return steady(objective, max(self.entry, self.lap + 1), self.step)

    def entries(self, loop: Objective, prefix: int) -> list[Arrival]:
        _, low, high = occupied(self.tubes.partition, loop.start)
        boxes = np.stack([low, high], axis=2)
        return in_parallel(lambda box: self._follow(loop, box, (0, prefix, self.entry)), list(boxes))

    def laps(self, loop: Objective) -> list[Arrival]:
        return in_parallel(
            lambda own: self._follow(loop, piece_of(own), (1, 1, self.lap + 1)), list(self.anchors)
        )

    def _follow(self, loop: Objective, start: Floats, steps: tuple[int, int, int]) -> Arrival:
        """From a piece, or from a box of ends alone. The steps are the first, the first that counts, and the end."""
        tubes, states = self.tubes, len(start)
        tape = loop.step.tape([loop.step.paid], tubes.named, tubes.slopes)
        noise = np.stack([loop.noise.low, loop.noise.high], axis=1)[np.newaxis, np.newaxis]
        course, outcomes = tubes.course(loop, tape, noise, AS_RUN), blank_outcomes(1)
        space, memory, ranges = tubes.memory(loop, tape, None, more=max(start.shape[1] - FIRST, 0))
        memory.pools[steps[0] & 1, 0, :states, : start.shape[1]] = start
        left = np.array([1, start.shape[1] - FIRST])
        _follow(tape, space, memory, ranges, course, np.array(steps), left, outcomes, loop.watch.flag)
        loop.watch.check()
        pieces = memory.pools[steps[2] & 1, : left[0], :states, : FIRST + left[1]]
        return Arrival(float(outcomes.lowest[0]), list(pieces.copy()))

    def to_data(self) -> Stored:
        data, arrays = self.tubes.to_data()
        stacked = (np.clip(np.array(parts), -LARGEST, LARGEST) for parts in zip(*self.anchors, strict=True))
        return data | {"entry": self.entry, "lap": self.lap}, arrays | dict(
            zip(_ARRAYS, stacked, strict=True)
        )

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective, step: StepHints) -> "AnchoredTubes":
        entry, lap = (
            fields.whole("entry", objective.horizon, limits.HORIZON),
            fields.whole("lap", 1, limits.HORIZON),
        )
        fields.require(not fields.has("products"), "products", "a tail takes none")
        loop = steady(objective, 1, step)
        states = len(loop.start.low)
        directions = fields.array("directions", np.float64, None, states, None)
        count = len(directions)
        is_small = 1 <= count <= MOST_ANCHORS and directions.shape[2] <= MOST_DIRECTIONS
        fields.require(
            is_small, "directions", f"expected 1 to {MOST_ANCHORS} anchors, of at most {MOST_DIRECTIONS:,}"
        )
        centres, margins = (fields.array(name, np.float64, count, states) for name in ("centres", "margins"))
        ranges = without_ends(fields.array("ranges", np.float64, count, 2, states))
        metrics = fields.array("metrics", np.float64, count, states, states)
        anchors = list(map(Anchor, centres, directions, margins, ranges, metrics))
        return cls(step, replace(TubeHints.from_data(fields, loop), give_up=-LARGEST), entry, lap, anchors)


@kernel
def _follow(
    tape: Tape, space: Workspace, memory: Memory, ranges: Ranges, course: Course, steps: Ints, left: Ints,
    outcomes: Outcomes, halt: Ints,
) -> None:  # fmt: skip
    """A piece's last row is the latest reward. `left` has the number of pieces, and of symbols."""
    piece, states, count, symbols = memory.pools[steps[0] & 1, 0], tape.states, 1, left[1]
    is_lost = False
    for i in range(states):
        if left[1] < 0:
            write_input(piece, i, piece[i, 0], piece[i, 1], i, states)
        else:
            is_lost |= not settle(piece, i, symbols, INF)
    symbols = max(symbols, states)
    write_range(piece, states, 0.0, 0.0, symbols)
    for step in range(steps[0], steps[2]):
        if is_lost or count == 0:
            break
        survey(memory.pools[step & 1], count, step, memory)
        later = memory.pools[1 - (step & 1)]
        count, symbols = advance(tape, space, memory, ranges, course, step, count, symbols, outcomes, 0)
        for own in range(count):
            outcomes.lowest[0] = min(outcomes.lowest[0], later[own, states, LOW])
            write_range(later[own], states, 0.0, 0.0, symbols)
        outcomes.lowest[0] = outcomes.lowest[0] if step >= steps[1] else INF
        is_lost = outcomes.kinds[0] & DOUBTFUL != 0 or halt[0] != 0
        symbols = renew(later, count, symbols, course.thinning, memory.scores)
    left[0], left[1] = 0 if is_lost else count, symbols
    outcomes.lowest[0] = -INF if is_lost else outcomes.lowest[0]
