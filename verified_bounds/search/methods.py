"""Which strategies each `method` stands for."""

from verified_bounds.errors import InputError
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.shared_cells import applies
from verified_bounds.search.cell_search import CellSearch
from verified_bounds.search.pursuit import Strategies
from verified_bounds.search.runs import RunFinder
from verified_bounds.search.shared_search import SharedSearch
from verified_bounds.search.strategy import Strategy
from verified_bounds.search.tube_search import TubeSearch

METHODS = ("auto", "cells", "tubes", "grid", "single-ball", "fonteneau")

Weighted = list[tuple[Strategy, float]]


def strategies_for(method: str, cells: int | None) -> Strategies:
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}: choose one of {', '.join(METHODS)}")
    if cells is not None and method != "grid":
        raise InputError("--cells sets the size of a uniform grid: add --method grid, or leave it out")
    return {"auto": _auto, "cells": _cells, "tubes": _tubes}[method]


def _tubes(objective: Objective, finder: RunFinder) -> Weighted:
    return [(TubeSearch(objective, finder), 1.0)]


def _cells(objective: Objective, finder: RunFinder) -> Weighted:
    """Cells suit few states. Each step's own cells have a fixed cost per step, which shared ones avoid."""
    suited = min(1.0, 0.3 ** (len(objective.start.low) - 3)) * (1.0 if len(objective.noise.low) else 0.4)
    weighted: Weighted = [(CellSearch(objective, finder), suited * min(1.0, 100 / objective.horizon))]
    if applies(objective) and objective.horizon > 30:
        weighted.append((SharedSearch(objective, finder), suited * min(1.0, objective.horizon / 400)))
    return weighted


def _auto(objective: Objective, finder: RunFinder) -> Weighted:
    # A tube bounds the worst case, which says nothing better of the mean.
    tubes = _tubes(objective, finder) if objective.system.chance is None else []
    return tubes + _cells(objective, finder)
