"""Algorithm 1 with a cell for each state that a run can reach, which makes it exact."""

from collections import deque
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.model.fields import Arrays, Fields, Stored
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.start_bounds import StartBounds, occupied
from verified_bounds.proof.states.multiples import MOST_DENOMINATOR
from verified_bounds.proof.states.numbering import Numbers
from verified_bounds.proof.states.reach import Reach
from verified_bounds.proof.states.splitting import MOST_TRANSITIONS, Uncountable
from verified_bounds.proof.states.transitions import Transitions, pieces_of, whole_count
from verified_bounds.proof.stored_hints import partition_arrays, read_partitions

MOST_BOXES = 2**30


class Starts(NamedTuple):
    """The boxes of step 0, and the leaf that each belongs to."""

    boxes: Numbers
    leaves: Ints


@dataclass(frozen=True, eq=False)
class StateHints:
    kind: ClassVar[str] = "states"

    partition: Partition  # of the starts
    denominators: Ints  # each state is a whole multiple of one over its entry, unless that is 0
    sides: Ints  # disturbance sides[i] is cut at edges[i]
    edges: Floats
    most: int  # the proof gives up past this many boxes

    def prove(self, objective: Objective) -> StartBounds:
        try:
            reach, starts = self.explored(objective)
        except Uncountable:
            return StartBounds.flat(objective.start, -INF)
        ((_, values),) = deque(reach.values(len(reach.layers) - 1), maxlen=1)
        return self.start_bounds(objective, starts, values)

    def explored(self, objective: Objective) -> tuple[Reach, Starts]:
        """To the horizon. Raises `Uncountable`."""
        reach, starts = self.begin(objective)
        deque(reach.explore(starts.boxes), maxlen=0)
        return reach, starts

    def begin(self, objective: Objective) -> tuple[Reach, Starts]:
        """With nothing explored yet. Raises `Uncountable`."""
        start, (leaves, low, high) = objective.start, occupied(self.partition, objective.start)
        if not 0 < len(leaves) <= self.most:
            raise Uncountable
        for side in np.flatnonzero(start.whole):
            whole_count(start.low[side], start.high[side], self.most)
            counts = (high[:, side] - low[:, side]).astype(np.int64) + 1
            if (total := int(counts.sum())) > self.most:
                raise Uncountable
            if total > len(leaves):
                objective.watch.require_room(48 * total * (1 + len(start.low)))
                leaves, low, high = leaves.repeat(counts), low.repeat(counts, 0), high.repeat(counts, 0)
                low[:, side] += np.arange(total) - (np.cumsum(counts) - counts).repeat(counts)
                high[:, side] = low[:, side]
        transitions = Transitions(objective, self.denominators.tolist())
        reach = Reach(transitions, pieces_of(objective.noise, self.sides, self.edges), self.most)
        boxes = reach.numbering.numbers(low.T.copy(), high.T.copy(), np.ones(len(leaves), np.bool_))
        return reach, Starts(boxes, leaves)

    def start_bounds(self, objective: Objective, starts: Starts, values: Floats) -> StartBounds:
        """From the values of step 0."""
        by_node = np.full(len(self.partition), INF)
        np.minimum.at(by_node, starts.leaves, values[starts.boxes])
        return StartBounds(objective.start, self.partition, self.partition.least_below(by_node))

    def to_data(self) -> Stored:
        arrays: Arrays = {
            "denominators": self.denominators,
            "sides": self.sides.astype(np.int16),
            "edges": self.edges,
        }
        return {"most": self.most}, partition_arrays([self.partition]) | arrays

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "StateHints":
        (partition,) = read_partitions(fields, objective, 1)
        denominators = fields.array("denominators", np.int64, len(objective.start.low))
        if ((denominators < 0) | (denominators > MOST_DENOMINATOR)).any():
            fields.refuse("denominators", f"outside the limits 0 to {MOST_DENOMINATOR:,}")
        sides = fields.array("sides", np.int16, None).astype(np.int64)
        if len(sides) > MOST_TRANSITIONS or ((sides < 0) | (sides >= len(objective.noise.low))).any():
            fields.refuse("sides", f"expected at most {MOST_TRANSITIONS:,} numbers of disturbances")
        edges = fields.array("edges", np.float64, len(sides))
        return cls(partition, denominators, sides, edges, fields.whole("most", 0, MOST_BOXES))
