"""Tunes a tube's slopes, symbols and pieces on one box of starts, by trying one change at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.proof.tubes.products import product_rows
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.tubes.nonlinear import COMPARISONS, nonlinear_nodes, safe_nodes
from verified_bounds.step.hints import Name

STEEPEST = 1e300
_MOST_ORDER, _MOST_PIECES = 1024, 64
_MOST_TUNED = 12  # comparisons, and kinks, that are tuned one by one
_WILD = 1000.0  # more than the logarithm of any shortfall
_LOST_BLUR = 50.0  # the logarithm of a width, for the steps that a tube does not reach

Change = Callable[[TubeHints], TubeHints]


class Tuned(NamedTuple):
    hints: TubeHints
    lowest: float
    is_wild: bool = False


def _overhung(factor: float, hints: TubeHints) -> TubeHints:
    return replace(hints, overhang=min(max(factor * hints.overhang, 1.01), 1e6)) if hints.monotone else hints


class Tuner:
    """With `named`, every tube names these errors, and none forks."""

    def __init__(self, finder: RunFinder, named: tuple[Name, ...] | None = None) -> None:
        self._finder, self._objective, self._fixed_names = finder, finder.objective, named

    @cached_property
    def _nodes(self) -> list[int]:
        return nonlinear_nodes(self._objective)

    def _named(self, *ops: Op) -> list[Name]:
        graph, names = self._objective.system.graph, self._objective.step.names
        return [names[node] for node in self._nodes if graph[node].op in ops]

    @cached_property
    def comparisons(self) -> list[Name]:
        return self._named(*COMPARISONS)[:256]

    def without_forks(self, hints: TubeHints) -> TubeHints:
        return self._sloped(hints, dict.fromkeys(self.comparisons, STEEPEST))

    def tuned(
        self,
        hints: TubeHints,
        low: Floats,
        high: Floats,
        target: float,
        trials: int,
        free: float,
        costly: float,
    ) -> Tuned:
        """A change must divide the shortfall by `costly` if it slows the tube, and else by `free`."""
        best, merit = self._tried(hints, low, high, target)
        # Far from the target, no one change may show a gain. So leap, and afterwards give back what was not needed.
        for leap in self._leaps(hints) if best.is_wild else ():
            best, merit = max((best, merit), self._tried(leap, low, high, target), key=lambda pair: pair[1])
            if not best.is_wild:
                break
        has_gained = True
        while has_gained:
            has_gained = False
            for change, least in self._changes(math.log(free), math.log(costly)):
                while trials > 0 and best.lowest < target:
                    if (changed := change(best.hints)).follows_like(best.hints):
                        break
                    trials, (other, its_merit) = trials - 1, self._tried(changed, low, high, target)
                    if not its_merit > merit + least:
                        break
                    best, merit, has_gained = other, its_merit, True
        while best.hints.order >= 2 * hints.order:
            other, its_merit = self._tried(
                replace(best.hints, order=best.hints.order // 2), low, high, target
            )
            if its_merit < merit - math.log(costly) / 2 and other.lowest < target:
                break
            best = other
        return best

    def _tried(self, hints: TubeHints, low: Floats, high: Floats, target: float) -> tuple[Tuned, float]:
        """The merit is minus the logarithm of the shortfall. Of a tube that blew up, only the widths tell anything."""
        objective, run = self._objective, self._finder.best
        outcomes = replace(hints, give_up=-LARGEST).follow(objective, low[np.newaxis], high[np.newaxis])
        lowest, missed = float(outcomes.lowest[0]), outcomes.missed[0] / objective.horizon
        scale = (
            np.inf
            if run is None
            else np.nansum(np.abs(self._finder.path(run).trace[0, :, len(low)])) or np.inf
        )
        if lowest > -np.inf and target - lowest <= 10 * scale:
            return Tuned(hints, lowest), -math.log(min(max(target - lowest, 1e-300), LARGEST))
        blur = min(float(np.nan_to_num(outcomes.blur[0], nan=np.inf)) / (len(low) + 1), _LOST_BLUR)
        return Tuned(hints, lowest, True), -2 * _WILD - (1 - missed) * blur - missed * _LOST_BLUR

    def _leaps(self, hints: TubeHints) -> Iterator[TubeHints]:
        rich = self.without_forks(replace(hints, order=max(hints.order, min(16 * hints.order, _MOST_ORDER))))
        leaps = [rich, *(replace(plain, monotone=True) for plain in (rich, hints))]
        return (leap for leap in leaps if not leap.follows_like(hints))

    def _changes(self, free: float, costly: float) -> Iterator[tuple[Change, float]]:
        """Each with the least gain that is worth it. Those that cover more come first."""
        forks = self._fixed_names is None
        if forks and self.comparisons:
            yield partial(self._toggled, self.comparisons), free
        yield lambda old: replace(old, order=min(4 * old.order, max(old.order, _MOST_ORDER))), costly
        if self._nodes:
            yield lambda old: replace(old, monotone=True), costly
        for factor in (0.5, 2.0, 8.0):
            yield partial(_overhung, factor), free
        groups = [self.comparisons] + [
            [name] for name in self.comparisons if 1 < len(self.comparisons) <= _MOST_TUNED
        ]
        for i, group in enumerate(groups if self.comparisons else []):
            if forks and i:
                yield partial(self._toggled, group), free
            yield from ((partial(self._scaled, group, factor), free) for factor in (0.5, 0.8, 1.25))
        if forks and self.comparisons:
            yield lambda old: replace(old, pieces=min(4 * old.pieces, max(old.pieces, _MOST_PIECES))), costly
        for kink in self._named(Op.ABS, Op.MIN, Op.MAX, Op.SELECT)[:_MOST_TUNED]:
            yield from ((partial(self._tilted, kink, factor), free) for factor in (3.0, 1 / 3))

    def _sloped(self, hints: TubeHints, changed: dict[Name, float]) -> TubeHints:
        slopes = tuple((name, slope) for name, slope in (dict(hints.slopes) | changed).items() if slope)
        step, graph = self._objective.step, self._objective.system.graph
        if slopes == hints.slopes or self._fixed_names is not None:
            return replace(hints, slopes=slopes, named=self._fixed_names or hints.named)
        results = [step.paid] if hints.products is None else product_rows(step, graph, hints.products.factors)
        named = step.worth_naming(results, tuple(pair for pair in slopes if pair[0] in self.comparisons))
        return replace(hints, slopes=slopes, named=named)

    def _toggled(self, names: list[Name], hints: TubeHints) -> TubeHints:
        forks_any = not dict(hints.slopes).keys() >= set(names)
        return self._sloped(hints, dict.fromkeys(names, STEEPEST if forks_any else 0.0))

    def _scaled(self, names: list[Name], factor: float, hints: TubeHints) -> TubeHints:
        slopes = {name: slope for name, slope in hints.slopes if name in names}
        limits = self._steepest_felt if slopes else {}
        return self._sloped(
            hints, {name: factor * min(slope, limits.get(name, 1.0)) for name, slope in slopes.items()}
        )

    def _tilted(self, name: Name, factor: float, hints: TubeHints) -> TubeHints:
        return self._sloped(hints, {name: min(max(factor * dict(hints.slopes).get(name, 1.0), 1e-9), 1e9)})

    @cached_property
    def _steepest_felt(self) -> dict[Name, float]:
        """A slope is cut to 1 over the width of what is compared, which the later half of some runs shows."""
        objective, finder, graph = self._objective, self._finder, self._objective.system.graph
        safe = safe_nodes(objective)
        names = [name for name in self.comparisons if objective.step.nodes[name] in safe]
        differences = [graph.add(Op.SUB, *graph[objective.step.nodes[name]].operands) for name in names]
        count = min(finder.batch, 32)
        runs = Simulator(objective, differences).run(
            finder.random_starts(count), finder.random_noise(count), trace=True
        )
        sizes = np.abs(runs.trace[:, int(runs.lengths.max()) // 2 :, len(objective.start.low) + 1 :])
        widths = np.fmax.reduce(sizes, axis=(0, 1), initial=0.0)
        return {
            name: 1 / float(width)
            for name, width in zip(names, widths, strict=True)
            if 1e-200 < width < np.inf
        }
