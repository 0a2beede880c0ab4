"""Counts the states in rounds, and then cuts the real ranges that the worst path runs through."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.start_bounds import StartBounds, is_point
from verified_bounds.proof.states.counted import MOST_BOXES, StateHints
from verified_bounds.proof.states.splitting import Crowded, Uncountable
from verified_bounds.proof.states.transitions import pieces_of
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.states.descent import Descent, Values, points_in
from verified_bounds.search.states.probes import countable, fewest_states
from verified_bounds.search.strategy import Aim, Proof
from verified_bounds.search.trees import grid, grid_counts, middles

_FIRST_ROUND = 0.01  # seconds of counted work
_MOST_WORK = 60.0
_MOST_BYTES = 2**30
_MOST_LEAVES = 2**18
_LINK_BYTES, _SIDE_BYTES = 36, 48  # with the copy that is made as a store grows
_PATIENCE = 4  # rounds of cutting that gain nothing
_EXACT = 1e-11
_NOTHING = StateHints(Partition.whole(), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), most=0)


def may_apply(objective: Objective) -> bool:
    """A test that costs nothing. Most systems of real states fail it."""
    own = objective.start.whole.astype(bool) | is_point(objective.start)
    return objective.problem.lipschitz is None and not objective.problem.flows and bool(own.any())


class StateSearch:
    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        # So that the others have finished an easy problem before the first round.
        self.seconds_per_step = 0.2 / objective.horizon
        self._rounds = self._search()
        self._work, self._pause = 0.0, _FIRST_ROUND
        nothing = replace(_NOTHING, denominators=np.zeros(len(objective.start.low), np.int64))
        self._proof = Proof(nothing, StartBounds.flat(objective.start, -math.inf))
        self.is_exact = False  # at every start, so that no other method can add anything
        self._parts = 1  # of the start region, along its real sides
        self._resumed: StateHints | None = None

    def advance(self, aim: Aim) -> Proof | None:
        return next(self._rounds, None)

    def resume(self, hints: Hints) -> Proof | None:
        if not isinstance(hints, StateHints):
            return None
        self._resumed = hints
        return Proof(hints, hints.prove(self.objective))

    def _search(self) -> Iterator[Proof]:
        """The best proof so far, after each round. Until the count is complete, that proves nothing."""
        objective, idle = self.objective, 0
        if (denominators := countable(objective)) is None:
            return
        cuts = self._resumed or _NOTHING
        hints = replace(_NOTHING, denominators=denominators, sides=cuts.sides, edges=cuts.edges)
        while idle < _PATIENCE:
            before = self._proof.start_bounds.bound
            try:
                finer = yield from self._solve(hints)
            except Crowded:  # smaller pieces decide more comparisons
                finer = self._cut(hints, *pieces_of(objective.noise, hints.sides, hints.edges))
            except Uncountable:
                return
            idle = 0 if self._proof.start_bounds.bound > before else idle + 1
            yield self._proof
            if finer is None:
                return
            hints = finer

    def _starts(self) -> Partition:
        """A leaf for each whole start if they are few enough, and `_parts` along the real sides."""
        low, high, whole = self.objective.start[:3]
        counted = grid_counts(low, np.where(whole, high, low), whole, _MOST_LEAVES // self._parts)
        self.objective.watch.charge(5e-7 * counted.prod() * self._parts)
        return grid(
            low, high, whole, counted * grid_counts(low, np.where(whole, low, high), whole, self._parts)
        )

    def _solve(self, hints: StateHints) -> Generator[Proof, None, StateHints | None]:
        """Returns finer hints, if there is anything to gain by them."""
        objective = self.objective
        room = min(_MOST_BYTES, objective.watch.room / 3)  # for the links, and as much for the boxes
        most_links = room / _LINK_BYTES
        start, pieces = objective.start, pieces_of(objective.noise, hints.sides, hints.edges)
        # Neighbouring pieces often share a link, but each costs time.
        most = int(
            min(most_links / max(4, pieces.low.shape[1] / 2), room / (_SIDE_BYTES * (len(start.low) + 1)))
        )
        if math.prod((start.high - start.low + 1)[start.whole == 1].tolist()) > most:
            raise Uncountable
        reach, starts = replace(hints, partition=(partition := self._starts()), most=most).begin(objective)
        for work in reach.explore(starts.boxes):
            self._work += work
            if len(reach.store) > most_links or self._work > _MOST_WORK:
                raise Uncountable
            if self._work > self._pause:
                if self._pause == _FIRST_ROUND and fewest_states(self.finder, hints.denominators) > most:
                    raise Uncountable
                self._pause = 3 * self._work
                yield self._proof
        values = Values(reach)
        # With room for a checker whose rounding makes other boxes.
        hints = replace(hints, partition=partition, most=min(4 * reach.numbering.count + 1000, MOST_BOXES))
        start_bounds = hints.start_bounds(objective, starts, values.at_start)
        if start_bounds.bound >= self._proof.start_bounds.bound:
            self._proof = Proof(hints, start_bounds)
        if start_bounds.values[0] == math.inf:
            return None
        boxes = reach.numbering.boxes[starts.boxes]
        is_each_alone = len(np.unique(starts.leaves)) == len(boxes)
        self.is_exact = is_each_alone and np.array_equal(*pieces) and bool((boxes[:, 0] == boxes[:, 1]).all())
        box = int(starts.boxes[values.at_start[starts.boxes].argmin()])
        path = Descent(reach).path(box, values)
        low, high = reach.numbering.boxes[box]
        points = np.unique(points_in(objective.start, low, high)[: self.finder.batch], axis=0)
        runs = self.finder.attempt(points, np.broadcast_to(path.noise, (len(points), *path.noise.shape)))
        if runs.totals.min() - start_bounds.bound <= _EXACT * abs(start_bounds.bound) < math.inf:
            return None
        # If no piece is seen to be loose, the path may have taken a link that no point takes.
        loose = path.pieces if len(path.pieces) else slice(None)
        finer = self._cut(hints, reach.pieces.low[:, loose], reach.pieces.high[:, loose])
        if (high > low)[~is_point(objective.start)].any() and self._parts < _MOST_LEAVES:
            self._parts *= 2
            return finer or hints
        return finer

    def _cut(self, hints: StateHints, low: Floats, high: Floats) -> StateHints | None:
        """Halve these pieces, [disturbance, piece], along each real side."""
        middle, can = middles(low.T, high.T, self.objective.noise.whole)
        cuts = np.unique(np.column_stack([np.nonzero(can)[1], middle[can]]), axis=0)
        if not len(cuts):
            return None
        sides = np.append(hints.sides, cuts[:, 0].astype(np.int64))
        return replace(hints, sides=sides, edges=np.append(hints.edges, cuts[:, 1]))
