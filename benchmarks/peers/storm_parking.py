"""`plan --feedback --mean` on the car-parking problem, beside Storm's interval MDPs in the same time.

python benchmarks/peers/storm_parking.py [--gap 0.01]

Our time is that of the whole command: starting, planning, proving and saving. Storm gets finer and finer grids, and
only its best one is charged to it: once with the construction of the model, and once without.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import stormpy
from numpy.typing import NDArray
from scipy.special import ndtr

sys.path.insert(0, str(Path(__file__).parents[1]))
from command import SHARED, heading, measure, require_shared, row

Floats = NDArray[np.float64]

OPTIMUM = 0.45589
MOVES, SIDE, PUSHES = 10, 10, (-1, 0, 1)  # a run is judged at its start and after each move
BAY, NEIGHBOUR, LOT = ((4, 10), (-4, 0)), ((4, 10), (0, 4)), ((-SIDE, SIDE),) * 2
REACH = 4.0  # cells further off than this many sd have no entry, and count as lost
PARKED, CRASHED, LEFT, FAR, FIRST_CELL = range(5)
ROUNDING = 1e-12


class Solved(NamedTuple):
    width: float
    entries: int
    bound: float
    building: float
    solving: float


def chances(means: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """[..., end]: of mean + noise falling from low to high, over all means in `means[..., end]`."""
    first, last = means[..., 0], means[..., 1]
    at = [ndtr(high - m) - ndtr(low - m) for m in (first, last, np.clip((low + high) / 2, first, last))]
    return np.stack([np.minimum(at[0], at[1]), at[2]], axis=-1)


def cells_in(box: tuple[tuple[int, int], ...], middles: Floats) -> NDArray[np.bool_]:
    return np.outer(*((low < middles) & (middles < high) for low, high in box))


def rows_of(edges: Floats, is_live: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.bool_], Floats]]:
    """For each column of cells: which entries are kept, and their ends, as [cell and choice, target].

    The axes are independent, so the product of their ranges is the exact range of a box's probability.
    """
    cells = np.column_stack([edges[:-1], edges[1:]])
    means = 0.9 * cells[:, np.newaxis] + 0.7 * np.array(PUSHES)[:, np.newaxis]  # [cell, push, end]
    each = chances(means[:, :, np.newaxis], cells[:, 0], cells[:, 1])
    is_near = (cells[:, 1] > means[..., :1] - REACH) & (cells[:, 0] < means[..., 1:] + REACH)
    each *= is_near[..., np.newaxis]
    x, y = np.nonzero(is_live)
    for column, live in enumerate(is_live):

        def both(across: Floats, along: Floats, column: int = column, live: Any = live) -> Floats:
            product = across[column][np.newaxis, :, np.newaxis] * along[live][:, np.newaxis]
            return product.reshape(-1, *product.shape[3:])

        bay, neighbour, lot = (
            both(*(chances(means, *side) for side in box)) for box in (BAY, NEIGHBOUR, LOT)
        )
        far = np.broadcast_to([0.0, 4 * ndtr(-REACH)], bay.shape)
        special = np.stack([bay, neighbour, 1 - lot[:, ::-1], far], axis=1)
        ends = np.concatenate([special, both(each[:, :, x], each[:, :, y])], axis=1)
        is_kept = ends[..., 1] > 0
        yield is_kept, np.clip(ends[is_kept] + [-ROUNDING, ROUNDING], 0, 1)


def model_of(edges: Floats, is_live: NDArray[np.bool_]) -> Any:
    """The bay, its neighbour and the outside are one state each, which is tighter than their cells would be."""
    builder = stormpy.datastructures.SparseMatrixBuilder[stormpy.Interval](
        force_dimensions=False, has_custom_row_grouping=True
    )
    ends, first, choices = list(range(FIRST_CELL)), FIRST_CELL, len(PUSHES) ** 2
    builder.add_next_values(ends, ends, [stormpy.Interval(1.0)] * FIRST_CELL, ends)
    for is_kept, ranges in rows_of(edges, is_live):
        rows, targets = np.nonzero(is_kept)
        intervals = list(map(stormpy.Interval, *ranges.T.tolist()))
        groups = list(range(first, first + len(is_kept), choices))
        builder.add_next_values((first + rows).tolist(), targets.tolist(), intervals, groups)
        first += len(is_kept)
    labels = stormpy.models.StateLabeling(FIRST_CELL + int(is_live.sum()))
    for label, state in (("parked", PARKED), ("init", FIRST_CELL)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    components = stormpy.models.SparseModelComponents[stormpy.Interval](builder.build(), labels)
    return stormpy.models.SparseMdp[stormpy.Interval](components)


def solve(cells: int) -> Solved:
    """With so many cells along a side. A multiple of 10 puts the edges of both bays on the grid."""
    began, edges = time.perf_counter(), np.linspace(-SIDE, SIDE, cells + 1)
    is_parked, is_crashed = (cells_in(box, (edges[:-1] + edges[1:]) / 2) for box in (BAY, NEIGHBOUR))
    model = model_of(edges, ~is_parked & ~is_crashed)
    built, wanted = time.perf_counter(), stormpy.parse_property(f'Pmax=? [F<={MOVES} "parked"]')
    robust = stormpy.UncertaintyResolutionMode.ROBUST
    result = stormpy.model_checking(model, wanted, uncertainty_resolution_mode=robust)
    solving = time.perf_counter() - built
    total = is_parked.sum() + sum(map(result.get_value, range(FIRST_CELL, model.nr_states)))
    return Solved(2 * SIDE / cells, model.nr_transitions, total / cells**2, built - began, solving)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gap", default="0.01")
    gap = parser.parse_args().gap
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        words = "plan", SHARED / "problems/chance/parking.toml", "--feedback", "--mean", "--gap", gap, "-o"
        measure(*words, Path(folder, "warm.toml"))  # kernels compile on the first run
        ours = measure(*words, Path(folder, "new.toml"))
        checked = measure("check", Path(folder, "new.vbc")).answer
    if not checked["valid"] or checked["confidence"] != 1:
        sys.exit("The plan's certificate is not valid at confidence 1")

    heading("Storm's cells", "Entries", "Lower bound", "Seconds to build", "Seconds to solve")
    solved = list[Solved]()
    for cells in itertools.count(10, 10):
        row(*(latest := solve(cells)))
        solved.append(latest)
        if latest.solving > ours.seconds:
            break

    our_gap = OPTIMUM - checked["expected_lower"]
    heading("Tool", "Seconds", "Lower bound", f"Gap to {OPTIMUM}", "Times ours")
    row(f"verified-bounds, {ours.gigabytes:.2f} GB", ours.seconds, checked["expected_lower"], our_gap, 1)
    for name, counted in (("with construction", True), ("solving alone", False)):
        timed = [(own.solving + counted * own.building, own) for own in solved]
        seconds, best = max(
            (pair for pair in timed if pair[0] <= ours.seconds), key=lambda pair: pair[1].bound
        )
        gap = OPTIMUM - best.bound
        row(f"Storm, {name}, cells of {best.width:.3g}", seconds, best.bound, gap, gap / our_gap)


if __name__ == "__main__":
    main()
