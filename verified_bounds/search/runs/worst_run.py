"""The search for the worst run: sampling, following a proof's own minimisers, and local polishing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, kernel
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.search.runs.simulation import BROKEN, EXCLUDED, Runs, Simulator

_INSTRUCTION_SECONDS = 5e-8
_BATCH_WORK = 400_000  # interpreted instructions in one batch of trial runs: about 10 ms
_PROBES = 6
_STEP_SIZES = np.array([1.0, 0.5, 0.2, 0.08, 0.03, 0.01, 3e-3, 1e-3, 1e-4])


@dataclass(frozen=True, eq=False)
class Choices:
    """All that determines a run."""

    start: Floats
    noise: Floats  # [step, disturbance]
    total: float


def placed(box: Box, position: Floats) -> Floats:
    """The points at relative positions in [0, 1] of a box."""
    low, high = np.clip([box.inner_low, box.inner_high], -1e300, 1e300)
    return fitted(box, low * (1 - position) + high * position)


def fitted(box: Box, points: Floats) -> Floats:
    inside = np.clip(points, box.inner_low, np.maximum(box.inner_low, box.inner_high))
    return np.where(box.whole, np.round(inside), inside)


class RunFinder:
    """Keeps the run with the least objective among all that it tries."""

    def __init__(self, objective: Objective, precision: float = 1e-9) -> None:
        self.objective, self.precision = objective, precision  # the least relative gain that is worth a round
        self.simulator = Simulator(objective)
        self.best: Choices | None = None
        # The latest run that met an undefined formula, a conflict or no bound.
        self.broken: Choices | None = None
        self.batch = self._affordable()
        self.random = np.random.default_rng(0)
        self._polished: Choices | None = None
        self._descended: Choices | None = None
        self._traced: tuple[Choices, Runs] | None = None
        self._sides = len(objective.start.low) + len(objective.noise.low)
        self._bytes_per_run = 8 * objective.horizon * (2 * self._sides + 3 * len(objective.noise.low))

    def _affordable(self) -> int:
        return int(np.clip(_BATCH_WORK // (self.objective.horizon * self.simulator.step_cost), 2, 512))

    def attempt(self, starts: Floats, noise: Floats) -> Runs:
        began = self.objective.watch.work
        runs = self.simulator.run(starts, noise)
        if self.objective.problem.flows and len(starts):
            # Only taking a flow shows how many sub-steps it needs.
            seconds = (self.objective.watch.work - began) / (runs.lengths.sum() + len(starts))
            self.simulator.step_cost = max(self.simulator.step_cost, int(seconds / _INSTRUCTION_SECONDS))
            self.batch = self._affordable()
        if len(starts) and runs.totals.min() < (np.inf if self.best is None else self.best.total):
            i = int(runs.totals.argmin())
            self.best = Choices(starts[i], noise[i], float(runs.totals[i]))
        for i in np.flatnonzero(runs.kinds & (BROKEN & ~EXCLUDED))[:1]:
            self.broken = Choices(starts[i], noise[i], np.inf)
        return runs

    def explore(self, starts: Floats, noise: Floats) -> None:
        """Polish the worst of these runs even if it is not the worst so far: it may lie in a deeper valley."""
        kept, self.best = self.best, None
        try:
            self.attempt(starts, noise)
            self.polish(np.inf if kept is None else kept.total)
        finally:
            if kept is not None and (self.best is None or kept.total <= self.best.total):
                self.best = self._polished = kept

    def random_noise(self, count: int) -> Floats:
        """Held at a corner, held in the middle, jumping between corners, or anywhere, by turns."""
        shape = (count, self.objective.horizon, len(self.objective.noise.low))
        # For the working copies, and for tracing one of the runs.
        self.objective.watch.require_room(self._bytes_per_run * (count + 1))
        position = self.random.random(shape)
        position[0::5] = np.round(position[0::5, :1])
        position[1::5] = 0.5
        position[2::5] = np.round(position[2::5])
        position[3::5] = np.round(position[3::5, :1])
        return placed(self.objective.noise, position)

    def random_starts(self, count: int) -> Floats:
        return placed(self.objective.start, self.random.random((count, len(self.objective.start.low))))

    def sample(self, count: int | None = None) -> None:
        count = count or self.batch
        position = self.random.random((count, len(self.objective.start.low)))
        position[0::2] = np.round(position[0::2])
        position[1] = 0.5
        self.attempt(placed(self.objective.start, position), self.random_noise(count))

    def sample_boxes(self, low: Floats, high: Floats, corners: bool = True) -> Runs:
        """One run from each box of starts, under the worst noise so far."""
        position = self.random.random(low.shape)
        if corners:
            position[0::4], position[1::4] = np.round(position[0::4]), 0.5
        return self._under_worst_noise(fitted(self.objective.start, low * (1 - position) + high * position))

    def sample_centres(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The boxes' centres, and their totals under the worst noise so far."""
        centres = fitted(self.objective.start, low / 2 + high / 2)
        return centres, self._under_worst_noise(centres).totals

    def _under_worst_noise(self, starts: Floats) -> Runs:
        noise = self.random_noise(1)[0] if self.best is None else self.best.noise
        return self.attempt(starts, np.broadcast_to(noise, (len(starts), *noise.shape)))

    def fails_throughout(self, low: Floats, high: Floats, bounds: Floats, target: float) -> NDArray[np.bool_]:
        """Which boxes are not worth refining: their centre's run is further below the target than above the bound."""
        totals = self.sample_centres(low, high)[1]
        fails = target - totals > totals - bounds
        # `assume` may cut a box so that its centre is among the worst of its starts.
        for _ in range(_PROBES if self.objective.problem.assume and fails.any() else 0):
            position = self.random.random(low[fails].shape).round()
            corners = fitted(self.objective.start, low[fails] * (1 - position) + high[fails] * position)
            totals = self._under_worst_noise(corners).totals
            fails[fails] = (totals < target) | (totals == np.inf)
        return fails

    def polish(self, rival: float = np.inf) -> None:
        """Descend from the best run, by its gradient and by trials, while it is on course to pass a rival's total."""
        for rounds_left in reversed(range(min(12, self.batch))):
            before = self.best
            if before is None or before is self._polished:
                return
            self.descend()
            self._shake()
            self._round()
            gain = before.total - (self.best or before).total
            if gain <= self.precision * abs(before.total) or before.total - (1 + rounds_left) * gain > rival:
                break
        self._polished = self.best

    def descend(self) -> None:
        """Move the best run towards the corner that its gradient points away from, and down the gradient itself."""
        run, start, noise = self.best, self.objective.start, self.objective.noise
        # A descent nudges every side at every step, and tries two runs for each step size.
        has_room = self._bytes_per_run * (2 * self._sides + len(_STEP_SIZES)) < self.objective.watch.room
        if run is None or run is self._descended or not has_room:
            return
        self._descended = run
        gradients = self.gradient(run)
        boxes, points = (start, noise), (run.start, run.noise)
        widths = [np.minimum(box.high - box.low, 1e300) for box in boxes]
        steepest = max(
            np.abs(g * width).max(initial=1e-300) for g, width in zip(gradients, widths, strict=True)
        )
        moved: list[Floats] = []
        for box, point, gradient, width in zip(boxes, points, gradients, widths, strict=True):
            corner = np.where(gradient == 0, point, placed(box, np.where(gradient < 0, 1.0, 0.0)))
            sizes = _STEP_SIZES.reshape(-1, *[1] * point.ndim)
            downhill = -gradient * width / steepest * width
            moved.append(fitted(box, point + np.concatenate([sizes * (corner - point), sizes * downhill])))
        self.attempt(*moved)

    def path(self, run: Choices) -> Runs:
        """The run with its trace. The latest is remembered."""
        if self._traced is None or self._traced[0] is not run:
            self._traced = run, self.simulator.run(run.start[np.newaxis], run.noise[np.newaxis], trace=True)
        return self._traced[1]

    def gradient(self, run: Choices) -> Sequence[Floats]:
        """In the start and the disturbances: by the chain rule, from each step's forward differences."""
        objective, states = self.objective, len(run.start)
        path = self.path(run)
        length = int(path.lengths[0])
        points = np.hstack([np.vstack([run.start, path.trace[0, : length - 1, :states]]), run.noise[:length]])
        widths = np.concatenate([box.high - box.low for box in (objective.start, objective.noise)])
        nudges = 1e-7 * (np.abs(points).max(axis=0) + np.minimum(widths, 1e300) + 1e-6)
        nudges[np.concatenate([objective.start.whole, objective.noise.whole]) == 1] = 1.0
        # Inward, since a formula need not be defined outside a disturbance's range.
        beyond = points + nudges > np.concatenate([np.full(states, np.inf), objective.noise.high])
        nudges = np.where(beyond, -nudges, nudges)
        trials = (points[:, np.newaxis] + nudges[:, np.newaxis] * np.eye(points.shape[1])).reshape(
            -1, points.shape[1]
        )
        steps = np.repeat(np.arange(length), points.shape[1])
        nudged = self.simulator.run(
            trials[:, :states], trials[:, np.newaxis, states:], steps, trace=True
        ).trace
        changes = nudged.reshape(length, points.shape[1], -1) - path.trace[0, :length, np.newaxis]
        jacobians = np.nan_to_num(changes / nudges[:, :, np.newaxis], posinf=0.0, neginf=0.0)
        pulled = np.zeros((objective.horizon + 1, points.shape[1]))
        _pull_back(jacobians, pulled)
        pulled = np.nan_to_num(pulled, posinf=0.0, neginf=0.0)
        return pulled[0, :states], pulled[:-1, states:]

    def _round(self) -> None:
        """Extremes often lie at round numbers, 0 above all, which a descent only ever approaches."""
        if self.best is not None and self.batch > 4:
            start, noise = self.objective.start, self.objective.noise
            starts = np.array([fitted(start, np.round(self.best.start, digits)) for digits in (1, 3, 6)])
            self.attempt(
                starts, np.array([fitted(noise, np.round(self.best.noise, digits)) for digits in (1, 3, 6)])
            )

    def _shake(self) -> None:
        """Trials at every scale around the run find what a gradient cannot see: jumps and plateaus."""
        objective, run, random = self.objective, self.best, self.random
        if run is None:
            return
        start, noise, count = objective.start, objective.noise, self.batch
        scales = 10.0 ** random.uniform(-7, 0, (count, 1)) * np.minimum(start.high - start.low, 1e300)
        starts, noises = (
            fitted(start, run.start + scales * random.normal(size=scales.shape)),
            np.tile(run.noise, (count, 1, 1)),
        )
        if len(noise.low):
            # Every other trial keeps the start, and holds one disturbance at a corner for a stretch of steps.
            starts[1::2] = run.start
            corners = placed(noise, random.random((count, len(noise.low))).round())
            for trial in range(1, count, 2):
                first, length = random.integers(objective.horizon), int(objective.horizon ** random.random())
                which = random.integers(len(noise.low))
                noises[trial, first : first + length, which] = corners[trial, which]
        self.attempt(starts, noises)


@kernel
def _pull_back(jacobians: Floats, pulled: Floats) -> None:
    """pulled[step] becomes the total's gradient in that step's states and disturbances."""
    states = jacobians.shape[2] - 1
    for step in range(len(jacobians) - 1, -1, -1):
        for i in range(jacobians.shape[1]):
            pulled[step, i] = jacobians[step, i, states]
            for j in range(states):
                pulled[step, i] += jacobians[step, i, j] * pulled[step + 1, j]
