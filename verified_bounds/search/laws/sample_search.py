"""Settles how runs are bounded on the pilot's draws, and then draws more of them until the margin is small."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import LARGEST, float_up
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.proof.laws.hints import MOST_SPLITS, SampleHints
from verified_bounds.proof.laws.order_statistics import SIZES, Statement
from verified_bounds.proof.laws.sampled_runs import Enclosing
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.laws.edges import finer_edges
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.pilot import free_axes
from verified_bounds.search.laws.searcher import Brief, Searcher

MOST_RUNS = 2**25
_FIRST_RUNS, _PROBES = 1024, 12
_MOST_EDGES = 2**15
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
            (watch.work - began) / len(more),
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
        allowed = brief.tolerance(goal) * max(scale, 2 * _BESIDE_LOOSENESS * self._looseness.get(goal, 0.0))
        if margin <= allowed:
            self.stalled.add(goal)
        return min((margin / allowed) ** 2, 4.0) or 1.0

    def _tune(self, goals: Sequence[Goal]) -> None:
        pilot = self.brief.pilot
        target = max(goal.cutoff(pilot.worst, 2.0) for goal in goals)
        tolerance = min(self.brief.tolerance(goal) for goal in goals) * max(pilot.size, 1e-300)
        probes = np.argsort(pilot.worst)[
            : pilot.runs if target == math.inf else max(np.sum(pilot.worst <= target), 4)
        ]
        probes = probes[:: -(-len(probes) // _PROBES)]
        self._choose_tube(probes, tolerance)
        self._choose_edges(probes, tolerance)
        self._choose_splits(probes, tolerance, goals)
        bounds = self._sampler.bounds_of(self._enclosing, *self._draws)
        known = np.isfinite(pilot.worst)
        for goal in self.goals if known.any() else ():
            self._looseness[goal] = max(goal.estimate(pilot.worst[known]) - goal.estimate(bounds[known]), 0.0)
            self._looseness[goal] = min(self._looseness[goal], self.brief.scale(goal, pilot.estimate(goal)))

    def _trial(self, enclosing: Enclosing, probes: np.ndarray) -> tuple[Floats, float]:
        """The probes' bounds, and the seconds that each took."""
        watch = self.brief.setting.watch
        began, bounds = watch.work, self._sampler.bounds_of(enclosing, *(own[probes] for own in self._draws))
        return np.minimum(bounds, enclosing.target), (watch.work - began) / len(probes)

    def _choose_tube(self, probes: np.ndarray, tolerance: float) -> None:
        """The cheapest way to bound a run that is about as good as any."""
        states, ideal = len(self._sampler.objective.start.low), self.brief.pilot.worst[probes]
        small, large = max(2 * states, 4), max(6 * states, 24)
        tubes = [plain_tube(small, 1), plain_tube(small, 4), plain_tube(large, 1), plain_tube(large, 8)]
        best: Floats | None = None
        for tube in [*[None] * self._sampler.takes_intervals, *tubes, replace(tubes[1], monotone=True)]:
            bounds, _ = self._trial(replace(self._enclosing, tube=tube), probes)
            left = _gain(bounds, ideal)
            if best is None or _gain(best, bounds) > max(
                tolerance / 2, left / 10 if left < math.inf else 0.0
            ):
                best, self._enclosing = bounds, replace(self._enclosing, tube=tube)
            elif tube is not None and not np.isfinite(best).any():
                self._enclosing = replace(self._enclosing, tube=tubes[1])  # splitting may yet help it
            if _gain(best, ideal) <= tolerance:
                return

    def _choose_edges(self, probes: np.ndarray, tolerance: float) -> None:
        laws = {name: law for name, law in self._sampler.marginals.items() if isinstance(law, NamedLaw)}
        before, watch = self._trial(self._enclosing, probes)[0], self.brief.setting.watch
        while laws and (count := 3 * max(map(len, self._enclosing.edges.values()))) <= _MOST_EDGES:
            edges = {
                name: finer_edges(law, self._enclosing.edges[name], count, watch)
                for name, law in laws.items()
            }
            if all(len(edges[name]) == len(own) for name, own in self._enclosing.edges.items()):
                return
            self._enclosing = replace(self._enclosing, edges=edges)
            self._draws = self._sampler.draw(self._enclosing, range(self.brief.pilot.runs))
            before, earlier = self._trial(self._enclosing, probes)[0], before
            # Where the return jumps, few runs show what a finer law gains.
            if not _gain(earlier, before) > tolerance and count > 1500:
                return

    def _choose_splits(self, probes: np.ndarray, tolerance: float, goals: Sequence[Goal]) -> None:
        """Each probe is split for as long as it is well below its own worst run."""
        axes, pilot = free_axes(self._sampler, is_start=True), self.brief.pilot
        target = max(goal.cutoff(pilot.worst, 2.0) for goal in goals)
        self._enclosing = replace(
            self._enclosing, target=float(np.clip(np.nextafter(target, np.inf), -LARGEST, LARGEST))
        )
        if goals[0].kind == "chance" and len(goals) == 1:
            self._enclosing = replace(self._enclosing, target=float_up(goals[0].threshold))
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
