"""The search for the worst run: sampling, following a proof's own minimisers, and local polishing."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.model.branches import CONTINUES
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.search.simulation import BROKEN, EXCLUDED, Runs, Simulator

_BATCH_WORK = 400_000  # interpreted instructions in one batch of trial runs: about 10 ms
_STEP_SIZES = np.array([1.0, 0.5, 0.2, 0.08, 0.03, 0.01, 3e-3, 1e-3, 1e-4])

# The estimated objective still to come, from states at a step.
ValueEstimate = Callable[[int, Floats], Floats]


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

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.simulator = Simulator(objective)
        self.best: Choices | None = None
        self.broken: Choices | None = (
            None  # the latest run that met an undefined formula, a conflict or no bound
        )
        self.batch = int(np.clip(_BATCH_WORK // (objective.horizon * self.simulator.step_cost), 4, 512))
        self._random = np.random.default_rng(0)
        self._polished: Choices | None = None

    def attempt(self, starts: Floats, noise: Floats) -> Runs:
        runs = self.simulator.run(starts, noise)
        if len(starts) and runs.totals.min() < (np.inf if self.best is None else self.best.total):
            i = int(runs.totals.argmin())
            self.best = Choices(starts[i], noise[i], float(runs.totals[i]))
        for i in np.flatnonzero(runs.kinds & (BROKEN & ~EXCLUDED))[:1]:
            self.broken = Choices(starts[i], noise[i], np.inf)
        return runs

    def random_noise(self, count: int) -> Floats:
        """Held at a corner, jumping between corners, or anywhere, by turns."""
        position = self._random.random((count, self.objective.horizon, len(self.objective.noise.low)))
        position[0::3] = np.round(position[0::3, :1])
        position[1::3] = np.round(position[1::3])
        return placed(self.objective.noise, position)

    def random_starts(self, count: int) -> Floats:
        return placed(self.objective.start, self._random.random((count, len(self.objective.start.low))))

    def sample(self) -> None:
        position = self._random.random((self.batch, len(self.objective.start.low)))
        position[0::2] = np.round(position[0::2])
        position[1] = 0.5
        noise = self.random_noise(self.batch)
        noise[1] = placed(self.objective.noise, np.full(1, 0.5))
        self.attempt(placed(self.objective.start, position), noise)

    def sample_boxes(self, low: Floats, high: Floats, corners: bool = True) -> Runs:
        """One run from each box of starts, under the worst noise so far."""
        position = self._random.random(low.shape)
        if corners:
            position[0::4], position[1::4] = np.round(position[0::4]), 0.5
        starts = fitted(self.objective.start, low * (1 - position) + high * position)
        noise = self.random_noise(1)[0] if self.best is None else self.best.noise
        return self.attempt(starts, np.broadcast_to(noise, (len(low), *noise.shape)))

    def follow(self, starts: Floats, value: ValueEstimate) -> None:
        """From each start, take at every step the disturbances that look worst."""
        objective, states = self.objective, starts
        box = objective.noise
        noise = np.tile(placed(box, np.full(len(box.low), 0.5)), (len(starts), objective.horizon, 1))
        options = _options(box, self._random)
        for step in range(objective.horizon if len(box.low) else 0):
            trials = np.tile(options, (len(starts), 1, 1))
            for spacing in (0.125, 0.0):
                runs = self.simulator.run(
                    np.repeat(states, trials.shape[1], axis=0), trials.reshape(-1, 1, len(box.low)), step
                )
                scores = runs.totals + np.where(runs.kinds == CONTINUES, value(step + 1, runs.states), 0.0)
                worst = np.nan_to_num(scores, nan=np.inf).reshape(len(starts), -1).argmin(axis=1)
                noise[:, step] = trials[np.arange(len(starts)), worst]
                if spacing:
                    trials = fitted(
                        box, noise[:, step, np.newaxis] + spacing * (options - options.mean(axis=0)) * 2
                    )
                    trials[:, 0] = noise[:, step]
            states = runs.states.reshape(len(starts), -1, starts.shape[1])[np.arange(len(starts)), worst]
        self.attempt(starts, noise)

    def polish(self) -> None:
        """Descend from the best run, by its gradient and by trials around its start."""
        for _ in range(12):
            before = self.best
            if before is None or before is self._polished:
                return
            self._descend(before)
            self._shake()
            if self.best is not None and before.total - self.best.total <= 1e-9 * abs(before.total):
                break
        self._polished = self.best

    def _descend(self, run: Choices) -> None:
        """Move towards the corner that the gradient points away from, and down the gradient itself."""
        start, noise = self.objective.start, self.objective.noise
        gradients = self._gradient(run)
        boxes, points = (start, noise), (run.start, run.noise)
        widths = [np.minimum(box.high - box.low, 1e300) for box in boxes]
        steepest = max(
            np.abs(g * width).max(initial=1e-300) for g, width in zip(gradients, widths, strict=True)
        )
        moved: list[Floats] = []
        for box, point, gradient, width in zip(boxes, points, gradients, widths, strict=True):
            corner = np.where(gradient == 0, point, placed(box, (gradient < 0) * 1.0))
            sizes = _STEP_SIZES.reshape(-1, *[1] * point.ndim)
            downhill = -gradient * width / steepest * width
            moved.append(fitted(box, point + np.concatenate([sizes * (corner - point), sizes * downhill])))
        self.attempt(*moved)

    def _gradient(self, run: Choices) -> Sequence[Floats]:
        """By the chain rule, through each step's Jacobian from forward differences."""
        objective, states = self.objective, len(run.start)
        path = self.simulator.run(run.start[np.newaxis], run.noise[np.newaxis], trace=True)
        length = int(path.lengths[0])
        points = np.hstack([np.vstack([run.start, path.trace[0, : length - 1, :states]]), run.noise[:length]])
        nudges = 1e-7 * (np.abs(points).max(axis=0) + 1e-6)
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
        by_noise, adjoint = np.zeros_like(run.noise), np.append(np.zeros(states), 1.0)
        for step in reversed(range(length)):
            pulled = jacobians[step] @ adjoint
            adjoint[:states], by_noise[step] = pulled[:states], pulled[states:]
        return [np.nan_to_num(g, posinf=0.0, neginf=0.0) for g in (adjoint[:states], by_noise)]

    def _shake(self) -> None:
        """Trials at every scale around the start find what a gradient cannot see: jumps and plateaus."""
        box, run = self.objective.start, self.best
        if run is not None and (box.inner_low < box.inner_high).any():
            scales = 10.0 ** self._random.uniform(-7, 0, (self.batch, 1)) * np.minimum(
                box.high - box.low, 1e300
            )
            starts = fitted(box, run.start + scales * self._random.normal(size=scales.shape))
            self.attempt(starts, np.broadcast_to(run.noise, (self.batch, *run.noise.shape)))


def _options(box: Box, random: np.random.Generator) -> Floats:
    """Disturbances worth trying at one step: a lattice with the corners, or random corners if that is too many."""
    count = len(box.low)
    if count > 5:
        return placed(box, np.vstack([random.integers(0, 2, (64, count)), np.full(count, 0.5)]))
    levels = np.linspace(0, 1, {1: 17, 2: 5, 3: 3}.get(count, 2))
    return np.unique(placed(box, np.array(list(itertools.product(levels, repeat=count)))), axis=0)
