"""Draws more and more runs, until the margin for chance is small."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.proof.laws.hints import SampleHints
from verified_bounds.proof.laws.order_statistics import SIZES, Statement
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.sample_tuning import Tuning
from verified_bounds.search.laws.searcher import Brief, Searcher

MOST_RUNS = 2**25
_FIRST_RUNS, _FIRST_MISSES, _MOST_GROWTH = 1024, 40, 4.0
_TURN_SECONDS = 1.0  # a turn that the time limit cuts off is lost
_RAISES = 4
# At the default gap, a margin as small as what more runs cannot gain is small enough.
_BESIDE_LOOSENESS = 100
_CHEAP_SECONDS = 2.0  # but not before the runs have taken this long


def statement_for(goals: Sequence[Goal], risk: Fraction, is_replayed: bool) -> Statement:
    """Most of the risk goes to the one number that was asked for, and the rest to a band."""
    single = next((goal for goal in goals if goal.kind != "mean"), None)
    if single is None:
        return Statement(risk)
    band = (
        Fraction(0) if is_replayed and all(goal is single or goal.is_aside for goal in goals) else risk / 10
    )
    if single.kind == "chance":
        return Statement(band, risk - band, threshold=single.threshold)
    # A hair below the level, so that the probability is still what was asked for once it is rounded down.
    return Statement(band, risk - band, single.share * (1 - Fraction(1, 10**8)))


class SampleSearch(Searcher):
    def __init__(self, brief: Brief, goals: Sequence[Goal], risk: Fraction) -> None:
        super().__init__(brief, goals)
        self._sampler, self._replay = brief.setting.sampler, brief.setting.knowledge.chances.replay
        self.statement = statement_for(goals, risk, self._replay is not None)
        self._asked = [goal for goal in goals if not goal.is_aside] or goals
        self._enclosing, self._bounds = brief.pilot.enclosing, np.empty(0)
        self._tuning: Tuning | None = None
        fewest = max(_FIRST_RUNS, math.ceil(_FIRST_MISSES / min(goal.share for goal in goals)))
        self.is_exhausted = fewest > MOST_RUNS and self._replay is None
        self._runs = _size(min(fewest, MOST_RUNS)) if self._replay is None else self._replay.count

    def resume(self, hints: SampleHints) -> None:
        self.brief.setting.watch.require_room(24 * hints.runs)
        self._enclosing, self._runs = hints.enclosing, hints.runs
        self._bounds = self._sampler.bounds(hints.enclosing, range(hints.runs))
        self._prove()

    def advance(self, wanted: Sequence[Goal]) -> None:
        watch = self.brief.setting.watch
        if self._tuning is None:
            self._tuning = Tuning(self.brief, self._asked)
        if self.proof is None:
            lowest = np.full(2, -LARGEST)
            target = max(goal.cutoff(lowest) if goal.share < 1 else LARGEST for goal in self._asked)
            self._enclosing = replace(
                self._tuning.enclosing, target=min(np.nextafter(target, np.inf), LARGEST)
            )
        began, more = watch.work, range(len(self._bounds), self._runs)
        watch.require_room(24 * self._runs)
        self._bounds = np.concatenate([self._bounds, self._sampler.bounds(self._enclosing, more)])
        self._prove()
        for _ in range(_RAISES):
            self._raise_target(self._tuning)
        each = (watch.work - began) / max(len(more), 1)
        growth = {goal: self._take_stock(goal, self._tuning, each) for goal in self.goals}
        most = max(growth[goal] for goal in wanted)
        affordable = 1 + _TURN_SECONDS / max(each * self._runs, 1e-9)
        self._runs = _size(self._runs * max(min(most, affordable), 1.1))
        self.next_seconds = each * (self._runs - len(self._bounds))
        self.is_exhausted = self._replay is not None or self._runs > MOST_RUNS or most == 0

    def _prove(self) -> None:
        hints = SampleHints(self._enclosing, len(self._bounds), self.statement)
        self.proof = hints, hints.facts(self.brief.setting, self._bounds)

    def _raise_target(self, tuning: Tuning) -> None:
        """Only runs below the target are refined. It starts low, and keeps just above the runs that matter."""
        old, bounds, batch = self._enclosing, self._bounds.copy(), self._sampler.batch
        needed = max(self.score(g) if g.kind == "quantile" else g.cutoff(bounds) for g in self._asked)
        if needed < old.target or needed == math.inf or (len(old.tubes) == 1 and not old.splits):
            return
        step = max(tuning.refining / 2, 1e-9 * abs(needed), 1e-300)
        target = (
            needed + step
            if needed >= tuning.cutoff
            else min(needed + step, np.nextafter(tuning.cutoff, np.inf))
        )
        new = replace(old, target=float(min(target, LARGEST)))
        for first in range(0, len(bounds), batch):
            own = bounds[first : first + batch]
            if len(rows := np.flatnonzero((own >= old.target) & (own < new.target))):
                starts, noise = self._sampler.draw(new, range(first, first + len(own)))
                own[rows] = self._sampler.bounds_of(new, starts[rows], noise[rows])
        self._enclosing, self._bounds = new, bounds
        self._prove()

    def _take_stock(self, goal: Goal, tuning: Tuning, each: float) -> float:
        """Returns how many times as many runs the goal seems to need: 0 if no number would do."""
        brief, score = self.brief, self.score(goal)
        bounds = np.maximum(self._bounds, -math.inf if brief.floor is None else brief.floor)
        if (plain := goal.estimate(bounds)) == -math.inf or (goal.kind == "mean" and brief.floor is None):
            self.stalled.add(goal)
            return 0.0
        if goal.kind == "quantile" and plain >= self._enclosing.target:
            plain = max(plain, _extrapolated(bounds, score, goal))
        margin, scale, pilot = max(plain - score, 0.0), brief.scale(goal, score), brief.pilot
        # The tuning's probes are the loosest runs, and the pilot's are a fair sample.
        seen = goal.estimate(pilot.worst) - goal.estimate(bounds[: pilot.runs])
        looseness = tuning.foresight + min(tuning.looseness, max(seen, 0.0))
        if goal.kind == "chance":
            if -plain < goal.share:
                return _MOST_GROWTH  # only a proof will do
            scale, looseness = 1.0, 0.0
        self.left[goal], allowed = max(margin, looseness) / scale, brief.tolerance(goal) * scale
        if each * len(bounds) > _CHEAP_SECONDS:
            allowed = max(allowed, brief.tolerance(goal) * _BESIDE_LOOSENESS * looseness)
        (self.stalled.add if margin <= allowed else self.stalled.discard)(goal)
        return min((margin / allowed) ** 2, _MOST_GROWTH) or 1.0


def _extrapolated(bounds: Floats, score: float, goal: Goal) -> float:
    """The quantile from the runs below the score, which alone are surely refined, if the tail is exponential."""
    below = bounds[bounds <= score]
    if not len(finite := below[below > -math.inf]):
        return -math.inf
    scale = float(np.mean(score - finite)) * (1 + 2 / math.sqrt(len(finite)))  # a few runs may understate it
    return score + scale * math.log(goal.share * len(bounds) / len(below))


def _size(runs: float) -> int:
    return SIZES[bisect.bisect_left(SIZES, runs)]
