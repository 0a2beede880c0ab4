"""Tests "one law" where the runs go: a set that holds for the log as a whole may fail in one corner of it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.halting import checkpoint
from verified_bounds.model.problem import STEP
from verified_bounds.model.rows import Rows
from verified_bounds.model.screening.rarity import surprise

Points = Mapping[str, Floats]  # by state, action or `step`: values that runs take together

_MOST_ANCHORS = 48
_SIZES = np.unique(np.geomspace(3, 384, 15).round().astype(int))
_MOST_DISTANCES = 2e7


@dataclass(frozen=True, eq=False)
class Tails:
    """How rare each row's outcome is, if a source's premises are true. See `model.screening.rarity`."""

    source: str
    rows: Rows
    rarity: Floats
    remedy: str

    def objection(self, points: Points, false_alarm: Fraction) -> str | None:
        """A message, if far too many of the rows nearest to some point are rare ones."""
        checkpoint()
        sizes = _SIZES[len(self.rows) // 2 >= _SIZES]
        if not len(sizes):
            return None
        columns = {STEP: self.rows.log.position[self.rows.indices].astype(float)}
        columns |= {name: self.rows.column(name)[0] for name in points if name in self.rows.log.values}
        names = [name for name in points if name in columns and 0 < np.ptp(columns[name]) < math.inf]
        views = [[name] for name in names]
        if len(together := [name for name in names if name != STEP]) > 1:
            views.append(together)
        strongest, message = math.log(max(len(views), 1) / false_alarm), None
        for view in views:
            logged, visited = (np.column_stack([table[name] for name in view]) for table in (columns, points))
            anchors, nearest = _neighbours(logged, visited, sizes[-1])
            for size in sizes if len(anchors) else ():
                rising = np.sort(self.rarity[nearest[:, :size]])
                evidence = surprise(rising) - math.log(len(anchors) * len(sizes))
                anchor, rare = np.unravel_index(evidence.argmax(), evidence.shape)
                if evidence[anchor, rare] > strongest:
                    strongest, near = evidence[anchor, rare], nearest[anchor, :size]
                    place = ", ".join(f"{x} = {at:.4g}" for x, at in zip(view, anchors[anchor], strict=True))
                    message = (
                        f"{self.source} does not hold where the runs go: of the {size:,} logged steps nearest to "
                        f"{place}, {rare + 1:,} have outcomes that at most {100 * rising[anchor, rare]:.2g}% should "
                        f"(such as {self.rows.where(near[self.rarity[near].argmin()])}). {self.remedy}"
                    )
        return message


def _neighbours(logged: Floats, visited: Floats, count: int) -> tuple[Floats, Ints]:
    """Some points that are spread over those visited, and the rows nearest to each, in order."""
    centre, spread = logged.mean(axis=0), logged.std(axis=0)
    visited = visited[np.isfinite(visited).all(axis=1)]
    rows = (logged - centre) / spread
    scaled = (np.clip(visited, logged.min(axis=0), logged.max(axis=0)) - centre) / spread
    if single := rows.shape[1] == 1:
        order = np.argsort(rows[:, 0])
        rising = rows[order, 0]
    chosen = list(_spread_out(scaled, _MOST_ANCHORS if single else int(_MOST_DISTANCES / len(rows))))
    nearest = np.empty((len(chosen), count), np.int64)
    for k, anchor in enumerate(scaled[chosen]):
        if single:
            middle = int(rising.searchsorted(anchor[0]))
            candidates = np.sort(order[max(middle - count, 0) : middle + count])
        else:
            candidates = np.sort(
                np.argpartition(np.einsum("ij,ij->i", rows, rows - 2 * anchor), count)[:count]
            )
        distances = np.square(rows[candidates] - anchor).sum(axis=1)
        nearest[k] = candidates[np.argsort(distances, kind="stable")[:count]]
    return visited[chosen], nearest


def _spread_out(points: Floats, most: int) -> Iterator[int]:
    """The first point, and then each time the one farthest from all that were taken."""
    distances = np.full(len(points), np.inf)
    for _ in range(min(max(most, 4), _MOST_ANCHORS, len(points))):
        if not distances[farthest := int(distances.argmax())]:
            return
        yield farthest
        distances = np.minimum(distances, np.square(points - points[farthest]).sum(axis=1))
