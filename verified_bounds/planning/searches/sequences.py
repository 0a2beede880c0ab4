"""Finds the action sequence that scores best on some scenarios: by a beam, and then by local changes."""

from abc import ABC, abstractmethod

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.policies.rules import Rule, by_step
from verified_bounds.planning.searches.action_beam import BeamPath, beam_search
from verified_bounds.planning.searches.candidate import FIRST_WORK
from verified_bounds.planning.searches.moves import Moves

_BATCH = 200_000  # simulated steps held at once


class Sequences(ABC):
    def __init__(self, moves: Moves) -> None:
        self.moves, self._random, self._work = moves, np.random.default_rng(0), float(FIRST_WORK)
        self._starts, self._noise = self._first_scenarios()
        self._best = self._best_constant()

    @property
    def rule(self) -> Rule:
        return by_step(self._best.tolist())

    @abstractmethod
    def _first_scenarios(self) -> tuple[Floats, Floats]:
        """As [scenario, state] and [scenario, step, disturbance]."""

    @abstractmethod
    def _scores(self, returns: Floats) -> Floats:
        """Over the last axis, which holds the scenarios."""

    def _best_constant(self) -> Ints:
        """Quick at any horizon, so that there is something to show whenever the time is up."""
        tried = np.linspace(0, self.moves.count - 1, min(self.moves.count, self._batch())).astype(np.int64)
        return self._fittest(np.repeat(tried[:, np.newaxis], self.moves.horizon, axis=1))[0]

    def _batch(self) -> int:
        return max(2, _BATCH // (self.moves.horizon * len(self._starts)))

    def _fittest(self, sequences: Ints) -> tuple[Ints, float]:
        scores = self._scores(self.moves.returns(self._starts, self._noise, sequences))
        return sequences[scores.argmax()], float(scores.max())

    def _beam(self, work: int) -> BeamPath:
        noise = self._noise.swapaxes(0, 1)[:, np.newaxis]
        return beam_search(self.moves, self._starts[np.newaxis], noise, self._scores, work)

    def _improved(self, sequences: Ints, work: int) -> tuple[Ints, float]:
        sequence, score = self._fittest(sequences)
        trials = work // (self.moves.horizon * len(self._starts))
        batch = min(self._batch(), max(8, int(trials**0.5)))
        for _ in range(trials // batch):
            rival, rival_score = self._fittest(self._mutations(sequence, batch))
            if rival_score >= score:
                sequence, score = rival, rival_score
        return sequence, score

    def _mutations(self, sequence: Ints, count: int) -> Ints:
        """A stretch is set to one choice, turned by a step, or has its ends swapped; some get one more change."""
        random, steps, choices = self._random, np.arange(len(sequence)), self.moves.count
        first, kind, direction = random.integers(0, [len(steps), 4, 2], (count, 3)).T[:, :, np.newaxis]
        length = np.minimum(
            ((len(steps) + 1) ** random.random((count, 1)) ** 2).astype(np.int64), len(steps) - first
        )
        last, inside = first + length - 1, (first <= steps) & (steps < first + length)
        source = np.where(inside & (kind == 0), first + (steps - first + 2 * direction - 1) % length, steps)
        source = np.where((kind == 1) & ((steps == first) | (steps == last)), first + last - steps, source)
        changed = np.where(inside & (kind > 1), random.integers(0, choices, (count, 1)), sequence[source])
        twice = np.flatnonzero((kind == 3) | (length == 1) & (kind < 2))
        changed[twice, (last[twice, 0] + random.geometric(0.5, len(twice))) % len(steps)] = random.integers(
            0, choices, len(twice)
        )
        return changed
