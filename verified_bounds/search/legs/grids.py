"""Grids for a station that are fine across the few directions that matter, and coarse along the rest."""

from collections.abc import Sequence

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.forms.layout import FIRST, HIGH, LOW
from verified_bounds.proof.cells.images import Images, project
from verified_bounds.proof.cells.per_step import Plan, Planner, layer_bytes
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cells.cell_search import hull_of
from verified_bounds.search.legs.blocks import spreads_of
from verified_bounds.search.legs.frames import standardised
from verified_bounds.search.trees import grid, middles
from verified_bounds.step.interface import CONTINUES, DOUBTFUL

_PROBES = 3  # runs on which a trial cell is centred
_WIDEST = 1e12


def probing_planner(legs: Objective, visits: Floats, doublings: int) -> Planner:
    """Cuts the hull of what arrives into 2**doublings cells. `visits[run, station]` holds coordinates of runs."""

    def plan(station: int, arriving: Sequence[Images]) -> Plan:
        low, high = hull_of(arriving, len(legs.start.low))
        counts = _counts(legs, station, low, high, visits, doublings)
        legs.watch.require_room(layer_bytes(legs, 2 * int(counts.prod())))
        return Plan.flat(legs, grid(low, high, legs.start.whole, counts))

    return plan


def _counts(legs: Objective, station: int, low: Floats, high: Floats, visits: Floats, doublings: int) -> Ints:
    """Again and again, double the parts along the side for which that most shrinks what a cell's image adds."""
    whole, counts = legs.start.whole, np.ones(len(low), np.int64)
    alive = visits[np.isfinite(visits[:, station]).all(axis=1)]
    centres = alive[:_PROBES, station] if len(alive) else (low / 2 + high / 2)[np.newaxis]
    after = alive[:, min(station + 1, legs.horizon - 1)]
    spreads, sources = spreads_of(after), _sources(alive[:, station], after)
    spreads[spreads == 0] = np.inf
    for _ in range(doublings):
        sides = np.flatnonzero(middles(low, high, whole)[1] & ((whole == 0) | (counts <= high - low)))
        if len(sides) == 0:
            break
        sizes = (high - low) / np.vstack([counts, counts * (1 + np.eye(len(low))[sides])])
        sizes = np.where(whole, np.floor(sizes), sizes)[:, np.newaxis]
        corners = np.clip(centres - sizes / 2, low, np.maximum(low, high - sizes))
        corners = np.where(np.isfinite(corners), np.where(whole, np.floor(corners), corners), low)
        least, most = (ends.reshape(-1, len(low)) for ends in (corners, np.fmin(corners + sizes, high)))
        excess = _excess(legs, station, least, most, spreads, sources).reshape(len(sizes), -1).mean(axis=1)
        gains = np.maximum(excess[0] - excess[1:], 0.0)
        # No side is passed over for good: its gain may be one that these few cells do not show.
        counts[sides[np.argmax(gains + (0.05 * gains.max() + 1e-9) / counts[sides])]] *= 2
    return counts


def _sources(before: Floats, after: Floats) -> Ints:
    """For each side of the next station, the side of this one that it mostly continues."""
    alive = np.isfinite(after).all(axis=1)
    if not alive.any():
        return np.arange(before.shape[1])
    return np.abs(standardised(after[alive]).T @ standardised(before[alive])).argmax(axis=1)


def _excess(
    legs: Objective, station: int, low: Floats, high: Floats, spreads: Floats, sources: Ints
) -> Floats:
    """The logarithm of how much wider each cell's image is than its `sources` make it. At the end, its return."""
    states, excess = low.shape[1], np.zeros(len(low))
    sides = np.arange(states)
    legs.watch.charge(3e-4 + 2e-5 * len(low))
    for images in project(legs, station, low, high, np.zeros((len(low), 0), np.uint8)):
        for i in range(len(images.first) - 1):
            branches = slice(images.first[i], images.first[i + 1])
            forms, kinds = images.forms[branches], images.kinds[branches]
            if (kinds & DOUBTFUL).any():
                excess[images.begin + i] = np.inf
            elif len(going := forms[kinds & CONTINUES > 0, :states]):
                widths = going[..., HIGH].max(axis=0) - going[..., LOW].min(axis=0)
                own = 2 * np.abs(going[:, sides, FIRST + sources]).max(axis=0)
                excess[images.begin + i] = np.nansum(np.maximum(widths - own, 0.0) / spreads)
            elif len(forms):
                excess[images.begin + i] = forms[:, states, HIGH].max() - forms[:, states, LOW].min()
    return np.log(np.clip(excess, 1 / _WIDEST, _WIDEST))
