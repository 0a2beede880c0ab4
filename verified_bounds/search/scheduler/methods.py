"""Which strategies each `method` stands for."""

from collections.abc import Callable
from functools import partial

from verified_bounds.errors import InputError
from verified_bounds.proof.cells.shared import applies
from verified_bounds.proof.objective import Objective
from verified_bounds.search.cells.cell_search import CellSearch
from verified_bounds.search.cells.shared_search import SharedSearch
from verified_bounds.search.cells.term_search import TermSearch
from verified_bounds.search.legs.cut_search import CutSearch, may_pay
from verified_bounds.search.paper.convex_search import ConvexSearch
from verified_bounds.search.paper.infimum_search import InfimumSearch, boxes
from verified_bounds.search.paper.paper_methods import fonteneau, grid, require_cells, single_ball
from verified_bounds.search.quadratic.quadratic_search import QuadraticSearch, suits_quadratics
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.scheduler.claim_search import Strategies
from verified_bounds.search.states.state_search import StateSearch, may_apply
from verified_bounds.search.strategy import FEW_STATES, Strategy
from verified_bounds.search.tubes.tube_search import TubeSearch

METHODS = ("auto", "cells", "tubes", "quadratic", "terms", "states", "grid", "single-ball", "fonteneau")

Weighted = list[tuple[Strategy, float]]


def strategies_for(method: str, cells: int | None) -> Strategies:
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}: choose one of {', '.join(METHODS)}")
    if cells is not None and method != "grid":
        raise InputError("--cells sets the size of a uniform grid: add --method grid, or leave it out")
    if method == "grid":
        return _only(partial(grid, cells=require_cells(cells)))
    papers = {"single-ball": _only(single_ball), "fonteneau": _only(fonteneau)}
    alone: dict[str, Strategies] = {
        "quadratic": lambda objective, finder: [(QuadraticSearch(objective, finder), 1.0)],
        "terms": lambda objective, finder: [(TermSearch(objective, finder), 1.0)],
        "states": _only_states,
    }
    return {"auto": _auto, "cells": _cells, "tubes": _tubes, **alone, **papers}[method]


def _only(strategy: Callable[[Objective], Strategy]) -> Strategies:
    return lambda objective, _: [(strategy(objective), 1.0)]


def _infima(objective: Objective, finder: RunFinder) -> Weighted:
    """These may import a solver, so they wait until the others have had time to finish an easy problem."""
    if objective.system.chance is not None or objective.start.whole.any():
        return []
    weighted: Weighted = [(ConvexSearch(objective, finder), 1.0)]
    if len(objective.start.low) > FEW_STATES:
        weighted.append((InfimumSearch(objective, boxes), 0.01))
    return weighted


def _tubes(objective: Objective, finder: RunFinder) -> Weighted:
    weighted: Weighted = [(TubeSearch(objective, finder), 1.0)]
    if may_pay(objective):
        # Its cells cut only a few directions.
        weighted.append(
            (CutSearch(objective, finder), 1.0 if len(objective.start.low) <= 2 * FEW_STATES else 0.2)
        )
    return weighted


def _states(objective: Objective, finder: RunFinder) -> Weighted:
    """It proves nothing until its count is complete, and would starve with the share of a strategy that lags."""
    return [(StateSearch(objective, finder), 16.0)] if may_apply(objective) else []


def _only_states(objective: Objective, finder: RunFinder) -> Weighted:
    if not may_apply(objective):
        raise InputError(
            "--method states needs whole states and no [lipschitz] or [rate]: list them in `integer`, or use auto"
        )
    return _states(objective, finder)


def _cells(objective: Objective, finder: RunFinder) -> Weighted:
    """Cells suit few states. Each step's own cells have a fixed cost per step, which shared ones avoid."""
    suited = min(1.0, 0.3 ** min(len(objective.start.low) - FEW_STATES, 100)) * (
        1.0 if len(objective.noise.low) else 0.4
    )
    weighted: Weighted = [(CellSearch(objective, finder), suited)]
    if applies(objective) and objective.horizon > 30:
        weighted.append((SharedSearch(objective, finder), suited * min(1.0, objective.horizon / 400)))
    return weighted + _infima(objective, finder)


def _many_states(objective: Objective, finder: RunFinder) -> Weighted:
    """With few states, cells close any gap, and these seldom do so sooner."""
    states = len(objective.start.low)
    if not suits_quadratics(objective):
        return []
    if states <= FEW_STATES:
        return [(QuadraticSearch(objective, finder), 0.2)]
    if objective.problem.combine != "sum":
        return [(QuadraticSearch(objective, finder), 1.0)]  # for its watched values
    return [(QuadraticSearch(objective, finder), 2.0), (TermSearch(objective, finder), 0.5)]


def _auto(objective: Objective, finder: RunFinder) -> Weighted:
    # A tube bounds the worst case, which says nothing better of the mean.
    tubes = _tubes(objective, finder) if objective.system.chance is None else []
    return tubes + _cells(objective, finder) + _states(objective, finder) + _many_states(objective, finder)
