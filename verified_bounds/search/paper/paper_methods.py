"""The methods of the return-bounds paper, as strategies: Fonteneau's bound, a single ball, and a uniform grid."""

from collections.abc import Iterator
from functools import partial

from verified_bounds.errors import InputError
from verified_bounds.proof.cells.per_step import CellHints, cover, settle_layers
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.regions.balls import BallHints, FonteneauHints, Rows, obstacle
from verified_bounds.search.cells.cell_search import grid_planner
from verified_bounds.search.paper.infimum_search import InfimumSearch, Regions
from verified_bounds.search.paper.row_search import RowSearch
from verified_bounds.search.paper.stated_constants import refuse_false_constants
from verified_bounds.search.strategy import Aim, Proof, Strategy

DEFAULT_CELLS = 1000
MOST_CELLS = 10_000_000

_COARSER = 16  # each grid has this many times the cells of the one before


class _Rounds:
    """A strategy whose rounds are fixed beforehand."""

    def __init__(self, proofs: Iterator[Proof]) -> None:
        self._proofs = proofs

    def advance(self, aim: Aim) -> Proof | None:
        return next(self._proofs, None)


def _rows(objective: Objective, method: str, needs_reward: bool) -> Rows:
    if cause := obstacle(objective, needs_reward):
        raise InputError(f"--method {method} {cause}, or use --method auto")
    rows = Rows(objective.problem)
    refuse_false_constants(rows, needs_reward)
    return rows


def fonteneau(objective: Objective) -> Strategy:
    rows = _rows(objective, "fonteneau", needs_reward=True)

    def proofs() -> Iterator[Proof]:
        search = RowSearch(objective, rows)
        hints = FonteneauHints(search.nearest())
        yield Proof(hints, hints.prove(objective))
        hints = FonteneauHints(search.best(hints.rows))
        yield Proof(hints, hints.prove(objective))

    return _Rounds(proofs())


def single_ball(objective: Objective) -> Strategy:
    rows = _rows(objective, "single-ball", needs_reward=False)

    def balls(objective: Objective) -> Regions:
        chosen = RowSearch(objective, rows).nearest()
        return rows.regions(chosen), partial(BallHints, chosen)

    return InfimumSearch(objective, balls)


def require_cells(cells: int | None) -> int:
    if cells is None:
        return DEFAULT_CELLS
    if not isinstance(cells, int) or not 1 <= cells <= MOST_CELLS:
        raise InputError(f"--cells must be a whole number from 1 to {MOST_CELLS:,}, not {cells}")
    return cells


def grid(objective: Objective, cells: int) -> Strategy:
    """Coarser grids go first, so that a time limit still leaves a bound."""
    counts = [cells]
    while counts[0] >= _COARSER**2:
        counts.insert(0, counts[0] // _COARSER)
    return _Rounds(_grid_proof(objective, count) for count in counts)


def _grid_proof(objective: Objective, cells: int) -> Proof:
    layers = cover(objective, grid_planner(objective, cells))
    start_bounds = settle_layers(layers)
    return Proof(CellHints(tuple(layer.plan for layer in layers)), start_bounds)
