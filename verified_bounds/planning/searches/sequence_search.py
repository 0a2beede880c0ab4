"""Looks for the action sequence whose worst run is best, or for an optimist, whose best run is.

A sequence is scored on a few scenarios: a start, and the noise at every step. A beam and then local changes
find the best for those, the search for runs answers with a scenario that matters more, and so on.
"""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.policies.rules import by_step
from verified_bounds.planning.searches.action_beam import BeamPath, beam_search
from verified_bounds.planning.searches.candidate import THOROUGH_COST, Candidate
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.point_sets import lattice
from verified_bounds.planning.searches.sequences import Sequences
from verified_bounds.search.runs.worst_run import RunFinder, placed

_MOST_SCENARIOS = 24
_ANSWERS = 4  # new scenarios in one round
_LUCKY_OPTIONS = 8


class SequenceSearch(Sequences):
    def __init__(self, moves: Moves, sign: int) -> None:
        self.sign = sign
        self._value = -np.inf  # of the most telling run found for the best sequence
        super().__init__(moves)

    def advance(self, growth: float) -> Candidate:
        self._work *= growth
        known, work = self._starts, int(self._work)
        paths = [self._beam(work)] if self.sign > 0 else [self._lucky_beam(work // 2), self._beam(work // 2)]
        rivals = [path.sequence for path in paths]
        for _ in range(_ANSWERS):
            sequence, score = self._improved(np.stack([self._best, *rivals]), work // _ANSWERS)
            if not self._answer(sequence, score):
                break
            rivals.append(sequence)
        exhausted = all(path.exhaustive for path in paths) and self._starts is known
        return Candidate(self.rule, work * self.moves.cost >= THOROUGH_COST, exhausted)

    def _first_scenarios(self) -> tuple[Floats, Floats]:
        """Corners and middles of the start region, with noise that is held at its own."""
        starts, noise = self._allowed_starts(4), lattice(self.moves.noise, 4, self._random)
        turn = np.arange(max(len(starts), len(noise)))
        held = np.repeat(noise[turn % len(noise), np.newaxis], self.moves.horizon, axis=1)
        return starts[turn % len(starts)], held

    def _allowed_starts(self, count: int) -> Floats:
        moves = self.moves
        starts = lattice(moves.start, count, self._random)
        if moves.allows(starts).all():
            return starts
        tried = np.vstack([starts, placed(moves.start, self._random.random((4096, len(moves.names))))])
        allowed = tried[moves.allows(tried)]
        return allowed[: len(starts)] if len(allowed) else starts

    def _scores(self, returns: Floats) -> Floats:
        """Over the last axis, which holds the scenarios. Not even an optimist takes a run that breaks."""
        worst = returns.min(axis=-1)
        return worst if self.sign > 0 else np.where(worst > -np.inf, returns.max(axis=-1), worst)

    def _add_scenario(self, start: Floats, noise: Floats) -> None:
        same = (self._starts == start).all(axis=1) & (self._noise == noise).all(axis=(1, 2))
        if not same.any():
            self._starts = np.vstack([self._starts, start])[-_MOST_SCENARIOS:]
            self._noise = np.concatenate([self._noise, noise[np.newaxis]])[-_MOST_SCENARIOS:]

    def _lucky_beam(self, work: int) -> BeamPath:
        """An optimist also picks the start and the noise. What it picks becomes a scenario."""
        starts = self._allowed_starts(_LUCKY_OPTIONS)
        options = lattice(self.moves.noise, _LUCKY_OPTIONS, self._random)
        noise = np.broadcast_to(
            options[:, np.newaxis], (self.moves.horizon, len(options), 1, options.shape[1])
        )
        path = beam_search(self.moves, starts[:, np.newaxis], noise, self._scores, work)
        self._add_scenario(starts[path.start], options[path.options])
        return path

    def _answer(self, sequence: Ints, score: float) -> bool:
        """Look for the sequence's worst run (best, for an optimist). True if that is a new scenario."""
        objective = self.moves.under(by_step(sequence.tolist()), self.sign)
        finder = RunFinder(objective)
        finder.attempt(self._starts, self._noise)
        finder.sample()
        finder.polish()
        run = finder.broken or finder.best
        if run is None:
            return False
        value = -np.inf if finder.broken else self.sign * run.total
        if value >= self._value:
            self._best, self._value = sequence, value
        if value == score or abs(value - score) < 1e-4 * abs(score):
            return False
        self._add_scenario(run.start, run.noise)
        return True
