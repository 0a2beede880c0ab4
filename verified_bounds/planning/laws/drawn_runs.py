"""Rough runs of any policy on one fixed set of draws, against a few simple adversaries."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.claims.lowering.returns import EXTREME
from verified_bounds.claims.lowering.utilities import SO_FAR
from verified_bounds.claims.lowering.variables import index_of
from verified_bounds.planning.laws.tables import Table, fixed
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.point_sets import lattice
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.proof.laws.sampled_runs import Sampler
from verified_bounds.proof.objective import Box
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.pilot import first_enclosing, free_axes, placed_in
from verified_bounds.step.assembly import enclose_constants

_STEPS = 100_000  # that are simulated to judge a policy, if the goal needs no more
_MOST_STEPS = 1_000_000
_FEWEST_RUNS, _TAIL_RUNS = 4, 100
_ADVERSARIES = 4
_RUIN, _RUINED = -1e100, -1e70  # the return of a run that breaks, and a score that shows one
_SEED = 1  # a proof takes its own from a hash


class Visit(NamedTuple):
    """Of the runs that take a step."""

    states: dict[str, Floats]  # with those that carry the return so far
    choices: Ints


class Outing(NamedTuple):
    """A policy's runs. `value` and `returns` are against the adversary that decides its bound."""

    tables: Sequence[Table]
    value: float
    score: float  # the value, with ties broken
    returns: Floats
    visits: Sequence[Visit]


class DrawnRuns:
    """`starts` and `noise` have the adversary first, and then the draw."""

    def __init__(self, setting: Setting, goal: Goal) -> None:
        sampler, problem = setting.sampler, setting.knowledge.problem
        objective, system = sampler.objective, sampler.objective.system
        self.goal, self.sign = goal, setting.sign
        lot, *others = system.disturbances
        self.moves = Moves(problem, replace(system, disturbances=(*others, lot)), setting.watch)
        # What a listed start stands for. The system's own state holds it only from the second step on.
        self.listed = {
            state.name: enclose_constants(problem.graph, state.values).mean(axis=1)
            for state in problem.states
            if state.values
        }
        enclosing, states = first_enclosing(sampler, _SEED), len(system.states)
        positions = self._adversaries(sampler, sampler.draw(enclosing, range(1))[0])
        steps, replay = system.horizon * len(positions), setting.knowledge.chances.replay
        count = min(max(_STEPS / steps, _TAIL_RUNS / float(goal.share)), _MOST_STEPS / steps)
        count = min(max(count, _FEWEST_RUNS), math.inf if replay is None else replay.count)
        starts, noise = sampler.draw(enclosing, range(int(count)))
        placed = (
            [placed_in(starts, at[:states], objective.start.whole) for at in positions],
            [placed_in(noise, at[states:], objective.noise.whole)[..., 1:] for at in positions],
        )
        # Draws that are known to their last digits leave all adversaries alike.
        self.has_adversary = not all(np.allclose(own, each[0]) for each in placed for own in each[1:])
        self.starts, self.noise = (np.stack(each if self.has_adversary else each[:1]) for each in placed)

    def _adversaries(self, sampler: Sampler, start: Floats) -> Floats:
        """Each keeps to one position in every range: a corner or the middle, if `assume` allows that."""
        objective, random = sampler.objective, np.random.default_rng(0)
        states, whole = len(objective.start.low), objective.start.whole
        free = free_axes(sampler, True) + [states + j for j in free_axes(sampler, False)]
        is_free = np.isin(np.arange(states + len(objective.noise.low)), free)
        places = Box.exactly(0.5 - is_free / 2, 0.5 + is_free / 2, np.zeros(len(is_free), np.int64))
        corners = lattice(places, _ADVERSARIES, random)
        if not objective.problem.assume:
            return corners
        tried = np.vstack([corners, np.where(is_free, random.random((4096, len(is_free))), 0.5)])
        allowed = tried[self.moves.allows(placed_in(start, tried[:, :states], whole))]
        return allowed[: len(corners)] if len(allowed) else corners

    @property
    def count(self) -> int:
        return int(self.starts.shape[1])

    def scores(self, returns: Floats) -> Floats:
        """For `returns[..., adversary, draw]`. An optimist counts on the kindest adversary."""
        scores = self._measured(returns)[1]
        worst: Floats = scores.min(axis=-1)
        return worst if self.sign > 0 else np.where(worst < _RUINED, worst, scores.max(axis=-1))

    def follow(self, tables: Sequence[Table], draws: int | None = None) -> Outing:
        """On the first so many draws, or on all."""
        states, noise = np.concatenate(self.starts[:, :draws]), np.concatenate(self.noise[:, :draws])
        moves, runs = self.moves, np.arange(len(states))
        totals, visits = np.full(len(runs), moves.nothing), []
        for step, table in enumerate(tables):
            named = dict(zip(moves.names, states.T, strict=True))
            if step == 0:
                named |= {
                    name: own[named[index_of(name)].astype(np.int64)] for name, own in self.listed.items()
                }
            so_far = totals[runs] if step else np.zeros(len(runs))
            named |= {SO_FAR: self.sign * so_far, EXTREME: so_far}
            visits.append(Visit(named, np.broadcast_to(table.read(named), len(runs))))
            if len(runs):
                found = moves.step(step, states, noise[runs, step], visits[-1].choices)
                totals[runs] = np.where(found.gains > -np.inf, moves.join(totals[runs], found.gains), -np.inf)
                states, runs = found.states[found.continues], runs[found.continues]
        return self._outing(tables, totals, visits)

    def try_out(self, sequence: Ints) -> Outing:
        """Quicker than to follow it, but without the visits."""
        totals = self.moves.returns(
            np.concatenate(self.starts), np.concatenate(self.noise), sequence[np.newaxis]
        )
        return self._outing(fixed(sequence), totals, ())

    def _outing(self, tables: Sequence[Table], totals: Floats, visits: Sequence[Visit]) -> Outing:
        returns = totals.reshape(len(self.starts), -1)
        values, scores = self._measured(returns)
        decisive = int((self.sign * scores).argmin())
        return Outing(tables, float(values[decisive]), float(self.scores(returns)), returns[decisive], visits)

    def _measured(self, returns: Floats) -> tuple[Floats, Floats]:
        """The goal's value over the last axis; and that with a little of two means, since a tail is often flat."""
        returns = np.maximum(returns, _RUIN)
        mean = returns.mean(axis=-1)
        if self.goal.is_whole_mean:
            return mean, mean
        tail = np.sort(self.sign * returns)[..., : math.ceil(self.goal.share * returns.shape[-1])] * self.sign
        value = tail[..., -1] if self.goal.kind == "quantile" else tail.mean(axis=-1)
        return value, value + 1e-3 * tail.mean(axis=-1) + 1e-6 * mean
