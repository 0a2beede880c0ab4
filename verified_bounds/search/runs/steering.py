"""Moves a run's choices, step by step, to ones that the knowledge allows. Nothing here is rigorous.

The system is wider than the knowledge in two ways: it has a box where logged rows allow only balls, and it clips
where a disturbance moves one source's range clear of another's.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.knowledge.lipschitz.extension import nearest_allowed
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.runs.allowed_runs import Anatomy
from verified_bounds.search.runs.simulation import BROKEN, Simulator
from verified_bounds.search.runs.worst_run import fitted, placed
from verified_bounds.step.interface import CONTINUES

_CLOSE = 1e-11  # relative: two computations of one number
_MARGIN = 1e-7  # of each row's allowance, left for a proof's rounding
_PROJECTIONS = 12
_PROJECTION_SECONDS = 4e-4
_TRIALS, _SHRINKINGS = 96, 30


class _Step(NamedTuple):
    """What one step did. The numbers are NaN if it broke."""

    kind: int
    genuine: bool
    next: Floats
    low: Floats  # the range that each of `Anatomy.positions` moves in
    high: Floats
    point: Floats
    outcome: Floats


class Steered(NamedTuple):
    noise: Floats
    pinned: np.ndarray  # by step: whether the next state had no room to move


class Steering:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.anatomy = objective, Anatomy(objective)
        self._states = [position.state for position in self.anatomy.positions]
        self._slots = [position.disturbance for position in self.anatomy.positions]
        self._random = np.random.default_rng(0)

    @property
    def is_needed(self) -> bool:
        return self.objective.problem.lipschitz is not None or self.objective.system.genuine is not None

    @cached_property
    def _simulator(self) -> Simulator:
        anatomy, system = self.anatomy, self.objective.system
        genuine = system.graph.constant(1) if system.genuine is None else system.genuine
        ends = [position.low for position in anatomy.positions] + [
            position.high for position in anatomy.positions
        ]
        return Simulator(self.objective, [genuine, *system.next, *ends, *anatomy.point, *anatomy.outcome])

    def towards(self, start: Floats, noise: Floats, targets: Floats) -> Floats:
        """The noise, with the positions that take each step nearest to its target. NaN leaves one as it is."""
        state, noise = start, noise.copy()
        for step in range(len(noise) if self._slots else 0):
            taken = self._place(step, state, noise[step], self._take(step, state, noise[step]), targets[step])
            if taken.kind != CONTINUES:
                break
            state = taken.next
        return noise

    def allowed(self, start: Floats, noise: Floats, one_function: bool = False) -> Steered | None:
        """Nearby noise that the knowledge allows at every step, up to any step that breaks. None if we find none.

        With `one_function`, the run's own earlier steps count as logged rows.
        """
        state, steered = start, Steered(noise.copy(), np.zeros(len(noise), np.bool_))
        earlier: list[tuple[Floats, Floats]] = []
        for step, own in enumerate(steered.noise):
            first = self._take(step, state, own)
            if first.kind & BROKEN:
                break
            taken = first if first.genuine else self._made_genuine(step, state, own, first)
            if taken and self.anatomy.point and (taken.kind == CONTINUES or self.anatomy.reads_next):
                taken = self._within_balls(step, state, own, taken, earlier)
            if taken is None:
                return None
            steered.pinned[step] = (taken.high - taken.low <= _tolerance(taken)).all()
            if taken.kind != CONTINUES:
                break
            state = taken.next
            if one_function:
                earlier.append((taken.point, taken.outcome))
        return steered

    def _take(self, step: int, state: Floats, noise: Floats) -> _Step:
        runs = self._simulator.run(state[np.newaxis], noise[np.newaxis, np.newaxis], step, trace=True)
        sizes = [len(state), len(self._slots), len(self._slots), len(self.anatomy.point)]
        extra = runs.trace[0, 0, len(state) + 1 :]
        return _Step(int(runs.kinds[0]), bool(extra[0] != 0), *np.split(extra[1:], np.cumsum(sizes)))

    def _place(self, step: int, state: Floats, noise: Floats, taken: _Step, target: Floats) -> _Step:
        """Set the positions in `noise`. One range may move with another state's position, hence the rounds."""
        for _ in self._slots:
            before = taken
            position = np.clip((target[self._states] - taken.low) / (taken.high - taken.low), 0.0, 1.0)
            noise[self._slots] = np.where(np.isnan(position), noise[self._slots], position)
            taken = self._take(step, state, noise)
            if np.array_equal([before.low, before.high], [taken.low, taken.high], equal_nan=True):
                break
        return taken

    def _within_balls(
        self, step: int, state: Floats, noise: Floats, taken: _Step, earlier: list[tuple[Floats, Floats]]
    ) -> _Step | None:
        """Project by turns on the rows' balls, and on the other sources' ranges."""
        problem, margin = self.objective.problem, _MARGIN
        for attempt in range(_PROJECTIONS):
            before = taken
            self.objective.watch.charge(_PROJECTION_SECONDS)
            shift = nearest_allowed(problem, taken.point, taken.outcome, earlier, margin) - taken.outcome
            if not shift.any() or (attempt and np.abs(shift).max() <= _tolerance(taken)):
                return taken if taken.genuine else None
            taken = self._shifted(step, state, noise, before, shift)
            moved = taken.outcome - before.outcome
            share = (moved @ shift) / (shift @ shift)
            if 1e-3 < share < 0.999 and np.abs(moved).max() > _tolerance(taken):
                # A range stopped some states, so the others make up for them.
                taken = self._shifted(step, state, noise, before, moved / share)
            else:
                margin = 0.0  # it has been had, or the rows leave no room for it
            if taken.kind & BROKEN:
                return None
        return None

    def _shifted(self, step: int, state: Floats, noise: Floats, taken: _Step, shift: Floats) -> _Step:
        target = np.full(len(state), np.nan)
        target[self.anatomy.states] = taken.next[self.anatomy.states] + shift
        return self._place(step, state, noise, taken, target)

    def _made_genuine(self, step: int, state: Floats, noise: Floats, taken: _Step) -> _Step | None:
        """Put in `noise` the genuine disturbances that come nearest to the same next state, by shrinking trials."""
        box, target = self.objective.noise, taken.next
        trials = placed(box, self._random.random((8 * _TRIALS, len(noise))))
        least = np.inf
        for shrinking in range(_SHRINKINGS):
            trace = self._simulator.run(
                np.tile(state, (len(trials), 1)), trials[:, np.newaxis], step, True
            ).trace
            reached, reward, genuine = np.split(
                trace[:, 0, : len(state) + 2], [len(state), len(state) + 1], axis=1
            )
            # Where the run ends, there is only its reward to keep low.
            misses = np.abs(reached - target).sum(axis=1) if taken.kind == CONTINUES else reward[:, 0]
            misses = np.where((genuine[:, 0] == 1) & np.isfinite(misses), misses, np.inf)
            if misses.min() < least:
                least, noise[:] = misses.min(), trials[misses.argmin()]
            spread = 0.6**shrinking * np.minimum(box.high - box.low, 1e300)
            trials = fitted(box, noise + spread * self._random.normal(size=(_TRIALS, len(noise))))
        return self._take(step, state, noise) if least < np.inf else None


def _tolerance(taken: _Step) -> float:
    return _CLOSE * float(np.abs(np.concatenate([taken.next, taken.point, taken.outcome])).max())
