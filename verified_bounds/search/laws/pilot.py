"""A few rough runs under the laws, against simple adversaries: where they go, and what they return."""

import hashlib
import json
import math
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.claims.lowering.draws import Level, Masses
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.model.stored.problem_data import problem_to_data
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.proof.laws.sampled_runs import Enclosing, Sampler
from verified_bounds.search.laws.consistency import Consistency
from verified_bounds.search.laws.edges import finer_edges, first_edges
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.runs.simulation import BROKEN, Simulator

_FIRST_EDGES = 256
_FEWEST_RUNS, _MOST_RUNS = 32, 512
_WORK = 2e6  # interpreted instructions, for each adversary
_ADVERSARIES = 8


def seed_of(problem: Problem) -> int:
    data, arrays = problem_to_data(problem)
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return int.from_bytes(digest.digest()[:16])


def first_enclosing(sampler: Sampler, seed: int) -> Enclosing:
    laws = {name: law for name, law in sampler.marginals.items() if isinstance(law, NamedLaw)}
    watch = sampler.objective.watch
    return Enclosing(
        seed, {n: finer_edges(law, first_edges(law), _FIRST_EDGES, watch) for n, law in laws.items()}
    )


def placed_in(ends: Floats, position: Floats, whole: Ints) -> Floats:
    """Of ranges as [..., end]. An endless one is taken at its other end."""
    low, high = ends[..., 0], ends[..., 1]
    low, high = np.where(np.isfinite(low), low, high), np.where(np.isfinite(high), high, low)
    points = np.nan_to_num(low + (high - low) * position, posinf=0.0, neginf=0.0)
    return np.where(whole, np.round(points), points)


class Pilot:
    """Its draws are those of the first sampled runs. Returns are those of the side."""

    def __init__(self, setting: Setting, enclosing: Enclosing) -> None:
        sampler, problem = setting.sampler, setting.knowledge.problem
        objective, system, replay = (
            sampler.objective,
            sampler.objective.system,
            setting.knowledge.chances.replay,
        )
        self.enclosing, self.states = enclosing, [state.name for state in system.states]
        shown = (
            {**system.shown["states"], **system.shown["actions"]} if setting.knowledge.chances.tails else {}
        )
        consistency = Consistency(objective, has_adversary=bool(free_axes(sampler, is_start=False)))
        simulator = Simulator(objective, [*shown.values(), *consistency.nodes])
        self.runs = (
            int(np.clip(_WORK / (system.horizon * simulator.step_cost), _FEWEST_RUNS, _MOST_RUNS)) // 4 * 4
        )
        self.runs = min(self.runs if replay is None else min(replay.count, _MOST_RUNS), sampler.batch)
        starts, noise = sampler.draw(enclosing, range(self.runs))
        totals, self.reach, self.is_broken = [], np.tile([np.inf, -np.inf], (len(self.states), 1)), False
        self.sums = 0.0, 0.0  # the range of the return so far
        for start_at, noise_at in _adversaries(sampler):
            start = placed_in(starts, start_at, objective.start.whole)
            runs = simulator.run(start, placed_in(noise, noise_at, objective.noise.whole), trace=True)
            totals.append(runs.totals)
            self.is_broken |= bool((runs.kinds & BROKEN).any()) and not problem.assume
            self._note_reach(runs.trace)
            consistency.require(runs.trace, runs.trace[..., len(self.states) + 1 + len(shown) :])
            if len(totals) == 1:
                columns = enumerate(shown, len(self.states) + 1)
                self.points = {name: runs.trace[:96, :, k].ravel() for k, name in columns}
                self.points[STEP] = np.tile(np.arange(float(system.horizon)), min(self.runs, 96))
        self.totals = [own[np.isfinite(own)] for own in totals if np.isfinite(own).any()]
        self.worst = np.min(totals, axis=0)  # of each draw; +∞ if all its runs broke down
        self.highest = max((float(own.max()) for own in self.totals), default=math.inf)
        self.size = float(np.mean(np.abs(np.concatenate(self.totals)))) if self.totals else 0.0
        self.likely_mean = -math.inf  # a low guess, where no adversary could do better than these runs
        if len(totals) == len(self.totals) == 1 and (error := self.totals[0].std() / math.sqrt(self.runs)):
            self.likely_mean = float(self.totals[0].mean() - 3 * error)

    def estimate(self, goal: Goal) -> float:
        return min(map(goal.estimate, self.totals), default=math.inf)

    def foresight(self, goal: Goal) -> float:
        """How much lower the runs that matter are when the adversary is picked after their draws."""
        if not self.totals:
            return 0.0
        worst = self.worst[np.isfinite(self.worst)]
        wider = Goal("mean", min(4 * max(goal.share, Fraction(1, 20)), Fraction(1)))
        return max(self.estimate(wider) - wider.estimate(worst), 0.0)

    def worst_totals(self, goal: Goal) -> Floats:
        return min(self.totals, key=goal.estimate, default=np.zeros(1))

    def _note_reach(self, trace: Floats) -> None:
        """Of the states from which a run goes on; those at which it ends may lie in outer cells."""
        later = trace[:, :, : len(self.states)]
        goes_on, sums = ~np.isnan(later[:, 1:, 0]), np.nancumsum(trace[:, :, len(self.states)], axis=1)
        self.sums = min(self.sums[0], sums.min()), max(self.sums[1], sums.max())
        for states in (
            later[:, :-1][goes_on],
            later[:, -2:-1],
            later[:, :1] if not goes_on.any() else later[:0],
        ):
            states = states.reshape(-1, len(self.states))
            self.reach[:, 0] = np.fmin(self.reach[:, 0], np.fmin.reduce(states, axis=0, initial=np.inf))
            self.reach[:, 1] = np.fmax(self.reach[:, 1], np.fmax.reduce(states, axis=0, initial=-np.inf))


def free_axes(sampler: Sampler, is_start: bool) -> list[int]:
    """The variables in which an adversary has a say."""
    system, objective = sampler.objective.system, sampler.objective
    variables, box = (system.states, objective.start) if is_start else (system.disturbances, objective.noise)
    read = system.graph.reads(system.reward, system.terminal, *system.next)

    def is_exact(name: str) -> bool:
        law = sampler.marginals.get(name)
        if isinstance(law, Masses):
            return all(low == high for low, high in law.ends)
        return isinstance(law, Level) or (isinstance(law, NamedLaw) and law.is_precise)

    wide = (box.inner_low < box.inner_high).tolist()
    return [i for i, v in enumerate(variables) if wide[i] and v.name in read and not is_exact(v.name)]


def _adversaries(sampler: Sampler) -> list[tuple[Floats, Floats]]:
    """Each keeps to one place in every range: the middle, or a corner."""
    states, count = len(sampler.objective.start.low), len(sampler.objective.noise.low)
    free = free_axes(sampler, True) + [states + j for j in free_axes(sampler, False)]
    corners = np.full((1 + min(2 ** len(free), _ADVERSARIES) * bool(free), states + count), 0.5)
    if free:
        every = np.arange(len(corners) - 1)[:, np.newaxis] >> np.arange(min(len(free), 3)) & 1
        drawn = np.random.default_rng(0).integers(0, 2, (len(corners) - 1, len(free)))
        drawn[0], drawn[-1] = 0, 1
        corners[1:, free] = every if len(free) <= 3 else drawn
    return [(corner[:states], corner[states:]) for corner in corners]
