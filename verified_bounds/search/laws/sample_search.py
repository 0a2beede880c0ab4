"""Settles how runs are bounded on the pilot's draws, and then draws more of them until the margin is small."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.proof.laws.hints import MOST_SPLITS, SampleHints
from verified_bounds.proof.laws.order_statistics import SIZES, Statement
from verified_bounds.proof.laws.sampled_runs import Enclosing
from verified_bounds.proof.tubes.propagation import TubeHints, plain_tube
from verified_bounds.search.laws.edges import finer_edges
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.pilot import free_axes
from verified_bounds.search.laws.searcher import Brief, Searcher

MOST_RUNS = 2**25
_FIRST_RUNS, _PROBES = 1024, 12
_JUMPY_EDGES, _MOST_EDGES = 1500, 2**15
_SLOWEST_RUN = 0.02  # seconds, past which no split is added unless the runs are few
_BESIDE_LOOSENESS = 25  # a margin of so many gaps of what no more runs can gain is small enough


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
        self._enclosing, self._bounds, self._runs = brief.pilot.enclosing, np.empty(0), 0
        self._looseness: dict[Goal, float] = {}
        level = float(min(goal.share for goal in goals))
        self.fewest = self._replay.count if self._replay else max(_FIRST_RUNS, 40 / level)
        self.is_exhausted = self.fewest > MOST_RUNS
        self._draws = self._sampler.draw(self._enclosing, range(brief.pilot.runs))

    def advance(self, wanted: Sequence[Goal]) -> None:
        watch = self.brief.setting.watch
        if not self._runs:
            self._tune([goal for goal in self.goals if not goal.is_aside] or self.goals)
            self._runs = self._replay.count if self._replay else SIZES[bisect.bisect_left(SIZES, self.fewest)]
        began, more = watch.work, range(len(self._bounds), self._runs)
        watch.require_room(24 * self._runs)
        self._bounds = np.concatenate([self._bounds, self._sampler.bounds(self._enclosing, more)])
        hints = SampleHints(self._enclosing, self._runs, self.statement)
        self.proof, each = (
            (hints, hints.facts(self.brief.setting, self._bounds)),
            (watch.work - began) / max(len(more), 1),
        )
        growth = [self._take_stock(goal) for goal in self.goals]
        growth = [own for goal, own in zip(self.goals, growth, strict=True) if goal in wanted]
        self._runs = SIZES[bisect.bisect_left(SIZES, self._runs * float(np.clip(max(growth), 1.1, 4)))]
        self.next_seconds = each * (self._runs - len(self._bounds))
        self.is_exhausted = self._replay is not None or self._runs > MOST_RUNS or max(growth) == 0

    def _take_stock(self, goal: Goal) -> float:
        """Returns how many times as many runs the goal seems to need: 0 if no number would do."""
        brief, score = self.brief, self.score(goal)
        floor = -math.inf if brief.floor is None else brief.floor
        plain = goal.estimate(np.maximum(self._bounds, floor))
        if plain == -math.inf or (goal.kind == "mean" and brief.floor is None):
            return 0.0
        margin, scale = max(plain - score, 0.0), brief.scale(goal, score)
        if goal.kind == "chance":
            if -plain < goal.share:
                return 4.0  # only a proof will do
            scale = 1.0
        self.left[goal] = max(margin, self._looseness.get(goal, 0.0) / _BESIDE_LOOSENESS) / scale
        allowed = brief.tolerance(goal) * max(scale, _BESIDE_LOOSENESS * self._looseness.get(goal, 0.0))
        if margin <= allowed:
            self.stalled.add(goal)
        return min((margin / allowed) ** 2, 4.0) or 1.0

    def _tune(self, goals: Sequence[Goal]) -> None:
        pilot = self.brief.pilot
        cutoff = max(goal.cutoff(pilot.worst, 2.0) for goal in goals)
        tolerance = min(self.brief.tolerance(goal) for goal in goals) * max(pilot.size, 1e-300)
        probes = np.argsort(pilot.worst)[: max(np.sum(pilot.worst <= cutoff), 4)]
        probes = probes[:: -(-len(probes) // _PROBES)]
        screen = self._choose_tube(probes, tolerance)
        target = float(np.clip(np.nextafter(cutoff, np.inf), -LARGEST, LARGEST))
        self._enclosing = replace(self._enclosing, target=target)
        self._choose_splits(probes, tolerance)
        self._choose_screen(screen)
        bounds = self._sampler.bounds_of(self._enclosing, *self._draws)
        self._bounds = bounds[
            : len(bounds) if self._replay and len(bounds) == self._replay.count else len(bounds) // 4 * 4
        ]
        known = np.isfinite(pilot.worst)
        for goal in self.goals if known.any() else ():
            looseness = goal.estimate(pilot.worst[known]) - goal.estimate(bounds[known])
            self._looseness[goal] = min(max(looseness, 0.0), self.brief.scale(goal, pilot.estimate(goal)))

    def _trial(self, enclosing: Enclosing, probes: Ints) -> tuple[Floats, float]:
        """The probes' bounds, and the seconds that each took."""
        watch = self.brief.setting.watch
        began, bounds = watch.work, self._sampler.bounds_of(enclosing, *(own[probes] for own in self._draws))
        return np.minimum(bounds, enclosing.target), (watch.work - began) / len(probes)

    def _choose_tube(self, probes: Ints, tolerance: float) -> list[TubeHints | None]:
        """The cheapest way to bound a run that is about as good as any. Returns those that are far cheaper."""
        states, ideal = len(self._sampler.objective.start.low), self.brief.pilot.worst[probes]
        small, large = max(2 * states, 4), max(6 * states, 24)
        tubes = [plain_tube(small, 1), plain_tube(small, 4), plain_tube(large, 1), plain_tube(large, 8)]
        best, cost, tried = np.full(len(probes), -np.inf), 0.0, list[tuple[TubeHints | None, float]]()
        self._enclosing = replace(
            self._enclosing, tubes=(tubes[1],)
        )  # if none holds, splitting may yet help this
        for tube in [*[None] * self._sampler.takes_intervals, *tubes, replace(tubes[1], monotone=True)]:
            bounds, seconds = self._trial(replace(self._enclosing, tubes=(tube,)), probes)
            left, was_lost = _gain(bounds, ideal), not _gain(best, ideal) < self.brief.pilot.size
            tried.append((tube, seconds * (tube is not None)))
            if _gain(best, bounds) > max(tolerance, left / 10 if left < math.inf else 0.0):
                best, cost, self._enclosing = bounds, seconds, replace(self._enclosing, tubes=(tube,))
                if was_lost and left < self.brief.pilot.size:
                    best = self._choose_edges(probes, tolerance, best)
            if _gain(best, ideal) <= tolerance:
                break
        return [
            tube for tube, seconds in tried if 4 * seconds < cost and tube is not self._enclosing.tubes[0]
        ]

    def _choose_screen(self, cheaper: Sequence[TubeHints | None]) -> None:
        """A cheap way goes first, if it shows that most runs do not matter."""
        own, probes = self._enclosing, np.arange(min(self.brief.pilot.runs, _PROBES))
        for tube in cheaper[:2]:
            if np.mean(self._trial(replace(own, tubes=(tube,), splits=()), probes)[0] >= own.target) >= 0.5:
                self._enclosing = replace(own, tubes=(tube, *own.tubes))
                return

    def _choose_edges(self, probes: Ints, tolerance: float, bounds: Floats) -> Floats:
        laws = {name: law for name, law in self._sampler.marginals.items() if isinstance(law, NamedLaw)}
        while laws and (count := 2 * max(map(len, self._enclosing.edges.values()))) <= _MOST_EDGES:
            old, watch = self._enclosing.edges, self.brief.setting.watch
            edges = {name: finer_edges(law, old[name], count, watch) for name, law in laws.items()}
            if all(len(edges[name]) == len(own) for name, own in old.items()):
                break
            self._enclosing = replace(self._enclosing, edges=edges)
            self._draws = self._sampler.draw(self._enclosing, range(self.brief.pilot.runs))
            bounds, earlier = self._trial(self._enclosing, probes)[0], bounds
            gain = _gain(earlier, bounds)
            # Where the return jumps, few runs show what a finer law gains.
            if not gain > tolerance / 2 and (gain > 0 or count > _JUMPY_EDGES):
                break
        return bounds

    def _choose_splits(self, probes: Ints, tolerance: float) -> None:
        axes, pilot = free_axes(self._sampler, is_start=True), self.brief.pilot
        slowest = _SLOWEST_RUN * (1 if self._replay is None else 10)
        best, kept, idle = self._trial(self._enclosing, probes)[0], self._enclosing, 0
        ideal, enclosing = np.minimum(pilot.worst[probes], self._enclosing.target), self._enclosing
        while axes and len(enclosing.splits) < MOST_SPLITS and idle < len(axes) + 1:
            options = [replace(enclosing, splits=(*enclosing.splits, axis)) for axis in axes]
            options.sort(key=lambda option: option.splits.count(option.splits[-1]))
            trials = [self._trial(option, probes) for option in options]
            place = max(range(len(options)), key=lambda i: _gain(best, trials[i][0]))
            (bounds, seconds), enclosing, left = trials[place], options[place], _gain(best, ideal)
            if _gain(best, bounds) > max(tolerance / 4, left / 12 if left < math.inf else 0.0):
                best, kept, idle = bounds, enclosing, 0
            else:
                idle += bool(np.isfinite(best).all())
            if seconds > slowest or _gain(best, ideal) <= tolerance / 4:
                break
        self._enclosing = kept


def _gain(before: Floats, after: Floats) -> float:
    """On average. Finding a bound where there was none is worth more than any other gain."""
    found = int(np.sum(after > -np.inf)) - int(np.sum(before > -np.inf))
    both = np.isfinite(before) & np.isfinite(after)
    return (
        math.copysign(math.inf, found)
        if found
        else float(np.mean(after[both] - before[both]))
        if both.any()
        else 0.0
    )
