"""Groups a reward's terms by the states that they read, and gives each group grids over those states alone."""

import numpy as np

from verified_bounds.proof.cells.per_step import CellHints, cover, settle_layers
from verified_bounds.proof.cells.terms import MOST_PARTS, TermHints, parts_of, summed, terms_of
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cells.cell_search import grid_planner
from verified_bounds.search.cells.slopes import advise_slopes
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim, Proof
from verified_bounds.step.hints import MOST_NAMED, Name

_MOST_CUT = 2  # states that one part's grid cuts
_FIRST_CELLS, _GROWTH = 4, 4  # at each step, along one state
_MOST_CELLS = 300_000  # of one part, over all steps


def _groups(objective: Objective) -> dict[frozenset[int], list[Name]]:
    """Terms that read too many states, or none, share one part whose cells are never cut."""
    graph, groups = objective.system.graph, dict[frozenset[int], list[Name]]()
    places = {state.name: i for i, state in enumerate(objective.system.states)}
    for name in terms_of(objective):
        read = frozenset(
            places[state] for state in graph.reads(objective.step.nodes[name]) if state in places
        )
        groups.setdefault(read if len(read) <= _MOST_CUT else frozenset(), []).append(name)
    return groups


class TermSearch:
    """It suits states that are loosely coupled, where a range for the others is all that each one needs."""

    seconds_per_step = 2e-3

    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        self._bounds: list[float] = []

    def advance(self, aim: Aim) -> Proof | None:
        groups, cells = _groups(self.objective), _FIRST_CELLS * _GROWTH ** len(self._bounds)
        fits = len(groups) <= MOST_PARTS and sum(map(len, groups.values())) <= MOST_NAMED
        if not (any(groups) and fits) or cells * self.objective.horizon > _MOST_CELLS or self._is_spent(aim):
            return None
        terms, hints, bounds = tuple(map(tuple, groups.values())), [], []
        for read, part in zip(groups, parts_of(self.objective, terms), strict=True):
            is_cut = np.isin(np.arange(len(part.start.low)), list(read))
            layers = cover(part, grid_planner(part, cells * len(read) or 1, is_cut))
            bounds.append(settle_layers(layers, advise_slopes).bound)
            hints.append(CellHints(tuple(layer.plan for layer in layers)))
            if bounds[-1] == -np.inf:
                return None
        start_bounds = summed(self.objective, bounds)
        self._bounds.append(start_bounds.bound)
        return Proof(TermHints(terms, tuple(hints)), start_bounds)

    def _is_spent(self, aim: Aim) -> bool:
        """Whether finer grids would not pass the best bound, or would close little of the gap."""
        if not self._bounds:
            return False
        last, total = self._bounds[-1], self.finder.best.total if self.finder.best else aim.proved
        if len(self._bounds) == 1:
            return total - last > 10 * (total - aim.proved) or total - last > 100 * abs(total)
        gain = last - self._bounds[-2]
        return last + gain < aim.proved or gain / (_GROWTH - 1) < 0.05 * (min(total, aim.target) - last)
