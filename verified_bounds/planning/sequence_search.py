"""Looks for the action sequence whose worst run is best, or for an optimist, whose best run is.

A sequence is scored on a few scenarios: a start, and the noise at every step. A beam and then local changes
find the best for those, the search for runs answers with a scenario that matters more, and so on.
"""

import numpy as np

from verified_bounds.arithmetic.jit import Floats, Ints
from verified_bounds.planning.moves import Moves
from verified_bounds.planning.offer import FIRST_WORK, THOROUGH_COST, Offer
from verified_bounds.planning.rules import by_step
from verified_bounds.planning.spread import diverse, lattice
from verified_bounds.search.runs import RunFinder, placed

_MOST_SCENARIOS = 24
_ANSWERS = 4  # new scenarios in one round
_BATCH = 200_000  # simulated steps held at once
_WIDEST_LAYER = 2_000_000  # simulated steps in one layer of the beam
_LARGEST_HISTORY = 50_000_000


class SequenceSearch:
    def __init__(self, moves: Moves, sign: int) -> None:
        self.moves, self.sign = moves, sign
        self._random = np.random.default_rng(0)
        self._starts, self._noise = self._first_scenarios()
        self._best: Ints | None = None
        self._value = -np.inf  # of the most telling run found for the best sequence
        self._work = float(FIRST_WORK)

    def advance(self, growth: float) -> Offer:
        self._work *= growth
        moves, newest, work = self.moves, self._starts, int(self._work)
        if self._best is None:
            constant = np.linspace(0, moves.count - 1, min(moves.count, self._batch())).astype(np.int64)
            sequence, exhaustive = (
                self._fittest(np.repeat(constant[:, np.newaxis], moves.horizon, axis=1))[0],
                False,
            )
            self._best = sequence
        else:
            sequence, exhaustive = self._beam(work)
        for _ in range(_ANSWERS):
            sequence, score = self._improved(np.stack([self._best, sequence]), work // _ANSWERS)
            if not self._answer(sequence, score):
                break
        exhausted = exhaustive and self._starts is newest
        return Offer(by_step(self._best.tolist()), work * moves.cost >= THOROUGH_COST, exhausted)

    def _first_scenarios(self) -> tuple[Floats, Floats]:
        """Corners and middles of the start region, with noise that is held at its own."""
        moves = self.moves
        starts, noise = lattice(moves.start, 4, self._random), lattice(moves.noise, 4, self._random)
        if not moves.allows(starts).all():
            drawn = placed(moves.start, self._random.random((4096, len(moves.names))))
            tried = np.vstack([starts, drawn])
            allowed = tried[moves.allows(tried)]
            starts = allowed[: len(starts)] if len(allowed) else starts
        turn = np.arange(max(len(starts), len(noise)))
        return starts[turn % len(starts)], np.repeat(
            noise[turn % len(noise), np.newaxis], moves.horizon, axis=1
        )

    def _scores(self, returns: Floats) -> Floats:
        """Over the last axis, which holds the scenarios. Not even an optimist takes a run that breaks."""
        worst = returns.min(axis=-1)
        return worst if self.sign > 0 else np.where(worst > -np.inf, returns.max(axis=-1), worst)

    def _batch(self) -> int:
        return max(2, _BATCH // (self.moves.horizon * len(self._starts)))

    def _fittest(self, sequences: Ints) -> tuple[Ints, float]:
        scores = self._scores(self.moves.returns(self._starts, self._noise, sequences))
        return sequences[scores.argmax()], float(scores.max())

    def _beam(self, work: int) -> tuple[Ints, bool]:
        """A sequence, and whether a wider beam would find no other."""
        moves, scenarios = self.moves, len(self._starts)
        wanted = max(1, work // (moves.horizon * moves.count * scenarios))
        width = max(
            1, min(wanted, _WIDEST_LAYER // (moves.count * scenarios), _LARGEST_HISTORY // moves.horizon)
        )
        states, totals = self._starts[np.newaxis], np.full((1, scenarios), moves.nothing)
        running, history, narrow = np.ones((1, scenarios), np.bool_), [], False
        for step in range(moves.horizon):
            found = moves.step(
                step, states[:, np.newaxis], self._noise[:, step], np.arange(moves.count)[:, np.newaxis]
            )
            joined = np.where(found.gains > -np.inf, moves.join(totals[:, np.newaxis], found.gains), -np.inf)
            going = running[:, np.newaxis]
            totals = np.where(going, joined, totals[:, np.newaxis]).reshape(-1, scenarios)
            states = np.where(going[..., np.newaxis], found.states, states[:, np.newaxis])
            states, running = (
                states.reshape(*totals.shape, -1),
                (going & found.continues).reshape(totals.shape),
            )
            kept = self._survivors(states, running, self._scores(totals), width)
            narrow |= len(kept) >= width and step < moves.horizon - 1
            states, totals, running = states[kept], totals[kept], running[kept]
            history.append(kept)
        sequence, at = np.empty(moves.horizon, np.int64), int(self._scores(totals).argmax())
        for step in reversed(range(moves.horizon)):
            at, sequence[step] = divmod(history[step][at], moves.count)
        return sequence, not narrow or width < wanted

    def _survivors(self, states: Floats, running: np.ndarray, scores: Floats, width: int) -> Ints:
        """The best of each neighbourhood, since a poor start may lead somewhere rich, and then the best of the rest."""
        places = np.column_stack([running.mean(axis=1), states.mean(axis=1)])
        preferred = [diverse(places, scores, -(-2 * width // 3)), diverse(places, scores, len(scores))]
        if len(self._starts) > 1:  # with one scenario, the lesser of two in the same state can never catch up
            preferred.append(np.argsort(-scores, kind="stable"))
        order = np.concatenate([part[:width] for part in preferred])
        return order[np.sort(np.unique(order, return_index=True)[1])][:width]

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
        self._starts = np.vstack([self._starts, run.start])[-_MOST_SCENARIOS:]
        self._noise = np.concatenate([self._noise, run.noise[np.newaxis]])[-_MOST_SCENARIOS:]
        return True
