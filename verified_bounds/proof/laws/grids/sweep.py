"""Backups from the last step to the first, and then over the starts."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import UNIT, float_down, float_up
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.proof.laws.grids.axes import Axis, grid_boxes
from verified_bounds.proof.laws.grids.game import Game
from verified_bounds.proof.laws.grids.lanes import NO_RUN, Lanes, Lattice, back_up_lanes
from verified_bounds.proof.laws.grids.links import Geometry, Links, Source, link
from verified_bounds.proof.laws.grids.outcomes import outcomes_of
from verified_bounds.proof.laws.grids.sloped import back_up, least_of_each
from verified_bounds.proof.laws.grids.smoothing import Taps, smooth
from verified_bounds.step.interface import CONTINUES, ENDS


class Grid(NamedTuple):
    states: tuple[Axis, ...]
    starts: tuple[Axis, ...]  # by state too
    disturbances: tuple[Axis, ...]  # for one that is smoothed, the parts of what it adds
    smoothed: bool = False


class Sweep:
    def __init__(self, game: Game, grid: Grid) -> None:
        system, self.watch = game.system, game.objective.watch
        self._game, self.geometry = game, Geometry.of(grid.states)
        self._objective, draws = game.unsmoothed if grid.smoothed else (game.objective, game.step_draws)
        added, axes = game.added * grid.smoothed, list(grid.disturbances)
        self.cells = math.prod(axis.size for axis in grid.states)
        self.watch.require_room(self.cells * 100 * len(grid.states))
        self.taps = {a.state: Taps.of(a.law, a.factor, axes[a.disturbance], len(grid.states)) for a in added}
        for noise in added:
            axes[noise.disturbance] = Axis()
        given = self._objective
        self.outcomes = outcomes_of(system.graph, system.disturbances, given.noise, axes, draws, self.watch)
        self.starts = outcomes_of(
            system.graph, system.states, given.start, grid.starts, game.start_draws, self.watch
        )
        laws = (game.marginals.get(state.name) for state in system.states)
        atomless = [isinstance(law, NamedLaw) and law.is_precise and not law.is_whole for law in laws]
        self._first = Source(self.starts.boxes, self.starts.sloped, np.flatnonzero(atomless))
        boxes = grid_boxes(grid.states, game.hull)
        self._later = Source(boxes, self.geometry.sloped, np.array(list(self.taps), np.int64))

    def steps(self) -> Iterator[tuple[int, list[Links], Source]]:
        horizon, chunks = self._game.system.horizon, list[Links]()
        for step in reversed(range(horizon)):
            source = self._later if step else self._first
            if step == 0 or step >= horizon - 2 or not self._game.is_steady:
                chunks.clear()  # before the next take up memory
                chunks += link(
                    self._objective, self._game.mass_nodes, step, source, self.outcomes, self.geometry
                )
            yield step, chunks, source

    def mean(self) -> float:
        geometry, odds, weights = self.geometry, self.outcomes.odds, self._objective.weights
        values = np.zeros((self.cells, 1 + len(geometry.sloped)))
        for step, chunks, source in self.steps():
            for state, taps in self.taps.items() if step < len(weights) - 1 else ():
                smooth(values, geometry, state, taps, self.watch)
            boxes = len(source.boxes.low)
            values = back_up(
                chunks, odds, geometry, values, weights[step], boxes, len(source.sloped), self.watch
            )
            if step:
                values[values[:, 0] == np.inf, 0] = -np.inf
        # Each start box that holds a run is a link, which ends at once and pays that box's function.
        none, has_runs = Geometry.of([Axis()]), values[:, 0] < np.inf
        links, values = self._start_links(has_runs, ENDS, none), values[has_runs]
        links.rows[:, 0], links.ranges[:] = np.insert(values, 1, 0.0, axis=1), (-1.0, 1.0)
        least_of_each(values, links.lowest)
        found = back_up([links], self.starts.odds, none, np.zeros((1, 1)), np.ones(2), 1, 0, self.watch)[0, 0]
        return float(found) if found < np.inf else -math.inf

    def lanes(self, spacing: Fraction, slack: float) -> tuple[int, Floats]:
        """A whole number k, and upper bounds on the chance of less than k, k + 1, … times `spacing`."""
        lanes, odds = Lanes.lost(self.cells), self.outcomes.odds
        is_exact = self._game.denominator > 0 and (self._game.denominator * spacing).numerator == 1
        scale = np.array([float_down(1 / spacing) * (1 - 4 * UNIT), float_up(1 / spacing) * (1 + 4 * UNIT)])
        for step, chunks, source in self.steps():
            low, high = self._objective.weights[step] * scale
            lattice = Lattice(low if low > 1e-300 else 0.0, max(high, 1e-300), is_exact, slack)
            lanes = back_up_lanes(
                chunks, odds, self.geometry, lanes, lattice, len(source.boxes.low), self.watch
            )
        # Each start box that holds a run is a link, which pays nothing and leads to that box's lanes.
        none, has_runs = Geometry.of([Axis()]), lanes.values[lanes.at] < NO_RUN
        links = self._start_links(has_runs, CONTINUES, none)
        links.lowest[:], links.corner[:], links.covered[:] = 0.0, np.flatnonzero(has_runs), 1
        lanes = back_up_lanes(
            [links], self.starts.odds, none, lanes, Lattice(1.0, 1.0, True, slack), 1, self.watch
        )
        values = lanes.values[lanes.at[0] :][: lanes.count[0] + 1]
        return int(lanes.key[0]) - 1, -values[values < NO_RUN]

    def _start_links(self, has_runs: NDArray[np.bool_], kind: int, geometry: Geometry) -> Links:
        first = np.append(0, np.cumsum(has_runs))[self.starts.first]
        links = Links.blank(0, len(first) - 1, 0, first[-1], geometry, len(self.starts.sloped))
        links.first[:], links.kinds[:] = first, kind
        return links
