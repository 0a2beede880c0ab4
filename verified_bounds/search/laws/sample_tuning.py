"""Settles how sampled runs are bounded, by trials on a few of the pilot's worst draws."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.proof.laws.hints import MOST_SPLITS
from verified_bounds.proof.laws.sampled_runs import Enclosing
from verified_bounds.proof.tubes.propagation import TubeHints, plain_tube
from verified_bounds.search.laws.edges import finer_edges
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.pilot import free_axes
from verified_bounds.search.laws.searcher import Brief

_PROBES = 6
_SURVEYS, _SURVEY_SECONDS = 2, 0.1
_JUMPY_EDGES, _MOST_EDGES = 1500, 2**15
_MOST_ORDER = 600
_BESIDE_FORESIGHT = 25
_SLOWEST_RUN, _SLOWEST_EPISODE = 0.15, 0.5  # seconds, for a run that is split throughout


class Tuning:
    enclosing: Enclosing
    _probes: Ints  # runs of the pilot
    _ideal: Floats  # their returns there
    _best: Floats  # their bounds by `enclosing`
    _seconds: float  # for each

    def __init__(self, brief: Brief, goals: Sequence[Goal]) -> None:
        self._brief, self._sampler, pilot = brief, brief.setting.sampler, brief.pilot
        # What seeing the future gives an adversary. Other losses matter little beside it.
        self.foresight = pilot.foresight(goals[0])
        self._tolerance = min(map(brief.tolerance, goals)) * max(
            pilot.size, _BESIDE_FORESIGHT * self.foresight, 1e-300
        )
        self.cutoff = max(goal.cutoff(pilot.worst, 2.0) for goal in goals)
        worst = np.argsort(pilot.worst)[: max(np.sum(pilot.worst <= self.cutoff), _PROBES)]
        self.enclosing, self._draws = pilot.enclosing, dict[int, tuple[Floats, Floats]]()
        cheaper = self._tune_on(worst[:: -(-len(worst) // _PROBES)])
        for _ in range(_SURVEYS):
            if not len(loose := self._loosest()):
                break
            cheaper = self._tune_on(np.union1d(self._probes, loose))
        first, each = self._best, self._seconds
        self._choose_splits()
        if screen := self._screen(cheaper, each):
            first = self._trial(replace(self.enclosing, tubes=screen, splits=()))[0]
            self.enclosing = replace(self.enclosing, tubes=screen + self.enclosing.tubes)
        self.refining = min(_gain(first, self._best), pilot.size)  # what the later stages add to a bound
        self.looseness = min(max(_gain(self._best, self._ideal), 0.0), pilot.size)

    def _tune_on(self, probes: Ints) -> list[TubeHints | None]:
        pilot, self._probes = self._brief.pilot, probes
        self.enclosing, self._ideal = (
            replace(pilot.enclosing, edges=self.enclosing.edges),
            pilot.worst[probes],
        )
        self._best, self._seconds = np.full(len(probes), -np.inf), 0.0
        return self._choose_tube()

    def _loosest(self) -> Ints:
        """Runs that would matter only because they are bounded far worse than the probes are."""
        pilot, usual = self._brief.pilot, max(_gain(self._best, self._ideal), self._tolerance)
        runs = np.arange(min(pilot.runs, int(_SURVEY_SECONDS / max(self._seconds, 1e-9))))
        if usual == math.inf or len(runs) < 2 * _PROBES:
            return runs[:0]
        bounds = self._trial(self.enclosing, runs)[0]
        is_loose = (
            (bounds < self.cutoff) & (pilot.worst[runs] - bounds > 4 * usual) & (pilot.worst[runs] < np.inf)
        )
        loose = np.setdiff1d(runs[is_loose], self._probes)
        return loose[np.argsort(bounds[loose])][:: max(-(-len(loose) // (_PROBES // 2)), 1)]

    def _trial(self, enclosing: Enclosing, runs: Ints | None = None) -> tuple[Floats, float]:
        """The bounds, and the seconds that each took."""
        watch, rows = self._brief.setting.watch, self._probes if runs is None else runs
        if (edges := sum(map(len, enclosing.edges.values()))) not in self._draws:
            self._draws = {edges: self._sampler.draw(enclosing, range(self._brief.pilot.runs))}
        began, bounds = (
            watch.work,
            self._sampler.bounds_of(enclosing, *(own[rows] for own in self._draws[edges])),
        )
        return bounds, (watch.work - began) / len(rows)

    def _keep_if_better(self, enclosing: Enclosing) -> bool:
        bounds, seconds = self._trial(enclosing)
        left = _gain(bounds, self._ideal)
        if is_better := _gain(self._best, bounds) > max(
            self._tolerance / 2, left / 10 if left < math.inf else 0.0
        ):
            self.enclosing, self._best, self._seconds = enclosing, bounds, seconds
        return is_better

    def _is_within(self, distance: float) -> bool:
        return _gain(self._best, self._ideal) <= distance

    def _choose_tube(self) -> list[TubeHints | None]:
        """The cheapest way to bound a run that is about as good as any. Returns some that are cheaper."""
        tube = small = plain_tube(max(2 * len(self._sampler.objective.start.low), 8), 1)
        cheaper: list[TubeHints | None] = [None] * self._sampler.takes_intervals
        if cheaper and self._keep_if_better(replace(self.enclosing, tubes=(None,))):
            self._choose_edges()
        if self._is_within(2 * self._tolerance):
            return []
        self._keep_if_better(replace(self.enclosing, tubes=(small,)))
        idle = 0
        while idle < 3 and (order := 2 * tube.order) <= _MOST_ORDER and not self._is_within(self._tolerance):
            tube = replace(tube, order=order)
            idle += (
                0
                if self._keep_if_better(replace(self.enclosing, tubes=(tube,)))
                else 1 + 2 * self._is_bounded()
            )
        self._choose_edges(are_to_blame=not any(free_axes(self._sampler, own) for own in (True, False)))
        for change in ({"pieces": 8}, {"monotone": True}):
            tube = self.enclosing.tubes[0] or small
            if not self._is_within(self._tolerance) and ("pieces" in change or not self._is_bounded(0.3)):
                self._keep_if_better(replace(self.enclosing, tubes=(replace(tube, **change),)))
        if not np.isfinite(self._best).any():
            self.enclosing = replace(
                self.enclosing, tubes=(replace(small, order=9 * small.order),)
            )  # for splits to help
        last = self.enclosing.tubes[0]
        if last is None:
            return []
        orders = {last.order // 8, last.order // 4, last.order if last.monotone or last.pieces > 1 else 0}
        return cheaper + [replace(small, order=order) for order in sorted(orders) if order >= small.order]

    def _is_bounded(self, share: float = 3.0) -> bool:
        """Whether the bounds are of the runs' own size."""
        return self._is_within(share * max(float(np.abs(self._ideal).mean()), self._brief.pilot.size))

    def _choose_edges(self, are_to_blame: bool = False) -> None:
        """Without an adversary, they are to blame for all that the best tube loses."""
        laws = {name: law for name, law in self._sampler.marginals.items() if isinstance(law, NamedLaw)}
        while (
            laws
            and self._is_bounded(1e6 if are_to_blame else 3.0)
            and (count := 2 * max(map(len, self.enclosing.edges.values()))) <= _MOST_EDGES
        ):
            old, watch = self.enclosing.edges, self._brief.setting.watch
            edges = {name: finer_edges(law, old[name], count, watch) for name, law in laws.items()}
            if all(len(edges[name]) == len(own) for name, own in old.items()):
                return
            self.enclosing, before = replace(self.enclosing, edges=edges), self._best
            self._best, self._seconds = self._trial(self.enclosing)
            # Where the return jumps, few runs show what a finer law gains.
            gain = _gain(before, self._best)
            may_jump = (gain <= 0 and count <= _JUMPY_EDGES) or (
                are_to_blame and not self._is_within(self._tolerance)
            )
            if not (gain > self._tolerance / 2 or may_jump):
                return

    def _choose_splits(self) -> None:
        """Each axis is tried once. Halving it again is taken to gain half as much."""
        axes, splits = free_axes(self._sampler, is_start=True), list[int]()
        slowest = _SLOWEST_RUN if self._brief.setting.knowledge.chances.replay is None else _SLOWEST_EPISODE
        each = (
            max(self._trial(self.enclosing)[1] if not self._seconds else self._seconds, 1e-6) if axes else 1.0
        )
        deepest = min(int(math.log2(slowest / each)) - 1, MOST_SPLITS) if axes else 0
        while len(splits) < deepest and not self._is_bounded(0.5):
            splits += axes[: deepest - len(splits)]
            self._keep_if_better(replace(self.enclosing, splits=tuple(splits)))
        if len(splits := list(self.enclosing.splits)) >= deepest or self._is_within(self._tolerance):
            return
        gains = {
            a: _gain(self._best, self._trial(replace(self.enclosing, splits=(*splits, a)))[0]) for a in axes
        }
        while (
            len(splits) < deepest and gains[axis := max(gains, key=gains.__getitem__)] > self._tolerance / 3
        ):
            splits.append(axis)
            gains[axis] /= 2
        self._keep_if_better(replace(self.enclosing, splits=tuple(splits)))

    def _screen(self, cheaper: Sequence[TubeHints | None], each: float) -> tuple[TubeHints | None, ...]:
        """A cheaper way goes first, if it saves time by showing that most runs do not matter."""
        pilot = self._brief.pilot
        found: list[tuple[float, int, tuple[TubeHints | None, ...]]] = [(0.8 * each, 0, ())]
        for place, tube in enumerate(cheaper if self.cutoff < math.inf else (), 1):
            bounds, seconds = self._trial(replace(self.enclosing, tubes=(tube,), splits=()))
            passing = np.mean(
                pilot.worst - _gain(bounds, self._ideal) >= (self.cutoff + self._ideal.mean()) / 2
            )
            found.append((seconds * (tube is not None) + (1 - passing) * each, place, (tube,)))
        return min(found)[2]


def _gain(before: Floats, after: Floats) -> float:
    """On average. Finding a bound where there was none is worth more than any other gain."""
    if found := int(np.sum(after > -np.inf)) - int(np.sum(before > -np.inf)):
        return math.copysign(math.inf, found)
    both = np.isfinite(before) & np.isfinite(after)
    return float(np.mean(after[both] - before[both])) if both.any() else 0.0
