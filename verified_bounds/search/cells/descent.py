"""Follows a proof's own bounds to a bad run.

A greedy run would do where the bounds are tight. Next to a jump they are not, so several runs go on at once.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.proof.cells.per_step import Layer
from verified_bounds.proof.objective import Box
from verified_bounds.search.runs.worst_run import RunFinder, fitted, placed
from verified_bounds.step.interface import CONTINUES


def follow_bounds(finder: RunFinder, layers: Sequence[Layer], width: int) -> None:
    """Offer the finder the runs that look worst, keeping `width` of them at each step."""
    objective, random = finder.objective, finder.random
    states = starts = worst_starts(layers[0], width, random)
    totals, lattice = np.zeros(len(starts)), _lattice(objective.noise, random)
    trail: list[tuple[Ints, Floats]] = []
    for step in range(objective.horizon):
        drawn = placed(objective.noise, random.random((len(states), 6, lattice.shape[1])))
        options = np.concatenate([np.broadcast_to(lattice, (len(states), *lattice.shape)), drawn], axis=1)
        parents, options = np.repeat(np.arange(len(states)), options.shape[1]), np.concatenate(options)
        runs = finder.simulator.run(states[parents], options[:, np.newaxis], step)
        objective.watch.charge(1.5e-4 + 2e-7 * len(parents))
        going = runs.kinds == CONTINUES
        reached = totals[parents] + runs.totals
        future, places = outlook(layers[min(step + 1, len(layers) - 1)], runs.states)
        scores = np.nan_to_num(reached + np.where(going, future, 0.0), nan=np.inf)
        order = np.argsort(scores, kind="stable")[: 8 * width]
        if not going[order[0]]:
            noise = _choices([*trail, (parents, options)], order[:1], objective.horizon)
            finder.attempt(starts[noise[0]], noise[1])
        order = order[going[order]]
        # One run for each part of a cell, or all would crowd into the same corner.
        kept = order[np.sort(np.unique(places[order], return_index=True)[1])[:width]]
        if len(kept) == 0:
            return
        trail.append((parents[kept], options[kept]))
        states, totals = runs.states[kept], reached[kept]


def worst_starts(first: Layer, width: int, random: np.random.Generator) -> Floats:
    """The lowest corner of each of the worst cells, and a point inside it."""
    worst = np.argsort(first.cells.floor[first.reached], kind="stable")[:width]
    slopes, low, high = first.cells.slope[first.reached[worst]], first.low[worst], first.high[worst]
    corners = np.where(slopes == 0, first.centre[worst], np.where(slopes > 0, low, high))
    return fitted(first.objective.start, np.vstack([corners, low + random.random(low.shape) * (high - low)]))


def outlook(layer: Layer, states: Floats) -> tuple[Floats, Ints]:
    """The bound at each state, and a number for its cell and the orthant within it."""
    cells, nodes = layer.cells, layer.plan.partition.locate(states)
    offsets = states - cells.centre[nodes]
    sloped = cells.offset[nodes] + (cells.slope[nodes] * offsets).sum(axis=1)
    orthants = (offsets[:, :8] > 0) @ (1 << np.arange(min(8, states.shape[1])))
    return np.maximum(np.fmax(cells.floor[nodes], sloped), -1e300), 256 * nodes + orthants


def _choices(trail: Sequence[tuple[Ints, Floats]], ends: Ints, horizon: int) -> tuple[Ints, Floats]:
    """Trace runs back to their starts, collecting their disturbances."""
    noise = np.repeat(trail[-1][1][ends, np.newaxis], horizon, axis=1)
    for step, (parents, options) in reversed(list(enumerate(trail))):
        noise[:, step], ends = options[ends], parents[ends]
    return ends, noise


def _lattice(box: Box, random: np.random.Generator) -> Floats:
    """Disturbances worth trying at every step: a lattice with the corners, or some corners if those are many."""
    count = len(box.low)
    if count > 5:
        return placed(box, np.vstack([random.integers(0, 2, (64, count)), np.full(count, 0.5)]))
    levels = np.linspace(0, 1, {1: 17, 2: 5, 3: 3}.get(count, 2))
    return np.unique(placed(box, np.array(list(itertools.product(levels, repeat=count)))), axis=0)
