"""Makes one step's table from the worth of each choice in each box."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.laws.drawn_runs import Visit
from verified_bounds.planning.laws.tables import Table

_PRIOR, _FAINT = 0.5, 1e-4  # in runs: for where they go in general, and for anywhere at all


class Decision(NamedTuple):
    table: Table
    choices: Ints  # by box
    gain: float  # over the choices of the visits, in sum
    is_informed: bool  # nothing was hidden


class Decider:
    """A table reads the states `seen`. Of the others, an adversary picks those that are `free`; and the rest are
    taken to lie where they did in the runs that visited the cell."""

    def __init__(self, seen: Collection[str], free: Collection[str], sign: int, tolerance: float) -> None:
        self._seen, self._free, self._sign, self._tolerance = seen, free, sign, tolerance

    def __call__(self, ends: Mapping[str, tuple[Floats, Floats]], worth: Floats, visit: Visit) -> Decision:
        """`ends` has each state's range by box. `worth` is the bound's, and +∞ where no run starts."""
        bands = {name: _bands(*own) for name, own in ends.items()}
        wide = [name for name, (edges, _) in bands.items() if len(edges)]
        groups = (
            seen := [name for name in wide if name in self._seen],
            [name for name in wide if name not in self._seen and name not in self._free],
            [name for name in wide if name not in self._seen and name in self._free],
        )
        sizes = {name: len(bands[name][0]) + 1 for name in wide}
        shape = tuple(math.prod(sizes[name] for name in group) for group in groups)
        places, visited = np.zeros(len(worth), np.int64), np.zeros(len(visit.choices), np.int64)
        for name in (name for group in groups for name in group):
            places = places * sizes[name] + bands[name][1]
            visited = visited * sizes[name] + bands[name][0].searchsorted(visit.states[name], "right")
        by_place = np.full((math.prod(shape), worth.shape[1]), np.inf)
        np.minimum.at(by_place, places, worth)
        assured = by_place.reshape(*shape, -1).min(axis=2)
        assured = self._sign * np.where(assured < np.inf, assured, 0.0)

        counts = np.bincount(visited // shape[2], minlength=shape[0] * shape[1]).reshape(shape[:2])
        weights = counts + _PRIOR * counts.sum(axis=0) / max(counts.sum(), 1) + _FAINT / shape[1]
        merit = np.einsum("sh,shc->sc", weights / weights.sum(axis=1, keepdims=True), assured)
        choices = self._plainest(merit.reshape(-1, sizes[seen[-1]] if seen else 1, worth.shape[1])).ravel()
        cell, hidden = np.divmod(visited // shape[2], shape[1])
        gain = assured[cell, hidden, choices[cell]] - assured[cell, hidden, visit.choices]
        table = Table(
            seen, [bands[name][0] for name in seen], choices.reshape([sizes[name] for name in seen])
        )
        return Decision(table, choices[places // (shape[1] * shape[2])], float(gain.sum()), seen == wide)

    def _plainest(self, merit: Floats) -> Ints:
        """For `merit[line, cell, choice]`. Of those that are all but best, the one that stays so for longest."""
        is_good = merit >= merit.max(axis=2, keepdims=True) - self._tolerance
        lasting = is_good.astype(np.int32)
        for cell in reversed(range(merit.shape[1] - 1)):
            lasting[:, cell] *= 1 + lasting[:, cell + 1]
        choices, lines = lasting.argmax(axis=2), np.arange(len(merit))
        for cell in range(1, merit.shape[1]):
            stays = is_good[lines, cell, choices[:, cell - 1]]
            choices[stays, cell] = choices[stays, cell - 1]
        return choices


def _bands(low: Floats, high: Floats) -> tuple[Floats, Ints]:
    """The edges between the distinct ranges, and each range's band."""
    lows, first, band = np.unique(low, return_index=True, return_inverse=True)
    before, edges = high[first[:-1]], lows[1:]
    # A listed value such as 0.1 is no double, so it must not lie on an edge.
    return np.where((before < edges) & (edges != np.floor(edges)), before / 2 + edges / 2, edges), band
